"""Sources and indices, as decord takes them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import vidtensor as vt


def source_of(uri: Any) -> vt.Source:
    """A file object is read whole from where it stands, so its owner may close it."""
    source: vt.Source = uri.read() if hasattr(uri, "read") else uri
    return source


def checked_indices(indices: Any, count: int) -> NDArray[np.int64]:
    """Takes a slice, or anything that NumPy casts to integers. The result has its shape, and is never negative."""
    if isinstance(indices, slice):
        return np.arange(*indices.indices(count))
    numbers = np.asarray(indices).astype(np.int64)
    if (outside := numbers[(numbers < -count) | (numbers >= count)]).size:
        raise IndexError(f"Out of bound indices: {outside}; there are {count}")
    return np.where(numbers < 0, numbers + count, numbers)
