"""Interleaved timing within one process, and the table of its findings."""

import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from vidtensor.bench._results import markdown_table

Call = Callable[[], object]


@dataclass
class Finding:
    """Two figures in the same unit, and the target for their ratio."""

    what: str
    first: float
    second: float
    unit: str
    target: str


def findings_table(findings: Iterable[Finding]) -> str:
    rows = [["what", "medians", "ratio", "target"]]
    for row in findings:
        values = " / ".join(f"{value:,.0f}" if value >= 1000 else f"{value:.4g}" for value in (row.first, row.second))
        rows.append([row.what, f"{values} {row.unit}", f"{row.first / row.second:.3g}", row.target])
    return markdown_table(rows)


def interleave(calls: Sequence[Call], rounds: int, prepare: Callable[[int], object] = lambda _: None) -> list[float]:
    """Returns each call's median in milliseconds. A first round is not counted, and the order alternates.

    `prepare` gets each call's position just before that call, and is not timed.
    """
    times: list[list[float]] = [[] for _ in calls]
    for number in range(rounds + 1):
        for i in range(len(calls)) if number % 2 else reversed(range(len(calls))):
            prepare(i)
            start = time.perf_counter()
            calls[i]()
            times[i].append(1000 * (time.perf_counter() - start))
    return [statistics.median(own[1:]) for own in times]


def time_pair(what: str, first: Call, second: Call, target: str, rounds: int) -> Finding:
    return Finding(what, *interleave([first, second], rounds), "ms", target)
