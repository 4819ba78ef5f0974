"""Read plans: many requests over many videos, in the order that decodes least."""

from contextlib import closing
from dataclasses import dataclass
from typing import Any, Unpack, get_args

import numpy as np
from numpy.typing import ArrayLike

from vidtensor._base import FilePath, OnBadVideo, Order, Policy, Videos, checks
from vidtensor._output import DatasetOptions
from vidtensor._reading import ClipSpec, DecoderOptions
from vidtensor.data._pipeline import Opener
from vidtensor.data._plan import Epoch, Groups, NextEpochs, PlanState, Reading, Requests, Shard, Survey, take_survey
from vidtensor.data._videos import VideoList
from vidtensor.data.cache import FrameCache
from vidtensor.data.indexes import IndexStore
from vidtensor.data.iterator import SampleIterator
from vidtensor.errors import LimitError


@dataclass(frozen=True, kw_only=True)
class PlanSummary:
    """What a plan decodes, as `ReadPlan.summary` gives it. Printing it gives one sentence.

    Decoded frames are counted before unwanted non-reference frames are dropped, so fewer are often decoded.

    Attributes:
        requests: The requests that are read.
        groups: The passes through a video that serve them.
        frames_wanted: The distinct frames that they ask for.
        frames_decoded: The frames that the plan decodes.
        frames_decoded_one_at_a_time: The frames that reading each request alone would decode.
    """

    requests: int
    groups: int
    frames_wanted: int
    frames_decoded: int
    frames_decoded_one_at_a_time: int

    @property
    def saving(self) -> float:
        """How many times fewer frames the plan decodes than reading each request alone would."""
        return self.frames_decoded_one_at_a_time / max(self.frames_decoded, 1)

    def __str__(self) -> str:
        return (
            f"{self.requests:,} requests in {self.groups:,} groups want {self.frames_wanted:,} frames and decode "
            f"{self.frames_decoded:,}, against {self.frames_decoded_one_at_a_time:,} one at a time ({self.saving:.1f}x)"
        )


