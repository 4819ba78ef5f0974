"""The kernel on planes that lie on the GPU. The CPU's own pixel tests run on it too: see `either_kernel`."""

import itertools
import re
from dataclasses import replace

import numpy as np
import oracle
import pytest
import torch
from oracle import levels_apart, model
from raw_frames import FORMATS, check_conversion, picture_of, random_frame
from test_pixels import GEOMETRIES, HEIGHT, MEAN, STD, WIDTH

import gpu
import vidtensor as vt
from gpu import Foreign, read
from vidtensor import MediaDesc, RawFrame, convert

pytestmark = pytest.mark.usefixtures("driver")
CPU, CUDA = MediaDesc(device="cpu"), MediaDesc(device="cuda")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def on_gpu(frame, lay_out=lambda plane: plane, offset=0):
    planes = [Foreign(lay_out(plane), offset=offset) for plane in frame.planes]
    return RawFrame.from_planes(planes, replace(frame.desc, device=None))


@pytest.mark.plain_build
@pytest.mark.parametrize(("oldest", "newest"), [(90, 90), pytest.param(75, 120, marks=pytest.mark.costly)])
def test_it_compiles_for_every_gpu_without_spills(oldest, newest, tmp_path):
    known = [int(code[3:]) for code in gpu.run(gpu.nvcc(), "--list-gpu-code").split() if code[3:].isdigit()]
    wanted = [number for number in known if oldest <= number <= newest]
    assert gpu.HAS_HARDWARE or {75, 80, 90, 100, 120} <= set(known), "this needs the CUDA Toolkit 12.8 or later"
    codes = [f"-gencode=arch=compute_75,code=sm_{number}" for number in wanted]
    options = ["--fatbin", "-I.", "-Isrc", "-Werror", "all-warnings", "-Xptxas", "-v", "cuda/kernel.cu", "-o"]
    report = gpu.run(gpu.nvcc(), *codes, *options, tmp_path / "kernel")
    usage = re.findall(r"(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) bytes spill loads", report)
    assert usage == [("0", "0", "0")] * len(wanted)


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_and_geometry(name, rng):
    frame = random_frame(name, (HEIGHT, WIDTH), rng, color_space="bt709")
    frames = [on_gpu(frame), convert(frame, CUDA)]
    for (transforms, geometry), color in zip(GEOMETRIES.values(), itertools.cycle(["rgb", "bgr", "gray"])):
        expected = model(picture_of(frame), geometry, color)
        for dtype, tolerance in {"uint8": 0.51, "uint16": 0.01, "float32": 0.01}.items():
            result = vt.to_tensor(frames, transforms=transforms, color=color, dtype=dtype)
            assert result.device == "cuda:0"
            assert max(levels_apart(one, expected) for one in read(result)) <= tolerance, (transforms, dtype)


@pytest.mark.parametrize("name", ["rgb24", "bgra", "nv12", "yuv422p10le", "p010le"])
def test_any_strides_and_alignment_and_nothing_read_beyond_the_samples(name, rng):
    frame = random_frame(name, (38, 70), rng)
    layouts = [
        lambda plane: plane,
        np.asfortranarray,
        lambda plane: np.flip(np.flip(plane).copy()),
        lambda plane: np.flipud(np.flipud(plane).copy()),
        lambda plane: plane.repeat(3, axis=1)[:, ::3],
        lambda plane: np.concatenate([plane, plane], 1)[:, : plane.shape[1]],
        lambda plane: np.pad(plane, [(0, 0), (0, -plane.shape[1] % 8), (0, 0)][: plane.ndim])[:, : plane.shape[1]],
    ]
    for lay_out, offset, size in itertools.product(layouts, (0, 1, 2, 7), [(38, 70), (11, 13)]):
        result = vt.to_tensor(on_gpu(frame, lay_out, offset), transforms=[vt.Resize(size)], dtype="float32")
        expected = model(picture_of(frame), lambda image, size=size: oracle.resize(image, size))
        assert levels_apart(read(result)[0], expected) <= 0.01


