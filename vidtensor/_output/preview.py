"""Results as pictures, for people: a PNG contact sheet with a row for each clip."""

import math
import struct
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vidtensor._memory import gpu
from vidtensor.tensor import memory_of

_GAP = 2


def _png(picture: NDArray[np.uint8]) -> bytes:
    height, width, _ = picture.shape
    rows = np.pad(picture.reshape(height, -1), ((0, 0), (1, 0)))  # each row begins with its filter type, 0
    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    chunks = (b"IHDR" + header, b"IDAT" + zlib.compress(rows.tobytes()), b"IEND")
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def _levels(pixels: NDArray[Any], dtype: str) -> NDArray[np.uint8]:
    """Normalised values are stretched to fill the 8-bit range."""
    if dtype.startswith("uint"):
        return np.asarray(pixels >> (8 * pixels.itemsize - 8), np.uint8)
    values = (pixels.astype(np.uint32) << 16).view(np.float32) if dtype == "bfloat16" else pixels.astype(np.float32)
    low, high = min(values.min(), 0), max(values.max(), 1)
    return np.asarray(np.rint((values - low) * (255 / (high - low))), np.uint8)


def contact_sheet(data: object, layout: str, color: str, most: tuple[int, int] | None = None) -> bytes | None:
    """With `most`, only so many clips and frames are shown, at a size that suits a notebook."""
    memory, dtype = memory_of(data)
    if memory is None or memory.size == 0:
        return None
    array = gpu.moved(memory, None)
    if layout != "NHWC":
        array = np.moveaxis(array, -4 if layout == "CNHW" and array.ndim > 3 else -3, -1)
    clips = array.reshape((1,) * (5 - array.ndim) + array.shape)
    if most:
        clips = clips[: most[0], :: math.ceil(clips.shape[1] / most[1])]
        step = math.ceil(clips.shape[1] * clips.shape[3] / 1600)
        clips = clips[:, :, ::step, ::step]
    tiles = _levels(clips[..., ::-1] if color == "bgr" else clips, dtype)
    tiles = np.broadcast_to(tiles, (*tiles.shape[:4], 3))
    tiles = np.pad(tiles, ((0, 0), (0, 0), (0, _GAP), (0, _GAP), (0, 0)), constant_values=255)
    rows, columns, height, width, _ = tiles.shape
    return _png(tiles.transpose(0, 2, 1, 3, 4).reshape(rows * height, columns * width, 3)[:-_GAP, :-_GAP])
