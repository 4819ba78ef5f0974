"""decord's AudioReader over vidtensor's decoder."""

from typing import Any

import numpy as np

import vidtensor as vt
from vidtensor.compat._presenting import PowerKeepingAudioDecoder
from vidtensor.compat.decord._arguments import checked_indices, source_of
from vidtensor.compat.decord._errors import decords_errors
from vidtensor.compat.decord.bridge import bridge_out
from vidtensor.compat.decord.ndarray import DECORDContext, NDArray, device_of
from vidtensor.compat.decord.video_reader import DEFAULT_CONTEXT


def open_audio(source: vt.Source, sample_rate: int, mono: bool) -> vt.AudioDecoder:
    """decord takes the first audio stream, and not the best."""
    with decords_errors():
        first = next((stream.index for stream in vt.probe(source).streams if stream.kind == "audio"), None)
        rate, channels = sample_rate if sample_rate > 0 else None, 1 if mono else None
        return PowerKeepingAudioDecoder(source, stream_index=first, sample_rate=rate, num_channels=channels)


class AudioReader:
    """decord's reader of sound, which decodes it whole. Indexing gives float32 samples of each channel.

    Args:
        uri: A path, a URL, bytes, or a file object, which is read whole from where it stands.
        ctx: A context. The samples are on the CPU whatever it says.
        sample_rate: The rate to resample to. Below 1, the stream's own is kept.
        mono: Whether the channels are mixed to one.

    Attributes:
        sample_rate: The argument, as it was given.

    Raises:
        RuntimeError: The file cannot be opened.
        DECORDError: It has no sound, or that is damaged.
        AssertionError: `ctx` is no context.
    """

    def __init__(
        self, uri: vt.Source, ctx: DECORDContext = DEFAULT_CONTEXT, sample_rate: int = -1, mono: bool = True
    ) -> None:
        device_of(ctx)
        with open_audio(source_of(uri), sample_rate, mono) as decoder, decords_errors():
            samples = decoder.get_all_samples()
        self.sample_rate = sample_rate
        self._array, self._rate, self._begin = samples.data, samples.sample_rate, samples.pts_seconds

    @property
    def shape(self) -> tuple[int, int]:
        """(channels, samples)."""
        return len(self._array), self._array.shape[1]

    def __len__(self) -> int:
        """As in decord, this is the number of channels."""
        return len(self._array)

    def __getitem__(self, idx: Any) -> Any:
        return bridge_out(NDArray(self._array.take(checked_indices(idx, self.shape[1]), axis=1)))

    def get_batch(self, indices: Any) -> Any:
        """Returns any samples, as (channels, samples).

        Args:
            indices: Their indices.

        Raises:
            IndexError: The stream lacks one of them.
        """
        return self[np.ravel(indices)]

    def duration(self) -> float:
        """Returns the length in seconds."""
        return self.shape[1] / self._rate

    def add_padding(self) -> int:
        """Puts silence in front, so that sample 0 is at the start of the file. Returns the number of samples added."""
        count, self._begin = max(round(self._begin * self._rate), 0), 0
        self._array = np.pad(self._array, [(0, 0), (count, 0)])
        return count

    def get_info(self) -> None:
        """Prints a summary."""
        print(f"{self.shape[0]} channels of {self.shape[1]} samples at {self._rate} Hz, {self.duration():g} s")
