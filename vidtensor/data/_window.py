"""Serving the overlapping clips of a group from one pass through the video."""

import bisect
import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vidtensor import _core
from vidtensor._options import Options, Views
from vidtensor._result import produce
from vidtensor.decoder import VideoDecoder, _Sequel

# Frames are decoded some at a time, as fewer can be dropped where one read ends and the next begins.
_PIXELS_PER_READ, _LEAST_FRAMES_PER_READ = 1 << 23, 8


class Window:
    """Holds each frame of `rows` as it was decoded, until no later clip can want it.

    Clips must be read in the order of their earliest frames.
    """

    def __init__(self, decoder: VideoDecoder, rows: NDArray[Any]) -> None:
        self._decoder, self._converter = decoder, _core.Converter()
        self._wanted: list[int] = np.unique(rows).tolist()
        self._held: dict[int, object] = {}
        self._released = self._decoded = 0

    def _move_to(self, frames: list[int]) -> None:
        wanted, earliest, latest = self._wanted, min(frames), max(frames)
        while wanted[self._released] < earliest:
            del self._held[wanted[self._released]]
            self._released += 1
        if latest not in self._held:
            per_read = max(_PIXELS_PER_READ // math.prod(self._decoder._size), _LEAST_FRAMES_PER_READ)
            end = max(bisect.bisect_right(wanted, latest), self._decoded + per_read)
            numbers, sequel = wanted[self._decoded : end], _Sequel.FOLLOWS if end < len(wanted) else _Sequel.NONE
            self._held.update(zip(numbers, self._decoder._core.read_raw(np.array(numbers), sequel), strict=True))
            self._decoded = end

    def read(self, frames: NDArray[np.int64], options: Options, views: Views, out: Any = None) -> Any:
        if options.is_for_gpu and options.hwaccel == "nvdec":  # which has too few surfaces to hold frames in
            return self._decoder._read(frames, options, views, out)
        shape, numbers = options.shape(frames.shape, views.size), frames.tolist()
        self._decoder._check_bytes(options, shape)
        self._move_to(numbers)
        held = tuple(map(self._held.get, numbers))
        return produce(
            options, shape, out, partial(self._converter.write, held, views.packed, options.core_format(views))
        )
