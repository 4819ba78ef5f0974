"""What lies behind a `ReadPlan`, and what all its epochs share."""

import mmap
import os
import tempfile
import weakref
from dataclasses import dataclass
from functools import cached_property
from multiprocessing import context, reduction
from typing import Any, NamedTuple

import numpy as np

from vidtensor._base import OnBadVideo, checks, shared_nonzero
from vidtensor.data._pipeline import Opener
from vidtensor.data._plan import order
from vidtensor.data._plan.requests import Requests, Survey
from vidtensor.data._videos import Tally


class Shard(NamedTuple):
    epoch: int
    shard: int
    num_shards: int

    @classmethod
    def checked(cls, epoch: int, shard: int, num_shards: int) -> "Shard":
        shard, num_shards = checks.integer("shard", shard, 0), checks.integer("num_shards", num_shards, 1)
        if shard >= num_shards:
            raise ValueError(f"shard must be smaller than num_shards={num_shards}, not {shard}")
        return cls(checks.integer("epoch", epoch, 0), shard, num_shards)


class NextEpochs:
    """The epoch that each shard takes next. Workers share the memory, and so go on from earlier ones."""

    _SLOTS = 1 << 18  # one for each shard of any number of shards up to 723, and rarely the same beyond

    def __init__(self, stored: Any) -> None:
        if isinstance(stored, dict):
            self._map(-1)
            self._next[list(stored)] = list(stored.values())
        else:
            self._map(stored.detach())

    def _map(self, descriptor: int) -> None:
        """A descriptor of -1 gives memory that only a fork shares."""
        self._descriptor, self._next = descriptor, np.frombuffer(mmap.mmap(descriptor, 8 * self._SLOTS), np.int64)
        if descriptor >= 0:
            weakref.finalize(self, os.close, descriptor)

    def _slot(self, shard: Shard) -> int:
        return (shard.num_shards * (shard.num_shards - 1) // 2 + shard.shard) % self._SLOTS

    def of(self, shard: Shard) -> int:
        return int(self._next[self._slot(shard)])

    def note(self, shard: Shard) -> None:
        self._next[self._slot(shard)] = (shard.epoch + 1) % 2**63

    def stored(self) -> Any:
        """Returns a copy or, for a process that is being spawned, memory that can be handed to it."""
        if context.get_spawning_popen() is not None:
            if self._descriptor < 0:
                with tempfile.TemporaryFile() as file:
                    self._next.tofile(file)
                    self._map(os.dup(file.fileno()))
            return reduction.DupFd(self._descriptor)
        return {slot: int(self._next[slot]) for slot in shared_nonzero(self._next).tolist()}


@dataclass(eq=False)
class PlanState:
    opener: Opener
    requests: Requests
    survey: Survey
    seed: int
    on_bad_video: OnBadVideo
    bad: dict[int, str]
    next_epochs: NextEpochs

    def __len__(self) -> int:
        return len(self.survey.order)

    @cached_property
    def tally(self) -> Tally:
        opened, bad = np.flatnonzero(self.survey.frame_counts), list(self.survey.bad)
        tally = Tally(np.zeros(len(self.opener.videos), np.uint8), len(opened) + len(bad))
        tally.note_planned(opened, bad)
        return tally

    def check_threads(self, threads: int) -> None:
        if (given := self.opener.videos.opening.threads) is not None and threads not in (1, given):
            raise ValueError(f"threads={threads} conflicts with threads={given} in the plan's decoder_options")

    def note_bad(self, video_id: int, message: str) -> None:
        self.bad.setdefault(video_id, message)

    def pieces(self, shard: Shard, is_shuffled: bool) -> order.Pieces:
        counts, costs = self.survey.groups.counts, self.survey.groups.costs
        groups = order.permutation(len(counts), self.seed, shard.epoch) if is_shuffled else np.arange(len(counts))
        return order.share_out(groups.astype(np.int32, copy=False), counts, costs, shard.shard, shard.num_shards)
