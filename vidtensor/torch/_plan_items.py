"""What lies behind a PlannedStream: a plan's samples as items, for one worker of one rank."""

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

from vidtensor._base import Labels
from vidtensor.data import Sample, SampleIterator
from vidtensor.data._plan import Epoch, PlanState, Reading, Shard, shard_size
from vidtensor.data._videos import Tally
from vidtensor.torch._batch import fields, row_fields, without_batch
from vidtensor.torch._shared import SharedState


class _Log(NamedTuple):
    tally: Tally
    note_bad: Callable[[int, str], None]


@dataclass(eq=False)
class PlanItems:
    plan: PlanState
    labels: Labels | None
    pad: bool | None
    reading: Reading
    has_drawn_seed: bool
    shared: SharedState

    def _pads(self, is_of_format_1: bool) -> bool:
        """A pass that a state of format 1 resumes was padded in any order."""
        by_default = is_of_format_1 or self.reading.order != "sequential"
        return by_default if self.pad is None else self.pad

    def count(self, is_of_format_1: bool = False) -> int:
        rank, world_size = self.shared.ranks()
        return shard_size(len(self.plan), 0 if self._pads(is_of_format_1) else rank, world_size)

    def read(
        self, reading: Reading, epoch: int, worker: int, workers: int, done: int, is_of_format_1: bool = False
    ) -> Generator[dict[str, Any], None, None]:
        plan, (rank, world_size) = self.plan, self.shared.ranks()
        # The shards of one worker on all ranks are neighbours, so only one worker's shards differ in size.
        first, num_shards = worker * world_size, workers * world_size
        evens_out = self._pads(is_of_format_1) and world_size > 1
        policy = "replace" if evens_out and plan.on_bad_video == "skip" else plan.on_bad_video
        log = _Log(plan.tally, self.shared.note_bad)
        part = Epoch(plan, Shard(epoch, first + rank, num_shards), reading, policy, log, ignores_crops=is_of_format_1)
        with closing(SampleIterator(part, done)) as samples:
            yield from map(self._item, samples)
        if evens_out and done <= len(part) < shard_size(len(plan), first, num_shards):
            yield self._item(part.extra())

    def _item(self, sample: Sample) -> dict[str, Any]:
        return without_batch(fields(sample, row_fields(self.labels, sample.request), self.plan.on_bad_video))
