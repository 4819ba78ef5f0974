"""One pass of a ClipLoader: its order, and the starting of its batches on threads."""

import copy
import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from vidtensor._options import Options
from vidtensor.torch import _batch
from vidtensor.torch._batch import Batch, Item
from vidtensor.torch._clips import Asked, Relay, in_order
from vidtensor.torch._position import Position
from vidtensor.torch._ranks import Share
from vidtensor.torch._shared import turn
from vidtensor.torch.dataset import ClipDataset


class Pending(NamedTuple):
    """A batch under way."""

    task_count: int
    wait: Callable[[], list[Any]]


class ClipPass:
    """`order` is of all ranks together. With `stays_in_step`, a batch is never left empty."""

    def __init__(
        self,
        dataset: ClipDataset,
        options: Options,
        position: Position,
        order: NDArray[Any],
        ranks: tuple[int, int],
        share: Share,
        stays_in_step: bool,
    ) -> None:
        self._dataset, self._clips, self._share, self._stays_in_step = (
            dataset,
            copy.copy(dataset._clips),
            share,
            stays_in_step,
        )
        self._clips.options, self._position = options, position
        self._places = np.arange(share.samples) * ranks[1] + ranks[0]
        self._order, self._total = order.take(self._places, mode="wrap"), len(order)
        self._reads_before = self._clips.shared.item_reads()

    def _asked(self, span: range) -> Asked:
        """An item that comes again, to pad a rank, is drawn anew."""
        items, position = self._order[span.start : span.stop].tolist(), self._position
        rounds = self._places[span.start : span.stop] // self._total * ("is_of_format_1" not in position.kept)
        # A subclass may have more items than the data set under it.
        reads = (int(self._reads_before[item]) if item < len(self._reads_before) else 0 for item in items)
        turns = [
            turn(position.epoch, position.repeat + count, twin)
            for count, twin in zip(reads, rounds.tolist(), strict=True)
        ]
        return Asked(items, turns, self._order[: span.start].data)

    def start_batches(self, pool: ThreadPoolExecutor, allocate: _batch.Allocator) -> Iterator[Pending]:
        for number in range(self._position.batches_done, self._share.batches):
            asked = self._asked(self._share.batch(number))
            yield (
                self._start_own_items(asked, pool)
                if self._dataset._has_own_items()
                else self._start(asked, pool, allocate)
            )

    def _start(self, asked: Asked, pool: ThreadPoolExecutor, allocate: _batch.Allocator) -> Pending:
        clips, batch = self._clips, Batch(len(asked.items), allocate)
        tasks = clips.tasks(asked)
        results = pool.map(partial(clips.read, asked=asked, batch=batch), tasks)

        def wait() -> list[Any]:
            items = in_order(list(results))
            if items or not self._stays_in_step:
                return items
            return in_order([pool.submit(clips.substitute, 0, asked=asked, batch=batch).result()])

        return Pending(len(tasks), wait)

    def _start_own_items(self, asked: Asked, pool: ThreadPoolExecutor) -> Pending:
        def read(at: int, may_skip: bool = True) -> list[Any]:
            index = asked.items[at]
            relay = Relay(may_skip, index, asked.turns[at], [*asked.earlier[-len(asked.items) :], *asked.items])
            return self._clips.read_through(self._dataset.__getitem__, index, relay)

        results = pool.map(read, range(len(asked.items)))

        def wait() -> list[Any]:
            items = [item for result in results for item in result]
            return items if items or not self._stays_in_step else pool.submit(read, 0, may_skip=False).result()

        return Pending(len(asked.items), wait)


def start_gathering(
    items: Iterator[Any], batches: int, batch_size: int, pool: ThreadPoolExecutor, allocate: _batch.Allocator
) -> Iterator[Pending]:
    """For a stream, on a pool of one thread."""
    for _ in range(batches):
        yield Pending(1, pool.submit(_gather, items, batch_size, allocate).result)


def _gather(items: Iterator[dict[str, Any]], size: int, allocate: _batch.Allocator) -> list[Any]:
    """A stream's samples wait in its shuffle buffer, so they are copied once."""
    taken = list(itertools.islice(items, size))
    batch = Batch(len(taken), allocate)
    for position, item in enumerate(taken):
        video = item["video"]
        slot = batch.slot(position, tuple(video.shape), str(video.dtype).removeprefix("torch."))
        if slot.is_cuda:
            slot.copy_(video)
        else:  # NumPy copies on this thread, where torch would wake its pool
            np.copyto(slot.view(torch.uint8).numpy(), video.view(torch.uint8).numpy())
        item["video"] = slot
    return [Item(item, batch) for item in taken]
