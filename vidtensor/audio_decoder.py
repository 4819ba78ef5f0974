"""The audio decoder: samples by time, on the clock of the file's video."""

import math
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import asdict, dataclass
from typing import Any, Literal, Self, SupportsFloat

from vidtensor._base import Source, checks, printable
from vidtensor._output import DEFAULT_SPEC, wrap_samples
from vidtensor._reading import Opening, new_samples, open_sound, sample_at
from vidtensor._sources import ResolvedSource, resolve
from vidtensor.audio import AudioSamples, checked_format, checked_stream_index
from vidtensor.errors import DecodeError, OpenError
from vidtensor.limits import Limits, timed

_NO_VIDEO = -2  # the core's name for a sound that shares no clock
_OWN_ATTRIBUTES = ("_arguments", "_limits", "_name", "_origin", "_sound", "_metadata", "_spec")


@dataclass(frozen=True)
class AudioMetadata:
    """An audio stream's own properties, whatever conversion was asked for. It comes from `AudioDecoder.metadata`.

    Attributes:
        stream_index: The stream's number among all the streams of the file.
        container: FFmpeg's name of the demuxer.
        codec: FFmpeg's name of the codec.
        sample_rate: The samples in a second, at the stream's start.
        num_channels: The channels, at the stream's start.
        sample_format: FFmpeg's name of the decoded format.
        bit_rate: Bits per second, or None if the header does not say.
        num_samples: The exact length of the whole stream at that rate, including any gaps.
        container_start_seconds: What was subtracted from the container's times to count from the start of the file.
        begin_stream_seconds: When the first sample is heard.
        end_stream_seconds: When the last sample ends.
        duration_seconds: The time between those two.
    """

    stream_index: int
    container: str
    codec: str
    sample_rate: int
    num_channels: int
    sample_format: str
    bit_rate: int | None
    num_samples: int
    container_start_seconds: float
    begin_stream_seconds: float
    end_stream_seconds: float
    duration_seconds: float


def _metadata_of(info: dict[str, Any]) -> AudioMetadata:
    begin, duration = info["begin_seconds"], info["samples"] / info["sample_rate"]
    same = (
        "stream_index",
        "container",
        "codec",
        "sample_rate",
        "num_channels",
        "sample_format",
        "container_start_seconds",
    )
    return AudioMetadata(
        **{name: info[name] for name in same},
        bit_rate=info["bit_rate"] or None,
        num_samples=info["samples"],
        begin_stream_seconds=begin,
        end_stream_seconds=begin + duration,
        duration_seconds=duration,
    )


