"""torchcodec's VideoDecoder over vidtensor's."""

import json
import math
import numbers
import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

import vidtensor as vt
from vidtensor import _checks, _core
from vidtensor.compat.torchcodec._frames import Frame, FrameBatch
from vidtensor.compat.torchcodec._metadata import VideoStreamMetadata, durations_and_ends, metadata_of
from vidtensor.compat.torchcodec.transforms import _passes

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


# ---- Opening ----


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


def _open(source: Any, **arguments: Any) -> vt.VideoDecoder:
    if isinstance(source, Tensor):
        if source.dtype != torch.uint8:
            raise RuntimeError(f"a video in a tensor must be uint8, not {source.dtype}")
        source = source.cpu().numpy()
    if isinstance(source, bytes) and not source:
        raise ValueError("the source is empty")
    try:
        return vt.VideoDecoder(source.removeprefix("file://") if isinstance(source, str) else source, **arguments)
    except OSError as error:
        if hasattr(source, "read"):
            raise
        raise RuntimeError(f"Could not open input file: {error}") from error
    except vt.OpenError as error:
        if "it has no video stream" not in str(error):
            raise
        raise ValueError(f"The best video stream is unknown: {error}") from error
    except TypeError as error:
        raise TypeError(str(error).replace("unknown source type", "Unknown source type")) from None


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
            self._device = _checks.device(torch.get_default_device() if device is None else device)
        except ValueError as error:
            raise RuntimeError(str(error)) from None
        stream = None if stream_index == -1 else stream_index
        self._native = native = _open(source, stream_index=stream, threads=max(num_ffmpeg_threads, 0))
        if self._device != "cpu":  # callers catch this to try the CPU instead
            vt.cuda.device_name(self._device)
        self.stream_index = native.stream_index
        self.metadata = metadata_of(native.metadata, seek_mode == "approximate")
        is_float = native.metadata.bit_depth > 8 if output_dtype == "auto" else output_dtype == torch.float32
        first, *self._later_passes = _passes(transforms or (), native._size)
        self._dtypes = ["uint16" if is_float else "uint8"] * len(self._later_passes) + [
            "float32" if is_float else "uint8"
        ]
        native._options = native._options.overridden(
            {"transforms": first, "dtype": self._dtypes[0], "layout": "NHWC", "output": "torch", "device": self._device}
        )
        self._is_channels_first = dimension_order == "NCHW"

    def __len__(self) -> int:
        return len(self._native)

    def __reduce__(self) -> NoReturn:
        raise TypeError("like torchcodec's, this decoder cannot be pickled; vidtensor.VideoDecoder can")

    def _repr_png_(self) -> bytes | None:
        return self._native._repr_png_()

    @property
    def cpu_fallback(self) -> CpuFallbackStatus:
        if self._device == "cpu" or (backend := self._native.backend) is None:
            return CpuFallbackStatus(self._device == "cpu", "CPU" if self._device == "cpu" else "CUDA")
        return CpuFallbackStatus(True, "CUDA", backend.reason if backend.name == "cpu" else "")

    def _get_key_frame_indices(self) -> Tensor:
        return torch.tensor(self._native.index.keyframe_indices)

    @cached_property
    def _durations_and_ends(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        return durations_and_ends(self._native)

    # ---- Reading ----

    def _pixels(self, indices: NDArray[np.int64]) -> Tensor:
        """Channels-first is a view of channels-last memory."""
        data: Tensor = self._native._read_with(indices, {})[0]
        for transforms, dtype in zip(self._later_passes, self._dtypes[1:], strict=True):
            frames = data if len(data) else data.new_zeros((1, *data.shape[1:]))
            options: dict[str, Any] = {"transforms": transforms, "dtype": dtype, "layout": "NHWC", "output": "torch"}
            data = vt.to_tensor([*map(vt.RawFrame.from_array, frames)], **options)[: len(data)]
        return data.permute(0, 3, 1, 2) if self._is_channels_first else data

    def _batch(self, indices: NDArray[np.int64]) -> FrameBatch:
        times = self._native.index.pts_seconds[indices], self._durations_and_ends[0][indices]
        return FrameBatch(self._pixels(indices), *map(torch.from_numpy, times))

    def _frame(self, index: int) -> Frame:
        times = self._native.index.pts_seconds[index], self._durations_and_ends[0][index]
        return Frame(self._pixels(np.array([index]))[0], *times)

    def _frame_number(self, index: int) -> int:
        if index >= len(self):
            raise IndexError(f"Invalid frame index={index} for this stream; must be less than {len(self)}")
        if index < -len(self):
            raise IndexError(
                f"Invalid frame index={index}; negative indices must have an absolute value less than the number of "
                f"frames, {len(self)}"
            )
        return index % len(self)

    def _range(self, key: slice) -> NDArray[np.int64]:
        start, stop, step = key.indices(len(self))
        if step < 0:
            raise RuntimeError(f"Step must be greater than 0, not {step}")
        if start - stop >= step:
            raise RuntimeError(f"the range begins at frame {start}, after its stop at {stop}")
        return np.arange(start, stop, step)

    # ---- By index ----

    def __getitem__(self, key: int | slice) -> Tensor:
        if isinstance(key, slice):
            return self._pixels(self._range(key))
        if not isinstance(key, numbers.Integral):
            raise TypeError(f"Unsupported key type: {type(key)}; it must be an int or a slice")
        return self._pixels(np.array([self._frame_number(int(key))]))[0]

    def get_frame_at(self, index: int) -> Frame:
        try:
            number = operator.index(index)
        except TypeError:
            raise RuntimeError(f"index must be an int, not {index!r}") from None
        return self._frame(self._frame_number(number))

    def get_frames_at(self, indices: Any) -> FrameBatch:
        given = indices.long() if isinstance(indices, Tensor) else torch.tensor(indices, device="cpu")
        if given.dtype != torch.int64:
            found = "Float" if given.is_floating_point() else given.dtype
            raise RuntimeError(f"indices must be one or more int64: expected scalar type Long but found {found}")
        return self._batch(np.array([*map(self._frame_number, given.flatten().tolist())], np.int64))

    def get_frames_in_range(self, start: int, stop: int, step: int = 1) -> FrameBatch:
        return self._batch(self._range(slice(start, stop, step)))

    # ---- By time ----

    @property
    def _span(self) -> tuple[float, float]:
        return self._native.index._begin, self._native.index._end

    def get_frame_played_at(self, seconds: float) -> Frame:
        """Between a frame's end and the next one's start, it gives the next."""
        begin, end = self._span
        if not begin <= seconds < end:
            raise IndexError(f"Invalid pts in seconds: {seconds}; it must be in [{begin}, {end})")
        return self._frame(min(int(self._durations_and_ends[1].searchsorted(float(seconds), "right")), len(self) - 1))

    def get_frames_played_at(self, seconds: Any) -> FrameBatch:
        try:
            times = torch.as_tensor(seconds, dtype=torch.float64, device="cpu").detach().numpy().ravel()
        except (TypeError, ValueError, RuntimeError) as error:
            raise ValueError(f"Couldn't convert timestamps input to a tensor: {error}") from error
        begin, end = self._span
        for time in times[~((times >= begin) & (times < end))][:1]:
            bound = f"less than {end}" if time >= end else f"greater than or equal to {begin}"
            raise RuntimeError(f"frame pts is {time}; must be {bound}")
        return self._batch(self._native.index._played_at(times))

    def get_frames_played_in_range(
        self, start_seconds: float, stop_seconds: float, fps: float | None = None
    ) -> FrameBatch:
        """With `fps`, the times that it reports are the ticks of that rate."""
        (begin, end), index = self._span, self._native.index
        if not (begin <= start_seconds < end and start_seconds <= stop_seconds):
            raise ValueError(
                f"Invalid start seconds: {start_seconds}; it must be in [{begin}, {end}), and not after {stop_seconds}"
            )
        if stop_seconds > end:
            raise ValueError(f"Invalid stop seconds: {stop_seconds}; it must be at most {end}")
        start, stop = float(start_seconds), float(stop_seconds)
        if start == stop:
            return self._batch(np.arange(0))
        if fps is None:
            return self._batch(np.arange(int(index._played_at(start)), index._count_before(stop)))
        if not fps > 0:
            raise RuntimeError(f"fps must be positive, not {fps}")
        self._native._check_count((stop - start) * fps)
        ticks = start + np.arange(math.floor((stop - start) * fps + 0.5)) * (1 / fps)
        times = ticks, np.full_like(ticks, 1 / fps)
        return FrameBatch(self._pixels(index._played_at(ticks)), *map(torch.from_numpy, times))

    def get_all_frames(self, fps: float | None = None) -> FrameBatch:
        return self.get_frames_played_in_range(*self._span, fps)


SimpleVideoDecoder = VideoDecoder
