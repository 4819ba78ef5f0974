"""The CUDA stream that a loader's threads work on, so that their batches do not queue behind the model."""

from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from vidtensor._memory import gpu
from vidtensor._output import torch_empty


class SideStream:
    def __init__(self, device: str) -> None:
        self.number = gpu.number_of(device)
        torch_empty(self.number, (0,), "uint8")  # if CUDA is out of reach, that shows here and not in a thread
        self._stream = torch.cuda.Stream(self.number)  # type: ignore[no-untyped-call]

    def start_thread(self) -> None:
        torch.cuda.set_device(self.number)
        torch.cuda.set_stream(self._stream)

    def hand_over(self, items: list[Any]) -> None:
        """Makes the items safe to use on the calling thread's current stream."""
        current = torch.cuda.current_stream(self.number)
        current.wait_stream(self._stream)
        for leaf in tree_leaves([dict(item) if isinstance(item, dict) else item for item in items]):
            if isinstance(leaf, torch.Tensor) and leaf.device == current.device:
                leaf.record_stream(current)
