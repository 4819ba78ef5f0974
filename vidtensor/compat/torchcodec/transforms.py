"""torchcodec's transforms. Its own classes serve too, as do torchvision's v2 namesakes."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch

import vidtensor as vt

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


def _rules(kind: type, transform: Any) -> dict[str, bool]:
    """Returns what torchcodec asks of a torchvision transform, and whether this one keeps to it."""
    if kind is Resize:
        return {
            "it must use bilinear interpolation": getattr(transform.interpolation, "value", transform.interpolation)
            == "bilinear",
            "it must have antialias enabled": transform.antialias is not False,
            "it must have a size specified": transform.size is not None,
        }
    if kind is RandomCrop:
        return {
            "it must not specify padding": transform.padding is None,
            "it must not specify pad_if_needed": not transform.pad_if_needed,
            "its fill must be 0": transform.fill == 0,
            "its padding_mode must be constant": transform.padding_mode == "constant",
        }
    return {}


def _as_ours(transform: Any) -> DecoderTransform:
    if isinstance(transform, DecoderTransform):
        return transform
    kinds = {kind.__name__: kind for kind in (Resize, CenterCrop, RandomCrop)}
    if type(transform).__module__.startswith("torchcodec.") and type(transform).__name__ in kinds:
        return kinds[type(transform).__name__](transform.size)
    bases = [base for base in type(transform).__mro__ if base.__module__.startswith("torchvision.transforms.v2")]
    if not bases or (kind := kinds.get(bases[0].__name__)) is None:
        raise ValueError(f"Unsupported transform: {transform!r}; it must be a Resize, a CenterCrop or a RandomCrop")
    for rule, is_kept in _rules(kind, transform).items():
        if not is_kept:
            raise ValueError(f"{transform!r}: {rule}")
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
