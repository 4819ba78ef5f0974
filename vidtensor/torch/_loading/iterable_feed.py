"""An IterableClipDataset in a ClipLoader: one thread reads its stream, and the others decode."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import Any

from vidtensor._base import check_not_stopped, checks
from vidtensor.torch._batch import Batch
from vidtensor.torch._clips import Ticket, in_order
from vidtensor.torch._loading.feed import Pending, Position, Ready, Settings, Workers
from vidtensor.torch._ranks import Share
from vidtensor.torch._shared import draw_id
from vidtensor.torch.iterable import IterableClipDataset, streamed_of


class IterableFeed:
    def __init__(self, dataset: IterableClipDataset, batch_size: int, settings: Settings) -> None:
        if settings.shuffle or any(settings.buffer):
            raise ValueError(
                "an IterableClipDataset keeps the order of its samples: shuffle those, before they are decoded"
            )
        if (settings.rank, settings.world_size, settings.pad) != (None, None, None):
            raise ValueError("an IterableClipDataset is divided among ranks as a stream, and not by its loader")
        if type(dataset).__iter__ is not IterableClipDataset.__iter__:
            raise TypeError("ClipLoader would bypass this dataset's own __iter__: use a DataLoader")
        self._dataset, self._streamed = dataset, streamed_of(dataset)
        self._batch_size, self._settings = batch_size, settings
        self.shared, self.spec, self.ranks = (
            self._streamed.shared,
            self._streamed.recipe.spec,
            self._streamed.shared.ranks(),
        )

    def count(self, kept: dict[str, Any]) -> int:
        return Share.of(self._streamed.count(), self._batch_size, self._settings.drop_last).batches

    def passes(self) -> int:
        return self.shared["passes"]

    def set_epoch(self, epoch: int) -> None:
        self._dataset.set_epoch(epoch)

    def bad_videos(self) -> dict[str, str]:
        return self._dataset.bad_videos

    def identity(self) -> dict[str, Any]:
        recipe = self._streamed.recipe
        return {"seed": recipe.seed, "ordering": "stream", "clips_per_video": recipe.placing.per_video}

    def left_to_a_state(self, is_of_format_1: bool) -> set[str]:
        return {"seed"} if self._streamed.recipe.has_drawn_seed else set()

    def adopt(self, state: Mapping[str, Any]) -> Settings:
        self._streamed.recipe.seed = checks.integer("the state's seed", state.get("seed"), 0)
        return self._settings

    @contextmanager
    def start(self, position: Position, workers: Workers) -> Iterator[Iterator[Pending]]:
        """Only the reading thread waits for the stream, so one that stalls holds back no batch that is ready."""
        recipe, self._checksum = self._streamed.recipe, 0
        self._tickets = self._streamed.tickets(draw_id(position.epoch, position.repeat))
        task_count = math.ceil(self._batch_size / recipe.placing.per_video)
        with closing(recipe.open_videos), workers.pool(workers.threads) as decoding, workers.pool(1) as reading:

            def start_next() -> Pending:
                started = reading.submit(self._start_batch, workers, decoding)
                return Pending(task_count, lambda: started.result()())

            reading.submit(self._skip, position).result()
            yield iter(start_next, None)

    def _take(self) -> dict[int, Ticket]:
        check_not_stopped()
        tickets = dict(enumerate(itertools.islice(self._tickets, self._batch_size)))
        for ticket in tickets.values():
            self._checksum = self._streamed.checksum_with(ticket, self._checksum)
        return tickets

    def _skip(self, position: Position) -> None:
        """A resumed pass reads its earlier samples again, but decodes none."""
        for _ in range(position.batches_done):
            self._take()
        position.check_order(self.ranks[0], self._checksum, "stream", "let its order depend on the epoch alone")

    def _start_batch(self, workers: Workers, pool: ThreadPoolExecutor) -> Callable[[], Ready | None]:
        """Returns the wait for the batch."""
        tickets = self._take()
        if len(tickets) < (self._batch_size if self._settings.drop_last else 1):
            return lambda: None
        batch, kept = Batch(len(tickets), workers.allocate), {"checksum": [self.ranks[0], self._checksum]}
        futures = [
            pool.submit(self._streamed.read, dict(own), batch, workers.spec.device)
            for _, own in itertools.groupby(tickets.items(), lambda placed: placed[1].number)
        ]
        return lambda: Ready(in_order([future.result() for future in futures]), kept)
