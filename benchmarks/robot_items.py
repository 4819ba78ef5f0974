"""A LeRobot dataset's items, with torchcodec and with vidtensor. Run it with tools/frameworks-python."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from lerobot.datasets import dataset_reader, video_utils
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from timing import Call, findings_table, time_pair

import vidtensor as vt
from vidtensor.compat.lerobot import decode_video_frames

FPS, SIZE, EPISODE_FRAMES, EPISODES, ITEMS = 30, (480, 640), 40, 3, 40
CAMERAS = ["observation.images.top", "observation.images.wrist"]
WINDOWS = {"one frame": None, "two adjacent frames": [-1 / FPS, 0]}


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path, help="the footage that two cameras are made to see")
    parser.add_argument("--rounds", type=int, default=9)
    arguments, findings = parser.parse_args(), []
    torch.set_num_threads(1)  # as in a DataLoader's worker
    with tempfile.TemporaryDirectory() as folder:
        record(arguments.video, root := Path(folder, "dataset"))
        for name, window in WINDOWS.items():
            for dtype in ("float32", "uint8"):
                options = {
                    "delta_timestamps": window and dict.fromkeys(CAMERAS, window),
                    "return_uint8": dtype == "uint8",
                }
                dataset = LeRobotDataset("benchmark/items", root, video_backend="torchcodec", **options)
                calls = [
                    partial(read_items, dataset, it) for it in (video_utils.decode_video_frames, decode_video_frames)
                ]
                what = f"{ITEMS} items, {name} of {dtype}: torchcodec / vidtensor"
                findings.append(time_pair(what, *calls, "at least 2", arguments.rounds))
    print(findings_table(findings))


if __name__ == "__main__":
    main()
