"""Reading some clips of one video in one pass, and holding each until its batch takes it."""

import math
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch

from vidtensor._memory import storage_dtype
from vidtensor._output import OutputSpec
from vidtensor.data._plan import lazy_permutation
from vidtensor.torch._batch import Batch, Item, allocate_pooled, allocator_for
from vidtensor.torch._clips import BatchRequest, Clips, Task
from vidtensor.torch._loading.copying import copy_into

_CLIP_BYTES: WeakKeyDictionary[Clips, int] = WeakKeyDictionary()


class _TooLargeError(Exception):
    """A clip may not wait in memory of its own. This ends a pass before the clip is decoded."""

    def __init__(self, size: int) -> None:
        self.size = size


class _Destinations(Batch):
    """Where a run's clips are written: into their batches if those have been started, or else into their own memory."""

    def __init__(self, spec: OutputSpec, largest_clip: float) -> None:
        super().__init__(0, allocator_for(spec, allocate_pooled))
        self._largest_clip = largest_clip
        self.known: dict[int, tuple[Batch, int]] = {}

    def slot(self, position: int, shape: tuple[int, ...], dtype: str) -> torch.Tensor:
        if position in self.known:
            batch, at = self.known[position]
            return batch.slot(at, shape, dtype)
        if (size := math.prod(shape) * storage_dtype(dtype).itemsize) > self._largest_clip:
            raise _TooLargeError(size)
        return self._allocate(shape, dtype)


class Run:
    """The items of a request, which are of one video. Each is numbered by its position there.

    Only the `wanted` ones are read, but the whole request decides their substitutes, so resuming does not change those.
    """

    def __init__(
        self,
        clips: Clips,
        request: BatchRequest,
        spec: OutputSpec,
        wanted: list[int],
        largest_clip: float,
        pool: ThreadPoolExecutor,
    ) -> None:
        self._clips, self._wanted, self._pool = clips, wanted, pool
        self._destinations = _Destinations(spec, largest_clip)
        self._request = request._replace(batch=self._destinations)

    def _submit(self, numbers: list[int]) -> Future[dict[int, Item] | None]:
        [(video_id, items)] = self._clips.tasks(self._request)
        task = Task(video_id, {number: items[number] for number in numbers})
        return self._pool.submit(_read_unless_too_large, self._clips, task, self._request)

    def start(self) -> None:
        self._items = self._submit(self._wanted)

    def direct(self, number: int, batch: Batch, position: int) -> None:
        """Says where an item belongs. Unless it has been decoded already, it goes straight there."""
        self._destinations.known[number] = batch, position

    def take(self, number: int) -> Any:
        """Waits for an item that has been directed, and returns it in its batch, or None if it is skipped."""
        items = self._items.result()
        if items is None:
            items = self._submit([number]).result() or {}
        item, (batch, position) = items.pop(number, None), self._destinations.known.pop(number)
        if item is None:
            return None
        item["video"], item.batch = copy_into(batch, position, item["video"]), batch
        return self._clips.recipe.finish(item)


class Seat(NamedTuple):
    run: Run
    number: int


def _read_unless_too_large(clips: Clips, task: Task, request: BatchRequest) -> dict[int, Item] | None:
    """Returns None if the clips cannot wait, and must each be read once their batch has been started."""
    try:
        return clips.read(task, request)
    except _TooLargeError:
        return None


def clip_bytes(clips: Clips) -> int:
    """Returns the size of a clip of the first good video, in an order that is the same for every pass and rank."""
    if clips not in _CLIP_BYTES:
        with closing(clips.recipe.open_videos):
            _CLIP_BYTES[clips] = _measure(clips)
    return _CLIP_BYTES[clips]


def _measure(clips: Clips) -> int:
    order = lazy_permutation(len(clips), 0, 0)
    for place in range(len(clips)):
        nowhere, item = _Destinations(clips.recipe.spec, largest_clip=0), int(order[np.array([place])][0])
        request = BatchRequest({0: item}, {0: 0}, lambda rng: (), None, nowhere)
        try:
            clips.read(clips.tasks(request)[0], request, is_substitute=True)  # so that it gets no substitute itself
        except _TooLargeError as error:
            return error.size
    return 1
