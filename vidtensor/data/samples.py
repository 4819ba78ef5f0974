"""What a read plan yields."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vidtensor._base import Pixels


@dataclass(eq=False)
class Sample:
    """One request's clip.

    Attributes:
        request: The request's position in the plan's arrays.
        video_id: The video's position in the plan's list.
        data: The pixels, in memory of their own. They are 4-D, but a `ThreeCrop` puts an axis of three before that,
            and before `geometry`.
        indices: The index of each frame.
        geometry: The 2x3 map from (x, y, 1) in the source as it is shown to (x, y) in `data`.
        is_substitute: Whether it takes the place of a request that could not be read, or evens out the ranks.
        audio: With `audio=`, the clip's sound as float32 [channels, samples], and else None.
    """

    request: int
    video_id: int
    data: Pixels
    indices: NDArray[np.int64]
    geometry: NDArray[np.float64]
    is_substitute: bool = False
    audio: Pixels = None
