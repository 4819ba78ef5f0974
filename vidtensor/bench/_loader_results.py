"""What the benchmark of loaders found and recommends, as text, JSON and HTML."""

import html
import json
import statistics
from dataclasses import asdict, dataclass

from tqdm import tqdm

from vidtensor._base import printable
from vidtensor.bench._results import html_table, markdown_table

PLAIN, BUFFERED = "plain loader", "shuffle buffer"
_WORTH_A_BUFFER, _WORTH_A_CACHE = 1.25, 1.5  # as many times as fast as the best that costs less
_COLUMNS = ("loader", "clips/s", "/ plain", "disk", "/ videos", "disk, folder", "build", "build, folder", "error")


def _bytes(count: float) -> str:
    return tqdm.format_sizeof(count, "B")


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


@dataclass
class LoaderMeasurement:
    """What one way of loading did on the sample.

    Attributes:
        name: "plain loader", "shuffle buffer", or a cache, such as "jpeg cache".
        rounds: The clips per second in each round.
        format: The cache's format, or None without a cache.
        disk_bytes: The size of the sample's cache.
        build_seconds: The time that one thread takes to build that.
        levels_apart: The mean difference of its clips from those of the videos themselves, in 8-bit levels.
    """

    name: str
    rounds: list[float]
    format: str | None = None
    disk_bytes: int = 0
    build_seconds: float = 0
    levels_apart: float = 0

    @property
    def clips_per_second(self) -> float:
        """The median of the rounds."""
        return statistics.median(self.rounds)


@dataclass(repr=False)
class LoaderResults:
    """What `compare_loaders` measured. It prints, and shows in Jupyter, as a table with a recommendation.

    Attributes:
        measurements: The plain loader's, the shuffle buffer's, and one for each cache if any video could be cached.
        sample: The paths of the videos that all of them were timed on.
        sample_bytes: The size of those videos.
        folder_videos: The number of all the videos.
        folder_bytes: Their size.
        free_bytes: The free space on the disk that the sample's first video is on.
        cache_size: The `size` that the caches were built with.
        left_out: For each video that was skipped or not cached, its name and the reason.
        machine: The processor and its number of cores.
        threads: The number of threads that every loader had.
    """

    measurements: list[LoaderMeasurement]
    sample: list[str]
    sample_bytes: int
    folder_videos: int
    folder_bytes: int
    free_bytes: int
    cache_size: int | None
    left_out: list[str]
    machine: str
    threads: int

    def _speedup(self, measurement: LoaderMeasurement) -> float:
        return measurement.clips_per_second / self.measurements[0].clips_per_second

    def _folder_disk(self, cache: LoaderMeasurement) -> int:
        return cache.disk_bytes * self.folder_bytes // self.sample_bytes

    def _folder_build(self, cache: LoaderMeasurement) -> float:
        return cache.build_seconds * self.folder_bytes / self.sample_bytes / min(self.threads, self.folder_videos)

    def _offer(self, cache: LoaderMeasurement) -> str:
        cost = f"about {_bytes(self._folder_disk(cache))} and an error of {cache.levels_apart:.1f} levels"
        return f"{self._speedup(cache):.1f} times as fast, for {cost}"

    @property
    def recommendation(self) -> str:
        """What to use without more disk, then the smallest cache that is clearly faster, and then the fastest."""
        plain, buffered, *caches = self.measurements
        if self._speedup(buffered) >= _WORTH_A_BUFFER:
            best, gain = buffered, f"it is {self._speedup(buffered):.1f} times as fast as the plain loader"
            advice = f"Use a shuffle buffer with clips_per_video=4: {gain}, and needs no disk."
            advice += " Let it hold about 32 batches, as a small one can cost accuracy."
        else:
            best, advice = plain, "Use the plain loader: a shuffle buffer gains little on these videos."
        if not caches:
            return f"{advice} No cache could be measured."
        faster = [cache for cache in caches if cache.clips_per_second >= _WORTH_A_CACHE * best.clips_per_second]
        if not faster:
            return f"{advice} No cache is worth its disk."
        smallest = min(faster, key=lambda cache: cache.disk_bytes)
        fitting = [cache for cache in faster if self._folder_disk(cache) <= self.free_bytes]
        where = "" if fitting else f" on another disk, as the videos' has only {_bytes(self.free_bytes)} free"
        arguments = f'format="{smallest.format}"' + (f" and size={self.cache_size}" if self.cache_size else "")
        advice += f" If the GPU still waits, build a frame cache with {arguments}{where}: {self._offer(smallest)}."
        fastest = max(fitting or [smallest], key=lambda cache: cache.clips_per_second)
        if fastest.clips_per_second >= _WORTH_A_CACHE * smallest.clips_per_second:
            advice += f' For the most speed, use format="{fastest.format}": {self._offer(fastest)}.'
        return advice

    def to_json(self) -> str:
        """Writes out everything that was measured.

        Returns:
            A JSON object with this class's attributes and the `recommendation`. Each measurement also has its
            `clips_per_second`, and the estimates `folder_disk_bytes` and `folder_build_seconds`.
        """
        rows = [
            asdict(m)
            | {"clips_per_second": m.clips_per_second}
            | {"folder_disk_bytes": self._folder_disk(m), "folder_build_seconds": self._folder_build(m)}
            for m in self.measurements
        ]
        return json.dumps(asdict(self) | {"measurements": rows, "recommendation": self.recommendation}, indent=1)

    def _row(self, m: LoaderMeasurement) -> list[str]:
        speed = [m.name, f"{m.clips_per_second:,.1f}", f"{self._speedup(m):.1f}x"]
        if m.format is None:
            return speed + ["-"] * (len(_COLUMNS) - len(speed))
        disk = [_bytes(m.disk_bytes), f"{m.disk_bytes / self.sample_bytes:.1f}x", _bytes(self._folder_disk(m))]
        return [*speed, *disk, _duration(m.build_seconds), _duration(self._folder_build(m)), f"{m.levels_apart:.2f}"]

    def _rows(self) -> list[list[str]]:
        return [list(_COLUMNS), *map(self._row, self.measurements)]

    def _title(self) -> str:
        videos = f"{len(self.sample)} of {self.folder_videos:,} videos"
        sizes = f"{_bytes(self.sample_bytes)} of {_bytes(self.folder_bytes)}"
        return (
            f"Clips of 16 frames at step 4, to 224x224 float32, from {videos} ({sizes}), on {self.threads} thread(s):"
        )

    def _notes(self) -> list[str]:
        notes = [self.machine]
        if any(m.format for m in self.measurements):
            notes += [
                "The sample's build is on one thread. The folder's disk and build, on all threads, are estimates.",
                "The error is the mean difference from the videos' own clips, in 8-bit levels.",
                "The sample fits in memory. A cache that does not may be limited by its disk.",
            ]
        return [printable(note) for note in (*notes, *(f"Left out: {reason}" for reason in self.left_out))]

    def __repr__(self) -> str:
        notes = "\n".join(f"- {note}" for note in self._notes())
        return "\n\n".join([self._title(), markdown_table(self._rows()), notes, self.recommendation])

    def _repr_html_(self) -> str:
        notes = "".join(f"<li>{html.escape(note)}</li>" for note in self._notes())
        body = f"<p>{self._title()}</p>{html_table(self._rows())}<ul>{notes}</ul><p>{self.recommendation}</p>"
        # These classes stop Jupyter from reading a "$" in a name as the start of a formula.
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'
