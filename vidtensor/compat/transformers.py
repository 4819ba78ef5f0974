"""Hugging Face transformers, reading its videos through vidtensor."""

from collections.abc import Callable
from typing import Any

import numpy as np
from transformers import video_utils
from transformers.video_processing_utils import BaseVideoProcessor

import vidtensor as vt

__all__ = ["install", "video_inputs"]


def _read(source: Any, choose: Callable[..., Any] | None, **options: Any) -> tuple[Any, video_utils.VideoMetadata]:
    options = {"threads": 0, "output": "torch", **options}
    with vt.VideoDecoder(source, **options) as decoder:
        facts = decoder.metadata
        metadata = video_utils.VideoMetadata(
            total_num_frames=facts.num_frames,
            fps=facts.average_fps,
            width=facts.width,
            height=facts.height,
            duration=facts.duration_seconds,
            video_backend="vidtensor",
        )
        indices: Any = np.arange(len(decoder)) if choose is None else choose(metadata=metadata)
        metadata.frames_indices = indices
        return decoder.get_frames_at(indices).data, metadata


def _backend(source: Any, sample_indices_fn: Callable[..., Any], **keywords: Any) -> tuple[Any, Any]:
    return _read(
        source, lambda metadata: sample_indices_fn(metadata=metadata, **keywords), device=keywords.get("device")
    )


def _fetch_videos(self: Any, videos: Any, sample_indices_fn: Callable[..., Any] | None = None) -> Any:
    if isinstance(videos, list):
        return list(zip(*(self.fetch_videos(video, sample_indices_fn) for video in videos), strict=True))
    return video_utils.load_video(videos, backend="vidtensor", sample_indices_fn=sample_indices_fn)


def install() -> None:
    """From now on video processors read through vidtensor, and `load_video` takes `backend="vidtensor"`.

    Frames are uint8 TCHW tensors, as from the torchcodec backend.
    """
    video_utils.VIDEO_DECODERS["vidtensor"] = _backend  # type: ignore[assignment]
    BaseVideoProcessor.fetch_videos = _fetch_videos  # type: ignore[method-assign,assignment]


def video_inputs(
    processor: Any, videos: Any, *, num_frames: int | None = None, fps: float | None = None, **decoder_arguments: Any
) -> dict[str, Any]:
    """Keywords for a call of `processor`, with the videos resized, cropped and normalised as they are decoded.

    `videos` is a source or a list of them. The processor chooses the frames, by `num_frames` or `fps` if one is given,
    and by its own settings otherwise. One that `options_from_processor` cannot reproduce is a `ValueError`.
    """
    own = getattr(processor, "video_processor", processor)
    if not isinstance(own, BaseVideoProcessor):
        raise TypeError(f"processor must be a video processor, or hold one; not {type(processor).__name__}")
    options = vt.options_from_processor(own) | decoder_arguments

    def choose(metadata: video_utils.VideoMetadata) -> Any:
        return own.sample_frames(metadata=metadata, num_frames=num_frames, fps=fps)

    samples = getattr(own, "do_sample_frames", False) or (num_frames, fps) != (None, None)
    sources = videos if isinstance(videos, list | tuple) else [videos]
    read = [_read(source, choose if samples else None, **options) for source in sources]
    done = ("do_sample_frames", "do_resize", "do_center_crop", "do_rescale", "do_normalize", "do_convert_rgb")
    return {
        "videos": [frames for frames, _ in read],
        "video_metadata": [metadata for _, metadata in read],
        "input_data_format": "channels_first",
        **dict.fromkeys(done, False),
    }
