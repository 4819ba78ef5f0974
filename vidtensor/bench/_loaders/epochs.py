"""Timing epochs over a sample as though it were a large dataset, and comparing their pixels.

A video is listed many times. A dataset takes each listing for another video, so two listings share neither an open file
nor any decoding. Without a shuffle buffer a listing gives one clip, as two clips of a video seldom meet in a large
dataset. Only whole epochs are timed, so that nothing that was read ahead goes uncounted.
"""

import math
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import vidtensor as vt
from vidtensor.bench._loaders.sample import FRAMES, SIDE, STEP
from vidtensor.torch import ClipDataset, ClipLoader
from vidtensor.torch.dataset import clips_of

_CLIPS_PER_VIDEO = 4
_BUFFER = 16  # a larger one is as fast, but a short epoch would mostly measure the first touch of its memory
_BATCH_SIZE, _ROUNDS = 8, 3
_ROUND_SHARE = 1 / 4  # of the time


def _dataset(paths: list[str], cache: Path | None, clips_per_video: int, seed: int, is_float: bool) -> ClipDataset:
    return ClipDataset(
        paths,
        num_frames_per_clip=FRAMES,
        num_indices_between_frames=STEP,
        clips_per_video=clips_per_video,
        on_bad_video="skip",
        seed=seed,
        cache=cache,
        transforms=[vt.RandomResizedCrop(SIDE), *([vt.Normalize(0.45, 0.225)] if is_float else [])],
        dtype="float32" if is_float else "uint8",
    )


@dataclass
class Way:
    """One way of loading, and what has been measured of it."""

    cache: Path | None = None
    has_buffer: bool = False
    rates: list[float] = field(default_factory=list)  # in clips per second
    bad_videos: set[str] = field(default_factory=set)

    @property
    def weight(self) -> int:
        """Its share of the time. An epoch ends with idle threads, which matters most where one task is long."""
        return 8 if self.has_buffer else 1 if self.cache else 2

    def run_epoch(self, paths: list[str], threads: int, seconds: float) -> None:
        """It lasts about `seconds`, going by the last one, but has every video and keeps every thread busy."""
        per_video, buffer = (_CLIPS_PER_VIDEO, _BUFFER) if self.has_buffer else (1, 0)
        listings = max(2 * threads, seconds * self.rates[-1] / per_video if self.rates else 0)
        dataset = _dataset(paths * math.ceil(listings / len(paths)), self.cache, per_video, len(self.rates), True)
        clips_of(dataset).videos.rows_share_videos = False
        loader = ClipLoader(dataset, _BATCH_SIZE, threads=threads, shuffle=True, shuffle_buffer=buffer)
        start = time.perf_counter()
        clips = sum(len(batch["index"]) for batch in loader)
        self.rates.append(clips / (time.perf_counter() - start))
        self.bad_videos.update(dataset.bad_videos.values())


def time_in_turns(ways: Sequence[Way], paths: list[str], threads: int, seconds: float) -> None:
    """A first round finds how long the epochs should be. It counts only if there is no time for another."""
    end, weights = time.monotonic() + seconds, sum(way.weight for way in ways)
    for _ in range(1 + _ROUNDS):
        start = time.monotonic()
        for way in ways:
            way.run_epoch(paths, threads, _ROUND_SHARE * seconds * way.weight / weights)
        if 2 * time.monotonic() - start > end:
            break
    for way in ways:
        way.rates = way.rates[1:] or way.rates


def levels_apart(paths: list[str], caches: Sequence[Path], threads: int) -> list[float]:
    """Returns each cache's mean difference from the videos themselves, over the same clip of each video."""

    def clips(cache: Path | None) -> ClipLoader:
        return ClipLoader(_dataset(paths, cache, 1, 0, False), 1, threads=threads)

    exact = [batch["video"] for batch in clips(None)] if caches else []
    return [
        statistics.mean(
            float((batch["video"].float() - clip).abs().mean()) for batch, clip in zip(clips(cache), exact, strict=True)
        )
        for cache in caches
    ]
