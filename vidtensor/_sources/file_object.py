"""Reading byte ranges from a caller's file object."""

import io
import os
import threading
from collections.abc import Callable
from typing import Any

from vidtensor._base import printable

_END_BYTES = 4096
# Decoders may share a file object, and so its offset. Each object takes one of these locks, by its identity.
_FILE_LOCKS: "dict[int, threading.RLock]" = {}
_LOCK_COUNT = 509
os.register_at_fork(after_in_child=_FILE_LOCKS.clear)


def _is_whole_file(file: Any, size: int) -> bool:
    """Whether an object gives exactly the bytes of a file on disk. Asking a spooled file would write it out."""
    try:
        return not hasattr(file, "rollover") and os.fstat(file.fileno()).st_size == size
    except (AttributeError, OSError, ValueError, TypeError, NotImplementedError):
        return False


class FileReader:
    def __init__(self, file: Any, name: str) -> None:
        self._file, self._name = file, printable(name)
        raw = file.raw if type(file) in (io.BufferedReader, io.BufferedRandom) else file
        self._is_os_file = type(raw) is io.FileIO
        with self._lock:
            size = file.seek(0, os.SEEK_END)
            self.size: int = file.tell() if size is None else size
        if self._is_os_file:
            file.flush()
        self._is_on_disk = self._is_os_file or _is_whole_file(file, self.size)
        self.is_local = self._is_on_disk or isinstance(file, io.BytesIO)  # so the core can afford more small reads
        if self._is_on_disk:
            self._stat, self._ends = os.fstat(file.fileno()), self._read_ends()

    @property
    def _lock(self) -> "threading.RLock":
        return _FILE_LOCKS.setdefault(id(self._file) % _LOCK_COUNT, threading.RLock())

    def __call__(self, position: int, size: int) -> bytes:
        # pread leaves alone the offset, which forked processes share.
        if self._is_os_file:
            data = os.pread(self._file.fileno(), size, position)
        else:
            data = self._seek_and_read(position, size)
        if self._is_on_disk:
            self._check_unchanged()
        if len(data) < size:
            raise OSError(f"{self._name} ends after {position + len(data)} bytes, though its size is {self.size}")
        return data

    def _check_unchanged(self) -> None:
        """A file that has only grown, as a recording does, counts as unchanged."""
        now = os.fstat(self._file.fileno())
        if now.st_mtime_ns != self._stat.st_mtime_ns:
            if now.st_size <= self._stat.st_size or self._read_ends() != self._ends:
                raise OSError(f"{self._name}: the file has changed since it was opened; open it again")
            self._stat = now

    def _read_ends(self) -> list[bytes]:
        """Returns the first and last bytes of what the file held when it was opened."""
        count = min(self.size, _END_BYTES)
        return [os.pread(self._file.fileno(), count, position) for position in (0, self.size - count)]

    def _seek_and_read(self, position: int, size: int) -> bytes:
        parts = []
        with self._lock:
            self._file.seek(position, os.SEEK_SET)
            while size > 0 and (part := self._file.read(size)):
                if isinstance(part, str):
                    raise TypeError("the file object gives text; open it for binary reading, with mode 'rb'")
                parts.append(part)
                size -= len(part)
        return b"".join(parts)


class PartReader:
    """Reads a `FileRange` of another reader."""

    def __init__(self, whole: Callable[[int, int], bytes], offset: int) -> None:
        self._whole, self._offset, self.is_local = whole, offset, getattr(whole, "is_local", False)

    def __call__(self, position: int, size: int) -> bytes:
        return self._whole(self._offset + position, size)
