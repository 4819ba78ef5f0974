"""Randomness from the `seed` option. NumPy's random module is slow to import, so it is touched only to draw."""

import itertools
import os
import sys
import zlib
from collections.abc import Callable
from typing import Any, NoReturn, TypeAlias

import numpy as np

from vidtensor import _checks

Seed: TypeAlias = "int | np.random.Generator | None"
# NumPy's `random`: one float in [0, 1), or with a count, an array of them.
Draw: TypeAlias = Callable[..., Any]
_COPIES = itertools.count(1)


def check_seed(seed: Any) -> Seed:
    if seed is None or (not isinstance(seed, int) and isinstance(seed, np.random.Generator)):
        return seed
    try:
        return _checks.integer("seed", seed, 0)
    except TypeError:
        raise TypeError(f"seed must be an int or a numpy.random.Generator, not {seed!r}") from None


def stream_from(seed: Seed) -> Seed:
    """A seed whose successive uses go on from each other."""
    return None if seed is None else np.random.default_rng(seed)


class SeedStream:
    """A decoder's seed. It moves on from call to call, and goes its own way in each worker process."""

    def __init__(self, seed: Seed, is_from_another_process: bool = False) -> None:
        self.seed = seed
        # A pool sends the same decoder with each task, so the copies are numbered.
        self._copy_number, self._home = next(_COPIES) if is_from_another_process else 0, os.getpid()
        self._worker: int | None = None

    def _this_worker(self) -> int | None:
        """A number that tells this process from its siblings, and from those of earlier epochs."""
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


def never() -> NoReturn:
    raise AssertionError("a transform that is not random drew a number")


def below(draw: Draw, end: int) -> int:
    return int(draw() * end)


def between(draw: Draw, low: float, high: float) -> float:
    return low + (high - low) * float(draw())
