"""The decoder: frames by index or by time, as model-ready tensors."""

import math
import operator
import os
import sys
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import cached_property
from types import NoneType
from typing import Any, Literal, NamedTuple, Self, SupportsFloat, SupportsIndex, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vidtensor import _core
from vidtensor._base import Hwaccel, OnError, Pixels, SeedStream, Source, check_seed, checks
from vidtensor._memory import gpu
from vidtensor._output import DEFAULT_SPEC, CallOptions, OutputOptions, preview
from vidtensor._pictures import picture
from vidtensor._reading import ClipSpec, Opening, VideoReader, is_float32
from vidtensor._sources import resolve
from vidtensor.errors import DecodeError
from vidtensor.frames import Frame, FrameBatch
from vidtensor.index import VideoIndex, timeline_of
from vidtensor.limits import Limits, timed
from vidtensor.metadata import FirstPicture, VideoMetadata
from vidtensor.raw import RawFrame
from vidtensor.transforms import Resize, SquarePixels

_PREVIEW_FRAMES, _PREVIEW_SIDE = 8, 160
_OWN_ATTRIBUTES = ("_reader", "_index", "_picture", "_opening", "metadata")


class DecoderStats(NamedTuple):
    """Running counts since the decoder was opened, the opening included.

    Attributes:
        seeks: How often decoding has jumped to a keyframe.
        frames_decoded: The frames that the codec has worked on, wanted or not.
        frames_converted: The frames that went through colour conversion and resizing.
        bytes_read: The bytes read from the source, or for a URL those that were downloaded.
    """

    seeks: int
    frames_decoded: int
    frames_converted: int
    bytes_read: int


class DecoderBackend(NamedTuple):
    """What decoded the last read.

    Attributes:
        name: "nvdec" or "cpu".
        reason: Why that one was chosen.
    """

    name: str
    reason: str


