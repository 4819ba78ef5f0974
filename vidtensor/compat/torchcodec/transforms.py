"""torchcodec's transforms. Its own classes serve too, as do torchvision's v2 namesakes."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch

import vidtensor as vt
from vidtensor.transforms import _torchvision

__all__ = ["CenterCrop", "DecoderTransform", "RandomCrop", "Resize"]


class DecoderTransform:
    """The base of the drop-in's transforms.

    Args:
        size: (height, width).

    Raises:
        ValueError: `size` is not a pair.
    """

    def __init__(self, size: Sequence[int]) -> None:
        if len(size) != 2:
            raise ValueError(f"{type(self).__name__} must have a (height, width) pair for the size, not {size}")
        self.size = size


class Resize(DecoderTransform):
    """A bilinear, antialiased resize.

    Args:
        size: (height, width).

    Raises:
        ValueError: `size` is not a pair.
    """


class CenterCrop(DecoderTransform):
    """The middle of the picture.

    Args:
        size: (height, width).

    Raises:
        ValueError: `size` is not a pair.
    """


class RandomCrop(DecoderTransform):
    """A rectangle whose place is drawn from torch's generator once, when a decoder is made.

    Args:
        size: (height, width).

    Raises:
        ValueError: `size` is not a pair.
    """


def _native(transform: DecoderTransform, height: int, width: int) -> vt.Transform:
    """Returns vidtensor's own transform, for pictures of this size."""
    rows, columns = map(int, transform.size)
    fits = transform.size[0] <= height and transform.size[1] <= width
    if isinstance(transform, Resize):
        return vt.Resize((rows, columns))
    if isinstance(transform, CenterCrop):
        if not fits:
            raise RuntimeError(f"the crop of {tuple(transform.size)} is greater than the input, {(height, width)}")
        return vt.CenterCrop((rows, columns))
    if not isinstance(transform, RandomCrop):
        raise ValueError(f"Unsupported transform: {transform!r}")
    if not fits:
        raise ValueError(f"Input dimensions {(height, width)} are smaller than the crop size {transform.size}")
    top, left = (int(torch.randint(0, spare + 1, ())) for spare in (height - rows, width - columns))
    return vt.Crop(top, left, rows, columns)


def _as_ours(transform: Any) -> DecoderTransform:
    if isinstance(transform, DecoderTransform):
        return transform
    kinds = {kind.__name__: kind for kind in (Resize, CenterCrop, RandomCrop)}
    if type(transform).__module__.startswith("torchcodec.") and type(transform).__name__ in kinds:
        return kinds[type(transform).__name__](transform.size)
    bases = [base for base in type(transform).__mro__ if base.__module__.startswith("torchvision.transforms.v2")]
    if not bases or (kind := kinds.get(bases[0].__name__)) is None:
        raise ValueError(f"Unsupported transform: {transform!r}; it must be a Resize, a CenterCrop or a RandomCrop")
    if kind is Resize and (_torchvision.interpolation_of(transform) != "bilinear" or transform.size is None):
        raise ValueError(f"{transform!r} must use bilinear interpolation, and have a size specified")
    if kind is RandomCrop:
        padding = transform.padding, transform.pad_if_needed, transform.fill, transform.padding_mode
        if padding != (None, False, 0, "constant"):
            raise ValueError(f"{transform!r} must not specify padding, pad_if_needed, fill or padding_mode")
    return kind(transform.size)


def native_passes(transforms: Iterable[Any], size: Sequence[int]) -> list[list[vt.Transform]]:
    """Returns vidtensor's own transforms for each pass. A pass can resize only once."""
    passes: list[list[vt.Transform]] = [[]]
    for transform in [*map(_as_ours, transforms)]:
        if min(transform.size) < 1:
            raise RuntimeError(f"the size of a {type(transform).__name__} must be positive, not {transform.size}")
        if isinstance(transform, Resize) and any(isinstance(earlier, vt.Resize) for earlier in passes[-1]):
            passes.append([])
        passes[-1].append(_native(transform, *size))
        size = [int(side) for side in transform.size]
    return passes
