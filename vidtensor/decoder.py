"""The decoder: frames by index or by time, as model-ready tensors."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self, Unpack

import numpy as np
from numpy.typing import NDArray

from vidtensor import _checks, _core, _gpu, _preview, _source
from vidtensor._options import DEFAULTS, HWACCELS, CallOptions, DefaultOptions, Options, Views
from vidtensor._random import Seed, check_seed
from vidtensor._result import produce
from vidtensor.errors import LimitError
from vidtensor.frames import Frame, FrameBatch
from vidtensor.index import VideoIndex
from vidtensor.metadata import VideoMetadata
from vidtensor.raw import RawFrame
from vidtensor.transforms import Resize


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Bounds that give a quick `LimitError` before memory is taken.

    `max_pixels` is per picture, `max_frames` per video and per call, and `max_output_bytes` per call. The defaults
    allow twice the area of 16K video, and six days at 60 fps.
    """

    max_pixels: int = 2**28
    max_frames: int = 2**25
    max_output_bytes: int = 2**36

    def __post_init__(self) -> None:
        vars(self).update({name: min(_checks.integer(name, value, 1), 2**62) for name, value in vars(self).items()})


_DEFAULT_LIMITS = Limits()


class _Sequel:
    """Whether the next request will go on from this one: VtSequel of the core."""

    UNKNOWN, FOLLOWS, NONE = range(3)


class DecoderStats(NamedTuple):
    """Running counts since the decoder was opened, the opening included."""

    seeks: int
    frames_decoded: int
    frames_converted: int
    bytes_read: int


class DecoderBackend(NamedTuple):
    """What decoded the last read, "nvdec" or "cpu", and why."""

    name: str
    reason: str


