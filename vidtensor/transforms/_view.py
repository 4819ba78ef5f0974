"""Transforms, folded into what the C core does: one crop, resize, window and mirror per axis, and a colour twist."""

import struct
from typing import NamedTuple

from vidtensor import _core
from vidtensor._base import Size, Stretch
from vidtensor.errors import UnfitError
from vidtensor.transforms._twist import Twist

MAX_SIDE = 1 << 20
SQUARE = (1.0, 1.0)
_TWIST = struct.Struct("i12f")


class Fill(NamedTuple):
    """The colour of padding in 8-bit levels, and how many `Normalize`s came before it, and so leave it alone."""

    levels: tuple[float, ...]
    normalizations_before: int


def _nearest_span(start: int, count: int, size: int, new_size: int) -> tuple[int, int]:
    """The start and the length of a span, once its axis has another size."""
    new_start = min(round(start * new_size / size), new_size - 1)
    return new_start, max(round((start + count) * new_size / size) - new_start, 1)


class Axis:
    """The core's VtAxis. Until the resize, crops and flips gather in the `kept` fields."""

    def __init__(self, size: int, stretch: float) -> None:
        self.stretch = stretch  # the factor that makes the source's pixels square
        self.source_start, self.source_size, self.source_reversed = 0, size, False
        self._show_whole(size)

    def _show_whole(self, size: int) -> None:
        self.scaled_size = size
        self.kept_start, self.kept_size, self.kept_reversed = 0, size, False
        self.output_start, self.output_size = 0, size

    def resize(self, size: int) -> None:
        """After an earlier resize, what has been kept moves to the nearest whole pixels of the source."""
        start, count = _nearest_span(self.kept_start, self.kept_size, self.scaled_size, self.source_size)
        self.source_start += self.source_size - start - count if self.source_reversed else start
        self.source_size, self.source_reversed = count, self.source_reversed != self.kept_reversed
        self._show_whole(size)

    def crop(self, start: int, size: int) -> None:
        """What lies outside the picture becomes fill."""
        before = min(max(start - self.output_start, 0), self.kept_size)
        after = min(max(self.output_start + self.kept_size - start - size, 0), self.kept_size - before)
        self.kept_start += after if self.kept_reversed else before
        self.kept_size -= before + after
        self.output_start = min(max(self.output_start - start, 0), size)
        self.output_size = size

    def flip(self) -> None:
        self.kept_reversed = not self.kept_reversed
        self.output_start = self.output_size - self.output_start - self.kept_size

    def shrink_source(self, size: int, new_size: int) -> None:
        """Called after the resize, this takes the nearest span of a copy of the source that has another size."""
        self.source_start, self.source_size = _nearest_span(self.source_start, self.source_size, size, new_size)

    def affine(self) -> tuple[float, float]:
        """The slope and offset that take a source coordinate to an output coordinate."""
        slope = self.scaled_size / self.source_size
        offset = -self.source_start * slope
        if self.source_reversed:
            slope, offset = -slope, self.scaled_size - offset
        offset -= self.kept_start
        if self.kept_reversed:
            slope, offset = -slope, self.kept_size - offset
        return slope, offset + self.output_start

    def packed(self) -> bytes:
        if max(self.scaled_size, self.output_size) > MAX_SIDE:
            raise ValueError(f"the transforms make a side of over {MAX_SIDE} pixels")
        source = self.source_start, self.source_size, self.source_reversed
        kept = self.kept_start, self.kept_size, self.kept_reversed
        return struct.pack("9i", *source, self.scaled_size, *kept, self.output_start, self.output_size)


class View:
    """The core's VtView, for a clip of `frame_count` frames. `crop_number` says which of a `ThreeCrop`'s it is."""

    def __init__(self, height: int, width: int, frame_count: int, stretch: Stretch, crop_number: int) -> None:
        self.y, self.x = Axis(height, stretch[0]), Axis(width, stretch[1])
        self.frame_count, self.crop_number = frame_count, crop_number
        self.twist: Twist | None = None
        self.transposed = False
        self.interpolation = "bilinear"
        self.fill: Fill | None = None
        self.normalizations = 0
        self._copy_scale = 1.0, 1.0

    @property
    def size(self) -> Size:
        return self.y.output_size, self.x.output_size

    @property
    def is_padded(self) -> bool:
        return self.size != (self.y.kept_size, self.x.kept_size)

    def resize(self, height: int, width: int, interpolation: str) -> None:
        if self.is_padded:
            raise UnfitError("the transforms cannot fold into one pass: a crop pads the picture before it is resized")
        self.y.resize(height)
        self.x.resize(width)
        self.interpolation = interpolation

    def crop(self, top: int, left: int, height: int, width: int, levels: tuple[float, ...] = (0.0,)) -> None:
        if min(top, left) < 0 or top + height > self.size[0] or left + width > self.size[1]:
            fill = Fill(levels, self.normalizations)
            if self.fill not in (None, fill):
                raise ValueError("the transforms cannot fold into one pass: they pad with two different colours")
            self.fill = fill
        self.y.crop(top, height)
        self.x.crop(left, width)

    def make_pixels_square(self) -> None:
        """The axis that the video's pixel aspect applies to changes its size, and the other keeps it."""
        stretched, other = (self.y, self.x) if self.y.stretch != 1 else (self.x, self.y)
        if stretched.stretch == 1:
            return
        scale = other.scaled_size / other.source_size
        source_pixels = stretched.kept_size * stretched.source_size / stretched.scaled_size
        size = max(round(source_pixels * stretched.stretch * scale), 1)
        height, width = (size, other.kept_size) if stretched is self.y else (other.kept_size, size)
        self.resize(height, width, self.interpolation)

    def recolour(self, twist: Twist | None) -> None:
        """None is a draw that changes nothing. It is refused where any other would be."""
        if self.is_padded:
            raise UnfitError("the transforms cannot fold into one pass: change the colours before padding the picture")
        if twist is not None:
            self.twist = twist if self.twist is None else twist @ self.twist

    def transpose(self) -> None:
        self.x, self.y = self.y, self.x
        self.transposed = not self.transposed

    def read_from_copy(self, size: Size, copy_size: Size) -> None:
        """Redirects a finished view to a resized copy of the source. The geometry still refers to the source."""
        down, across = (self.x, self.y) if self.transposed else (self.y, self.x)
        down.shrink_source(size[0], copy_size[0])
        across.shrink_source(size[1], copy_size[1])
        self._copy_scale = copy_size[0] / size[0], copy_size[1] / size[1]

    def geometry(self) -> list[list[float]]:
        (x_slope, x_offset), (y_slope, y_offset) = self.x.affine(), self.y.affine()
        down, across = self._copy_scale
        if self.transposed:
            return [[0.0, x_slope * down, x_offset], [y_slope * across, 0.0, y_offset]]
        return [[x_slope * across, 0.0, x_offset], [0.0, y_slope * down, y_offset]]

    def packed(self) -> bytes:
        interpolation = _core.INTERPOLATIONS.index(self.interpolation)
        twist = bytes(_TWIST.size) if self.twist is None else _TWIST.pack(True, *self.twist[:3].flat)
        return self.x.packed() + self.y.packed() + struct.pack("2i", self.transposed, interpolation) + twist
