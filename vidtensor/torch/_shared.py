"""What a dataset and its copies in worker processes tell each other.

Note: drawing anew.

Every random choice follows from the seed, the item and a *draw id*. A draw id is made of the epoch, which `set_epoch`
gives, and of how often the item has been read since. So nothing repeats, whether or not anyone calls `set_epoch`, and
the same script draws the same again. A DataLoader's reads are counted item by item, as nothing tells a dataset of its
passes. A ClipLoader and a stream count whole passes, so that what they read ahead and then drop changes nothing.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from vidtensor import _core
from vidtensor._base import checks, shared_nonzero
from vidtensor.data._videos import Tally
from vidtensor.torch._batch import allocate_shared
from vidtensor.torch._ranks import Ranks, rank_and_world_size
from vidtensor.torch._trainers import steps_done_by_trainer

_MESSAGE_SLOTS, _MESSAGE_BYTES = 256, 1024
_RECENT_PASSES = 4
_RANKS = 64  # the most that may inherit one dataset, and so are on one machine
_NUMBERS = ("epoch", "batches_done", "batch_size", "set_epoch_calls", "passes", "has_met_trainer", "trainer_steps")
_PASS = np.dtype([(name, np.int64) for name in ("seed", "round", "number", "workers_missing")])
_PROGRESS = np.dtype([*((name, np.int64) for name in _NUMBERS), ("recent_passes", _PASS, _RECENT_PASSES)])
# An item's counter holds twice its reads since `set_epoch`, plus one if it was read before.
_ONE_READ = 2


def draw_id(epoch: int, repeat: int = 0, variant: int = 0, trainer_steps: int = 0) -> int:
    """Packs these into one number for the entropy of a draw. While the others are zero, it is the epoch itself.

    `variant` tells apart reads that agree in all else, as on two ranks.
    """
    return epoch + (repeat << 64) + (trainer_steps << 96) + (variant << 160)


def _layout(video_count: int, item_count: int) -> np.dtype[np.void]:
    """Pickles hold these bytes, so a change here makes a new version."""
    slots = min(video_count, _MESSAGE_SLOTS)
    wide: list[Any] = [("progress", _PROGRESS, (_RANKS,)), ("message_owners", np.int64, (slots,))]
    counters = [("lock", np.int32, (1,)), ("rank_reads", np.int32, (_RANKS,)), ("item_reads", np.int32, (item_count,))]
    by_video = [(name, np.uint8, (video_count,)) for name in ("is_bad", "video_states")]
    return np.dtype([*wide, *counters, ("messages", f"S{_MESSAGE_BYTES}", (slots,)), *by_video])


class SharedState:
    """Shared memory: forked workers inherit it, and torch hands it to spawned ones. Any other pickle copies it.

    Ranks may inherit it too, so each has its own epoch and passes. A process that is no rank acts for all of them.
    """

    def __init__(
        self,
        video_count: int,
        item_count: int = 0,
        memory: torch.Tensor | None = None,
        given_ranks: tuple[int | None, int | None] = (None, None),
        pickled_ranks: Ranks = (0, 1),
    ) -> None:
        self.given_ranks, self._pickled_ranks, self._layout = (
            given_ranks,
            pickled_ranks,
            _layout(video_count, item_count),
        )
        self.memory = allocate_shared((self._layout.itemsize,), "uint8") if memory is None else memory
        is_copy = memory is not None and not memory.is_shared()  # type: ignore[no-untyped-call]
        self.memory.share_memory_()  # type: ignore[no-untyped-call]
        self._address, self._rounds = 0, 0
        if is_copy:  # what one rank has saved, any may load
            self._views.progress[:] = self._views.progress[pickled_ranks[0] % _RANKS].copy()

    @classmethod
    def from_format_1(cls, video_count: int, item_count: int, memory: torch.Tensor, **ranks: Any) -> "SharedState":
        """Format 1 held the epoch and where in it to resume, the messages' owners, the messages, and the bad videos."""
        self, slots = cls(video_count, item_count, **ranks), min(video_count, _MESSAGE_SLOTS)
        numbers, owners, messages, is_bad = np.split(memory.numpy(), np.cumsum([24, 8 * slots, _MESSAGE_BYTES * slots]))
        if numbers.any():
            self.set_epoch(*numbers.view(np.int64).tolist())
        views = self._views
        views.message_owners[:], views.messages[:] = owners.view(np.int64), messages.view(views.messages.dtype)
        views.is_bad[:] = is_bad
        return self

    @property
    def _views(self) -> Any:
        """The fields as arrays. Torch moves the memory if it is sent under another sharing strategy than its own."""
        if self._address != self.memory.data_ptr():
            record = self.memory.numpy().view(self._layout)
            self._fields = SimpleNamespace(**{name: record[name][0] for name in self._layout.names or ()})
            self._tally, self._address = Tally(self._fields.video_states), self.memory.data_ptr()
        return self._fields

    def ranks(self) -> Ranks:
        """They are looked up late, as a dataset is often made before the process group. A spawned worker has none."""
        return rank_and_world_size(*self.given_ranks, self._pickled_ranks)

    def _own(self) -> slice:
        """Returns the ranks that this process speaks for."""
        rank, world_size = self.ranks()
        return slice(None) if world_size == 1 else slice(rank % _RANKS, rank % _RANKS + 1)

    def __getitem__(self, name: str) -> int:
        return int(self._views.progress[name][self._own()][0])

    def _set(self, **numbers: int) -> None:
        progress = self._views.progress[self._own()]
        for name, number in numbers.items():
            progress[name] = number

    def set_epoch(self, epoch: int, batches_done: int = 0, batch_size: int = 1) -> None:
        """A call with epoch 0 before a trainer starts says nothing of where the trainer resumes. Any other does."""
        views, own, epoch = self._views, self._own(), checks.integer("epoch", epoch, 0)
        self._set(epoch=epoch, batches_done=batches_done, batch_size=batch_size, passes=0, trainer_steps=0)
        self._set(set_epoch_calls=self["set_epoch_calls"] + 1)
        self._set(has_met_trainer=epoch > 0 or steps_done_by_trainer() is not None)
        views.progress["recent_passes"]["workers_missing"][own] = views.rank_reads[own] = 0
        np.minimum(views.item_reads, 1, out=views.item_reads)

    def trainer_steps(self) -> int:
        """Returns the step at which a trainer resumed without giving the epoch or a loader's state, or else 0."""
        if not self["has_met_trainer"] and (steps := steps_done_by_trainer()) is not None:
            self._set(trainer_steps=steps, has_met_trainer=True)
        return self["trainer_steps"]

    def disregard_trainer(self) -> None:
        self._set(trainer_steps=0, has_met_trainer=True)

    def count_read(self, item: int) -> int:
        """Counts a read, and returns how often the item was read before, whole passes included."""
        return self["passes"] + _core.fetch_add(self._views.item_reads, item, _ONE_READ) // _ONE_READ

    def count_read_of_any(self, most: int) -> int:
        """Counts a read, and returns how many items this rank has read before, up to `most`."""
        reads = self._views.rank_reads[self._own()]
        return _core.fetch_add(reads, 0, int(reads[0] < most))

    def item_reads(self) -> NDArray[np.int32]:
        """Returns a copy of how often each item has been read outside whole passes. It is empty if none has."""
        counters = self._views.item_reads
        return np.asarray((counters if counters.any() else counters[:0]) // np.int32(_ONE_READ))

    def items_ever_read(self) -> NDArray[np.intp]:
        return shared_nonzero(self._views.item_reads)

    def note_pass(self, number: int) -> None:
        self._set(passes=max(self["passes"], number + 1))

    def begin_pass(self) -> int:
        """Returns the number of the pass over an iterable dataset that begins, here or in a DataLoader's workers."""
        if (info := torch.utils.data.get_worker_info()) is not None:
            return self._join_pass(info.num_workers, info.seed - info.id)
        self.note_pass(number := self["passes"])
        return number

    def _join_pass(self, workers: int, loader_seed: int) -> int:
        """Each of a DataLoader's workers asks, and the first starts the pass.

        They know each other by their loader's seed, and if they persist, by how many passes they have made.
        """
        recent, key = self._views.progress["recent_passes"][self._own()][0], (loader_seed, self._rounds)
        self._rounds += 1
        with self._locked():
            for entry in recent:
                if entry["workers_missing"] and (entry["seed"], entry["round"]) == key:
                    entry["workers_missing"] -= 1
                    return int(entry["number"])
            number = self["passes"]
            recent[number % _RECENT_PASSES] = (*key, number, workers - 1)
            self.note_pass(number)
            return number

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """multiprocessing's locks could not be pickled with a dataset."""
        lock = self._views.lock
        while _core.fetch_add(lock, 0, 1):
            _core.fetch_add(lock, 0, -1)
            time.sleep(0.001)
        try:
            yield
        finally:
            _core.fetch_add(lock, 0, -1)

    @property
    def tally(self) -> Tally:
        _ = self._views
        return self._tally

    def note_bad(self, video_id: int, message: str) -> None:
        views, slot = self._views, video_id % _MESSAGE_SLOTS
        views.messages[slot], views.message_owners[slot] = message.encode(errors="replace")[:_MESSAGE_BYTES], video_id
        views.is_bad[video_id] = 1

    def bad(self) -> dict[int, str]:
        views = self._views
        bad = dict.fromkeys(shared_nonzero(views.is_bad).tolist(), "it could not be read")
        for video_id in bad:
            if views.message_owners[slot := video_id % _MESSAGE_SLOTS] == video_id:
                bad[video_id] = views.messages[slot].decode(errors="replace")
        return bad


def draw_seed() -> int:
    """Draws from torch's generator, so that `torch.manual_seed` decides it."""
    return int(torch.randint(2**32, (), device="cpu"))
