"""How a row becomes items. Both datasets of clips read through this."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import NoneType
from typing import Any, NamedTuple, get_args

import numpy as np
import torch

from vidtensor import _core
from vidtensor._base import OnBadVideo, Pixels, Purpose, Size, Stretch, checks
from vidtensor._output import DEFAULT_SPEC, OutputSpec
from vidtensor._reading import Excerpt, Timeline
from vidtensor.data._cache import RawReader, sample_spec
from vidtensor.data._pipeline import BadVideoLog, Clip, Group, Opener, OpenVideo, OpenVideos, Pipeline
from vidtensor.data._videos import VideoList
from vidtensor.data.cache import folder_of, portable
from vidtensor.data.samples import Sample
from vidtensor.errors import UnfitError
from vidtensor.torch._batch import Batch, Item, fields, torch_options
from vidtensor.torch._clips.buckets import Bucket, checked_buckets, choose_bucket
from vidtensor.torch._clips.placing import Placed, Placing
from vidtensor.torch._clips.postprocess import OwnGenerator
from vidtensor.torch._clips.spans import Span
from vidtensor.transforms import ResizeToCover, SquarePixels


class Row(NamedTuple):
    video_id: int
    number: int  # what a user's sampling is told
    span: Span | None
    fields: dict[str, Any]  # what its items hold beside the clip's own
    bucket: Bucket | None = None  # if it is settled already


class Wanted(NamedTuple):
    """One of a row's clips. With the seed, `draw_id` and `key` decide all that is random in it."""

    nth: int
    draw_id: int
    key: int


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except UnfitError as error:
        raise type(error)(f"{name}: {error}") from None


def _groups(video: OpenVideo, clips: list[Clip]) -> Iterator[Group]:
    """Finds which clips can share their decoding."""
    if len(clips) == 1 or isinstance(video.reader, RawReader) or len({len(clip.frames) for clip in clips}) > 1:
        yield Group(clips, None)
        return
    clips.sort(key=lambda clip: clip.frames.min())
    rows = np.array([clip.frames for clip in clips], np.int32)
    edges = [*video.reader.timeline.core.group(rows)[0][:, 0].tolist(), len(rows)]
    for start, stop in itertools.pairwise(edges):
        yield Group(clips[start:stop], rows[start:stop] if stop - start > 1 else None)


