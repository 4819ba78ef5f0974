"""Fitting the output options to a frame cache's size, and refusing those that need more pixels than it has."""

import bisect
import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from vidtensor._base import Size, SizeArgument, Stretch, draw_from
from vidtensor._output import DEFAULT_SPEC, OutputSpec
from vidtensor.errors import UnfitError
from vidtensor.transforms import RandomCrop, RandomResizedCrop, Resize
from vidtensor.transforms._view import View


@dataclass(frozen=True)
class _CacheResize(Resize):
    """A resize that the user did not ask for."""


def sample_spec(given: Mapping[str, Any], cache_size: SizeArgument | None) -> OutputSpec:
    """A cache's size applies unless the transforms resize, and does so for the videos that it lacks too."""
    if "out" in given:
        raise TypeError("out cannot be given here: each sample has memory of its own")
    spec = DEFAULT_SPEC.overridden(given)
    if cache_size is None or spec.resizes:
        return spec
    return spec.overridden({"transforms": (_CacheResize(cache_size), *spec.transforms)})


def _enlarges_stored_picture(spec: OutputSpec, view: View, size: Size, stored: Size) -> bool:
    until_resize = spec.transforms[: spec.transforms.index(spec.resizes[0]) + 1]
    crops_at_random = any(isinstance(it, RandomCrop | RandomResizedCrop) for it in until_resize)
    axes = (view.x, view.y) if view.transposed else (view.y, view.x)
    for axis, side, stored_side in zip(axes, size, stored, strict=True):
        available = stored_side if crops_at_random else math.ceil(axis.source_size * stored_side / side)
        rounding = int(stored_side > min(stored) and not crops_at_random)  # resizes differ in how the long side ends
        if stored_side < side and axis.scaled_size > available + rounding:
            return True
    return False


def _suffices(cache_size: SizeArgument, spec: OutputSpec, size: Size, frame_count: int, stretch: Stretch) -> bool:
    height, width = Resize(cache_size).output_size(*size)
    if height >= size[0] and width >= size[1]:
        return True
    first, *others = spec.transforms
    if not isinstance(first, _CacheResize):
        view = spec.view(size, frame_count, draw_from(0), stretch)
        return not _enlarges_stored_picture(spec, view, size, (height, width))
    try:
        resized = spec.overridden({"transforms": (Resize(cache_size), *others)})
        return not resized.view(size, frame_count, draw_from(0), stretch).is_padded
    except UnfitError:
        return False


@functools.lru_cache(maxsize=1024)
def size_to_build(
    cache_size: SizeArgument, spec: OutputSpec, size: Size, frame_count: int, stretch: Stretch
) -> int | None:
    """Returns the least size that serves these options for a video of this size, or None if the cache's does."""
    suffices = functools.partial(_suffices, spec=spec, size=size, frame_count=frame_count, stretch=stretch)
    return None if suffices(cache_size) else 1 + bisect.bisect_left(range(1, min(size)), True, key=suffices)
