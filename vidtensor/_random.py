"""Randomness from the `seed` option."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from vidtensor import _checks

# NumPy's `random`: one float in [0, 1), or with a count, an array of them.
Draw: TypeAlias = Callable[..., Any]


def check_seed(seed: Any) -> "int | np.random.Generator | None":
    if seed is None or isinstance(seed, np.random.Generator):
        return seed
    try:
        return _checks.integer("seed", seed, 0)
    except TypeError:
        raise TypeError(f"seed must be an int or a numpy.random.Generator, not {seed!r}") from None


def draw_from(seed: "int | np.random.Generator | None") -> Draw:
    return np.random.random if seed is None else np.random.default_rng(seed).random


def below(draw: Draw, end: int) -> int:
    return int(draw() * end)


def between(draw: Draw, low: float, high: float) -> float:
    return low + (high - low) * float(draw())
