"""What a ClipLoader needs of a dataset, and where in it the loader stands."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

from vidtensor._base import checks
from vidtensor._output import OutputSpec
from vidtensor.data._plan import Buffer
from vidtensor.torch._batch import Allocator
from vidtensor.torch._ranks import Ranks
from vidtensor.torch._shared import SharedState


class Settings(NamedTuple):
    """A ClipLoader's checked arguments. Its pickles hold them under these names."""

    threads: int
    shuffle: bool
    drop_last: bool
    pin_memory: bool
    rank: int | None
    world_size: int | None
    pad: bool | None
    prefetch: int
    device: str | None
    shuffle_buffer: int = 0
    shuffle_buffer_bytes: int | None = None
    order_seed: int | None = None  # a loaded state's

    @property
    def buffer(self) -> Buffer:
        return Buffer(self.shuffle_buffer, self.shuffle_buffer_bytes)


class Position(NamedTuple):
    epoch: int
    repeat: int  # the passes before this one, since the epoch was set
    batches_done: int
    epoch_was_set: bool
    kept: dict[str, Any]  # what a resumed pass keeps as it was, though later ones follow the loader's arguments

    @classmethod
    def of_state(cls, state: Mapping[str, Any]) -> "Position":
        """A state of format 1 is always of a first pass.

        Its ranks were padded with copies of the same clips, and its order left out the videos that could not be opened.
        Format 3 adds the loader's own shuffle buffer.
        """
        numbers = (checks.integer(f"the state's {name}", state.get(name), 0) for name in ("epoch", "batches_done"))
        epoch, batches_done = numbers
        if checks.version("this state", state, 3) == 1:
            return cls(epoch, 0, batches_done, True, {"is_of_format_1": True})
        repeat = checks.integer("the state's repeat", state.get("repeat"), 0)
        kept = {name: state[name] for name in ("is_of_format_1", "is_finished", "checksum") if state.get(name)}
        return cls(epoch, repeat, batches_done, bool(state.get("epoch_was_set")), kept)

    def check_order(self, rank: int, checksum: int, owner: str, remedy: str) -> None:
        """A sampler or a stream must repeat itself to be resumed. Only the rank that saved the state can tell."""
        saved_rank, saved = self.kept.get("checksum", (None, None))
        if self.batches_done and saved_rank == rank and saved != checksum:
            raise ValueError(
                f"this {owner} does not give the order that the state was saved in, so the pass cannot be resumed: "
                f"{remedy}, or begin a new pass with the loader's set_epoch"
            )

    def as_state(self) -> dict[str, Any]:
        own = {name: value for name, value in self._asdict().items() if name != "kept"}
        return {"version": 3, **own, **self.kept}


class Ready(NamedTuple):
    items: list[Any]  # none if the batch is to be left out
    kept: Mapping[str, Any] = MappingProxyType({})  # what the position is to keep from this batch on


class Pending(NamedTuple):
    """A batch that is being read. Waiting for it gives None if the stream has ended before it."""

    task_count: int
    wait: Callable[[], Ready | None]


class Workers(NamedTuple):
    """What the loader lends a feed for one pass."""

    threads: int
    pool: Callable[[int], AbstractContextManager[ThreadPoolExecutor]]
    allocate: Allocator
    spec: OutputSpec  # with the device settled


class Feed(Protocol):
    """One kind of dataset, as a loader with certain settings reads it. A feed serves one pass at most."""

    shared: SharedState
    spec: OutputSpec
    ranks: Ranks

    def count(self, kept: dict[str, Any]) -> int:
        """Returns this rank's number of batches. It is a TypeError if that cannot be known."""

    def set_epoch(self, epoch: int) -> None: ...

    def bad_videos(self) -> dict[str, str]: ...

    def passes(self) -> int:
        """Returns how many passes have begun since the epoch was set."""

    def identity(self) -> dict[str, Any]:
        """Returns what decides the order, for a state."""

    def left_to_a_state(self, is_of_format_1: bool) -> set[str]:
        """Returns the parts of the identity that were not given, and that a state may therefore decide."""

    def adopt(self, state: Mapping[str, Any]) -> Settings:
        """Takes over a state's seeds, and returns the loader's settings from now on."""

    def start(self, position: Position, workers: Workers) -> AbstractContextManager[Iterator[Pending]]:
        """Begins a pass. Each step of the iterator starts one more batch, and leaving the block stops them all."""
