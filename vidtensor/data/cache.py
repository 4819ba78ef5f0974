"""The frame cache, which trades disk space for decoding."""

import os
from pathlib import Path
from types import EllipsisType
from typing import Any, Literal, Self, TypeVar

from vidtensor._base import FilePath, SharedSource, SizeArgument, Videos, checks
from vidtensor._reading import DecoderOptions
from vidtensor.data._cache import CacheFolder, Format, LazyFolder, prepare
from vidtensor.data._videos import Report, VideoList, bad_video_notes, for_each_video, thread_count
from vidtensor.errors import VidtensorError


class FrameCache:
    """Each video's frames, stored so that any one can be read with little or no decoding. Pass it as `cache=`.

    `FrameCache.build` makes one in advance, and `FrameCache.lazy` as the videos are read. An entry is found by its
    video's file name and content, so both the cache and the videos may move. Unless the cache is lazy, a video whose
    entry is missing, stale or damaged is read itself, with one warning.
    `video in cache` tells whether a video has a whole and current entry: for the `decoder_options` of the `build`
    that returned this object, or else for the default ones.

    Args:
        root: The folder of a cache that has been built.

    Attributes:
        bad_videos: After `build`, the name and the error of each video that was skipped.

    Raises:
        FileNotFoundError: There is no such folder.
        ValueError: The cache is from a later release.
    """

    def __init__(self, root: FilePath) -> None:
        self._attach(CacheFolder(root))

    def _attach(self, folder: CacheFolder) -> None:
        self._folder = folder
        self._decoder_options: DecoderOptions | None = None
        self.bad_videos: dict[str, str] = {}

    @property
    def root(self) -> Path:
        """The absolute path of the folder."""
        return self._folder.root

    @property
    def size(self) -> SizeArgument | None:
        """The size of the stored pictures, as `Resize` takes it, or None for each video's own."""
        return self._folder.size

    @property
    def format(self) -> Format | None:
        """The format of the entries, or None if the folder holds no cache."""
        return self._folder.settings.format if self._folder.settings else None

    def __contains__(self, video: SharedSource) -> bool:
        try:
            self._folder.find(VideoList([video], self._decoder_options), 0)
        except (OSError, VidtensorError):
            return False
        return True

    def __reduce__(self) -> tuple[Any, ...]:
        if isinstance(folder := self._folder, LazyFolder):
            return _unpickle_lazy_v1, (str(self.root), self.size, self.format, folder.max_bytes, folder.is_stopped)
        return FrameCache, (str(self.root),)

    def __repr__(self) -> str:
        arguments = f"{str(self.root)!r}, size={self.size}, format={self.format!r}"
        if isinstance(self._folder, LazyFolder):
            return f"FrameCache.lazy({arguments}, max_bytes={self._folder.max_bytes})"
        return f"FrameCache({arguments})"

    @classmethod
    def build(
        cls,
        videos: Videos,
        root: FilePath,
        *,
        size: SizeArgument | EllipsisType | None = ...,
        format: Format | None = None,
        overwrite: bool = False,
        threads: int = 0,
        on_bad_video: Literal["raise", "skip"] = "raise",
        verify: bool = False,
        progress: bool = True,
        decoder_options: DecoderOptions | None = None,
    ) -> Self:
        """Writes the entries that are missing, stale or partial. After any failure, calling it again carries on.

        Args:
            videos: Paths, URLs, bytes or `FileRange`s.
            root: The cache's folder, which is created if need be.
            size: The size to store, as `Resize` takes it. If it is left out, it is the cache's, or for a new cache
                each video's own. With `overwrite`, None goes back to the videos' own size.
            format: "jpeg", "lossless", "compact" or "raw". By default it is the cache's, or for a new cache "jpeg".
            overwrite: Whether the entries of a cache with other settings may be replaced.
            threads: How many threads work, or 0 for every core allowed.
            on_bad_video: With "skip", a video that cannot be read whole is left out and listed in `bad_videos`.
            verify: Whether the entries that are kept are read too, to find damage among their frames.
            progress: Whether a progress bar is shown on standard error.
            decoder_options: How each video is opened, such as `limits` and `stream_index`. See `DecoderOptions`.
                An entry serves only readers with the same `stream_index`, `color_space` and `color_range`.

        Raises:
            ValueError: The folder holds a cache with other settings, and `overwrite` is not set.
            VidtensorError: A video is bad under "raise", or most videos are under "skip".
            OSError: A video cannot be found or fetched, or the cache cannot be written.
        """
        listed, threads, bad = VideoList(videos, decoder_options), thread_count(threads), bad_video_notes(on_bad_video)
        prepare(root, size, format, overwrite)
        cache, threads_each = cls(root), max(threads // max(len(listed), 1), 1)

        def store(video_id: int, report: Report) -> str:
            return cache._folder.store(listed, video_id, verify, threads_each, report)

        stored = dict(for_each_video(listed, range(len(listed)), store, threads, bad, progress))
        cache._folder.remove_replaced(listed, stored)
        return after_build(cache, listed, bad)

    @classmethod
    def lazy(
        cls,
        root: FilePath,
        *,
        size: SizeArgument | None = None,
        format: Format | None = None,
        max_bytes: int | None = None,
    ) -> Self:
        """Opens or creates a cache that makes a video's entry the first time that anyone reads the video.

        That read comes from the entry too, so every epoch has the same pixels. Threads, workers and ranks may share
        the cache, and a pickle of it stays lazy. At `max_bytes`, with the disk nearly full, or if the folder cannot
        be written, it stops filling with one warning, and the videos that it lacks are read themselves.

        Args:
            root: The cache's folder, which is created if need be.
            size: The size to store, as `Resize` takes it. By default it is the cache's, or for a new cache each
                video's own.
            format: "jpeg", "lossless", "compact" or "raw". By default it is the cache's, or for a new cache "jpeg".
            max_bytes: The most bytes that all the entries may take, with those that are there already.

        Raises:
            ValueError: The folder holds a cache with other settings, or an argument is invalid.
            OSError: `root` cannot be a folder, or cannot be read.
        """
        max_bytes = None if max_bytes is None else checks.integer("max_bytes", max_bytes, 0)
        folder = LazyFolder(root, size, format, max_bytes)
        folder.begin_run()
        return _over(cls, folder)


Cache = TypeVar("Cache", bound=FrameCache)


def _over(kind: type[Cache], folder: CacheFolder) -> Cache:
    cache = kind.__new__(kind)
    cache._attach(folder)  # noqa: SLF001
    return cache


def _unpickle_lazy_v1(
    root: str, size: SizeArgument | None, format: Format, max_bytes: int | None, is_stopped: bool
) -> FrameCache:
    return _over(FrameCache, LazyFolder(root, size, format, max_bytes, is_stopped))


def after_build(cache: Cache, videos: VideoList, bad: dict[int, str] | None) -> Cache:
    """Tells a cache how it was built."""
    cache._decoder_options, cache.bad_videos = videos.opening.given, videos.by_name(bad or {})  # noqa: SLF001
    return cache


def folder_of(cache: FrameCache | FilePath | None) -> CacheFolder | None:
    if cache is None:
        return None
    checks.instance("cache", cache, FrameCache | str | os.PathLike, "a FrameCache or its folder")
    return cache._folder if isinstance(cache, FrameCache) else CacheFolder(cache)  # noqa: SLF001


def portable(folder: CacheFolder | None) -> FrameCache | str | None:
    """Returns a `cache=` that gives this folder again, from a pickle and in any working directory."""
    if isinstance(folder, LazyFolder):
        return _over(FrameCache, folder)
    return None if folder is None else str(folder.root)
