"""The frame cache: a folder with `cache.json`, which has the version and the settings, and one entry per video."""

import itertools
import json
import os
import threading
import warnings
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from types import EllipsisType
from typing import Any, Self

from vidtensor import _checks
from vidtensor._source import Source
from vidtensor._text import printable
from vidtensor.data import _entry
from vidtensor.data._entry import Entry, Facts, Settings
from vidtensor.data._jobs import Report, for_each_video, thread_count
from vidtensor.data._videos import Videos
from vidtensor.decoder import _InternalDecoder
from vidtensor.errors import OpenError, VidtensorError
from vidtensor.index import VideoIndex

_MANIFEST, _KIND, _VERSION = "cache.json", "vidtensor frame cache", 1
_FORMATS = ("jpeg", "lossless")
_MOST_WARNINGS = 20


def _read_settings(root: Path) -> Settings | None:
    """None if they are missing or damaged."""
    try:
        manifest = json.loads((root / _MANIFEST).read_bytes())
        if manifest["version"] == _VERSION:
            return Settings.of(manifest["size"], _checks.choice("format", manifest["format"], _FORMATS))
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None
    if manifest.get("kind") != _KIND:
        return None
    raise ValueError(
        f"{printable(str(root))} is a frame cache of format {manifest['version']}, from a later vidtensor; upgrade"
    )


def _settings_of_entries(root: Path) -> Settings | None:
    """For a cache that has lost its manifest."""
    for path in root.glob("*.mkv"):
        with suppress(OSError, OpenError):
            return _entry.read(path).settings
    return None


def _migrated(entry: Entry, source: Source) -> Entry | None:
    try:
        return _entry.migrated(entry, source)
    except VidtensorError:  # the entry is damaged, or the video, which then shows when it is read itself
        return None


