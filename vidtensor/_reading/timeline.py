"""From times to frames."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from vidtensor import _core

# Matroska and FLV round times to milliseconds, as do many logs, and a remux keeps that rounding in any container.
# The difference of two such times is off by up to a whole millisecond.
_ROUNDING_SECONDS = 1.001e-3


def is_float32(values: object) -> bool:
    return str(getattr(values, "dtype", "")).endswith("float32")


class Timeline:
    """The core's index, with the arithmetic on its times. A `VideoIndex` is its public face."""

    def __init__(self, core: _core.Index) -> None:
        self.core, self.durations = core, core.duration_seconds()
        self.pts, self.end = core.times()
        self.begin = float(self.pts[0])

    def __len__(self) -> int:
        return len(self.pts)

    @property
    def average_duration(self) -> float:
        """The inverse of `average_fps`."""
        return (self.end - self.begin) / len(self)

    @cached_property
    def usual_duration(self) -> float:
        return float(np.median(self.durations))

    @cached_property
    def mean_step(self) -> float:
        """The mean time from one frame to the next."""
        return float(self.pts[-1] - self.begin) / (len(self) - 1) if len(self) > 1 else self.end - self.begin

    @cached_property
    def rounding(self) -> float:
        """How far a time may be from a frame's, and still mean it."""
        tick = self.core.tick_seconds()
        is_rounded_to_ticks = 3 * tick <= self.mean_step and len(self) > 2 and np.ptp(self.durations[:-1]) > tick / 2
        return min(max(_ROUNDING_SECONDS, 1.001 * tick if is_rounded_to_ticks else 0), self.mean_step / 4)

    @cached_property
    def _margins(self) -> NDArray[np.float64]:
        """The rounding, capped for each frame so that most of a very short frame's time stays its own."""
        return np.minimum(self.durations / 4, self.rounding)

    @cached_property
    def unevenness(self) -> float:
        """The farthest that a frame is from where a constant rate would put it."""
        return float(np.abs(self.pts - self.begin - np.arange(len(self)) * self.mean_step).max())

    @cached_property
    def error_of_times(self) -> float:
        """How far the container has moved frames from a constant rate, where that is only its rounding."""
        return min(2 * self.unevenness, self.rounding) if self.unevenness <= self.rounding else 0

    @property
    def is_constant_rate(self) -> bool:
        """Jitter is allowed, as long as each frame is nearest to its own place, and the last does not linger."""
        return bool(self.unevenness < self.mean_step / 2 and self.durations[-1] < 2.5 * self.mean_step)

    def frames_in(self, seconds: float) -> int | None:
        """Returns how many frames make this interval, if that is the same whole number throughout the video."""
        if seconds > self.end or not self.is_constant_rate or self.unevenness > self.rounding:
            return None
        count = round(seconds / self.mean_step)
        return count if count and abs(seconds / count - self.mean_step) * len(self) <= 2 * self.rounding else None

    def played_at(self, seconds: NDArray[np.float64] | float) -> NDArray[np.int64]:
        """Returns the frame on screen at each time. A time before the first frame gives that frame."""
        return np.asarray(np.searchsorted(self._next_frame_edges, seconds, side="right"), np.int64)

    @cached_property
    def _next_frame_edges(self) -> NDArray[np.float64]:
        """The times from which each frame but the first counts as on screen.

        At a constant rate `i / average_fps` must mean frame `i` too, though the last duration's rounding skews it.
        """
        edges = self.pts[1:] - self._margins[:-1]
        if self.unevenness <= self.rounding and 1e-9 < abs(self.durations[-1] - self.mean_step) <= self.rounding:
            return np.minimum(edges, self.begin + (np.arange(1, len(self)) - 1e-6) * self.average_duration)
        return edges

    def count_before(self, seconds: float) -> int:
        return int(np.searchsorted(self.pts + self._margins, seconds, side="left"))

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
        last_time = max(float(self.pts[frames[-1]]), stop - self.usual_duration, start)
        return np.minimum(self.played_at(np.linspace(start, last_time, count)), frames[-1])
