"""Qwen-style preprocessing, from file to the model's input, by each library's default route and through vidtensor.

Both routes use every core, as they do by default. qwen-vl-utils reads through torchcodec.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

import torch
from clips import Clips
from timing import Finding, time_pair

FILES = ("cups_256.mp4", "cups_720p.mp4", "bunny_1080p.mp4", "tears_hevc.mp4")
Inputs = Mapping[str, torch.Tensor]


def _compare(what: str, theirs: Callable[[], Inputs], ours: Callable[[], Inputs], rounds: int) -> Finding:
    expected, got = theirs()["pixel_values_videos"], ours()["pixel_values_videos"]
    if got.shape != expected.shape or (got - expected).abs().mean() * 255 / 2 > 2:
        raise SystemExit(f"{what}: the results differ")
    del expected, got
    return time_pair(what, theirs, ours, "2", rounds)


def measure(clips: Clips, rounds: int) -> Iterator[Finding]:
    from qwen_vl_utils import vision_process
    from transformers import Qwen3VLVideoProcessor

    from vidtensor.compat import qwen_vl_utils, transformers

    # This is Qwen3-VL's published pixel budget. The class's default leaves a long video only a few patches per frame.
    processor = Qwen3VLVideoProcessor(size={"shortest_edge": 4096, "longest_edge": 25165824})
    default_fetch, default_reader = vision_process.fetch_video, vision_process.get_video_reader_backend()

    def by_utils(path: Path, installed: bool) -> Inputs:
        vision_process.fetch_video, vision_process.FORCE_QWENVL_VIDEO_READER = default_fetch, default_reader
        if installed:
            qwen_vl_utils.install()
        vision_process.get_video_reader_backend.cache_clear()
        video = vision_process.fetch_video({"video": str(path)}, image_patch_size=16)
        return processor([video], do_resize=False, do_sample_frames=False)

    def fused(path: Path) -> Inputs:
        return processor(**transformers.video_inputs(processor, path))

    for name in FILES:
        path = clips[name]
        calls = partial(processor, str(path)), partial(fused, path)
        yield _compare(f"{name}: transformers / video_inputs", *calls, rounds)
        calls = partial(by_utils, path, False), partial(by_utils, path, True)
        yield _compare(f"{name}: qwen-vl-utils / after install()", *calls, rounds)
