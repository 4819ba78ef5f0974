"""Read plans: many requests over many videos, in the order that decodes least."""

import mmap
import os
import weakref
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Unpack

import numpy as np

from vidtensor import _checks
from vidtensor._options import DefaultOptions
from vidtensor.data._epoch import Epoch, Shard, pieces_of
from vidtensor.data._faults import ON_BAD_VIDEO, Tally
from vidtensor.data._reader import Opener
from vidtensor.data._requests import Groups, Requests, Survey, take_survey
from vidtensor.data._videos import Videos
from vidtensor.data.samples import SampleIterator


@dataclass(frozen=True, kw_only=True)
class PlanSummary:
    """Decoded frames are counted before unwanted non-reference frames are dropped, which saves some on both sides."""

    requests: int
    groups: int
    frames_wanted: int
    frames_decoded: int
    frames_decoded_one_at_a_time: int

    @property
    def saving(self) -> float:
        return self.frames_decoded_one_at_a_time / max(self.frames_decoded, 1)

    def __str__(self) -> str:
        return (
            f"{self.requests:,} requests in {self.groups:,} groups want {self.frames_wanted:,} frames and decode "
            f"{self.frames_decoded:,}, against {self.frames_decoded_one_at_a_time:,} one at a time ({self.saving:.1f}x)"
        )


