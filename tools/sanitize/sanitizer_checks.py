"""A pytest plugin for the sanitized runs, which tools/test-variant loads."""

import ctypes
import gc
import os
from collections.abc import Iterator

import pytest


@pytest.fixture(autouse=True)
def _no_forks(monkeypatch: pytest.MonkeyPatch) -> None:
    """AddressSanitizer's allocator stays locked in a child that was forked while another thread was in it."""
    monkeypatch.setattr(os, "fork", lambda: pytest.fail("this test forks, so it needs @pytest.mark.forks"))


@pytest.fixture(autouse=True, scope="session")
def _no_leaks() -> Iterator[None]:
    """The check at exit is not enough, because pytest-xdist ignores its workers' exit status."""
    yield
    gc.collect()
    if ctypes.CDLL(None)["__lsan_do_recoverable_leak_check"]():
        pytest.fail("LeakSanitizer found a leak in this process, in any of its tests; its report is on stderr")
