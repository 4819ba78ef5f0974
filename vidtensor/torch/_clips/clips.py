"""What lies behind a ClipDataset: its rows, its batches, and what takes the place of a bad sample."""

import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, SupportsIndex, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray

from vidtensor._base import Purpose, checks, pool
from vidtensor.data._pipeline import Clip, Pipeline
from vidtensor.data._plan import shard_size
from vidtensor.data._videos import MOST_SUBSTITUTES, VideoList, for_each_video, thread_count
from vidtensor.errors import MissingVideoError, OpenError
from vidtensor.torch._batch import Allocator, Batch, Item, allocator_for, check_labels, row_fields
from vidtensor.torch._clips.buckets import Bucket
from vidtensor.torch._clips.recipe import Recipe, Row, Wanted
from vidtensor.torch._clips.spans import Spans
from vidtensor.torch._shared import SharedState, draw_id
from vidtensor.transforms._view import SQUARE

NO_BUCKET = 0  # the code of a bad row
_REMEMBERED_ITEMS = 256
# Gives the items outside a batch that may be substituted in it, the best first.
Others: TypeAlias = Callable[[np.random.Generator], Iterable[int]]


class BatchRequest(NamedTuple):
    """The items and their draw ids, by their positions in the batch. Other datasets may fill other positions."""

    items: dict[int, int]
    draw_ids: dict[int, int]
    others: Others
    device: str | None  # in place of the dataset's
    batch: Batch


class Task(NamedTuple):
    """The positions in a batch that one video fills, each with the item to read."""

    video_id: int
    items: dict[int, int]


@dataclass
class LoaderContext:
    """What a loader has to tell the reads that a subclass's `__getitem__` makes for it."""

    may_skip: bool
    index: int = 0
    draw_id: int | None = None  # None if the reads are counted one by one
    others: Others | None = None
    reads: int = 0


class _SkippedError(Exception):
    """It passes through a subclass's `__getitem__`, to the loader."""


