"""The two ways from a file to the GPU. Without one, FFmpeg's real hwaccel drives the fake NVDEC."""

import ctypes
import functools
import pickle
from pathlib import Path

import numpy as np
import oracle
import pytest
from footage import REFUSED, TAKEN, footage
from videos import BASE, damaged, odd, packets_of

import gpu
import vidtensor as vt
from gpu import read
from vidtensor.data import FrameCache, ReadPlan

pytestmark = pytest.mark.usefixtures("driver")
SMALL = [vt.Resize((15, 16))]


def list_pictures(*paths):
    """Tells the fake driver what PyAV makes of each packet."""
    library = gpu.driver().library
    library.fake_driver_forget_pictures()
    for path in paths:
        packets = sorted(packets_of(path), key=lambda packet: packet.pts)
        for packet, picture in zip(packets, oracle.sequential_decode(path), strict=True):
            luma, *chroma = (plane << (16 - picture.depth) % 8 for plane in picture.planes)
            chroma = chroma if chroma[0].shape == luma.shape else [np.dstack(chroma)]
            planes, data = b"".join(plane.tobytes() for plane in (luma, *chroma)), bytes(packet)
            sizes = map(ctypes.c_size_t, (len(data), len(planes), luma[0].nbytes, len(luma)))
            library.fake_driver_add_picture(data, next(sizes), planes, *sizes)


@functools.cache
def hardware_refusal(name):
    try:
        vt.VideoDecoder(footage(name), device="cuda", hwaccel="nvdec")[0]
    except RuntimeError as error:
        if "libnvcuvid" in str(error) or ("does not take" in str(error) and name != "h264.mp4"):
            return str(error)
        raise


def for_nvdec(*names):
    paths = [footage(name) for name in names]
    if not gpu.HAS_HARDWARE:
        list_pictures(*paths)
    elif refusal := hardware_refusal(names[0]):
        pytest.skip(refusal)
    return paths


def models(path):
    """From the planes that the CPU decodes, which test_files.py holds against PyAV's."""
    decoder = vt.VideoDecoder(path)
    facts = decoder.metadata
    coding = facts.bit_depth, False, facts.color_range == "pc", 1 if facts.color_space == "bt709" else 2
    pictures = [oracle.Picture(decoder.get_raw_frame_at(i).planes, *coding) for i in range(len(decoder))]
    return np.stack(
        [
            oracle.model(picture, lambda image: oracle.resize(image, (15, 16)), first_size=(facts.height, facts.width))
            for picture in pictures
        ]
    )


def check_histories(path, backend, requests=25, **options):
    expected, rng, last = models(path), np.random.default_rng(0), 0
    decoder = vt.VideoDecoder(path, device="cuda", transforms=SMALL, dtype="float32", **options)
    assert decoder.backend is None
    for _ in range(requests):
        indices = oracle.random_request(rng, len(decoder), last)
        assert oracle.levels_apart(read(decoder.get_frames_at(indices)), expected[indices]) <= 0.01, (last, indices)
        assert decoder.backend.name == backend, decoder.backend
        last = indices.max()
    return decoder


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("name", TAKEN)
def test_nvdec_gives_the_frames_that_the_cpu_does(name, threads):
    check_histories(*for_nvdec(name), "nvdec", threads=threads)


def test_nvdec_at_full_size_straight_through():
    [path] = for_nvdec("h264.mp4")
    decoder = vt.VideoDecoder(path, device="cuda", hwaccel="nvdec")
    for frame, expected in zip(decoder, vt.VideoDecoder(path), strict=True):
        assert np.abs(read(frame).astype(int) - expected).max() <= 1
    assert decoder.stats.frames_decoded == len(decoder) and decoder.backend == ("nvdec", "hwaccel='nvdec' was given")
    assert pickle.loads(pickle.dumps(decoder))._reader.defaults.hwaccel == "nvdec"


@pytest.mark.parametrize("threads", [1, 3])
def test_uploading_can_be_forced(threads):
    assert check_histories(BASE, "cpu", hwaccel="off", threads=threads).backend.reason == "hwaccel='off' was given"


@pytest.mark.parametrize("name", REFUSED)
def test_the_fallback_says_why_and_can_be_forbidden(name):
    for_nvdec("h264.mp4")
    path = footage(name)
    decoder = vt.VideoDecoder(path, device="cuda", transforms=SMALL, dtype="float32")
    assert oracle.levels_apart(read(decoder.get_all_frames()), models(path)) <= 0.01 and decoder.backend.name == "cpu"
    assert REFUSED[name][1] in decoder.backend.reason
    with pytest.raises(RuntimeError, match=f"{name}.*{REFUSED[name][1]}.*hwaccel='auto'") as raised:
        decoder.get_all_frames(hwaccel="nvdec")
    assert not isinstance(raised.value, vt.VidtensorError)


