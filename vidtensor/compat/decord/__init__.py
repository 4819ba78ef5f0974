"""A drop-in for decord: `from vidtensor.compat import decord`. docs/migrating.md lists the differences."""

from vidtensor.compat.decord import bridge, logging, ndarray
from vidtensor.compat.decord import ndarray as nd
from vidtensor.compat.decord._errors import DECORDError, DECORDLimitReachedError
from vidtensor.compat.decord.audio_reader import AudioReader
from vidtensor.compat.decord.av_reader import AVReader
from vidtensor.compat.decord.ndarray import cpu, gpu
from vidtensor.compat.decord.video_loader import VideoLoader
from vidtensor.compat.decord.video_reader import VideoReader

__version__ = "0.6.0"  # of the decord that it follows

__all__ = [
    "AVReader",
    "AudioReader",
    "DECORDError",
    "DECORDLimitReachedError",
    "VideoLoader",
    "VideoReader",
    "bridge",
    "cpu",
    "gpu",
    "logging",
    "nd",
    "ndarray",
]
