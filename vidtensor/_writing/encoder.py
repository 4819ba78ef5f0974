"""A writer of the core together with its destination, from checked settings to a committed file."""

import os
import threading
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from types import NoneType
from typing import Any, NamedTuple, Self, TypedDict

import numpy as np
from numpy.typing import NDArray

from vidtensor import _core
from vidtensor._base import checks, printable
from vidtensor._writing.destination import Destination, Writable

_FORMATS = {
    **{name: name for name in ("mp4", "mov", "matroska", "webm", "gif", "mpegts", "avi")},
    "m4v": "mp4",
    "mkv": "matroska",
    "ts": "mpegts",
}
_SOUND_FORMATS = {
    **{name: name for name in ("wav", "flac", "opus", "ogg", "mp3", "adts")},
    "m4a": "ipod",
    "aac": "adts",
}
_CODEC_SPELLINGS = {"h265": "hevc", "avc1": "h264", "mp4v": "mpeg4"}
_LARGEST_TERM = 65535  # of a frame rate; MPEG-4 takes no more
_LARGEST_C_INT = 2**31 - 1
_MAX_SAMPLE_RATE = 384000
_DEFAULT = -1  # for the pixel format and the rate factor


class Settings(TypedDict, total=False):
    codec: str | None
    pixel_format: str | None
    crf: float | None
    keyframe_interval: int | None
    format: str | None
    value_range: tuple[float, float] | None
    sample_rate: int | None
    threads: int
    options: Mapping[str, object] | None


class StoredSound(NamedTuple):
    """Each is 0 for the default."""

    sample_rate: int = 0
    channels: int = 0
    bit_rate: int = 0


NO_VIDEO = object()  # in place of the frame rate, for a file of sound alone


def _rate(fps: object) -> tuple[int, int]:
    """People write 29.97 and 23.976 for rates that are really so many thousands over 1001."""
    rate = Fraction(checks.positive("fps", fps))
    if not 1 / _LARGEST_TERM <= rate <= _LARGEST_TERM:
        raise ValueError(f"fps must be between 1/{_LARGEST_TERM} and {_LARGEST_TERM}, not {fps}")
    television = Fraction(round(rate * Fraction(1001, 1000)) * 1000, 1001)
    if abs(rate - television) < rate * 2e-6:
        return television.as_integer_ratio()
    return rate.limit_denominator(min(int(_LARGEST_TERM / rate), _LARGEST_TERM)).as_integer_ratio()


def _format(given: str | None, destination: Destination, formats: Mapping[str, str]) -> str | None:
    if given is not None:
        return formats[checks.choice("format", given, formats)]
    suffix = os.path.splitext(destination.name)[1][1:].lower()
    if suffix not in formats and destination.needs_suffix:
        suffixes = ", ".join(f".{name}" for name in formats if name not in ("matroska", "mpegts", "adts"))
        raise ValueError(f"{printable(destination.name)} must end in one of {suffixes}, unless format is given")
    return formats.get(suffix)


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


def _abandon(destination: Destination, process: int) -> None:
    if os.getpid() == process:
        destination.release()
        message = f"{printable(destination.name)} was not finished, because its VideoWriter was never closed"
        warnings.warn(message, RuntimeWarning, stacklevel=1)


class Encoder:
    """Threads may share it."""

    def __init__(self, dest: Writable, fps: object, settings: Settings, sound: StoredSound = StoredSound()) -> None:  # noqa: B008
        codec = settings.get("codec")
        checks.instance("codec", codec, (str, NoneType), "a name such as 'h264'")
        self.sample_rate = _count("sample_rate", settings.get("sample_rate"), _MAX_SAMPLE_RATE)
        arguments = (
            codec and _CODEC_SPELLINGS.get(codec.lower(), codec.lower()),
            _pixel_format(settings.get("pixel_format")),
            (0, 1) if fps is NO_VIDEO else _rate(fps),
            _crf(settings.get("crf")),
            _count("keyframe_interval", settings.get("keyframe_interval")),
            min(checks.integer("threads", settings.get("threads", 0), 0), 4 * _core.cpu_count()),
            _options(settings.get("options")),
            _value_range(settings.get("value_range")),
            (self.sample_rate, *sound),
        )
        self._destination = destination = Destination.of(dest)
        try:
            container = _format(
                settings.get("format"), destination, _FORMATS | _SOUND_FORMATS if fps is NO_VIDEO else _FORMATS
            )
            destination.open()
            self._core: _core.Writer | None = _core.Writer(
                destination.name, destination.descriptor, container, *arguments
            )
        except BaseException:
            destination.release()
            raise
        self._process, self._lock = os.getpid(), threading.Lock()
        self._has_hole = False  # part of a stream may not have been written
        self._abandonment = weakref.finalize(self, _abandon, destination, self._process)

    def _call(self, method: Callable[..., bytes], *arguments: Any) -> None:
        self._check_process()
        with self._lock:
            if self._core is None:
                raise ValueError(f"{printable(self._destination.name)}: the writer is closed")
            streamed = method(self._core, *arguments)
            try:
                self._destination.receive(streamed)
            except BaseException:
                self._release()
                self._has_hole = True
                raise

    def _check_process(self) -> None:
        if os.getpid() != self._process:
            raise ValueError("a VideoWriter can be used only by the process that opened it")

    def _release(self) -> None:
        self._core = None
        if self._abandonment.detach():
            self._destination.release()

    def add(self, frames: Sequence[object]) -> None:
        self._call(_core.Writer.add, tuple(frames))

    def add_sound(self, rows: NDArray[np.float32]) -> None:
        self._call(_core.Writer.add_sound, rows)

    def finish(self) -> None:
        self._check_process()
        with self._lock:
            if self._has_hole:
                self._has_hole = False
                raise ValueError(f"{printable(self._destination.name)} is unfinished, as a write to it was cut short")
            try:
                if self._core is not None:
                    self._destination.receive(self._core.finish())
                    self._destination.commit()
            finally:
                self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        if kind is None:
            self.finish()
        elif os.getpid() == self._process:
            with self._lock:
                self._release()
