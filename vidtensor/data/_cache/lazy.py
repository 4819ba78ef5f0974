"""A frame cache that makes each entry when it is first wanted."""

import errno
import warnings
from pathlib import Path
from typing import Any

from vidtensor._base import FilePath, check_not_stopped, printable
from vidtensor._sources import ResolvedSource
from vidtensor.data._cache import files
from vidtensor.data._cache.entry import Entry
from vidtensor.data._cache.folder import CacheFolder, create, read_settings, settings_for
from vidtensor.data._cache.ledger import FullError, Ledger
from vidtensor.data._videos import VideoList, WriteError, is_bad_for_good
from vidtensor.errors import OpenError

_UNWRITABLE = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOSPC, errno.EDQUOT)


class LazyFolder(CacheFolder):
    """What lies behind `FrameCache.lazy`. Threads and processes may share it."""

    remedy = ""

    def __init__(self, root: FilePath, size: Any, format: Any, max_bytes: int | None, is_stopped: bool = False) -> None:
        settings = settings_for(Path(root), size, format, overwrite=False)
        super().__init__(root, settings)
        self.max_bytes, self.is_stopped, self._ledger = max_bytes, is_stopped, Ledger(self.root, max_bytes)
        self._problems: dict[str, str] = {}  # of the videos that cannot be cached, by their keys
        try:
            create(self.root, settings)
        except OSError as error:
            if error.errno not in _UNWRITABLE:
                raise
            self._stop(error)

    def begin_run(self) -> None:
        """Clears up after earlier runs. Workers leave this to the process that made them."""
        try:
            files.remove_leftovers(self.root)
            self._ledger.recount()
        except OSError as error:
            self._stop(error)

    def _stop(self, cause: OSError | FullError) -> None:
        was_stopped, self.is_stopped = self.is_stopped, True
        if not was_stopped and self._ledger.stop():
            reason = f"it cannot be written ({cause.strerror})" if isinstance(cause, OSError) else cause
            message = f"the frame cache {self.root} stops filling: {reason}. Videos that it lacks are read themselves."
            warnings.warn(printable(message), RuntimeWarning, stacklevel=1)

    def _fill(self, videos: VideoList, video_id: int, source: ResolvedSource, verify: bool, threads: int) -> None:
        """Raises an OpenError if the video cannot be cached."""
        if read_settings(self.root) not in (None, self.settings):
            raise OpenError("the cache has been built again with other settings")
        key = videos.key(video_id, source) + videos.opening.picture_variant
        try:
            with files.claiming(self.root, key):
                if key not in self._problems:
                    self._store(videos, video_id, source, verify, threads, _report, self._ledger)
        except (FullError, WriteError) as error:
            self._stop(error)
        except Exception as error:
            if not is_bad_for_good(error) and not isinstance(error, ValueError):  # as for a size that the format lacks
                raise
            self._problems[key] = f"it cannot be cached whole: {error}"
        if key in self._problems:
            raise OpenError(self._problems[key])

    def obtain(self, videos: VideoList, video_id: int, threads: int) -> Entry | None:
        source, was_stopped = videos.resolve(video_id), self.is_stopped
        _, entry, _ = self._locate(videos, video_id, source)
        if entry is None and not was_stopped:
            self._fill(videos, video_id, source, False, threads)
            _, entry, _ = self._locate(videos, video_id, source)  # even after a stop, as another may have made it
        return entry

    def repair(self, videos: VideoList, video_id: int, threads: int) -> bool:
        try:
            if not self.is_stopped:
                self._fill(videos, video_id, videos.resolve(video_id), True, threads)
        except OpenError:
            return False
        return not self.is_stopped


def _report(share: float) -> None:
    check_not_stopped()
