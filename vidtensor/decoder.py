"""The decoder: frames by index or by time, as model-ready tensors."""

import math
import os
import sys
import weakref
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self, Unpack

import numpy as np
from numpy.typing import NDArray

from vidtensor import _checks, _core, _gpu, _preview, _source
from vidtensor._options import DEFAULTS, HWACCELS, CallOptions, DefaultOptions, Options, Views
from vidtensor._positions import frames_at_intervals, frames_spread_over
from vidtensor._random import Seed, SeedStream, check_seed
from vidtensor._result import produce
from vidtensor._text import printable
from vidtensor._view import SQUARE
from vidtensor.description import MediaDesc
from vidtensor.errors import DecodeError, LimitError
from vidtensor.frames import Frame, FrameBatch
from vidtensor.index import VideoIndex, is_float32
from vidtensor.metadata import VideoMetadata
from vidtensor.raw import RawFrame
from vidtensor.transforms import Resize, SquarePixels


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
_MATRICES = ("bt709", "bt470bg", "smpte170m", "bt2020nc", "fcc", "smpte240m", "ycgco")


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


def _tag_overrides(color_space: str | None, color_range: str | None) -> tuple[int, int]:
    """FFmpeg's numbers, with -1 for a tag that is left to the video."""
    if color_space is None and color_range is None:
        return -1, -1
    desc = MediaDesc(color_space=color_space, color_range=color_range)
    if desc.color_space is not None:
        _checks.choice("color_space", desc.color_space, _MATRICES)
    return desc._numbers.space if desc.color_space else -1, desc._numbers.range if desc.color_range else -1


