"""decord's VideoReader over vidtensor's decoder."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray as NumpyArray

import vidtensor as vt
from vidtensor.compat.decord._arguments import checked_indices, source_of
from vidtensor.compat.decord._errors import DECORDLimitReachedError, decords_errors
from vidtensor.compat.decord.bridge import bridge_out
from vidtensor.compat.decord.ndarray import DECORDContext, NDArray, cpu, device_of
from vidtensor.decoder import reader_of

DEFAULT_CONTEXT = cpu(0)


class VideoReader:
    """decord's reader. It has a `len`, and indexing gives uint8 RGB frames of (height, width, 3).

    Args:
        uri: A path, a URL, bytes, or a file object, which is read whole from where it stands.
        ctx: Where frames are to be: `cpu()` or `gpu()`.
        width: The width to resize to. Below 1, the video's own is kept, whatever the height.
        height: The height, likewise.
        num_threads: The most threads that decode, or 0 for every core allowed.
        fault_tol: How many damaged frames may be replaced by their nearest intact ones: a count, or a float that is a
            share of the length. By default a damaged frame is a `DECORDError`.

    Raises:
        RuntimeError: The file cannot be opened.
        DECORDError: It has no video.
        AssertionError: `ctx` is no context.
    """

    def __init__(
        self,
        uri: vt.Source,
        ctx: DECORDContext = DEFAULT_CONTEXT,
        width: int = -1,
        height: int = -1,
        num_threads: int = 0,
        fault_tol: float = -1,
    ) -> None:
        device, tolerance = device_of(ctx), float(fault_tol)
        with decords_errors():
            self._decoder = vt.VideoDecoder(
                source_of(uri),
                threads=max(num_threads, 0),
                on_error="raise" if tolerance < 0 else "nearest",
                layout="NHWC",
                tone_map=False,
                device=device,
            )
        own_height, own_width = reader_of(self._decoder).size
        self._transforms = [
            vt.Resize((int(height) if height > 0 else own_height, int(width) if width > 0 else own_width))
        ]
        self._most_replaced = tolerance * len(self) if isinstance(fault_tol, float) and tolerance <= 1 else tolerance
        self._replaced: set[int] = set()
        self._cursor = 0

    def __len__(self) -> int:
        return len(self._decoder)

    def _read(self, indices: NumpyArray[np.int64]) -> Any:
        with decords_errors():
            batch = self._decoder.get_frames_at(indices, transforms=self._transforms)
        if self._most_replaced >= 0:
            self._replaced.update(replaced := indices[batch.indices != indices].tolist())
            if replaced and len(self._replaced) > self._most_replaced:
                raise DECORDLimitReachedError(f"{len(self._replaced)} frames are damaged, which exceeds fault_tol")
        if indices.size:
            self._cursor = int(indices[-1]) + 1
        return batch.data

    def __getitem__(self, idx: Any) -> Any:
        if isinstance(idx, slice):
            return self.get_batch(idx)
        return bridge_out(NDArray(self._read(checked_indices(idx, len(self)).reshape(1))[0]))

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def get_batch(self, indices: Any) -> Any:
        """Returns any frames, as (frames, height, width, 3).

        Args:
            indices: Their indices, in any order and with repeats. Floats are truncated.

        Raises:
            IndexError: The video lacks one of the frames.
            DECORDError: A frame is damaged.
            DECORDLimitReachedError: More are damaged than `fault_tol` allows.
        """
        return bridge_out(NDArray(self._read(checked_indices(indices, len(self)).ravel())))

    def next(self) -> Any:
        """Returns the frame at the cursor, and moves on. At the end it raises `StopIteration`."""
        if self._cursor >= len(self):
            raise StopIteration
        return self[self._cursor]

    def seek_accurate(self, pos: int) -> None:
        """Moves the cursor.

        Args:
            pos: The index of the frame that `next` is to give.

        Raises:
            AssertionError: The video has no such frame.
        """
        if not 0 <= pos < len(self):
            raise AssertionError(f"there is no frame {pos} of {len(self)}")
        self._cursor = int(pos)

    seek = seek_accurate

    def skip_frames(self, num: int = 1) -> None:
        """Moves the cursor on, at most to the end.

        Args:
            num: By how many frames.

        Raises:
            AssertionError: It is not positive.
        """
        if num <= 0:
            raise AssertionError(f"num must be positive, not {num}")
        self._cursor = min(self._cursor + int(num), len(self))

    def get_avg_fps(self) -> float:
        """Returns the average frame rate."""
        return self._decoder.metadata.average_fps

    def get_key_indices(self) -> list[int]:
        """Returns the indices of the keyframes."""
        return [*map(int, self._decoder.index.keyframe_indices)]

    def get_frame_timestamp(self, idx: Any) -> NumpyArray[np.float32]:
        """Returns the start and end of each frame in a last dimension of two, in seconds from the first frame.

        Args:
            idx: An index, or several.

        Raises:
            IndexError: The video lacks one of the frames.
        """
        starts, ends = spans_of(self, checked_indices(idx, len(self)))
        return np.asarray(np.stack([starts, ends], -1) - self._decoder.index.pts_seconds[0], np.float32)


def spans_of(
    reader: VideoReader, indices: NumpyArray[np.int64]
) -> tuple[NumpyArray[np.float64], NumpyArray[np.float64]]:
    """Returns when frames start and end, from the start of the file, which is the clock of its sound too."""
    index = reader._decoder.index  # noqa: SLF001
    return index.pts_seconds[indices], index.pts_seconds[indices] + index.duration_seconds[indices]
