"""Results on the GPU: DLPack, `out=`, streams and memory. On the fake driver a missing wait gives wrong pixels."""

import itertools
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from raw_frames import check_conversion, random_frame
from videos import BASE

import gpu
import vidtensor as vt
from gpu import Foreign, Reading, read
from vidtensor import MediaDesc, RawFrame, convert

pytestmark = pytest.mark.usefixtures("driver")
CPU, CUDA = MediaDesc(device="cpu"), MediaDesc(device="cuda")


@pytest.fixture
def pictures():
    return np.random.default_rng(0).integers(256, size=(8, 2, 20, 30, 3), dtype="u1")


def upload(frames, **options):
    return vt.to_tensor(frames, layout="NHWC", **{"device": "cuda"} | options)


@pytest.fixture
def switch_stream(driver, monkeypatch):
    """Makes a new stream the current one, as `torch.cuda.stream` does. Those are tried in test_torch.py."""

    def switch(stream=None):
        stream = stream or driver.stream()
        monkeypatch.setattr(vt._memory.gpu, "current_stream", lambda device: stream)
        return stream

    return switch


@pytest.mark.parametrize("consumer", [None, 1, 2, "its own"])
@pytest.mark.parametrize("producer", [1, None])
def test_the_consumers_stream_waits(producer, consumer, pictures, driver, switch_stream):
    switch_stream(producer)
    stream = driver.stream() if consumer == "its own" else consumer
    assert (read(upload(pictures[0]), stream) == pictures[0]).all()


def test_streams_that_are_no_streams(pictures, driver):
    tensor = upload(pictures[0])
    for stream in (0, -2, True, "default"):
        with pytest.raises(BufferError, match="stream"):
            tensor.__dlpack__(stream=stream)
    assert "dltensor_versioned" in repr(tensor.__dlpack__(stream=-1, max_version=(1, 0)))


@pytest.mark.parametrize("pool_mb", ["1024", "0"])
@pytest.mark.parametrize("consumer", ["current", "unknown", "destroyed"])
def test_memory_is_not_reused_while_a_consumer_reads(consumer, pool_mb, pictures, driver, switch_stream, monkeypatch):
    monkeypatch.setenv("VIDTENSOR_CUDA_POOL_MB", pool_mb)
    readings, producer = [], driver.stream()
    for frames in pictures:
        switch_stream(producer)
        tensor = upload(frames)
        readings.append(Reading(tensor, switch_stream() if consumer == "current" else driver.stream()))
        if consumer == "destroyed":
            readings[-1].destroy_stream()
        del tensor
        driver.on(0, "cuStreamSynchronize", gpu.c_void_p(producer))
    assert (np.array([reading.result() for reading in readings[::-1]]) == pictures[::-1]).all()


@pytest.mark.parametrize("streams", [1, 2, 6])
def test_out_is_reused_from_frame_to_frame(streams, pictures, driver, switch_stream):
    out, readings = upload(pictures[-1]), []
    producer, consumers = driver.stream(), itertools.cycle([driver.stream() for _ in range(streams)])
    for frames in pictures:
        switch_stream(producer)
        assert upload(frames, out=out) is out
        readings.append(Reading(out, switch_stream(next(consumers))))
    assert (np.array([reading.result() for reading in readings[::-1]]) == pictures[::-1]).all()


def test_one_who_holds_out_already_sees_the_new_pixels(pictures, driver, switch_stream):
    out = upload(pictures[0])
    first = Reading(out, consumer := switch_stream())
    switch_stream()
    upload(pictures[1], out=out)
    got, stream = np.empty_like(pictures[1]), gpu.c_void_p(consumer)
    addresses = gpu.c_void_p(got.ctypes.data), gpu.c_void_p(first.address)
    driver.on(0, "cuMemcpyDtoHAsync_v2", *addresses, gpu.c_size_t(got.nbytes), stream)
    assert (first.result() == pictures[0]).all() and (got == pictures[1]).all()


def test_another_librarys_tensors_are_waited_for_both_ways(pictures):
    source, out = Foreign(pictures[0]), Foreign(pictures[1])
    frame = RawFrame.from_array(held := Foreign(pictures[0, 0]))
    for frames in pictures[2:]:
        source.write(frames)
        held.write(frames[1])
        out.write(0)
        vt.to_tensor(source, layout="NHWC", out=out)
        result = upload(frame)
        source.write(0)
        held.write(0)
        source.read(), held.read()
        assert (out.read() == frames).all() and (read(result)[0] == frames[1]).all()


