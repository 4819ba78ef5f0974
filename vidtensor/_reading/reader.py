"""The internal reader of one video, behind `VideoDecoder`, the samplers, the datasets and the cache."""

import math
from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vidtensor import _core
from vidtensor._base import OnError, Pixels, Seed, SeedStream, Source, Stretch, check_seed, printable
from vidtensor._output import DEFAULT_SPEC, CallOptions, OutputSpec, Views, produce, wrap_samples, writable_memory
from vidtensor._reading.sound import Sounds, open_sound
from vidtensor._reading.timeline import Timeline
from vidtensor._sources import ResolvedSource, UrlReader
from vidtensor.errors import LimitError
from vidtensor.frames import FrameBatch
from vidtensor.limits import DEFAULT_LIMITS, Limits, timed
from vidtensor.transforms._view import SQUARE

AS_TAGGED = -1  # for a colour tag that is not overridden
BEST_STREAM = -1
MANY_FRAMES = 1000  # placing fewer takes too little memory to be worth a check of its own


def stretch_of(aspect: tuple[int, int], is_transposed: bool) -> Stretch:
    """The pixel aspect applies along the stored rows, so a rotation moves it to the other axis."""
    width, height = aspect
    return (height / width, 1.0) if is_transposed else (1.0, width / height)


