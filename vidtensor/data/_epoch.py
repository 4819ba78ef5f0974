"""One shard of one epoch of a plan: its order, and the reading of it."""

import copy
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
from vidtensor.data._faults import MOST_SUBSTITUTES, is_fault_of_video
from vidtensor.data._reader import OpenVideo, Reader, as_cache
from vidtensor.data._requests import Survey
from vidtensor.data._resolution import sample_options
from vidtensor.data._window import Window
from vidtensor.data.samples import Sample
from vidtensor.errors import OpenError

if TYPE_CHECKING:
    from vidtensor.data.plan import ReadPlan

_CHECKSUM = "checksum of the requests"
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


class Buffer(NamedTuple):
    """The bounds of a shuffle buffer, under the names that states have for them."""

    shuffle_buffer: int  # 0 for no bound if the bytes have one, and otherwise for no buffer
    shuffle_buffer_bytes: int | None

    @classmethod
    def checked(cls, samples: int | None, most_bytes: int | None, order: str) -> "Buffer":
        if samples is None and most_bytes is None and order == "grouped":
            return _DEFAULT_BUFFER
        return cls(
            0 if samples is None else _checks.integer("shuffle_buffer", samples, 0),
            None if most_bytes is None else _checks.integer("shuffle_buffer_bytes", most_bytes, 1),
        )


