"""Live input against OpenCV, writing against PyAV, and how soon live frames come and how much memory they take."""

import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import av
import cv2
import numpy as np
from clips import Clips
from numpy.typing import NDArray
from timing import Finding, time_pair

import vidtensor as vt
from vidtensor.bench._job import MEAN, STD

MODEL_INPUT: vt.OutputOptions = {"transforms": [vt.Resize((224, 224)), vt.Normalize(MEAN, STD)], "dtype": "float32"}
CAMERA = "-an -c:v libx264 -preset veryfast -tune zerolatency -g 30 -pix_fmt yuv420p"
CONTAINERS = {
    "MPEG-TS": "-f mpegts",
    "Matroska": "-f matroska -cluster_time_limit 0",
    "fragmented MP4": "-f mp4 -movflags empty_moov+frag_every_frame",
    "FLV": "-f flv",
    "raw H.264": "-f h264",
}
LIVE_FRAMES, WRITTEN_FRAMES, HOUR_FRAMES = 240, 60, 108_000


def _ffmpeg(*arguments: object) -> list[str]:
    return ["ffmpeg", "-v", "fatal", "-nostdin", *" ".join(map(str, arguments)).split()]


@contextmanager
def _on_cores(count: int) -> Iterator[None]:
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


@contextmanager
def _through_fifo(path: Path) -> Iterator[Path]:
    os.mkfifo(fifo := path.with_suffix(".fifo"))
    (sender := threading.Thread(target=fifo.write_bytes, args=(path.read_bytes(),))).start()
    yield fifo
    sender.join()
    fifo.unlink()


def _our_frames(path: Path) -> None:
    with _through_fifo(path) as fifo, vt.LiveDecoder(fifo, **MODEL_INPUT) as live:
        assert sum(frame.data.shape == (3, 224, 224) for frame in live) == LIVE_FRAMES


def _opencv_frames(path: Path, threads: int, interpolation: int) -> None:
    """It resizes first, so that everything else is done on few pixels."""
    scale, bias = (np.float32(values)[:, None, None] for values in (1 / (255 * np.array(STD)), np.divide(MEAN, STD)))
    with _through_fifo(path) as fifo:
        capture, count = cv2.VideoCapture(str(fifo), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, threads]), 0
        while (read := capture.read())[0]:
            small = cv2.resize(read[1], (224, 224), interpolation=interpolation)
            planes = small.transpose(2, 0, 1)[::-1].astype(np.float32, order="C")
            planes *= scale
            planes -= bias
            count += 1
        capture.release()
    assert count == LIVE_FRAMES


def _our_file(path: Path, frames: NDArray[np.float32], codec: str, options: dict[str, str]) -> None:
    with vt.VideoWriter(path, 30, codec=codec, options=options, threads=1) as writer:
        for frame in frames:
            writer.write(frame)


def _pyav_file(path: Path, frames: NDArray[np.float32], codec: str, options: dict[str, str]) -> None:
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 30, options)
        assert isinstance(stream, av.VideoStream)
        stream.height, stream.width = frames.shape[2:]
        stream.pix_fmt, stream.thread_count = "yuv420p", 1
        for frame in frames:
            levels = (frame.clip(0, 1) * 255 + 0.5).astype(np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(levels.transpose(1, 2, 0), "gbrp")))
        container.mux(stream.encode())


def _seconds_to_first_frame(path: Path, container: str) -> float:
    """The feed is paced as a camera's is, and the clock starts with its first byte."""
    command = _ffmpeg("-re -i", path, "-c copy -flush_packets 1", container, "-")
    with subprocess.Popen(command, stdout=subprocess.PIPE) as sender:
        assert sender.stdout is not None
        sender.stdout.peek()  # type: ignore[attr-defined]
        start = time.perf_counter()
        with vt.LiveDecoder(sender.stdout, **MODEL_INPUT) as live:
            next(live)
            seconds = time.perf_counter() - start
        sender.kill()
    return seconds


def _megabytes_over_an_hour(path: Path, container: str) -> list[float]:
    """Returns the resident memory of a new process after a minute of video, and after an hour."""
    code = f"""if True:
        import sys, vidtensor as vt
        for clip in vt.LiveDecoder(sys.stdin.buffer).windows(16):
            if clip.indices[-1] + 1 in ({HOUR_FRAMES // 60}, {HOUR_FRAMES}):
                print(int(open("/proc/self/statm").read().split()[1]) * {os.sysconf("SC_PAGESIZE")} / 1e6)
    """
    command = _ffmpeg("-stream_loop -1 -i", path, "-c copy -frames:v", HOUR_FRAMES, container, "-")
    with subprocess.Popen(command, stdout=subprocess.PIPE) as sender:
        return list(
            map(float, subprocess.check_output([sys.executable, "-P", "-c", code], stdin=sender.stdout).split())
        )


def _live_findings(clips: Clips, folder: Path, rounds: int) -> Iterator[Finding]:
    for file in ("cups_256.mp4", "cups_720p.mp4", "bunny_1080p.mp4"):
        path = folder / f"{file}.ts"
        subprocess.run(_ffmpeg("-stream_loop -1 -i", clips[file], "-frames:v", LIVE_FRAMES, CAMERA, path), check=True)
        for cores in (1, 2):
            cv2.setNumThreads(cores)
            for name, interpolation in ("INTER_AREA", cv2.INTER_AREA), ("INTER_LINEAR", cv2.INTER_LINEAR):
                calls = partial(_opencv_frames, path, cores, interpolation), partial(_our_frames, path)
                what = f"live to 224x224 float32 on {cores} cores, OpenCV {name} / vidtensor: {file}"
                with _on_cores(cores):
                    finding = time_pair(what, *calls, "at least 1.5", rounds)
                yield finding
    small = folder / "small.mp4"
    subprocess.run(_ffmpeg("-f lavfi -i testsrc2=s=64x48:r=30:d=10", CAMERA, small), check=True)
    for name, container in CONTAINERS.items():
        waits = [_seconds_to_first_frame(folder / "cups_720p.mp4.ts", container) for _ in range(rounds)]
        yield Finding(f"first frame / a second: {name}", 1000 * statistics.median(waits), 1000, "ms", "at most 1")
        minute, hour = _megabytes_over_an_hour(small, container)
        yield Finding(f"memory after an hour / a minute: {name}", hour, minute, "MB", "1")


def _writing_findings(clips: Clips, folder: Path, rounds: int) -> Iterator[Finding]:
    settings = {
        "libx264": {"preset": "veryfast", "crf": "18", "g": "60"},
        "libvpx-vp9": {"deadline": "realtime", "cpu-used": "8", "crf": "24", "b": "0", "g": "60", "row-mt": "1"},
    }
    for file in ("cups_256.mp4", "cups_720p.mp4"):
        frames = vt.VideoDecoder(clips[file], dtype="float32")[:WRITTEN_FRAMES]
        for codec, options in settings.items():
            calls = (partial(write, folder / "a.mp4", frames, codec, options) for write in (_pyav_file, _our_file))
            yield time_pair(f"writing float32 by {codec}, PyAV / vidtensor: {file}", *calls, "at least 1", rounds)


def measure(clips: Clips, rounds: int) -> Iterator[Finding]:
    with tempfile.TemporaryDirectory() as folder:
        yield from _live_findings(clips, Path(folder), rounds)
        yield from _writing_findings(clips, Path(folder), rounds)
