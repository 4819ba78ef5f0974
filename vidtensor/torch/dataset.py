"""A map-style data set of clips."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch

from vidtensor import _checks
from vidtensor.torch import _batch
from vidtensor.torch._clips import Clips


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
        self._clips = Clips(arguments)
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
        self._clips = Clips(state["arguments"], state["shared"])
        self._clips.video_ids = state["video_ids"]
        vars(self).update(state["attributes"])
