"""With torch's own CUDA tensors and streams, which no fake driver can give."""

import sys

import numpy as np
import pytest
import torch
from footage import footage
from videos import BASE, encode

import gpu
import vidtensor as vt
from vidtensor.data import ReadPlan
from vidtensor.torch import ClipDataset, ClipLoader, IterableClipDataset, PlannedStream

pytestmark = pytest.mark.usefixtures("driver")
CLIP = {"num_frames_per_clip": 4, "transforms": [vt.RandomResizedCrop((32, 32))], "dtype": "float32"}


def hold_up_the_stream():
    torch.cuda._sleep(50_000_000)


def is_near(got, expected, levels=1):
    return (got.cpu().double() - torch.as_tensor(expected).double()).abs().max() <= levels


@pytest.mark.hardware
@pytest.mark.parametrize("hwaccel", ["auto", "nvdec"])
@pytest.mark.parametrize("output", ["torch", "dlpack"])
def test_results_on_other_streams(output, hwaccel):
    path = footage("h264.mp4")
    for device in range(min(torch.cuda.device_count(), 2)):
        decoder = vt.VideoDecoder(path, device=torch.device("cuda", device), output=output, hwaccel=hwaccel)
        producer, consumer, copies = torch.cuda.Stream(device), torch.cuda.Stream(device), []
        for index in range(8):
            with torch.cuda.stream(producer):
                hold_up_the_stream()
                frame = decoder[index]
            with torch.cuda.stream(consumer if output == "dlpack" else producer):
                tensor = frame if output == "torch" else torch.from_dlpack(frame)
                hold_up_the_stream()
                copies.append(tensor.clone())
        torch.cuda.synchronize(device)
        assert copies[0].device.index == device and is_near(torch.stack(copies), vt.VideoDecoder(path)[:8])


@pytest.mark.hardware
def test_out_is_reused_on_a_stream_that_lags():
    decoder, copies = vt.VideoDecoder(BASE), []
    with torch.cuda.stream(torch.cuda.Stream()):
        out = torch.empty((2, 3, 120, 160), dtype=torch.uint8, device="cuda")
        for index in range(8):
            decoder.get_frame_at(index, out=out[1])
            hold_up_the_stream()
            copies.append(out[1].clone())
        assert is_near(torch.stack(copies), decoder[:8])


@pytest.mark.hardware
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_torch_tensors_go_in(dtype):
    frames = torch.randint(256, (4, 3, 40, 60), dtype=torch.uint8)
    with torch.cuda.stream(torch.cuda.Stream()):
        hold_up_the_stream()
        on_gpu = frames.pin_memory().cuda(non_blocking=True)
        result = vt.to_tensor(on_gpu.permute(0, 2, 3, 1), dtype=dtype, output="torch")
        gray = vt.convert(vt.RawFrame.from_array(on_gpu[0, 0]), vt.MediaDesc(), rotate=90)
        on_gpu.zero_()
        assert result.is_cuda and result.dtype == dtype and is_near(result, frames / 255, 2**-8)
        assert torch.equal(torch.from_dlpack(gray.planes[0]).cpu(), frames[0, 0].rot90())


@pytest.mark.hardware
@pytest.mark.parametrize("kind", ["clips", "views", "buckets", "iterable", "stream"])
def test_the_loader(kind):
    videos = [footage("h264.mp4"), BASE, footage("mpeg4.avi")]
    if kind == "clips":
        dataset = ClipDataset(videos, [0, 1, 2], clips_per_video=5, **CLIP)
    elif kind == "views":
        dataset = ClipDataset(videos, views=2, postprocess=lambda item: {"video": 1 - item["video"]}, **CLIP)
    elif kind == "buckets":
        dataset = ClipDataset(videos, buckets=[(4, 24, 32), (4, 18, 32)], dtype="float32")
    elif kind == "iterable":
        dataset = IterableClipDataset([{"video": video} for video in videos], **CLIP)
    else:
        plan = ReadPlan(videos, np.arange(15) % 3, np.arange(15) * 2, num_frames_per_clip=4)
        dataset = PlannedStream(plan, shuffle_buffer=4, transforms=CLIP["transforms"], dtype="float32")
    expected = list(ClipLoader(dataset, 4))
    dataset.set_epoch(0)
    with torch.cuda.stream(torch.cuda.Stream()):
        copies = []
        for batch in ClipLoader(dataset, 4, device="cuda", threads=3):
            hold_up_the_stream()
            copies.append(batch["video"].clone())
        assert copies[0].is_cuda and len(copies) == len(expected)
        assert all(is_near(copy, batch["video"], 0.2 / 255) for copy, batch in zip(copies, expected, strict=True))


@pytest.mark.fake_driver
def test_a_torch_without_cuda_is_named_and_nothing_comes_on_the_cpu():
    dataset = ClipDataset([BASE], **CLIP)
    for call in (
        lambda: vt.VideoDecoder(BASE, device="cuda", output="torch")[0],
        lambda: next(iter(ClipLoader(dataset, 1, device="cuda"))),
        lambda: ClipDataset([BASE], device="cuda", on_bad_video="replace", **CLIP)[0],
        lambda: next(iter(IterableClipDataset([{"video": BASE}], device="cuda", on_bad_video="skip", **CLIP))),
        lambda: ClipDataset([BASE], buckets=[(2, 8, 8)], views=2, device="cuda")[0],
        lambda: next(iter(ClipLoader(PlannedStream(ReadPlan([BASE], [0], [0]), device="cuda"), 1))),
    ):
        with pytest.raises(RuntimeError, match="this PyTorch cannot use CUDA"):
            call()


@pytest.mark.slow
@pytest.mark.plain_build
def test_the_benchmark_checks_its_sides_and_runs():
    video = encode("long.mp4", "-preset ultrafast", "-f lavfi -i testsrc=s=320x240:r=30:d=5,format=yuv420p")
    options = ["--device", "cuda" if gpu.HAS_HARDWARE else "cpu", "--frames", "2", "--rounds", "1"]
    assert gpu.run(sys.executable, "benchmarks/gpu.py", video, *options).count("at least") >= 6


def test_cpu_tensors_never_make_torch_ask_cuda(monkeypatch):
    """`is_pinned` does, and so fails in a worker that was forked after the model went to the GPU."""
    monkeypatch.setattr(torch.Tensor, "is_pinned", lambda *arguments: pytest.fail("is_pinned was called"))
    assert vt.to_tensor(torch.ones(2, 2, 3, dtype=torch.uint8), out=torch.zeros(1, 3, 2, 2, dtype=torch.uint8)).all()
    assert ClipDataset([BASE], **CLIP)[0]["video"].any()


@pytest.mark.hardware
@pytest.mark.forks
def test_forked_workers_read_for_the_cpu_after_cuda_has_started():
    assert vt.VideoDecoder(BASE, device="cuda", output="torch")[0].is_cuda
    dataset = ClipDataset([BASE] * 2, **CLIP)
    [batch] = torch.utils.data.DataLoader(dataset, 2, num_workers=1, multiprocessing_context="fork")
    assert torch.equal(batch["video"][1], dataset[1]["video"])