@pytest.mark.fake_driver
def test_a_call_is_one_launch_and_waits_for_nothing(driver):
    decoder = vt.VideoDecoder(BASE, device="cuda", hwaccel="off", threads=2, dtype="float32")
    transforms = [vt.RandomResizedCrop((32, 32)), vt.RandomHorizontalFlip()]
    request = {"num_clips": 20, "num_frames_per_clip": 3, "transforms": transforms, "seed": 0}
    with driver.counting("launches", "stream waits", "device waits", "bytes downloaded") as growth:
        clips = vt.samplers.clips_at_random_indices(decoder, **request)
        clips.__dlpack__()
    assert growth == [1, 0, 0, 0]
    expected = vt.samplers.clips_at_random_indices(decoder, **request, device="cpu").data
    assert np.abs(read(clips) - expected).max() < 0.1 / 255


@pytest.mark.fake_driver
def test_only_planes_are_uploaded_each_once_and_memory_is_pooled(driver):
    decoder = vt.VideoDecoder(BASE, device="cuda", hwaccel="off", dtype="float32")
    for turn in range(2):
        with driver.counting("bytes uploaded", "allocations") as growth:
            decoder.get_frames_at([*range(20)] * 2)
        driver.finish()
        assert 1 <= growth[0] / (20 * 160 * 120 * 1.5) < 1.15 and (growth[1] == 0) == (turn == 1)
    with driver.counting("bytes uploaded") as fewer:  # The jobs and the tables are the same.
        decoder.get_frames_at([*range(10)] * 4)
    assert growth[0] - fewer[0] == 10 * (160 * 120 + 2 * 96 * 60)  # Rows are padded to 32 bytes.


@pytest.mark.fake_driver
def test_the_pool_is_bounded_when_the_gpu_falls_behind(driver, monkeypatch):
    monkeypatch.setenv("VIDTENSOR_CUDA_POOL_MB", "1")
    for _ in vt.VideoDecoder(BASE, device="cuda", hwaccel="off"):
        assert driver["live bytes"] < 1.2 * 2**20 and driver["live pinned bytes"] <= 2**17


@pytest.mark.slow
def test_more_frames_than_a_grid_holds():
    frames = np.random.default_rng(0).integers(256, size=(66000, 1, 1, 3), dtype="u1")
    assert (read(upload(frames)) == frames).all()


@pytest.mark.slow
@pytest.mark.fake_driver
def test_waiting_planes_are_bounded(driver):
    frame = np.random.default_rng(0).integers(256, size=(4000, 4000, 3), dtype="u1")
    with driver.counting("launches") as growth:
        result = upload([frame[n:] if n % 2 else frame[::-1] for n in range(14)], transforms=[vt.Crop(0, 0, 2, 2)])
    assert (
        growth == [2]
        and (read(result) == [frame[n : n + 2, :2] if n % 2 else frame[:-3:-1, :2] for n in range(14)]).all()
    )


def test_threads(pictures):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda frames: read(upload(frames)), [*pictures] * 8))
    assert (np.array(results) == [*pictures] * 8).all()


def test_a_second_gpu(pictures, driver):
    if driver.device_count < 2:
        pytest.skip("needs two GPUs")
    second = upload(pictures[0], device="cuda:1")
    assert second.__dlpack_device__() == (2, 1) and (read(second, driver.stream(1)) == pictures[0]).all()
    assert vt.to_tensor(second).device == "cuda:1" and (read(upload(second, device="cuda:0")) == pictures[0]).all()
    assert upload(upload(pictures[1]), out=second) is second and (read(second) == pictures[1]).all()
    frame = convert(RawFrame.from_array(second[0]), MediaDesc(pixel_format="bgr24", device="cuda:0"))
    assert frame.desc.device == "cuda:0" and (read(frame.planes[0]) == pictures[1, 0, ..., ::-1]).all()
    with pytest.raises(ValueError, match="several GPUs"):
        vt.to_tensor([second[0], frame])
    with pytest.raises(ValueError, match="out is on cuda:1, but device is 'cuda:0'"):
        upload(pictures[0], device="cuda:0", out=second)


