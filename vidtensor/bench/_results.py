"""A benchmark's results as text, JSON, HTML and an SVG chart."""

import html
import io
import json
import statistics
import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from vidtensor._base import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Names stay searchable text, a "$" in one starts no formula, and the same results give the same bytes.
_CHART_SETTINGS = {"svg.fonttype": "none", "text.parse_math": False, "svg.hashsalt": "vidtensor", "font.size": 9}
CHART_STYLE: Any = ["default", "petroff10", _CHART_SETTINGS]
_LONGEST_BAR = 10


def require_extra() -> None:
    """Raises ImportError unless the libraries that show the results are installed."""
    if missing := [name for name in ("matplotlib", "tabulate") if find_spec(name) is None]:
        raise ImportError(f"vidtensor.bench needs its extra, `bench`: pip install {' '.join(missing)}")


def _table(rows: Sequence[Sequence[str]], style: str) -> str:
    from tabulate import tabulate

    header, *body = ([printable(cell) for cell in row] for row in rows)
    alignment = ["left"] + ["right"] * (len(header) - 1)
    return tabulate(body, header, style, disable_numparse=True, colalign=alignment)


def markdown_table(rows: Sequence[Sequence[str]]) -> str:
    """Formats rows of text, of which the first is the header."""
    return _table([[cell.replace("\\", "\\\\").replace("|", "\\|") for cell in row] for row in rows], "pipe")


def html_table(rows: Sequence[Sequence[str]]) -> str:
    return _table(rows, "html")


def svg_of(figure: "Figure") -> str:
    """Without its XML prologue, the document can also stand within HTML."""
    svg = io.StringIO()
    figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return "<svg" + svg.getvalue().partition("<svg")[2]


@dataclass
class Measurement:
    """What one reader did on one workload.

    Attributes:
        workload: The workload's name, as in `Results.workloads`.
        reader: "vidtensor", or a name in `PEERS`.
        result_bytes: The size of the tensor that one request gives.
        route: The reader's fastest way to do the work, or None if it did not get as far as choosing one.
        seconds: The time of one request, in each round.
        peak_bytes: How far the first call raised the resident memory, or None if that is unknown.
        levels_apart: The mean difference of its frames from vidtensor's, in 8-bit levels, or None if it is unknown.
        problem: Why there is no valid time, or None if there is one.
    """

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
        """The median of the rounds, or None if the reader had a problem."""
        return None if self.problem else statistics.median(self.seconds)

    @property
    def spread(self) -> float:
        """Half the interquartile range of the rounds, as a share of their median."""
        if len(self.seconds) < 2:
            return 0.0
        low, middle, high = statistics.quantiles(self.seconds, method="inclusive")
        return (high - low) / 2 / middle


