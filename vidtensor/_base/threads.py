"""Worker threads that stop promptly. Ctrl-C reaches only the main thread, so it has to tell them."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import TypeVar

from vidtensor._base import deadlines

Result = TypeVar("Result")

_POLL_SECONDS = 0.1
_own = threading.local()
_exiting = threading.Event()
# This runs before the interpreter waits for its threads, and `atexit` only after.
threading._register_atexit(_exiting.set)  # type: ignore[attr-defined]  # noqa: SLF001


def check_not_stopped() -> None:
    """Raises in a thread of a pool that is stopping. The core calls it too, a few times a second."""
    stopping = getattr(_own, "stopping", None)
    if stopping is not None and (stopping.is_set() or _exiting.is_set()):
        raise CancelledError


def sleep(seconds: float) -> None:
    getattr(_own, "stopping", threading.Event()).wait(deadlines.seconds_left(seconds))
    check_not_stopped()
    deadlines.check()


def result_of(future: Future[Result]) -> Result:
    """Waits for work that goes on elsewhere, and cancels it if this thread is stopped or out of time first."""
    try:
        while not wait([future], deadlines.seconds_left(_POLL_SECONDS)).done:
            check_not_stopped()
            deadlines.check()
        return future.result()
    finally:
        future.cancel()


@contextmanager
def pool(threads: int, prepare_thread: Callable[[], object] | None = None) -> Iterator[ThreadPoolExecutor]:
    """Leaving the block cancels the jobs that wait, and stops those that are running."""
    stopping = threading.Event()

    def start_thread() -> None:
        _own.stopping = stopping
        if prepare_thread:
            prepare_thread()

    executor = ThreadPoolExecutor(threads, "vidtensor", start_thread)
    try:
        yield executor
    finally:
        stopping.set()
        executor.shutdown(cancel_futures=True)
