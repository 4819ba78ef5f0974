"""Ten million lazy rows: the time to the first batch, and the memory of a process that reads them.

Each figure comes from a new process. The time begins after the imports, and includes making the dataset. Memory is the
process's own (its anonymous pages), so it leaves out the few bytes for each row that all workers share.
"""

import itertools
import json
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from clips import Clips
from timing import Finding
from torch.utils.data import DataLoader, RandomSampler

import vidtensor as vt
from vidtensor.torch import ClipDataset, ClipLoader

MANY, FEW, BATCH_SIZE, BATCHES = 10_000_000, 1000, 8, 12
LOADERS = {
    "ClipLoader": lambda dataset: ClipLoader(dataset, BATCH_SIZE, shuffle=True),
    "ClipLoader with a shuffle buffer": lambda dataset: ClipLoader(
        dataset, BATCH_SIZE, shuffle=True, shuffle_buffer=64
    ),
    "DataLoader with two workers": lambda dataset: DataLoader(
        dataset, BATCH_SIZE, sampler=RandomSampler(dataset, replacement=True), num_workers=2
    ),
}


class Rows:
    def __init__(self, path: str, count: int) -> None:
        self._path, self._count = path, count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, row: int) -> str:
        return self._path


def _with_memory(item: dict[str, object]) -> dict[str, object]:
    return item | {"memory": int(re.search(r"RssAnon:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1000}


def _run(name: str, path: str, count: int) -> tuple[float, float]:
    start = time.perf_counter()
    clip = {"num_frames_per_clip": 16, "num_indices_between_frames": 4, "transforms": [vt.RandomResizedCrop(112)]}
    dataset = ClipDataset(Rows(path, count), range(count), postprocess=_with_memory, **clip)
    next(batches := iter(LOADERS[name](dataset)))
    seconds = time.perf_counter() - start
    return seconds, max(float(batch["memory"].max()) for batch in itertools.islice(batches, BATCHES))


def measure(clips: Clips, rounds: int) -> Iterator[Finding]:
    for name in LOADERS:
        runs: dict[int, list[list[float]]] = {MANY: [], FEW: []}
        for _, count in itertools.product(range(rounds), runs):
            command = [sys.executable, __file__, name, clips["cups_256.mp4"], str(count)]
            runs[count].append(json.loads(subprocess.check_output(command)))
        seconds, memory = ([statistics.median(run[at] for run in own) for own in runs.values()] for at in range(2))
        yield Finding(f"{name}: first batch of ten million rows / a thousand", *seconds, "s", "within 2 s")
        yield Finding(f"{name}: a reader's memory with ten million rows / a thousand", *memory, "MB", "1")


if __name__ == "__main__":
    print(json.dumps(_run(sys.argv[1], sys.argv[2], int(sys.argv[3]))))
