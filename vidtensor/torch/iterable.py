"""Clips of the videos in a stream of samples."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from typing import Any, SupportsFloat, Unpack

import torch

from vidtensor._base import FilePath, OnBadVideo, Policy, checks
from vidtensor._output import DatasetOptions
from vidtensor._reading import DecoderOptions
from vidtensor.data import FrameCache, IndexStore
from vidtensor.data._videos import nothing_was_read
from vidtensor.torch._batch import Batch, allocate_pooled, allocator_for, arguments_of, plain
from vidtensor.torch._clips import Postprocess, Sampling, StreamedClips, in_order
from vidtensor.torch._shared import draw_id, draw_seed


class IterableClipDataset(torch.utils.data.IterableDataset[dict[str, Any]]):
    """Clips of the videos in a stream of dicts, such as a WebDataset or a streaming Hugging Face dataset.

    An item has the sample's other keys, with "video" in place of the encoded one. It also has "frame_indices",
    "pts_seconds", "is_padding" and "geometry", as a `ClipDataset`'s does. Each pass draws new clips.

    A torch `IterableDataset` divides itself among workers and ranks. Any other iterable is divided here, and so must
    give the same order in each of them.

    Args:
        samples: Any iterable of dicts.
        video_key: The key of the video: its bytes, a path, a URL, a `FileRange`, or a dict with "bytes" or "path".
        num_frames_per_clip: The frames in each clip.
        num_indices_between_frames: The step from one frame of a clip to the next.
        seconds_between_frames: That step as a time instead.
        clips_per_video: How many items each sample gives, one after another and from one pass through its video.
        start_seconds: Where the span that clips come from begins: a number, or the key that has it in each sample.
        end_seconds: The same for its end.
        sampling: As for `ClipDataset`. A function gets the sample's place in the stream as its index.
        policy: What a clip gets from a span that is too short: "repeat_last", "wrap" or "error".
        views: How often the transforms are drawn over the same frames.
        postprocess: A function from an item to what is yielded in its place.
        on_bad_video: "raise"; "skip"; or "replace" to give a clip of a sample nearby in a bad one's place. With
            several ranks, "skip" does that too, so that they stay in step.
        seed: It decides all draws. By default it comes from torch's generator.
        rank: This process's rank; by default torch.distributed's.
        world_size: The number of ranks; by default torch.distributed's.
        cache: A `FrameCache`, or its folder.
        indexes: An `IndexStore`, or its path.
        max_open: How many videos each process keeps open between items.
        decoder_options: How each video is opened, such as `limits` and `stream_index`. See `DecoderOptions`.
        **output_options: `transforms`, `dtype`, `layout`, `color`, `tone_map`, `device`, `hwaccel` and `audio`. See
            `OutputOptions`. The output is always torch.

    Raises:
        TypeError: An argument is of the wrong kind.
        ValueError: An argument is invalid. While iterating, a sample lacks a key, or `samples` has been used up.
    """

    def __init__(
        self,
        samples: Iterable[Mapping[str, Any]],
        *,
        video_key: str = "video",
        num_frames_per_clip: int | None = None,
        num_indices_between_frames: int = 1,
        seconds_between_frames: float | None = None,
        clips_per_video: int = 1,
        start_seconds: SupportsFloat | str | None = None,
        end_seconds: SupportsFloat | str | None = None,
        sampling: Sampling = "random",
        policy: Policy = "repeat_last",
        views: int = 1,
        postprocess: Postprocess | None = None,
        on_bad_video: OnBadVideo = "raise",
        seed: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        cache: FrameCache | FilePath | None = None,
        indexes: IndexStore | FilePath | None = None,
        max_open: int = 4,
        decoder_options: DecoderOptions | None = None,
        **output_options: Unpack[DatasetOptions],
    ) -> None:
        self._streamed = StreamedClips(arguments_of(locals()))
        if seed is None:
            self._streamed.recipe.seed = draw_seed()

    def set_epoch(self, epoch: int) -> None:
        """Makes the next pass that of an epoch. If `samples` has a `set_epoch`, that is called too.

        Args:
            epoch: The same epoch gives the same clips of the same stream again.

        Raises:
            ValueError: `epoch` is negative.
        """
        self._streamed.shared.set_epoch(epoch)
        if hasattr(self._streamed.samples, "set_epoch"):
            self._streamed.samples.set_epoch(epoch)

    @property
    def bad_videos(self) -> dict[str, str]:
        """The name and the error of videos that were skipped or replaced, here or in a worker. It keeps up to 256."""
        return self._streamed.bad_videos()

    def __iter__(self) -> Iterator[dict[str, Any]]:
        streamed, info = self._streamed, torch.utils.data.get_worker_info()
        this_pass = draw_id(streamed.shared["epoch"], streamed.shared.begin_pass(), 0, streamed.shared.trainer_steps())
        return _items(streamed, this_pass, *((0, 1) if info is None else (info.id, info.num_workers)))

    def __getstate__(self) -> dict[str, Any]:
        recipe, shared = self._streamed.recipe, self._streamed.shared
        shared.trainer_steps()  # a spawned worker could not find the trainer
        draws = {"seed": recipe.seed, "ranks": shared.ranks(), "shared": shared.memory}
        attributes = {name: value for name, value in vars(self).items() if name != "_streamed"}
        return {"version": 1, "arguments": recipe.arguments, **draws, "attributes": attributes}

    def __setstate__(self, state: dict[str, Any]) -> None:
        checks.version("this dataset", state)
        self._streamed = StreamedClips(state["arguments"], state["shared"], state["ranks"])
        self._streamed.recipe.seed = state["seed"]
        vars(self).update(state["attributes"])


def _items(streamed: StreamedClips, this_pass: int, worker: int, workers: int) -> Iterator[Any]:
    recipe, tickets, has_given_any = streamed.recipe, streamed.tickets(this_pass, worker, workers), False
    allocate = allocator_for(recipe.spec, allocate_pooled)
    with closing(recipe.open_videos):
        while of_sample := dict(enumerate(itertools.islice(tickets, recipe.placing.per_video))):
            items = in_order([streamed.read(of_sample, Batch(len(of_sample), allocate), None)])
            has_given_any |= bool(items)
            yield from map(plain, items)
    if not has_given_any and workers == 1 and (errors := streamed.bad_videos()):
        raise nothing_was_read(errors)


def streamed_of(dataset: IterableClipDataset) -> StreamedClips:
    return dataset._streamed  # noqa: SLF001
