"""Opening videos, from the frame cache or from the videos themselves, and keeping a few of them open."""

import math
import os
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vidtensor import _core
from vidtensor._base import Pixels, Size, Stretch, checks, printable
from vidtensor._output import OutputSpec, wrap_samples
from vidtensor._reading import Sounds, Timeline, VideoReader, open_sound
from vidtensor.data._cache import CacheFolder, Entry, RawReader
from vidtensor.data._pipeline.opener import Opener
from vidtensor.data._videos import is_bad_for_good
from vidtensor.errors import LimitError, OpenError, VidtensorError
from vidtensor.limits import DEFAULT_LIMITS
from vidtensor.transforms._view import SQUARE

_REBUILD_DAMAGED = "FrameCache.build with verify=True"
_MOST_UNCACHED = 1 << 16  # beyond these, the cache is asked again
_MOST_REPAIRS = 3  # of one entry; several threads may each come upon the same damage


class OpenVideo(NamedTuple):
    video_id: int
    name: str
    reader: VideoReader | RawReader  # of the video, or of its entry in the cache
    is_cached: bool
    timeline: Timeline  # these last three are always those of the video itself
    size: Size
    stretch: Stretch
    stamp: str | None = None  # of its file, from before it was opened
    address: str | int = ""  # other rows that have it may use this video too
    cached_sounds: Sounds | None = None  # a cache holds no sound, so that of a cached video comes from the video itself

    def close(self) -> None:
        self.reader.close()
        if self.cached_sounds is not None:
            self.cached_sounds.close()


class OpenVideos:
    """Threads may share it, and it survives a fork. Each has at most one video beyond the `max_open - 1` idle ones."""

    def __init__(
        self, opener: Opener, cache: CacheFolder | None, spec: OutputSpec, max_open: int, threads: int = 1
    ) -> None:
        self.opener, self.cache, self._spec, self._threads = opener, cache, spec, threads
        if (given := opener.videos.opening.threads) is not None:
            self._threads = given
        self._max_open = checks.integer("max_open", max_open, 1)
        self._entry_limits = replace(opener.videos.opening.limits, max_pixels=DEFAULT_LIMITS.max_pixels)
        self._uncached: set[int] = set()
        self._repairs: Counter[int] = Counter()
        self._start_process()

    def _start_process(self) -> None:
        self._lock, self._process = threading.Lock(), os.getpid()
        self._idle: list[OpenVideo] = []  # the least recently used comes first

    def _open_entry(self, video_id: int, name: str, entry: Entry) -> OpenVideo | None:
        """Returns None for a video that exceeds the limits, which must fail as it does without a cache."""
        facts, stretch = entry.facts, SQUARE
        if self._spec.squares_pixels and facts.source_stretch is not None:
            stretch = facts.source_stretch[0], facts.source_stretch[1]
        elif self._spec.squares_pixels:
            with closing(self.opener.open(video_id)) as source:
                stretch = source.stretch
        size = facts.source_height, facts.source_width
        limits, timeline = self.opener.videos.opening.limits, entry.source_timeline
        if math.prod(timeline.core.stored_size()) > limits.max_pixels or len(timeline) > limits.max_frames:
            return None
        reader = entry.reader(self._threads, self._entry_limits)
        return OpenVideo(
            video_id,
            name,
            reader,
            True,
            timeline,
            size,
            stretch,
            cached_sounds=Sounds(name, timeline, limits) if self._spec.audio else None,
        )

    def _repair(self, cache: CacheFolder, video_id: int) -> bool:
        self._repairs[video_id] += 1
        return self._repairs[video_id] <= _MOST_REPAIRS and cache.repair(self.opener.videos, video_id, self._threads)

    def _open(self, video_id: int) -> OpenVideo:
        name, problem, remedy = printable(self.opener.videos.name(video_id)), "", ""
        if len(self._uncached) > _MOST_UNCACHED:
            self._uncached.clear()
        if self.cache is not None and video_id not in self._uncached:
            entry = None
            try:
                if (entry := self.cache.obtain(self.opener.videos, video_id, self._threads)) is None:
                    self._uncached.add(video_id)
                elif entry.facts.is_tone_mapped and not self._spec.tone_map:
                    problem, remedy = "its entry holds SDR, and not HDR's encoded values", "A lossless cache"
                elif (video := self._open_entry(video_id, name, entry)) is not None:
                    return video
            except (OpenError, OSError) as error:
                if not is_bad_for_good(error):
                    raise
                is_damaged = entry is not None  # it was found, but does not open
                if is_damaged and self._repair(self.cache, video_id):
                    return self._open(video_id)
                problem, remedy = str(error), _REBUILD_DAMAGED if is_damaged else self.cache.remedy
        reader = self.opener.open(video_id, self._threads)
        if self.cache is not None and problem:
            self._uncached.add(video_id)
            self.cache.warn(name, problem, remedy)
        stretch = reader.stretch if self._spec.squares_pixels else SQUARE
        return OpenVideo(video_id, name, reader, False, reader.timeline, reader.size, stretch)

    def _take(self, video_id: int) -> OpenVideo:
        if self._process != os.getpid():
            self._start_process()
        videos = self.opener.videos
        stamp, address = videos.stamp_of_file(video_id), videos.address(video_id)
        with self._lock:
            for position, video in enumerate(self._idle):
                is_current = video.address == address and video.stamp == stamp
                if is_current and not (video.is_cached and video_id in self._uncached):
                    return self._idle.pop(position)._replace(video_id=video_id)
            leaving = [self._idle.pop(0) for _ in range(len(self._idle) - self._max_open + 1)]
        for video in leaving:
            video.close()
        return self._open(video_id)._replace(stamp=stamp, address=address)

    @contextmanager
    def lease(self, video_id: int) -> Iterator[OpenVideo]:
        """If a cache entry or a stored index fails, the block just ends. The caller loops, and next does without."""
        video = self._take(video_id)
        try:
            yield video
        except BaseException as error:
            video.close()
            if not video.is_cached and self.opener.gives_up_stored_index(video_id, error):
                return
            is_damage = isinstance(error, VidtensorError | OSError) and not isinstance(error, LimitError)
            if self.cache is None or not video.is_cached or not is_damage:
                raise
            if not self._repair(self.cache, video_id):
                self._uncached.add(video_id)
                self.cache.warn(video.name, error, _REBUILD_DAMAGED)
        else:
            with self._lock:
                self._idle.append(video)

    def sound_of(self, video: OpenVideo, frames: NDArray[np.int64], spec: OutputSpec) -> Pixels:
        videos = self.opener.videos

        def open_stream(stream_index: int | None) -> _core.Sound:
            return open_sound(videos.resolve(video.video_id), stream_index, videos.opening.limits, video.timeline)

        with videos.timed(video.video_id):
            if video.cached_sounds is not None and spec.audio is not None:
                return wrap_samples(video.cached_sounds.of_clips(spec.audio, frames, open_stream), spec)
            assert isinstance(video.reader, VideoReader)
            return video.reader.sound_of(frames, spec)

    def close(self) -> None:
        """Closes the idle videos. The object stays usable."""
        with self._lock:
            idle, self._idle = self._idle, []
        for video in idle:
            video.close()
