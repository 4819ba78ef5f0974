"""What lies behind an IterableClipDataset: the samples of a stream, as rows that live only while they are read."""

import itertools
import sys
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sized
from typing import Any, NamedTuple

import numpy as np
import torch

from vidtensor._base import checks
from vidtensor._reading import DecoderOptions
from vidtensor.data._plan import shard_size
from vidtensor.data._videos import Tally, VideoList
from vidtensor.errors import OpenError
from vidtensor.torch._batch import Batch, Item
from vidtensor.torch._clips.recipe import Recipe, Row, Wanted
from vidtensor.torch._clips.spans import Span
from vidtensor.torch._ranks import Ranks
from vidtensor.torch._shared import SharedState, draw_id

_JUDGED_SAMPLES, _LISTED_BAD_VIDEOS = 1024, 256


class Ticket(NamedTuple):
    """One clip of one sample."""

    sample: Mapping[str, Any]
    number: int  # the sample's place in the stream
    wanted: Wanted


class _InFlight:
    """The samples that are being read. No two ever get one id, since an open video of bytes is known by that alone."""

    def __init__(self, video_key: str) -> None:
        self._video_key, self.ids, self.tickets = video_key, itertools.count(), dict[int, Ticket]()

    def __len__(self) -> int:
        return sys.maxsize

    def __getitem__(self, video_id: int) -> object:
        return self.tickets[video_id].sample[self._video_key]


def _name_of(ticket: Ticket) -> str:
    """WebDataset says where each sample is from."""
    key = ticket.sample.get("__key__")
    return f"sample {ticket.number}" if key is None else f"sample {key}"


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
        self.shared.ranks()  # which checks them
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
        return (0, 1) if self._divides_itself and self.shared.given_ranks == (None, None) else self.shared.ranks()

    def count(self) -> int:
        if not isinstance(self.samples, Sized):
            raise TypeError(f"its samples, a {type(self.samples).__name__}, have no len()")
        return shard_size(len(self.samples), *self._rank_share()) * self.recipe.placing.per_video

    def _numbered(self, first: int, step: int) -> Iterator[tuple[int, Any]]:
        if self._is_used_up:
            raise ValueError("samples is an iterator that an earlier pass used up: give something that can start again")
        yield from itertools.islice(enumerate(self.samples), first, None, step)
        self._is_used_up = isinstance(self.samples, Iterator) and not self._divides_itself

    def tickets(self, this_pass: int, worker: int = 0, workers: int = 1) -> Iterator[Ticket]:
        """A stream that divides itself numbers only its own share, so there the rank and the worker enter the draws."""
        (first, step), per_video, draw = self._rank_share(), self.recipe.placing.per_video, this_pass
        if self._divides_itself:
            draw += draw_id(0, variant=self.shared.ranks()[0] << 32 | worker)
        else:
            first, step = first + worker * step, step * workers
        for number, sample in self._numbered(first, step):
            checks.instance(f"sample {number}", sample, Mapping, "a dict")
            yield from (Ticket(sample, number, Wanted(nth, draw, number * per_video + nth)) for nth in range(per_video))

    # ---- Reading ----

    def _value(self, ticket: Ticket, key: str) -> Any:
        if key not in ticket.sample:
            raise ValueError(f"{_name_of(ticket)} has no {key!r}: its keys are {', '.join(map(repr, ticket.sample))}")
        return ticket.sample[key]

    def _row(self, ticket: Ticket) -> Row:
        self._value(ticket, self._video_key)
        others = {key: value for key, value in ticket.sample.items() if key != self._video_key}
        if "video" in others:
            raise ValueError(f'{_name_of(ticket)} has a key "video" that its clip would overwrite: rename that key')
        start, end = (self._value(ticket, bound) if isinstance(bound, str) else bound for bound in self._bounds)
        return Row(next(self._in_flight.ids), ticket.number, Span.of(start, end, _name_of(ticket)), others)

    def read(self, tickets: Mapping[int, Ticket], batch: Batch, device: str | None) -> dict[int, Item]:
        """Reads clips of one sample into their positions in a batch. The result lacks those that are bad."""
        row = self._row(ticket := next(iter(tickets.values())))
        self._in_flight.tickets[row.video_id] = ticket
        try:
            outcomes = self.recipe.read(row, {at: it.wanted for at, it in tickets.items()}, batch, device, self)
            return {position: item for position, item in outcomes if item is not None}
        finally:
            del self._in_flight.tickets[row.video_id]

    def read_and_finish(self, tickets: Mapping[int, Ticket], batch: Batch, device: str | None) -> dict[int, Any]:
        return {position: self.recipe.finish(item) for position, item in self.read(tickets, batch, device).items()}


class Substitutes:
    """What one pass gives for bad clips. A stream cannot go back, so they are other clips of its last good sample."""

    def __init__(self, streamed: StreamedClips, device: str | None) -> None:
        self._streamed, self._device = streamed, device
        self._good: Ticket | None = None
        self._has_bad = False

    def _instead_of(self, bad: Ticket, position: int, batch: Batch) -> list[Any]:
        """It takes the draws of the bad clip. If those meet damage, it is the very clip that could be read."""
        assert self._good is not None
        redrawn = self._good._replace(wanted=bad.wanted._replace(nth=self._good.wanted.nth))
        for ticket in (redrawn, self._good):
            for item in self._streamed.read({position: ticket}, batch, self._device).values():
                item["is_substitute"] = True
                return [self._streamed.recipe.finish(item)]
        return []

    def completed(self, tickets: Mapping[int, Ticket], items: Mapping[int, Any], batch: Batch) -> list[Any]:
        """Returns a batch's items in order, with the substitutes that the policy asks for."""
        self._good = tickets[max(items)] if items else self._good
        self._has_bad |= len(items) < len(tickets)
        result = []
        for position, ticket in tickets.items():
            if position in items:
                result.append(items[position])
            elif self._streamed.recipe.on_bad_video == "replace" and self._good is not None:
                result += self._instead_of(ticket, position, batch)
        return result

    def check_any_was_read(self) -> None:
        if self._has_bad and self._good is None:
            example = next(iter(self._streamed.bad_videos().values()))
            raise OpenError(f"none of the samples could be read; one error was: {example}")
