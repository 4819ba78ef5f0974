"""A list of videos: their names, how they are opened, and what identifies each."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, closing

from vidtensor import _core
from vidtensor._base import SharedSource, printable
from vidtensor._reading import DecoderOptions, Opening
from vidtensor._sources import ResolvedSource, blocks_of, is_url, localised, name_of, resolve
from vidtensor.limits import timed

_UNSAFE_IN_KEY = re.compile(r"[^A-Za-z0-9_-]")


def _checked(position: int, given: SharedSource) -> str | bytes:
    video = localised(given)
    if is_url(video):
        return str(video)
    if isinstance(video, str | os.PathLike):
        return os.path.join(os.getcwd(), os.fsdecode(video))
    try:
        return video if isinstance(video, bytes) else memoryview(video).tobytes()
    except TypeError:
        kinds = "a path, a URL or bytes, which workers can share"
        raise TypeError(f"videos[{position}] must be {kinds}, not {type(video).__name__}") from None


class VideoList:
    def __init__(self, videos: Iterable[SharedSource], decoder_options: DecoderOptions | None = None) -> None:
        if isinstance(videos, str | bytes | bytearray | os.PathLike) or not isinstance(videos, Iterable):
            raise TypeError(f"videos must be a list of paths, URLs or bytes, not one {type(videos).__name__}")
        self.sources = [_checked(position, video) for position, video in enumerate(videos)]
        self.opening = Opening.of_decoder_options(decoder_options)
        self._digests: dict[int, tuple[str | None, str]] = {}

    def __len__(self) -> int:
        return len(self.sources)

    def name(self, video_id: int) -> str:
        source = self.sources[video_id]
        if isinstance(source, bytes):
            return f"videos[{video_id}]"
        return source if source.startswith(os.sep) else name_of(source)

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
        return isinstance(source, str) and source.startswith(os.sep)

    def timed(self, video_id: int) -> AbstractContextManager[None]:
        return timed(self.opening.limits, self.name(video_id))

    def resolve(self, video_id: int) -> ResolvedSource:
        if isinstance(path := self.sources[video_id], str) and path.startswith(os.sep):
            return ResolvedSource(path, path, 0, path)
        with self.timed(video_id):
            return resolve(self.sources[video_id], self.opening.storage_options)._replace(name=self.name(video_id))

    def key(self, video_id: int, source: ResolvedSource) -> str:
        """Returns the key of stored things. It survives a move to another folder, but two videos may share it."""
        stem = "" if isinstance(self.sources[video_id], bytes) else os.path.splitext(os.path.basename(source.name))[0]
        with self.timed(video_id):
            fingerprint = _core.fingerprint(source.content, source.size, source.name)
        return f"{_UNSAFE_IN_KEY.sub('_', stem)[:64] or 'video'}-{fingerprint:016x}"

    def stamp(self, source: ResolvedSource) -> str | None:
        """Returns a cheap sign of change: while it stays the same, so does the content. Bytes have none."""
        if isinstance(source.content, str):
            status = os.stat(source.content)
            return f"{status.st_size} {status.st_mtime_ns} {source.name}"
        return f"{source.size} {source.name}" if callable(source.content) else None

    def stamp_of_file(self, video_id: int) -> str | None:
        """Returns None for a file that is gone, and for other kinds of source."""
        try:
            return self.stamp(self.resolve(video_id)) if self.is_path(video_id) else None
        except OSError:
            return None

    def _next_block(self, video_id: int, blocks: Iterator[bytes | memoryview]) -> bytes | memoryview | None:
        with self.timed(video_id):
            return next(blocks, None)

    def digest(self, video_id: int, source: ResolvedSource) -> str:
        """Returns a hash of the whole content, which is read only once."""
        stamp, known = self.stamp(source), self._digests.get(video_id)
        if known is None or known[0] != stamp:
            digest = hashlib.sha256()
            with closing(blocks_of(source)) as blocks:
                while block := self._next_block(video_id, blocks):
                    digest.update(block)
            known = self._digests[video_id] = stamp, digest.hexdigest()
        return known[1]
