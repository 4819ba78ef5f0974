"""Times readers in interleaved rounds, each in its own process, after verifying that they give the same frames."""

import os
import pickle
import platform
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from multiprocessing import Pipe
from pathlib import Path
from typing import TypeVar, cast

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

import vidtensor as vt
from vidtensor._base import printable
from vidtensor._core import cpu_count
from vidtensor.bench._job import Job
from vidtensor.bench._readers import Reader
from vidtensor.bench._results import Measurement, Results, require_extra
from vidtensor.bench._worker import Session, thumbnails

_T = TypeVar("_T")

_TIMEOUT_SECONDS = 300
# A reader that ignores the colour matrix is a few levels off, but still gives the right frame.
_MAX_LEVELS_APART = 12


class ReaderError(Exception):
    """A reader is missing, failed, or gave wrong frames. The message goes into the results."""


class _Worker:
    """The parent's end of a reader's process."""

    def __init__(self, reader: Reader) -> None:
        self.name = reader.name
        self._connection, child_end = Pipe()
        code = f"import sys; sys.path[:] = {sys.path!r}; from vidtensor.bench._worker import main; main()"
        self._process = subprocess.Popen(
            [sys.executable, "-c", code, str(child_end.fileno())],
            pass_fds=[child_end.fileno()],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        child_end.close()
        self._in_session = False
        self._problem: str | None = None
        try:
            self.version = str(self._exchange(reader))
        except ReaderError as error:
            self.version = self._problem = str(error)

    def _exchange(self, message: object) -> object:
        try:
            self._connection.send(message)
            if not self._connection.poll(_TIMEOUT_SECONDS):
                raise TimeoutError
            status, answer = self._connection.recv()
        except (EOFError, OSError, pickle.PickleError):
            self.close()
            self._problem = "it died or stopped answering"
            raise ReaderError(self._problem) from None
        if status == "crashed":
            self._in_session = False
        if status != "ok":
            raise ReaderError(answer)
        return answer

    def call(self, method: Callable[..., _T], *arguments: str) -> _T:
        """Calls a method of the open `Session`."""
        return cast(_T, self._exchange((method, *arguments)))

    @contextmanager
    def session(self, job: Job) -> Iterator[None]:
        """Opens a `Session` in a new fork of the reader's process."""
        if self._problem:
            raise ReaderError(self._problem)
        self._connection.send(job)
        self._in_session = True
        try:
            yield
        finally:
            if self._in_session:
                self._connection.send(None)

    def close(self) -> None:
        """Kills the process and its fork."""
        if self._process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        self._in_session = False
        self._connection.close()


class Verifier:
    """Knows each requested frame and its two neighbours, as vidtensor gives them."""

    def __init__(self, job: Job) -> None:
        self._job = job
        with vt.VideoDecoder(job.path, threads=0, **job.options) as decoder:
            near = {index + step for request in job.requests for index in request for step in (-1, 0, 1)}
            self._frames = {i: thumbnails(decoder[i], job)[0] for i in sorted(near) if 0 <= i < len(decoder)}

    def levels_apart(self, answers: list[NDArray[np.float32]]) -> float | None:
        """Returns the mean difference of a reader's thumbnails from vidtensor's, or raises for wrong frames."""
        if not answers:
            return None
        distances = []
        for request, frames in zip(self._job.requests, answers, strict=True):
            if frames.shape != (len(request), *self._frames[request[0]].shape):
                raise ReaderError("wrong frames: their number or shape differs")
            for index, frame in zip(request, frames, strict=True):
                errors = {i: frame - self._frames[i] for i in (index - 1, index, index + 1) if i in self._frames}
                distances.append(float(np.abs(errors[index]).mean()))
                # A frame is off by one if it resembles a neighbour much more than the frame that was requested.
                spreads = {i: error.std(axis=(0, 1)).mean() for i, error in errors.items()}
                if distances[-1] > _MAX_LEVELS_APART or spreads[index] > 2 * min(spreads.values()) + 0.5:
                    raise ReaderError(f"wrong frames: what it gives for frame {index} is another picture")
        return float(np.mean(distances))


def _run_job(job: Job, workers: list[_Worker], rounds: int, advance: Callable[[], object]) -> list[Measurement]:
    verifier = Verifier(job)
    entries = [(worker, Measurement(job.name, worker.name, job.result_bytes)) for worker in workers]
    with ExitStack() as stack:
        for worker, measurement in entries:
            try:
                # The trials get a session of their own, so that the memory is that of a first call.
                with worker.session(job):
                    measurement.route = worker.call(Session.fastest_route)
                stack.enter_context(worker.session(job))
                measurement.peak_bytes = worker.call(Session.peak_bytes, measurement.route)
                measurement.levels_apart = verifier.levels_apart(worker.call(Session.thumbnails, measurement.route))
            except ReaderError as error:
                measurement.problem = str(error)
        advance()
        for number in range(rounds):
            for worker, measurement in reversed(entries) if number % 2 else entries:
                try:
                    if measurement.route and not measurement.problem:
                        measurement.seconds.append(worker.call(Session.seconds, measurement.route))
                except ReaderError as error:
                    measurement.problem = str(error)
            advance()
    return [measurement for _, measurement in entries]


def _processor() -> str:
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.machine()


def machine() -> str:
    return f"{_processor()}, {cpu_count()} cores"


def run(jobs: Sequence[Job], readers: Sequence[Reader], rounds: int, show_progress: bool) -> Results:
    """Times every reader on every job. The order of the readers is reversed in every other round."""
    require_extra()
    measurements = []
    with tqdm(total=len(jobs) * (rounds + 1), unit="round", disable=not show_progress) as bar, ExitStack() as stack:
        workers = [stack.enter_context(closing(_Worker(reader))) for reader in readers]
        for job in jobs:
            bar.set_postfix_str(printable(job.name))
            measurements += _run_job(job, workers, rounds, bar.update)
    versions = {worker.name: worker.version for worker in workers}
    return Results(measurements, versions, machine(), jobs[0].threads)
