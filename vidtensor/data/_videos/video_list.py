"""A list of videos: their names, how they are opened, and what identifies each."""

import hashlib
import os
import re
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing
from functools import partial

from vidtensor import _core
from vidtensor._base import Videos, printable
from vidtensor._reading import DecoderOptions, Opening
from vidtensor._sources import ResolvedSource, blocks_of, name_of, name_of_range, resolve
from vidtensor.data._videos.rows import Video, cell, checked_video, column_of
from vidtensor.errors import MissingVideoError, OpenError
from vidtensor.file_range import FileRange
from vidtensor.limits import timed

_UNSAFE_IN_KEY = re.compile(r"[^A-Za-z0-9_-]")
_MOST_DIGESTS = 1 << 16


def _address(video: object) -> str | None:
    if isinstance(video, FileRange):
        return (whole := _address(video.source)) and f"{whole}\0{video.offset}\0{video.size}"
    return video if isinstance(video, str) else None


def _name(video: object, otherwise: str) -> str:
    if isinstance(video, FileRange):
        return name_of_range(video, _name(video.source, otherwise))
    if isinstance(video, str):
        return video if video.startswith(os.sep) else name_of(video)
    return otherwise


class VideoList:
    """Threads may share it. It takes no memory for each video, unless it was given a list or an iterator."""

    revisits_rows = True
    rows_share_videos = True  # a benchmark's rows stand for different files, though they name the same

    def __init__(
        self, videos: Videos, decoder_options: DecoderOptions | None = None, folder: str | None = None
    ) -> None:
        """Relative paths are within `folder`, which is by default the current one."""
        self.folder = folder or os.getcwd()
        self.column = column_of(videos, self.folder)
        self.opening = Opening.of_decoder_options(decoder_options)
        self._digests: dict[int, tuple[str | None, str]] = {}
        self._this_thread = threading.local()

    def __len__(self) -> int:
        return len(self.column)

    def _video(self, video_id: int) -> Video:
        """One read asks for its row many times, and a row may be costly to fetch."""
        last: tuple[int, Video] | None = getattr(self._this_thread, "last", None)
        if last is None or last[0] != video_id:
            last = self._this_thread.last = (
                video_id,
                checked_video(self.name_of_row(video_id), cell(self.column, video_id), self.folder),
            )
        return last[1]

    def fetch_for_another_thread(self, video_id: int) -> Callable[[], None]:
        """Reads a row here. The thread that calls the result can then open its video without asking the column."""
        return partial(setattr, self._this_thread, "last", (video_id, self._video(video_id)))

    def address(self, video_id: int) -> str | int:
        """Returns what rows with the same video have in common. Bytes are known by their row alone."""
        return (self.rows_share_videos and _address(self._video(video_id))) or video_id

    def name_of_row(self, video_id: int) -> str:
        return f"videos[{video_id}]"

    def name(self, video_id: int) -> str:
        try:
            return _name(self._video(video_id), self.name_of_row(video_id))
        except (OpenError, OSError, MissingVideoError):  # the row itself is at fault
            return self.name_of_row(video_id)

    def describe(self, video_id: int, error: BaseException) -> str:
        name, message = self.name(video_id), str(error)
        is_named = printable(name) in message or repr(name) in message
        return printable(message if is_named else f"{name}: {message}")

    def by_name(self, messages: dict[int, str]) -> dict[str, str]:
        """Rows may share a name, as URLs do that differ only in their queries. Their numbers then tell them apart."""
        names = {video_id: self.name(video_id) for video_id in sorted(messages)}
        own = {video_id: name for video_id, name in names.items() if name != self.name_of_row(video_id)}
        counts = Counter(
            {(self.address(video_id), messages[video_id]): name for video_id, name in own.items()}.values()
        )
        return {
            name if counts[name] <= 1 else f"{name} (videos[{video_id}])": messages[video_id]
            for video_id, name in names.items()
        }

    def is_path(self, video_id: int) -> bool:
        source = self._video(video_id)
        return isinstance(source, str) and source.startswith(os.sep)

    def timed(self, video_id: int) -> AbstractContextManager[None]:
        return timed(self.opening.limits, self.name(video_id))

    def resolve(self, video_id: int) -> ResolvedSource:
        if isinstance(path := self._video(video_id), str) and path.startswith(os.sep):
            return ResolvedSource(path, path, 0, path)
        with self.timed(video_id):
            return resolve(self._video(video_id), self.opening.storage_options)._replace(name=self.name(video_id))

    def key(self, video_id: int, source: ResolvedSource) -> str:
        """Returns the key of stored things. It survives a move to another folder, but two videos may share it."""
        video = self._video(video_id)
        name = (video.name or "") if isinstance(video, FileRange) else "" if isinstance(video, bytes) else source.name
        stem = os.path.splitext(os.path.basename(name))[0]
        with self.timed(video_id):
            fingerprint = _core.fingerprint(source.content, source.offset, source.size, source.name)
        return f"{_UNSAFE_IN_KEY.sub('_', stem)[:64] or 'video'}-{fingerprint:016x}"

    def stamp(self, source: ResolvedSource) -> str | None:
        """Returns a cheap sign of change: while it stays the same, so does the content. Bytes have none."""
        if isinstance(source.content, str):
            status = os.stat(source.content)
            part = f" {source.offset} {source.size}" if source.size else ""
            return f"{status.st_size} {status.st_mtime_ns} {source.name}{part}"
        part = f" {source.origin.offset}" if isinstance(source.origin, FileRange) else ""
        return f"{source.size} {source.name}{part}" if callable(source.content) else None

    def stamp_of_file(self, video_id: int) -> str | None:
        """Returns None for a file that is gone, and for other kinds of source."""
        is_in_file = (_address(self._video(video_id)) or "").startswith(os.sep)
        try:
            return self.stamp(self.resolve(video_id)) if is_in_file else None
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
            if len(self._digests) >= _MOST_DIGESTS:
                self._digests.clear()
            known = self._digests[video_id] = stamp, digest.hexdigest()
        return known[1]
