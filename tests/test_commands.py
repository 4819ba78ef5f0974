"""The command line."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from videos import BASE, CLIPS, odd

import vidtensor as vt


def command(*arguments):
    return subprocess.run([sys.executable, "-m", "vidtensor", *map(str, arguments)], capture_output=True, text=True)


def test_info():
    facts = json.loads(command("info", "--json").stdout)
    assert facts["FFmpeg"].startswith(vt.ffmpeg_version()) and facts["vidtensor"].startswith(vt.__version__)
    assert (facts["SIMD"], facts["numpy"]) == (vt.simd_level(), np.__version__)
    assert facts["CUDA"].startswith("built in" if vt.cuda.is_built() else "not built")


def test_probe():
    facts = json.loads(command("probe", odd("rot90.mp4"), "--json").stdout)
    assert [facts[name] for name in ("num_frames", "width", "height", "rotation", "num_keyframes")] == [
        60,
        120,
        160,
        90,
        4,
    ]
    assert re.search(r"pixel_format +yuv420p10le", command("probe", odd("hlg10.mp4")).stdout)


def test_sample():
    decoder = vt.VideoDecoder(BASE)
    assert command("sample", BASE, "-o", "clips.npy", "--clips", 2, "--frames", 3, "--step", 5).returncode == 0
    assert (np.load("clips.npy") == decoder[:][[[0, 5, 10], [49, 54, 59]]]).all()
    assert command("sample", BASE, "--size", "30x50").returncode == 0
    sheet = np.asarray(Image.open("clips.png"))
    assert sheet.shape == (4 * 32 - 2, 8 * 52 - 2, 3)
    assert (sheet[-30:, -50:] == decoder.get_frame_at(59, transforms=[vt.Resize((30, 50))], layout="NHWC").data).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["probe", "missing.mp4"], "No such file"),
        (["sample", CLIPS / "damaged" / "no_moov.mp4"], "moov"),
        (["sample", BASE, "-o", "clips.txt"], "must end in .npy, .png, .mp4"),
        (["sample", BASE, "--clips", 0], "num_clips"),
        (["sample", BASE, "--size", "big"], "HEIGHTxWIDTH"),
        (["bench", "missing.mp4"], "No such file"),
    ],
)
def test_failures_are_one_message(arguments, message):
    result = command(*arguments)
    assert result.returncode != 0 and message in result.stderr and "Traceback" not in result.stderr
    assert not list(Path().iterdir())
