"""What a frame in memory is, or is to become, under FFmpeg's names."""

import functools
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from vidtensor import _checks, _core

TAGS = ("color_space", "color_range", "color_transfer", "color_primaries")
_UNSPECIFIED = (2, 0, 2, 2)
_ALIASES: tuple[dict[str, str], ...] = (
    {"bt601": "bt470bg", "bt2020": "bt2020nc", "rgb": "gbr"},
    {"limited": "tv", "mpeg": "tv", "full": "pc", "jpeg": "pc"},
    {"pq": "smpte2084", "hlg": "arib-std-b67", "srgb": "iec61966-2-1"},
    {},
)


class Numbers(NamedTuple):
    """VtDescription of core.h."""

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
    """Size, pixel format, colour and device. None is unknown in a frame's own, and unchanged in `convert`'s.

    Names are FFmpeg's: "nv12", "bt709", "tv". "bt601", "bt2020", "limited" and "full" are taken too.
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
                fields[name] = _checks.integer(name, fields[name], 1)
                if fields[name] > 2**20:
                    raise ValueError(f"{name} must be at most {2**20}, not {fields[name]}")
        if self.pixel_format is not None:
            number = _core.pixel_format_named(self.pixel_format) if isinstance(self.pixel_format, str) else -1
            if number < 0:
                raise ValueError(
                    f"unknown pixel_format {self.pixel_format!r}: use FFmpeg's names, as 'rgb24' or 'nv12'"
                )
            fields["pixel_format"] = _core.pixel_format_name(number)
        for field, name in enumerate(TAGS):
            if (given := fields[name]) is not None:
                known = _ALIASES[field].get(given, given) if isinstance(given, str) else given
                fields[name] = None if known == "unknown" else _checks.choice(name, known, _tag_numbers(field))
        if self.device is not None:
            fields["device"] = _checks.device(self.device)

    def __getstate__(self) -> dict[str, Any]:
        """Without `_numbers`, which differ between versions of FFmpeg."""
        return {name: value for name, value in vars(self).items() if name != "_numbers"}

    @cached_property
    def _numbers(self) -> Numbers:
        pixel_format = -1 if self.pixel_format is None else _core.pixel_format_named(self.pixel_format)
        tags = (_tag_numbers(field).get(getattr(self, name), _UNSPECIFIED[field]) for field, name in enumerate(TAGS))
        return Numbers(pixel_format, self.width or 0, self.height or 0, *tags)


@functools.lru_cache(maxsize=256)
def described(numbers: tuple[int, ...], device: str = "cpu") -> MediaDesc:
    pixel_format, width, height, *tags = numbers
    return MediaDesc(width, height, _core.pixel_format_name(pixel_format), *map(tag_name, range(4), tags), device)  # type: ignore[call-arg]


def tag_name(field: int, number: int) -> str | None:
    return _core.tag_name(field, number) if number in _tag_numbers(field).values() else None
