"""Runs contenders in turns, each in its own process, after checking that they give the same frames."""

import os
import pickle
import platform
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

import numpy as np

import vidtensor as vt
from vidtensor._progress import Progress
from vidtensor.bench._contenders import Contender
from vidtensor.bench._job import Job
from vidtensor.bench._results import Measurement, Results
from vidtensor.bench._worker import thumbnails

_PATIENCE_SECONDS = 300
# Readers that ignore the colour matrix are a few levels off, which is no wrong frame.
_MOST_LEVELS_APART = 12


class _FailedError(Exception):
    pass


class _Worker:
    def __init__(self, contender: Contender) -> None:
        self.name = contender.name
        self._connection, theirs = Pipe()
        code = f"import sys; sys.path[:] = {sys.path!r}; from vidtensor.bench._worker import main; main()"
        self._process = subprocess.Popen(
            [sys.executable, "-c", code, str(theirs.fileno())],
            pass_fds=[theirs.fileno()],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        theirs.close()
        self._in_job = False
        self.problem: str | None = None
        try:
            self.version: str = self.ask(contender)
        except _FailedError as error:
            self.version = self.problem = str(error)

    def ask(self, question: Any) -> Any:
        try:
            self._connection.send(question)
            if not self._connection.poll(_PATIENCE_SECONDS):
                raise TimeoutError
            status, answer = self._connection.recv()
        except (EOFError, OSError, pickle.PickleError):
            self.close()
            self.problem = "it died or stopped answering"
            status, answer = "crashed", self.problem
        self._in_job &= status != "crashed"
        if status != "ok":
            raise _FailedError(answer)
        return answer

    @contextmanager
    def working_on(self, job: Job, route: str | None) -> Iterator[None]:
        if self.problem:
            raise _FailedError(self.problem)
        self._connection.send((job, route))
        self._in_job = True
        try:
            yield
        finally:
            if self._in_job:
                self._connection.send(None)

    def close(self) -> None:
        if self._process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        self._in_job = False
        self._connection.close()


class _Referee:
    """Knows each requested frame and its two neighbours, as vidtensor gives them."""

    def __init__(self, job: Job) -> None:
        self._job = job
        with vt.VideoDecoder(job.path, threads=0, **job.workload._options) as decoder:
            near = {index + step for request in job.requests for index in request for step in (-1, 0, 1)}
            self._frames = {i: thumbnails(decoder[i], job)[0] for i in sorted(near) if 0 <= i < len(decoder)}

    def levels_apart(self, answers: list[Any]) -> float | None:
        if answers[0] is None:
            return None
        distances = []
        for request, frames in zip(self._job.requests, answers, strict=True):
            if frames.shape != (len(request), *self._frames[request[0]].shape):
                raise _FailedError("wrong frames: their number or shape differs")
            for index, frame in zip(request, frames, strict=True):
                errors = {i: frame - self._frames[i] for i in (index - 1, index, index + 1) if i in self._frames}
                distances.append(float(np.abs(errors[index]).mean()))
                spreads = {i: error.std(axis=(0, 1)).mean() for i, error in errors.items()}
                if distances[-1] > _MOST_LEVELS_APART or spreads[index] > 2 * min(spreads.values()) + 0.5:
                    raise _FailedError(f"wrong frames: what it gives for frame {index} is another picture")
        return float(np.mean(distances))


def _run_job(job: Job, workers: list[_Worker], rounds: int, progress: Progress) -> list[Measurement]:
    referee = _Referee(job)
    entries = [(worker, Measurement(job.name, worker.name, job.result_bytes)) for worker in workers]
    with ExitStack() as stack:
        for worker, measurement in entries:
            try:
                with worker.working_on(job, None):
                    measurement.route = worker.ask("route")
                stack.enter_context(worker.working_on(job, measurement.route))
                measurement.peak_bytes = worker.ask("memory")
                measurement.levels_apart = referee.levels_apart(worker.ask("thumbnails"))
            except _FailedError as error:
                measurement.problem = str(error)
        progress.advance(job.name)
        for turn in range(rounds):
            for worker, measurement in entries[:: -1 if turn % 2 else 1]:
                try:
                    if not measurement.problem:
                        measurement.seconds.append(worker.ask("seconds"))
                except _FailedError as error:
                    measurement.problem = str(error)
            progress.advance(job.name)
    return [measurement for _, measurement in entries]


def _machine() -> str:
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return f"{line.partition(':')[2].strip()}, {vt._core.cpu_count()} cores"
    return f"{platform.machine()}, {vt._core.cpu_count()} cores"


def race(jobs: Sequence[Job], contenders: Sequence[Contender], rounds: int, show_progress: bool) -> Results:
    """The first contender is the one that the others are held against."""
    progress = Progress(len(jobs) * (rounds + 1), show_progress)
    with ExitStack() as stack:
        stack.callback(progress.close)
        workers = []
        for contender in contenders:
            workers.append(_Worker(contender))
            stack.callback(workers[-1].close)
        measurements = [measurement for job in jobs for measurement in _run_job(job, workers, rounds, progress)]
    return Results(measurements, {worker.name: worker.version for worker in workers}, _machine(), jobs[0].threads)
