"""to_tensor, and tone mapping."""

import tracemalloc

import av
import numpy as np
import oracle
import pytest
import torch
from PIL import Image
from raw_frames import FORMATS, picture_of, random_frame
from videos import BASE, MORE_CLIPS, odd

import vidtensor as vt
from vidtensor._pictures.arrays import as_array
from vidtensor.data import FrameCache, ReadPlan

FRAMES = np.random.default_rng(0).integers(256, size=(3, 37, 150, 3), dtype=np.uint8)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC", "CNHW"])
@pytest.mark.parametrize("color", ["rgb", "bgr", "gray"])
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32", "float16", "bfloat16"])
def test_every_output(layout, color, dtype):
    got = vt.to_tensor(list(FRAMES), layout=layout, color=color, dtype=dtype, output="torch")
    assert got.is_contiguous() and got.dtype == getattr(torch, dtype)
    got = got.permute([layout.index(axis) for axis in "NCHW"]).double().numpy() / {"uint8": 255, "uint16": 65535}.get(
        dtype, 1
    )
    expected = {"rgb": FRAMES, "bgr": FRAMES[..., ::-1], "gray": FRAMES @ [[0.299], [0.587], [0.114]]}[color]
    tolerance = (
        0.51 if dtype == "bfloat16" or (dtype, color) == ("uint8", "gray") else 0.07 if dtype == "float16" else 0.003
    )
    assert oracle.levels_apart(got, expected.transpose(0, 3, 1, 2) / 255) <= tolerance


