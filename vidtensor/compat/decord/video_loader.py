"""decord's VideoLoader: every run of evenly spaced frames in some videos."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

import vidtensor as vt
from vidtensor.compat.decord.bridge import bridge_out
from vidtensor.compat.decord.ndarray import DECORDContext, NDArray
from vidtensor.compat.decord.video_reader import VideoReader

_IN_ORDER, _FILES_SHUFFLED, _ALL_SHUFFLED = range(3)


class VideoLoader:
    """decord's loader. It has a `len`, and yields (frames, indices), where each index is a video's and a frame's.

    Args:
        uris: The videos.
        ctx: A context, or a list of them that the videos take in turns.
        shape: A batch's (frames, height, width, 3).
        interval: How many frames are left out between those of a batch.
        skip: How many are left out between batches.
        shuffle: 0 for none, 1 to shuffle the videos, or 2 to shuffle all batches. NumPy's global state decides.
        prefetch: It is ignored.

    Raises:
        RuntimeError: A file cannot be opened.
        ValueError: `shuffle` is another number.
    """

    def __init__(
        self,
        uris: Sequence[vt.Source],
        ctx: DECORDContext | Sequence[DECORDContext],
        shape: Sequence[int],
        interval: int,
        skip: int,
        shuffle: int,
        prefetch: int = 0,
    ) -> None:
        if shuffle not in (_IN_ORDER, _FILES_SHUFFLED, _ALL_SHUFFLED):
            raise ValueError(f"shuffle must be 0, 1 or 2, not {shuffle!r}")
        contexts, (count, height, width, _) = [ctx] if isinstance(ctx, DECORDContext) else ctx, shape
        self._readers = [VideoReader(uri, contexts[i % len(contexts)], width, height) for i, uri in enumerate(uris)]
        self._offsets, self._shuffle = np.arange(count) * (max(interval, 0) + 1), shuffle
        reach = int(self._offsets[-1])
        self._starts = [range(0, len(reader) - reach, reach + max(skip, 0) + 1) for reader in self._readers]
        self.reset()

    def __len__(self) -> int:
        return sum(map(len, self._starts))

    def reset(self) -> None:
        """Begins an epoch. As in decord, iterating does not."""
        videos = np.random.permutation(len(self._readers)) if self._shuffle else np.arange(len(self._readers))
        batches = [(video, start) for video in videos.tolist() for start in self._starts[video]]
        if self._shuffle == _ALL_SHUFFLED:
            batches = np.random.permutation(batches).tolist()
        self._remaining = iter(batches)

    def next(self) -> tuple[Any, Any]:
        """Returns the next batch. At the end of the epoch it raises `StopIteration`."""
        video, start = next(self._remaining)
        frames = start + self._offsets
        indices = np.stack([np.full_like(frames, video), frames], 1)
        return self._readers[video].get_batch(frames), bridge_out(NDArray(indices))

    __next__ = next

    def __iter__(self) -> Self:
        return self