class AudioDecoder:
    """Reads one audio stream. A range is that slice of the whole stream, in whatever order ranges are read.

    Times are those of the file's video, and a gap in the stream is silence. Threads may share a decoder, and it
    survives a fork and pickling.

    Args:
        source: A path, a URL, the bytes of a file, a seekable binary file object, or a `FileRange` of one of those.
        stream_index: The stream to read, counted over all streams. By default it is the best audio stream.
        sample_rate: The rate of the results. By default it is the stream's own, at its start.
        num_channels: Their channels, likewise. Mono is the mean of all channels.
        limits: Bounds on packets (`max_frames`), bytes and time.
        output: "numpy", "torch" or "dlpack". None of them makes a copy.
        storage_options: For a URL, what fsspec is given, such as credentials or `headers`.

    Raises:
        OpenError: The source is not a media file, or has no sound.
        DecodeError: None of its sound can be decoded.
        LimitError: The stream exceeds `limits`.
        OSError: The file or URL cannot be read, for example `FileNotFoundError`.
        TypeError: An argument is of the wrong kind.
        ValueError: An argument has an invalid value.
    """

    _keeps_power = False  # when it mixes channels, as other libraries' decoders do

    def __init__(
        self,
        source: Source,
        *,
        stream_index: int | None = None,
        sample_rate: int | None = None,
        num_channels: int | None = None,
        limits: Limits | None = None,
        output: Literal["numpy", "torch", "dlpack"] = "numpy",
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        wanted = {"sample_rate": sample_rate, "num_channels": num_channels}
        wanted = {name: None if value is None else checked_format(name, value) for name, value in wanted.items()}
        self._arguments: dict[str, Any] = {**wanted, "output": output, "storage_options": storage_options}
        opening = Opening.checked({"limits": limits, "storage_options": storage_options})
        self._spec, self._limits = DEFAULT_SPEC.overridden({"output": output}), opening.limits
        with timed(self._limits, source):
            resolved = resolve(source, storage_options)
            self._sound = open_sound(resolved, checked_stream_index(stream_index), self._limits)
            self._take_the_videos_clock(resolved, opening)
            self._metadata = _metadata_of(self._sound.info(0))
        self._name = printable(resolved.name)
        self._origin: Source | None = resolved.origin

    def _take_the_videos_clock(self, source: ResolvedSource, opening: Opening) -> None:
        """A video that cannot be opened has no times to agree with."""
        if (stream := self._sound.info(0)["clock_stream"]) != _NO_VIDEO:
            with suppress(OpenError, DecodeError), closing(opening._replace(stream_index=stream).open(source)) as video:
                self._sound.set_clock(video.timeline.core)

    @property
    def metadata(self) -> AudioMetadata:
        """The stream's properties, such as its rate, channels and length."""
        return self._metadata

    @property
    def stream_index(self) -> int:
        """The stream that is read, counted over all streams."""
        return self._metadata.stream_index

    def __repr__(self) -> str:
        own = self._metadata
        format = f"{own.num_channels}-channel {own.sample_rate} Hz {own.codec}"
        return f"AudioDecoder('{self._name}', {own.duration_seconds:g} s of {format})"

    def get_all_samples(self) -> AudioSamples:
        """Returns the whole stream.

        Raises:
            DecodeError: It is damaged.
            LimitError: It exceeds the decoder's `Limits`.
        """
        return self._read(-math.inf, math.inf)

    def get_samples_played_in_range(
        self, start_seconds: SupportsFloat = 0.0, stop_seconds: SupportsFloat | None = None
    ) -> AudioSamples:
        """Returns the samples of a span of time, as far as the stream has any. Ranges that meet share no sample.

        Args:
            start_seconds: Where it starts. If the sound begins later, the result's `pts_seconds` says when.
            stop_seconds: Where it stops; by default at the end of the stream.

        Raises:
            ValueError: The range is reversed.
            IndexError: It is not empty, but lies wholly outside the stream.
            DecodeError: It is damaged.
            LimitError: It exceeds the decoder's `Limits`.
        """
        start = checks.number("start_seconds", start_seconds)
        stop = math.inf if stop_seconds is None else checks.number("stop_seconds", stop_seconds, finite=False)
        if start > stop:
            raise ValueError(f"start_seconds ({start}) must not be after stop_seconds ({stop})")
        begin, end = self._metadata.begin_stream_seconds, self._metadata.end_stream_seconds
        if start < stop and (start >= end or stop <= begin):
            raise IndexError(
                f"{self._name}: no sound is played from {start} to {stop} s; its times are in [{begin}, {end})"
            )
        return self._read(start, stop)

    def _read(self, start: float, stop: float) -> AudioSamples:
        """If the core finds its index wrong, it makes another, in which the samples may have other numbers."""
        rate, channels = (
            self._arguments[name] or getattr(self._metadata, name) for name in ("sample_rate", "num_channels")
        )
        with timed(self._limits, self._name):
            while True:
                info = self._sound.info(rate)
                begin, total = info["begin_seconds"], info["samples"]
                first, end = (min(max(sample_at(seconds - begin, rate), 0), total) for seconds in (start, stop))
                data = new_samples((channels, end - first), self._limits, self._name)
                if self._sound.read(first, rate, data, self._keeps_power):
                    return AudioSamples(
                        wrap_samples(data, self._spec), begin + first / rate, (end - first) / rate, rate
                    )
                self._metadata = _metadata_of(self._sound.info(0))

    def close(self) -> None:
        """Lets go of the source. A file object is left open, as it is the caller's."""
        self._sound.close()
        self._origin = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        if self._origin is None:
            raise ValueError(f"{self._name}: the decoder is closed")
        return {
            "version": 1,
            "source": self._origin.tobytes() if isinstance(self._origin, memoryview) else self._origin,
            "arguments": self._arguments | {"stream_index": self.stream_index},
            "limits": asdict(self._limits),
            "attributes": {name: value for name, value in vars(self).items() if name not in _OWN_ATTRIBUTES},
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        checks.version("this audio decoder", state)
        AudioDecoder.__init__(self, state["source"], limits=Limits(**state["limits"]), **state["arguments"])
        vars(self).update(state["attributes"])