@dataclass(repr=False)
class Results:
    """What `compare` measured. It prints as Markdown tables, and shows in Jupyter as tables and a chart.

    Attributes:
        measurements: One for each workload and reader.
        versions: For each reader, its version and its FFmpeg's, or the reason that it could not be loaded.
        machine: The processor and its number of cores.
        threads: The number of threads that every reader was allowed.
    """

    measurements: list[Measurement]
    versions: dict[str, str]
    machine: str
    threads: int

    @property
    def workloads(self) -> list[str]:
        """The names of the workloads, such as "talk.mp4: train", in the order that they ran."""
        return list(dict.fromkeys(measurement.workload for measurement in self.measurements))

    def get(self, workload: str, reader: str) -> Measurement:
        """Finds what one reader did on one workload.

        Args:
            workload: A name in `workloads`.
            reader: "vidtensor", or a peer that was compared.

        Returns:
            The measurement.

        Raises:
            KeyError: The workload or the reader was not part of this run.
        """
        return {(m.workload, m.reader): m for m in self.measurements}[workload, reader]

    def ratio(self, workload: str, reader: str, to: str = "vidtensor") -> float | None:
        """Divides one reader's median time by another's.

        Args:
            workload: A name in `workloads`.
            reader: The reader whose time is divided.
            to: The reader whose time it is divided by.

        Returns:
            The ratio, which is above 1 if `reader` is the slower, or None if either had a problem.

        Raises:
            KeyError: The workload or a reader was not part of this run.
        """
        numerator, denominator = (self.get(workload, name).median_seconds for name in (reader, to))
        return numerator / denominator if numerator and denominator else None

    def to_json(self) -> str:
        """Writes out everything that was measured.

        Returns:
            A JSON object with this class's attributes. Each measurement also has its `median_seconds`.
        """
        rows = [asdict(m) | {"median_seconds": m.median_seconds} for m in self.measurements]
        return json.dumps(asdict(self) | {"measurements": rows}, indent=1)

    def to_svg(self) -> str:
        """Draws a bar for each workload and reader, which shows its time as a multiple of vidtensor's.

        Returns:
            An SVG document. Bars are cut off at 10, and their labels give the whole ratio.

        Raises:
            ImportError: matplotlib, of the `bench` extra, is not installed.
        """
        from matplotlib import style
        from matplotlib.figure import Figure

        readers, workloads = self._readers(), self.workloads
        group = len(readers) + 1
        with style.context(CHART_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # The viewer's fonts draw the text.
            figure = Figure(figsize=(8, 1.2 + 0.13 * group * len(workloads)), layout="constrained")
            axes = figure.subplots()
            for offset, reader in enumerate(readers, 1):
                ratios = {name: self.ratio(name, reader) or 0 for name in workloads}
                labels = [f"{r:.2f}" if r else self._time_cell(self.get(name, reader)) for name, r in ratios.items()]
                lengths = [min(ratio, _LONGEST_BAR) for ratio in ratios.values()]
                bars = axes.barh([row * group + offset for row in range(len(workloads))], lengths, label=reader)
                axes.bar_label(bars, labels, padding=3, fontsize=7)
            names = [printable(name[-30:]) for name in workloads]
            axes.set_yticks([(row + 0.5) * group for row in range(len(workloads))], names)
            axes.set_ylim(group * len(workloads), 0)
            axes.set_xlabel("Time from file to tensor, as a multiple of vidtensor's (shorter is faster)")
            axes.spines[["top", "right"]].set_visible(False)
            figure.legend(loc="outside upper center", ncols=4, frameon=False)
            return svg_of(figure)

    def _readers(self) -> list[str]:
        """Lists the readers that ran at all."""
        return [name for name in self.versions if any(m.reader == name and m.route for m in self.measurements)]

    def _time_cell(self, measurement: Measurement) -> str:
        if measurement.median_seconds is None:
            return "wrong" if str(measurement.problem).startswith("wrong") else "failed"
        ratio = self.ratio(measurement.workload, measurement.reader)
        if ratio and measurement.reader != "vidtensor":
            return f"{ratio:.2f}x ±{measurement.spread:.0%}"
        return f"{1000 * measurement.median_seconds:.1f} ms ±{measurement.spread:.0%}"

    def _tables(self) -> dict[str, list[list[str]]]:
        def table(cell: Callable[[Measurement], str]) -> list[list[str]]:
            readers = self._readers()
            rows = [[name, *(cell(self.get(name, reader)) for reader in readers)] for name in self.workloads]
            return [["workload", *readers], *rows]

        return {
            f"Median time, and each peer's as a multiple of it, at {self.threads} thread(s)": table(self._time_cell),
            "Peak memory of a first call, in MB": table(lambda m: f"{m.peak_bytes / 1e6:.0f}" if m.peak_bytes else "-"),
        }

    def _notes(self) -> list[str]:
        notes = [self.machine, *(f"{name}: {version}" for name, version in self.versions.items())]
        # A reader that could not be loaded has its problem in place of its version already.
        problems = (m for m in self.measurements if m.problem and m.problem != self.versions[m.reader])
        notes += [f"{m.reader} on {m.workload}: {m.problem}" for m in problems]
        return [printable(note) for note in notes]

    def __repr__(self) -> str:
        tables = [f"{title}:\n\n{markdown_table(rows)}" for title, rows in self._tables().items()]
        return "\n\n".join([*tables, "\n".join(f"- {note}" for note in self._notes())])

    def _repr_html_(self) -> str:
        times, memory = (f"<p>{title}</p>{html_table(rows)}" for title, rows in self._tables().items())
        notes = "".join(f"<li>{html.escape(note)}</li>" for note in self._notes())
        # These classes stop Jupyter from reading a "$" in a name as the start of a formula.
        return f'<div class="tex2jax_ignore mathjax_ignore">{times}{self.to_svg()}{memory}<ul>{notes}</ul></div>'
