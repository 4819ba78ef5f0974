"""The wheel as a file, and alone with NumPy in new environments. `make check-wheel` runs the other tests on it too."""

import os
import re
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from oracle import checksum
from test_install import run
from videos import BASE, ROOT, odd, run_python

import vidtensor as vt

WHEEL = Path(os.environ.get("VIDTENSOR_TEST_WHEEL", ""))
CONDA = shutil.which("micromamba") or shutil.which("conda")
pytestmark = pytest.mark.skipif(not WHEEL.name, reason="left to `make check-wheel`")

MAX_BYTES = 20e6
OLDEST_PYTHON = "3.11"
# The first Python whose None, True and False are immortal. Its headers let an extension forget their references,
# which the newest headers no longer do.
IMMORTALS_PYTHON = "3.12"
BUILD_TIMEOUT_SECONDS = 900


def notices():
    with zipfile.ZipFile(WHEEL) as wheel:
        names = [name for name in wheel.namelist() if ".dist-info/" in name and name[-1] != "/"]
        return {Path(name).name: wheel.read(name).decode() for name in names}


def components(kind):
    """The names of the decoders, the demuxers or another kind of FFmpeg's parts that configure put in."""
    return set(re.search(rf"(?m)^{kind}s: (.*)", notices()["ffmpeg.txt"])[1].split())


def install_alone(wheel, python, numpy="numpy"):
    """Makes the environment `new`. An empty version asks for the newest Python."""
    wanted = f"python={python}" if python else "python"
    run(CONDA, "create", "-q", "-y", "-p", Path("new").resolve(), "-c", "conda-forge", wanted, "pip")
    run("new/bin/python", "-m", "pip", "install", "--no-compile", "--only-binary", ":all:", numpy, wheel)


def test_size_tags_and_notices():
    assert WHEEL.stat().st_size <= MAX_BYTES
    assert int(re.search(r"-cp311-abi3-manylinux_2_(\d+)_", WHEEL.name)[1]) <= 28
    texts = notices()
    for name, words in {
        "ffmpeg": "LESSER GENERAL PUBLIC",
        "dav1d": "VideoLAN",
        "openh264": "Cisco",
        "libvpx": "WebM Project",
        "opus": "Xiph.Org",
        "zlib": "Mark Adler",
        "ffnvcodec": "NVIDIA",
    }.items():
        assert words in texts[f"{name}.txt"]
    required = re.findall(r"Requires-Dist: (\w+)[^;\n]*\n", texts["METADATA"])
    assert required == ["filelock", "numpy", "tenacity", "tqdm"]


def test_the_library_shows_one_symbol_and_has_no_network_code():
    library = vt._core.__file__
    assert run("nm", "-D", "--defined-only", library).stdout.split()[2::3] == ["PyInit__core"]
    assert not re.search(r"\b(socket|connect|getaddrinfo)\b", run("nm", "-D", "--undefined-only", library).stdout)
    dynamic = run("readelf", "-d", library).stdout
    assert "PATH" not in dynamic
    assert set(re.findall(r"NEEDED.*\[(?:lib)?([a-z]+)", dynamic)) <= {"c", "m", "dl", "pthread", "ld"}
    assert vt.cuda.is_built()


def test_ffmpeg_is_the_pinned_one_and_lgpl():
    pins = (ROOT / "tools" / "ffmpeg-sources").read_text()
    version, sha256 = re.search(r"ffmpeg-([\d.]+)\.tar\.xz (\w+)", pins).groups()
    assert vt.ffmpeg_version() == version and sha256 in notices()["ffmpeg.txt"]
    configuration = re.search(r"Configured with: (.*)", notices()["ffmpeg.txt"])[1]
    assert not re.search(r"--enable-(gpl|nonfree|version3)", configuration)


def test_ffmpeg_can_open_nothing_by_itself():
    assert components("protocol") == set()
    assert not components("demuxer") & {"concat", "dash", "hls", "image2", "imf", "mlv", "rtsp", "sdp", "tty", "vobsub"}


def test_ffmpeg_has_the_filters_and_accelerators_that_reading_needs():
    assert components("bsf") >= {"av1_frame_merge", "extract_extradata", "media100_to_mjpegb", "vp9_superframe_split"}
    assert components("hwaccel") == {f"{codec}_nvdec" for codec in ("av1", "h264", "hevc", "vp8", "vp9")}


