"""Compares vidtensor with whichever other readers are installed, on your own videos.

results = vidtensor.bench.compare(["talk.mp4"])
results  # in Jupyter, a table and a chart
"""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from vidtensor import _checks
from vidtensor._source import is_url, localised, name_of
from vidtensor._text import printable
from vidtensor.bench import _contenders
from vidtensor.bench._job import Job, Workload
from vidtensor.bench._race import race
from vidtensor.bench._results import Results

__all__ = ["PEERS", "WORKLOADS", "Results", "Workload", "compare"]

PEERS = tuple(peer.name for peer in _contenders.PEERS)

WORKLOADS = (
    Workload("one clip", num_frames=10, step=2),
    Workload("train", num_frames=16, step=4, size=(224, 224), dtype="float32"),
    Workload("language model", sampling="uniform", num_frames=32, size=(252, 448), dtype="float32"),
)


def compare(
    files: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    *,
    workloads: Sequence[Workload] = WORKLOADS,
    peers: Sequence[str] = PEERS,
    threads: int = 1,
    rounds: int = 5,
    progress: bool = True,
) -> Results:
    """Times each workload on each file, from opening it to the finished tensor.

    Each reader runs in a process of its own, by its fastest route, in turns with the others. One that is not
    installed, fails, or gives other frames than vidtensor is reported so.
    """
    listed = [localised(file) for file in ([files] if isinstance(files, str | os.PathLike) else files)]
    for url in filter(is_url, listed):
        raise ValueError(f"{printable(name_of(url))} is a URL, and only files are timed: download it first")
    paths = [Path(file) for file in listed]
    if not paths or not workloads:
        raise ValueError("there is nothing to compare: give at least one file and one workload")
    names = [_checks.choice("peer", peer, PEERS) for peer in peers]
    threads, rounds = _checks.integer("threads", threads, 1), _checks.integer("rounds", rounds, 1)
    jobs = [Job.plan(f"{path.name}: {load.name}", path, load, threads) for path in paths for load in workloads]
    chosen = [peer for peer in _contenders.PEERS if peer.name in names]
    return race(jobs, [_contenders.VIDTENSOR, *chosen], rounds, progress)
