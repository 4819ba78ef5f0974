"""Asking for the sound of a clip, and the samples that an `AudioDecoder` gives."""

import base64
import io
import wave
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from vidtensor import _core
from vidtensor._base import Pixels, checks
from vidtensor.tensor import Tensor

_MOST = {"sample_rate": 768_000, "num_channels": 64}
_LARGEST_STREAM_INDEX = 2**31 - 1
_PLAYER_SECONDS, _PLAYER_CHANNELS = 120, 2  # a notebook holds the samples as text


def checked_format(name: str, value: object) -> int:
    """Checks `sample_rate` or `num_channels`."""
    if (number := checks.integer(name, value, 1)) > _MOST[name]:
        raise ValueError(f"{name} must be at most {_MOST[name]}, not {number}")
    return number


def checked_stream_index(value: object) -> int | None:
    return None if value is None else min(checks.integer("stream_index", value, 0), _LARGEST_STREAM_INDEX)


@dataclass(frozen=True)
class Audio:
    """Pass it as `audio=` to get the sound of each clip, from the time of its first frame on.

    Args:
        sample_rate: The samples in a second.
        num_channels: The channels. Mono is the mean of all channels.
        seconds: How long the sound lasts. By default it lasts to the end of the clip's last frame.
        stream_index: The stream to read, counted over all streams. By default it is the best audio stream.
        if_missing: What a file without sound gives: "raise" for an `OpenError`, or "silence".

    Raises:
        TypeError: An argument is of the wrong kind.
        ValueError: A number is out of range, or `if_missing` is unknown.
    """

    sample_rate: int = 16000
    num_channels: int = 1
    seconds: float | None = None
    stream_index: int | None = None
    if_missing: Literal["raise", "silence"] = "raise"

    def __post_init__(self) -> None:
        vars(self).update({name: checked_format(name, getattr(self, name)) for name in _MOST})
        vars(self)["seconds"] = None if self.seconds is None else checks.positive("seconds", self.seconds)
        vars(self)["stream_index"] = checked_stream_index(self.stream_index)
        checks.choice("if_missing", self.if_missing, ("raise", "silence"))


@dataclass(eq=False, repr=False)
class AudioSamples:
    """Samples, with when they are heard. DLPack consumers take it directly, and a notebook shows it as a player.

    Attributes:
        data: float32 of shape (channels, samples), as a NumPy array, a torch tensor or a `Tensor`. Full scale is 1,
            which a lossy codec may overshoot.
        pts_seconds: The time of the first sample, on the clock of the file's video.
        duration_seconds: The number of samples divided by their rate.
        sample_rate: The samples in a second.
    """

    data: Pixels
    pts_seconds: float
    duration_seconds: float
    sample_rate: int

    def __dlpack__(self, **options: Any) -> Any:
        return (Tensor(self.data, "float32") if _core.owns(self.data) else self.data).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        device: tuple[int, int] = self.data.__dlpack_device__()
        return device

    def __repr__(self) -> str:
        times = f"pts_seconds={self.pts_seconds:g}, duration_seconds={self.duration_seconds:g}"
        return f"AudioSamples(data=float32{list(self.data.shape)}, {times}, sample_rate={self.sample_rate})"

    def _repr_html_(self) -> str:
        samples = np.asarray(self.data)[:, : _PLAYER_SECONDS * self.sample_rate]
        samples = samples.mean(0, keepdims=True) if len(samples) > _PLAYER_CHANNELS else samples
        with wave.open(file := io.BytesIO(), "wb") as writer:
            writer.setparams((len(samples), 2, self.sample_rate, 0, "NONE", ""))
            writer.writeframes(np.rint(samples.T.clip(-1, 1) * np.iinfo(np.int16).max).astype(np.int16).tobytes())
        source = f"data:audio/wav;base64,{base64.b64encode(file.getvalue()).decode()}"
        cut = f"<br>The first {_PLAYER_SECONDS} s are played." * (self.duration_seconds > _PLAYER_SECONDS)
        return f'<audio controls src="{source}"></audio><br><code>{self!r}</code>{cut}'
