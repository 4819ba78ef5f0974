"""Transforms are descriptions, not operations: a list of them folds into one plan, and one pass carries it out.

Arguments mean what they mean in torchvision, and sizes are (height, width). Random ones are drawn once per clip.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import partial
from typing import Any, ClassVar, Literal, TypeAlias

from numpy.typing import ArrayLike

from vidtensor import _core
from vidtensor._base import Draw, SizeArgument, checks
from vidtensor.errors import UnfitError
from vidtensor.transforms._twist import GRAYSCALE, twist
from vidtensor.transforms._view import View

# The enum is torchvision's.
Interpolation: TypeAlias = Literal["bilinear", "bicubic", "lanczos", "nearest", "nearest-exact"] | Enum
_ROUNDINGS: dict[str, Callable[[float], int]] = {"floor": math.floor, "round": round, "ceil": math.ceil}
_CROP_ATTEMPTS = 10  # as in torchvision


def _sides(size: SizeArgument) -> tuple[int, ...]:
    sides = tuple(checks.integer("size", side, 1) for side in checks.items(size))
    if len(sides) not in (1, 2):
        raise ValueError(f"size must be an int or (height, width), not {size!r}")
    return sides


def _height_and_width(size: SizeArgument) -> tuple[int, int]:
    sides = _sides(size)
    return sides[0], sides[-1]


def _bounds(name: str, value: object) -> tuple[float, ...]:
    bounds = tuple(checks.number(name, item) for item in checks.items(value))
    if len(bounds) != 2 or not 0 <= bounds[0] <= bounds[1] or bounds[1] == 0:
        raise ValueError(f"{name} must be (low, high), with 0 <= low <= high and 0 < high, not {value!r}")
    return bounds


def _probability(name: str, value: object) -> object:
    if not 0 <= checks.number(name, value) <= 1:
        raise ValueError(f"{name} must be from 0 to 1, not {value}")
    return value


def _jitter(name: str, value: object, neutral: float, least: float, most: float) -> tuple[float, ...]:
    """One number is how far a draw may lie from the neutral value."""
    bounds = tuple(checks.number(name, item) for item in checks.items(0 if value is None else value))
    if len(bounds) == 1:
        bounds = max(neutral - bounds[0], least), neutral + bounds[0]
    if len(bounds) != 2 or not least <= bounds[0] <= bounds[1] <= most:
        raise ValueError(f"{name} must be a spread or (low, high), within {least:g} to {most:g}, not {value!r}")
    return bounds


def interpolation_name(value: Interpolation) -> str:
    name: Any = getattr(value, "value", value)
    return checks.choice("interpolation", "nearest" if name == "nearest-exact" else name, _core.INTERPOLATIONS)


# A field means the same in every transform that has it, so it is checked by its name.
_FIELD_CHECKS: dict[str, Callable[[str, Any], object]] = {
    "size": lambda name, size: _height_and_width(size),
    "interpolation": lambda name, value: interpolation_name(value),
    "rounding": partial(checks.choice, choices=_ROUNDINGS),
    "factor": checks.positive,
    "p": _probability,
    "hue": partial(_jitter, neutral=0, least=-0.5, most=0.5),
    **dict.fromkeys(("brightness", "contrast", "saturation"), partial(_jitter, neutral=1, least=0, most=1000)),
    **dict.fromkeys(("top", "left"), partial(checks.integer, minimum=0)),
    **dict.fromkeys(("height", "width", "multiple_of"), partial(checks.integer, minimum=1)),
    **dict.fromkeys(("scale", "ratio"), _bounds),
    **dict.fromkeys(("mean", "std"), checks.per_channel),
}


class Transform:
    """The base of all transforms, for annotations and `isinstance`. It is not meant to be subclassed by users."""

    resizes: ClassVar[bool] = False
    is_random: ClassVar[bool] = False
    recolours: ClassVar[bool] = False

    def fold_into(self, view: View, draw: Draw) -> None:
        """Adds this transform to a clip's view. vidtensor calls it; it is no part of the stable API.

        Args:
            view: The crop, resize, flip and padding that the earlier transforms amount to.
            draw: Gives random numbers in [0, 1).
        """

    def __post_init__(self) -> None:
        self._check_fields()

    def _check_fields(self, except_for: Sequence[str] = ()) -> None:
        """Replaces the fields of a frozen dataclass by their checked forms."""
        for name, value in vars(self).items():
            if name in _FIELD_CHECKS and name not in except_for:
                vars(self)[name] = _FIELD_CHECKS[name](name, value)


@dataclass(frozen=True)
class Resize(Transform):
    """An antialiased resize.

    Args:
        size: (height, width); an int for the shortest edge; or None to let `max_size` set the longest edge.
        interpolation: "bilinear", "bicubic", "lanczos", or "nearest" (torch's nearest-exact).
        max_size: A cap on the longest edge, when `size` is an int.
        multiple_of: Each side is then brought to a multiple of this.
        rounding: How it is brought there: "floor", "round" or "ceil".

    Raises:
        ValueError: A size is not positive, `size` and `max_size` contradict each other, or a name is unknown.
    """

    size: SizeArgument | None
    interpolation: Interpolation = "bilinear"
    max_size: int | None = None
    multiple_of: int = 1
    rounding: Literal["floor", "round", "ceil"] = "floor"
    resizes = True

    def __post_init__(self) -> None:
        sides = () if self.size is None else _sides(self.size)
        max_size = None if self.max_size is None else checks.integer("max_size", self.max_size, 1)
        if not sides and max_size is None:
            raise ValueError("Resize needs a size or a max_size")
        if max_size is not None and (len(sides) == 2 or max_size < max(sides, default=0)):
            raise ValueError(f"max_size={max_size} needs a size that is one int no larger than it, not {self.size!r}")
        self._check_fields(except_for=["size"])
        vars(self).update(size=sides[0] if len(sides) == 1 else sides or None, max_size=max_size)

    def output_size(self, height: int, width: int) -> Sequence[int]:
        """Returns the (height, width) for a picture of this `height` and `width`, before `multiple_of` applies."""
        if isinstance(self.size, Sequence):
            return self.size
        short, long = sorted((height, width))
        if self.size is not None:
            short, long = self.size, self.size * long // short
        if self.max_size is not None and (self.size is None or long > self.max_size):
            short, long = self.max_size * short // long, self.max_size
        return (long, short) if width <= height else (short, long)

    def fold_into(self, view: View, draw: Draw) -> None:
        rounding, multiple = _ROUNDINGS[self.rounding], self.multiple_of
        height, width = (max(rounding(side / multiple), 1) * multiple for side in self.output_size(*view.size))
        view.resize(height, width, str(self.interpolation))


@dataclass(frozen=True)
class ResizeToArea(Transform):
    """Qwen's `smart_resize`: the nearest sides that are multiples of `multiple_of`, with an area within bounds.

    Args:
        max_pixels: The largest area of a frame.
        min_pixels: The smallest area of a frame.
        multiple_of: What both sides are multiples of.
        total_pixels: A budget that the clip's frames share, though each keeps at least `min_pixels`.
        interpolation: "bilinear", "bicubic", "lanczos", or "nearest" (torch's nearest-exact).

    Raises:
        ValueError: A bound is not positive, or `min_pixels` exceeds `max_pixels`.
    """

    max_pixels: int
    min_pixels: int = 0
    multiple_of: int = 1
    total_pixels: int | None = None
    interpolation: Interpolation = "bicubic"
    resizes = True

    def __post_init__(self) -> None:
        if not 0 <= checks.number("min_pixels", self.min_pixels) <= checks.positive("max_pixels", self.max_pixels):
            raise ValueError(f"min_pixels must be from 0 to max_pixels={self.max_pixels}, not {self.min_pixels}")
        if self.total_pixels is not None:
            checks.positive("total_pixels", self.total_pixels)
        self._check_fields()

    def fold_into(self, view: View, draw: Draw) -> None:
        most: float = self.max_pixels
        if self.total_pixels is not None:
            most = min(most, max(self.total_pixels / max(view.frame_count, 1), self.min_pixels))
        multiple, area = self.multiple_of, math.prod(view.size)
        steps = [max(round(side / multiple), 1) for side in view.size]
        if math.prod(steps) * multiple**2 > most:
            steps = [max(math.floor(side / math.sqrt(area / most) / multiple), 1) for side in view.size]
        elif math.prod(steps) * multiple**2 < self.min_pixels:
            steps = [math.ceil(side * math.sqrt(self.min_pixels / area) / multiple) for side in view.size]
        view.resize(steps[0] * multiple, steps[1] * multiple, str(self.interpolation))


@dataclass(frozen=True)
class ResizeToCover(Transform):
    """The least resize that covers a size without changing the aspect, and then a centre crop. It never pads.

    Args:
        size: (height, width), or one int for a square.
        interpolation: "bilinear", "bicubic", "lanczos", or "nearest" (torch's nearest-exact).

    Raises:
        ValueError: A side is not positive.
    """

    size: SizeArgument
    interpolation: Interpolation = "bilinear"
    resizes = True

    def fold_into(self, view: View, draw: Draw) -> None:
        height, width = _height_and_width(self.size)
        scale = max(height / view.size[0], width / view.size[1])
        view.resize(round(view.size[0] * scale), round(view.size[1] * scale), str(self.interpolation))
        view.crop(*_centred_corner(view, height, width), height, width)


@dataclass(frozen=True)
class Letterbox(Transform):
    """Fits the picture within a size without changing its aspect, centres it, and pads the rest.

    Args:
        size: (height, width), or one int for a square.
        fill: One or three 8-bit levels for the padding. Only a `Normalize` later in the list applies to it.
        interpolation: "bilinear", "bicubic", "lanczos", or "nearest" (torch's nearest-exact).

    Raises:
        ValueError: A side is not positive, or `fill` is not from 0 to 255.
    """

    size: SizeArgument
    fill: float | Sequence[float] = 0
    interpolation: Interpolation = "bilinear"
    resizes = True

    def __post_init__(self) -> None:
        self._check_fields()
        fill = checks.per_channel("fill", self.fill)
        if not all(0 <= level <= 255 for level in fill):
            raise ValueError(f"fill must be from 0 to 255, not {self.fill!r}")
        vars(self).update(fill=fill[0] if len(set(fill)) == 1 else fill)

    def fold_into(self, view: View, draw: Draw) -> None:
        height, width = _height_and_width(self.size)
        scale = min(height / view.size[0], width / view.size[1])
        inner_height, inner_width = (max(round(side * scale), 1) for side in view.size)
        view.resize(inner_height, inner_width, str(self.interpolation))
        top, left = (height - inner_height) // 2, (width - inner_width) // 2
        view.crop(-top, -left, height, width, checks.per_channel("fill", self.fill))


@dataclass(frozen=True)
class SquarePixels(Transform):
    """Stretches anamorphic video to the shape in which players show it. It folds into any resize that follows."""

    def fold_into(self, view: View, draw: Draw) -> None:
        view.make_pixels_square()


def _centred_corner(view: View, height: int, width: int) -> tuple[int, int]:
    """It rounds as torchvision does."""
    top, left = (
        round(side / 2) if side >= 0 else -(-side // 2) for side in (view.size[0] - height, view.size[1] - width)
    )
    return top, left


def _random_corner(draw: Draw, spare_height: int, spare_width: int) -> tuple[int, int]:
    return int(draw() * (spare_height + 1)), int(draw() * (spare_width + 1))


def _uniform(draw: Draw, low: float, high: float) -> float:
    return low + (high - low) * float(draw())


def _check_fits(transform: Transform, view: View, bottom: int, right: int) -> None:
    if bottom > view.size[0] or right > view.size[1]:
        raise UnfitError(f"{transform} does not fit within a picture of (height, width) = {view.size}")


@dataclass(frozen=True)
class Crop(Transform):
    """A fixed rectangle.

    Args:
        top: Its first row.
        left: Its first column.
        height: How many rows it has.
        width: How many columns it has.

    Raises:
        ValueError: An edge is negative or a side is not positive; or, when it is used, it does not fit the picture.
    """

    top: int
    left: int
    height: int
    width: int

    def fold_into(self, view: View, draw: Draw) -> None:
        _check_fits(self, view, self.top + self.height, self.left + self.width)
        view.crop(self.top, self.left, self.height, self.width)


@dataclass(frozen=True)
class CenterCrop(Transform):
    """The middle of the picture. A smaller picture is padded with black, as in torchvision.

    Args:
        size: (height, width), or one int for a square.

    Raises:
        ValueError: A side is not positive.
    """

    size: SizeArgument

    def fold_into(self, view: View, draw: Draw) -> None:
        height, width = _height_and_width(self.size)
        view.crop(*_centred_corner(view, height, width), height, width)


@dataclass(frozen=True)
class ThreeCrop(Transform):
    """Three views of each clip, from the start, the middle and the end of the picture's longer side.

    They are centred on the other side. If the crop is as long as the longer side, they lie along the other.

    Args:
        size: (height, width), or one int for a square.

    Raises:
        ValueError: A side is not positive; or, when it is used, it does not fit the picture.
    """

    size: SizeArgument

    def fold_into(self, view: View, draw: Draw) -> None:
        height, width = _height_and_width(self.size)
        _check_fits(self, view, height, width)
        (top, left), spare_height, spare_width = (
            _centred_corner(view, height, width),
            view.size[0] - height,
            view.size[1] - width,
        )
        if spare_width and (view.size[1] >= view.size[0] or not spare_height):
            left = (0, left, spare_width)[view.crop_number]
        else:
            top = (0, top, spare_height)[view.crop_number]
        view.crop(top, left, height, width)


@dataclass(frozen=True)
class RandomCrop(Transform):
    """A rectangle at a random place in the picture, drawn once for each clip.

    Args:
        size: (height, width), or one int for a square.

    Raises:
        ValueError: A side is not positive; or, when it is used, it does not fit the picture.
    """

    size: SizeArgument
    is_random = True

    def fold_into(self, view: View, draw: Draw) -> None:
        height, width = _height_and_width(self.size)
        _check_fits(self, view, height, width)
        view.crop(*_random_corner(draw, view.size[0] - height, view.size[1] - width), height, width)


@dataclass(frozen=True)
class RandomResizedCrop(Transform):
    """A rectangle of random area and aspect, drawn once for each clip, and resized.

    Args:
        size: (height, width), or one int for a square.
        scale: The least and the greatest share of the picture's area.
        ratio: The least and the greatest width divided by height.
        interpolation: "bilinear", "bicubic", "lanczos", or "nearest" (torch's nearest-exact).

    Raises:
        ValueError: A side is not positive, or a pair of bounds is not (low, high).
    """

    size: SizeArgument
    scale: Sequence[float] = (0.08, 1.0)
    ratio: Sequence[float] = (3 / 4, 4 / 3)
    interpolation: Interpolation = "bilinear"
    resizes = True
    is_random = True

    def __post_init__(self) -> None:
        self._check_fields()
        checks.positive("ratio", self.ratio[0])

    def _rectangle(self, full_height: int, full_width: int, draw: Draw) -> tuple[int, int, int, int]:
        """As in torchvision, if no attempt fits, it is the largest central rectangle of an allowed aspect."""
        for _ in range(_CROP_ATTEMPTS):
            area = full_height * full_width * _uniform(draw, *self.scale)
            aspect = math.exp(_uniform(draw, *map(math.log, self.ratio)))
            height, width = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
            if 0 < height <= full_height and 0 < width <= full_width:
                return *_random_corner(draw, full_height - height, full_width - width), height, width
        height = max(min(full_height, round(full_width / self.ratio[0])), 1)
        width = max(min(full_width, round(full_height * self.ratio[1])), 1)
        return (full_height - height) // 2, (full_width - width) // 2, height, width

    def fold_into(self, view: View, draw: Draw) -> None:
        view.crop(*self._rectangle(*view.size, draw))
        view.resize(*_height_and_width(self.size), str(self.interpolation))


@dataclass(frozen=True)
class HorizontalFlip(Transform):
    """Swaps left and right."""

    def fold_into(self, view: View, draw: Draw) -> None:
        view.x.flip()


@dataclass(frozen=True)
class VerticalFlip(Transform):
    """Swaps top and bottom."""

    def fold_into(self, view: View, draw: Draw) -> None:
        view.y.flip()


@dataclass(frozen=True)
class RandomHorizontalFlip(Transform):
    """Swaps left and right at random, drawn once for each clip.

    Args:
        p: The probability of the flip.

    Raises:
        ValueError: `p` is not from 0 to 1.
    """

    p: float = 0.5
    is_random = True

    def fold_into(self, view: View, draw: Draw) -> None:
        if draw() < self.p:
            view.x.flip()


@dataclass(frozen=True)
class Rotate(Transform):
    """Rotates the picture counter-clockwise.

    Args:
        degrees: A multiple of 90.

    Raises:
        ValueError: `degrees` is not a multiple of 90.
    """

    degrees: int

    def __post_init__(self) -> None:
        if checks.number("degrees", self.degrees) % 90:
            raise ValueError(f"degrees must be a multiple of 90, not {self.degrees}")

    def fold_into(self, view: View, draw: Draw) -> None:
        for _ in range(int(self.degrees) // 90 % 4):
            view.transpose()
            view.y.flip()


@dataclass(frozen=True)
class ColorJitter(Transform):
    """Changes the colours at random, drawn once for each clip. It is one affine map, and not torchvision's steps.

    The hue is turned and the saturation scaled in YIQ, the contrast is scaled about mid-grey, and then all is scaled by
    the brightness. Only the result is clipped. Each argument is (low, high), or the spread about no change.

    Args:
        brightness: The factor of all values.
        contrast: The factor of their distance from mid-grey.
        saturation: The factor of the chroma.
        hue: The turn of the chroma, from -0.5 to 0.5. A positive one takes red towards yellow.

    Raises:
        ValueError: A bound is out of range; or, in use, padding or a `Normalize` came first.
    """

    brightness: float | Sequence[float] = 0
    contrast: float | Sequence[float] = 0
    saturation: float | Sequence[float] = 0
    hue: float | Sequence[float] = 0
    is_random = True
    recolours = True

    def fold_into(self, view: View, draw: Draw) -> None:
        bounds = self.brightness, self.contrast, self.saturation, self.hue
        view.recolour(twist(*(_uniform(draw, *checks.items(pair)) for pair in bounds)))


@dataclass(frozen=True)
class RandomGrayscale(Transform):
    """Gives all three channels the value 0.299 R + 0.587 G + 0.114 B at random, drawn once for each clip.

    Args:
        p: The probability of that.

    Raises:
        ValueError: `p` is not from 0 to 1; or, in use, padding or a `Normalize` came first.
    """

    p: float = 0.1
    is_random = True
    recolours = True

    def fold_into(self, view: View, draw: Draw) -> None:
        view.recolour(GRAYSCALE if draw() < self.p else None)


@dataclass(frozen=True)
class Rescale(Transform):
    """Multiplies 8-bit levels by a factor instead of by 1/255, so that `Rescale(1)` keeps 0 to 255.

    Args:
        factor: What one level becomes.

    Raises:
        ValueError: `factor` is not positive; or, in use, the dtype is not a float or a `Normalize` came first.
    """

    factor: float


@dataclass(frozen=True)
class Normalize(Transform):
    """Gives (value - mean) / std for each channel.

    Args:
        mean: One value, or three in the output's channel order.
        std: The same, for the divisor.

    Raises:
        ValueError: There are neither one nor three values, or `std` is zero; or, in use, the dtype is not a float.
    """

    mean: ArrayLike
    std: ArrayLike

    def __post_init__(self) -> None:
        self._check_fields()
        if 0 in checks.items(self.std):
            raise ValueError(f"std must not be zero: {self.std!r}")

    def fold_into(self, view: View, draw: Draw) -> None:
        view.normalizations += 1
