"""The C library, through programs that are compiled against what `make lib` leaves."""

import re
import subprocess
from pathlib import Path

import numpy as np
import oracle
import pytest
import torch
from PIL import Image
from raw_frames import check_conversion
from videos import BASE, PLAIN_ENVIRONMENT, ROOT, case, damaged, unusual

import vidtensor as vt

pytestmark = pytest.mark.plain_build
LIBRARY = ROOT / "build" / "lib" / "libvidtensor.so"


def run(*command, **keywords):
    return subprocess.run(list(map(str, command)), capture_output=True, env=PLAIN_ENVIRONMENT, **keywords)


def compiled(source, *flags, compiler="cc"):
    assert LIBRARY.exists(), "run `make lib` first"
    ffmpeg = run("pkg-config", "--cflags", "--libs", "libavutil", text=True).stdout.split()
    library = [f"-I{ROOT}/build/include", f"-L{LIBRARY.parent}", "-lvidtensor", f"-Wl,-rpath,{LIBRARY.parent}"]
    result = run(compiler, "-Wall", "-Werror", source, *flags, *library, *ffmpeg, "-o", "program", text=True)
    assert result.returncode == 0, result.stderr
    return "./program"


def test_the_example():
    program = compiled(ROOT / "docs" / "examples" / "frames.c")
    assert run(program, BASE, "tensor.f32", "thumbnail.ppm").returncode == 0
    expected = oracle.clip_model(BASE, [0, 15, 30, 45], lambda image: oracle.resize(image, (64, 64)))
    assert oracle.levels_apart(np.fromfile("tensor.f32", "f4").reshape(4, 3, 64, 64) / 2 + 0.5, expected) <= 0.1
    [expected] = oracle.clip_model(BASE, [59], lambda image: oracle.resize(image, (60, 80)))
    assert oracle.levels_apart(np.asarray(Image.open("thumbnail.ppm")).transpose(2, 0, 1), expected) <= 0.6
    failed = run(program, damaged("cut_tail.mp4"), "tensor.f32", "thumbnail.ppm", text=True)
    assert failed.returncode == 1 and "frame 45 cannot be decoded" in failed.stderr


@pytest.mark.parametrize(
    "flags", [["-fsanitize=address"], ["-isystem", Path(torch.__file__).parent / "include"]], ids=["leaks", "dlpack.h"]
)
def test_every_function(flags):
    result = run(compiled(ROOT / "tests" / "c" / "test_api.c", *flags), input=BASE.read_bytes())
    assert result.returncode == 0 and not result.stderr, result.stderr.decode()
    tensor, rgb, nv12 = np.split(np.frombuffer(result.stdout, np.uint8), np.cumsum([8, 1]) * 3 * 24 * 40)
    expected = oracle.clip_model(
        BASE, [40, 3], lambda image: oracle.resize(image[:, :90, 10:], (24, 40), "bicubic")[..., ::-1]
    )
    got = tensor.view("f4").reshape(3, 2, 24, 40).transpose(1, 2, 3, 0) * [1, 1, 0.25] + [0, 0.5, 0]
    assert oracle.levels_apart(got[..., ::-1].transpose(0, 3, 1, 2), expected) <= 0.1
    turned = vt.RawFrame.from_array(nv12.reshape(60, 24), vt.MediaDesc(pixel_format="nv12", color_space="bt709"))
    check_conversion(vt.RawFrame.from_array(rgb.reshape(3, 24, 40).transpose(1, 2, 0)), turned, rotate=90)


def test_limits():
    result = run(compiled(ROOT / "tests" / "c" / "test_limits.c"), BASE, unusual("long_still_4k.mp4"), text=True)
    assert result.returncode == 0, result.stderr


def test_the_header_serves_cpp():
    Path("main.cpp").write_text(
        "#include <vidtensor.h>\n"
        "int main() { VtOptions options = VT_OPTIONS_INIT; int width; options.height = 5;"
        " return vt_output_size(&options, 20, 10, &width, nullptr, nullptr, nullptr) + width - 10; }"
    )
    assert run(compiled("main.cpp", "-std=c++11", "-Wextra", "-pedantic", compiler="c++")).returncode == 0


def test_the_library_exports_its_header_and_needs_no_python():
    declared = set(re.findall(r"^VT_API [^(]*?(\w+)\(", (ROOT / "src" / "vidtensor.h").read_text(), re.MULTILINE))
    symbols = [line.split()[-2:] for line in run("nm", "-D", LIBRARY, text=True).stdout.splitlines()]
    assert {name for kind, name in symbols if kind in "TDBR"} == declared and len(declared) == 15
    assert not any("Py" in name for _, name in symbols)


def test_defaults_are_pythons():
    """Times from the start, the container's crop, and HDR mapped to its own peak, also by way of an AVFrame."""
    program = compiled(ROOT / "tests" / "c" / "test_defaults.c", "-std=c11")
    hdr = oracle.clip_model(case("hdr_pq_4000.mp4"), [4])[0]
    cropped = oracle.clip_model(case("crop_clap.mp4"), [4])[0, :, 12:84, 16:144]
    late = oracle.clip_model(case("sound_first.ts"), [4])[0]
    for name, start, shown, encoded in [
        ("hdr_pq_4000.mp4", 0, oracle.tone_mapped(hdr, "smpte2084", peak=4000), hdr),
        ("crop_clap.mp4", 0, cropped, cropped),
        ("sound_first.ts", 1.4, late, late),
    ]:
        result = run(program, case(name))
        assert result.returncode == 0, result.stderr
        times, frames = np.split(np.frombuffer(result.stdout, np.uint8), [16])
        assert times.view(float) == pytest.approx([start, next(oracle.sequential_decode(case(name))).seconds - start])
        read, without_mapping, converted, upside_down = frames.reshape(4, *shown.shape)
        for got, expected in [
            (read, shown),
            (without_mapping, encoded),
            (converted, shown),
            (upside_down[:, ::-1, ::-1], shown),
        ]:
            assert oracle.levels_apart(got, expected) <= 0.6
