"""Bounds on the memory and the time that a decoder may be made to take."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass

from vidtensor._base import checks, deadlines, printable
from vidtensor._sources import name_of
from vidtensor.errors import LimitError

_LARGEST = 2**62


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Bounds that give a quick `LimitError` before memory is taken.

    Pass them as `limits=` to `VideoDecoder` or `probe`, or in the `decoder_options` of a dataset, plan or builder.

    Args:
        max_pixels: The most pixels in one picture. The default is twice the area of 16K video.
        max_frames: The most frames in a video, and in one call. The default is six days at 60 fps.
        max_output_bytes: The most bytes in the result of one call.
        max_seconds: The longest that opening may take, and each call after it. The decoder stays usable. By default
            there is no limit.

    Raises:
        TypeError: `max_seconds` is not a number, or another bound is not an integer.
        ValueError: A bound is not positive.
    """

    max_pixels: int = 2**28
    max_frames: int = 2**25
    max_output_bytes: int = 2**36
    max_seconds: float | None = None  # earlier pickles lack it, and get this default from the class

    def __post_init__(self) -> None:
        for name in ("max_pixels", "max_frames", "max_output_bytes"):
            vars(self)[name] = min(checks.integer(name, getattr(self, name), 1), _LARGEST)
        if isinstance(self.max_seconds, bool):
            raise TypeError(f"max_seconds must be a number, not {self.max_seconds}")
        if self.max_seconds is not None:
            vars(self)["max_seconds"] = checks.positive("max_seconds", self.max_seconds)


DEFAULT_LIMITS = Limits()
_UNTIMED = nullcontext()


@contextmanager
def _timed(seconds: float, source: object) -> Iterator[None]:
    try:
        with deadlines.within(seconds):
            yield
    except deadlines.OutOfTimeError:
        name = printable(name_of(source)) if isinstance(source, str) else f"<{type(source).__name__}>"
        raise LimitError(f"{name}: it takes longer than Limits.max_seconds={seconds:g}") from None


def timed(limits: Limits, source: object) -> AbstractContextManager[None]:
    """Makes a block count as one call, so that its waits and its calls of the core share `max_seconds`.

    `source` is what the error names.
    """
    return _UNTIMED if limits.max_seconds is None else _timed(limits.max_seconds, source)
