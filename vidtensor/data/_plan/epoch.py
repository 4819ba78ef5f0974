"""One shard of one epoch of a plan: its order, and the reading of it."""

import itertools
import math
import zlib
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from vidtensor._base import OnBadVideo, Order, Purpose, checks
from vidtensor._output import OutputSpec
from vidtensor.data._cache import CacheFolder, sample_spec
from vidtensor.data._pipeline import BadVideoLog, Clip, Group, OpenVideo, OpenVideos, Pipeline
from vidtensor.data._plan.order import buffered, permutation, ranges, shard_size, shard_start
from vidtensor.data._plan.state import PlanState, Shard
from vidtensor.data._videos import MOST_SUBSTITUTES
from vidtensor.data.cache import folder_of
from vidtensor.data.samples import Sample
from vidtensor.errors import OpenError

_CHECKSUM = "checksum of the requests"
_BLOCK = 1024  # the requests whose columns become Python objects together


class Buffer(NamedTuple):
    """The bounds of a shuffle buffer, under the names that saved states have for them."""

    shuffle_buffer: int  # 0 means no bound if the bytes have one, and otherwise no buffer
    shuffle_buffer_bytes: int | None

    @classmethod
    def checked(cls, given: Mapping[str, Any], order: Order) -> "Buffer":
        samples, most_bytes = given.get("shuffle_buffer"), given.get("shuffle_buffer_bytes")
        if samples is None and most_bytes is None and order == "grouped":
            return cls(1024, 1 << 30)
        samples = 0 if samples is None else checks.integer("shuffle_buffer", samples, 0)
        return cls(samples, None if most_bytes is None else checks.integer("shuffle_buffer_bytes", most_bytes, 1))


class Reading(NamedTuple):
    """How a plan is to be read: the checked arguments of `ReadPlan.iterate`, but for the epoch and the shard."""

    order: Order
    buffer: Buffer
    has_default_buffer: bool
    max_open: int
    cache: CacheFolder | None
    threads: int
    spec: OutputSpec
    seed: int | None  # of the transforms, or None for the plan's

    @classmethod
    def checked(cls, given: Mapping[str, Any]) -> "Reading":
        options = dict(given)
        order = checks.choice("order", options.pop("order", "grouped"), get_args(Order))
        bounds = {name: options.pop(name, None) for name in Buffer._fields}
        buffer, is_default = Buffer.checked(bounds, order), all(bound is None for bound in bounds.values())
        max_open = checks.integer("max_open", options.pop("max_open", 4), 1)
        cache = folder_of(options.pop("cache", None))
        threads, seed = checks.integer("threads", options.pop("threads", 1), 0), options.pop("seed", None)
        spec = sample_spec(options, cache.size if cache else None)
        seed = None if seed is None else checks.integer("seed", seed, 0)
        return cls(order, buffer, is_default, max_open, cache, threads, spec, seed)


