"""The one pipeline under read plans and datasets: it opens a video or its cache entry, and decodes clips."""

from vidtensor.data._pipeline.open_videos import OpenVideo, OpenVideos
from vidtensor.data._pipeline.opener import Opener
from vidtensor.data._pipeline.pipeline import BadVideoLog, Clip, Group, Pipeline
from vidtensor.data._pipeline.single_video import SingleVideo
