"""Randomness from the `seed` option. NumPy's random module is slow to import, so it is touched only to draw."""

from collections.abc import Callable
from typing import Any, NoReturn, TypeAlias

import numpy as np

from vidtensor import _checks

Seed: TypeAlias = "int | np.random.Generator | None"
# NumPy's `random`: one float in [0, 1), or with a count, an array of them.
Draw: TypeAlias = Callable[..., Any]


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


def draw_from(seed: Seed) -> Draw:
    return np.random.random if seed is None else np.random.default_rng(seed).random


def never() -> NoReturn:
    raise AssertionError("a transform that is not random drew a number")


def below(draw: Draw, end: int) -> int:
    return int(draw() * end)


def between(draw: Draw, low: float, high: float) -> float:
    return low + (high - low) * float(draw())
