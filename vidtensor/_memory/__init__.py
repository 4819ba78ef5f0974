"""Memory on a GPU, and memory that other libraries lend through DLPack."""

from vidtensor._memory.dlpack import storage_dtype
from vidtensor._memory.gpu import Array, GpuArray
