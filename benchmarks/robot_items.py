"""A LeRobot dataset's items, with torchcodec and with vidtensor. Run it with tools/frameworks-python."""

import argparse
import tempfile
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from lerobot.datasets import dataset_reader, video_utils
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from timing import Call, Finding, findings_table, time_pair

import vidtensor as vt
from vidtensor.compat import lerobot as adapter
from vidtensor.data import FrameCache

FPS, SIZE, EPISODE_FRAMES, EPISODES, ITEMS = 30, (480, 640), 40, 3, 40
CAMERAS = ["observation.images.top", "observation.images.wrist"]
WINDOWS = {"one frame": None, "two adjacent frames": [-1 / FPS, 0]}
THEIRS = video_utils.decode_video_frames


def record(video: Path, root: Path) -> None:
    """LeRobot encodes with its defaults, which are AV1 with a keyframe every two frames."""
    camera = {"dtype": "video", "shape": (*SIZE, 3), "names": ["height", "width", "channels"]}
    dataset = LeRobotDataset.create("benchmark/items", FPS, root=root, features=dict.fromkeys(CAMERAS, camera))
    frames = vt.VideoDecoder(video, layout="NHWC", transforms=[vt.Resize(SIZE)])[: EPISODE_FRAMES * EPISODES]
    for episode in np.array_split(frames, EPISODES):
        for frame in episode:
            dataset.add_frame({CAMERAS[0]: frame, CAMERAS[1]: frame[::-1].copy(), "task": "look"})
        dataset.save_episode(parallel_encoding=False)
    dataset.finalize()


def read_items(dataset: LeRobotDataset, decode: Call) -> None:
    dataset_reader.decode_video_frames = decode
    for index in np.random.default_rng(0).integers(len(dataset), size=ITEMS).tolist():
        dataset[index]


def measure(root: Path, cache: str, rounds: int) -> Iterator[Finding]:
    """The first round, which is not counted, fills a lazy cache."""
    for name, window in WINDOWS.items():
        for dtype in ("float32", "uint8"):
            options = {"delta_timestamps": window and dict.fromkeys(CAMERAS, window), "return_uint8": dtype == "uint8"}
            dataset = LeRobotDataset("benchmark/items", root, video_backend="torchcodec", **options)
            calls = [partial(read_items, dataset, decode) for decode in (THEIRS, adapter.decode_video_frames)]
            what = f"{ITEMS} items, {name} of {dtype}: torchcodec / vidtensor with {cache}"
            yield time_pair(what, *calls, "at least 2", rounds)


def bytes_of(files: Iterable[Path]) -> int:
    return sum(file.stat().st_size for file in files)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path, help="the footage that two cameras are made to see")
    parser.add_argument("--rounds", type=int, default=9)
    arguments, findings = parser.parse_args(), []
    torch.set_num_threads(1)  # as in a DataLoader's worker
    with tempfile.TemporaryDirectory() as folder:
        record(arguments.video, root := Path(folder, "dataset"))
        findings += measure(root, "no cache", arguments.rounds)
        for format in ("lossless", "raw"):
            adapter.install(cache=(cache := FrameCache.lazy(Path(folder, format), format=format)))
            findings += measure(root, f"a {format} cache", arguments.rounds)
            sizes = bytes_of(cache.root.glob("*.mkv")), bytes_of(root.rglob("*.mp4"))
            findings.append(Finding(f"disk: {format} cache / videos", *sizes, "bytes", ""))
    print(findings_table(findings))


if __name__ == "__main__":
    main()
