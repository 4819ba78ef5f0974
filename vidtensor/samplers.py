"""Samplers choose frames and read them in one call, so that no keyframe interval is decoded twice.

The four clip samplers take torchcodec's arguments and give one 5-D batch. The sampling range bounds where a clip
may begin. `policy` says what a clip that overruns the video gets: "repeat_last" repeats its last frame, "wrap"
cycles through its own frames, and "error" raises ValueError.
"""

import math
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from vidtensor import _checks
from vidtensor._options import CallOptions
from vidtensor._positions import (
    POLICIES,
    apply_policy,
    frames_at_intervals,
    frames_spread_over,
    index_range,
    regular_starts,
    time_range,
)
from vidtensor._random import Draw, draw_from, stream_from
from vidtensor.decoder import VideoDecoder
from vidtensor.frames import FrameBatch
from vidtensor.index import VideoIndex

__all__ = [
    "clips_at_random_indices",
    "clips_at_random_timestamps",
    "clips_at_regular_indices",
    "clips_at_regular_timestamps",
    "uniform_frames",
]


def _check_decoder(decoder: Any) -> None:
    if not isinstance(decoder, VideoDecoder):
        kind = type(decoder)
        raise TypeError(f"decoder must be a vidtensor.VideoDecoder, not {kind.__module__}.{kind.__name__}")


def _check_clip(decoder: VideoDecoder, num_frames_per_clip: int, policy: str) -> int:
    _check_decoder(decoder)
    length = _checks.integer("num_frames_per_clip", num_frames_per_clip, 1)
    _checks.choice("policy", policy, POLICIES)
    decoder._check_count(length)
    return length


def _check_num_clips(decoder: VideoDecoder, num_clips: int, length: int) -> int:
    count = _checks.integer("num_clips", num_clips, 1)
    decoder._check_count(count * length)
    return count


def _draw(decoder: VideoDecoder, options: CallOptions) -> Draw:
    """For the clips' positions. Their transforms go on from the same stream."""
    options["seed"] = stream_from(decoder._seed_for(options))
    return draw_from(options["seed"])


def _index_offsets(decoder: VideoDecoder, length: int, step: int) -> NDArray[np.int64]:
    return np.arange(length) * min(_checks.integer("num_indices_between_frames", step, 1), len(decoder))


def clips_at_random_indices(
    decoder: VideoDecoder,
    *,
    num_clips: int = 1,
    num_frames_per_clip: int = 1,
    num_indices_between_frames: int = 1,
    sampling_range_start: int = 0,
    sampling_range_end: int | None = None,
    policy: str = "repeat_last",
    **options: Unpack[CallOptions],
) -> FrameBatch:
    """Clips that begin at random frames, drawn with replacement."""
    length = _check_clip(decoder, num_frames_per_clip, policy)
    count = _check_num_clips(decoder, num_clips, length)
    offsets = _index_offsets(decoder, length, num_indices_between_frames)
    first, stop = index_range(len(decoder), offsets, sampling_range_start, sampling_range_end)
    draw = _draw(decoder, options)
    starts = first + (draw(count) * (stop - first)).astype(np.int64)
    return decoder._batch(apply_policy(starts[:, None] + offsets, len(decoder), policy), options)


def clips_at_regular_indices(
    decoder: VideoDecoder,
    *,
    num_clips: int = 1,
    num_frames_per_clip: int = 1,
    num_indices_between_frames: int = 1,
    sampling_range_start: int = 0,
    sampling_range_end: int | None = None,
    policy: str = "repeat_last",
    **options: Unpack[CallOptions],
) -> FrameBatch:
    """Clips whose first frames are evenly spaced over the sampling range."""
    length = _check_clip(decoder, num_frames_per_clip, policy)
    count = _check_num_clips(decoder, num_clips, length)
    offsets = _index_offsets(decoder, length, num_indices_between_frames)
    first, stop = index_range(len(decoder), offsets, sampling_range_start, sampling_range_end)
    starts = regular_starts(first, stop, count)
    return decoder._batch(apply_policy(starts[:, None] + offsets, len(decoder), policy), options)


def _spacing(index: VideoIndex, seconds: float | None) -> float:
    if seconds is None:
        return (index._end - index._begin) / len(index)
    return _checks.positive("seconds_between_frames", seconds)


def _time_range(
    index: VideoIndex, length: int, spacing: float, start: float | None, end: float | None
) -> tuple[float, float]:
    """A time within rounding of the video's end means that end."""
    return time_range(
        0, index._begin, index._end - index._rounding, np.arange(length, dtype=np.float64) * spacing, start, end
    )


