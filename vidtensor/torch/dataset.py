"""A map-style data set of clips."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from vidtensor import _checks
from vidtensor._positions import POLICIES, apply_policy, regular_starts
from vidtensor.data._jobs import for_each_video, thread_count
from vidtensor.data._order import Purpose
from vidtensor.data._reader import Opener, OpenVideo, Reader, as_cache, sample_options
from vidtensor.data._videos import MOST_REPLACEMENTS, ON_BAD_VIDEO, Videos, is_fault_of_video
from vidtensor.errors import OpenError
from vidtensor.torch import _batch
from vidtensor.torch._batch import Batch, Item
from vidtensor.torch._shared import Shared

# Matroska rounds times to milliseconds, and a time that falls just short must not give the frame before.
_SLACK_SECONDS = 1.001e-3


class ClipDataset(torch.utils.data.Dataset[dict[str, Any]]):
    """`clips_per_video` clips of each video. Positions and augmentations follow from seed, epoch and index.

    An item is a dict of "video", "label" if there are labels, "index" (the video's), "frame_indices" and "geometry".
    A stock DataLoader has each batch decoded straight into one tensor, in shared memory if it has workers.

    `sampling="regular"` spreads a video's clips evenly, or takes the middle one. `on_bad_video="skip"` opens every
    video first, and leaves out those that fail; "replace" gives a clip of another video in place of one that fails.
    `cache` is a `FrameCache` and `indexes` an `IndexStore`.
    """

    def __init__(
        self,
        videos: Iterable[Any],
        labels: Any = None,
        *,
        num_frames_per_clip: int,
        num_indices_between_frames: int = 1,
        seconds_between_frames: float | None = None,
        clips_per_video: int = 1,
        sampling: str = "random",
        policy: str = "repeat_last",
        on_bad_video: str = "raise",
        seed: int = 0,
        cache: Any = None,
        indexes: Any = None,
        max_open: int = 4,
        **output_options: Any,
    ) -> None:
        arguments = {
            "videos": videos,
            "labels": labels,
            "num_frames_per_clip": num_frames_per_clip,
            "num_indices_between_frames": num_indices_between_frames,
            "seconds_between_frames": seconds_between_frames,
            "clips_per_video": clips_per_video,
            "sampling": sampling,
            "policy": policy,
            "on_bad_video": on_bad_video,
            "seed": seed,
            "cache": cache,
            "indexes": indexes,
            "max_open": max_open,
            "options": output_options,
        }
        self._clips = _Clips(arguments)
        if on_bad_video == "skip":
            self._clips.leave_out_bad_videos()

    def __len__(self) -> int:
        return len(self._clips)

    def __getitem__(self, index: int) -> dict[str, Any]:
        [item] = self._clips.read_batch([index], _batch.allocate_pooled)
        return dict(item)

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        if self._has_own_items():
            return [self[index] for index in indices]
        in_worker = torch.utils.data.get_worker_info() is not None
        return self._clips.read_batch(indices, _batch.allocate_shared if in_worker else _batch.allocate_pooled)

    def _has_own_items(self) -> bool:
        """A subclass's `__getitem__` must not be bypassed."""
        return type(self).__getitem__ is not ClipDataset.__getitem__

    def set_epoch(self, epoch: int) -> None:
        """Call it before each epoch, or every epoch has the same clips. It reaches persistent workers too."""
        self._clips.shared.start_at(epoch)

    @property
    def bad_videos(self) -> dict[str, str]:
        """The name and the error of each video that was skipped or replaced so far, here or in a worker."""
        return self._clips.videos.by_name(self._clips.shared.bad())

    def __getstate__(self) -> dict[str, Any]:
        clips, attributes = self._clips, {name: value for name, value in vars(self).items() if name != "_clips"}
        state = {"arguments": clips.arguments, "video_ids": clips.video_ids, "shared": clips.shared.memory}
        return {"version": 1, **state, "attributes": attributes}

    def __setstate__(self, state: dict[str, Any]) -> None:
        _checks.version("this data set", state)
        self._clips = _Clips(state["arguments"], state["shared"])
        self._clips.video_ids = state["video_ids"]
        vars(self).update(state["attributes"])


class _Clips:
    """The data set's workings, apart from whatever a subclass adds."""

    def __init__(self, given: dict[str, Any], memory: torch.Tensor | None = None) -> None:
        self.videos, self._labels = Videos(given["videos"]), given["labels"]
        _batch.check_labels(self._labels, len(self.videos), "videos")
        self._length = _checks.integer("num_frames_per_clip", given["num_frames_per_clip"], 1)
        self._step = min(_checks.integer("num_indices_between_frames", given["num_indices_between_frames"], 1), 2**31)
        seconds = given["seconds_between_frames"]
        self._seconds = None if seconds is None else _checks.positive("seconds_between_frames", seconds)
        if self._seconds is not None and self._step != 1:
            raise ValueError("give either num_indices_between_frames or seconds_between_frames")
        self._per_video = _checks.integer("clips_per_video", given["clips_per_video"], 1)
        self._is_random = _checks.choice("sampling", given["sampling"], ("random", "regular")) == "random"
        self._policy = _checks.choice("policy", given["policy"], POLICIES)
        self._on_bad_video = _checks.choice("on_bad_video", given["on_bad_video"], ON_BAD_VIDEO)
        self.seed = _checks.integer("seed", given["seed"], 0)
        cache, self._opener = as_cache(given["cache"]), Opener(self.videos, given["indexes"])
        self.options = sample_options(_batch.torch_options(given["options"]), cache)
        self.reader = Reader(self._opener, cache, given["max_open"])
        self.arguments = given | {"videos": self.videos.sources, "cache": cache, "indexes": self._opener.store}
        self.video_ids = np.arange(len(self.videos))
        self.shared = Shared(len(self.videos), memory)

    def __len__(self) -> int:
        return len(self.video_ids) * self._per_video

    def leave_out_bad_videos(self) -> None:
        def try_video(video_id: int, report: object) -> None:
            with self._opener.open(video_id) as decoder:
                name = self.videos.name(video_id)
                video = OpenVideo(video_id, name, decoder, False, decoder.index, decoder._size)
                self._frames(video, 0, 0)
                video.views(self.options, self._length, 0, 0, 0)

        bad: dict[int, str] = {}
        tried = for_each_video(self.videos, range(len(self.videos)), try_video, threads=thread_count(0), bad=bad)
        self.video_ids = np.array(sorted(video_id for video_id, _ in tried), np.int64)
        for video_id, message in bad.items():
            self.shared.note_bad(video_id, message)

    def _frames(self, video: OpenVideo, clip: int, epoch: int) -> NDArray[np.int64]:
        """`clip` counts over all videos, skipped ones too. One that cannot fit begins at the first frame."""
        index = video.index
        video.decoder._check_count(self._length)
        if self._seconds is None:
            offsets: NDArray[Any] = np.arange(self._length) * self._step
            fitting = len(index) - int(offsets[-1])
        else:
            slack = min(_SLACK_SECONDS, (index._end - index._begin) / len(index) / 4)
            offsets = np.arange(self._length) * self._seconds + slack * (np.arange(self._length) > 0)
            fitting = index._count_before(index._end - float(offsets[-1]))
        if fitting < 1 and self._policy == "error":
            raise ValueError(f"{video.name}: a clip reaches beyond the number of frames in the video, {len(index)}")
        fitting = max(fitting, 1)
        if self._is_random:
            start = int(np.random.default_rng([self.seed, epoch, Purpose.POSITION, clip]).random() * fitting)
        elif self._per_video == 1:
            start = (fitting - 1) // 2
        else:
            start = int(regular_starts(0, fitting, self._per_video)[clip % self._per_video])
        if self._seconds is None:
            return np.asarray(apply_policy(start + offsets[None], len(index), self._policy)[0])
        return index._played_at(apply_policy(index._pts[start] + offsets[None], index._end, self._policy)[0])

    def _read_or_fail(self, video_id: int, clip: int, epoch: int, batch: Batch, position: int) -> dict[str, Any]:
        options = self.options
        while True:
            with self.reader.lease(video_id) as video:
                frames = self._frames(video, clip, epoch)
                views = video.views(options, self._length, self.seed, epoch, clip)
                shape = options.shape(frames.shape, views.size)
                video.decoder._check_bytes(options, shape)
                out = video.read(frames, options, views, batch.slot(position, shape, options.dtype))
                return {"video": out, "frames": frames, "geometry": views.geometry[0]}

    def _read_if_sound(self, video_id: int, clip: int, epoch: int, batch: Batch, position: int) -> Item | None:
        try:
            read = self._read_or_fail(video_id, clip, epoch, batch, position)
        except Exception as error:
            if self._on_bad_video == "raise" or not is_fault_of_video(error):
                raise
            self.shared.note_bad(video_id, self.videos.describe(video_id, error))
            return None
        return Item(_batch.fields(labels=self._labels, index=video_id, **read), batch)

    def read(self, index: int, epoch: int, batch: Batch, position: int, may_skip: bool = True) -> Item | None:
        number = _checks.integer("an index", index)
        if not -len(self) <= number < len(self):
            raise IndexError(f"index {number} is out of range for a data set of {len(self)} clips")
        nth, view = divmod(number % len(self), self._per_video)
        video_id = int(self.video_ids[nth])
        clip = video_id * self._per_video + view
        item = self._read_if_sound(video_id, clip, epoch, batch, position)
        if item is not None or (may_skip and self._on_bad_video == "skip"):
            return item
        rng = np.random.default_rng([self.seed, epoch, Purpose.REPLACEMENT, clip])
        for other in rng.choice(self.video_ids, min(len(self.video_ids), MOST_REPLACEMENTS), replace=False).tolist():
            if other != video_id and (item := self._read_if_sound(other, clip, epoch, batch, position)):
                return item
        raise OpenError(f"found no video that can be read, to take the place of {self.shared.bad()[video_id]}")

    def complete(self, items: list[Item | None], indices: Sequence[int], epoch: int, batch: Batch) -> list[Any]:
        """A batch without the skipped clips. It is never empty, as ranks must get equally many."""
        kept = [item for item in items if item is not None]
        return kept if kept or not items else [self.read(indices[0], epoch, batch, 0, may_skip=False)]

    def read_batch(self, indices: Sequence[int], allocate: _batch.Allocator) -> list[Any]:
        epoch, batch = self.shared.epoch, Batch(len(indices), allocate)
        items = [self.read(index, epoch, batch, position) for position, index in enumerate(indices)]
        return self.complete(items, indices, epoch, batch)
