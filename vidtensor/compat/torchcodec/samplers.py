"""torchcodec's samplers. They make its draws, so the same `torch.manual_seed` gives the same clips."""

import torch

import vidtensor as vt
from vidtensor._base import Policy
from vidtensor._reading import POLICIES, ClipSpec
from vidtensor.compat.torchcodec._frames import FrameBatch
from vidtensor.compat.torchcodec.decoders import VideoDecoder, check_choice, check_request

__all__ = [
    "clips_at_random_indices",
    "clips_at_random_timestamps",
    "clips_at_regular_indices",
    "clips_at_regular_timestamps",
]

_IndexRange = tuple[int, int | None]


def _check(decoder: object, policy: Policy, **values: float | None) -> None:
    if isinstance(decoder, vt.VideoDecoder):
        raise TypeError("these samplers take the drop-in's decoder; for vidtensor's own, use vidtensor.samplers")
    check_choice("policy", policy, POLICIES)
    for name, value in values.items():
        if value is not None and value <= 0:
            is_within_clip = name in ("num_frames_per_clip", "num_indices_between_frames")
            raise ValueError(f"{name} ({value}) must be {'strictly positive' if is_within_clip else '> 0'}")


def _as_clips(frames: FrameBatch, shape: tuple[int, ...]) -> FrameBatch:
    parts = frames.data, frames.pts_seconds, frames.duration_seconds
    return FrameBatch(*(part.view(*shape, *part.shape[1:]) for part in parts))


def _by_index(
    decoder: VideoDecoder, is_random: bool, count: int, length: int, step: int, span: _IndexRange, policy: Policy
) -> FrameBatch:
    _check(decoder, policy, num_frames_per_clip=length, num_clips=count, num_indices_between_frames=step)
    check_request(decoder, count * length)
    clip, frame_count, (start, end) = ClipSpec(length, policy, int(step)), len(decoder), span
    if end is None and (latest := max(frame_count - clip.reach, 1)) <= start < frame_count:
        raise ValueError(
            f"We determined that sampling_range_end should be {latest}, which is not after the start, {start}"
        )
    first, stop = clip.index_range(frame_count, max(int(start), -frame_count), None if end is None else int(end))
    first += min(int(start) + frame_count, 0)  # a start from before the video counts from its end once more
    if is_random:
        starts = torch.randint(first, stop, (count,))
    else:
        starts = torch.linspace(first, stop - 1, count, dtype=torch.int)
    indices = clip.positions(starts.cpu().numpy(), frame_count)
    return _as_clips(decoder.get_frames_at(indices.ravel().tolist()), indices.shape)


def clips_at_random_indices(
    decoder: VideoDecoder,
    *,
    num_clips: int = 1,
    num_frames_per_clip: int = 1,
    num_indices_between_frames: int = 1,
    sampling_range_start: int = 0,
    sampling_range_end: int | None = None,
    policy: Policy = "repeat_last",
) -> FrameBatch:
    """Reads clips that begin at random frames, drawn from torch's generator.

    Args:
        decoder: The drop-in's decoder.
        num_clips: How many clips to take.
        num_frames_per_clip: The frames in each clip.
        num_indices_between_frames: The step from one frame of a clip to the next.
        sampling_range_start: The first frame at which a clip may begin.
        sampling_range_end: The frame before which clips must begin. By default, wherever a whole clip fits.
        policy: What a clip that overruns the video gets: "repeat_last", "wrap" or "error".

    Returns:
        One 5-D batch, indexed by clip and then by frame.

    Raises:
        ValueError: An argument is invalid, the sampling range is empty, or a clip overruns under "error".
        RuntimeError: A frame is damaged.
    """
    clip, span = (num_frames_per_clip, num_indices_between_frames), (sampling_range_start, sampling_range_end)
    return _by_index(decoder, True, num_clips, *clip, span, policy)


def clips_at_regular_indices(
    decoder: VideoDecoder,
    *,
    num_clips: int = 1,
    num_frames_per_clip: int = 1,
    num_indices_between_frames: int = 1,
    sampling_range_start: int = 0,
    sampling_range_end: int | None = None,
    policy: Policy = "repeat_last",
) -> FrameBatch:
    """Reads clips whose first frames are evenly spaced.

    Args:
        decoder: The drop-in's decoder.
        num_clips: How many clips to take.
        num_frames_per_clip: The frames in each clip.
        num_indices_between_frames: The step from one frame of a clip to the next.
        sampling_range_start: The first frame at which a clip may begin.
        sampling_range_end: The frame before which clips must begin. By default, wherever a whole clip fits.
        policy: What a clip that overruns the video gets: "repeat_last", "wrap" or "error".

    Returns:
        One 5-D batch, indexed by clip and then by frame.

    Raises:
        ValueError: An argument is invalid, the sampling range is empty, or a clip overruns under "error".
        RuntimeError: A frame is damaged.
    """
    clip, span = (num_frames_per_clip, num_indices_between_frames), (sampling_range_start, sampling_range_end)
    return _by_index(decoder, False, num_clips, *clip, span, policy)


