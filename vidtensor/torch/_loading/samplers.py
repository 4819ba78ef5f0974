"""A user's sampler in a ClipLoader: making each pass repeatable, and knowing whether ranks must share it out."""

import random
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils import data

from vidtensor import _core
from vidtensor._base import Purpose
from vidtensor.torch._loading.feed import Position, Settings
from vidtensor.torch._loading.members import checked_indices
from vidtensor.torch._ranks import Ranks, rank_and_world_size
from vidtensor.torch._shared import draw_id

_WHOLE_EPOCH_SAMPLERS = (
    data.RandomSampler,
    data.SequentialSampler,
    data.SubsetRandomSampler,
    data.WeightedRandomSampler,
)


# A sampler's `epoch` until someone sets it. It counts as 0, but can be told from a call of set_epoch(0).
_UNSET = False


def _chain(sampler: Any) -> list[Any]:
    """A batch sampler may wrap a sampler."""
    return [sampler, sampler.sampler] if hasattr(sampler, "sampler") else [sampler]


def watch_epoch(sampler: Any) -> None:
    """From now on, it shows whether anyone has set the sampler's epoch."""
    for link in _chain(sampler):
        if hasattr(link, "set_epoch") and getattr(link, "__dict__", {}).get("epoch") == 0:
            link.epoch = _UNSET


def ranks_sharing(sampler: Any, settings: Settings) -> Ranks:
    """Returns the ranks that a sampler's order is dealt to. One that has a rank gives only that rank's share."""
    chain, ranks = _chain(sampler), rank_and_world_size(settings.rank, settings.world_size)
    if ranks[1] == 1 or any(hasattr(link, name) for link in chain for name in ("rank", "num_replicas")):
        return 0, 1
    is_torchs = type(chain[-1]) in _WHOLE_EPOCH_SAMPLERS and (len(chain) == 1 or type(sampler) is data.BatchSampler)
    if settings.rank is None and not is_torchs:
        raise ValueError(
            f"ClipLoader cannot tell whether this {type(sampler).__name__} gives one rank's share or the whole epoch: "
            "pass world_size=1 to use it as it is, or rank and world_size to have it divided"
        )
    return ranks


@contextmanager
def _at_pass(sampler: Any, seed: int, position: Position, is_shared: bool) -> Iterator[None]:
    """Makes all that a sampler is likely to draw from depend on the pass alone, and restores it afterwards.

    An order that ranks share must be the same on all, even if their samplers' generators were seeded apart.
    """
    this_pass = draw_id(position.epoch, position.repeat)

    def seed_from(base: int) -> int:
        return int(_core.Draws(base, this_pass, Purpose.SAMPLER)() * 2**32)

    with ExitStack() as restoring:
        restoring.callback(random.setstate, random.getstate())
        restoring.callback(np.random.set_state, np.random.get_state())
        restoring.callback(torch.set_rng_state, torch.get_rng_state())
        for seeding in (random.seed, np.random.seed, torch.default_generator.manual_seed):
            seeding(seed_from(seed))
        for link in _chain(sampler):
            if isinstance(generator := getattr(link, "generator", None), torch.Generator):
                restoring.callback(generator.set_state, generator.get_state())
                if this_pass or is_shared:
                    generator.manual_seed(seed_from(seed if is_shared else generator.initial_seed()))
            if hasattr(link, "set_epoch") and getattr(link, "epoch", _UNSET) is _UNSET:
                if hasattr(link, "epoch"):
                    restoring.callback(setattr, link, "epoch", _UNSET)
                link.set_epoch(position.epoch + position.repeat)
        yield


def draw_pass(
    sampler: Any, gives_batches: bool, count: int, seed: int, position: Position, rank: int, is_shared: bool
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Returns all the indices of a pass, and a batch sampler's edges between batches.

    A checksum of them goes into the position, by which a pass that is resumed is known to be the same.
    """
    with _at_pass(sampler, seed, position, is_shared):
        batches = [list(batch) for batch in sampler] if gives_batches else [list(sampler)]
    given = np.array([index for batch in batches for index in batch])
    indices = checked_indices("the sampler", given, count)
    remedy = "let it draw from a global generator or follow its set_epoch"
    position.check_order(rank, checksum := zlib.crc32(indices.tobytes()), "sampler", remedy)
    position.kept["checksum"] = [rank, checksum]
    return indices, np.cumsum([0, *map(len, batches)])
