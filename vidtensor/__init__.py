"""Video in, model-ready tensor out: the right frames, for the least decoding, written once."""

from vidtensor import cuda, samplers
from vidtensor._base import Source
from vidtensor._core import ffmpeg_version, simd_level
from vidtensor._output import OutputOptions
from vidtensor._reading import DecoderOptions
from vidtensor.audio import Audio, AudioSamples
from vidtensor.audio_decoder import AudioDecoder, AudioMetadata
from vidtensor.conversion import convert, to_tensor
from vidtensor.decoder import DecoderBackend, DecoderStats, VideoDecoder
from vidtensor.description import MediaDesc
from vidtensor.errors import DecodeError, LimitError, OpenError, VidtensorError
from vidtensor.file_range import FileRange
from vidtensor.frames import Frame, FrameBatch
from vidtensor.index import VideoIndex
from vidtensor.limits import Limits
from vidtensor.live import LiveDecoder, LiveStats
from vidtensor.metadata import VideoMetadata
from vidtensor.presets import options_from_processor
from vidtensor.probing import MediaInfo, StreamInfo, probe
from vidtensor.raw import RawFrame
from vidtensor.tensor import Tensor
from vidtensor.transforms import (
    CenterCrop,
    ColorJitter,
    Crop,
    HorizontalFlip,
    Letterbox,
    Normalize,
    RandomCrop,
    RandomGrayscale,
    RandomHorizontalFlip,
    RandomResizedCrop,
    Rescale,
    Resize,
    ResizeToArea,
    ResizeToCover,
    Rotate,
    SquarePixels,
    ThreeCrop,
    Transform,
    VerticalFlip,
)
from vidtensor.writer import VideoWriter, WriterOptions, write_video

__version__ = "0.1.0"

__all__ = [
    "Audio",
    "AudioDecoder",
    "AudioMetadata",
    "AudioSamples",
    "CenterCrop",
    "ColorJitter",
    "Crop",
    "DecodeError",
    "DecoderBackend",
    "DecoderOptions",
    "DecoderStats",
    "FileRange",
    "Frame",
    "FrameBatch",
    "HorizontalFlip",
    "Letterbox",
    "LimitError",
    "Limits",
    "LiveDecoder",
    "LiveStats",
    "MediaDesc",
    "MediaInfo",
    "Normalize",
    "OpenError",
    "OutputOptions",
    "RandomCrop",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RawFrame",
    "Rescale",
    "Resize",
    "ResizeToArea",
    "ResizeToCover",
    "Rotate",
    "Source",
    "SquarePixels",
    "StreamInfo",
    "Tensor",
    "ThreeCrop",
    "Transform",
    "VerticalFlip",
    "VideoDecoder",
    "VideoIndex",
    "VideoMetadata",
    "VideoWriter",
    "VidtensorError",
    "WriterOptions",
    "convert",
    "cuda",
    "ffmpeg_version",
    "options_from_processor",
    "probe",
    "samplers",
    "simd_level",
    "to_tensor",
    "write_video",
]
