"""The internal reader of one audio stream, and the sound of clips."""

import math
import os
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vidtensor import _core
from vidtensor._memory import gpu
from vidtensor._reading.timeline import Timeline
from vidtensor._sources import ResolvedSource
from vidtensor.audio import Audio
from vidtensor.errors import LimitError, NoAudioStreamError
from vidtensor.limits import Limits

_BEST_STREAM = -1
_FARTHEST_SAMPLE = 2**60


def new_samples(shape: tuple[int, ...], limits: Limits, name: str) -> NDArray[np.float32]:
    if (size := 4 * math.prod(shape)) > limits.max_output_bytes:
        limit = f"Limits.max_output_bytes={limits.max_output_bytes}"
        raise LimitError(f"{name}: audio of shape {shape} takes {size} bytes, which exceeds {limit}")
    return gpu.empty_on_cpu(shape, "float32")


def sample_at(seconds: float, rate: int) -> int:
    """It rounds halves up, so that ranges which meet share no sample and lose none."""
    return math.floor(max(min(seconds * rate + 0.5, _FARTHEST_SAMPLE), -_FARTHEST_SAMPLE))


def open_sound(
    source: ResolvedSource,
    stream_index: int | None,
    limits: Limits,
    video: Timeline | None = None,
    decoder: _core.Decoder | None = None,
) -> _core.Sound:
    """`video` gives the clock. With `decoder`, the file that it has open is not opened again."""
    streams = (
        _BEST_STREAM if stream_index is None else stream_index,
        video.core.stream_index() if video else _BEST_STREAM,
    )
    bounds = limits.max_frames, limits.max_seconds or 0
    sound = _core.Sound(source.content, source.offset, source.size, source.name, *streams, *bounds, decoder)
    if video is not None:
        sound.set_clock(video.core)
    return sound


class Sounds:
    """The audio streams of one video, each opened when it is first wanted. Threads may share it."""

    def __init__(self, name: str, timeline: Timeline, limits: Limits) -> None:
        self._name, self._timeline, self._limits = name, timeline, limits
        self._opened: dict[int | None, _core.Sound | None] = {}  # None if the file has no sound
        self._locks: dict[int, Any] = {}  # by process, as a fork may copy one that is held

    def close(self) -> None:
        while self._opened:
            if (sound := self._opened.popitem()[1]) is not None:
                sound.close()

    def _sound(self, audio: Audio, open_stream: Callable[[int | None], _core.Sound]) -> _core.Sound | None:
        with self._locks.setdefault(os.getpid(), threading.RLock()):
            is_known = audio.stream_index in self._opened
            if not is_known or (self._opened[audio.stream_index] is None and audio.if_missing == "raise"):
                try:
                    self._opened[audio.stream_index] = open_stream(audio.stream_index)
                except NoAudioStreamError:
                    if audio.if_missing == "raise":
                        raise
                    self._opened[audio.stream_index] = None
            return self._opened[audio.stream_index]

    def _times_of(self, frames: NDArray[np.int64]) -> tuple[float, float]:
        """Returns when a clip begins and ends, in whatever order its frames are."""
        if not frames.size:
            return 0, 0
        first, last = int(frames.min()), int(frames.max())
        pts, duration = (float(values[0]) for values in self._timeline.core.times(last, last + 1))
        return self._timeline.pts_of(first), pts + duration

    def of_clips(
        self, audio: Audio, indices: NDArray[np.int64], open_stream: Callable[[int | None], _core.Sound]
    ) -> NDArray[np.float32]:
        """Returns [channels, samples], with a leading axis if `indices` has one. Shorter clips end in zeros."""
        sound, rate = self._sound(audio, open_stream), audio.sample_rate
        times = [self._times_of(frames) for frames in np.atleast_2d(indices)]
        counts = [sample_at(audio.seconds or end - start, rate) for start, end in times]
        shape = len(times), audio.num_channels, max(counts, default=sample_at(audio.seconds or 0, rate))
        result, earlier = new_samples(shape, self._limits, self._name), dict[tuple[float, int], int]()
        for number, ((start, _), count) in enumerate(zip(times, counts, strict=True)):
            if (same := earlier.setdefault((start, count), number)) != number:  # as for the crops of one clip
                result[number] = result[same]
                continue
            result[number, :, count if sound else 0 :] = 0
            while sound and count:
                first = sample_at(start - sound.info(rate)["begin_seconds"], rate)
                if sound.read(first, rate, result[number, :, :count]):
                    break
        return result if indices.ndim == 2 else result[0]