def test_a_tensor_is_indexed_copied_and_pickled(pictures):
    tensor, expected = upload(pictures[:, 0]), pictures[:, 0]
    assert repr(tensor) == "vidtensor.Tensor(shape=(8, 20, 30, 3), dtype='uint8', device='cuda:0')"
    for key in (
        np.s_[3, -1, 2:7:2, 5:2, [4, 0, -1], ...],
        np.s_[(..., 1), (None, 2, slice(3, 9)), (slice(1, 4), [7, 2])],
    ):
        for one in key:
            assert np.array_equal(tensor[one].cpu(), expected[one]), one
    for key in (8, (0, 0, 0, 0, 0), slice(None, None, -1), ([0], [0]), (0, slice(None), [1]), 0.5):
        with pytest.raises(IndexError):
            tensor[key]
    copy, same = Reading(tensor[1], copy=True), Reading(tensor[1])
    assert copy.address != same.address and (copy.result() == same.result()).all()
    twin = pickle.loads(pickle.dumps(tensor[::2]))
    assert twin.device == "cuda:0" and (read(twin) == expected[::2]).all()
    with pytest.raises(TypeError, match="is on cuda:0"):
        np.asarray(tensor)


def test_a_batch_on_the_gpu():
    decoder = vt.VideoDecoder(BASE, device="cuda", hwaccel="off", layout="CNHW", transforms=[vt.Crop(0, 0, 8, 8)])
    batch, expected = decoder.get_frames_at([5, 9, 2]), decoder.get_frames_at([5, 9, 2], device="cpu")
    assert np.abs(np.asarray(batch[[2, 0]].data.cpu(), int) - expected[[2, 0]].data).max() <= 1
    assert batch._repr_png_().startswith(b"\x89PNG") and batch.__dlpack_device__() == (2, 0)
    assert decoder.get_frames_at([]).data.cpu().shape == (3, 0, 8, 8)
    raw = decoder.get_raw_frame_at(3)
    assert raw.desc.device == "cuda:0"
    assert (read(raw.planes[1]) == vt.VideoDecoder(BASE).get_raw_frame_at(3).planes[1]).all()


@pytest.mark.parametrize("name", ["nv12", "yuv420p", "p010le", "bgra"])
def test_frames_go_up_and_come_down(name):
    frame = random_frame(name, (12, 20), np.random.default_rng(0), color_space="bt709")
    up = convert(frame, CUDA)
    assert convert(up, CUDA) is convert(up, MediaDesc()) is up and up.desc.device == "cuda:0"
    arrays = up.to_array(), Foreign(frame.to_array())
    for twin in (up, pickle.loads(pickle.dumps(up)), *(RawFrame.from_array(array, up.desc) for array in arrays)):
        down = convert(twin, CPU)
        assert down.desc == frame.desc and all(map(np.array_equal, down.planes, frame.planes))
    wanted, blank = MediaDesc(10, 6, "nv12"), np.zeros((9, 10), "u1")
    for source, out in itertools.product((frame, up), (blank, Foreign(blank))):
        check_conversion(frame, convert(convert(source, wanted, out=out), CPU))
    check_conversion(frame, convert(up, MediaDesc(pixel_format="rgb24", device="cpu")))
    check_conversion(frame, convert(convert(frame, MediaDesc(pixel_format="rgb24", device="cuda")), CPU))
    assert np.abs(vt.to_tensor(up, device="cpu").astype(int) - vt.to_tensor(frame)).max() <= 1


def test_what_cannot_be(pictures):
    tensor = upload(pictures[0])
    packed = convert(RawFrame.from_planes([np.zeros((4, 8), "u1")], MediaDesc(pixel_format="rgb565le")), CUDA)
    for call, message in [
        (lambda: upload(pictures[0], output="numpy"), "NumPy cannot hold"),
        (lambda: vt.to_tensor(tensor, output="numpy"), "NumPy cannot hold"),
        (lambda: upload(pictures[0], out=pictures[1]), "out is on cpu"),
        (lambda: upload(pictures[0], device="cpu", out=tensor), "out is on cuda:0"),
        (lambda: upload(tensor, out=tensor), "shares its memory"),
        (lambda: upload(pictures[0, :1], out=tensor), "out has shape"),
        (lambda: upload(pictures[0], out=upload(pictures[:4, 0])[::2]), "contiguous"),
        (lambda: upload(Foreign(np.zeros((4, 4, 3), "i4"))), "dtype"),
        (lambda: upload(packed), "rgb565le cannot be read on a GPU"),
        (lambda: RawFrame.from_array(tensor[0], CPU), "planes are on cuda:0"),
        (lambda: RawFrame.from_planes([tensor[0, :, :, 0], pictures[0]], MediaDesc(pixel_format="nv12")), "one device"),
        (lambda: vt.VideoDecoder(BASE, hwaccel="cuda"), "hwaccel"),
        (lambda: upload(pictures[0], device="cuda:-1"), "invalid device"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    gpu.take_back_unused_capsules()
