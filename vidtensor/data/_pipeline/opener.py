"""Opening the videos themselves, with indexes that are stored or remembered."""

import os
from contextlib import suppress

from vidtensor._base import FilePath, checks
from vidtensor._reading import Timeline, VideoReader
from vidtensor.data._videos import VideoList
from vidtensor.data.indexes import IndexStore, find_index
from vidtensor.errors import RefusedIndexError

_MOST_REMEMBERED_FRAMES = 500_000  # about 30 MB


class Opener:
    """Opens videos with their stored indexes, and remembers the first indexes that were costly to build."""

    def __init__(self, videos: VideoList, indexes: IndexStore | FilePath | None) -> None:
        checks.instance("indexes", indexes, IndexStore | str | os.PathLike | None, "an IndexStore or its path")
        self.videos = videos
        self.store = indexes if indexes is None or isinstance(indexes, IndexStore) else IndexStore(indexes)
        self._remembered: dict[int, Timeline] = {}
        self._remembered_frames = 0

    def open(self, video_id: int, threads: int = 1) -> VideoReader:
        opening, known, reader = self.videos.opening, self._remembered.get(video_id), None
        with self.videos.timed(video_id):
            source = self.videos.resolve(video_id)
            if known is None and self.store is not None:
                known = find_index(self.store, self.videos.key(video_id, source) + opening.index_variant)
            if known is not None:
                with suppress(RefusedIndexError):
                    reader = opening.open(source, known, threads)
            reader = reader or opening.open(source, None, threads)
        count = len(reader.timeline)
        if reader.timeline.core.method() != "table" and self._remembered_frames + count <= _MOST_REMEMBERED_FRAMES:
            self._remembered_frames += 0 if video_id in self._remembered else count
            self._remembered[video_id] = reader.timeline
        return reader
