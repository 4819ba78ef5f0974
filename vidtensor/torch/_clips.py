"""The workings of a ClipDataset: the reading of a batch, and what takes the place of a bad sample."""

import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from vidtensor import _checks
from vidtensor.data._faults import MOST_SUBSTITUTES, ON_BAD_VIDEO, is_fault_of_video
from vidtensor.data._jobs import for_each_video, thread_count
from vidtensor.data._order import Purpose, shard_size
from vidtensor.data._reader import Opener, OpenVideo, Reader, as_cache
from vidtensor.data._resolution import sample_options
from vidtensor.data._videos import Videos
from vidtensor.data._window import Window
from vidtensor.errors import OpenError
from vidtensor.torch import _batch
from vidtensor.torch._batch import Batch, Item
from vidtensor.torch._placement import Placement
from vidtensor.torch._shared import Shared, draw_seed, turn

_REMEMBERED_ITEMS = 256


class Asked(NamedTuple):
    """The items of one batch, each with its turn, and those that were asked for just before them."""

    items: list[int]
    turns: list[int]
    earlier: Sequence[int]


class Task(NamedTuple):
    """The positions in a batch that one video fills, each with the item to read."""

    video_id: int
    items: dict[int, int]


class _Clip(NamedTuple):
    pixels: torch.Tensor
    frames: NDArray[np.int64]
    geometry: NDArray[np.float64]


@dataclass
class Relay:
    """What a loader has to tell the reads that a subclass's `__getitem__` makes for it."""

    may_skip: bool
    index: int = 0
    turn: int | None = None  # None if the reads are counted one by one
    earlier: Sequence[int] = ()
    reads: int = 0


class _SkippedError(Exception):
    """It passes through a subclass's `__getitem__`, to the loader."""


