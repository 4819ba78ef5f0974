"""What a data set and its copies in worker processes tell each other.

Note: drawing anew.

Every random choice follows from the seed, the item and a *turn*. A turn is made of the epoch, which `set_epoch` gives,
and of how often the item has been read since. So nothing repeats, whether or not anyone calls `set_epoch`, and the
same script draws the same again. A DataLoader's reads are counted item by item, as nothing tells a data set of its
passes. A ClipLoader and a stream count whole passes, so that what they read ahead, and then drop, changes nothing.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from vidtensor import _checks, _core
from vidtensor.data._faults import Tally
from vidtensor.torch._ranks import rank_and_world_size
from vidtensor.torch._trainers import steps_done_by_trainer

_MESSAGE_SLOTS, _MESSAGE_BYTES = 256, 1024
_RECENT_PASSES = 4
_RANKS = 64  # that may inherit one data set, and so are on one machine
_NUMBERS = ("epoch", "batches_done", "batch_size", "set_epoch_calls", "passes", "has_met_trainer", "trainer_steps")
_PASS = np.dtype([(name, np.int64) for name in ("seed", "round", "number", "workers_missing")])
_PROGRESS = np.dtype([*((name, np.int64) for name in _NUMBERS), ("recent_passes", _PASS, _RECENT_PASSES)])
# An item's counter holds twice its reads since `set_epoch`, plus one if it was read before.
_ONE_READ = 2


def turn(epoch: int, repeat: int = 0, twin: int = 0, trainer_steps: int = 0) -> int:
    """One number for the entropy of a draw, which is the epoch itself while the others are zero.

    `twin` tells apart reads that agree in all else, as on two ranks.
    """
    return epoch + (repeat << 64) + (trainer_steps << 96) + (twin << 160)


class _Views(NamedTuple):
    progress: Any  # by rank
    message_owners: NDArray[np.int64]
    lock: NDArray[np.int32]
    rank_reads: NDArray[np.int32]
    item_reads: NDArray[np.int32]
    messages: NDArray[np.bytes_]
    is_bad: NDArray[np.uint8]
    video_states: NDArray[np.uint8]


class Shared:
    """Shared memory: forked workers inherit it, and torch hands it to spawned ones. Any other pickle copies it.

    Ranks may inherit it too, so each has its own epoch and passes. What a process does that is no rank holds for all.
    """

    def __init__(
        self,
        video_count: int,
        item_count: int = 0,
        memory: torch.Tensor | None = None,
        given_ranks: tuple[int | None, int | None] = (None, None),
        pickled_ranks: tuple[int, int] = (0, 1),
    ) -> None:
        slots = min(video_count, _MESSAGE_SLOTS)
        self.given_ranks, self._pickled_ranks = given_ranks, pickled_ranks
        self._layout: list[tuple[np.dtype[Any], int]] = [
            (_PROGRESS, _RANKS),
            (np.dtype(np.int64), slots),
            (np.dtype(np.int32), 1),
            (np.dtype(np.int32), _RANKS),
            (np.dtype(np.int32), item_count),
            (np.dtype(f"S{_MESSAGE_BYTES}"), slots),
            (np.dtype(np.uint8), video_count),
            (np.dtype(np.uint8), video_count),
        ]
        size = sum(dtype.itemsize * count for dtype, count in self._layout)
        self.memory = torch.zeros(size, dtype=torch.uint8, device="cpu") if memory is None else memory
        is_copy = memory is not None and not memory.is_shared()  # type: ignore[no-untyped-call]
        self.memory.share_memory_()  # type: ignore[no-untyped-call]
        self._address, self._rounds = 0, 0
        if is_copy:  # what one rank has saved, any may load
            self._views.progress[:] = self._views.progress[pickled_ranks[0] % _RANKS].copy()

    @classmethod
    def from_format_1(cls, video_count: int, item_count: int, memory: torch.Tensor, **ranks: Any) -> "Shared":
        """That held the epoch and where in it to resume, the messages' owners, the messages, and the bad videos."""
        self, slots = cls(video_count, item_count, **ranks), min(video_count, _MESSAGE_SLOTS)
        numbers, owners, messages, is_bad = np.split(memory.numpy(), np.cumsum([24, 8 * slots, _MESSAGE_BYTES * slots]))
        if numbers.any():
            self.set_epoch(*numbers.view(np.int64).tolist())
        views = self._views
        views.message_owners[:], views.messages[:] = owners.view(np.int64), messages.view(views.messages.dtype)
        views.is_bad[:] = is_bad
        return self

    @property
    def _views(self) -> _Views:
        """Torch moves the memory if it is sent under another sharing strategy than it was made under."""
        if self._address != self.memory.data_ptr():
            edges = np.cumsum([dtype.itemsize * count for dtype, count in self._layout])
            parts = zip(np.split(self.memory.numpy(), edges[:-1]), self._layout, strict=True)
            self._made_views = _Views(*(part.view(dtype) for part, (dtype, _) in parts))
            self._tally, self._address = Tally(self._made_views.video_states), self.memory.data_ptr()
        return self._made_views

    def ranks(self) -> tuple[int, int]:
        """Asked for late, as a data set is often made before the process group. A spawned worker has none."""
        return rank_and_world_size(*self.given_ranks, self._pickled_ranks)

    def _own(self) -> slice:
        """The ranks that this process speaks for."""
        rank, world_size = self.ranks()
        return slice(None) if world_size == 1 else slice(rank % _RANKS, rank % _RANKS + 1)

    def __getitem__(self, name: str) -> int:
        return int(self._views.progress[name][self._own()][0])

    def _set(self, **numbers: int) -> None:
        progress = self._views.progress[self._own()]
        for name, number in numbers.items():
            progress[name] = number

    # ---- Turns ----

    def set_epoch(self, epoch: int, batches_done: int = 0, batch_size: int = 1) -> None:
        """A call with 0 before a trainer starts does not tell where that resumes. Any other does."""
        views, own, epoch = self._views, self._own(), _checks.integer("epoch", epoch, 0)
        self._set(epoch=epoch, batches_done=batches_done, batch_size=batch_size, passes=0, trainer_steps=0)
        self._set(set_epoch_calls=self["set_epoch_calls"] + 1)
        self._set(has_met_trainer=epoch > 0 or steps_done_by_trainer() is not None)
        views.progress["recent_passes"]["workers_missing"][own] = views.rank_reads[own] = 0
        np.minimum(views.item_reads, 1, out=views.item_reads)

    def trainer_steps(self) -> int:
        """Where a trainer resumed that gives neither the epoch nor a loader's state, or else 0."""
        if not self["has_met_trainer"] and (steps := steps_done_by_trainer()) is not None:
            self._set(trainer_steps=steps, has_met_trainer=True)
        return self["trainer_steps"]

    def disregard_trainer(self) -> None:
        self._set(trainer_steps=0, has_met_trainer=True)

    def count_read(self, item: int) -> int:
        """How often the item has been read before, in whole passes too."""
        return self["passes"] + _core.fetch_add(self._views.item_reads, item, _ONE_READ) // _ONE_READ

    def count_read_of_any(self, most: int) -> int:
        """How many items this rank has read before, counted up to `most`."""
        reads = self._views.rank_reads[self._own()]
        return _core.fetch_add(reads, 0, int(reads[0] < most))

    def item_reads(self) -> NDArray[np.int32]:
        """A copy of how often each item has been read outside whole passes."""
        return self._views.item_reads // np.int32(_ONE_READ)

    def items_ever_read(self) -> NDArray[np.intp]:
        return np.flatnonzero(self._views.item_reads)

    def note_pass(self, number: int) -> None:
        self._set(passes=max(self["passes"], number + 1))

    def join_pass(self, workers: int, loader_seed: int) -> int:
        """The number of the pass that a DataLoader begins. Each of its workers asks, and the first starts it.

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
        """multiprocessing's locks could not be pickled with a data set."""
        lock = self._views.lock
        while _core.fetch_add(lock, 0, 1):
            _core.fetch_add(lock, 0, -1)
            time.sleep(0.001)
        try:
            yield
        finally:
            _core.fetch_add(lock, 0, -1)

    # ---- Bad videos: a flag for each, and the messages of some ----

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
        return {
            video_id: views.messages[video_id % _MESSAGE_SLOTS].decode(errors="replace")
            if views.message_owners[video_id % _MESSAGE_SLOTS] == video_id
            else "it could not be read"
            for video_id in np.flatnonzero(views.is_bad).tolist()
        }


def draw_seed() -> int:
    """From torch's generator, so that `torch.manual_seed` decides it."""
    return int(torch.randint(2**32, (), device="cpu"))