class Recipe:
    """Threads may share it."""

    def __init__(self, given: Mapping[str, Any], videos: VideoList) -> None:
        """`given` has the dataset's arguments, with the output options under "options"."""
        self.placing, self._postprocess = Placing(given), given.get("postprocess")
        self.buckets = () if given.get("buckets") is None else checked_buckets(given["buckets"])
        self._draw_count = checks.integer("views", given.get("views", 1), 1)
        longest = max(self.buckets).frames if self.buckets else self.placing.length or 1
        if longest * self._draw_count > videos.opening.limits.max_frames:
            raise ValueError(f"num_frames_per_clip={longest}, in all its views, exceeds Limits.max_frames")
        if not callable(self._postprocess):
            checks.instance("postprocess", self._postprocess, NoneType, "a function that takes an item")
        self.on_bad_video = checks.choice("on_bad_video", given["on_bad_video"], get_args(OnBadVideo))
        self.has_drawn_seed = given["seed"] is None
        self.seed = 0 if self.has_drawn_seed else checks.integer("seed", given["seed"], 0)
        cache, self.opener = folder_of(given["cache"]), Opener(videos, given["indexes"])
        options = torch_options(given["options"])
        self.spec = sample_spec(options, cache.size if cache and not self.buckets else None)
        if self.buckets and self.spec.resizes:
            raise ValueError(f"buckets resize each clip to cover its bucket: leave out {self.spec.resizes[0]}")
        self._specs: dict[tuple[Bucket | None, str | None], OutputSpec] = {}
        self.open_videos = OpenVideos(self.opener, cache, self.spec, given["max_open"])
        resolved = {"cache": portable(cache), "indexes": self.opener.store, "decoder_options": videos.opening.given}
        self.arguments = {**given, **resolved, "options": options, "folder": videos.folder}  # for pickles

    def order_seed(self, world_size: int) -> int:
        """Ranks that were seeded apart have drawn different seeds, and must still share one order."""
        return 0 if self.has_drawn_seed and world_size > 1 else self.seed

    def _spec_for(self, bucket: Bucket | None, device: str | None) -> OutputSpec:
        if (spec := self._specs.get((bucket, device))) is None:
            changes: dict[str, Any] = {} if device is None else {"device": device}
            if bucket is not None:
                others = [it for it in self.spec.transforms if not isinstance(it, SquarePixels)]
                squaring = [SquarePixels()] if self.spec.squares_pixels else []
                changes["transforms"] = [*squaring, ResizeToCover((bucket.height, bucket.width)), *others]
            spec = self._specs[bucket, device] = self.spec.overridden(changes)
        return spec

    def bucket_of(self, row: Row, name: str, timeline: Timeline, size: Size, stretch: Stretch) -> Bucket:
        shown = DEFAULT_SPEC.overridden({"transforms": [SquarePixels()]}).views(size, 1, 1, None, stretch).size
        with _naming(name):
            span = timeline if row.span is None else row.span.within(timeline)
        with _naming(f"{name}, row {row.number}"):
            return choose_bucket(self.buckets, shown, lambda length: self.placing.fits(span, length))

    def read(
        self, row: Row, wanted: Mapping[int, Wanted], batch: Batch, device: str | None, log: BadVideoLog
    ) -> Iterator[tuple[int, Item | None]]:
        """Yields each position in the batch with its item, or with None if the policy tolerates its failure."""
        pipeline = Pipeline(
            self.open_videos, self._spec_for(None, device), self.seed, self.on_bad_video, log, self._draw_count
        )
        placed: dict[int, tuple[Placed, Timeline]] = {}
        slots: dict[int, torch.Tensor] = {}

        def place(video: OpenVideo, positions: Sequence[int]) -> Iterator[Group]:
            timeline, bucket, clips = video.timeline, row.bucket, []
            if self.buckets and bucket is None:
                bucket = self.bucket_of(row, video.name, timeline, video.size, video.stretch)
            spec, length = self._spec_for(bucket, device), bucket.frames if bucket else self.placing.length
            pipeline._replace(spec=spec).check_length(video, length or 1)
            with _naming(video.name):
                span: Timeline | Excerpt = timeline if row.span is None else row.span.within(timeline)
                for position in positions:
                    nth, draw, key = wanted[position]
                    clip = self.placing.place(span, length, row.number, nth, [self.seed, draw, Purpose.POSITION, key])
                    placed[position] = clip, timeline
                    clips.append(Clip(position, clip.frames, draw, key, spec))
            return _groups(video, clips)

        def memory_for(position: int, shape: tuple[int, ...], dtype: str) -> Pixels:
            """An array is much quicker to check than a tensor, which goes through DLPack."""
            slot = slots[position] = batch.slot(position, shape, dtype)
            return slot if slot.is_cuda or dtype == "bfloat16" else slot.numpy()

        for position, outcome in pipeline.read(row.video_id, list(wanted), place, memory_for, len(wanted) > 1):
            if not isinstance(outcome, Sample):
                yield position, None
                continue
            outcome.data, (clip, timeline) = slots.pop(position), placed[position]
            item = Item(fields(outcome, row.fields, self.on_bad_video), batch, wanted[position][1:])
            item["pts_seconds"] = torch.from_numpy(timeline.pts_at(outcome.indices))
            item["is_padding"] = torch.from_numpy(
                np.zeros(len(clip.frames), bool) if clip.is_padding is None else clip.is_padding
            )
            yield position, item

    def finish(self, item: Item) -> Any:
        """Applies `postprocess`. It comes last, when the clip is in its batch, and no error of its own is a video's."""
        if self._postprocess is None:
            return item
        draw, key = item.draw
        with OwnGenerator(math.floor(_core.Draws(self.seed, draw, Purpose.POSTPROCESS, key)() * 2**53)):
            result = self._postprocess(item)
        if result is None:
            raise TypeError("postprocess returned None: it must return the item")
        return Item(result, item.batch) if type(result) is dict else result