class Clips:
    def __init__(self, given: dict[str, Any]) -> None:
        self.videos, self._labels = Videos(given["videos"]), given["labels"]
        _batch.check_labels(self._labels, len(self.videos), "videos")
        self.placement = Placement(given)
        self.on_bad_video = _checks.choice("on_bad_video", given["on_bad_video"], ON_BAD_VIDEO)
        self.has_drawn_seed = given["seed"] is None
        self.seed = 0 if self.has_drawn_seed else _checks.integer("seed", given["seed"], 0)
        cache, self._opener = as_cache(given["cache"]), Opener(self.videos, given["indexes"])
        self.options = sample_options(_batch.torch_options(given["options"]), None if cache is None else cache.size)
        self.reader = Reader(self._opener, cache, self.options, given["max_open"])
        self.arguments = given | {"videos": self.videos.sources, "cache": cache, "indexes": self._opener.store}
        self.video_ids = np.arange(len(self.videos))  # a pickle of format 1 may lack those that it skipped
        self.shared = Shared(len(self.videos), len(self))
        self.next_passes: dict[tuple[int, int], int] = {}  # of ClipLoaders, by rank and world size
        self._earlier: deque[int] = deque(maxlen=_REMEMBERED_ITEMS)
        self._this_thread = threading.local()

    def __len__(self) -> int:
        return len(self.video_ids) * self.placement.per_video

    def draw_seed(self) -> None:
        if self.has_drawn_seed:
            self.seed = draw_seed()

    def _video_of(self, item: int) -> int:
        return int(self.video_ids[item // self.placement.per_video])

    def _key_of(self, item: int) -> int:
        """What an item's random draws are filed under."""
        return self._video_of(item) * self.placement.per_video + item % self.placement.per_video

    # ---- Asking ----

    def _item_number(self, index: Any) -> int:
        number = _checks.integer("an index", index)
        if not -len(self) <= number < len(self):
            raise IndexError(f"index {number} is out of range for a data set of {len(self)} clips")
        return number % len(self)

    def _next_turn(self, item: int) -> int:
        """Each rank counts only its own reads, so the rank is part of the turn. A seed that was given keeps the
        first draw of an item the same on all ranks, for as long as this can be the first pass since `set_epoch`."""
        shared, (rank, world_size) = self.shared, self.shared.ranks()
        repeat, share = shared.count_read(item), shard_size(len(self), 0, world_size)
        is_alike = world_size == 1 or (
            not self.has_drawn_seed and shared.count_read_of_any(share) < share and not repeat
        )
        return turn(shared["epoch"], repeat, 0 if is_alike else rank + 1, shared.trainer_steps())

    def _ask(self, indices: Sequence[int]) -> Asked:
        items = [self._item_number(index) for index in indices]
        asked = Asked(items, [self._next_turn(item) for item in items], tuple(self._earlier))
        if self.on_bad_video != "raise":
            self._earlier.extend(items)
        return asked

    def tasks(self, asked: Asked) -> list[Task]:
        """One for each video of a batch, so that its clips can share their decoding."""
        tasks: dict[int, Task] = {}
        for position, item in enumerate(asked.items):
            video_id = self._video_of(item)
            tasks.setdefault(video_id, Task(video_id, {})).items[position] = item
        return list(tasks.values())

    # ---- Reading ----

    def _read_from(self, video: OpenVideo, task: Task, asked: Asked, batch: Batch) -> Iterator[tuple[int, _Clip]]:
        """A substitute takes the random draws of the item that it stands in for, and so is not a mere copy."""
        options, placement = self.options, self.placement
        keys = {position: self._key_of(asked.items[position]) for position in task.items}
        frames = {
            position: placement.frames(
                video, item % placement.per_video, [self.seed, asked.turns[position], Purpose.POSITION, keys[position]]
            )
            for position, item in task.items.items()
        }
        positions = sorted(frames, key=lambda position: frames[position][0])
        rows = np.array([frames[position] for position in positions], np.int32)
        edges = [*video.decoder.index._core.group(rows)[0][:, 0].tolist(), len(rows)]
        for start, stop in itertools.pairwise(edges):
            reader = Window(video.decoder, rows[start:stop]) if stop - start > 1 else video
            for position in positions[start:stop]:
                views = video.views(options, placement.length, self.seed, asked.turns[position], keys[position])
                shape = options.shape((placement.length,), views.size)
                video.decoder._check_bytes(options, shape)
                out = reader.read(frames[position], options, views, batch.slot(position, shape, options.dtype))
                yield position, _Clip(out, frames[position], views.geometry[0])

    def _read_clips(self, task: Task, asked: Asked, batch: Batch) -> dict[int, _Clip]:
        while True:
            with self.reader.lease(task.video_id) as video:
                return dict(self._read_from(video, task, asked, batch))

    def _read_if_sound(self, task: Task, asked: Asked, batch: Batch, is_substitute: bool = False) -> dict[int, Item]:
        has_policy = self.on_bad_video != "raise"
        try:
            clips = self._read_clips(task, asked, batch)
        except Exception as error:
            if not has_policy or not is_fault_of_video(error):
                raise
            message = self.videos.describe(task.video_id, error)
            self.shared.note_bad(task.video_id, message)
            self.shared.tally.note_bad(task.video_id, error, message)
            return {}
        if has_policy:
            self.shared.tally.note_read(task.video_id)
        flag = is_substitute if has_policy else None
        return {
            position: Item(_batch.fields(pixels, self._labels, task.video_id, frames, geometry, flag), batch)
            for position, (pixels, frames, geometry) in clips.items()
        }

    def read(self, task: Task, asked: Asked, batch: Batch) -> dict[int, Item]:
        """By position in the batch, and without the clips that are skipped."""
        items = self._read_if_sound(task, asked, batch)
        if not items and len(task.items) > 1:  # damage may have spared some
            for position, item in task.items.items():
                items |= self.read(Task(task.video_id, {position: item}), asked, batch)
        elif not items and self.on_bad_video == "replace":
            return self.substitute(*task.items, asked=asked, batch=batch)
        return items

    def read_batch(self, indices: Sequence[int], allocate: _batch.Allocator) -> list[Any]:
        """It is never empty, as a DataLoader could not collate that."""
        relay: Relay | None = getattr(self._this_thread, "relay", None)
        asked = self._ask(indices) if relay is None or relay.turn is None else self._ask_for_loader(indices, relay)
        batch = Batch(len(indices), _batch.allocator_for(self.options, allocate))
        items = in_order([self.read(task, asked, batch) for task in self.tasks(asked)])
        if items or not asked.items:
            return items
        if relay is not None and relay.may_skip:
            raise _SkippedError
        return in_order([self.substitute(0, asked=asked, batch=batch)])

    # ---- Substitutes ----

    def _candidates(self, position: int, asked: Asked) -> Iterator[int]:
        """Items that were asked for belong to the same split of the data, the more surely the more recently."""
        key = self._key_of(asked.items[position])
        rng = np.random.default_rng([self.seed, asked.turns[position], Purpose.REPLACEMENT, key])
        yield from rng.permutation(asked.items).tolist()
        yield from (int(item) for item in reversed(asked.earlier) if item < len(self))
        for items in (self.shared.items_ever_read(), np.arange(0, len(self), self.placement.per_video)):
            yield from rng.choice(items, min(len(items), MOST_SUBSTITUTES), replace=False).tolist()

    def substitute(self, position: int, *, asked: Asked, batch: Batch) -> dict[int, Item]:
        bad_video = self._video_of(asked.items[position])
        tried = {bad_video}
        for item in self._candidates(position, asked):
            if (video_id := self._video_of(item)) not in tried:
                tried.add(video_id)
                if items := self._read_if_sound(Task(video_id, {position: item}), asked, batch, is_substitute=True):
                    return items
                if len(tried) > MOST_SUBSTITUTES:
                    break
        raise OpenError(f"found no video that can be read, to take the place of {self.shared.bad()[bad_video]}")

    # ---- Subclasses with a `__getitem__` of their own ----

    def _ask_for_loader(self, indices: Sequence[int], relay: Relay) -> Asked:
        """Such a method may read other items than its own, or the same one several times."""
        assert relay.turn is not None
        items, turns = [self._item_number(index) for index in indices], []
        for item in items:
            is_plain = relay.reads == 0 and item == relay.index
            relay.reads += 1
            turns.append(relay.turn + turn(0, twin=0 if is_plain else (relay.index << 64) + (relay.reads << 32)))
        return Asked(items, turns, relay.earlier)

    def read_through(self, get_item: Callable[[int], Any], index: int, relay: Relay) -> list[Any]:
        """The item, or nothing if it is skipped."""
        self._this_thread.relay = relay
        try:
            return [get_item(index)]
        except _SkippedError:
            return []
        finally:
            self._this_thread.relay = None

    # ---- States of format 1 ----

    def items_of_videos_that_open(self) -> NDArray[np.int64]:
        """Under "skip", such a state's order is over these alone."""

        def try_video(video_id: int, report: object) -> None:
            with self.reader.lease(video_id) as video:
                self.placement.frames(video, 0, [0])
                video.views(self.options, self.placement.length, 0, 0, 0)

        tried = for_each_video(self.videos, self.video_ids.tolist(), try_video, threads=thread_count(0), bad={})
        opens = np.isin(self.video_ids, [video_id for video_id, _ in tried])
        self.reader.close()
        return np.flatnonzero(opens.repeat(self.placement.per_video))


def in_order(results: list[dict[int, Item]]) -> list[Any]:
    items = {position: item for result in results for position, item in result.items()}
    return [items[position] for position in sorted(items)]
