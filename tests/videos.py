"""The videos that tests read: those kept in clips/, those in VIDTENSOR_TEST_CLIPS, and ones made on the spot."""

import csv
import math
import os
import shlex
import struct
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from recorded import recorded

ROOT = Path(__file__).parents[1]
CLIPS = Path(__file__).parent / "clips"
MORE_CLIPS = Path(os.environ["VIDTENSOR_TEST_CLIPS"]).resolve() if os.environ.get("VIDTENSOR_TEST_CLIPS") else None
BASE = CLIPS / "odd" / "base.mp4"  # 60 frames of 160x120 at 30 fps, with B-frames and a keyframe every 15
PLAIN_ENVIRONMENT = {name: value for name, value in os.environ.items() if name not in ("LD_PRELOAD", "PYTHONPATH")}

PATTERN = "-f lavfi -i testsrc2=s=96x64:r=30:d=2"
X264 = "-c:v libx264 -preset veryfast -g 12 -sc_threshold 0"
X265 = "-c:v libx265 -preset ultrafast -x265-params log-level=none:pools=none:frame-threads=1:keyint=12"


def odd(name):
    return CLIPS / "odd" / name


def damaged(name):
    return CLIPS / "damaged" / name


def case(name):
    return CLIPS / "cases" / name


def unusual(name):
    return CLIPS / "unusual" / name


def open_files(suffixes=(".mp4", ".mkv", ".ts", ".avi")):
    paths = [os.path.realpath(link) for link in Path("/proc/self/fd").iterdir()]
    return [path for path in paths if path.endswith(suffixes)]


def listed_clips(costly_above=math.inf):
    """pytest parameters (path, stream, frames, width, height). Those with too many pixels in all are marked costly."""
    rows = {}
    for folder in filter(None, (MORE_CLIPS, CLIPS)):
        with (folder / "EXPECTED.tsv").open() as table:
            rows |= {
                name: (folder / name, *map(int, facts)) for name, *facts in list(csv.reader(table, delimiter="\t"))[1:]
            }
    return [
        pytest.param(*row, id=name, marks=pytest.mark.costly if math.prod(row[2:]) > costly_above else ())
        for name, row in rows.items()
    ]


@recorded
def ffmpeg(arguments, data=None, library=False):
    """With `library`, the program of the FFmpeg that vidtensor was built on, rather than the system's."""
    command = [
        os.environ.get("VIDTENSOR_TEST_FFMPEG", "ffmpeg") if library else "ffmpeg",
        "-v",
        "error",
        "-y",
        *shlex.split(arguments),
    ]
    result = subprocess.run(command, input=data or b"", capture_output=True, env=PLAIN_ENVIRONMENT)
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout


def encode(name, options, source=PATTERN):
    ffmpeg(f"{source} -threads 1 {options} {name}")
    return Path(name).resolve()


def make_long_videos():
    """Both have 50,000 large frames. `long.mp4` opens at once, but `long.avi` has to be counted."""
    for name, codec in {"long.mp4": "libx264 -preset veryfast", "long.avi": "msmpeg4v2"}.items():
        short = encode(f"short_{name}", f"-c:v {codec} -g 25", "-f lavfi -i color=s=1920x1080:d=1")
        encode(name, "-c copy", f"-stream_loop 1999 -i {short}")


def packets_of(path):
    import av  # here and below, as the GPU bundle does without

    with av.open(str(path)) as container:
        return [packet for packet in container.demux(video=0) if packet.size]


def remux(source, name, change=lambda number, packet: [packet], **options):
    """Copies a video's packets, each replaced by the list that `change` makes of it."""
    import av

    with av.open(str(source)) as old, av.open(name, "w", options=options) as new:
        stream = new.add_stream_from_template(old.streams.video[0], opaque=True)
        for number, packet in enumerate(packet for packet in old.demux(video=0) if packet.size):
            for changed in change(number, packet):
                changed.stream = stream
                new.mux(changed)
    return Path(name).resolve()


def with_data(packet, data):
    import av

    changed = av.Packet(data)
    changed.pts, changed.dts, changed.duration = packet.pts, packet.dts, packet.duration
    changed.time_base, changed.is_keyframe = packet.time_base, packet.is_keyframe
    return changed


def with_matrix(path, name, a, b, c, d):
    data = bytearray(Path(path).read_bytes())
    at = data.index(b"tkhd") + 44
    data[at : at + 20] = struct.pack(">5i", a << 16, b << 16, 0, c << 16, d << 16)
    Path(name).write_bytes(data)
    return Path(name).resolve()


def run_python(code, *arguments, preamble="import os, sys, numpy as np, vidtensor as vt", **environment):
    """Runs code in a new interpreter, and returns the finished process."""
    program = f"{preamble}\n{textwrap.dedent(code)}"
    command = [sys.executable, "-c", program, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert result.returncode == 0, result.stderr
    return result


def frames_decoded(decoders):
    """Since they were opened, by what the fixture `decoders` has listed."""
    return sum(reader.core.stats()["frames_decoded"] - at_open for reader, at_open in decoders)
