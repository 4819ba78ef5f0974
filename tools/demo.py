"""Samples training clips from a video, or from one that it generates, and says how long that took."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import vidtensor as vt
from vidtensor.samplers import clips_at_random_indices, uniform_frames

NORMALIZE = vt.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


def show(path: str) -> None:
    print(f"vidtensor {vt.__version__}, FFmpeg {vt.ffmpeg_version()}, SIMD level {vt.simd_level()}")
    start = time.perf_counter()
    decoder = vt.VideoDecoder(path)
    print(f"{decoder}\n  opened in {1000 * (time.perf_counter() - start):.1f} ms")
    requests = {
        "4 training clips": lambda: clips_at_random_indices(
            decoder,
            num_clips=4,
            num_frames_per_clip=16,
            num_indices_between_frames=2,
            transforms=[vt.RandomResizedCrop((224, 224)), vt.RandomHorizontalFlip(), NORMALIZE],
            dtype="float32",
        ),
        "32 frames for a language model": lambda: uniform_frames(
            decoder, num_frames=32, transforms=[vt.ResizeToArea(448 * 252, multiple_of=28)], layout="NHWC"
        ),
    }
    for name, request in requests.items():
        before, start = decoder.stats.frames_decoded, time.perf_counter()
        data = request().data
        elapsed, decoded = time.perf_counter() - start, decoder.stats.frames_decoded - before
        print(f"{name}: {data.dtype} {data.shape}\n  {1000 * elapsed:.1f} ms on one thread, decoding {decoded} frames")


def main() -> None:
    if len(sys.argv) > 1:
        show(sys.argv[1])
        return
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder) / "demo.mp4")
        source = ["-f", "lavfi", "-i", "testsrc2=s=640x360:r=30:d=10"]
        subprocess.run(["ffmpeg", "-nostdin", "-v", "error", *source, "-g", "60", path], check=True)
        show(path)


if __name__ == "__main__":
    try:
        main()
    except (vt.VidtensorError, OSError) as error:
        sys.exit(f"demo: {error}")
