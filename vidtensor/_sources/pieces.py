"""The byte ranges of a remote file that have been fetched, and which ranges remain to be."""

from collections.abc import Iterable, Iterator

Span = tuple[int, int]  # a start and an end

_HELD_BYTES = 8 << 20  # beside those that were last asked for
_BRIDGED_BYTES = 16 << 10  # a gap that is cheaper to fetch than to make another request for


class Pieces:
    """One thread at a time may use it."""

    def __init__(self) -> None:
        self._held: dict[int, bytes] = {}  # by their starts, with the oldest first

    def _within(self, start: int, end: int) -> list[int]:
        return sorted(at for at, data in self._held.items() if at < end and at + len(data) > start)

    def _gaps(self, start: int, end: int) -> Iterator[Span]:
        for at in self._within(start, end):
            if at > start:
                yield start, at
            start = max(start, at + len(self._held[at]))
        if start < end:
            yield start, end

    def missing(self, spans: Iterable[Span]) -> list[Span]:
        """Returns what to fetch, with one range at most for each of the spans."""
        gaps = (list(self._gaps(*span)) for span in spans)
        ranges: list[Span] = []
        for start, end in sorted((own[0][0], own[-1][1]) for own in gaps if own):
            if ranges and start <= ranges[-1][1] + _BRIDGED_BYTES:
                ranges[-1] = ranges[-1][0], max(ranges[-1][1], end)
            else:
                ranges.append((start, end))
        return ranges

    def make_room(self, spans: Iterable[Span]) -> None:
        """Drops the oldest pieces, but none that these spans need."""
        needed = {at for span in spans for at in self._within(*span)}
        others = [at for at in self._held if at not in needed]
        excess = sum(len(self._held[at]) for at in others) - _HELD_BYTES
        for at in others:
            if excess > 0:
                excess -= len(self._held.pop(at))

    def add(self, start: int, data: bytes) -> None:
        self._held[start] = data

    def read(self, start: int, end: int) -> bytes:
        """None of the span may be missing."""
        parts = []
        for at in self._within(start, end):
            parts.append(self._held[at][start - at : end - at])
            start += len(parts[-1])
        return b"".join(parts)
