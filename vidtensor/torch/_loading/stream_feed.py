"""A PlannedStream in a ClipLoader: one thread gathers its items into batches, and the decoder has the others."""

import itertools
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any

from vidtensor.data._plan import Buffer
from vidtensor.torch._batch import Allocator, Batch, Item
from vidtensor.torch._loading.copying import copy_into
from vidtensor.torch._loading.feed import Pending, Position, Ready, Settings, Workers
from vidtensor.torch._ranks import Share
from vidtensor.torch._shared import draw_id
from vidtensor.torch.stream import PlannedStream, items_of


class StreamFeed:
    def __init__(self, stream: PlannedStream, batch_size: int, settings: Settings) -> None:
        if any(settings.buffer):
            raise ValueError("a PlannedStream has a shuffle buffer of its own: give those arguments to it")
        if settings.shuffle or settings.pad is False or (settings.rank, settings.world_size) != (None, None):
            raise ValueError("a PlannedStream decides its own order and ranks: give those arguments to it")
        if type(stream).__iter__ is not PlannedStream.__iter__:
            raise TypeError("ClipLoader would bypass this stream's own __iter__: use a DataLoader")
        self._stream, self._items, self._batch_size, self._settings = stream, items_of(stream), batch_size, settings
        self.shared, self.spec, self.ranks = self._items.shared, self._items.reading.spec, self._items.shared.ranks()

    def count(self, kept: dict[str, Any]) -> int:
        return Share.of(self._items.count("is_of_format_1" in kept), self._batch_size, self._settings.drop_last).batches

    def set_epoch(self, epoch: int) -> None:
        self._stream.set_epoch(epoch)

    def bad_videos(self) -> dict[str, str]:
        return self._stream.bad_videos

    def passes(self) -> int:
        return self.shared["passes"]

    def identity(self) -> dict[str, Any]:
        plan, reading = self._items.plan, self._items.reading
        order = {"seed": plan.seed, "requests": len(plan), "order": reading.order, **reading.buffer._asdict()}
        return order | {"transform_seed": reading.seed}

    def left_to_a_state(self, is_of_format_1: bool) -> set[str]:
        return {"transform_seed", *(Buffer._fields if self._items.reading.has_default_buffer else ())}

    def adopt(self, state: Mapping[str, Any]) -> Settings:
        if self._items.has_drawn_seed:
            self._items.reading = self._items.reading._replace(seed=state.get("transform_seed"))
        return self._settings

    @contextmanager
    def start(self, position: Position, workers: Workers) -> Iterator[Iterator[Pending]]:
        reading, done = self._items.reading, position.batches_done
        buffer = Buffer.checked(reading.buffer._asdict() | position.kept, reading.order)
        reading = reading._replace(buffer=buffer, threads=workers.threads, spec=workers.spec)
        epoch, is_of_format_1 = draw_id(position.epoch, position.repeat), "is_of_format_1" in position.kept
        items = self._items.read(reading, epoch, 0, 1, done * self._batch_size, is_of_format_1)
        with closing(items), workers.pool(1) as pool:
            numbers = range(done, self.count(position.kept))
            yield (Pending(workers.threads, pool.submit(self._gather, items, workers.allocate).result) for _ in numbers)
        self.shared.tally.check_any_was_read()

    def _gather(self, items: Iterator[dict[str, Any]], allocate: Allocator) -> Ready:
        """A stream's samples wait in its shuffle buffer, so they are copied once."""
        taken = list(itertools.islice(items, self._batch_size))
        if self._settings.drop_last and len(taken) < self._batch_size:  # skipped samples make a stream end early
            return Ready([])
        batch = Batch(len(taken), allocate)
        for position, item in enumerate(taken):
            item["video"] = copy_into(batch, position, item["video"])
        return Ready([Item(item, batch) for item in taken])
