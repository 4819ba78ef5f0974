"""Another build against the one from this source, interleaved, each in a process of its own on the same core."""

import argparse
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from clips import Clips
from run import MAIN, TRAIN
from timing import interleave

import vidtensor as vt
from vidtensor.bench._job import Job
from vidtensor.bench._results import markdown_table

# It uses only what every release has.
WORKER = """
import pickle, sys
sys.path[:0] = sys.argv[1:]
import vidtensor as vt
assert vt.__file__.startswith("".join(sys.argv[1:]))
while sys.stdin.buffer.peek():
    path, requests, options = pickle.load(sys.stdin.buffer)
    for request in requests:
        vt.VideoDecoder(path, **options).get_frames_at(request)
    print(flush=True)
"""


def ask(worker: subprocess.Popen[bytes], job: Job) -> None:
    options = {name: value for name, value in job.options.items() if name != "tone_map"}
    worker.stdin.write(pickle.dumps((job.path, job.requests, options)))
    worker.stdin.flush()
    if not worker.stdout.readline():
        raise SystemExit("a worker failed")


def sparse_jobs(path: Path) -> Iterator[Job]:
    two_a_second = max(round(2 * vt.VideoDecoder(path).metadata.duration_seconds), 1)
    workloads = {
        "one frame": replace(TRAIN, num_frames=1, draws=4),
        "16 at step 4": replace(TRAIN, draws=4),
        "2 a second": replace(TRAIN, sampling="uniform", num_frames=two_a_second),
    }
    return (Job.plan(f"{path.name}: {name}", path, workload, 1) for name, workload in workloads.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a wheel, or a checkout in which the extension has been built")
    parser.add_argument("--clips", type=Path, help="the folder of real footage (default: synthetic clips)")
    parser.add_argument("--files", type=Path, nargs="+", help="time sparse reads of these, not the main workloads")
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()
    clips, ratios = Clips(arguments.clips), {}
    jobs = [job for path in arguments.files or () for job in sparse_jobs(path.resolve())]
    jobs = jobs or [Job.plan(name, clips[file], workload, 1) for name, (file, workload) in MAIN.items()]
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    start = partial(subprocess.Popen, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    with tempfile.TemporaryDirectory() as unpacked:
        folder = arguments.build.resolve() if arguments.build.is_dir() else unpacked
        if arguments.build.is_file():
            with zipfile.ZipFile(arguments.build) as wheel:
                wheel.extractall(folder)
        with start([sys.executable, "-c", WORKER, folder]) as other, start([sys.executable, "-c", WORKER]) as source:
            for job in jobs:
                first, second = interleave([partial(ask, other, job), partial(ask, source, job)], arguments.rounds)
                ratios[job.name] = first / second
    ratios["geometric mean"] = statistics.geometric_mean(ratios.values())
    print(markdown_table([["workload", "other / this"], *([name, f"{ratio:.2f}"] for name, ratio in ratios.items())]))


if __name__ == "__main__":
    main()
