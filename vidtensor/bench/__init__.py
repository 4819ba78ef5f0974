"""Benchmarks on your own videos: vidtensor against other readers, and its loaders and caches against each other.

It needs the `bench` extra, which draws the tables and the chart.

Example:
    >>> from vidtensor import bench
    >>> bench.compare(["talk.mp4"])  # In Jupyter, this shows a table and a chart.
    >>> bench.compare_loaders("videos/")
"""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from vidtensor._base import checks, printable
from vidtensor._sources import is_url, localised, name_of
from vidtensor.bench._job import Job, Workload
from vidtensor.bench._loader_results import LoaderMeasurement, LoaderResults
from vidtensor.bench._readers import PEER_READERS, VIDTENSOR
from vidtensor.bench._results import Measurement, Results, require_extra
from vidtensor.bench._run import run
from vidtensor.data._finding import find_videos
from vidtensor.data._videos import thread_count

__all__ = [
    "PEERS",
    "WORKLOADS",
    "LoaderMeasurement",
    "LoaderResults",
    "Measurement",
    "Results",
    "Workload",
    "compare",
    "compare_loaders",
]

PEERS = tuple(peer.name for peer in PEER_READERS)
"""The names of the other readers that `compare` knows."""

WORKLOADS = (
    Workload("one clip", num_frames=10, step=2),
    Workload("train", num_frames=16, step=4, size=(224, 224), dtype="float32"),
    Workload("language model", sampling="uniform", num_frames=32, size=(252, 448), dtype="float32"),
)
"""What `compare` times unless it is given other workloads."""


def _paths(files: str | os.PathLike[str] | Iterable[str | os.PathLike[str]]) -> list[Path]:
    sources = [localised(file) for file in ([files] if isinstance(files, str | os.PathLike) else files)]
    for source in sources:
        if is_url(source):
            raise ValueError(f"{printable(name_of(source))} is a URL, and only files are timed: download it first")
    return [Path(source) for source in sources]


def compare(
    files: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    *,
    workloads: Sequence[Workload] = WORKLOADS,
    peers: Sequence[str] = PEERS,
    threads: int = 1,
    rounds: int = 5,
    progress: bool = True,
) -> Results:
    """Times each workload on each file, from opening the file to the finished tensor.

    Each reader runs in a process of its own, by its fastest route, and the readers' rounds are interleaved. A peer
    that is not installed, fails, or gives other frames than vidtensor is reported in the results and raises nothing.

    Args:
        files: The path of a video, or several paths.
        workloads: What to read from each file.
        peers: The readers to compare with, by their names in `PEERS`.
        threads: The number of threads that every reader may use.
        rounds: How often each reader is timed on each workload. The median is reported.
        progress: Whether to show a progress bar on standard error.

    Returns:
        The measurements, in which a workload is named like "talk.mp4: train".

    Raises:
        ImportError: The `bench` extra is not installed. This is raised before anything is timed.
        OpenError: vidtensor cannot open a file.
        DecodeError: A frame that a workload needs is damaged.
        ValueError: There is no file or no workload, a file is a URL, a peer is unknown, or a count is not positive.
        TypeError: A count is not an integer.
    """
    paths = _paths(files)
    if not paths or not workloads:
        raise ValueError("there is nothing to compare: give at least one file and one workload")
    names = [checks.choice("peer", peer, PEERS) for peer in peers]
    threads, rounds = checks.integer("threads", threads, 1), checks.integer("rounds", rounds, 1)
    jobs = [Job.plan(f"{path.name}: {load.name}", path, load, threads) for path in paths for load in workloads]
    return run(jobs, [VIDTENSOR, *(peer for peer in PEER_READERS if peer.name in names)], rounds, progress)


def compare_loaders(
    videos: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    *,
    threads: int = 0,
    seconds: float = 60,
    seed: int = 0,
    progress: bool = True,
) -> LoaderResults:
    """Times the plain `ClipLoader`, its shuffle buffer and each format of frame cache, on a sample of a dataset.

    A clip is 16 frames at step 4, cropped at random to 224x224 and normalised in float32. The caches are built in the
    temporary folder, and removed again. A video that is bad, or that there is no time or room to cache, is named in
    the results and raises nothing.

    Args:
        videos: A folder to search for videos, or several paths of folders and videos.
        threads: How many threads each loader has, or 0 for every core allowed.
        seconds: About how long it may take. With more, longer videos can be cached.
        seed: It decides the order in which videos are drawn for the sample.
        progress: Whether to show the progress on standard error.

    Returns:
        The speed of each, what each cache costs, and a recommendation.

    Raises:
        ImportError: torch or the `bench` extra is not installed. This is raised before anything is timed.
        OpenError: Most of the sample's videos prove to be damaged while they are timed.
        ValueError: There is no video that can be read, a path is a URL, or a number is out of range.
        TypeError: A number is of the wrong kind.
    """
    threads, seconds, seed = thread_count(threads), checks.positive("seconds", seconds), checks.integer("seed", seed, 0)
    paths = list(dict.fromkeys(find_videos(map(str, _paths(videos)))))
    if not paths:
        raise ValueError("there is nothing to compare: give a folder, or at least one video")
    require_extra()
    checks.installed("torch", "timing the loaders on a folder", "torch")
    from vidtensor.bench._loaders import run_loaders

    return run_loaders(paths, threads, seconds, seed, progress)
