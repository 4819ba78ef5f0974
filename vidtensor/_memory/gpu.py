"""Arrays in a GPU's memory, and the stream that work on them goes to: see the note "Memory and streams"."""

import math
import operator
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from vidtensor import _core

DEFAULT_STREAM, PER_THREAD_STREAM = 1, 2


def _running_torch() -> Any:
    torch = sys.modules.get("torch")
    return torch if torch is not None and hasattr(torch, "cuda") and torch.cuda.is_initialized() else None


def number_of(device: str) -> int:
    """A plain "cuda" is torch's current device, if torch has one."""
    if ":" in device:
        return int(device.partition(":")[2])
    return torch.cuda.current_device() if (torch := _running_torch()) else 0


def current_stream(number: int) -> int:
    """Returns torch's current stream or the default one. Neither is ever destroyed."""
    return (torch.cuda.current_stream(number).cuda_stream if (torch := _running_torch()) else 0) or DEFAULT_STREAM


@contextmanager
def using(number: int, arrays: Iterable["GpuArray"]) -> Iterator[int]:
    """Yields the current stream. Work queued in the block runs after earlier work on the arrays, and before later."""
    stream, memories = current_stream(number), {array.memory for array in arrays}
    for memory in memories:
        _core.gpu_begin_use(memory, stream, True)
    try:
        yield stream
    finally:
        for memory in memories:
            _core.gpu_end_use(memory, stream)


