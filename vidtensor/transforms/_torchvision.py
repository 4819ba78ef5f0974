"""Reads torchvision's transforms as ours, without importing torchvision."""

from typing import Any

from vidtensor import transforms


def is_torchvision(transform: object) -> bool:
    return type(transform).__module__.startswith("torchvision.transforms")


def interpolation_of(transform: Any) -> Any:
    name = str(getattr(transform.interpolation, "value", transform.interpolation))
    if name == "nearest":
        raise ValueError(f"{transform!r}: torchvision's NEAREST is shifted by half a pixel; use NEAREST_EXACT")
    if transform.antialias is False and name != "nearest-exact":
        raise ValueError(f"{transform!r}: vidtensor always antialiases; use antialias=True")
    return name


def translate(transform: Any) -> list[object]:
    """Returns our namesake of a torchvision transform, or the contents of a Compose."""
    match type(transform).__name__:
        case "Compose":
            return list(transform.transforms)
        case "Resize":
            return [transforms.Resize(transform.size, interpolation_of(transform), transform.max_size)]
        case "CenterCrop":
            return [transforms.CenterCrop(transform.size)]
        case "RandomCrop":
            if transform.padding is not None or transform.pad_if_needed:
                raise ValueError(f"{transform!r}: padding before a random crop is not supported")
            return [transforms.RandomCrop(transform.size)]
        case "RandomResizedCrop":
            size, scale, ratio = transform.size, transform.scale, transform.ratio
            return [transforms.RandomResizedCrop(size, scale, ratio, interpolation_of(transform))]
        case "RandomHorizontalFlip":
            return [transforms.RandomHorizontalFlip(transform.p)]
        case "Normalize":
            return [transforms.Normalize(transform.mean, transform.std)]
        case "RandomGrayscale":
            return [transforms.RandomGrayscale(transform.p)]
        case "ColorJitter":
            raise ValueError(
                f"{transform!r} clips after each of its steps, so it cannot fold into vidtensor's one pass; use "
                "vidtensor.ColorJitter, whose pixels differ, or apply it to the result"
            )
        case "ToDtype" | "ToTensor" | "ToImage" | "ConvertImageDtype":
            raise ValueError(f"leave out {transform!r}: the option dtype='float32' gives values from 0 to 1")
    raise ValueError(f"{transform!r} cannot fold into vidtensor's one pass; apply it to the result instead")
