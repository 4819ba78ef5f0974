"""The shapes that a dataset's clips may have, and which of them suits a row."""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from vidtensor._base import Size, checks
from vidtensor.errors import UnfitError

# Sizes are rounded, so those of one nominal aspect differ a little: 426x240 and 854x480 are both 16:9.
_SAME_ASPECT = 0.02
_BITS = 21  # for each of a bucket's numbers, in its code


class Bucket(NamedTuple):
    frames: int
    height: int
    width: int

    @property
    def code(self) -> int:
        """One positive number for arrays, which is the same in every dataset."""
        return (self.frames << _BITS | self.height) << _BITS | self.width

    @classmethod
    def of_code(cls, code: int) -> "Bucket":
        return cls(*((code >> shift) % (1 << _BITS) for shift in (2 * _BITS, _BITS, 0)))


def checked_buckets(given: Iterable[Any]) -> tuple[Bucket, ...]:
    buckets = []
    for shape in checks.items(given):
        numbers = [checks.integer("each number of a bucket", number, 1) for number in checks.items(shape)]
        if len(numbers) != len(Bucket._fields) or max(numbers) >> _BITS:
            raise ValueError(f"buckets must be a list of (frames, height, width), but holds {shape!r}")
        buckets.append(Bucket(*numbers))
    if not buckets:
        raise ValueError("buckets is empty")
    return tuple(buckets)


def choose_bucket(buckets: tuple[Bucket, ...], size: Size, can_fill: Callable[[int], bool]) -> Bucket:
    """Takes the nearest aspect, then the longest length, and then the largest size that does not enlarge the video."""
    lengths = {length for length in {bucket.frames for bucket in buckets} if can_fill(length)}
    aspects = {bucket: math.log(bucket.width / bucket.height) for bucket in buckets if bucket.frames in lengths}
    if not aspects:
        raise UnfitError(f"it is too short for the shortest bucket, of {min(buckets).frames} frames")
    nearest = min(aspects.values(), key=lambda aspect: abs(aspect - math.log(size[1] / size[0])))

    def merit(bucket: Bucket) -> tuple[int, int]:
        enlarges, area = bucket.height > size[0] or bucket.width > size[1], bucket.height * bucket.width
        return bucket.frames, -area if enlarges else area

    return max((bucket for bucket, aspect in aspects.items() if abs(aspect - nearest) <= _SAME_ASPECT), key=merit)