def contiguous_strides(shape: tuple[int, ...], item_bytes: int) -> tuple[int, ...]:
    return tuple(item_bytes * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


@dataclass(frozen=True, eq=False)
class GpuArray:
    """As much of a NumPy array as is needed to find pixels without reading them. Strides count bytes."""

    memory: object
    device: int
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]
    writable: bool = True

    @classmethod
    def empty(cls, device: int, shape: tuple[int, ...], dtype: DTypeLike) -> Self:
        item = np.dtype(dtype)
        memory, address = _core.gpu_allocate(device, min(math.prod(shape) * item.itemsize, sys.maxsize))
        return cls(memory, device, address, shape, contiguous_strides(shape, item.itemsize), item)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def is_contiguous(self) -> bool:
        usual = contiguous_strides(self.shape, self.dtype.itemsize)
        axes = zip(self.shape, self.strides, usual, strict=True)
        return not self.size or all(side == 1 or stride == expected for side, stride, expected in axes)

    def __getitem__(self, key: Any) -> Self:
        """Integers, slices that run forwards, None and Ellipsis give views. One list gives a copy."""
        keys = list(key) if isinstance(key, tuple) else [key]
        rest = [slice(None)] * (self.ndim - sum(part is not None and part is not ... for part in keys))
        at = next((position for position, part in enumerate(keys) if part is ...), len(keys))
        keys[at : at + 1] = rest
        if sum(part is not None for part in keys) != self.ndim:
            raise IndexError(f"too many indices for a tensor of shape {self.shape}")
        axes: list[tuple[int, int]] = []
        address, own = self.address, zip(self.shape, self.strides, strict=True)
        listed: list[tuple[int, Any]] = []
        for part in keys:
            side, stride = (1, 0) if part is None else next(own)
            if isinstance(part, list):
                listed.append((len(axes), np.arange(side)[part]))
            chosen = range(side)[slice(None) if part is None or isinstance(part, list) else _basic(part)]
            if isinstance(chosen, int):
                address += stride * chosen
            else:
                address += stride * chosen.start if chosen else 0
                axes.append((len(chosen), stride * chosen.step))
        view = replace(self, address=address, shape=tuple(a[0] for a in axes), strides=tuple(a[1] for a in axes))
        if listed and sum(part is not None and not isinstance(part, slice) for part in keys) > 1:
            raise IndexError("a tensor on a GPU takes a list only beside slices: for more, use torch.from_dlpack")
        return view.take(*listed[0]) if listed else view

    def reshape(self, shape: tuple[int, ...]) -> Self:
        """Returns a view, or raises where NumPy would copy."""
        if -1 in shape:
            shape = tuple(self.size // -math.prod(shape) if side == -1 else side for side in shape)
        old = [axis for axis in zip(self.shape, self.strides, strict=True) if axis[0] != 1]
        strides: list[int] = []
        left, stride = 1, self.dtype.itemsize  # of the run of old axes that is being shared out
        for side in reversed(shape):
            if left == 1 and side > 1 and old:
                left, stride = old.pop()
            while left % side and old and old[-1][1] == left * stride:
                left *= old.pop()[0]
            if left % side:
                raise ValueError(f"a tensor on a GPU cannot be read as {shape} with strides {self.strides}: copy it")
            strides.insert(0, stride)
            left, stride = left // side, stride * side
        return replace(self, shape=shape, strides=tuple(strides))

    def ravel(self) -> Self:
        return self.reshape((self.size,))

    def view(self, dtype: DTypeLike) -> Self:
        """Reinterprets a contiguous array of one dimension."""
        item = np.dtype(dtype)
        count = self.size * self.dtype.itemsize // item.itemsize
        return replace(self, shape=(count,), strides=(item.itemsize,), dtype=item)

    def _extent(self, first_axis: int = 0) -> tuple[int, int]:
        """Returns the offset from the address at which the last axes' bytes begin, and how many they span."""
        reaches = [(side - 1) * stride for side, stride in zip(self.shape, self.strides, strict=True)][first_axis:]
        span = sum(map(abs, reaches)) + self.dtype.itemsize if self.size else 0
        return sum(min(reach, 0) for reach in reaches), span

    def _gathered(self, offsets: NDArray[Any]) -> Self:
        """Returns a copy in which `offsets` replace the first axes. The others keep their strides."""
        low, span = self._extent(offsets.ndim)
        copy = self.empty(self.device, (offsets.size * span,), np.uint8)
        with using(self.device, [self, copy]) as stream:
            for nth, offset in enumerate(offsets.ravel().tolist()):
                source = self.address + offset + low
                _core.gpu_copy((copy.memory, stream), _core.COPY_WITHIN_GPU, copy.address + nth * span, source, span)
        shape = offsets.shape + self.shape[offsets.ndim :]
        strides = contiguous_strides(offsets.shape, span) + self.strides[offsets.ndim :]
        return replace(copy, address=copy.address - low, shape=shape, strides=strides, dtype=self.dtype)

    def take(self, axis: int, indices: NDArray[Any]) -> Self:
        grid = np.ix_(*map(np.arange, self.shape[:axis]), indices)
        return self._gathered(np.asarray(sum(map(operator.mul, grid, self.strides))))

    def copy(self) -> Self:
        return self._gathered(np.array(0))

    def download(self) -> NDArray[Any]:
        low, span = self._extent()
        data = empty_on_cpu((span,), "uint8")
        with using(self.device, [self]) as stream:
            _core.gpu_copy((self.memory, stream), _core.COPY_FROM_GPU, data.ctypes.data, self.address + low, span)
        return np.ndarray(self.shape, self.dtype, data, -low if span else 0, self.strides)

    def assign(self, array: NDArray[Any]) -> None:
        """Uploads into this array, which must be contiguous."""
        data = np.ascontiguousarray(array, self.dtype)
        with using(self.device, [self]) as stream:
            _core.gpu_copy((self.memory, stream), _core.COPY_TO_GPU, self.address, data.ctypes.data, data.nbytes)


Array: TypeAlias = NDArray[Any] | GpuArray


def empty_on_cpu(shape: tuple[int, ...], dtype: str) -> NDArray[Any]:
    """Allocates from the core's pool, so that the array can be handed out through DLPack without a copy."""
    return _core.empty(shape, _core.DTYPES.index(dtype))


def _basic(part: Any) -> Any:
    if isinstance(part, slice) and (part.step or 1) > 0:
        return part
    if isinstance(part, slice | bool) or not hasattr(part, "__index__") or getattr(part, "ndim", 0) > 0:
        raise IndexError(f"a tensor on a GPU cannot be indexed by {part!r}: use torch.from_dlpack")
    return operator.index(part)


def moved(array: Array, device: int | None) -> Any:
    """Returns the array on a GPU or, for None, on the CPU. A move between two GPUs goes through the host."""
    if isinstance(array, GpuArray) and array.device != device:
        array = array.download()
    if isinstance(array, GpuArray) or device is None:
        return array
    result = GpuArray.empty(device, array.shape, array.dtype)
    result.assign(array)
    return result


def device_of(array: object) -> int | None:
    return array.device if isinstance(array, GpuArray) else None


def name_of(device: int | None) -> str:
    return "cpu" if device is None else f"cuda:{device}"
