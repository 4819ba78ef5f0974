"""What the tests of the frame cache share."""

from pathlib import Path

from videos import encode

from vidtensor.data import FrameCache, ReadPlan

FRAMES = [0, 1, 14, 31, 59]


def build(videos, root="cache", **arguments):
    return FrameCache.build(videos, root, progress=False, **arguments)


def read(video, cache, frames=FRAMES, **options):
    return next(ReadPlan([video], [0], [frames]).iterate(cache=cache, **options))


def entries(root="cache"):
    return sorted(Path(root).glob("*.mkv"))


def smooth(name="smooth.mp4", options="-colorspace bt709 -color_range tv"):
    """Moving colours without the saturated edges that JPEG rings at."""
    return encode(name, f"-vf gblur=sigma=3 -crf 10 {options}", "-f lavfi -i testsrc2=s=160x120:r=30:d=2")


def flip_bit(path, at):
    data = bytearray(path.read_bytes())
    data[at] ^= 4
    path.write_bytes(data)
