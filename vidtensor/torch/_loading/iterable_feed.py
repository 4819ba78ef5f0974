"""An IterableClipDataset in a ClipLoader: one thread reads its stream, and the others decode."""

import itertools
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import Any

from vidtensor._base import check_not_stopped, checks
from vidtensor.torch._batch import Batch
from vidtensor.torch._clips import Substitutes, Ticket
from vidtensor.torch._loading.feed import Pending, Position, Settings, Workers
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
            raise ValueError("an IterableClipDataset is divided among ranks as a stream: give it rank and world_size")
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
        substitutes, open_videos = Substitutes(self._streamed, workers.spec.device), self._streamed.recipe.open_videos
        with closing(open_videos), workers.pool(1) as reading, workers.pool(workers.threads) as decoding:
            batches = self._batches_of_tickets(position, reading)
            yield (self._start_batch(tickets, workers, decoding, substitutes) for tickets in batches)
        if not position.batches_done:
            substitutes.check_any_was_read()

    def _batches_of_tickets(self, position: Position, reading: ThreadPoolExecutor) -> Iterator[dict[int, Ticket]]:
        """The stream is read one batch ahead. A resumed pass reads its earlier samples again, but decodes none."""
        tickets = self._streamed.tickets(draw_id(position.epoch, position.repeat))

        def take(skipped: int) -> dict[int, Ticket]:
            for _ in itertools.islice(tickets, skipped):
                check_not_stopped()
            return dict(enumerate(itertools.islice(tickets, self._batch_size)))

        least, following = (
            self._batch_size if self._settings.drop_last else 1,
            reading.submit(take, position.batches_done * self._batch_size),
        )
        while len(batch := following.result()) >= least:
            following = reading.submit(take, 0)
            yield batch

    def _start_batch(
        self, tickets: dict[int, Ticket], workers: Workers, pool: ThreadPoolExecutor, substitutes: Substitutes
    ) -> Pending:
        batch, by_sample = (
            Batch(len(tickets), workers.allocate),
            itertools.groupby(tickets.items(), lambda it: it[1].number),
        )
        futures = [
            pool.submit(self._streamed.read_and_finish, dict(own), batch, workers.spec.device) for _, own in by_sample
        ]

        def wait() -> list[Any]:
            items = {at: item for future in futures for at, item in future.result().items()}
            if len(items) == len(tickets):
                return substitutes.completed(tickets, items, batch)
            return pool.submit(substitutes.completed, tickets, items, batch).result()  # it may decode

        return Pending(len(futures), wait)