class VideoDecoder:
    """Reads one video stream. Frame `i` is the `i`-th picture of a straight decode, however it is reached.

    `source` is a path, a `scheme://` URL, bytes, or a seekable binary file object. `threads` bounds the busy
    threads of a call; 0 means every core allowed. With `on_error="nearest"`, the nearest sound frame stands in for
    a damaged one. `color_space` and `color_range` override the video's tags, and `storage_options` goes to fsspec.

    The output options given here are defaults, which each call may override: `transforms`, `dtype`, `layout`, `color`,
    `tone_map`, `seed`, `output`, `device`, and for a CUDA device `hwaccel` ("auto", "nvdec" or "off"). A call also
    takes `out`. A `seed` given here starts a stream that moves on from call to call; one given to a call fixes it.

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
        color_space: str | None = None,
        color_range: str | None = None,
        storage_options: Mapping[str, Any] | None = None,
        **output_options: Unpack[DefaultOptions],
    ) -> None:
        if index is not None and not isinstance(index, VideoIndex):
            raise TypeError(f"index must be a VideoIndex (see VideoIndex.from_bytes), not {type(index).__name__}")
        if limits is not None and not isinstance(limits, Limits):
            raise TypeError(f"limits must be a vidtensor.Limits, not {type(limits).__name__}")
        if storage_options is not None and not isinstance(storage_options, Mapping):
            raise TypeError(f"storage_options must be a dict, not {type(storage_options).__name__}")
        stream = -1 if stream_index is None else min(_checks.integer("stream_index", stream_index, 0), 2**31 - 1)
        self._threads = min(_checks.integer("threads", threads, 0), 2**31 - 1)
        self._on_error = _checks.choice("on_error", on_error, ("raise", "nearest"))
        self._limits = limits or _DEFAULT_LIMITS
        if "out" in output_options:
            raise TypeError("out is given to each call, not to the decoder")
        self._options = DEFAULTS.overridden(
            output_options if hwaccel == "auto" else {**output_options, "hwaccel": hwaccel}
        )
        self._seeds = SeedStream(check_seed(output_options.get("seed")))
        self._opening = {"color_space": color_space, "color_range": color_range, "storage_options": storage_options}
        tags = _tag_overrides(color_space, color_range)
        source = _source.resolve(source, storage_options)
        self._name, self._origin, self._is_local = printable(source.name), source.origin, not callable(source.content)
        self._core = _core.Decoder(
            source.content,
            source.size,
            source.name,
            stream,
            self._threads,
            on_error == "nearest",
            self._limits.max_pixels,
            self._limits.max_frames,
            *tags,
            source.peak_nits,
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
        metadata = VideoMetadata(self._core, self._index)
        if self._origin is None:
            metadata._detach()
        elif not self._is_local:  # a file object may be closed, or a URL expire, before anyone asks
            with suppress(DecodeError, ValueError, OSError):
                metadata._fill_from_picture()
        return metadata

    @property
    def stream_index(self) -> int:
        return int(self._core.info()["stream_index"])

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
        return f"VideoDecoder('{self._name}', {len(self)} frames of {width}x{height} {self._core.info()['codec']})"

    def _repr_png_(self) -> bytes | None:
        """Keyframes where it can, so that showing a long video is quick."""
        begin, end = self._index._begin, self._index._end
        indices = frames_spread_over(self._index, begin, end, min(len(self), 8))
        self._index._core.cheapen(indices, 0, len(self) - 1, (end - begin) / 16)
        shape = [SquarePixels()] if self._options.squares_pixels else []
        tone_map = self._options.given.get("tone_map")
        options = DEFAULTS.overridden({"transforms": [*shape, Resize(None, max_size=160)], "tone_map": tone_map})
        try:
            frames = self._read(indices, options, self._views(options, 1, len(indices)))
        except (ValueError, RuntimeError, OSError):  # closed, or damaged: the text is shown instead
            return None
        return _preview.contact_sheet(frames, options.layout, options.color)

    # ---- Life ----

    def close(self) -> None:
        """Lets go of the source and of all decoding state. A file object is left open, as it is the caller's."""
        try:
            self._settle_metadata()
        finally:
            self._core.close()
            self._origin = None

    def _settle_metadata(self) -> None:
        """Metadata can be asked for after closing, so this decodes a frame if none has been."""
        if "metadata" in vars(self):
            self.metadata._detach()
        else:
            with suppress(Exception):
                self._core.picture_info()

    def __del__(self) -> None:
        """Metadata that someone has kept must not keep the file open."""
        if "metadata" in vars(self) and not sys.is_finalizing():
            kept = weakref.ref(vars(self).pop("metadata"))()
            if kept is not None:
                kept._detach()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        if self._origin is None:
            raise ValueError(f"{self._name}: the decoder is closed")
        return {
            "version": 2,
            "source": self._origin.tobytes() if isinstance(self._origin, memoryview) else self._origin,
            "stream_index": self.stream_index,
            "threads": self._threads,
            "on_error": self._on_error,
            "index": self._index.to_bytes(),
            "limits": asdict(self._limits),
            "options": self._options.given | self._opening | {"seed": self._seeds.seed},
            "process": os.getpid(),
            "attributes": {name: value for name, value in vars(self).items() if name not in _OWN_ATTRIBUTES},
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        _checks.version("this decoder", state, 2)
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
        self._seeds = SeedStream(self._seeds.seed, is_from_another_process=state.get("process") != os.getpid())
        vars(self).update(state["attributes"])

    # ---- By index ----

    def __getitem__(self, key: int | slice) -> Any:
        """The pixels alone, of one frame or of a slice."""
        indices = np.arange(*key.indices(len(self))) if isinstance(key, slice) else np.array(self._frame_number(key))
        return self._read(indices, self._options, self._views(self._options, 1, indices.size))

    def __iter__(self) -> Iterator[Any]:
        """Each frame's pixels in turn, in constant memory. To random transforms, the whole video is one clip."""
        views = self._views(self._options, 1, len(self))
        for index in range(len(self)):
            yield self._read(np.array(index), self._options, views, sequel=_Sequel.FOLLOWS)

    def get_frame_at(self, index: int, **options: Unpack[CallOptions]) -> Frame:
        indices = np.array(self._frame_number(index))
        data, geometry, resolved = self._read_with(indices, options)
        pts, duration = float(self._index._pts[indices]), float(self._index._durations[indices])
        return Frame(data, pts, duration, int(indices), geometry, layout=resolved.layout, color=resolved.color)

    def get_raw_frame_at(self, index: int) -> RawFrame:
        """A read-only copy of the decoded planes: cropped as the container says, but neither converted nor rotated.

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
        """The frame on screen at a time. Times count from the start of the file."""
        time = _checks.number("seconds", seconds, finite=False)
        return self.get_frame_at(self._played_at(np.array([time], "f4" if is_float32(seconds) else "f8"))[0], **options)

    def get_frames_played_at(self, seconds: Any, **options: Unpack[CallOptions]) -> FrameBatch:
        return self._batch(self._played_at(seconds), options)

    def get_frames_played_in_range(
        self, start_seconds: float, stop_seconds: float, fps: float | None = None, **options: Unpack[CallOptions]
    ) -> FrameBatch:
        """The frames on screen in [start, stop): each once, or with `fps`, the one at each tick of that rate."""
        start, stop = _checks.number("start_seconds", start_seconds), _checks.number("stop_seconds", stop_seconds)
        index = self._index
        if start > stop or not 0 <= start < index._end:
            raise ValueError(f"invalid start seconds {start}: it must be in [0, {index._end}), and not after the stop")
        if stop > index._end + index._rounding:
            raise ValueError(f"invalid stop seconds {stop}: it must be at most {index._end}")
        if fps is None:
            frames = index._played_in(start, stop)
            return self._batch(np.arange(frames.start, frames.stop), options)
        fps = _checks.positive("fps", fps)
        self._check_count((stop - start) * fps)
        count = math.floor((stop - start) * fps + 0.5)
        indices = frames_at_intervals(index, np.array([start]), max(count, 1), 1 / fps, "repeat_last")
        return self._batch(indices[0, :count], options)

    def get_frames_nearest(
        self, seconds: Any, tolerance_seconds: float | None = None, **options: Unpack[CallOptions]
    ) -> FrameBatch:
        """The frames whose times are nearest, rather than those on screen.

        Beyond the tolerance is a ValueError, and more than a frame outside the video an IndexError.
        """
        try:
            indices = self._index.nearest(seconds, tolerance_seconds)
        except (ValueError, IndexError) as error:
            raise type(error)(f"{self._name}: {error}") from None
        return self._batch(indices, options)

    # ---- Behind the getters and the samplers ----

    def _frame_number(self, index: Any) -> int:
        number, count = _checks.integer("a frame index", index), len(self)
        if not -count <= number < count:
            raise IndexError(f"{self._name}: frame index {number} is out of range for its {count} frames")
        return number % count

    def _played_at(self, seconds: Any) -> NDArray[np.int64]:
        given, end = _checks.vector("seconds", seconds, "iuf"), self._index._end
        times = given.astype(np.float64)
        outside = times[~((times >= 0) & (times < end))]
        if outside.size:
            raise IndexError(f"{self._name}: no frame is played at {outside[0]} s; its times are in [0, {end})")
        if is_float32(seconds) or is_float32(given):  # far into a long file, that is the coarser rounding
            times += np.spacing(times.astype(np.float32)) / 2
        return self._index._played_at(times)

    def _seed_for(self, given: CallOptions) -> Seed:
        return check_seed(given["seed"]) if "seed" in given else self._seeds.generator()

    @cached_property
    def _stretch(self) -> tuple[float, float]:
        """What makes the pixels square, down and across the shown picture. It applies along the stored rows."""
        width, height = self._core.picture_info(_Sequel.FOLLOWS)["aspect"]  # a read follows, often of that frame
        return (height / width, 1.0) if self._core.info()["is_transposed"] else (1.0, width / height)

    def _views(self, options: Options, clip_count: int, frame_count: int, given: CallOptions | None = None) -> Views:
        seed = self._seed_for(given or {}) if options.is_random or "seed" in (given or {}) else None
        stretch = self._stretch if options.squares_pixels else SQUARE
        return options.views(self._size, clip_count, frame_count, seed, stretch)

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
            self._check_bytes(
                options, options.shape(indices.shape, self._views(options, 1, frame_count, {"seed": 0}).size)
            )
        views = self._views(options, clip_count, frame_count, given)
        data = self._read(indices, options, views, given.get("out"))
        geometry = views.geometry.repeat(clip_count // len(views.geometry), axis=0)
        return data, geometry if indices.ndim == 2 else geometry[0], options

    def _batch(self, indices: NDArray[np.int64], given: CallOptions) -> FrameBatch:
        data, geometry, options = self._read_with(indices, given)
        pts, durations = self._index._pts[indices], self._index._durations[indices]
        return FrameBatch(data, pts, durations, indices, geometry, layout=options.layout, color=options.color)


class _InternalDecoder(VideoDecoder):
    """One that no user sees, so that nobody will ask for its metadata once it is closed."""

    def _settle_metadata(self) -> None:
        pass


_OWN_ATTRIBUTES = {
    "_threads",
    "_on_error",
    "_limits",
    "_options",
    "_seeds",
    "_opening",
    "_is_local",
    "_stretch",
    "_name",
    "_origin",
    "_core",
    "_index",
    "_size",
    "metadata",
}