@dataclass(eq=False)
class Epoch:
    """The order follows from the arguments alone: not from the cache, nor from which samples turn out to be bad."""

    plan: PlanState
    shard: Shard
    reading: Reading
    on_bad_video: OnBadVideo
    log: BadVideoLog
    ignores_crops: bool = False  # in sizing the shuffle buffer

    def __len__(self) -> int:
        return shard_size(len(self.plan), self.shard.shard, self.shard.num_shards)

    def resumed(self, state: Mapping[str, Any], takes_its_epoch: bool) -> "Epoch":
        """Takes the state's values for what was left to its default. A state of another order is refused."""
        epoch = replace(self, ignores_crops=False)
        if takes_its_epoch:
            epoch.shard = self.shard._replace(epoch=checks.integer("the state's epoch", state.get("epoch"), 0))
        if self.reading.has_default_buffer:
            epoch.reading = self.reading._replace(buffer=Buffer.checked(state, self.reading.order))
        differing = [name for name, value in epoch.identity.items() if state.get(name) != value]
        if differing == [_CHECKSUM]:  # the first release sized its buffer by uncropped pictures
            epoch = replace(epoch, ignores_crops=True)
        checks.same_state(state, epoch.identity)
        return epoch

    # ---- Order ----

    @cached_property
    def _reading_order(self) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """The requests, and how many of them are read together each time."""
        survey, (epoch, shard, num_shards) = self.plan.survey, self.shard
        if self.reading.order == "random":
            start = shard_start(len(self.plan), shard, num_shards)
            chosen = permutation(len(self.plan), self.plan.seed, epoch)[start : start + len(self)]
            return survey.order[chosen], np.ones(len(self), np.int32)
        groups, firsts, counts = self.plan.pieces(self.shard, is_shuffled=self.reading.order == "grouped")
        return survey.order[ranges(survey.group_starts()[groups] + firsts, counts)], counts

    def _uncropped_sizes(self) -> NDArray[np.int64]:
        sizes = self.plan.survey.sizes.copy()
        for video_id in np.flatnonzero(self.plan.survey.frame_counts).tolist():
            with closing(self.plan.opener.open(video_id)) as video:
                info, size = video.core.info(), video.timeline.core.stored_size()
            sizes[video_id] = size[::-1] if info["is_transposed"] and not info["is_oriented_by_bitstream"] else size
        return sizes

    @cached_property
    def _sample_bytes(self) -> NDArray[np.int64]:
        """The bytes of one sample of each video. A video that the transforms do not fit gives no samples."""
        all_sizes = self._uncropped_sizes() if self.ignores_crops else self.plan.survey.sizes
        sizes, size_of_video = np.unique(all_sizes, axis=0, return_inverse=True)
        counts, spec, length = np.zeros(len(sizes), np.int64), self.reading.spec, self.plan.requests.clip.length
        for position, (height, width) in enumerate(sizes.tolist()):
            with suppress(ValueError):
                if height > 0:
                    size = spec.views((height, width), 1, length, 0, takes_crops=True).size
                    counts[position] = spec.byte_count(spec.clip_shape(spec.crop_count, length, size))
        return counts[size_of_video.ravel()]

    def _leaving_order(self) -> Iterator[int]:
        """Yields places in the reading order, as they leave the shuffle buffer."""
        most_samples, most_bytes = self.reading.buffer
        if most_samples <= 1 and most_bytes is None:
            return iter(range(len(self)))
        sizes: Iterator[int] = itertools.repeat(0, len(self))
        if most_bytes is not None:
            sizes = map(int, self._sample_bytes[self.plan.requests.video_ids[self._reading_order[0]]])
        entropy = [self.plan.seed, self.shard.epoch, Purpose.BUFFER, self.shard.shard]
        return buffered(sizes, most_samples or math.inf, most_bytes or math.inf, entropy)

    @cached_property
    def identity(self) -> dict[str, Any]:
        """All that decides the order."""
        buffer, checksum = self.reading.buffer, 0
        columns: list[NDArray[Any]] = [self._reading_order[0], self.plan.requests.video_ids, self.plan.requests.frames]
        for column in columns if buffer.shuffle_buffer_bytes is None else [*columns, self._sample_bytes]:
            checksum = zlib.crc32(column.ravel().view(np.uint8).data, checksum)
        order = {"seed": self.plan.seed, **self.shard._asdict(), "order": self.reading.order}
        return {**order, **buffer._asdict(), _CHECKSUM: checksum}

    # ---- Reading ----

    @cached_property
    def _pipeline(self) -> Pipeline:
        reading = self.reading
        videos = OpenVideos(self.plan.opener, reading.cache, reading.spec, reading.max_open, reading.threads)
        seed = self.plan.seed if reading.seed is None else reading.seed
        return Pipeline(videos, reading.spec, seed, self.on_bad_video, self.log)

    def samples(self, position: int) -> Generator[Sample | None, None, None]:
        """Yields the samples from a position on, with None for each that is skipped."""
        leaving, to_read = self._leaving_order(), np.ones(len(self), bool)
        to_read[np.fromiter(itertools.islice(leaving, position), np.int32)] = False
        held: dict[int, Sample | None] = {}
        with closing(self._pipeline.videos), closing(self._read_in_order(to_read)) as arriving:
            for place in leaving:
                while place not in held:
                    held.update([next(arriving)])
                yield held.pop(place)

    def extra(self) -> Sample:
        """Returns a random sample of the plan, for evening out shards."""
        with closing(self._pipeline.videos):
            return self._substitute(len(self.plan.requests) + self.shard.shard, 0, None)

    def check_any_was_read(self) -> None:
        if self.shard.num_shards == 1:
            self.plan.tally.check_any_was_read()

    def _read_in_order(self, to_read: NDArray[np.bool_]) -> Generator[tuple[int, Sample | None], None, None]:
        requests, counts = self._reading_order
        ends = counts.cumsum(dtype=np.int32)
        for piece in range(ends.searchsorted(to_read.argmax(), "right"), len(ends)):
            start = int(ends[piece] - counts[piece])
            places = start + np.flatnonzero(to_read[start : ends[piece]])
            with closing(self._read(requests[places].data)) as outcomes:  # a memoryview is a lazy list of ints
                for place, (request, outcome) in zip(places.data, outcomes, strict=True):
                    if isinstance(outcome, Sample):
                        yield place, outcome
                    elif self.on_bad_video == "replace":
                        yield place, self._substitute(request, place, outcome)
                    else:
                        yield place, None

    def _read(
        self, requests: Sequence[int], in_place_of: int | None = None
    ) -> Generator[tuple[int, Sample | Exception], None, None]:
        """The requests are of one video, and sorted by their earliest frame."""
        if not requests:
            return
        video_id = int(self.plan.requests.video_ids[requests[0]])
        if video_id in self.plan.survey.bad:
            yield from zip(requests, itertools.repeat(OpenError(self.plan.survey.bad[video_id])))
        else:
            place = partial(self._place, in_place_of=in_place_of)
            yield from self._pipeline.read(video_id, requests, place, None, retries=in_place_of is None)

    def _place(self, video: OpenVideo, requests: Sequence[int], in_place_of: int | None) -> list[Group]:
        """A substitute takes the random draws of the request that it replaces, and so is not a mere copy."""
        columns, survey, count = self.plan.requests, self.plan.survey, len(video.timeline)
        planned = int(survey.fingerprints[video.video_id]), survey.frame_counts[video.video_id]
        if (video.timeline.core.fingerprint(), count) != planned:
            raise OpenError(f"{video.name} has changed since the plan was made")

        def clips() -> Iterator[Clip]:
            for start in range(0, len(requests), _BLOCK):
                block = requests[start : start + _BLOCK]
                for request, row in zip(block, columns.rows(columns.frames[np.asarray(block)], count), strict=True):
                    key = request if in_place_of is None else in_place_of
                    yield Clip(request, row.astype(np.int64), self.shard.epoch, key)

        return [Group(clips(), columns.distinct_rows(requests, count)[0] if len(requests) > 1 else None)]

    def _substitute(self, request: int, place: int, cause: Exception | None) -> Sample:
        """Replaces a request by one that was read before `place` in this shard, or else by any."""
        rng = np.random.default_rng([self.plan.seed, self.shard.epoch, Purpose.REPLACEMENT, request])
        for candidates in (self._reading_order[0][:place], self._readable_requests):
            for candidate in rng.choice(candidates, MOST_SUBSTITUTES if len(candidates) else 0).tolist():
                [(_, outcome)] = self._read([candidate], in_place_of=request)
                if isinstance(outcome, Sample):
                    return replace(outcome, is_substitute=True)
        self.check_any_was_read()
        raise OpenError(f"found no request that can be read, to take the place of another: {cause}") from cause

    @cached_property
    def _readable_requests(self) -> NDArray[np.intp]:
        return np.flatnonzero((self.plan.survey.frame_counts > 0)[self.plan.requests.video_ids])
