"""The ClipDatasets within torch's Subsets and ConcatDatasets, and which of their items an index means."""

import bisect
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch.utils.data import ConcatDataset, Subset

from vidtensor.data._plan import occurrences
from vidtensor.torch.dataset import ClipDataset

_COPY_BITS = 32
ValuesOf = Callable[[ClipDataset], NDArray[np.int64]]


class Member(NamedTuple):
    dataset: ClipDataset
    item: int
    copy: int = 0  # it tells apart the indices that mean one item, so that each draws anew


class Members:
    """Those of a ClipDataset by itself. `datasets` has each ClipDataset once."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        self.datasets: list[ClipDataset] = [dataset]

    def __len__(self) -> int:
        return len(self._dataset)

    def locate(self, index: int) -> Member:
        return Member(self._dataset, index)

    def gather(self, values_of: ValuesOf) -> NDArray[np.int64]:
        """Returns a value for each index, from those of each dataset's items."""
        return values_of(self._dataset)


class _OfSubset(Members):
    def __init__(self, subset: Subset[Any]) -> None:
        self._dataset, self._whole = subset, members_of(subset.dataset)
        self.datasets = self._whole.datasets

    @cached_property
    def _indices(self) -> NDArray[np.int64]:
        return checked_indices("a Subset", np.asarray(self._dataset.indices), len(self._whole))

    @cached_property
    def _copies(self) -> NDArray[np.int64]:
        return occurrences(self._indices)

    def locate(self, index: int) -> Member:
        return _copy_of(self._whole.locate(int(self._indices[index])), int(self._copies[index]))

    def gather(self, values_of: ValuesOf) -> NDArray[np.int64]:
        return self._whole.gather(values_of)[self._indices]


class _OfConcatenation(Members):
    def __init__(self, concatenation: ConcatDataset[Any]) -> None:
        self._dataset, self._parts = concatenation, [members_of(part) for part in concatenation.datasets]
        self._starts, self._copies = [0, *concatenation.cumulative_sizes], []
        found: dict[int, ClipDataset] = {}
        for number, part in enumerate(self._parts):
            self._copies.append(number if any(id(dataset) in found for dataset in part.datasets) else 0)
            found |= {id(dataset): dataset for dataset in part.datasets}
        self.datasets = list(found.values())

    def locate(self, index: int) -> Member:
        number = bisect.bisect_right(self._starts, index) - 1
        return _copy_of(self._parts[number].locate(index - self._starts[number]), self._copies[number])

    def gather(self, values_of: ValuesOf) -> NDArray[np.int64]:
        return np.concatenate([part.gather(values_of) for part in self._parts])


def _copy_of(member: Member, copy: int) -> Member:
    return member._replace(copy=member.copy << _COPY_BITS | copy)


def checked_indices(owner: str, indices: NDArray[Any], count: int) -> NDArray[np.int64]:
    """Negative ones count from the end."""
    if indices.size and (indices.ndim != 1 or indices.dtype.kind not in "iu"):
        raise TypeError(f"the indices of {owner} must be integers, not {indices[0]!r}")
    if (is_outside := (indices < -count) | (indices >= count)).any():
        raise IndexError(f"{owner} has index {indices[is_outside][0]}, which is out of range for {count} clips")
    return indices.astype(np.int64) % max(count, 1)


def members_of(dataset: object) -> Members:
    if isinstance(dataset, ClipDataset):
        return Members(dataset)
    for wrapper, kind in ((Subset, _OfSubset), (ConcatDataset, _OfConcatenation)):
        if isinstance(dataset, wrapper):
            if type(dataset).__getitem__ is not wrapper.__getitem__:
                raise TypeError(f"ClipLoader would bypass this {wrapper.__name__}'s own __getitem__: use a DataLoader")
            return kind(dataset)  # type: ignore[arg-type]
    kinds = "a ClipDataset, a Subset or ConcatDataset of those, an IterableClipDataset or a PlannedStream"
    raise TypeError(f"dataset must be {kinds}, not {type(dataset).__name__}")
