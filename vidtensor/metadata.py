"""A video stream's properties, under torchcodec's names."""

import math
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from vidtensor import _core
from vidtensor._reading import VideoReader
from vidtensor.errors import DecodeError

_COLOR_FIELDS = ("color_space", "color_range", "color_primaries", "color_transfer_characteristic")
PICTURE_FIELDS = ("pixel_format", "bit_depth", *_COLOR_FIELDS, "field_order", "pixel_aspect_ratio")


class FirstPicture:
    """The fields that only a decoded frame reveals. They are read on first use, or when the decoder ends."""

    def __init__(self, core: _core.Decoder | None) -> None:
        self._core, self._fields = core, dict[str, Any]()

    def fields(self) -> dict[str, Any]:
        """They are empty if the source was gone before they could be read."""
        if (core := self._core) is not None:
            info: Any = core.picture_info()
            info["pixel_aspect_ratio"] = Fraction(*info["aspect"])
            self._fields, self._core = {name: info[name] for name in PICTURE_FIELDS}, None
        return self._fields

    def detach(self) -> None:
        """Lets go of the decoder. If no frame can be decoded, every field is None."""
        try:
            self.fields()
        except DecodeError:
            self._fields = dict.fromkeys(PICTURE_FIELDS)
        except Exception:  # a file object may raise anything, for example once it is closed
            pass
        self._core = None


class VideoMetadata:
    """A video stream's properties, under torchcodec's names. It comes from `decoder.metadata`.

    It is a plain value, which outlasts its decoder and keeps no file open. Sizes are as shown, after cropping and
    rotation, and times count from the start of the file. The fields from `pixel_format` on need a decoded frame: if
    none has been read, one is decoded when they are first used, or when the decoder ends.

    Attributes:
        stream_index: The stream's number among all the streams of the file.
        container: FFmpeg's name of the demuxer.
        codec: FFmpeg's name of the codec.
        width: The width as shown.
        height: The height as shown.
        rotation: The degrees, counter-clockwise, by which frames are rotated to be shown; None if none is stated.
        mirrored: Whether frames are mirrored to be shown.
        num_frames: The exact number of frames, as is `num_frames_from_content`.
        container_start_seconds: What was subtracted from the container's times to count from the start of the file.
        begin_stream_seconds: When the first frame is shown, as is `begin_stream_seconds_from_content`.
        end_stream_seconds: When the last frame ends, as is `end_stream_seconds_from_content`.
        duration_seconds: The time between those two.
        average_fps: The number of frames divided by the duration.
        time_base: The length of the container's tick, in seconds.
        bit_rate: Bits per second, or None if the header does not say.
        num_frames_from_header: What the header claims, or None; likewise `average_fps_from_header`,
            `begin_stream_seconds_from_header` and `duration_seconds_from_header`.
        pixel_format: FFmpeg's name of the decoded format.
        bit_depth: The bits in each component.
        color_space: FFmpeg's name of the matrix, or None if the stream leaves it unspecified; likewise `color_range`,
            `color_primaries` and `color_transfer_characteristic`.
        field_order: "progressive", or which field comes first.
        pixel_aspect_ratio: The width of a pixel divided by its height, as shown.
    """

    pixel_format: str
    bit_depth: int
    color_space: str | None
    color_range: str | None
    color_primaries: str | None
    color_transfer_characteristic: str | None
    field_order: str
    pixel_aspect_ratio: Fraction

    def __init__(self, _reader: VideoReader, _picture: FirstPicture, /) -> None:
        info, timeline, self._picture = _reader.core.info(), _reader.timeline, _picture
        self.stream_index: int = info["stream_index"]
        self.container: str = info["container"]
        self.codec: str = info["codec"]
        self.width: int = info["width"]
        self.height: int = info["height"]
        self.rotation: float | None = float(info["rotation"]) if info["has_rotation"] else None
        self.mirrored = bool(info["mirrored"])
        self.num_frames = self.num_frames_from_content = len(timeline)
        self.container_start_seconds = timeline.core.container_start_seconds()
        self.begin_stream_seconds = self.begin_stream_seconds_from_content = timeline.begin
        self.end_stream_seconds = self.end_stream_seconds_from_content = timeline.end
        self.duration_seconds = timeline.end - timeline.begin
        self.average_fps = len(timeline) / self.duration_seconds
        self.time_base = Fraction(*info["time_base"])
        self.bit_rate: int | None = info["bit_rate"] or None
        self.num_frames_from_header: int | None = info["frames"] or None
        self.average_fps_from_header: float | None = info["fps"] or None
        begin: float = info["begin"] - self.container_start_seconds
        self.begin_stream_seconds_from_header = None if math.isnan(begin) else begin
        self.duration_seconds_from_header: float | None = None if math.isnan(info["duration"]) else info["duration"]

    if not TYPE_CHECKING:  # or mypy would accept any misspelt field

        def __getattr__(self, name: str) -> object:
            if name not in PICTURE_FIELDS:
                raise AttributeError(f"'VideoMetadata' object has no attribute {name!r}")
            if name not in (fields := self.to_dict()):
                raise ValueError(f"{name} is not known, as the video's source was gone before any frame was read")
            return fields[name]

    def _stated(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def to_dict(self) -> dict[str, Any]:
        """Returns every field by name. If no frame has been read yet, this decodes one.

        Raises:
            DecodeError: No frame can be decoded.
        """
        vars(self).update(self._picture.fields() | vars(self))
        return self._stated()

    def __getstate__(self) -> dict[str, Any]:
        return self.to_dict()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Pickles of format 1 lack the container's start, because nothing was subtracted from their times."""
        vars(self).update({"container_start_seconds": 0.0} | state, _picture=FirstPicture(None))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, VideoMetadata) and self.to_dict() == other.to_dict()

    def __repr__(self) -> str:
        try:
            fields = self.to_dict()
        except (ValueError, RuntimeError, OSError):  # nothing decodes
            fields = self._stated()
        return "\n  ".join(["VideoMetadata:", *(f"{name}: {value}" for name, value in fields.items())])
