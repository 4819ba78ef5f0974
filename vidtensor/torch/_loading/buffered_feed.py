"""A ClipDataset in a ClipLoader with a shuffle buffer: the order of a pass, and the starting of its batches.

Note: several clips from one pass.

The videos are shuffled, their items are laid end to end, and each rank takes one stretch of those. An item's *place* is
its number in that stretch. The places go through a shuffle buffer as integers alone, so the order in which they leave
is known before anything is read. It depends neither on the threads nor on which videos turn out to be bad.

A *run* is the neighbouring places of one video. It is read, in one pass, only when the first batch that needs any of it
is started. So the first batch does not wait for the buffer to fill, and resuming reads nothing that has left.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vidtensor._base import Purpose
from vidtensor.data._plan import lazy_permutation, occurrences, permutation
from vidtensor.data._plan.order import buffered, shard_start
from vidtensor.torch._batch import Batch
from vidtensor.torch._loading.clip_feed import ClipFeed, Requests
from vidtensor.torch._loading.feed import Pending, Position, Ready, Settings, Workers
from vidtensor.torch._loading.orders import MOST_EARLIER, OwnOrder, Step
from vidtensor.torch._loading.runs import Run, Seat, clip_bytes
from vidtensor.torch._shared import draw_id
from vidtensor.torch.dataset import ClipDataset, clips_of

Numbers = NDArray[np.int64]
# Gives the index at each spot of the whole order, and how many of its video's come just before it.
Entering = Callable[[Numbers], tuple[Numbers, Numbers]]
_ROW_BITS = 40


class BufferedFeed(ClipFeed):
    def __init__(self, dataset: object, batch_size: int | None, settings: Settings, *samplers: Any) -> None:
        if any(sampler is not None for sampler in samplers):
            raise ValueError("a shuffle buffer chooses the order itself, so it cannot follow a sampler")
        if not settings.shuffle:
            raise ValueError("a shuffle buffer puts the items in a random order, so it needs shuffle=True")
        super().__init__(dataset, batch_size, settings)
        if self._has_own_getitem:
            raise ValueError("a shuffle buffer reads a video's clips together, and would bypass your own __getitem__")
        if self._first.recipe.buckets:
            raise ValueError("a shuffle buffer would mix the buckets within a batch: leave one of the two out")
        self._per_video = max(clips.per_video for clips in self._all)

    def _largest_clip(self) -> float:
        """Returns the most bytes that a clip may have to wait in the buffer."""
        return math.inf if self._settings.shuffle_buffer_bytes is None else max(map(clip_bytes, self._all))

    def _capacity(self) -> int:
        """Returns how many clips may wait."""
        count, most_bytes = self._settings.buffer
        if most_bytes is None:
            return count
        fitting = max(most_bytes // int(self._largest_clip()), 1)
        return min(fitting, count or fitting)

    def identity(self) -> dict[str, Any]:
        return super().identity() | {
            "clips_per_video": self._per_video,
            "clips that the buffer holds": self._capacity(),
        }

    @contextmanager
    def start(self, position: Position, workers: Workers) -> Iterator[Iterator[Pending]]:
        """The threads that gather batches mostly wait for runs, and so are not those that read them."""
        threads = workers.threads
        with self._one_pass(position), workers.pool(threads) as gathering, workers.pool(threads) as reading:
            yield self._batches(position, workers, reading, gathering)

    def _rows_of(self, dataset: ClipDataset) -> Numbers:
        clips = clips_of(dataset)
        return (self._all.index(clips) << _ROW_BITS) + np.arange(len(dataset)) // clips.per_video

    def _entering(self, position: Position) -> Entering:
        """Only a whole dataset has the same number of items of every video, which makes a list of them needless."""
        entropy, per_video = (self._order_seed(), draw_id(position.epoch, position.repeat)), self._per_video
        if not self._is_wrapped and len(self._members) == len(self._first):
            shuffled = lazy_permutation(len(self._members) // per_video, *entropy)
            return lambda spots: (
                shuffled[spots // per_video].astype(np.int64) * per_video + spots % per_video,
                spots % per_video,
            )
        rows, row_of_index = np.unique(self._members.gather(self._rows_of), return_inverse=True)
        order = np.argsort(permutation(len(rows), *entropy).argsort()[row_of_index], kind="stable")
        before = occurrences(row_of_index[order])
        return lambda spots: (order[spots], before[spots])

    def _leaving(self, position: Position, count: int, longest_run: int) -> Iterator[int]:
        """Yields the places in the order that they leave. Room is kept for a run of which only part has entered."""
        entropy = [self._order_seed(), draw_id(position.epoch, position.repeat), Purpose.BUFFER, self.ranks[0]]
        return buffered(itertools.repeat(0, count), self._capacity() - longest_run + 1, math.inf, entropy)

    def _batches(
        self, position: Position, workers: Workers, reading: ThreadPoolExecutor, gathering: ThreadPoolExecutor
    ) -> Iterator[Pending]:
        assert isinstance(self._order, OwnOrder)
        share, entering, total = self._order.share(position.kept), self._entering(position), len(self._members)
        first = shard_start(total, *self.ranks) if self._settings.pad is False else self.ranks[0] * share.samples
        longest_run, largest_clip = min(self._per_video, math.ceil(self._capacity() / 2)), self._largest_clip()
        leaving, has_left = self._leaving(position, share.samples, longest_run), np.zeros(share.samples, bool)
        if 0 < position.batches_done < share.batches:
            has_left[np.fromiter(itertools.islice(leaving, share.batch(position.batches_done).start), np.int64)] = True
        seats: dict[int, Seat] = {}  # of the places that have been read or are being read, until they leave

        def before(place: int) -> list[int]:
            return list(entering((first + np.arange(max(place - MOST_EARLIER, 0), place)) % total)[0].tolist())

        def requests_for(places: Numbers, batch: Batch) -> Requests:
            rounds, spots = np.divmod(first + places, total)  # later rounds are padding
            step = Step(entering(spots)[0].tolist(), rounds.tolist(), partial(before, int(places.min())))
            return self._requests(step, position, workers, batch)

        def new_run(place: int) -> Run:
            near = np.arange(max(place - longest_run + 1, 0), min(place + longest_run + 1, share.samples))
            edges = near[(entering((first + near) % total)[1] % longest_run == 0) | (near == 0)]
            places = np.arange(edges[edges <= place][-1], min(edges[edges > place], default=share.samples))
            [(dataset, request)] = requests_for(places, Batch(0, workers.allocate))
            wanted = np.flatnonzero(~has_left[places]).tolist()
            run = Run(clips_of(dataset), request, workers.spec, wanted, largest_clip, reading)
            seats.update({int(places[number]): Seat(run, number) for number in wanted})
            return run

        for span in map(share.batch, range(position.batches_done, share.batches)):
            places = list(itertools.islice(leaving, span.stop - span.start))
            requests = requests_for(np.array(places), batch := Batch(len(places), workers.allocate))
            runs = [new_run(place) for place in places if place not in seats]
            taken = [seats.pop(place) for place in places]
            for at, (run, number) in enumerate(taken):
                run.direct(number, batch, at)
            for run in runs:
                run.start()
            # A batch that starts no run still counts, or the loader would start all such batches at once.
            yield Pending(max(len(runs), 1), gathering.submit(self._gather, taken, requests, reading).result)

    def _gather(self, seats: list[Seat], requests: Requests, reading: ThreadPoolExecutor) -> Ready:
        items = [item for run, number in seats if (item := run.take(number)) is not None]
        return self._unless_empty(items, requests, reading)