@pytest.mark.parametrize("layout", ["NCHW", "NHWC", "CNHW"])
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_normalised_floats_of_frames_of_several_sizes_with_borders(dtype, layout, rng):
    frames = [random_frame("nv12", (90, 240), rng), random_frame("rgb24", (30, 10), rng)]
    transforms = [vt.Letterbox((45, 80), fill=114), vt.Normalize(MEAN, STD)]
    result = vt.to_tensor(frames, transforms=transforms, dtype=dtype, layout=layout, device="cuda")
    got = torch.from_dlpack(result.cpu()).double().numpy()
    got = got.transpose({"NCHW": (0, 1, 2, 3), "NHWC": (0, 3, 1, 2), "CNHW": (1, 0, 2, 3)}[layout])
    expected = np.full(got.shape, 114 / 255)
    expected[0, :, 7:37] = model(picture_of(frames[0]), lambda image: oracle.resize(image, (30, 80)))
    expected[1, :, :, 32:47] = model(picture_of(frames[1]), lambda image: oracle.resize(image, (45, 15)))
    precision = {"float32": 0, "float16": 2**-11, "bfloat16": 2**-8}[dtype]
    np.testing.assert_allclose(got, (expected - MEAN[:, None, None]) / STD[:, None, None], precision, 1e-4)


def test_a_crop_of_nothing_but_border(rng):
    transforms = [vt.Letterbox((40, 40), fill=9), vt.Crop(0, 0, 3, 40)]
    assert (read(vt.to_tensor(random_frame("nv12", (20, 80), rng), transforms=transforms, device="cuda")) == 9).all()


@pytest.mark.parametrize("transfer", ["smpte2084", "arib-std-b67"])
def test_tone_mapping(transfer, rng):
    frame = random_frame("p010le", (HEIGHT, WIDTH), rng, color_space="bt2020nc", color_transfer=transfer)
    for transforms, geometry in (GEOMETRIES["whole"], GEOMETRIES["down"]):
        result = vt.to_tensor(on_gpu(frame), transforms=transforms, tone_map=True, dtype="float32")
        assert levels_apart(read(result)[0], oracle.tone_mapped(model(picture_of(frame), geometry), transfer)) <= 0.5


@pytest.mark.parametrize("size", [(224, 224), (20, 24), (3, 2)])
def test_full_hd_at_ratios_that_take_each_size_of_tile(size, rng):
    frame = random_frame("nv12", (1080, 1920), rng)
    result = vt.to_tensor(frame, transforms=[vt.Resize(size)], dtype="float32", device="cuda")
    assert levels_apart(read(result)[0], model(picture_of(frame), lambda image: oracle.resize(image, size))) <= 0.02


@pytest.mark.parametrize("offset", [1, 2])
def test_out_need_not_be_aligned(offset, rng):
    frame, out = rng.integers(256, size=(9, 50, 3), dtype="u1"), Foreign(np.zeros((1, 9, 50, 3), "f4"), offset=offset)
    assert vt.to_tensor(frame, dtype="float32", layout="NHWC", out=out) is out
    np.testing.assert_allclose(out.read()[0], frame / 255, atol=1e-6)


@pytest.mark.parametrize("source", FORMATS)
def test_convert_on_the_gpu(source, rng):
    for target in FORMATS:
        frame = random_frame(source, rng.integers(1, 60, 2).tolist(), rng)
        how = {"rotate": 90 * int(rng.integers(4)), "interpolation": str(rng.choice(["bilinear", "bicubic"]))}
        result = convert(on_gpu(frame), MediaDesc(*rng.integers(1, 40, 2).tolist(), target, "bt709"), **how)
        assert result.desc.device == "cuda:0" and all(isinstance(plane, vt.Tensor) for plane in result.planes)
        check_conversion(frame, convert(result, CPU), **how)