@pytest.mark.fake_driver
def test_surfaces_stay_on_the_gpu(driver):
    decoder = vt.VideoDecoder(*for_nvdec("hevc.mp4"), device="cuda", transforms=SMALL)
    with driver.counting("launches", "bytes downloaded", "bytes uploaded") as growth:
        decoder.get_all_frames()
    assert growth[:2] == [1, 0] and growth[2] < 192 * 150  # only jobs and taps went up


@pytest.mark.fake_driver
def test_one_hardware_decoder_serves_every_seek_and_the_next_file(driver):
    paths = for_nvdec("h264.mp4", "h264_twin.mp4")
    expected = [models(path) for path in paths]
    with driver.counting("decoders made") as growth:
        for turn in range(6):
            with vt.VideoDecoder(paths[turn % 2], device="cuda", transforms=SMALL, dtype="float32") as decoder:
                for indices in ([30, 3], [17], [5 + turn, 26]):
                    assert (
                        oracle.levels_apart(read(decoder.get_frames_at(indices)), expected[turn % 2][indices]) <= 0.01
                    )
                    assert decoder.backend.name == "nvdec" and decoder.metadata.pixel_format == "yuv420p"
    assert growth == [1]


@pytest.mark.fake_driver
def test_a_picture_that_nvdec_fails_on(driver):
    [path] = for_nvdec("h264.mp4")
    expected, decoder = models(path), vt.VideoDecoder(path, device="cuda", transforms=SMALL, dtype="float32")
    for hwaccel, backend in [("auto", "cpu"), ("nvdec", "nvdec")]:
        driver["failing picture"] = driver["pictures decoded"] + 3
        assert oracle.levels_apart(read(decoder.get_frames_in_range(0, 30, hwaccel=hwaccel)), expected[:30]) <= 0.01
        assert decoder.backend.name == backend


@pytest.mark.parametrize("name", ["rot_flip.mp4", "res_change.ts", "hlg10.mp4", "odd.webm", "packed.avi"])
def test_odd_files_are_uploaded_as_the_cpu_shows_them(name):
    decoder = vt.VideoDecoder(odd(name), hwaccel="off", tone_map=True, transforms=[vt.Resize(30)])
    frames = [-1, 0, 7, -1]
    got, expected = read(decoder.get_frames_at(frames, device="cuda")), decoder.get_frames_at(frames).data
    assert np.abs(got.astype(int) - expected).max() <= 1


def test_damage_is_treated_as_on_the_cpu():
    for path in sorted(damaged("").iterdir()):
        try:
            decoder = vt.VideoDecoder(path, on_error="nearest", transforms=SMALL, threads=2)
            expected = decoder.get_all_frames()
        except vt.VidtensorError:
            continue
        got = decoder.get_all_frames(device="cuda")
        assert (got.indices == expected.indices).all() and np.abs(read(got).astype(int) - expected.data).max() <= 1
        assert "NVDEC hides damage" in decoder.backend.reason


def test_a_holed_file_on_nvdec():
    [whole] = for_nvdec("h264.mp4")
    data = whole.read_bytes()
    start = data.index(b"mdat") + 4 + (data.index(b"moov") - data.index(b"mdat")) // 2
    Path("holed.mp4").write_bytes(data[:start] + bytes(20000) + data[start + 20000 :])
    decoder = vt.VideoDecoder("holed.mp4", device="cuda", transforms=SMALL, dtype="float32")
    with pytest.raises(vt.DecodeError):
        decoder.get_all_frames()
    assert oracle.levels_apart(read(decoder.get_frames_at([2, 45])), models(whole)[[2, 45]]) <= 0.01
    assert decoder.backend.name == "nvdec"


@pytest.mark.parametrize("hwaccel", ["off", "nvdec"])
def test_a_read_plan(hwaccel):
    [path] = for_nvdec("h264.mp4") if hwaccel == "nvdec" else [BASE]
    expected, plan = models(path), ReadPlan([path], [0] * 6, [0, 2, 4, 20, 21, 40], num_frames_per_clip=4)
    samples = list(plan.iterate(device="cuda", hwaccel=hwaccel, transforms=SMALL, dtype="float32", shuffle_buffer=3))
    assert len(samples) == 6
    assert all(oracle.levels_apart(read(sample.data), expected[sample.indices]) <= 0.01 for sample in samples)


@pytest.mark.parametrize("cache", [None, "raw"])
def test_jittered_crops_of_overlapping_clips(cache):
    plan, cache = (
        ReadPlan([BASE], [0] * 3, [0, 2, 40], num_frames_per_clip=4),
        cache and FrameCache.lazy("a", format=cache),
    )
    arguments = {
        "transforms": [vt.ColorJitter(0.5, 0.5, 0.5, 0.2), vt.ThreeCrop(30)],
        "dtype": "float32",
        "cache": cache,
    }
    on_gpu = plan.iterate(epoch=0, device="cuda", hwaccel="off", **arguments)
    for got, expected in zip(on_gpu, plan.iterate(epoch=0, **arguments), strict=True):
        assert oracle.levels_apart(read(got.data), expected.data) <= 0.01 and expected.data.shape == (3, 4, 3, 30, 30)
