"""A sequential decode by the ffmpeg program of the FFmpeg that vidtensor was built on, and what it complains of."""

import os
import re
import subprocess
import zlib
from typing import NamedTuple

import numpy as np
from videos import PLAIN_ENVIRONMENT

# The showinfo filter logs a frame in pieces, between which another thread may log.
FRAME = re.compile(r" s:(\d+)x(\d+) i:.*?\bchecksum:([0-9A-F]{8})", re.DOTALL)
COMPLAINT = re.compile(r"^(.*)\[(?:warning|error|fatal|panic)\] (.*)$", re.MULTILINE)
OUTPUT_SIDE = re.compile(r"\[(null|swscaler|vost#|out#|vf#|Parsed_|graph)")
# How the MPEG-TS demuxer reports a jump of its continuity counter.
LOST_TS_PACKETS = re.compile("Packet corrupt|corrupt input packet|PES packet size mismatch")
# What it also says of intact files.
HARMLESS = re.compile(
    "Estimating duration from bitrate|not enough frames to estimate rate|Consider increasing the value"
    "|non-standard and wasteful way to store B-frames|Timestamps are unset|[Nn]on.monoton|timestamp discontinuity"
    "|DTS .* out of order"
    "|Ignoring multiple VOL headers|video_delay is larger in decoder than demuxer"
)


class Fingerprint(NamedTuple):
    width: int
    height: int
    adler32: int


class Decoded(NamedTuple):
    frames: list  # of fingerprints
    complaints: set
    later_complaints: set  # those that it printed after its first frame


def fingerprint(raw_frame):
    """Of a `vidtensor.RawFrame`, as the showinfo filter computes it."""
    adler32 = 0
    for plane in raw_frame.planes:
        adler32 = zlib.adler32(np.ascontiguousarray(plane), adler32)
    return Fingerprint(raw_frame.desc.width, raw_frame.desc.height, adler32)


def _complaints(log):
    """Warnings and errors about the input, without their numbers, so that two files' can be compared."""
    messages = (message for origin, message in COMPLAINT.findall(log) if not OUTPUT_SIDE.search(origin))
    return {
        re.sub(r"\b0x[0-9a-f]+|-?\d+", "#", message).strip() for message in messages if not HARMLESS.search(message)
    }


def decode(path, stream="v:0", crop=None):
    """Each frame at its own size. `crop` is (width, height, left, top)."""
    filters = "crop={}:{}:{}:{},showinfo".format(*crop) if crop else "showinfo"
    command = [
        os.environ.get("VIDTENSOR_TEST_FFMPEG", "ffmpeg"),
        *("-hide_banner", "-nostdin", "-nostats", "-loglevel", "repeat+level+info"),
        *("-threads", "1", "-flags", "unaligned", "-noautorotate", "-i", f"file:{path}"),
        *("-map", f"0:{stream}", "-filter_threads", "1", "-vf", filters),
        *("-fps_mode", "passthrough", "-noautoscale", "-f", "null", "-"),
    ]
    log = subprocess.run(command, capture_output=True, env=PLAIN_ENVIRONMENT).stderr.decode(errors="replace")
    assert not re.search("Error splitting the argument list|Unable to .* output format", log), log
    frames = list(FRAME.finditer(log))
    return Decoded(
        [Fingerprint(int(frame[1]), int(frame[2]), int(frame[3], 16)) for frame in frames],
        _complaints(log),
        _complaints(log[frames[0].end() :]) if frames else set(),
    )
