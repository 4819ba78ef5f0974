"""vLLM, decoding its requests' videos through vidtensor."""

from typing import Any, Unpack

import numpy as np
from vllm.multimodal import video, video_decoders

import vidtensor as vt
from vidtensor.compat._patching import InstalledOptions, check_library
from vidtensor.compat._presenting import constant_rate_frames, square_pixel_size

__all__ = ["install"]

check_library(
    "vllm",
    "0.36",
    {
        "vllm.multimodal.video:decode_video": (
            "backend, loader_cls, data, target, sampling_kwargs, backend_kwargs, frame_recovery"
        ),
        "vllm.multimodal.video:VideoLoader._prepare_source": "source",
        "vllm.multimodal.video:VideoLoader.compute_frames_index_to_sample": "source, target, kwargs",
        "vllm.multimodal.video_decoders:VideoSourceMetadata": "total_frames_num, original_fps, duration",
        "vllm.multimodal.video_decoders:check_frame_pixel_limit": "width, height",
        "vllm.multimodal.video_decoders:charge_sampled_frames": "num_frames, width, height",
    },
)

_options = InstalledOptions(threads=0)
_CPU_BACKENDS = ("opencv", "torchcodec")


def _decode(decoder: vt.VideoDecoder, loader: Any, target: Any, sampling: dict[str, Any]) -> tuple[Any, ...]:
    """The loader is the model's rule for choosing frames. It takes a frame's time to be its index over the rate."""
    height, width = square_pixel_size(decoder)
    video_decoders.check_frame_pixel_limit(width, height)
    frames, fps = constant_rate_frames(decoder)
    described = video_decoders.VideoSourceMetadata(len(frames), fps, len(frames) / fps)
    source = loader._prepare_source(described)  # noqa: SLF001
    chosen = loader.compute_frames_index_to_sample(source=source, target=target, **sampling)
    video_decoders.charge_sampled_frames(len(chosen), width, height)
    indices = np.asarray(chosen, np.int64)
    batch = decoder.get_frames_at(frames[indices], layout="NHWC", transforms=[vt.SquarePixels()])
    # A damaged frame's substitute has a time of its own.
    given = np.where(
        batch.indices == frames[indices], indices, frames.searchsorted(batch.indices).clip(max=len(frames) - 1)
    )
    return batch.data, source, chosen, given.tolist()


def _decode_video(
    backend: str,
    loader_cls: Any,
    data: bytes,
    target: Any,
    sampling_kwargs: dict[str, Any],
    backend_kwargs: dict[str, Any],
    *,
    frame_recovery: bool,
) -> Any:
    if backend not in _CPU_BACKENDS or backend_kwargs.get("device", "cpu") != "cpu":
        arguments = backend, loader_cls, data, target, sampling_kwargs, backend_kwargs
        return video_decoders.decode_video(*arguments, frame_recovery=frame_recovery)
    options: dict[str, Any] = _options.current | ({"on_error": "nearest"} if frame_recovery else {})
    try:
        with vt.VideoDecoder(data, **options) as decoder:
            return _decode(decoder, loader_cls, target, sampling_kwargs)
    except vt.VidtensorError as error:  # vLLM takes a ValueError to mean a bad request
        raise ValueError(f"The video cannot be read: {error}") from error


def install(**decoder_options: Unpack[vt.DecoderOptions]) -> None:
    """Makes vLLM decode through vidtensor where it would use OpenCV or torchcodec on the CPU.

    Each model's own loader still chooses the frames, and vLLM's limits on pixels and bytes still apply.

    Args:
        **decoder_options: How videos are opened, such as `limits` for uploads. See `DecoderOptions`.

    Raises:
        TypeError: An option is unknown, or of the wrong kind.
        ValueError: An option has an invalid value.
    """
    _options.set(decoder_options)
    video.decode_video = _decode_video
