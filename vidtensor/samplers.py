"""Samplers choose frames and read them in one call, so that no GOP is decoded twice.

The four clip samplers take torchcodec's arguments.
"""

import math
from typing import Unpack

import numpy as np
from numpy.typing import NDArray

from vidtensor._base import Policy, checks, draw_from
from vidtensor._output import CallOptions
from vidtensor._reading import ClipSpec, VideoReader, regular_starts
from vidtensor.decoder import VideoDecoder, reader_of
from vidtensor.frames import FrameBatch

__all__ = [
    "clips_at_random_indices",
    "clips_at_random_timestamps",
    "clips_at_regular_indices",
    "clips_at_regular_timestamps",
    "uniform_frames",
]


def _clip_count(reader: VideoReader, clip: ClipSpec, num_clips: int, options: CallOptions) -> int:
    count = checks.integer("num_clips", num_clips, 1)
    reader.check_request((count, clip.length), options)
    return count


def _draw(reader: VideoReader, count: int, options: CallOptions) -> NDArray[np.float64]:
    """Draws in [0, 1) for the clips' starts. Their transforms then go on from the same stream."""
    seed = reader.seed_for(options)
    options["seed"] = None if seed is None else np.random.default_rng(seed)
    return np.asarray(draw_from(options["seed"])(count))


def _by_time(reader: VideoReader, length: int, policy: Policy, seconds: float | None) -> ClipSpec:
    return ClipSpec.checked(length, policy, seconds=reader.timeline.average_duration if seconds is None else seconds)


def _time_range(reader: VideoReader, clip: ClipSpec, start: float | None, end: float | None) -> tuple[float, float]:
    """A time within rounding of the video's end means that end."""
    timeline = reader.timeline
    return clip.time_range(0, timeline.end - timeline.rounding, timeline.begin if start is None else start, end)


def clips_at_random_indices(
    decoder: VideoDecoder,
    *,
    num_clips: int = 1,
    num_frames_per_clip: int = 1,
    num_indices_between_frames: int = 1,
    sampling_range_start: int = 0,
    sampling_range_end: int | None = None,
    policy: Policy = "repeat_last",
    **options: Unpack[CallOptions],
) -> FrameBatch:
    """Reads clips that begin at random frames, drawn with replacement from `seed`.

    Args:
        decoder: The video.
        num_clips: How many clips to take.
        num_frames_per_clip: The frames in each clip.
        num_indices_between_frames: The step from one frame of a clip to the next.
        sampling_range_start: The first frame at which a clip may begin. A negative one counts from the end.
        sampling_range_end: The frame before which clips must begin. By default, wherever a whole clip fits.
        policy: What a clip that overruns the video gets: "repeat_last" repeats its last frame, "wrap" cycles through
            its own frames, and "error" raises.
        **options: Output options for this call, which override the decoder's: `transforms`, `dtype`, `layout`,
            `color`, `tone_map`, `seed`, `output`, `device`, `hwaccel`, `audio` and `out`. See `OutputOptions`.

    Returns:
        One 5-D batch, indexed by clip and then by frame.

    Raises:
        ValueError: An argument is invalid, the sampling range is empty, or a clip overruns under "error".
        DecodeError: A frame is damaged.
        LimitError: The request exceeds the decoder's `Limits`.
    """
    reader, clip = reader_of(decoder), ClipSpec.checked(num_frames_per_clip, policy, num_indices_between_frames)
    count = _clip_count(reader, clip, num_clips, options)
    first, stop = clip.index_range(len(decoder), sampling_range_start, sampling_range_end)
    starts = first + (_draw(reader, count, options) * (stop - first)).astype(np.int64)
    return reader.batch(clip.frames(reader.timeline, starts), options)


