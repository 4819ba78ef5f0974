"""Batches that each hold one bucket."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from numpy.typing import NDArray

from vidtensor._base import checks
from vidtensor.data._plan import permutation
from vidtensor.torch._clips.clips import NO_BUCKET, Clips
from vidtensor.torch._ranks import Batching, rank_and_world_size
from vidtensor.torch._shared import draw_id


class BucketOrder:
    """Each bucket is dealt out as a dataset of its own. So at each step all ranks have one shape, and take as long."""

    def __init__(self, codes: NDArray[np.int64], batching: Batching) -> None:
        """`codes` has each item's bucket."""
        self._codes, self._batching = codes, batching
        kinds, counts = np.unique(codes, return_counts=True)
        starts, is_used = counts.cumsum() - counts, kinds != NO_BUCKET
        self._starts, self._counts = starts[is_used].tolist(), counts[is_used].tolist()
        self._shares = [batching.share(count) for count in self._counts]

    def __len__(self) -> int:
        return sum(share.batches for share in self._shares)

    def batches(self, seed: int, epoch: int, first: int = 0) -> Iterator[tuple[NDArray[np.int64], NDArray[np.int64]]]:
        """Yields the items of each batch, and in which round each comes. Later rounds are padding."""
        shuffles, count = self._batching.shuffle, len(self._codes)
        items = permutation(count, seed, epoch).astype(np.int64) if shuffles else np.arange(count)
        items = items[np.argsort(self._codes[items], kind="stable")]
        steps = [(bucket, number) for bucket, share in enumerate(self._shares) for number in range(share.batches)]
        order = permutation(len(steps), seed, epoch + draw_id(0, variant=1)) if shuffles else np.arange(len(steps))
        for bucket, number in (steps[step] for step in order[first:]):
            rounds, spots = self._batching.dealt(self._counts[bucket], self._shares[bucket].batch(number))
            yield items[self._starts[bucket] + spots], rounds


class BucketSampler(torch.utils.data.Sampler[list[int]]):
    """A DataLoader's `batch_sampler` of one rank. Each pass has a new order."""

    def __init__(
        self,
        find_clips: Callable[[], Clips],
        batch_size: int,
        shuffle: bool,
        drop_last: bool,
        ranks: tuple[int | None, int | None],
    ) -> None:
        """`find_clips` goes by way of the dataset, which can be pickled."""
        self.batch_size, self.drop_last = checks.integer("batch_size", batch_size, 1), bool(drop_last)
        self._codes, self._shuffle, self._given_ranks = find_clips().bucket_codes(), bool(shuffle), ranks
        self._find_clips = find_clips
        self._set_epoch_calls: int | None = None  # the dataset's, when the next pass was last settled
        self.epoch = self._next_pass = 0
        rank_and_world_size(*ranks)  # which checks them

    @property
    def _clips(self) -> Clips:
        return self._find_clips()

    @property
    def rank(self) -> int:
        return rank_and_world_size(*self._given_ranks)[0]

    def _order(self) -> BucketOrder:
        ranks = rank_and_world_size(*self._given_ranks)
        return BucketOrder(self._codes, Batching(self.batch_size, self._shuffle, self.drop_last, None, *ranks))

    def __len__(self) -> int:
        return len(self._order())

    def set_epoch(self, epoch: int) -> None:
        """Makes the next pass that of an epoch, as the dataset's own `set_epoch` does too."""
        self.epoch = checks.integer("epoch", epoch, 0)
        self._begin_at(self.epoch)

    def _begin_at(self, next_pass: int) -> None:
        self._next_pass, self._set_epoch_calls = next_pass, self._clips.shared["set_epoch_calls"]

    def __iter__(self) -> Iterator[list[int]]:
        shared = self._clips.shared
        if self._set_epoch_calls != shared["set_epoch_calls"]:
            self._begin_at(draw_id(shared["epoch"], trainer_steps=shared.trainer_steps()))
        this_pass, self._next_pass = self._next_pass, self._next_pass + draw_id(0, repeat=1)
        seed = self._clips.recipe.order_seed(rank_and_world_size(*self._given_ranks)[1])
        for items, _ in self._order().batches(seed, this_pass):
            yield items.tolist()
