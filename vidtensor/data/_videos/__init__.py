"""Lists of videos, jobs that run over them, and what counts as a bad video."""

from vidtensor.data._videos.bad_videos import (
    MOST_SUBSTITUTES,
    Tally,
    WriteError,
    is_bad_for_good,
    is_fault_of_video,
    nothing_was_read,
)
from vidtensor.data._videos.jobs import Report, bad_video_notes, for_each_video, results_of, thread_count
from vidtensor.data._videos.rows import cell, is_column
from vidtensor.data._videos.video_list import VideoList
