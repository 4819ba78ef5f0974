"""Changes of colour, as affine maps of R'G'B' from 0 to 1. Each is a 4x4 matrix, so that they fold by multiplying."""

import math
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Twist: TypeAlias = NDArray[np.float64]

_TO_YIQ = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]])
_FROM_YIQ = np.linalg.inv(_TO_YIQ)
_MID_GREY = 0.5


def twist(brightness: float = 1, contrast: float = 1, saturation: float = 1, hue: float = 0) -> Twist:
    """`hue` is in turns, and a positive one takes red towards yellow."""
    cosine, sine = (saturation * function(math.tau * hue) for function in (math.cos, math.sin))
    in_yiq = np.array([[1, 0, 0], [0, cosine, sine], [0, -sine, cosine]])
    result = np.eye(4)
    result[:3, :3] = brightness * contrast * (_FROM_YIQ @ in_yiq @ _TO_YIQ)
    result[:3, 3] = brightness * (1 - contrast) * _MID_GREY
    return result


GRAYSCALE = np.array([*[[*_TO_YIQ[0], 0]] * 3, [0, 0, 0, 1]])
