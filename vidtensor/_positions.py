"""Where clips lie, for the samplers, read plans and data sets alike."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vidtensor import _checks
from vidtensor.index import VideoIndex

POLICIES = ("repeat_last", "wrap", "error")


def apply_policy(positions: NDArray[Any], end: float, policy: str) -> NDArray[Any]:
    """Replaces the positions at or past `end`. Each clip's first is before it."""
    if positions.max() < end:
        return positions
    if policy == "error":
        raise ValueError(
            "a clip reaches beyond the number of frames in the video; begin it earlier (sampling_range_end), "
            "shorten it, or use another policy"
        )
    steps, fitting = np.arange(positions.shape[1]), (positions < end).sum(axis=1, keepdims=True)
    return np.take_along_axis(
        positions, steps % fitting if policy == "wrap" else np.minimum(steps, fitting - 1), axis=1
    )


def regular_starts(first: int, stop: int, count: int) -> NDArray[np.int64]:
    """torch.linspace works inwards from both ends, and truncation makes the difference show."""
    steps, step = np.arange(count), (stop - 1 - first) / max(count - 1, 1)
    return np.where(steps < max(count // 2, 1), first + step * steps, stop - 1 - step * steps[::-1]).astype(np.int64)


def index_range(frame_count: int, offsets: NDArray[np.int64], start: int, end: int | None) -> tuple[int, int]:
    first = _checks.integer("sampling_range_start", start)
    if not -frame_count <= first < frame_count:
        raise ValueError(
            f"sampling_range_start ({first}) must be smaller than {frame_count} and at least {-frame_count}"
        )
    first %= frame_count
    if end is None:
        stop = max(frame_count - int(offsets[-1]), 1)
        if first >= stop:
            raise ValueError(
                f"a whole clip must begin before frame {stop}, but sampling_range_start is {first}; "
                "give a sampling_range_end to allow clips that overrun"
            )
        return first, stop
    stop = _checks.integer("sampling_range_end", end)
    stop = min(stop + frame_count if stop < 0 else stop, frame_count)
    if first >= stop:
        raise ValueError(f"sampling_range_start ({first}) must be smaller than sampling_range_end ({stop})")
    return first, stop


def time_range(
    earliest: float,
    begin: float,
    stream_end: float,
    offsets: NDArray[np.float64],
    start: float | None,
    end: float | None,
) -> tuple[float, float]:
    """Where clips may begin. `start` may be as early as `earliest`, but is `begin` by default."""
    first = begin if start is None else _checks.number("sampling_range_start", start)
    if not earliest <= first < stream_end:
        raise ValueError(f"sampling_range_start ({first}) must be at least {earliest} and smaller than {stream_end}")
    if end is None:
        stop = stream_end - float(offsets[-1])
        if first >= stop:
            raise ValueError(
                f"a clip of {offsets[-1]:g} s does not fit between {first} s and the end at {stream_end} s; "
                "give a sampling_range_end to allow clips that overrun"
            )
        return first, stop
    stop = min(_checks.number("sampling_range_end", end, finite=False), stream_end)
    if first >= stop:
        raise ValueError(f"sampling_range_start ({first}) must be smaller than sampling_range_end ({stop})")
    return first, stop


def frames_at_intervals(
    index: VideoIndex, starts: NDArray[np.float64], count: int, interval: float, policy: str
) -> NDArray[np.int64]:
    """A row for each start: the frames on screen at `count` times that are `interval` apart."""
    frames_apart = index._frames_in(interval)
    if frames_apart is not None and starts.min() >= index._begin:  # so rounding cannot repeat or skip a frame
        return apply_policy(index._played_at(starts)[:, None] + np.arange(count) * frames_apart, len(index), policy)
    times = starts[:, None] + np.arange(count) * interval
    end = max(index._end - index._rounding, math.nextafter(starts.max(), math.inf))
    return index._played_at(apply_policy(times, end, policy))


def frames_spread_over(index: VideoIndex, start: float, stop: float, count: int) -> NDArray[np.int64]:
    """Evenly in time, from the first to the last frame on screen in [start, stop)."""
    frames = index._played_in(start, stop)
    if index._is_constant_rate:
        return np.rint(np.linspace(frames[0], frames[-1], count)).astype(np.int64)
    # The last frame may stay on screen for long, and gets its share of that time.
    last_time = max(float(index._pts[frames[-1]]), stop - float(np.median(index._durations)), start)
    return np.minimum(index._played_at(np.linspace(start, last_time, count)), frames[-1])
