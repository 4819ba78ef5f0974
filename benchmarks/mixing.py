"""What a ClipLoader's shuffle buffer does to training: a tiny CNN tells which way a video's stripes lie.

Each video has one label, and its own colours, clutter and stripe width, so its clips are much alike. That is the
hardest case for a buffer, as neighbouring steps then see almost the same samples. The table has the mean and the range
over the seeds.
"""

import statistics
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

import vidtensor as vt
from vidtensor.torch import ClipDataset, ClipLoader

SIDE, FRAMES, CLASSES, TRAINING_VIDEOS, HELD_OUT_VIDEOS = 24, 4, 6, 400, 400
CLIPS_PER_VIDEO, BATCH_SIZE, EPOCHS = 4, 16, (2, 5)
BUFFERS = (0, 32, 128, 512)
INPUT = {"num_frames_per_clip": 1, "transforms": [vt.RandomCrop(16), vt.Normalize(0.5, 0.25)], "dtype": "float32"}
Batch = dict[str, torch.Tensor]


def draw_video(label: int, rng: np.random.Generator) -> NDArray[np.uint8]:
    time, y, x = np.ogrid[:FRAMES, :SIDE, :SIDE]
    angle, wavelength = np.pi * (label + rng.uniform(-0.3, 0.3)) / CLASSES, rng.uniform(4, 8)
    stripes = np.sin(2 * np.pi * ((x * np.cos(angle) + y * np.sin(angle) + time) / wavelength + rng.random()))
    clutter = rng.normal(0, 14, (SIDE // 2, SIDE // 2, 1)).repeat(2, 0).repeat(2, 1)
    frames = rng.uniform(70, 185, 3) + rng.uniform(10, 30) * stripes[..., None] + clutter
    return frames.clip(0, 255).astype(np.uint8)


def make_videos(folder: Path) -> tuple[list[Path], list[int]]:
    rng, labels = np.random.default_rng(0), [number % CLASSES for number in range(TRAINING_VIDEOS + HELD_OUT_VIDEOS)]
    frames = np.stack([draw_video(label, rng) for label in labels])
    source = f"-f rawvideo -pix_fmt rgb24 -s {SIDE}x{SIDE} -r {FRAMES} -i -"
    encoding = f"-c:v libx264 -threads 1 -pix_fmt yuv420p -qp 16 -bf 0 -g {FRAMES} -sc_threshold 0"
    command = f"ffmpeg -v error {source} {encoding} -f segment -segment_time 1 -reset_timestamps 1"
    subprocess.run([*command.split(), folder / "%04d.mp4"], input=frames.tobytes(), check=True)
    return sorted(folder.glob("*.mp4")), labels


def network() -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in [(3, 16), (16, 32)]:
        layers += [nn.Conv2d(inputs, outputs, 3, stride=2, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, CLASSES))


def accuracy_after(batches: list[Batch], held_out: Batch, seed: int) -> float:
    torch.manual_seed(seed)
    model = network()
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 2e-2, total_steps=len(batches))
    for batch in batches:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(batch["video"][:, 0]), batch["label"]).backward()
        optimizer.step()
        schedule.step()
    with torch.no_grad():
        return float((model.eval()(held_out["video"][:, 0]).argmax(1) == held_out["label"]).float().mean())


def train(videos: list[Path], labels: list[int], held_out: Batch, seed: int, shuffle_buffer: int) -> list[float]:
    """Returns the mean number of videos in a batch, and then the accuracy after each length of training.

    A seed has the same clips and the same first weights with every buffer.
    """
    dataset = ClipDataset(videos, labels, clips_per_video=CLIPS_PER_VIDEO, seed=seed, **INPUT)
    loader = ClipLoader(dataset, BATCH_SIZE, shuffle=True, shuffle_buffer=shuffle_buffer, threads=1)
    batches = [batch for _ in range(max(EPOCHS)) for batch in loader]
    distinct = statistics.mean(len(batch["index"].unique()) for batch in batches)
    return [distinct, *(accuracy_after(batches[: epochs * len(loader)], held_out, seed) for epochs in EPOCHS)]


def measure(seeds: int) -> list[list[str]]:
    torch.set_num_threads(1)
    lengths = [f"validation accuracy, {epochs} epochs" for epochs in EPOCHS]
    rows = [["shuffle buffer", f"videos in a batch of {BATCH_SIZE}", *lengths]]
    with tempfile.TemporaryDirectory() as folder:
        (videos, labels), split = make_videos(Path(folder)), TRAINING_VIDEOS
        [held_out] = ClipLoader(ClipDataset(videos[split:], labels[split:], seed=0, **INPUT), HELD_OUT_VIDEOS)
        for size in BUFFERS:
            runs = [train(videos[:split], labels[:split], held_out, seed, size) for seed in range(seeds)]
            distinct, *scores = zip(*runs, strict=True)
            accuracies = [f"{statistics.mean(own):.1%} ({min(own):.1%} to {max(own):.1%})" for own in scores]
            rows.append([f"{size} clips" if size else "none", f"{statistics.mean(distinct):.1f}", *accuracies])
    return rows
