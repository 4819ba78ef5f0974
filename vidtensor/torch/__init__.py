"""Datasets and a loader for PyTorch."""

try:
    import torch  # noqa: F401
except ImportError as error:
    raise ImportError("vidtensor.torch needs PyTorch: pip install torch") from error

from vidtensor.torch.dataset import ClipDataset
from vidtensor.torch.iterable import IterableClipDataset
from vidtensor.torch.loader import ClipLoader
from vidtensor.torch.stream import PlannedStream

__all__ = ["ClipDataset", "ClipLoader", "IterableClipDataset", "PlannedStream"]
