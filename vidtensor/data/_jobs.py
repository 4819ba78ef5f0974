"""Doing one job for each of many videos, on threads."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from contextlib import closing
from typing import TypeVar

import numpy as np

from vidtensor import _checks, _core, _threads
from vidtensor._progress import Progress
from vidtensor.data._faults import Tally, is_bad_for_good
from vidtensor.data._videos import Videos

Result = TypeVar("Result")
# A long job calls it with the share that it has done. It raises once the work has been called off.
Report = Callable[[float], None]


def thread_count(threads: int) -> int:
    return _checks.integer("threads", threads, 0) or _core.cpu_count()


def for_each_video(
    videos: Videos,
    video_ids: Sequence[int],
    job: Callable[[int, Report], Result],
    *,
    threads: int,
    bad: dict[int, str] | None,
    show_progress: bool = False,
) -> Iterator[tuple[int, Result]]:
    """Results as they come. A bad video raises its error, unless there is a `bad` to note it in.

    That is for good, so a server's passing failure is raised all the same, as is the failure of most videos.
    """
    progress, tally = Progress(len(video_ids), show_progress), Tally(np.zeros(len(videos), np.uint8), len(video_ids))

    def run(video_id: int) -> Result:
        name, shown = videos.name(video_id), 0.0

        def report(share: float) -> None:
            nonlocal shown
            _threads.check_not_stopped()
            progress.advance(name, max(share - shown, 0))
            shown = max(share, shown)

        try:
            result = job(video_id, report)
        except Exception:
            report(1)
            raise
        progress.advance(name, 1 - shown)
        return result

    waiting = iter(video_ids)
    with closing(progress), _threads.pool(threads) as pool:
        running = {pool.submit(run, video_id): video_id for video_id in itertools.islice(waiting, 2 * threads)}
        while running:
            done = wait(running, return_when=FIRST_COMPLETED).done
            for future in [future for future in running if future in done]:  # so an error loses no earlier result
                video_id, error = running.pop(future), future.exception()
                running |= {pool.submit(run, following): following for following in itertools.islice(waiting, 1)}
                if error is None or bad is None or not is_bad_for_good(error):
                    yield video_id, future.result()
                    tally.note_read(video_id)
                else:
                    bad[video_id] = videos.describe(video_id, error)
                    tally.note_bad(video_id, error, bad[video_id])
    tally.check_any_was_read()