KINDS = {
    "one array": lambda: FRAMES,
    "a generator": lambda: iter(FRAMES),
    "read-only": lambda: [np.frombuffer(frame.tobytes(), np.uint8).reshape(frame.shape) for frame in FRAMES],
    "BGR, reversed": lambda: FRAMES[..., ::-1].copy()[..., ::-1],
    "flipped": lambda: FRAMES[::-1, ::-1, ::-1].copy()[::-1, ::-1, ::-1],
    "cropped": lambda: np.pad(FRAMES, ((0, 0), (1, 2), (3, 4), (0, 0)))[:, 1:-2, 3:-4],
    "every other": lambda: FRAMES.repeat(2, axis=2)[:, :, ::2],
    "Fortran": lambda: np.asfortranarray(FRAMES),
    "RGBA": lambda: np.pad(FRAMES, ((0, 0), (0, 0), (0, 0), (0, 1))),
    "of ARGB": lambda: np.pad(FRAMES, ((0, 0), (0, 0), (0, 0), (1, 0)))[..., 1:],
    "torch": lambda: torch.from_numpy(FRAMES),
    "torch, permuted": lambda: list(torch.from_numpy(FRAMES.transpose(0, 3, 1, 2).copy()).permute(0, 2, 3, 1)),
    "PIL": lambda: [Image.fromarray(frame) for frame in FRAMES],
    "PIL, mapped": lambda: [Image.fromarray(np.pad(frame, ((0, 0), (0, 0), (0, 1)))) for frame in FRAMES],
    "mixed": lambda: [FRAMES[0], vt.RawFrame.from_array(FRAMES[1]), av.VideoFrame.from_ndarray(FRAMES[2], "rgb24")],
}
GEOMETRIES = {
    "plain": ([], lambda image: image),
    "cropped": ([vt.Crop(1, 3, 30, 131)], lambda image: image[..., 1:31, 3:134]),
    "turned": ([vt.Rotate(90), vt.HorizontalFlip()], lambda image: np.rot90(image, 1, (-2, -1))[..., ::-1]),
    "resized": ([vt.Resize((50, 33), "bicubic")], lambda image: oracle.resize(image, (50, 33), "bicubic")),
    "padded": ([vt.CenterCrop((41, 152))], lambda image: np.pad(image, ((0, 0), (2, 2), (1, 1)))),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_input(kind):
    for name, (transforms, geometry) in GEOMETRIES.items():
        expected = np.stack([geometry(frame.transpose(2, 0, 1) / 255) for frame in FRAMES]).clip(0, 1)
        for dtype, layout in [("uint8", "NCHW"), ("uint8", "NHWC"), ("float32", "NCHW")]:
            got = vt.to_tensor(KINDS[kind](), transforms=transforms, dtype=dtype, layout=layout)
            got = got.transpose([layout.index(axis) for axis in "NCHW"])
            assert oracle.levels_apart(got, expected) <= (0.6 if name == "resized" else 1e-4), name


def test_grey_frames_and_lone_ones():
    grey = FRAMES[0, :, :, 0]
    for frames in ([grey], grey[..., None], Image.fromarray(grey).copy(), [Image.fromarray(grey).convert("P")]):
        assert (vt.to_tensor(frames) == np.broadcast_to(grey, (1, 3, 37, 150))).all()


@pytest.mark.parametrize("name", FORMATS)
def test_raw_frames_of_every_format(name):
    frame = random_frame(name, (37, 71), np.random.default_rng(0), color_space="bt709")
    got = vt.to_tensor([frame], transforms=[vt.Resize((20, 90)), vt.Normalize(0.25, 0.5)], dtype="float32")
    expected = oracle.model(picture_of(frame), lambda image: oracle.resize(image, (20, 90)))
    assert oracle.levels_apart(got[0] * 0.5 + 0.25, expected) <= 0.1


def test_inputs_are_not_copied():
    image = Image.new("RGB", (600, 500))
    view = as_array(image, "")
    assert view.ctypes.data == as_array(image, "").ctypes.data and view.strides == (2400, 4, 1)
    large = np.zeros((2, 1000, 1200, 3), np.uint8)
    out, tensor = np.empty((3, 3, 500, 600), np.uint8), torch.from_numpy(large[1, ::2, ::2])
    tracemalloc.start()
    assert vt.to_tensor([large[0, ::-2, ::2], image, tensor], out=out) is out
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000 and not out.any()


@pytest.mark.parametrize("layout", ["NCHW", "CNHW"])
def test_frames_of_differing_sizes_are_resized(layout):
    frames = [FRAMES[0], FRAMES[1, :20, :9], FRAMES[2]]
    got = vt.to_tensor(frames, transforms=[vt.Resize((16, 24))], layout=layout)
    expected = np.stack(
        [oracle.resize(frame.transpose(2, 0, 1) / 255, (16, 24)) for frame in frames], layout.index("N")
    )
    assert oracle.levels_apart(got, expected) <= 0.6
    boxed = vt.to_tensor([FRAMES[0, :, :37], FRAMES[0, :9, :37]], transforms=[vt.Letterbox(37, fill=114)])
    assert (boxed[1, :, :14] == 114).all() and (boxed[1, :, 14:23] == boxed[0, :, :9]).all()


def test_random_transforms_are_drawn_once_per_call():
    ramps = [np.linspace(0, 255, width).astype(np.uint8)[None, :, None].repeat(8, 0) for width in (16, 32, 48)]
    flips = set()
    for seed in range(12):
        got = vt.to_tensor(ramps, transforms=[vt.Resize((4, 4)), vt.RandomHorizontalFlip()], seed=seed)
        flips.add(tuple(got[:, 0, 0, 0] > got[:, 0, 0, -1]))
    assert flips == {(True,) * 3, (False,) * 3}


@pytest.mark.parametrize(
    ("frames", "options", "error", "message"),
    [
        ([], {}, ValueError, "empty"),
        (FRAMES[:0], {}, ValueError, "empty"),
        ([*FRAMES, FRAMES[0, 1:]], {}, ValueError, r"frame 3 and frame 0 have different sizes, \(36, 150\)"),
        ([FRAMES[0], FRAMES[0, 9:]], {"transforms": [vt.Resize(9)]}, ValueError, "frame 1 and frame 0 become"),
        ([FRAMES[0], FRAMES[0, 30:]], {"transforms": [vt.RandomCrop(9)]}, ValueError, "frame 1: RandomCrop"),
        ([FRAMES[0], FRAMES[1] / 255], {}, TypeError, "frame 1 has dtype float64, but must have uint8"),
        (FRAMES.astype(np.int8), {}, ValueError, "frame 0 has dtype int8"),
        ([FRAMES[0], torch.zeros(37, 150, 3, dtype=torch.int32)], {}, TypeError, "frame 1 has dtype torch.int32"),
        ([Image.new("F", (4, 4))], {}, TypeError, "frame 0 has dtype float32"),
        (FRAMES.transpose(0, 3, 1, 2), {}, ValueError, "frame 0 has shape.*channels-first"),
        ([FRAMES[0], FRAMES[0, :0]], {}, ValueError, "frame 1 has shape"),
        ([FRAMES[0], None], {}, TypeError, "frame 1 must be an array"),
        ("talk.mp4", {}, TypeError, "sequence of frames"),
        (FRAMES, {"out": np.empty((3, 3, 37, 151), np.uint8)}, ValueError, "out has shape"),
        (FRAMES, {"out": FRAMES.reshape(3, 3, 37, 150)}, ValueError, "shares its memory with frame 0"),
        (FRAMES, {"tone_map": "yes"}, TypeError, "tone_map"),
    ],
)
def test_bad_input(frames, options, error, message):
    with pytest.raises(error, match=message):
        vt.to_tensor(frames, **options)


# ---- Tone mapping ----


@pytest.mark.parametrize("transfer", ["smpte2084", "arib-std-b67"])
@pytest.mark.parametrize("primaries", ["bt2020", "smpte432", "bt709"])
def test_tone_mapping_over_every_kind_of_colour(transfer, primaries):
    tags = {"color_space": "bt2020nc", "color_transfer": transfer, "color_primaries": primaries}
    frame = random_frame("yuv420p10le", (120, 1100), np.random.default_rng(0), **tags)
    expected = oracle.tone_mapped(oracle.model(picture_of(frame)), transfer, primaries)
    assert oracle.levels_apart(vt.to_tensor([frame], tone_map=True, dtype="float32")[0], expected) <= 0.5
    assert oracle.levels_apart(vt.to_tensor([frame], tone_map=True, color="bgr")[0], expected[::-1]) <= 1
    luma = np.tensordot([[0.2126, 0.7152, 0.0722]], expected, 1)
    assert oracle.levels_apart(vt.to_tensor([frame], tone_map=True, color="gray")[0], luma) <= 1


@pytest.mark.parametrize(
    ("transfer", "signals", "levels"),
    [("pq", [0, 0.38, 0.58, 0.828, 1], [0, 73, 146, 255, 255]), ("hlg", [0, 0.38, 0.75, 1], [0, 86, 175, 255])],
)
def test_the_reference_levels_of_bt_2408(transfer, signals, levels):
    """Black, an 18% grey card, reference white and the peak that is assumed, as BT.2446's method A gives them."""
    grey = np.rint(np.array([signals]) * 65535).astype(np.uint16)
    frame = vt.RawFrame.from_array(grey, vt.MediaDesc(color_transfer=transfer))
    assert np.abs(vt.to_tensor([frame], tone_map=True)[0, :, 0] - np.array(levels)).max() <= 1


HDR = [
    odd("hlg10.mp4"),
    *(MORE_CLIPS / "real" / name for name in ("hdr10-av1.mp4", "sample_with_colr_mdcv_and_clli.mp4") if MORE_CLIPS),
]


@pytest.mark.parametrize("path", HDR, ids=lambda path: path.name)
def test_a_decoder_maps_tones_after_the_resize(path):
    decoder = vt.VideoDecoder(path, transforms=[vt.Resize((45, 80)), vt.Rotate(90)])
    plain = oracle.model(
        next(oracle.sequential_decode(path)), lambda image: np.rot90(oracle.resize(image, (45, 80)), 1, (1, 2))
    )
    assert oracle.levels_apart(decoder.get_frame_at(0, tone_map=False).data, plain) <= 0.6
    peak = 1000 if "mdcv" in path.name else 2000
    assert (
        oracle.levels_apart(
            decoder[0], oracle.tone_mapped(plain, decoder.metadata.color_transfer_characteristic, peak=peak)
        )
        <= 2
    )
    boxed = decoder.get_frame_at(0, transforms=[vt.Letterbox((300, 20), fill=114)]).data
    assert (boxed[:, 0] == 114).all()


def test_tone_mapping_leaves_sdr_alone():
    assert (vt.VideoDecoder(BASE, tone_map=True)[:9] == vt.VideoDecoder(BASE)[:9]).all()
    assert (vt.to_tensor(FRAMES, tone_map=True) == vt.to_tensor(FRAMES)).all()


@pytest.mark.parametrize(("format", "size", "levels"), [("lossless", None, 0), ("lossless", 60, 0.1), ("jpeg", 60, 4)])
def test_a_frame_cache_keeps_hdr(format, size, levels):
    plan, options = ReadPlan(HDR[:1], [0], [7]), {"transforms": [vt.Resize(size or 120)]}
    [cached] = plan.iterate(cache=FrameCache.build(HDR[:1], "cache", format=format, size=size), **options)
    [direct], [unmapped] = plan.iterate(**options), plan.iterate(**options | {"tone_map": False})
    assert (
        np.abs(cached.data - direct.data.astype(int)).mean()
        <= levels
        < np.abs(unmapped.data - direct.data.astype(int)).mean()
    )
