"""torchcodec's decoders over vidtensor's."""

import json
import math
import numbers
import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal, NoReturn, Self, SupportsIndex

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

import vidtensor as vt
from vidtensor import _core
from vidtensor._base import checks
from vidtensor.compat.torchcodec._audio import AudioDecoder, AudioStreamMetadata, WavDecoder
from vidtensor.compat.torchcodec._container import ContainerMetadata, get_container_metadata
from vidtensor.compat.torchcodec._frames import Frame, FrameBatch
from vidtensor.compat.torchcodec._metadata import StreamMetadata, VideoStreamMetadata, metadata_of
from vidtensor.compat.torchcodec._reader import Reader, open_native
from vidtensor.decoder import contact_sheet_of, reader_of

__all__ = [
    "AudioDecoder",
    "AudioStreamMetadata",
    "ContainerMetadata",
    "CpuFallbackStatus",
    "SimpleVideoDecoder",
    "StreamMetadata",
    "VideoDecoder",
    "VideoStreamMetadata",
    "WavDecoder",
    "get_container_metadata",
    "get_nvdec_cache_capacity",
    "set_cuda_backend",
    "set_nvdec_cache_capacity",
]

# ---- CUDA ----


@contextmanager
def set_cuda_backend(backend: str) -> Iterator[None]:
    """A context manager that changes nothing: here the CPU decodes, and the GPU converts.

    Args:
        backend: "nvdec", "beta" or "ffmpeg".

    Raises:
        ValueError: It is another name.
    """
    if backend.lower() not in ("nvdec", "beta", "ffmpeg"):
        raise ValueError(f"Invalid CUDA backend ({backend}): it must be 'nvdec' or 'ffmpeg'")
    yield


def set_nvdec_cache_capacity(capacity: int) -> None:
    """Sets how many hardware decoders may wait for their next video.

    Args:
        capacity: The number, over all GPUs.

    Raises:
        RuntimeError: It is negative.
    """
    if capacity < 0:
        raise RuntimeError(f"the NVDEC cache capacity must be non-negative, not {capacity}")
    _core.gpu_decoder_pool_size(min(capacity, 2**31 - 1))


def get_nvdec_cache_capacity() -> int:
    """Returns how many hardware decoders may wait for their next video."""
    return _core.gpu_decoder_pool_size(-1)


@dataclass
class CpuFallbackStatus:
    """It is true if frames for a GPU were decoded on the CPU, and printing it says why.

    Attributes:
        status_known: Whether that is known yet, which it is once some frames have been read.
    """

    status_known: bool = False
    _device: str = "CPU"
    _reason: str = ""

    def __bool__(self) -> bool:
        return bool(self._reason)

    def __str__(self) -> str:
        known = f"Falling back due to: {self._reason}" if self else "No fallback required"
        return f"[{self._device}] Fallback status: {known if self.status_known else 'Unknown'}"


# ---- Checks, with torchcodec's exceptions ----


def check_choice(what: str, value: Any, choices: tuple[Any, ...]) -> None:
    if value not in choices:
        raise ValueError(f"Invalid {what} ({value}): it must be one of {', '.join(map(repr, choices))}")


def _check_mappings(mappings: Any, seek_mode: str) -> None:
    """They are not needed beyond that: the index is exact, and quick to build."""
    if seek_mode == "approximate":
        raise ValueError("custom_frame_mappings is incompatible with seek_mode='approximate'")
    try:
        parsed = json.loads(mappings.read() if hasattr(mappings, "read") else mappings)
    except (ValueError, TypeError) as error:
        raise ValueError(f"Invalid custom frame mappings: they must be JSON ({error!r})") from error
    try:
        keys = parsed["frames"][0].keys()
    except (LookupError, TypeError, AttributeError):
        raise ValueError(
            "Invalid custom frame mappings. The input is empty or missing the required 'frames' key."
        ) from None
    if not all(keys & names for names in ({"pts", "pkt_pts"}, {"duration", "pkt_duration"}, {"key_frame"})):
        names = "'pts', 'duration' and 'key_frame'"
        raise ValueError(f"Invalid custom frame mappings: the {names} keys are required in the frame metadata.")


def _frame_number(index: int, count: int) -> int:
    if index >= count:
        raise IndexError(f"Invalid frame index={index} for this stream; must be less than {count}")
    if index < -count:
        rule = "negative indices must have an absolute value less than the number of frames"
        raise IndexError(f"Invalid frame index={index}; {rule}, {count}")
    return index % count


def _range(key: slice, count: int) -> NDArray[np.int64]:
    start, stop, step = key.indices(count)
    if step < 0:
        raise RuntimeError(f"Step must be greater than 0, not {step}")
    if start - stop >= step:
        raise RuntimeError(f"the range begins at frame {start}, after its stop at {stop}")
    return np.arange(start, stop, step)


