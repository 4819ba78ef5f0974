"""A read plan as an iterable data set."""

from collections.abc import Generator, Iterator
from contextlib import closing
from typing import Any

import torch

from vidtensor import _checks
from vidtensor.data import ReadPlan, Sample
from vidtensor.data._order import shard_size
from vidtensor.data._reader import as_cache
from vidtensor.torch import _batch
from vidtensor.torch._shared import Shared, draw_seed, turn


class PlannedStream(torch.utils.data.IterableDataset[dict[str, Any]]):
    """A plan's samples, shared out over ranks and their workers. Each worker has a shuffle buffer of its own.

    Each pass has a new order. The random transforms follow from `seed`, by default drawn from torch's generator.

    An item is a dict of "video", "label" if there are labels (one per request), "index" (the request's),
    "frame_indices" and "geometry", and "is_substitute" if the plan skips or replaces bad videos.

    With `pad=True`, every rank gets equally many items from each worker, and so equally many batches: for that, fewer
    than `world_size` requests come twice, and one that fails is replaced rather than skipped. That is the default,
    but for `order="sequential"`, as evaluation wants neither. The other arguments are those of `ReadPlan.iterate`.
    """

    def __init__(
        self,
        plan: ReadPlan,
        labels: Any = None,
        *,
        shuffle_buffer: int | None = None,
        shuffle_buffer_bytes: int | None = None,
        order: str = "grouped",
        max_open: int = 4,
        cache: Any = None,
        rank: int | None = None,
        world_size: int | None = None,
        pad: bool | None = None,
        seed: int | None = None,
        **output_options: Any,
    ) -> None:
        if not isinstance(plan, ReadPlan):
            raise TypeError(f"plan must be a vidtensor.data.ReadPlan, not {type(plan).__name__}")
        for name in output_options.keys() & {"epoch", "shard", "num_shards"}:
            raise TypeError(f"unexpected keyword argument {name!r}")
        _batch.check_labels(labels, len(plan._requests), "requests")
        self._plan, self._labels, self._pad = plan, labels, None if pad is None else bool(pad)
        self._has_drawn_seed = seed is None
        self._reading: dict[str, Any] = _batch.torch_options(output_options) | {
            "shuffle_buffer": shuffle_buffer,
            "shuffle_buffer_bytes": shuffle_buffer_bytes,
            "order": order,
            "max_open": max_open,
            "cache": as_cache(cache),
            "seed": draw_seed() if seed is None else seed,
        }
        self._shared = Shared(len(plan._opener.videos), given_ranks=(rank, world_size))
        rank, world_size = self._ranks()
        plan._iterate_aside(
            shard=rank, num_shards=world_size, **self._reading
        )  # checks the arguments, and reads nothing

    def _ranks(self) -> tuple[int, int]:
        return self._shared.ranks()

    def _pads(self, is_of_format_1: bool = False) -> bool:
        """A pass that a state of format 1 resumes was padded in any order."""
        return is_of_format_1 or self._reading["order"] != "sequential" if self._pad is None else self._pad

    def _count(self, is_of_format_1: bool = False) -> int:
        rank, world_size = self._ranks()
        return shard_size(len(self._plan), 0 if self._pads(is_of_format_1) else rank, world_size)

    def __len__(self) -> int:
        """The samples of this rank."""
        return self._count()

    def set_epoch(self, epoch: int, *, batches_done: int = 0, batch_size: int | None = None) -> None:
        """Makes the next pass that epoch's, whatever was read before. Training does not need it.

        To resume within an epoch, say how many batches the DataLoader gave, and keep its size and workers as they were.
        """
        if _checks.integer("batches_done", batches_done, 0) and batch_size is None:
            raise ValueError("batches_done needs the DataLoader's batch_size")
        self._shared.set_epoch(epoch, batches_done, _checks.integer("batch_size", batch_size or 1, 1))

    @property
    def bad_videos(self) -> dict[str, str]:
        """The name and the error of each video that was skipped or replaced so far, here or in a worker."""
        return self._plan._opener.videos.by_name(self._plan._bad | self._shared.bad())

    def __iter__(self) -> Iterator[dict[str, Any]]:
        info, shared = torch.utils.data.get_worker_info(), self._shared
        worker, workers = (0, 1) if info is None else (info.id, info.num_workers)
        if info is None:
            shared.note_pass(repeat := shared["passes"])
        else:
            repeat = shared.join_pass(workers, info.seed - info.id)
        batches_done = shared["batches_done"] if repeat == 0 else 0
        # A DataLoader asks its workers in turn, beginning with the first, which so takes the part of the one due.
        worker = (worker + batches_done) % workers
        done = shard_size(batches_done, worker, workers) * shared["batch_size"]
        epoch = turn(shared["epoch"], repeat, trainer_steps=shared.trainer_steps())
        return self._items(epoch, worker, workers, done)

    def _items(
        self, epoch: int, worker: int, workers: int, done: int, is_of_format_1: bool = False, **reading: Any
    ) -> Generator[dict[str, Any], None, None]:
        rank, world_size = self._ranks()
        # Numbered so, the shards of one worker on all ranks are neighbours, and only one worker's differ in size.
        first, num_shards = worker * world_size, workers * world_size
        samples = self._plan._iterate_aside(
            epoch=epoch, shard=first + rank, num_shards=num_shards, **self._reading | reading
        )
        samples._position, samples._epoch.note_bad = done, self._shared.note_bad
        if is_of_format_1:
            samples._epoch.measure_uncropped()
        evens_out = self._pads(is_of_format_1) and world_size > 1
        if evens_out and samples._epoch.on_bad_video == "skip":
            samples._epoch.on_bad_video = "replace"
        with closing(samples):
            yield from map(self._item, samples)
        if evens_out and done <= len(samples) < shard_size(len(self._plan), first, num_shards):
            yield self._item(samples._epoch.extra())

    def _item(self, sample: Sample) -> dict[str, Any]:
        is_substitute = None if self._plan._on_bad_video == "raise" else sample.is_substitute
        return _batch.fields(sample.data, self._labels, sample.request, sample.indices, sample.geometry, is_substitute)

    def __getstate__(self) -> dict[str, Any]:
        own = {name.removeprefix("_"): getattr(self, name) for name in _PICKLED}
        attributes = {name: value for name, value in vars(self).items() if name not in _OWN_ATTRIBUTES}
        self._shared.trainer_steps()  # a spawned worker could not find the trainer
        ranks = {"given_ranks": self._shared.given_ranks, "ranks": self._ranks()}
        return {"version": 2, **own, **ranks, "shared": self._shared.memory, "attributes": attributes}

    def __setstate__(self, state: dict[str, Any]) -> None:
        version = _checks.version("this stream", state, 2)
        state = {"has_drawn_seed": False} | state
        vars(self).update({name: state[name.removeprefix("_")] for name in _PICKLED}, **state["attributes"])
        ranks = {"given_ranks": state["given_ranks"], "pickled_ranks": state["ranks"]}
        restore = Shared.from_format_1 if version == 1 else Shared
        self._shared = restore(len(self._plan._opener.videos), 0, state["shared"], **ranks)


_PICKLED = ("_plan", "_labels", "_pad", "_reading", "_has_drawn_seed")
_OWN_ATTRIBUTES = (*_PICKLED, "_shared")
