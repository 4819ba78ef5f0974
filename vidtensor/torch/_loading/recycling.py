"""Reusing the memory of a loader's batches, which are often larger than all that the core's pool may hold."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from vidtensor import _core
from vidtensor.torch._batch import Allocator, allocate_pooled

_SPARE_BATCHES = 3  # about so many are freed before the threads ask for the next


@contextmanager
def recycling() -> Iterator[Allocator]:
    """Within the block, the pool has room for a few of the largest batches so far."""
    room, lock = 0, threading.Lock()

    def allocate(shape: tuple[int, ...], dtype: str) -> torch.Tensor:
        nonlocal room
        batch = allocate_pooled(shape, dtype)
        with lock:
            if (lacking := _SPARE_BATCHES * batch.nbytes - room) > 0:
                _core.widen_pool(lacking)
                room += lacking
        return batch

    try:
        yield allocate
    finally:
        _core.widen_pool(-room)