class _NextEpochs:
    """The epoch that each shard takes next. Workers share the memory, and so go on from earlier ones."""

    _SLOTS = 1 << 18  # one for each shard of any number of shards up to 723, and rarely the same beyond

    def __init__(self, stored: Any) -> None:
        if isinstance(stored, dict):
            self._map(-1)
            self._next[list(stored)] = list(stored.values())
        else:
            self._map(stored.detach())

    def _map(self, descriptor: int) -> None:
        """-1 stands for memory that only a fork shares."""
        self._descriptor, self._next = descriptor, np.frombuffer(mmap.mmap(descriptor, 8 * self._SLOTS), np.int64)
        if descriptor >= 0:
            weakref.finalize(self, os.close, descriptor)

    def _slot(self, part: Shard) -> int:
        return (part.num_shards * (part.num_shards - 1) // 2 + part.shard) % self._SLOTS

    def of(self, part: Shard) -> int:
        return int(self._next[self._slot(part)])

    def note(self, part: Shard) -> None:
        self._next[self._slot(part)] = (part.epoch + 1) % 2**63

    def stored(self) -> Any:
        """A copy, or for a process that is being spawned, memory that can be handed to it."""
        import tempfile
        from multiprocessing import context, reduction

        if context.get_spawning_popen() is not None:
            if self._descriptor < 0:
                with tempfile.TemporaryFile() as file:
                    self._next.tofile(file)
                    self._map(os.dup(file.fileno()))
            return reduction.DupFd(self._descriptor)
        return {slot: int(self._next[slot]) for slot in np.flatnonzero(self._next).tolist()}


class ReadPlan:
    """Requests over many videos, grouped so that each keyframe interval is decoded once. It opens each video to plan.

    Request `i` is for `videos[video_ids[i]]`. `frame_indices` holds the first frame of each request's clip, or is 2-D
    with each request's own frames. `indexes` is an `IndexStore`. With `on_bad_video="skip"` a request that cannot be
    read is left out, and with "replace" an earlier one comes in its place. Under either, it is an error if most
    videos are bad.
    """

    def __init__(
        self,
        videos: Iterable[Any],
        video_ids: Any,
        frame_indices: Any,
        *,
        num_frames_per_clip: int = 1,
        num_indices_between_frames: int = 1,
        policy: str = "repeat_last",
        seed: int = 0,
        indexes: Any = None,
        on_bad_video: str = "raise",
    ) -> None:
        self._seed = _checks.integer("seed", seed, 0)
        self._on_bad_video = _checks.choice("on_bad_video", on_bad_video, ON_BAD_VIDEO)
        self._opener = Opener(Videos(videos), indexes)
        clips = num_frames_per_clip, num_indices_between_frames, policy
        self._requests = Requests(len(self._opener.videos), video_ids, frame_indices, *clips)
        self._survey = take_survey(self._requests, self._opener, on_bad_video)
        self._bad, self._epochs = dict(self._survey.bad), _NextEpochs({})

    @cached_property
    def _tally(self) -> Tally:
        opened, bad = np.flatnonzero(self._survey.frame_counts), list(self._survey.bad)
        tally = Tally(np.zeros(len(self._opener.videos), np.uint8), len(opened) + len(bad))
        tally.note_planned(opened, bad)
        return tally

    def __len__(self) -> int:
        """The samples of an epoch: the requests, less those of the videos that were skipped in planning."""
        return len(self._survey.order)

    def __repr__(self) -> str:
        return f"ReadPlan({self.summary()})"

    @property
    def bad_videos(self) -> dict[str, str]:
        """The name and the error of each video that was skipped or replaced in this process."""
        return self._opener.videos.by_name(self._bad)

    def summary(self, *, epoch: int = 0, shard: int = 0, num_shards: int = 1) -> PlanSummary:
        """What an epoch, or one shard of it, decodes in grouped order."""
        survey, groups = self._survey, self._survey.groups
        pieces = pieces_of(survey, Shard.checked(epoch, shard, num_shards, "grouped"), self._seed)
        is_whole = pieces.counts == groups.counts[pieces.groups]
        totals = np.array([column[pieces.groups[is_whole]].sum() for column in groups], np.int64)
        for group, first, count in zip(*(column[~is_whole] for column in pieces), strict=True):
            chosen = survey.order[survey.group_starts()[group] + first :][:count]
            if (video_id := int(self._requests.video_ids[chosen[0]])) not in survey.bad:
                with self._opener.open(video_id) as decoder:
                    totals += [column.sum() for column in Groups.of(self._requests, chosen, decoder.index)]
        return PlanSummary(
            requests=int(pieces.counts.sum()),
            groups=len(pieces.groups),
            frames_wanted=int(totals[1]),
            frames_decoded=int(totals[2]),
            frames_decoded_one_at_a_time=int(totals[3]),
        )

    def iterate(
        self,
        *,
        epoch: int | None = None,
        shard: int = 0,
        num_shards: int = 1,
        shuffle_buffer: int | None = None,
        shuffle_buffer_bytes: int | None = None,
        order: str = "grouped",
        max_open: int = 4,
        cache: Any = None,
        threads: int = 1,
        **output_options: Unpack[DefaultOptions],
    ) -> SampleIterator:
        """One shard of an epoch, by default of that shard's next. Over all shards, every request comes once.

        `order` is "grouped" (the groups are shuffled), "sequential" (they are not) or "random" (the requests are, and
        each is read alone: use it with a `cache`). Samples then pass through a shuffle buffer that holds at most
        `shuffle_buffer` of them and `shuffle_buffer_bytes`; in grouped order, by default 1,024 within 1 GiB. Random
        transforms follow from seed, epoch and request.
        """
        part = Shard.checked(0 if epoch is None else epoch, shard, num_shards, order)
        if epoch is None:
            part = part._replace(epoch=self._epochs.of(part))
        buffer = shuffle_buffer, shuffle_buffer_bytes
        samples = SampleIterator(Epoch(self, part, epoch is None, *buffer, max_open, cache, threads, output_options))
        self._epochs.note(part)
        return samples

    def _iterate_aside(self, **arguments: Any) -> SampleIterator:
        """For a caller that counts epochs itself, and must not move those of `iterate`."""
        twin = ReadPlan.__new__(ReadPlan)
        vars(twin).update(vars(self), _tally=self._tally, _epochs=_NextEpochs({}))
        return twin.iterate(**arguments)

    def __getstate__(self) -> dict[str, Any]:
        requests = self._requests
        return {
            "version": 2,
            "videos": self._opener.videos.sources,
            "indexes": self._opener.store,
            "requests": (requests.video_ids, requests.frames, requests.length, requests.step, requests.policy),
            "seed": self._seed,
            "on_bad_video": self._on_bad_video,
            "survey": self._survey._asdict() | {"groups": self._survey.groups._asdict()},
            "bad": self._bad,
            "next epochs": self._epochs.stored(),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        _checks.version("this plan", state, 2)
        self._epochs = _NextEpochs(state.get("next epochs", {}))
        self._seed, self._on_bad_video, self._bad = state["seed"], state["on_bad_video"], state["bad"]
        self._opener = Opener(Videos(state["videos"]), state["indexes"])
        self._requests = Requests(len(self._opener.videos), *state["requests"])
        self._survey = Survey(**state["survey"] | {"groups": Groups(**state["survey"]["groups"])})
