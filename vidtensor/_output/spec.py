"""The output options as one checked value, and the views and format that the C core gets from it."""

import functools
import itertools
import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from types import NoneType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vidtensor import _core
from vidtensor._base import Color, Draw, Layout, Seed, Size, Stretch, checks, deadlines, draw_from
from vidtensor._memory import storage_dtype
from vidtensor._output.options import DatasetOptions
from vidtensor.audio import Audio
from vidtensor.errors import LimitError
from vidtensor.limits import Limits
from vidtensor.transforms import Normalize, Rescale, SquarePixels, ThreeCrop, Transform, _torchvision
from vidtensor.transforms._view import SQUARE, Fill, View

_PER_CALL = ("seed", "out")  # the options that are no part of an OutputSpec
_MOST_KNOWN_VIEWS = 128  # a dataset's videos come in several sizes
_Channels = tuple[float, ...]


class Views(NamedTuple):
    """The folded transforms of a request: one view for all its clips, or one for each. A `ThreeCrop` triples them."""

    packed: bytes
    geometry: NDArray[np.float64]
    size: Size
    fill: _Channels  # empty if nothing is padded


def _flatten(transforms: object) -> Iterator[Transform]:
    if isinstance(transforms, Transform):
        yield transforms
    elif _torchvision.is_torchvision(transforms):
        yield from _flatten(_torchvision.translate(transforms))
    elif isinstance(transforms, Sequence) and not isinstance(transforms, str | bytes):
        for transform in transforms:
            yield from _flatten(transform)
    else:
        raise TypeError(f"transforms must be vidtensor's or their torchvision namesakes, not {transforms!r:.80}")


def _dtype_name(dtype: object) -> str:
    if isinstance(dtype, np.dtype | type) and np.dtype(dtype).isnative:
        dtype = np.dtype(dtype).name
    return checks.choice("dtype", str(dtype).removeprefix("torch."), _core.DTYPES)


def _crop_count(transforms: Sequence[Transform]) -> int:
    count = sum(isinstance(transform, ThreeCrop) for transform in transforms)
    if count > 1:
        raise ValueError("the transforms may hold only one ThreeCrop")
    return 3 if count else 1


def _check_colours_come_first(transforms: Sequence[Transform]) -> None:
    for transform in itertools.dropwhile(lambda it: not isinstance(it, Normalize), transforms):
        if transform.recolours:
            raise ValueError(
                f"{type(transform).__name__} works on colours from 0 to 1, so it must come before Normalize"
            )


def _no_draw() -> float:
    raise AssertionError("a transform that is not random drew a number")


