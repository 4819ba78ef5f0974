"""The wheel reads what the ffmpeg program of its major version writes, by any of its encoders and muxers."""

import os
import re
import subprocess

import numpy as np
import pytest
from test_wheel import WHEEL, components
from videos import PLAIN_ENVIRONMENT, unusual

import vidtensor as vt

pytestmark = pytest.mark.skipif(not WHEEL.name, reason="left to `make check-wheel`")

FRAMES = 4
# Each frame is brighter than the one before by several times the tolerance, so no frame can pass for another.
LEVELS_PER_FRAME = 30
TOLERANCE_LEVELS = 2
USUAL_SIZE = "176x144"
HARDWARE = re.compile(r".*_(amf|cuvid|nvenc|qsv|v4l2m2m|vaapi|vulkan)")

# An encoder's file is in the first of these that ffmpeg reads back.
CONTAINERS = ["avi", "mov", "matroska", "nut", "flv", "rm", "apng", "roq", "pdv", "image2pipe"]
ENCODER_OPTIONS = {
    "avui": "-s 720x576",
    "dnxhd": "-s 256x144 -profile:v dnxhr_lb -pix_fmt yuv422p",
    "dvvideo": "-s 720x576 -pix_fmt yuv420p",
    "libaom-av1": "-cpu-used 8",
    "pdv": f"-max_frames {FRAMES}",
    "roqvideo": "-s 128x128",
    "vbn": "-frames:v 1 -pix_fmt rgba",
    "xface": "-s 48x48",
}
READ_AS = {"h263p": "h263", "libwebp_anim": "webp_anim", "ljpeg": "mjpeg"}
OTHER_ENCODERS = {
    *("a64multi", "a64multi5", "vnull"),  # Nothing decodes what these write.
    *("bitpacked", "pam", "pgmyuv", "wbmp"),  # What these write cannot be recognised by its content.
    "alias_pix",  # Only the demuxer of numbered image files reads this still.
    "wrapped_avframe",  # It writes pointers.
    *("libjxl", "libjxl_anim"),  # JPEG XL needs a library that the wheel lacks.
}

SILENCE = "-f lavfi -i anullsrc=r=22050:cl=mono -shortest"
MUXER_OPTIONS = {
    "amv": f"{SILENCE} -block_size 882",
    "avif": ENCODER_OPTIONS["libaom-av1"],
    "dnxhd": ENCODER_OPTIONS["dnxhd"],
    "dv": ENCODER_OPTIONS["dvvideo"],
    "gxf": "-s 720x576",
    "ico": "-frames:v 1",
    "mxf_d10": "-pix_fmt yuv422p -g 1 -b:v 30M -minrate 30M -maxrate 30M -bufsize 1200k "
    "-rc_init_occupancy 1200k -rc_max_vbv_use 1 -rc_min_vbv_use 1 -qmin 1 -lmin 1 -dc 10 -intra_vlc 1 "
    "-vf scale=720:608,noise=alls=60",
    "mxf_opatom": "-c:v mpeg2video",
    "ogg": "-c:v libvpx",
    "pdv": ENCODER_OPTIONS["pdv"],
    "psp": SILENCE,
    "roq": ENCODER_OPTIONS["roqvideo"],
    "yuv4mpegpipe": "-pix_fmt yuv420p",
}
OTHER_MUXERS = {
    # These write to the network, or write playlists or several files.
    *("dash", "hds", "hls", "image2", "rtp", "rtp_mpegts", "rtsp", "sap", "smoothstreaming", "webm_chunk", "whip"),
    # These write no video.
    *("crc", "framecrc", "framehash", "framemd5", "hash", "md5", "mkvtimestamp_v2", "null", "streamhash"),
    *("uncodedframecrc", "aiff", "flac", "mp3"),
    # FFmpeg has no encoder for these.
    *("apv", "avs2", "avs3", "cavsvideo", "evc", "vc1", "vc1test", "vvc"),
    # What these write cannot be recognised by its content.
    *("a64", "asf_stream", "filmstrip", "rawvideo"),
}

# The program calls some decoders by other names than configure does.
PROGRAMS_NAMES = {
    "bink": "binkvideo",
    "cscd": "camstudio",
    "eightbps": "8bps",
    "fourxm": "4xm",
    "hnm4_video": "hnm4video",
    "idcin": "idcinvideo",
    "iff_ilbm": "iff",
    "interplay_video": "interplayvideo",
    "msmpeg4v3": "msmpeg4",
    "roq": "roqvideo",
    "smacker": "smackvid",
    "tscc": "camtasia",
    "ulti": "ultimotion",
    "vqa": "vqavideo",
    "zero12v": "012v",
}


