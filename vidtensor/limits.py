"""Bounds on what a decoder may be made to allocate."""

from dataclasses import dataclass

from vidtensor._base import checks


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Bounds that give a quick `LimitError` before memory is taken. Pass them to `VideoDecoder` as `limits=`.

    Args:
        max_pixels: The most pixels in one picture. The default is twice the area of 16K video.
        max_frames: The most frames in a video, and in one call. The default is six days at 60 fps.
        max_output_bytes: The most bytes in the result of one call.

    Raises:
        TypeError: A bound is not an integer.
        ValueError: A bound is not positive.
    """

    max_pixels: int = 2**28
    max_frames: int = 2**25
    max_output_bytes: int = 2**36

    def __post_init__(self) -> None:
        vars(self).update({name: min(checks.integer(name, value, 1), 2**62) for name, value in vars(self).items()})


DEFAULT_LIMITS = Limits()
