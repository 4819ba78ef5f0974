"""What a read plan yields, and the iterator that can be resumed."""

from collections.abc import Generator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from vidtensor import _checks

if TYPE_CHECKING:
    from vidtensor.data._epoch import Epoch


@dataclass(eq=False)
class Sample:
    """One request's clip. `request` is its position in the plan's arrays, and `data` is 4-D in memory of its own.

    `is_substitute` says that it stands in for a request that could not be read, or evens out ranks.
    """

    request: int
    video_id: int
    data: Any
    indices: NDArray[np.int64]
    geometry: NDArray[np.float64]
    is_substitute: bool = False


class SampleIterator:
    """What `ReadPlan.iterate` returns. After an error it stands where it stood, and tries the same sample again."""

    def __init__(self, epoch: "Epoch") -> None:
        self._epoch, self._position = epoch, 0
        self._samples: Generator[Sample | None, None, None] | None = None

    def __iter__(self) -> Self:
        return self

    def __len__(self) -> int:
        """The samples of the whole shard, if none is skipped."""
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
        """Where it stands: a few numbers and strings, which JSON can hold."""
        return {"version": 1, "position": self._position, **self._epoch.identity}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Goes on from there, in the same order. Only the samples that are still to come are decoded.

        If `iterate` was given no epoch or no shuffle buffer, the state's hold.
        """
        _checks.version("this state", state)
        position = _checks.integer("the state's position", state.get("position"), 0)
        epoch = self._epoch.resumed(state)
        self.close()
        self._epoch, self._position = epoch, position