class VideoDecoder:
    """torchcodec's decoder, with its arguments, results and exceptions. It has a `len`, and indexing gives pixels.

    Args:
        source: A path, a URL, bytes, a uint8 tensor, or a seekable binary file object.
        stream_index: The stream to read, counted over all streams. By default it is the best video stream.
        dimension_order: "NCHW", which is a view of channels-last memory, or "NHWC".
        num_ffmpeg_threads: The most threads that decode, or 0 for every core allowed.
        device: Where frames are to be; by default torch's default device.
        seek_mode: "exact" or "approximate". Frames are exact in both.
        transforms: `Resize`, `CenterCrop` and `RandomCrop`, of the drop-in, of torchcodec or of torchvision v2.
        output_dtype: `torch.uint8`, `torch.float32`, or "auto" for float32 if the video has more than 8 bits.
        custom_frame_mappings: torchcodec's JSON. It is checked, but the index is built from the file.

    Attributes:
        metadata: The stream's properties.
        stream_index: The stream that is read.

    Raises:
        RuntimeError: The source cannot be opened, or the device cannot be used.
        ValueError: The file has no such video stream, or an argument is invalid.
        TypeError: The source is of an unknown kind.
    """

    def __init__(
        self,
        source: vt.Source | Tensor,
        *,
        stream_index: int | None = None,
        dimension_order: Literal["NCHW", "NHWC"] = "NCHW",
        num_ffmpeg_threads: int = 1,
        device: str | torch.device | None = None,
        seek_mode: Literal["exact", "approximate"] = "exact",
        transforms: Sequence[object] | None = None,
        output_dtype: torch.dtype | Literal["auto"] = torch.uint8,
        custom_frame_mappings: Any = None,
    ) -> None:
        check_choice("seek mode", seek_mode, ("exact", "approximate"))
        if custom_frame_mappings is not None:
            _check_mappings(custom_frame_mappings, seek_mode)
        check_choice("dimension order", dimension_order, ("NCHW", "NHWC"))
        if num_ffmpeg_threads is None:
            raise ValueError("num_ffmpeg_threads = None should be an int")
        check_choice("output_dtype", output_dtype, (torch.uint8, torch.float32, "auto"))
        try:
            device = checks.device(torch.get_default_device() if device is None else device)
        except ValueError as error:
            raise RuntimeError(str(error)) from None
        if not isinstance(num_ffmpeg_threads, numbers.Integral):
            raise RuntimeError(f"num_ffmpeg_threads must be an int, not {num_ffmpeg_threads!r}")
        native = open_native(source, stream_index, max(num_ffmpeg_threads, 0))
        if device != "cpu":  # callers catch this to try the CPU instead
            vt.cuda.device_name(device)
        self.stream_index = native.stream_index
        self.metadata: VideoStreamMetadata = metadata_of(native, seek_mode == "approximate")
        is_float = native.metadata.bit_depth > 8 if output_dtype == "auto" else output_dtype == torch.float32
        # The one private name, and one that torchcodec has too, so that callers' own attributes cannot clash.
        self._decoder: Reader = Reader(native, transforms or (), is_float, dimension_order == "NCHW", device)

    def __len__(self) -> int:
        return self._decoder.count

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __reduce__(self) -> NoReturn:
        raise TypeError("this decoder cannot be pickled: open it where it is used, or use vidtensor.VideoDecoder")

    def _repr_png_(self) -> bytes | None:
        return contact_sheet_of(reader_of(self._decoder.native))

    @property
    def cpu_fallback(self) -> CpuFallbackStatus:
        """Whether frames for a GPU were decoded on the CPU, and why."""
        if self._decoder.device == "cpu":
            return CpuFallbackStatus(True)
        backend = self._decoder.native.backend
        reason = backend.reason if backend and backend.name == "cpu" else ""
        return CpuFallbackStatus(backend is not None, "CUDA", reason)

    def _get_key_frame_indices(self) -> Tensor:
        return torch.tensor(self._decoder.native.index.keyframe_indices)

    # ---- By index ----

    def __getitem__(self, key: int | np.integer[Any] | slice) -> Tensor:
        if isinstance(key, slice):
            return self._decoder.pixels(_range(key, self._decoder.count))
        if not isinstance(key, numbers.Integral):
            raise TypeError(f"Unsupported key type: {type(key)}; it must be an int or a slice")
        return self._decoder.pixels([_frame_number(int(key), self._decoder.count)])[0]

    def get_frame_at(self, index: SupportsIndex) -> Frame:
        """Returns one frame.

        Args:
            index: The frame's index. A negative one counts from the end.

        Raises:
            IndexError: The video has no such frame.
            RuntimeError: The frame is damaged.
        """
        try:
            number = operator.index(index)
        except TypeError:
            raise RuntimeError(f"index must be an int, not {index!r}") from None
        return self._decoder.frame(_frame_number(number, self._decoder.count))

    def get_frames_at(self, indices: Sequence[int] | NDArray[Any] | Tensor) -> FrameBatch:
        """Returns any frames.

        Args:
            indices: Their indices, in any order and with repeats.

        Raises:
            IndexError: The video lacks one of the frames.
            RuntimeError: The indices are not integers, or a frame is damaged.
        """
        given = indices.long() if isinstance(indices, Tensor) else torch.tensor(indices, device="cpu")
        if given.dtype != torch.int64:
            found = "Float" if given.is_floating_point() else given.dtype
            raise RuntimeError(f"indices must be one or more int64: expected scalar type Long but found {found}")
        frames = [_frame_number(index, self._decoder.count) for index in given.flatten().tolist()]
        return self._decoder.batch(np.array(frames, np.int64))

    def get_frames_in_range(self, start: int, stop: int, step: int = 1) -> FrameBatch:
        """Returns the frames of the slice `start:stop:step`.

        Args:
            start: The first index.
            stop: The index after the last.
            step: The indices between frames.

        Raises:
            RuntimeError: The step is negative, the range is reversed, or a frame is damaged.
        """
        return self._decoder.batch(_range(slice(start, stop, step), self._decoder.count))

    # ---- By time ----

    def get_frame_played_at(self, seconds: float) -> Frame:
        """Returns the frame on screen at a time. Between one frame's end and the next one's start, it is the next.

        Args:
            seconds: The time, on the container's clock.

        Raises:
            IndexError: The time is outside the video.
            RuntimeError: The frame is damaged.
        """
        begin, end = self._decoder.begin, self._decoder.end
        if not begin <= seconds < end:
            raise IndexError(f"Invalid pts in seconds: {seconds}; it must be in [{begin}, {end})")
        return self._decoder.frame(self._decoder.first_ending_after(float(seconds)))

    def get_frames_played_at(self, seconds: Sequence[float] | NDArray[Any] | Tensor) -> FrameBatch:
        """Returns the frame on screen at each time.

        Args:
            seconds: The times, on the container's clock and in any order.

        Raises:
            ValueError: They are not numbers.
            RuntimeError: A time is outside the video, or a frame is damaged.
        """
        try:
            times = torch.as_tensor(seconds, dtype=torch.float64, device="cpu").detach().numpy().ravel()
        except (TypeError, ValueError, RuntimeError) as error:
            raise ValueError(f"Couldn't convert timestamps input to a tensor: {error}") from error
        begin, end = self._decoder.begin, self._decoder.end
        if (outside := times[~((times >= begin) & (times < end))]).size:
            bound = f"less than {end}" if outside[0] >= end else f"greater than or equal to {begin}"
            raise RuntimeError(f"frame pts is {outside[0]}; must be {bound}")
        return self._decoder.batch(self._decoder.on_screen_at(times))

    def get_frames_played_in_range(
        self, start_seconds: float, stop_seconds: float, fps: float | None = None
    ) -> FrameBatch:
        """Returns the frames on screen in [start, stop).

        Args:
            start_seconds: Where the range begins, on the container's clock.
            stop_seconds: Where it ends.
            fps: If given, the frame on screen at each tick of this rate is taken, and the times reported are the ticks.

        Raises:
            ValueError: The range is reversed, or reaches outside the video.
            RuntimeError: `fps` is not positive, or a frame is damaged.
        """
        reader = self._decoder
        begin, end = reader.begin, reader.end
        if not (begin <= start_seconds < end and start_seconds <= stop_seconds):
            bounds = f"in [{begin}, {end}), and not after {stop_seconds}"
            raise ValueError(f"Invalid start seconds: {start_seconds}; it must be {bounds}")
        if stop_seconds > end:
            raise ValueError(f"Invalid stop seconds: {stop_seconds}; it must be at most {end}")
        start, stop = float(start_seconds), float(stop_seconds)
        if start == stop:
            return self._decoder.batch(np.arange(0))
        if fps is None:
            return self._decoder.batch(np.arange(reader.on_screen_at(start), reader.times.searchsorted(stop)))
        if not fps > 0:
            raise RuntimeError(f"fps must be positive, not {fps}")
        fps = float(fps)
        reader.check_request((stop - start) * fps)
        ticks = start + np.arange(math.floor((stop - start) * fps + 0.5)) * (1 / fps)
        times = ticks, np.full_like(ticks, 1 / fps)
        return FrameBatch(self._decoder.pixels(reader.on_screen_at(ticks)), *map(torch.from_numpy, times))

    def get_all_frames(self, fps: float | None = None) -> FrameBatch:
        """Returns the whole video.

        Args:
            fps: If given, the frame on screen at each tick of this rate is taken, and the times reported are the ticks.

        Raises:
            RuntimeError: `fps` is not positive, or a frame is damaged.
        """
        return self.get_frames_played_in_range(self._decoder.begin, self._decoder.end, fps)


SimpleVideoDecoder = VideoDecoder


def check_request(decoder: VideoDecoder, frames: float) -> None:
    """The samplers also take any object that has a decoder's methods, and that has no limits."""
    if isinstance(decoder, VideoDecoder):
        decoder._decoder.check_request(frames)  # noqa: SLF001
