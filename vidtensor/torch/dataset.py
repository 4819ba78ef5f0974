"""A map-style data set of clips."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import torch

from vidtensor import _checks
from vidtensor.torch import _batch
from vidtensor.torch._clips import Clips, Relay
from vidtensor.torch._shared import Shared


class ClipDataset(torch.utils.data.Dataset[dict[str, Any]]):
    """`clips_per_video` clips of each video. Every read of an item draws its position and augmentations anew.

    They follow from `seed`, which by default is taken from torch's generator, so the same script gives the same clips.

    An item is a dict of "video", "label" if there are labels, "index" (the video's), "frame_indices" and "geometry".
    A stock DataLoader has each batch decoded straight into one tensor, in shared memory if it has workers.

    `sampling="regular"` spreads a video's clips evenly, or takes the middle one. `on_bad_video="skip"` leaves a bad
    sample out of its batch, and "replace" gives one of the items that were asked for before; items then also have
    "is_substitute". `cache` is a `FrameCache` and `indexes` an `IndexStore`.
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
        seed: int | None = None,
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
        self._clips = Clips(arguments)
        self._clips.draw_seed()

    def __len__(self) -> int:
        return len(self._clips)

    def __getitem__(self, index: int) -> dict[str, Any]:
        [item] = self._clips.read_batch([index], _batch.allocate_pooled)
        return dict(item)

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        if self._has_own_items():
            read = partial(self._clips.read_through, self.__getitem__)
            items = [item for index in indices for item in read(index, Relay(may_skip=True))]
            return items or [self[index] for index in indices[:1]]
        in_worker = torch.utils.data.get_worker_info() is not None
        return self._clips.read_batch(indices, _batch.allocate_shared if in_worker else _batch.allocate_pooled)

    def _has_own_items(self) -> bool:
        """A subclass's `__getitem__` must not be bypassed."""
        return type(self).__getitem__ is not ClipDataset.__getitem__

    def set_epoch(self, epoch: int) -> None:
        """Makes the next read of each item that epoch's, whatever was read before. Training does not need it."""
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
        version = _checks.version("this data set", state, 2)
        clips = self._clips = Clips(state["arguments"])
        clips.video_ids, counts = state["video_ids"], (len(clips.videos), len(clips))
        if version == 1:
            clips.shared = Shared.from_format_1(*counts, state["shared"])
        else:
            clips.shared = Shared(*counts, state["shared"], pickled_ranks=state["ranks"])
            clips.seed, clips.next_passes = state["seed"], state["next passes"]
        vars(self).update(state["attributes"])
