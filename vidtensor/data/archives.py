"""The videos in a tar archive, such as a WebDataset shard."""

import io
import os
import tarfile
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath
from typing import IO, Any

from vidtensor._base import FilePath, checks, printable
from vidtensor._sources import ResolvedSource, resolve
from vidtensor.data._finding import is_named_as_video
from vidtensor.errors import OpenError
from vidtensor.file_range import FileRange

_REMOTE_READ_BYTES = 16 << 10  # enough for the small members that lie between two videos
_SIGNATURES = {
    b"\x1f\x8b": "gzip",
    b"BZh": "bzip2",
    b"\xfd7zXZ": "xz",
    b"\x28\xb5\x2f\xfd": "Zstandard",
    b"PK\3\4": "zip",
}


class _RemoteFile(io.RawIOBase):
    def __init__(self, source: ResolvedSource) -> None:
        self._read: Any = source.content
        self._size, self._position = source.size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        count = max(min(len(buffer), self._size - self._position), 0)
        buffer[:count] = self._read(self._position, count) if count else b""
        self._position += count
        return count


def _opened(source: ResolvedSource) -> IO[bytes]:
    if isinstance(source.content, str):
        return open(source.content, "rb")
    if callable(source.content):
        return io.BufferedReader(_RemoteFile(source), _REMOTE_READ_BYTES)
    return io.BytesIO(source.content)


def _skip_zeros(file: IO[bytes], position: int) -> int:
    """Returns the position of the next block that holds anything, or the file's size."""
    file.seek(position)
    while (block := file.read(tarfile.BLOCKSIZE)) and not any(block):
        position += len(block)
    return position


def _members(file: IO[bytes]) -> Iterator[tarfile.TarInfo]:
    """tarfile takes a damaged header for the archive's end, and stops at the first of archives that were joined."""
    position, size = 0, file.seek(0, os.SEEK_END)
    while position < size or not position:
        file.seek(position)
        archive = tarfile.TarFile(fileobj=file)
        yield from archive
        position = _skip_zeros(file, archive.offset)
        if position == archive.offset:
            raise tarfile.ReadError(f"no header and no end marker at byte {position}")


def _cause(file: IO[bytes], error: tarfile.TarError) -> str:
    file.seek(0)
    head = file.read(tarfile.BLOCKSIZE)
    for signature, kind in _SIGNATURES.items():
        if head.startswith(signature):
            return f"it is a {kind} file, whose videos cannot be read in place; unpack it, or make a plain tar of it"
    return f"it is not a tar archive, or is damaged or cut short ({error})"


def archive_members(path_or_url: FilePath, *, storage_options: Mapping[str, Any] | None = None) -> list[FileRange]:
    """Lists the videos of an uncompressed tar archive, in its order. Only its headers are read.

    A member counts as a video by the suffix of its name, which becomes the `name` of its `FileRange`.

    Args:
        path_or_url: The archive.
        storage_options: For a URL, what fsspec is given. Give the same to whatever reads the videos.

    Raises:
        OpenError: The file is compressed, damaged or cut short, or a video's bytes are not in it.
        OSError: The file or URL cannot be read.
        TypeError: The archive is not a path or a URL.
    """
    checks.instance("path_or_url", path_or_url, str | os.PathLike, "a path or a URL")
    source = resolve(path_or_url, storage_options)
    with _opened(source) as file:
        try:
            members = list(_members(file))
        except tarfile.TarError as error:
            raise OpenError(printable(f"cannot open {source.name}: {_cause(file, error)}")) from None
    videos, stored = [], {member.name: member for member in members if member.isreg() and not member.issparse()}
    for member in members:
        if not member.isdir() and is_named_as_video(PurePosixPath(member.name)):
            data = stored.get(member.linkname) if member.islnk() else member  # tar stores a hard link's bytes once
            if data is None or not data.isreg() or data.issparse():
                problem = f"its member {member.name} is a link or a sparse file; pack it with the video's own bytes"
                raise OpenError(printable(f"cannot open {source.name}: {problem}"))
            videos.append(FileRange(source.origin, data.offset_data, data.size, member.name))
    return videos
