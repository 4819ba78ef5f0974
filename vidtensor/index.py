"""What is known of a video's frames without decoding them again."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from vidtensor import _checks, _core

# Matroska and FLV round times to milliseconds, as do many logs, and a remux keeps that rounding in any container.
# The difference of two such times is off by up to a whole one.
_ROUNDING_SECONDS = 1.001e-3


def is_float32(values: Any) -> bool:
    return str(getattr(values, "dtype", "")).endswith("float32")


class VideoIndex:
    """A stream's frames, their times and where decoding can start. It is immutable, and holds no pixels.

    Pass it to `VideoDecoder` as `index=` to save the scan. One that does not match the file is refused.
    """

    def __init__(self, core: _core.Index) -> None:
        if not isinstance(core, _core.Index):
            raise TypeError("a VideoIndex comes from decoder.index or VideoIndex.from_bytes")
        self._core = core
        self._pts, self._end = core.times()
        self._durations = core.duration_seconds()

    @classmethod
    def from_bytes(cls, data: bytes | bytearray | memoryview) -> Self:
        """Reads what `to_bytes` wrote, in this release or any earlier one."""
        return cls(_core.Index.load(data))

    def to_bytes(self) -> bytes:
        return self._core.save()

    @property
    def pts_seconds(self) -> NDArray[np.float64]:
        """When each frame is shown, from the start of the file, in strictly increasing order."""
        return self._pts

    @property
    def duration_seconds(self) -> NDArray[np.float64]:
        return self._durations

    @cached_property
    def keyframe_indices(self) -> NDArray[np.int64]:
        """The frames at which decoding can start."""
        indices = self._core.keyframe_indices()
        indices.flags.writeable = False
        return indices

    @property
    def method(self) -> str:
        """How it was built: "table" (from an MP4's header), "scanned" (by reading) or "counted" (by decoding)."""
        return self._core.method()

    def nearest(self, seconds: Any, tolerance_seconds: float | None = None) -> NDArray[np.int64]:
        """The frames whose times are nearest. Beyond the tolerance is a ValueError.

        A time that is more than a frame outside the video is an IndexError.
        No time can be nearer than the container's rounding, or in float32 than its own, so those are allowed for.
        """
        times = _checks.vector("seconds", seconds, "iuf").astype(np.float64)
        if not np.isfinite(times).all():
            raise ValueError("seconds must be finite numbers")
        frame_seconds = (self._end - self._begin) / len(self)
        outside = times[(times < -frame_seconds) | (times > self._end + frame_seconds)]
        if outside.size:
            raise IndexError(f"{outside[0]} s is more than a frame outside the video, which lasts {self._end} s")
        before = np.maximum(np.searchsorted(self._pts, times, side="right") - 1, 0)
        after = np.minimum(before + 1, len(self) - 1)
        indices = np.where(self._pts[after] - times < times - self._pts[before], after, before)
        if tolerance_seconds is not None:
            found = self._pts[indices]
            distances = np.abs(found - times)
            if is_float32(seconds):
                distances = np.minimum(distances, np.abs(found.astype(np.float32) - times))
            for i in np.flatnonzero(distances > max(_checks.tolerance(tolerance_seconds), self._error_of_times))[:1]:
                raise ValueError(
                    f"the frame nearest to {times[i]} s is {indices[i]}, {distances[i]:.6g} s away, "
                    f"beyond the tolerance of {tolerance_seconds} s"
                )
        return indices

    def __len__(self) -> int:
        return len(self._pts)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, VideoIndex) and self.to_bytes() == other.to_bytes()

    def __hash__(self) -> int:
        return hash(self.to_bytes())

    def __reduce__(self) -> tuple[Any, ...]:
        return VideoIndex.from_bytes, (self.to_bytes(),)

    def __repr__(self) -> str:
        return f"VideoIndex(frames={len(self)}, keyframes={len(self.keyframe_indices)}, method={self.method!r})"

    # ---- From times to frames ----

    @property
    def _begin(self) -> float:
        return float(self._pts[0])

    @cached_property
    def _step(self) -> float:
        """The mean time from one frame to the next."""
        return float(self._pts[-1] - self._begin) / (len(self) - 1) if len(self) > 1 else self._end - self._begin

    @cached_property
    def _rounding(self) -> float:
        """How far a time may be from a frame's, and still mean it."""
        tick = self._core.tick_seconds()
        is_rounded_to_ticks = 3 * tick <= self._step and len(self) > 2 and np.ptp(self._durations[:-1]) > tick / 2
        return min(max(_ROUNDING_SECONDS, 1.001 * tick if is_rounded_to_ticks else 0), self._step / 4)

    @cached_property
    def _margins(self) -> NDArray[np.float64]:
        """The same, within each frame's time on screen. Most of a very short frame stays its own."""
        return np.minimum(self._durations / 4, self._rounding)

    @cached_property
    def _unevenness(self) -> float:
        """The farthest that a frame is from where a constant rate would put it."""
        return float(np.abs(self._pts - self._begin - np.arange(len(self)) * self._step).max())

    @cached_property
    def _error_of_times(self) -> float:
        """How far the container has moved frames from a constant rate, where that is only its rounding."""
        return min(2 * self._unevenness, self._rounding) if self._unevenness <= self._rounding else 0

    @property
    def _is_constant_rate(self) -> bool:
        """Jitter is allowed, as long as each frame is nearest to its own place, and the last does not linger."""
        return bool(self._unevenness < self._step / 2 and self._durations[-1] < 2.5 * self._step)

    def _frames_in(self, seconds: float) -> int | None:
        """How many frames make this interval, if that is the same whole number throughout the video."""
        if seconds > self._end or not self._is_constant_rate or self._unevenness > self._rounding:
            return None
        count = round(seconds / self._step)
        return count if count and abs(seconds / count - self._step) * len(self) <= 2 * self._rounding else None

    def _played_at(self, seconds: NDArray[np.float64] | float) -> NDArray[np.int64]:
        """The first frame also stands for any time before it."""
        return np.asarray(np.searchsorted(self._next_frame_edges, seconds, side="right"), np.int64)

    @cached_property
    def _next_frame_edges(self) -> NDArray[np.float64]:
        """At a constant rate, `i / average_fps` means frame `i` too, though the last duration's rounding adds to it."""
        edges = self._pts[1:] - self._margins[:-1]
        if self._unevenness <= self._rounding and 1e-9 < abs(self._durations[-1] - self._step) <= self._rounding:
            average_step = (self._end - self._begin) / len(self)
            return np.minimum(edges, self._begin + (np.arange(1, len(self)) - 1e-6) * average_step)
        return edges

    def _count_before(self, seconds: float) -> int:
        return int(np.searchsorted(self._pts + self._margins, seconds, side="left"))

    def _played_in(self, start: float, stop: float) -> range:
        """The frames on screen in [start, stop)."""
        first = int(self._played_at(start))
        return range(first, max(self._count_before(stop), first + 1) if stop > start else first)
