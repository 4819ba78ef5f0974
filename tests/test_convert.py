"""RawFrame, MediaDesc and convert."""

import gc
import itertools
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import oracle
import pytest
import torch
from raw_frames import FORMATS, RGB, YUV, check_conversion, codes_of, random_frame
from videos import BASE, damaged, encode, odd

import vidtensor as vt
from vidtensor import MediaDesc, RawFrame, convert

COLOURS = [
    {"color_space": space, "color_range": range_}
    for space in ("bt470bg", "bt709", "bt2020nc")
    for range_ in ("tv", "pc")
]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("source", FORMATS)
@pytest.mark.usefixtures("either_kernel")
def test_every_pair_in_every_colour(source, rng):
    for before in [{}] if source in RGB else [{}, *COLOURS]:
        frame = random_frame(source, (6, 134), rng, **before)
        for target in FORMATS:
            for after in [{}] if target in RGB else [{}, *COLOURS]:
                result = convert(frame, MediaDesc(pixel_format=target, **after))
                assert after.items() <= vars(result.desc).items() and result.desc.pixel_format == target
                check_conversion(frame, result)


@pytest.mark.parametrize("source", FORMATS)
@pytest.mark.usefixtures("either_kernel")
def test_every_pair_at_odd_sizes_resized_and_rotated(source, rng):
    for target, rotate, resized in itertools.product(FORMATS, (0, 90, 180, 270), (False, True)):
        frame = random_frame(source, rng.integers(1, 80, 2).tolist(), rng, **COLOURS[rng.integers(6)])
        size = rng.integers(1, 80, 2).tolist() if resized else ()
        how = {"rotate": rotate, "interpolation": str(rng.choice(["bilinear", "bicubic", "nearest"]))}
        colour = COLOURS[rng.integers(6)] if rng.random() < 0.5 else {}
        result = convert(frame, MediaDesc(*size, pixel_format=target, **colour), **how)
        turned = [frame.desc.width, frame.desc.height][:: -1 if rotate % 180 else 1]
        assert [result.desc.width, result.desc.height] == (size or turned)
        check_conversion(frame, result, **how)


@pytest.mark.parametrize(("source", "target"), [("yuv420p", "rgba"), ("rgb24", "nv12"), ("yuv420p", "p010le")])
@pytest.mark.usefixtures("either_kernel")
def test_rows_longer_than_a_stage(source, target, rng):
    frame = random_frame(source, (3, 2501), rng)
    check_conversion(frame, convert(frame, MediaDesc(pixel_format=target)))
    check_conversion(frame, convert(frame, MediaDesc(pixel_format=target), rotate=180), rotate=180)


@pytest.mark.parametrize("offset", [0, 1, 4])
def test_large_results_at_any_alignment(offset, rng):
    frame = random_frame("rgba", (1024, 2048), rng)
    memory = np.zeros(frame.planes[0].size + offset, np.uint8)[offset:]
    out = convert(frame, MediaDesc(pixel_format="bgra"), out=memory.reshape(1024, 2048, 4))
    assert (out.planes[0] == frame.planes[0][..., [2, 1, 0, 3]]).all()
    rgb = frame.planes[0][..., :3].copy()
    assert (vt.to_tensor(rgb, out=memory[: rgb.size].reshape(1, 3, 1024, 2048)) == rgb.transpose(2, 0, 1)).all()


@pytest.mark.usefixtures("either_kernel")
def test_ycgco_is_read(rng):
    frame = random_frame("yuv444p", (9, 70), rng, color_space="ycgco", color_range="pc")
    check_conversion(frame, convert(frame, MediaDesc(pixel_format="rgb24")))


@pytest.mark.parametrize(
    "chain",
    [["nv12", "yuv420p", "nv21", "p010le", "yuv444p10le"], ["rgba", "bgra"], ["rgb24", "rgb48le", "gbrp", "bgra"]],
)
@pytest.mark.usefixtures("either_kernel")
def test_repacking_loses_nothing(chain, rng):
    first = frame = random_frame(chain[0], (35, 71), rng)
    for name in [*chain[1:], chain[0]]:
        frame = convert(frame, MediaDesc(pixel_format=name))
    assert all(map(np.array_equal, frame.planes, first.planes))


