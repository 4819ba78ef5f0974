"""What a file holds, from its header alone."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from vidtensor import _core
from vidtensor._base import Source, printable
from vidtensor._reading import Opening
from vidtensor._sources import resolve
from vidtensor.limits import Limits, timed


@dataclass(frozen=True, kw_only=True)
class StreamInfo:
    """One stream, as its file describes it. A field is None if the file does not say, or it does not apply.

    Attributes:
        index: The stream's number among all the streams of the file, as `stream_index` takes it.
        kind: "video", "audio", "subtitle", "cover_art", "attachment" or "data".
        codec: FFmpeg's name of the codec.
        is_default: Whether the file marks it as the one to play.
        language: Its language, such as "eng".
        duration_seconds: How long it lasts.
        width: The width as stored, before any crop or rotation.
        height: The height as stored.
        num_frames: The number of frames that the header claims. `len(decoder)` is exact.
        average_fps: The frame rate that the header claims.
        sample_rate: The samples of sound in each second.
        num_channels: The channels of sound.
    """

    index: int
    kind: Literal["video", "audio", "subtitle", "cover_art", "attachment", "data"]
    codec: str | None
    is_default: bool
    language: str | None
    duration_seconds: float | None
    width: int | None
    height: int | None
    num_frames: int | None
    average_fps: float | None
    sample_rate: int | None
    num_channels: int | None


@dataclass(frozen=True, kw_only=True)
class MediaInfo:
    """A container and all its streams, as `probe` gives them.

    Attributes:
        container: FFmpeg's name of the demuxer.
        duration_seconds: How long the file lasts, or None if it does not say.
        streams: Every stream, in the file's order.
    """

    container: str
    duration_seconds: float | None
    streams: tuple[StreamInfo, ...]

    @property
    def has_video(self) -> bool:
        """Whether it has a video stream. Cover art is not one."""
        return any(stream.kind == "video" for stream in self.streams)

    @property
    def has_audio(self) -> bool:
        """Whether it has an audio stream."""
        return any(stream.kind == "audio" for stream in self.streams)


def _known(value: Any) -> Any:
    """The core gives NaN, 0 or nothing for what is unknown."""
    return None if not value or (isinstance(value, float) and math.isnan(value)) else value


def _stream(index: int, facts: dict[str, Any]) -> StreamInfo:
    language, is_default = printable(facts.pop("language").decode(errors="replace")), bool(facts.pop("is_default"))
    known = {name: _known(value) for name, value in facts.items()}
    return StreamInfo(index=index, is_default=is_default, language=language or None, **known)


def probe(
    source: Source, *, limits: Limits | None = None, storage_options: Mapping[str, Any] | None = None
) -> MediaInfo:
    """Describes a file and all its streams, without indexing it or decoding a picture. It need not hold video.

    Args:
        source: A path, a URL, the bytes of a file, a seekable binary file object, or a `FileRange` of one of those.
        limits: `max_seconds` bounds the time, and `max_frames` the tables that are read. A picture of any size is
            described, as none is decoded.
        storage_options: For a URL, what fsspec is given, such as credentials or `headers`.

    Raises:
        OpenError: The source is not a media file.
        LimitError: Reading its header exceeds `limits`.
        OSError: The file or URL cannot be read, for example `FileNotFoundError`.
        TypeError: An argument is of the wrong kind.
    """
    limits = Opening.checked({"limits": limits, "storage_options": storage_options}).limits
    with timed(limits, source):
        file, bounds = resolve(source, storage_options), (limits.max_frames, limits.max_seconds or 0)
        container, duration, streams = _core.probe(file.content, file.offset, file.size, file.name, *bounds)
    described = tuple(_stream(index, facts) for index, facts in enumerate(streams))
    return MediaInfo(container=container, duration_seconds=_known(duration), streams=described)
