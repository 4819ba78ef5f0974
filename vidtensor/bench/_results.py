"""A benchmark's results as text, JSON, HTML and an SVG chart."""

import html
import json
import statistics
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field

from vidtensor._text import printable

# Okabe and Ito's colours, which stay apart for colour-blind readers.
_COLOURS = ("#0072B2", "#E69F00", "#D55E00", "#009E73", "#CC79A7", "#56B4E9", "#999999", "#F0E442", "#000000")


@dataclass
class Measurement:
    workload: str
    reader: str
    result_bytes: int
    route: str | None = None
    seconds: list[float] = field(default_factory=list)
    peak_bytes: int | None = None
    levels_apart: float | None = None
    problem: str | None = None

    @property
    def median_seconds(self) -> float | None:
        return None if self.problem else statistics.median(self.seconds)

    @property
    def spread(self) -> float:
        """Half the interquartile range, as a share of the median."""
        if len(self.seconds) < 2:
            return 0.0
        low, middle, high = statistics.quantiles(self.seconds, method="inclusive")
        return (high - low) / 2 / middle


def _for_markup(text: str) -> str:
    return html.escape(printable(text))


def markdown_table(rows: Sequence[Sequence[str]]) -> str:
    rows = [[printable(cell.replace("\\", "\\\\")).replace("|", "\\|") for cell in row] for row in rows]
    widths = [max(len(row[column]) for row in rows) for column in range(len(rows[0]))]
    lines = [[row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in rows]
    lines.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


@dataclass(repr=False)
class Results:
    """What `compare` measured. It prints as a table, and shows in Jupyter as a table and a chart."""

    measurements: list[Measurement]
    versions: dict[str, str]
    machine: str
    threads: int

    @property
    def workloads(self) -> list[str]:
        return list(dict.fromkeys(measurement.workload for measurement in self.measurements))

    def get(self, workload: str, reader: str) -> Measurement:
        return {(m.workload, m.reader): m for m in self.measurements}[workload, reader]

    def ratio(self, workload: str, reader: str, to: str = "vidtensor") -> float | None:
        """A reader's median time over another's. None if either had a problem."""
        numerator, denominator = (self.get(workload, name).median_seconds for name in (reader, to))
        return numerator / denominator if numerator and denominator else None

    def to_json(self) -> str:
        rows = [asdict(m) | {"median_seconds": m.median_seconds} for m in self.measurements]
        return json.dumps(asdict(self) | {"measurements": rows}, indent=1)

    def _readers(self) -> list[str]:
        return [name for name in self.versions if any(m.reader == name and m.route for m in self.measurements)]

    def _time_cell(self, measurement: Measurement) -> str:
        ratio = self.ratio(measurement.workload, measurement.reader)
        if measurement.median_seconds is None:
            return "wrong" if str(measurement.problem).startswith("wrong") else "failed"
        value = (
            f"{ratio:.2f}x"
            if ratio and measurement.reader != "vidtensor"
            else f"{1000 * measurement.median_seconds:.1f} ms"
        )
        return f"{value} ±{measurement.spread:.0%}"

    def _tables(self) -> dict[str, list[list[str]]]:
        def table(cell: Callable[[Measurement], str]) -> list[list[str]]:
            readers = self._readers()
            return [
                ["workload", *readers],
                *([name, *(cell(self.get(name, r)) for r in readers)] for name in self.workloads),
            ]

        return {
            f"Median time, and each peer's as a multiple of it, at {self.threads} thread(s)": table(self._time_cell),
            "Peak memory of a first call, in MB": table(lambda m: f"{m.peak_bytes / 1e6:.0f}" if m.peak_bytes else "-"),
        }

    def _notes(self) -> list[str]:
        notes = [f"{name}: {version}" for name, version in self.versions.items()]
        problems = (m for m in self.measurements if m.problem and m.problem != self.versions[m.reader])
        return [self.machine, *notes, *(f"{m.reader} on {m.workload}: {m.problem}" for m in problems)]

    def __repr__(self) -> str:
        tables = [f"{title}:\n\n{markdown_table(rows)}" for title, rows in self._tables().items()]
        return "\n\n".join([*tables, "\n".join(f"- {printable(note)}" for note in self._notes())])

    def _repr_html_(self) -> str:
        parts = []
        for title, rows in self._tables().items():
            tagged = [(row, "td" if i else "th") for i, row in enumerate(rows)]
            cells = ("".join(f"<{tag}>{_for_markup(text)}</{tag}>" for text in row) for row, tag in tagged)
            parts.append(f"<p>{title}</p><table>{''.join(f'<tr>{row}</tr>' for row in cells)}</table>")
        notes = "".join(f"<li>{_for_markup(note)}</li>" for note in self._notes())
        return f"{parts[0]}{self.to_svg()}{parts[1]}<ul>{notes}</ul>"

    def to_svg(self) -> str:
        """A bar for each reader and workload: its time as a multiple of vidtensor's."""
        readers, left, bar, top = self._readers(), 190, 11, 70
        ratios = {(w, r): self.ratio(w, r) for w in self.workloads for r in readers}
        scale = 520 / min(max([1.0, *(ratio or 0 for ratio in ratios.values())]), 10)
        group = bar * len(readers) + 12
        height = top + group * len(self.workloads)

        def text(x: float, y: float, words: str, style: str = "") -> str:
            return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{_for_markup(words)}</text>'

        def box(x: float, y: float, width: float, reader: int) -> str:
            colour = _COLOURS[reader % len(_COLOURS)]
            return f'<rect x="{x}" y="{y}" width="{width:.0f}" height="{bar - 1}" fill="{colour}"/>'

        parts = [
            text(10, 18, "Time from file to tensor, as a multiple of vidtensor's (shorter is faster)", 'font-size="14"')
        ]
        for i, reader in enumerate(readers):
            x, y = 10 + 190 * (i % 4), 30 + 16 * (i // 4)
            parts += [box(x, y, 12, i), text(x + 18, y + 9, reader)]
        for row, workload in enumerate(self.workloads):
            parts.append(text(left - 8, top + (row + 0.5) * group, workload[-30:], 'text-anchor="end"'))
            for i, reader in enumerate(readers):
                ratio, y = ratios[workload, reader], top + row * group + i * bar
                width = min((ratio or 0) * scale, 520)
                label = f"{ratio:.2f}" if ratio else self._time_cell(self.get(workload, reader))
                parts += [box(left, y, width, i), text(left + width + 4, y + 9, label, 'font-size="10"')]
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="780" height="{height}" font-family="sans-serif" '
            f'font-size="12"><rect width="780" height="{height}" fill="white"/>{"".join(parts)}</svg>'
        )
