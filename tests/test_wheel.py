"""The wheel as a file, and alone with NumPy in new environments. `make check-wheel` runs the other tests on it too."""

import os
import re
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from oracle import checksum
from test_install import run
from videos import BASE, odd

import vidtensor as vt

WHEEL = Path(os.environ.get("VIDTENSOR_TEST_WHEEL", ""))
CONDA = shutil.which("micromamba") or shutil.which("conda")
pytestmark = pytest.mark.skipif(not WHEEL.name, reason="left to `make check-wheel`")


def test_size_tags_and_notices():
    assert WHEEL.stat().st_size <= 15e6
    glibc = int(re.search(r"-cp311-abi3-manylinux_2_(\d+)_", WHEEL.name)[1])
    assert glibc <= 28 or not CONDA
    with zipfile.ZipFile(WHEEL) as wheel:
        texts = {
            Path(name).name: wheel.read(name).decode()
            for name in wheel.namelist()
            if ".dist-info/" in name and name[-1] != "/"
        }
    for name, words in {
        "ffmpeg": "LESSER GENERAL PUBLIC",
        "dav1d": "VideoLAN",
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


@pytest.mark.parametrize(("python", "numpy"), [("3.11", "numpy==1.26.*"), ("3.12", "numpy"), ("3.14", "numpy")])
def test_alone_with_numpy(python, numpy):
    if sys.version.startswith(python):
        run(sys.executable, "-m", "venv", "new")
    elif CONDA:
        run(CONDA, "create", "-q", "-y", "-p", Path("new").resolve(), "-c", "conda-forge", f"python={python}", "pip")
    else:
        pytest.skip("another Python needs micromamba or conda")
    run("new/bin/python", "-m", "pip", "install", "--only-binary", ":all:", numpy, WHEEL)
    code = """if True:
        import sys, zlib, numpy, vidtensor
        print(*(zlib.crc32(numpy.from_dlpack(vidtensor.VideoDecoder(path).get_frame_at(9))) for path in sys.argv[1:]))
        assert not any(name in open("/proc/self/maps").read() for name in ("libav", "libsw", "dav1d"))
    """
    paths = [BASE, odd("av1_g2.mp4"), odd("hlg10.mp4"), odd("odd.webm")]
    expected = [str(checksum(vt.VideoDecoder(path)[9])) for path in paths]
    assert run("new/bin/python", "-c", code, *paths).stdout.split() == expected
    assert re.search(r"FFmpeg .*built in\n", run("new/bin/vidtensor", "info").stdout)
