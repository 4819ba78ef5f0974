"""A plan's requests as columns, and their groups."""

from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vidtensor._reading import ClipSpec, Timeline
from vidtensor.data._pipeline import Opener
from vidtensor.data._plan.order import ranges
from vidtensor.data._videos import Report, for_each_video, thread_count
from vidtensor.errors import UnfitError, UnfitIndexError

_LARGEST = 2**31 - 1
_MOST_OPENING_THREADS = 4


def _column(name: str, values: Any, dimensions: tuple[int, ...]) -> NDArray[np.int32]:
    """Returns a copy, so that the caller may change their array."""
    try:
        array = np.asarray(values.cpu() if hasattr(values, "is_cuda") else values)
    except ValueError:
        raise ValueError(f"the rows of {name} must all have one length") from None
    if array.ndim == 0 or (array.size and array.dtype.kind not in "iu"):
        raise TypeError(f"{name} must be a list, array or tensor of integers, not {values!r:.80}")
    if array.ndim not in dimensions or 0 in array.shape[1:]:
        raise ValueError(f"{name} must have {' or '.join(map(str, dimensions))} dimensions, not shape {array.shape}")
    if array.size and max(int(array.max()), -int(array.min())) > _LARGEST:
        raise IndexError(f"{name} holds a number that is far out of range")
    return array.astype(np.int32, order="C")


class Requests:
    def __init__(self, video_count: int, video_ids: ArrayLike, frames: ArrayLike, clip: ClipSpec) -> None:
        self.video_ids, self.frames = _column("video_ids", video_ids, (1,)), _column("frame_indices", frames, (1, 2))
        if len(self.video_ids) != len(self.frames):
            raise ValueError(f"there are {len(self.video_ids)} video_ids, but {len(self.frames)} frame_indices")
        if self.frames.ndim == 2 and (clip.length not in (1, self.frames.shape[1]) or clip.step != 1):
            raise ValueError(
                "2-D frame_indices give every frame of each request, "
                "so num_frames_per_clip and num_indices_between_frames do not apply"
            )
        self.clip = clip._replace(length=self.frames.shape[1]) if self.frames.ndim == 2 else clip
        if (is_outside := (self.video_ids < 0) | (self.video_ids >= video_count)).any():
            request = is_outside.argmax()
            raise IndexError(f"request {request} is for video {self.video_ids[request]}, but there are {video_count}")

    def __len__(self) -> int:
        return len(self.video_ids)

    def rows(self, given: NDArray[np.int32], frame_count: int) -> NDArray[np.int32]:
        """Returns every frame of some requests, from their rows of `frames`."""
        given = given % np.int32(frame_count)
        if given.ndim == 2 or self.clip.length == 1:
            return given.reshape(-1, self.clip.length)
        return self.clip.positions(given, frame_count).astype(np.int32)

    def earliest_frames(self, chosen: NDArray[np.int32], name: str, frame_count: int) -> NDArray[np.int32]:
        """It also checks that the video has what these requests ask of it."""
        given = self.frames[chosen].reshape(len(chosen), -1)
        if (is_outside := (given < -frame_count) | (given >= frame_count)).any():
            at, column = np.argwhere(is_outside)[0]
            what = f"frame index {given[at, column]} of request {chosen[at]}"
            raise UnfitIndexError(f"{name}: {what} is out of range for its {frame_count} frames")
        earliest: NDArray[np.int32] = (given % np.int32(frame_count)).min(axis=1)
        room = max(frame_count - self.clip.reach, 0)
        if self.clip.policy == "error" and self.frames.ndim == 1 and (overruns := earliest >= room).any():
            raise UnfitError(
                f"{name}: the clip of request {chosen[overruns.argmax()]} reaches beyond the number of frames in the "
                f"video, {frame_count}; begin it earlier, shorten it, or use another policy"
            )
        return earliest

    def distinct_rows(self, requests: ArrayLike, frame_count: int) -> tuple[NDArray[np.int32], NDArray[Any]]:
        """Returns the rows of sorted requests without the repeats that follow each other, and where each begins."""
        given = self.frames[np.asarray(requests)]
        changes = (given[1:] != given[:-1]).reshape(len(given) - 1, given[0].size).any(axis=1)
        starts = np.flatnonzero(np.r_[True, changes])
        return self.rows(given[starts], frame_count), starts


