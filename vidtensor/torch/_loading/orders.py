"""The orders of a pass over a map-style dataset, as one rank's batches of indices."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from vidtensor._base import checks
from vidtensor.data._plan import lazy_permutation, occurrences, permutation, shard_size
from vidtensor.torch._clips import BucketOrder, Clips
from vidtensor.torch._loading.feed import Position, Settings
from vidtensor.torch._loading.samplers import draw_pass, ranks_sharing
from vidtensor.torch._ranks import Batching, Share
from vidtensor.torch._shared import draw_id

MOST_EARLIER = 4096  # the indices before a batch that may be substituted in it


class Step(NamedTuple):
    """One batch."""

    indices: list[int]
    variants: list[int]  # an index that comes again in a pass is drawn anew
    earlier: Callable[[], list[int]]  # this rank's last indices before these
    split: NDArray[np.int64] | None = None  # the indices that a substitute may have, if not all


class Order(Protocol):
    def count(self, kept: dict[str, Any]) -> int:
        """Returns this rank's number of batches."""

    def steps(self, position: Position, seed: int) -> Iterator[Step]:
        """Yields the batches that are still to come."""


def _dealt(
    batching: Batching, share: Share, total: int, first: int, indices_at: Callable[[NDArray[np.int64]], Any]
) -> Iterator[tuple[Step, NDArray[np.int64]]]:
    """Yields each step with its places in the whole order. Its variants are its rounds."""

    def before(stop: int) -> list[int]:
        return list(indices_at(batching.dealt(total, slice(max(stop - MOST_EARLIER, 0), stop))[1]).tolist())

    for own in map(share.batch, range(first, share.batches)):
        rounds, places = batching.dealt(total, own)
        yield Step(indices_at(places).tolist(), rounds.tolist(), partial(before, own.start)), places


class OwnOrder:
    """Every index once, shuffled or not."""

    def __init__(self, total: int, batching: Batching, clips: Clips) -> None:
        self._total, self._batching, self._clips = total, batching, clips

    def share(self, kept: dict[str, Any]) -> Share:
        """A pass of format 1 was always padded. Later ones do not repeat regular clips, which would be mere copies."""
        batching = self._batching
        if "is_of_format_1" in kept:
            batching = batching._replace(pad=batching.pad is not False)
        return batching.share(kept.get("clips", self._total), pads_if_it_must=self._clips.recipe.placing.is_random)

    def count(self, kept: dict[str, Any]) -> int:
        return self.share(kept).batches

    def steps(self, position: Position, seed: int) -> Iterator[Step]:
        total, is_of_format_1 = position.kept.get("clips", self._total), "is_of_format_1" in position.kept
        items = order = None
        if "clips" in position.kept:
            items = np.array(self._clips.items_of_videos_that_open())
            checks.same_state(position.kept, {"clips": len(items)})
        if self._batching.shuffle:
            shuffled = permutation if is_of_format_1 else lazy_permutation
            order = shuffled(total, seed, draw_id(position.epoch, position.repeat))

        def indices_at(places: Any) -> Any:
            places = places if order is None else order[places]
            return places if items is None else items[places]

        for step, _ in _dealt(self._batching, self.share(position.kept), total, position.batches_done, indices_at):
            yield step._replace(variants=[0] * len(step.indices)) if is_of_format_1 else step


class OrderOfBuckets:
    def __init__(self, codes: Callable[[], NDArray[np.int64]], batching: Batching) -> None:
        self._codes, self._batching = codes, batching

    def count(self, kept: dict[str, Any]) -> int:
        return len(BucketOrder(self._codes(), self._batching))

    def steps(self, position: Position, seed: int) -> Iterator[Step]:
        order, this_pass = BucketOrder(self._codes(), self._batching), draw_id(position.epoch, position.repeat)
        for indices, rounds in order.batches(seed, this_pass, position.batches_done):
            yield Step(indices.tolist(), rounds.tolist(), list)


class SamplersOrder:
    """That of a sampler, or of a batch sampler, whose batches are dealt to the ranks whole."""

    def __init__(self, sampler: Any, gives_batches: bool, total: int, batching: Batching, settings: Settings) -> None:
        self._sampler, self._gives_batches, self._total = sampler, gives_batches, total
        self._rank, self._world_size = batching.rank, batching.world_size
        rank, world_size = ranks_sharing(sampler, settings)
        self._batching = batching._replace(rank=rank, world_size=world_size)

    def _batch_count(self, total: int) -> int:
        batching = self._batching
        return shard_size(total, batching.rank if batching.pad is False else 0, batching.world_size)

    def count(self, kept: dict[str, Any]) -> int:
        total = len(self._sampler)
        return self._batch_count(total) if self._gives_batches else self._batching.share(total).batches

    def steps(self, position: Position, seed: int) -> Iterator[Step]:
        is_shared = self._batching.world_size > 1
        indices, edges = draw_pass(
            self._sampler, self._gives_batches, self._total, seed, position, self._rank, is_shared
        )
        repeats = occurrences(indices)
        most = int(repeats.max(initial=0)) + 1
        for step, places in self._placed(indices, edges, position.batches_done):
            variants = np.multiply(step.variants, most) + repeats[places]
            # Ranks with samplers of their own may each have an index, and must not draw the same clip.
            variants = variants if is_shared else variants * self._world_size + self._rank
            yield step._replace(variants=variants.tolist(), split=indices)

    def _placed(
        self, indices: NDArray[np.int64], edges: NDArray[np.int64], first: int
    ) -> Iterator[tuple[Step, NDArray[np.int64]]]:
        batching, total = self._batching, len(edges) - 1
        if not self._gives_batches:
            yield from _dealt(batching, batching.share(len(indices)), len(indices), first, indices.take)
            return
        for round_, number in zip(*batching.dealt(total, slice(first, self._batch_count(total))), strict=True):
            places = np.arange(edges[number], edges[number + 1])
            yield Step(indices[places].tolist(), [int(round_)] * len(places), list), places
