"""Batches from threads in this process."""

import warnings
from collections import deque
from collections.abc import Generator, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing
from functools import partial
from typing import Any

import numpy as np
import torch

from vidtensor import _checks, _threads
from vidtensor._options import Options
from vidtensor._result import torch_empty
from vidtensor.data._epoch import Buffer
from vidtensor.data._jobs import thread_count
from vidtensor.data._order import permutation, shard_size
from vidtensor.torch import _batch
from vidtensor.torch._batch import Item
from vidtensor.torch._gpu_side import GpuSide
from vidtensor.torch._passes import ClipPass, Pending, start_gathering
from vidtensor.torch._position import Position
from vidtensor.torch._ranks import Share, rank_and_world_size
from vidtensor.torch._shared import Shared, turn
from vidtensor.torch.dataset import ClipDataset
from vidtensor.torch.stream import PlannedStream


class ClipLoader:
    """The batches that a DataLoader gives, decoded by threads straight into each batch's tensor.

    Each pass has new clips, and with `shuffle` a new order. `threads=0` means every core allowed, and the batches do
    not depend on it. `prefetch` batches are read ahead, or as many as keep the threads busy.

    Ranks get equally many batches. With `shuffle`, fewer than `world_size` clips come twice for that. Without it, as
    for evaluation, each comes once, and a rank may split its last batch. `pad=True` always repeats, and `pad=False`
    does neither. A `PlannedStream` brings its own order and ranks.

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
        pad: bool | None = None,
        prefetch: int = 2,
        device: Any = None,
    ) -> None:
        if not isinstance(dataset, ClipDataset | PlannedStream):
            raise TypeError(f"dataset must be a ClipDataset or a PlannedStream, not {type(dataset).__name__}")
        if isinstance(dataset, PlannedStream):
            if shuffle or pad not in (None, True) or (rank, world_size) != (None, None):
                raise ValueError("a PlannedStream decides its own order and ranks: give those arguments to it")
            if type(dataset).__iter__ is not PlannedStream.__iter__:
                raise TypeError("ClipLoader would bypass this stream's own __iter__: use a DataLoader")
        self.dataset, self.batch_size = dataset, _checks.integer("batch_size", batch_size, 1)
        self._threads, self._prefetch = _checks.integer("threads", threads, 0), _checks.integer("prefetch", prefetch, 1)
        self._shuffle, self._drop_last, self._pad = bool(shuffle), bool(drop_last), None if pad is None else bool(pad)
        self._given_ranks = rank, world_size
        self._ranks()
        self._overrides = {} if device is None else {"device": _checks.device(device)}
        if device is not None and isinstance(dataset, ClipDataset) and dataset._has_own_items():
            raise ValueError("this data set's own __getitem__ decides the device: give device to the data set")
        pin_memory = pin_memory and not self._options.is_for_gpu
        self._pins = bool(pin_memory) and torch.cuda.is_available()
        if pin_memory and not self._pins:
            warnings.warn("pin_memory is set, but there is no GPU: batches are not pinned", stacklevel=2)
        self._order_seed: int | None = None  # a state's
        self._position: Position | None = None  # of the last pass, or of a state
        self._resumes, self._set_epoch_calls = False, 0

    @property
    def _shared(self) -> Shared:
        return self.dataset._shared if isinstance(self.dataset, PlannedStream) else self.dataset._clips.shared

    @property
    def _options(self) -> Options:
        dataset = self.dataset
        if isinstance(dataset, ClipDataset):
            return dataset._clips.options.overridden(self._overrides)
        return Options({"device": dataset._reading.get("device")} | self._overrides)

    def _ranks(self) -> tuple[int, int]:
        dataset = self.dataset
        return dataset._ranks() if isinstance(dataset, PlannedStream) else rank_and_world_size(*self._given_ranks)

    def _share(self, kept: Mapping[str, Any]) -> Share:
        dataset, (rank, world_size), batching = self.dataset, self._ranks(), (self.batch_size, self._drop_last)
        if isinstance(dataset, PlannedStream):
            return Share.of(dataset._count("is_of_format_1" in kept), *batching)
        total, pads = kept.get("clips", len(dataset)), self._pad is not False
        if self._pad is None and not self._shuffle and "is_of_format_1" not in kept:
            if share := Share.even_without_repeats(total, rank, world_size, *batching):
                return share
            pads = dataset._clips.placement.is_random  # regular clips would be mere copies
        return Share.of(shard_size(total, 0 if pads else rank, world_size), *batching)

    def __len__(self) -> int:
        """The batches of this rank."""
        return self._share({}).batches

    def set_epoch(self, epoch: int) -> None:
        """Makes the next pass that epoch's, whatever was read before. Training does not need it."""
        self.dataset.set_epoch(epoch)

    @property
    def bad_videos(self) -> dict[str, str]:
        return self.dataset.bad_videos

    def __getstate__(self) -> dict[str, Any]:
        """Pickles hold the attributes under their names, so one that is renamed makes a new version."""
        position = self._position and self._position._asdict()
        return {"version": 2, "attributes": vars(self) | {"_position": position}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        version, attributes = _checks.version("this loader", state, 2), dict(state["attributes"])
        vars(self).update({"_overrides": {}, "_order_seed": None} | attributes)
        if version == 1:
            done, shared = vars(self).pop("_done"), self._shared
            self._position = Position.of_state({"version": 1, "epoch": shared["epoch"], "batches_done": done})
            self._set_epoch_calls = shared["set_epoch_calls"]
        else:
            self._position = attributes["_position"] and Position(**attributes["_position"])
        self._pins = self._pins and torch.cuda.is_available()

    # ---- Passes, and resuming ----

    def _next_position(self) -> Position:
        """Where an iteration would begin."""
        shared, position = self._shared, self._position
        epoch, epoch_was_set = shared["epoch"], shared["set_epoch_calls"] > 0
        if self._resumes and position is not None and position.epoch == epoch:
            # A script that names its epochs moves on by itself, and any other expects a whole pass.
            if epoch_was_set or position.batches_done < self._share(position.kept).batches:
                return position
            return Position(epoch, position.repeat + 1, 0, False, {})
        dataset = self.dataset
        passes = (
            dataset._clips.next_passes.get(self._ranks(), 0) if isinstance(dataset, ClipDataset) else shared["passes"]
        )
        # Lightning loads no state after a whole epoch. Its steps are at least as many as the passes that it has made.
        steps = shared.trainer_steps()
        return Position(epoch, passes + steps if passes <= steps else passes, 0, epoch_was_set, {})

    def _seed_of_order(self, dataset: ClipDataset) -> int:
        """Ranks that were seeded apart have drawn different seeds, and must still share one order."""
        if self._order_seed is not None:
            return self._order_seed
        return 0 if dataset._clips.has_drawn_seed and self._ranks()[1] > 1 else dataset._clips.seed

    def _identity(self) -> dict[str, Any]:
        """The rank is left out, so that the state that one rank saves serves all."""
        dataset = self.dataset
        identity = {"batch_size": self.batch_size, "world_size": self._ranks()[1]}
        if isinstance(dataset, ClipDataset):
            seeds = {"seed": dataset._clips.seed, "order_seed": self._seed_of_order(dataset)}
            return identity | seeds | {"clips": len(dataset), "shuffle": self._shuffle}
        reading, plan = dataset._reading, dataset._plan
        buffer = Buffer.checked(reading["shuffle_buffer"], reading["shuffle_buffer_bytes"], reading["order"])
        order = {"seed": plan._seed, "requests": len(plan), "order": reading["order"], **buffer._asdict()}
        return identity | order | {"transform_seed": reading.get("seed")}

    def _left_to_a_state(self, state: Mapping[str, Any]) -> set[str]:
        """The parts of the identity that were not given, and that a state may therefore decide."""
        dataset, is_of_format_1 = self.dataset, state["version"] == 1 or state.get("is_of_format_1")
        if isinstance(dataset, ClipDataset):
            may_lack_videos = is_of_format_1 and dataset._clips.on_bad_video == "skip"
            open_parts = {"order_seed": True, "seed": dataset._clips.has_drawn_seed, "clips": may_lack_videos}
        else:
            has_default_buffer = all(dataset._reading[name] is None for name in Buffer._fields)
            open_parts = {"transform_seed": True} | dict.fromkeys(Buffer._fields, has_default_buffer)
        return {name for name, is_open in open_parts.items() if is_open}

    def state_dict(self) -> dict[str, Any]:
        """The pass, how many of its batches have been taken, and the seeds. JSON can hold it."""
        position = self._position
        if position is None or self._set_epoch_calls != self._shared["set_epoch_calls"]:
            position = self._next_position()
        return self._identity() | position.as_state()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The next iteration goes on from there, unless `set_epoch` names another epoch first.

        If the data set was given no seed, or no shuffle buffer, the state's hold.
        """
        position, dataset = Position.of_state(state), self.dataset
        identity, open_parts = self._identity(), self._left_to_a_state(state)
        _checks.same_state(state, {name: value for name, value in identity.items() if name not in open_parts})
        differing = {name: state.get(name) for name in open_parts if state.get(name) != identity[name]}
        position.kept.update({name: differing[name] for name in differing.keys() & {"clips", *Buffer._fields}})
        if isinstance(dataset, ClipDataset):
            dataset._clips.seed = _checks.integer("the state's seed", state.get("seed"), 0)
            self._order_seed = _checks.integer("the state's order_seed", state.get("order_seed", state["seed"]), 0)
        elif dataset._has_drawn_seed:
            dataset._reading["seed"] = state.get("transform_seed")
        if position.epoch_was_set or position.epoch != self._shared["epoch"]:
            dataset.set_epoch(position.epoch)
        self._shared.disregard_trainer()
        self._position, self._resumes, self._set_epoch_calls = position, True, self._shared["set_epoch_calls"]

    def _begin_pass(self) -> Position:
        position = self._position = self._next_position()
        self._resumes, self._set_epoch_calls = False, self._shared["set_epoch_calls"]
        self._shared.note_pass(position.repeat)
        if isinstance(self.dataset, ClipDataset):
            self.dataset._clips.next_passes[self._ranks()] = position.repeat + 1
        return position

    # ---- Reading ----

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return self._batches()

    def _batches(self) -> Generator[dict[str, Any], None, None]:
        """No thread refers to this generator, so dropping it runs its clean-up."""
        dataset, threads, least = self.dataset, thread_count(self._threads), 1
        position = self._begin_pass()
        share = self._share(position.kept)
        side = GpuSide(str(self._options.device)) if self._options.is_for_gpu else None
        allocate = _batch.allocate_pinned if self._pins else _batch.allocate_pooled
        allocate = partial(torch_empty, side.number) if side else allocate
        with ExitStack() as stack:
            if isinstance(dataset, PlannedStream):
                items = stack.enter_context(closing(self._stream_items(dataset, position, threads, side)))
                pool = stack.enter_context(self._pool(threads := 1, side))
                starting = start_gathering(
                    items, share.batches - position.batches_done, self.batch_size, pool, allocate
                )
                least = self.batch_size if self._drop_last else 1  # skipped samples make a stream end early
            else:
                stack.enter_context(closing(dataset._clips.reader))
                pool = stack.enter_context(self._pool(threads, side))
                starting = self._clip_pass(dataset, position, share).start_batches(pool, allocate)
            pending: deque[Pending] = deque()
            for done in range(position.batches_done + 1, share.batches + 1):
                while len(pending) <= self._prefetch or sum(one.task_count for one in pending) <= threads:
                    if (following := next(starting, None)) is None:
                        break
                    pending.append(following)
                ready = [pending.popleft().wait()]  # popped again, so that only the caller holds the batch
                self._position = position._replace(batches_done=done)
                if side:
                    side.hand_over(ready[0])
                if len(ready[0]) >= least:
                    yield self._collate(ready.pop())
        self._shared.tally.check_any_was_read()

    def _pool(self, threads: int, side: GpuSide | None) -> AbstractContextManager[ThreadPoolExecutor]:
        """A new thread that pins memory would otherwise start CUDA on the first device."""
        choose_device = partial(torch.cuda.set_device, torch.cuda.current_device()) if self._pins else None
        return _threads.pool(threads, side.start_thread if side else choose_device)

    def _stream_items(
        self, stream: PlannedStream, position: Position, threads: int, side: GpuSide | None
    ) -> Generator[dict[str, Any], None, None]:
        reading: dict[str, Any] = {"threads": threads, "device": f"cuda:{side.number}" if side else "cpu"}
        if position.kept.keys() & set(Buffer._fields):
            identity = self._identity() | position.kept
            reading |= {name: identity[name] for name in Buffer._fields}
        epoch, done = turn(position.epoch, position.repeat), position.batches_done * self.batch_size
        return stream._items(epoch, 0, 1, done, "is_of_format_1" in position.kept, **reading)

    def _clip_pass(self, dataset: ClipDataset, position: Position, share: Share) -> ClipPass:
        items = np.arange(len(dataset))
        if "clips" in position.kept:
            items = dataset._clips.items_of_videos_that_open()
            _checks.same_state(position.kept, {"clips": len(items)})
        if self._shuffle:
            items = items[permutation(len(items), self._seed_of_order(dataset), turn(position.epoch, position.repeat))]
        stays_in_step = self._ranks()[1] > 1 and self._pad is not False
        return ClipPass(dataset, self._options, position, items, self._ranks(), share, stays_in_step)

    def _collate(self, items: list[Any]) -> Any:
        for item in items if isinstance(items[0], Item) else ():
            if item["video"].shape != items[0]["video"].shape:
                shapes = " and ".join(
                    f"{tuple(one['video'].shape)} at index {one['index']}" for one in (items[0], item)
                )
                raise ValueError(f"the clips of a batch must have one shape, not {shapes}: add a Resize or a crop")
        batch = torch.utils.data.default_collate(items)
        return torch.utils.data._utils.pin_memory.pin_memory(batch) if self._pins else batch  # type: ignore[no-untyped-call]