def _by_time(
    decoder: VideoDecoder, length: int, spacing: float | None, start: float | None, end: float | None, policy: Policy
) -> tuple[ClipSpec, float, float]:
    """Returns the clip, and the range in which it may begin."""
    _check(decoder, policy, num_frames_per_clip=length, seconds_between_frames=spacing)
    facts, begin = decoder.metadata, decoder.metadata.begin_stream_seconds
    for what, value in {"average fps": facts.average_fps, "stream end": facts.end_stream_seconds}.items():
        if value is None:
            raise ValueError(f"Could not infer {what} from video metadata: use an index-based sampler")
    for name, bound in {"sampling_range_start": start, "sampling_range_end": end}.items():
        if bound is not None and bound < begin:
            raise ValueError(f"{name} ({bound}) must be at least {begin}")
    if start is not None and start >= facts.end_stream_seconds:
        raise ValueError(f"sampling_range_start ({start}) must be smaller than {facts.end_stream_seconds}")
    if start is not None and end is not None and start >= end:
        raise ValueError(f"sampling_range_start ({start}) must be smaller than sampling_range_end ({end})")
    clip = ClipSpec(length, policy, seconds=float(1 / facts.average_fps if spacing is None else spacing))
    return clip, *clip.time_range(begin, facts.end_stream_seconds, begin if start is None else start, end)


def _played_from(decoder: VideoDecoder, clip: ClipSpec, starts: torch.Tensor) -> FrameBatch:
    times = clip.positions(starts.cpu().numpy(), decoder.metadata.end_stream_seconds)
    return _as_clips(decoder.get_frames_played_at(times.ravel().tolist()), times.shape)


def clips_at_random_timestamps(
    decoder: VideoDecoder,
    *,
    num_clips: int = 1,
    num_frames_per_clip: int = 1,
    seconds_between_frames: float | None = None,
    sampling_range_start: float | None = None,
    sampling_range_end: float | None = None,
    policy: Policy = "repeat_last",
) -> FrameBatch:
    """Reads clips that begin at random times, drawn from torch's generator.

    Args:
        decoder: The drop-in's decoder.
        num_clips: How many clips to take.
        num_frames_per_clip: The frames in each clip.
        seconds_between_frames: The time from one frame of a clip to the next; by default 1 / `average_fps`.
        sampling_range_start: The earliest time at which a clip may begin, on the container's clock.
        sampling_range_end: The time before which clips must begin. By default, wherever a whole clip fits.
        policy: What a clip that overruns the video gets: "repeat_last", "wrap" or "error".

    Returns:
        One 5-D batch, indexed by clip and then by frame.

    Raises:
        ValueError: An argument is invalid, the sampling range is empty, or a clip overruns under "error".
        RuntimeError: A frame is damaged.
    """
    _check(decoder, policy, num_clips=num_clips)
    span = sampling_range_start, sampling_range_end
    clip, first, stop = _by_time(decoder, num_frames_per_clip, seconds_between_frames, *span, policy)
    check_request(decoder, num_clips * clip.length)
    return _played_from(decoder, clip, torch.rand(num_clips, dtype=torch.float64) * (stop - first) + first)


def clips_at_regular_timestamps(
    decoder: VideoDecoder,
    *,
    seconds_between_clip_starts: float,
    num_frames_per_clip: int = 1,
    seconds_between_frames: float | None = None,
    sampling_range_start: float | None = None,
    sampling_range_end: float | None = None,
    policy: Policy = "repeat_last",
) -> FrameBatch:
    """Reads as many clips as begin within the sampling range at a fixed interval.

    Args:
        decoder: The drop-in's decoder.
        seconds_between_clip_starts: The interval.
        num_frames_per_clip: The frames in each clip.
        seconds_between_frames: The time from one frame of a clip to the next; by default 1 / `average_fps`.
        sampling_range_start: The earliest time at which a clip may begin, on the container's clock.
        sampling_range_end: The time before which clips must begin. By default, wherever a whole clip fits.
        policy: What a clip that overruns the video gets: "repeat_last", "wrap" or "error".

    Returns:
        One 5-D batch, indexed by clip and then by frame.

    Raises:
        ValueError: An argument is invalid, the sampling range is empty, or a clip overruns under "error".
        RuntimeError: A frame is damaged.
    """
    _check(decoder, policy, seconds_between_clip_starts=seconds_between_clip_starts)
    span = sampling_range_start, sampling_range_end
    clip, first, stop = _by_time(decoder, num_frames_per_clip, seconds_between_frames, *span, policy)
    check_request(decoder, max((stop - first) / seconds_between_clip_starts, 1) * clip.length)
    starts = torch.arange(first, stop, seconds_between_clip_starts, dtype=torch.float64)
    return _played_from(decoder, clip, starts[starts < stop])
