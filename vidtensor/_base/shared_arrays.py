"""Reading arrays that other processes write to."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def shared_nonzero(shared: NDArray[Any]) -> NDArray[np.intp]:
    """Returns the indices that are not zero. NumPy reads the array twice and fails if it changes, so it gets a copy."""
    return np.flatnonzero(shared.copy())