class OutputSpec:
    """A complete and checked set of output options. Nothing that receives one checks it again."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        if unknown := given.keys() - DatasetOptions.__optional_keys__:
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        self.dtype = _dtype_name(given.get("dtype", "uint8"))
        self.layout: Layout = checks.choice("layout", given.get("layout", "NCHW"), _core.LAYOUTS)
        self.color: Color = checks.choice("color", given.get("color", "rgb"), _core.COLORS)
        self.channels = 1 if self.color == "gray" else 3
        output = given.get("output") or ("dlpack" if self.dtype == "bfloat16" else "numpy")
        self.output = checks.choice("output", output, ("numpy", "torch", "dlpack"))
        self.insists_on_numpy = given.get("output") == "numpy"  # by default, a result on a GPU is a Tensor instead
        if self.output == "numpy" and self.dtype == "bfloat16":
            raise ValueError("NumPy has no bfloat16: use output='torch' or output='dlpack'")
        self.device = None if given.get("device") is None else checks.device(given["device"])
        self.is_for_gpu = self.device not in (None, "cpu")
        if self.is_for_gpu and self.insists_on_numpy:
            raise ValueError(f"NumPy cannot hold a result on {self.device}: use output='torch' or output='dlpack'")
        self.hwaccel = checks.choice("hwaccel", given.get("hwaccel", "auto"), _core.HWACCELS)
        self.audio: Audio | None = given.get("audio")
        checks.instance("audio", self.audio, (Audio, NoneType), "a vidtensor.Audio")
        tone_map = given.get("tone_map")
        self.tone_map = self.dtype != "uint16" if tone_map is None else checks.flag("tone_map", tone_map)

        self.transforms = () if given.get("transforms") is None else tuple(_flatten(given["transforms"]))
        self.keywords = {**given, "transforms": self.transforms}  # they make this spec again, as from a pickle
        self.is_random = any(transform.is_random for transform in self.transforms)
        self.squares_pixels = any(isinstance(transform, SquarePixels) for transform in self.transforms)
        self.resizes = [transform for transform in self.transforms if transform.resizes]
        if len(self.resizes) > 1:
            first, second, *_ = self.resizes
            raise ValueError(f"the transforms cannot fold into one pass: {first} and {second} both resize")
        self.crop_count = _crop_count(self.transforms)
        _check_colours_come_first(self.transforms)
        self._value_maps = self._fold_values([it for it in self.transforms if isinstance(it, Rescale | Normalize)])
        codes = _core.DTYPES.index(self.dtype), _core.LAYOUTS.index(self.layout), _core.COLORS.index(self.color)
        self._format, self._item_bytes = (*codes, self.tone_map), storage_dtype(self.dtype).itemsize
        self._known_views: dict[object, Views] = {}

    def overridden(self, given: Mapping[str, Any]) -> "OutputSpec":
        """A loop gives the same options with every call, so recent specs are remembered."""
        changes = {name: value for name, value in given.items() if name not in _PER_CALL}
        if not changes:
            return self
        merged = self.keywords | changes
        transforms = merged["transforms"]
        if type(transforms) in (list, tuple) and all(isinstance(transform, Transform) for transform in transforms):
            merged["transforms"] = tuple(transforms)
            if all(name == "transforms" or isinstance(value, Hashable) for name, value in merged.items()):
                return _remembered(tuple(merged.items()))
        return OutputSpec(merged)

    def _three(self, name: str, values: object) -> _Channels:
        checked = checks.per_channel(name, values)
        if len(checked) > self.channels:
            raise ValueError(f"{name} has three values, but color='gray' has one channel")
        return checked * (3 // len(checked))

    def _fold_values(self, transforms: list[Rescale | Normalize]) -> list[tuple[_Channels, _Channels]]:
        """Returns the scale and bias of each channel: first before any `Normalize`, and then after each."""
        if transforms and self.dtype.startswith("uint"):
            name = type(transforms[0]).__name__
            raise ValueError(f"{name} needs a float dtype, not {self.dtype}: pass dtype='float32'")
        maps: list[tuple[_Channels, _Channels]] = [((1.0,) * 3, (0.0,) * 3)]
        for position, transform in enumerate(transforms):
            scale, bias = maps[-1]
            if isinstance(transform, Normalize):
                mean, std = self._three("mean", transform.mean), self._three("std", transform.std)
                scale = tuple(scale[c] / std[c] for c in range(3))
                maps.append((scale, tuple((bias[c] - mean[c]) / std[c] for c in range(3))))
            elif position == 0:
                maps[0] = (255 * transform.factor,) * 3, bias
            else:
                raise ValueError("Rescale replaces the factor 1/255, so it comes once, and before Normalize")
        if not all(abs(value) < 1e30 for values in maps[-1] for value in values):
            raise ValueError(f"{transforms} gives values too large for float32")
        return maps

    def _fill_value(self, fill: Fill) -> _Channels:
        """Returns the pixel, from 0 to 1, that has the padding's value at the point in the list where that is added."""
        (rescale, _), (scale, bias) = self._value_maps[0], self._value_maps[fill.normalizations_before]
        levels = self._three("fill", fill.levels)
        return tuple((levels[c] / 255 * rescale[c] - bias[c]) / scale[c] for c in range(3))

    def view(self, size: Size, frame_count: int, draw: Draw, stretch: Stretch, crop_number: int = 0) -> View:
        deadlines.check()  # a sampler may ask for millions
        view = View(*size, frame_count, stretch, crop_number)
        for transform in self.transforms:
            transform.fold_into(view, draw)
        return view

    def _views_of_clip(self, size: Size, frame_count: int, draw: Draw, stretch: Stretch) -> list[View]:
        """A clip's crops share its random numbers."""
        if self.crop_count == 1:
            return [self.view(size, frame_count, draw, stretch)]
        streams = itertools.tee(iter(draw, None), self.crop_count)
        return [self.view(size, frame_count, it.__next__, stretch, number) for number, it in enumerate(streams)]

    def views(
        self,
        size: Size,
        clips: int,
        frame_count: int,
        seed: "Seed | _core.Draws",
        stretch: Stretch = SQUARE,
        copy: Size | None = None,
        takes_crops: bool = False,
    ) -> Views:
        """With `copy`, the pixels will come from a copy of the source that was resized to that size.

        With `takes_crops`, the caller makes `crop_count` neighbouring clips of each of its own.
        """
        if self.crop_count > 1 and not takes_crops:
            raise ValueError(
                "ThreeCrop makes three clips of one, which this call has no axis for: use get_frames_at or another "
                "call that gives a FrameBatch, a sampler or a dataset"
            )
        clips = clips if self.is_random or self.crop_count > 1 else 1
        key = size, clips, frame_count, stretch, copy
        if (known := self._known_views.get(key)) is not None:
            return known
        draw: Draw = _no_draw
        if self.is_random:
            draw = seed if isinstance(seed, _core.Draws) else draw_from(seed)
        views = [view for _ in range(clips) for view in self._views_of_clip(size, frame_count, draw, stretch)]
        if copy is not None:
            for view in views:
                view.read_from_copy(size, copy)
        packed, geometry = b"".join(view.packed() for view in views), np.array([view.geometry() for view in views])
        fill = next((self._fill_value(view.fill) for view in views if view.fill), ())
        result = Views(packed, geometry, views[0].size, fill)
        if not self.is_random and clips == 1:
            if len(self._known_views) >= _MOST_KNOWN_VIEWS:
                self._known_views.clear()
            self._known_views[key] = result
        return result

    def core_format(self, views: Views) -> "_core.Format":
        return *self._format, *self._value_maps[-1], views.fill or (0.0, 0.0, 0.0)

    def shape(self, leading: tuple[int, ...], size: Size) -> tuple[int, ...]:
        """`leading` is (), (frames,) or (clips, frames)."""
        if self.layout == "NHWC":
            return (*leading, *size, self.channels)
        if self.layout == "CNHW":
            return (*leading[:-1], self.channels, *leading[-1:], *size)
        return (*leading, self.channels, *size)

    def clip_shape(self, view_count: int, frame_count: int, size: Size) -> tuple[int, ...]:
        """Only a clip of several views has an axis for them."""
        return self.shape((frame_count,) if view_count == 1 else (view_count, frame_count), size)

    def byte_count(self, shape: tuple[int, ...]) -> int:
        return math.prod(shape) * self._item_bytes

    def check_bytes(self, shape: tuple[int, ...], limits: Limits, name: str) -> None:
        if (size := self.byte_count(shape)) > limits.max_output_bytes:
            limit = f"Limits.max_output_bytes={limits.max_output_bytes}"
            raise LimitError(f"{name}: a result of shape {shape} takes {size} bytes, which exceeds {limit}")


@functools.lru_cache(maxsize=64)
def _remembered(items: tuple[tuple[str, Any], ...]) -> OutputSpec:
    return OutputSpec(dict(items))


DEFAULT_SPEC = OutputSpec({})
