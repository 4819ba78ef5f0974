"""A video stream's properties, under torchcodec's names."""

import math
from fractions import Fraction
from typing import Any

from vidtensor import _core
from vidtensor.errors import DecodeError
from vidtensor.index import VideoIndex


def _known(value: float) -> float | None:
    return None if math.isnan(value) else value


class VideoMetadata:
    """Sizes are as shown, after cropping and rotation, and times count from the start of the file.

    What the header merely claims is named so, and is None when absent. Colour fields have FFmpeg's names, and are None
    when the stream leaves them unspecified. It is a plain value, which outlasts its decoder and keeps no file open.
    """

    # These take a decoded frame. To spare most users that, they wait for their first use or the decoder's end.
    pixel_format: str
    bit_depth: int
    color_space: str | None
    color_range: str | None
    color_primaries: str | None
    color_transfer_characteristic: str | None
    field_order: str
    pixel_aspect_ratio: Fraction

    def __init__(self, core: _core.Decoder, index: VideoIndex) -> None:
        info = core.info()
        self._core = core
        self.stream_index: int = info["stream_index"]
        self.container: str = info["container"]
        self.codec: str = info["codec"]
        self.width: int = info["width"]
        self.height: int = info["height"]
        self.rotation: float | None = float(info["rotation"]) if info["has_rotation"] else None
        self.mirrored = bool(info["mirrored"])
        self.num_frames = self.num_frames_from_content = len(index)
        self.container_start_seconds = index._core.container_start_seconds()
        self.begin_stream_seconds = self.begin_stream_seconds_from_content = index._begin
        self.end_stream_seconds = self.end_stream_seconds_from_content = index._end
        self.duration_seconds = index._end - index._begin
        self.average_fps = len(index) / self.duration_seconds
        self.time_base = Fraction(*info["time_base"])
        self.bit_rate: int | None = info["bit_rate"] or None
        self.num_frames_from_header: int | None = info["frames"] or None
        self.average_fps_from_header: float | None = info["fps"] or None
        self.begin_stream_seconds_from_header = _known(info["begin"] - self.container_start_seconds)
        self.duration_seconds_from_header = _known(info["duration"])

    def _fill_from_picture(self) -> None:
        if (core := vars(self).get("_core")) is None:  # another thread has done it
            return
        info = core.picture_info()
        info["color_transfer_characteristic"] = info.pop("color_transfer")
        info["pixel_aspect_ratio"] = Fraction(*info.pop("aspect"))
        vars(self).update({name: info[name] for name in VideoMetadata.__annotations__})
        vars(self).pop("_core", None)

    def _detach(self) -> None:
        """Lets go of the decoder. If no frame can be decoded, what it would have said is None."""
        try:
            self._fill_from_picture()
        except DecodeError:
            vars(self).update(dict.fromkeys(VideoMetadata.__annotations__))
        except Exception:  # a file object may raise anything, as once it is closed
            pass
        vars(self).pop("_core", None)

    def __getattr__(self, name: str) -> Any:
        if name not in VideoMetadata.__annotations__:
            raise AttributeError(f"'VideoMetadata' object has no attribute {name!r}")
        self._fill_from_picture()
        if name not in vars(self):
            raise ValueError(f"{name} is not known, as the video's source was gone before any frame was read")
        return vars(self)[name]

    def to_dict(self) -> dict[str, Any]:
        if "pixel_format" not in vars(self):
            self._fill_from_picture()
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def __getstate__(self) -> dict[str, Any]:
        return self.to_dict()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """The first pickles lack the start, as nothing was taken off their times."""
        vars(self).update({"container_start_seconds": 0.0} | state)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, VideoMetadata) and self.to_dict() == other.to_dict()

    def __repr__(self) -> str:
        try:
            fields = self.to_dict()
        except (ValueError, RuntimeError, OSError):  # nothing decodes
            fields = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        return "\n  ".join(["VideoMetadata:", *(f"{name}: {value}" for name, value in fields.items())])
