"""How much a lazy cache holds, as all the processes that fill it know it.

The file `cache.ledger` has two little-endian i64: the bytes of all entries, and the largest `max_bytes` under which
filling has stopped, or -1. It is overwritten in place, which needs no space on a full disk. It follows from the folder,
so one of any other length is counted again, and a later layout needs only another length.
"""

import os
import shutil
import struct
from contextlib import suppress
from pathlib import Path

from vidtensor.data._cache.files import locked

_RECORD, _NOT_STOPPED, _UNBOUNDED = struct.Struct("<2q"), -1, 2**63 - 1
# The smaller of these stays free, for checkpoints and logs.
_SPARED_SHARE, _SPARED_BYTES = 0.05, 4 << 30


class FullError(Exception):
    """The cache has no room for an entry."""


def _size_of(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


class Ledger:
    """It keeps no state outside its file, so threads and forked processes may share it."""

    def __init__(self, root: Path, max_bytes: int | None) -> None:
        self._root, self._path, self._lock = root, root / "cache.ledger", root / "cache.ledger.lock"
        self._most = _UNBOUNDED if max_bytes is None else min(max_bytes, _UNBOUNDED)

    def _count(self) -> int:
        return sum(map(_size_of, self._root.glob("*.mkv")))

    def _read(self) -> tuple[int, int]:
        with suppress(FileNotFoundError, struct.error):
            return _RECORD.unpack(self._path.read_bytes())
        return self._count(), _NOT_STOPPED

    def _write(self, used: int, stopped_at: int) -> None:
        with open(os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file:
            file.write(_RECORD.pack(used, stopped_at))
            file.truncate()

    def recount(self) -> None:
        """Takes account of entries that were built or deleted, and lets filling begin again."""
        with locked(self._lock):
            self._write(self._count(), _NOT_STOPPED)

    def _with_entry(self, path: Path, size: int) -> tuple[int, int]:
        """Returns the record as it would be with an entry of this size at `path`."""
        used, stopped_at = self._read()
        used += size - _size_of(path)
        if stopped_at >= self._most:
            raise FullError("it has no room left")
        if used > self._most:
            raise FullError(f"it has reached max_bytes={self._most}")
        return used, stopped_at

    def check(self, path: Path, size: int) -> None:
        """Raises FullError unless there is room for an entry of which `size` bytes have been written."""
        self._with_entry(path, size)
        disk = shutil.disk_usage(self._root)
        if disk.free < min(disk.total * _SPARED_SHARE, _SPARED_BYTES):
            raise FullError(f"its disk has only {disk.free >> 20} MiB free")

    def admit(self, partial: Path, path: Path) -> None:
        """Gives a whole entry its name. It is counted first, so that a kill in between cannot break the bound."""
        with locked(self._lock):
            self._write(*self._with_entry(path, partial.stat().st_size))
            partial.replace(path)

    def stop(self) -> bool:
        """Stops all that have this `max_bytes` or a lower one. Returns False if another has done that already."""
        with suppress(OSError), locked(self._lock):
            used, stopped_at = self._read()
            if stopped_at >= self._most:
                return False
            self._write(used, self._most)
        return True
