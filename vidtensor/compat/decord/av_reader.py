"""decord's AVReader: frames, each with its sound."""

from typing import Any

import numpy as np
from numpy.typing import NDArray as NumpyArray

import vidtensor as vt
from vidtensor.compat.decord._arguments import checked_indices, source_of
from vidtensor.compat.decord._errors import decords_errors
from vidtensor.compat.decord.audio_reader import open_audio
from vidtensor.compat.decord.bridge import bridge_out
from vidtensor.compat.decord.ndarray import DECORDContext, NDArray
from vidtensor.compat.decord.video_reader import DEFAULT_CONTEXT, VideoReader, spans_of

_ROUNDING_SAMPLES = 1e-4  # A frame that starts on a sample must not miss it by the rounding of its time.


class AVReader:
    """decord's reader of both. Its `len` is the video's, and indexing gives (sound, frame).

    Args:
        uri: A path, a URL, bytes, or a file object, which is read whole from where it stands.
        ctx: Where frames are to be: `cpu()` or `gpu()`.
        sample_rate: The rate to resample to. Below 1, the stream's own is kept.
        mono: Whether the channels are mixed to one.
        width: As for `VideoReader`.
        height: As for `VideoReader`.
        num_threads: As for `VideoReader`.
        fault_tol: As for `VideoReader`.

    Raises:
        RuntimeError: The file cannot be opened.
        DECORDError: It lacks video or sound.
        AssertionError: `ctx` is no context.
    """

    def __init__(
        self,
        uri: vt.Source,
        ctx: DECORDContext = DEFAULT_CONTEXT,
        sample_rate: int = 44100,
        mono: bool = True,
        width: int = -1,
        height: int = -1,
        num_threads: int = 0,
        fault_tol: float = -1,
    ) -> None:
        source = source_of(uri)
        self._video = VideoReader(source, ctx, width, height, num_threads, fault_tol)
        with open_audio(source, sample_rate, mono) as decoder, decords_errors():
            self._sound = decoder.get_all_samples()

    def __len__(self) -> int:
        return len(self._video)

    def _samples(self, first: int, end: int) -> NumpyArray[np.float32]:
        """They are silent before the sound begins, and stop where it ends."""
        return np.pad(self._sound.data[:, max(first, 0) : max(end, 0)], [(0, 0), (min(end, 0) - min(first, 0), 0)])

    def _sounds(self, indices: NumpyArray[np.int64]) -> list[Any]:
        seconds = np.array(spans_of(self._video, indices)) - self._sound.pts_seconds
        bounds = np.ceil(seconds * self._sound.sample_rate - _ROUNDING_SAMPLES).astype(np.int64).T.tolist()
        return [bridge_out(NDArray(self._samples(first, end))) for first, end in bounds]

    def get_batch(self, indices: Any) -> tuple[list[Any], Any]:
        """Returns a list with each frame's sound as (channels, samples), and the frames.

        Args:
            indices: The frames' indices, in any order and with repeats.

        Raises:
            IndexError: The video lacks one of the frames.
            DECORDError: A frame is damaged.
        """
        numbers = checked_indices(indices, len(self)).ravel()
        return self._sounds(numbers), self._video.get_batch(numbers)

    def __getitem__(self, idx: Any) -> tuple[Any, Any]:
        if isinstance(idx, slice):
            return self.get_batch(idx)
        return self._sounds(checked_indices(idx, len(self)).reshape(1))[0], self._video[idx]
