"""Hugging Face transformers, reading its videos through vidtensor."""

import copy
from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import Any, TypeAlias, Unpack

import numpy as np
from transformers import video_utils
from transformers.video_processing_utils import BaseVideoProcessor

import vidtensor as vt
from vidtensor._base import Device, checks
from vidtensor.compat._patching import InstalledOptions, check_library
from vidtensor.compat._presenting import constant_rate_frames, square_pixel_size

__all__ = ["install", "video_inputs"]

check_library(
    "transformers",
    "5",
    {
        "transformers.video_utils:load_video": "video, num_frames, fps, backend, sample_indices_fn, ...",
        "transformers.video_utils:VideoMetadata": "total_num_frames, fps, width, height, duration, video_backend, ...",
        "transformers.video_processing_utils:BaseVideoProcessor.fetch_videos": (
            "self, video_url_or_urls, sample_indices_fn"
        ),
    },
)

_options = InstalledOptions(threads=0)
_their_load_video, _SOURCE = video_utils.load_video, "vidtensor_source"
Videos: TypeAlias = "vt.Source | Sequence[Videos]"
_YOUTUBE = tuple(f"{scheme}://{www}youtube.com/" for scheme in ("http", "https") for www in ("", "www."))


def _read(source: Any, choose: Callable[..., Any] | None, **options: Any) -> tuple[Any, video_utils.VideoMetadata]:
    """Processors take a frame's time to be its index over `fps`, so they are shown the video at a constant rate."""
    transforms = [vt.SquarePixels(), *options.get("transforms", ())]
    with vt.VideoDecoder(
        source, **{**_options.current, "output": "torch", **options, "transforms": transforms}
    ) as decoder:
        frames, fps = constant_rate_frames(decoder)
        height, width = square_pixel_size(decoder)
        metadata = video_utils.VideoMetadata(
            total_num_frames=len(frames),
            fps=fps,
            width=width,
            height=height,
            duration=len(frames) / fps,
            video_backend="vidtensor",
        )
        indices: Any = np.arange(len(frames)) if choose is None else choose(metadata=metadata)
        metadata.frames_indices = indices
        return decoder.get_frames_at(frames[checks.vector("indices", indices, "iu")]).data, metadata


def _backend(source: Any, sample_indices_fn: Callable[..., Any], **keywords: Any) -> tuple[Any, Any]:
    source = keywords.pop(_SOURCE, source)
    return _read(source, partial(sample_indices_fn, **keywords), device=keywords.get("device"))


def _is_ours_to_open(video: Any) -> bool:
    """load_video would refuse file: and data: URLs, and fetch others whole, with no retries. Only it knows YouTube."""
    return isinstance(video, str) and not video.startswith(_YOUTUBE)


@wraps(_their_load_video)
def _load_video(
    video: Any, num_frames: Any = None, fps: Any = None, backend: str = "pyav", *rest: Any, **more: Any
) -> Any:
    """Their function still chooses the frames. It is shown a file that exists, and passes the source on unseen."""
    if backend == "vidtensor" and _is_ours_to_open(video):
        video, more = __file__, more | {_SOURCE: video}
    return _their_load_video(video, num_frames, fps, backend, *rest, **more)


def _fetch_videos(self: Any, video_url_or_urls: Any, sample_indices_fn: Callable[..., Any] | None = None) -> Any:
    if isinstance(video_url_or_urls, list):
        return list(zip(*(self.fetch_videos(video, sample_indices_fn) for video in video_url_or_urls), strict=True))
    if _is_ours_to_open(video_url_or_urls):
        return _read(video_url_or_urls, sample_indices_fn)
    return _their_load_video(video_url_or_urls, backend="vidtensor", sample_indices_fn=sample_indices_fn)


def install(**decoder_options: Unpack[vt.DecoderOptions]) -> None:
    """Makes video processors read through vidtensor, and `load_video` take `backend="vidtensor"`.

    Frames are uint8 TCHW tensors, as from the torchcodec backend. The options hold for `video_inputs` too.

    Args:
        **decoder_options: How videos are opened, such as `limits` for uploads. See `DecoderOptions`.

    Raises:
        TypeError: An option is unknown, or of the wrong kind.
        ValueError: An option has an invalid value.
    """
    _options.set(decoder_options)
    video_utils.VIDEO_DECODERS["vidtensor"] = _backend  # type: ignore[assignment]
    video_utils.load_video = _load_video
    BaseVideoProcessor.fetch_videos = _fetch_videos  # type: ignore[method-assign]


def _sources(videos: Videos) -> list[Any]:
    return [source for part in videos for source in _sources(part)] if isinstance(videos, list | tuple) else [videos]


def video_inputs(
    processor: object,
    videos: Videos,
    *,
    threads: int = 0,
    device: Device | None = None,
    tone_map: bool = True,
    **settings: Any,
) -> dict[str, Any]:
    """Returns keywords for a call of a processor, with the videos resized, cropped and normalised as they are decoded.

    Args:
        processor: A video processor, or a processor that holds one.
        videos: A source, or lists of sources.
        threads: The most threads that decode, or 0 for every core allowed.
        device: Where the frames are to be; by default the CPU.
        tone_map: Whether HDR is mapped to SDR.
        **settings: They override the video processor's own, such as `fps`, `num_frames` or `size`. Give them here, and
            not to the call of the processor.

    Raises:
        TypeError: `processor` holds no video processor, or that has no such setting.
        ValueError: The processor does something that cannot be reproduced.
        VidtensorError: A video cannot be read.
    """
    given = getattr(processor, "video_processor", processor)
    if not isinstance(given, BaseVideoProcessor):
        raise TypeError(f"processor must be a video processor, or hold one; not {type(processor).__name__}")
    for name in settings.keys() - given.valid_kwargs.__annotations__.keys():
        raise TypeError(f"{type(given).__name__} has no setting {name!r}")
    sampling = {name: settings.pop(name) for name in ("num_frames", "fps") if settings.get(name) is not None}
    own: Any = copy.copy(given)
    vars(own).update({"do_sample_frames": True} if sampling else {}, **settings)
    options = {**vt.options_from_processor(own), "threads": threads, "device": device, "tone_map": tone_map}
    choose = partial(own.sample_frames, **sampling) if own.do_sample_frames else None
    read = [_read(source, choose, **options) for source in _sources(videos)]
    done = ("do_sample_frames", "do_resize", "do_center_crop", "do_rescale", "do_normalize", "do_convert_rgb")
    rest = settings | dict.fromkeys(done, False)
    rest |= {"video_metadata": [metadata for _, metadata in read], "input_data_format": "channels_first"}
    # A processor would give plain keywords to its image processor too.
    return {"videos": [frames for frames, _ in read], **(rest if given is processor else {"videos_kwargs": rest})}
