"""A ClipDataset in a ClipLoader with a shuffle buffer: the order of a pass, and the starting of its batches.

Note: several clips from one pass.

The videos are shuffled, their items are laid end to end, and each rank takes one stretch of those. An item's *place* is
its number in that stretch. The places go through a shuffle buffer as integers alone, so the order in which they leave
is known before anything is read. It depends neither on the threads nor on which videos turn out to be bad.

A *run* is the neighbouring places of one video. It is read, in one pass, only when the first batch that needs any of it
is started. So the first batch does not wait for the buffer to fill, and resuming reads nothing that has left.
"""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vidtensor._base import Purpose
from vidtensor.data._plan import permutation
from vidtensor.data._plan.order import buffered, shard_start
from vidtensor.torch._batch import Batch
from vidtensor.torch._clips import BatchRequest
from vidtensor.torch._loading.clip_feed import ClipFeed
from vidtensor.torch._loading.feed import Pending, Position, Settings, Workers
from vidtensor.torch._loading.runs import Run, Seat, clip_bytes
from vidtensor.torch._shared import draw_id
from vidtensor.torch.dataset import ClipDataset, has_own_getitem


class BufferedFeed(ClipFeed):
    def __init__(self, dataset: ClipDataset, batch_size: int, settings: Settings) -> None:
        if not settings.shuffle:
            raise ValueError("a shuffle buffer puts the items in a random order, so it needs shuffle=True")
        if has_own_getitem(dataset):
            raise ValueError("a shuffle buffer reads a video's clips together, and would bypass your own __getitem__")
        super().__init__(dataset, batch_size, settings)
        self._per_video = int(self._clips.arguments["clips_per_video"])

    def _largest_clip(self) -> float:
        """Returns the most bytes that a clip may have to wait in the buffer."""
        return math.inf if self._settings.shuffle_buffer_bytes is None else clip_bytes(self._clips)

    def _capacity(self) -> int:
        """Returns how many clips may wait."""
        count, most_bytes = self._settings.buffer
        if most_bytes is None:
            return count
        fitting = max(most_bytes // clip_bytes(self._clips), 1)
        return min(fitting, count or fitting)

    def identity(self) -> dict[str, Any]:
        return super().identity() | {
            "clips_per_video": self._per_video,
            "clips that the buffer holds": self._capacity(),
        }

    @contextmanager
    def start(self, position: Position, workers: Workers) -> Iterator[Iterator[Pending]]:
        """The threads that gather batches mostly wait for runs, and so are not those that read them."""
        self._clips.next_passes[self.ranks] = position.repeat + 1
        threads = workers.threads
        with closing(self._clips.open_videos), workers.pool(threads) as gathering, workers.pool(threads) as reading:
            yield self._batches(position, workers, reading, gathering)

    def _entering(self, position: Position) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Returns the item at each place, and in which round of the epoch it comes. Later rounds are padding."""
        count, per_video, (rank, world_size) = len(self._dataset), self._per_video, self.ranks
        videos = permutation(math.ceil(count / per_video), self._order_seed(), draw_id(position.epoch, position.repeat))
        order = (videos[:, None].astype(np.int64) * per_video + np.arange(per_video)).ravel()
        samples = self.share(position.kept).samples
        first = shard_start(count, rank, world_size) if self._settings.pad is False else rank * samples
        rounds, spots = np.divmod(np.arange(first, first + samples), max(count, 1))
        return order[order < count][spots], rounds  # a subclass may have fewer items

    def _leaving(self, position: Position, count: int, longest_run: int) -> NDArray[np.int64]:
        """Returns the places in the order that they leave. Room is kept for a run of which only part has entered."""
        entropy = [self._order_seed(), draw_id(position.epoch, position.repeat), Purpose.BUFFER, self.ranks[0]]
        return np.fromiter(buffered([0] * count, self._capacity() - longest_run + 1, math.inf, entropy), np.int64)

    def _batches(
        self, position: Position, workers: Workers, reading: ThreadPoolExecutor, gathering: ThreadPoolExecutor
    ) -> Iterator[Pending]:
        share, (own, rounds), reads = self.share(position.kept), self._entering(position), self.shared.item_reads()
        longest_run, largest_clip = min(self._per_video, math.ceil(self._capacity() / 2)), self._largest_clip()
        leaving = self._leaving(position, len(own), longest_run)
        begins_run = (own % self._per_video % longest_run == 0) | (np.arange(len(own)) == 0)
        run_edges = np.append(np.flatnonzero(begins_run), len(own))
        spans = [share.batch(number) for number in range(position.batches_done, share.batches)]
        is_wanted = np.zeros(len(own), bool)
        for span in spans:
            is_wanted[leaving[span]] = True

        def request_for(places: NDArray[np.int64], batch: Batch) -> BatchRequest:
            draws = self._draw_ids(position, own[places].tolist(), rounds[places].tolist(), reads)
            return BatchRequest(own[places].tolist(), draws, own[: places.min()].data, workers.spec, batch)

        seats: dict[int, Seat] = {}  # of the places that have been read or are being read, until they leave

        def new_run(place: int) -> Run:
            after = int(run_edges.searchsorted(place, "right"))
            places = np.arange(run_edges[after - 1], run_edges[after])
            wanted = np.flatnonzero(is_wanted[places]).tolist()
            run = Run(self._clips, request_for(places, Batch(0, workers.allocate)), wanted, largest_clip, reading)
            seats.update({int(places[number]): Seat(run, number) for number in wanted})
            return run

        for span in spans:
            places = leaving[span]
            request = request_for(places, Batch(len(places), workers.allocate))
            runs = [new_run(place) for place in places.tolist() if place not in seats]
            taken = [seats.pop(place) for place in places.tolist()]
            for at, (run, number) in enumerate(taken):
                run.direct(number, request.batch, at)
            for run in runs:
                run.start()
            # A batch that starts no run still counts, or the loader would start all such batches at once.
            yield Pending(max(len(runs), 1), gathering.submit(self._gather, taken, request, reading).result)

    def _gather(self, seats: list[Seat], request: BatchRequest, reading: ThreadPoolExecutor) -> list[Any]:
        items = [item for run, number in seats if (item := run.take(number)) is not None]
        if items or not self._must_stay_in_step:
            return items
        return [reading.submit(self._clips.substitute, 0, request).result()]
