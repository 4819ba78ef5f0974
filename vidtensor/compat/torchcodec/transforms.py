"""torchcodec's transforms. Its own classes serve too, as do torchvision's v2 namesakes."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch

import vidtensor as vt
from vidtensor import _torchvision

__all__ = ["CenterCrop", "DecoderTransform", "RandomCrop", "Resize"]


class DecoderTransform:
    """`size` is (height, width)."""

    def __init__(self, size: Sequence[int]) -> None:
        if len(size) != 2:
            raise ValueError(f"{type(self).__name__} must have a (height, width) pair for the size, not {size}")
        self.size = size

    @property
    def _sides(self) -> tuple[int, int]:
        return int(self.size[0]), int(self.size[1])

    def _native(self, height: int, width: int) -> Any:
        """For pictures of that size."""
        raise ValueError(f"Unsupported transform: {self!r}")


class Resize(DecoderTransform):
    """Bilinear and antialiased."""

    def _native(self, height: int, width: int) -> Any:
        return vt.Resize(self._sides)


class CenterCrop(DecoderTransform):
    def _native(self, height: int, width: int) -> Any:
        if self.size[0] > height or self.size[1] > width:
            raise RuntimeError(f"the crop of {tuple(self.size)} is greater than the input, {(height, width)}")
        return vt.CenterCrop(self._sides)


class RandomCrop(DecoderTransform):
    """It is drawn from torch's generator once, when a decoder is made."""

    def _native(self, height: int, width: int) -> Any:
        if self.size[0] > height or self.size[1] > width:
            raise ValueError(f"Input dimensions {(height, width)} are smaller than the crop size {self.size}")
        top, left = (
            int(torch.randint(0, spare + 1, ())) for spare in (height - self._sides[0], width - self._sides[1])
        )
        return vt.Crop(top, left, *self._sides)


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


def _passes(transforms: Iterable[Any], size: Sequence[int]) -> list[list[Any]]:
    """Our transforms. A pass can resize only once."""
    passes: list[list[Any]] = [[]]
    for transform in [*map(_as_ours, transforms)]:
        if min(transform.size) < 1:
            raise RuntimeError(f"the size of a {type(transform).__name__} must be positive, not {transform.size}")
        if isinstance(transform, Resize) and any(isinstance(earlier, vt.Resize) for earlier in passes[-1]):
            passes.append([])
        passes[-1].append(transform._native(*size))
        size = transform._sides
    return passes
