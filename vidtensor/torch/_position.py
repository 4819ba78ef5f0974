"""Where a ClipLoader stands: in which pass, and how far. That, and what decides the order, make its state."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from vidtensor import _checks


class Position(NamedTuple):
    epoch: int
    repeat: int  # the passes before this one, since the epoch was set
    batches_done: int
    epoch_was_set: bool
    # What a pass that is resumed keeps as it was, though later ones follow the loader's own arguments.
    kept: dict[str, Any]

    @classmethod
    def of_state(cls, state: Mapping[str, Any]) -> "Position":
        """A state of format 1 is of a first pass. Its ranks were always padded, with copies of the same clips, and
        its order left out the videos that could not be opened."""
        numbers = (_checks.integer(f"the state's {name}", state.get(name), 0) for name in ("epoch", "batches_done"))
        epoch, batches_done = numbers
        if _checks.version("this state", state, 2) == 1:
            return cls(epoch, 0, batches_done, True, {"is_of_format_1": True})
        repeat = _checks.integer("the state's repeat", state.get("repeat"), 0)
        kept = {"is_of_format_1": True} if state.get("is_of_format_1") else {}
        return cls(epoch, repeat, batches_done, bool(state.get("epoch_was_set")), kept)

    def as_state(self) -> dict[str, Any]:
        own = {name: value for name, value in self._asdict().items() if name != "kept"}
        return {"version": 2, **own, **self.kept}
