"""Where a video's bytes go. Only a stream gets any of them before the video is whole."""

import errno
import io
import os
import shutil
import stat
import tempfile
import uuid
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Any, Protocol, TypeAlias

from vidtensor._base import FilePath, printable
from vidtensor._sources import is_url, localised, name_of

_TO_STREAM = -1
_OPEN_FILES = ("/dev/fd/", "/dev/stdout", "/proc/")  # these name a descriptor, and not a place in a folder
_COPIED_BYTES = 1 << 20
_KEPT_CHARACTERS = 40  # of the file's name, in that of the partial file


class WritableFile(Protocol):
    def write(self, data: bytes, /) -> object: ...


Writable: TypeAlias = FilePath | WritableFile


def _write_all(file: Any, data: bytes) -> None:
    """Only an unbuffered file may take less than it is given."""
    written = file.write(data)
    while isinstance(file, io.RawIOBase) and written != len(data):
        if written is None:
            raise BlockingIOError(errno.EAGAIN, "a video cannot be written to a file that does not block")
        written = file.write(data := data[written:])


class Destination(ABC):
    """The core writes to `descriptor` once it is open, unless that is negative. Then its bytes come to `receive`."""

    descriptor = _TO_STREAM
    needs_suffix = False  # to name the format, which is otherwise the usual one for the codec

    def __init__(self, name: str) -> None:
        self.name = name

    @staticmethod
    def of(dest: Writable, streams: bool = False) -> "Destination":
        """With `streams`, even a file that can seek gets the bytes as they are made."""
        dest = localised(dest) if isinstance(dest, str) and not dest.lower().startswith("data:") else dest
        if isinstance(dest, str) and is_url(dest):
            raise ValueError(f"{printable(name_of(dest))} is a URL: give a file object, as from fsspec.open(url, 'wb')")
        if isinstance(dest, str | os.PathLike):
            path = os.path.expanduser(os.fsdecode(dest))
            if os.path.isdir(path) or path.endswith(os.sep):
                raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), path)
            is_replaceable = os.path.isfile(path) and not os.path.abspath(path).startswith(_OPEN_FILES)
            return _Path(path) if not streams and (is_replaceable or not os.path.exists(path)) else _Device(path)
        if not hasattr(dest, "write"):
            raise TypeError(f"dest must be a path or a binary file object, not {type(dest).__name__}")
        name = getattr(dest, "name", None)
        name = os.fsdecode(name) if isinstance(name, str | bytes) else f"<{type(dest).__name__}>"
        if isinstance(dest, io.TextIOBase):
            raise TypeError(f"{printable(name)} is open as text; open it for binary writing, with mode 'wb'")
        if hasattr(dest, "writable") and not dest.writable():
            raise ValueError(f"{printable(name)} is not open for writing")
        can_seek = hasattr(dest, "seekable") and dest.seekable()
        return _SeekableFile(name, dest) if can_seek and not streams else _Stream(name, dest)

    def open(self) -> None:  # noqa: B027
        """Nothing on the disk has been touched before this."""

    def begin(self) -> None:  # noqa: B027
        """The core has accepted the settings, and no old content has been lost before this."""

    def receive(self, data: bytes) -> None:  # noqa: B027
        """The core gives a destination that has a descriptor nothing."""

    @abstractmethod
    def commit(self) -> None: ...

    @abstractmethod
    def release(self) -> None:
        """Ends the writing, and discards what has not been committed."""


class _Path(Destination):
    """A partial file beside it takes its place. A link is followed, and an old file's permissions are kept."""

    needs_suffix = True

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self._target = os.path.realpath(path)
        folder, name = os.path.split(self._target)
        self._partial = os.path.join(folder, f".{name[:_KEPT_CHARACTERS]}.{uuid.uuid4().hex}.partial")

    def open(self) -> None:
        mode = 0o666
        with suppress(FileNotFoundError):
            mode = stat.S_IMODE(os.stat(self._target).st_mode)
            if not os.access(self._target, os.W_OK):
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), self.name)
        try:
            self.descriptor = os.open(self._partial, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode)
        except OSError as error:
            raise OSError(error.errno, error.strerror, self.name) from None

    def commit(self) -> None:
        with suppress(OSError):  # there may be no old file, and not every file system has permissions
            shutil.copymode(self._target, self._partial)
        try:
            os.fsync(self.descriptor)
            if os.path.isfile(self._target) and os.path.getsize(self._target) == 0:
                self._fill_empty_file()
            else:
                os.replace(self._partial, self._target)
        except OSError as error:
            raise OSError(error.errno, error.strerror, self.name) from None

    def _fill_empty_file(self) -> None:
        """Whoever made it, as `NamedTemporaryFile` does, may hold it open to read the video. It has nothing to lose."""
        try:
            shutil.copyfile(self._partial, self._target)
        except BaseException:
            os.truncate(self._target, 0)
            raise

    def release(self) -> None:
        if self.descriptor != _TO_STREAM:
            os.close(self.descriptor)
            with suppress(FileNotFoundError):
                os.unlink(self._partial)


class _SeekableFile(Destination):
    """It gets a copy of the finished video, from wherever it stands."""

    def __init__(self, name: str, file: Any) -> None:
        super().__init__(name)
        self._file, self._spool = file, tempfile.TemporaryFile()  # noqa: SIM115
        self.descriptor = self._spool.fileno()

    def commit(self) -> None:
        while block := self._spool.read(_COPIED_BYTES):
            _write_all(self._file, block)
        self._file.flush()

    def release(self) -> None:
        self._spool.close()


class _Stream(Destination):
    def __init__(self, name: str, file: Any) -> None:
        super().__init__(name)
        self._file = file

    def receive(self, data: bytes) -> None:
        if data:
            _write_all(self._file, data)
            self.commit()

    def commit(self) -> None:
        if hasattr(self._file, "flush"):
            self._file.flush()

    def release(self) -> None:
        """The file is the caller's to close."""


class _Device(_Stream):
    """A FIFO, a device or a file that is read while it grows must be written to, and not replaced."""

    def __init__(self, path: str) -> None:
        super().__init__(path, None)

    def begin(self) -> None:
        self._file = open(self.name, "wb", buffering=0)  # noqa: SIM115

    def release(self) -> None:
        if self._file is not None:
            self._file.close()
