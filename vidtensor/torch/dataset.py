"""A map-style dataset of clips."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, SupportsIndex, Unpack

import torch

from vidtensor._base import FilePath, Labels, OnBadVideo, Policy, SharedSource, checks
from vidtensor._output import DatasetOptions
from vidtensor._reading import DecoderOptions
from vidtensor.data import FrameCache, IndexStore
from vidtensor.torch._batch import allocate_pooled, allocate_shared
from vidtensor.torch._clips import Clips, LoaderContext
from vidtensor.torch._shared import SharedState, draw_seed


class ClipDataset(torch.utils.data.Dataset[dict[str, Any]]):
    """Clips of many videos. Every read of an item draws its position and its augmentations anew.

    An item is a dict of "video", "label" if there are labels, "index" (the video's), "frame_indices" and "geometry".
    A stock DataLoader has each batch decoded straight into one tensor, in shared memory if it has workers.

    Args:
        videos: Paths, URLs or bytes.
        labels: A list, array, tensor or pandas column, with one label for each video.
        num_frames_per_clip: The frames in each clip.
        num_indices_between_frames: The step from one frame of a clip to the next.
        seconds_between_frames: That step as a time instead. Each frame is then the one on screen at its time.
        clips_per_video: How many items each video gives. Those of video `i` begin at `i * clips_per_video`.
        sampling: "random", or "regular" to spread a video's clips evenly; a single regular clip is the middle one.
        policy: What a clip gets from a video that is too short: "repeat_last", "wrap" or "error".
        on_bad_video: "raise"; "skip" to leave a bad sample out of its batch; or "replace" to give an item that was
            asked for earlier in its place. With the last two, items also have "is_substitute".
        seed: It decides all draws. By default it comes from torch's generator, so the same script gives the same clips.
        cache: A `FrameCache`, or its folder.
        indexes: An `IndexStore`, or its path.
        max_open: How many videos each process keeps open between items.
        decoder_options: How each video is opened, such as `limits` and `stream_index`. See `DecoderOptions`.
        **output_options: `transforms`, `dtype`, `layout`, `color`, `tone_map`, `device` and `hwaccel`. See
            `OutputOptions`. The output is always torch.

    Raises:
        TypeError: An argument is of the wrong kind.
        ValueError: An argument is invalid, or there are not as many labels as videos. No video is opened here, so what
            a bad one causes is raised when it is read.
    """

    def __init__(
        self,
        videos: Iterable[SharedSource],
        labels: Labels | None = None,
        *,
        num_frames_per_clip: int,
        num_indices_between_frames: int = 1,
        seconds_between_frames: float | None = None,
        clips_per_video: int = 1,
        sampling: Literal["random", "regular"] = "random",
        policy: Policy = "repeat_last",
        on_bad_video: OnBadVideo = "raise",
        seed: int | None = None,
        cache: FrameCache | FilePath | None = None,
        indexes: IndexStore | FilePath | None = None,
        max_open: int = 4,
        decoder_options: DecoderOptions | None = None,
        **output_options: Unpack[DatasetOptions],
    ) -> None:
        clip = {"num_frames_per_clip": num_frames_per_clip, "num_indices_between_frames": num_indices_between_frames}
        placing = {"seconds_between_frames": seconds_between_frames, "clips_per_video": clips_per_video}
        choices = {"sampling": sampling, "policy": policy, "on_bad_video": on_bad_video, "seed": seed}
        opening: dict[str, Any] = {
            "cache": cache,
            "indexes": indexes,
            "max_open": max_open,
            "decoder_options": decoder_options,
        }
        opening |= {"options": output_options}
        self._clips = Clips({"videos": videos, "labels": labels, **clip, **placing, **choices, **opening})
        if seed is None:
            self._clips.seed = draw_seed()

    def __len__(self) -> int:
        return len(self._clips)

    def __getitem__(self, index: SupportsIndex) -> dict[str, Any]:
        [item] = self._clips.read_batch([index], allocate_pooled)
        return dict(item)

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        if has_own_getitem(self):
            read = self._clips.read_through
            items = [item for index in indices for item in read(self.__getitem__, index, LoaderContext(may_skip=True))]
            return items or [self[index] for index in indices[:1]]
        in_worker = torch.utils.data.get_worker_info() is not None
        return self._clips.read_batch(indices, allocate_shared if in_worker else allocate_pooled)

    def set_epoch(self, epoch: int) -> None:
        """Makes the next read of each item that of an epoch, whatever was read before. Training does not need it.

        Args:
            epoch: The same epoch gives the same clips again.

        Raises:
            ValueError: `epoch` is negative.
        """
        self._clips.shared.set_epoch(epoch)
        self._clips.next_passes.clear()

    @property
    def bad_videos(self) -> dict[str, str]:
        """The name and the error of each video that was skipped or replaced so far, here or in a worker."""
        return self._clips.videos.by_name(self._clips.shared.bad())

    def __getstate__(self) -> dict[str, Any]:
        clips, attributes = self._clips, {name: value for name, value in vars(self).items() if name != "_clips"}
        state = {"arguments": clips.arguments, "video_ids": clips.video_ids, "shared": clips.shared.memory}
        clips.shared.trainer_steps()  # a spawned worker could not find the trainer
        draws = {"seed": clips.seed, "ranks": clips.shared.ranks(), "next passes": clips.next_passes}
        return {"version": 2, **state, **draws, "attributes": attributes}

    def __setstate__(self, state: dict[str, Any]) -> None:
        version = checks.version("this dataset", state, 2)
        clips = self._clips = Clips(state["arguments"])
        clips.video_ids = state["video_ids"]
        if version == 1:
            clips.shared = SharedState.from_format_1(len(clips.videos), len(clips), state["shared"])
        else:
            clips.shared = SharedState(len(clips.videos), len(clips), state["shared"], pickled_ranks=state["ranks"])
            clips.seed, clips.next_passes = state["seed"], state["next passes"]
        vars(self).update(state["attributes"])


def has_own_getitem(dataset: ClipDataset) -> bool:
    """A subclass's `__getitem__` must not be bypassed."""
    return type(dataset).__getitem__ is not ClipDataset.__getitem__


def clips_of(dataset: ClipDataset) -> Clips:
    return dataset._clips  # noqa: SLF001
