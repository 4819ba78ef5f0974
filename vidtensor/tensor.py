"""A result that any DLPack consumer can take without a copy."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from vidtensor import _core
from vidtensor._memory import Array, GpuArray, dlpack, gpu

_NAMES = {np.dtype(name): name for name in _core.DTYPES if name != "bfloat16"}


class Tensor:
    """What `output="dlpack"` gives. Pass it to `torch.from_dlpack`, `np.from_dlpack` or the like; nothing is copied.

    It is not constructed directly. It can be indexed like a NumPy array, on a GPU by integers, slices and one list.
    """

    __slots__ = ("_array", "_dtype")

    def __init__(self, _array: Array | None = None, _dtype: str = "", /) -> None:
        if not isinstance(_array, np.ndarray | GpuArray) or not _dtype:
            raise TypeError("a Tensor comes from a call with output='dlpack'")
        # Only the core's own memory can be exported, and torch aborts on negative strides.
        is_shareable = isinstance(_array, GpuArray) or (_core.owns(_array) and min(_array.strides, default=0) >= 0)
        self._array, self._dtype = _array if is_shareable else _copy(_array, _dtype), _dtype

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each dimension."""
        return tuple(self._array.shape)

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return self._array.ndim

    @property
    def dtype(self) -> str:
        """The name of the element type, such as "uint8" or "bfloat16"."""
        return self._dtype

    @property
    def device(self) -> str:
        """Where the memory is: "cpu" or "cuda:N"."""
        return gpu.name_of(gpu.device_of(self._array))

    def __len__(self) -> int:
        return len(self._array)

    def __getitem__(self, key: Any) -> "Tensor":
        part = self._array[key]
        return Tensor(part if isinstance(part, GpuArray) else np.asarray(part), self._dtype)

    def cpu(self) -> "Tensor":
        """Returns this tensor if it is on the CPU, and otherwise a copy that is."""
        return Tensor(self._array.download(), self._dtype) if isinstance(self._array, GpuArray) else self

    def __repr__(self) -> str:
        return f"vidtensor.Tensor(shape={self.shape}, dtype={self._dtype!r}, device={self.device!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle_v1, (gpu.moved(self._array, None), self._dtype, gpu.device_of(self._array))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if isinstance(self._array, GpuArray):
            raise TypeError(f"this tensor is on {self.device}: use torch.from_dlpack, or .cpu() for a copy")
        if self._dtype == "bfloat16":
            raise TypeError("NumPy has no bfloat16: use torch.from_dlpack")
        return np.array(self._array, dtype) if copy else np.asarray(self._array, dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return (dlpack.CUDA, self._array.device) if isinstance(self._array, GpuArray) else dlpack.CPU_DEVICE

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            if tuple(dl_device) == dlpack.CPU_DEVICE and copy is not False:
                return self.cpu().__dlpack__(max_version=max_version, copy=True)
            raise BufferError(f"this tensor is on {self.device}, and cannot be exported to device {dl_device!r}")
        array = _copy(self._array, self._dtype) if copy else self._array
        form = _core.DTYPES.index(self._dtype), max_version is not None and max_version[0] >= 1, bool(copy)
        if isinstance(array, GpuArray):
            _hand_over(array, stream)
            return _core.gpu_to_dlpack(array.memory, array.address, array.shape, array.strides, *form)
        if stream not in (None, -1):
            raise BufferError(f"a tensor on the CPU takes no stream, not {stream!r}")
        return _core.to_dlpack(array, *form)


def _hand_over(array: GpuArray, stream: int | None) -> None:
    """A thread's own default stream and the common one wait for each other, so the common one serves for both."""
    if stream is not None and (type(stream) is not int or stream == 0 or stream < -1):
        raise BufferError(f"stream must be a CUDA stream's handle, 1 or 2 for a default one, or -1; not {stream!r}")
    if stream is None or stream == gpu.PER_THREAD_STREAM:
        stream = gpu.DEFAULT_STREAM
    stream_is_permanent = stream in (gpu.DEFAULT_STREAM, gpu.current_stream(array.device))
    _core.gpu_begin_use(array.memory, max(stream, 0), stream_is_permanent)


def _copy(array: Array, dtype: str) -> Array:
    if isinstance(array, GpuArray):
        return array.copy()
    copy = gpu.empty_on_cpu(array.shape, dtype)
    copy[...] = array
    return copy


def memory_of(holder: object) -> tuple[Array | None, str]:
    """Returns the memory of an array or a DLPack producer and its dtype's name; None if the core lacks that dtype."""
    if isinstance(holder, np.ndarray):
        name = _NAMES.get(holder.dtype)
        return (holder, name) if name else (None, str(holder.dtype))
    if isinstance(holder, Tensor):
        return holder._array, holder.dtype  # noqa: SLF001
    return dlpack.borrow(holder)


def _unpickle_v1(array: NDArray[Any], dtype: str, device: int | None = None) -> Tensor:
    return Tensor(gpu.moved(array, device), dtype)


_unpickle_on_gpu_v1 = _unpickle_v1  # its name in the first release's pickles of tensors on a GPU
