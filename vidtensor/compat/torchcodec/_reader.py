"""The native decoder, giving what torchcodec's would for frames that are known to exist."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

import vidtensor as vt
from vidtensor._base import checks
from vidtensor.compat.torchcodec._frames import Frame, FrameBatch
from vidtensor.compat.torchcodec.transforms import native_passes
from vidtensor.decoder import reader_of
from vidtensor.errors import NoAudioStreamError, NoVideoStreamError, StreamIndexError


def native_source(source: vt.Source | Tensor) -> vt.Source:
    if isinstance(source, Tensor):
        if source.dtype != torch.uint8:
            raise RuntimeError(f"a file in a tensor must be uint8, not {source.dtype}")
        return source.cpu().numpy()
    if isinstance(source, bytes) and not source:
        raise ValueError("the source is empty")
    return source


@contextmanager
def opening_errors() -> Iterator[None]:
    """Raises what torchcodec would."""
    try:
        yield
    except TypeError as error:  # callers match torchcodec's "Unknown source type"
        raise TypeError(str(error)[:1].upper() + str(error)[1:]) from None
    except NoVideoStreamError as error:
        raise ValueError(f"The best video stream is unknown: {error}") from error
    except NoAudioStreamError as error:
        raise ValueError(f"The best audio stream is unknown: {error}") from error
    except (ImportError, RuntimeError, StreamIndexError):
        raise
    except Exception as error:
        raise RuntimeError(f"Could not open input file: {error}") from error


def open_native(source: vt.Source | Tensor, stream_index: int | None, threads: int) -> vt.VideoDecoder:
    source = native_source(source)
    if stream_index is not None and stream_index != -1:
        checks.integer("stream_index", stream_index, 0)
    with opening_errors():
        return vt.VideoDecoder(source, stream_index=None if stream_index == -1 else stream_index, threads=threads)


class Reader:
    def __init__(
        self, native: vt.VideoDecoder, transforms: Sequence[Any], is_float: bool, is_channels_first: bool, device: str
    ) -> None:
        self._info = reader_of(native).core.info()
        self.native, self.device, self._is_channels_first = native, device, is_channels_first
        self.times, self.end = reader_of(native).timeline.core.container_times()
        self.count, self.begin = len(native), float(self.times[0])
        dtype = "uint16" if is_float else "uint8"  # between passes
        common = {"dtype": dtype, "layout": "NHWC", "output": "torch", "device": device, "tone_map": False}
        passes = native_passes(transforms, reader_of(native).size)
        self._passes: list[dict[str, Any]] = [{"transforms": own, **common} for own in passes]
        self._passes[-1]["dtype"] = "float32" if is_float else "uint8"

    # ---- Times. torchcodec gives each packet's own duration. Only MP4 stores those; elsewhere they are all alike. ----

    @cached_property
    def _durations(self) -> NDArray[np.float64]:
        durations = self.native.index.duration_seconds
        return durations if self._is_mp4 else np.broadcast_to(durations[-1], self.count)

    @property
    def _is_mp4(self) -> bool:
        return bool(self._info["container"].startswith("mov"))

    @cached_property
    def _ends(self) -> NDArray[np.float64]:
        if self._is_mp4:
            return self.times[1:]
        numerator, denominator = self._info["time_base"]
        ticks = np.rint((self.times + self._durations)[:-1] * denominator / numerator)
        return np.asarray(ticks * numerator / denominator)

    def on_screen_at(self, seconds: Any) -> Any:
        return self.times.searchsorted(seconds, "right") - 1

    def first_ending_after(self, seconds: float) -> int:
        """Like torchcodec, it looks only at the frames from the last keyframe on."""
        keyframes = self.native.index.keyframe_indices
        keyframe = keyframes[keyframes.searchsorted(self.on_screen_at(seconds), "right") - 1]
        return max(int(self._ends.searchsorted(seconds, "right")), int(keyframe))

    # ---- Frames ----

    def check_request(self, frames: float) -> None:
        """Refuses too large a result before its frames are placed."""
        reader_of(self.native).check_count(frames)
        reader_of(self.native).check_request((int(frames),), self._passes[0])

    def pixels(self, indices: Any) -> Tensor:
        """Channels-first is a view of channels-last memory."""
        try:
            data: Tensor = self.native.get_frames_at(indices, **self._passes[0]).data
        except (OSError, ValueError) as error:  # a file object's
            raise RuntimeError(f"Could not read the video: {error}") from error
        for options in self._passes[1:]:
            frames = data if len(data) else data.new_zeros((1, *data.shape[1:]))
            data = vt.to_tensor([*map(vt.RawFrame.from_array, frames)], **options)[: len(data)]
        return data.permute(0, 3, 1, 2) if self._is_channels_first else data

    def batch(self, indices: NDArray[np.int64]) -> FrameBatch:
        return FrameBatch(self.pixels(indices), *map(torch.from_numpy, (self.times[indices], self._durations[indices])))

    def frame(self, index: int) -> Frame:
        return Frame(self.pixels([index])[0], self.times[index], self._durations[index])