def test_even_messages_without_a_context_of_ours_appear_only_on_request():
    """FFmpeg's complaint about a packet that is far longer than its file names no context."""
    data = bytearray(BASE.read_bytes())
    box = data.index(b"stsz") - 4
    end = box + int.from_bytes(data[box : box + 4])
    data[end - 4 : end] = (16 << 20).to_bytes(4)  # This is the last sample's size.
    Path("overlong.mp4").write_bytes(data)
    code = """
        os.environ["VIDTENSOR_FFMPEG_LOG"] = sys.argv[1]
        try:
            vt.VideoDecoder("overlong.mp4")[:]
        except vt.DecodeError:
            pass
    """
    assert "Truncating packet" in run_python(code, "1").stderr
    assert run_python(code, "0").stderr == ""


def test_no_damage_makes_it_print(capfd):
    random, failures = np.random.default_rng(0), 0
    for name in ("av1_g2.mp4", "base.mp4", "hlg10.mp4", "odd.webm"):
        for _ in range(10):
            data = np.fromfile(odd(name), np.uint8)
            data[random.integers(len(data), size=20)] ^= 0xFF
            try:
                vt.VideoDecoder(data.tobytes())[:]
            except (vt.OpenError, vt.DecodeError, vt.LimitError):
                failures += 1
    assert failures and capfd.readouterr() == ("", "")


@pytest.mark.timeout(BUILD_TIMEOUT_SECONDS)
@pytest.mark.parametrize("built_on", ["newest", IMMORTALS_PYTHON])
def test_none_true_and_false_keep_their_references_on_the_oldest_python(built_on):
    wheel = WHEEL
    if built_on != "newest":
        run(ROOT / "tools" / "build-wheel", "built", WHEEL_PYTHON=built_on)
        (wheel,) = Path("built").iterdir()
    install_alone(wheel, OLDEST_PYTHON)
    code = """if True:
        import gc, sys, numpy, vidtensor as vt
        from vidtensor import samplers
        CALLS = 500
        decoder, closed = vt.VideoDecoder(sys.argv[1]), vt.VideoDecoder(sys.argv[1])
        small, large = numpy.zeros((2, 2, 3), "u1"), numpy.zeros((4, 4, 3), "u1")

        def references_after_calling(call):
            for _ in range(CALLS):
                call()
            gc.collect()
            return numpy.array([sys.getrefcount(value) for value in (None, True, False)])

        spare = [None, True, False] * (100 * CALLS)  # With these, a loss is counted and does not crash.
        for name, call in {
            "close": closed.close,
            "alike": lambda: vt.to_tensor([small, small]),
            "unlike": lambda: vt.to_tensor([small, large], transforms=[vt.Resize((2, 2))]),
            "snap": lambda: samplers.uniform_frames(decoder, num_frames=1, tolerance_seconds=1),
            "read": lambda: decoder[0],
        }.items():
            before = references_after_calling(call)
            change = references_after_calling(call) - before
            assert abs(change).max() < CALLS / 2, (name, change)
    """
    run("new/bin/python", "-c", code, BASE)


@pytest.mark.parametrize(
    ("python", "numpy"), [(OLDEST_PYTHON, "numpy==1.26.*"), ("3.12", "numpy"), pytest.param("", "numpy", id="newest")]
)
def test_alone_with_numpy(python, numpy):
    install_alone(WHEEL, python, numpy)
    if not python:
        assert f"built on {run('new/bin/python', '--version').stdout.strip()}." in notices()["NOTICE.txt"]
    code = """if True:
        import sys, zlib, numpy, vidtensor
        print(*(zlib.crc32(numpy.from_dlpack(vidtensor.VideoDecoder(path).get_frame_at(9))) for path in sys.argv[1:]))
        assert not any(name in open("/proc/self/maps").read() for name in ("libav", "libsw", "dav1d"))
    """
    paths = [BASE, odd("av1_g2.mp4"), odd("hlg10.mp4"), odd("odd.webm")]
    expected = [str(checksum(vt.VideoDecoder(path)[9])) for path in paths]
    assert run("new/bin/python", "-c", code, *paths).stdout.split() == expected
    assert re.search(r"FFmpeg .*built in\n", run("new/bin/vidtensor", "info").stdout)
