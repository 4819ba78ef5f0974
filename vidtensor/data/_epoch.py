"""One shard of one epoch of a plan: its order, and the reading of it."""

import itertools
import math
import zlib
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vidtensor import _checks
from vidtensor.data import _order
from vidtensor.data._reader import OpenVideo, Reader, as_cache, sample_options
from vidtensor.data._requests import Survey
from vidtensor.data._videos import MOST_REPLACEMENTS, is_fault_of_video
from vidtensor.data._window import Window
from vidtensor.data.samples import Sample
from vidtensor.errors import OpenError

if TYPE_CHECKING:
    from vidtensor.data.plan import ReadPlan

_BLOCK = 1024  # requests whose columns become Python objects together


class Shard(NamedTuple):
    epoch: int
    shard: int
    num_shards: int
    order: str

    @classmethod
    def checked(cls, epoch: int, shard: int, num_shards: int, order: str) -> "Shard":
        shard, num_shards = _checks.integer("shard", shard, 0), _checks.integer("num_shards", num_shards, 1)
        if shard >= num_shards:
            raise ValueError(f"shard must be smaller than num_shards={num_shards}, not {shard}")
        order = _checks.choice("order", order, ("grouped", "sequential", "random"))
        return cls(_checks.integer("epoch", epoch, 0), shard, num_shards, order)


def pieces_of(survey: Survey, part: Shard, seed: int) -> _order.Pieces:
    count = len(survey.groups.counts)
    groups = (
        _order.permutation(count, seed, part.epoch) if part.order == "grouped" else np.arange(count, dtype=np.int32)
    )
    return _order.share_out(groups, survey.groups.counts, survey.groups.costs, part.shard, part.num_shards)


