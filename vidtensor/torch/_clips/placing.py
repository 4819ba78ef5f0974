"""Which frames of a span make a clip."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vidtensor import _core
from vidtensor._base import checks
from vidtensor._reading import ClipSpec, Excerpt, Timeline, regular_starts
from vidtensor.errors import UnfitError, UnfitIndexError

_Named = Literal["random", "regular", "segments", "uniform"]
Sampling: TypeAlias = _Named | Callable[[int, int, int, np.random.Generator], ArrayLike]


class Placed(NamedTuple):
    frames: NDArray[np.int64]
    is_padding: NDArray[np.bool_] | None = None  # None if no frame is


class Placing:
    """The checked arguments of a dataset that say where its clips lie."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self._sampling, length = given["sampling"], given["num_frames_per_clip"]
        if not callable(self._sampling):
            checks.choice("sampling", self._sampling, get_args(_Named))
        spacing = given["num_indices_between_frames"], given["seconds_between_frames"]
        self._clip = ClipSpec.checked(1 if length is None else length, given["policy"], *spacing)
        self.length = None if length is None else self._clip.length
        self.per_video = checks.integer("clips_per_video", given["clips_per_video"], 1)
        self.is_random = self._sampling not in ("regular", "uniform")
        self.is_users = callable(self._sampling)
        self._is_spaced = self._sampling in ("random", "regular")
        if not self._is_spaced and (self._clip.step != 1 or self._clip.seconds):
            raise ValueError("this sampling spaces the frames itself: leave out the indices or seconds between frames")
        if given.get("buckets") is None:
            if length is None and not callable(self._sampling):
                raise TypeError("num_frames_per_clip is needed, unless buckets or a callable sampling set the length")
        elif length is not None or callable(self._sampling):
            raise ValueError(
                "buckets set the length of each clip: leave out num_frames_per_clip, and name the sampling"
            )

    def fits(self, span: Timeline | Excerpt, length: int) -> bool:
        return self._clip._replace(length=length).start_count(span) >= 1

    def place(self, span: Timeline | Excerpt, length: int | None, row: int, nth: int, entropy: list[int]) -> Placed:
        """Places the `nth` clip of a row."""
        first = span.first if isinstance(span, Excerpt) else 0
        if callable(self._sampling):
            chosen = self._sampling(row, first, first + len(span), np.random.default_rng(entropy))
            return self._checked(chosen, range(first, first + len(span)), row)
        clip = self._clip if length in (None, self._clip.length) else self._clip._replace(length=length or 0)
        places = clip.start_count(span)
        if places < 1 and clip.policy == "error":
            whole = f"the span of row {row}" if isinstance(span, Excerpt) else "the video"
            raise UnfitError(f"a clip reaches beyond the number of frames in {whole}, {len(span)}")
        if not self._is_spaced:
            return Placed(first + self._one_from_each_part(span, clip.length, nth, entropy))
        place = self._start_among(max(places, 1), nth, entropy)  # a clip that cannot fit begins at the first frame
        if places >= 1 and not clip.seconds:  # the usual case needs none of the arithmetic on arrays
            return Placed(np.arange(first + place, first + place + clip.reach + 1, clip.step))
        starts = np.array([clip.start_at(span, place)])
        return Placed(first + clip.frames(span, starts)[0], clip.padding(span, starts)[0])

    def _start_among(self, places: int, nth: int, entropy: list[int]) -> int:
        if self.is_random:
            return int(_core.Draws(*entropy)() * places)
        return (places - 1) // 2 if self.per_video == 1 else int(regular_starts(0, places, self.per_video)[nth])

    def _one_from_each_part(
        self, span: Timeline | Excerpt, count: int, nth: int, entropy: list[int]
    ) -> NDArray[np.int64]:
        """A row's uniform clips would be mere copies, so they share each part out among themselves."""
        parts = np.arange(count + 1)
        shares = np.random.default_rng(entropy).random(count) if self.is_random else (nth + 0.5) / self.per_video
        if not span.is_constant_rate:
            edges = np.linspace(span.begin, span.end, count + 1)
            frames = span.played_at(edges[:-1] + shares * np.diff(edges))
            return np.minimum(
                frames, np.maximum(span.counts_before(edges[1:]) - 1, 0)
            )  # rounding must not cross an edge
        if self.is_random and len(span) >= count:  # a frame that is on screen in two parts must not serve both
            firsts = -(-parts * len(span) // count)
            return np.asarray(firsts[:-1] + (shares * np.diff(firsts)).astype(np.int64))
        return np.minimum(((parts[:-1] + shares) * len(span) / count).astype(np.int64), len(span) - 1)

    def _checked(self, chosen: ArrayLike, allowed: range, row: int) -> Placed:
        """Takes the frames that a user's function has chosen. The policy fills in any that are lacking."""
        what = f"the frames that sampling gave for row {row}"
        frames = checks.vector(what, chosen, "iu").astype(np.int64)
        count, length = len(frames), self.length or len(frames)
        if count > length:
            raise ValueError(f"{what} are {count}, but num_frames_per_clip is {length}")
        if not count or (count < length and self._clip.policy == "error"):
            raise UnfitError(f"{what} are only {count}")
        if frames.min() < allowed.start or frames.max() >= allowed.stop:
            raise UnfitIndexError(f"{what}, {frames.min()} to {frames.max()}, are not all within its {allowed}")
        return Placed(
            frames[self._clip.positions(np.zeros(1, np.int64), count)[0]] if count < length else frames,
            np.arange(length) >= count,
        )
