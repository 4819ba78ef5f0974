"""From times to frames."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vidtensor import _core

# Matroska and FLV round times to milliseconds, as do many logs, and a remux keeps that rounding in any container.
# The difference of two such times is off by up to a whole millisecond.
_ROUNDING_SECONDS = 1.001e-3
# Times are looked up among only the frames around them if that leaves out at least this many.
_LEAST_FRAMES_SPARED = 4096
_NEIGHBOURS = 2  # Rounding moves no time further than this many frames.


def is_float32(values: object) -> bool:
    return str(getattr(values, "dtype", "")).endswith("float32")


class _Spacing(NamedTuple):
    begin: float
    last_pts: float
    last_duration: float
    usual_duration: float
    duration_range: float  # of all frames but the last
    unevenness: float
    end: float


class _Section(NamedTuple):
    """Consecutive frames, with their times as rounding blurs them."""

    first: int
    next_frame_edges: NDArray[np.float64]  # from these times on, each frame but the first counts as on screen
    latest_pts: NDArray[np.float64]


class Timeline:
    """The core's index, with the arithmetic on its times. A `VideoIndex` is its public face.

    Only `pts` and `durations` take longer for a longer video whose index was loaded.
    """

    def __init__(self, core: _core.Index) -> None:
        self.core, self._count = core, core.frame_count()

    def __len__(self) -> int:
        return self._count

    @cached_property
    def pts(self) -> NDArray[np.float64]:
        return self.core.times(0, len(self))[0]

    @cached_property
    def durations(self) -> NDArray[np.float64]:
        return self.core.times(0, len(self))[1]

    def pts_of(self, frame: int) -> float:
        return float(self.core.times(frame, frame + 1)[0][0])

    def pts_at(self, frames: NDArray[np.int64]) -> NDArray[np.float64]:
        first = min(numbers := frames.tolist())
        return np.asarray(self.core.times(first, max(numbers) + 1)[0][frames - first])

    @cached_property
    def _spacing(self) -> _Spacing:
        return _Spacing(*self.core.spacing())

    @property
    def begin(self) -> float:
        return self._spacing.begin

    @property
    def end(self) -> float:
        return self._spacing.end

    @property
    def average_duration(self) -> float:
        """The inverse of `average_fps`."""
        return (self.end - self.begin) / len(self)

    @property
    def usual_duration(self) -> float:
        return self._spacing.usual_duration

    @cached_property
    def mean_step(self) -> float:
        """The mean time from one frame to the next."""
        return (self._spacing.last_pts - self.begin) / (len(self) - 1) if len(self) > 1 else self.end - self.begin

    @cached_property
    def rounding(self) -> float:
        """How far a time may be from a frame's, and still mean it."""
        tick = self.core.tick_seconds()
        is_rounded_to_ticks = 3 * tick <= self.mean_step and self._spacing.duration_range > tick / 2
        return min(max(_ROUNDING_SECONDS, 1.001 * tick if is_rounded_to_ticks else 0), self.mean_step / 4)

    @property
    def unevenness(self) -> float:
        """The farthest that a frame is from where a constant rate would put it."""
        return self._spacing.unevenness

    @cached_property
    def error_of_times(self) -> float:
        """How far the container has moved frames from a constant rate, where that is only its rounding."""
        return min(2 * self.unevenness, self.rounding) if self.unevenness <= self.rounding else 0

    @property
    def is_constant_rate(self) -> bool:
        """Jitter is allowed, as long as each frame is nearest to its own place, and the last does not linger."""
        return self.unevenness < self.mean_step / 2 and self._spacing.last_duration < 2.5 * self.mean_step

    def frames_in(self, seconds: float) -> int | None:
        """Returns how many frames make this interval, if that is the same whole number throughout the video."""
        if seconds > self.end or not self.is_constant_rate or self.unevenness > self.rounding:
            return None
        count = round(seconds / self.mean_step)
        return count if count and abs(seconds / count - self.mean_step) * len(self) <= 2 * self.rounding else None

    def _section(self, first: int, stop: int) -> _Section:
        pts, durations = self.core.times(first, stop)
        margins = np.minimum(durations / 4, self.rounding)  # most of a very short frame's time stays its own
        edges, skew = pts[1:] - margins[:-1], abs(self._spacing.last_duration - self.mean_step)
        # At a constant rate `i / average_fps` must mean frame `i` too, though the last duration's rounding skews it.
        if self.unevenness <= self.rounding and 1e-9 < skew <= self.rounding:
            edges = np.minimum(edges, self.begin + (np.arange(first + 1, stop) - 1e-6) * self.average_duration)
        return _Section(first, edges, pts + margins)

    @cached_property
    def _whole(self) -> _Section:
        return self._section(0, len(self))

    def _around(self, seconds: NDArray[np.float64] | float) -> _Section:
        if len(self) <= _LEAST_FRAMES_SPARED or not self.core.is_loaded() or not np.size(seconds):
            return self._whole
        first = max(self.core.frames_before(np.min(seconds)) - _NEIGHBOURS, 0)
        stop = min(self.core.frames_before(np.max(seconds)) + _NEIGHBOURS, len(self))
        return self._section(first, stop) if len(self) - (stop - first) >= _LEAST_FRAMES_SPARED else self._whole

    def played_at(self, seconds: NDArray[np.float64] | float) -> NDArray[np.int64]:
        """Returns the frame on screen at each time. A time before the first frame gives that frame."""
        section = self._around(seconds)
        return np.asarray(section.first + np.searchsorted(section.next_frame_edges, seconds, side="right"), np.int64)

    def counts_before(self, seconds: NDArray[np.float64] | float) -> NDArray[np.int64]:
        """Returns how many frames begin before each time."""
        section = self._around(seconds)
        return np.asarray(section.first + np.searchsorted(section.latest_pts, seconds, side="left"), np.int64)

    def count_before(self, seconds: float) -> int:
        return int(self.counts_before(seconds))

    def played_in(self, start: float, stop: float) -> range:
        """Returns the frames on screen in [start, stop)."""
        first = int(self.played_at(start))
        return range(first, max(self.count_before(stop), first + 1) if stop > start else first)

    def spread_over(self, start: float, stop: float, count: int) -> NDArray[np.int64]:
        """Returns frames that are evenly spread in time, from the first to the last on screen in [start, stop)."""
        frames = self.played_in(start, stop)
        if self.is_constant_rate:
            return np.rint(np.linspace(frames[0], frames[-1], count)).astype(np.int64)
        # The last frame may stay on screen for long, and gets its share of that time.
        last_time = max(self.pts_of(frames[-1]), stop - self.usual_duration, start)
        return np.minimum(self.played_at(np.linspace(start, last_time, count)), frames[-1])
