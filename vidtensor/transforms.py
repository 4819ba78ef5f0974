"""Transforms are descriptions, not operations: a list of them folds into one plan, and one pass carries it out.

Arguments mean what they mean in torchvision, and sizes are (height, width). Random ones are drawn once per clip.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

from vidtensor import _checks
from vidtensor._random import Draw, below, between
from vidtensor._view import INTERPOLATIONS, View
from vidtensor.errors import _UnfitError

_Size: TypeAlias = int | Sequence[int]
_ROUNDINGS: dict[str, Callable[[float], int]] = {"floor": math.floor, "round": round, "ceil": math.ceil}


def _items(value: Any) -> list[Any]:
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(value) if isinstance(value, Sequence) and not isinstance(value, str) else [value]


def _sides(size: _Size) -> tuple[int, ...]:
    sides = tuple(_checks.integer("size", side, 1) for side in _items(size))
    if len(sides) not in (1, 2):
        raise ValueError(f"size must be an int or (height, width), not {size!r}")
    return sides


def _height_and_width(size: _Size) -> tuple[int, int]:
    sides = _sides(size)
    return sides[0], sides[-1]


def _per_channel(name: str, value: Any) -> tuple[float, ...]:
    values = tuple(_checks.number(name, item) for item in _items(value))
    if len(values) not in (1, 3):
        raise ValueError(f"{name} must have one value or three, not {len(values)}")
    return values


def _bounds(name: str, value: Any) -> tuple[float, ...]:
    bounds = tuple(_checks.number(name, item) for item in _items(value))
    if len(bounds) != 2 or not 0 <= bounds[0] <= bounds[1] or bounds[1] == 0:
        raise ValueError(f"{name} must be (low, high), with 0 <= low <= high and 0 < high, not {value!r}")
    return bounds


def _interpolation(value: Any) -> str:
    name = getattr(value, "value", value)  # torchvision's InterpolationMode
    return _checks.choice("interpolation", "nearest" if name == "nearest-exact" else name, INTERPOLATIONS)


class _Transform:
    def _set(self, **fields: Any) -> None:
        """Stores the checked form of a frozen dataclass's fields."""
        vars(self).update(fields)


class _Geometric(_Transform):
    _resizes: ClassVar[bool] = False
    _random: ClassVar[bool] = False

    def _apply(self, view: View, draw: Draw) -> None:
        raise NotImplementedError


@dataclass(frozen=True)
class Resize(_Geometric):
    """An antialiased resize to (height, width), or of the shortest edge to an int.

    `max_size` caps the longest edge, or with `size=None` sets it. Each side is then brought to a multiple of
    `multiple_of` by `rounding`: "floor", "round" or "ceil". `interpolation` is "bilinear", "bicubic" or "nearest"
    (torch's nearest-exact).
    """

    size: _Size | None
    interpolation: str = "bilinear"
    max_size: int | None = None
    multiple_of: int = 1
    rounding: str = "floor"
    _resizes = True

    def __post_init__(self) -> None:
        sides = () if self.size is None else _sides(self.size)
        max_size = None if self.max_size is None else _checks.integer("max_size", self.max_size, 1)
        if not sides and max_size is None:
            raise ValueError("Resize needs a size or a max_size")
        if max_size is not None and (len(sides) == 2 or max_size < max(sides, default=0)):
            raise ValueError(f"max_size={max_size} needs a size that is one int no larger than it, not {self.size!r}")
        self._set(
            size=sides[0] if len(sides) == 1 else sides or None,
            interpolation=_interpolation(self.interpolation),
            max_size=max_size,
            multiple_of=_checks.integer("multiple_of", self.multiple_of, 1),
            rounding=_checks.choice("rounding", self.rounding, _ROUNDINGS),
        )

    def _target(self, height: int, width: int) -> Sequence[int]:
        if isinstance(self.size, Sequence):
            return self.size
        short, long = sorted((height, width))
        if self.size is not None:
            short, long = self.size, self.size * long // short
        if self.max_size is not None and (self.size is None or long > self.max_size):
            short, long = self.max_size * short // long, self.max_size
        return (long, short) if width <= height else (short, long)

    def _apply(self, view: View, draw: Draw) -> None:
        rounding, multiple = _ROUNDINGS[self.rounding], self.multiple_of
        height, width = (max(rounding(side / multiple), 1) * multiple for side in self._target(*view.size))
        view.resize(height, width, self.interpolation)


