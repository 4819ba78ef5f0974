"""Timing things in turns, within one process."""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple


class Finding(NamedTuple):
    what: str
    first: float
    second: float
    unit: str
    target: str

    def row(self) -> list[str]:
        values = " / ".join(f"{value:,.0f}" if value >= 1000 else f"{value:.4g}" for value in (self.first, self.second))
        return [self.what, f"{values} {self.unit}", f"{self.first / self.second:.3g}", self.target]


def medians_ms(sides: Sequence[Callable[[], object]], rounds: int) -> list[float]:
    """After one round that is not counted. The order alternates."""
    times: list[list[float]] = [[] for _ in sides]
    for turn in range(rounds + 1):
        for side in range(len(sides))[:: 1 if turn % 2 else -1]:
            start = time.perf_counter()
            sides[side]()
            times[side].append(1000 * (time.perf_counter() - start))
    return [statistics.median(own[1:]) for own in times]


def in_turns(what: str, first: Callable[[], object], second: Callable[[], object], target: str, rounds: int) -> Finding:
    return Finding(what, *medians_ms([first, second], rounds), "ms", target)