@pytest.mark.parametrize(
    ("source", "tags", "target", "expected"),
    [
        ("rgb24", {}, "nv12", ("bt470bg", "tv")),
        ("rgb24", {"color_space": "bt709", "color_range": "tv"}, "nv12", ("bt470bg", "tv")),
        ("rgb24", {}, "gray", (None, "pc")),
        ("nv12", {"color_space": "bt709", "color_range": "pc"}, "yuv444p", ("bt709", "pc")),
        ("nv12", {"color_space": "bt709"}, "rgb24", ("gbr", "pc")),
        ("nv12", {}, "yuv420p", (None, None)),
        ("nv12", {}, "gray", (None, "tv")),
        ("gray", {}, "nv12", (None, "pc")),
    ],
)
def test_what_is_left_out_stays(source, tags, target, expected, rng):
    labels = {"color_transfer": "hlg", "color_primaries": "bt2020"}
    result = convert(random_frame(source, (4, 6), rng, **tags, **labels), MediaDesc(pixel_format=target))
    assert result.desc == MediaDesc(6, 4, target, *expected, "arib-std-b67", "bt2020", "cpu")


def test_one_side_keeps_the_aspect(rng):
    frame = random_frame("nv12", (320, 640), rng)
    results = [convert(frame, MediaDesc(width=1920)), convert(frame, MediaDesc(height=100), rotate=-90)]
    assert [result.planes[0].shape for result in results] == [(960, 1920), (100, 50)]


def test_nothing_to_change_is_no_copy(rng):
    frame = random_frame("yuv420p", (4, 6), rng)
    assert convert(frame, MediaDesc()) is convert(frame, MediaDesc(6, 4, "yuv420p", device="cpu"), rotate=360) is frame
    tagged = convert(frame, MediaDesc(color_space="bt601", color_range="limited", color_transfer="bt709"))
    assert tagged.planes[0] is frame.planes[0] and (tagged.desc.color_range, frame.desc.color_range) == ("tv", None)
    rgb = random_frame("rgb24", (4, 6), rng)
    assert convert(rgb, MediaDesc(color_space="bt709", color_range="tv")) is rgb


@pytest.mark.parametrize("name", ["rgb24", "bgra", "nv12", "yuv422p10le", "gray16le"])
@pytest.mark.usefixtures("either_kernel")
def test_planes_may_have_any_strides(name, rng):
    frame = random_frame(name, (38, 70), rng)
    layouts = [
        np.asfortranarray,
        lambda plane: np.flip(np.flip(plane).copy()),
        lambda plane: plane.repeat(3, axis=1)[:, ::3],
        lambda plane: np.frombuffer(b"?" + plane.tobytes(), plane.dtype, offset=1).reshape(plane.shape),
    ]
    for layout, desc in itertools.product(layouts, [MediaDesc(pixel_format="rgba"), MediaDesc(31, 20, "p010le")]):
        strided = RawFrame.from_planes([layout(plane) for plane in frame.planes], frame.desc)
        assert all(map(np.array_equal, convert(strided, desc).planes, convert(frame, desc).planes))


def test_planes_are_shared_both_ways_and_keep_their_owner():
    luma, chroma = torch.full((4, 6), 235, dtype=torch.uint8), np.full((2, 6), 128, np.uint8)
    frame, owner = RawFrame.from_planes([luma, chroma], MediaDesc(pixel_format="nv12")), weakref.ref(chroma)
    assert torch.from_dlpack(frame.planes[0]).data_ptr() == luma.data_ptr()
    luma[0] = 16
    del luma, chroma
    gc.collect()
    [plane] = convert(frame, MediaDesc(pixel_format="rgb24")).planes
    assert owner() is not None and plane[0].max() == 0 and plane[1:].min() == 255
    del frame
    assert owner() is None and torch.from_dlpack(plane).data_ptr() == plane.ctypes.data


def test_out(rng):
    frame, desc = random_frame("rgb24", (6, 10), rng), MediaDesc(pixel_format="yuv420p", color_space="bt709")
    canvases = [np.full((8, width), 7, np.uint8) for width in (12, 9, 30)]
    out = RawFrame.from_planes([canvases[0][1:7, 1:11], canvases[1][2:5, 2:7], canvases[2][3:0:-1, :5]], desc)
    assert convert(frame, desc, out=out) is out and out.desc == convert(frame, desc).desc
    check_conversion(frame, out)
    for plane in out.planes:
        plane[...] = 7
    assert all((canvas == 7).all() for canvas in canvases)
    tensor = torch.zeros(6, 10, 3, dtype=torch.uint8)
    convert(frame, MediaDesc(), out=tensor)
    assert (tensor.numpy() == frame.planes[0]).all()
    for bad, message in [
        (random_frame("rgb24", (6, 11), rng), "the result is 10x6 rgb24"),
        (frame, "shares its memory"),
        (np.zeros((6, 20, 3), np.uint8)[:, ::2], "contiguous"),
        (np.frombuffer(bytes(180), np.uint8).reshape(6, 10, 3), "read-only"),
    ]:
        with pytest.raises(ValueError, match=message):
            convert(frame, MediaDesc(), out=bad)
    with pytest.raises(ValueError, match="contiguous"):
        convert(frame, desc, out=np.zeros((9, 12), np.uint8)[:, :10])


