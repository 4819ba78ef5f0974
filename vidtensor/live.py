"""Video as it arrives, from a pipe, a socket or an iterable of bytes."""

import functools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from socket import socket
from types import NoneType
from typing import Any, NamedTuple, Protocol, Self, Unpack

import numpy as np

from vidtensor import _core
from vidtensor._base import FilePath, Pixels, SeedStream, check_seed, checks, printable
from vidtensor._memory import Array
from vidtensor._output import DEFAULT_SPEC, OutputOptions, OutputSpec, Views, produce, stacked
from vidtensor._reading import stretch_of
from vidtensor._sources import forward_source
from vidtensor.errors import LimitError, VidtensorError
from vidtensor.frames import Frame, FrameBatch
from vidtensor.limits import DEFAULT_LIMITS, Limits
from vidtensor.tensor import memory_of
from vidtensor.transforms._view import SQUARE

_MOST_THREADS = 1024


class _Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


class LiveStats(NamedTuple):
    """Running counts since the decoder was opened.

    Attributes:
        frames_decoded: The frames that came out intact, including those that `fps` or `drop_late` then left out.
        frames_converted: The frames that went through colour conversion and resizing.
        frames_dropped: The sum of the next three.
        dropped_at_start: The frames that arrived before the first that could be decoded.
        dropped_damaged: The frames that arrived, but were damaged or depended on something that was lost.
        dropped_late: The frames that `drop_late` replaced by newer ones.
        losses: How often damage or a gap has interrupted decoding. Frames that never arrived are counted nowhere else.
        bytes_read: The bytes that have been received.
    """

    frames_decoded: int
    frames_converted: int
    frames_dropped: int
    dropped_at_start: int
    dropped_damaged: int
    dropped_late: int
    losses: int
    bytes_read: int


@dataclass(slots=True)
class _Arrived:
    raw: object  # None once it is converted
    index: int
    pts_seconds: float
    duration_seconds: float
    converted: Array | None = None


@dataclass(slots=True)
class _Window:
    frames: deque[_Arrived]
    length: int
    step: int
    awaited: int  # the frames that are still to come before it is given
    views: Views | None = None