def clips_at_regular_indices(
    decoder: VideoDecoder,
    *,
    num_clips: int = 1,
    num_frames_per_clip: int = 1,
    num_indices_between_frames: int = 1,
    sampling_range_start: int = 0,
    sampling_range_end: int | None = None,
    policy: Policy = "repeat_last",
    **options: Unpack[CallOptions],
) -> FrameBatch:
    """Reads clips whose first frames are evenly spaced over the sampling range.

    Args:
        decoder: The video.
        num_clips: How many clips to take.
        num_frames_per_clip: The frames in each clip.
        num_indices_between_frames: The step from one frame of a clip to the next.
        sampling_range_start: The first frame at which a clip may begin. A negative one counts from the end.
        sampling_range_end: The frame before which clips must begin. By default, wherever a whole clip fits.
        policy: What a clip that overruns the video gets: "repeat_last" repeats its last frame, "wrap" cycles through
            its own frames, and "error" raises.
        **options: Output options for this call, which override the decoder's: `transforms`, `dtype`, `layout`,
            `color`, `tone_map`, `seed`, `output`, `device`, `hwaccel`, `audio` and `out`. See `OutputOptions`.

    Returns:
        One 5-D batch, indexed by clip and then by frame.

    Raises:
        ValueError: An argument is invalid, the sampling range is empty, or a clip overruns under "error".
        DecodeError: A frame is damaged.
        LimitError: The request exceeds the decoder's `Limits`.
    """
    reader, clip = reader_of(decoder), ClipSpec.checked(num_frames_per_clip, policy, num_indices_between_frames)
    count = _clip_count(reader, clip, num_clips, options)
    first, stop = clip.index_range(len(decoder), sampling_range_start, sampling_range_end)
    return reader.batch(clip.frames(reader.timeline, regular_starts(first, stop, count)), options)


def clips_at_random_timestamps(
    decoder: VideoDecoder,
    *,
    num_clips: int = 1,
    num_frames_per_clip: int = 1,
    seconds_between_frames: float | None = None,
    sampling_range_start: float | None = None,
    sampling_range_end: float | None = None,
    policy: Policy = "repeat_last",
    **options: Unpack[CallOptions],
) -> FrameBatch:
    """Reads clips that begin at random times, drawn from `seed`.

    Args:
        decoder: The video.
        num_clips: How many clips to take.
        num_frames_per_clip: The frames in each clip. Each is the one on screen at its time.
        seconds_between_frames: The time from one frame of a clip to the next; by default 1 / `average_fps`.
        sampling_range_start: The earliest time at which a clip may begin; by default that of the first frame.
        sampling_range_end: The time before which clips must begin. By default, wherever a whole clip fits.
        policy: What a clip that overruns the video gets: "repeat_last" repeats its last frame, "wrap" cycles through
            its own frames, and "error" raises.
        **options: Output options for this call, which override the decoder's: `transforms`, `dtype`, `layout`,
            `color`, `tone_map`, `seed`, `output`, `device`, `hwaccel`, `audio` and `out`. See `OutputOptions`.

    Returns:
        One 5-D batch, indexed by clip and then by frame.

    Raises:
        ValueError: An argument is invalid, the sampling range is empty, or a clip overruns under "error".
        DecodeError: A frame is damaged.
        LimitError: The request exceeds the decoder's `Limits`.
    """
    reader = reader_of(decoder)
    clip = _by_time(reader, num_frames_per_clip, policy, seconds_between_frames)
    count = _clip_count(reader, clip, num_clips, options)
    first, stop = _time_range(reader, clip, sampling_range_start, sampling_range_end)
    starts = np.minimum(_draw(reader, count, options) * (stop - first) + first, math.nextafter(stop, first))
    return reader.batch(clip.frames(reader.timeline, starts), options)


