"""Trains a small 3D network on a folder with one subfolder of videos per class.

    python train.py FOLDER
    torchrun --nproc-per-node 2 train.py FOLDER

With --make-up, it first fills the folder with synthetic clips of boxes that move in one of four directions.
"""

import argparse
import os
import subprocess
from pathlib import Path

import numpy as np
import torch
from torch import distributed, nn

import vidtensor as vt
from vidtensor.torch import ClipDataset, ClipLoader

SUFFIXES = {".mp4", ".mkv", ".webm", ".avi", ".mov"}
NORMALIZE = vt.Normalize(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))


def make_up_videos(folder: Path) -> None:
    rng = np.random.default_rng(0)
    for name, step in {"left": (0, -1), "right": (0, 1), "up": (-1, 0), "down": (1, 0)}.items():
        (folder / name).mkdir(parents=True)
        for number in range(10):
            picture = np.kron(rng.random((8, 8, 1)) < 0.2, np.ones((8, 8, 1))) * rng.integers(100, 256, 3)
            frames = np.stack([np.roll(picture, np.multiply(step, time), (0, 1)) for time in range(48)])
            command = ["ffmpeg", "-v", "error", "-f", "rawvideo", "-pix_fmt", "rgb24", "-s", "64x64", "-i", "-"]
            output = ["-pix_fmt", "yuv420p", str(folder / name / f"{number}.mp4")]
            subprocess.run([*command, *output], input=frames.astype(np.uint8).tobytes(), check=True)


def network(class_count: int) -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in [(3, 16), (16, 32)]:
        layers += [nn.Conv3d(inputs, outputs, 3, stride=(1, 2, 2)), nn.GroupNorm(4, outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool3d(1), nn.Flatten(), nn.Linear(32, class_count))


def accuracy(model: nn.Module, loader: ClipLoader, device: torch.device) -> float:
    counts = torch.zeros(2, device=device)
    with torch.no_grad():
        for batch in loader:
            right = model(batch["video"].to(device)).argmax(1) == batch["label"].to(device)
            right = right[~batch["is_substitute"].to(device)]  # substitutes only keep the ranks in step
            counts += torch.tensor([right.sum(), len(right)], device=device)
    if distributed.is_initialized():
        distributed.all_reduce(counts)
    return float(counts[0] / counts[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--make-up", action="store_true")
    parser.add_argument("--epochs", type=int, default=16)
    parser.add_argument("--size", type=int, default=32)
    arguments = parser.parse_args()
    device = torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if torch.cuda.is_available() else "cpu")
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if "RANK" in os.environ:
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    is_first = os.environ.get("RANK", "0") == "0"
    if arguments.make_up and is_first:
        make_up_videos(arguments.folder)
    if distributed.is_initialized():
        distributed.barrier()

    videos = sorted(path for path in arguments.folder.glob("*/*") if path.suffix.lower() in SUFFIXES)
    classes = sorted({path.parent.name for path in videos})
    held_out, training = videos[::5], [path for position, path in enumerate(videos) if position % 5]
    if not training:
        parser.error(f"{arguments.folder} needs subfolders with videos")

    def dataset(paths: list[Path], sampling: str, *transforms: object) -> ClipDataset:
        return ClipDataset(
            paths,
            [classes.index(path.parent.name) for path in paths],
            num_frames_per_clip=6,
            num_indices_between_frames=2,
            clips_per_video=8,
            sampling=sampling,
            on_bad_video="skip",
            transforms=[*transforms, NORMALIZE],
            dtype="float32",
            layout="CNHW",
        )

    torch.manual_seed(0)
    augmented = dataset(training, "random", vt.RandomResizedCrop(arguments.size, scale=(0.5, 1)))
    centred = dataset(held_out, "regular", vt.Resize(arguments.size), vt.CenterCrop(arguments.size))
    train_loader = ClipLoader(augmented, 8, shuffle=True, pin_memory=device.type == "cuda")
    test_loader = ClipLoader(centred, 8)

    model = network(len(classes)).to(device)
    trained = nn.parallel.DistributedDataParallel(model) if distributed.is_initialized() else model
    optimizer = torch.optim.AdamW(model.parameters(), 1e-2)
    for epoch in range(arguments.epochs):
        for batch in train_loader:
            scores = trained(batch["video"].to(device, non_blocking=True))
            optimizer.zero_grad()
            nn.functional.cross_entropy(scores, batch["label"].to(device)).backward()
            optimizer.step()
        result = accuracy(model, test_loader, device)
        if is_first:
            print(f"epoch {epoch}: accuracy {result:.0%} on held-out videos")
    for message in (train_loader.bad_videos | test_loader.bad_videos).values():
        print("skipped:", message)
    if distributed.is_initialized():
        distributed.destroy_process_group()


if __name__ == "__main__":
    main()
