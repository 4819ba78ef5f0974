"""Bulk decoding and cache building on a Ray cluster. Every node must see the files at the same paths."""

import pickle
import warnings
from collections import Counter
from collections.abc import Iterator
from types import EllipsisType
from typing import Any, Literal

try:
    import ray
    import ray.data
except ImportError as error:
    raise ImportError("vidtensor.ray needs Ray Data: pip install 'ray[data]'") from error

from vidtensor._base import FilePath, SizeArgument, Videos, checks
from vidtensor._reading import DecoderOptions
from vidtensor.data import FrameCache, ReadPlan
from vidtensor.data._cache import CacheFolder, Format, prepare
from vidtensor.data._plan import Reading, Shard
from vidtensor.data._videos import VideoList, bad_video_notes, is_bad_for_good, results_of
from vidtensor.data.cache import after_build, portable
from vidtensor.data.plan import state_of
from vidtensor.errors import VidtensorError

__all__ = ["build_cache", "read_plan"]

_TASKS_PER_CORE = 4


def _tasks(count: int | None, most: int) -> ray.data.Dataset:
    """Returns one block for each task, whose row has its number and how many there are."""
    if not ray.is_initialized():
        ray.init()
    cores = int(ray.cluster_resources().get("CPU", 1))
    count = max(min(_TASKS_PER_CORE * cores, most), 1) if count is None else checks.integer("num_tasks", count, 1)
    return ray.data.from_items([{"task": task, "of": count} for task in range(count)], override_num_blocks=count)


class _RunCounter:
    def __init__(self) -> None:
        self._runs: Counter[int] = Counter()

    def count(self, task: int) -> int:
        """Returns how often a task has run before."""
        self._runs[task] += 1
        return self._runs[task] - 1


def read_plan(plan: ReadPlan, *, num_tasks: int | None = None, **arguments: Any) -> ray.data.Dataset:
    """Returns a lazy Ray dataset with one row for each request, whose columns are the fields of a `Sample`.

    A video that fails only while it is read is reported as a warning in its task's log, if the plan tolerates that.

    Args:
        plan: The plan. Each task reads one shard of it, with the plan's `decoder_options`.
        num_tasks: How many tasks there are; by default four for each core of the cluster.
        **arguments: Those of `ReadPlan.iterate`, except `shard` and `num_shards`. Unless they name an `epoch`, every
            pass over the dataset draws its random transforms anew.

    Raises:
        TypeError: `plan` is not a `ReadPlan`, or an argument is unknown.
        ValueError: The output is not NumPy on the CPU, or an argument is invalid.
    """
    state, epoch = state_of(plan), arguments.pop("epoch", None)
    reading, whole = Reading.checked(arguments), Shard.checked(0 if epoch is None else epoch, 0, 1)
    state.check_threads(reading.threads)
    if reading.spec.output != "numpy" or reading.spec.is_for_gpu:
        raise ValueError("Ray Data holds NumPy arrays, so output must be 'numpy', and dtype cannot be bfloat16")
    # The dataset is lazy, and runs its tasks again for every pass over it. Each run must draw anew, but the shards
    # must stay those of one epoch, as Ray may run some tasks more often than others.
    draws_anew = reading.spec.is_random and epoch is None
    epoch = state.next_epochs.of(whole) if epoch is None else epoch
    state.next_epochs.note(whole._replace(epoch=epoch))
    seed = state.seed if reading.seed is None else reading.seed
    arguments |= {"epoch": epoch, "cache": portable(reading.cache)}
    tasks, stored = _tasks(num_tasks, len(state.survey.groups.counts)), ray.put(plan)
    runs: Any = ray.remote(_RunCounter).options(num_cpus=0).remote() if draws_anew else None

    def read_shard(row: dict[str, Any]) -> Iterator[dict[str, Any]]:
        own: ReadPlan = ray.get(stored)
        known, shard, given = own.bad_videos, int(row["task"]), dict(arguments)
        if runs is not None and (run := ray.get(runs.count.remote(shard))):
            given["seed"] = seed + (run << 64)
        for sample in own.iterate(shard=shard, num_shards=int(row["of"]), **given):
            yield {name: value for name, value in vars(sample).items() if value is not None}
        for name in own.bad_videos.keys() - known.keys():
            warnings.warn(f"bad video: {own.bad_videos[name]}", RuntimeWarning, stacklevel=1)

    return tasks.flat_map(read_shard)


def build_cache(
    videos: Videos,
    root: FilePath,
    *,
    size: SizeArgument | EllipsisType | None = ...,
    format: Format | None = None,
    overwrite: bool = False,
    on_bad_video: Literal["raise", "skip"] = "raise",
    verify: bool = False,
    num_tasks: int | None = None,
    decoder_options: DecoderOptions | None = None,
) -> FrameCache:
    """Runs `FrameCache.build` over the cluster. It gives the same cache, and either can finish what the other began.

    Args:
        videos: Paths, URLs, bytes or `FileRange`s.
        root: The cache's folder, which is created if need be.
        size: The size to store, as `Resize` takes it; by default the cache's, or for a new cache each video's own.
        format: "jpeg", "lossless", "compact" or "raw"; by default the cache's, or for a new cache "jpeg".
        overwrite: Whether the entries of a cache with other settings may be replaced.
        on_bad_video: With "skip", a video that cannot be read whole is left out and listed in `bad_videos`.
        verify: Whether the entries that are kept are read too, to find damage among their frames.
        num_tasks: How many tasks there are; by default four for each core of the cluster.
        decoder_options: How each video is opened, such as `limits` and `stream_index`. See `DecoderOptions`.

    Raises:
        ValueError: The folder holds a cache with other settings, and `overwrite` is not set.
        VidtensorError: A video is bad under "raise", or most videos are under "skip".
        OSError: A video cannot be found or fetched, or the cache cannot be written.
    """
    listed, bad = VideoList(videos, decoder_options), bad_video_notes(on_bad_video)
    prepare(root, size, format, overwrite)
    folder, tasks, stored = (
        CacheFolder(root),
        _tasks(num_tasks, len(listed)),
        ray.put((listed.column, decoder_options, listed.folder)),
    )

    def build_share(row: dict[str, Any]) -> Iterator[dict[str, bytes]]:
        """Ray would bury an error under its own, so it travels as a result."""
        own = VideoList(*ray.get(stored))
        for video_id in range(row["task"], len(own), row["of"]):
            try:
                outcome: str | Exception = folder.store(own, video_id, verify, 1, lambda share: None)
            except (VidtensorError, OSError) as error:
                outcome = error
            yield {"outcome": pickle.dumps((video_id, outcome))}
            if isinstance(outcome, Exception) and not (on_bad_video == "skip" and is_bad_for_good(outcome)):
                return

    outcomes = (pickle.loads(row["outcome"]) for row in tasks.flat_map(build_share).iter_rows())
    folder.remove_replaced(listed, dict(results_of(listed, outcomes, len(listed), bad)))
    return after_build(FrameCache(root), listed, bad)