class LiveDecoder:
    """Decodes a stream as it arrives, and yields only intact frames, with the pixels that `VideoDecoder` gives.

    Iterating gives each `Frame`. Its index counts from the first frame, and its time from 0. Every frame is shown at
    the size of the first. The decoder reads and decodes on a thread of its own, two frames ahead. Ctrl-C ends a wait,
    and so does `close` from another thread. Use it in a `with` block.

    Args:
        source: A binary file object, such as a process's `stdout`; a socket; an iterable of bytes; or the path of a
            FIFO or a file. It holds MPEG-TS, Matroska, WebM, fragmented MP4, FLV, MJPEG or a raw stream.
        fps: Yields only the frames that are on show at this rate, and none twice.
        drop_late: Whether a slow consumer gets the newest frame, and not a backlog.
        format: "mpegts", "matroska", "mp4", "flv", "mjpeg", "h264", "hevc" or another of FFmpeg's names. By default it
            is recognised from the bytes.
        threads: The threads that decode within a frame of HEVC, VP9 or AV1, or 0 for every core allowed.
        limits: Bounds on pixels and on the size of a window. `max_seconds` bounds each wait for a frame.
        **output_options: `transforms`, `dtype`, `layout`, `color`, `tone_map`, `seed`, `output` and `device`, as
            described in `OutputOptions`. To random transforms, one iteration is one clip.

    Raises:
        OSError: The path cannot be opened.
        TypeError: An argument is of the wrong kind.
        ValueError: An argument has an invalid value, or `source` is a URL.
    """

    def __init__(
        self,
        source: _Readable | socket | Iterable[bytes] | bytes | FilePath,
        *,
        fps: float | None = None,
        drop_late: bool = False,
        format: str | None = None,
        threads: int = 1,
        limits: Limits | None = None,
        **output_options: Unpack[OutputOptions],
    ) -> None:
        self._spec = DEFAULT_SPEC.overridden(output_options)
        for name in {"out", "hwaccel"} & output_options.keys() | ({"audio"} if self._spec.audio else set()):
            raise TypeError(f"a LiveDecoder takes no argument {name!r}")
        checks.instance("limits", limits, (Limits, NoneType), "a vidtensor.Limits")
        checks.instance("format", format, (str, NoneType), "a name such as 'mpegts'")
        self._limits, self._seeds = limits or DEFAULT_LIMITS, SeedStream(check_seed(output_options.get("seed")))
        self._drops_late = checks.flag("drop_late", drop_late)
        rate = 0 if fps is None else checks.positive("fps", fps)
        choices = format, rate, self._drops_late, min(checks.integer("threads", threads, 0), _MOST_THREADS)
        bounds = self._limits.max_pixels, self._limits.max_seconds or 0
        with forward_source(source) as forward:
            self._core = _core.Live(forward.descriptor, forward.prefix, forward.name, *choices, *bounds)
        self._name, self._failures = printable(forward.name), forward.failures
        self._converter, self._frames_converted = _core.Converter(), 0
        self._is_closed = False
        self._frame_views: Views | None = None

    @property
    def stats(self) -> LiveStats:
        """What has been decoded and dropped so far. It can still be read after closing."""
        counts = self._core.stats()
        dropped = sum(count for name, count in counts.items() if name.startswith("dropped"))
        return LiveStats(frames_converted=self._frames_converted, frames_dropped=dropped, **counts)

    def _take(self, most: int) -> list[_Arrived]:
        """Returns nothing at the end. If the source raised, that is the cause of whatever else went wrong."""
        try:
            taken = self._core.take(most)
        except VidtensorError:
            if not self._failures:
                raise
            taken = []
        if not taken and self._failures and not self._is_closed:
            raise self._failures[0] from None
        return [_Arrived(*frame) for frame in taken]

    def _views(self, leading: tuple[int, ...]) -> Views:
        spec, (size, aspect, is_transposed) = self._spec, self._core.display()
        stretch = stretch_of(aspect, is_transposed) if spec.squares_pixels else SQUARE
        views = spec.views(size, 1, max(leading, default=1), self._seeds.generator(), stretch)
        spec.check_bytes(spec.shape(leading, views.size), self._limits, self._name)
        return views

    def _convert(self, frame: _Arrived, spec: OutputSpec, views: Views) -> Pixels:
        self._frames_converted += 1
        write = functools.partial(self._converter.write, (frame.raw,), 1)
        return produce(spec, views, spec.shape((), views.size), None, write)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Frame:
        """Waits for the next frame.

        Raises:
            OpenError: The stream's format is not recognised, or it is an MP4 whose index is at the end.
            DecodeError: The stream ended without an intact frame.
            LimitError: A frame exceeds `limits`, or none came within `max_seconds`. After the latter, it can go on.
        """
        for frame in self._take(1):
            spec = self._spec
            views = self._frame_views = self._frame_views or self._views(())
            facts = frame.pts_seconds, frame.duration_seconds, frame.index, views.geometry[0].copy()
            return Frame(self._convert(frame, spec, views), *facts, layout=spec.layout, color=spec.color)
        raise StopIteration

    def windows(self, length: int, step: int = 1) -> Iterator[FrameBatch]:
        """Yields the latest frames as clips. Each frame is converted once, and each clip has memory of its own.

        Args:
            length: The frames in each window. What is left at the end of the stream, if it is fewer, is not yielded.
            step: How many frames apart the windows begin. With `drop_late` it is at least so many, and the frames
                within a window are still consecutive.

        Raises:
            LimitError: A window exceeds `limits`.
            TypeError: An argument is not an integer.
            ValueError: An argument is not positive.
        """
        length, step = checks.integer("length", length, 1), checks.integer("step", step, 1)
        if length > self._limits.max_frames:
            limit = f"Limits.max_frames={self._limits.max_frames}"
            raise LimitError(f"{self._name}: a window of {length} frames exceeds {limit}")
        window = _Window(deque(maxlen=length), length, step, awaited=length)
        return iter(functools.partial(self._next_window, window), None)  # unlike a generator, it outlives an exception

    def _next_window(self, window: _Window) -> FrameBatch | None:
        while taken := self._take(window.length if self._drops_late else 1):
            window.frames.extend(taken)
            window.awaited -= len(taken)
            views = window.views = window.views or self._views((window.length,))
            if window.awaited < window.length:  # these will be in the window, and are still in the processor's cache
                self._convert_all(taken, views)
            if window.awaited <= 0:
                window.awaited = window.step
                return self._batch(window.frames, views)
        return None

    def _convert_all(self, frames: Iterable[_Arrived], views: Views) -> list[Array | None]:
        spec = self._spec.overridden({"output": "dlpack"})
        converted = []
        for frame in frames:
            if frame.converted is None:
                frame.converted, frame.raw = memory_of(self._convert(frame, spec, views))[0], None
            converted.append(frame.converted)
        return converted

    def _batch(self, window: Sequence[_Arrived], views: Views) -> FrameBatch:
        spec, data = self._spec, stacked(self._spec, views, self._convert_all(window, views))
        pts, durations = np.array([(it.pts_seconds, it.duration_seconds) for it in window]).T.copy()
        indices = np.array([frame.index for frame in window], np.int64)
        return FrameBatch(data, pts, durations, indices, views.geometry[0].copy(), layout=spec.layout, color=spec.color)

    def close(self) -> None:
        """Stops reading, and ends every iteration, in any thread. A file object or a socket is left open."""
        self._is_closed = True
        self._core.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        self.close()
