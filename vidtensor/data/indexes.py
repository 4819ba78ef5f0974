"""The indexes of a whole dataset, in one file.

Format 1 is an SQLite database with the application id below and `user_version` 1. Its table `indexes` has each video's
key, its stamp when it was indexed, and `VideoIndex.to_bytes()`. The key of a stream that was chosen by its index ends
with that.

Readers take no locks, which fail or stall on network file systems. One that meets a half-written page, while a build
runs, gets an error from SQLite or from the index's checksum, and indexes that video itself.
"""

import os
import struct
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from vidtensor import _core
from vidtensor._base import FilePath, Videos, printable
from vidtensor._reading import DecoderOptions, Timeline
from vidtensor.data._videos import Report, VideoList, bad_video_notes, for_each_video, thread_count

if TYPE_CHECKING:
    import sqlite3  # it is imported on first use, as some builds of Python lack it

_APPLICATION_ID, _VERSION = int.from_bytes(b"vtix"), 1
_INDEX_FORMAT = 3
_VIDEOS_PER_COMMIT = 64
_READ_WITHOUT_LOCKS = "ro&immutable=1"
# The start of SQLite's file header: its magic string, and then `user_version` and the application id.
_HEADER, _MAGIC = struct.Struct(">16s44xI4xI"), b"SQLite format 3\0"


@contextmanager
def _connect(path: Path, mode: str) -> Iterator["sqlite3.Connection"]:
    """A connection serves one use, as it could serve neither another thread nor a forked child."""
    import sqlite3

    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode={mode}", uri=True, timeout=60)) as database:
            yield database
    except sqlite3.OperationalError as error:
        raise OSError(f"{printable(str(path))}: {error}") from error
    except sqlite3.DatabaseError as error:
        raise ValueError(f"{printable(str(path))} is not an intact index store: {error}") from error


class IndexStore:
    """Saved indexes, with which long files and those that must be scanned open at once. Pass it as `indexes=`.

    `IndexStore.build` makes one, and its `len` is the number of videos in it. Videos are found by file name and
    content, so the dataset may move. One that is absent or has changed is indexed when it is opened.

    Args:
        path: The file of a store that has been built.

    Attributes:
        path: The absolute path of that file.
        bad_videos: After `build`, the name and the error of each video that was skipped.

    Raises:
        FileNotFoundError: There is no such file.
        ValueError: The file is not an index store, or is from a later release.
    """

    def __init__(self, path: FilePath) -> None:
        self.path = Path(path).absolute()
        name = printable(str(self.path))
        self.bad_videos: dict[str, str] = {}
        with self.path.open("rb") as file:
            magic, version, application = _HEADER.unpack(file.read(_HEADER.size).ljust(_HEADER.size, b"\0"))
        if (magic, application) != (_MAGIC, _APPLICATION_ID):
            raise ValueError(f"{name} is not an index store")
        if version != _VERSION:
            raise ValueError(f"{name} is an index store of format {version}, from a later vidtensor; upgrade")

    @classmethod
    def build(
        cls,
        videos: Videos,
        path: FilePath,
        *,
        threads: int = 0,
        on_bad_video: Literal["raise", "skip"] = "raise",
        progress: bool = True,
        decoder_options: DecoderOptions | None = None,
    ) -> Self:
        """Adds the videos that the store lacks. What was done before a failure is kept.

        Args:
            videos: Paths, URLs, bytes or `FileRange`s.
            path: The store's file, which is created if need be.
            threads: How many threads work, or 0 for every core allowed.
            on_bad_video: With "skip", a video that cannot be opened is left out and listed in `bad_videos`.
            progress: Whether a progress bar is shown on standard error.
            decoder_options: How each video is opened, such as `limits` and `stream_index`. See `DecoderOptions`.
                An index serves only readers with the same `stream_index`.

        Raises:
            ValueError: The file exists, and is not an index store.
            VidtensorError: A video is bad under "raise", or most videos are under "skip".
            OSError: A video cannot be found or fetched, or the store cannot be written.
        """
        listed, threads, path = VideoList(videos, decoder_options), thread_count(threads), Path(path).absolute()
        bad = bad_video_notes(on_bad_video)
        path.parent.mkdir(parents=True, exist_ok=True)
        with _connect(path, "rwc") as database:
            if database.execute("PRAGMA page_count").fetchone()[0] == 0:
                database.executescript(
                    f"BEGIN IMMEDIATE; PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {_VERSION};"
                    "CREATE TABLE IF NOT EXISTS indexes (key TEXT PRIMARY KEY, stamp BLOB, data BLOB); COMMIT"
                )
        store = cls(path)
        with _connect(path, "rw") as database:
            stamps = dict(database.execute("SELECT key, stamp FROM indexes"))

        def index(video_id: int, report: Report) -> tuple[str, bytes, bytes] | None:
            source = listed.resolve(video_id)
            key = listed.key(video_id, source) + listed.opening.index_variant
            # An index that was saved in an earlier format, or on another FFmpeg, opens its video more slowly.
            stamp = (
                f"{listed.stamp(source) or listed.digest(video_id, source)} {_INDEX_FORMAT} {_core.ffmpeg_version()}"
            )
            if stamps.get(key) == os.fsencode(stamp):
                return None
            with closing(listed.opening.open(source, is_for_reuse=True)) as video:
                return key, os.fsencode(stamp), video.timeline.core.save()

        rows: list[tuple[str, bytes, bytes]] = []
        try:
            for _, row in for_each_video(listed, range(len(listed)), index, threads, bad, progress):
                if row:
                    rows.append(row)
                if len(rows) == _VIDEOS_PER_COMMIT:
                    _move_into(path, rows)
        finally:
            _move_into(path, rows)
        store.bad_videos = listed.by_name(bad or {})
        return store

    def __len__(self) -> int:
        with _connect(self.path, _READ_WITHOUT_LOCKS) as database:
            return int(database.execute("SELECT count(*) FROM indexes").fetchone()[0])

    def __reduce__(self) -> tuple[Any, ...]:
        return IndexStore, (str(self.path),)

    def __repr__(self) -> str:
        return f"IndexStore({str(self.path)!r})"


def _move_into(path: Path, rows: list[tuple[str, bytes, bytes]]) -> None:
    added, rows[:] = rows[:], []
    with _connect(path, "rw") as database, database:
        database.executemany("INSERT OR REPLACE INTO indexes VALUES (?, ?, ?)", added)


def find_index(store: IndexStore, key: str) -> Timeline | None:
    try:
        with _connect(store.path, _READ_WITHOUT_LOCKS) as database:
            row = database.execute("SELECT data FROM indexes WHERE key = ?", [key]).fetchone()
        return None if row is None else Timeline(_core.Index.load(row[0]))
    except (OSError, ValueError) as error:
        message = f"indexing anew, as {printable(str(store.path))} cannot be read: {error}"
        warnings.warn(message, RuntimeWarning, stacklevel=1)
        return None
