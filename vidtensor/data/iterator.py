"""The iterator over a read plan, which can be resumed."""

from collections.abc import Generator, Iterator, Mapping
from typing import Any

from vidtensor._base import checks
from vidtensor.data._plan import Epoch
from vidtensor.data.samples import Sample


class SampleIterator(Iterator[Sample]):
    """What `ReadPlan.iterate` returns. Its `len` is the number of samples in the whole shard, if none is skipped.

    After an error it stays where it was, and the next call tries the same sample again.
    """

    def __init__(self, _epoch: Epoch, _position: int = 0, _is_next_epoch: bool = False, /) -> None:
        self._epoch, self._position, self._is_next_epoch = _epoch, _position, _is_next_epoch
        self._samples: Generator[Sample | None, None, None] | None = None

    def __len__(self) -> int:
        return len(self._epoch)

    def __next__(self) -> Sample:
        while self._position < len(self):
            self._samples = self._samples or self._epoch.samples(self._position)
            try:
                sample = next(self._samples)
            except BaseException:
                self.close()
                raise
            self._position += 1
            if sample is not None:
                return sample
        self.close()
        self._epoch.check_any_was_read()
        raise StopIteration

    def close(self) -> None:
        """Lets go of the open files and the shuffle buffer, as dropping the iterator does."""
        if self._samples is not None:
            self._samples.close()
        self._samples = None

    def state_dict(self) -> dict[str, Any]:
        """Returns where it stands, as a few numbers and strings that JSON can hold."""
        return {"version": 1, "position": self._position, **self._epoch.identity}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Goes on from a saved state, in the same order. Only the samples that are still to come are decoded.

        Args:
            state: What `state_dict` gave. If `iterate` was given no epoch or no shuffle buffer, the state's apply.

        Raises:
            ValueError: The state is of another plan, shard or order, or from a later release.
        """
        checks.version("this state", state)
        position = checks.integer("the state's position", state.get("position"), 0)
        epoch = self._epoch.resumed(state, takes_its_epoch=self._is_next_epoch)
        epoch.plan.next_epochs.note(epoch.shard)
        self.close()
        self._epoch, self._position = epoch, position
