"""The stream that a loader's threads work on, so that their batches do not queue behind the model."""

from typing import Any

import torch

from vidtensor import _gpu
from vidtensor._result import torch_empty


class GpuSide:
    def __init__(self, device: str) -> None:
        self.number = _gpu.number_of(device)
        torch_empty(self.number, (0,), "uint8")  # what is amiss shows here, rather than in a thread
        self._stream = torch.cuda.Stream(self.number)  # type: ignore[no-untyped-call]

    def start_thread(self) -> None:
        torch.cuda.set_device(self.number)
        torch.cuda.set_stream(self._stream)

    def hand_over(self, items: list[Any]) -> None:
        """To the current stream of the calling thread."""
        current = torch.cuda.current_stream(self.number)
        current.wait_stream(self._stream)
        for leaf in torch.utils._pytree.tree_leaves([dict(item) if isinstance(item, dict) else item for item in items]):
            if isinstance(leaf, torch.Tensor) and leaf.device == current.device:
                leaf.record_stream(current)
