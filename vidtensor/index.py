"""What is known of a video's frames without decoding them."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vidtensor import _core
from vidtensor._base import checks
from vidtensor._reading import Timeline, is_float32


class VideoIndex:
    """A stream's frames, their times and where decoding can start. It is immutable, and holds no pixels.

    It comes from `decoder.index` or `from_bytes`, and its `len` is the number of frames. Pass it to `VideoDecoder` as
    `index=` to save the scan of the file. One that does not match the file is refused.
    """

    def __init__(self, _timeline: Timeline, /) -> None:
        if not isinstance(_timeline, Timeline):
            raise TypeError("a VideoIndex comes from decoder.index or VideoIndex.from_bytes")
        self._timeline = _timeline

    @classmethod
    def from_bytes(cls, data: bytes | bytearray | memoryview) -> Self:
        """Reads a saved index.

        Args:
            data: What `to_bytes` gave, in this release or any earlier one.

        Raises:
            OpenError: The data is corrupt, or from a later release. This error is also a `ValueError`.
        """
        index = _core.Index.load(data)
        index.verify()
        return cls(Timeline(index))

    def to_bytes(self) -> bytes:
        """Returns the index in a versioned format that every later release reads."""
        return self._timeline.core.save()

    @property
    def pts_seconds(self) -> NDArray[np.float64]:
        """When each frame is shown, from the start of the file, in strictly increasing order."""
        return self._timeline.pts

    @property
    def duration_seconds(self) -> NDArray[np.float64]:
        """How long each frame is shown."""
        return self._timeline.durations

    @cached_property
    def keyframe_indices(self) -> NDArray[np.int64]:
        """The frames at which decoding can start."""
        indices = self._timeline.core.keyframe_indices()
        indices.flags.writeable = False
        return indices

    @property
    def method(self) -> str:
        """How it was built: "table" (from an MP4's header), "scanned" (by reading) or "counted" (by decoding)."""
        return self._timeline.core.method()

    def nearest(self, seconds: ArrayLike, tolerance_seconds: float | None = None) -> NDArray[np.int64]:
        """Returns the indices of the frames whose times are nearest.

        Args:
            seconds: A list, array or tensor of times from the start of the file.
            tolerance_seconds: How far a frame may be from its time. The container's rounding is allowed for, and so
                is that of float32 if `seconds` has that dtype.

        Raises:
            ValueError: A time is not finite, or the nearest frame is beyond the tolerance.
            IndexError: A time is more than a frame outside the video.
        """
        timeline, pts = self._timeline, self._timeline.pts
        times = checks.vector("seconds", seconds, "iuf").astype(np.float64)
        if not np.isfinite(times).all():
            raise ValueError("seconds must be finite numbers")
        outside = times[(times < -timeline.average_duration) | (times > timeline.end + timeline.average_duration)]
        if outside.size:
            raise IndexError(f"{outside[0]} s is more than a frame outside the video, which lasts {timeline.end} s")
        before = np.maximum(np.searchsorted(pts, times, side="right") - 1, 0)
        after = np.minimum(before + 1, len(self) - 1)
        indices = np.where(pts[after] - times < times - pts[before], after, before)
        if tolerance_seconds is not None:
            distances = np.abs(pts[indices] - times)
            if is_float32(seconds):
                distances = np.minimum(distances, np.abs(pts[indices].astype(np.float32) - times))
            is_too_far = distances > max(checks.tolerance(tolerance_seconds), timeline.error_of_times)
            if is_too_far.any():
                at = is_too_far.argmax()
                raise ValueError(
                    f"the frame nearest to {times[at]} s is {indices[at]}, {distances[at]:.6g} s away, "
                    f"beyond the tolerance of {tolerance_seconds} s"
                )
        return indices

    def __len__(self) -> int:
        return len(self._timeline)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, VideoIndex) and self.to_bytes() == other.to_bytes()

    def __hash__(self) -> int:
        return hash(self.to_bytes())

    def __reduce__(self) -> tuple[Any, ...]:
        return VideoIndex.from_bytes, (self.to_bytes(),)

    def __repr__(self) -> str:
        return f"VideoIndex(frames={len(self)}, keyframes={len(self.keyframe_indices)}, method={self.method!r})"


def timeline_of(index: VideoIndex) -> Timeline:
    return index._timeline  # noqa: SLF001
