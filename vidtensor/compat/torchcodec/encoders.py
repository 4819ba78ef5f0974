"""torchcodec's encoders over vidtensor's writer."""

import io
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self, TypedDict, Unpack

import torch
from torch import Tensor

from vidtensor import _writing

__all__ = ["AudioEncoder", "AudioStream", "Encoder", "VideoEncoder", "VideoStream"]

_Path = str | os.PathLike[str]
_MOST_CHANNELS = 8
_UNSET_CRF = -1
# torchcodec takes any level. This lets a downmix or a model's output through, but not 16-bit values left unscaled.
_PEAK = 16


class _VideoOptions(TypedDict, total=False):
    codec: str | None
    pixel_format: str | None
    crf: float | None
    preset: str | int | None
    extra_options: Mapping[str, Any] | None


class _AudioOptions(TypedDict, total=False):
    bit_rate: int | None
    num_channels: int | None
    sample_rate: int | None


@contextmanager
def _as_runtime_errors() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise RuntimeError(f"{error}: make sure it's a valid path") from error
    except (OSError, TypeError, ValueError) as error:
        raise RuntimeError(str(error)) from error


class _File:
    """What an encoder shares with its streams."""

    def __init__(self) -> None:
        self.writer: _writing.Encoder | None = None
        self.is_closed = False

    def opened_for(self, what: str) -> _writing.Encoder:
        if self.is_closed:
            raise RuntimeError(f"Cannot add {what} after close()")
        if self.writer is None:
            raise RuntimeError(f"Call open() before add{what.title()}()")
        return self.writer


class VideoStream:
    """Where frames go. It comes from `Encoder.add_video`."""

    def __init__(self, _file: _File, _number: int, _size: tuple[int, int]) -> None:
        self._file, self._number, self._size = _file, _number, _size

    def add_frames(self, frames: Tensor) -> None:
        """Encodes frames after those so far.

        Args:
            frames: uint8 RGB of (frames, 3, height, width), on any device.

        Raises:
            RuntimeError: They have another dtype or size, or the encoder is not open.
        """
        writer = self._file.opened_for("frames")
        if frames.dtype != torch.uint8:
            raise RuntimeError(f"frames must have uint8 dtype, not {frames.dtype}")
        if frames.shape[1:] != (3, *self._size):
            raise RuntimeError(
                f"frames must have the same dimensions, (N, 3, *{self._size}), not {tuple(frames.shape)}"
            )
        with _as_runtime_errors():
            writer.add(_writing.frames_of_array(frames, "NCHW"), self._number)


class AudioStream:
    """Where samples go. It comes from `Encoder.add_audio`."""

    def __init__(self, _file: _File, _number: int, _channels: int) -> None:
        self._file, self._number, self._channels = _file, _number, _channels

    def add_samples(self, samples: Tensor) -> None:
        """Encodes samples after those so far.

        Args:
            samples: float32 of (channels, samples), from -1 to 1.

        Raises:
            RuntimeError: They have another dtype, shape or range, or the encoder is not open.
        """
        writer = self._file.opened_for("samples")
        if samples.dtype != torch.float32:
            raise RuntimeError(f"samples must have float32 dtype, not {samples.dtype}")
        if samples.ndim != 2:
            raise RuntimeError(f"samples must have 2 dimensions, not {samples.ndim}")
        if len(samples) != self._channels:
            raise RuntimeError(f"Expected {self._channels} channels, got {len(samples)}")
        with _as_runtime_errors():
            writer.add_sound(_writing.sound_rows(samples), self._number)