def program(*arguments, data=b""):
    command = [os.environ["VIDTENSOR_TEST_FFMPEG"], "-v", "error", "-y", *arguments]
    return subprocess.run(command, input=data, capture_output=True, env=PLAIN_ENVIRONMENT)


def listed(option, flags):
    """The names in one of the program's lists whose flags match."""
    return re.findall(rf"(?m)^ {flags} +([\w-]+)", program(option).stdout.decode()) if WHEEL.name else []


def write(options):
    """Writes smooth pictures, so that ways of upsampling chroma hardly differ. The name gives no hint of the format."""
    width, height = map(int, USUAL_SIZE.split("x"))
    frame, y, x = np.indices((FRAMES, height, width))
    pictures = np.stack([x // 2, y // 2, 100 - x // 2], -1) + 20 + LEVELS_PER_FRAME * frame[..., None]
    source = f"-f rawvideo -pix_fmt rgb24 -s {USUAL_SIZE} -r 25 -i -"
    arguments = f"{source} {options} -threads 1 -strict experimental -protocol_whitelist file video"
    return program(*arguments.split(), data=pictures.astype("u1").tobytes())


def decoded_by_the_program(path, stream=0):
    """Returns no pictures if it fails."""
    options = f"-map 0:v:{stream} -fps_mode passthrough -sws_flags neighbor+accurate_rnd+full_chroma_int -pix_fmt rgb24"
    result = program("-i", path, *options.split(), "-c:v", "ppm", "-f", "image2pipe", "-")
    header = re.match(rb"P6\n(\d+) (\d+)\n255\n", result.stdout)
    if result.returncode or not header:
        return []
    width, height = map(int, header.groups())
    records = np.frombuffer(result.stdout, "u1").reshape(-1, header.end() + height * width * 3)
    return records[:, header.end() :].reshape(-1, height, width, 3)


def is_read_as(codec):
    """A container that has no tag for a codec may write another's."""
    return f"#codec_id 0: {codec}\n".encode() in program("-i", "video", "-c", "copy", "-f", "framecrc", "-").stdout


def codec_of(encoder):
    named = re.search(rf"(?m)^ V\S+ {encoder} .*\(codec (\w+)\)$", program("-encoders").stdout.decode())
    return READ_AS.get(encoder, named[1] if named else encoder)


def check(path, expected, capfd):
    with vt.VideoDecoder(path, layout="NHWC") as decoder:
        assert len(decoder) == len(expected) > 0
        for number in reversed(range(len(expected))):
            picture = np.asarray(decoder[number], int)
            assert picture.shape == expected[number].shape
            assert np.abs(picture - expected[number]).mean() < TOLERANCE_LEVELS
    assert capfd.readouterr() == ("", "")


def encoders():
    return [name for name in listed("-encoders", r"V\S{5}") if name not in OTHER_ENCODERS and not HARDWARE.match(name)]


@pytest.mark.parametrize("encoder", encoders())
def test_every_encoder(encoder, capfd):
    options = f"-c:v {encoder} {ENCODER_OPTIONS.get(encoder, '')}"
    codec = codec_of(encoder)
    for container in CONTAINERS:
        if write(f"{options} -f {container}").returncode == 0 and is_read_as(codec):
            expected = decoded_by_the_program("video")
            if len(expected):
                return check("video", expected, capfd)
    pytest.fail("The program reads this back from no container, so one of the tables of encoders needs a row.")


def muxers():
    names = [name for name in listed("-muxers", " E ") if name not in OTHER_MUXERS]
    return [name for name in names if b"Default video codec" in program("-h", f"muxer={name}").stdout]


@pytest.mark.parametrize("muxer", muxers())
def test_every_muxer(muxer, capfd):
    result = write(f"{MUXER_OPTIONS.get(muxer, '')} -f {muxer}")
    assert result.returncode == 0, result.stderr.decode()
    stream = 1 if muxer == "avif" else 0  # An AVIF begins with a still.
    check("video", decoded_by_the_program("video", stream), capfd)


@pytest.mark.parametrize("name", ["cctv_long.dav", "codec_hap.mov", "flv_hevc.flv", "raw_bayer.ser"])
def test_formats_that_no_default_gives(name, capfd):
    check(unusual(name), decoded_by_the_program(unusual(name)), capfd)


def test_it_has_every_video_decoder_that_is_ffmpegs_own():
    """This covers the codecs that nothing here can encode."""
    theirs = {name for name in listed("-decoders", r"V\S{5}") if not HARDWARE.match(name) and name[:3] != "lib"}
    ours = {PROGRAMS_NAMES.get(name, name) for name in components("decoder")}
    sound = set(listed("-decoders", r"A\S{5}"))
    assert (ours - sound) ^ theirs == {"libdav1d", "ansi", "bintext", "idf", "xbin", "vnull", "wrapped_avframe"}
