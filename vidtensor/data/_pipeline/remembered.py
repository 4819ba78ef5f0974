"""The indexes that a dataset or a plan has built so far, where its forked workers find them too."""

import mmap
import os
import tempfile
import weakref
from contextlib import suppress

import numpy as np

from vidtensor import _core
from vidtensor._reading import Timeline
from vidtensor.errors import RefusedIndexError

_BLOCK_BYTES = 64
_MOST_BLOCKS = (512 << 20) // _BLOCK_BYTES  # for about 50 million frames


class RememberedIndexes:
    """They lie end to end in a temporary file without a name. Threads may share it, and none takes a lock.

    It keeps the first that fit: where videos are visited at random, no other choice would be found more often.
    """

    def __init__(self, video_count: int) -> None:
        numbers = np.frombuffer(mmap.mmap(-1, 8 * (video_count + 1)), np.int32).reshape(-1, 2)
        self._blocks_used, self._places = numbers[0], numbers[1:]  # each video's first block, and its bytes
        self._descriptor: int | None = None
        with suppress(OSError), tempfile.TemporaryFile() as file:  # without one, indexes are merely built again
            self._descriptor = os.dup(file.fileno())
            weakref.finalize(self, os.close, self._descriptor).atexit = False

    def get(self, video_id: int, stamp: bytes) -> Timeline | None:
        """An index that another process is still writing fails its checksum."""
        block, size = self._places[video_id].tolist()
        if size and self._descriptor is not None:
            record = memoryview(os.pread(self._descriptor, size, block * _BLOCK_BYTES))
            with suppress(RefusedIndexError):
                return Timeline(_core.Index.load(record[len(stamp) :])) if record[: len(stamp)] == stamp else None
        return None

    def put(self, video_id: int, stamp: bytes, timeline: Timeline) -> None:
        if self._descriptor is None or self._blocks_used[0] >= _MOST_BLOCKS:
            return
        record = stamp + timeline.core.save()
        block = _core.fetch_add(self._blocks_used, 0, len(record) // _BLOCK_BYTES + 1)
        with suppress(OSError):
            os.pwrite(self._descriptor, record, block * _BLOCK_BYTES)
            self._places[video_id] = block, len(record)
