"""What is timed."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

import vidtensor as vt
from vidtensor import _checks, samplers

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Workload:
    """A request and its output. Float dtypes are normalised with ImageNet's mean and deviation.

    `sampling` is "random" (`num_clips` clips of `num_frames` frames, `step` apart), "indices" (the same, but
    vidtensor is given the frames' numbers, as the peers always are), "uniform" (`num_frames` over the whole video) or
    "first". The first two are timed as the mean of `draws` seeded requests.
    """

    name: str
    _: KW_ONLY
    sampling: str = "random"
    num_clips: int = 1
    num_frames: int = 16
    step: int = 1
    size: tuple[int, int] | None = None
    interpolation: str = "bilinear"
    dtype: str = "uint8"
    layout: str = "NCHW"
    draws: int = 4

    def __post_init__(self) -> None:
        _checks.choice("sampling", self.sampling, ("random", "indices", "uniform", "first"))
        _checks.choice("interpolation", self.interpolation, ("bilinear", "bicubic"))
        _checks.choice("dtype", self.dtype, ("uint8", "float32", "float16", "bfloat16"))
        _checks.choice("layout", self.layout, ("NCHW", "NHWC"))
        _checks.integer("draws", self.draws, 1)

    @cached_property
    def _options(self) -> dict[str, Any]:
        transforms: list[Any] = [vt.Resize(self.size, self.interpolation)] if self.size else []
        transforms += [vt.Normalize(MEAN, STD)] * (self.dtype != "uint8")
        # No peer maps HDR to SDR, and all must do the same work.
        return {"transforms": transforms, "dtype": self.dtype, "layout": self.layout, "tone_map": False}

    def _read(self, decoder: vt.VideoDecoder, draw: int, **options: Any) -> vt.FrameBatch:
        if self.sampling == "uniform":
            return samplers.uniform_frames(decoder, num_frames=self.num_frames, **options)
        if self.sampling == "first":
            return decoder.get_frames_in_range(0, self.num_frames * self.step, self.step, **options)
        return samplers.clips_at_random_indices(
            decoder,
            num_clips=self.num_clips,
            num_frames_per_clip=self.num_frames,
            num_indices_between_frames=self.step,
            seed=draw,
            **options,
        )


@dataclass(frozen=True)
class Job:
    """A workload on a file, with the frames that vidtensor's sampler picks, so that every reader gets the same."""

    name: str
    path: str
    workload: Workload
    threads: int
    stream_index: int
    requests: list[list[int]]
    result_bytes: int

    @classmethod
    def plan(cls, name: str, path: Path, workload: Workload, threads: int) -> Self:
        with vt.VideoDecoder(path, transforms=[vt.Crop(0, 0, 1, 1)], threads=0) as decoder:
            draws = range(workload.draws if workload.sampling in ("random", "indices") else 1)
            requests = [workload._read(decoder, draw).indices.ravel().tolist() for draw in draws]
            height, width = workload.size or (decoder.metadata.height, decoder.metadata.width)
            item = 2 if workload.dtype == "bfloat16" else np.dtype(workload.dtype).itemsize
            return cls(
                name,
                str(path),
                workload,
                threads,
                decoder.stream_index,
                requests,
                len(requests[0]) * 3 * height * width * item,
            )
