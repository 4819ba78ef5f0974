"""Streams for the tests of live input, and what PyAV and the ffmpeg program say is in them."""

import re
import socket
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
from oracle import checksum
from videos import X264, X265, encode, ffmpeg

import vidtensor as vt

TS_PACKET = 188
GOP, FRAMES = 12, 60
NO_B = f"{X264} -bf 0"
VP9 = f"-c:v libvpx-vp9 -deadline realtime -cpu-used 8 -g {GOP}"
FRAGMENTS = "-f mp4 -movflags empty_moov+frag_every_frame"
KINDS = {
    "h264.ts": f"{X264} -f mpegts",
    "no_b.ts": f"{NO_B} -f mpegts",
    "slices.ts": f"{NO_B} -x264-params slice-max-size=200 -f mpegts",
    "lengths.ts": f"{NO_B} -f mpegts -omit_video_pes_length 0",
    "padded.ts": f"{NO_B} -f mpegts -muxrate 1M",
    "h264.m2ts": f"{X264} -f mpegts -mpegts_m2ts_mode 1",
    "open_gop.ts": f"{X264} -x264-params open-gop=1:b-adapt=0 -f mpegts",
    "hevc.ts": f"{X265} -f mpegts",
    "mpeg2.ts": f"-c:v mpeg2video -g {GOP} -bf 2 -f mpegts",
    "mpeg4.ts": f"-c:v mpeg4 -g {GOP} -bf 2 -f mpegts",
    "h264.mkv": f"{X264} -f matroska",
    "no_b.mkv": f"{NO_B} -f matroska",
    "mjpeg.mkv": "-c:v mjpeg -f matroska",
    "ffv1.mkv": "-c:v ffv1 -f matroska",
    "vp9.webm": f"{VP9} -f webm",
    "vp8.webm": f"-c:v libvpx -deadline realtime -g {GOP} -f webm",
    "av1.webm": f"-c:v libaom-av1 -usage realtime -cpu-used 8 -g {GOP} -f webm",
    "h264.mp4": f"{X264} -f mp4 -movflags frag_keyframe",
    "no_b.mp4": f"{NO_B} {FRAGMENTS}",
    "h264.flv": f"{X264} -f flv",
    "no_b.flv": f"{NO_B} -f flv",
    "raw.h264": f"{X264} -f h264",
    "no_b.h264": f"{NO_B} -f h264",
    "raw.hevc": f"{X265} -f hevc",
    "raw.m2v": f"-c:v mpeg2video -g {GOP} -bf 2 -f mpeg2video",
    "raw.mjpeg": "-c:v mjpeg -f mjpeg",
    "multipart.mjpeg": "-c:v mjpeg -f mpjpeg",
    "vp9.ivf": f"{VP9} -f ivf",
    "mpeg2.mpg": f"-c:v mpeg2video -g {GOP} -f mpeg",
    "raw.y4m": "-pix_fmt yuv420p -f yuv4mpegpipe",
    "h264.nut": f"{X264} -f nut",
}


@cache
def stream(name, size="96x64", options="", sound=False):
    """It is written to a pipe, as a live sender's is, and has 25 frames a second."""
    sources = f"-f lavfi -i testsrc2=s={size}:r=25:d={FRAMES / 25}" + f" -f lavfi -i sine=d={FRAMES / 25}" * sound
    if name == "av1.webm":  # FFmpeg 5.1 completes its header only in a file
        return encode("av1.webm", KINDS[name], sources).read_bytes()
    return ffmpeg(f"{sources} -threads 1 {KINDS[name]} {options} -")


def numbers_of(frames, data):
    """Returns the number that each frame has in an intact stream, and fails on a frame that is not in it."""
    known = {checksum(frame): number for number, frame in enumerate(vt.VideoDecoder(data))}
    return [known[checksum(frame.data)] for frame in frames]


def pieces(data, largest=3000, seed=0):
    rng, at = np.random.default_rng(seed), 0
    while at < len(data):
        yield data[at : (at := at + int(rng.integers(1, largest + 1)))]


def packet_starts(data, name="stream"):
    """Where each picture begins, in decoding order."""
    import av

    if name.endswith("mjpeg"):
        starts = [found.start() for found in re.finditer(b"\xff\xd8\xff", data)]
        return list(zip(starts, np.diff([*starts, len(data)]), strict=True))
    Path(name).write_bytes(data)
    with av.open(name) as container:
        return [(packet.pos, packet.size) for packet in container.demux(video=0) if packet.size]


@contextmanager
def connected(**options):
    """Yields a sender, and the decoder of what it sends."""
    sender, receiver = socket.socketpair()
    with sender, receiver, vt.LiveDecoder(receiver, **options) as live:
        yield sender, live