@dataclass(frozen=True)
class ResizeToArea(_Geometric):
    """Qwen's smart_resize: the nearest sides that are multiples of `multiple_of`, with an area within the bounds.

    `total_pixels` is shared among the clip's frames, but leaves each at least `min_pixels`.
    """

    max_pixels: int
    min_pixels: int = 0
    multiple_of: int = 1
    total_pixels: int | None = None
    interpolation: str = "bicubic"
    _resizes = True

    def __post_init__(self) -> None:
        if not 0 <= _checks.number("min_pixels", self.min_pixels) <= _checks.positive("max_pixels", self.max_pixels):
            raise ValueError(f"min_pixels must be from 0 to max_pixels={self.max_pixels}, not {self.min_pixels}")
        if self.total_pixels is not None:
            _checks.positive("total_pixels", self.total_pixels)
        multiple_of = _checks.integer("multiple_of", self.multiple_of, 1)
        self._set(multiple_of=multiple_of, interpolation=_interpolation(self.interpolation))

    def _apply(self, view: View, draw: Draw) -> None:
        most: float = self.max_pixels
        if self.total_pixels is not None:
            most = min(most, max(self.total_pixels / max(view.frame_count, 1), self.min_pixels))
        multiple, area = self.multiple_of, math.prod(view.size)
        steps = [max(round(side / multiple), 1) for side in view.size]
        if math.prod(steps) * multiple**2 > most:
            steps = [max(math.floor(side / math.sqrt(area / most) / multiple), 1) for side in view.size]
        elif math.prod(steps) * multiple**2 < self.min_pixels:
            steps = [math.ceil(side * math.sqrt(self.min_pixels / area) / multiple) for side in view.size]
        view.resize(steps[0] * multiple, steps[1] * multiple, self.interpolation)


@dataclass(frozen=True)
class Letterbox(_Geometric):
    """Fits the picture within `size`, centred. `fill` is in 8-bit levels; only a later `Normalize` applies to it."""

    size: _Size
    fill: float | Sequence[float] = 0
    interpolation: str = "bilinear"
    _resizes = True

    def __post_init__(self) -> None:
        fill = _per_channel("fill", self.fill)
        if not all(0 <= level <= 255 for level in fill):
            raise ValueError(f"fill must be from 0 to 255, not {self.fill!r}")
        fill_field = fill[0] if len(set(fill)) == 1 else fill
        self._set(size=_height_and_width(self.size), fill=fill_field, interpolation=_interpolation(self.interpolation))

    def _apply(self, view: View, draw: Draw) -> None:
        height, width = _height_and_width(self.size)
        scale = min(height / view.size[0], width / view.size[1])
        inner_height, inner_width = (max(round(side * scale), 1) for side in view.size)
        view.resize(inner_height, inner_width, self.interpolation)
        top, left = (height - inner_height) // 2, (width - inner_width) // 2
        view.crop(-top, -left, height, width, _per_channel("fill", self.fill))


@dataclass(frozen=True)
class SquarePixels(_Geometric):
    """Stretches anamorphic video to the shape in which players show it. It folds into any resize that follows."""

    def _apply(self, view: View, draw: Draw) -> None:
        view.make_pixels_square()


def _check_fits(transform: _Geometric, view: View, bottom: int, right: int) -> None:
    if bottom > view.size[0] or right > view.size[1]:
        raise _UnfitError(f"{transform} does not fit within a picture of (height, width) = {view.size}")


@dataclass(frozen=True)
class Crop(_Geometric):
    """A fixed rectangle, which must lie within the picture."""

    top: int
    left: int
    height: int
    width: int

    def __post_init__(self) -> None:
        minimums = {"top": 0, "left": 0, "height": 1, "width": 1}
        self._set(**{name: _checks.integer(name, getattr(self, name), least) for name, least in minimums.items()})

    def _apply(self, view: View, draw: Draw) -> None:
        _check_fits(self, view, self.top + self.height, self.left + self.width)
        view.crop(self.top, self.left, self.height, self.width)


@dataclass(frozen=True)
class _SizedCrop(_Geometric):
    size: _Size

    def __post_init__(self) -> None:
        self._set(size=_height_and_width(self.size))


