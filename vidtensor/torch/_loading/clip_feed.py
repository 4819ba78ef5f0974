"""A ClipDataset in a ClipLoader: the order of a pass, and the starting of its batches on threads."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vidtensor._base import checks
from vidtensor.data._plan import permutation, shard_size
from vidtensor.torch._batch import Batch
from vidtensor.torch._clips import BatchRequest, LoaderContext, in_order
from vidtensor.torch._loading.feed import Pending, Position, Settings, Workers
from vidtensor.torch._ranks import Share, rank_and_world_size
from vidtensor.torch._shared import draw_id
from vidtensor.torch.dataset import ClipDataset, clips_of, has_own_getitem


class ClipFeed:
    def __init__(self, dataset: ClipDataset, batch_size: int, settings: Settings) -> None:
        self._dataset, self._clips, self._batch_size, self._settings = dataset, clips_of(dataset), batch_size, settings
        self.shared, self.spec = self._clips.shared, self._clips.spec
        self.ranks = rank_and_world_size(settings.rank, settings.world_size)
        self._must_stay_in_step = self.ranks[1] > 1 and settings.pad is not False  # so no batch may be left out
        if settings.device is not None and has_own_getitem(dataset):
            raise ValueError("this dataset's own __getitem__ decides the device: give device to the dataset")

    def share(self, kept: Mapping[str, Any]) -> Share:
        settings, (rank, world_size) = self._settings, self.ranks
        batching = self._batch_size, settings.drop_last
        total, pads = kept.get("clips", len(self._dataset)), settings.pad is not False
        if settings.pad is None and not settings.shuffle and "is_of_format_1" not in kept:
            if share := Share.even_without_repeats(total, rank, world_size, *batching):
                return share
            pads = self._clips.is_random  # regular clips would be mere copies
        return Share.of(shard_size(total, 0 if pads else rank, world_size), *batching)

    def passes(self) -> int:
        return self._clips.next_passes.get(self.ranks, 0)

    def _order_seed(self) -> int:
        """Ranks that were seeded apart have drawn different seeds, and must still share one order."""
        if self._settings.order_seed is not None:
            return self._settings.order_seed
        return 0 if self._clips.has_drawn_seed and self.ranks[1] > 1 else self._clips.seed

    def identity(self) -> dict[str, Any]:
        seeds = {"seed": self._clips.seed, "order_seed": self._order_seed()}
        return seeds | {
            "clips": len(self._dataset),
            "shuffle": self._settings.shuffle,
            **self._settings.buffer._asdict(),
        }

    def left_to_a_state(self, is_of_format_1: bool) -> set[str]:
        may_lack_videos = is_of_format_1 and self._clips.on_bad_video == "skip"
        is_open = {"order_seed": True, "seed": self._clips.has_drawn_seed, "clips": may_lack_videos}
        return {name for name in is_open if is_open[name]}

    def adopt(self, state: Mapping[str, Any]) -> Settings:
        self._clips.seed = checks.integer("the state's seed", state.get("seed"), 0)
        order_seed = checks.integer("the state's order_seed", state.get("order_seed", state["seed"]), 0)
        return self._settings._replace(order_seed=order_seed)

    @contextmanager
    def start(self, position: Position, workers: Workers) -> Iterator[Iterator[Pending]]:
        self._clips.next_passes[self.ranks] = position.repeat + 1
        start = self._start_own_items if has_own_getitem(self._dataset) else self._start_batch
        with closing(self._clips.open_videos), workers.pool(workers.threads) as pool:
            yield (start(request, pool) for request in self._requests(position, workers))

    def _requests(self, position: Position, workers: Workers) -> Iterator[BatchRequest]:
        order, share, (rank, world_size) = np.arange(len(self._dataset)), self.share(position.kept), self.ranks
        if "clips" in position.kept:
            order = np.array(self._clips.items_of_videos_that_open())
            checks.same_state(position.kept, {"clips": len(order)})
        if self._settings.shuffle:
            order = order[permutation(len(order), self._order_seed(), draw_id(position.epoch, position.repeat))]
        places, reads = np.arange(share.samples) * world_size + rank, self.shared.item_reads()
        own = order.take(places, mode="wrap")
        # An item that comes again to pad a rank is drawn anew, though it was not in format 1.
        rounds = np.zeros_like(places) if "is_of_format_1" in position.kept else places // max(len(order), 1)
        for number in range(position.batches_done, share.batches):
            span = share.batch(number)
            items = own[span].tolist()
            draws = self._draw_ids(position, items, rounds[span].tolist(), reads)
            yield BatchRequest(items, draws, own[: span.start].data, workers.spec, Batch(len(items), workers.allocate))

    @staticmethod
    def _draw_ids(position: Position, items: list[int], rounds: list[int], reads: NDArray[np.int32]) -> list[int]:
        draws = []
        for item, variant in zip(items, rounds, strict=True):
            reads_before = int(reads[item]) if item < len(reads) else 0  # a subclass may have more items
            draws.append(draw_id(position.epoch, position.repeat + reads_before, variant))
        return draws

    def _start_batch(self, request: BatchRequest, pool: ThreadPoolExecutor) -> Pending:
        tasks = self._clips.tasks(request)
        results = pool.map(partial(self._clips.read, request=request), tasks)

        def wait() -> list[Any]:
            items = in_order(list(results))
            if items or not self._must_stay_in_step:
                return items
            return [pool.submit(self._clips.substitute, 0, request).result()]

        return Pending(len(tasks), wait)

    def _start_own_items(self, request: BatchRequest, pool: ThreadPoolExecutor) -> Pending:
        def read(at: int, may_skip: bool = True) -> list[Any]:
            index, earlier = request.items[at], [*request.earlier[-len(request.items) :], *request.items]
            context = LoaderContext(may_skip, index, request.draw_ids[at], earlier)
            return self._clips.read_through(self._dataset.__getitem__, index, context)

        results = pool.map(read, range(len(request.items)))

        def wait() -> list[Any]:
            items = [item for result in results for item in result]
            return items if items or not self._must_stay_in_step else pool.submit(read, 0, may_skip=False).result()

        return Pending(len(request.items), wait)
