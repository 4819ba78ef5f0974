"""Doing one job for each of many videos, on threads."""

import itertools
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from contextlib import closing
from threading import RLock
from typing import TypeVar

import numpy as np
from tqdm import tqdm

from vidtensor import _core
from vidtensor._base import checks, printable, threads
from vidtensor.data._videos.bad_videos import Tally, is_bad_for_good
from vidtensor.data._videos.video_list import VideoList

Result = TypeVar("Result")
# A long job calls it with the share that it has done. It raises once the work has been cancelled.
Report = Callable[[float], None]
Job = Callable[[int, Report], Result]
_STEPS_PER_VIDEO = 100
_BAR_FORMAT = "{l_bar}{bar}| {n:.0f}/{total:.0f} videos [{elapsed}<{remaining}{postfix}]"


class _ProgressBar(tqdm):  # type: ignore[type-arg]
    """tqdm without its monitor thread, and without its process lock, which would fix multiprocessing's start method."""

    monitor_interval, _lock = 0, RLock()


os.register_at_fork(after_in_child=lambda: setattr(_ProgressBar, "_lock", RLock()))


def thread_count(given: int) -> int:
    return checks.integer("threads", given, 0) or _core.cpu_count()


def _outcomes(
    videos: VideoList, video_ids: Sequence[int], job: Job[Result], count: int, show_progress: bool
) -> Generator[tuple[int, Result | BaseException], None, None]:
    total, is_hidden, lock = len(video_ids) * _STEPS_PER_VIDEO, not (show_progress and video_ids), RLock()
    bar = _ProgressBar(total=total, unit_scale=1 / _STEPS_PER_VIDEO, bar_format=_BAR_FORMAT, disable=is_hidden)

    def run(video_id: int) -> Result:
        name, shown = printable(videos.name(video_id))[-40:], 0

        def report(share: float) -> None:
            nonlocal shown
            threads.check_not_stopped()
            steps = max(int(share * _STEPS_PER_VIDEO) - shown, 0)
            shown += steps
            with lock:
                bar.set_postfix_str(name, refresh=False)
                bar.update(steps)

        try:
            return job(video_id, report)
        finally:
            with lock:
                bar.update(_STEPS_PER_VIDEO - shown)

    waiting = iter(video_ids)
    with bar, threads.pool(count) as pool:
        running = {pool.submit(run, video_id): video_id for video_id in itertools.islice(waiting, 2 * count)}
        while running:
            done = wait(running, return_when=FIRST_COMPLETED).done
            for future in [future for future in running if future in done]:  # in order, so an error loses no result
                running |= {pool.submit(run, following): following for following in itertools.islice(waiting, 1)}
                yield running.pop(future), future.exception() or future.result()


def results_of(
    videos: VideoList, outcomes: Iterable[tuple[int, Result | BaseException]], count: int, bad: dict[int, str] | None
) -> Iterator[tuple[int, Result]]:
    """Yields the results among `count` outcomes. A bad video raises its error, unless there is a `bad` to note it in.

    A server's transient failure is raised all the same, and so is the failure of most videos.
    """
    tally = Tally(np.zeros(len(videos), np.uint8), count)
    for video_id, outcome in outcomes:
        if not isinstance(outcome, BaseException):
            yield video_id, outcome
            tally.note_read(video_id)
        elif bad is not None and is_bad_for_good(outcome):
            bad[video_id] = videos.describe(video_id, outcome)
            tally.note_bad(video_id, outcome, bad[video_id])
        else:
            raise outcome
    tally.check_any_was_read()


def for_each_video(
    videos: VideoList, ids: Sequence[int], job: Job[Result], count: int, bad: dict[int, str] | None, shown: bool = False
) -> Iterator[tuple[int, Result]]:
    """Runs the job on `count` threads and yields the results as they come, with a progress bar if it is `shown`."""
    with closing(_outcomes(videos, ids, job, count, shown)) as outcomes:
        yield from results_of(videos, outcomes, len(ids), bad)


def bad_video_notes(on_bad_video: str) -> dict[int, str] | None:
    """Returns the `bad` for a builder's policy."""
    return {} if checks.choice("on_bad_video", on_bad_video, ("raise", "skip")) == "skip" else None
