"""The indexes that a dataset or a plan has built so far, where its forked workers find them too."""

import hashlib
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
_MOST_PLACES, _PLACES_PER_VIDEO, _PROBES = 1 << 20, 4, 8
_KEY_BYTES = 16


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
    """They lie end to end in a file, and a hash table says where. Threads may share it, and none takes a lock.

    It keeps the first that fit: where videos are visited at random, no other choice would be found more often. A video
    is known by its `identity`, which changes when the video does.
    """

    def __init__(self, video_count: int) -> None:
        memory = mmap.mmap(-1, 12 * (min(_PLACES_PER_VIDEO * video_count, _MOST_PLACES) + 2 * _PROBES))
        self._places = np.frombuffer(memory, np.uint32).reshape(-1, 3)  # part of the key, the first block, the bytes
        self._file: _File | None = None
        with suppress(OSError):  # without one, indexes are merely built again
            self._file = _file_with_room()

    def _find(self, identity: str) -> tuple[bytes, int, int]:
        """Returns the key, its part in the table, and its place. That is its own, or a free one, or else another's."""
        key = hashlib.blake2b(identity.encode(errors="surrogatepass"), digest_size=_KEY_BYTES).digest()
        tag, first = int.from_bytes(key[:4]) | 1, int.from_bytes(key[4:]) % (len(self._places) - _PROBES)
        tags = self._places[first : first + _PROBES, 0].tolist()
        return key, tag, first + next((step for step, found in enumerate(tags) if found in (tag, 0)), 0)

    def get(self, identity: str) -> Timeline | None:
        """An index that another process is still writing fails its checksum."""
        key, tag, place = self._find(identity)
        found, block, size = self._places[place].tolist()
        if found == tag and self._file is not None:
            record = memoryview(os.pread(self._file.descriptor, size, block * _BLOCK_BYTES))
            with suppress(RefusedIndexError):
                return Timeline(_core.Index.load(record[_KEY_BYTES:])) if record[:_KEY_BYTES] == key else None
        return None

    def put(self, identity: str, timeline: Timeline) -> None:
        if self._file is None or self._file.blocks_used[0] >= _MOST_BLOCKS:
            return
        key, tag, place = self._find(identity)
        record = key + timeline.core.save()
        block = _core.fetch_add(self._file.blocks_used, 0, len(record) // _BLOCK_BYTES + 1)
        with suppress(OSError):
            os.pwrite(self._file.descriptor, record, block * _BLOCK_BYTES)
            self._places[place] = tag, block, len(record)
