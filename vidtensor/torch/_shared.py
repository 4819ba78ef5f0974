"""What a data set and its copies in worker processes tell each other, and which rank they are of."""

from typing import Any

import numpy as np
import torch

from vidtensor import _checks

_NUMBERS, _MESSAGE_SLOTS, _MESSAGE_BYTES = 3, 256, 1024


class Shared:
    """Shared memory: forked workers inherit it, and torch hands it to spawned ones. Any other pickle copies it.

    It holds the epoch and where in it to resume, a flag for each bad video, and the messages of some.
    """

    def __init__(self, video_count: int, memory: torch.Tensor | None = None) -> None:
        slots = min(video_count, _MESSAGE_SLOTS)
        edges = np.cumsum([8 * _NUMBERS, 8 * slots, _MESSAGE_BYTES * slots, video_count])
        self.memory = torch.zeros(int(edges[-1]), dtype=torch.uint8, device="cpu") if memory is None else memory
        self.memory.share_memory_()  # type: ignore[no-untyped-call]
        numbers, owners, messages, self._flags = np.split(self.memory.numpy(), edges[:-1])
        self._numbers, self._owners = numbers.view(np.int64), owners.view(np.int64)
        self._messages = messages.view(f"S{_MESSAGE_BYTES}")

    def start_at(self, epoch: int, batches_done: int = 0, batch_size: int = 1) -> None:
        self._numbers[:] = _checks.integer("epoch", epoch, 0), batches_done, batch_size

    @property
    def epoch(self) -> int:
        return int(self._numbers[0])

    @property
    def resumption(self) -> tuple[int, int]:
        """The batches that are done, and their size."""
        return int(self._numbers[1]), int(self._numbers[2])

    def note_bad(self, video_id: int, message: str) -> None:
        slot = video_id % _MESSAGE_SLOTS
        self._messages[slot], self._owners[slot] = message.encode(errors="replace")[:_MESSAGE_BYTES], video_id
        self._flags[video_id] = 1

    def bad(self) -> dict[int, str]:
        return {
            video_id: self._messages[video_id % _MESSAGE_SLOTS].decode(errors="replace")
            if self._owners[video_id % _MESSAGE_SLOTS] == video_id
            else "it could not be read"
            for video_id in np.flatnonzero(self._flags).tolist()
        }


def rank_and_world_size(rank: int | None, world_size: int | None, otherwise: Any = (0, 1)) -> tuple[int, int]:
    """What is not given is torch.distributed's."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        otherwise = torch.distributed.get_rank(), torch.distributed.get_world_size()
    if rank is None and world_size not in (None, otherwise[1], 1):
        raise ValueError(f"world_size={world_size} is not torch.distributed's, so it needs a rank")
    world_size = otherwise[1] if world_size is None else _checks.integer("world_size", world_size, 1)
    rank = otherwise[0] % world_size if rank is None else _checks.integer("rank", rank, 0)
    if rank >= world_size:
        raise ValueError(f"rank must be smaller than world_size={world_size}, not {rank}")
    return rank, world_size
