"""A frame cache's folder: `cache.json`, which has the version and the settings, and one entry for each video."""

import itertools
import json
import os
import threading
import warnings
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from vidtensor._base import FilePath, checks, printable
from vidtensor._sources import ResolvedSource, UrlReader
from vidtensor.data._cache import entry as entries
from vidtensor.data._cache import files
from vidtensor.data._cache.entry import Entry, Facts, Settings
from vidtensor.data._cache.ledger import Ledger
from vidtensor.data._videos import Report, VideoList
from vidtensor.errors import OpenError

_MANIFEST, _KIND = "cache.json", "vidtensor frame cache"
# A release that knows a manifest's version but not its format takes it for damaged, and would build over the entries.
_VERSIONS = {"jpeg": 1, "lossless": 1, "compact": 2, "raw": 2}
FORMATS = tuple(_VERSIONS)
_MOST_WARNINGS = 20
# Two videos with one key must not both take its free name, so each key takes one of these locks.
_KEY_LOCKS: list[threading.Lock] = []


def _renew_key_locks() -> None:
    """A forked child lacks the threads that would release them."""
    _KEY_LOCKS[:] = (threading.Lock() for _ in range(1024))


_renew_key_locks()
os.register_at_fork(after_in_child=_renew_key_locks)


def read_settings(root: Path) -> Settings | None:
    """Returns None if they are missing or damaged."""
    try:
        manifest = json.loads((root / _MANIFEST).read_bytes())
        if manifest["version"] in _VERSIONS.values():
            return Settings.of(manifest["size"], checks.choice("format", manifest["format"], FORMATS))
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None
    if manifest.get("kind") != _KIND:
        return None
    name = printable(str(root))
    raise ValueError(f"{name} is a frame cache of format {manifest['version']}, from a later vidtensor; upgrade")


def _settings_of_entries(root: Path) -> Settings | None:
    """Recovers the settings of a cache that has lost its manifest."""
    for path in root.glob("*.mkv"):
        with suppress(OSError, OpenError):
            return entries.read(path).settings
    return None


def _is_someone_elses(manifest: Path) -> bool:
    try:
        content = json.loads(manifest.read_bytes())
    except (OSError, ValueError):
        return False
    return not isinstance(content, dict) or content.get("kind") != _KIND


def is_entry(path: Path) -> bool:
    """Whether a file is an entry of some cache, rather than a video of the dataset that the cache lies within."""
    try:
        return path.suffix == ".mkv" and (path.parent / _MANIFEST).exists() and bool(entries.read(path))
    except (OSError, OpenError):
        return False


def settings_for(root: Path, size: Any, format: Any, overwrite: bool) -> Settings:
    """Returns the settings that the arguments of `FrameCache.build` mean for this folder, which need not exist."""
    keeps_size = size is ... or (size is None and not checks.flag("overwrite", overwrite))
    given = Settings.of(None if keeps_size else size, checks.choice("format", format or "jpeg", FORMATS))
    found, path = read_settings(root), root / _MANIFEST
    if found is None and _is_someone_elses(path):
        name = printable(str(path))
        raise ValueError(f"{name} is not a frame cache's, and would be overwritten: choose another folder")
    known = found or _settings_of_entries(root) or given
    settings = Settings(known.size if keeps_size else given.size, format or known.format)
    if settings != known and not overwrite:
        raise ValueError(
            f"{printable(str(root))} is a cache with size={known.size} and format={known.format!r}, "
            f"not size={settings.size} and format={settings.format!r}: "
            "choose another folder, or replace its entries by building it with overwrite=True"
        )
    return settings


def create(root: Path, settings: Settings) -> None:
    """Gives a folder these settings, unless it has them."""
    root.mkdir(parents=True, exist_ok=True)
    if read_settings(root) != settings:
        manifest = {"kind": _KIND, "version": _VERSIONS[settings.format], **settings._asdict()}
        with files.replacing(path := root / _MANIFEST) as (file, _), files.blaming(path):
            file.write(json.dumps(manifest).encode())


def prepare(given_root: FilePath, size: Any, format: Any, overwrite: bool) -> None:
    """Makes a folder ready for a build with the arguments of `FrameCache.build`."""
    settings = settings_for(root := Path(given_root), size, format, overwrite)
    files.remove_leftovers(root)
    create(root, settings)


