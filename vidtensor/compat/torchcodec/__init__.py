"""A drop-in for torchcodec's video decoding: change the import. docs/migrating.md lists the differences."""

try:
    import torch  # noqa: F401
except ImportError as error:
    raise ImportError("vidtensor.compat.torchcodec needs PyTorch: pip install torch") from error

from vidtensor.compat.torchcodec import decoders, samplers, transforms
from vidtensor.compat.torchcodec._frames import Frame, FrameBatch

__version__ = "1.0.0"  # of the torchcodec that it follows

__all__ = ["Frame", "FrameBatch", "decoders", "samplers", "transforms"]