@pytest.mark.parametrize(
    ("name", "code"),
    [("nv12", cv2.COLOR_YUV2BGR_NV12), ("nv21", cv2.COLOR_YUV2BGR_NV21), ("yuv420p", cv2.COLOR_YUV2BGR_I420)],
)
def test_opencv_arrays_go_in_and_out(name, code):
    bgr = cv2.GaussianBlur(cv2.VideoCapture(str(BASE)).read()[1][:118], None, 4)
    yuv = convert(RawFrame.from_array(bgr, MediaDesc(pixel_format="bgr24")), MediaDesc(pixel_format=name))
    array = np.asarray(yuv)
    assert array.shape == (177, 160) and np.shares_memory(array, yuv.planes[-1])
    again = RawFrame.from_array(array, MediaDesc(pixel_format=name))
    ours = convert(again, MediaDesc(pixel_format="bgr24")).to_array()
    assert np.shares_memory(again.planes[-1], array) and cv2.absdiff(ours, cv2.cvtColor(array, code)).max() <= 1
    assert cv2.absdiff(array[:118], cv2.cvtColor(bgr, cv2.COLOR_BGR2YUV_I420)[:118]).max() <= 1


@pytest.mark.parametrize("name", FORMATS)
def test_pyav_frames_go_in_and_out_with_their_tags(name, rng):
    tags = {"color_space": "bt709", "color_range": "pc", "color_transfer": "pq", "color_primaries": "bt2020"}
    flat = RawFrame.from_array(np.tile(np.uint8([200, 40, 90]), (34, 50, 1)), MediaDesc(**tags))
    theirs = convert(flat, MediaDesc(pixel_format=name, **tags)).to_av()
    assert (theirs.format.name, theirs.colorspace, theirs.color_range, theirs.color_trc, theirs.color_primaries) == (
        name,
        1,
        2,
        16,
        9,
    )
    ours = convert(theirs, MediaDesc(pixel_format="rgb24")).to_array().astype(int)
    assert np.abs(ours - theirs.reformat(format="rgb24", src_colorspace="ITU709").to_ndarray()).max() <= 3
    assert "gray" in name or np.abs(ours - [200, 40, 90]).max() <= 1
    frame = random_frame(name, (33, 51), rng, **tags)
    theirs = frame.to_av()
    back = RawFrame.from_av(theirs)
    assert back.planes[0].ctypes.data == theirs.planes[0].buffer_ptr
    del theirs
    gc.collect()
    assert back.desc == frame.desc and all(map(np.array_equal, back.planes, frame.planes))


@pytest.mark.parametrize("name", ["yuyv422", "rgb565le", "gbrp", "yuva420p", "argb", "rgb48be", "yuv410p", "yuvj422p"])
def test_other_formats_are_read(name):
    import av  # which the GPU bundle does without

    rgb = cv2.GaussianBlur(vt.VideoDecoder(BASE, layout="NHWC")[0], None, 12)
    theirs = av.VideoFrame.from_ndarray(rgb, "rgb24").reformat(format=name)
    frame, rgb = RawFrame.from_av(theirs), theirs.reformat(format="rgb24", interpolation="POINT").to_ndarray()
    for twin in (frame, pickle.loads(pickle.dumps(frame)), RawFrame.from_av(frame.to_av())):
        result = convert(twin, MediaDesc(pixel_format="rgba")).to_array()
        assert np.abs(result[..., :3] - rgb.astype(int)).mean() < 1.5 and (result[..., 3] == 255).all()


@pytest.mark.parametrize("name", ["base.mp4", "hlg10.mp4", "odd.webm", "rot90.mp4", "bt709_pc.mp4"])
def test_a_raw_frame_is_the_decoders_planes(name):
    pictures, decoder = list(oracle.sequential_decode(odd(name))), vt.VideoDecoder(odd(name))
    frames = {index: decoder.get_raw_frame_at(index) for index in (40, 41, 3, -1)}
    shown, metadata = decoder.get_frame_at(3, tone_map=False).data, decoder.metadata.to_dict()
    assert decoder.stats.frames_converted == 1
    decoder.close()
    for index, frame in frames.items():
        assert all(map(np.array_equal, frame.planes, pictures[index].planes)) and not frame.planes[0].flags.writeable
    assert [getattr(frames[3].desc, field) for field in ("pixel_format", "color_range")] == [
        metadata["pixel_format"],
        metadata["color_range"],
    ]
    turned = convert(frames[3], MediaDesc(pixel_format="rgb24"), rotate=metadata["rotation"] or 0)
    assert (turned.to_array() == shown.transpose(1, 2, 0)).all()
    with pytest.raises(vt.DecodeError):
        vt.VideoDecoder(damaged("cut_tail.mp4")).get_raw_frame_at(50)


@pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")
def test_writing_to_a_raw_frame_through_torch_spoils_no_later_frame():
    decoder = vt.VideoDecoder(odd("one_gop.mp4"))
    for index in range(20):
        torch.from_numpy(decoder.get_raw_frame_at(index).planes[0]).zero_()
    assert oracle.levels_apart(decoder[20:21], oracle.clip_model(odd("one_gop.mp4"), [20])) <= 0.6


@pytest.mark.parametrize("codec", ["ffv1", "png"])
def test_depth_video_is_read_unscaled(codec, rng):
    depths = rng.integers(2**16, size=(3, 20, 30)).astype("<u2")
    depths.tofile("depths.raw")
    path = encode("depth.mkv", f"-c:v {codec}", "-f rawvideo -pix_fmt gray16le -s 30x20 -i depths.raw")
    frame = vt.VideoDecoder(path).get_raw_frame_at(2)
    assert (frame.planes[0] == depths[2]).all() and (
        convert(frame, MediaDesc(pixel_format="gray16le")).planes[0] == depths[2]
    ).all()


def test_threads_may_convert_at_once(rng):
    frames = [random_frame(name, (90, 160), rng) for name in YUV * 4]
    with ThreadPoolExecutor(4) as pool:
        for frame, result in zip(
            frames, pool.map(lambda frame: convert(frame, MediaDesc(50, 40, "bgra")), frames), strict=True
        ):
            check_conversion(frame, result)


def test_a_frame_shows_and_pickles(rng):
    frame = random_frame("p010le", (4, 6), rng, color_space="bt2020")
    twin = pickle.loads(pickle.dumps(frame))
    assert repr(twin) == "RawFrame(6x4 p010le, color_space='bt2020nc', device='cpu')"
    assert all(map(np.array_equal, codes_of(twin), codes_of(frame))) and twin._repr_png_().startswith(b"\x89PNG")


GRAY = np.zeros((4, 6), np.uint8)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: MediaDesc(pixel_format="rgb"), ValueError, "unknown pixel_format 'rgb'"),
        (lambda: MediaDesc(pixel_format="cuda"), ValueError, "pixel_format"),
        (lambda: MediaDesc(color_space="709"), ValueError, "color_space.*'bt709'"),
        (lambda: MediaDesc(width=0), ValueError, "width"),
        (lambda: MediaDesc(device="tpu"), ValueError, "device"),
        (lambda: RawFrame.from_planes([GRAY], MediaDesc()), ValueError, "pixel_format"),
        (lambda: RawFrame.from_planes([GRAY], MediaDesc(pixel_format="nv12")), ValueError, "2 planes, not 1"),
        (lambda: RawFrame.from_planes([GRAY] * 3, MediaDesc(pixel_format="yuv420p")), ValueError, r"plane 1.*\(2, 3\)"),
        (lambda: RawFrame.from_planes([GRAY], MediaDesc(7, 4, "gray")), ValueError, r"\(4, 7\)"),
        (lambda: RawFrame.from_planes([GRAY], MediaDesc(pixel_format="gray16le")), TypeError, "must have uint16"),
        (lambda: RawFrame.from_array(GRAY[:, :5], MediaDesc(pixel_format="nv12")), ValueError, "does not hold"),
        (lambda: RawFrame.from_array(GRAY, MediaDesc(pixel_format="rgb24")), ValueError, "shape"),
        (lambda: RawFrame.from_array(GRAY / 2), ValueError, "pixel_format"),
        (lambda: convert(GRAY, MediaDesc()), TypeError, "from_array"),
        (lambda: convert(RawFrame.from_array(GRAY), {"width": 3}), TypeError, "MediaDesc"),
        (lambda: convert(RawFrame.from_array(GRAY), MediaDesc(), rotate=45), ValueError, "90"),
        (lambda: convert(RawFrame.from_array(GRAY), MediaDesc(), interpolation="area"), ValueError, "interpolation"),
        (lambda: convert(RawFrame.from_array(GRAY), MediaDesc(height=2**20)), ValueError, "cannot be"),
        (lambda: convert(RawFrame.from_array(GRAY), MediaDesc(pixel_format="pal8")), ValueError, "not written"),
        (lambda: convert(RawFrame.from_array(GRAY), MediaDesc(None, None, "nv12", "ictcp")), ValueError, "ictcp"),
        (
            lambda: convert(
                RawFrame.from_array(GRAY, MediaDesc(color_transfer="pq")), MediaDesc(color_transfer="bt709")
            ),
            ValueError,
            "make a tensor",
        ),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()
