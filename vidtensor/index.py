"""What is known of a video's frames without decoding them again."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from vidtensor import _checks, _core


class VideoIndex:
    """A stream's frames, their times and where decoding can start. It is immutable, and holds no pixels.

    Pass it to `VideoDecoder` as `index=` to save the scan. One that does not match the file is refused.
    """

    def __init__(self, core: _core.Index) -> None:
        if not isinstance(core, _core.Index):
            raise TypeError("a VideoIndex comes from decoder.index or VideoIndex.from_bytes")
        self._core = core
        self._pts = core.pts_seconds()
        self._durations = core.duration_seconds()

    @classmethod
    def from_bytes(cls, data: bytes | bytearray | memoryview) -> Self:
        """Reads what `to_bytes` wrote, in this release or any earlier one."""
        return cls(_core.Index.load(data))

    def to_bytes(self) -> bytes:
        return self._core.save()

    @property
    def pts_seconds(self) -> NDArray[np.float64]:
        """When each frame is shown, in strictly increasing order."""
        return self._pts

    @property
    def duration_seconds(self) -> NDArray[np.float64]:
        return self._durations

    @cached_property
    def keyframe_indices(self) -> NDArray[np.int64]:
        """The frames at which decoding can start."""
        indices = self._core.keyframe_indices()
        indices.flags.writeable = False
        return indices

    @property
    def method(self) -> str:
        """How it was built: "table" (from an MP4's header), "scanned" (by reading) or "counted" (by decoding)."""
        return self._core.method()

    def nearest(self, seconds: Any, tolerance_seconds: float | None = None) -> NDArray[np.int64]:
        """The frames whose times are nearest. Beyond the tolerance is a ValueError.

        Times in float32 cannot be nearer than their own rounding, so for them that is allowed for.
        """
        times = _checks.vector("seconds", seconds, "iuf").astype(np.float64)
        if not np.isfinite(times).all():
            raise ValueError("seconds must be finite numbers")
        before = np.maximum(self._played_at(times), 0)
        after = np.minimum(before + 1, len(self) - 1)
        indices = np.where(self._pts[after] - times < times - self._pts[before], after, before)
        if tolerance_seconds is not None:
            found = self._pts[indices]
            distances = np.abs(found - times)
            if str(getattr(seconds, "dtype", "")).endswith("float32"):
                distances = np.minimum(distances, np.abs(found.astype(np.float32) - times))
            for i in np.flatnonzero(distances > _checks.tolerance(tolerance_seconds))[:1]:
                raise ValueError(
                    f"the frame nearest to {times[i]} s is {indices[i]}, {distances[i]:.6g} s away, "
                    f"beyond the tolerance of {tolerance_seconds} s"
                )
        return indices

    def __len__(self) -> int:
        return len(self._pts)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, VideoIndex) and self.to_bytes() == other.to_bytes()

    def __hash__(self) -> int:
        return hash(self.to_bytes())

    def __reduce__(self) -> tuple[Any, ...]:
        return VideoIndex.from_bytes, (self.to_bytes(),)

    def __repr__(self) -> str:
        return f"VideoIndex(frames={len(self)}, keyframes={len(self.keyframe_indices)}, method={self.method!r})"

    @property
    def _begin(self) -> float:
        return float(self._pts[0])

    @property
    def _end(self) -> float:
        return self._core.end_seconds()

    def _played_at(self, seconds: NDArray[np.float64] | float) -> NDArray[np.int64]:
        return np.asarray(np.searchsorted(self._pts, seconds, side="right") - 1, np.int64)

    def _count_before(self, seconds: float) -> int:
        return int(np.searchsorted(self._pts, seconds, side="left"))
