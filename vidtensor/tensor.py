"""A result for any DLPack consumer, and the way from any DLPack producer to NumPy."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from vidtensor import _core

# In the order of core.h's VtDtype. In NumPy, bfloat16 travels as uint16.
DTYPES = ("uint8", "uint16", "float32", "float16", "bfloat16")
_NAMES = {np.dtype(name): name for name in DTYPES[:-1]}
_CPU = (1, 0)


class Tensor:
    """What `output="dlpack"` gives: pass it to `torch.from_dlpack`, `np.from_dlpack` and the like, with no copy."""

    __slots__ = ("_array", "_dtype")
    _array: NDArray[Any]
    _dtype: str

    def __init__(self) -> None:
        raise TypeError("a Tensor comes from a call with output='dlpack'")

    @classmethod
    def _over(cls, array: NDArray[Any], dtype: str) -> Self:
        """Shares the array's memory if it is ours and runs forwards (torch aborts otherwise), or else copies it."""
        self = cls.__new__(cls)
        shareable = _core.owns(array) and min(array.strides, default=0) >= 0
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
        return "cpu"

    def __len__(self) -> int:
        return len(self._array)

    def __getitem__(self, key: Any) -> Self:
        return self._over(np.asarray(self._array[key]), self._dtype)

    def __repr__(self) -> str:
        return f"vidtensor.Tensor(shape={self.shape}, dtype={self._dtype!r}, device={self.device!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle_v1, (self._array, self._dtype)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if self._dtype == "bfloat16":
            raise TypeError("NumPy has no bfloat16: use torch.from_dlpack")
        return np.array(self._array, dtype) if copy else np.asarray(self._array, dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CPU

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if stream not in (None, -1):
            raise BufferError(f"a tensor on the CPU takes no stream, not {stream!r}")
        if dl_device is not None and tuple(dl_device) != _CPU:
            raise BufferError(f"this tensor is on the CPU, and cannot be exported to device {dl_device!r}")
        array = _copy(self._array, self._dtype) if copy else self._array
        versioned = max_version is not None and max_version[0] >= 1
        return _core.to_dlpack(array, DTYPES.index(self._dtype), versioned, bool(copy))


def _copy(array: NDArray[Any], dtype: str) -> NDArray[Any]:
    copy = _core.empty(array.shape, DTYPES.index(dtype))
    copy[...] = array
    return copy


def _unpickle_v1(array: NDArray[Any], dtype: str) -> Tensor:
    return Tensor._over(array, dtype)


def _view(holder: Any) -> tuple[NDArray[Any] | None, str]:
    """The memory of an array or a DLPack producer, and its dtype's name. None for a dtype that is not in DTYPES."""
    if isinstance(holder, np.ndarray):
        name = _NAMES.get(holder.dtype)
        return (holder, name) if name else (None, str(holder.dtype))
    try:
        capsule = holder.__dlpack__(max_version=(1, 0))
    except TypeError:
        capsule = holder.__dlpack__()
    array, code = _core.view_dlpack(capsule)
    return array, str(getattr(holder, "dtype", "unknown")) if array is None else DTYPES[code]


def _writable_view(out: Any, shape: tuple[int, ...], dtype: str) -> NDArray[Any]:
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
    if not array.flags.c_contiguous:
        raise ValueError("out must be C-contiguous")
    if not array.flags.writeable:
        raise ValueError("out must be writable, but is read-only")
    return array
