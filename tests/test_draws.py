"""The core's random numbers, on which saved states depend."""

import numpy as np
import pytest

from vidtensor import _core


@pytest.mark.parametrize(
    "entropy",
    [(0, 0, 0, 0), (7,), (2**32 - 1, 2**32, 3, 2**63), (2**64 - 1, 5 + (1 << 160) + (3 << 64), 4, np.int32(9), 1)],
)
def test_draws_are_numpys(entropy):
    draw = _core.Draws(*entropy)
    assert [draw() for _ in range(500)] == np.random.default_rng(entropy).random(500).tolist()


@pytest.mark.parametrize(("entropy", "error"), [(-1, ValueError), (-(2**80), ValueError), (0.5, TypeError)])
def test_entropy_is_whole_and_not_negative(entropy, error):
    with pytest.raises(error):
        _core.Draws(1, entropy)
