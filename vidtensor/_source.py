"""Where a video's bytes come from: a path, memory, a file object or a URL."""

import base64
import binascii
import io
import os
import re
import threading
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple
from urllib.parse import unquote_to_bytes

from vidtensor._text import printable
from vidtensor._url import UrlReader, without_secrets
from vidtensor.errors import OpenError

_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*::)*[A-Za-z][A-Za-z0-9+.-]+://")
_FILE_URL = re.compile(r"file:(?://(?:localhost(?=/))?)?", re.IGNORECASE)
_DATA_URL = re.compile(r"data:([\w.+-]+/[\w.+-]+)?(;[^,]*)?,", re.IGNORECASE)
_END_BYTES = 4096


class Source(NamedTuple):
    name: str  # without secrets, but not yet printable
    content: str | memoryview | Callable[[int, int], bytes]  # a path, the bytes, or read(position, size)
    size: int  # a reader's; or how much of a file is the video, with 0 for all
    origin: Any  # what opens it again in another process
    peak_nits: float = 0  # of HDR, for a copy of a video that does not say it itself


# Decoders may share a file object, and so its offset. Each object takes one of these locks, by its identity.
_FILE_LOCKS: "list[threading.RLock]" = []


def _renew_file_locks() -> None:
    _FILE_LOCKS[:] = [threading.RLock() for _ in range(509)]


_renew_file_locks()
os.register_at_fork(after_in_child=_renew_file_locks)


def _is_whole_file(file: Any, size: int) -> bool:
    """Whether an object wraps a file on disk, and gives just that. A spooled file would be written out if asked."""
    try:
        return not hasattr(file, "rollover") and os.fstat(file.fileno()).st_size == size
    except (AttributeError, OSError, ValueError, TypeError, NotImplementedError):
        return False


class _FileReader:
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
        if self._is_on_disk:
            self._facts, self._ends = os.fstat(file.fileno()), self._read_ends()

    @property
    def _lock(self) -> "threading.RLock":
        return _FILE_LOCKS[id(self._file) % len(_FILE_LOCKS)]

    def __call__(self, position: int, size: int) -> bytes:
        # pread leaves alone the offset, which forked processes share.
        data = (
            os.pread(self._file.fileno(), size, position) if self._is_os_file else self._seek_and_read(position, size)
        )
        if self._is_on_disk:
            self._check_unchanged()
        if len(data) < size:
            raise OSError(f"{self._name} ends after {position + len(data)} bytes, though its size is {self.size}")
        return data

    def _check_unchanged(self) -> None:
        """A recording may grow meanwhile."""
        now = os.fstat(self._file.fileno())
        if now.st_mtime_ns != self._facts.st_mtime_ns:
            if now.st_size <= self._facts.st_size or self._read_ends() != self._ends:
                raise OSError(f"{self._name}: the file has changed since it was opened; open it again")
            self._facts = now

    def _read_ends(self) -> list[bytes]:
        """The first and last bytes of what the file held when it was opened."""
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


def _from_file(file: Any) -> Source:
    name = getattr(file, "name", None)
    name = name_of(os.fsdecode(name)) if isinstance(name, str | bytes) else f"<{type(file).__name__}>"
    if isinstance(file, io.TextIOBase):
        raise TypeError(f"{printable(name)} is open as text; open it for binary reading, with mode 'rb'")
    if hasattr(file, "seekable") and not file.seekable():
        raise OpenError(f"cannot open {printable(name)}: the file object cannot seek; read it into bytes first")
    reader = _FileReader(file, name)
    return Source(name, reader, reader.size, file)


def is_url(source: Any) -> bool:
    return isinstance(source, str) and bool(_URL.match(source)) and not os.path.exists(source)


def name_of(path_or_url: str) -> str:
    return without_secrets(path_or_url) if is_url(path_or_url) else path_or_url


def localised(source: Any) -> Any:
    """A `file:` URL as its path, a `data:` URL as its bytes, and anything else as it is."""
    if not isinstance(source, str):
        return source
    if (header := _DATA_URL.match(source)) and not os.path.exists(source):
        data = unquote_to_bytes(source[header.end() :])
        if not header[0].lower().endswith(";base64,"):
            return data
        try:
            return base64.b64decode(b"".join(data.split()).rstrip(b"=") + b"==", altchars=b"-_")
        except binascii.Error as error:
            raise OpenError(f"cannot open a data: URL: its base64 is damaged ({error})") from None
    if (scheme := _FILE_URL.match(source)) and not os.path.exists(source):
        # Many programs just put "file://" before a path, whose percent signs are then its own.
        literal = source[scheme.end() :]
        decoded = os.fsdecode(unquote_to_bytes(os.fsencode(literal)))
        return literal if os.path.exists(literal) and not os.path.exists(decoded) else decoded
    return source


def resolve(source: Any, storage_options: Mapping[str, Any] | None = None) -> Source:
    if isinstance(source, Source):
        return source
    source = localised(source)
    if is_url(source):
        reader = UrlReader(source, storage_options or {})
        return Source(name_of(source), reader, reader.size, source)
    if isinstance(source, str | os.PathLike):
        path = os.fsdecode(source)
        return Source(path, path, 0, path if os.path.isabs(path) else os.path.join(os.getcwd(), path))
    try:
        memory = memoryview(source)
    except TypeError:
        if hasattr(source, "read") and hasattr(source, "seek"):
            return _from_file(source)
        kinds = "a path, a URL, bytes or a seekable binary file object"
        raise TypeError(f"unknown source type {type(source).__name__}: it must be {kinds}") from None
    memory = memory if memory.c_contiguous else memoryview(memory.tobytes())
    return Source(f"<{memory.nbytes} bytes>", memory, 0, memory)
