"""Viewing the memory of any DLPack producer as a NumPy array or a `GpuArray`."""

import sys
from typing import Any

import numpy as np

from vidtensor import _core
from vidtensor._memory import gpu
from vidtensor._memory.gpu import Array, GpuArray

CPU_DEVICE, CUDA, CUDA_MANAGED = (1, 0), 2, 13  # DLPack's device types


def storage_dtype(dtype: str) -> np.dtype[Any]:
    """NumPy has no bfloat16, so that travels as uint16."""
    return np.dtype("uint16" if dtype == "bfloat16" else dtype)


def _capsule_of(holder: Any, **arguments: Any) -> object:
    try:
        return holder.__dlpack__(max_version=(1, 0), **arguments)
    except TypeError:
        return holder.__dlpack__(**arguments)


def _is_torch(holder: Any) -> bool:
    return isinstance(holder, getattr(sys.modules.get("torch"), "Tensor", ()))


def _gpu_of(holder: Any) -> int | None:
    """torch is not asked through DLPack: it would ask CUDA if the tensor is pinned, which fails in a forked worker."""
    if _is_torch(holder):
        return holder.device.index if holder.is_cuda else None
    kind, device = holder.__dlpack_device__() if hasattr(holder, "__dlpack_device__") else CPU_DEVICE
    return device if kind in (CUDA, CUDA_MANAGED) else None


def _gpu_view(holder: Any, device: int) -> tuple[GpuArray | None, str]:
    """torch works on the current stream as we do. Where another library's later work goes is not known."""
    _core.gpu_open(device)
    stream, is_torch = gpu.current_stream(device), _is_torch(holder)
    if is_torch:
        with sys.modules["torch"].cuda.device(device):
            capsule = _capsule_of(holder, stream=-1)
    else:
        capsule = _capsule_of(holder, stream=stream)
    if (taken := _core.gpu_from_dlpack(capsule)) is None:
        return None, str(getattr(holder, "dtype", "unknown"))
    memory, address, shape, strides, code, writable = taken
    _core.gpu_begin_use(memory, stream, is_torch)
    dtype = storage_dtype(_core.DTYPES[code])
    strides = strides or gpu.contiguous_strides(shape or (), dtype.itemsize)
    return GpuArray(memory, device, address, shape or (), strides, dtype, bool(writable)), _core.DTYPES[code]


def borrow(holder: Any) -> tuple[Array | None, str]:
    """Returns the holder's memory and the name of its dtype. The memory is None if the core lacks that dtype."""
    if (device := _gpu_of(holder)) is not None:
        return _gpu_view(holder, device)
    array, code = _core.view_dlpack(_capsule_of(holder))
    return array, str(getattr(holder, "dtype", "unknown")) if array is None else _core.DTYPES[code]
