"""Read plans: random frames from one video against torchcodec, and the start of a large plan."""

import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from clips import Clips
from numpy.typing import NDArray
from timing import Finding, interleave
from torchcodec.decoders import VideoDecoder as TorchcodecDecoder

import vidtensor as vt
from vidtensor.data import FrameCache, ReadPlan

Frames = dict[int, NDArray[np.uint8]]


def _random_frames(clips: Clips, rounds: int) -> Iterator[Finding]:
    """Every reader opens the file, uses one thread, and gives each frame as uint8 in memory of its own."""
    path = clips["cups_384_1100.mp4"]
    frames = np.random.default_rng(0).choice(1100, 300, replace=False)

    def torchcodec() -> Frames:
        decoder = TorchcodecDecoder(path, num_ffmpeg_threads=1)
        return {request: decoder[frame].numpy() for request, frame in enumerate(frames.tolist())}

    def singly() -> Frames:
        decoder = vt.VideoDecoder(path)
        return {request: decoder[frame] for request, frame in enumerate(frames.tolist())}

    def planned(**arguments: object) -> Frames:
        return {sample.request: sample.data[0] for sample in ReadPlan([path], [0] * 300, frames).iterate(**arguments)}

    with tempfile.TemporaryDirectory() as folder:
        build = partial(FrameCache.build, [path], progress=False)
        caches = {name: build(Path(folder, name), format=name) for name in ("jpeg", "lossless")}
        calls = {
            "vidtensor one at a time": (singly, "-"),
            "plan": (planned, "at least 30"),
            "JPEG cache, random order": (partial(planned, cache=caches["jpeg"], order="random"), "at least 60"),
            "lossless cache, random order": (partial(planned, cache=caches["lossless"], order="random"), "-"),
        }
        expected, exact = torchcodec(), planned()
        for name, (read, _) in calls.items():
            got = read()
            if max(np.abs(got[request] - frame.astype(int)).mean() for request, frame in expected.items()) > 3:
                raise SystemExit(f"{name} gives other frames than torchcodec")
        theirs, *ours = interleave([torchcodec, *(read for read, _ in calls.values())], rounds)
        for (name, (_, target)), time in zip(calls.items(), ours, strict=True):
            yield Finding(f"300 random frames: torchcodec / {name}", theirs, time, "ms", target)
        for name, cache in caches.items():
            size = sum(entry.stat().st_size for entry in cache.root.iterdir())
            yield Finding(f"size: {name} cache / video", size / 1e6, path.stat().st_size / 1e6, "MB", "-")
        cached = planned(cache=caches["jpeg"])
        errors = [np.abs(frame - exact[request].astype(int)).mean() for request, frame in cached.items()]
        yield Finding("JPEG cache: mean error / one level", float(np.mean(errors)), 1, "levels", "-")


FIRST_SAMPLE = """
import json, re, sys, time, numpy as np, vidtensor.data
peak = lambda: int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1]) * 1024
path, frame_count, length = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
rng = np.random.default_rng(0)
video_ids, frames = rng.integers(100, size=10**6), rng.integers(frame_count, size=10**6)
before, start = peak(), time.perf_counter()
plan = vidtensor.data.ReadPlan([path] * 100, video_ids, frames, num_frames_per_clip=length)
next(plan.iterate(**json.loads(sys.argv[4])))
print(json.dumps([time.perf_counter() - start, (peak() - before) / 1e6]))
"""


def _first_sample(clips: Clips, rounds: int) -> Iterator[Finding]:
    """Each case runs in a new process, and is timed from the caller's arrays to the first sample."""
    unmixed = {"shuffle_buffer": 0}
    cases = {
        "frames": ("cups_384_1100.mp4", 1100, 1, unmixed),
        "16-frame clips, one shard of 8": ("cups_384_1100.mp4", 1100, 16, unmixed | {"shard": 7, "num_shards": 8}),
        "frames of 20-minute videos": ("20min.mp4", 36000, 1, unmixed),
        "frames, through the default shuffle buffer": ("cups_384_1100.mp4", 1100, 1, {}),
    }
    for name, (file, frame_count, clip_length, options) in cases.items():
        arguments = map(json.dumps, (frame_count, clip_length, options))
        command = [sys.executable, "-P", "-c", FIRST_SAMPLE, clips[file], *arguments]
        runs = [json.loads(subprocess.run(command, capture_output=True, check=True).stdout) for _ in range(rounds)]
        seconds, megabytes = map(statistics.median, zip(*runs, strict=True))
        target = "under 1" if options else "-"
        yield Finding(f"a million {name}: first sample / limit", seconds, 1, "s", target)
        yield Finding(f"a million {name}: added peak memory / limit", megabytes, 100, "MB", target)


def measure(clips: Clips, rounds: int) -> list[Finding]:
    return [finding for part in (_first_sample, _random_frames) for finding in part(clips, rounds)]
