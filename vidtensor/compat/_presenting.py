"""Media as other libraries take them to be: at a constant rate from time 0, with square pixels, and mixed their way."""

import math

import numpy as np
from numpy.typing import NDArray

from vidtensor._output import DEFAULT_SPEC
from vidtensor.audio_decoder import AudioDecoder
from vidtensor.decoder import VideoDecoder, reader_of
from vidtensor.transforms import SquarePixels

_MOST_REPEATS = 32  # of a frame, on average, because a caller may ask for them all


class PowerKeepingAudioDecoder(AudioDecoder):
    """Models have been trained on the gain of libswresample's mix, which torchcodec and decord both give."""

    _keeps_power = True


def square_pixel_size(decoder: VideoDecoder) -> tuple[int, int]:
    return reader_of(decoder).views(DEFAULT_SPEC.overridden({"transforms": [SquarePixels()]}), 1, 1, {}).size


def constant_rate_frames(decoder: VideoDecoder) -> tuple[NDArray[np.int64], float]:
    """Returns the video as it would be at a constant rate, and that rate: entry `i` is on screen at `i / fps`.

    The rate is that of most of its frames, so that a pause does not put the others out of reach.
    """
    timeline = reader_of(decoder).timeline
    count, fps = len(timeline), len(timeline) / (timeline.end - timeline.begin)
    if timeline.is_constant_rate and timeline.begin + timeline.unevenness < timeline.mean_step / 2:
        return np.arange(count), fps
    usual_fps = 1 / (timeline.mean_step if timeline.is_constant_rate else timeline.usual_duration)
    fps = min(max(fps, usual_fps), _MOST_REPEATS * count / timeline.end)
    return timeline.played_at(np.arange(max(math.ceil((timeline.end - timeline.rounding) * fps), 1)) / fps), fps
