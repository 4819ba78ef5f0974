"""Where clips lie, for the samplers, read plans and data sets alike."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

POLICIES = ("repeat_last", "wrap", "error")


def apply_policy(positions: NDArray[Any], end: float, policy: str) -> NDArray[Any]:
    """Replaces the positions at or past `end`. Each clip's first is before it."""
    if positions.max() < end:
        return positions
    if policy == "error":
        raise ValueError(
            "a clip reaches beyond the number of frames in the video; begin it earlier (sampling_range_end), "
            "shorten it, or use another policy"
        )
    steps, fitting = np.arange(positions.shape[1]), (positions < end).sum(axis=1, keepdims=True)
    return np.take_along_axis(
        positions, steps % fitting if policy == "wrap" else np.minimum(steps, fitting - 1), axis=1
    )


def regular_starts(first: int, stop: int, count: int) -> NDArray[np.int64]:
    """torch.linspace works inwards from both ends, and truncation makes the difference show."""
    steps, step = np.arange(count), (stop - 1 - first) / max(count - 1, 1)
    return np.where(steps < max(count // 2, 1), first + step * steps, stop - 1 - step * steps[::-1]).astype(np.int64)