class VideoDecoder:
    """Reads one video stream. Frame `i` is the `i`-th picture of a sequential decode, however it is reached.

    `len(decoder)` is the number of frames. `decoder[i]`, `decoder[a:b:c]` and iteration give pixels alone, and the
    `get_` methods give them with their times. Threads may share a decoder, and it survives a fork and pickling.

    Args:
        source: A path, a URL, the bytes of a file, a seekable binary file object, or a `FileRange` of one of those.
        stream_index: The stream to read, counted over all streams. By default it is the best video stream.
        threads: The most threads that a call keeps busy, or 0 for every core allowed. Pixels never depend on it.
        on_error: With "raise", a damaged frame is a `DecodeError`. With "nearest", the nearest intact frame is
            substituted, and the result's indices say which. With "conceal", the frame comes as FFmpeg conceals it,
            or else is substituted. A result's `damaged` marks both.
        index: A `VideoIndex` of this file, which saves building one. With "scan", an MP4 is indexed by reading all
            its packets, and not from its table.
        fast_decode: Whether to skip the loop filter and film grain where the codec allows that. The pixels are then
            approximate, but still the same for every request.
        hwaccel: For a CUDA device, "nvdec" decodes on the GPU, which hides damage. Otherwise the CPU decodes.
        limits: Bounds on pixels, frames, bytes and time.
        color_space: Overrides the video's matrix tag, for example with "bt709", "bt601" or "bt2020".
        color_range: Overrides the video's range tag with "limited" or "full".
        storage_options: For a URL, what fsspec is given, such as credentials or `headers`.
        **output_options: The defaults of every call, which `OutputOptions` describes in full. `transforms` is a list
            such as `[Resize(224)]`; `dtype` is "uint8", "uint16", "float32", "float16" or "bfloat16"; `layout` is
            "NCHW", "NHWC" or "CNHW"; `color` is "rgb", "bgr" or "gray"; `output` is "numpy", "torch" or "dlpack";
            `device` is "cpu" or "cuda"; `tone_map=False` leaves HDR as it is encoded; `audio=Audio()` adds sound to
            each `FrameBatch`; and `seed` starts the stream that random transforms and samplers draw from.

    Raises:
        OpenError: The source is not a readable video, or `index` does not match it.
        LimitError: The video exceeds `limits`.
        OSError: The file or URL cannot be read, for example `FileNotFoundError`.
        TypeError: An argument is of the wrong kind.
        ValueError: An argument has an invalid value.
    """

    def __init__(
        self,
        source: Source,
        *,
        stream_index: int | None = None,
        threads: int = 1,
        on_error: OnError = "raise",
        index: VideoIndex | Literal["scan"] | None = None,
        fast_decode: bool = False,
        hwaccel: Hwaccel = "auto",
        limits: Limits | None = None,
        color_space: str | None = None,
        color_range: str | None = None,
        storage_options: Mapping[str, Any] | None = None,
        **output_options: Unpack[OutputOptions],
    ) -> None:
        if index != "scan":
            checks.instance(
                "index", index, (VideoIndex, NoneType), '"scan" or a VideoIndex (see VideoIndex.from_bytes)'
            )
        opening = Opening.checked(
            {
                "stream_index": stream_index,
                "threads": threads,
                "on_error": on_error,
                "index": "scan" if index == "scan" else None,
                "fast_decode": fast_decode,
                "limits": limits,
                "color_space": color_space,
                "color_range": color_range,
                "storage_options": storage_options,
            }
        )
        if "out" in output_options:
            raise TypeError("out is given to each call, not to the decoder")
        spec = DEFAULT_SPEC.overridden(output_options if hwaccel == "auto" else {**output_options, "hwaccel": hwaccel})
        seed, known = (
            check_seed(output_options.get("seed")),
            timeline_of(index) if isinstance(index, VideoIndex) else None,
        )
        with timed(opening.limits, source):
            reader = opening.open(resolve(source, storage_options), known)
        reader.defaults, reader.seeds.seed = spec, seed
        self._reader, self._index, self._picture = reader, VideoIndex(reader.timeline), FirstPicture(reader.core)
        self._opening = opening

    # ---- Properties ----

    @property
    def index(self) -> VideoIndex:
        """The frames' times and the keyframes. It can be saved, to open the file faster next time."""
        return self._index

    @cached_property
    def metadata(self) -> VideoMetadata:
        """The stream's properties, such as its size, rate and codec."""
        if not self._reader.is_local:  # a file object may be closed, or a URL expire, before anyone asks
            with suppress(DecodeError, ValueError, OSError):
                self._picture.fields()
        return VideoMetadata(self._reader, self._picture)

    @property
    def stream_index(self) -> int:
        """The stream that is read, counted over all streams."""
        return int(self._reader.core.info()["stream_index"])

    @property
    def stats(self) -> DecoderStats:
        """Running counts of seeks, frames and bytes."""
        return DecoderStats(**self._reader.stats())

    @property
    def backend(self) -> DecoderBackend | None:
        """What decoded the last read, and why; None until frames have been read."""
        backend = self._reader.core.backend()
        return DecoderBackend(*backend) if backend else None

    def __len__(self) -> int:
        return len(self._reader.timeline)

    def __repr__(self) -> str:
        (height, width), codec = self._reader.size, self._reader.core.info()["codec"]
        return f"VideoDecoder('{self._reader.name}', {len(self)} frames of {width}x{height} {codec})"

    def _repr_png_(self) -> bytes | None:
        return contact_sheet_of(self._reader)

    # ---- Closing and pickling ----

    def close(self) -> None:
        """Lets go of the source and of all decoding state. A file object is left open, as it is the caller's."""
        try:
            self._picture.detach()  # metadata can still be asked for afterwards
        finally:
            self._reader.close()

    def __del__(self) -> None:
        """Metadata that someone has kept must not keep the file open."""
        if "metadata" in vars(self) and not sys.is_finalizing():
            metadata = weakref.ref(vars(self).pop("metadata"))
            if metadata() is not None:  # it has outlived our reference, so someone else holds one
                self._picture.detach()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        reader, given = self._reader, dict(self._opening.given)
        if reader.origin is None:
            raise ValueError(f"{reader.name}: the decoder is closed")
        opening = {name: given[name] for name in ("color_space", "color_range", "storage_options", "fast_decode")}
        return {
            "version": 2,
            "source": reader.origin.tobytes() if isinstance(reader.origin, memoryview) else reader.origin,
            "stream_index": self.stream_index,
            "threads": self._opening.threads,
            "on_error": self._opening.on_error,
            "index": self._index.to_bytes(),
            "limits": asdict(reader.limits),
            "options": reader.defaults.keywords | opening | {"seed": reader.seeds.seed},
            "process": os.getpid(),
            "attributes": {name: value for name, value in vars(self).items() if name not in _OWN_ATTRIBUTES},
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        checks.version("this decoder", state, 2)
        index, limits = VideoIndex.from_bytes(state["index"]), Limits(**state["limits"])
        arguments = {name: state[name] for name in ("source", "stream_index", "threads", "on_error")}
        VideoDecoder.__init__(self, index=index, limits=limits, **arguments, **state["options"])
        self._reader.seeds = SeedStream(self._reader.seeds.seed, state.get("process") != os.getpid())
        vars(self).update(state["attributes"])

    # ---- By index ----

    def __getitem__(self, key: SupportsIndex | slice) -> Pixels:
        """Returns the pixels alone, of one frame or of a slice."""
        indices = np.arange(*key.indices(len(self))) if isinstance(key, slice) else np.array(self._frame_number(key))
        reader, spec = self._reader, self._reader.defaults
        with reader.timed():
            return reader.read(indices, spec, reader.views(spec, 1, indices.size, {}), None, _core.ACCESS_UNKNOWN)

    def __iter__(self) -> Iterator[Pixels]:
        """Yields each frame's pixels, in constant memory. To random transforms, the whole video is one clip."""
        reader, spec = self._reader, self._reader.defaults
        with reader.timed():
            views = reader.views(spec, 1, len(self), {})
        for index in range(len(self)):
            yield reader.read(np.array(index), spec, views, None, _core.ACCESS_SEQUENTIAL)

    def get_frame_at(self, index: SupportsIndex, **options: Unpack[CallOptions]) -> Frame:
        """Returns one frame.

        Args:
            index: The frame's index. A negative one counts from the end.
            **options: Output options for this call, which override the decoder's: `transforms`, `dtype`, `layout`,
                `color`, `tone_map`, `seed`, `output`, `device`, `hwaccel` and `out`. See `OutputOptions`.

        Raises:
            IndexError: The video has no such frame.
            DecodeError: A frame is damaged.
            LimitError: The request exceeds the decoder's `Limits`.
        """
        batch = self._reader.batch(np.array(self._frame_number(index)), options)
        facts = float(batch.pts_seconds), float(batch.duration_seconds), int(batch.indices)
        return Frame(
            batch.data, *facts, batch.geometry, layout=batch.layout, color=batch.color, damaged=bool(batch.damaged)
        )

    def get_raw_frame_at(self, index: SupportsIndex) -> RawFrame:
        """Returns a read-only copy of the decoded planes: cropped as the container says, but not converted or rotated.

        If the decoder's device is a GPU, they are decoded on the CPU and uploaded.

        Args:
            index: The frame's index. A negative one counts from the end.

        Raises:
            IndexError: The video has no such frame.
            DecodeError: The frame is damaged.
        """
        [frame] = self._reader.core.read_raw(np.array([self._frame_number(index)]), _core.ACCESS_UNKNOWN)
        spec = self._reader.defaults
        return RawFrame(picture.from_decoded(frame).moved(gpu.number_of(str(spec.device)) if spec.is_for_gpu else None))

    def get_frames_at(self, indices: ArrayLike, **options: Unpack[CallOptions]) -> FrameBatch:
        """Returns any frames, decoding each GOP at most once.

        Args:
            indices: A list, array or tensor, in any order and with repeats. Negative ones count from the end. With
                two dimensions, [clips, frames], they give a 5-D batch, and random transforms are drawn for each clip.
            **options: Output options for this call, which override the decoder's: `transforms`, `dtype`, `layout`,
                `color`, `tone_map`, `seed`, `output`, `device`, `hwaccel`, `audio` and `out`. See `OutputOptions`.

        Raises:
            IndexError: The video lacks one of the frames.
            DecodeError: A frame is damaged.
            LimitError: The request exceeds the decoder's `Limits`.
        """
        self._check_length(indices, options)
        given = checks.vector("indices", indices, "iu", may_be_rows=True)
        if given.size:  # for a short request, NumPy's reductions would cost more than all the other Python
            numbers = given.ravel().tolist() if given.size < 256 else [given.min(), given.max()]
            self._frame_number(min(numbers))
            self._frame_number(max(numbers))
        return self._reader.batch(given.astype(np.int64, order="C") % len(self), options)

    def get_frames_in_range(self, start: int, stop: int, step: int = 1, **options: Unpack[CallOptions]) -> FrameBatch:
        """Returns the frames of the slice `start:stop:step`, which is clamped to the video as a slice is.

        Args:
            start: The first index.
            stop: The index after the last.
            step: The indices between frames.
            **options: Output options for this call, which override the decoder's: `transforms`, `dtype`, `layout`,
                `color`, `tone_map`, `seed`, `output`, `device`, `hwaccel`, `audio` and `out`. See `OutputOptions`.

        Raises:
            ValueError: `step` is not positive.
            DecodeError: A frame is damaged.
            LimitError: The request exceeds the decoder's `Limits`.
        """
        bounds = slice(start, stop, checks.integer("step", step, 1))
        return self._reader.batch(np.arange(*bounds.indices(len(self))), options)

    def get_all_frames(self, fps: float | None = None, **options: Unpack[CallOptions]) -> FrameBatch:
        """Returns the whole video. To go through a long one in constant memory, iterate instead.

        Args:
            fps: If given, the frame on screen at each tick of this rate is taken, rather than each frame once.
            **options: Output options for this call, which override the decoder's: `transforms`, `dtype`, `layout`,
                `color`, `tone_map`, `seed`, `output`, `device`, `hwaccel`, `audio` and `out`. See `OutputOptions`.

        Raises:
            DecodeError: A frame is damaged.
            LimitError: The request exceeds the decoder's `Limits`.
        """
        return self.get_frames_played_in_range(self._reader.timeline.begin, self._reader.timeline.end, fps, **options)

    # ---- By time ----

    def get_frame_played_at(self, seconds: SupportsFloat, **options: Unpack[CallOptions]) -> Frame:
        """Returns the frame that is on screen at a time.

        Args:
            seconds: The time from the start of the file.
            **options: Output options for this call, which override the decoder's: `transforms`, `dtype`, `layout`,
                `color`, `tone_map`, `seed`, `output`, `device`, `hwaccel` and `out`. See `OutputOptions`.

        Raises:
            IndexError: The time is outside the video.
            DecodeError: A frame is damaged.
            LimitError: The request exceeds the decoder's `Limits`.
        """
        time = checks.number("seconds", seconds, finite=False)
        return self.get_frame_at(self._played_at(np.array([time], "f4" if is_float32(seconds) else "f8"))[0], **options)

    def get_frames_played_at(self, seconds: ArrayLike, **options: Unpack[CallOptions]) -> FrameBatch:
        """Returns the frame that is on screen at each time.

        Args:
            seconds: A list, array or tensor of times from the start of the file, in any order.
            **options: Output options for this call, which override the decoder's: `transforms`, `dtype`, `layout`,
                `color`, `tone_map`, `seed`, `output`, `device`, `hwaccel`, `audio` and `out`. See `OutputOptions`.

        Raises:
            IndexError: A time is outside the video.
            DecodeError: A frame is damaged.
            LimitError: The request exceeds the decoder's `Limits`.
        """
        self._check_length(seconds, options)
        return self._reader.batch(self._played_at(seconds), options)

    def get_frames_played_in_range(
        self, start_seconds: float, stop_seconds: float, fps: float | None = None, **options: Unpack[CallOptions]
    ) -> FrameBatch:
        """Returns the frames that are on screen in [start, stop). The times that it reports are the frames' own.

        Args:
            start_seconds: Where the range begins, from the start of the file.
            stop_seconds: Where it ends.
            fps: If given, the frame on screen at each tick of this rate is taken, rather than each frame once.
            **options: Output options for this call, which override the decoder's: `transforms`, `dtype`, `layout`,
                `color`, `tone_map`, `seed`, `output`, `device`, `hwaccel`, `audio` and `out`. See `OutputOptions`.

        Raises:
            ValueError: The range is reversed or reaches outside the video, or `fps` is not positive.
            DecodeError: A frame is damaged.
            LimitError: The request exceeds the decoder's `Limits`.
        """
        start, stop = checks.number("start_seconds", start_seconds), checks.number("stop_seconds", stop_seconds)
        timeline, end = self._reader.timeline, self._reader.timeline.end
        if start > stop or not 0 <= start < end:
            raise ValueError(f"invalid start seconds {start}: it must be in [0, {end}), and not after the stop")
        if stop > end + timeline.rounding:
            raise ValueError(f"invalid stop seconds {stop}: it must be at most {end}")
        if fps is None:
            frames = timeline.played_in(start, stop)
            return self._reader.batch(np.arange(frames.start, frames.stop), options)
        fps = checks.positive("fps", fps)
        self._reader.check_count((stop - start) * fps)
        count = math.floor((stop - start) * fps + 0.5)
        self._reader.check_request((count,), options)
        clip = ClipSpec(max(count, 1), "repeat_last", seconds=1 / fps)
        return self._reader.batch(clip.frames(timeline, np.array([start]))[0, :count], options)

    def get_frames_nearest(
        self, seconds: ArrayLike, tolerance_seconds: float | None = None, **options: Unpack[CallOptions]
    ) -> FrameBatch:
        """Returns the frames whose own times are nearest, rather than those on screen.

        Args:
            seconds: A list, array or tensor of times from the start of the file, in any order.
            tolerance_seconds: How far a frame may be from its time.
            **options: Output options for this call, which override the decoder's: `transforms`, `dtype`, `layout`,
                `color`, `tone_map`, `seed`, `output`, `device`, `hwaccel`, `audio` and `out`. See `OutputOptions`.

        Raises:
            ValueError: The nearest frame is beyond the tolerance.
            IndexError: A time is more than a frame outside the video.
            DecodeError: A frame is damaged.
            LimitError: The request exceeds the decoder's `Limits`.
        """
        self._check_length(seconds, options)
        try:
            indices = self._index.nearest(seconds, tolerance_seconds)
        except (ValueError, IndexError) as error:
            raise type(error)(f"{self._reader.name}: {error}") from None
        return self._reader.batch(indices, options)

    def _check_length(self, values: object, options: CallOptions) -> None:
        """A range or a broadcast array takes no memory until it is copied."""
        shape = getattr(values, "shape", None) or (operator.length_hint(values),)
        row: Any = values[0] if isinstance(values, list | tuple) and values else None
        if isinstance(row, Sequence) or getattr(row, "shape", None):
            shape = shape[0], len(row)
        self._reader.check_request(tuple(shape[:2]), options)

    def _frame_number(self, index: object) -> int:
        number, count = checks.integer("a frame index", index), len(self)
        if not -count <= number < count:
            raise IndexError(f"{self._reader.name}: frame index {number} is out of range for its {count} frames")
        return number % count

    def _played_at(self, seconds: ArrayLike) -> NDArray[np.int64]:
        given, end = checks.vector("seconds", seconds, "iuf"), self._reader.timeline.end
        times = given.astype(np.float64)
        outside = times[~((times >= 0) & (times < end))]
        if outside.size:
            raise IndexError(f"{self._reader.name}: no frame is played at {outside[0]} s; its times are in [0, {end})")
        if is_float32(seconds) or is_float32(given):  # far into a long file, float32 is coarser than the container
            times += np.spacing(times.astype(np.float32)) / 2
        return self._reader.timeline.played_at(times)


def reader_of(decoder: VideoDecoder) -> VideoReader:
    if not isinstance(decoder, VideoDecoder):
        kind = type(decoder)
        raise TypeError(f"decoder must be a vidtensor.VideoDecoder, not {kind.__module__}.{kind.__name__}")
    return decoder._reader  # noqa: SLF001


def contact_sheet_of(reader: VideoReader) -> bytes | None:
    """It takes keyframes where it can, so that showing a long video is quick."""
    timeline, begin, end = reader.timeline, reader.timeline.begin, reader.timeline.end
    indices = timeline.spread_over(begin, end, min(len(timeline), _PREVIEW_FRAMES))
    timeline.core.snap_to_cheaper(indices, 0, len(timeline) - 1, (end - begin) / _PREVIEW_FRAMES / 2)
    transforms = [SquarePixels() if reader.defaults.squares_pixels else (), Resize(None, max_size=_PREVIEW_SIDE)]
    spec = DEFAULT_SPEC.overridden({"transforms": transforms, "tone_map": reader.defaults.keywords.get("tone_map")})
    try:
        frames = reader.read(indices, spec, reader.views(spec, 1, len(indices), {}), None, _core.ACCESS_UNKNOWN)
    except (ValueError, RuntimeError, OSError):  # it is closed or damaged, and its text is shown instead
        return None
    return preview.contact_sheet(frames, spec.layout, spec.color)