class Clips:
    def __init__(self, given: Mapping[str, Any]) -> None:
        """`given` has the arguments of ClipDataset, with the output options under "options"."""
        self.videos = VideoList(given["videos"], given.get("decoder_options"), given.get("folder"))
        self._labels = given["labels"]
        check_labels(self._labels, len(self.videos), "videos")
        self.recipe = Recipe({**given, "videos": self.videos.column}, self.videos)
        self.per_video, self.on_bad_video = self.recipe.placing.per_video, self.recipe.on_bad_video
        self._spans = Spans(given.get("start_seconds"), given.get("end_seconds"), len(self.videos))
        self._spans.check(tolerates_bad_rows=self.on_bad_video != "raise")
        self.video_ids: Any = range(len(self.videos))  # a pickle of format 1 may lack those that it skipped
        self.row_buckets: NDArray[np.int64] | None = None  # their codes, once they have been found
        self.shared = SharedState(len(self.videos), len(self))
        self.next_passes: dict[tuple[int, int], int] = {}  # of ClipLoaders, by rank and world size
        self._earlier: deque[int] = deque(maxlen=_REMEMBERED_ITEMS)
        self._this_thread = threading.local()

    def __len__(self) -> int:
        return len(self.video_ids) * self.per_video

    def _video_of(self, item: int) -> int:
        return int(self.video_ids[item // self.per_video])

    def _key_of(self, item: int) -> int:
        """Returns what an item's random draws are filed under."""
        return self._video_of(item) * self.per_video + item % self.per_video

    def _row(self, video_id: int, bucket: Bucket | None = None) -> Row:
        return Row(video_id, video_id, self._spans.of(video_id), row_fields(self._labels, video_id), bucket)

    # ---- Buckets ----

    def bucket_codes(self) -> NDArray[np.int64]:
        """Returns each item's bucket. The first call opens every video."""
        if not self.recipe.buckets:
            raise ValueError("this dataset has no buckets")
        if self.row_buckets is None:
            codes, bad = (
                np.full(len(self.videos), NO_BUCKET),
                None if self.on_bad_video == "raise" else dict[int, str](),
            )
            try:
                for video_id, code in for_each_video(self.videos, self.video_ids, self._survey, thread_count(0), bad):
                    codes[video_id] = code
            finally:
                for video_id, message in (bad or {}).items():
                    self.shared.note_bad(video_id, message)
            self.row_buckets = codes
        return self.row_buckets.repeat(self.per_video)

    def _survey(self, video_id: int, report: object) -> int:
        """It opens the video itself, as a lazy cache would first make its entry."""
        row = Row(video_id, video_id, self._spans.of(video_id), {})
        with closing(self.recipe.opener.open(video_id)) as video:
            stretch = video.stretch if self.recipe.spec.squares_pixels else SQUARE
            return self.recipe.bucket_of(row, video.name, video.timeline, video.size, stretch).code

    def _known_bucket(self, item: int) -> Bucket | None:
        code = NO_BUCKET if self.row_buckets is None else int(self.row_buckets[self._video_of(item)])
        return None if code == NO_BUCKET else Bucket.of_code(code)

    # ---- Reading ----

    def tasks(self, request: BatchRequest) -> list[Task]:
        """Returns one for each video of a batch, so that its clips can share their decoding."""
        tasks: dict[int, Task] = {}
        for position, item in request.items.items():
            video_id = self._video_of(item)
            tasks.setdefault(video_id, Task(video_id, {})).items[position] = item
        return list(tasks.values())

    def _reading(self, task: Task, request: BatchRequest, is_substitute: bool) -> Iterator[tuple[int, Item | None]]:
        """Looks up the row's label and span at once, and decodes when the result is iterated.

        A substitute takes the bucket and the random draws of the item that it replaces, and so is not a mere copy.
        """
        wanted = {
            at: Wanted(item % self.per_video, request.draw_ids[at], self._key_of(request.items[at]))
            for at, item in task.items.items()
        }
        row = self._row(task.video_id, self._known_bucket(request.items[min(wanted)]) if is_substitute else None)
        return self.recipe.read(row, wanted, request.batch, request.device, self.shared)

    def _under_policy(self, outcomes: Iterable[tuple[int, Item | None]], request: BatchRequest) -> dict[int, Item]:
        """Returns the items by their positions in the batch, without those that are skipped."""
        replaces = self.on_bad_video == "replace"
        return {at: item or self.substitute(at, request) for at, item in outcomes if item or replaces}

    def read(self, task: Task, request: BatchRequest, is_substitute: bool = False) -> dict[int, Item]:
        outcomes = self._reading(task, request, is_substitute)
        if not is_substitute:
            return self._under_policy(outcomes, request)
        return {at: Item(item | {"is_substitute": True}, item.batch, item.draw) for at, item in outcomes if item}

    def _read_side_by_side(self, tasks: list[Task], request: BatchRequest, threads: int) -> list[dict[int, Item]]:
        """Other threads only decode. The user's columns and functions stay on this one, as a DataLoader promises."""

        def decode(take_row: Callable[[], None], outcomes: Iterator[tuple[int, Item | None]]) -> list[Any]:
            take_row()
            return list(outcomes)

        with pool(threads) as decoding:
            waits: list[Callable[[], Any]] = []
            for task in tasks:
                outcomes = self._reading(task, request, is_substitute=False)
                try:
                    waits.append(
                        decoding.submit(decode, self.videos.fetch_for_another_thread(task.video_id), outcomes).result
                    )
                except (MissingVideoError, OpenError, OSError):  # the policy judges it when the row is asked for again
                    waits.append(partial(list, outcomes))
            return [self._under_policy(wait(), request) for wait in waits]

    def _threads_for(self, tasks: list[Task]) -> int:
        """A DataLoader without workers would leave all cores but one idle. In a worker, torch has one thread."""
        is_single = (
            self.recipe.spec.is_for_gpu or self.recipe.placing.is_users or self.videos.opening.threads is not None
        )
        return 1 if is_single else min(torch.get_num_threads(), len(tasks))

    def read_and_finish(self, task: Task, request: BatchRequest) -> dict[int, Any]:
        return {position: self.recipe.finish(item) for position, item in self.read(task, request).items()}

    def read_batch(self, indices: Sequence[SupportsIndex], allocate: Allocator) -> list[Any]:
        """The result is never empty, as a DataLoader could not collate that."""
        context: LoaderContext | None = getattr(self._this_thread, "context", None)
        items = {position: self._item_number(index) for position, index in enumerate(indices)}
        others = partial(self.earlier_then_any, tuple(self._earlier))
        batch = Batch(len(items), allocator_for(self.recipe.spec, allocate))
        if context is not None and context.draw_id is not None:
            draws = {at: context.draw_id + _variant_in(context, item) for at, item in items.items()}
            request = BatchRequest(items, draws, context.others or others, None, batch)
        else:
            request = BatchRequest(
                items, {at: self._next_draw_id(item) for at, item in items.items()}, others, None, batch
            )
            self._earlier.extend(() if self.on_bad_video == "raise" else items.values())
        if (threads := self._threads_for(tasks := self.tasks(request))) > 1:
            read = self._read_side_by_side(tasks, request, threads)
        else:
            read = [self.read(task, request) for task in tasks]
        results = [self.recipe.finish(item) for item in in_order(read)]
        if results or not items:
            return results
        if context is not None and context.may_skip:
            raise _SkippedError
        return [self.finished_substitute(request)]

    def read_through(self, get_item: Callable[[int], Any], index: int, context: LoaderContext) -> list[Any]:
        """Calls a subclass's own `__getitem__`. Returns its item, or nothing if that is skipped."""
        self._this_thread.context = context
        try:
            return [get_item(index)]
        except _SkippedError:
            return []
        finally:
            self._this_thread.context = None

    def _item_number(self, index: object) -> int:
        number = checks.integer("an index", index)
        if not -len(self) <= number < len(self):
            raise IndexError(f"index {number} is out of range for a dataset of {len(self)} clips")
        return number % len(self)

    def _next_draw_id(self, item: int) -> int:
        """Each rank counts only its own reads, so the rank is part of the draw id.

        The exception is an item's first draw under a seed that was given. That is the same on all ranks, for as long
        as this can still be the first pass since `set_epoch`.
        """
        shared, (rank, world_size) = self.shared, self.shared.ranks()
        repeat, share, is_alike = shared.count_read(item), shard_size(len(self), 0, world_size), world_size == 1
        if world_size > 1 and not self.recipe.has_drawn_seed:
            is_alike = shared.count_read_of_any(share) < share and repeat == 0
        return draw_id(shared["epoch"], repeat, 0 if is_alike else rank + 1, shared.trainer_steps())

    # ---- Substitutes ----

    def earlier_then_any(self, earlier: Sequence[int], rng: np.random.Generator) -> Iterator[int]:
        """The more recently an item was asked for, the more surely it is of the same split, so those come first."""
        yield from reversed(earlier)
        ever_read = self.shared.items_ever_read()
        yield from rng.choice(ever_read, min(len(ever_read), MOST_SUBSTITUTES), replace=False).tolist()
        rows = rng.choice(len(self.video_ids), min(len(self.video_ids), MOST_SUBSTITUTES), replace=False)
        yield from (rows * self.per_video).tolist()

    def _candidates(self, position: int, request: BatchRequest) -> Iterator[int]:
        key, bucket = self._key_of(request.items[position]), self._known_bucket(request.items[position])
        rng = np.random.default_rng([self.recipe.seed, request.draw_ids[position], Purpose.REPLACEMENT, key])
        for item in itertools.chain(rng.permutation(list(request.items.values())).tolist(), request.others(rng)):
            if item >= len(self):  # a subclass may have more items
                continue
            if bucket is None or ((own := self._known_bucket(item)) is not None and own.frames >= bucket.frames):
                yield item

    def substitute(self, position: int, request: BatchRequest) -> Item:
        bad_video = self._video_of(request.items[position])
        tried = {bad_video}
        for item in self._candidates(position, request):
            if (video_id := self._video_of(item)) not in tried:
                tried.add(video_id)
                if items := self.read(Task(video_id, {position: item}), request, is_substitute=True):
                    return items[position]
                if len(tried) > MOST_SUBSTITUTES:
                    break
        raise OpenError(f"found no video that can be read, to take the place of {self.shared.bad()[bad_video]}")

    def finished_substitute(self, request: BatchRequest) -> Any:
        """Returns the one item of a batch that would otherwise be empty."""
        return self.recipe.finish(self.substitute(min(request.items), request))

    def items_of_videos_that_open(self) -> list[int]:
        """Under "skip", the order of a loader's state of format 1 is over these items alone."""
        recipe = self.recipe
        pipeline = Pipeline(recipe.open_videos, recipe.spec, recipe.seed, self.on_bad_video, self.shared)

        def try_video(video_id: int, report: object) -> None:
            with recipe.open_videos.lease(video_id) as video:
                pipeline.views(video, Clip(0, recipe.placing.place(video.timeline, None, 0, 0, [0]).frames, 0, 0))

        opening = dict(for_each_video(self.videos, list(map(int, self.video_ids)), try_video, thread_count(0), {}))
        recipe.open_videos.close()
        return [item for item in range(len(self)) if self._video_of(item) in opening]


def _variant_in(context: LoaderContext, item: int) -> int:
    """A subclass may read other items than its own, or the same one several times. Each such read draws anew.

    Its variant packs the loader's index above the count of reads. The low 32 bits are left to the loader's variant.
    """
    context.reads += 1
    is_plain = context.reads == 1 and item == context.index
    return draw_id(0, variant=0 if is_plain else (context.index << 64) + (context.reads << 32))


def in_order(results: list[dict[int, Any]]) -> list[Any]:
    items = {position: item for result in results for position, item in result.items()}
    return [items[position] for position in sorted(items)]
