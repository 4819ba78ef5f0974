"""Frames that are already in memory: to_tensor against a copy and NumPy, and convert against swscale and OpenCV."""

import ctypes
import statistics
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from clips import Clips
from numpy.typing import NDArray
from timing import Call, interleave

import vidtensor as vt

Array = NDArray[np.generic]
OpenCvCall = Callable[[Array, Array], object]

# Each is a number of frames, a height, a width and a dtype.
TENSORS = [
    (8, 480, 640, "float32"),
    (8, 480, 640, "uint8"),
    (32, 224, 224, "float32"),
    (32, 224, 224, "uint8"),
    (32, 480, 640, "uint8"),
    (30, 720, 1280, "float32"),
]
SIZES = [(32, 224, 224), (8, 480, 640), (16, 720, 1280)]
DTYPES = ["uint8", "uint16", "float16", "bfloat16", "float32"]
PEAK_MEMORY = """
import re, sys, numpy as np, vidtensor as vt
peak = lambda: int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1]) * 1024
count, height, width = map(int, sys.argv[1:4])
frames = [np.full((height, width, 3), 7, np.uint8) for _ in range(count)]
vt.to_tensor([frames[0][:2]], dtype=sys.argv[4])
before = peak()
result = vt.to_tensor(frames, dtype=sys.argv[4])
print((peak() - before) / result.nbytes)
"""


def one_pass_in_numpy(frames: list[Array], dtype: str) -> Array:
    result = np.empty((len(frames), 3, *frames[0].shape[:2]), dtype)
    for slot, frame in zip(result, frames, strict=True):
        if dtype == "uint8":
            slot[...] = frame.transpose(2, 0, 1)
        else:
            np.multiply(frame.transpose(2, 0, 1), np.float32(1 / 255), out=slot)
    return result


def measure_tensors(rounds: int) -> list[list[str]]:
    rows = [["case", "copy", "out= / copy", "NumPy / allocating", "peak memory / result", "million values a second"]]
    rng, gains = np.random.default_rng(0), []
    for count, height, width, dtype in TENSORS:
        frames = [rng.integers(256, size=(height, width, 3), dtype=np.uint8) for _ in range(count)]
        expected = one_pass_in_numpy(frames, dtype)
        outs = [expected.copy() for _ in range(2)]
        np.testing.assert_allclose(vt.to_tensor(frames, dtype=dtype), expected, rtol=1e-6)
        copy, into = interleave(
            [partial(np.copyto, outs[0], expected), partial(vt.to_tensor, frames, dtype=dtype, out=outs[1])], 4 * rounds
        )
        numpy, allocating = interleave(
            [partial(one_pass_in_numpy, frames, dtype), partial(vt.to_tensor, frames, dtype=dtype)], rounds
        )
        command = [sys.executable, "-P", "-c", PEAK_MEMORY, *map(str, (count, height, width, dtype))]
        memory = float(subprocess.run(command, capture_output=True, check=True).stdout)
        gains.append(numpy / allocating)
        figures = [f"{copy:.2f} ms", f"{into / copy:.2f}", f"{gains[-1]:.1f}", f"{memory:.3f}"]
        rows.append([f"{count} of {width}x{height}, {dtype}", *figures, f"{expected.size / allocating / 1000:,.0f}"])
    return [*rows, ["geometric mean", "", "", f"{statistics.geometric_mean(gains):.1f}", "", ""]]


def measure_layouts(rounds: int) -> list[list[str]]:
    """Returns the time of `to_tensor` with `out=`, as a multiple of a copy of its result, for every output."""
    rows, rng = [["frames", "layout", *DTYPES]], np.random.default_rng(0)
    for count, height, width in SIZES:
        frames = [rng.integers(256, size=(height, width, 3), dtype=np.uint8) for _ in range(count)]
        for layout in ("NCHW", "NHWC", "CNHW"):
            rows.append([f"{count} of {width}x{height}", layout])
            for dtype in DTYPES:
                write = partial(vt.to_tensor, frames, dtype=dtype, layout=layout)
                source, target = (np.ones(write(output="torch").nbytes, np.uint8) for _ in range(2))
                calls = [partial(np.copyto, target, source), partial(write, out=write())]
                copy, into = interleave(calls, 4 * rounds)
                rows[-1].append(f"{into / copy:.2f}")
    return rows


def cv_colour(code: int) -> OpenCvCall:
    return lambda array, out: cv2.cvtColor(array, code, out)


def cv_resize(array: Array, out: Array) -> object:
    return cv2.resize(array, out.shape[1::-1], out, interpolation=cv2.INTER_AREA)


