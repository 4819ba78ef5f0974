"""Small streams whose frames all differ, from encoders whose settings are drawn at random."""

import random
from typing import NamedTuple

import numpy as np
from videos import ffmpeg

FRAME_RATE = 25
SIZES = [(64, 64), (96, 64), (96, 64), (128, 96), (70, 66)]


class Encoding(NamedTuple):
    """All that it takes to make a stream again."""

    encoder: str  # a key of ENCODERS
    options: str
    width: int
    height: int
    frames: int
    footage_seed: int

    def __str__(self):
        return f"encode {self.frames} frames of {self.width}x{self.height} with {self.options}"


def _footage(encoding):
    """4:2:0 frames of a texture that pans and fades, with scene cuts. Each has its number in a row of blocks."""
    rng, width, height = np.random.default_rng(encoding.footage_seed), encoding.width, encoding.height
    cuts = {0, *rng.integers(encoding.frames, size=2)}
    for number in range(encoding.frames):
        if number in cuts:
            texture = rng.uniform(-60, 60, (3, height // 8 + 1, width // 8 + 1)).repeat(8, 1).repeat(8, 2)
            texture += rng.uniform(-12, 12, texture.shape)
            speed = rng.integers(1, 4, 2)
        # Values stay far from black, which FFmpeg's versions round differently in MPEG-4.
        fade = 0.75 + 0.25 * np.sin(number / 5)
        y, u, v = 128 + fade * np.roll(texture, number * speed, (1, 2))[:, :height, :width]
        y[:8, :64] = np.unpackbits(np.uint8(number)).repeat(8) * 120 + 70
        yield b"".join(plane.astype(np.uint8).tobytes() for plane in (y, u[::2, ::2], v[::2, ::2]))


def encode(encoding, path):
    source = f"-f rawvideo -pix_fmt yuv420p -s {encoding.width}x{encoding.height} -r {FRAME_RATE} -i -"
    ffmpeg(f"{source} -threads 1 {encoding.options} {path}", b"".join(_footage(encoding)))


def _some(rng, chance, *options):
    return [option for option in options if rng.random() < chance]


def _x264(rng, gop):
    parameters = [
        f"keyint={gop}:min-keyint={rng.choice([1, gop // 2])}:scenecut={rng.choice([0, 40])}",
        f"bframes={rng.choice([0, 1, 2, 3, 3, 7])}:b-adapt={rng.choice([0, 0, 1])}",
        f"b-pyramid={rng.choice(['none', 'strict', 'normal', 'normal'])}",
        f"ref={rng.choice([1, 2, 4, 16])}:weightp={rng.randrange(3)}:direct={rng.choice(['spatial', 'temporal'])}",
        f"open-gop={rng.randrange(2)}:crf={rng.choice([20, 26, 32])}",
        *_some(rng, 0.2, "cabac=0", "slices=3", "interlaced=1", "aud=1", "cqm=jvt"),
        *_some(rng, 0.1, "intra-refresh=1", "nal-hrd=vbr:vbv-maxrate=500:vbv-bufsize=500"),
    ]
    pixel_format = rng.choice(["yuv420p"] * 6 + ["yuv420p10le", "yuv444p"])
    return f"-c:v libx264 -preset veryfast -pix_fmt {pixel_format} -x264-params {':'.join(parameters)}"


def _x265(rng, gop):
    parameters = [
        "log-level=none:pools=1:frame-threads=1:ctu=16:info=0",
        f"keyint={gop}:min-keyint={rng.choice([1, gop // 2])}:scenecut={rng.choice([0, 40])}",
        f"bframes={rng.choice([0, 2, 3, 4, 7])}:b-adapt={rng.choice([0, 0, 2])}:b-pyramid={rng.choice([0, 1, 1])}",
        f"rc-lookahead=10:ref={rng.choice([1, 3, 5])}:open-gop={rng.choice([0, 1, 1])}:crf={rng.choice([22, 30])}",
        *_some(rng, 0.2, "temporal-layers=1", "weightp=1:weightb=1", "slices=2", "aud=1", "scaling-list=default"),
        *_some(rng, 0.1, "intra-refresh=1", "hash=1", "log2-max-poc-lsb=6"),
    ]
    pixel_format = rng.choice(["yuv420p"] * 4 + ["yuv420p10le"])
    return f"-c:v libx265 -preset superfast -pix_fmt {pixel_format} -x265-params {':'.join(parameters)}"


def _vp8(rng, gop):
    layers = "-ts-parameters ts_number_layers=2:ts_target_bitrate=100,200:ts_rate_decimator=2,1:ts_layering_mode=2"
    options = _some(rng, 0.3, "-error-resilient default", "-slices 4", layers)
    return f"-c:v libvpx -cpu-used 8 -b:v 200k -g {gop} {' '.join(options)}"


def _vp9(rng, gop):
    references = rng.choice(["-lag-in-frames 0", "-lag-in-frames 16 -auto-alt-ref 1", "-auto-alt-ref 6"])
    options = _some(rng, 0.25, "-error-resilient default", "-frame-parallel 1", "-aq-mode 3", "-pix_fmt yuv420p10le")
    return f"-c:v libvpx-vp9 -cpu-used 5 -b:v 150k -g {gop} {references} {' '.join(options)}"


def _libaom(rng, gop):
    references = rng.choice(["-usage realtime", "-lag-in-frames 0", "-lag-in-frames 19", "-lag-in-frames 19"])
    options = _some(rng, 0.25, "-error-resilience default", "-aom-params film-grain-test=1")
    return f"-c:v libaom-av1 -cpu-used 8 -crf 40 -g {gop} {references} {' '.join(options)}"


def _svt(rng, gop):
    parameters = f"lp=1:hierarchical-levels={rng.choice([3, 4])}:irefresh-type={rng.choice([1, 2, 2])}"
    return f"-c:v libsvtav1 -preset 12 -g {gop} -svtav1-params {parameters}"


def _mpeg_gop(rng, gop):
    closed = rng.choice(["", "-sc_threshold 1000000000", "-sc_threshold 1000000000 -flags +cgop"])
    return f"-g {gop} -bf {rng.choice([0, 1, 2, 2, 3])} -q {rng.choice([3, 8])} {closed}"


def _mpeg1(rng, gop):
    return f"-c:v mpeg1video {_mpeg_gop(rng, gop)}"


def _mpeg2(rng, gop):
    options = _some(rng, 0.25, "-flags +ildct+ilme", "-pix_fmt yuv422p", "-intra_vlc 1")
    return f"-c:v mpeg2video {_mpeg_gop(rng, gop)} {' '.join(options)}"


def _mpeg4(rng, gop):
    options = _some(rng, 0.25, "-flags +qpel+mv4", "-mpeg_quant 1", "-ps 200")
    return f"-c:v mpeg4 {_mpeg_gop(rng, gop)} {' '.join(options)}"


def _xvid(rng, gop):
    options = _some(rng, 0.3, "-flags +qpel", "-gmc 1", "-mpeg_quant 1")
    return f"-c:v libxvid -g {gop} -bf {rng.choice([0, 2, 2])} -q 5 {' '.join(options)}"


def _mjpeg(rng, gop):
    return f"-c:v mjpeg -q 5 -pix_fmt {rng.choice(['yuvj420p', 'yuvj422p'])}"


def _ffv1(rng, gop):
    return f"-c:v ffv1 -g {rng.choice([1, gop])} -level {rng.choice([1, 3])} -coder {rng.randrange(2)}"


def _theora(rng, gop):
    return f"-c:v libtheora -g {gop} -q 6"


def _flash(rng, gop):
    return f"-c:v flv -g {gop} -q 5"


def _wmv2(rng, gop):
    return f"-c:v wmv2 -g {gop} -q 5"


# Each encoder's function that draws its options, and the containers that can hold its streams.
ENCODERS = {
    "x264": (_x264, ["mp4", "mp4", "fragmented.mp4", "mov", "mkv", "ts", "ts", "flv", "avi", "h264"]),
    "x265": (_x265, ["mp4", "mp4", "fragmented.mp4", "mov", "mkv", "ts", "hevc"]),
    "vp8": (_vp8, ["webm", "ivf", "avi"]),
    "vp9": (_vp9, ["webm", "mp4", "fragmented.mp4", "ivf"]),
    "libaom": (_libaom, ["mp4", "fragmented.mp4", "webm", "ivf", "obu"]),
    "svt": (_svt, ["mp4", "fragmented.mp4", "mkv", "ivf", "obu"]),
    "mpeg1": (_mpeg1, ["mpg", "mkv", "m1v"]),
    "mpeg2": (_mpeg2, ["ts", "ts", "mpg", "mov", "mkv", "avi", "m2v"]),
    "mpeg4": (_mpeg4, ["mp4", "mov", "mkv", "ts", "avi", "m4v"]),
    "xvid": (_xvid, ["avi", "avi", "mp4", "mkv"]),
    "mjpeg": (_mjpeg, ["avi", "mov", "mkv", "mjpeg"]),
    "ffv1": (_ffv1, ["mkv", "avi"]),
    "theora": (_theora, ["ogv", "mkv"]),
    "flash": (_flash, ["flv", "avi"]),
    "wmv2": (_wmv2, ["wmv", "avi"]),
}


def containers_of(encoder):
    return ENCODERS[encoder][1]


def draw_encoding(encoder, seed, like=None):
    """With `like`, it is mostly of that encoding's size, as the parts of a join are."""
    rng = random.Random(f"{encoder} {seed}")
    options = ENCODERS[encoder][0](rng, gop=rng.choice([6, 9, 12, 17]))
    width, height = (like.width, like.height) if like and rng.random() < 0.7 else rng.choice(SIZES)
    if "interlaced" in options:  # Each field of 4:2:0 has an even height.
        height += height % 4
    return Encoding(encoder, " ".join(options.split()), width, height, rng.randrange(30, 60), rng.getrandbits(32))
