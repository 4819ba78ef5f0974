"""A drop-in for torchcodec's video and audio: change the import. docs/migrating.md lists the differences."""

try:
    import torch  # noqa: F401
except ImportError as error:
    raise ImportError("vidtensor.compat.torchcodec needs PyTorch: pip install torch") from error

import vidtensor as vt
from vidtensor.compat.torchcodec import decoders, encoders, samplers, transforms
from vidtensor.compat.torchcodec._frames import AudioSamples, Frame, FrameBatch

__version__ = "1.0.0"  # of the torchcodec that it follows
ffmpeg_major_version = int(vt.ffmpeg_version().lstrip("n").partition(".")[0]) if "." in vt.ffmpeg_version() else None

__all__ = ["AudioSamples", "Frame", "FrameBatch", "decoders", "encoders", "samplers", "transforms"]
