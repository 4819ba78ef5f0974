"""Opening a data set's videos, from the frame cache or themselves, and keeping a few open."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vidtensor import _checks, _threads
from vidtensor._options import Options, Views
from vidtensor._text import printable
from vidtensor._view import SQUARE
from vidtensor.data._entry import Entry
from vidtensor.data._faults import is_bad_for_good
from vidtensor.data._order import Purpose
from vidtensor.data._resolution import size_to_build
from vidtensor.data._videos import Videos
from vidtensor.data.cache import FrameCache
from vidtensor.data.indexes import IndexStore
from vidtensor.decoder import VideoDecoder, _InternalDecoder, _Sequel
from vidtensor.errors import OpenError, VidtensorError, _RefusedIndexError
from vidtensor.index import VideoIndex

_MOST_REMEMBERED_FRAMES = 500_000  # about 30 MB
_REBUILD, _REBUILD_DAMAGED = "FrameCache.build", "FrameCache.build with verify=True"


def as_cache(cache: Any) -> FrameCache | None:
    if cache is not None and not isinstance(cache, FrameCache | str | os.PathLike):
        raise TypeError(f"cache must be a FrameCache or its folder, not {type(cache).__name__}")
    return cache if cache is None or isinstance(cache, FrameCache) else FrameCache(cache)


class Opener:
    """Opens videos with their stored indexes, and remembers the first indexes that were costly to build."""

    def __init__(self, videos: Videos, indexes: Any) -> None:
        if indexes is not None and not isinstance(indexes, IndexStore | str | os.PathLike):
            raise TypeError(f"indexes must be an IndexStore or its path, not {type(indexes).__name__}")
        self.videos = videos
        self.store = indexes if indexes is None or isinstance(indexes, IndexStore) else IndexStore(indexes)
        self._remembered: dict[int, VideoIndex] = {}
        self._remembered_frames = 0

    def open(self, video_id: int, threads: int = 1) -> VideoDecoder:
        source, index = self.videos.resolve(video_id), self._remembered.get(video_id)
        if index is None and self.store is not None:
            index = self.store._find(self.videos.key(video_id, source))
        decoder = None
        if index is not None:
            with suppress(_RefusedIndexError):
                decoder = _InternalDecoder(source, threads=threads, index=index)
        if decoder is None:
            decoder = _InternalDecoder(source, threads=threads)
        if decoder.index.method != "table" and self._remembered_frames + len(decoder) <= _MOST_REMEMBERED_FRAMES:
            self._remembered_frames += len(decoder) * (video_id not in self._remembered)
            self._remembered[video_id] = decoder.index
        return decoder


@dataclass
class OpenVideo:
    video_id: int
    name: str
    decoder: VideoDecoder  # of the video, or of its entry in the cache
    is_cached: bool
    index: VideoIndex  # these three are the video's own
    size: tuple[int, int]
    stretch: tuple[float, float]
    cache_size: Any

    def views(self, options: Options, frame_count: int, seed: int, epoch: int, position: int) -> Views:
        _threads.check_not_stopped()  # a short clip is read before the core would look
        rng = np.random.default_rng([seed, epoch, Purpose.TRANSFORMS, position]) if options.is_random else None
        copy_size = None if self.decoder._size == self.size else self.decoder._size
        try:
            if self.cache_size is not None:
                self._check_cache_size(options, frame_count)
            return options.views(self.size, 1, frame_count, rng, self.stretch, copy_size)
        except ValueError as error:
            raise type(error)(f"{self.name}: {error}") from None

    def _check_cache_size(self, options: Options, frame_count: int) -> None:
        if needed := size_to_build(self.cache_size, options, self.size, frame_count, self.stretch):
            raise ValueError(
                f"the frame cache has size={self.cache_size}, which these transforms would enlarge or pad, though "
                f"the video has {self.size[1]}x{self.size[0]} pixels: build it with size={needed} or more"
            )

    def read(self, frames: NDArray[np.int64], options: Options, views: Views, out: Any = None) -> Any:
        return self.decoder._read(frames, options, views, out, _Sequel.NONE)


class Reader:
    """Threads may share it, and it survives a fork. Each has at most one video beyond the `max_open - 1` idle ones."""

    def __init__(
        self, opener: Opener, cache: FrameCache | None, options: Options, max_open: int, threads: int = 1
    ) -> None:
        self._opener, self._cache, self._options, self._threads = opener, cache, options, threads
        self._max_open = _checks.integer("max_open", max_open, 1)
        self._uncached: set[int] = set()
        self._start_process()

    def _start_process(self) -> None:
        self._lock, self._process = threading.Lock(), os.getpid()
        self._idle: list[OpenVideo] = []  # the longest unused first

    def _open_entry(self, video_id: int, name: str, entry: Entry, cache_size: Any) -> OpenVideo:
        facts, stretch = entry.facts, SQUARE
        if self._options.squares_pixels and facts.source_stretch is not None:
            stretch = facts.source_stretch[0], facts.source_stretch[1]
        elif self._options.squares_pixels:
            with self._opener.open(video_id) as source:
                stretch = source._stretch
        index, size = VideoIndex.from_bytes(entry.source_index), (facts.source_height, facts.source_width)
        return OpenVideo(video_id, name, entry.open(self._threads), True, index, size, stretch, cache_size)

    def _open(self, video_id: int) -> OpenVideo:
        cache, name = self._cache, printable(self._opener.videos.name(video_id))
        problem: object = None
        remedy, cache_size = _REBUILD, None if cache is None else cache.size
        if cache is not None and video_id not in self._uncached:
            try:
                entry, remedy = cache._find(self._opener.videos, video_id), _REBUILD_DAMAGED
                if self._options.tone_map or not entry.facts.is_tone_mapped:
                    return self._open_entry(video_id, name, entry, cache_size)
                problem, remedy = "its entry holds SDR, and not HDR's encoded values", "A lossless cache"
            except (OpenError, OSError) as error:
                if not is_bad_for_good(error):
                    raise
                problem = error
        decoder = self._opener.open(video_id, self._threads)
        if cache is not None and problem is not None:
            self._uncached.add(video_id)
            cache._warn(name, problem, remedy)
        stretch = decoder._stretch if self._options.squares_pixels else SQUARE
        return OpenVideo(video_id, name, decoder, False, decoder.index, decoder._size, stretch, cache_size)

    def _take(self, video_id: int) -> OpenVideo:
        if self._process != os.getpid():
            self._start_process()
        with self._lock:
            for position, video in enumerate(self._idle):
                if video.video_id == video_id and not (video.is_cached and video_id in self._uncached):
                    return self._idle.pop(position)
            leaving = [self._idle.pop(0) for _ in range(len(self._idle) - self._max_open + 1)]
        for video in leaving:
            video.decoder.close()
        return self._open(video_id)

    @contextmanager
    def lease(self, video_id: int) -> Iterator[OpenVideo]:
        """If a cache entry fails within, the block just ends. Loop until done: the next lease is of the video."""
        video = self._take(video_id)
        try:
            yield video
        except BaseException as error:
            video.decoder.close()
            if self._cache is None or not video.is_cached or not isinstance(error, VidtensorError | OSError):
                raise
            self._uncached.add(video_id)
            self._cache._warn(video.name, error, _REBUILD_DAMAGED)
        else:
            with self._lock:
                self._idle.append(video)

    def close(self) -> None:
        """Closes the idle videos. It can be used on."""
        with self._lock:
            idle, self._idle = self._idle, []
        for video in idle:
            video.decoder.close()
