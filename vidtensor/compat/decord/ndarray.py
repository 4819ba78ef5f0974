"""decord's contexts, and the array that its readers return."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from numpy.typing import NDArray as NumpyArray

import vidtensor as vt

_CPU, _GPU = 1, 2  # DLPack's numbers


@dataclass(frozen=True)
class DECORDContext:
    """Where frames are to be. It comes from `cpu` or `gpu`.

    Attributes:
        device_type: 1 for the CPU, and 2 for a GPU.
        device_id: The device's number.
    """

    device_type: int
    device_id: int

    def __repr__(self) -> str:
        return f"{'gpu' if self.device_type == _GPU else 'cpu'}({self.device_id})"


def cpu(dev_id: int = 0) -> DECORDContext:
    """Returns the context of the CPU.

    Args:
        dev_id: It changes nothing.

    Raises:
        TypeError: It is no number.
    """
    return DECORDContext(_CPU, int(dev_id))


def gpu(dev_id: int = 0) -> DECORDContext:
    """Returns the context of a GPU.

    Args:
        dev_id: Its number for CUDA.

    Raises:
        TypeError: It is no number.
    """
    return DECORDContext(_GPU, int(dev_id))


def device_of(ctx: object) -> str:
    if not isinstance(ctx, DECORDContext):
        raise AssertionError(f"ctx must come from cpu() or gpu(), not {ctx!r}")
    return f"cuda:{ctx.device_id}" if ctx.device_type == _GPU else "cpu"


class NDArray:
    """Frames or samples, on the CPU or a GPU. NumPy and DLPack consumers take it directly."""

    def __init__(self, _data: NumpyArray[Any] | vt.Tensor) -> None:
        self._data = _data

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each dimension."""
        return self._data.shape

    @property
    def dtype(self) -> str:
        """The name of the elements' type."""
        return str(self._data.dtype)

    @property
    def ctx(self) -> DECORDContext:
        """Where it is."""
        return DECORDContext(*map(int, self._data.__dlpack_device__()))

    context = ctx

    def asnumpy(self) -> NumpyArray[Any]:
        """Returns it on the CPU. Unlike decord's, the result shares the memory if it is there already."""
        return np.asarray(self._data.cpu() if isinstance(self._data, vt.Tensor) else self._data)

    def to_dlpack(self) -> Any:
        """Returns a DLPack capsule."""
        return self._data.__dlpack__()

    def __dlpack__(self, **options: Any) -> Any:
        return self._data.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.ctx.device_type, self.ctx.device_id

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NumpyArray[Any]:
        return (np.array if copy else np.asarray)(self.asnumpy(), dtype)

    def __len__(self) -> int:
        """As in decord, this is the number of elements."""
        return math.prod(self.shape)

    def __repr__(self) -> str:
        return f"<decord.NDArray shape={self.shape}, {self.ctx}>"


def array(arr: ArrayLike) -> NDArray:
    """Returns a copy of `arr`, on the CPU."""
    return NDArray(np.array(arr))