class VideoReader:
    """It takes arguments that have been checked, and frame indices that exist. Use it in `contextlib.closing`."""

    def __init__(
        self,
        source: ResolvedSource,
        timeline: Timeline | None = None,
        threads: int = 1,
        stream_index: int = BEST_STREAM,
        on_error: OnError = "raise",
        limits: Limits | None = None,
        color_tags: tuple[int, int] = (AS_TAGGED, AS_TAGGED),
        scans: bool = False,
        fast_decode: bool = False,
        is_for_reuse: bool = False,
    ) -> None:
        index, limits = None if timeline is None else timeline.core, limits or DEFAULT_LIMITS
        bounds = limits.max_pixels, limits.max_frames, limits.max_seconds or 0
        reading = stream_index, threads, _core.ON_ERROR.index(on_error), *bounds, *color_tags
        choices = source.peak_nits, index, scans, is_for_reuse, fast_decode
        self.core = _core.Decoder(source.content, source.offset, source.size, source.name, *reading, *choices)
        self._traffic = source.content.traffic if isinstance(source.content, UrlReader) else None
        self.name, self.limits, self.is_local = printable(source.name), limits, not callable(source.content)
        self.origin: Source | None = source.origin  # None once it is closed
        self.timeline, self.size = Timeline(self.core.index()), self.core.size()
        self.defaults, self.seeds = DEFAULT_SPEC, SeedStream(None)  # for the calls that take keywords
        self._source: ResolvedSource | None = source
        self._sounds = Sounds(self.name, self.timeline, limits)

    def close(self) -> None:
        self.core.close()
        self.origin = self._source = None
        self._sounds.close()

    def _open_sound(self, stream_index: int | None) -> _core.Sound:
        if (source := self._source) is None:
            raise ValueError(f"{self.name}: the decoder is closed")
        return open_sound(source, stream_index, self.limits, self.timeline, self.core)

    def sound_of(self, indices: NDArray[np.int64], spec: OutputSpec) -> Pixels:
        """Returns None unless the options ask for audio."""
        if spec.audio is None:
            return None
        return wrap_samples(self._sounds.of_clips(spec.audio, indices, self._open_sound), spec)

    def stats(self) -> dict[str, int]:
        """For a URL, the bytes are those that were downloaded."""
        return self.core.stats() | ({} if self._traffic is None else {"bytes_read": self._traffic.bytes_fetched})

    @cached_property
    def stretch(self) -> Stretch:
        aspect = self.core.picture_info(_core.ACCESS_SEQUENTIAL)["aspect"]  # often that frame is read next
        return stretch_of(aspect, self.core.info()["is_transposed"])

    def timed(self) -> AbstractContextManager[None]:
        return timed(self.limits, self.name)

    def check_count(self, frames: float) -> None:
        if frames > self.limits.max_frames:
            limit = f"Limits.max_frames={self.limits.max_frames}"
            raise LimitError(f"{self.name}: a request for {frames} frames exceeds {limit}")

    def check_request(self, leading: tuple[int, ...], given: Mapping[str, Any]) -> None:
        """Refuses a result of (frames,) or (clips, frames) before its frames are placed and its views are drawn."""
        self.check_count(count := math.prod(leading))
        if count > MANY_FRAMES:
            spec = self.defaults.overridden(given)
            if spec.crop_count > 1:
                leading = spec.crop_count * math.prod(leading[:-1]), leading[-1]
            shape = spec.shape(leading, self.views(spec, 1, leading[-1], {"seed": 0}, takes_crops=True).size)
            if given.get("out") is None:
                spec.check_bytes(shape, self.limits, self.name)
            else:
                writable_memory(given["out"], shape, spec.dtype)

    def seed_for(self, given: Mapping[str, Any]) -> Seed:
        return check_seed(given["seed"]) if "seed" in given else self.seeds.generator()

    def views(
        self, spec: OutputSpec, clip_count: int, frame_count: int, given: Mapping[str, Any], takes_crops: bool = False
    ) -> Views:
        seed = self.seed_for(given) if spec.is_random or "seed" in given else None
        stretch = self.stretch if spec.squares_pixels else SQUARE
        return spec.views(self.size, clip_count, frame_count, seed, stretch, None, takes_crops)

    def read(
        self,
        indices: NDArray[np.int64],
        spec: OutputSpec,
        views: Views,
        out: Pixels,
        access: int,
        damaged: NDArray[np.bool_] | None = None,
    ) -> Pixels:
        """`indices` has up to two dimensions, and is updated where a substitute frame was used.

        `access` is one of the core's ACCESS hints, which say whether the next read will go on from this one.
        `damaged` has the shape of `indices`, and is set where a frame was concealed or substituted.
        """
        shape = spec.shape(indices.shape, views.size)
        self.check_count(indices.size)
        if out is None:
            spec.check_bytes(shape, self.limits, self.name)
        clips = indices if indices.ndim == 2 else indices.reshape(1, indices.size)
        write = partial(self.core.read, clips, damaged, access, _core.HWACCELS.index(spec.hwaccel))
        return produce(spec, views, shape, out, write)

    def batch(self, indices: NDArray[np.int64], given: CallOptions) -> FrameBatch:
        """Reads for a getter or a sampler, with the call's own keywords."""
        spec, out = self.defaults.overridden(given), given.get("out")
        if given.get("audio") is not None and not indices.ndim:
            raise TypeError("a single Frame has no audio: use a call that gives a FrameBatch, such as get_frames_at")
        clip_count, frame_count = indices.shape if indices.ndim == 2 else (1, indices.size)
        with self.timed():
            views = self.views(spec, max(clip_count, 1), frame_count, given, takes_crops=indices.ndim > 0)
            if spec.crop_count > 1:
                indices = indices.reshape(clip_count, frame_count).repeat(spec.crop_count, axis=0)
                clip_count = len(indices)
            damaged = np.zeros(indices.shape, bool)
            data = self.read(indices, spec, views, out, _core.ACCESS_UNKNOWN, damaged)
            audio = self.sound_of(indices, spec) if indices.ndim else None
        geometry = views.geometry.repeat(clip_count // len(views.geometry), axis=0)
        times = self.timeline.pts[indices], self.timeline.durations[indices]
        geometry = geometry if indices.ndim == 2 else geometry[0]
        return FrameBatch(
            data, *times, indices, geometry, layout=spec.layout, color=spec.color, damaged=damaged, audio=audio
        )