class CacheFolder:
    """What lies behind a `FrameCache`."""

    remedy = "FrameCache.build"  # for a missing entry

    def __init__(self, root: FilePath, settings: Settings | None = None) -> None:
        """Unless the settings are given, the folder must exist."""
        self.root = Path(root).absolute()
        if settings is None:
            os.scandir(self.root).close()
        self.settings = settings or read_settings(self.root)
        self.size = self.settings.size if self.settings else None
        self._warned: set[str] = set()

    def _locate(self, videos: VideoList, video_id: int, source: ResolvedSource) -> tuple[str, Entry | None, str]:
        """Returns where a video's entry belongs, and either the entry or what is wrong with it."""
        variant = videos.opening.picture_variant
        # If the entry is found, no more of a remote video is needed than its key is made of.
        sampled = (
            source._replace(content=source.content.for_sampling()) if isinstance(source.content, UrlReader) else source
        )
        key, stamp = videos.key(video_id, sampled) + variant, videos.stamp(source)
        free: tuple[str, None, str] | None = None
        # Videos whose keys are alike take the next free number.
        for number in itertools.count():
            path = f"{self.root}/{key}{f'-{number}' if number else ''}.mkv"
            try:
                entry = entries.read(path)
            except FileNotFoundError:
                how = " with these decoder_options" if variant else ""
                return free or (path, None, f"it has no entry: it was never cached{how}, or has changed since")
            except (OSError, OpenError) as error:
                free = free or (path, None, str(error))
                if isinstance(error, OSError):
                    return free
                continue
            facts = entry.facts
            if facts.variant != variant:
                continue
            if (stamp and stamp == facts.source_stamp) or videos.digest(video_id, source) == facts.source_digest:
                if entry.settings != self.settings:
                    return path, None, f"its entry is stale: it has size={facts.size} and format={facts.format!r}"
                usable = entries.migrated(entry, source) if entry.version == 1 else entry
                return path, usable, "" if usable else "its entry is stale: an earlier vidtensor stored other pictures"
            if videos.is_path(video_id) and facts.source_name == source.name and not facts.is_shared:
                free = free or (path, None, "its entry is stale: the video has changed since")
        raise AssertionError

    def find(self, videos: VideoList, video_id: int) -> Entry:
        """A failure of the video itself is raised as it is, and a problem with its entry as an OpenError."""
        source = videos.resolve(video_id)
        if self.settings is None:
            raise OpenError(f"{_MANIFEST} is missing or damaged")
        _, entry, problem = self._locate(videos, video_id, source)
        if entry is None:
            raise OpenError(problem)
        return entry

    def obtain(self, videos: VideoList, video_id: int, threads: int) -> Entry | None:
        """Finds an entry for a reader. None means that the video is to be read itself, without a warning."""
        return self.find(videos, video_id)

    def repair(self, videos: VideoList, video_id: int, threads: int) -> bool:
        """It is told of an entry that could not be read. Returns whether that is worth trying again."""
        return False

    def warn(self, name: str, problem: object, remedy: str) -> None:
        if name in self._warned or len(self._warned) >= _MOST_WARNINGS:
            return
        self._warned.add(name)
        last = " Further videos will get no warning." if len(self._warned) == _MOST_WARNINGS else ""
        advice = f" {remedy} repairs it." if remedy else ""
        message = f"reading {name} itself, not the frame cache {self.root}: {problem}.{advice}{last}"
        warnings.warn(printable(message), RuntimeWarning, stacklevel=1)

    def store(self, videos: VideoList, video_id: int, verify: bool, threads: int, report: Report) -> str:
        """Makes sure that a video has a current entry, and returns its file's name."""
        return os.path.basename(self._store(videos, video_id, videos.resolve(video_id), verify, threads, report, None))

    def _store(
        self,
        videos: VideoList,
        video_id: int,
        source: ResolvedSource,
        verify: bool,
        threads: int,
        report: Report,
        ledger: Ledger | None,
    ) -> str:
        assert self.settings is not None
        # A substitute or an approximation would be stored as the frame itself, and later pass for that.
        opening = videos.opening._replace(on_error="raise", fast_decode=False)
        with _KEY_LOCKS[hash(videos.key(video_id, source)) % len(_KEY_LOCKS)]:
            stamp = videos.stamp(source)
            path, entry, _ = self._locate(videos, video_id, source)
            if entry is not None and (not verify or entries.is_intact(entry)):
                facts = entry.facts
                if facts.source_name != source.name and os.path.exists(facts.source_name):  # the video has a copy
                    facts = facts._replace(is_shared=True)
                elif stamp not in (None, facts.source_stamp):
                    facts = facts._replace(source_name=source.name, source_stamp=stamp)
                if facts.source_stretch is None:
                    with closing(opening.open(source, entry.source_timeline)) as video:
                        facts = facts._replace(source_stretch=video.stretch)
                if facts != entry.facts:
                    entries.rewrite(entry._replace(facts=facts), ledger)
                return path
            if ledger is not None:
                with files.blaming(self.root):
                    ledger.check(Path(path), 0)
            digest = videos.digest(video_id, source)
            with closing(opening.open(source, None, threads)) as video:
                facts = Facts(*self.settings, source.name, stamp, digest, *video.size, variant=opening.picture_variant)
                entries.write(Path(path), video, facts, report, ledger)
            if videos.stamp(source) != stamp:
                os.unlink(path)
                raise OpenError(f"{printable(source.name)} changed while it was being cached")
            return path

    def remove_replaced(self, videos: VideoList, stored: dict[int, str]) -> None:
        """Removes the entries of what these files held before they changed. URLs with one name may be many videos."""
        names = {videos.name(video_id) for video_id in stored if videos.is_path(video_id)}
        for name in {path.name for path in self.root.glob("*.mkv")} - set(stored.values()):
            with suppress(OSError, OpenError):
                facts = entries.read(self.root / name).facts
                if (
                    facts.source_name in names
                    and not facts.is_shared
                    and facts.variant == videos.opening.picture_variant
                ):
                    (self.root / name).unlink()
