"""A stream's properties and its frames' times, where torchcodec reports them otherwise than vidtensor."""

from dataclasses import dataclass, fields
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

import vidtensor as vt
from vidtensor.compat.torchcodec._frames import describe

_FROM_A_PICTURE = (
    "pixel_aspect_ratio",
    "color_primaries",
    "color_space",
    "color_transfer_characteristic",
    "pixel_format",
)


@dataclass
class VideoStreamMetadata:
    """The fields from `pixel_aspect_ratio` to `pixel_format`, but for `rotation`, are filled on first use."""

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

    def __getattr__(self, name: str) -> Any:
        if name not in _FROM_A_PICTURE or "_native" not in vars(self):
            raise AttributeError(f"'VideoStreamMetadata' object has no attribute {name!r}")
        native = vars(self)["_native"]
        is_unknown = name == "pixel_aspect_ratio" and not native._core.picture_info()["has_aspect"]
        return vars(self).setdefault(name, Fraction(0) if is_unknown else getattr(native, name))

    def _fields(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __getstate__(self) -> dict[str, Any]:
        return self._fields() | {name: value for name, value in vars(self).items() if name != "_native"}

    def __repr__(self) -> str:
        return describe(type(self).__name__, self._fields())


def metadata_of(native: vt.VideoMetadata, is_approximate: bool) -> VideoStreamMetadata:
    """What the header leaves out, torchcodec finds by probing, and here the index knows."""
    names = {field.name for field in fields(VideoStreamMetadata)} - {*_FROM_A_PICTURE, "media_type"}
    facts = {name: getattr(native, name) for name in names}
    facts |= {"media_type": "video", "bit_rate": native.bit_rate or 0, "_native": native}
    if native.begin_stream_seconds_from_header is None:
        facts["begin_stream_seconds_from_header"] = native.begin_stream_seconds
    if native.duration_seconds_from_header is None and native.container.startswith("mpeg"):
        facts["duration_seconds_from_header"] = native.duration_seconds
    rate = facts["average_fps_from_header"] = native.average_fps_from_header or native.average_fps
    if is_approximate:
        facts |= dict.fromkeys(name for name in names if name.endswith("_from_content"))
        if abs(rate * native.duration_seconds - native.num_frames) < 0.5:
            facts["average_fps"] = rate
    metadata = VideoStreamMetadata.__new__(VideoStreamMetadata)
    vars(metadata).update(facts)
    return metadata


def durations_and_ends(decoder: vt.VideoDecoder) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """torchcodec gives each packet's own duration. Only MP4 stores those; elsewhere they are all alike."""
    index, base = decoder.index, decoder.metadata.time_base
    if decoder.metadata.container.startswith("mov"):
        return index.duration_seconds, np.append(index.pts_seconds[1:], index._end)
    duration = index.duration_seconds[-1]
    ticks = np.rint((index.pts_seconds + duration) * base.denominator / base.numerator)
    return np.broadcast_to(duration, len(index)), ticks * base.numerator / base.denominator
