"""The adapter inside LeRobot, on a dataset that LeRobot records."""

import pickle
import runpy
import shutil

import numpy as np
import oracle
import pytest
import torch
from lerobot.datasets import dataset_reader, video_utils
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from videos import BASE, ROOT, ffmpeg, odd

import vidtensor as vt
from vidtensor.compat import lerobot as adapter
from vidtensor.data import FrameCache

CAMERAS = ["observation.images.top", "observation.images.wrist"]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("lerobot") / "dataset"
    camera = {"dtype": "video", "shape": (120, 160, 3), "names": ["height", "width", "channels"]}
    dataset = LeRobotDataset.create("tests/base", 30, root=root, features=dict.fromkeys(CAMERAS, camera))
    for episode in np.split(vt.VideoDecoder(BASE, layout="NHWC")[:], 3):
        for frame in episode:
            dataset.add_frame({CAMERAS[0]: frame, CAMERAS[1]: frame[::-1].copy(), "task": "look"})
        dataset.save_episode(parallel_encoding=False)
    dataset.finalize()
    return root


@pytest.fixture
def install(monkeypatch):
    for module in (dataset_reader, video_utils):
        monkeypatch.setattr(module, "decode_video_frames", adapter._their_decode_video_frames)
    yield adapter.install
    adapter.install()


@pytest.mark.parametrize("return_uint8", [False, True])
def test_items_have_the_same_frames_as_with_torchcodec(return_uint8, root, install):
    options = {"delta_timestamps": {CAMERAS[0]: [-0.1, 0, 0.2]}, "return_uint8": return_uint8}
    dataset = LeRobotDataset("tests/base", root, video_backend="torchcodec", **options)
    expected = [dataset[i] for i in range(60)]
    install()
    loader = torch.utils.data.DataLoader(dataset, None, num_workers=1)
    for items in ([dataset[i] for i in range(60)], loader):
        for got, theirs in zip(items, expected, strict=True):
            for camera in CAMERAS:
                assert (got[camera].shape, got[camera].dtype) == (theirs[camera].shape, theirs[camera].dtype)
                assert (got[camera].double() - theirs[camera]).abs().max() <= (4 if return_uint8 else 4 / 255)
    install(limits=vt.Limits(max_pixels=99))
    with pytest.raises(vt.LimitError):
        dataset[0]


@pytest.mark.parametrize(("format", "levels"), [("lossless", 0), ("raw", 4)])
@pytest.mark.parametrize("return_uint8", [False, True])
def test_items_come_from_a_cache(format, levels, return_uint8, root, install, tmp_path):
    options = {"delta_timestamps": {CAMERAS[0]: [-0.1, 0, 0.2]}, "return_uint8": return_uint8}
    dataset = LeRobotDataset("tests/base", root, **options)
    install()
    expected = [dataset[i] for i in range(60)]
    install(cache=(cache := FrameCache.lazy(tmp_path / "frames", format=format)))
    for items in (torch.utils.data.DataLoader(dataset, None, num_workers=2), [dataset[i] for i in range(60)]):
        for got, direct in zip(items, expected, strict=True):
            for camera in CAMERAS:
                assert (got[camera].shape, got[camera].dtype) == (direct[camera].shape, direct[camera].dtype)
                error = (got[camera].double() - direct[camera]).abs() * (1 if return_uint8 else 255)
                assert error.mean() <= levels / 4 and error.quantile(0.99) <= levels
    assert [video in cache for video in root.rglob("*.mp4")] == [True, True]


def test_a_damaged_entry_gives_way_to_the_video(install, tmp_path):
    cache = FrameCache.build([BASE], tmp_path, format="raw", progress=False)
    (entry,) = tmp_path.glob("*.mkv")
    with entry.open("r+b") as file:
        file.seek(5000)  # within the first frame
        file.write(bytes(1000))
    install(cache=cache)
    with pytest.warns(RuntimeWarning, match="not the frame cache"):
        frames = adapter.decode_video_frames(BASE, [0], 1e-4)
    assert oracle.levels_apart(frames.numpy(), oracle.clip_model(BASE, [0])) <= 0.1


def test_a_cache_that_resizes_is_refused(install, tmp_path):
    with pytest.raises(ValueError, match="recorded size"):
        install(cache=FrameCache.lazy(tmp_path, size=64))


def test_spawned_workers_get_the_adapter_with_its_options(root, install, tmp_path):
    """LeRobot's trainer spawns them by default."""
    dataset = LeRobotDataset("tests/base", root)
    install(cache=(cache := FrameCache.lazy(tmp_path, format="lossless")), stream_index=0)
    loader = torch.utils.data.DataLoader(dataset, None, sampler=[7], num_workers=1, multiprocessing_context="spawn")
    (item,) = loader
    assert len(list(cache.root.glob("*-stream0.mkv"))) == len(CAMERAS)
    assert torch.equal(item[CAMERAS[0]], dataset[7][CAMERAS[0]])
    assert b"vidtensor" not in pickle.dumps(dataset)


def test_the_fourth_argument_is_the_backend(install):
    install()
    frames = video_utils.decode_video_frames(BASE, [0.9, 0.7], 1e-4, "torchcodec")
    assert (
        frames.dtype == torch.float32 and oracle.levels_apart(frames.numpy(), oracle.clip_model(BASE, [27, 21])) <= 0.1
    )
    for seconds in (0.71, 99):
        with pytest.raises(video_utils.FrameTimestampError):
            video_utils.decode_video_frames(BASE, [seconds], 1e-4)


def test_depth_maps(install, tmp_path):
    depths, path = np.random.default_rng(0).integers(4096, size=(5, 1, 16, 24), dtype="u2"), tmp_path / "depth.mkv"
    ffmpeg(f"-f rawvideo -pix_fmt gray12le -s 24x16 -r 10 -i - -c:v ffv1 {path}", depths.tobytes())
    install()
    got, theirs = (
        decode(path, [0.3, 0.1], 1e-4, is_depth=True)
        for decode in (video_utils.decode_video_frames, adapter._their_decode_video_frames)
    )
    assert got.dtype == theirs.dtype and np.array_equal(got, theirs) and np.array_equal(got, depths[[3, 1]])
    with pytest.raises(ValueError, match="must be gray12le"):
        adapter.decode_video_frames(BASE, [0], 1e-4, is_depth=True)


def test_a_video_that_is_rewritten_is_opened_again(install, tmp_path):
    install()
    for source in (BASE, odd("odd.webm")):
        shutil.copy(source, tmp_path / "video")
        frames = adapter.decode_video_frames(tmp_path / "video", [0], 1e-4)
        assert oracle.levels_apart(frames.numpy(), oracle.clip_model(source, [0])) <= 0.1


def test_another_interface_is_refused(monkeypatch):
    monkeypatch.setattr(
        video_utils, "decode_video_frames", lambda video_path, timestamps, tolerance_s, return_uint8: None
    )
    with pytest.raises(ImportError, match="cannot adapt lerobot"):
        runpy.run_path(adapter.__file__)


def test_the_benchmark_imports(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    assert "main" in runpy.run_path(ROOT / "benchmarks" / "robot_items.py")
