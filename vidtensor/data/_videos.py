"""A data set's videos: their names, and what identifies them."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from vidtensor import _core, _source, _threads
from vidtensor._text import printable

_BLOCK_BYTES = 4 << 20


def _checked(position: int, video: Any) -> str | bytes:
    video = _source.localised(video)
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
        return source if os.path.isabs(source) else _source.name_of(source)

    def describe(self, video_id: int, error: BaseException) -> str:
        name, message = self.name(video_id), str(error)
        is_named = printable(name) in message or repr(name) in message
        return printable(message if is_named else f"{name}: {message}")

    def by_name(self, messages: dict[int, str]) -> dict[str, str]:
        """URLs that differ only in their queries have one name, so their places in the list tell them apart."""
        names = {video_id: self.name(video_id) for video_id in sorted(messages)}
        counts = Counter({self.sources[video_id]: name for video_id, name in names.items()}.values())
        return {
            name if counts[name] <= 1 else f"{name} (videos[{video_id}])": messages[video_id]
            for video_id, name in names.items()
        }

    def is_path(self, video_id: int) -> bool:
        source = self.sources[video_id]
        return isinstance(source, str) and os.path.isabs(source)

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
            digest = hashlib.sha256()
            for block in _blocks(source):
                _threads.check_not_stopped()
                digest.update(block)
            known = self._digests[video_id] = stamp, digest.hexdigest()
        return known[1]


def _blocks(source: _source.Source) -> Iterator[bytes | memoryview]:
    if isinstance(source.content, str):
        with open(source.content, "rb") as file:
            yield from iter(lambda: file.read(_BLOCK_BYTES), b"")
    elif callable(source.content):
        for position in range(0, source.size, _BLOCK_BYTES):
            yield source.content(position, min(_BLOCK_BYTES, source.size - position))
    else:
        yield source.content
