"""From what users give as a source to what the C core opens."""

import base64
import binascii
import errno
import io
import os
import re
from collections.abc import Callable, Generator, Mapping
from typing import Any, NamedTuple
from urllib.parse import unquote_to_bytes

from vidtensor._base import Source, check_not_stopped, printable
from vidtensor._sources.file_object import FileReader, PartReader
from vidtensor._sources.url import UrlReader, without_secrets
from vidtensor.errors import OpenError
from vidtensor.file_range import FileRange

_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*::)*[A-Za-z][A-Za-z0-9+.-]+://")
_BLOCK_BYTES = 4 << 20
_FILE_URL = re.compile(r"file:(?://(?:localhost(?=/))?)?", re.IGNORECASE)
_DATA_URL = re.compile(r"data:([\w.+-]+/[\w.+-]+)?(;[^,]*)?,", re.IGNORECASE)


class ResolvedSource(NamedTuple):
    name: str  # without secrets, but not yet printable
    content: str | memoryview | Callable[[int, int], bytes]  # a path, the bytes, or read(position, size)
    size: int  # for a path, how much of the file is the video, with 0 for all of it
    origin: Source  # what opens it again in another process
    peak_nits: float = 0  # HDR's peak, for a copy of a video that does not state it
    offset: int = 0  # for a path, where in the file the video begins


def gives_text(file: Any) -> bool:
    """Temporary files and codecs wrap a text file without being one."""
    if isinstance(file, io.TextIOBase):
        return True
    return isinstance(getattr(file, "encoding", None), str) and isinstance(file.read(0), str)


def _cannot_seek(name: str) -> OpenError:
    return OpenError(
        f"cannot open {printable(name)}: the file object cannot seek; read it into bytes first, or use a LiveDecoder"
    )


def _from_file(file: Any) -> ResolvedSource:
    name = getattr(file, "name", None)
    name = name_of(os.fsdecode(name)) if isinstance(name, str | bytes) else f"<{type(file).__name__}>"
    if gives_text(file):
        raise TypeError(f"{printable(name)} is open as text; open it for binary reading, with mode 'rb'")
    if not hasattr(file, "seek"):
        raise TypeError(
            f"{printable(name)} is a file object that cannot seek; read it into bytes first, or use a LiveDecoder"
        )
    if hasattr(file, "seekable") and not file.seekable():
        raise _cannot_seek(name)
    try:
        reader = FileReader(file, name)
    except (OSError, NotImplementedError) as error:
        if isinstance(error, io.UnsupportedOperation | NotImplementedError) or error.errno == errno.ESPIPE:
            raise _cannot_seek(name) from error
        raise
    return ResolvedSource(name, reader, reader.size, file)


def is_url(source: object) -> bool:
    return isinstance(source, str) and bool(_URL.match(source)) and not os.path.exists(source)


def name_of(path_or_url: str) -> str:
    return without_secrets(path_or_url) if is_url(path_or_url) else path_or_url


def localised(source: object) -> Any:
    """Returns a `file:` URL as its path, a `data:` URL as its bytes, and anything else as it is."""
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


def name_of_range(part: FileRange, whole: str) -> str:
    return f"{part.name} in {whole}" if part.name else f"{whole}[{part.offset}:{part.offset + part.size}]"


def _from_range(part: FileRange, storage_options: Mapping[str, Any] | None) -> ResolvedSource:
    if is_url(url := localised(part.source)):
        reader = UrlReader(url, storage_options or {}, part.offset, part.size)
        whole = ResolvedSource(name_of(url), reader, reader.file_size, url)
    else:
        whole = resolve(url, storage_options)
    name, content, end = name_of_range(part, whole.name), whole.content, part.offset + part.size
    available = whole.size or (len(content.cast("B")) if isinstance(content, memoryview) else 0)
    if not part.size:
        raise OpenError(f"cannot open {printable(name)}: it is empty")
    if end > available and (available or not isinstance(content, str)):  # the core checks the size of a path
        raise OpenError(f"cannot open {printable(name)}: the range ends beyond the file's {available} bytes")
    origin = FileRange(whole.origin, part.offset, part.size, part.name)
    if isinstance(content, str):
        return ResolvedSource(name, content, part.size, origin, offset=whole.offset + part.offset)
    if isinstance(content, memoryview):
        memory = content.cast("B")[part.offset : end]
        return ResolvedSource(name, memory, 0, memory)
    return ResolvedSource(name, content if is_url(url) else PartReader(content, part.offset), part.size, origin)


def resolve(given: Source, storage_options: Mapping[str, Any] | None = None) -> ResolvedSource:
    if isinstance(given, FileRange):
        return _from_range(given, storage_options)
    source = localised(given)
    if is_url(source):
        reader = UrlReader(source, storage_options or {})
        return ResolvedSource(name_of(source), reader, reader.size, source)
    if isinstance(source, str | os.PathLike):
        path = os.fsdecode(source)
        return ResolvedSource(path, path, 0, path if os.path.isabs(path) else os.path.join(os.getcwd(), path))
    try:
        memory = memoryview(source)
    except TypeError:
        if hasattr(source, "read"):
            return _from_file(source)
        kinds = "a path, a URL, bytes, a seekable binary file object or a FileRange"
        raise TypeError(f"unknown source type {type(source).__name__}: it must be {kinds}") from None
    memory = memory if memory.c_contiguous else memoryview(memory.tobytes())
    return ResolvedSource(f"<{memory.nbytes} bytes>", memory, 0, memory)


def blocks_of(source: ResolvedSource) -> Generator[bytes | memoryview, None, None]:
    """Yields all of a source's bytes. A thread that is being stopped raises between blocks."""
    content, size = source.content, source.size
    if isinstance(content, str):
        with open(content, "rb") as file:
            file.seek(source.offset)
            size = size or os.fstat(file.fileno()).st_size
            yield from blocks_of(source._replace(content=lambda position, count: file.read(count), size=size))
    elif callable(content):
        for position in range(0, size, _BLOCK_BYTES):
            check_not_stopped()
            yield content(position, min(_BLOCK_BYTES, size - position))
    else:
        yield content
