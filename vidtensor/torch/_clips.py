"""The workings of a ClipDataset: where its clips lie, and the reading of a batch."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from vidtensor import _checks
from vidtensor._positions import POLICIES, apply_policy, regular_starts
from vidtensor.data._jobs import for_each_video, thread_count
from vidtensor.data._order import Purpose
from vidtensor.data._reader import Opener, OpenVideo, Reader, as_cache, sample_options
from vidtensor.data._videos import MOST_REPLACEMENTS, ON_BAD_VIDEO, Videos, is_fault_of_video
from vidtensor.data._window import Window
from vidtensor.errors import OpenError
from vidtensor.torch import _batch
from vidtensor.torch._batch import Batch, Item
from vidtensor.torch._shared import Shared

# Matroska rounds times to milliseconds, and a time that falls just short must not give the frame before.
_SLACK_SECONDS = 1.001e-3


class Task(NamedTuple):
    video_id: int
    clips: dict[int, int]  # by position in the batch

    def singly(self) -> list["Task"]:
        return [Task(self.video_id, {position: clip}) for position, clip in self.clips.items()]


class Clips:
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

    def share_out(self, indices: Sequence[int]) -> list[Task]:
        """One task for each video of a batch, so that its clips can share their decoding."""
        tasks: dict[int, Task] = {}
        for position, index in enumerate(indices):
            number = _checks.integer("an index", index)
            if not -len(self) <= number < len(self):
                raise IndexError(f"index {number} is out of range for a data set of {len(self)} clips")
            nth, view = divmod(number % len(self), self._per_video)
            video_id = int(self.video_ids[nth])
            tasks.setdefault(video_id, Task(video_id, {})).clips[position] = video_id * self._per_video + view
        return list(tasks.values())

    def _read_from(self, video: OpenVideo, task: Task, epoch: int, batch: Batch) -> Iterator[tuple[int, Item]]:
        options = self.options
        frames = {position: self._frames(video, clip, epoch) for position, clip in task.clips.items()}
        positions = sorted(frames, key=lambda position: frames[position][0])
        rows = np.array([frames[position] for position in positions], np.int32)
        edges = [*video.decoder.index._core.group(rows)[0][:, 0].tolist(), len(rows)]
        for start, stop in itertools.pairwise(edges):
            reader = Window(video.decoder, rows[start:stop]) if stop - start > 1 else video
            for position in positions[start:stop]:
                views = video.views(options, self._length, self.seed, epoch, task.clips[position])
                shape = options.shape((self._length,), views.size)
                video.decoder._check_bytes(options, shape)
                out = reader.read(frames[position], options, views, batch.slot(position, shape, options.dtype))
                fields = _batch.fields(out, self._labels, video.video_id, frames[position], views.geometry[0])
                yield position, Item(fields, batch)

    def _read_if_sound(self, task: Task, epoch: int, batch: Batch) -> dict[int, Item]:
        try:
            while True:
                with self.reader.lease(task.video_id) as video:
                    return dict(self._read_from(video, task, epoch, batch))
        except Exception as error:
            if self._on_bad_video == "raise" or not is_fault_of_video(error):
                raise
            self.shared.note_bad(task.video_id, self.videos.describe(task.video_id, error))
            return {}

    def _replacement(self, task: Task, epoch: int, batch: Batch) -> dict[int, Item]:
        """For a task of one clip."""
        rng = np.random.default_rng([self.seed, epoch, Purpose.REPLACEMENT, *task.clips.values()])
        for other in rng.choice(self.video_ids, min(len(self.video_ids), MOST_REPLACEMENTS), replace=False).tolist():
            if other != task.video_id and (items := self._read_if_sound(Task(other, task.clips), epoch, batch)):
                return items
        raise OpenError(f"found no video that can be read, to take the place of {self.shared.bad()[task.video_id]}")

    def read(self, task: Task, epoch: int, batch: Batch) -> dict[int, Item]:
        """By position in the batch, and without the clips that are skipped."""
        items = self._read_if_sound(task, epoch, batch)
        if not items and len(task.clips) > 1:  # damage may have spared some
            for single in task.singly():
                items |= self.read(single, epoch, batch)
        elif not items and self._on_bad_video == "replace":
            return self._replacement(task, epoch, batch)
        return items

    def complete(self, tasks: list[Task], results: list[dict[int, Item]], epoch: int, batch: Batch) -> list[Any]:
        """The batch's items. Skipping never leaves it empty, as ranks must get equally many batches."""
        items = {position: item for result in results for position, item in result.items()}
        if tasks and not items:
            items = self._replacement(tasks[0].singly()[0], epoch, batch)
        return [items[position] for position in sorted(items)]

    def read_batch(self, indices: Sequence[int], allocate: _batch.Allocator) -> list[Any]:
        allocate = _batch.allocator_for(self.options, allocate)
        epoch, batch, tasks = self.shared.epoch, Batch(len(indices), allocate), self.share_out(indices)
        return self.complete(tasks, [self.read(task, epoch, batch) for task in tasks], epoch, batch)
