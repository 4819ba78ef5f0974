"""A result for any DLPack consumer, and the way from any DLPack producer to NumPy."""

import sys
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from vidtensor import _core, _gpu
from vidtensor._gpu import GpuArray

# In the order of core.h's VtDtype. In NumPy, bfloat16 travels as uint16.
DTYPES = ("uint8", "uint16", "float32", "float16", "bfloat16")
_NAMES = {np.dtype(name): name for name in DTYPES[:-1]}
_CPU, _CUDA, _CUDA_MANAGED = (1, 0), 2, 13


class Tensor:
    """What `output="dlpack"` gives: pass it to `torch.from_dlpack`, `np.from_dlpack` and the like, with no copy."""

    __slots__ = ("_array", "_dtype")
    _array: NDArray[Any] | GpuArray
    _dtype: str

    def __init__(self) -> None:
        raise TypeError("a Tensor comes from a call with output='dlpack'")

    @classmethod
    def _over(cls, array: NDArray[Any] | GpuArray, dtype: str) -> Self:
        """Shares the array's memory if it is ours and runs forwards (torch aborts otherwise), or else copies it."""
        self = cls.__new__(cls)
        shareable = isinstance(array, GpuArray) or (_core.owns(array) and min(array.strides, default=0) >= 0)
        self._array, self._dtype = array if shareable else _copy(array, dtype), dtype
        return self

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._array.shape)

    @property
    def ndim(self) -> int:
        return self._array.ndim

    @property
    def dtype(self) -> str:
        return self._dtype

    @property
    def device(self) -> str:
        return _gpu.name_of(_gpu.device_of(self._array))

    def __len__(self) -> int:
        return len(self._array)

    def __getitem__(self, key: Any) -> Self:
        part = self._array[key]
        return self._over(part if isinstance(part, GpuArray) else np.asarray(part), self._dtype)

    def cpu(self) -> Self:
        """Itself, or from a GPU a copy."""
        return self._over(self._array.download(), self._dtype) if isinstance(self._array, GpuArray) else self

    def __repr__(self) -> str:
        return f"vidtensor.Tensor(shape={self.shape}, dtype={self._dtype!r}, device={self.device!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        if isinstance(self._array, GpuArray):
            return _unpickle_on_gpu_v1, (self._array.download(), self._dtype, self._array.device)
        return _unpickle_v1, (self._array, self._dtype)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if isinstance(self._array, GpuArray):
            raise TypeError(f"this tensor is on {self.device}: use torch.from_dlpack, or .cpu() for a copy")
        if self._dtype == "bfloat16":
            raise TypeError("NumPy has no bfloat16: use torch.from_dlpack")
        return np.array(self._array, dtype) if copy else np.asarray(self._array, dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return (_CUDA, self._array.device) if isinstance(self._array, GpuArray) else _CPU

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            if tuple(dl_device) == _CPU and copy is not False:
                return self.cpu().__dlpack__(max_version=max_version, copy=True)
            raise BufferError(f"this tensor is on {self.device}, and cannot be exported to device {dl_device!r}")
        array = _copy(self._array, self._dtype) if copy else self._array
        code, versioned = DTYPES.index(self._dtype), max_version is not None and max_version[0] >= 1
        if isinstance(array, GpuArray):
            _hand_over(array, stream)
            layout = array.address, array.shape, array.strides
            return _core.gpu_to_dlpack(array.memory, *layout, code, versioned, bool(copy))
        if stream not in (None, -1):
            raise BufferError(f"a tensor on the CPU takes no stream, not {stream!r}")
        return _core.to_dlpack(array, code, versioned, bool(copy))


def _hand_over(array: GpuArray, stream: Any) -> None:
    """A thread's own default stream and the common one wait for each other, so the second stands for both."""
    if stream is not None and (type(stream) is not int or stream == 0 or stream < -1):
        raise BufferError(f"stream must be a CUDA stream's handle, 1 or 2 for a default one, or -1; not {stream!r}")
    if stream in (None, _gpu.PER_THREAD_STREAM):
        stream = _gpu.DEFAULT_STREAM
    lasts = stream in (_gpu.DEFAULT_STREAM, _gpu.current_stream(array.device))
    _core.gpu_begin_use(array.memory, max(stream, 0), lasts)


def _copy(array: NDArray[Any] | GpuArray, dtype: str) -> NDArray[Any] | GpuArray:
    if isinstance(array, GpuArray):
        return array.copy()
    copy = _core.empty(array.shape, DTYPES.index(dtype))
    copy[...] = array
    return copy


def _unpickle_v1(array: NDArray[Any], dtype: str) -> Tensor:
    return Tensor._over(array, dtype)


def _unpickle_on_gpu_v1(array: NDArray[Any], dtype: str, device: int) -> Tensor:
    return Tensor._over(_gpu.moved(array, device), dtype)


def storage_dtype(dtype: str) -> np.dtype[Any]:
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
    kind, device = holder.__dlpack_device__() if hasattr(holder, "__dlpack_device__") else _CPU
    return device if kind in (_CUDA, _CUDA_MANAGED) else None


def _gpu_view(holder: Any, device: int) -> tuple[GpuArray | None, str]:
    """torch works on the current stream as we do. Where another library's later work goes is not known."""
    _core.gpu_open(device)
    stream, is_torch = _gpu.current_stream(device), _is_torch(holder)
    if is_torch:
        with sys.modules["torch"].cuda.device(device):
            capsule = _capsule_of(holder, stream=-1)
    else:
        capsule = _capsule_of(holder, stream=stream)
    if (taken := _core.gpu_from_dlpack(capsule)) is None:
        return None, str(getattr(holder, "dtype", "unknown"))
    memory, address, shape, strides, code, writable = taken
    _core.gpu_begin_use(memory, stream, is_torch)
    dtype = storage_dtype(DTYPES[code])
    strides = strides or _gpu.contiguous_strides(shape or (), dtype.itemsize)
    return GpuArray(memory, device, address, shape or (), strides, dtype, bool(writable)), DTYPES[code]


def _view(holder: Any) -> tuple[Any, str]:
    """The memory of an array or a DLPack producer, and its dtype's name. None for a dtype that is not in DTYPES."""
    if isinstance(holder, np.ndarray):
        name = _NAMES.get(holder.dtype)
        return (holder, name) if name else (None, str(holder.dtype))
    if isinstance(holder, Tensor):
        return holder._array, holder._dtype
    if (device := _gpu_of(holder)) is not None:
        return _gpu_view(holder, device)
    array, code = _core.view_dlpack(_capsule_of(holder))
    return array, str(getattr(holder, "dtype", "unknown")) if array is None else DTYPES[code]


def _writable_view(out: Any, shape: tuple[int, ...], dtype: str) -> Any:
    if not hasattr(out, "__dlpack__"):
        raise TypeError(f"out must be a NumPy array, a torch tensor or another DLPack holder, not {type(out).__name__}")
    try:
        array, found = _view(out)
    except BufferError as error:
        raise ValueError(f"out cannot be written to: {error}") from error
    if array is None or found != dtype:
        raise ValueError(f"out has dtype {found}, but the result has dtype {dtype}")
    if array.shape != shape:
        raise ValueError(f"out has shape {array.shape}, but the result has shape {shape}")
    is_on_gpu = isinstance(array, GpuArray)
    if not (array.is_contiguous if is_on_gpu else array.flags.c_contiguous):
        raise ValueError("out must be C-contiguous")
    if not (array.writable if is_on_gpu else array.flags.writeable):
        raise ValueError("out must be writable, but is read-only")
    return array
