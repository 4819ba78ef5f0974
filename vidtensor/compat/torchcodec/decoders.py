"""torchcodec's VideoDecoder over vidtensor's."""

import json
import math
import numbers
import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

import vidtensor as vt
from vidtensor import _checks, _core
from vidtensor.compat.torchcodec._frames import Frame, FrameBatch
from vidtensor.compat.torchcodec._metadata import VideoStreamMetadata, metadata_of
from vidtensor.compat.torchcodec._reader import Reader, open_native

__all__ = [
    "CpuFallbackStatus",
    "SimpleVideoDecoder",
    "VideoDecoder",
    "VideoStreamMetadata",
    "get_nvdec_cache_capacity",
    "set_cuda_backend",
    "set_nvdec_cache_capacity",
]

# ---- CUDA ----


@contextmanager
def set_cuda_backend(backend: str) -> Iterator[None]:
    """vidtensor has one way to NVDEC, which every name selects."""
    if backend.lower() not in ("nvdec", "beta", "ffmpeg"):
        raise ValueError(f"Invalid CUDA backend ({backend}): it must be 'nvdec' or 'ffmpeg'")
    yield


def set_nvdec_cache_capacity(capacity: int) -> None:
    """How many hardware decoders may wait for their next video, over all GPUs."""
    if capacity < 0:
        raise RuntimeError(f"the NVDEC cache capacity must be non-negative, not {capacity}")
    _core.gpu_decoder_pool_size(min(capacity, 2**31 - 1))


def get_nvdec_cache_capacity() -> int:
    return _core.gpu_decoder_pool_size(-1)


@dataclass
class CpuFallbackStatus:
    """True if frames for a GPU were decoded on the CPU. That is known once some have been read."""

    status_known: bool = False
    _device: str = "CPU"
    _reason: str = ""

    def __bool__(self) -> bool:
        return bool(self._reason)

    def __str__(self) -> str:
        known = f"Falling back due to: {self._reason}" if self else "No fallback required"
        return f"[{self._device}] Fallback status: {known if self.status_known else 'Unknown'}"


# ---- Checks, with torchcodec's exceptions ----


def _check_choice(what: str, value: Any, choices: tuple[Any, ...]) -> None:
    if value not in choices:
        raise ValueError(f"Invalid {what} ({value}): it must be one of {', '.join(map(repr, choices))}")


def _check_mappings(mappings: Any, seek_mode: str) -> None:
    """They are not needed beyond that: the index is exact, and quick to build."""
    if seek_mode == "approximate":
        raise ValueError("custom_frame_mappings is incompatible with seek_mode='approximate'")
    try:
        keys = json.loads(mappings.read() if hasattr(mappings, "read") else mappings)["frames"][0].keys()
    except (ValueError, LookupError, TypeError) as error:
        raise ValueError(f"Invalid custom frame mappings: they must be JSON with 'frames' ({error!r})") from error
    if not all(keys & names for names in ({"pts", "pkt_pts"}, {"duration", "pkt_duration"}, {"key_frame"})):
        raise ValueError("Invalid custom frame mappings: a frame needs 'pts', 'duration' and 'key_frame'")


def _frame_number(index: int, count: int) -> int:
    if index >= count:
        raise IndexError(f"Invalid frame index={index} for this stream; must be less than {count}")
    if index < -count:
        raise IndexError(
            f"Invalid frame index={index}; negative indices must have an absolute value less than the number of "
            f"frames, {count}"
        )
    return index % count


def _range(key: slice, count: int) -> NDArray[np.int64]:
    start, stop, step = key.indices(count)
    if step < 0:
        raise RuntimeError(f"Step must be greater than 0, not {step}")
    if start - stop >= step:
        raise RuntimeError(f"the range begins at frame {start}, after its stop at {stop}")
    return np.arange(start, stop, step)