class Groups(NamedTuple):
    counts: NDArray[np.int32]
    distinct_frames: NDArray[np.int32]
    costs: NDArray[np.int32]  # the packets that a group decodes; the shards of saved states depend on these
    costs_alone: NDArray[np.int64]  # the packets that its requests would decode one at a time

    @classmethod
    def of(cls, requests: Requests, chosen: NDArray[np.int32], timeline: Timeline) -> "Groups":
        """`chosen` are of one video, sorted by their earliest frame."""
        rows, starts = requests.distinct_rows(chosen, len(timeline))
        groups, alone = timeline.core.group(rows)
        first_rows, distinct_frames, costs = groups.T.astype(np.int32)
        alone = np.add.reduceat(alone * np.diff(starts, append=len(chosen)), first_rows)
        return cls(np.diff(starts[first_rows], append=len(chosen)).astype(np.int32), distinct_frames, costs, alone)

    @classmethod
    def without_cost(cls, counts: list[int]) -> "Groups":
        zeros = np.zeros(len(counts), np.int32)
        return cls(np.array(counts, np.int32), zeros, zeros, zeros.astype(np.int64))


class Survey(NamedTuple):
    """What opening the videos showed. Pickled plans hold these fields."""

    order: NDArray[np.int32]  # the requests, group after group
    groups: Groups
    frame_counts: NDArray[np.int64]  # by video; 0 for one that is unused or bad
    sizes: NDArray[np.int64]
    fingerprints: NDArray[np.uint64]
    bad: dict[int, str]

    def group_starts(self) -> NDArray[np.int32]:
        return np.asarray(self.groups.counts.cumsum(dtype=np.int32) - self.groups.counts)


def _stable_order(values: NDArray[np.int32], end: int) -> NDArray[np.int32]:
    """On 16 bits, NumPy's stable sort is a radix sort."""
    return values.astype(np.uint16 if end <= 2**16 else np.int32).argsort(kind="stable").astype(np.int32)


def take_survey(requests: Requests, opener: Opener, on_bad_video: str) -> Survey:
    videos = opener.videos
    counts = np.bincount(requests.video_ids, minlength=len(videos))
    starts, used = counts.cumsum() - counts, np.flatnonzero(counts).tolist()
    order = _stable_order(requests.video_ids, len(videos))
    frame_counts, sizes = np.zeros(len(videos), np.int64), np.zeros((len(videos), 2), np.int64)
    fingerprints, bad = np.zeros(len(videos), np.uint64), dict[int, str]()

    def group(video_id: int, report: Report) -> Groups:
        with closing(opener.open(video_id)) as video:
            timeline, count = video.timeline, len(video.timeline)
        own = order[starts[video_id] : starts[video_id] + counts[video_id]]
        own[:] = own[_stable_order(requests.earliest_frames(own, video.name, count), count)]
        frame_counts[video_id], sizes[video_id], fingerprints[video_id] = count, video.size, timeline.core.fingerprint()
        return Groups.of(requests, own, timeline)

    threads = min(thread_count(0), _MOST_OPENING_THREADS)
    found = dict(for_each_video(videos, used, group, threads, None if on_bad_video == "raise" else bad))
    if bad and on_bad_video == "skip":
        used = [video_id for video_id in used if video_id not in bad]
        order = order[ranges(starts[used], counts[used])]
    parts = [found.get(video_id) or Groups.without_cost([counts[video_id]]) for video_id in used]
    groups = Groups(*map(np.concatenate, zip(Groups.without_cost([]), *parts, strict=True)))
    return Survey(order, groups, frame_counts, sizes, fingerprints, bad)
