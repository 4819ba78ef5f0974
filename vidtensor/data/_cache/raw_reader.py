"""Reading an entry of the format "raw", which needs no decoder."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from vidtensor import _core
from vidtensor._base import Pixels
from vidtensor._output import OutputSpec, Views, produce
from vidtensor.limits import Limits


class RawReader:
    """It has its file open only while it reads."""

    def __init__(self, path: str, index: _core.Index, limits: Limits) -> None:
        self._path, self._index, self._max_seconds = path, index, limits.max_seconds or 0
        self._converter, self.size = _core.Converter(), index.stored_size()

    def close(self) -> None:
        """There is nothing to release."""

    def read(self, frames: NDArray[np.int64], spec: OutputSpec, views: Views, out: Pixels) -> Pixels:
        """With several views, `frames` has a like row for each."""
        rows = np.atleast_2d(frames)
        write = partial(self._converter.write_raw, self._path, self._index, self._max_seconds, rows[0], len(rows))
        return produce(spec, views, spec.shape(frames.shape, views.size), out, write)
