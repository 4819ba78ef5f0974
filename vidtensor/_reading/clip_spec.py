"""The one way to place a clip, for the samplers, the drop-in, read plans and datasets.

Each of them only chooses where clips begin. A `ClipSpec` says where they may begin, and which frames follow from that.
"""

import math
from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from vidtensor._base import Policy, checks
from vidtensor._reading.excerpt import Excerpt
from vidtensor._reading.timeline import Timeline

POLICIES = get_args(Policy)
_LARGEST_STEP = 2**31 - 1  # beyond any video's end


class ClipSpec(NamedTuple):
    length: int
    policy: Policy  # for a clip that overruns the video
    step: int = 1  # the indices between its frames
    seconds: float = 0  # the time between its frames instead, unless this is 0

    @classmethod
    def checked(cls, length: int, policy: Policy, step: int = 1, seconds: float | None = None) -> "ClipSpec":
        length = checks.integer("num_frames_per_clip", length, 1)
        step = min(checks.integer("num_indices_between_frames", step, 1), _LARGEST_STEP)
        seconds = 0 if seconds is None else checks.positive("seconds_between_frames", seconds)
        if seconds and step != 1:
            raise ValueError("give either num_indices_between_frames or seconds_between_frames")
        return cls(length, checks.choice("policy", policy, POLICIES), step, seconds)

    @property
    def reach(self) -> Any:
        """From the first frame to the last, in frames or in seconds."""
        return (self.length - 1) * (self.seconds or self.step)

    def positions(self, starts: NDArray[Any], end: float) -> NDArray[Any]:
        """Returns a row of indices or times for each start. The policy replaces those at or past `end`."""
        steps = np.arange(self.length)
        positions: NDArray[Any] = starts[:, None] + steps * (self.seconds or self.step)
        if positions.max() < end:
            return positions
        if self.policy == "error":
            raise ValueError(
                "a clip reaches beyond the number of frames in the video; begin it earlier (sampling_range_end), "
                "shorten it, or use another policy"
            )
        fitting = (positions < end).sum(axis=1, keepdims=True)
        taken = steps % fitting if self.policy == "wrap" else np.minimum(steps, fitting - 1)
        return np.take_along_axis(positions, taken, axis=1)

    def _ruler(self, timeline: Timeline | Excerpt, starts: NDArray[Any]) -> tuple["ClipSpec", NDArray[Any], float]:
        """Returns this clip, its starts and the video's end, all in frames or all in seconds."""
        if not self.seconds:
            return self, starts, len(timeline)
        step = timeline.frames_in(self.seconds)
        if step is not None and starts.min() >= timeline.begin:  # by index, rounding cannot repeat or skip a frame
            return self._replace(step=step, seconds=0), timeline.played_at(starts), len(timeline)
        return self, starts, max(timeline.end - timeline.rounding, math.nextafter(starts.max(), math.inf))

    def frames(self, timeline: Timeline | Excerpt, starts: NDArray[Any]) -> NDArray[np.int64]:
        """Returns a row of frames for each start. By time, they are the frames on screen."""
        clip, starts, end = self._ruler(timeline, starts)
        return timeline.played_at(clip.positions(starts, end)) if clip.seconds else clip.positions(starts, end)

    def padding(self, timeline: Timeline | Excerpt, starts: NDArray[Any]) -> NDArray[np.bool_]:
        """Returns which of those frames the policy has filled in."""
        clip, starts, end = self._ruler(timeline, starts)
        return np.asarray(starts[:, None] + np.arange(self.length) * (clip.seconds or clip.step) >= end)

    def index_range(self, frame_count: int, start: int, end: int | None) -> tuple[int, int]:
        """Returns a sampler's range of first frames. Negative bounds count from the end of the video."""
        first = checks.integer("sampling_range_start", start)
        if not -frame_count <= first < frame_count:
            bounds = f"smaller than {frame_count} and at least {-frame_count}"
            raise ValueError(f"sampling_range_start ({first}) must be {bounds}")
        first %= frame_count
        if end is None:
            stop = max(frame_count - self.reach, 1)
            reason = f"a whole clip must begin before frame {stop}, but sampling_range_start is {first}"
            return _checked_range(first, stop, reason)
        stop = checks.integer("sampling_range_end", end)
        return _checked_range(first, min(stop + frame_count if stop < 0 else stop, frame_count))

    def time_range(self, earliest: float, video_end: float, start: float, end: float | None) -> tuple[float, float]:
        """Returns a sampler's range of first times."""
        first = checks.number("sampling_range_start", start)
        if not earliest <= first < video_end:
            raise ValueError(f"sampling_range_start ({first}) must be at least {earliest} and smaller than {video_end}")
        if end is None:
            reason = f"a clip of {self.reach:g} s does not fit between {first} s and the end at {video_end} s"
            return _checked_range(first, video_end - self.reach, reason)
        return _checked_range(first, min(checks.number("sampling_range_end", end, finite=False), video_end))

    def start_count(self, timeline: Timeline | Excerpt) -> int:
        """Returns at how many places a whole clip of a dataset can begin, which may be none."""
        if not self.seconds:
            return int(len(timeline) - self.reach)
        latest = timeline.end - self.reach
        if timeline.is_constant_rate:
            return timeline.count_before(latest)
        return min(math.ceil((latest - timeline.begin - timeline.rounding) / timeline.usual_duration), 2**53)

    def start_at(self, timeline: Timeline | Excerpt, place: int) -> float:
        """At a variable rate frames may crowd together, so there the places are the ticks of a constant rate."""
        if not self.seconds:
            return place
        return timeline.pts_of(place) if timeline.is_constant_rate else timeline.begin + timeline.usual_duration * place


def _checked_range(first: Any, stop: Any, why_none_fits: str = "") -> tuple[Any, Any]:
    if first < stop:
        return first, stop
    if why_none_fits:
        raise ValueError(f"{why_none_fits}; give a sampling_range_end to allow clips that overrun")
    raise ValueError(f"sampling_range_start ({first}) must be smaller than sampling_range_end ({stop})")


def regular_starts(first: int, stop: int, count: int) -> NDArray[np.int64]:
    """Follows torch.linspace, which works inwards from both ends. Truncation to integers makes the difference show."""
    steps, step = np.arange(count), (stop - 1 - first) / max(count - 1, 1)
    return np.where(steps < max(count // 2, 1), first + step * steps, stop - 1 - step * steps[::-1]).astype(np.int64)
