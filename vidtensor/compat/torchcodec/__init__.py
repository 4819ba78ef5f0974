"""A drop-in for torchcodec's video decoding: change the import. docs/migrating.md lists the differences."""

from vidtensor.compat.torchcodec import decoders, samplers, transforms
from vidtensor.compat.torchcodec._frames import Frame, FrameBatch

__all__ = ["Frame", "FrameBatch", "decoders", "samplers", "transforms"]
