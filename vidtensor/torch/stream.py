"""A read plan as an iterable dataset."""

from collections.abc import Iterator
from typing import Any, Unpack

import torch

from vidtensor._base import FilePath, Labels, Order, checks
from vidtensor._output import DatasetOptions
from vidtensor.data import FrameCache, ReadPlan
from vidtensor.data._plan import Reading, shard_size
from vidtensor.data.cache import portable
from vidtensor.data.plan import state_of
from vidtensor.torch._batch import check_labels, torch_options
from vidtensor.torch._plan_items import PlanItems
from vidtensor.torch._shared import SharedState, draw_id, draw_seed

_OWN_ATTRIBUTES = ("_plan", "_arguments", "_planned")


class PlannedStream(torch.utils.data.IterableDataset[dict[str, Any]]):
    """A plan's samples, shared out over ranks and their workers. Each pass has a new order.

    An item is a dict of "video", "label" if there are labels, "index" (the request's), "frame_indices" and "geometry",
    and of "is_substitute" if the plan skips or replaces bad videos. Its `len` is the number of this rank's samples.

    Args:
        plan: The requests. Its seed decides the order, and its `decoder_options` how the videos are opened.
        labels: A list, array, tensor or pandas column, with one label for each request.
        shuffle_buffer: The most samples that wait in each worker to be drawn at random. 0 turns the buffer off or,
            beside `shuffle_buffer_bytes`, leaves that the only bound. If neither is given, grouped order has 1,024
            samples within 1 GiB, and the other orders have no buffer.
        shuffle_buffer_bytes: The most bytes that those samples take.
        order: "grouped", "sequential" or "random", as for `ReadPlan.iterate`.
        max_open: How many videos each worker keeps open.
        cache: A `FrameCache`, or its folder.
        threads: The most threads that decode in each worker, or 0 for every core allowed.
        rank: This process's rank; by default torch.distributed's.
        world_size: The number of ranks; by default torch.distributed's.
        pad: Whether every rank gets equally many items from each worker, and so equally many batches. For that, fewer
            than `world_size` requests come twice, and one that fails is replaced rather than skipped. It is on by
            default, except for `order="sequential"`, as evaluation wants neither.
        seed: It decides the random transforms. By default it comes from torch's generator.
        **output_options: `transforms`, `dtype`, `layout`, `color`, `tone_map`, `device`, `hwaccel` and `audio`. See
            `OutputOptions`. The output is always torch.

    Raises:
        TypeError: An argument is of the wrong kind.
        ValueError: An argument is invalid, or there are not as many labels as requests.
    """

    def __init__(
        self,
        plan: ReadPlan,
        labels: Labels | None = None,
        *,
        shuffle_buffer: int | None = None,
        shuffle_buffer_bytes: int | None = None,
        order: Order = "grouped",
        max_open: int = 4,
        cache: FrameCache | FilePath | None = None,
        threads: int = 1,
        rank: int | None = None,
        world_size: int | None = None,
        pad: bool | None = None,
        seed: int | None = None,
        **output_options: Unpack[DatasetOptions],
    ) -> None:
        state = state_of(plan)
        check_labels(labels, len(state.requests), "requests")
        buffer = {"shuffle_buffer": shuffle_buffer, "shuffle_buffer_bytes": shuffle_buffer_bytes}
        others = {"order": order, "max_open": max_open, "cache": cache, "threads": threads}
        self._plan, self._arguments = plan, {**torch_options(output_options), **buffer, **others}
        reading = Reading.checked(self._arguments | {"seed": draw_seed() if seed is None else seed})
        state.check_threads(reading.threads)
        shared = SharedState(len(state.opener.videos), given_ranks=(rank, world_size))
        shared.ranks()  # which checks them
        self._planned = PlanItems(state, labels, None if pad is None else bool(pad), reading, seed is None, shared)

    def __len__(self) -> int:
        return self._planned.count()

    def set_epoch(self, epoch: int, *, batches_done: int = 0, batch_size: int | None = None) -> None:
        """Makes the next pass that of an epoch, whatever was read before. Training does not need it.

        Args:
            epoch: The same epoch gives the same samples again.
            batches_done: To resume within the epoch, how many batches the DataLoader gave. Its batch size and its
                number of workers must be as they were.
            batch_size: The DataLoader's batch size.

        Raises:
            ValueError: A number is negative, or `batches_done` is given without `batch_size`.
        """
        if checks.integer("batches_done", batches_done, 0) and batch_size is None:
            raise ValueError("batches_done needs the DataLoader's batch_size")
        self._planned.shared.set_epoch(epoch, batches_done, checks.integer("batch_size", batch_size or 1, 1))

    @property
    def bad_videos(self) -> dict[str, str]:
        """The name and the error of each video that was skipped or replaced so far, here or in a worker."""
        return self._planned.plan.opener.videos.by_name(self._planned.plan.bad | self._planned.shared.bad())

    def __iter__(self) -> Iterator[dict[str, Any]]:
        info, shared = torch.utils.data.get_worker_info(), self._planned.shared
        worker, workers = (0, 1) if info is None else (info.id, info.num_workers)
        repeat = shared.begin_pass()
        batches_done = shared["batches_done"] if repeat == 0 else 0
        # A DataLoader always asks its first worker first, so that one takes the part of the worker that is due.
        worker = (worker + batches_done) % workers
        done = shard_size(batches_done, worker, workers) * shared["batch_size"]
        epoch = draw_id(shared["epoch"], repeat, trainer_steps=shared.trainer_steps())
        return self._planned.read(self._planned.reading, epoch, worker, workers, done)

    def __getstate__(self) -> dict[str, Any]:
        items, cache, shared = self._planned, self._planned.reading.cache, self._planned.shared
        shared.trainer_steps()  # a spawned worker could not find the trainer
        reading = self._arguments | {"cache": portable(cache), "seed": items.reading.seed}
        own = {"labels": items.labels, "pad": items.pad, "reading": reading, "has_drawn_seed": items.has_drawn_seed}
        ranks = {"given_ranks": shared.given_ranks, "ranks": shared.ranks()}
        attributes = {name: value for name, value in vars(self).items() if name not in _OWN_ATTRIBUTES}
        return {"version": 2, "plan": self._plan, **own, **ranks, "shared": shared.memory, "attributes": attributes}

    def __setstate__(self, state: dict[str, Any]) -> None:
        restore = SharedState.from_format_1 if checks.version("this stream", state, 2) == 1 else SharedState
        plan, ranks = state_of(state["plan"]), {"given_ranks": state["given_ranks"], "pickled_ranks": state["ranks"]}
        shared = restore(len(plan.opener.videos), 0, state["shared"], **ranks)
        reading, has_drawn_seed = Reading.checked(state["reading"]), state.get("has_drawn_seed", False)
        self._planned = PlanItems(plan, state["labels"], state["pad"], reading, has_drawn_seed, shared)
        self._plan, self._arguments = state["plan"], state["reading"]
        vars(self).update(state["attributes"])


def items_of(stream: PlannedStream) -> PlanItems:
    return stream._planned  # noqa: SLF001
