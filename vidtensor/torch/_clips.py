"""What lies behind a ClipDataset: where its clips begin, its batches, and what takes the place of a bad sample."""

import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, SupportsIndex, get_args

import numpy as np

from vidtensor import _core
from vidtensor._base import OnBadVideo, Pixels, Purpose, checks
from vidtensor._output import OutputSpec
from vidtensor._reading import ClipSpec, regular_starts
from vidtensor.data._cache import RawReader, sample_spec
from vidtensor.data._pipeline import Clip, Group, Opener, OpenVideo, OpenVideos, Pipeline
from vidtensor.data._plan import shard_size
from vidtensor.data._videos import MOST_SUBSTITUTES, VideoList, for_each_video, thread_count
from vidtensor.data.cache import folder_of, portable
from vidtensor.data.samples import Sample
from vidtensor.errors import OpenError, UnfitError
from vidtensor.torch._batch import Allocator, Batch, Item, allocator_for, check_labels, fields, torch_options
from vidtensor.torch._shared import SharedState, draw_id

_REMEMBERED_ITEMS = 256


class BatchRequest(NamedTuple):
    items: list[int]
    draw_ids: list[int]  # one for each item
    earlier: Sequence[int]  # the items that were asked for just before
    spec: OutputSpec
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
    earlier: Sequence[int] = ()
    reads: int = 0


class _SkippedError(Exception):
    """It passes through a subclass's `__getitem__`, to the loader."""