class Epoch:
    """The order follows from the arguments alone: not from the cache, nor from which samples turn out to be bad."""

    def __init__(
        self,
        plan: "ReadPlan",
        part: Shard,
        shuffle_buffer: int,
        shuffle_buffer_bytes: int | None,
        max_open: int,
        cache: Any,
        threads: int,
        output_options: Mapping[str, Any],
    ) -> None:
        self._plan, self._requests, self._survey, self._part = plan, plan._requests, plan._survey, part
        self._most_samples = _checks.integer("shuffle_buffer", shuffle_buffer, 0)
        self._most_bytes = (
            None if shuffle_buffer_bytes is None else _checks.integer("shuffle_buffer_bytes", shuffle_buffer_bytes, 1)
        )
        cache, seed = as_cache(cache), output_options.get("seed")
        self._seed = plan._seed if seed is None else _checks.integer("seed", seed, 0)
        self._options = sample_options(output_options, cache)
        self._reader = Reader(plan._opener, cache, max_open, _checks.integer("threads", threads, 0))
        self.on_bad_video = plan._on_bad_video
        self.note_bad: Callable[[int, str], object] = plan._bad.setdefault

    def __len__(self) -> int:
        return _order.shard_size(len(self._plan), self._part.shard, self._part.num_shards)

    # ---- Order ----

    @cached_property
    def _reading_order(self) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """The requests, and how many are read together each time."""
        survey, part = self._survey, self._part
        if part.order == "random":
            start = _order.shard_start(len(survey.order), part.shard, part.num_shards)
            chosen = _order.permutation(len(survey.order), self._plan._seed, part.epoch)[start : start + len(self)]
            return survey.order[chosen], np.ones(len(self), np.int32)
        groups, firsts, counts = pieces_of(survey, part, self._plan._seed)
        return survey.order[_order.ranges(survey.group_starts()[groups] + firsts, counts)], counts

    @cached_property
    def _sample_bytes(self) -> NDArray[np.int64]:
        """By video. A video that the transforms do not fit gives no samples."""
        sizes, size_of_video = np.unique(self._survey.sizes, axis=0, return_inverse=True)
        counts, options, length = np.zeros(len(sizes), np.int64), self._options, self._requests.length
        for position, (height, width) in enumerate(sizes.tolist()):
            with suppress(ValueError):
                if height > 0:
                    size = options.views((height, width), 1, length, 0).size
                    counts[position] = options.byte_count(options.shape((length,), size))
        return counts[size_of_video.ravel()]

    def _leaving_order(self) -> Iterator[int]:
        """Places in the reading order."""
        if self._most_samples <= 1 and self._most_bytes is None:
            return iter(range(len(self)))
        sizes: Iterator[int] = itertools.repeat(0, len(self))
        if self._most_bytes is not None:
            sizes = map(int, self._sample_bytes[self._requests.video_ids[self._reading_order[0]]])
        entropy = [self._plan._seed, self._part.epoch, _order.Purpose.BUFFER, self._part.shard]
        return _order.buffered(sizes, self._most_samples or math.inf, self._most_bytes or math.inf, entropy)

    @cached_property
    def identity(self) -> dict[str, Any]:
        """All that decides the order."""
        columns: list[NDArray[Any]] = [self._reading_order[0], self._requests.video_ids, self._requests.frames]
        checksum = 0
        for column in columns if self._most_bytes is None else [*columns, self._sample_bytes]:
            checksum = zlib.crc32(column.ravel().view(np.uint8).data, checksum)
        buffer = {"shuffle_buffer": self._most_samples, "shuffle_buffer_bytes": self._most_bytes}
        return {"seed": self._plan._seed, **self._part._asdict(), **buffer, "checksum of the requests": checksum}

    # ---- Reading ----

    def samples(self, position: int) -> Generator[Sample | None, None, None]:
        """From a position on, with None for each that is skipped."""
        leaving, to_read = self._leaving_order(), np.ones(len(self), bool)
        to_read[np.fromiter(itertools.islice(leaving, position), np.int32)] = False
        held: dict[int, Sample | None] = {}
        with closing(self._reader), closing(self._read_in_order(to_read)) as arriving:
            for place in leaving:
                while place not in held:
                    held.update([next(arriving)])
                yield held.pop(place)

    def extra(self) -> Sample:
        """A random sample of the plan, for evening out shards."""
        with closing(self._reader):
            return self._any_other(len(self._requests) + self._part.shard, None)

    def _read_in_order(self, to_read: NDArray[np.bool_]) -> Generator[tuple[int, Sample | None], None, None]:
        requests, counts = self._reading_order
        ends = counts.cumsum(dtype=np.int32)
        for piece in range(ends.searchsorted(to_read.argmax(), "right"), len(ends)):
            start = int(ends[piece] - counts[piece])
            places = start + np.flatnonzero(to_read[start : ends[piece]])
            with closing(self._read_group(requests[places])) as samples:
                for place in places:
                    yield int(place), next(samples)
                next(samples, None)  # which hands its video back

    def _read_group(self, requests: NDArray[np.int32]) -> Generator[Sample | None, None, None]:
        done = 0
        try:
            for sample in self._read_or_fail(requests):
                done += 1
                yield sample
        except Exception as error:
            self._tolerate(requests[0], error)
            # Damage may have spared the other requests.
            for request in requests[done:]:
                yield self._read_alone(request) or (
                    self._any_other(int(request), error) if self.on_bad_video == "replace" else None
                )

    def _tolerate(self, request: int, error: Exception) -> None:
        if self.on_bad_video == "raise" or not is_fault_of_video(error):
            raise error
        video_id = int(self._requests.video_ids[request])
        self.note_bad(video_id, self._plan._opener.videos.describe(video_id, error))

    def _read_alone(self, request: int) -> Sample | None:
        try:
            [sample] = self._read_or_fail(np.array([request], np.int32))
        except Exception as error:
            self._tolerate(request, error)
            return None
        return sample

    def _any_other(self, position: int, cause: Exception | None) -> Sample:
        rng = np.random.default_rng([self._plan._seed, self._part.epoch, _order.Purpose.REPLACEMENT, position])
        for request in rng.choice(self._sound_requests, MOST_REPLACEMENTS if len(self._sound_requests) else 0):
            if sample := self._read_alone(request):
                return sample
        raise OpenError(f"found no request that can be read, to take the place of another: {cause}") from cause

    @cached_property
    def _sound_requests(self) -> NDArray[np.intp]:
        return np.flatnonzero((self._survey.frame_counts > 0)[self._requests.video_ids])

    def _read_or_fail(self, requests: NDArray[np.int32]) -> Iterator[Sample]:
        """The requests are of one video, sorted by their earliest frame."""
        done, survey = 0, self._survey
        while done < len(requests):
            video_id = int(self._requests.video_ids[requests[0]])
            if video_id in survey.bad:
                raise OpenError(survey.bad[video_id])
            with self._reader.lease(video_id) as video:
                planned = int(survey.fingerprints[video_id]), survey.frame_counts[video_id]
                if (video.index._core.fingerprint(), len(video.index)) != planned:
                    raise OpenError(f"{video.name} has changed since the plan was made")
                for sample in self._read_together(video, requests[done:]):
                    done += 1
                    yield sample

    def _read_together(self, video: OpenVideo, requests: NDArray[np.int32]) -> Iterator[Sample]:
        columns, options, frame_count = self._requests, self._options, len(video.index)
        reader = Window(video.decoder, columns.distinct_rows(requests, frame_count)[0]) if len(requests) > 1 else video
        for start in range(0, len(requests), _BLOCK):
            block = requests[start : start + _BLOCK]
            for request, row in zip(block.tolist(), columns.rows(columns.frames[block], frame_count), strict=True):
                indices = row.astype(np.int64)
                views = video.views(options, len(row), self._seed, self._part.epoch, request)
                data = reader.read(indices, options, views)
                yield Sample(request, video.video_id, data, indices, views.geometry[0].copy())
