"""Pixels together with where they came from."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vidtensor import _core
from vidtensor._base import Color, Layout, Pixels
from vidtensor._output import preview
from vidtensor.tensor import Tensor

_UNMARKED = np.zeros(0, bool)


class _Pixels:
    data: Pixels
    layout: Layout
    color: Color

    def __dlpack__(self, **options: Any) -> Any:
        data = Tensor(self.data, self.data.dtype.name) if _core.owns(self.data) else self.data
        return data.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        device: tuple[int, int] = self.data.__dlpack_device__()
        return device

    def _repr_png_(self) -> bytes | None:
        return preview.contact_sheet(self.data, self.layout, self.color, most=(8, 16))

    def _describe(self) -> str:
        dtype = str(self.data.dtype).removeprefix("torch.")
        return f"data={dtype}{list(self.data.shape)}, layout={self.layout!r}"


@dataclass(eq=False, repr=False)
class Frame(_Pixels):
    """One frame, with where it came from. DLPack consumers take it directly, and a notebook shows it.

    Attributes:
        data: The pixels: a NumPy array, a torch tensor or a `Tensor`, as the `output` option says.
        pts_seconds: When it is shown, from the start of the file.
        duration_seconds: How long it is shown.
        index: Its frame index.
        geometry: The 2x3 map from (x, y, 1) in the source as it is shown to (x, y) in `data`. Coordinates are
            continuous, so the top left pixel spans 0 to 1.
        layout: The order of the axes of `data`.
        color: The channels of `data`.
        damaged: Whether the frame that was asked for is damaged, so that this is its concealed picture or a
            substitute. See the decoder's `on_error`.
    """

    data: Pixels
    pts_seconds: float
    duration_seconds: float
    index: int
    geometry: NDArray[np.float64]
    layout: Layout = field(default="NCHW", kw_only=True)
    color: Color = field(default="rgb", kw_only=True)
    damaged: bool = field(default=False, kw_only=True)

    def __repr__(self) -> str:
        return f"Frame({self._describe()}, index={self.index}, pts_seconds={self.pts_seconds:g})"


@dataclass(eq=False, repr=False)
class FrameBatch(_Pixels):
    """Frames, or clips of frames. It has a `len`, and is indexed by clip and then by frame, whatever the layout.

    DLPack consumers take it directly, a notebook plays it, and it pickles.

    Attributes:
        data: The pixels, 4-D or for clips 5-D: a NumPy array, a torch tensor or a `Tensor`, as `output` says.
        pts_seconds: When each frame is shown, from the start of the file, as [frames] or [clips, frames].
        duration_seconds: How long each frame is shown, in the same shape.
        indices: Each frame's index, in the same shape.
        geometry: The map from (x, y, 1) in the source as it is shown to (x, y) in `data`, as [2, 3] or [clips, 2, 3].
        layout: The order of the axes of each clip in `data`.
        color: The channels of `data`.
        damaged: Which frames are concealed pictures or substitutes, in the shape of `indices`. See the decoder's
            `on_error`.
        audio: With `audio=`, the sound as float32 [channels, samples] or [clips, channels, samples], and else None.
            Choosing clips keeps it, and choosing frames leaves it out.
    """

    data: Pixels
    pts_seconds: NDArray[np.float64]
    duration_seconds: NDArray[np.float64]
    indices: NDArray[np.int64]
    geometry: NDArray[np.float64]
    layout: Layout = field(default="NCHW", kw_only=True)
    color: Color = field(default="rgb", kw_only=True)
    damaged: NDArray[np.bool_] = field(default_factory=lambda: _UNMARKED, kw_only=True)
    audio: Pixels = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self.damaged is _UNMARKED:
            self.damaged = np.zeros(np.shape(self.indices), bool)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle of format 1 has no marks."""
        vars(self).update({"damaged": _UNMARKED} | state)
        self.__post_init__()

    def __len__(self) -> int:
        return len(self.indices)

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        """Returns a Frame or a FrameBatch. Integers and slices share this batch's memory."""
        keys = key if isinstance(key, tuple) else (key,)
        if len(keys) > self.indices.ndim:
            raise IndexError(f"a batch of shape {self.indices.shape} takes at most {self.indices.ndim} indices")
        data, geometry = self.data, self.geometry
        columns: list[NDArray[Any]] = [self.pts_seconds, self.duration_seconds, self.indices, self.damaged]
        # The last axis is indexed first, so that each key finds its axis where it was.
        for axis in reversed(range(len(keys))):
            part = _plain_key(keys[axis], self.indices.shape[axis])
            comes_after_channels = self.layout == "CNHW" and axis == self.indices.ndim - 1
            data = data[_on_axis(axis + 1 if comes_after_channels else axis, part)]
            columns = [column[_on_axis(axis, part)] for column in columns]
            geometry = geometry[part] if axis == 0 and geometry.ndim == 3 else geometry
        pts, duration, indices, damaged = columns
        audio = self._audio_of(keys)
        if indices.ndim == 0:
            facts = float(pts), float(duration), int(indices)
            return Frame(data, *facts, geometry, layout=self.layout, color=self.color, damaged=bool(damaged))
        one_frame_per_clip = indices.ndim == 1 and geometry.ndim == 3
        layout = "NCHW" if one_frame_per_clip and self.layout == "CNHW" else self.layout
        return FrameBatch(
            data, pts, duration, indices, geometry, layout=layout, color=self.color, damaged=damaged, audio=audio
        )

    def _audio_of(self, keys: tuple[Any, ...]) -> Pixels:
        chooses_only_clips = self.indices.ndim == 2 and len(keys) == 1
        return self.audio[_plain_key(keys[0], len(self))] if self.audio is not None and chooses_only_clips else None

    def _repr_html_(self) -> str | None:
        """IPython's `display_png` shows the contact sheet instead."""
        if self.indices.size == 0 or self.indices.shape[-1] == 1:
            return None
        fps = preview.playing_rate(self.pts_seconds, self.duration_seconds)
        return preview.player(self.data, self.layout, self.color, fps)

    def __repr__(self) -> str:
        indices = np.array2string(self.indices, separator=", ", threshold=32).replace("\n", "")
        audio = "" if self.audio is None else f", audio=float32{list(self.audio.shape)}"
        return f"FrameBatch({self._describe()}, indices={indices}{audio})"


def _on_axis(axis: int, key: Any) -> tuple[Any, ...]:
    return (slice(None),) * axis + (key,)


def _plain_key(key: Any, length: int) -> int | slice | list[int]:
    """Returns a key that NumPy and torch read alike."""
    if isinstance(key, slice) and (key.step or 1) > 0:
        return key
    chosen = np.arange(length)[key.tolist() if hasattr(key, "tolist") else key]
    if key is Ellipsis or chosen.ndim > 1:
        raise TypeError(f"a batch is indexed by integers, slices and lists, not by {key!r}")
    plain: int | list[int] = chosen.tolist()
    return plain
