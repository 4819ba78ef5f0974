"""How vidtensor scales with threads, the length of a file, the way that frames are asked for, and HDR."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from clips import Clips
from numpy.typing import NDArray
from timing import Finding, time_pair

import vidtensor as vt
from vidtensor.bench._job import MEAN, STD
from vidtensor.samplers import clips_at_regular_indices, uniform_frames

TRAIN = vt.OutputOptions(transforms=[vt.Resize((224, 224)), vt.Normalize(MEAN, STD)], dtype="float32")


def _threads(clips: Clips, rounds: int) -> Iterator[Finding]:
    def spread(path: Path, count: int, threads: int) -> object:
        return uniform_frames(vt.VideoDecoder(path, threads=threads, **TRAIN), num_frames=count)

    def first_gop(path: Path, step: int, threads: int) -> object:
        decoder = vt.VideoDecoder(path, threads=threads, **TRAIN)
        return decoder[: min([*decoder.index.keyframe_indices[1:], 128]) : step]

    requests = {
        "many GOPs, 256p": (partial(spread, clips["2min.mp4"], 48), "at least 1.85"),
        "many GOPs, AV1": (partial(spread, clips["cups_av1_g2.mp4"], 64), "at least 1.85"),
        "one GOP, 720p, every frame": (partial(first_gop, clips["cups_720p.mp4"], 1), "at least 1.4"),
        "one GOP, 720p, step 4": (partial(first_gop, clips["cups_720p.mp4"], 4), "at least 1.4"),
        "one GOP, HEVC, step 4": (partial(first_gop, clips["tears_hevc.mp4"], 4), "at least 1.4"),
    }
    for name, (request, target) in requests.items():
        yield time_pair(f"1 thread / 2 threads: {name}", partial(request, 1), partial(request, 2), target, rounds)


def _one_by_one(clips: Clips, rounds: int) -> Iterator[Finding]:
    def loop(path: Path) -> None:
        decoder = vt.VideoDecoder(path)
        for i in range(len(decoder)):
            decoder[i]

    def batch(path: Path) -> object:
        return vt.VideoDecoder(path)[:]

    for name in ("cups_256.mp4", "nasa_13013.mp4"):
        what = f"decoder[i] in a loop / one batch: {name}"
        yield time_pair(what, partial(loop, clips[name]), partial(batch, clips[name]), "at most 1.25", rounds)


def _long_files(clips: Clips, rounds: int) -> Iterator[Finding]:
    from torchcodec.decoders import VideoDecoder as TorchcodecDecoder

    long, short = clips["20min.mp4"], clips["2min.mp4"]
    open_long, open_short = partial(vt.VideoDecoder, long), partial(vt.VideoDecoder, short)
    peer = partial(TorchcodecDecoder, long, seek_mode="exact")
    yield time_pair("opening 20 minutes: torchcodec exact / vidtensor", peer, open_long, "at least 3", 3 * rounds)
    sizes = [open_long().stats.bytes_read / 1e6, long.stat().st_size / 1e6]
    yield Finding("opening 20 minutes: read / file size", *sizes, "MB", "under 0.05")
    yield time_pair("opening: 20 minutes / 2 minutes", open_long, open_short, "at most 10", 3 * rounds)
    sizes = [len(opener().index.to_bytes()) / 1e6 for opener in (open_long, open_short)]
    yield Finding("index size: 20 minutes / 2 minutes", *sizes, "MB", "at most 10")

    def clip(decoder: vt.VideoDecoder) -> object:
        start = len(decoder) - 200
        return decoder.get_frames_in_range(start, start + 64, 4, **TRAIN)

    reads = [partial(clip, opener()) for opener in (open_long, open_short)]
    yield time_pair("one clip from an open decoder: 20 minutes / 2 minutes", *reads, "1", 3 * rounds)

    def uniform(decoder: Callable[[], vt.VideoDecoder], tolerance: float) -> object:
        return uniform_frames(decoder(), num_frames=32, tolerance_seconds=tolerance)

    opened = open_long()
    for name, decoder in {"open decoder": lambda: opened, "opening included": open_long}.items():
        what = f"uniform_frames: no tolerance / 5 s, {name}"
        yield time_pair(what, partial(uniform, decoder, 0), partial(uniform, decoder, 5), "at least 10", rounds)


def _hdr(clips: Clips, rounds: int) -> Iterator[Finding]:
    def read(frames: range, options: vt.OutputOptions, tone_map: bool) -> object:
        return vt.VideoDecoder(clips["pq.mp4"], tone_map=tone_map, **options).get_frames_at(frames)

    requests = {
        "train 720p": (range(100, 164, 4), TRAIN),
        "dense": (range(128), TRAIN),
        "full size, uint8": (range(30), {}),
    }
    for name, request in requests.items():
        calls = (partial(read, *request, tone_map) for tone_map in (True, False))
        yield time_pair(f"HDR, mapped to SDR / encoded values: {name}", *calls, "-", rounds)


def _fast_decode(clips: Clips, rounds: int) -> Iterator[Finding]:
    def read(path: Path, fast_decode: bool) -> NDArray[np.uint8]:
        decoder = vt.VideoDecoder(path, fast_decode=fast_decode, transforms=[vt.Resize((224, 224))])
        return clips_at_regular_indices(decoder, num_clips=3, num_frames_per_clip=16, num_indices_between_frames=4).data

    for name, target in {"cups_720p.mp4": "at least 1.2", "cups_256.mp4": "-", "tears_hevc.mp4": "-"}.items():
        exact, fast = (partial(read, clips[name], fast_decode) for fast_decode in (False, True))
        yield time_pair(f"exact / fast_decode: {name}", exact, fast, target, rounds)
        errors = np.abs(exact().astype(int) - fast()).mean(axis=(2, 3, 4))
        yield Finding(
            f"fast_decode's error, in the worst frame / on average: {name}", errors.max(), errors.mean(), "levels", "-"
        )


def measure(clips: Clips, rounds: int) -> list[Finding]:
    return [
        finding for part in (_threads, _one_by_one, _long_files, _hdr, _fast_decode) for finding in part(clips, rounds)
    ]
