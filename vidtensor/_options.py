"""The output options: checked, and turned into what the C core takes."""

import functools
import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypedDict

import numpy as np
from numpy.typing import NDArray

from vidtensor import _checks, _torchvision
from vidtensor._random import Draw, Seed, draw_from, never
from vidtensor._view import SQUARE, Fill, View
from vidtensor.tensor import DTYPES
from vidtensor.transforms import Normalize, Rescale, SquarePixels, _Geometric, _per_channel, _Transform

# In the order of core.h's enums.
LAYOUTS = ("NCHW", "NHWC", "CNHW")
COLORS = ("rgb", "bgr", "gray")
HWACCELS = ("auto", "nvdec", "off")


class DefaultOptions(TypedDict, total=False):
    transforms: Sequence[Any] | None
    dtype: Any
    layout: str
    color: str
    tone_map: bool | None
    seed: Seed
    output: str | None
    device: Any


class CallOptions(DefaultOptions, total=False):
    hwaccel: str
    out: Any


class Views(NamedTuple):
    """The folded transforms of a request: one view for all its clips, or one for each."""

    packed: bytes
    geometry: NDArray[np.float64]
    size: tuple[int, int]
    fill: tuple[float, ...]  # empty if nothing is padded


def _flatten(transforms: Any) -> Iterator[_Transform]:
    if isinstance(transforms, _Transform):
        yield transforms
    elif _torchvision.is_torchvision(transforms):
        yield from _flatten(_torchvision.translate(transforms))
    elif isinstance(transforms, Sequence) and not isinstance(transforms, str | bytes):
        for transform in transforms:
            yield from _flatten(transform)
    else:
        raise TypeError(f"transforms must be vidtensor's or their torchvision namesakes, not {transforms!r:.80}")


def _dtype_name(dtype: Any) -> str:
    if isinstance(dtype, np.dtype | type) and np.dtype(dtype).isnative:
        dtype = np.dtype(dtype).name
    return _checks.choice("dtype", str(dtype).removeprefix("torch."), DTYPES)


