"""Pixels against the float64 model, on noise, which is the hardest picture to resize."""

import numpy as np
import oracle
import pytest
import torch
from oracle import Picture, levels_apart, model, resize
from videos import BASE, ffmpeg, odd, run_python, with_matrix

import vidtensor as vt

WIDTH, HEIGHT = 151, 77
MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def noise(depth, across=1, down=1, count=3, width=WIDTH, height=HEIGHT):
    rng = np.random.default_rng(depth)
    sizes = [(height, width), *[(-(-height // down), -(-width // across))] * (count - 1)]
    planes = [rng.integers(2**depth, size=size, dtype="u2" if depth > 8 else "u1") for size in sizes]
    for plane in planes:  # the extremes provoke overflow
        plane[: len(plane) // 2] = np.where(plane[: len(plane) // 2] % 2, 2**depth - 1, 0)
    return planes


def store(pixel_format, data, size=(HEIGHT, WIDTH), codec="rawvideo", name="picture.nut", tags=""):
    raw = b"".join(np.ascontiguousarray(part).tobytes() for part in data)
    ffmpeg(f"-f rawvideo -pix_fmt {pixel_format} -s {size[1]}x{size[0]} {tags} -i - -c:v {codec} {tags} {name}", raw)
    return name


def planar(*parts):
    return parts


def packed(order):
    return lambda *planes: [np.stack([planes[i] if i >= 0 else planes[0] // 3 for i in order], -1)]


# Each format's depth, subsampling, components, whether it is RGB, and how its planes lie in memory.
FORMATS = {
    "yuv420p": (8, 2, 2, 3, False, planar),
    "yuv422p": (8, 2, 1, 3, False, planar),
    "yuv440p": (8, 1, 2, 3, False, planar),
    "yuv444p": (8, 1, 1, 3, False, planar),
    "yuv411p": (8, 4, 1, 3, False, planar),
    "yuv410p": (8, 4, 4, 3, False, planar),
    "yuva420p": (8, 2, 2, 3, False, lambda y, u, v: [y, u, v, y // 2]),
    "yuv420p10le": (10, 2, 2, 3, False, planar),
    "yuv422p12le": (12, 2, 1, 3, False, planar),
    "yuv444p16le": (16, 1, 1, 3, False, planar),
    "yuv420p10be": (10, 2, 2, 3, False, lambda *planes: [plane.byteswap() for plane in planes]),
    "nv12": (8, 2, 2, 3, False, lambda y, u, v: [y, np.stack([u, v], -1)]),
    "nv21": (8, 2, 2, 3, False, lambda y, u, v: [y, np.stack([v, u], -1)]),
    "uyvy422": (
        8,
        2,
        1,
        3,
        False,
        lambda y, u, v: [np.stack([u, y[:, ::2], v, np.pad(y, ((0, 0), (0, 1)))[:, 1::2]], -1)],
    ),
    "gray": (8, 1, 1, 1, False, planar),
    "gray12le": (12, 1, 1, 1, False, planar),
    "gray16le": (16, 1, 1, 1, False, planar),
    "rgb24": (8, 1, 1, 3, True, packed([0, 1, 2])),
    "bgra": (8, 1, 1, 3, True, packed([2, 1, 0, -1])),
    "argb": (8, 1, 1, 3, True, packed([-1, 0, 1, 2])),
    "rgb48le": (16, 1, 1, 3, True, packed([0, 1, 2])),
    "gbrp10le": (10, 1, 1, 3, True, lambda r, g, b: [g, b, r]),
}

GEOMETRIES = {
    "whole": ([], lambda x: x),
    "odd crop": ([vt.Crop(3, 5, 61, 133)], lambda x: x[:, 3:64, 5:138]),
    "mirrored crop": (
        [vt.Crop(1, 0, 70, 148), vt.HorizontalFlip(), vt.VerticalFlip()],
        lambda x: x[:, 70:0:-1, 147::-1],
    ),
    "rotated": ([vt.Rotate(90)], lambda x: np.rot90(x, 1, (1, 2))),
    "down": ([vt.Crop(1, 3, 75, 140), vt.Resize((33, 47))], lambda x: resize(x[:, 1:76, 3:143], (33, 47))),
    "bicubic up": ([vt.Resize((100, 203), "bicubic")], lambda x: resize(x, (100, 203), "bicubic")),
    "bicubic rotated": (
        [vt.Rotate(270), vt.Resize((50, 35), "bicubic")],
        lambda x: resize(np.rot90(x, 3, (1, 2)), (50, 35), "bicubic"),
    ),
    "nearest": ([vt.Resize((30, 200), "nearest")], lambda x: resize(x, (30, 200), "nearest")),
    "tiny": ([vt.Resize((1, 2))], lambda x: resize(x, (1, 2))),
}


def picture_in(pixel_format):
    depth, across, down, count, is_rgb, lay_out = FORMATS[pixel_format]
    planes = noise(depth, across, down, count)
    return store(pixel_format, lay_out(*planes)), Picture(planes, depth, is_rgb, is_rgb or count == 1)


@pytest.mark.parametrize("pixel_format", FORMATS)
@pytest.mark.usefixtures("either_kernel")
def test_every_format_and_geometry(pixel_format):
    path, picture = picture_in(pixel_format)
    decoder = vt.VideoDecoder(path)
    assert decoder.metadata.pixel_format == pixel_format
    for name, (transforms, geometry) in GEOMETRIES.items():
        for color in ("rgb", "bgr", "gray"):
            expected = model(picture, geometry, color)
            frame = decoder.get_frame_at(0, transforms=transforms, color=color).data
            assert levels_apart(frame, expected) <= 0.6, (name, color)
            # Deep video keeps its depth: within a code of the source's, at 12 bits and resized within one and a half.
            for dtype in ("float32", "uint16"):
                frame = decoder.get_frame_at(0, transforms=transforms, color=color, dtype=dtype).data
                assert levels_apart(frame, expected) <= min(
                    0.1, (1.5 if picture.depth == 12 else 1) * 255 / 2**picture.depth
                ), (name, color, dtype)


@pytest.mark.parametrize("pixel_format", ["yuv420p", "yuv420p10le", "yuv444p"])
@pytest.mark.parametrize("color_range", ["tv", "pc"])
@pytest.mark.parametrize(
    ("space", "number"), [("bt709", 1), ("fcc", 4), ("smpte170m", 6), ("smpte240m", 7), ("bt2020nc", 9)]
)
@pytest.mark.usefixtures("either_kernel")
def test_matrices_and_ranges(space, number, color_range, pixel_format):
    depth, across, down, *_ = FORMATS[pixel_format]
    planes = noise(depth, across, down)
    path = store(
        pixel_format, planes, codec="ffv1", name="tagged.mkv", tags=f"-colorspace {space} -color_range {color_range}"
    )
    decoder = vt.VideoDecoder(path)
    assert (decoder.metadata.color_space, decoder.metadata.color_range, decoder.metadata.bit_depth) == (
        space,
        color_range,
        depth,
    )
    for transforms, geometry in GEOMETRIES.values():
        expected = model(Picture(planes, depth, False, color_range == "pc", number), geometry)
        assert levels_apart(decoder.get_frame_at(0, transforms=transforms).data, expected) <= 0.6


@pytest.mark.parametrize(("pixel_format", "dtype"), [("rgb24", "uint8"), ("rgb48le", "uint16"), ("gray16le", "uint16")])
@pytest.mark.usefixtures("either_kernel")
def test_full_range_codes_come_back_exactly(pixel_format, dtype):
    path, picture = picture_in(pixel_format)
    color = "rgb" if picture.is_rgb else "gray"
    assert (vt.VideoDecoder(path, dtype=dtype, color=color)[0] == np.stack(picture.planes)).all()


@pytest.mark.usefixtures("either_kernel")
def test_formats_that_go_through_swscale():
    rng = np.random.default_rng(0)
    red, green, blue = (rng.integers(2**bits, size=(HEIGHT, WIDTH), dtype="u2") for bits in (5, 6, 5))
    frame = vt.VideoDecoder(store("rgb565le", [red << 11 | green << 5 | blue]))[0]
    assert levels_apart(frame, np.stack([red / 31, green / 63, blue / 31])) <= 1
    bits = rng.integers(2, size=(HEIGHT, WIDTH), dtype="u1")
    assert (vt.VideoDecoder(store("monob", [np.packbits(bits, axis=1)]))[0] == 255 * bits).all()


@pytest.mark.parametrize("layout", ["NCHW", "NHWC", "CNHW"])
@pytest.mark.parametrize(("dtype", "precision"), [("float32", 0), ("float16", 2**-11), ("bfloat16", 2**-8)])
@pytest.mark.parametrize("name", ["whole", "down", "bicubic rotated"])
@pytest.mark.usefixtures("either_kernel")
def test_normalised_floats(name, dtype, precision, layout):
    transforms, geometry = GEOMETRIES[name]
    pictures = list(oracle.sequential_decode(BASE))
    expected = np.stack([(model(pictures[i], geometry) - MEAN[:, None, None]) / STD[:, None, None] for i in (7, 3, 7)])
    expected = expected.transpose({"NCHW": (0, 1, 2, 3), "NHWC": (0, 2, 3, 1), "CNHW": (1, 0, 2, 3)}[layout])
    options = {
        "transforms": [*transforms, vt.Normalize(MEAN, STD)],
        "dtype": dtype,
        "layout": layout,
        "output": "torch",
    }
    data = vt.VideoDecoder(BASE).get_frames_at([7, 3, 7], **options).data
    assert data.is_contiguous() and data.dtype == getattr(torch, dtype)
    np.testing.assert_allclose(data.double(), expected, rtol=precision, atol=0.1 / 255 / STD.min())


@pytest.mark.usefixtures("either_kernel")
def test_half_floats_are_float32_rounded_to_nearest():
    decoder = vt.VideoDecoder(BASE, transforms=[vt.Normalize(MEAN, STD)], dtype="float32", output="torch")
    for dtype in (torch.float16, torch.bfloat16):
        assert torch.equal(
            decoder.get_frame_at(0, dtype=dtype).data, decoder.get_frame_at(0, dtype="float32").data.to(dtype)
        )


@pytest.mark.usefixtures("either_kernel")
def test_a_very_large_ratio():
    planes = noise(8, 2, 2, width=4001, height=1203)
    decoder = vt.VideoDecoder(store("yuv420p", planes, (1203, 4001)), dtype="float32")
    for size in [(3, 5), (60, 90), (40, 200)]:
        frame = decoder.get_frame_at(0, transforms=[vt.Resize(size, "bicubic")]).data
        assert levels_apart(frame, model(Picture(planes), lambda x, size=size: resize(x, size, "bicubic"))) <= 0.2


def random_steps(rng, height, width):
    """Random transforms that fold, each with the function that it stands for."""
    may_resize = True
    for _ in range(rng.integers(1, 6)):
        kind = rng.integers(5)
        if kind == 0:
            h, w = int(rng.integers(1, height + 1)), int(rng.integers(1, width + 1))
            top, left = int(rng.integers(height - h + 1)), int(rng.integers(width - w + 1))
            yield (
                vt.Crop(top, left, h, w),
                lambda x, rows=slice(top, top + h), columns=slice(left, left + w): x[:, rows, columns],
            )
            height, width = h, w
        elif kind == 1:
            turns = int(rng.integers(-2, 4))
            yield vt.Rotate(90 * turns), lambda x, turns=turns: np.rot90(x, turns, (1, 2))
            height, width = (width, height) if turns % 2 else (height, width)
        elif kind == 2 or not may_resize:
            yield [(vt.HorizontalFlip(), lambda x: x[:, :, ::-1]), (vt.VerticalFlip(), lambda x: x[:, ::-1])][
                rng.integers(2)
            ]
        else:
            height, width = size = int(rng.integers(2, 200)), int(rng.integers(2, 200))
            mode, may_resize = str(rng.choice(["bilinear", "bicubic", "nearest"])), False
            yield vt.Resize(size, mode), lambda x, size=size, mode=mode: resize(x, size, mode)


@pytest.mark.parametrize("source", ["odd", "mirrored", "size change"])
@pytest.mark.usefixtures("either_kernel")
def test_random_transform_lists(source):
    path = {"odd": odd("odd.webm"), "size change": odd("res_change.ts")}.get(source) or with_matrix(
        BASE, "m.mp4", 0, -1, -1, 0
    )
    decoder, picture = vt.VideoDecoder(path), list(oracle.sequential_decode(path))[-1]
    size = decoder.metadata.height, decoder.metadata.width
    for seed in range(200):
        transforms, functions = zip(*random_steps(np.random.default_rng(seed), *size), strict=True)

        def geometry(image, functions=functions):
            for function in functions:
                image = function(image)
            return image

        frame = decoder.get_frame_at(-1, transforms=transforms).data
        assert levels_apart(frame, model(picture, geometry, first_size=size)) <= 0.6, transforms


@pytest.mark.usefixtures("either_kernel")
def test_flips_and_turns_move_pixels_without_changing_them():
    decoder = vt.VideoDecoder(odd("odd.webm"))
    for transforms, geometry in [GEOMETRIES[name] for name in ("odd crop", "mirrored crop", "rotated")]:
        assert (decoder.get_frame_at(9, transforms=transforms).data == geometry(decoder[9])).all()


def test_every_simd_level_gives_the_same_bytes():
    code = """
        import zlib
        decoder, total = vt.VideoDecoder(sys.argv[1]), 0
        for dtype in ("uint8", "float32", "float16"):
            for transforms in ([], [vt.Resize(50)], [vt.Rotate(90), vt.Resize(200, "bicubic")]):
                total = zlib.crc32(decoder.get_frames_at([3, 9], dtype=dtype, transforms=transforms).data, total)
        print(vt.simd_level(), total)
    """
    results = dict(
        run_python(code, odd("odd.webm"), VIDTENSOR_SIMD=cap).stdout.split()
        for cap in ("scalar", "neon", "avx2", "avx512")
    )
    assert {"scalar", vt.simd_level()} <= results.keys()
    assert len(set(results.values())) == 1
