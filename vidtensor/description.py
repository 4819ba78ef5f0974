"""What a frame in memory is, or is to become, under FFmpeg's names."""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

from vidtensor import _core
from vidtensor._base import checks

TAGS = ("color_space", "color_range", "color_transfer", "color_primaries")
_UNSPECIFIED = (2, 0, 2, 2)
_ALIASES: tuple[dict[str, str], ...] = (
    {"bt601": "bt470bg", "bt2020": "bt2020nc", "rgb": "gbr"},
    {"limited": "tv", "mpeg": "tv", "full": "pc", "jpeg": "pc"},
    {"pq": "smpte2084", "hlg": "arib-std-b67", "srgb": "iec61966-2-1"},
    {},
)


class Numbers(NamedTuple):
    """The core's VtDescription. These numbers differ between versions of FFmpeg, so they are never stored."""

    pixel_format: int
    width: int
    height: int
    space: int
    range: int
    transfer: int
    primaries: int


@functools.cache
def _tag_numbers(field: int) -> dict[str, int]:
    return {name: number for number in range(32) if (name := _core.tag_name(field, number))}


@dataclass(frozen=True)
class MediaDesc:
    """The size, pixel format, colour and device of a frame, under FFmpeg's names.

    Every field may be None. In a frame's own description that means unknown, and for `convert` it means unchanged.

    Args:
        width: In pixels.
        height: In pixels.
        pixel_format: For example "rgb24", "nv12" or "yuv420p10le".
        color_space: The YUV matrix, for example "bt709", "bt601" or "bt2020".
        color_range: "tv" (or "limited"), or "pc" (or "full").
        color_transfer: For example "bt709", "srgb", "pq" or "hlg".
        color_primaries: For example "bt709" or "bt2020".
        device: "cpu", "cuda", "cuda:N" or a `torch.device`.

    Raises:
        ValueError: A name is unknown, or a side is not from 1 to 2**20.
    """

    width: int | None = None
    height: int | None = None
    pixel_format: str | None = None
    color_space: str | None = None
    color_range: str | None = None
    color_transfer: str | None = None
    color_primaries: str | None = None
    device: Any = None

    def __post_init__(self) -> None:
        fields = vars(self)
        for name in ("width", "height"):
            if fields[name] is not None:
                fields[name] = checks.integer(name, fields[name], 1)
                if fields[name] > 2**20:
                    raise ValueError(f"{name} must be at most {2**20}, not {fields[name]}")
        if self.pixel_format is not None:
            number = _core.pixel_format_named(self.pixel_format) if isinstance(self.pixel_format, str) else -1
            if number < 0:
                raise ValueError(f"unknown pixel_format {self.pixel_format!r}: use FFmpeg's names, such as 'nv12'")
            fields["pixel_format"] = _core.pixel_format_name(number)
        for field, name in enumerate(TAGS):
            if (given := fields[name]) is not None:
                known = _ALIASES[field].get(given, given) if isinstance(given, str) else given
                fields[name] = None if known == "unknown" else checks.choice(name, known, _tag_numbers(field))
        if self.device is not None:
            fields["device"] = checks.device(self.device)


@functools.lru_cache(maxsize=256)
def numbers_of(desc: MediaDesc) -> Numbers:
    pixel_format = -1 if desc.pixel_format is None else _core.pixel_format_named(desc.pixel_format)
    tags = (_tag_numbers(field).get(getattr(desc, name), _UNSPECIFIED[field]) for field, name in enumerate(TAGS))
    return Numbers(pixel_format, desc.width or 0, desc.height or 0, *tags)


@functools.lru_cache(maxsize=256)
def described(numbers: tuple[int, ...], device: str = "cpu") -> MediaDesc:
    pixel_format, width, height, *tags = numbers
    named = (field for field, tag in enumerate(tags) if tag in _tag_numbers(field).values())
    names = {TAGS[field]: _core.tag_name(field, tags[field]) for field in named}
    return MediaDesc(width, height, _core.pixel_format_name(pixel_format), **names, device=device)
