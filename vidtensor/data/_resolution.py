"""Fitting the output options to a frame cache's size, and refusing those that need more pixels than it has."""

import bisect
import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from vidtensor._options import DEFAULTS, Options
from vidtensor._random import draw_from
from vidtensor._view import View
from vidtensor.errors import _UnfitError
from vidtensor.transforms import RandomCrop, RandomResizedCrop, Resize

_Size = tuple[int, int]


@dataclass(frozen=True)
class _CacheResize(Resize):
    """A resize that the user did not ask for."""


def sample_options(given: Mapping[str, Any], cache_size: Any) -> Options:
    """A cache's size applies unless the transforms resize, and does so for the videos that it lacks too."""
    if "out" in given:
        raise TypeError("out cannot be given here: each sample has memory of its own")
    options = DEFAULTS.overridden(given)
    if cache_size is None or options.resizes:
        return options
    return options.overridden({"transforms": (_CacheResize(cache_size), *options.given["transforms"])})


def _enlarges_stored_picture(options: Options, view: View, size: _Size, stored: _Size) -> bool:
    transforms = options.given["transforms"]
    resize = next(at for at, transform in enumerate(transforms) if getattr(transform, "_resizes", False))
    crops_at_random = any(isinstance(it, RandomCrop | RandomResizedCrop) for it in transforms[: resize + 1])
    axes = (view.x, view.y) if view.transposed else (view.y, view.x)
    for axis, side, stored_side in zip(axes, size, stored, strict=True):
        available = stored_side if crops_at_random else math.ceil(axis.source_size * stored_side / side)
        rounding = int(stored_side > min(stored) and not crops_at_random)  # resizes differ in how the long side ends
        if stored_side < side and axis.scaled_size > available + rounding:
            return True
    return False


def _suffices(cache_size: Any, options: Options, size: _Size, frame_count: int, stretch: tuple[float, float]) -> bool:
    height, width = Resize(cache_size)._target(*size)
    if height >= size[0] and width >= size[1]:
        return True
    first, *others = options.given["transforms"]
    if not isinstance(first, _CacheResize):
        view = options.view(size, frame_count, draw_from(0), stretch)
        return not _enlarges_stored_picture(options, view, size, (height, width))
    try:
        resized = options.overridden({"transforms": (Resize(cache_size), *others)})
        return not resized.view(size, frame_count, draw_from(0), stretch).is_padded
    except _UnfitError:
        return False


@functools.lru_cache(maxsize=1024)
def size_to_build(
    cache_size: Any, options: Options, size: _Size, frame_count: int, stretch: tuple[float, float]
) -> int | None:
    """The least size that serves these options for a video of this size, or None if the cache's does."""
    suffices = functools.partial(_suffices, options=options, size=size, frame_count=frame_count, stretch=stretch)
    return None if suffices(cache_size) else 1 + bisect.bisect_left(range(1, min(size)), True, key=suffices)
