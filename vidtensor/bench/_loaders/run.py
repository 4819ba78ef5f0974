"""The steps of the benchmark, and how they share its time."""

import os
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from tqdm import tqdm

from vidtensor.bench._loader_results import BUFFERED, PLAIN, LoaderMeasurement, LoaderResults
from vidtensor.bench._loaders.caches import build_caches
from vidtensor.bench._loaders.epochs import Way, levels_apart, time_in_turns
from vidtensor.bench._loaders.sample import draw_sample
from vidtensor.bench._run import machine

# Shares of the time. An epoch over the sample takes a few times as long as drawing it, so drawing gets little.
_DRAWING, _ONE_VIDEO, _BUILDING, _LEAST_TIMING, _MOST_TIMING = 0.05, 0.1, 0.4, 0.2, 0.5


def _bytes_of(paths: list[str]) -> int:
    total = 0
    for path in paths:
        with suppress(OSError):
            total += os.path.getsize(path)
    return total


def run_loaders(paths: list[str], threads: int, seconds: float, seed: int, show_progress: bool) -> LoaderResults:
    end, bar_format = time.monotonic() + seconds, "{desc}: {n} of {total} steps done [{elapsed}]"
    with (
        tqdm(desc="drawing a sample", total=3, bar_format=bar_format, leave=False, disable=not show_progress) as bar,
        tempfile.TemporaryDirectory(prefix="vidtensor-bench-") as folder,
    ):
        sample, left_out = draw_sample(paths, seed, _DRAWING * seconds, _ONE_VIDEO * seconds)
        if not sample:
            raise ValueError(f"none of the {len(left_out)} videos that were tried can be timed; {left_out[0]}")
        bar.update()
        bar.set_description_str("building caches")
        caches = build_caches(sample, Path(folder), threads, _BUILDING * seconds)
        bar.update()
        bar.set_description_str("timing epochs")
        timed = [video.path for video in caches.videos or sample]  # ratios are fair only on the same videos
        roots = [Path(folder, format) for format in caches.costs]
        errors = levels_apart(timed, roots, threads)
        plain, buffered, *cached = ways = [Way(), Way(has_buffer=True), *map(Way, roots)]
        remaining = min(max(end - time.monotonic(), _LEAST_TIMING * seconds), _MOST_TIMING * seconds)
        time_in_turns(ways, timed, threads, remaining)

    measurements = [LoaderMeasurement(PLAIN, plain.rates), LoaderMeasurement(BUFFERED, buffered.rates)]
    for (format, cost), way, error in zip(caches.costs.items(), cached, errors, strict=True):
        measurements.append(LoaderMeasurement(f"{format} cache", way.rates, format, cost.bytes, cost.seconds, error))
    return LoaderResults(
        measurements=measurements,
        sample=timed,
        sample_bytes=_bytes_of(timed),
        folder_videos=len(paths),
        folder_bytes=_bytes_of(paths),
        free_bytes=shutil.disk_usage(timed[0]).free,
        cache_size=caches.size,
        left_out=left_out + caches.left_out + sorted(plain.bad_videos | buffered.bad_videos),
        machine=machine(),
        threads=threads,
    )
