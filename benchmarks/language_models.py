"""Qwen-style preprocessing, from file to the model's input, by each library's default route and through vidtensor.

Both sides use every core, as they do by default. qwen-vl-utils reads through torchcodec.
"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from clips import Clips
from turns import Finding, in_turns

FILES = ("cups_256.mp4", "cups_720p.mp4", "bunny_1080p.mp4", "tears_hevc.mp4")


def _compare(what: str, theirs: Callable[[], Any], ours: Callable[[], Any], rounds: int) -> Finding:
    expected, got = theirs()["pixel_values_videos"], ours()["pixel_values_videos"]
    if got.shape != expected.shape or (got - expected).abs().mean() * 255 / 2 > 2:
        raise SystemExit(f"{what}: the results differ")
    del expected, got
    return in_turns(what, theirs, ours, "2", rounds)


def measure(clips: Clips, rounds: int) -> Iterator[Finding]:
    from qwen_vl_utils import vision_process
    from transformers import Qwen3VLVideoProcessor

    from vidtensor.compat import qwen_vl_utils, transformers

    # Qwen3-VL's published budget. Its class's own leaves a long video a few patches to a frame.
    processor = Qwen3VLVideoProcessor(size={"shortest_edge": 4096, "longest_edge": 25165824})
    default_fetch, default_reader = vision_process.fetch_video, vision_process.get_video_reader_backend()

    def by_utils(path: Path, installed: bool) -> Any:
        vision_process.fetch_video, vision_process.FORCE_QWENVL_VIDEO_READER = default_fetch, default_reader
        if installed:
            qwen_vl_utils.install()
        vision_process.get_video_reader_backend.cache_clear()
        video = vision_process.fetch_video({"video": str(path)}, image_patch_size=16)
        return processor([video], do_resize=False, do_sample_frames=False)

    def fused(path: Path) -> Any:
        return processor(**transformers.video_inputs(processor, path))

    for name in FILES:
        path = clips[name]
        yield _compare(
            f"{name}: transformers / video_inputs", partial(processor, str(path)), partial(fused, path), rounds
        )
        sides = partial(by_utils, path, False), partial(by_utils, path, True)
        yield _compare(f"{name}: qwen-vl-utils / after install()", *sides, rounds)
