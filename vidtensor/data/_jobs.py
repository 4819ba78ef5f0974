"""Doing one job for each of many videos, on threads."""

import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, ThreadPoolExecutor, wait
from typing import TypeVar

from vidtensor import _checks, _core
from vidtensor._progress import Progress
from vidtensor.data._videos import Videos, is_fault_of_video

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
    """Results as they come. A bad video raises its error, unless there is a `bad` to note it in."""
    progress, called_off = Progress(len(video_ids), show_progress), threading.Event()

    def run(video_id: int) -> Result:
        name, shown = videos.name(video_id), 0.0

        def report(share: float) -> None:
            nonlocal shown
            if called_off.is_set():
                raise CancelledError
            progress.advance(name, max(share - shown, 0))
            shown = max(share, shown)

        try:
            return job(video_id, report)
        finally:
            if not called_off.is_set():
                progress.advance(name, 1 - shown)

    waiting, pool = iter(video_ids), ThreadPoolExecutor(threads, "vidtensor")
    try:
        running = {pool.submit(run, video_id): video_id for video_id in itertools.islice(waiting, 2 * threads)}
        while running:
            done = wait(running, return_when=FIRST_COMPLETED).done
            for future in [future for future in running if future in done]:  # so an error loses no earlier result
                video_id, error = running.pop(future), future.exception()
                running |= {pool.submit(run, following): following for following in itertools.islice(waiting, 1)}
                if error is not None and bad is not None and is_fault_of_video(error):
                    bad[video_id] = videos.describe(video_id, error)
                else:
                    yield video_id, future.result()
    finally:
        called_off.set()
        pool.shutdown(cancel_futures=True)
        progress.close()