class Options:
    """A complete, checked set of output options, but for `seed` and `out`."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        for name in given.keys() - DefaultOptions.__optional_keys__ - {"hwaccel"}:
            raise TypeError(f"unexpected keyword argument {name!r}")
        self.given = dict(given)
        self.dtype = _dtype_name(given.get("dtype", "uint8"))
        self.layout = _checks.choice("layout", given.get("layout", "NCHW"), LAYOUTS)
        self.color = _checks.choice("color", given.get("color", "rgb"), COLORS)
        self.channels = 1 if self.color == "gray" else 3
        output = given.get("output") or ("dlpack" if self.dtype == "bfloat16" else "numpy")
        self.output = _checks.choice("output", output, ("numpy", "torch", "dlpack"))
        if self.output == "numpy" and self.dtype == "bfloat16":
            raise ValueError("NumPy has no bfloat16: use output='torch' or output='dlpack'")
        self.device = None if given.get("device") is None else _checks.device(given["device"])
        self.is_for_gpu = self.device not in (None, "cpu")
        if self.is_for_gpu and given.get("output") == "numpy":
            raise ValueError(f"NumPy cannot hold a result on {self.device}: use output='torch' or output='dlpack'")
        self.hwaccel = _checks.choice("hwaccel", given.get("hwaccel", "auto"), HWACCELS)
        tone_map = given.get("tone_map")
        self.tone_map = self.dtype != "uint16" if tone_map is None else _checks.flag("tone_map", tone_map)

        transforms = () if given.get("transforms") is None else tuple(_flatten(given["transforms"]))
        self.given["transforms"] = transforms
        geometric = [transform for transform in transforms if isinstance(transform, _Geometric)]
        self.is_random = any(transform._random for transform in geometric)
        self.squares_pixels = any(isinstance(transform, SquarePixels) for transform in geometric)
        resizes = [transform for transform in geometric if transform._resizes]
        self.resizes = bool(resizes)
        if len(resizes) > 1:
            raise ValueError(f"the transforms cannot fold into one pass: {resizes[0]} and {resizes[1]} both resize")
        self._value_maps = self._fold_values([t for t in transforms if not isinstance(t, _Geometric)])
        self._codes = DTYPES.index(self.dtype), LAYOUTS.index(self.layout), COLORS.index(self.color), self.tone_map
        self._last_views: tuple[tuple[float, ...], Views] | None = None

    def overridden(self, given: Mapping[str, Any]) -> "Options":
        """A loader gives the same options with every call, so they are checked and folded only once."""
        changes = {name: value for name, value in given.items() if name not in ("seed", "out")}
        if not changes:
            return self
        merged = self.given | changes
        transforms = merged["transforms"]
        if type(transforms) in (list, tuple) and all(isinstance(transform, _Transform) for transform in transforms):
            merged["transforms"] = tuple(transforms)
            if all(name == "transforms" or isinstance(value, Hashable) for name, value in merged.items()):
                return _remembered(tuple(merged.items()))
        return Options(merged)

    def _three(self, name: str, values: Any) -> tuple[float, ...]:
        checked = _per_channel(name, values)
        if len(checked) > self.channels:
            raise ValueError(f"{name} has three values, but color='gray' has one channel")
        return checked * (3 // len(checked))

    def _fold_values(self, transforms: list[_Transform]) -> list[tuple[tuple[float, ...], tuple[float, ...]]]:
        """The scale and bias of each channel: before any `Normalize`, and after each."""
        scale: tuple[float, ...] = (1.0,) * 3
        bias: tuple[float, ...] = (0.0,) * 3
        maps = []
        for position, transform in enumerate(transforms):
            if self.dtype.startswith("uint"):
                raise ValueError(
                    f"{type(transform).__name__} needs a float dtype, not {self.dtype}: pass dtype='float32'"
                )
            if isinstance(transform, Rescale):
                if position > 0:
                    raise ValueError("Rescale replaces the factor 1/255, so it comes once, and before Normalize")
                scale = (255 * transform.factor,) * 3
            elif isinstance(transform, Normalize):
                maps.append((scale, bias))
                mean, std = self._three("mean", transform.mean), self._three("std", transform.std)
                scale = tuple(scale[c] / std[c] for c in range(3))
                bias = tuple((bias[c] - mean[c]) / std[c] for c in range(3))
        if not all(abs(value) < 1e30 for value in scale + bias):
            raise ValueError(f"{transforms} gives values too large for float32")
        return [*maps, (scale, bias)]

    def _fill_value(self, fill: Fill) -> tuple[float, ...]:
        """The pixel, from 0 to 1, that would have the padding's value at the place in the list where that is added."""
        (rescale, _), (scale, bias) = self._value_maps[0], self._value_maps[fill.normalizations_before]
        levels = self._three("fill", fill.levels)
        return tuple((levels[c] / 255 * rescale[c] - bias[c]) / scale[c] for c in range(3))

    def view(self, size: tuple[int, int], frame_count: int, draw: Draw, stretch: tuple[float, float]) -> View:
        view = View(*size, frame_count, stretch)
        for transform in self.given["transforms"]:
            if isinstance(transform, _Geometric):
                transform._apply(view, draw)
            view.normalizations += isinstance(transform, Normalize)
        return view

    def views(
        self,
        size: tuple[int, int],
        clip_count: int,
        frame_count: int,
        seed: Seed,
        stretch: tuple[float, float] = SQUARE,
        copy_size: tuple[int, int] | None = None,
    ) -> Views:
        """With `copy_size`, the pixels will come from a copy of the source that was resized to that."""
        key, last = (*size, frame_count, *stretch, *(copy_size or ())), self._last_views
        if last is not None and last[0] == key:
            return last[1]
        draw = draw_from(seed) if self.is_random else never
        views = [self.view(size, frame_count, draw, stretch) for _ in range(clip_count if self.is_random else 1)]
        if copy_size is not None:
            for view in views:
                view.read_from_copy(size, copy_size)
        result = Views(
            b"".join(view.packed() for view in views),
            np.array([view.geometry() for view in views]),
            views[0].size,
            next((self._fill_value(view.fill) for view in views if view.fill), ()),
        )
        if not self.is_random:
            self._last_views = key, result
        return result

    def core_format(
        self, views: Views
    ) -> tuple[int, int, int, bool, tuple[float, ...], tuple[float, ...], tuple[float, ...]]:
        return *self._codes, *self._value_maps[-1], views.fill or (0.0, 0.0, 0.0)

    def shape(self, leading: tuple[int, ...], size: tuple[int, int]) -> tuple[int, ...]:
        """`leading` is (), (frames,) or (clips, frames)."""
        if self.layout == "NHWC":
            return (*leading, *size, self.channels)
        if self.layout == "CNHW":
            return (*leading[:-1], self.channels, *leading[-1:], *size)
        return (*leading, self.channels, *size)

    def byte_count(self, shape: tuple[int, ...]) -> int:
        return math.prod(shape) * {"uint8": 1, "float32": 4}.get(self.dtype, 2)


@functools.lru_cache(maxsize=64)
def _remembered(items: tuple[tuple[str, Any], ...]) -> Options:
    return Options(dict(items))


DEFAULTS = Options({})
