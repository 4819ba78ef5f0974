"""Which rank this process is, and which of an epoch's samples and batches are its own."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from vidtensor._base import checks
from vidtensor.data._plan import shard_size

Ranks = tuple[int, int]  # the rank and the world size


def rank_and_world_size(rank: int | None, world_size: int | None, otherwise: Ranks = (0, 1)) -> Ranks:
    """Whatever is not given comes from torch.distributed, or without that from `otherwise`."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        otherwise = torch.distributed.get_rank(), torch.distributed.get_world_size()
    if rank is None and world_size not in (None, otherwise[1], 1):
        raise ValueError(f"world_size={world_size} is not torch.distributed's, so it needs a rank")
    world_size = otherwise[1] if world_size is None else checks.integer("world_size", world_size, 1)
    rank = otherwise[0] % world_size if rank is None else checks.integer("rank", rank, 0)
    if rank >= world_size:
        raise ValueError(f"rank must be smaller than world_size={world_size}, not {rank}")
    return rank, world_size


class Share(NamedTuple):
    """One rank's part of an epoch."""

    samples: int
    batches: int
    batch_size: int

    @classmethod
    def of(cls, samples: int, batch_size: int, drop_last: bool) -> "Share":
        return cls(samples, (samples + (0 if drop_last else batch_size - 1)) // batch_size, batch_size)

    @classmethod
    def even_without_repeats(
        cls, total: int, rank: int, world_size: int, batch_size: int, drop_last: bool
    ) -> "Share | None":
        """Ranks get equally many batches, if need be by splitting their last. Returns None if they cannot."""
        fewest, most = (shard_size(total, number, world_size) for number in (world_size - 1, 0))
        batches = cls.of(fewest if drop_last else most, batch_size, drop_last).batches
        return cls(shard_size(total, rank, world_size), batches, batch_size) if batches <= fewest else None

    def batch(self, number: int) -> slice:
        """Each batch leaves at least one sample for each that follows."""
        start, stop = (min(n * self.batch_size, self.samples - (self.batches - n)) for n in (number, number + 1))
        return slice(start, stop)


class Batching(NamedTuple):
    """How samples are dealt to the ranks, one to each in turn, and cut into batches."""

    batch_size: int
    shuffle: bool
    drop_last: bool
    pad: bool | None
    rank: int
    world_size: int

    def share(self, total: int, pads_if_it_must: bool = True) -> Share:
        """By default an order that is not shuffled has no repeats, unless that leaves a rank short of a batch."""
        pads = self.pad is not False
        if self.pad is None and not self.shuffle:
            if share := Share.even_without_repeats(total, self.rank, self.world_size, self.batch_size, self.drop_last):
                return share
            pads = pads_if_it_must
        return Share.of(shard_size(total, 0 if pads else self.rank, self.world_size), self.batch_size, self.drop_last)

    def dealt(self, total: int, own: slice) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Returns in which round of the order some of this rank's samples come, and where. Later rounds are padding."""
        return np.divmod(np.arange(own.start, own.stop) * self.world_size + self.rank, max(total, 1))