def clips_at_random_timestamps(
    decoder: VideoDecoder,
    *,
    num_clips: int = 1,
    num_frames_per_clip: int = 1,
    seconds_between_frames: float | None = None,
    sampling_range_start: float | None = None,
    sampling_range_end: float | None = None,
    policy: str = "repeat_last",
    **options: Unpack[CallOptions],
) -> FrameBatch:
    """Clips that begin at random times. Frames are `1 / average_fps` apart unless told otherwise."""
    length = _check_clip(decoder, num_frames_per_clip, policy)
    count = _check_num_clips(decoder, num_clips, length)
    spacing = _spacing(decoder.index, seconds_between_frames)
    first, stop = _time_range(decoder.index, length, spacing, sampling_range_start, sampling_range_end)
    draw = _draw(decoder, options)
    starts = np.minimum(draw(count) * (stop - first) + first, math.nextafter(stop, first))
    return decoder._batch(frames_at_intervals(decoder.index, starts, length, spacing, policy), options)


def clips_at_regular_timestamps(
    decoder: VideoDecoder,
    *,
    seconds_between_clip_starts: float,
    num_frames_per_clip: int = 1,
    seconds_between_frames: float | None = None,
    sampling_range_start: float | None = None,
    sampling_range_end: float | None = None,
    policy: str = "repeat_last",
    **options: Unpack[CallOptions],
) -> FrameBatch:
    """As many clips as begin within the sampling range, at a fixed interval."""
    length = _check_clip(decoder, num_frames_per_clip, policy)
    interval = _checks.positive("seconds_between_clip_starts", seconds_between_clip_starts)
    spacing = _spacing(decoder.index, seconds_between_frames)
    first, stop = _time_range(decoder.index, length, spacing, sampling_range_start, sampling_range_end)
    decoder._check_count((stop - first) / interval * length)
    # A start within rounding of the range's end means that end, which is excluded.
    room = stop - first - (0 if sampling_range_end is None else decoder.index._rounding)
    starts = first + np.arange(max(math.ceil(room / interval), 1)) * interval
    return decoder._batch(frames_at_intervals(decoder.index, starts, length, spacing, policy), options)


def uniform_frames(
    decoder: VideoDecoder,
    *,
    num_frames: int | None = None,
    fps: float | None = None,
    min_frames: int = 1,
    max_frames: int | None = None,
    multiple_of: int = 1,
    start_seconds: float | None = None,
    end_seconds: float | None = None,
    tolerance_seconds: float = 0.0,
    **options: Unpack[CallOptions],
) -> FrameBatch:
    """Frames spread evenly in time from the first to the last of a range, as a 4-D batch.

    Give either `num_frames` (frames repeat if there are fewer) or `fps`. The count from `fps` is clamped to
    `min_frames`, `max_frames` and the frames there are, then floored to a multiple of `multiple_of`, but not to zero.

    With a tolerance, each frame may move that far to one that is cheaper to decode. Distinct frames stay distinct
    and in order, and the batch reports the true times.
    """
    _check_decoder(decoder)
    if (num_frames is None) == (fps is None):
        raise ValueError("give either num_frames or fps")
    least, multiple = _checks.integer("min_frames", min_frames, 1), _checks.integer("multiple_of", multiple_of, 1)
    most = math.inf if max_frames is None else _checks.integer("max_frames", max_frames, least)
    tolerance = _checks.tolerance(tolerance_seconds)
    index = decoder.index
    start = index._begin if start_seconds is None else max(_checks.number("start_seconds", start_seconds), 0)
    end = (
        index._end if end_seconds is None else min(_checks.number("end_seconds", end_seconds, finite=False), index._end)
    )
    if start >= end:
        raise ValueError(
            f"no frames lie from start_seconds={start_seconds} to end_seconds={end_seconds}; "
            f"the video's times are in [0, {index._end})"
        )
    frames = index._played_in(start, end)
    start = min(max(start, index._begin), math.nextafter(end, 0))
    if num_frames is None:
        # A product that should be whole may fall just short, as times are rounded.
        wanted = (end - start + index._rounding) * _checks.positive("fps", fps)
        count = max(int(min(max(wanted, least), most, len(frames))) // multiple, 1) * multiple
    else:
        count = _checks.integer("num_frames", num_frames, 1)
    decoder._check_count(count)
    indices = frames_spread_over(index, start, end, count)
    if tolerance > 0:
        index._core.cheapen(indices, frames[0], frames[-1], tolerance)
    return decoder._batch(indices, options)