class Clips:
    def __init__(self, given: Mapping[str, Any]) -> None:
        """`given` has the arguments of ClipDataset, with the output options under "options"."""
        self.videos, self._labels = VideoList(given["videos"], given.get("decoder_options")), given["labels"]
        check_labels(self._labels, len(self.videos), "videos")
        spacing = given["num_indices_between_frames"], given["seconds_between_frames"]
        self._clip = ClipSpec.checked(given["num_frames_per_clip"], given["policy"], *spacing)
        if self._clip.length > self.videos.opening.limits.max_frames:
            raise ValueError(f"num_frames_per_clip={self._clip.length} exceeds Limits.max_frames")
        self._per_video = checks.integer("clips_per_video", given["clips_per_video"], 1)
        self.is_random = checks.choice("sampling", given["sampling"], ("random", "regular")) == "random"
        self.on_bad_video = checks.choice("on_bad_video", given["on_bad_video"], get_args(OnBadVideo))
        self.has_drawn_seed = given["seed"] is None
        self.seed = 0 if self.has_drawn_seed else checks.integer("seed", given["seed"], 0)
        cache, opener = folder_of(given["cache"]), Opener(self.videos, given["indexes"])
        self.spec = sample_spec(options := torch_options(given["options"]), cache.size if cache else None)
        self.open_videos = OpenVideos(opener, cache, self.spec, given["max_open"])
        resolved = {"videos": self.videos.sources, "cache": portable(cache), "indexes": opener.store}
        self.arguments = {
            **given,
            **resolved,
            "options": options,
            "decoder_options": self.videos.opening.given,
        }  # for pickles
        self.video_ids = np.arange(len(self.videos))  # a pickle of format 1 may lack those that it skipped
        self.shared = SharedState(len(self.videos), len(self))
        self.next_passes: dict[tuple[int, int], int] = {}  # of ClipLoaders, by rank and world size
        self._earlier: deque[int] = deque(maxlen=_REMEMBERED_ITEMS)
        self._this_thread = threading.local()

    def __len__(self) -> int:
        return len(self.video_ids) * self._per_video

    def _video_of(self, item: int) -> int:
        return int(self.video_ids[item // self._per_video])

    def _key_of(self, item: int) -> int:
        """Returns what an item's random draws are filed under."""
        return self._video_of(item) * self._per_video + item % self._per_video

    def _pipeline(self, spec: OutputSpec) -> Pipeline:
        return Pipeline(self.open_videos, spec, self.seed, self.on_bad_video, self.shared)

    # ---- Placing clips ----

    def _clip_of(self, video: OpenVideo, number: int, item: int, draw: int, key: int) -> Clip:
        """A clip that cannot fit begins at the first frame."""
        timeline, spec, places = video.timeline, self._clip, self._clip.start_count(video.timeline)
        if places < 1 and spec.policy == "error":
            raise UnfitError(f"{video.name}: a clip reaches beyond the number of frames in the video, {len(timeline)}")
        fits, places = places >= 1, max(places, 1)
        if self.is_random:
            place = int(_core.Draws(self.seed, draw, Purpose.POSITION, key)() * places)
        elif self._per_video == 1:
            place = (places - 1) // 2
        else:
            place = int(regular_starts(0, places, self._per_video)[item % self._per_video])
        if fits and not spec.seconds:  # the usual case needs none of the arithmetic on arrays
            return Clip(number, np.arange(place, place + spec.reach + 1, spec.step), draw, key)
        return Clip(number, spec.frames(timeline, np.array([spec.start_at(timeline, place)]))[0], draw, key)

    def _place(self, task: Task, request: BatchRequest, video: OpenVideo, positions: Sequence[int]) -> Iterator[Group]:
        """A substitute takes the random draws of the item that it replaces, and so is not a mere copy."""
        self._pipeline(request.spec).check_length(video, self._clip.length)
        clips = [
            self._clip_of(video, at, task.items[at], request.draw_ids[at], self._key_of(request.items[at]))
            for at in positions
        ]
        if len(clips) == 1 or isinstance(video.reader, RawReader):  # there is no decoding to share
            yield Group(clips, None)
            return
        clips.sort(key=lambda clip: clip.frames[0])
        rows = np.array([clip.frames for clip in clips], np.int32)
        edges = [*video.reader.timeline.core.group(rows)[0][:, 0].tolist(), len(rows)]
        for start, stop in itertools.pairwise(edges):
            yield Group(clips[start:stop], rows[start:stop] if stop - start > 1 else None)

    # ---- Reading ----

    def tasks(self, request: BatchRequest) -> list[Task]:
        """Returns one for each video of a batch, so that its clips can share their decoding."""
        tasks: dict[int, Task] = {}
        for position, item in enumerate(request.items):
            video_id = self._video_of(item)
            tasks.setdefault(video_id, Task(video_id, {})).items[position] = item
        return list(tasks.values())

    def read(self, task: Task, request: BatchRequest, is_substitute: bool = False) -> dict[int, Item]:
        """Returns the items by their positions in the batch, without those that are skipped."""
        items, pipeline, place = {}, self._pipeline(request.spec), partial(self._place, task, request)
        slots: dict[int, Any] = {}

        def memory_for(position: int, shape: tuple[int, ...], dtype: str) -> Pixels:
            """An array is much quicker to check than a tensor, which goes through DLPack."""
            slot = slots[position] = request.batch.slot(position, shape, dtype)
            return slot if slot.is_cuda or dtype == "bfloat16" else slot.numpy()

        outcomes = pipeline.read(task.video_id, list(task.items), place, memory_for, len(task.items) > 1)
        for position, outcome in outcomes:
            if isinstance(outcome, Sample):
                outcome.data, outcome.is_substitute = slots.pop(position), is_substitute
                items[position] = Item(fields(outcome, self._labels, task.video_id, self.on_bad_video), request.batch)
            elif self.on_bad_video == "replace" and not is_substitute:
                items[position] = self.substitute(position, request)
        return items

    def read_batch(self, indices: Sequence[SupportsIndex], allocate: Allocator) -> list[Any]:
        """The result is never empty, as a DataLoader could not collate that."""
        context: LoaderContext | None = getattr(self._this_thread, "context", None)
        items, earlier = [self._item_number(index) for index in indices], tuple(self._earlier)
        batch = Batch(len(items), allocator_for(self.spec, allocate))
        if context is not None and context.draw_id is not None:
            draws = [context.draw_id + _variant_in(context, item) for item in items]
            request = BatchRequest(items, draws, context.earlier, self.spec, batch)
        else:
            request = BatchRequest(items, [self._next_draw_id(item) for item in items], earlier, self.spec, batch)
            self._earlier.extend(() if self.on_bad_video == "raise" else items)
        results = in_order([self.read(task, request) for task in self.tasks(request)])
        if results or not items:
            return results
        if context is not None and context.may_skip:
            raise _SkippedError
        return [self.substitute(0, request)]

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
        if world_size > 1 and not self.has_drawn_seed:
            is_alike = shared.count_read_of_any(share) < share and repeat == 0
        return draw_id(shared["epoch"], repeat, 0 if is_alike else rank + 1, shared.trainer_steps())

    # ---- Substitutes ----

    def _candidates(self, position: int, request: BatchRequest) -> Iterator[int]:
        """The more recently an item was asked for, the more surely it is of the same split, so those come first."""
        key = self._key_of(request.items[position])
        rng = np.random.default_rng([self.seed, request.draw_ids[position], Purpose.REPLACEMENT, key])
        yield from rng.permutation(request.items).tolist()
        yield from (int(item) for item in reversed(request.earlier) if item < len(self))
        for items in (self.shared.items_ever_read(), np.arange(0, len(self), self._per_video)):
            yield from rng.choice(items, min(len(items), MOST_SUBSTITUTES), replace=False).tolist()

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

    def items_of_videos_that_open(self) -> list[int]:
        """Under "skip", the order of a loader's state of format 1 is over these items alone."""

        def try_video(video_id: int, report: object) -> None:
            with self.open_videos.lease(video_id) as video:
                self._pipeline(self.spec).views(video, self._clip_of(video, 0, 0, 0, 0))

        opening = dict(for_each_video(self.videos, self.video_ids.tolist(), try_video, thread_count(0), {}))
        self.open_videos.close()
        return [item for item in range(len(self)) if self._video_of(item) in opening]


def _variant_in(context: LoaderContext, item: int) -> int:
    """A subclass may read other items than its own, or the same one several times. Each such read draws anew.

    Its variant packs the loader's index above the count of reads. The low 32 bits are left to the loader's variant.
    """
    context.reads += 1
    is_plain = context.reads == 1 and item == context.index
    return draw_id(0, variant=0 if is_plain else (context.index << 64) + (context.reads << 32))


def in_order(results: list[dict[int, Item]]) -> list[Any]:
    items = {position: item for result in results for position, item in result.items()}
    return [items[position] for position in sorted(items)]