class ReadPlan:
    """Requests over many videos, grouped so that each GOP is decoded once. Planning opens each video that is asked for.

    Its `len` is the number of samples in an epoch: the requests, less those of videos that were skipped in planning.

    Args:
        videos: Paths, URLs, bytes or `FileRange`s.
        video_ids: For each request, its video's position in `videos`.
        frame_indices: For each request, the first frame of its clip; or, in two dimensions, all of its frames.
        num_frames_per_clip: The frames in each clip.
        num_indices_between_frames: The step from one frame of a clip to the next.
        policy: What a clip that overruns its video gets: "repeat_last", "wrap" or "error".
        seed: Decides the orders and the random transforms, together with the epoch. All shards must have the same.
        indexes: An `IndexStore`, or its path.
        on_bad_video: With "skip" a request that cannot be read is left out, and with "replace" an earlier one comes
            in its place. With "raise" it is an error.
        decoder_options: How each video is opened, such as `limits` and `stream_index`. See `DecoderOptions`.

    Raises:
        IndexError: A request names a video that is not in the list or, under "raise", a frame that its video lacks.
        ValueError: The arrays do not match, or an argument is invalid.
        VidtensorError: A video is bad under "raise", or most videos are under any policy.
        OSError: A video cannot be found under "raise", or a server is down.
    """

    def __init__(
        self,
        videos: Videos,
        video_ids: ArrayLike,
        frame_indices: ArrayLike,
        *,
        num_frames_per_clip: int = 1,
        num_indices_between_frames: int = 1,
        policy: Policy = "repeat_last",
        seed: int = 0,
        indexes: IndexStore | FilePath | None = None,
        on_bad_video: OnBadVideo = "raise",
        decoder_options: DecoderOptions | None = None,
    ) -> None:
        checks.choice("on_bad_video", on_bad_video, get_args(OnBadVideo))
        seed, opener = checks.integer("seed", seed, 0), Opener(VideoList(videos, decoder_options), indexes)
        clip = ClipSpec.checked(num_frames_per_clip, policy, num_indices_between_frames)
        requests = Requests(len(opener.videos), video_ids, frame_indices, clip)
        if requests.clip.length > opener.videos.opening.limits.max_frames:
            raise LimitError(f"num_frames_per_clip={requests.clip.length} exceeds Limits.max_frames")
        survey = take_survey(requests, opener, on_bad_video)
        self._state = PlanState(opener, requests, survey, seed, on_bad_video, dict(survey.bad), NextEpochs({}))

    def __len__(self) -> int:
        return len(self._state)

    def __repr__(self) -> str:
        return f"ReadPlan({self.summary()})"

    @property
    def bad_videos(self) -> dict[str, str]:
        """The name and the error of each video that was skipped or replaced in this process."""
        return self._state.opener.videos.by_name(self._state.bad)

    def summary(self, *, epoch: int = 0, shard: int = 0, num_shards: int = 1) -> PlanSummary:
        """Returns what an epoch, or one shard of it, decodes in grouped order. It decodes nothing itself.

        Args:
            epoch: The epoch, which decides what falls into each shard.
            shard: The shard to count.
            num_shards: How many shards there are.

        Raises:
            ValueError: `shard` is not smaller than `num_shards`.
        """
        plan, survey, groups = self._state, self._state.survey, self._state.survey.groups
        pieces = plan.pieces(Shard.checked(epoch, shard, num_shards), is_shuffled=True)
        is_whole = pieces.counts == groups.counts[pieces.groups]
        totals = np.array([column[pieces.groups[is_whole]].sum() for column in groups], np.int64)
        for group, first, count in zip(*(column[~is_whole] for column in pieces), strict=True):
            chosen = survey.order[survey.group_starts()[group] + first :][:count]
            if (video_id := int(plan.requests.video_ids[chosen[0]])) not in survey.bad:
                with closing(plan.opener.open(video_id)) as video:
                    totals += [column.sum() for column in Groups.of(plan.requests, chosen, video.timeline)]
        _, wanted, decoded, decoded_alone = totals.tolist()
        frames = {"frames_wanted": wanted, "frames_decoded": decoded, "frames_decoded_one_at_a_time": decoded_alone}
        return PlanSummary(requests=int(pieces.counts.sum()), groups=len(pieces.groups), **frames)

    def iterate(
        self,
        *,
        epoch: int | None = None,
        shard: int = 0,
        num_shards: int = 1,
        shuffle_buffer: int | None = None,
        shuffle_buffer_bytes: int | None = None,
        order: Order = "grouped",
        max_open: int = 4,
        cache: FrameCache | FilePath | None = None,
        threads: int = 1,
        seed: int | None = None,
        **output_options: Unpack[DatasetOptions],
    ) -> SampleIterator:
        """Returns an iterator over the `Sample`s of one shard of an epoch. Over all shards, every request comes once.

        Args:
            epoch: It decides the order and the random transforms. By default it is this shard's next one.
            shard: The shard to read.
            num_shards: How many shards there are.
            shuffle_buffer: The most samples that wait to be drawn at random. 0 turns the buffer off or, beside
                `shuffle_buffer_bytes`, leaves that the only bound. If neither is given, grouped order has 1,024 samples
                within 1 GiB, and the other orders have no buffer.
            shuffle_buffer_bytes: The most bytes that those samples take.
            order: "grouped" shuffles the groups, and "sequential" does not. "random" shuffles the requests and reads
                each alone, which suits a `cache`.
            max_open: How many videos are kept open.
            cache: A `FrameCache`, or its folder.
            threads: The most threads that decode, or 0 for every core allowed.
            seed: The seed of the random transforms, in place of the plan's.
            **output_options: `transforms`, `dtype`, `layout`, `color`, `tone_map`, `output`, `device`, `hwaccel` and
                `audio`. See `OutputOptions`.

        Raises:
            ValueError: An argument is invalid. What a bad video causes is raised by the iterator.
        """
        plan, part = self._state, Shard.checked(0 if epoch is None else epoch, shard, num_shards)
        if epoch is None:
            part = part._replace(epoch=plan.next_epochs.of(part))
        buffer = {"shuffle_buffer": shuffle_buffer, "shuffle_buffer_bytes": shuffle_buffer_bytes}
        others = {"order": order, "max_open": max_open, "cache": cache, "threads": threads, "seed": seed}
        reading = Reading.checked({**buffer, **others, **output_options})
        plan.check_threads(reading.threads)
        plan.next_epochs.note(part)
        return SampleIterator(Epoch(plan, part, reading, plan.on_bad_video, plan), 0, epoch is None)

    def __getstate__(self) -> dict[str, Any]:
        plan, requests, clip = self._state, self._state.requests, self._state.requests.clip
        return {
            "version": 2,
            "videos": plan.opener.videos.column,
            "folder": plan.opener.videos.folder,
            "decoder_options": plan.opener.videos.opening.given,
            "indexes": plan.opener.store,
            "requests": (requests.video_ids, requests.frames, clip.length, clip.step, clip.policy),
            "seed": plan.seed,
            "on_bad_video": plan.on_bad_video,
            "survey": plan.survey._asdict() | {"groups": plan.survey.groups._asdict()},
            "bad": plan.bad,
            "next epochs": plan.next_epochs.stored(),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        checks.version("this plan", state, 2)
        opener = Opener(VideoList(state["videos"], state.get("decoder_options"), state.get("folder")), state["indexes"])
        video_ids, frames, length, step, policy = state["requests"]
        requests = Requests(len(opener.videos), video_ids, frames, ClipSpec(length, policy, step))
        survey = Survey(**state["survey"] | {"groups": Groups(**state["survey"]["groups"])})
        rest = state["seed"], state["on_bad_video"], state["bad"], NextEpochs(state.get("next epochs", {}))
        self._state = PlanState(opener, requests, survey, *rest)


def state_of(plan: ReadPlan) -> PlanState:
    checks.instance("plan", plan, ReadPlan, "a vidtensor.data.ReadPlan")
    return plan._state  # noqa: SLF001
