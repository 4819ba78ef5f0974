"""A stream's properties, as torchcodec reports them."""

from dataclasses import dataclass, fields
from fractions import Fraction

import vidtensor as vt
from vidtensor.compat.torchcodec._frames import describe


@dataclass
class VideoStreamMetadata:
    duration_seconds_from_header: float | None
    begin_stream_seconds_from_header: float | None
    bit_rate: float | None
    codec: str | None
    time_base: Fraction | None
    stream_index: int
    media_type: str
    width: int
    height: int
    num_frames_from_header: int | None
    average_fps_from_header: float | None
    pixel_aspect_ratio: Fraction | None
    rotation: float | None
    color_primaries: str | None
    color_space: str | None
    color_transfer_characteristic: str | None
    pixel_format: str | None
    begin_stream_seconds_from_content: float | None
    end_stream_seconds_from_content: float | None
    num_frames_from_content: int | None
    duration_seconds: float
    begin_stream_seconds: float
    end_stream_seconds: float
    num_frames: int
    average_fps: float

    def __repr__(self) -> str:
        return describe(type(self).__name__, {field.name: getattr(self, field.name) for field in fields(self)})


def metadata_of(native: vt.VideoMetadata, is_approximate: bool) -> VideoStreamMetadata:
    """What the header leaves out, torchcodec finds by probing. Here the index and the first frame know it."""
    known = native.to_dict() | {"media_type": "video", "bit_rate": native.bit_rate or 0}
    facts = VideoStreamMetadata(**{field.name: known[field.name] for field in fields(VideoStreamMetadata)})
    if not native._has_aspect:
        facts.pixel_aspect_ratio = Fraction(0)
    if native.begin_stream_seconds_from_header is None:
        facts.begin_stream_seconds_from_header = native.begin_stream_seconds
    if native.duration_seconds_from_header is None and native.container.startswith("mpeg"):
        facts.duration_seconds_from_header = native.duration_seconds
    rate = facts.average_fps_from_header = native.average_fps_from_header or native.average_fps
    if is_approximate:
        facts.begin_stream_seconds_from_content = facts.end_stream_seconds_from_content = None
        facts.num_frames_from_content = None
        if abs(rate * native.duration_seconds - native.num_frames) < 0.5:
            facts.average_fps = rate
    return facts