_DEFAULT_BUFFER = Buffer(1024, 1 << 30)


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
        is_next_epoch: bool,
        shuffle_buffer: int | None,
        shuffle_buffer_bytes: int | None,
        max_open: int,
        cache: Any,
        threads: int,
        output_options: Mapping[str, Any],
    ) -> None:
        self._plan, self._requests, self._survey, self._part = plan, plan._requests, plan._survey, part
        self.buffer = Buffer.checked(shuffle_buffer, shuffle_buffer_bytes, part.order)
        self._is_next_epoch, self._sizes = is_next_epoch, plan._survey.sizes
        self._has_default_buffer = shuffle_buffer is None and shuffle_buffer_bytes is None
        cache, seed = as_cache(cache), output_options.get("seed")
        self._seed = plan._seed if seed is None else _checks.integer("seed", seed, 0)
        self._options = sample_options(output_options, None if cache is None else cache.size)
        self._reader = Reader(plan._opener, cache, self._options, max_open, _checks.integer("threads", threads, 0))
        self.on_bad_video = plan._on_bad_video
        self.note_bad: Callable[[int, str], object] = plan._bad.setdefault

    def __len__(self) -> int:
        return _order.shard_size(len(self._plan), self._part.shard, self._part.num_shards)

    def resumed(self, state: Mapping[str, Any]) -> "Epoch":
        """With the state's values for what was left to its default. A state of another order is refused."""
        twin = copy.copy(self)
        for name in ("_reading_order", "identity"):
            vars(twin).pop(name, None)
        if self._is_next_epoch:
            twin._part = self._part._replace(epoch=_checks.integer("the state's epoch", state.get("epoch"), 0))
        if self._has_default_buffer:
            twin.buffer = Buffer.checked(
                state.get("shuffle_buffer"), state.get("shuffle_buffer_bytes"), self._part.order
            )
        if [name for name, value in twin.identity.items() if state.get(name) != value] == [_CHECKSUM]:
            twin.measure_uncropped()
        _checks.same_state(state, twin.identity)
        self._plan._epochs.note(twin._part)
        return twin

    def measure_uncropped(self) -> None:
        """For a state from the release that ignored containers' crops, where bytes decide what the buffer holds."""
        if self.buffer.shuffle_buffer_bytes is None:
            return
        self._sizes = self._sizes.copy()
        for video_id in np.flatnonzero(self._survey.frame_counts).tolist():
            with self._plan._opener.open(video_id) as decoder:
                info, size = decoder._core.info(), decoder.index._core.stored_size()
            self._sizes[video_id] = (
                size[::-1] if info["is_transposed"] and not info["is_oriented_by_bitstream"] else size
            )
        for name in ("_sample_bytes", "identity"):
            vars(self).pop(name, None)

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
        sizes, size_of_video = np.unique(self._sizes, axis=0, return_inverse=True)
        counts, options, length = np.zeros(len(sizes), np.int64), self._options, self._requests.length
        for position, (height, width) in enumerate(sizes.tolist()):
            with suppress(ValueError):
                if height > 0:
                    size = options.views((height, width), 1, length, 0).size
                    counts[position] = options.byte_count(options.shape((length,), size))
        return counts[size_of_video.ravel()]

    def _leaving_order(self) -> Iterator[int]:
        """Places in the reading order."""
        most_samples, most_bytes = self.buffer
        if most_samples <= 1 and most_bytes is None:
            return iter(range(len(self)))
        sizes: Iterator[int] = itertools.repeat(0, len(self))
        if most_bytes is not None:
            sizes = map(int, self._sample_bytes[self._requests.video_ids[self._reading_order[0]]])
        entropy = [self._plan._seed, self._part.epoch, _order.Purpose.BUFFER, self._part.shard]
        return _order.buffered(sizes, most_samples or math.inf, most_bytes or math.inf, entropy)

    @cached_property
    def identity(self) -> dict[str, Any]:
        """All that decides the order."""
        columns: list[NDArray[Any]] = [self._reading_order[0], self._requests.video_ids, self._requests.frames]
        checksum = 0
        for column in columns if self.buffer.shuffle_buffer_bytes is None else [*columns, self._sample_bytes]:
            checksum = zlib.crc32(column.ravel().view(np.uint8).data, checksum)
        buffer = self.buffer._asdict()
        return {"seed": self._plan._seed, **self._part._asdict(), **buffer, _CHECKSUM: checksum}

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
            return self._substitute(len(self._requests) + self._part.shard, 0, None)

    def check_any_was_read(self) -> None:
        if self._part.num_shards == 1:
            self._plan._tally.check_any_was_read()

    def _read_in_order(self, to_read: NDArray[np.bool_]) -> Generator[tuple[int, Sample | None], None, None]:
        requests, counts = self._reading_order
        ends = counts.cumsum(dtype=np.int32)
        for piece in range(ends.searchsorted(to_read.argmax(), "right"), len(ends)):
            start = int(ends[piece] - counts[piece])
            places = start + np.flatnonzero(to_read[start : ends[piece]])
            with closing(self._read_group(requests[places], places)) as samples:
                for place in places:
                    yield int(place), next(samples)
                next(samples, None)  # which hands its video back

    def _read_group(
        self, requests: NDArray[np.int32], places: NDArray[np.intp]
    ) -> Generator[Sample | None, None, None]:
        done = 0
        try:
            for sample in self._read_or_fail(requests):
                done += 1
                yield sample
        except Exception as error:
            self._tolerate(requests[0], error)
            # Damage may have spared the other requests.
            for request, place in zip(requests[done:].tolist(), places[done:].tolist(), strict=True):
                spared = self._read_alone(request)
                yield spared or (self._substitute(request, place, error) if self.on_bad_video == "replace" else None)

    def _tolerate(self, request: int, error: Exception) -> None:
        if self.on_bad_video == "raise" or not is_fault_of_video(error):
            raise error
        video_id = int(self._requests.video_ids[request])
        message = self._plan._opener.videos.describe(video_id, error)
        self.note_bad(video_id, message)
        self._plan._tally.note_bad(video_id, error, message)

    def _read_alone(self, request: int, in_place_of: int | None = None) -> Sample | None:
        try:
            [sample] = self._read_or_fail(np.array([request], np.int32), in_place_of)
        except Exception as error:
            self._tolerate(request, error)
            return None
        return sample

    def _substitute(self, position: int, place: int, cause: Exception | None) -> Sample:
        """For the request at `position`: one that was read before `place` in this shard, or else any."""
        rng = np.random.default_rng([self._plan._seed, self._part.epoch, _order.Purpose.REPLACEMENT, position])
        for candidates in (self._reading_order[0][:place], self._sound_requests):
            for request in rng.choice(candidates, MOST_SUBSTITUTES if len(candidates) else 0):
                if sample := self._read_alone(request, position):
                    return sample
        self.check_any_was_read()
        raise OpenError(f"found no request that can be read, to take the place of another: {cause}") from cause

    @cached_property
    def _sound_requests(self) -> NDArray[np.intp]:
        return np.flatnonzero((self._survey.frame_counts > 0)[self._requests.video_ids])

    def _read_or_fail(self, requests: NDArray[np.int32], in_place_of: int | None = None) -> Iterator[Sample]:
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
                for sample in self._read_together(video, requests[done:], in_place_of):
                    if done == 0 and self.on_bad_video != "raise":
                        self._plan._tally.note_read(video_id)
                    done += 1
                    yield sample

    def _read_together(
        self, video: OpenVideo, requests: NDArray[np.int32], in_place_of: int | None
    ) -> Iterator[Sample]:
        """A substitute takes the random draws of the request that it stands in for, and so is not a mere copy."""
        columns, options, frame_count = self._requests, self._options, len(video.index)
        reader = Window(video.decoder, columns.distinct_rows(requests, frame_count)[0]) if len(requests) > 1 else video
        for start in range(0, len(requests), _BLOCK):
            block = requests[start : start + _BLOCK]
            for request, row in zip(block.tolist(), columns.rows(columns.frames[block], frame_count), strict=True):
                indices = row.astype(np.int64)
                views = video.views(
                    options, len(row), self._seed, self._part.epoch, request if in_place_of is None else in_place_of
                )
                data = reader.read(indices, options, views)
                yield Sample(request, video.video_id, data, indices, views.geometry[0].copy(), in_place_of is not None)
