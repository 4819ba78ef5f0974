"""Building a cache in every format for a sample, as far as the time and the disk allow."""

import math
import shutil
import time
from pathlib import Path
from typing import NamedTuple

from vidtensor._base import check_not_stopped, pool, printable
from vidtensor.bench._loaders.sample import Video
from vidtensor.data._cache.folder import FORMATS, CacheFolder, prepare
from vidtensor.data._videos import VideoList, WriteError, is_fault_of_video
from vidtensor.transforms import Resize

_SHORTEST_EDGE = 256
_MOST_BYTES = 8 << 30
_BYTES_PER_PIXEL = 4  # in all the formats together, with some to spare
_PATIENCE = 0.15  # the share of the time that a video gets before its progress is judged
_NO_TIME, _NO_ROOM = "caching it would take too long", "caching it would take too much temporary disk space"


class Cost(NamedTuple):
    seconds: float  # on one thread
    bytes: int


class Caches(NamedTuple):
    size: int | None
    videos: list[Video]  # those that every cache holds
    costs: dict[str, Cost]  # by format; the cache is in the folder of that name
    left_out: list[str]


class _OutOfTimeError(Exception):
    pass


def _store(video: Video, folders: list[CacheFolder], end: float, patience: float) -> list[Cost] | str:
    """Returns what the video costs in each cache, or why it is left out."""
    videos, start, costs = VideoList([video.path]), time.monotonic(), list[Cost]()

    def report(share: float) -> None:
        check_not_stopped()
        now, progress = time.monotonic(), (len(costs) + share) / len(folders)
        if now > end or (now - start > patience and now - start > progress * (end - start)):
            raise _OutOfTimeError

    try:
        for folder in folders:
            report(0)
            before = time.monotonic()
            name = folder.store(videos, 0, False, 1, report)
            costs.append(Cost(time.monotonic() - before, (folder.root / name).stat().st_size))
    except _OutOfTimeError:
        return printable(f"{video.path}: {_NO_TIME}")
    except Exception as error:
        if not isinstance(error, WriteError) and not is_fault_of_video(error):
            raise
        return videos.describe(0, error)
    return costs


def _within_room(sample: list[Video], size: int | None, room: int) -> list[Video]:
    """The smallest come first, so that a few large videos cannot take all the room or all the time."""
    fitting = []
    for video in sorted(sample, key=lambda video: video.frames * math.prod(video.size)):
        pixels = math.prod(Resize(size).output_size(*video.size) if size else video.size)
        if (needed := video.frames * pixels * _BYTES_PER_PIXEL) <= room:
            fitting.append(video)
            room -= needed
    return fitting


def build_caches(sample: list[Video], root: Path, threads: int, seconds: float) -> Caches:
    """It takes at most half of the free disk. Each thread caches one video at a time, as in a large build."""
    size = _SHORTEST_EDGE if any(min(video.size) > _SHORTEST_EDGE for video in sample) else None
    fitting = _within_room(sample, size, min(shutil.disk_usage(root).free // 2, _MOST_BYTES))
    left_out = [printable(f"{video.path}: {_NO_ROOM}") for video in sample if video not in fitting]
    if not fitting:
        return Caches(size, [], {}, left_out)
    for format in FORMATS:
        prepare(root / format, size, format, False)
    folders, end = [CacheFolder(root / format) for format in FORMATS], time.monotonic() + seconds
    with pool(threads) as workers:
        outcomes = list(workers.map(lambda video: _store(video, folders, end, _PATIENCE * seconds), fitting))
    stored = {video: costs for video, costs in zip(fitting, outcomes, strict=True) if not isinstance(costs, str)}
    totals = {
        format: Cost(sum(cost.seconds for cost in costs), sum(cost.bytes for cost in costs))
        for format, costs in zip(FORMATS, zip(*stored.values(), strict=True), strict=False)  # there may be none
    }
    return Caches(size, list(stored), totals, left_out + [outcome for outcome in outcomes if isinstance(outcome, str)])