# Each has two pixel formats, the new size if there is one, and OpenCV's call if it has one. "709" marks BT.709.
PAIRS: list[tuple[str, str, tuple[int, ...], OpenCvCall | None]] = [
    ("yuv420p", "rgb24", (), cv_colour(cv2.COLOR_YUV2RGB_I420)),
    ("yuv420p", "bgra", (), cv_colour(cv2.COLOR_YUV2BGRA_I420)),
    ("nv12", "bgr24", (), cv_colour(cv2.COLOR_YUV2BGR_NV12)),
    ("p010le", "rgb24", (), None),
    ("rgb24", "yuv420p", (), cv_colour(cv2.COLOR_RGB2YUV_I420)),
    ("bgr24", "nv12", (), None),
    ("bgra", "yuv420p", (), cv_colour(cv2.COLOR_BGRA2YUV_I420)),
    ("rgb24", "yuv444p", (), None),
    ("bgr24", "rgb24", (), cv_colour(cv2.COLOR_BGR2RGB)),
    ("rgba", "bgra", (), cv_colour(cv2.COLOR_RGBA2BGRA)),
    ("bgra", "rgb24", (), cv_colour(cv2.COLOR_BGRA2RGB)),
    ("bgr24", "gray", (), cv_colour(cv2.COLOR_BGR2GRAY)),
    ("nv12", "yuv420p", (), None),
    ("yuv420p", "nv12", (), None),
    ("yuv420p10le", "p010le", (), None),
    ("yuv420p10le", "yuv420p", (), None),
    ("yuv422p", "yuv420p", (), None),
    ("yuv420p", "yuv444p", (), None),
    ("yuv420p 709", "yuv420p", (), None),
    ("yuv420p", "yuv420p", (1280, 720), None),
    ("nv12", "rgb24", (640, 360), None),
    ("rgb24", "rgb24", (640, 360), cv_resize),
    ("yuv420p", "rgb24", (2560, 1440), None),
    ("yuv420p", "yuv420p", (3840, 2160), None),
]


def pointers_and_strides(frame: vt.RawFrame) -> tuple[object, object]:
    pointers = (ctypes.c_void_p * 4)(*(plane.ctypes.data for plane in frame.planes))
    return pointers, (ctypes.c_int * 4)(*(plane.strides[0] for plane in frame.planes))


def swscale(source: vt.RawFrame, out: vt.RawFrame) -> Call:
    library = ctypes.CDLL(str(Path(__file__).parents[1] / "build" / "swscale.so"))
    library.scaler_new.restype = ctypes.c_void_p
    formats = [(d.pixel_format.encode(), d.width, d.height, d.color_space == "bt709") for d in (source.desc, out.desc)]
    scaler = ctypes.c_void_p(library.scaler_new(*formats[0], *formats[1]))
    return partial(
        library.scaler_run, scaler, *pointers_and_strides(source), source.desc.height, *pointers_and_strides(out)
    )


def with_room_after(frame: vt.RawFrame) -> vt.RawFrame:
    """swscale reads and writes a little beyond a picture."""
    array = frame.to_array()
    return vt.RawFrame.from_array(np.concatenate([array, array[:2]])[:-2], frame.desc)


def measure_pairs(clips: Clips, rounds: int) -> list[list[str]]:
    cv2.setNumThreads(1)
    picture = vt.RawFrame.from_array(vt.VideoDecoder(clips["bunny_1080p.mp4"], layout="NHWC")[0])
    rows = [["from 1920x1080", "vidtensor", "swscale / vidtensor", "OpenCV / vidtensor"]]
    for before, after, size, opencv in PAIRS:
        desc = vt.MediaDesc(pixel_format=before.split()[0], color_space="bt709" if before.endswith("709") else None)
        source = with_room_after(vt.convert(picture, desc))
        desc = vt.MediaDesc(*size, pixel_format=after, color_space="bt601")
        outs = [with_room_after(vt.convert(source, desc)) for _ in range(3)]
        for out in outs:
            out.to_array()[...] = 0
        calls = [partial(vt.convert, source, desc, out=outs[0]), swscale(source, outs[1])]
        if opencv:
            calls.append(partial(opencv, source.to_array(), outs[2].to_array()))
        ours, *theirs = interleave(calls, 4 * rounds)
        pictures = [vt.to_tensor(out).astype(int) for out in outs[: len(calls)]]
        if max(np.abs(other - pictures[0]).mean() for other in pictures) > 3:
            raise SystemExit(f"{before} to {after}: the results differ")
        label = f"{before} to {after}" + (", {}x{}".format(*size) if size else "")
        rows.append([label, f"{ours:.2f} ms", f"{theirs[0] / ours:.2f}", f"{theirs[1] / ours:.2f}" if opencv else "-"])
    return rows