@dataclass(frozen=True)
class CenterCrop(_SizedCrop):
    """The middle of the picture. A smaller picture is padded with black, as in torchvision."""

    def _apply(self, view: View, draw: Draw) -> None:
        height, width = _height_and_width(self.size)
        spare = view.size[0] - height, view.size[1] - width
        top, left = (round(side / 2) if side >= 0 else -(-side // 2) for side in spare)
        view.crop(top, left, height, width)


@dataclass(frozen=True)
class RandomCrop(_SizedCrop):
    """A rectangle at a random place within the picture."""

    _random = True

    def _apply(self, view: View, draw: Draw) -> None:
        height, width = _height_and_width(self.size)
        _check_fits(self, view, height, width)
        view.crop(below(draw, view.size[0] - height + 1), below(draw, view.size[1] - width + 1), height, width)


@dataclass(frozen=True)
class RandomResizedCrop(_Geometric):
    """A rectangle with a random share of the area (`scale`) and a random aspect (`ratio`), resized to `size`."""

    size: _Size
    scale: Sequence[float] = (0.08, 1.0)
    ratio: Sequence[float] = (3 / 4, 4 / 3)
    interpolation: str = "bilinear"
    _resizes = True
    _random = True

    def __post_init__(self) -> None:
        self._set(
            size=_height_and_width(self.size),
            scale=_bounds("scale", self.scale),
            ratio=_bounds("ratio", self.ratio),
            interpolation=_interpolation(self.interpolation),
        )
        _checks.positive("ratio", self.ratio[0])

    def _rectangle(self, full_height: int, full_width: int, draw: Draw) -> tuple[int, int, int, int]:
        """torchvision's distribution: ten tries, then the largest central rectangle of an allowed aspect."""
        for _ in range(10):
            area = full_height * full_width * between(draw, *self.scale)
            aspect = math.exp(between(draw, *map(math.log, self.ratio)))
            height, width = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
            if 0 < height <= full_height and 0 < width <= full_width:
                return below(draw, full_height - height + 1), below(draw, full_width - width + 1), height, width
        height = max(min(full_height, round(full_width / self.ratio[0])), 1)
        width = max(min(full_width, round(full_height * self.ratio[1])), 1)
        return (full_height - height) // 2, (full_width - width) // 2, height, width

    def _apply(self, view: View, draw: Draw) -> None:
        view.crop(*self._rectangle(*view.size, draw))
        view.resize(*_height_and_width(self.size), self.interpolation)


@dataclass(frozen=True)
class HorizontalFlip(_Geometric):
    """Swaps left and right."""

    def _apply(self, view: View, draw: Draw) -> None:
        view.x.flip()


@dataclass(frozen=True)
class VerticalFlip(_Geometric):
    """Swaps top and bottom."""

    def _apply(self, view: View, draw: Draw) -> None:
        view.y.flip()


@dataclass(frozen=True)
class RandomHorizontalFlip(_Geometric):
    """Swaps left and right with probability `p`."""

    p: float = 0.5
    _random = True

    def __post_init__(self) -> None:
        if not 0 <= _checks.number("p", self.p) <= 1:
            raise ValueError(f"p must be from 0 to 1, not {self.p}")

    def _apply(self, view: View, draw: Draw) -> None:
        if draw() < self.p:
            view.x.flip()


@dataclass(frozen=True)
class Rotate(_Geometric):
    """Turns the picture counter-clockwise by a multiple of 90 degrees."""

    degrees: int

    def __post_init__(self) -> None:
        if _checks.number("degrees", self.degrees) % 90:
            raise ValueError(f"degrees must be a multiple of 90, not {self.degrees}")

    def _apply(self, view: View, draw: Draw) -> None:
        for _ in range(int(self.degrees) // 90 % 4):
            view.transpose()
            view.y.flip()


@dataclass(frozen=True)
class Rescale(_Transform):
    """Multiplies 8-bit levels by `factor` instead of by 1/255, so `Rescale(1)` keeps 0 to 255. Float dtypes only."""

    factor: float

    def __post_init__(self) -> None:
        self._set(factor=_checks.positive("factor", self.factor))


@dataclass(frozen=True)
class Normalize(_Transform):
    """(value - mean) / std for each channel, in the output's channel order. Float dtypes only."""

    mean: float | Sequence[float]
    std: float | Sequence[float]

    def __post_init__(self) -> None:
        std = _per_channel("std", self.std)
        if 0 in std:
            raise ValueError(f"std must not be zero: {self.std!r}")
        self._set(mean=_per_channel("mean", self.mean), std=std)