class VideoDecoder:
    """Reads one video stream. Frame `i` is the `i`-th picture of a straight decode, however it is reached.

    `source` is a path, a `scheme://` URL, bytes, or a seekable binary file object. `threads` bounds the busy
    threads of a call; 0 means every core allowed. With `on_error="nearest"`, the nearest sound frame stands in for
    a damaged one. The output options given here are defaults, which each call may override: `transforms`, `dtype`,
    `layout`, `color`, `tone_map`, `seed`, `output`, `device`, and for a CUDA device `hwaccel` ("auto", "nvdec" or
    "off"). A call also takes `out`.

    Threads may share a decoder, and it survives a fork and pickling.
    """

    def __init__(
        self,
        source: Any,
        *,
        stream_index: int | None = None,
        threads: int = 1,
        on_error: str = "raise",
        index: VideoIndex | None = None,
        hwaccel: str = "auto",
        limits: Limits | None = None,
        **output_options: Unpack[DefaultOptions],
    ) -> None:
        if index is not None and not isinstance(index, VideoIndex):
            raise TypeError(f"index must be a VideoIndex (see VideoIndex.from_bytes), not {type(index).__name__}")
        if limits is not None and not isinstance(limits, Limits):
            raise TypeError(f"limits must be a vidtensor.Limits, not {type(limits).__name__}")
        stream = -1 if stream_index is None else min(_checks.integer("stream_index", stream_index, 0), 2**31 - 1)
        self._threads = min(_checks.integer("threads", threads, 0), 2**31 - 1)
        self._on_error = _checks.choice("on_error", on_error, ("raise", "nearest"))
        self._limits = limits or _DEFAULT_LIMITS
        if "out" in output_options:
            raise TypeError("out is given to each call, not to the decoder")
        self._options = DEFAULTS.overridden(
            output_options if hwaccel == "auto" else {**output_options, "hwaccel": hwaccel}
        )
        self._seed = check_seed(output_options.get("seed"))
        self._name, content, size, self._origin = _source.resolve(source)
        self._core = _core.Decoder(
            content,
            size,
            self._name,
            stream,
            self._threads,
            on_error == "nearest",
            self._limits.max_pixels,
            self._limits.max_frames,
            None if index is None else index._core,
        )
        self._index = VideoIndex(self._core.index())
        self._size = self._core.size()

    # ---- Facts ----

    @property
    def index(self) -> VideoIndex:
        return self._index

    @cached_property
    def metadata(self) -> VideoMetadata:
        return VideoMetadata(self._core, self._index)

    @property
    def stream_index(self) -> int:
        return self.metadata.stream_index

    @property
    def stats(self) -> DecoderStats:
        return DecoderStats(*self._core.stats())

    @property
    def backend(self) -> DecoderBackend | None:
        """None until frames have been read."""
        name, reason = self._core.backend()
        return DecoderBackend(name, reason) if reason else None

    def __len__(self) -> int:
        return len(self._index)

    def __repr__(self) -> str:
        height, width = self._size
        return f"VideoDecoder({self._name!r}, {len(self)} frames of {width}x{height} {self.metadata.codec})"

    def _repr_png_(self) -> bytes | None:
        """Keyframes where it can, so that showing a long video is quick."""
        indices = np.linspace(0, len(self) - 1, min(len(self), 8)).round().astype(np.int64)
        self._index._core.cheapen(indices, 0, len(self) - 1, self.metadata.duration_seconds / 16)
        options = DEFAULTS.overridden({"transforms": [Resize(None, max_size=160)], "tone_map": True})
        try:
            frames = self._read(indices, options, options.views(self._size, 1, len(indices), None))
        except (ValueError, RuntimeError, OSError):  # closed, or damaged: the text is shown instead
            return None
        return _preview.contact_sheet(frames, options.layout, options.color)

    # ---- Life ----

    def close(self) -> None:
        """Lets go of the source and of all decoding state. A file object is left open, as it is the caller's."""
        self._core.close()
        self._origin = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        if self._origin is None:
            raise ValueError(f"{self._name}: the decoder is closed")
        return {
            "version": 1,
            "source": self._origin.tobytes() if isinstance(self._origin, memoryview) else self._origin,
            "stream_index": self.stream_index,
            "threads": self._threads,
            "on_error": self._on_error,
            "index": self._index.to_bytes(),
            "limits": asdict(self._limits),
            "options": self._options.given | {"seed": self._seed},
            "attributes": {name: value for name, value in vars(self).items() if name not in _OWN_ATTRIBUTES},
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        _checks.version("this decoder", state)
        VideoDecoder.__init__(
            self,
            state["source"],
            stream_index=state["stream_index"],
            threads=state["threads"],
            on_error=state["on_error"],
            index=VideoIndex.from_bytes(state["index"]),
            limits=Limits(**state["limits"]),
            **state["options"],
        )
        vars(self).update(state["attributes"])

    # ---- By index ----

    def __getitem__(self, key: int | slice) -> Any:
        """The pixels alone, of one frame or of a slice."""
        indices = np.arange(*key.indices(len(self))) if isinstance(key, slice) else np.array(self._frame_number(key))
        return self._read(indices, self._options, self._options.views(self._size, 1, indices.size, self._seed))

    def __iter__(self) -> Iterator[Any]:
        """Each frame's pixels in turn, in constant memory. To random transforms, the whole video is one clip."""
        views = self._options.views(self._size, 1, len(self), self._seed)
        for index in range(len(self)):
            yield self._read(np.array(index), self._options, views, sequel=_Sequel.FOLLOWS)

    def get_frame_at(self, index: int, **options: Unpack[CallOptions]) -> Frame:
        indices = np.array(self._frame_number(index))
        data, geometry, resolved = self._read_with(indices, options)
        pts, duration = float(self._index._pts[indices]), float(self._index._durations[indices])
        return Frame(data, pts, duration, int(indices), geometry, layout=resolved.layout, color=resolved.color)

    def get_raw_frame_at(self, index: int) -> RawFrame:
        """The decoder's own planes, read-only and as they are stored: neither converted nor rotated.

        If the decoder's device is a GPU, they are decoded on the CPU and uploaded.
        """
        [frame] = self._core.read_raw(np.array([self._frame_number(index)]), _Sequel.UNKNOWN)
        raw = RawFrame._decoded(frame)
        return raw._moved(_gpu.number_of(str(self._options.device))) if self._options.is_for_gpu else raw

    def get_frames_at(self, indices: Any, **options: Unpack[CallOptions]) -> FrameBatch:
        """`indices` is a list, array or tensor, in any order and with repeats. Negative ones count from the end."""
        given = _checks.vector("indices", indices, "iu")
        if given.size:  # NumPy's reductions cost more than a short request's other Python together
            numbers = given.tolist() if given.size < 256 else [given.min(), given.max()]
            self._frame_number(min(numbers))
            self._frame_number(max(numbers))
        return self._batch(given.astype(np.int64) % len(self), options)

    def get_frames_in_range(self, start: int, stop: int, step: int = 1, **options: Unpack[CallOptions]) -> FrameBatch:
        """The frames of the slice `start:stop:step`."""
        bounds = slice(start, stop, _checks.integer("step", step, 1))
        return self._batch(np.arange(*bounds.indices(len(self))), options)

    def get_all_frames(self, fps: float | None = None, **options: Unpack[CallOptions]) -> FrameBatch:
        return self.get_frames_played_in_range(self._index._begin, self._index._end, fps, **options)

    # ---- By time ----

    def get_frame_played_at(self, seconds: float, **options: Unpack[CallOptions]) -> Frame:
        """The frame on screen at a time. Times are the container's, and need not begin at zero."""
        return self.get_frame_at(self._played_at([_checks.number("seconds", seconds, finite=False)])[0], **options)

    def get_frames_played_at(self, seconds: Any, **options: Unpack[CallOptions]) -> FrameBatch:
        return self._batch(self._played_at(seconds), options)

    def get_frames_played_in_range(
        self, start_seconds: float, stop_seconds: float, fps: float | None = None, **options: Unpack[CallOptions]
    ) -> FrameBatch:
        """The frames on screen in [start, stop): each once, or with `fps`, the one at each tick of that rate."""
        start, stop = _checks.number("start_seconds", start_seconds), _checks.number("stop_seconds", stop_seconds)
        begin, end = self._index._begin, self._index._end
        if start > stop or not begin <= start < end:
            raise ValueError(f"invalid start seconds {start}: it must be in [{begin}, {end}), and not after the stop")
        if stop > end:
            raise ValueError(f"invalid stop seconds {stop}: it must be at most {end}")
        if fps is None:
            first = int(self._index._played_at(start))
            return self._batch(np.arange(first, self._index._count_before(stop) if stop > start else first), options)
        fps = _checks.positive("fps", fps)
        self._check_count((stop - start) * fps)
        ticks = np.arange(math.floor((stop - start) * fps + 0.5)) * (1 / fps)
        return self._batch(self._index._played_at(start + ticks), options)

    def get_frames_nearest(
        self, seconds: Any, tolerance_seconds: float | None = None, **options: Unpack[CallOptions]
    ) -> FrameBatch:
        """The frames whose times are nearest, rather than those on screen. Beyond the tolerance is a ValueError."""
        try:
            indices = self._index.nearest(seconds, tolerance_seconds)
        except ValueError as error:
            raise ValueError(f"{self._name}: {error}") from None
        return self._batch(indices, options)

    # ---- Behind the getters and the samplers ----

    def _frame_number(self, index: Any) -> int:
        number, count = _checks.integer("a frame index", index), len(self)
        if not -count <= number < count:
            raise IndexError(f"{self._name}: frame index {number} is out of range for its {count} frames")
        return number % count

    def _played_at(self, seconds: Any) -> NDArray[np.int64]:
        times = _checks.vector("seconds", seconds, "iuf").astype(np.float64)
        begin, end = self._index._begin, self._index._end
        for time in times[~((times >= begin) & (times < end))][:1]:
            raise IndexError(f"{self._name}: no frame is played at {time} s; its times are in [{begin}, {end})")
        return self._index._played_at(times)

    def _seed_for(self, given: CallOptions) -> Seed:
        return check_seed(given["seed"]) if "seed" in given else self._seed

    def _check_count(self, frames: float) -> None:
        if frames > self._limits.max_frames:
            raise LimitError(
                f"{self._name}: a request for {frames} frames exceeds Limits.max_frames={self._limits.max_frames}"
            )

    def _check_bytes(self, options: Options, shape: tuple[int, ...]) -> None:
        if (size := options.byte_count(shape)) > self._limits.max_output_bytes:
            raise LimitError(
                f"{self._name}: a result of shape {shape} takes {size} bytes, which exceeds "
                f"Limits.max_output_bytes={self._limits.max_output_bytes}"
            )

    def _read(
        self, indices: NDArray[np.int64], options: Options, views: Views, out: Any = None, sequel: int = _Sequel.UNKNOWN
    ) -> Any:
        """`indices` has no, one or two dimensions, and is updated where a stand-in was used."""
        shape = options.shape(indices.shape, views.size)
        self._check_count(indices.size)
        if out is None:
            self._check_bytes(options, shape)
        clips = indices if indices.ndim == 2 else indices.reshape(1, indices.size)
        request, hwaccel = (clips, views.packed, options.core_format(views)), HWACCELS.index(options.hwaccel)
        return produce(options, shape, out, lambda target: self._core.read(*request, target, sequel, hwaccel))

    def _read_with(self, indices: NDArray[np.int64], given: CallOptions) -> tuple[Any, NDArray[np.float64], Options]:
        options = self._options.overridden(given)
        clip_count, frame_count = indices.shape if indices.ndim == 2 else (1, indices.size)
        if clip_count > 1000 and given.get("out") is None:  # drawing them all would make the error slow
            self._check_bytes(options, options.shape(indices.shape, options.views(self._size, 1, frame_count, 0).size))
        views = options.views(self._size, clip_count, frame_count, self._seed_for(given))
        data = self._read(indices, options, views, given.get("out"))
        geometry = views.geometry.repeat(clip_count // len(views.geometry), axis=0)
        return data, geometry if indices.ndim == 2 else geometry[0], options

    def _batch(self, indices: NDArray[np.int64], given: CallOptions) -> FrameBatch:
        data, geometry, options = self._read_with(indices, given)
        pts, durations = self._index._pts[indices], self._index._durations[indices]
        return FrameBatch(data, pts, durations, indices, geometry, layout=options.layout, color=options.color)


_OWN_ATTRIBUTES = {
    "_threads",
    "_on_error",
    "_limits",
    "_options",
    "_seed",
    "_name",
    "_origin",
    "_core",
    "_index",
    "_size",
    "metadata",
}
