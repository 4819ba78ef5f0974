"""Pixels, samples and their times, as torchcodec hands them out."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from torch import Tensor


def describe(name: str, fields: dict[str, Any]) -> str:
    return f"{name}:\n" + "".join(f"  {field}: {value}\n" for field, value in fields.items())


def _describe_frames(frames: "Frame | FrameBatch | AudioSamples") -> str:
    times = {"pts_seconds": frames.pts_seconds, "duration_seconds": frames.duration_seconds}
    return describe(type(frames).__name__, {"data (shape)": frames.data.shape, **times})


@dataclass
class Frame:
    """One frame. It unpacks as its three fields.

    Args:
        data: The pixels, in three dimensions.
        pts_seconds: When it is shown, on the container's clock.
        duration_seconds: How long it is shown.

    Raises:
        ValueError: `data` does not have three dimensions.
    """

    data: Tensor
    pts_seconds: float
    duration_seconds: float

    def __post_init__(self) -> None:
        if self.data.ndim != 3:
            raise ValueError(f"data must be 3-dimensional, not of shape {tuple(self.data.shape)}")
        self.pts_seconds, self.duration_seconds = float(self.pts_seconds), float(self.duration_seconds)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.data, self.pts_seconds, self.duration_seconds))

    def __repr__(self) -> str:
        return _describe_frames(self)


@dataclass
class FrameBatch:
    """Frames, or clips of frames. Any part of it is a FrameBatch again, even one frame.

    Args:
        data: The pixels, in three dimensions or more.
        pts_seconds: When each frame is shown, on the container's clock.
        duration_seconds: How long each frame is shown.

    Raises:
        ValueError: The shapes of the times are not the leading dimensions of `data`.
    """

    data: Tensor
    pts_seconds: Tensor
    duration_seconds: Tensor

    def __post_init__(self) -> None:
        shapes = [tuple(part.shape) for part in (self.data, self.pts_seconds, self.duration_seconds)]
        if self.data.ndim < 3:
            raise ValueError(f"data must be at least 3-dimensional, not of shape {shapes[0]}")
        if shapes[1:] != [shapes[0][:-3]] * 2:
            raise ValueError(f"the leading dimensions of the inputs do not match: their shapes are {shapes}")

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, key: Any) -> "FrameBatch":
        return FrameBatch(self.data[key], self.pts_seconds[key], self.duration_seconds[key])

    def __iter__(self) -> Iterator["FrameBatch"]:
        return map(self.__getitem__, range(len(self.pts_seconds)))

    def __repr__(self) -> str:
        return _describe_frames(self)


@dataclass
class AudioSamples:
    """Sound. It unpacks as its four fields.

    Args:
        data: float32 of (channels, samples).
        pts_seconds: When it begins, on the container's clock.
        duration_seconds: How long it lasts.
        sample_rate: The samples in a second.

    Raises:
        ValueError: `data` does not have two dimensions.
    """

    data: Tensor
    pts_seconds: float
    duration_seconds: float
    sample_rate: int

    def __post_init__(self) -> None:
        if self.data.ndim != 2:
            raise ValueError(f"data must be 2-dimensional, not of shape {tuple(self.data.shape)}")
        self.pts_seconds, self.sample_rate = float(self.pts_seconds), int(self.sample_rate)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.data, self.pts_seconds, self.duration_seconds, self.sample_rate))

    def __repr__(self) -> str:
        return _describe_frames(self) + f"  sample_rate: {self.sample_rate}\n"
