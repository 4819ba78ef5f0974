"""The checked settings of a file's streams, as the core takes them."""

from collections.abc import Mapping
from fractions import Fraction
from types import NoneType
from typing import NamedTuple

from vidtensor import _core
from vidtensor._base import Size, checks

_CODEC_SPELLINGS = {"h265": "hevc", "avc1": "h264", "mp4v": "mpeg4"}
_LARGEST_TERM = 65535  # of a frame rate; MPEG-4 takes no more
_LARGEST_C_INT = 2**31 - 1
_MAX_SAMPLE_RATE = 384000
_MAX_SIDE = 1 << 20
_DEFAULT = -1  # for the pixel format and the rate factor
ENCODERS_BIT_RATE = -1  # in place of vidtensor's default, which is higher


def _rate(fps: object) -> tuple[int, int]:
    """People write 29.97 and 23.976 for rates that are really so many thousands over 1001."""
    rate = Fraction(checks.positive("fps", fps))
    if not 1 / _LARGEST_TERM <= rate <= _LARGEST_TERM:
        raise ValueError(f"fps must be between 1/{_LARGEST_TERM} and {_LARGEST_TERM}, not {fps}")
    television = Fraction(round(rate * Fraction(1001, 1000)) * 1000, 1001)
    if abs(rate - television) < rate * 2e-6:
        return television.as_integer_ratio()
    return rate.limit_denominator(min(int(_LARGEST_TERM / rate), _LARGEST_TERM)).as_integer_ratio()


def _pixel_format(name: str | None) -> int:
    checks.instance("pixel_format", name, (str, NoneType), "a name such as 'yuv420p'")
    number = _DEFAULT if name is None else _core.pixel_format_named(name)
    if name is not None and number < 0:
        raise ValueError(f"unknown pixel_format {name!r}")
    return number


def _crf(crf: object) -> float:
    if crf is not None and checks.number("crf", crf) < 0:
        raise ValueError(f"crf must not be negative, not {crf}")
    return _DEFAULT if crf is None else checks.number("crf", crf)


def _value_range(given: object) -> tuple[float, float]:
    ends = [checks.number("value_range", end) for end in checks.items((0, 1) if given is None else given)]
    if len(ends) != 2 or not -1e30 < ends[0] < ends[1] - 1e-30 < 1e30:
        raise ValueError(f"value_range must be (lowest, highest), not {given!r}")
    return ends[0], ends[1]


def _count(name: str, value: object, most: int = _LARGEST_C_INT) -> int:
    """Returns 0 for None."""
    count = 0 if value is None else checks.integer(name, value, 1)
    if count > most:
        raise ValueError(f"{name} must be at most {most}, not {count}")
    return count


def _options(given: Mapping[str, object] | None) -> tuple[tuple[str, str], ...]:
    checks.instance("options", given, (Mapping, NoneType), "a dict")
    items = (given or {}).items()
    return tuple((key, str(int(value) if isinstance(value, bool) else value)) for key, value in items)


class VideoSettings(NamedTuple):
    fps: object
    codec: str | None = None
    pixel_format: str | None = None
    crf: float | None = None
    keyframe_interval: int | None = None
    value_range: tuple[float, float] | None = None
    threads: int = 0
    options: Mapping[str, object] | None = None
    is_lenient: bool = False  # a `crf` or an option that means nothing to the encoder is ignored
    size: Size | None = None  # it announces uint8 RGB, so that the encoder opens at once

    def checked(self) -> tuple[object, ...]:
        checks.instance("codec", codec := self.codec, (str, NoneType), "a name such as 'h264'")
        height, width = self.size or (None, None)
        return (
            codec and _CODEC_SPELLINGS.get(codec.lower(), codec.lower()),
            _pixel_format(self.pixel_format),
            _rate(self.fps),
            _crf(self.crf),
            _count("keyframe_interval", self.keyframe_interval),
            min(checks.integer("threads", self.threads, 0), 4 * _core.cpu_count()),
            _options(self.options),
            self.is_lenient,
            _value_range(self.value_range),
            (_count("height", height, _MAX_SIDE), _count("width", width, _MAX_SIDE)),
        )


class SoundSettings(NamedTuple):
    sample_rate: int
    channels: int | None = None  # if they are given, the encoder opens at once
    peak: float = 1  # samples that are plainly louder are refused
    stored_rate: int | None = None
    stored_channels: int | None = None
    bit_rate: int | None = None

    def checked(self) -> tuple[object, ...]:
        return (
            _count("sample_rate", self.sample_rate, _MAX_SAMPLE_RATE),
            _count("num_channels", self.channels),
            self.peak,
            _count("the stored sample_rate", self.stored_rate, _MAX_SAMPLE_RATE),
            _count("the stored num_channels", self.stored_channels),
            self.bit_rate if self.bit_rate == ENCODERS_BIT_RATE else _count("bit_rate", self.bit_rate),
        )