class Encoder:
    """Add streams, open a file, feed the streams, and close it.

    If its `with` block raises, no file is written, unless `movflags` ask for fragments. Those are written in place.
    """

    def __init__(self) -> None:
        self._file = _File()
        self._videos: list[_writing.VideoSettings] = []
        self._sounds: list[_writing.SoundSettings] = []

    def _check_unopened(self) -> None:
        if self._file.is_closed:
            raise RuntimeError("Cannot open after close()")
        if self._file.writer is not None:
            raise RuntimeError("open() was already called")

    def add_video(
        self, *, height: int, width: int, frame_rate: float, device: object = None, **options: Unpack[_VideoOptions]
    ) -> VideoStream:
        """Adds a video stream.

        Args:
            height: The frames' height.
            width: Their width.
            frame_rate: The frames in a second.
            device: It is ignored, as the CPU encodes.
            **options: `codec`, `pixel_format` and `crf` are `VideoWriter`'s. `preset` and `extra_options` are options
                of FFmpeg's encoder or muxer. Those that the encoder lacks are ignored.

        Raises:
            RuntimeError: The encoder is open.
        """
        self._check_unopened()
        for name in options.keys() - _VideoOptions.__optional_keys__:
            raise TypeError(f"unexpected keyword argument {name!r}")
        preset = {} if options.get("preset") is None else {"preset": options["preset"]}
        crf = options.get("crf")
        video = _writing.VideoSettings(
            frame_rate,
            codec=options.get("codec"),
            pixel_format=options.get("pixel_format"),
            crf=None if isinstance(crf, int | float) and _UNSET_CRF <= crf < 0 else crf,
            options={**(options.get("extra_options") or {}), **preset},
            is_lenient=True,
            size=(height, width),
        )
        self._videos.append(video)
        return VideoStream(self._file, len(self._videos) - 1, (height, width))

    def add_audio(
        self,
        *,
        sample_rate: int,
        num_channels: int,
        bit_rate: int | None = None,
        out_num_channels: int | None = None,
        out_sample_rate: int | None = None,
    ) -> AudioStream:
        """Adds an audio stream. The file's format decides its codec.

        Args:
            sample_rate: The rate of the samples that will be given.
            num_channels: Their channels.
            bit_rate: The bits in a second, for a lossy codec.
            out_num_channels: The channels that are stored. By default they are those given.
            out_sample_rate: The rate that is stored. By default it is the one given, or the next that the codec has.

        Raises:
            RuntimeError: A number is out of range, or the encoder is open.
        """
        self._check_unopened()
        counts = {"sample_rate": sample_rate, "num_channels": num_channels}
        for name, value in (
            counts | {"out_sample_rate": out_sample_rate, "out_num_channels": out_num_channels}
        ).items():
            if value is not None and value <= 0:
                raise RuntimeError(f"{name} must be > 0, not {value}")
        if num_channels > _MOST_CHANNELS:
            raise RuntimeError(f"Trying to encode {num_channels} channels, but there can be at most {_MOST_CHANNELS}")
        self._sounds.append(
            _writing.SoundSettings(sample_rate, num_channels, _PEAK, out_sample_rate, out_num_channels, bit_rate)
        )
        return AudioStream(self._file, len(self._sounds) - 1, num_channels)

    def _open(self, dest: _writing.Writable, format: str | None) -> Self:
        self._check_unopened()
        if not self._videos and not self._sounds:
            raise RuntimeError("Call addVideoStream() or addAudioStream() before open()")
        for sound in self._sounds:
            if (sound.bit_rate or 0) < 0:
                raise RuntimeError(f"bit_rate={sound.bit_rate} must be >= 0")
        sounds = [sound._replace(bit_rate=sound.bit_rate or _writing.ENCODERS_BIT_RATE) for sound in self._sounds]
        # Fragments are asked for so that the file can be read while it grows, or after a crash.
        is_fragmented = any("frag_" in str((video.options or {}).get("movflags")) for video in self._videos)
        with _as_runtime_errors():
            destination = _writing.Destination.of(dest, streams=is_fragmented)
            self._file.writer = _writing.Encoder(destination, format, self._videos, sounds)
        return self

    def open_file(self, dest: _Path) -> Self:
        """Opens a path, which gets its name when the encoder closes.

        Args:
            dest: The path. Its suffix chooses the format.

        Raises:
            RuntimeError: It cannot be written, or a stream's options are invalid.
        """
        return self._open(dest, None)

    def open_file_like(self, dest: _writing.Writable, *, format: str) -> Self:
        """Opens a file object.

        Args:
            dest: It is open for binary writing.
            format: A suffix such as "mp4" or "wav".

        Raises:
            RuntimeError: It cannot be written, or the format or a stream's options are invalid.
        """
        return self._open(dest, format)

    def close(self) -> None:
        """Finishes the file. Closing again does nothing."""
        self.__exit__(None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        self._file.is_closed = True
        if self._file.writer is not None:
            with _as_runtime_errors():
                self._file.writer.__exit__(kind)


def _as_tensor(file: io.BytesIO) -> Tensor:
    return torch.frombuffer(file.getbuffer(), dtype=torch.uint8)


class VideoEncoder:
    """Encodes frames in one call. Its methods' options are those of `Encoder.add_video`.

    Args:
        frames: uint8 RGB of (frames, 3, height, width).
        frame_rate: The frames in a second.

    Raises:
        ValueError: The frames have another form, or the rate is not positive.
    """

    def __init__(self, frames: Tensor, *, frame_rate: float) -> None:
        if not isinstance(frames, Tensor):
            raise ValueError(f"Expected frames to be a Tensor, got {type(frames)}")
        if frames.ndim != 4:
            raise ValueError(f"Expected 4D frames, got {frames.shape = }")
        if frames.dtype != torch.uint8:
            raise ValueError(f"Expected uint8 frames, got {frames.dtype = }")
        if frame_rate <= 0:
            raise ValueError(f"{frame_rate = } must be > 0")
        self._frames, self._frame_rate = frames, frame_rate

    def _encode(self, dest: Any, format: str | None, options: _VideoOptions) -> None:
        encoder, (height, width) = Encoder(), self._frames.shape[2:]
        stream = encoder.add_video(height=height, width=width, frame_rate=self._frame_rate, **options)
        with encoder.open_file(dest) if format is None else encoder.open_file_like(dest, format=format):
            stream.add_frames(self._frames)

    def to_file(self, dest: _Path, **options: Unpack[_VideoOptions]) -> None:
        """Writes to the path `dest`, with `options`.

        Raises:
            RuntimeError: It cannot be written, or an option is invalid.
        """
        self._encode(dest, None, options)

    def to_file_like(self, file_like: _writing.Writable, format: str, **options: Unpack[_VideoOptions]) -> None:
        """Writes to `file_like` in a `format` such as "mp4", with `options`.

        Raises:
            RuntimeError: It cannot be written, or an option is invalid.
        """
        self._encode(file_like, format, options)

    def to_tensor(self, format: str, **options: Unpack[_VideoOptions]) -> Tensor:
        """Returns the bytes of a file in a `format` such as "mp4", with `options`.

        Raises:
            RuntimeError: An option is invalid.
        """
        self._encode(file := io.BytesIO(), format, options)
        return _as_tensor(file)


class AudioEncoder:
    """Encodes sound in one call. Its methods' options are the `bit_rate`, `num_channels` and `sample_rate` to store.

    Args:
        samples: float32 of (channels, samples) or (samples,), from -1 to 1.
        sample_rate: Their rate.

    Raises:
        ValueError: The samples have another form, or the rate is not positive.
    """

    def __init__(self, samples: Tensor, *, sample_rate: int) -> None:
        if not isinstance(samples, Tensor):
            raise ValueError(f"Expected samples to be a Tensor, got {type(samples)}")
        if samples.ndim not in (1, 2):
            raise ValueError(f"Expected 1D or 2D samples, got {samples.shape = }")
        if samples.dtype != torch.float32:
            raise ValueError(f"Expected float32 samples, got {samples.dtype = }")
        if sample_rate <= 0:
            raise ValueError(f"{sample_rate = } must be > 0")
        self._samples, self._sample_rate = samples[None] if samples.ndim == 1 else samples, sample_rate

    def _encode(
        self,
        dest: Any,
        format: str | None,
        *,
        bit_rate: int | None = None,
        num_channels: int | None = None,
        sample_rate: int | None = None,
    ) -> None:
        encoder, stored = (
            Encoder(),
            {"bit_rate": bit_rate, "out_num_channels": num_channels, "out_sample_rate": sample_rate},
        )
        stream = encoder.add_audio(sample_rate=self._sample_rate, num_channels=len(self._samples), **stored)
        with encoder.open_file(dest) if format is None else encoder.open_file_like(dest, format=format):
            stream.add_samples(self._samples)

    def to_file(self, dest: _Path, **options: Unpack[_AudioOptions]) -> None:
        """Writes to the path `dest`, with `options`.

        Raises:
            RuntimeError: It cannot be written, or an option is invalid.
        """
        self._encode(dest, None, **options)

    def to_file_like(self, file_like: _writing.Writable, format: str, **options: Unpack[_AudioOptions]) -> None:
        """Writes to `file_like` in a `format` such as "wav", with `options`.

        Raises:
            RuntimeError: It cannot be written, or an option is invalid.
        """
        self._encode(file_like, format, **options)

    def to_tensor(self, format: str, **options: Unpack[_AudioOptions]) -> Tensor:
        """Returns the bytes of a file in a `format` such as "wav", with `options`.

        Raises:
            RuntimeError: An option is invalid.
        """
        self._encode(file := io.BytesIO(), format, **options)
        return _as_tensor(file)
