"""The order of an epoch: shuffling, shards and the shuffle buffer, on integers alone.

Saved states of format 1 depend on every choice here. That is why it uses the raw output of a bit generator: NumPy
keeps that the same from version to version, but makes no such promise for its shuffles.
"""

import bisect
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vidtensor._base import Purpose

LONGEST_SORTED_ORDER = 1 << 20
_FEISTEL_ROUNDS = 6
_SPLITMIX_FACTORS = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


def permutation(count: int, seed: int, epoch: int) -> NDArray[np.int32]:
    return np.random.PCG64([seed, epoch, Purpose.ORDER]).random_raw(count).argsort().astype(np.int32)


class ComputedOrder:
    """A permutation that takes no memory and no time to make, as each place is enciphered by a Feistel network."""

    def __init__(self, count: int, seed: int, epoch: int) -> None:
        self._count, self._side = count, np.uint64(math.isqrt(count - 1) + 1)
        self._keys = np.random.PCG64([seed, epoch, Purpose.ORDER]).random_raw(_FEISTEL_ROUNDS)

    def _enciphered(self, numbers: NDArray[np.uint64]) -> NDArray[np.uint64]:
        high, low = np.divmod(numbers, self._side)
        for key in self._keys:
            mixed = low + key
            for factor in _SPLITMIX_FACTORS:
                mixed = (mixed ^ mixed >> np.uint64(30)) * factor
            high, low = low, (high + (mixed >> np.uint64(32))) % self._side
        return np.asarray(high * self._side + low)

    def __getitem__(self, places: NDArray[np.int64]) -> NDArray[np.int64]:
        """The network permutes a square of numbers, so those beyond the count go through it again."""
        numbers = self._enciphered(places.astype(np.uint64))
        while (is_beyond := numbers >= self._count).any():
            numbers[is_beyond] = self._enciphered(numbers[is_beyond])
        return numbers.astype(np.int64)


def lazy_permutation(count: int, seed: int, epoch: int) -> NDArray[np.int32] | ComputedOrder:
    """Index it with an array of places."""
    return (permutation if count <= LONGEST_SORTED_ORDER else ComputedOrder)(count, seed, epoch)


def occurrences(values: NDArray[Any]) -> NDArray[np.int64]:
    """Returns how often each value has come before."""
    order, result = np.argsort(values, kind="stable"), np.empty(len(values), np.int64)
    result[order] = np.arange(len(values)) - np.searchsorted(values[order], values[order])
    return result


def shard_start(count: int, shard: int, num_shards: int) -> int:
    """The first shards are the larger ones."""
    return count // num_shards * shard + min(shard, count % num_shards)


def shard_size(count: int, shard: int, num_shards: int) -> int:
    return count // num_shards + (shard < count % num_shards)


class Pieces(NamedTuple):
    """Groups in the order to read them, each with the range of its own samples to read."""

    groups: NDArray[np.int32]
    firsts: NDArray[np.int32]
    counts: NDArray[np.int32]


class _Queue:
    """Groups laid end to end, with the cost of each spread evenly over its samples."""

    def __init__(self, counts: NDArray[np.int32], costs: NDArray[np.int32], chosen: NDArray[np.bool_]) -> None:
        self.chosen = chosen
        self.edges, self.costs = (np.zeros(np.count_nonzero(chosen) + 1) for _ in range(2))
        np.cumsum(counts[chosen], out=self.edges[1:])
        np.cumsum(costs[chosen], out=self.costs[1:])
        self.length = int(self.edges[-1])

    def cost_before(self, position: int) -> float:
        return float(np.interp(position, self.edges, self.costs))

    def group_at(self, position: int) -> tuple[int, int, float]:
        """Returns the edges of the group here, and its cost if a cut here would split it."""
        before = int(self.edges.searchsorted(position, "right")) - 1
        after = before + int(self.edges[before] < position)
        return int(self.edges[before]), int(self.edges[after]), float(self.costs[after] - self.costs[before])

    def take(self, start: int, stop: int, firsts: NDArray[np.int32], counts: NDArray[np.int32]) -> None:
        edges = self.edges.astype(np.int32)
        counts[self.chosen] = np.diff(edges.clip(start, stop))
        firsts[self.chosen] = np.maximum(start - edges[:-1], 0)


