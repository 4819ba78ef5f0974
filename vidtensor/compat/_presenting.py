"""A video as language models' libraries take it to be: at a constant rate from time 0, with square pixels."""

import numpy as np
from numpy.typing import NDArray

from vidtensor._options import DEFAULTS
from vidtensor.decoder import VideoDecoder
from vidtensor.index import VideoIndex
from vidtensor.transforms import SquarePixels


def square_pixel_size(decoder: VideoDecoder) -> tuple[int, int]:
    return decoder._views(DEFAULTS.overridden({"transforms": [SquarePixels()]}), 1, 1).size


def constant_rate_frames(index: VideoIndex) -> tuple[NDArray[np.int64], float]:
    """The video as it would be at its average rate, and that rate: entry `i` is on screen at `i / fps`."""
    fps = len(index) / (index._end - index._begin)
    if index._is_constant_rate and index._begin + index._unevenness < index._step / 2:
        return np.arange(len(index)), fps
    fps = min(fps, 2 * len(index) / index._end)  # a long wait for the first frame must not multiply the frames
    return index._played_at(np.arange(max(round(index._end * fps), 1)) / fps), fps
