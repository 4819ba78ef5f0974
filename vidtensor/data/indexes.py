"""The indexes of a whole data set, in one file.

Format 1 is an SQLite database with the application id below and `user_version` 1. Its table `indexes` has each video's
key, its stamp when it was indexed, and `VideoIndex.to_bytes()`.

Readers take no locks, which fail or stall on network file systems. One that meets a half-written page, while a build
runs, gets an error from SQLite or from the index's checksum, and indexes that video itself.
"""

import os
import struct
import warnings
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from vidtensor import _checks
from vidtensor._text import printable
from vidtensor.data._jobs import Report, for_each_video, thread_count
from vidtensor.data._videos import Videos
from vidtensor.decoder import _InternalDecoder
from vidtensor.index import VideoIndex

if TYPE_CHECKING:
    import sqlite3

_APPLICATION_ID, _VERSION = int.from_bytes(b"vtix"), 1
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
        raise ValueError(f"{printable(str(path))} is not a sound index store: {error}") from error


class IndexStore:
    """Saved indexes, for `indexes=` of a plan or a data set: files that must be scanned or decoded open at once.

    Videos are found by file name and content, so the data set may move. One that is absent or has changed is indexed
    when it is opened, as it would be without the store.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).absolute()
        self.bad_videos: dict[str, str] = {}
        with self.path.open("rb") as file:
            magic, version, application = _HEADER.unpack(file.read(_HEADER.size).ljust(_HEADER.size, b"\0"))
        if (magic, application) != (_MAGIC, _APPLICATION_ID):
            raise ValueError(f"{printable(str(self.path))} is not an index store")
        if version != _VERSION:
            raise ValueError(
                f"{printable(str(self.path))} is an index store of format {version}, from a later vidtensor; upgrade"
            )

    @classmethod
    def build(
        cls,
        videos: Iterable[Any],
        path: str | os.PathLike[str],
        *,
        threads: int = 0,
        on_bad_video: str = "raise",
        progress: bool = True,
    ) -> Self:
        """Adds the videos that the store lacks, creating it if need be. What was done before a failure is kept."""
        listed, threads, path = Videos(videos), thread_count(threads), Path(path).absolute()
        skips = _checks.choice("on_bad_video", on_bad_video, ("raise", "skip")) == "skip"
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
            key, stamp = listed.key(video_id, source), listed.stamp(source) or listed.digest(video_id, source)
            if stamps.get(key) == os.fsencode(stamp):
                return None
            with _InternalDecoder(source) as decoder:
                return key, os.fsencode(stamp), decoder.index.to_bytes()

        bad: dict[int, str] = {}
        rows: list[tuple[str, bytes, bytes]] = []
        everything = range(len(listed))
        try:
            for _, row in for_each_video(
                listed, everything, index, threads=threads, bad=bad if skips else None, show_progress=progress
            ):
                rows += [row] if row else []
                if len(rows) == _VIDEOS_PER_COMMIT:
                    store._add(rows)
        finally:
            store._add(rows)
        store.bad_videos = listed.by_name(bad)
        return store

    def _add(self, rows: list[tuple[str, bytes, bytes]]) -> None:
        """Empties the list."""
        added, rows[:] = rows[:], []
        with _connect(self.path, "rw") as database, database:
            database.executemany("INSERT OR REPLACE INTO indexes VALUES (?, ?, ?)", added)

    def _find(self, key: str) -> VideoIndex | None:
        try:
            with _connect(self.path, _READ_WITHOUT_LOCKS) as database:
                row = database.execute("SELECT data FROM indexes WHERE key = ?", [key]).fetchone()
            return None if row is None else VideoIndex.from_bytes(row[0])
        except (OSError, ValueError) as error:
            warnings.warn(
                f"indexing anew, as {printable(str(self.path))} cannot be read: {error}", RuntimeWarning, stacklevel=1
            )
            return None

    def __len__(self) -> int:
        with _connect(self.path, _READ_WITHOUT_LOCKS) as database:
            return int(database.execute("SELECT count(*) FROM indexes").fetchone()[0])

    def __reduce__(self) -> tuple[Any, ...]:
        return IndexStore, (str(self.path),)

    def __repr__(self) -> str:
        return f"IndexStore({str(self.path)!r})"
