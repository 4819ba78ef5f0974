"""The two ways from a file to the GPU. Without one, FFmpeg's real hwaccel drives the fake NVDEC."""

import ctypes
import functools
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import oracle
import pytest
from footage import ALIKE, REFUSED, TAKEN, footage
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
    check_histories(*for_nvdec(name), "nvdec", hwaccel="nvdec", threads=threads)


def test_nvdec_at_full_size_straight_through():
    [path] = for_nvdec("h264.mp4")
    decoder = vt.VideoDecoder(path, device="cuda", hwaccel="nvdec")
    for frame, expected in zip(decoder, vt.VideoDecoder(path), strict=True):
        assert np.abs(read(frame).astype(int) - expected).max() <= 1
    assert decoder.stats.frames_decoded == len(decoder) and decoder.backend == ("nvdec", "hwaccel='nvdec' was given")
    assert pickle.loads(pickle.dumps(decoder))._reader.defaults.hwaccel == "nvdec"


@pytest.mark.parametrize(("hwaccel", "threads", "reason"), [("auto", 1, "hides damage"), ("off", 3, "'off' was given")])
def test_the_cpu_decodes_unless_nvdec_is_asked_for(hwaccel, threads, reason):
    assert reason in check_histories(footage("h264.mp4"), "cpu", hwaccel=hwaccel, threads=threads).backend.reason


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_says_why(name):
    for_nvdec("h264.mp4")
    path, reason = footage(name), REFUSED[name][1]
    decoder = vt.VideoDecoder(path, device="cuda", transforms=SMALL, dtype="float32")
    if gpu.HAS_HARDWARE and "av1" in name and hardware_refusal("av1.mkv"):
        reason = "does not take av1"
    with pytest.raises(RuntimeError, match=f"{name}.*{reason}.*hwaccel='auto'") as raised:
        decoder.get_all_frames(hwaccel="nvdec")
    assert not isinstance(raised.value, vt.VidtensorError)
    assert oracle.levels_apart(read(decoder.get_all_frames()), models(path)) <= 0.01


@pytest.mark.fake_driver
@pytest.mark.parametrize("card", ["T4", "A100", "H100"])
def test_a_card_without_av1(card, driver):
    driver["card"] = gpu.CARDS.index(card)
    av1, hevc = for_nvdec("av1.mkv", "hevc_10bit.mp4")
    with pytest.raises(RuntimeError, match="does not take av1"):
        on_nvdec(av1)[0]
    check_histories(hevc, "nvdec", requests=2, hwaccel="nvdec")


def on_nvdec(path, **options):
    return vt.VideoDecoder(path, device="cuda", hwaccel="nvdec", transforms=SMALL, dtype="float32", **options)


@pytest.mark.fake_driver
def test_surfaces_stay_on_the_gpu(driver):
    decoder = on_nvdec(*for_nvdec("hevc.mp4"))
    with driver.counting("launches", "bytes downloaded", "bytes uploaded") as growth:
        decoder.get_all_frames()
    assert growth[:2] == [1, 0] and growth[2] < 192 * 150  # only jobs and taps went up


@pytest.mark.fake_driver
@pytest.mark.parametrize("name", ["h264.mp4", "hevc.mp4"])
def test_only_wanted_frames_are_mapped(name, driver):
    [path] = for_nvdec(name)
    with driver.counting("frames mapped", "pictures decoded") as growth:
        got = read(on_nvdec(path).get_frames_at([10, 23]))
    assert oracle.levels_apart(got, models(path)[[10, 23]]) <= 0.01
    assert growth[0] == 2 and growth[1] > 6


def read_in_turns(paths):
    expected = [models(path) for path in paths]
    decoders = [on_nvdec(path, threads=1) for path in paths]
    for indices in ([20, 3], [17], [5, 14]):
        for decoder, own in zip(decoders, expected, strict=True):
            assert oracle.levels_apart(read(decoder.get_frames_at(indices)), own[indices]) <= 0.01


@pytest.mark.parametrize("order", [1, -1])
def test_a_hardware_decoder_goes_on_from_file_to_file(order):
    read_in_turns(for_nvdec(*ALIKE)[::order])


@pytest.mark.fake_driver
def test_one_hardware_decoder_serves_six_different_files(driver):
    paths = for_nvdec(*ALIKE)
    with driver.counting("decoders made") as growth:
        read_in_turns(paths)
    assert growth == [1]


@pytest.mark.fake_driver
def test_idle_decoders_are_bounded_in_bytes_while_their_videos_are_open(driver, monkeypatch):
    paths = for_nvdec("h264.mp4", "h264.ts", "h264_open_gop.mkv", "hevc.mp4", "hevc_10bit.mp4", "vp9.webm")
    monkeypatch.setenv("VIDTENSOR_CUDA_POOL_MB", "48")
    decoders = [on_nvdec(path, threads=3) for path in paths]
    for decoder in decoders:
        decoder.get_frames_at([3, 15, 27])
    assert driver["live decoders"] == 2 and 0 < driver["live decoder bytes"] < 48 << 20
    vt.cuda.empty_cache()
    assert driver["live decoders"] == 0
    assert oracle.levels_apart(read(decoders[0][4]), models(paths[0])[4]) <= 0.01


@pytest.mark.parametrize("hwaccel", ["auto", "nvdec"])
def test_reading_while_another_thread_captures_a_graph(hwaccel, driver):
    [path] = for_nvdec("h264.mp4") if hwaccel == "nvdec" else [BASE]
    indices = [3, 15, 27]

    def read_and_free():
        with vt.VideoDecoder(path, device="cuda", hwaccel=hwaccel, transforms=SMALL, threads=3) as decoder:
            decoder.get_frames_at(indices)
            result = decoder.get_frames_at(indices, dtype="float32").data.cpu()
        vt.cuda.empty_cache()
        return np.asarray(result)

    with driver.capturing(driver.stream()), ThreadPoolExecutor(1) as pool:
        got = pool.submit(read_and_free).result()
    assert oracle.levels_apart(got, models(path)[indices]) <= 0.01


@pytest.mark.fake_driver
def test_a_picture_that_nvdec_fails_on(driver):
    [path] = for_nvdec("h264.mp4")
    driver["failing picture"] = driver["pictures decoded"] + 3
    assert oracle.levels_apart(read(on_nvdec(path).get_frames_in_range(0, 30)), models(path)[:30]) <= 0.01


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
    decoder = on_nvdec("holed.mp4")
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