def _cut(costly: _Queue, cheap: _Queue, samples: int, cost: float, last: tuple[int, int]) -> tuple[int, int]:
    """Returns how far into each queue the shards so far reach, for them to have these samples and about this cost."""
    allowed = range(max(last[0], samples - cheap.length), min(costly.length, samples - last[1]) + 1)

    def excess(position: int) -> float:
        return costly.cost_before(position) + cheap.cost_before(samples - position) - cost

    best = allowed[min(bisect.bisect_left(allowed, 0.0, key=excess), len(allowed) - 1)]
    # A split group is decoded in part by both shards, so a little imbalance costs less.
    *costly_edges, costly_cost = costly.group_at(best)
    *cheap_edges, cheap_cost = cheap.group_at(samples - best)
    edges = [int(edge) for edge in (*costly_edges, *(samples - edge for edge in cheap_edges))]
    near = [edge for edge in edges if edge in allowed and abs(excess(edge)) <= max(costly_cost, cheap_cost) / 2]
    best = min(near, key=lambda edge: abs(excess(edge)), default=best)
    return best, samples - best


def share_out(
    groups: NDArray[np.int32], counts: NDArray[np.int32], costs: NDArray[np.int32], shard: int, num_shards: int
) -> Pieces:
    """Returns one shard of `groups`, which has exactly its share of the samples and nearly its share of the cost.

    The groups whose samples cost more than the average form one queue, and the rest another. Each shard takes the next
    stretch of both, in the proportion that evens out its cost. That splits at most two groups per shard.
    """
    counts, firsts = counts[groups], np.zeros(len(groups), np.int32)
    if num_shards == 1 or len(groups) == 0:
        return Pieces(groups, firsts, counts)
    costs = costs[groups]
    samples, cost = int(counts.sum()), int(costs.sum())
    is_costly = costs > counts * (cost / samples)
    queues = _Queue(counts, costs, is_costly), _Queue(counts, costs, ~is_costly)
    start = stop = (0, 0)
    for done in range(1, shard + 2):
        reach = shard_start(samples, done, num_shards)
        start, stop = stop, _cut(*queues, reach, cost * reach / samples, stop)
    for queue, first, end in zip(queues, start, stop, strict=True):
        queue.take(first, end, firsts, counts)
    taken = counts > 0
    return Pieces(groups[taken], firsts[taken], counts[taken])


def ranges(starts: NDArray[Any], counts: NDArray[Any]) -> NDArray[np.int32]:
    """Returns all of each range, one range after another."""
    result = np.repeat(starts - (counts.cumsum(dtype=np.int32) - counts), counts).astype(np.int32, copy=False)
    result += np.arange(len(result), dtype=np.int32)
    return result


def buffered(sizes: Iterable[int], most_samples: float, most_bytes: float, entropy: list[int]) -> Iterator[int]:
    """Yields the order in which samples of these sizes leave a shuffle buffer, as their places in entering it."""
    bits = np.random.PCG64(entropy)
    draws = itertools.chain.from_iterable(bits.random_raw(1024).tolist() for _ in itertools.count())
    held: list[tuple[int, int]] = []
    held_bytes = 0

    def release() -> int:
        nonlocal held_bytes
        slot = next(draws) * len(held) >> 64
        held[slot], held[-1] = held[-1], held[slot]
        place, size = held.pop()
        held_bytes -= size
        return place

    for place, size in enumerate(sizes):
        while held and (len(held) >= most_samples or held_bytes + size > most_bytes):
            yield release()
        held.append((place, size))
        held_bytes += size
    while held:
        yield release()