def clips_at_regular_timestamps(
    decoder: VideoDecoder,
    *,
    seconds_between_clip_starts: float,
    num_frames_per_clip: int = 1,
    seconds_between_frames: float | None = None,
    sampling_range_start: float | None = None,
    sampling_range_end: float | None = None,
    policy: Policy = "repeat_last",
    **options: Unpack[CallOptions],
) -> FrameBatch:
    """Reads as many clips as begin within the sampling range at a fixed interval.

    Args:
        decoder: The video.
        seconds_between_clip_starts: The interval.
        num_frames_per_clip: The frames in each clip. Each is the one on screen at its time.
        seconds_between_frames: The time from one frame of a clip to the next; by default 1 / `average_fps`.
        sampling_range_start: The earliest time at which a clip may begin; by default that of the first frame.
        sampling_range_end: The time before which clips must begin. By default, wherever a whole clip fits.
        policy: What a clip that overruns the video gets: "repeat_last" repeats its last frame, "wrap" cycles through
            its own frames, and "error" raises.
        **options: Output options for this call, which override the decoder's: `transforms`, `dtype`, `layout`,
            `color`, `tone_map`, `seed`, `output`, `device`, `hwaccel`, `audio` and `out`. See `OutputOptions`.

    Returns:
        One 5-D batch, indexed by clip and then by frame.

    Raises:
        ValueError: An argument is invalid, the sampling range is empty, or a clip overruns under "error".
        DecodeError: A frame is damaged.
        LimitError: The request exceeds the decoder's `Limits`.
    """
    reader = reader_of(decoder)
    clip = _by_time(reader, num_frames_per_clip, policy, seconds_between_frames)
    reader.check_count(clip.length)
    interval = checks.positive("seconds_between_clip_starts", seconds_between_clip_starts)
    first, stop = _time_range(reader, clip, sampling_range_start, sampling_range_end)
    reader.check_count((stop - first) / interval * clip.length)
    # A start within rounding of the range's end means that end, which is excluded.
    room = stop - first - (0 if sampling_range_end is None else reader.timeline.rounding)
    count = _clip_count(reader, clip, max(math.ceil(room / interval), 1), options)
    starts = first + np.arange(count) * interval
    return reader.batch(clip.frames(reader.timeline, starts), options)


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
    """Reads frames that are spread evenly in time from the first to the last of a range, as language models take them.

    Args:
        decoder: The video.
        num_frames: Exactly how many frames to take. They repeat if the video has fewer. Give either this or `fps`.
        fps: How many frames to take for each second. The count is then bounded by the next three arguments, and by
            the frames that there are.
        min_frames: The least count from `fps`.
        max_frames: The greatest count from `fps`.
        multiple_of: The count from `fps` is floored to a multiple of this, but not to zero.
        start_seconds: Where the range begins; by default at the first frame.
        end_seconds: Where it ends; by default at the end of the video.
        tolerance_seconds: Each frame may move this far to one that is cheaper to decode. Distinct frames stay
            distinct and in order, and the batch reports their true times.
        **options: Output options for this call, which override the decoder's: `transforms`, `dtype`, `layout`,
            `color`, `tone_map`, `seed`, `output`, `device`, `hwaccel`, `audio` and `out`. See `OutputOptions`.

    Returns:
        One clip, as a 4-D batch.

    Raises:
        ValueError: Both or neither of `num_frames` and `fps` are given, or the range holds no frame.
        DecodeError: A frame is damaged.
        LimitError: The request exceeds the decoder's `Limits`.
    """
    reader = reader_of(decoder)
    if (num_frames is None) == (fps is None):
        raise ValueError("give either num_frames or fps")
    least, multiple = checks.integer("min_frames", min_frames, 1), checks.integer("multiple_of", multiple_of, 1)
    most = math.inf if max_frames is None else checks.integer("max_frames", max_frames, least)
    tolerance, timeline, end = checks.tolerance(tolerance_seconds), reader.timeline, reader.timeline.end
    start = timeline.begin if start_seconds is None else max(checks.number("start_seconds", start_seconds), 0)
    if end_seconds is not None:
        end = min(checks.number("end_seconds", end_seconds, finite=False), end)
    if start >= end:
        span = f"from start_seconds={start_seconds} to end_seconds={end_seconds}"
        raise ValueError(f"no frames lie {span}; the video's times are in [0, {timeline.end})")
    frames = timeline.played_in(start, end)
    start = min(max(start, timeline.begin), math.nextafter(end, 0))
    if num_frames is None:
        # A product that should be whole may fall just short, as times are rounded.
        wanted = (end - start + timeline.rounding) * checks.positive("fps", fps)
        count = max(int(min(max(wanted, least), most, len(frames))) // multiple, 1) * multiple
    else:
        count = checks.integer("num_frames", num_frames, 1)
    reader.check_request((count,), options)
    indices = timeline.spread_over(start, end, count)
    if tolerance > 0:
        timeline.core.snap_to_cheaper(indices, frames[0], frames[-1], tolerance)
    return reader.batch(indices, options)
