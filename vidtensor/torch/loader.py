"""Batches from threads in this process."""

import copy
import itertools
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from vidtensor import _checks
from vidtensor._options import Options
from vidtensor._result import torch_empty
from vidtensor.data._jobs import thread_count
from vidtensor.data._order import permutation, shard_size
from vidtensor.torch import _batch
from vidtensor.torch._batch import Batch, Item
from vidtensor.torch._clips import Task
from vidtensor.torch._gpu_side import GpuSide
from vidtensor.torch._shared import rank_and_world_size
from vidtensor.torch.dataset import ClipDataset
from vidtensor.torch.stream import PlannedStream


class _Pending(NamedTuple):
    """A batch under way."""

    task_count: int
    wait: Callable[[], list[Any]]


class ClipLoader:
    """The batches that a DataLoader gives, decoded by threads straight into each batch's tensor.

    `threads=0` means every core allowed, and the batches do not depend on it. `prefetch` batches are read ahead, or as
    many as keep the threads busy. Ranks get equally many batches, for which fewer than `world_size` clips come twice,
    unless `pad=False`. A `PlannedStream` brings its own order and ranks.

    With `device`, which overrides the data set's, each batch's "video" is made on that GPU, and is ready for the
    stream that is current when it is taken.
    """

    def __init__(
        self,
        dataset: ClipDataset | PlannedStream,
        batch_size: int,
        *,
        threads: int = 0,
        shuffle: bool = False,
        drop_last: bool = False,
        pin_memory: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        pad: bool = True,
        prefetch: int = 2,
        device: Any = None,
    ) -> None:
        if not isinstance(dataset, ClipDataset | PlannedStream):
            raise TypeError(f"dataset must be a ClipDataset or a PlannedStream, not {type(dataset).__name__}")
        if isinstance(dataset, PlannedStream):
            if shuffle or not pad or (rank, world_size) != (None, None):
                raise ValueError("a PlannedStream decides its own order and ranks: give those arguments to it")
            if type(dataset).__iter__ is not PlannedStream.__iter__:
                raise TypeError("ClipLoader would bypass this stream's own __iter__: use a DataLoader")
        self.dataset, self.batch_size = dataset, _checks.integer("batch_size", batch_size, 1)
        self._threads, self._prefetch = _checks.integer("threads", threads, 0), _checks.integer("prefetch", prefetch, 1)
        self._shuffle, self._drop_last, self._pad = bool(shuffle), bool(drop_last), bool(pad)
        self._given_ranks = rank, world_size
        self._ranks()
        self._overrides = {} if device is None else {"device": _checks.device(device)}
        if device is not None and isinstance(dataset, ClipDataset) and dataset._has_own_items():
            raise ValueError("this data set's own __getitem__ decides the device: give device to the data set")
        pin_memory = pin_memory and not self._options.is_for_gpu
        self._pins = bool(pin_memory) and torch.cuda.is_available()
        if pin_memory and not self._pins:
            warnings.warn("pin_memory is set, but there is no GPU: batches are not pinned", stacklevel=2)
        self._done, self._resumes = 0, False

    @property
    def _options(self) -> Options:
        dataset = self.dataset
        if isinstance(dataset, ClipDataset):
            return dataset._clips.options.overridden(self._overrides)
        return Options({"device": dataset._reading.get("device")} | self._overrides)

    def _ranks(self) -> tuple[int, int]:
        dataset = self.dataset
        return dataset._ranks() if isinstance(dataset, PlannedStream) else rank_and_world_size(*self._given_ranks)

    def _sample_count(self) -> int:
        if isinstance(self.dataset, PlannedStream):
            return len(self.dataset)
        rank, world_size = self._ranks()
        return shard_size(len(self.dataset), 0 if self._pad else rank, world_size)

    def __len__(self) -> int:
        """The batches of this rank."""
        return (self._sample_count() + (0 if self._drop_last else self.batch_size - 1)) // self.batch_size

    @property
    def _epoch(self) -> int:
        dataset = self.dataset
        return (dataset._shared if isinstance(dataset, PlannedStream) else dataset._clips.shared).epoch

    def set_epoch(self, epoch: int) -> None:
        """Call it before each epoch, or every epoch has the same batches. It is the data set's epoch too."""
        if epoch != self._epoch:
            self._done, self._resumes = 0, False
        self.dataset.set_epoch(epoch)

    @property
    def bad_videos(self) -> dict[str, str]:
        return self.dataset.bad_videos

    def __getstate__(self) -> dict[str, Any]:
        """Pickles hold the attributes under their names, so one that is renamed makes a new version."""
        return {"version": 1, "attributes": vars(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        _checks.version("this loader", state)
        vars(self).update({"_overrides": {}} | state["attributes"])
        self._pins = self._pins and torch.cuda.is_available()

    # ---- Resuming ----

    def _identity(self) -> dict[str, Any]:
        """The rank is left out, so that the state that one rank saves serves all."""
        dataset = self.dataset
        identity = {"batch_size": self.batch_size, "world_size": self._ranks()[1]}
        if isinstance(dataset, ClipDataset):
            return identity | {"seed": dataset._clips.seed, "clips": len(dataset), "shuffle": self._shuffle}
        order = {name: dataset._reading[name] for name in ("order", "shuffle_buffer", "shuffle_buffer_bytes")}
        return identity | {"seed": dataset._plan._seed, "requests": len(dataset._plan), **order}

    def state_dict(self) -> dict[str, Any]:
        """The epoch, and how many of its batches have been taken. JSON can hold it."""
        return {"version": 1, "epoch": self._epoch, "batches_done": self._done, **self._identity()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The next iteration goes on from there, unless `set_epoch` names another epoch first."""
        _checks.same_state(state, self._identity())
        self.dataset.set_epoch(state["epoch"])
        self._done, self._resumes = _checks.integer("the state's batches_done", state["batches_done"], 0), True

    # ---- Reading ----

    def __iter__(self) -> Iterator[dict[str, Any]]:
        self._done, self._resumes = self._done if self._resumes else 0, False
        return self._batches(self._epoch, self._done)

    def _batches(self, epoch: int, first: int) -> Generator[dict[str, Any], None, None]:
        """No thread refers to this generator, so dropping it runs its clean-up."""
        dataset, threads, least = self.dataset, thread_count(self._threads), 1
        side = GpuSide(str(self._options.device)) if self._options.is_for_gpu else None
        allocate = _batch.allocate_pinned if self._pins else _batch.allocate_pooled
        allocate = partial(torch_empty, side.number) if side else allocate
        with ExitStack() as stack:
            if isinstance(dataset, PlannedStream):
                reading: dict[str, Any] = {"threads": threads, "device": f"cuda:{side.number}" if side else "cpu"}
                items = dataset._items(epoch, *self._ranks(), 0, 1, first * self.batch_size, **reading)
                stack.enter_context(closing(items))
                pool = self._pool(threads := 1, side)
                starting = self._start_gathering(items, pool, first, allocate)
                least = self.batch_size if self._drop_last else 1  # skipped samples make a stream end early
            else:
                stack.enter_context(closing(dataset._clips.reader))
                pool = self._pool(threads, side)
                starting = self._start_reading(dataset, pool, epoch, first, allocate)
            stack.callback(pool.shutdown, cancel_futures=True)
            pending: deque[_Pending] = deque()
            for done in range(first + 1, len(self) + 1):
                while len(pending) <= self._prefetch or sum(one.task_count for one in pending) <= threads:
                    if (following := next(starting, None)) is None:
                        break
                    pending.append(following)
                ready = [pending.popleft().wait()]  # popped again, so that only the caller holds the batch
                self._done = done
                if side:
                    side.hand_over(ready[0])
                if len(ready[0]) >= least:
                    yield self._collate(ready.pop())

    def _pool(self, threads: int, side: GpuSide | None) -> ThreadPoolExecutor:
        """A new thread that pins memory would otherwise start CUDA on the first device."""
        choose_device = partial(torch.cuda.set_device, torch.cuda.current_device()) if self._pins else None
        return ThreadPoolExecutor(threads, "vidtensor", side.start_thread if side else choose_device)

    def _start_gathering(
        self, items: Iterator[Any], pool: ThreadPoolExecutor, first: int, allocate: _batch.Allocator
    ) -> Iterator[_Pending]:
        for _ in range(first, len(self)):
            yield _Pending(1, pool.submit(_gather, items, self.batch_size, allocate).result)

    def _start_reading(
        self, dataset: ClipDataset, pool: ThreadPoolExecutor, epoch: int, first: int, allocate: _batch.Allocator
    ) -> Iterator[_Pending]:
        clips, (rank, world_size) = copy.copy(dataset._clips), self._ranks()
        clips.options = self._options
        order = permutation(len(dataset), clips.seed, epoch) if self._shuffle else np.arange(len(dataset))
        order = order.take(np.arange(self._sample_count()) * world_size + rank, mode="wrap")

        def complete(tasks: list[Task], results: list[dict[int, Item]], batch: Batch) -> list[Any]:
            """An empty batch has more to read, which belongs on the threads' stream."""
            finish = partial(clips.complete, tasks, results, epoch, batch)
            return finish() if any(results) else pool.submit(finish).result()

        def start(indices: list[int]) -> _Pending:
            if dataset._has_own_items():
                return _Pending(len(indices), partial(list, pool.map(dataset.__getitem__, indices)))
            batch, tasks = Batch(len(indices), allocate), clips.share_out(indices)
            results = pool.map(partial(clips.read, epoch=epoch, batch=batch), tasks)
            return _Pending(len(tasks), lambda: complete(tasks, list(results), batch))

        for number in range(first, len(self)):
            yield start(order[number * self.batch_size :][: self.batch_size].tolist())

    def _collate(self, items: list[Any]) -> Any:
        for item in items if isinstance(items[0], Item) else ():
            if item["video"].shape != items[0]["video"].shape:
                shapes = " and ".join(
                    f"{tuple(one['video'].shape)} at index {one['index']}" for one in (items[0], item)
                )
                raise ValueError(f"the clips of a batch must have one shape, not {shapes}: add a Resize or a crop")
        batch = torch.utils.data.default_collate(items)
        return torch.utils.data._utils.pin_memory.pin_memory(batch) if self._pins else batch  # type: ignore[no-untyped-call]


def _gather(items: Iterator[dict[str, Any]], size: int, allocate: _batch.Allocator) -> list[Any]:
    """A stream's samples wait in its shuffle buffer, so they are copied once."""
    taken = list(itertools.islice(items, size))
    batch = Batch(len(taken), allocate)
    for position, item in enumerate(taken):
        video = item["video"]
        slot = batch.slot(position, tuple(video.shape), str(video.dtype).removeprefix("torch."))
        if slot.is_cuda:
            slot.copy_(video)
        else:  # NumPy copies on this thread, where torch would wake its pool
            np.copyto(slot.view(torch.uint8).numpy(), video.view(torch.uint8).numpy())
        item["video"] = slot
    return [Item(item, batch) for item in taken]
