"""qwen-vl-utils, reading its videos through vidtensor."""

from typing import Any, Unpack

import qwen_vl_utils
import torch
from qwen_vl_utils import vision_process

import vidtensor as vt
from vidtensor.compat._patching import InstalledOptions, check_library
from vidtensor.compat._presenting import constant_rate_frames, square_pixel_size

__all__ = ["install"]

check_library(
    "qwen-vl-utils",
    "0.0.14",
    {
        "qwen_vl_utils.vision_process:fetch_video": (
            "ele, image_patch_size, return_video_sample_fps, return_video_metadata"
        ),
        "qwen_vl_utils.vision_process:calculate_video_frame_range": "ele, total_frames, video_fps",
        "qwen_vl_utils.vision_process:smart_nframes": "ele, total_frames, video_fps",
    },
)

_options = InstalledOptions(threads=0)
_their_fetch_video = vision_process.fetch_video
_PLAN = "_vidtensor_plan"


def _open(element: dict[str, Any]) -> vt.VideoDecoder:
    return vt.VideoDecoder(element["video"], output="torch", **_options.current)


def _choose_frames(element: dict[str, Any], decoder: vt.VideoDecoder) -> tuple[Any, dict[str, Any], float]:
    """Returns the frames to read, metadata that lists them as if the rate were constant, and their own rate."""
    frames, fps = constant_rate_frames(decoder)
    first, last, total = vision_process.calculate_video_frame_range(element, len(frames), fps)
    count = vision_process.smart_nframes(element, total_frames=total, video_fps=fps)
    indices = torch.linspace(first, last, count).round().long().tolist()
    metadata = {"fps": fps, "frames_indices": indices, "total_num_frames": total, "video_backend": "vidtensor"}
    return frames[indices], metadata, count / total * fps


def _backend(element: dict[str, Any]) -> Any:
    if _PLAN in element:
        return element[_PLAN]
    with _open(element) as decoder:
        frames, metadata, rate = _choose_frames(element, decoder)
        return decoder.get_frames_at(frames, transforms=[vt.SquarePixels()]).data, metadata, rate


def _fetch_video(
    ele: dict[str, Any],
    image_patch_size: int = 14,
    return_video_sample_fps: bool = False,
    return_video_metadata: bool = False,
) -> Any:
    """Their function is given a tensor with no pixels, to learn the size that it resizes to."""
    if not isinstance(ele["video"], str):
        return _their_fetch_video(ele, image_patch_size, return_video_sample_fps, return_video_metadata)
    with _open(ele) as decoder:
        frames, metadata, rate = _choose_frames(ele, decoder)
        hollow = torch.empty((len(frames), 3, *square_pixel_size(decoder)), device="meta")
        size = _their_fetch_video(ele | {_PLAN: (hollow, metadata, rate)}, image_patch_size).shape[-2:]
        video = decoder.get_frames_at(frames, transforms=[vt.Resize(tuple(size), "bicubic")]).data.float()
    result = (video, metadata) if return_video_metadata else video
    return (result, rate) if return_video_sample_fps else result


def install(**decoder_options: Unpack[vt.DecoderOptions]) -> None:
    """Makes `process_vision_info` and `fetch_video` read through vidtensor, and resize as they decode.

    A video that cannot be read raises vidtensor's error, rather than falling back on torchvision.

    Args:
        **decoder_options: How videos are opened, such as `limits` for uploads. See `DecoderOptions`.

    Raises:
        TypeError: An option is unknown, or of the wrong kind.
        ValueError: An option has an invalid value.
    """
    _options.set(decoder_options)
    vision_process.VIDEO_READER_BACKENDS["vidtensor"] = _backend
    vision_process.FORCE_QWENVL_VIDEO_READER = "vidtensor"
    vision_process.get_video_reader_backend.cache_clear()
    vision_process.fetch_video = qwen_vl_utils.fetch_video = _fetch_video
