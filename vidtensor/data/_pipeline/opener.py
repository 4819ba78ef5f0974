"""Opening the videos themselves, with indexes that are stored or remembered."""

import os
from contextlib import suppress

from vidtensor._base import FilePath, checks
from vidtensor._reading import VideoReader
from vidtensor.data._pipeline.remembered import RememberedIndexes
from vidtensor.data._videos import VideoList
from vidtensor.data.indexes import IndexStore, find_index
from vidtensor.errors import DecodeError, RefusedIndexError

_SHORT_TABLE_FRAMES = 1024  # reading so few from a header takes little time beside a clip
_CHANGED = "has changed since it was indexed"  # the core says this of a packet that differs from its hash


class Opener:
    """Opens videos with their stored indexes, and remembers the indexes that were costly to build."""

    def __init__(self, videos: VideoList, indexes: IndexStore | FilePath | None) -> None:
        checks.instance("indexes", indexes, IndexStore | str | os.PathLike | None, "an IndexStore or its path")
        self.videos = videos
        self.store = indexes if indexes is None or isinstance(indexes, IndexStore) else IndexStore(indexes)
        self._remembered = RememberedIndexes(len(videos))
        self._edited: set[int] = set()  # since the store was built, in a way that their keys do not show

    def open(self, video_id: int, threads: int = 1) -> VideoReader:
        opening, reader = self.videos.opening, None
        with self.videos.timed(video_id):
            source = self.videos.resolve(video_id)
            address = self.videos.address(video_id)
            known = self._remembered.get(identity := f"{address} {self.videos.stamp(source)}")
            if known is None and self.store is not None and video_id not in self._edited:
                known = find_index(self.store, self.videos.key(video_id, source) + opening.index_variant)
            if known is not None:
                with suppress(RefusedIndexError):
                    reader = opening.open(source, known, threads, is_for_reuse=True)
            reader = reader or opening.open(source, None, threads, is_for_reuse=True)
        timeline = reader.timeline
        is_quick = reader.is_local and len(timeline) <= _SHORT_TABLE_FRAMES and timeline.core.method() == "table"
        may_come_again = self.videos.revisits_rows or isinstance(address, str)
        if may_come_again and not is_quick and not timeline.core.is_loaded():
            self._remembered.put(identity, timeline)
        return reader

    def gives_up_stored_index(self, video_id: int, error: BaseException) -> bool:
        """Returns whether a failed read is worth trying again, with an index of the file as it is now."""
        is_stale = isinstance(error, DecodeError) and _CHANGED in str(error)
        if self.store is None or not is_stale or video_id in self._edited:
            return False
        self._edited.add(video_id)
        return True
