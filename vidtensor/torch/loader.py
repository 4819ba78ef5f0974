"""Batches from threads in this process."""

import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch.utils.data._utils.pin_memory import pin_memory as pinned

from vidtensor._base import Device, checks, pool
from vidtensor.data._plan import Buffer
from vidtensor.data._videos import nothing_was_read, thread_count
from vidtensor.torch._batch import Item, allocate_pinned, allocator_for
from vidtensor.torch._loading import (
    BufferedFeed,
    ClipFeed,
    Feed,
    IterableFeed,
    Pending,
    Position,
    Ready,
    Settings,
    SideStream,
    StreamFeed,
    Workers,
    recycling,
    watch_epoch,
)
from vidtensor.torch._trainers import is_within_lightning
from vidtensor.torch.iterable import IterableClipDataset
from vidtensor.torch.stream import PlannedStream

_OWN_ATTRIBUTES = ("_settings", "_position", "_resumes", "_set_epoch_calls")

# Each thread keeps one of a GPU's decoding engines busy, and mostly waits for it. An H100 has seven.
_NVDEC_THREADS = 8


class ClipLoader:
    """The batches that a DataLoader gives, decoded by threads straight into each batch's tensor.

    Each pass has new clips, and with `shuffle` a new order. Its `len` is the number of this rank's batches. The threads
    stop when the iterator is dropped.

    Args:
        dataset: A `ClipDataset`, or `Subset`s and `ConcatDataset`s of those; or an `IterableClipDataset` or a
            `PlannedStream`, which bring their own order and ranks.
        batch_size: The samples in each batch. It is needed unless there is a `batch_sampler`.
        threads: How many threads decode, or 0 for every core allowed (8 on NVDEC). The batches do not depend on it.
        shuffle: Whether the items come in a random order.
        shuffle_buffer: With `shuffle`, the most clips that wait to be drawn at random. The videos are then shuffled
            rather than the items, and a video's `clips_per_video` clips share one pass through it. 0 turns the buffer
            off or, beside `shuffle_buffer_bytes`, leaves that the only bound.
        shuffle_buffer_bytes: The most bytes that those clips take.
        sampler: It gives the indices of each pass, in place of `shuffle`. torch's own samplers are divided among the
            ranks, and one that has a `rank` is used as it is. An index that comes twice gives two different clips.
        batch_sampler: The same for whole batches. A dataset with buckets needs none.
        collate_fn: It makes a batch of a list of items, in place of torch's `default_collate`.
        drop_last: Whether a last batch that is not full is left out.
        pin_memory: Whether batches are decoded into pinned memory.
        rank: This process's rank; by default torch.distributed's.
        world_size: The number of ranks; by default torch.distributed's.
        pad: How ranks get equally many batches. By default, with `shuffle`, fewer than `world_size` items come twice;
            without it, as in evaluation, each comes once and a rank may split its last batch. True always repeats
            items, and False neither repeats nor splits.
        prefetch: How many batches are read ahead. More are if the threads would otherwise idle.
        device: It overrides the dataset's. On a GPU, each batch's "video" is made there, and is ready for the stream
            that is current when the batch is taken.

    Raises:
        TypeError: `dataset` is of another kind, or is a stream with its own `__iter__`.
        ValueError: An argument is invalid, or is one that a stream or a sampler decides itself. There is a shuffle
            buffer without `shuffle`, with buckets or a sampler, or for a dataset with its own `__getitem__`. While
            iterating, the clips of one batch differ in shape.
    """

    # Earlier pickles lack these.
    sampler: Iterable[int] | None = None
    batch_sampler: Iterable[Sequence[int]] | None = None
    collate_fn: Callable[[list[Any]], Any] | None = None

    def __init__(
        self,
        dataset: torch.utils.data.Dataset[Any],
        batch_size: int | None = None,
        *,
        threads: int = 0,
        shuffle: bool = False,
        shuffle_buffer: int = 0,
        shuffle_buffer_bytes: int | None = None,
        sampler: Iterable[int] | None = None,
        batch_sampler: Iterable[Sequence[int]] | None = None,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        drop_last: bool = False,
        pin_memory: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        pad: bool | None = None,
        prefetch: int = 2,
        device: Device | None = None,
    ) -> None:
        _check_samplers(sampler, batch_sampler, batch_size, shuffle, drop_last)
        if collate_fn is not None and not callable(collate_fn):
            raise TypeError(f"collate_fn must be a function, not {type(collate_fn).__name__}")
        self.dataset, self.sampler, self.batch_sampler, self.collate_fn = dataset, sampler, batch_sampler, collate_fn
        self.batch_size = checks.integer("batch_size", batch_size, 1) if batch_sampler is None else None
        threads, prefetch = checks.integer("threads", threads, 0), checks.integer("prefetch", prefetch, 1)
        pad, device = None if pad is None else bool(pad), None if device is None else checks.device(device)
        switches = bool(shuffle), bool(drop_last), bool(pin_memory)
        bounds = {"shuffle_buffer": shuffle_buffer, "shuffle_buffer_bytes": shuffle_buffer_bytes}
        buffer = Buffer.checked(bounds, "random")
        self._settings = Settings(threads, *switches, rank, world_size, pad, prefetch, device, *buffer)
        if self._device(self._feed()) == "cpu" and pin_memory and not torch.cuda.is_available():
            warnings.warn("pin_memory is set, but there is no GPU: batches are not pinned", stacklevel=2)
        watch_epoch(sampler if batch_sampler is None else batch_sampler)
        self._position: Position | None = None  # of the last pass, or of a loaded state
        self._resumes, self._set_epoch_calls = False, 0

    def _feed(self) -> Feed:
        """It is made at each use, as the process group may start after the loader is made."""
        dataset, samplers = self.dataset, (self.sampler, self.batch_sampler)
        if not isinstance(dataset, PlannedStream | IterableClipDataset):
            kind = BufferedFeed if any(self._settings.buffer) else ClipFeed
            return kind(dataset, self.batch_size, self._settings, *samplers)
        if self.sampler is not None or self.batch_size is None:
            raise ValueError(f"this {type(dataset).__name__} decides its own order, and cannot follow a sampler")
        if isinstance(dataset, PlannedStream):
            return StreamFeed(dataset, self.batch_size, self._settings)
        return IterableFeed(dataset, self.batch_size, self._settings)

    def _device(self, feed: Feed) -> str:
        return self._settings.device or feed.spec.device or "cpu"

    def __len__(self) -> int:
        return self._feed().count({})

    def set_epoch(self, epoch: int) -> None:
        """Makes the next pass that of an epoch, whatever was read before. Training does not need it.

        Args:
            epoch: The same epoch gives the same batches again.

        Raises:
            ValueError: `epoch` is negative.
        """
        self._feed().set_epoch(epoch)

    @property
    def bad_videos(self) -> dict[str, str]:
        """The name and the error of each video that was skipped or replaced so far."""
        return self._feed().bad_videos()

    def __getstate__(self) -> dict[str, Any]:
        return {
            "version": 4,
            "settings": self._settings._asdict(),
            "position": self._position and self._position._asdict(),
            "resumes": self._resumes,
            "set_epoch calls": self._set_epoch_calls,
            "attributes": {name: value for name, value in vars(self).items() if name not in _OWN_ATTRIBUTES},
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state["attributes"])
        if checks.version("this loader", state, 4) > 1:
            self._settings = Settings(**state["settings"])
            self._position = state["position"] and Position(**state["position"])
            self._resumes, self._set_epoch_calls = state["resumes"], state["set_epoch calls"]
            return
        take = vars(self).pop  # format 1 holds the private attributes of its time, among them `_resumes`
        given = {name: take(f"_{name}") for name in ("threads", "shuffle", "drop_last", "pad", "prefetch")}
        (rank, world_size), device = take("_given_ranks"), take("_overrides", {}).get("device")
        self._settings = Settings(pin_memory=take("_pins"), rank=rank, world_size=world_size, device=device, **given)
        shared = self._feed().shared
        self._position = Position.of_state({"version": 1, "epoch": shared["epoch"], "batches_done": take("_done")})
        self._set_epoch_calls = shared["set_epoch_calls"]

    def _next_position(self, feed: Feed) -> Position:
        """Returns where an iteration would begin."""
        shared, position = feed.shared, self._position
        epoch, epoch_was_set = shared["epoch"], shared["set_epoch_calls"] > 0
        if self._resumes and position is not None and position.epoch == epoch:
            # After a finished pass, a script that sets its epochs moves on by itself. Any other expects a whole pass.
            if epoch_was_set or not _is_finished(position, feed):
                return position
            return Position(epoch, position.repeat + 1, 0, False, {})
        # Lightning loads no state after a whole epoch. Its steps are at least as many as the passes that it has made.
        passes, steps = feed.passes(), shared.trainer_steps()
        return Position(epoch, passes + steps if passes <= steps else passes, 0, epoch_was_set, {})

    def _identity(self, feed: Feed) -> dict[str, Any]:
        """The rank is left out, so that the state that one rank saves serves all."""
        return {"batch_size": self.batch_size, "world_size": feed.ranks[1], **feed.identity()}

    def state_dict(self) -> dict[str, Any]:
        """Returns the pass, how many of its batches have been taken, and the seeds. JSON can hold it."""
        feed, position = self._feed(), self._position
        if position is None or self._set_epoch_calls != feed.shared["set_epoch_calls"]:
            position = self._next_position(feed)
        return self._identity(feed) | position.as_state()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next iteration go on from a saved state, unless `set_epoch` names another epoch first.

        Args:
            state: What `state_dict` gave, on any rank. If the dataset was given no seed, or a `PlannedStream` no
                shuffle buffer, the state's apply.

        Raises:
            ValueError: The state is of another dataset, order, shuffle buffer, batch size or world size, or from a
                later release.
        """
        feed, position = self._feed(), Position.of_state(state)
        state = {"shuffle_buffer": 0, **state}  # before format 3, only a stream had one
        identity, open_parts = self._identity(feed), feed.left_to_a_state("is_of_format_1" in position.kept)
        checks.same_state(state, {name: value for name, value in identity.items() if name not in open_parts})
        for name in open_parts & {"clips", *Buffer._fields}:
            if state.get(name) != identity[name]:
                position.kept[name] = state.get(name)
        self._settings = feed.adopt(state)
        if position.epoch_was_set or position.epoch != feed.shared["epoch"]:
            feed.set_epoch(position.epoch)
        feed.shared.disregard_trainer()
        self._position, self._resumes, self._set_epoch_calls = position, True, feed.shared["set_epoch_calls"]

    @contextmanager
    def _workers(self, feed: Feed, side_stream: SideStream | None, pins: bool) -> Iterator[Workers]:
        device = "cpu"
        start_thread: Callable[[], object] | None = None
        if side_stream:
            device, start_thread = f"cuda:{side_stream.number}", side_stream.start_thread
        elif pins:  # a new thread that pins memory would otherwise start CUDA on the first device
            start_thread = partial(torch.cuda.set_device, torch.cuda.current_device())
        spec, threads = feed.spec.overridden({"device": device}), thread_count(self._settings.threads)
        if spec.is_for_gpu and spec.hwaccel == "nvdec" and not self._settings.threads:
            threads = _NVDEC_THREADS
        with recycling() as allocate_recycled:
            allocate = allocator_for(spec, allocate_pinned if pins else allocate_recycled)
            yield Workers(threads, partial(pool, prepare_thread=start_thread), allocate, spec)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        feed = self._feed()  # no thread refers to this generator, so dropping it runs its clean-up
        position = self._position = self._next_position(feed)
        self._resumes, self._set_epoch_calls = False, feed.shared["set_epoch_calls"]
        feed.shared.note_pass(position.repeat)
        if "is_finished" in position.kept:
            return
        side_stream = None if (device := self._device(feed)) == "cpu" else SideStream(device)
        pins = self._settings.pin_memory and not side_stream and torch.cuda.is_available()
        # Lightning takes a batch ahead from a loader without a length. Its checkpoints must not count that one.
        lags = isinstance(feed, IterableFeed) and _count(feed, position) is None and is_within_lightning()
        has_given_any = position.batches_done > 0
        with self._workers(feed, side_stream, pins) as workers, feed.start(position, workers) as starting:
            for ready in _read_ahead(starting, self._settings.prefetch, workers.threads):
                before = position
                position = position._replace(
                    batches_done=position.batches_done + 1, kept={**position.kept, **ready.kept}
                )
                self._position = before if lags else position
                if ready.items:
                    has_given_any = True
                    yield self._batch_of(ready.items, side_stream, pins)
        if isinstance(feed, IterableFeed):
            self._position = position._replace(kept=position.kept | {"is_finished": True})
        if not has_given_any and position.batches_done and feed.ranks[1] == 1 and (errors := feed.bad_videos()):
            raise nothing_was_read(errors)

    def _batch_of(self, items: list[Any], side_stream: SideStream | None, pins: bool) -> Any:
        """It empties `items`, so that only the caller holds the batch."""
        if side_stream:
            side_stream.hand_over(items)
        batch = (self.collate_fn or _collate)(items.copy())
        items.clear()
        return pinned(batch) if pins else batch  # type: ignore[no-untyped-call]


def _read_ahead(starting: Iterator[Pending], batch_count: int, threads: int) -> Iterator[Ready]:
    """Keeps so many batches started, and more if the threads would otherwise idle."""
    pending: deque[Pending] = deque()
    while True:
        while len(pending) <= batch_count or sum(one.task_count for one in pending) <= threads:
            if (following := next(starting, None)) is None:
                break
            pending.append(following)
        if not pending or (ready := pending.popleft().wait()) is None:
            return
        yield ready


def _check_samplers(sampler: object, batch_sampler: object, batch_size: object, shuffle: bool, drop_last: bool) -> None:
    for name, given in {"sampler": sampler, "batch_sampler": batch_sampler}.items():
        if given is not None and not (isinstance(given, Iterable) and isinstance(given, Sized)):
            raise TypeError(f"{name} must be an iterable with a len(), not {type(given).__name__}")
    if sampler is not None and shuffle:
        raise ValueError("a sampler decides the order: leave out shuffle")
    if batch_sampler is not None and (sampler is not None or batch_size is not None or shuffle or drop_last):
        raise ValueError("a batch_sampler decides the batches: leave out batch_size, shuffle, sampler and drop_last")


def _count(feed: Feed, position: Position) -> int | None:
    """Returns None for a stream without a length."""
    try:
        return feed.count(position.kept)
    except TypeError:
        if not isinstance(feed, IterableFeed):
            raise
        return None


def _is_finished(position: Position, feed: Feed) -> bool:
    count = _count(feed, position)
    return "is_finished" in position.kept or (count is not None and position.batches_done >= count)


def _collate(items: list[Any]) -> Any:
    for item in items:
        if isinstance(item, Item) and isinstance(items[0], Item) and (odd := item.keys() ^ items[0].keys()):
            raise ValueError(
                f"only some items of a batch have {sorted(map(str, odd))}: they must all have the same keys"
            )
    clips = [item for item in items if isinstance(item, Item) and isinstance(item.get("video"), torch.Tensor)]
    for item in clips:
        if item["video"].shape != clips[0]["video"].shape:
            pair = " and ".join(
                f"{tuple(it['video'].shape)}" + (f" at index {it['index']}" if "index" in it else "")
                for it in (clips[0], item)
            )
            raise ValueError(f"the clips of a batch must have one shape, not {pair}: add a Resize or a crop")
    return torch.utils.data.default_collate(items)
