"""Bulk decoding and cache building on a Ray cluster. Every node must see the files at the same paths."""

import os
import pickle
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from types import EllipsisType
from typing import Any

import numpy as np

try:
    import ray
    import ray.data
except ImportError as error:
    raise ImportError("vidtensor.ray needs Ray Data: pip install 'ray[data]'") from error

from vidtensor import _checks
from vidtensor.data import FrameCache, ReadPlan
from vidtensor.data._faults import Tally, is_bad_for_good
from vidtensor.data._videos import Videos
from vidtensor.errors import VidtensorError

__all__ = ["build_cache", "read_plan"]

_TASKS_PER_CORE = 4


def _tasks(count: int | None, most: int) -> ray.data.Dataset:
    """One block for each task, whose row has its number and how many there are."""
    if not ray.is_initialized():
        ray.init()
    cores = int(ray.cluster_resources().get("CPU", 1))
    count = max(min(_TASKS_PER_CORE * cores, most), 1) if count is None else _checks.integer("num_tasks", count, 1)
    return ray.data.from_items([{"task": task, "of": count} for task in range(count)], override_num_blocks=count)


class _RunCounter:
    def __init__(self) -> None:
        self._runs: Counter[int] = Counter()

    def count(self, task: int) -> int:
        """How often a task has run before."""
        self._runs[task] += 1
        return self._runs[task] - 1


def read_plan(plan: ReadPlan, *, num_tasks: int | None = None, **arguments: Any) -> ray.data.Dataset:
    """A lazy data set with one row per request, whose columns are the fields of a `Sample`.

    Each task reads one shard of the plan. `arguments` are those of `ReadPlan.iterate`. Unless they name an epoch,
    every pass over the data set draws its random transforms anew.
    """
    if not isinstance(plan, ReadPlan):
        raise TypeError(f"plan must be a vidtensor.data.ReadPlan, not {type(plan).__name__}")
    checked = plan._iterate_aside(shard=0, num_shards=1, **arguments)._epoch._options
    if checked.output != "numpy" or checked.is_for_gpu:
        raise ValueError("Ray Data holds NumPy arrays, so output must be 'numpy', and dtype cannot be bfloat16")
    # The data set is lazy, and runs its tasks again for every pass over it. Each run must draw anew, but the shards
    # must stay those of one epoch, as Ray may run some tasks more often than others.
    draws_anew = checked.is_random and arguments.get("epoch") is None
    arguments["epoch"] = plan.iterate(**arguments)._epoch._part.epoch
    if isinstance(arguments.get("cache"), str | os.PathLike):
        arguments["cache"] = FrameCache(arguments["cache"])  # a task has another working directory
    tasks, stored = _tasks(num_tasks, len(plan._survey.groups.counts)), ray.put(plan)
    runs: Any = ray.remote(_RunCounter).options(num_cpus=0).remote() if draws_anew else None

    def read_shard(row: dict[str, Any]) -> Iterator[dict[str, Any]]:
        own: ReadPlan = ray.get(stored)
        known, shard, given = own.bad_videos, int(row["task"]), dict(arguments)
        if runs is not None and (run := ray.get(runs.count.remote(shard))):
            given["seed"] = (own._seed if given.get("seed") is None else given["seed"]) + (run << 64)
        yield from map(vars, own.iterate(shard=shard, num_shards=int(row["of"]), **given))
        for name in own.bad_videos.keys() - known.keys():
            warnings.warn(f"bad video: {own.bad_videos[name]}", RuntimeWarning, stacklevel=1)

    return tasks.flat_map(read_shard)


def build_cache(
    videos: Iterable[Any],
    root: str | os.PathLike[str],
    *,
    size: int | tuple[int, int] | EllipsisType | None = ...,
    format: str | None = None,
    overwrite: bool = False,
    on_bad_video: str = "raise",
    verify: bool = False,
    num_tasks: int | None = None,
) -> FrameCache:
    """`FrameCache.build` over the cluster. It gives the same cache, and either can finish what the other began."""
    listed = Videos(videos)
    skips = _checks.choice("on_bad_video", on_bad_video, ("raise", "skip")) == "skip"
    cache = FrameCache._prepare(root, size, format, overwrite)
    tasks, stored = _tasks(num_tasks, len(listed)), ray.put(listed.sources)

    def build_share(row: dict[str, Any]) -> Iterator[dict[str, bytes]]:
        """Ray would bury an error under its own, so it travels as a result."""
        own = Videos(ray.get(stored))
        for video_id in range(row["task"], len(own), row["of"]):
            try:
                outcome: str | Exception = cache._store(own, video_id, verify, 1, lambda share: None)
            except (VidtensorError, OSError) as error:
                outcome = error
            yield {"outcome": pickle.dumps((video_id, outcome))}
            if isinstance(outcome, Exception) and not (skips and is_bad_for_good(outcome)):
                return

    names: dict[int, str] = {}
    bad: dict[int, str] = {}
    tally = Tally(np.zeros(len(listed), np.uint8))
    for row in tasks.flat_map(build_share).iter_rows():
        video_id, outcome = pickle.loads(row["outcome"])
        if isinstance(outcome, str):
            names[video_id] = outcome
            tally.note_read(video_id)
        elif skips and is_bad_for_good(outcome):
            bad[video_id] = listed.describe(video_id, outcome)
            tally.note_bad(video_id, outcome, bad[video_id])
        else:
            raise outcome
    tally.check_any_was_read()
    cache._finish(listed, names, bad)
    return cache