class FrameCache:
    """Each video's frames, stored so that any one can be read without decoding others. Pass it as `cache=`.

    An entry is found by its video's file name and content, so both the cache and the videos may move. A video whose
    entry is missing, stale or damaged is read itself, with one warning.
    """

    def __init__(self, root: str | os.PathLike[str]) -> None:
        self.root = Path(root).absolute()
        self.bad_videos: dict[str, str] = {}
        os.scandir(self.root).close()
        self._settings = _read_settings(self.root)
        self._warned: set[str] = set()

    @property
    def size(self) -> int | tuple[int, ...] | None:
        return self._settings.size if self._settings else None

    @property
    def format(self) -> str | None:
        """None if the folder holds no cache."""
        return self._settings.format if self._settings else None

    def __contains__(self, video: Any) -> bool:
        """Whether a video has a whole and current entry."""
        try:
            self._find(Videos([video]), 0)
        except (OSError, VidtensorError):
            return False
        return True

    def __reduce__(self) -> tuple[Any, ...]:
        return FrameCache, (str(self.root),)

    def __repr__(self) -> str:
        return f"FrameCache({str(self.root)!r}, size={self.size}, format={self.format!r})"

    # ---- Reading ----

    def _locate(self, videos: Videos, video_id: int, source: Source) -> tuple[Path, Entry | None, str]:
        """Where a video's entry belongs, and either the entry or what is wrong with it."""
        key, stamp = videos.key(video_id, source), videos.stamp(source)
        free: tuple[Path, None, str] | None = None
        # Videos whose keys are alike take the next free number.
        for number in itertools.count():
            path = self.root / f"{key}{f'-{number}' if number else ''}.mkv"
            try:
                entry = _entry.read(path)
            except FileNotFoundError:
                return free or (path, None, "it has no entry: it was never cached, or has changed since")
            except (OSError, OpenError) as error:
                free = free or (path, None, str(error))
                if isinstance(error, OSError):
                    return free
                continue
            facts = entry.facts
            if (stamp and stamp == facts.source_stamp) or videos.digest(video_id, source) == facts.source_digest:
                if entry.settings != self._settings:
                    return path, None, f"its entry is stale: it has size={facts.size} and format={facts.format!r}"
                usable = _migrated(entry, source) if entry.version == 1 else entry
                return path, usable, "" if usable else "its entry is stale: an earlier vidtensor stored other pictures"
            if videos.is_path(video_id) and facts.source_name == source.name and not facts.is_shared:
                free = free or (path, None, "its entry is stale: the video has changed since")
        raise AssertionError

    def _find(self, videos: Videos, video_id: int) -> Entry:
        """The video's own failures pass; the entry's are OpenErrors."""
        source = videos.resolve(video_id)
        if self._settings is None:
            raise OpenError(f"{_MANIFEST} is missing or damaged")
        _, entry, problem = self._locate(videos, video_id, source)
        if entry is None:
            raise OpenError(problem)
        return entry

    @staticmethod
    def _holds(path: Path) -> bool:
        """Whether a file is an entry of some cache, rather than a video of the data set that it lies within."""
        try:
            return path.suffix == ".mkv" and (path.parent / _MANIFEST).exists() and bool(_entry.read(path))
        except (OSError, OpenError):
            return False

    def _warn(self, name: str, problem: object, remedy: str) -> None:
        if name in self._warned or len(self._warned) >= _MOST_WARNINGS:
            return
        self._warned.add(name)
        last = " Further videos will get no warning." if len(self._warned) == _MOST_WARNINGS else ""
        warnings.warn(
            printable(f"reading {name} itself, not the frame cache {self.root}: {problem}. {remedy} mends it.{last}"),
            RuntimeWarning,
            stacklevel=1,
        )

    # ---- Building ----

    @classmethod
    def build(
        cls,
        videos: Iterable[Any],
        root: str | os.PathLike[str],
        *,
        size: int | tuple[int, int] | EllipsisType | None = ...,
        format: str | None = None,
        overwrite: bool = False,
        threads: int = 0,
        on_bad_video: str = "raise",
        verify: bool = False,
        progress: bool = True,
    ) -> Self:
        """Writes the entries that are missing, stale or partial. After any failure, calling it again goes on.

        `size` means what it does to `Resize`; `format` is "jpeg" or "lossless". Settings that are left out are the
        cache's, or for a new one, JPEG at each video's own size. Other settings than the cache's are a ValueError,
        unless `overwrite=True`, which replaces the entries; with it, `size=None` goes back to the videos' own size.

        With `on_bad_video="skip"`, videos that cannot be read whole are left out and listed in `bad_videos`.
        `verify=True` also reads the entries that are kept, to find damage among their frames.
        """
        listed, threads = Videos(videos), thread_count(threads)
        skips = _checks.choice("on_bad_video", on_bad_video, ("raise", "skip")) == "skip"
        cache, bad = cls._prepare(root, size, format, overwrite), dict[int, str]()
        threads_each = max(threads // max(len(listed), 1), 1)
        results = for_each_video(
            listed,
            range(len(listed)),
            lambda video_id, report: cache._store(listed, video_id, verify, threads_each, report),
            threads=threads,
            bad=bad if skips else None,
            show_progress=progress,
        )
        cache._finish(listed, dict(results), bad)
        return cache

    @classmethod
    def _prepare(cls, root: str | os.PathLike[str], size: Any, format: str | None, overwrite: bool) -> Self:
        keeps_size = size is ... or (size is None and not _checks.flag("overwrite", overwrite))
        given = Settings.of(None if keeps_size else size, _checks.choice("format", format or "jpeg", _FORMATS))
        root = Path(root)
        root.mkdir(parents=True, exist_ok=True)
        _entry.remove_leftovers(root)
        found, path = _read_settings(root), root / _MANIFEST
        if found is None and _is_someone_elses(path):
            raise ValueError(
                f"{printable(str(path))} is not a frame cache's, and would be overwritten: choose another folder"
            )
        known = found or _settings_of_entries(root) or given
        settings = Settings(known.size if keeps_size else given.size, format or known.format)
        if settings != known and not overwrite:
            raise ValueError(
                f"{printable(str(root))} is a cache with size={known.size} and format={known.format!r}, "
                f"not size={settings.size} and format={settings.format!r}: "
                "choose another folder, or replace its entries with overwrite=True"
            )
        if found != settings:
            with _entry.replacing(path) as (file, _), _entry.blaming(path):
                file.write(json.dumps({"kind": _KIND, "version": _VERSION, **settings._asdict()}).encode())
        return cls(root)

    def _store(self, videos: Videos, video_id: int, verify: bool, threads: int, report: Report) -> str:
        """Makes sure of one entry, and returns its file's name."""
        assert self._settings is not None
        source = videos.resolve(video_id)
        with _lock_for(videos.key(video_id, source)):
            stamp = videos.stamp(source)
            path, entry, _ = self._locate(videos, video_id, source)
            if entry is not None and (not verify or _entry.is_intact(entry)):
                facts = entry.facts
                if _still_stands(facts, source):
                    facts = facts._replace(is_shared=True)
                elif stamp not in (None, facts.source_stamp):
                    facts = facts._replace(source_name=source.name, source_stamp=stamp)
                if facts.source_stretch is None:
                    with _InternalDecoder(source, index=VideoIndex.from_bytes(entry.source_index)) as decoder:
                        facts = facts._replace(source_stretch=decoder._stretch)
                if facts != entry.facts:
                    _entry.rewrite(entry._replace(facts=facts))
                return path.name
            digest = videos.digest(video_id, source)
            with _InternalDecoder(source, threads=threads) as decoder:
                _entry.write(path, decoder, Facts(*self._settings, source.name, stamp, digest, *decoder._size), report)
            if videos.stamp(source) != stamp:
                path.unlink()
                raise OpenError(f"{printable(source.name)} changed while it was being cached")
            return path.name

    def _finish(self, videos: Videos, stored: dict[int, str], bad: dict[int, str]) -> None:
        """Removes the entries of what these files held before they changed. URLs with one name may be many videos."""
        self.bad_videos = videos.by_name(bad)
        names = {videos.name(video_id) for video_id in stored if videos.is_path(video_id)}
        for name in {path.name for path in self.root.glob("*.mkv")} - set(stored.values()):
            with suppress(OSError, OpenError):
                facts = _entry.read(self.root / name).facts
                if facts.source_name in names and not facts.is_shared:
                    (self.root / name).unlink()


_LOCKS = [threading.Lock() for _ in range(1024)]


def _lock_for(key: str) -> threading.Lock:
    """Two videos with one key must not both take its free name."""
    return _LOCKS[hash(key) % len(_LOCKS)]


def _is_someone_elses(manifest: Path) -> bool:
    try:
        content = json.loads(manifest.read_bytes())
    except (OSError, ValueError):
        return False
    return not isinstance(content, dict) or content.get("kind") != _KIND


def _still_stands(facts: Facts, twin: Source) -> bool:
    """Whether the entry was made from another file with this content, which is still there."""
    return facts.source_name != twin.name and os.path.exists(facts.source_name)
