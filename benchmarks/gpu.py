"""The kernel against the GPU's copy bandwidth and torch, and from file to tensor against the CPU's way."""

import argparse
import importlib.util
import random
import statistics
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import torch
from timing import Call, Finding, findings_table, interleave
from torch.nn.functional import interpolate

import vidtensor as vt
from vidtensor.bench._job import MEAN, STD
from vidtensor.torch import ClipDataset, ClipLoader

SIZE, HEIGHT, WIDTH = (224, 224), 1080, 1920
OPTIONS = {"transforms": [vt.Resize(SIZE), vt.Normalize(MEAN, STD)], "dtype": "float16", "output": "torch"}
READS = {"16 frames, step 4": range(70, 134, 4), "128 frames": range(128)}
CLIP_FRAMES, CLIP_STEP, BATCH_SIZE, CLIP_COUNT, LOADER_THREADS = 16, 4, 8, 128, 8


class TorchPreprocessing:
    """The same work in torch. It resizes first, which leaves the least to do afterwards."""

    def __init__(self, device: torch.device) -> None:
        self._dtype = torch.float16 if device.type == "cuda" else torch.float32
        self._mean, self._std = (255 * torch.tensor(values, device=device).view(3, 1, 1) for values in (MEAN, STD))
        blue, red = 255 / 224 * 1.772, 255 / 224 * 1.402
        chroma = [[0, red], [-0.114 / 0.587 * blue, -0.299 / 0.587 * red], [blue, 0]]
        self._matrix = torch.tensor([[255 / 219, *row] for row in chroma], device=device)
        self._black = torch.tensor([16, 128, 128], device=device).view(3, 1, 1)

    def _resized(self, planes: torch.Tensor) -> torch.Tensor:
        return interpolate(planes.to(self._dtype), SIZE, mode="bilinear", antialias=True)

    def rgb(self, frames: torch.Tensor) -> torch.Tensor:
        return ((self._resized(frames) - self._mean) / self._std).half()

    def nv12(self, luma: torch.Tensor, chroma: torch.Tensor) -> torch.Tensor:
        codes = torch.cat([self._resized(luma[:, None]), self._resized(chroma.permute(0, 3, 1, 2))], 1).float()
        rgb = torch.einsum("ij,njhw->nihw", self._matrix, codes - self._black).clamp(0, 255)
        return ((rgb - self._mean) / self._std).half()


def check_agreement(what: str, ours: torch.Tensor, theirs: torch.Tensor) -> None:
    if not (levels := (ours.float() - theirs.float()).abs().mean().item() * 255 * max(STD)) < 1.5:
        raise SystemExit(f"{what}: the results are {levels:.1f} levels apart")


def device_ms(calls: Sequence[Call], rounds: int, device: torch.device) -> list[float]:
    """Returns the GPU's own times. It is kept busy while the work is queued, so that the host's time does not count."""
    if device.type != "cuda":
        return interleave(calls, rounds)
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(rounds + 1):
        for call, own in zip(calls, times, strict=True):
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            torch.cuda._sleep(40_000_000)
            start.record()
            call()
            end.record()
            end.synchronize()
            own.append(start.elapsed_time(end))
    return [statistics.median(own[1:]) for own in times]


