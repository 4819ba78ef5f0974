"""Reading given frames of one video through a frame cache, for callers that have no list of videos."""

import numpy as np
from numpy.typing import NDArray

from vidtensor import _core
from vidtensor._base import Pixels
from vidtensor._output import OutputSpec
from vidtensor._reading import DecoderOptions
from vidtensor.data._cache import CacheFolder, RawReader
from vidtensor.data._pipeline.open_videos import OpenVideos
from vidtensor.data._pipeline.opener import Opener
from vidtensor.data._videos import VideoList


class SingleVideo:
    """Threads may share it, and it survives a fork. The cache must hold frames at their own size."""

    def __init__(self, source: str, options: DecoderOptions, cache: CacheFolder, spec: OutputSpec) -> None:
        self._videos = OpenVideos(Opener(VideoList([source], options), None), cache, spec, max_open=1)
        self._limits = self._videos.opener.videos.opening.limits

    def read(self, frames: NDArray[np.int64], spec: OutputSpec) -> Pixels:
        """`spec` may differ from the first in its dtype and layout. If the entry fails, the video itself is read."""
        while True:
            with self._videos.lease(0) as video:
                views = spec.views(video.size, 1, len(frames), None)
                spec.check_bytes(spec.shape(frames.shape, views.size), self._limits, video.name)
                if isinstance(video.reader, RawReader):
                    return video.reader.read(frames, spec, views, None)
                return video.reader.read(frames.copy(), spec, views, None, _core.ACCESS_UNKNOWN)
