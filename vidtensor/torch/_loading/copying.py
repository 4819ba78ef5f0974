"""Bringing a clip that has waited in a shuffle buffer into its batch."""

import numpy as np
import torch

from vidtensor.torch._batch import Batch


def copy_into(batch: Batch, position: int, video: torch.Tensor) -> torch.Tensor:
    """Returns the slot that now holds the clip. Nothing is copied if it was written there."""
    slot = batch.slot(position, tuple(video.shape), str(video.dtype).removeprefix("torch."))
    if slot is video:
        return slot
    if slot.is_cuda:
        slot.copy_(video)
    else:  # NumPy copies on this thread, where torch would wake its thread pool
        np.copyto(slot.view(torch.uint8).numpy(), video.view(torch.uint8).numpy())
    return slot
