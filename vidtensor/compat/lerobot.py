"""LeRobot, reading its datasets' videos through vidtensor."""

import os
import pkgutil
import sys
from collections.abc import Sequence
from functools import lru_cache
from multiprocessing.reduction import ForkingPickler
from typing import Any, Unpack, cast

import numpy as np
import torch
from lerobot.datasets import video_utils
from numpy.typing import NDArray

import vidtensor as vt
from vidtensor._base import FilePath
from vidtensor._output import DEFAULT_SPEC
from vidtensor.compat._patching import InstalledOptions, check_library
from vidtensor.data._cache import CacheFolder
from vidtensor.data._pipeline import SingleVideo
from vidtensor.data.cache import FrameCache, folder_of, portable

__all__ = ["decode_video_frames", "install"]

_READER = "lerobot.datasets.dataset_reader:DatasetReader"

check_library(
    "lerobot",
    "0.7",
    {
        "lerobot.datasets.video_utils:decode_video_frames": (
            "video_path, timestamps, tolerance_s, backend, return_uint8, is_depth"
        ),
        _READER: "...",
    },
)

_their_decode_video_frames = video_utils.decode_video_frames
_DatasetReader = pkgutil.resolve_name(_READER)
_options = InstalledOptions()
_cache: CacheFolder | None = None
_OPEN_VIDEOS = 100  # as many as LeRobot keeps
_DEPTH_FORMAT = "gray12le"
_FLOAT32 = DEFAULT_SPEC.overridden({"output": "torch", "tone_map": False, "dtype": "float32"})
_UINT8 = _FLOAT32.overridden({"dtype": "uint8"})


@lru_cache(_OPEN_VIDEOS)
def _open(path: str, version: object) -> tuple[vt.VideoDecoder, SingleVideo | None]:
    """Returns the video's decoder, and its reader through the cache. Threads and forked workers may share both."""
    decoder = vt.VideoDecoder(path, output="torch", tone_map=False, **_options.current)
    options = cast("vt.DecoderOptions", _options.current)
    return decoder, None if _cache is None else SingleVideo(path, options, _cache, _FLOAT32)


def _version_of(path: str) -> object:
    """LeRobot rewrites a video when it appends an episode. A URL has no such state."""
    try:
        state = os.stat(path)
    except OSError:
        return None
    return state.st_ino, state.st_size, state.st_mtime_ns


def decode_video_frames(
    video_path: str | os.PathLike[str],
    timestamps: Sequence[float],
    tolerance_s: float,
    backend: str | None = None,
    return_uint8: bool = False,
    is_depth: bool = False,
) -> torch.Tensor:
    """LeRobot's function of this name. It returns the frame nearest to each time, as (frames, channels, height, width).

    Args:
        video_path: A path or a URL.
        timestamps: Times in seconds, on the container's clock.
        tolerance_s: How far a frame may be from its time.
        backend: It is ignored.
        return_uint8: Whether RGB is uint8, and not float32 from 0 to 1.
        is_depth: Whether the video is a depth map. Its 12-bit codes come unscaled, as uint16.

    Raises:
        ValueError: A frame is beyond the tolerance, which is LeRobot's `FrameTimestampError`. Or a depth map is not
            12-bit grey.
        VidtensorError: The video cannot be read.
    """
    path = os.fspath(video_path)
    decoder, cached = _open(path, _version_of(path))
    seconds = np.asarray(timestamps, np.float64) - decoder.metadata.container_start_seconds
    try:
        indices = decoder.index.nearest(seconds, tolerance_s)
    except (ValueError, IndexError) as error:
        raise video_utils.FrameTimestampError(f"{path}: {error}") from None
    if is_depth:
        return _depth_maps(decoder, path, indices)
    frames: torch.Tensor = (
        decoder.get_frames_at(indices, dtype="uint8" if return_uint8 else "float32").data
        if cached is None
        else cached.read(indices, _UINT8 if return_uint8 else _FLOAT32)
    )
    return frames


def _depth_maps(decoder: vt.VideoDecoder, path: str, indices: NDArray[np.int64]) -> torch.Tensor:
    if decoder.metadata.pixel_format != _DEPTH_FORMAT:
        raise ValueError(f"{path}: a depth map must be {_DEPTH_FORMAT}, not {decoder.metadata.pixel_format}")
    return torch.from_numpy(np.stack([decoder.get_raw_frame_at(index).planes[:1] for index in indices]))


def _reader_in_new_process(cache: FrameCache | str | None, options: vt.DecoderOptions) -> Any:
    install(cache=cache, **options)
    return object.__new__(_DatasetReader)


def _reduce_reader(reader: Any) -> tuple[Any, ...]:
    """LeRobot's trainer spawns its workers, so the adapter travels with the dataset. Saved pickles do not get this."""
    return _reader_in_new_process, (portable(_cache), _options.current), reader.__getstate__()


def install(*, cache: FrameCache | FilePath | None = None, **decoder_options: Unpack[vt.DecoderOptions]) -> None:
    """Makes `LeRobotDataset` read through vidtensor, whatever its `video_backend` says, here and in its workers.

    Args:
        cache: A `FrameCache` without a `size`, or its folder. Depth maps do not use it.
        **decoder_options: How videos are opened, such as `limits` or `threads`. See `DecoderOptions`.

    Raises:
        TypeError: An option is unknown, or of the wrong kind.
        ValueError: An option has an invalid value, or the cache resizes.
    """
    global _cache
    if (folder := folder_of(cache)) and folder.size is not None:
        raise ValueError(f"LeRobot needs frames at their recorded size, but the cache has size={folder.size}")
    _options.set(decoder_options)
    _cache = folder
    _open.cache_clear()
    ForkingPickler.register(_DatasetReader, _reduce_reader)
    for name, module in list(sys.modules.items()):  # several have imported the function by name
        if name.startswith("lerobot.") and vars(module).get("decode_video_frames") is _their_decode_video_frames:
            vars(module)["decode_video_frames"] = decode_video_frames
