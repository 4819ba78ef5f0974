"""A span of a video, in which clips are placed as if it were the whole."""

import numpy as np
from numpy.typing import NDArray

from vidtensor._reading.timeline import Timeline


class Excerpt:
    """It answers as a `Timeline` does, and numbers its frames from `first`.

    It has the frames that begin within the span. The frame that is on screen at its start joins them only if there is
    no other, or if it lingers there, as a still does in a screen recording. Any other belongs to the span before.
    """

    def __init__(self, whole: Timeline, start: float, stop: float) -> None:
        """The span must overlap the video."""
        first, end = whole.count_before(start), whole.count_before(stop)
        self.begin, self.end = whole.pts_of(min(first, len(whole) - 1)), min(stop, whole.end)
        if first > 0 and (first >= end or self.begin - start > whole.usual_duration + whole.rounding):
            first, self.begin = int(whole.played_at(start)), start
        self.first, self._count, self._whole = first, max(end - first, 1), whole
        self.begin = min(self.begin, self.end)
        self.rounding, self.usual_duration = whole.rounding, whole.usual_duration
        self.is_constant_rate, self.frames_in = whole.is_constant_rate, whole.frames_in

    def __len__(self) -> int:
        return self._count

    def pts_of(self, frame: int) -> float:
        return max(self._whole.pts_of(self.first + frame), self.begin)

    def played_at(self, seconds: NDArray[np.float64] | float) -> NDArray[np.int64]:
        return np.clip(self._whole.played_at(seconds) - self.first, 0, self._count - 1)

    def counts_before(self, seconds: NDArray[np.float64] | float) -> NDArray[np.int64]:
        return np.clip(self._whole.counts_before(seconds) - self.first, 0, self._count)

    def count_before(self, seconds: float) -> int:
        return int(self.counts_before(seconds))
