"""What is timed: a workload, and the job of running it on one file."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from pathlib import Path
from typing import Literal, Self, Unpack

import vidtensor as vt
from vidtensor import samplers
from vidtensor._base import Pixels, checks
from vidtensor._output import FormatOptions

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_ITEM_BYTES = {"uint8": 1, "float32": 4, "float16": 2, "bfloat16": 2}


@dataclass(frozen=True)
class Workload:
    """Which frames to read from a video, and the tensor to make of them.

    Args:
        name: What the results call it.
        sampling: How the frames are chosen. "random" takes `num_clips` clips at random places. "indices" takes the
            same frames, but gives vidtensor their indices, as the peers always get them. "uniform" spreads
            `num_frames` frames over the whole video. "first" takes one clip from the start.
        num_clips: The number of clips in a "random" or "indices" request.
        num_frames: The number of frames in a clip.
        step: The distance between a clip's frames. "uniform" ignores it.
        size: The (height, width) to resize to, or None to keep the video's size.
        interpolation: The filter that resizes.
        dtype: The tensor's dtype. Floats are normalised with ImageNet's mean and standard deviation.
        layout: The order of the tensor's axes.
        draws: The number of seeded "random" or "indices" requests whose mean time is reported.

    Raises:
        ValueError: `sampling`, `interpolation`, `dtype` or `layout` is unknown, or `draws` is not positive.
        TypeError: `draws` is not an integer.
    """

    name: str
    _: KW_ONLY
    sampling: Literal["random", "indices", "uniform", "first"] = "random"
    num_clips: int = 1
    num_frames: int = 16
    step: int = 1
    size: tuple[int, int] | None = None
    interpolation: Literal["bilinear", "bicubic"] = "bilinear"
    dtype: Literal["uint8", "float32", "float16", "bfloat16"] = "uint8"
    layout: Literal["NCHW", "NHWC"] = "NCHW"
    draws: int = 4

    def __post_init__(self) -> None:
        checks.choice("sampling", self.sampling, ("random", "indices", "uniform", "first"))
        checks.choice("interpolation", self.interpolation, ("bilinear", "bicubic"))
        checks.choice("dtype", self.dtype, _ITEM_BYTES)
        checks.choice("layout", self.layout, ("NCHW", "NHWC"))
        checks.integer("draws", self.draws, 1)


def sample(
    decoder: vt.VideoDecoder, workload: Workload, draw: int, out: Pixels, **options: Unpack[FormatOptions]
) -> vt.FrameBatch:
    """Reads one of a workload's requests through vidtensor's own samplers."""
    count, step = workload.num_frames, workload.step
    if workload.sampling == "uniform":
        return samplers.uniform_frames(decoder, num_frames=count, out=out, **options)
    if workload.sampling == "first":
        return decoder.get_frames_in_range(0, count * step, step, out=out, **options)
    clips = partial(samplers.clips_at_random_indices, num_frames_per_clip=count, num_indices_between_frames=step)
    return clips(decoder, num_clips=workload.num_clips, seed=draw, out=out, **options)


@dataclass(frozen=True)
class Job:
    """A workload on a file, with the frames that vidtensor's sampler picks, so that every reader gets the same."""

    name: str
    path: str
    workload: Workload
    threads: int
    options: FormatOptions
    stream_index: int
    requests: list[list[int]]
    result_bytes: int

    @classmethod
    def plan(cls, name: str, path: Path, workload: Workload, threads: int) -> Self:
        """Opens the file to choose the frames of each request."""
        transforms: list[vt.Transform] = [vt.Resize(workload.size, workload.interpolation)] if workload.size else []
        if workload.dtype != "uint8":
            transforms.append(vt.Normalize(MEAN, STD))
        # No peer maps HDR to SDR, and all readers must do the same work.
        options = FormatOptions(transforms=transforms, dtype=workload.dtype, layout=workload.layout, tone_map=False)
        draws = workload.draws if workload.sampling in ("random", "indices") else 1
        with vt.VideoDecoder(path, transforms=[vt.Crop(0, 0, 1, 1)], threads=0) as decoder:
            requests = [sample(decoder, workload, draw, None).indices.ravel().tolist() for draw in range(draws)]
            height, width = workload.size or (decoder.metadata.height, decoder.metadata.width)
            result_bytes = len(requests[0]) * 3 * height * width * _ITEM_BYTES[workload.dtype]
            return cls(name, str(path), workload, threads, options, decoder.stream_index, requests, result_bytes)
