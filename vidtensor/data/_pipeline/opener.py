"""Opening the videos themselves, with indexes that are stored or remembered."""

import os
from contextlib import suppress

from vidtensor._base import FilePath, checks
from vidtensor._reading import VideoReader
from vidtensor.data._pipeline.remembered import RememberedIndexes
from vidtensor.data._videos import VideoList
from vidtensor.data.indexes import IndexStore, find_index
from vidtensor.errors import RefusedIndexError

_SHORT_TABLE_FRAMES = 1024  # reading so few from a header takes little time beside a clip


class Opener:
    """Opens videos with their stored indexes, and remembers the indexes that were costly to build."""

    def __init__(self, videos: VideoList, indexes: IndexStore | FilePath | None) -> None:
        checks.instance("indexes", indexes, IndexStore | str | os.PathLike | None, "an IndexStore or its path")
        self.videos = videos
        self.store = indexes if indexes is None or isinstance(indexes, IndexStore) else IndexStore(indexes)
        self._remembered = RememberedIndexes(len(videos))

    def open(self, video_id: int, threads: int = 1) -> VideoReader:
        opening, reader = self.videos.opening, None
        with self.videos.timed(video_id):
            source = self.videos.resolve(video_id)
            stamp = os.fsencode(self.videos.stamp(source) or "")
            known = self._remembered.get(video_id, stamp)
            if known is None and self.store is not None:
                known = find_index(self.store, self.videos.key(video_id, source) + opening.index_variant)
            if known is not None:
                with suppress(RefusedIndexError):
                    reader = opening.open(source, known, threads, is_for_reuse=True)
            reader = reader or opening.open(source, None, threads, is_for_reuse=True)
        timeline = reader.timeline
        is_quick = reader.is_local and len(timeline) <= _SHORT_TABLE_FRAMES and timeline.core.method() == "table"
        if not is_quick and not timeline.core.is_loaded():
            self._remembered.put(video_id, stamp, timeline)
        return reader
