"""Which frames of its video make a data set's clip."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vidtensor import _checks
from vidtensor._positions import POLICIES, apply_policy, frames_at_intervals, regular_starts
from vidtensor.data._reader import OpenVideo
from vidtensor.errors import _UnfitError


class Placement:
    def __init__(self, given: dict[str, Any]) -> None:
        self.length = _checks.integer("num_frames_per_clip", given["num_frames_per_clip"], 1)
        if self.length > 2**25:
            raise ValueError(f"num_frames_per_clip={self.length} exceeds Limits.max_frames")
        self._step = min(_checks.integer("num_indices_between_frames", given["num_indices_between_frames"], 1), 2**31)
        seconds = given["seconds_between_frames"]
        self._seconds = None if seconds is None else _checks.positive("seconds_between_frames", seconds)
        if self._seconds is not None and self._step != 1:
            raise ValueError("give either num_indices_between_frames or seconds_between_frames")
        self.per_video = _checks.integer("clips_per_video", given["clips_per_video"], 1)
        self.is_random = _checks.choice("sampling", given["sampling"], ("random", "regular")) == "random"
        self._policy = _checks.choice("policy", given["policy"], POLICIES)

    def frames(self, video: OpenVideo, nth: int, entropy: list[int]) -> NDArray[np.int64]:
        """Of the video's `nth` clip. One that cannot fit begins at the first frame."""
        index = video.index
        if self._seconds is None:
            offsets = np.arange(self.length) * self._step
            start = self._choose(video, len(index) - int(offsets[-1]), nth, entropy)
            return np.asarray(apply_policy(start + offsets[None], len(index), self._policy)[0])
        latest = index._end - (self.length - 1) * self._seconds
        if index._is_constant_rate:
            begin = index._pts[self._choose(video, index._count_before(latest), nth, entropy)]
        else:  # frames may crowd together, so clips begin at the ticks of a constant rate
            tick = float(np.median(index._durations))
            ticks = int(np.ceil((latest - index._begin - index._rounding) / tick))
            begin = index._begin + tick * self._choose(video, min(ticks, 2**53), nth, entropy)
        return np.asarray(frames_at_intervals(index, np.array([begin]), self.length, self._seconds, self._policy)[0])

    def _choose(self, video: OpenVideo, count: int, nth: int, entropy: list[int]) -> int:
        """One of `count` places where a whole clip can begin."""
        if count < 1 and self._policy == "error":
            raise _UnfitError(
                f"{video.name}: a clip reaches beyond the number of frames in the video, {len(video.index)}"
            )
        count = max(count, 1)
        if self.is_random:
            return int(np.random.default_rng(entropy).random() * count)
        return (count - 1) // 2 if self.per_video == 1 else int(regular_starts(0, count, self.per_video)[nth])
