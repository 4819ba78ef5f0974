"""One contender's process. Each job runs in a fork of it, and so begins with no heap or pool left by another."""

import os
import re
import sys
import time
import timeit
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vidtensor.bench._contenders import Contender, Route
from vidtensor.bench._job import MEAN, STD, Job
from vidtensor.tensor import _view


def thumbnails(result: Any, job: Job) -> NDArray[np.float32]:
    """Each frame as 16x16 block means in 8-bit levels, which resize filters hardly change."""
    array, dtype = _view(result)
    assert array is not None
    array = array.reshape(-1, *array.shape[-3:])
    array = array.transpose(0, 2, 3, 1) if job.workload.layout == "NCHW" else array
    rows, columns = (np.linspace(0, side, min(side, 16) + 1).astype(int) for side in array.shape[1:3])
    means = []
    for frame in array:
        values = (frame.astype(np.uint32) << 16).view(np.float32) if dtype == "bfloat16" else frame.astype(np.float32)
        sums = np.add.reduceat(np.add.reduceat(values, rows[:-1], axis=0), columns[:-1], axis=1)
        means.append(sums / np.outer(np.diff(rows), np.diff(columns))[..., None])
    return np.array(means if dtype == "uint8" else (np.array(means) * STD + MEAN) * 255, np.float32)


def _memory(field: str) -> int:
    found = re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(found[1]) * 1024 if found else 0


def _peak_bytes(route: Route) -> int | None:
    try:
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    except OSError:
        return None
    before = _memory("VmRSS")
    result = route(0)
    peak = _memory("VmHWM") - before
    del result
    return peak


def _seconds(route: Route, job: Job) -> float:
    start = time.perf_counter()
    for request in range(len(job.requests)):
        route(request)
    return (time.perf_counter() - start) / len(job.requests)


def _trial_seconds(route: Route) -> float:
    """The best of as many calls as fit into a second."""
    times: list[float] = []
    while sum(times) < 1 and len(times) < 5:
        times.append(timeit.timeit(lambda: route(0), number=1))
    return min(times)


def _fastest(routes: dict[str, Route]) -> str:
    times: dict[str, float] = {}
    for name, route in routes.items():
        try:
            times[name] = _trial_seconds(route) if len(routes) > 1 else 0
        except Exception:
            if not times:  # the first route is the plain one; the others need a recent version
                raise
    return min(times, key=times.__getitem__)


def _reply(connection: Connection, answer: Callable[[], Any]) -> None:
    try:
        connection.send(("ok", answer()))
    except ModuleNotFoundError as error:
        connection.send(("failed", f"{error.name} is not installed"))
    except BaseException as error:  # Rust's panics are no Exception
        connection.send(("failed", f"{type(error).__name__}: {error}".splitlines()[0][:160]))


def _serve_job(connection: Connection, contender: Contender, job: Job, route_name: str | None) -> None:
    routes: dict[str, Route] = {}
    if job.threads == 1:  # cores differ in how busy their neighbours are
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

    def answer(question: str) -> Any:
        if not routes:
            routes.update(contender.routes(job))
        if route_name is None:
            return _fastest(routes)
        route = routes[route_name]
        if question == "memory":
            return _peak_bytes(route)
        if question == "seconds":
            return _seconds(route, job)
        results = (route(request) for request in range(len(job.requests)))
        return [None if result is None else thumbnails(result, job) for result in results]

    while (question := connection.recv()) is not None:
        _reply(connection, lambda: answer(question))


def main() -> None:
    connection = Connection(int(sys.argv[1]))
    contender = connection.recv()
    _reply(connection, contender.load)
    while True:
        job, route_name = connection.recv()
        if (child := os.fork()) == 0:
            try:
                _serve_job(connection, contender, job, route_name)
                os._exit(0)
            finally:
                os._exit(1)
        if status := os.waitpid(child, 0)[1]:
            connection.send(("crashed", f"it crashed with status {os.waitstatus_to_exitcode(status)}"))
