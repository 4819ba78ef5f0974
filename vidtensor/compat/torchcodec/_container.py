"""What a file holds, as torchcodec reports it."""

from dataclasses import dataclass

from torch import Tensor

import vidtensor as vt
from vidtensor.compat.torchcodec._metadata import StreamMetadata
from vidtensor.compat.torchcodec._reader import native_source, opening_errors


@dataclass
class ContainerMetadata:
    """A file's header. It comes from `get_container_metadata`.

    Attributes:
        duration_seconds_from_header: How long the file lasts, or None if it does not say.
        bit_rate_from_header: It is always None here.
        best_video_stream_index: The first video stream that is marked as the default, or else the first, or None.
        best_audio_stream_index: The same for sound.
        streams: Every stream, in the file's order.
    """

    duration_seconds_from_header: float | None
    bit_rate_from_header: float | None
    best_video_stream_index: int | None
    best_audio_stream_index: int | None
    streams: list[StreamMetadata]


def _best(info: vt.MediaInfo, kind: str) -> int | None:
    streams = sorted((stream for stream in info.streams if stream.kind == kind), key=lambda it: not it.is_default)
    return streams[0].index if streams else None


def get_container_metadata(source: vt.Source | Tensor) -> ContainerMetadata:
    """Describes a file from its header alone.

    Args:
        source: A path, a URL, bytes, a uint8 tensor, or a seekable binary file object.

    Raises:
        RuntimeError: The source cannot be opened.
        TypeError: The source is of an unknown kind.
    """
    source = native_source(source)
    with opening_errors():
        info = vt.probe(source)
    streams = [
        StreamMetadata(it.duration_seconds, None, None, it.codec, None, it.index, it.kind.replace("cover_art", "video"))
        for it in info.streams
    ]
    return ContainerMetadata(info.duration_seconds, None, _best(info, "video"), _best(info, "audio"), streams)
