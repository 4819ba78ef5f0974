"""Drawing a sample of good videos from a folder."""

import time
from typing import NamedTuple

import vidtensor as vt
from vidtensor._base import Size, printable
from vidtensor.data._plan import permutation
from vidtensor.data._videos import VideoList, is_fault_of_video

FRAMES, STEP, SIDE = 16, 4, 224  # of a clip
_MOST_VIDEOS, _MOST_TRIED = 16, 100


class Video(NamedTuple):
    path: str
    frames: int
    size: Size


def _examine(path: str, seconds: float) -> Video:
    """It reads the last clip, which shows a file that was cut short, and takes about as long as any other."""
    with vt.VideoDecoder(path, threads=1, limits=vt.Limits(max_seconds=seconds)) as decoder:
        count, metadata = len(decoder), decoder.metadata
        decoder.get_frames_at(range(count)[::-STEP][:FRAMES], transforms=[vt.Resize((SIDE, SIDE))])
        return Video(path, count, (metadata.height, metadata.width))


def draw_sample(paths: list[str], seed: int, seconds: float, seconds_each: float) -> tuple[list[Video], list[str]]:
    """Returns as many good videos as one clip can be read from in `seconds`, and why each other one was skipped."""
    sample: list[Video] = []
    skipped: list[str] = []
    spent, end = 0.0, time.monotonic() + seconds + 2 * seconds_each
    for number in permutation(len(paths), seed, 0)[:_MOST_TRIED].tolist():
        start = time.monotonic()
        try:
            sample.append(_examine(paths[number], seconds_each))
            spent += time.monotonic() - start
        except Exception as error:
            if not is_fault_of_video(error):
                raise
            is_slow = isinstance(error, vt.LimitError) and time.monotonic() - start >= seconds_each
            slow = f"{paths[number]}: opening it or reading a clip takes over {seconds_each:.2g} s"
            skipped.append(printable(slow) if is_slow else VideoList([paths[number]]).describe(0, error))
        if len(sample) == _MOST_VIDEOS or spent > seconds or time.monotonic() > end:
            break
    return sample, skipped