class VideoDecoder:
    """torchcodec's, with its arguments, results and exceptions. Both seek modes are exact."""

    def __init__(
        self,
        source: Any,
        *,
        stream_index: int | None = None,
        dimension_order: str = "NCHW",
        num_ffmpeg_threads: int = 1,
        device: str | torch.device | None = None,
        seek_mode: str = "exact",
        transforms: Sequence[Any] | None = None,
        output_dtype: torch.dtype | str = torch.uint8,
        custom_frame_mappings: Any = None,
    ) -> None:
        _check_choice("seek mode", seek_mode, ("exact", "approximate"))
        if custom_frame_mappings is not None:
            _check_mappings(custom_frame_mappings, seek_mode)
        _check_choice("dimension order", dimension_order, ("NCHW", "NHWC"))
        if num_ffmpeg_threads is None:
            raise ValueError("num_ffmpeg_threads = None should be an int")
        _check_choice("output_dtype", output_dtype, (torch.uint8, torch.float32, "auto"))
        try:
            device = _checks.device(torch.get_default_device() if device is None else device)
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
        return self._decoder.native._repr_png_()

    @property
    def cpu_fallback(self) -> CpuFallbackStatus:
        if self._decoder.device == "cpu":
            return CpuFallbackStatus(True)
        backend = self._decoder.native.backend
        return CpuFallbackStatus(
            backend is not None, "CUDA", backend.reason if backend and backend.name == "cpu" else ""
        )

    def _get_key_frame_indices(self) -> Tensor:
        return torch.tensor(self._decoder.native.index.keyframe_indices)

    # ---- By index ----

    def __getitem__(self, key: int | slice) -> Tensor:
        if isinstance(key, slice):
            return self._decoder.pixels(_range(key, self._decoder.count))
        if not isinstance(key, numbers.Integral):
            raise TypeError(f"Unsupported key type: {type(key)}; it must be an int or a slice")
        return self._decoder.pixels([_frame_number(int(key), self._decoder.count)])[0]

    def get_frame_at(self, index: int) -> Frame:
        try:
            number = operator.index(index)
        except TypeError:
            raise RuntimeError(f"index must be an int, not {index!r}") from None
        return self._decoder.frame(_frame_number(number, self._decoder.count))

    def get_frames_at(self, indices: Any) -> FrameBatch:
        given = indices.long() if isinstance(indices, Tensor) else torch.tensor(indices, device="cpu")
        if given.dtype != torch.int64:
            found = "Float" if given.is_floating_point() else given.dtype
            raise RuntimeError(f"indices must be one or more int64: expected scalar type Long but found {found}")
        frames = [_frame_number(index, self._decoder.count) for index in given.flatten().tolist()]
        return self._decoder.batch(np.array(frames, np.int64))

    def get_frames_in_range(self, start: int, stop: int, step: int = 1) -> FrameBatch:
        return self._decoder.batch(_range(slice(start, stop, step), self._decoder.count))

    # ---- By time ----

    def get_frame_played_at(self, seconds: float) -> Frame:
        """Between a frame's end and the next one's start, it gives the next."""
        begin, end = self._decoder.begin, self._decoder.end
        if not begin <= seconds < end:
            raise IndexError(f"Invalid pts in seconds: {seconds}; it must be in [{begin}, {end})")
        return self._decoder.frame(self._decoder.first_ending_after(float(seconds)))

    def get_frames_played_at(self, seconds: Any) -> FrameBatch:
        try:
            times = torch.as_tensor(seconds, dtype=torch.float64, device="cpu").detach().numpy().ravel()
        except (TypeError, ValueError, RuntimeError) as error:
            raise ValueError(f"Couldn't convert timestamps input to a tensor: {error}") from error
        begin, end = self._decoder.begin, self._decoder.end
        for time in times[~((times >= begin) & (times < end))][:1]:
            bound = f"less than {end}" if time >= end else f"greater than or equal to {begin}"
            raise RuntimeError(f"frame pts is {time}; must be {bound}")
        return self._decoder.batch(self._decoder.on_screen_at(times))

    def get_frames_played_in_range(
        self, start_seconds: float, stop_seconds: float, fps: float | None = None
    ) -> FrameBatch:
        """With `fps`, the times that it reports are the ticks of that rate."""
        reader = self._decoder
        begin, end = reader.begin, reader.end
        if not (begin <= start_seconds < end and start_seconds <= stop_seconds):
            raise ValueError(
                f"Invalid start seconds: {start_seconds}; it must be in [{begin}, {end}), and not after {stop_seconds}"
            )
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
        reader.native._check_count((stop - start) * fps)
        ticks = start + np.arange(math.floor((stop - start) * fps + 0.5)) * (1 / fps)
        times = ticks, np.full_like(ticks, 1 / fps)
        return FrameBatch(self._decoder.pixels(reader.on_screen_at(ticks)), *map(torch.from_numpy, times))

    def get_all_frames(self, fps: float | None = None) -> FrameBatch:
        return self.get_frames_played_in_range(self._decoder.begin, self._decoder.end, fps)


SimpleVideoDecoder = VideoDecoder
