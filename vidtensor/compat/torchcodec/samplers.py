"""torchcodec's samplers. They make its draws, so the same `torch.manual_seed` gives the same clips."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

import vidtensor as vt
from vidtensor._positions import POLICIES, apply_policy, index_range, time_range
from vidtensor.compat.torchcodec._frames import FrameBatch
from vidtensor.compat.torchcodec.decoders import VideoDecoder, _check_choice

__all__ = [
    "clips_at_random_indices",
    "clips_at_random_timestamps",
    "clips_at_regular_indices",
    "clips_at_regular_timestamps",
]


def _check(decoder: Any, policy: str, **values: float | None) -> None:
    if isinstance(decoder, vt.VideoDecoder):
        raise TypeError("these samplers take the drop-in's decoder; for vidtensor's own, use vidtensor.samplers")
    _check_choice("policy", policy, POLICIES)
    for name, value in values.items():
        if value is not None and value <= 0:
            is_within_clip = name in ("num_frames_per_clip", "num_indices_between_frames")
            raise ValueError(f"{name} ({value}) must be {'strictly positive' if is_within_clip else '> 0'}")


def _as_clips(frames: FrameBatch, shape: tuple[int, ...]) -> FrameBatch:
    parts = frames.data, frames.pts_seconds, frames.duration_seconds
    return FrameBatch(*(part.view(*shape, *part.shape[1:]) for part in parts))


def _by_index(
    decoder: VideoDecoder, is_random: bool, count: int, length: int, step: int, start: int, end: int | None, policy: str
) -> FrameBatch:
    _check(decoder, policy, num_frames_per_clip=length, num_clips=count, num_indices_between_frames=step)
    offsets = np.arange(length) * int(step)
    first, stop = index_range(len(decoder), offsets, max(int(start), -len(decoder)), None if end is None else int(end))
    first += min(int(start) + len(decoder), 0)  # a start from before the video counts from its end once more
    starts = (
        torch.randint(first, stop, (count,)) if is_random else torch.linspace(first, stop - 1, count, dtype=torch.int)
    )
    indices = apply_policy(starts.cpu().numpy()[:, None] + offsets, len(decoder), policy)
    return _as_clips(decoder.get_frames_at(indices.ravel().tolist()), indices.shape)


def clips_at_random_indices(
    decoder: VideoDecoder,
    *,
    num_clips: int = 1,
    num_frames_per_clip: int = 1,
    num_indices_between_frames: int = 1,
    sampling_range_start: int = 0,
    sampling_range_end: int | None = None,
    policy: str = "repeat_last",
) -> FrameBatch:
    clip, span = (num_frames_per_clip, num_indices_between_frames), (sampling_range_start, sampling_range_end)
    return _by_index(decoder, True, num_clips, *clip, *span, policy)


def clips_at_regular_indices(
    decoder: VideoDecoder,
    *,
    num_clips: int = 1,
    num_frames_per_clip: int = 1,
    num_indices_between_frames: int = 1,
    sampling_range_start: int = 0,
    sampling_range_end: int | None = None,
    policy: str = "repeat_last",
) -> FrameBatch:
    clip, span = (num_frames_per_clip, num_indices_between_frames), (sampling_range_start, sampling_range_end)
    return _by_index(decoder, False, num_clips, *clip, *span, policy)


def _times(
    decoder: VideoDecoder, length: int, spacing: float | None, start: float | None, end: float | None
) -> tuple[NDArray[np.float64], float, float]:
    """The frames' offsets within a clip, and where clips may begin."""
    facts = decoder.metadata
    for what, value in {"average fps": facts.average_fps, "stream end": facts.end_stream_seconds}.items():
        if value is None:
            raise ValueError(f"Could not infer {what} from the metadata: use an index-based sampler")
    offsets = np.arange(length, dtype=np.float64) * float(1 / facts.average_fps if spacing is None else spacing)
    begin = facts.begin_stream_seconds
    return offsets, *time_range(begin, begin, facts.end_stream_seconds, offsets, start, end)


def _by_time(decoder: VideoDecoder, starts: torch.Tensor, offsets: NDArray[Any], policy: str) -> FrameBatch:
    times = apply_policy(starts.cpu().numpy()[:, None] + offsets, decoder.metadata.end_stream_seconds, policy)
    return _as_clips(decoder.get_frames_played_at(times.ravel().tolist()), times.shape)


def clips_at_random_timestamps(
    decoder: VideoDecoder,
    *,
    num_clips: int = 1,
    num_frames_per_clip: int = 1,
    seconds_between_frames: float | None = None,
    sampling_range_start: float | None = None,
    sampling_range_end: float | None = None,
    policy: str = "repeat_last",
) -> FrameBatch:
    length, spacing = num_frames_per_clip, seconds_between_frames
    _check(decoder, policy, num_frames_per_clip=length, num_clips=num_clips, seconds_between_frames=spacing)
    offsets, first, stop = _times(decoder, length, spacing, sampling_range_start, sampling_range_end)
    return _by_time(decoder, torch.rand(num_clips, dtype=torch.float64) * (stop - first) + first, offsets, policy)


def clips_at_regular_timestamps(
    decoder: VideoDecoder,
    *,
    seconds_between_clip_starts: float,
    num_frames_per_clip: int = 1,
    seconds_between_frames: float | None = None,
    sampling_range_start: float | None = None,
    sampling_range_end: float | None = None,
    policy: str = "repeat_last",
) -> FrameBatch:
    length, spacing, interval = num_frames_per_clip, seconds_between_frames, seconds_between_clip_starts
    _check(
        decoder,
        policy,
        num_frames_per_clip=length,
        seconds_between_clip_starts=interval,
        seconds_between_frames=spacing,
    )
    offsets, first, stop = _times(decoder, length, spacing, sampling_range_start, sampling_range_end)
    starts = torch.arange(first, stop, interval, dtype=torch.float64)
    return _by_time(decoder, starts[starts < stop], offsets, policy)
