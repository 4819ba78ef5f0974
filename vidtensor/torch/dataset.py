"""A map-style dataset of clips."""

from collections.abc import Sequence
from functools import partial
from typing import Any, SupportsIndex, Unpack

import torch

from vidtensor._base import FilePath, Labels, OnBadVideo, Policy, Videos, checks
from vidtensor._output import DatasetOptions
from vidtensor._reading import DecoderOptions
from vidtensor.data import FrameCache, IndexStore
from vidtensor.torch._batch import allocate_pooled, allocate_shared, arguments_of, plain
from vidtensor.torch._clips import BucketSampler, Clips, LoaderContext, Postprocess, Sampling, Seconds
from vidtensor.torch._shared import SharedState, draw_seed


class ClipDataset(torch.utils.data.Dataset[dict[str, Any]]):
    """Clips of many videos. Every read of an item draws its position and its augmentations anew.

    An item is a dict of "video", "label" if there are labels, "index" (the video's row), "frame_indices",
    "pts_seconds", "is_padding" and "geometry". A stock DataLoader has each batch decoded straight into one tensor, in
    shared memory if it has workers.

    Args:
        videos: Paths, URLs, bytes, `FileRange`s, or Hugging Face's dicts with "bytes" or "path". Any sequence with
            `__len__` and `__getitem__` serves, and a row is read only when its item is.
        labels: A list, array, tensor, pandas column or other sequence, with one label for each video.
        num_frames_per_clip: The frames in each clip. With `buckets` or a callable `sampling`, it is not needed.
        num_indices_between_frames: The step from one frame of a clip to the next.
        seconds_between_frames: That step as a time instead. Each frame is then the one on screen at its time.
        clips_per_video: How many items each video gives. Those of video `i` begin at `i * clips_per_video`.
        start_seconds: Where the span that clips come from begins: a number, or one for each video.
        end_seconds: The same for its end.
        sampling: "random"; "regular" to spread a span's clips evenly, with a single one in the middle; "segments" to
            draw one frame from each of `num_frames_per_clip` equal parts of its time; "uniform" to take the middle of
            each; or a function of `(index, first, stop, rng)` that returns frame indices from `range(first, stop)`.
        policy: What a clip gets from a span that is too short: "repeat_last", "wrap" or "error".
        views: How often the transforms are drawn over the same frames, which are decoded once. With more than one
            view, as from a `ThreeCrop` too, "video" and "geometry" have a leading axis for them.
        buckets: Shapes `(frames, height, width)`. Each row takes the nearest aspect, at the longest length that it can
            fill, and is resized to cover it before the transforms apply. See `batch_sampler`.
        postprocess: A function from an item to what is returned in its place. It runs in the worker or thread, and
            what it draws from torch is decided by the seed.
        on_bad_video: "raise"; "skip" to leave a bad sample out of its batch; or "replace" to give an item that was
            asked for earlier in its place. With the last two, items also have "is_substitute".
        seed: It decides all draws. By default it comes from torch's generator, so the same script gives the same clips.
        cache: A `FrameCache`, or its folder.
        indexes: An `IndexStore`, or its path.
        max_open: How many videos each process keeps open between items.
        decoder_options: How each video is opened, such as `limits` and `stream_index`. See `DecoderOptions`.
        **output_options: `transforms`, `dtype`, `layout`, `color`, `tone_map`, `device`, `hwaccel` and `audio`. See
            `OutputOptions`. The output is always torch.

    Raises:
        TypeError: An argument is of the wrong kind.
        ValueError: An argument is invalid, there are not as many labels or times as videos, or a span is empty or
            reversed. No video is opened here, so what a bad one causes is raised when it is read.
    """

    def __init__(
        self,
        videos: Videos,
        labels: Labels | None = None,
        *,
        num_frames_per_clip: int | None = None,
        num_indices_between_frames: int = 1,
        seconds_between_frames: float | None = None,
        clips_per_video: int = 1,
        start_seconds: Seconds = None,
        end_seconds: Seconds = None,
        sampling: Sampling = "random",
        policy: Policy = "repeat_last",
        views: int = 1,
        buckets: Sequence[Sequence[int]] | None = None,
        postprocess: Postprocess | None = None,
        on_bad_video: OnBadVideo = "raise",
        seed: int | None = None,
        cache: FrameCache | FilePath | None = None,
        indexes: IndexStore | FilePath | None = None,
        max_open: int = 4,
        decoder_options: DecoderOptions | None = None,
        **output_options: Unpack[DatasetOptions],
    ) -> None:
        self._clips = Clips(arguments_of(locals()))
        if seed is None:
            self._clips.recipe.seed = draw_seed()

    def __len__(self) -> int:
        return len(self._clips)

    def __getitem__(self, index: SupportsIndex) -> dict[str, Any]:
        [item] = self._clips.read_batch([index], allocate_pooled)
        return plain(item)  # type: ignore[no-any-return]

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        if has_own_getitem(self):
            read = self._clips.read_through
            items = [item for index in indices for item in read(self.__getitem__, index, LoaderContext(may_skip=True))]
            return items or [self[index] for index in indices[:1]]
        in_worker = torch.utils.data.get_worker_info() is not None
        return self._clips.read_batch(indices, allocate_shared if in_worker else allocate_pooled)

    def batch_sampler(
        self,
        batch_size: int,
        *,
        shuffle: bool = True,
        drop_last: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> torch.utils.data.Sampler[list[int]]:
        """Returns a DataLoader's `batch_sampler`, whose batches each hold one bucket. A `ClipLoader` needs none.

        Every rank gets equally many batches, and the same bucket at each step. The first call opens every video.

        Args:
            batch_size: The most items in a batch.
            shuffle: Whether each pass has a new random order.
            drop_last: Whether each bucket's last batch is left out if it is not full.
            rank: This process's rank; by default torch.distributed's.
            world_size: The number of ranks; by default torch.distributed's.

        Raises:
            ValueError: The dataset has no buckets, or a row is too short for all of them. If the dataset skips or
                replaces bad videos, such a row is left out instead.
        """
        return BucketSampler(partial(clips_of, self), batch_size, shuffle, drop_last, (rank, world_size))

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
        state = {"arguments": clips.recipe.arguments, "video_ids": clips.video_ids, "shared": clips.shared.memory}
        clips.shared.trainer_steps()  # a spawned worker could not find the trainer
        draws = {"seed": clips.recipe.seed, "ranks": clips.shared.ranks(), "next passes": clips.next_passes}
        return {"version": 3, **state, **draws, "buckets": clips.row_buckets, "attributes": attributes}

    def __setstate__(self, state: dict[str, Any]) -> None:
        version = checks.version("this dataset", state, 3)
        clips = self._clips = Clips(state["arguments"])
        clips.video_ids, clips.row_buckets = state["video_ids"], state.get("buckets")
        if version == 1:
            clips.shared = SharedState.from_format_1(len(clips.videos), len(clips), state["shared"])
        else:
            clips.shared = SharedState(len(clips.videos), len(clips), state["shared"], pickled_ranks=state["ranks"])
            clips.recipe.seed, clips.next_passes = state["seed"], state["next passes"]
        vars(self).update(state["attributes"])


def has_own_getitem(dataset: ClipDataset) -> bool:
    """A subclass's `__getitem__` must not be bypassed."""
    return type(dataset).__getitem__ is not ClipDataset.__getitem__


def clips_of(dataset: ClipDataset) -> Clips:
    return dataset._clips  # noqa: SLF001
