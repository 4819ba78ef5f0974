"""The span of time that each row's clips come from."""

import math
from datetime import timedelta
from typing import Any, NamedTuple, SupportsFloat, TypeAlias

import numpy as np

from vidtensor._base import Labels
from vidtensor._reading import Excerpt, Timeline
from vidtensor.data._videos import cell, is_column
from vidtensor.errors import UnfitError

Seconds: TypeAlias = SupportsFloat | timedelta | Labels | None  # one time, or one for each row


def _seconds(name: str, value: Any, otherwise: float) -> float:
    """The csv module gives numbers as text, and pandas may give times as timedeltas."""
    if value is None:
        return otherwise
    if isinstance(value, np.timedelta64):
        return float(value / np.timedelta64(1, "s"))
    if isinstance(value, timedelta):
        return value.total_seconds()
    if type(value).__name__ in ("NAType", "NaTType") or (isinstance(value, str) and not value.strip()):
        return math.nan
    try:
        return float(value)
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be a number of seconds, not {value!r:.80}") from None


class Span(NamedTuple):
    """It has not been checked, as a bad one falls under the policy for bad videos."""

    start: float
    end: float
    row: str  # what errors call it

    @classmethod
    def of(cls, start: object, end: object, row: str) -> "Span | None":
        """Returns None for the whole video."""
        if start is None and end is None:
            return None
        return cls(_seconds(f"start_seconds of {row}", start, 0), _seconds(f"end_seconds of {row}", end, math.inf), row)

    def _error(self, problem: str) -> UnfitError:
        return UnfitError(f"the span of {self.row}, from {self.start:.10g} to {self.end:.10g} s, {problem}")

    def check(self) -> None:
        if math.isnan(self.start) or math.isnan(self.end):
            raise self._error("lacks a time: write 0 for the video's start, and inf for its end")
        if self.start >= self.end:
            raise self._error("is empty" if self.start == self.end else "is reversed")
        if self.start < 0:
            raise self._error("begins before its video")

    def within(self, timeline: Timeline) -> Excerpt:
        """A span that only ends after its video is cut short, as annotations often overshoot."""
        self.check()
        if self.start >= timeline.end - timeline.rounding or self.end <= timeline.begin:
            raise self._error(f"is outside its video, which lasts from {timeline.begin:.10g} to {timeline.end:.10g} s")
        return Excerpt(timeline, self.start, self.end)


def _is_per_row(given: Any) -> bool:
    return is_column(given) and getattr(given, "ndim", 1) > 0


def _as_numbers(given: Any, otherwise: float) -> Any:
    """Returns None for a column that is not numbers in memory, which is checked only as it is read."""
    if not _is_per_row(given):
        return _seconds("a time", given, otherwise)
    is_in_memory = isinstance(given, list | tuple) or hasattr(given, "dtype")
    return array if is_in_memory and (array := np.asarray(given)).dtype.kind in "iuf" and array.ndim == 1 else None


class Spans:
    def __init__(self, starts: Seconds, ends: Seconds, row_count: int) -> None:
        for name, given in {"start_seconds": starts, "end_seconds": ends}.items():
            if not _is_per_row(given):
                _seconds(name, given, 0)
            elif len(given) != row_count:  # type: ignore[arg-type]
                raise ValueError(f"{name} has {len(given)} times for {row_count} videos")  # type: ignore[arg-type]
        self._bounds: list[tuple[Any, bool]] = [(given, _is_per_row(given)) for given in (starts, ends)]
        self._row_count = row_count

    def of(self, row: int) -> Span | None:
        start, end = (cell(given, row) if is_per_row else given for given, is_per_row in self._bounds)
        return Span.of(start, end, f"row {row}")

    def check(self, tolerates_bad_rows: bool) -> None:
        """Finds the first span that no video could have."""
        (starts, starts_vary), (ends, ends_vary) = self._bounds
        if (tolerates_bad_rows and (starts_vary or ends_vary)) or not self._row_count:
            return
        starts, ends = _as_numbers(starts, 0), _as_numbers(ends, math.inf)
        if starts is not None and ends is not None:
            is_valid = np.atleast_1d((starts >= 0) & (starts < ends))
            if (span := self.of(int(is_valid.argmin()))) is not None:
                span.check()
