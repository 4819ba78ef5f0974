"""Bulk decoding and cache building on a Ray cluster. Every node must see the files at the same paths."""

import os
import pickle
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

try:
    import ray
    import ray.data
except ImportError as error:
    raise ImportError("vidtensor.ray needs Ray Data: pip install 'ray[data]'") from error

from vidtensor import _checks
from vidtensor.data import FrameCache, ReadPlan
from vidtensor.data._jobs import for_each_video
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


def read_plan(plan: ReadPlan, *, num_tasks: int | None = None, **arguments: Any) -> ray.data.Dataset:
    """A lazy data set with one row per request, whose columns are the fields of a `Sample`.

    Each task reads one shard of the plan. `arguments` are those of `ReadPlan.iterate`.
    """
    if not isinstance(plan, ReadPlan):
        raise TypeError(f"plan must be a vidtensor.data.ReadPlan, not {type(plan).__name__}")
    if plan.iterate(shard=0, num_shards=1, **arguments)._epoch._options.output != "numpy" or arguments.get(
        "device"
    ) not in (None, "cpu"):
        raise ValueError("Ray Data holds NumPy arrays, so output must be 'numpy', and dtype cannot be bfloat16")
    if isinstance(arguments.get("cache"), str | os.PathLike):
        arguments["cache"] = FrameCache(arguments["cache"])  # a task has another working directory
    tasks, stored = _tasks(num_tasks, len(plan._survey.groups.counts)), ray.put(plan)

    def read_shard(row: dict[str, Any]) -> Iterator[dict[str, Any]]:
        own: ReadPlan = ray.get(stored)
        known = own.bad_videos
        yield from map(vars, own.iterate(shard=int(row["task"]), num_shards=int(row["of"]), **arguments))
        for name in own.bad_videos.keys() - known.keys():
            warnings.warn(f"bad video: {own.bad_videos[name]}", RuntimeWarning, stacklevel=1)

    return tasks.flat_map(read_shard)


def build_cache(
    videos: Iterable[Any],
    root: str | os.PathLike[str],
    *,
    size: int | tuple[int, int] | None = None,
    format: str = "jpeg",
    on_bad_video: str = "raise",
    verify: bool = False,
    num_tasks: int | None = None,
) -> FrameCache:
    """`FrameCache.build` over the cluster. It gives the same cache, and either can finish what the other began."""
    listed = Videos(videos)
    skips = _checks.choice("on_bad_video", on_bad_video, ("raise", "skip")) == "skip"
    cache = FrameCache._prepare(root, size, format)
    tasks, stored = _tasks(num_tasks, len(listed)), ray.put(listed.sources)

    def build_share(row: dict[str, Any]) -> list[dict[str, bytes]]:
        """Ray would bury an error under its own, so it travels as a result."""
        own, bad = Videos(ray.get(stored)), dict[int, str]()
        done = for_each_video(
            own,
            range(row["task"], len(own), row["of"]),
            lambda video_id, report: cache._store(own, video_id, verify, 1, report),
            threads=1,
            bad=bad if skips else None,
        )
        try:
            return [{"outcome": pickle.dumps((dict(done), bad))}]
        except (VidtensorError, OSError) as error:
            return [{"outcome": pickle.dumps(error)}]

    names: dict[int, str] = {}
    bad: dict[int, str] = {}
    for row in tasks.flat_map(build_share).iter_rows():
        if isinstance(outcome := pickle.loads(row["outcome"]), Exception):
            raise outcome
        names |= outcome[0]
        bad |= outcome[1]
    cache._finish(listed, names, bad)
    return cache
