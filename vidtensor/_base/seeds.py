"""Randomness from the `seed` option. NumPy's random module is slow to import, so it is touched only to draw."""

import itertools
import os
import sys
import zlib
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from vidtensor._base import checks

Seed: TypeAlias = "int | np.integer[Any] | np.random.Generator | None"
# NumPy's `random`, which gives one float in [0, 1) or, when it is given a count, an array of them.
Draw: TypeAlias = Callable[..., Any]
_COPIES = itertools.count(1)


class Purpose:
    """These keep the random streams of one seed and epoch apart. Saved states depend on the values."""

    ORDER, BUFFER, TRANSFORMS, POSITION, REPLACEMENT, POSTPROCESS, SAMPLER = range(1, 8)


def check_seed(seed: object) -> Seed:
    if seed is None or (not isinstance(seed, int) and isinstance(seed, np.random.Generator)):
        return seed
    try:
        return checks.integer("seed", seed, 0)
    except TypeError:
        raise TypeError(f"seed must be an int or a numpy.random.Generator, not {seed!r}") from None


class SeedStream:
    """A decoder's seed. It advances from call to call, and gives a different stream in each worker process."""

    def __init__(self, seed: Seed, is_from_another_process: bool = False) -> None:
        self.seed = seed
        # A pool sends the same decoder with each task, so the copies are numbered.
        self._copy_number = next(_COPIES) if is_from_another_process else 0
        self._home = os.getpid()
        self._worker: int | None = None

    def _this_worker(self) -> int | None:
        """Returns a number that tells this process from its siblings, and from those of earlier epochs."""
        loading = sys.modules.get("torch.utils.data")
        if loading is not None and (info := loading.get_worker_info()) is not None:
            return int(info.seed)
        is_forked, processes = self._home != os.getpid(), sys.modules.get("multiprocessing")
        if (is_forked or self._copy_number) and processes is not None and processes.parent_process() is not None:
            return zlib.crc32(processes.current_process().name.encode()) + (self._copy_number << 32)
        return os.getpid() if is_forked else None

    def generator(self) -> Seed:
        if self.seed is None:
            return None
        self.seed = np.random.default_rng(self.seed)
        if (worker := self._this_worker()) not in (None, self._worker):
            self.seed, self._worker = np.random.default_rng([int(self.seed.integers(2**63)), worker or 0]), worker
        return self.seed


def draw_from(seed: Seed) -> Draw:
    return np.random.random if seed is None else np.random.default_rng(seed).random
