"""The wheel against the build from source, interleaved, each in a process of its own on the same core."""

import argparse
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import zipfile
from functools import partial
from pathlib import Path

from clips import Clips
from run import MAIN
from timing import interleave

from vidtensor.bench._job import Job
from vidtensor.bench._results import markdown_table

WORKER = """
import pickle, sys
sys.path[:0] = sys.argv[1:]
import vidtensor.bench._readers as readers
assert readers.__file__.startswith("".join(sys.argv[1:]))
while sys.stdin.buffer.peek():
    job = pickle.load(sys.stdin.buffer)
    for request in range(len(job.requests)):
        readers.read_with_vidtensor(job, request)
    print(flush=True)
"""


def ask(worker: subprocess.Popen[bytes], job: Job) -> None:
    worker.stdin.write(pickle.dumps(job))
    worker.stdin.flush()
    if not worker.stdout.readline():
        raise SystemExit("a worker failed")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("--clips", type=Path, help="the folder of real footage (default: synthetic clips)")
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()
    clips, ratios = Clips(arguments.clips), {}
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    start = partial(subprocess.Popen, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(arguments.wheel) as wheel:
        wheel.extractall(folder)
        with start([sys.executable, "-c", WORKER, folder]) as packed, start([sys.executable, "-c", WORKER]) as source:
            for name, (file, workload) in MAIN.items():
                job = Job.plan(name, clips[file], workload, 1)
                first, second = interleave([partial(ask, packed, job), partial(ask, source, job)], arguments.rounds)
                ratios[name] = first / second
    ratios["geometric mean"] = statistics.geometric_mean(ratios.values())
    print(markdown_table([["workload", "wheel / source"], *([name, f"{ratio:.2f}"] for name, ratio in ratios.items())]))


if __name__ == "__main__":
    main()
