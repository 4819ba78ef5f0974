"""ClipDatasets in a ClipLoader: choosing the order of a pass, and starting its batches on threads."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vidtensor._base import checks
from vidtensor.data._plan import LONGEST_SORTED_ORDER
from vidtensor.data._videos import MOST_SUBSTITUTES
from vidtensor.torch._batch import Batch
from vidtensor.torch._clips import BatchRequest, Clips, LoaderContext, in_order
from vidtensor.torch._loading.feed import Pending, Position, Ready, Settings, Workers
from vidtensor.torch._loading.members import members_of
from vidtensor.torch._loading.orders import Order, OrderOfBuckets, OwnOrder, SamplersOrder, Step
from vidtensor.torch._ranks import Batching, rank_and_world_size
from vidtensor.torch._shared import draw_id
from vidtensor.torch.dataset import ClipDataset, clips_of, has_own_getitem

_COPY_SHIFT = 128  # in a variant, above what the loader and a subclass's reads put there
Requests = list[tuple[ClipDataset, BatchRequest]]  # one for each dataset that has a part in a batch


class ClipFeed:
    """The first of its datasets keeps the epoch and the seed of the order."""

    def __init__(
        self,
        dataset: object,
        batch_size: int | None,
        settings: Settings,
        sampler: Any = None,
        batch_sampler: Any = None,
    ) -> None:
        self._members, self._settings = members_of(dataset), settings
        self._all = [clips_of(dataset) for dataset in self._members.datasets]
        self._is_wrapped, self._first = not isinstance(dataset, ClipDataset), self._all[0]
        self.shared, self.spec = self._first.shared, self._first.recipe.spec
        self.ranks = rank_and_world_size(settings.rank, settings.world_size)
        self._must_stay_in_step = self.ranks[1] > 1 and settings.pad is not False  # so no batch may be left out
        self._has_own_getitem = any(map(has_own_getitem, self._members.datasets))
        if settings.device is not None and self._has_own_getitem:
            raise ValueError("this dataset's own __getitem__ decides the device: give device to the dataset")
        if len({bool(clips.recipe.buckets) for clips in self._all}) > 1 and batch_sampler is None:
            raise ValueError("datasets with buckets and without cannot share batches: give buckets to all of them")
        self._batching = Batching(batch_size or 1, settings.shuffle, settings.drop_last, settings.pad, *self.ranks)
        self._ordering, self._order = self._choose_order(sampler, batch_sampler)

    def _choose_order(self, sampler: Any, batch_sampler: Any) -> tuple[str | None, Order]:
        """The name goes into a state, which no other order may resume."""
        total, batching = len(self._members), self._batching
        if batch_sampler is not None:
            return "batch_sampler", SamplersOrder(batch_sampler, True, total, batching, self._settings)
        if sampler is not None:
            if self._first.recipe.buckets and batching.batch_size > 1:
                raise ValueError(
                    "a sampler would mix the buckets within a batch: leave it out, or give a batch_sampler"
                )
            return "sampler", SamplersOrder(sampler, False, total, batching, self._settings)
        if self._first.recipe.buckets:
            return "buckets", OrderOfBuckets(partial(self._members.gather, _bucket_codes), batching)
        is_computed = batching.shuffle and total > LONGEST_SORTED_ORDER
        return "computed" if is_computed else None, OwnOrder(total, batching, self._first)

    def count(self, kept: dict[str, Any]) -> int:
        return self._order.count(kept)

    def passes(self) -> int:
        return max(clips.next_passes.get(self.ranks, 0) for clips in self._all)

    def set_epoch(self, epoch: int) -> None:
        for dataset in self._members.datasets:
            dataset.set_epoch(epoch)

    def bad_videos(self) -> dict[str, str]:
        return {name: error for dataset in self._members.datasets for name, error in dataset.bad_videos.items()}

    def _order_seed(self) -> int:
        given = self._settings.order_seed
        return self._first.recipe.order_seed(self.ranks[1]) if given is None else given

    def _seed_names(self) -> dict[str, Clips]:
        return {f"seed_{number}" if number else "seed": clips for number, clips in enumerate(self._all)}

    def identity(self) -> dict[str, Any]:
        return {name: clips.recipe.seed for name, clips in self._seed_names().items()} | {
            "order_seed": self._order_seed(),
            "clips": len(self._members),
            "shuffle": self._settings.shuffle,
            "ordering": self._ordering,
            **self._settings.buffer._asdict(),
        }

    def left_to_a_state(self, is_of_format_1: bool) -> set[str]:
        is_open = {name: clips.recipe.has_drawn_seed for name, clips in self._seed_names().items()}
        is_open["clips"] = is_of_format_1 and self._first.on_bad_video == "skip"
        is_open["ordering"] = is_of_format_1 and self._ordering == "computed"
        return {"order_seed", *(name for name in is_open if is_open[name])}

    def adopt(self, state: Mapping[str, Any]) -> Settings:
        for name, clips in self._seed_names().items():
            clips.recipe.seed = checks.integer(f"the state's {name}", state.get(name), 0)
        order_seed = checks.integer("the state's order_seed", state.get("order_seed", state["seed"]), 0)
        return self._settings._replace(order_seed=order_seed)

    @contextmanager
    def _one_pass(self, position: Position) -> Iterator[None]:
        self._reads: dict[Clips, NDArray[np.int32]] = {}
        with ExitStack() as stack:
            for clips in self._all:
                clips.next_passes[self.ranks] = position.repeat + 1
                clips.shared.note_pass(position.repeat)
                self._reads[clips] = clips.shared.item_reads()
                stack.enter_context(closing(clips.recipe.open_videos))
            yield
        for clips in self._all:
            clips.shared.tally.check_any_was_read()

    @contextmanager
    def start(self, position: Position, workers: Workers) -> Iterator[Iterator[Pending]]:
        start = self._start_own_items if self._has_own_getitem else self._start_batch
        with self._one_pass(position), workers.pool(workers.threads) as pool:
            yield (
                start(self._requests(step, position, workers, Batch(len(step.indices), workers.allocate)), pool)
                for step in self._order.steps(position, self._order_seed())
            )

    def _requests(self, step: Step, position: Position, workers: Workers, batch: Batch) -> Requests:
        requests: dict[int, tuple[ClipDataset, BatchRequest]] = {}
        for at, (index, variant) in enumerate(zip(step.indices, step.variants, strict=True)):
            dataset, item, copy = self._members.locate(index)
            if id(dataset) not in requests:
                others = partial(self._others, step, dataset)
                requests[id(dataset)] = dataset, BatchRequest({}, {}, others, workers.spec.device, batch)
            request, reads = requests[id(dataset)][1], self._reads[clips_of(dataset)]
            reads_before = int(reads[item]) if item < len(reads) else 0
            request.items[at] = item
            request.draw_ids[at] = draw_id(
                position.epoch, position.repeat + reads_before, variant + (copy << _COPY_SHIFT)
            )
        return list(requests.values())

    def _others(self, step: Step, dataset: ClipDataset, rng: np.random.Generator) -> Iterator[int]:
        """A substitute never comes from outside the Subset or the sampler, and so not from another split."""
        if step.split is None and not self._is_wrapped:
            yield from clips_of(dataset).earlier_then_any(step.earlier(), rng)
            return
        count = len(self._members if step.split is None else step.split)
        drawn = rng.choice(count, min(count, MOST_SUBSTITUTES * len(self._all)), replace=False)
        indices = [*reversed(step.earlier()), *(drawn if step.split is None else step.split[drawn]).tolist()]
        yield from (member.item for member in map(self._members.locate, indices) if member.dataset is dataset)

    def _unless_empty(self, items: list[Any], requests: Requests, pool: ThreadPoolExecutor) -> Ready:
        if items or not self._must_stay_in_step or not requests:
            return Ready(items)
        dataset, request = requests[0]
        return Ready([pool.submit(clips_of(dataset).finished_substitute, request).result()])

    def _start_batch(self, requests: Requests, pool: ThreadPoolExecutor) -> Pending:
        futures = [
            pool.submit(clips_of(dataset).read_and_finish, task, request)
            for dataset, request in requests
            for task in clips_of(dataset).tasks(request)
        ]

        def wait() -> Ready:
            return self._unless_empty(in_order([futures.pop(0).result() for _ in range(len(futures))]), requests, pool)

        return Pending(max(len(futures), 1), wait)

    def _start_own_items(self, requests: Requests, pool: ThreadPoolExecutor) -> Pending:
        owners = {at: (dataset, request) for dataset, request in requests for at in request.items}

        def read(at: int, may_skip: bool = True) -> list[Any]:
            dataset, request = owners[at]

            def others(rng: np.random.Generator) -> Iterator[int]:
                yield from reversed(request.items.values())
                yield from request.others(rng)

            context = LoaderContext(may_skip, request.items[at], request.draw_ids[at], others)
            return clips_of(dataset).read_through(dataset.__getitem__, request.items[at], context)

        results = pool.map(read, range(len(owners)))

        def wait() -> Ready:
            items = [item for result in results for item in result]
            must_not_be_empty = self._must_stay_in_step and owners
            return Ready(items or (pool.submit(read, 0, may_skip=False).result() if must_not_be_empty else []))

        return Pending(max(len(owners), 1), wait)


def _bucket_codes(dataset: ClipDataset) -> NDArray[np.int64]:
    return clips_of(dataset).bucket_codes()
