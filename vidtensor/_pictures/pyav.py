"""PyAV's frames as pictures, and back."""

import math
import struct
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vidtensor._base import checks
from vidtensor._pictures.arrays import is_instance
from vidtensor._pictures.picture import Picture, plane_layouts
from vidtensor.description import MediaDesc, Numbers, described, numbers_of

_TAGS = ("colorspace", "color_range", "color_trc", "color_primaries")


def is_frame(value: object) -> bool:
    return is_instance(value, "av", "VideoFrame")


def _checked(frame: Any) -> Any:
    if not hasattr(frame, "color_trc"):
        raise ImportError("PyAV's frames have all their colour tags only from version 17: pip install -U av")
    return frame


def _planes(frame: Any, numbers: Numbers) -> Iterator[NDArray[Any]]:
    for plane, (shape, dtype, _) in zip(frame.planes, plane_layouts(numbers), strict=True):
        stride = plane.line_size if shape[0] > 1 else 0
        if stride < 0:
            raise ValueError("this VideoFrame is stored bottom-up, which PyAV does not lend: copy it with reformat()")
        strides = (stride, math.prod(shape[2:]) * dtype.itemsize, dtype.itemsize)[: len(shape)]
        yield np.ndarray(shape, dtype, np.frombuffer(plane, np.uint8), 0, strides)


def _side_data(frame: Any, name: str, layout: str) -> tuple[int, ...] | None:
    """Returns the first fields of one of FFmpeg's structs."""
    side_data = frame.side_data.get(name)
    return None if side_data is None else struct.unpack_from(layout, side_data)


def _peak_nits(frame: Any) -> float:
    # In AVMasteringDisplayMetadata, nine fractions come before max_luminance, and two flags after it.
    if mastering := _side_data(frame, "MASTERING_DISPLAY_METADATA", "72x4i"):
        numerator, denominator, _, has_luminance = mastering
        if has_luminance and numerator > 0 and denominator > 0:
            return numerator / denominator
    content = _side_data(frame, "CONTENT_LIGHT_LEVEL", "I")
    return content[0] if content else 0


def picture_of(frame: Any) -> Picture:
    pixel_format = numbers_of(MediaDesc(pixel_format=_checked(frame).format.name)).pixel_format
    desc = described((pixel_format, frame.width, frame.height, *(int(getattr(frame, name)) for name in _TAGS)))
    numbers, peak_nits = numbers_of(desc), _peak_nits(frame) if desc.color_transfer == "smpte2084" else 0
    return Picture(desc, numbers, tuple(_planes(frame, numbers)), peak_nits=peak_nits)


def frame_of(picture: Picture) -> Any:
    av = checks.installed("av", "to_av", "av")
    frame = _checked(av.VideoFrame(picture.numbers.width, picture.numbers.height, str(picture.desc.pixel_format)))
    for theirs, ours in zip(_planes(frame, picture.numbers), picture.moved(None).planes, strict=True):
        theirs[...] = ours
    for name, number in zip(_TAGS, picture.numbers[3:], strict=True):
        setattr(frame, name, number)
    return frame


def _follows(frame: Any, previous: Any) -> bool:
    is_later = None not in (frame.pts, previous.pts) and frame.pts > previous.pts
    is_alike = all(getattr(frame, name) == getattr(previous, name) for name in ("width", "height", "time_base"))
    return is_later and is_alike and not frame.key_frame


def display_matrices(frames: Iterable[object]) -> Iterator[tuple[int, ...] | None]:
    """Yields the 2x2 corner of each PyAV frame's display matrix, and None for a frame that has none.

    A bitstream may give the matrix with keyframes alone, and it then holds for the frames that follow.
    """
    previous: object = None
    matrix: tuple[int, ...] | None = None
    for frame in frames:
        if is_frame(frame):
            inherited = matrix if matrix and _follows(frame, previous) else None
            matrix = _side_data(frame, "DISPLAYMATRIX", "2i4x2i") or inherited
        else:
            matrix = None
        previous = frame
        yield matrix
