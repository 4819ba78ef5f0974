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


class _File:
    """A temporary file without a name, whose blocks are handed out in order."""

    def __init__(self) -> None:
        self.blocks_used = np.frombuffer(mmap.mmap(-1, 4), np.int32)
        with tempfile.TemporaryFile() as file:
            self.descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, self.descriptor).atexit = False


# A program may have a dataset for each of thousands of videos, and could not hold as many files open.
_FILES: "weakref.WeakSet[_File]" = weakref.WeakSet()


def _file_with_room() -> _File:
    file = next((file for file in list(_FILES) if file.blocks_used[0] < _MOST_BLOCKS // 2), None) or _File()
    _FILES.add(file)
    return file


class RememberedIndexes:
    """They lie end to end in a file. Threads may share it, and none takes a lock.

    It keeps the first that fit: where videos are visited at random, no other choice would be found more often.
    """

    def __init__(self, video_count: int) -> None:
        memory = mmap.mmap(-1, 8 * max(video_count, 1))
        self._places = np.frombuffer(memory, np.int32).reshape(-1, 2)  # each video's first block, and its bytes
        self._file: _File | None = None
        with suppress(OSError):  # without one, indexes are merely built again
            self._file = _file_with_room()

    def get(self, video_id: int, stamp: bytes) -> Timeline | None:
        """An index that another process is still writing fails its checksum."""
        block, size = self._places[video_id].tolist()
        if size and self._file is not None:
            record = memoryview(os.pread(self._file.descriptor, size, block * _BLOCK_BYTES))
            with suppress(RefusedIndexError):
                return Timeline(_core.Index.load(record[len(stamp) :])) if record[: len(stamp)] == stamp else None
        return None

    def put(self, video_id: int, stamp: bytes, timeline: Timeline) -> None:
        if self._file is None or self._file.blocks_used[0] >= _MOST_BLOCKS:
            return
        record = stamp + timeline.core.save()
        block = _core.fetch_add(self._file.blocks_used, 0, len(record) // _BLOCK_BYTES + 1)
        with suppress(OSError):
            os.pwrite(self._file.descriptor, record, block * _BLOCK_BYTES)
            self._places[video_id] = block, len(record)
