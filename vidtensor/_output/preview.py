"""Results as pictures, for people: a PNG contact sheet with a row for each clip, or a video with a tile for each."""

import base64
import io
import math
import struct
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vidtensor._memory import gpu
from vidtensor._writing import Destination, Encoder, VideoSettings, channels_last, frames_of_array
from vidtensor.tensor import memory_of

_GAP = 2
_LEAST_SIDE = 16  # OpenH264 takes no less
_SLOWEST_FPS, _FASTEST_FPS = 1, 60
_PLAYED_CLIPS, _PLAYED_FRAMES, _PLAYED_COLUMNS, _PLAYED_WIDTH = 8, 300, 4, 960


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


def _clips(data: object, layout: str, color: str) -> tuple[NDArray[Any], str] | None:
    """Returns [clips, frames, height, width, channels] in the order of RGB, and its dtype."""
    memory, dtype = memory_of(data)
    if memory is None or memory.size == 0:
        return None
    array = channels_last(gpu.moved(memory, None), layout)
    clips = array.reshape((1,) * (5 - array.ndim) + array.shape)
    return clips[..., ::-1] if color == "bgr" else clips, dtype


def _tiled(tiles: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Joins [..., rows, columns, height, width, channels] into pictures of RGB."""
    tiles = np.broadcast_to(tiles, (*tiles.shape[:-1], 3))
    tiles = np.pad(tiles, [(0, 0)] * (tiles.ndim - 3) + [(0, _GAP), (0, _GAP), (0, 0)], constant_values=255)
    *leading, rows, columns, height, width, _ = tiles.shape
    return tiles.swapaxes(-4, -3).reshape(*leading, rows * height, columns * width, 3)[..., :-_GAP, :-_GAP, :]


def contact_sheet(data: object, layout: str, color: str, most: tuple[int, int] | None = None) -> bytes | None:
    """With `most`, only so many clips and frames are shown, at a size that suits a notebook."""
    if (found := _clips(data, layout, color)) is None:
        return None
    clips, dtype = found
    if most:
        clips = clips[: most[0], :: math.ceil(clips.shape[1] / most[1])]
        step = math.ceil(clips.shape[1] * clips.shape[3] / 1600)
        clips = clips[:, :, ::step, ::step]
    return _png(_tiled(_levels(clips, dtype)))


def playing_rate(pts_seconds: NDArray[np.float64], duration_seconds: NDArray[np.float64]) -> float:
    """Returns the rate at which frames take as long as they did in their video, if that is fit to watch."""
    steps = np.diff(pts_seconds)
    steps = steps[steps > 0]
    seconds = max(float(steps.mean() if steps.size else duration_seconds.max()), 1 / _FASTEST_FPS)
    return max(1 / seconds, _SLOWEST_FPS)


def encodable(frames: NDArray[Any]) -> NDArray[Any]:
    """Repeats the last row or column of [..., height, width, channels] until every encoder takes the size."""
    extra = [(0, max(side + side % 2, _LEAST_SIDE) - side) for side in frames.shape[-3:-1]]
    return np.pad(frames, [(0, 0)] * (frames.ndim - 3) + extra + [(0, 0)], mode="edge")


def player(data: object, layout: str, color: str, fps: float) -> str | None:
    """Returns HTML that plays the first clips side by side, at a size that suits a notebook."""
    if (found := _clips(data, layout, color)) is None:
        return None
    clips, dtype = found[0][:_PLAYED_CLIPS], found[1]
    columns = min(len(clips), _PLAYED_COLUMNS)
    skip = math.ceil(clips.shape[1] / _PLAYED_FRAMES)
    step = math.ceil(max(columns * clips.shape[3], clips.shape[2]) / _PLAYED_WIDTH)
    tiles = _levels(clips[:, ::skip, ::step, ::step], dtype).swapaxes(0, 1)
    tiles = np.pad(tiles, [(0, 0), (0, -len(clips) % columns), (0, 0), (0, 0), (0, 0)], constant_values=255)
    frames = encodable(_tiled(tiles.reshape(len(tiles), -1, columns, *tiles.shape[2:])))
    with Encoder(Destination.of(file := io.BytesIO()), None, [VideoSettings(fps / skip)]) as encoder:
        encoder.add(frames_of_array(frames, "NHWC"))
    address = f"data:video/mp4;base64,{base64.b64encode(file.getvalue()).decode()}"
    return f'<video controls autoplay loop muted playsinline src="{address}"></video>'
