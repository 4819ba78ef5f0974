"""What lies behind an IterableClipDataset: the samples of a stream, as rows that live only while they are read."""

import itertools
import os
import sys
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sized
from typing import Any, NamedTuple

import numpy as np
import torch

from vidtensor._base import checks
from vidtensor._reading import DecoderOptions
from vidtensor._sources import name_of
from vidtensor.data._pipeline import BadVideoLog
from vidtensor.data._plan import shard_size
from vidtensor.data._videos import Tally, VideoList
from vidtensor.errors import MissingVideoError
from vidtensor.file_range import FileRange
from vidtensor.torch._batch import Batch, Item
from vidtensor.torch._clips.recipe import Recipe, Row, Wanted
from vidtensor.torch._clips.spans import Span
from vidtensor.torch._ranks import Ranks
from vidtensor.torch._shared import SharedState, draw_id

_JUDGED_SAMPLES, _LISTED_BAD_VIDEOS = 1024, 256
_NEARBY_SAMPLES = 8  # a stream cannot go back, so this many are held as substitutes
_CHECKED_BYTES = 4096
_CLIP_KEYS = ("video", "frame_indices", "geometry", "pts_seconds", "is_padding")
_Numbered = tuple[int, dict[str, Any]]


class Ticket(NamedTuple):
    """One clip of one sample."""

    sample: Mapping[str, Any]
    number: int  # the sample's place in the stream
    wanted: Wanted
    nearby: tuple[_Numbered, ...] = ()  # the samples that may take its place, the best first


class _InFlight:
    """The samples that are being read. No two ever get one id, since an open video of bytes is known by that alone."""

    def __init__(self, video_key: str) -> None:
        self._video_key, self.ids, self.tickets = video_key, itertools.count(), dict[int, Ticket]()

    def __len__(self) -> int:
        return sys.maxsize

    def __getitem__(self, video_id: int) -> object:
        return _value(self.tickets[video_id], self._video_key, MissingVideoError)


def _name_of(ticket: Ticket) -> str:
    """WebDataset says where each sample is from."""
    key = ticket.sample.get("__key__")
    return f"sample {ticket.number}" if key is None else f"sample {key}"


def _value(ticket: Ticket, key: str, error: type[ValueError] = ValueError) -> Any:
    if key not in ticket.sample:
        raise error(f"{_name_of(ticket)} has no {key!r}: its keys are {', '.join(map(repr, ticket.sample))}")
    return ticket.sample[key]


class _StreamedVideos(VideoList):
    revisits_rows = False

    def __init__(self, in_flight: _InFlight, decoder_options: DecoderOptions | None, folder: str | None) -> None:
        super().__init__(in_flight, decoder_options, folder)
        self._in_flight = in_flight

    def name_of_row(self, video_id: int) -> str:
        return _name_of(self._in_flight.tickets[video_id])


class _RecentTally(Tally):
    def __init__(self) -> None:
        super().__init__(np.zeros(_JUDGED_SAMPLES, np.uint8))

    def note_read(self, video_id: int) -> None:
        super().note_read(video_id % _JUDGED_SAMPLES)

    def note_bad(self, video_id: int, error: BaseException, message: str) -> None:
        super().note_bad(video_id % _JUDGED_SAMPLES, error, message)


class _Unlogged:
    """A substitute that fails is counted when its own turn comes."""

    @property
    def tally(self) -> Tally:
        return _RecentTally()

    def note_bad(self, video_id: int, message: str) -> None:
        pass


def _sign_of(video: Any) -> bytes:
    """Returns a little that tells one sample's video from another's."""
    if isinstance(video, Mapping):
        return _sign_of(video.get("path") if video.get("bytes") is None else video["bytes"])
    if isinstance(video, FileRange):
        return b"%d %d" % (video.offset, video.size)
    if isinstance(video, str | os.PathLike):
        return os.fsencode(os.path.basename(name_of(os.fsdecode(video))))
    return b"%d %b" % (len(video), video[-_CHECKED_BYTES:]) if isinstance(video, bytes) else b""


