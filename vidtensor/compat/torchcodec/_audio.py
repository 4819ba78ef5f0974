"""torchcodec's audio decoders over vidtensor's."""

import math
from dataclasses import asdict, dataclass
from fractions import Fraction

from torch import Tensor

import vidtensor as vt
from vidtensor.compat._presenting import PowerKeepingAudioDecoder
from vidtensor.compat.torchcodec._frames import AudioSamples, describe
from vidtensor.compat.torchcodec._metadata import StreamMetadata
from vidtensor.compat.torchcodec._reader import native_source, opening_errors


@dataclass
class AudioStreamMetadata(StreamMetadata):
    """An audio stream's own properties, with torchcodec's fields and on the container's clock."""

    sample_rate: int
    num_channels: int
    sample_format: str
    duration_seconds: float
    begin_stream_seconds: float

    def __repr__(self) -> str:
        return describe(type(self).__name__, asdict(self))


def _metadata_of(own: vt.AudioMetadata) -> AudioStreamMetadata:
    """Where torchcodec gives the header's claims, this gives what the stream really has."""
    begin = own.begin_stream_seconds + own.container_start_seconds
    return AudioStreamMetadata(
        duration_seconds_from_header=own.duration_seconds,
        begin_stream_seconds_from_header=begin,
        bit_rate=own.bit_rate or 0,
        codec=own.codec,
        time_base=Fraction(1, own.sample_rate),
        stream_index=own.stream_index,
        media_type="audio",
        sample_rate=own.sample_rate,
        num_channels=own.num_channels,
        sample_format=own.sample_format,
        duration_seconds=own.duration_seconds,
        begin_stream_seconds=begin,
    )


class AudioDecoder:
    """torchcodec's audio decoder, with its arguments, results and exceptions.

    Args:
        source: A path, a URL, bytes, a uint8 tensor, or a seekable binary file object.
        stream_index: The stream to read, counted over all streams. By default it is the best audio stream.
        sample_rate: The rate of the results. By default it is the stream's own.
        num_channels: Their channels, likewise. As in torchcodec, mono is 0.707 times the sum of left and right.

    Attributes:
        metadata: The stream's properties.
        stream_index: The stream that is read.

    Raises:
        RuntimeError: The source cannot be opened, or the rate or the channels are not positive.
        ValueError: The file has no such audio stream.
        TypeError: The source is of an unknown kind.
    """

    def __init__(
        self,
        source: vt.Source | Tensor,
        *,
        stream_index: int | None = None,
        sample_rate: int | None = None,
        num_channels: int | None = None,
    ) -> None:
        for name, value in {"sample_rate": sample_rate, "num_channels": num_channels}.items():
            if value is not None and value <= 0:
                raise RuntimeError(f"{name} must be > 0, not {value}")
        source = native_source(source)
        with opening_errors():
            self._decoder = PowerKeepingAudioDecoder(
                source, stream_index=stream_index, sample_rate=sample_rate, num_channels=num_channels, output="torch"
            )
        self.stream_index, self.metadata = self._decoder.stream_index, _metadata_of(self._decoder.metadata)

    def get_all_samples(self) -> AudioSamples:
        """Returns the stream from time 0 on.

        Raises:
            RuntimeError: It is damaged.
        """
        return self.get_samples_played_in_range()

    def get_samples_played_in_range(
        self, start_seconds: float = 0.0, stop_seconds: float | None = None
    ) -> AudioSamples:
        """Returns the samples in [start, stop), as far as the stream has any.

        Args:
            start_seconds: Where the range begins, on the container's clock.
            stop_seconds: Where it ends; by default at the end of the stream.

        Raises:
            ValueError: The range is reversed.
            RuntimeError: It lies wholly outside the stream, or is damaged.
        """
        stop, origin = (
            math.inf if stop_seconds is None else stop_seconds,
            self._decoder.metadata.container_start_seconds,
        )
        if not start_seconds <= stop:
            raise ValueError(f"Invalid start seconds: {start_seconds}; it must not be after the stop, {stop_seconds}")
        try:
            samples = self._decoder.get_samples_played_in_range(start_seconds - origin, stop - origin)
        except IndexError as error:
            raise RuntimeError(f"No audio frames were decoded: {error}") from None
        except vt.DecodeError as error:
            cause = "Couldn't initialize SwrContext" if "way to mix" in str(error) else "Invalid data found"
            raise RuntimeError(f"{cause}: {error}") from error
        except (OSError, ValueError) as error:  # a file object's
            raise RuntimeError(f"Could not read the sound: {error}") from error
        begin = self._decoder.metadata.begin_stream_seconds + origin
        return AudioSamples(samples.data, max(start_seconds, begin), samples.duration_seconds, samples.sample_rate)


class WavDecoder(AudioDecoder):
    """An `AudioDecoder` that takes only WAV files, and converts nothing.

    Args:
        source: A path, a URL, bytes, a uint8 tensor, or a seekable binary file object.

    Raises:
        RuntimeError: The source cannot be opened, or is no WAV file.
        TypeError: The source is of an unknown kind.
    """

    def __init__(self, source: vt.Source | Tensor) -> None:
        super().__init__(source)
        if self._decoder.metadata.container != "wav":
            raise RuntimeError(f"Missing RIFF header: this file is {self._decoder.metadata.container}, and not WAV")
