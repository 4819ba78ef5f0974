"""What the order of samples does to training: a tiny CNN finds the centre of a box that moves through a video."""

import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn

import vidtensor as vt
from vidtensor.data import FrameCache, ReadPlan
from vidtensor.torch import PlannedStream

SIDE, BOX, FRAMES, EPOCHS, BATCH_SIZE = 128, 24, 3000, 4, 32
INPUT = {"transforms": [vt.Resize(32), vt.Normalize(0.5, 0.25)], "dtype": "float32"}


def make_video(path: Path) -> torch.Tensor:
    """Returns the box's centre in each frame, from 0 to 1. It drifts slowly, so that neighbours are alike."""
    rng, times = np.random.default_rng(0), np.arange(FRAMES)[:, None]
    corners = np.rint((SIDE - BOX) * (0.5 + 0.5 * np.sin(times / np.array([97, 151]) + [0, 1]))).astype(int)
    background = rng.integers(40, 120, (8, 8, 3), np.uint8).repeat(SIDE // 8, 0).repeat(SIDE // 8, 1)
    frames = np.tile(background, (FRAMES, 1, 1, 1))
    for frame, (x, y) in zip(frames, corners, strict=True):
        frame[y : y + BOX, x : x + BOX] = 230, 200, 60
    command = f"ffmpeg -v error -f rawvideo -pix_fmt rgb24 -s {SIDE}x{SIDE} -r 30 -i - -c:v libx264 -pix_fmt yuv420p"
    subprocess.run([*command.split(), path], input=frames.tobytes(), check=True)
    return torch.tensor((corners + BOX / 2) / SIDE, dtype=torch.float32)


def network() -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in [(3, 8), (8, 16), (16, 16)]:
        layers += [nn.Conv2d(inputs, outputs, 3, stride=2, padding=1), nn.ReLU()]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(256, 2))


def train(path: Path, centres: torch.Tensor, seed: int, **reading: object) -> tuple[float, float, float]:
    """Returns the error on held-out frames, the seconds of training, and the share of neighbours within 30 frames."""
    frames = np.random.default_rng(seed).permutation(FRAMES)
    held_out, frames = frames[: FRAMES // 5], frames[FRAMES // 5 :]
    torch.manual_seed(seed)
    model, start, near = network(), time.perf_counter(), []
    optimizer = torch.optim.Adam(model.parameters(), 1e-3)
    stream = PlannedStream(ReadPlan([path], [0] * len(frames), frames, seed=seed), centres[frames], **reading, **INPUT)
    for epoch in range(EPOCHS):
        stream.set_epoch(epoch)
        for batch in torch.utils.data.DataLoader(stream, BATCH_SIZE):
            optimizer.zero_grad()
            nn.functional.mse_loss(model(batch["video"][:, 0]), batch["label"]).backward()
            optimizer.step()
            near.append(batch["frame_indices"][:, 0].diff().abs() <= 30)
    seconds = time.perf_counter() - start
    with torch.no_grad():
        found = model(vt.VideoDecoder(path).get_frames_at(held_out, output="torch", **INPUT).data)
    return float((found - centres[held_out]).abs().mean()), seconds, float(torch.cat(near).float().mean())


def measure(seeds: int) -> list[list[str]]:
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "box.mp4")
        centres = make_video(path)
        cache = FrameCache.build([path], Path(folder, "cache"), size=32, progress=False)
        orders = {
            "true random": {"order": "random"},
            **{f"buffer of {size:,}": {"shuffle_buffer": size} for size in (0, 256, 1024)},
            "true random, JPEG cache": {"order": "random", "cache": cache},
        }
        runs = [[train(path, centres, seed, **reading) for reading in orders.values()] for seed in range(seeds)]
    rows = [["order", "validation error", "its range over seeds", "seconds", "neighbours within 30 frames"]]
    for name, own in zip(orders, zip(*runs, strict=True), strict=True):
        errors, seconds, near = zip(*own, strict=True)
        error = [f"{statistics.median(errors):.4f}", f"{min(errors):.4f} to {max(errors):.4f}"]
        rows.append([name, *error, f"{statistics.median(seconds):.1f}", f"{statistics.mean(near):.1%}"])
    return rows
