"""Frames in memory for the tests: making them from codes, reading them back, and what a conversion must give."""

import re

import numpy as np
import oracle

import vidtensor as vt

RGB = ["rgb24", "bgr24", "rgba", "bgra", "rgb48le"]
YUV = ["nv12", "nv21", "p010le", *(f"yuv{chroma}p{depth}" for chroma in (420, 422, 444) for depth in ("", "10le"))]
FORMATS = [*RGB, "gray", "gray16le", *YUV]
MATRICES = {None: 2, "gbr": 0, "bt470bg": 5, "smpte170m": 6, "bt709": 1, "bt2020nc": 9, "ycgco": 8}


def depth_of(name):
    return 10 if "10" in name else 16 if re.search("16|48", name) else 8


def subsampling_of(name):
    return (1, 1) if name not in YUV or "444" in name else (1, 2) if "422" in name else (2, 2)


def random_frame(name, size, rng, **tags):
    """Noise over every code, which no filter or edge can hide in."""
    steps, count = subsampling_of(name), 1 if "gray" in name else 4 if name in ("rgba", "bgra") else 3
    shapes = [size] + [[-(-side // step) for side, step in zip(size, steps, strict=True)]] * (count - 1)
    depth = depth_of(name)
    codes = [rng.integers(2**depth, size=shape).astype("u1" if depth == 8 else "u2") for shape in shapes]
    if name in RGB:
        planes = [np.dstack([codes[i] for i in ([2, 1, 0, 3] if name[0] == "b" else range(4))[:count]])]
    elif name in YUV[:3]:
        planes = [codes[0], np.dstack(codes[:0:-1] if name == "nv21" else codes[1:])]
    else:
        planes = codes
    planes = [plane << 6 for plane in planes] if name == "p010le" else planes
    return vt.RawFrame.from_planes(planes, vt.MediaDesc(pixel_format=name, **tags))


def codes_of(frame):
    """Y, U, V, or R, G, B and perhaps alpha."""
    name, planes = frame.desc.pixel_format, [np.asarray(plane) for plane in frame.planes]
    if name == "p010le":
        assert not any((plane & 63).any() for plane in planes)
        planes = [plane >> 6 for plane in planes]
    codes = [channel for plane in planes for channel in np.atleast_3d(plane).transpose(2, 0, 1)]
    order = [2, 1, 0, 3] if name[0] == "b" else [0, 2, 1] if name == "nv21" else range(4)
    return [codes[i] for i in order[: len(codes)]]


def is_full(desc):
    return (
        desc.pixel_format in RGB or desc.color_range == "pc" or (not desc.color_range and "gray" in desc.pixel_format)
    )


def picture_of(frame):
    desc = frame.desc
    name = desc.pixel_format
    return oracle.Picture(codes_of(frame)[:3], depth_of(name), name in RGB, is_full(desc), MATRICES[desc.color_space])


def _averaged(plane, steps):
    for axis, step in enumerate(steps):
        starts = np.arange(0, plane.shape[axis], step)
        plane = np.add.reduceat(plane, starts, axis) / np.expand_dims(
            np.diff(starts, append=plane.shape[axis]), 1 - axis
        )
    return plane


def expected_codes(frame, desc, interpolation="bilinear", rotate=0):
    def geometry(image):
        return oracle.resize(np.rot90(image, rotate // 90, (1, 2)), (desc.height, desc.width), interpolation)

    name, depth = desc.pixel_format, depth_of(desc.pixel_format)
    red, green, blue = oracle.model(picture_of(frame), geometry, clip=False)
    top, level = 2**depth - 1, 2 ** (depth - 8)
    if name in RGB:
        alpha = [geometry(plane[None].astype(float))[0] for plane in codes_of(frame)[3:]] or [np.full(red.shape, 255)]
        codes = [red * top, green * top, blue * top, *alpha * (name in ("rgba", "bgra"))]
    else:
        kr, kb = oracle.LUMA_WEIGHTS.get(MATRICES[desc.color_space], (0.299, 0.114))
        luma = kr * red + (1 - kr - kb) * green + kb * blue
        chroma = [] if "gray" in name else [(blue - luma) / (2 - 2 * kb), (red - luma) / (2 - 2 * kr)]
        codes = [luma * top if is_full(desc) else (16 + 219 * luma) * level]
        codes += [
            128 * level + (top if is_full(desc) else 224 * level) * _averaged(c, subsampling_of(name)) for c in chroma
        ]
    return [plane.clip(0, top) for plane in codes]


def check_conversion(frame, result, **how):
    """To 0.6 of a code, and at 16 bits to a tenth of an 8-bit level."""
    tolerance = {8: 0.6, 10: 0.8, 16: 25}[depth_of(result.desc.pixel_format)]
    for got, expected in zip(codes_of(result), expected_codes(frame, result.desc, **how), strict=True):
        assert got.shape == expected.shape and np.abs(got - expected).max() <= tolerance, (frame, result, how)
