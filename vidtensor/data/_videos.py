"""A data set's videos: their names, what identifies them, and which failures are their fault."""

import errno
import hashlib
import os
import re
from collections.abc import Iterable
from typing import Any

from vidtensor import _core, _source
from vidtensor.errors import VidtensorError

ON_BAD_VIDEO = ("raise", "skip", "replace")
MOST_REPLACEMENTS = 200  # tried for one sample
_BLOCK_BYTES = 4 << 20


class WriteError(OSError):
    """A failure to store something, which no video is to blame for."""


def is_fault_of_video(error: BaseException) -> bool:
    """It cannot be read, or is too short or too small for what is asked of it."""
    if isinstance(error, OSError):
        return not isinstance(error, WriteError) and error.errno not in (errno.EMFILE, errno.ENFILE, errno.ENOMEM)
    return isinstance(error, VidtensorError | ValueError | IndexError)


def _checked(position: int, video: Any) -> str | bytes:
    if _source.is_url(video):
        return str(video)
    if isinstance(video, str | os.PathLike):
        return os.path.join(os.getcwd(), os.fsdecode(video))
    try:
        return video if isinstance(video, bytes) else memoryview(video).tobytes()
    except TypeError:
        raise TypeError(
            f"videos[{position}] must be a path, a URL or bytes, which workers can share, not {type(video).__name__}"
        ) from None


class Videos:
    def __init__(self, videos: Iterable[Any]) -> None:
        if isinstance(videos, str | bytes | bytearray | os.PathLike) or not isinstance(videos, Iterable):
            raise TypeError(f"videos must be a list of paths, URLs or bytes, not one {type(videos).__name__}")
        self.sources = [_checked(position, video) for position, video in enumerate(videos)]
        self._digests: dict[int, tuple[str | None, str]] = {}

    def __len__(self) -> int:
        return len(self.sources)

    def name(self, video_id: int) -> str:
        source = self.sources[video_id]
        if isinstance(source, bytes):
            return f"videos[{video_id}]"
        return source if os.path.isabs(source) else _source.without_secrets(source)

    def describe(self, video_id: int, error: BaseException) -> str:
        name, message = self.name(video_id), str(error)
        return message if name in message or repr(name) in message else f"{name}: {message}"

    def by_name(self, messages: dict[int, str]) -> dict[str, str]:
        return {self.name(video_id): messages[video_id] for video_id in sorted(messages)}

    def resolve(self, video_id: int) -> _source.Source:
        return _source.resolve(self.sources[video_id])._replace(name=self.name(video_id))

    def key(self, video_id: int, source: _source.Source) -> str:
        """What stored things are filed under. It survives a move to another folder, but two videos may share it."""
        stem = "" if isinstance(self.sources[video_id], bytes) else os.path.splitext(os.path.basename(source.name))[0]
        fingerprint = _core.fingerprint(source.content, source.size, source.name)
        return f"{re.sub(r'[^A-Za-z0-9_-]', '_', stem)[:64] or 'video'}-{fingerprint:016x}"

    def stamp(self, source: _source.Source) -> str | None:
        """While it stays the same, so does the content. Bytes have none."""
        if isinstance(source.content, str):
            facts = os.stat(source.content)
            return f"{facts.st_size} {facts.st_mtime_ns} {source.name}"
        return f"{source.size} {source.name}" if callable(source.content) else None

    def digest(self, video_id: int, source: _source.Source) -> str:
        """Of the whole content, which is read only once."""
        stamp, known = self.stamp(source), self._digests.get(video_id)
        if known is None or known[0] != stamp:
            known = self._digests[video_id] = stamp, _sha256(source)
        return known[1]


def _sha256(source: _source.Source) -> str:
    if isinstance(source.content, str):
        with open(source.content, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    if not callable(source.content):
        return hashlib.sha256(source.content).hexdigest()
    digest = hashlib.sha256()
    for position in range(0, source.size, _BLOCK_BYTES):
        digest.update(source.content(position, min(_BLOCK_BYTES, source.size - position)))
    return digest.hexdigest()
