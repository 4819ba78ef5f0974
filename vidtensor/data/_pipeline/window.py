"""Serving the overlapping clips of a group from one pass through the video."""

import bisect
import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vidtensor import _core
from vidtensor._base import Pixels
from vidtensor._output import OutputSpec, Views, produce
from vidtensor._reading import VideoReader

# Each read takes many frames, because fewer packets can be dropped where one read ends and the next begins.
_PIXELS_PER_READ, _LEAST_FRAMES_PER_READ = 1 << 23, 8


class SlidingWindow:
    """Holds each frame of `rows` as it was decoded, until no later clip can want it.

    Clips must be read in the order of their earliest frames.
    """

    def __init__(self, reader: VideoReader, rows: NDArray[Any]) -> None:
        self._reader, self._converter = reader, _core.Converter()
        self._wanted: list[int] = np.unique(rows).tolist()
        self._held: dict[int, tuple[int, object]] = {}  # each with its own index, which a substitute's is not
        self._released = self._decoded = 0

    def _move_to(self, frames: list[int]) -> None:
        wanted, earliest, latest = self._wanted, min(frames), max(frames)
        while wanted[self._released] < earliest:
            del self._held[wanted[self._released]]
            self._released += 1
        if latest not in self._held:
            per_read = max(_PIXELS_PER_READ // math.prod(self._reader.size), _LEAST_FRAMES_PER_READ)
            end = max(bisect.bisect_right(wanted, latest), self._decoded + per_read)
            numbers = wanted[self._decoded : end]
            access = _core.ACCESS_SEQUENTIAL if end < len(wanted) else _core.ACCESS_RANDOM
            raw = self._reader.core.read_raw(delivered := np.array(numbers), access)
            self._held.update(zip(numbers, zip(delivered.tolist(), raw, strict=True), strict=True))
            self._decoded = end

    def read(self, frames: NDArray[np.int64], spec: OutputSpec, views: Views, out: Pixels) -> Pixels:
        """With several views, `frames` has a like row for each."""
        if spec.is_for_gpu and spec.hwaccel == "nvdec":  # NVDEC has too few surfaces to hold frames in
            return self._reader.read(frames, spec, views, out, _core.ACCESS_UNKNOWN)
        rows = np.atleast_2d(frames)
        self._move_to(numbers := rows[0].tolist())
        frames[:], raw = zip(*(self._held[number] for number in numbers), strict=True)
        write = partial(self._converter.write, raw, len(rows))
        return produce(spec, views, spec.shape(frames.shape, views.size), out, write)
