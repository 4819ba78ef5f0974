"""Compares vidtensor with whichever other readers are installed, on your own videos.

It needs the `bench` extra, which draws the tables and the chart.

Example:
    >>> from vidtensor import bench
    >>> bench.compare(["talk.mp4"])  # In Jupyter, this shows a table and a chart.
"""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from vidtensor._base import checks, printable
from vidtensor._sources import is_url, localised, name_of
from vidtensor.bench._job import Job, Workload
from vidtensor.bench._readers import PEER_READERS, VIDTENSOR
from vidtensor.bench._results import Measurement, Results
from vidtensor.bench._run import run

__all__ = ["PEERS", "WORKLOADS", "Measurement", "Results", "Workload", "compare"]

PEERS = tuple(peer.name for peer in PEER_READERS)
"""The names of the other readers that `compare` knows."""

WORKLOADS = (
    Workload("one clip", num_frames=10, step=2),
    Workload("train", num_frames=16, step=4, size=(224, 224), dtype="float32"),
    Workload("language model", sampling="uniform", num_frames=32, size=(252, 448), dtype="float32"),
)
"""What `compare` times unless it is given other workloads."""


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
    sources = [localised(file) for file in ([files] if isinstance(files, str | os.PathLike) else files)]
    for source in sources:
        if is_url(source):
            raise ValueError(f"{printable(name_of(source))} is a URL, and only files are timed: download it first")
    paths = [Path(source) for source in sources]
    if not paths or not workloads:
        raise ValueError("there is nothing to compare: give at least one file and one workload")
    names = [checks.choice("peer", peer, PEERS) for peer in peers]
    threads, rounds = checks.integer("threads", threads, 1), checks.integer("rounds", rounds, 1)
    jobs = [Job.plan(f"{path.name}: {load.name}", path, load, threads) for path in paths for load in workloads]
    return run(jobs, [VIDTENSOR, *(peer for peer in PEER_READERS if peer.name in names)], rounds, progress)
