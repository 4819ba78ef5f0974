"""The time by which the current thread's call must end. Python's waits look at it, and the core takes it over."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class OutOfTimeError(Exception):
    """It passes up to whoever set the deadline, who knows which video and which limit to name."""


class _Own(threading.local):
    deadline = math.inf


_own = _Own()


def seconds_left(most: float) -> float:
    return min(_own.deadline - time.monotonic(), most)


def check() -> None:
    if time.monotonic() >= _own.deadline:
        raise OutOfTimeError


@contextmanager
def within(seconds: float) -> Iterator[None]:
    """A deadline that is set already still holds if it is earlier."""
    before = _own.deadline
    _own.deadline = min(before, time.monotonic() + seconds)
    try:
        yield
    finally:
        _own.deadline = before


def call_within(seconds: float, function: Callable[..., object], arguments: tuple[object, ...]) -> object:
    """The core reads through this, on any of its threads. Returns None if the time runs out."""
    before, _own.deadline = _own.deadline, time.monotonic() + seconds
    try:
        return function(*arguments)
    except OutOfTimeError:
        return None
    finally:
        _own.deadline = before