def measure_kernel(device: torch.device, count: int, rounds: int) -> Iterator[Finding]:
    luma = torch.randint(16, 236, (count, HEIGHT, WIDTH), dtype=torch.uint8, device=device)
    chroma = torch.randint(96, 160, (count, HEIGHT // 2, WIDTH // 2, 2), dtype=torch.uint8, device=device)
    frames = [vt.RawFrame.from_planes(two, vt.MediaDesc(pixel_format="nv12")) for two in zip(luma, chroma, strict=True)]
    out, in_torch = vt.to_tensor(frames, **OPTIONS), TorchPreprocessing(device)
    check_agreement("the kernel", out, in_torch.nv12(luma, chroma))
    moved = luma.nbytes + chroma.nbytes + out.nbytes
    source, copy = torch.zeros((2, moved), dtype=torch.uint8, device=device)
    fused = partial(vt.to_tensor, frames, out=out, **OPTIONS)
    calls = [fused, partial(in_torch.nv12, luma, chroma), partial(copy.copy_, source)]
    ours, theirs, copying = device_ms(calls, rounds, device)
    what = f"{count} NV12 frames of 1080p to 224x224 float16"
    bandwidths = moved / ours / 1e6, 2 * moved / copying / 1e6
    yield Finding(f"{what}: bytes read and written, kernel / copy", *bandwidths, "GB/s", "at least 0.6")
    yield Finding(f"{what}: torch / kernel", theirs, ours, "ms", "at least 5")
    start = time.perf_counter()
    fused()
    yield Finding(f"{what}: the host's time / kernel", 1000 * (time.perf_counter() - start), ours, "ms", "-")


def usable_ways(path: Path, device: torch.device) -> dict[str, str]:
    ways = {"planes uploaded": "off", "NVDEC": "nvdec"}
    try:
        vt.VideoDecoder(path, device=device, hwaccel="nvdec")[0]
    except RuntimeError as error:
        print(f"NVDEC is left out: {error}")
        del ways["NVDEC"]
    return ways


def measure_file(path: Path, device: torch.device, threads: int, rounds: int) -> Iterator[Finding]:
    """Each time runs from opening the file until the GPU has finished."""
    in_torch = TorchPreprocessing(device)

    def done(result: torch.Tensor) -> torch.Tensor:
        result[-1, -1, -1, -1].item()  # Reading a value waits for the GPU.
        return result

    def by_rgb(frames: range) -> torch.Tensor:
        rgb = vt.VideoDecoder(path, threads=threads, output="torch").get_frames_at(list(frames)).data
        return done(in_torch.rgb(rgb.to(device)))

    def fused(frames: range, hwaccel: str) -> torch.Tensor:
        with vt.VideoDecoder(path, threads=threads, device=device, hwaccel=hwaccel, **OPTIONS) as decoder:
            return done(decoder.get_frames_at(list(frames)).data)

    ways = usable_ways(path, device)
    for name, frames in READS.items():
        calls = [partial(fused, frames, hwaccel) for hwaccel in ways.values()]
        for call in calls:
            check_agreement(path.name, call(), by_rgb(frames))
        theirs, *ours = interleave([partial(by_rgb, frames), *calls], rounds)
        for way, own in zip(ways, ours, strict=True):
            what = f"{path.name}, {name}, threads={threads}: RGB on the CPU and torch / {way}"
            yield Finding(what, theirs, own, "ms", "at least 2")


def torchcodec_pass(paths: Sequence[Path], device: torch.device, in_torch: TorchPreprocessing) -> None:
    from torchcodec.decoders import VideoDecoder

    def clip(path: Path) -> torch.Tensor:
        decoder, span = VideoDecoder(path, device=device, seek_mode="approximate"), CLIP_FRAMES * CLIP_STEP
        start = random.randrange(len(decoder) - span + CLIP_STEP)
        return in_torch.rgb(decoder.get_frames_at(list(range(start, start + span, CLIP_STEP))).data)

    with ThreadPoolExecutor(LOADER_THREADS) as pool:
        for first in range(0, len(paths), BATCH_SIZE):
            batch = torch.stack(list(pool.map(clip, paths[first : first + BATCH_SIZE])))
    batch.sum().item()


def measure_dataset(files: Sequence[Path], device: torch.device, rounds: int) -> Iterator[Finding]:
    """One random clip from each of many short files, with as many threads on every side."""
    paths, in_torch = [files[i % len(files)] for i in range(CLIP_COUNT)], TorchPreprocessing(device)
    clips = {"num_frames_per_clip": CLIP_FRAMES, "num_indices_between_frames": CLIP_STEP}
    fused = {key: OPTIONS[key] for key in ("transforms", "dtype")}

    def our_pass(hwaccel: str) -> None:
        dataset = ClipDataset(paths, **clips, **fused, hwaccel=hwaccel)
        for batch in ClipLoader(dataset, BATCH_SIZE, threads=LOADER_THREADS, device=device):
            video = batch["video"]
        video.sum().item()

    def cpu_pass() -> None:
        for batch in ClipLoader(ClipDataset(paths, **clips), BATCH_SIZE, threads=LOADER_THREADS):
            video = in_torch.rgb(batch["video"].to(device, non_blocking=True).flatten(0, 1))
        video.sum().item()

    others: dict[str, Call] = {"RGB on the CPU and torch": cpu_pass}
    if importlib.util.find_spec("torchcodec"):
        others["torchcodec"] = partial(torchcodec_pass, paths, device, in_torch)
    ways = usable_ways(files[0], device)
    times = interleave([*others.values(), *(partial(our_pass, hwaccel) for hwaccel in ways.values())], rounds)
    for other, theirs in zip(others, times, strict=False):
        for way, own in zip(ways, times[len(others) :], strict=True):
            yield Finding(f"{CLIP_COUNT} clips of {len(files)} files: {other} / {way}", theirs, own, "ms", "at least 2")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="videos of at least 134 frames")
    parser.add_argument("--short-files", nargs="+", type=Path, help="different videos of one size, for a loader")
    parser.add_argument("--device", type=torch.device, default="cuda", help="'cpu' only tries this script out")
    parser.add_argument("--frames", type=int, default=64, help="in the kernel's batch (default: 64)")
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    device, rounds = arguments.device, arguments.rounds
    print("On the CPU" if device.type == "cpu" else f"On {vt.cuda.device_name(device)}")
    findings = list(measure_kernel(device, arguments.frames, 3 * rounds))
    for path in arguments.files:
        findings += [finding for threads in (1, 4) for finding in measure_file(path, device, threads, rounds)]
    if arguments.short_files:
        findings += measure_dataset(arguments.short_files, device, rounds)
    print(findings_table(findings))


if __name__ == "__main__":
    main()
