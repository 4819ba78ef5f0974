"""A stream's properties, as torchcodec reports them."""

import math
from dataclasses import dataclass, fields
from fractions import Fraction
from functools import partial
from typing import Any

import vidtensor as vt
from vidtensor.compat.torchcodec._frames import describe
from vidtensor.decoder import reader_of
from vidtensor.metadata import PICTURE_FIELDS

_OF_A_PICTURE = set(PICTURE_FIELDS) - {"bit_depth", "color_range", "field_order"}  # which torchcodec lacks


@dataclass
class StreamMetadata:
    """What every kind of stream has. A field is None if the file does not say."""

    duration_seconds_from_header: float | None
    begin_stream_seconds_from_header: float | None
    bit_rate: float | None
    codec: str | None
    time_base: Fraction | None
    stream_index: int
    media_type: str


@dataclass
class VideoStreamMetadata(StreamMetadata):
    """A stream's properties, with torchcodec's fields and on the container's clock. It comes from `decoder.metadata`.

    Aspect, colour and pixel format need a decoded frame, so for a path or bytes they are read on first use.
    """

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
        if name not in _OF_A_PICTURE:
            raise AttributeError(f"'VideoStreamMetadata' object has no attribute {name!r}")
        if (reopen := vars(self).get("_reopen")) is not None:
            try:
                found = _picture_facts(reopen())
            except (OSError, vt.VidtensorError):  # the file is gone
                found = dict.fromkeys(_OF_A_PICTURE)
            vars(self).update(found | vars(self))
            vars(self).pop("_reopen", None)
        return vars(self)[name]

    def _fields(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __getstate__(self) -> dict[str, Any]:
        return self._fields() | {name: value for name, value in vars(self).items() if name != "_reopen"}

    def __repr__(self) -> str:
        return describe(type(self).__name__, self._fields())


def _picture_facts(decoder: vt.VideoDecoder) -> dict[str, Any]:
    facts = {name: getattr(decoder.metadata, name) for name in _OF_A_PICTURE}
    if not reader_of(decoder).core.picture_info()["has_aspect"]:
        facts["pixel_aspect_ratio"] = Fraction(0)
    return facts


def metadata_of(decoder: vt.VideoDecoder, is_approximate: bool) -> VideoStreamMetadata:
    """It keeps no file open. What the header leaves out, torchcodec finds by probing, and here the index knows."""
    native, facts = decoder.metadata, VideoStreamMetadata.__new__(VideoStreamMetadata)
    names = [field.name for field in fields(facts) if field.name not in (*_OF_A_PICTURE, "media_type")]
    vars(facts).update({name: getattr(native, name) for name in names})
    reader = reader_of(decoder)
    times, end = reader.timeline.core.container_times()
    begin, stated_begin = float(times[0]), reader.core.info()["begin"]
    facts.begin_stream_seconds = facts.begin_stream_seconds_from_content = begin
    facts.begin_stream_seconds_from_header = begin if math.isnan(stated_begin) else stated_begin
    facts.end_stream_seconds = facts.end_stream_seconds_from_content = end
    facts.duration_seconds, facts.average_fps = end - begin, len(times) / (end - begin)
    facts.media_type, facts.bit_rate = "video", native.bit_rate or 0
    if reader.is_local and reader.origin is not None:
        reopen = partial(vt.VideoDecoder, reader.origin, stream_index=native.stream_index, index=decoder.index)
        vars(facts)["_reopen"] = reopen
    else:
        vars(facts).update(_picture_facts(decoder))
    if native.duration_seconds_from_header is None and native.container.startswith("mpeg"):
        facts.duration_seconds_from_header = facts.duration_seconds
    rate = facts.average_fps_from_header = native.average_fps_from_header or facts.average_fps
    if is_approximate:
        facts.begin_stream_seconds_from_content = facts.end_stream_seconds_from_content = None
        facts.num_frames_from_content = None
        if abs(rate * facts.duration_seconds - facts.num_frames) < 0.5:
            facts.average_fps = rate
    return facts
