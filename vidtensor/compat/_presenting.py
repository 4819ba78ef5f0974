"""A video as language models' libraries take it to be: at a constant rate from time 0, with square pixels."""

import math

import numpy as np
from numpy.typing import NDArray

from vidtensor._options import DEFAULTS
from vidtensor.decoder import VideoDecoder
from vidtensor.index import VideoIndex
from vidtensor.transforms import SquarePixels

_MOST_SHOWINGS = 32  # of a frame, on average: a caller may ask for them all


def square_pixel_size(decoder: VideoDecoder) -> tuple[int, int]:
    return decoder._views(DEFAULTS.overridden({"transforms": [SquarePixels()]}), 1, 1).size


def constant_rate_frames(index: VideoIndex) -> tuple[NDArray[np.int64], float]:
    """The video as it would be at a constant rate, and that rate: entry `i` is on screen at `i / fps`.

    That is the rate of most of its frames, so that a pause does not put the others out of reach.
    """
    fps = len(index) / (index._end - index._begin)
    if index._is_constant_rate and index._begin + index._unevenness < index._step / 2:
        return np.arange(len(index)), fps
    usual_fps = 1 / (index._step if index._is_constant_rate else float(np.median(index._durations)))
    fps = min(max(fps, usual_fps), _MOST_SHOWINGS * len(index) / index._end)
    return index._played_at(np.arange(max(math.ceil((index._end - index._rounding) * fps), 1)) / fps), fps
