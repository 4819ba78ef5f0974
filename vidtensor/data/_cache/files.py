"""Writing into a folder that other processes share, any of which may be killed."""

import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock, Timeout

from vidtensor._base import check_not_stopped
from vidtensor.data._videos import WriteError

_POLL_SECONDS, _SECONDS_BETWEEN_CHECKS = 0.005, 0.1


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Whatever fails in the block is the fault of the disk that `path` is on, and not of a video."""
    try:
        yield
    except OSError as error:
        raise WriteError(error.errno, error.strerror, str(path)) from None


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Waits for other threads and processes. A lock ends with its process, and a forked child holds none."""
    lock = FileLock(path)
    with suppress(OSError, NotImplementedError):  # not every file system has locks
        while not lock.is_locked:
            check_not_stopped()
            with suppress(Timeout):
                lock.acquire(_SECONDS_BETWEEN_CHECKS, _POLL_SECONDS)
    try:
        yield
    finally:
        lock.release()


@contextmanager
def claiming(root: Path, key: str) -> Iterator[None]:
    """Makes others wait for an entry that is being made, rather than make it too."""
    claim = root / f".{key}.claim"
    with locked(claim):
        try:
            yield
        finally:
            _remove(claim)


@contextmanager
def replacing(path: Path, rename: Callable[[Path, Path], object] = os.replace) -> Iterator[tuple[BinaryIO, Path]]:
    """Yields a file and its name, which take the place of `path` if all goes well. Its lock says that it is in use."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    lock = Path(f"{partial}.lock")
    with ExitStack() as cleanup:
        cleanup.callback(_remove, lock)
        cleanup.enter_context(locked(lock))
        with blaming(path):
            file = partial.open("xb")
        cleanup.callback(_remove, partial)
        cleanup.callback(file.raw.close)  # after a failure, flushing would only fail again
        yield file, partial
        with blaming(path):
            file.flush()
            os.fsync(file.fileno())
            rename(partial, path)


def _remove(path: Path) -> None:
    """A read-only file system refuses even to remove what is not there."""
    with suppress(OSError):
        path.unlink()


def remove_leftovers(root: Path) -> None:
    """Removes the partial files and the locks of writers that were killed."""
    guarded: dict[Path, list[Path]] = {lock: [] for lock in (*root.glob(".*.claim"), *root.glob(".*.partial.lock"))}
    guarded |= {Path(f"{partial}.lock"): [partial] for partial in root.glob(".*.partial")}
    for lock, partials in guarded.items():
        with suppress(OSError, NotImplementedError), FileLock(lock, blocking=False):
            for path in (*partials, lock):
                _remove(path)
