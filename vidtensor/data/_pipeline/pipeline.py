"""From clips that have been placed to samples, through the cache and under the bad-video policy."""

from array import array
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from vidtensor import _core
from vidtensor._base import OnBadVideo, Pixels, Purpose, check_not_stopped
from vidtensor._output import OutputSpec, Views
from vidtensor._reading import MANY_FRAMES, VideoReader
from vidtensor.data._cache import RawReader, size_to_build
from vidtensor.data._pipeline.open_videos import OpenVideo, OpenVideos
from vidtensor.data._pipeline.window import SlidingWindow
from vidtensor.data._videos import Tally, is_fault_of_video
from vidtensor.data.samples import Sample
from vidtensor.errors import VidtensorError


class Clip(NamedTuple):
    number: int  # the caller's own, which comes back as the sample's `request`
    frames: NDArray[np.int64]
    draw_id: int  # this, `key` and the seed decide its random transforms
    key: int
    spec: OutputSpec | None = None  # in place of the pipeline's


class Group(NamedTuple):
    """Clips that one pass through the video serves, in the order of their earliest frames."""

    clips: Iterable[Clip]
    rows: NDArray[Any] | None  # the frames of all the clips, or None if each is read by itself


# Places the clips with these numbers, once their video is open.
Place = Callable[[OpenVideo, Sequence[int]], Iterable[Group]]
# Gives the memory for the clip with this number, shape and dtype.
Slots = Callable[[int, tuple[int, ...], str], Pixels]


class BadVideoLog(Protocol):
    """Where a plan or a dataset keeps what it has learnt of its videos."""

    @property
    def tally(self) -> Tally: ...
    def note_bad(self, video_id: int, message: str) -> None: ...


class Pipeline(NamedTuple):
    """Threads may share it. Its callers differ only in how they place clips, and in what they substitute."""

    videos: OpenVideos
    spec: OutputSpec
    seed: int
    on_bad_video: OnBadVideo
    log: BadVideoLog
    draw_count: int = 1  # how often each clip's transforms are drawn

    def read(
        self, video_id: int, numbers: Sequence[int], place: Place, slots: Slots | None, retries: bool
    ) -> Generator[tuple[int, Sample | Exception], None, None]:
        """Yields each number with its sample, or with the error of a bad video if the policy tolerates that.

        With `retries`, the clips that are left after a failure are each tried alone, as damage may have spared some.
        """
        done = array("q")
        try:
            with closing(self._read_or_fail(video_id, numbers, place, slots, done)) as samples:
                for sample in samples:
                    if len(done) == 1 and self.on_bad_video != "raise":
                        self.log.tally.note_read(video_id)
                    yield sample.request, sample
        except Exception as error:
            if self.on_bad_video == "raise" or not is_fault_of_video(error):
                raise
            message = self.videos.opener.videos.describe(video_id, error)
            self.log.note_bad(video_id, message)
            self.log.tally.note_bad(video_id, error, message)
            for number in _without(numbers, done):
                yield from self.read(video_id, [number], place, slots, retries=False) if retries else [(number, error)]

    def _read_or_fail(
        self, video_id: int, numbers: Sequence[int], place: Place, slots: Slots | None, done: "array[int]"
    ) -> Generator[Sample, None, None]:
        """If the video's cache entry fails on the way, the rest comes from the video itself."""
        while len(done) < len(numbers):
            failure_of_sound = None
            with self.videos.lease(video_id) as video:
                for sample in self._decode_groups(video, place(video, _without(numbers, done)), slots):
                    try:
                        sample.audio = self.spec.audio and self.videos.sound_of(video, sample.indices, self.spec)
                    except (VidtensorError, OSError) as error:  # the lease would blame it on a cache entry
                        failure_of_sound = error
                        break
                    done.append(sample.request)
                    yield sample
            if failure_of_sound is not None:
                raise failure_of_sound

    def _decode_groups(self, video: OpenVideo, groups: Iterable[Group], slots: Slots | None) -> Iterator[Sample]:
        for group in groups:
            window = None
            if group.rows is not None and isinstance(video.reader, VideoReader):
                window = SlidingWindow(video.reader, group.rows)
            for clip in group.clips:
                yield self._decode(video, clip, window, slots)

    def _decode(self, video: OpenVideo, clip: Clip, window: SlidingWindow | None, slots: Slots | None) -> Sample:
        check_not_stopped()  # a short clip is over before the core would look
        spec, views, count = clip.spec or self.spec, self.views(video, clip), self._view_count
        shape = spec.clip_shape(count, len(clip.frames), views.size)
        self._check_bytes(video, shape)
        out = None if slots is None else slots(clip.number, shape, spec.dtype)
        # Reading writes the indices of substitutes into this copy.
        frames = clip.frames.copy() if count == 1 else np.tile(clip.frames, (count, 1))
        if window is not None:
            data = window.read(frames, spec, views, out)
        elif isinstance(video.reader, RawReader):
            data = video.reader.read(frames, spec, views, out)
        else:
            data = video.reader.read(frames, spec, views, out, _core.ACCESS_RANDOM)
        if count == 1:
            return Sample(clip.number, video.video_id, data, frames, views.geometry[0].copy())
        return Sample(clip.number, video.video_id, data, frames[0], np.resize(views.geometry, (count, 2, 3)))

    @property
    def _view_count(self) -> int:
        return self.draw_count * self.spec.crop_count

    def check_length(self, video: OpenVideo, length: int) -> None:
        """Refuses too large a clip before its frames are placed."""
        if length * self._view_count > MANY_FRAMES:
            size = self._replace(draw_count=1).views(video, Clip(0, np.broadcast_to(np.int64(0), length), 0, 0)).size
            self._check_bytes(video, self.spec.clip_shape(self._view_count, length, size))

    def _check_bytes(self, video: OpenVideo, shape: tuple[int, ...]) -> None:
        self.spec.check_bytes(shape, self.videos.opener.videos.opening.limits, video.name)

    def views(self, video: OpenVideo, clip: Clip) -> Views:
        spec, count, cache = clip.spec or self.spec, len(clip.frames), self.videos.cache
        draws = _core.Draws(self.seed, clip.draw_id, Purpose.TRANSFORMS, clip.key) if spec.is_random else None
        stored_size = None if video.reader.size == video.size else video.reader.size
        try:
            if cache and cache.size and (needed := size_to_build(cache.size, spec, video.size, count, video.stretch)):
                raise ValueError(
                    f"the frame cache has size={cache.size}, which these transforms would enlarge or pad, though "
                    f"the video has {video.size[1]}x{video.size[0]} pixels: build it with size={needed} or more"
                )
            return spec.views(video.size, self.draw_count, count, draws, video.stretch, stored_size, takes_crops=True)
        except ValueError as error:
            raise type(error)(f"{video.name}: {error}") from None


def _without(numbers: Sequence[int], done: "array[int]") -> Sequence[int]:
    return np.asarray(numbers)[~np.isin(numbers, done)].tolist() if done else numbers
