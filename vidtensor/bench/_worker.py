"""One reader's process. Each job runs in a fork of it, and so begins with no heap or pool left by another job."""

import os
import re
import sys
import time
import timeit
from collections.abc import Callable
from functools import cached_property, partial
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vidtensor.bench._job import MEAN, STD, Job
from vidtensor.bench._readers import Reader, Route
from vidtensor.tensor import memory_of


def thumbnails(result: object, job: Job) -> NDArray[np.float32]:
    """Reduces each frame to 16x16 block means in 8-bit levels, which resize filters hardly change."""
    memory, dtype = memory_of(result)
    array = np.asarray(memory)
    array = array.reshape(-1, *array.shape[-3:])
    array = array.transpose(0, 2, 3, 1) if job.workload.layout == "NCHW" else array
    rows, columns = (np.linspace(0, side, min(side, 16) + 1).astype(int) for side in array.shape[1:3])
    means = []
    for frame in array:
        # A bfloat16 is the upper half of a float32.
        values = (frame.astype(np.uint32) << 16).view(np.float32) if dtype == "bfloat16" else frame.astype(np.float32)
        sums = np.add.reduceat(np.add.reduceat(values, rows[:-1], axis=0), columns[:-1], axis=1)
        means.append(sums / np.outer(np.diff(rows), np.diff(columns))[..., None])
    return np.array(means if dtype == "uint8" else (np.array(means) * STD + MEAN) * 255, np.float32)


def _memory_bytes(field: str) -> int:
    found = re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(found[1]) * 1024 if found else 0


def _trial_seconds(route: Route) -> float:
    """Returns the best time of up to five calls, or of as many as fit into a second."""
    times: list[float] = []
    while sum(times) < 1 and len(times) < 5:
        times.append(timeit.timeit(partial(route, 0), number=1))
    return min(times)


class Session:
    """A reader at work on a job. The parent process calls its methods through a pipe."""

    def __init__(self, reader: Reader, job: Job) -> None:
        self._reader, self._job = reader, job

    @cached_property
    def _routes(self) -> dict[str, Route]:
        return self._reader.routes(self._job)

    def fastest_route(self) -> str:
        """Tries each route. Only the first must work, because the others need a recent version of the peer."""
        times: dict[str, float] = {}
        for name, route in self._routes.items():
            try:
                times[name] = _trial_seconds(route) if len(self._routes) > 1 else 0
            except Exception:
                if not times:
                    raise
        return min(times, key=times.__getitem__)

    def peak_bytes(self, name: str) -> int | None:
        """Returns how far one call raises the resident memory, or None if the system does not tell."""
        route = self._routes[name]
        try:
            Path("/proc/self/clear_refs").write_text("5")  # This resets the peak.
        except OSError:
            return None
        before = _memory_bytes("VmRSS")
        _result = route(0)  # The kernel updates the peak lazily, so the result is held until the peak is read.
        return _memory_bytes("VmHWM") - before

    def seconds(self, name: str) -> float:
        """Returns the mean time of the job's requests."""
        route, start = self._routes[name], time.perf_counter()
        for request in range(len(self._job.requests)):
            route(request)
        return (time.perf_counter() - start) / len(self._job.requests)

    def thumbnails(self, name: str) -> list[NDArray[np.float32]]:
        """Returns each request's thumbnails, or none for a baseline that makes no tensor."""
        results = map(self._routes[name], range(len(self._job.requests)))
        return [thumbnails(result, self._job) for result in results if result is not None]


# What to install for each peer's module. Any other module's name need not be that of its package.
_PACKAGES = {
    "av": "av",
    "cv2": "opencv-python-headless",
    "decord": "decord",
    "torchcodec": "torchcodec torchvision",
    "torchvision": "torchcodec torchvision",
    "video_reader": "video_reader-rs",
}


def _reply(connection: Connection, call: Callable[[], object]) -> None:
    try:
        connection.send(("ok", call()))
    except ModuleNotFoundError as error:
        packages = _PACKAGES.get(str(error.name))
        connection.send(
            ("failed", f"{error.name} is not installed" + (f": pip install {packages}" if packages else ""))
        )
    except BaseException as error:  # A panic in a peer that is written in Rust is not an Exception.
        connection.send(("failed", f"{type(error).__name__}: {error}".splitlines()[0][:160]))


def _serve_job(connection: Connection, reader: Reader, job: Job) -> None:
    # Cores differ in how busy their neighbours are, so all readers get the same one.
    if job.threads == 1 and sys.platform == "linux":
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    session = Session(reader, job)
    for method, *arguments in iter(connection.recv, None):
        _reply(connection, partial(method, session, *arguments))


def main() -> None:
    """Serves the pipe whose descriptor is the first argument. It receives a reader, and then one job after another."""
    connection = Connection(int(sys.argv[1]))
    reader = connection.recv()
    _reply(connection, reader.load)
    while True:
        job = connection.recv()
        if (child := os.fork()) == 0:
            try:
                _serve_job(connection, reader, job)
                os._exit(0)
            finally:
                os._exit(1)
        if status := os.waitpid(child, 0)[1]:
            connection.send(("crashed", f"it crashed with status {os.waitstatus_to_exitcode(status)}"))