class StreamedClips:
    def __init__(self, given: Mapping[str, Any], memory: torch.Tensor | None = None, ranks: Ranks = (0, 1)) -> None:
        """`given` has the arguments of IterableClipDataset. The others are those of a pickle's `SharedState`."""
        self.samples, self._video_key = given["samples"], given["video_key"]
        if isinstance(self.samples, str | bytes | Mapping) or not (
            isinstance(self.samples, Iterable) or hasattr(self.samples, "__getitem__")
        ):
            raise TypeError(f"samples must be an iterable of dicts, not {type(self.samples).__name__}")
        if "buckets" in given["options"]:
            raise ValueError("buckets are batched by looking at every video first, which needs a ClipDataset")
        self._in_flight = _InFlight(self._video_key)
        self._videos = _StreamedVideos(self._in_flight, given["decoder_options"], given.get("folder"))
        self.recipe, self._bounds = Recipe(given, self._videos), (given["start_seconds"], given["end_seconds"])
        numbers = [None if isinstance(bound, str) else bound for bound in self._bounds]
        if (span := Span.of(numbers[0], numbers[1], "every sample")) is not None:
            span.check()
        self.shared = SharedState(_LISTED_BAD_VIDEOS, 0, memory, (given["rank"], given["world_size"]), ranks)
        if self.shared.ranks()[1] > 1 and given["rank"] is not None and self._divides_itself:
            kind = type(self.samples).__name__
            raise ValueError(f"a {kind} is a torch IterableDataset, and divides itself among ranks: leave out rank")
        self.tally, self._is_used_up = _RecentTally(), False

    # ---- The log of bad videos ----

    def note_bad(self, video_id: int, message: str) -> None:
        name = self._videos.name(video_id)
        self.shared.note_bad(zlib.crc32(name.encode(errors="replace")) % _LISTED_BAD_VIDEOS, f"{name}\0{message}")

    def bad_videos(self) -> dict[str, str]:
        return {name: message for name, _, message in (entry.partition("\0") for entry in self.shared.bad().values())}

    # ---- Sharing out ----

    @property
    def _divides_itself(self) -> bool:
        """That is the duty of a torch IterableDataset, as WebDataset's and Hugging Face's are."""
        return isinstance(self.samples, torch.utils.data.IterableDataset)

    def _rank_share(self) -> tuple[int, int]:
        return (0, 1) if self._divides_itself else self.shared.ranks()

    def count(self) -> int:
        if not isinstance(self.samples, Sized):
            raise TypeError(f"its samples, a {type(self.samples).__name__}, have no len()")
        return shard_size(len(self.samples), *self._rank_share()) * self.recipe.placing.per_video

    def _numbered(self, first: int, step: int) -> Iterator[_Numbered]:
        """Each sample is copied, as it is held while the stream goes on, and the stream may reuse its dict."""
        is_iterator = isinstance(self.samples, Iterator) and not self._divides_itself
        if is_iterator and (self._is_used_up or torch.utils.data.get_worker_info() is not None):
            problem = "an earlier pass used up" if self._is_used_up else "a DataLoader's workers cannot share"
            raise ValueError(f"samples is an iterator that {problem}: give something whose __iter__ starts anew")
        for number, sample in itertools.islice(enumerate(self.samples), first, None, step):
            checks.instance(f"sample {number}", sample, Mapping, "a dict")
            yield number, dict(sample)
        self._is_used_up = True

    @property
    def _replaces(self) -> bool:
        """A rank that skipped samples would run out before the others."""
        policy = self.recipe.on_bad_video
        return policy == "replace" or (policy == "skip" and self.shared.ranks()[1] > 1)

    def tickets(self, this_pass: int, worker: int = 0, workers: int = 1) -> Iterator[Ticket]:
        """A stream that divides itself numbers only its own share, so there the rank and the worker enter the draws."""
        (first, step), per_video, draw = self._rank_share(), self.recipe.placing.per_video, this_pass
        if self._divides_itself:
            draw += draw_id(0, variant=self.shared.ranks()[0] << 32 | worker)
        else:
            first, step = first + worker * step, step * workers
        samples, held = self._numbered(first, step), _NEARBY_SAMPLES if self._replaces else 0
        opening = list(itertools.islice(samples, held))  # they serve those that have too few before them
        nearby = tuple(opening)
        for number, sample in itertools.chain(opening, samples):
            for nth in range(per_video):
                yield Ticket(sample, number, Wanted(nth, draw, number * per_video + nth), nearby)
            nearby = ((number, sample), *(other for other in nearby if other[0] != number))[:held]

    def checksum_with(self, ticket: Ticket, checksum: int) -> int:
        """Adds a ticket to the checksum of a stream's order."""
        name = _name_of(ticket).encode(errors="replace")
        return zlib.crc32(name + _sign_of(ticket.sample.get(self._video_key)), checksum)

    # ---- Reading ----

    def _row(self, ticket: Ticket) -> Row:
        others = {key: value for key, value in ticket.sample.items() if key != self._video_key}
        if clashes := others.keys() & {*_CLIP_KEYS, *(["audio"] if self.recipe.spec.audio else [])}:
            raise ValueError(f"{_name_of(ticket)} has a key {min(clashes)!r} that its clip would overwrite: rename it")
        start, end = (_value(ticket, bound) if isinstance(bound, str) else bound for bound in self._bounds)
        return Row(next(self._in_flight.ids), ticket.number, Span.of(start, end, _name_of(ticket)), others)

    def _read(
        self, tickets: Mapping[int, Ticket], batch: Batch, device: str | None, log: BadVideoLog
    ) -> dict[int, Item]:
        row = self._row(ticket := next(iter(tickets.values())))
        self._in_flight.tickets[row.video_id] = ticket
        try:
            outcomes = self.recipe.read(row, {at: it.wanted for at, it in tickets.items()}, batch, device, log)
            return {position: item for position, item in outcomes if item is not None}
        finally:
            del self._in_flight.tickets[row.video_id]

    def read(self, tickets: Mapping[int, Ticket], batch: Batch, device: str | None) -> dict[int, Any]:
        """Reads clips of one sample into their positions in a batch. The result lacks those that are skipped.

        A substitute takes the random draws of the clip that it replaces, and so is not a mere copy.
        """
        items, first = self._read(tickets, batch, device, self), next(iter(tickets.values()))
        for number, sample in first.nearby:
            lacking = {at: Ticket(sample, number, it.wanted) for at, it in tickets.items() if at not in items}
            if lacking and number != first.number:
                for position, item in self._read(lacking, batch, device, _Unlogged()).items():
                    items[position], item["is_substitute"] = item, True
        return {position: self.recipe.finish(item) for position, item in items.items()}
