"""Pixels together with where they came from."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vidtensor import _core, _preview
from vidtensor.tensor import Tensor


class _Pixels:
    data: Any
    layout: str
    color: str

    def __dlpack__(self, **options: Any) -> object:
        data = Tensor._over(self.data, self.data.dtype.name) if _core.owns(self.data) else self.data
        return data.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        device: tuple[int, int] = self.data.__dlpack_device__()
        return device

    def _repr_png_(self) -> bytes | None:
        return _preview.contact_sheet(self.data, self.layout, self.color, most=(8, 16))

    def _describe(self) -> str:
        dtype = str(self.data.dtype).removeprefix("torch.")
        return f"data={dtype}{list(self.data.shape)}, layout={self.layout!r}"


@dataclass(eq=False, repr=False)
class Frame(_Pixels):
    """One frame. `geometry` is the 2x3 map from (x, y, 1) in the shown source to (x, y) in `data`."""

    data: Any
    pts_seconds: float
    duration_seconds: float
    index: int
    geometry: NDArray[np.float64]
    layout: str = field(default="NCHW", kw_only=True)
    color: str = field(default="rgb", kw_only=True)

    def __repr__(self) -> str:
        return f"Frame({self._describe()}, index={self.index}, pts_seconds={self.pts_seconds:g})"


@dataclass(eq=False, repr=False)
class FrameBatch(_Pixels):
    """Frames, or clips of frames. Whatever the layout, it is indexed by clip and then by frame.

    Times and indices have the shape [frames] or [clips, frames], and `geometry` has [2, 3] or [clips, 2, 3].
    """

    data: Any
    pts_seconds: NDArray[np.float64]
    duration_seconds: NDArray[np.float64]
    indices: NDArray[np.int64]
    geometry: NDArray[np.float64]
    layout: str = field(default="NCHW", kw_only=True)
    color: str = field(default="rgb", kw_only=True)

    def __len__(self) -> int:
        return len(self.indices)

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        """A Frame or a FrameBatch. Integers and slices share this batch's memory."""
        keys = key if isinstance(key, tuple) else (key,)
        if len(keys) > self.indices.ndim:
            raise IndexError(f"a batch of shape {self.indices.shape} takes at most {self.indices.ndim} indices")
        data, geometry = self.data, self.geometry
        columns = self.pts_seconds, self.duration_seconds, self.indices
        # Frames before clips, and one axis at a time, so that each key finds its axis where it was.
        for axis in reversed(range(len(keys))):
            part = _plain_key(keys[axis], self.indices.shape[axis])
            is_frame_axis = axis == self.indices.ndim - 1
            skipped = (slice(None),) * axis
            data = data[(*skipped, *[slice(None)] * (is_frame_axis and self.layout == "CNHW"), part)]
            columns = tuple(column[(*skipped, part)] for column in columns)  # type: ignore[assignment]
            geometry = geometry[part] if axis == 0 and geometry.ndim == 3 else geometry
        pts, duration, indices = columns
        if indices.ndim == 0:
            return Frame(
                data, float(pts), float(duration), int(indices), geometry, layout=self.layout, color=self.color
            )
        one_frame_per_clip = indices.ndim == 1 and geometry.ndim == 3
        layout = "NCHW" if one_frame_per_clip and self.layout == "CNHW" else self.layout
        return FrameBatch(data, pts, duration, indices, geometry, layout=layout, color=self.color)

    def __repr__(self) -> str:
        indices = np.array2string(self.indices, separator=", ", threshold=32).replace("\n", "")
        return f"FrameBatch({self._describe()}, indices={indices})"


def _plain_key(key: Any, length: int) -> int | slice | list[int]:
    """A key that NumPy and torch read alike."""
    if isinstance(key, slice) and (key.step or 1) > 0:
        return key
    chosen = np.arange(length)[key.tolist() if hasattr(key, "tolist") else key]
    if key is Ellipsis or chosen.ndim > 1:
        raise TypeError(f"a batch is indexed by integers, slices and lists, not by {key!r}")
    plain: int | list[int] = chosen.tolist()
    return plain
