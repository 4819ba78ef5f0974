"""Where a video's bytes come from: a path, memory, a file object or a URL."""

import io
import os
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from vidtensor.errors import OpenError

_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*::)*[A-Za-z][A-Za-z0-9+.-]+://")


class Source(NamedTuple):
    name: str  # for messages
    content: str | memoryview | Callable[[int, int], bytes]  # a path, the bytes, or read(position, size)
    size: int  # a reader's; or how much of a file is the video, with 0 for all
    origin: Any  # what opens it again in another process


class _FileReader:
    def __init__(self, file: Any) -> None:
        self._file = file

    def __call__(self, position: int, size: int) -> bytes:
        self._file.seek(position, os.SEEK_SET)
        parts = []
        while size > 0 and (part := self._file.read(size)):
            if isinstance(part, str):
                raise TypeError("the file object gives text; open it for binary reading, with mode 'rb'")
            parts.append(part)
            size -= len(part)
        return b"".join(parts)


class _UrlReader:
    """Asks for exact byte ranges, as the core does its own reading ahead."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._connect()
        size = self._system.size(self._path)
        self._whole: bytes | None = None if size else self._system.cat_file(self._path)
        self.size: int = size if self._whole is None else len(self._whole)

    def _connect(self) -> None:
        try:
            import fsspec.core
        except ImportError as error:
            raise ImportError("URLs are opened through fsspec: pip install 'fsspec[http]'") from error
        self._system, self._path = fsspec.core.url_to_fs(self._url)
        self._process = os.getpid()

    def __call__(self, position: int, size: int) -> bytes:
        if self._whole is None:
            if self._process != os.getpid():  # fsspec's connections do not survive a fork
                self._connect()
            data: bytes = self._system.cat_file(self._path, start=position, end=position + size)
            if len(data) == size:
                return data
            if len(data) != self.size:
                raise OSError(f"{without_secrets(self._url)}: got {len(data)} bytes for a range of {size}")
            self._whole = data  # the server ignores ranges
        return self._whole[position : position + size]


def without_secrets(url: str) -> str:
    return re.sub(r"(?<=://)[^/]*@|\?.*", "", url)


def _from_file(file: Any) -> Source:
    name = getattr(file, "name", None)
    name = os.fsdecode(name) if isinstance(name, str | bytes) else f"<{type(file).__name__}>"
    if isinstance(file, io.TextIOBase):
        raise TypeError(f"{name} is open as text; open it for binary reading, with mode 'rb'")
    if hasattr(file, "seekable") and not file.seekable():
        raise OpenError(f"cannot open {name}: the file object cannot seek; read it into bytes first")
    size = file.seek(0, os.SEEK_END)
    return Source(name, _FileReader(file), file.tell() if size is None else size, file)


def is_url(source: Any) -> bool:
    return isinstance(source, str) and bool(_URL.match(source)) and not os.path.exists(source)


def resolve(source: Any) -> Source:
    if isinstance(source, Source):
        return source
    if isinstance(source, str) and source.startswith("file://"):
        source = source.removeprefix("file://")
    if is_url(source):
        reader = _UrlReader(source)
        return Source(without_secrets(source), reader, reader.size, source)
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
