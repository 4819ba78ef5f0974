"""The command line, and the benchmark that users run."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from videos import BASE, CLIPS, ROOT, odd, run_python

import vidtensor as vt
from vidtensor import bench
from vidtensor.bench._job import Job
from vidtensor.bench._race import _FailedError, _Referee
from vidtensor.bench._worker import thumbnails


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
        (["sample", BASE, "-o", "clips.gif"], ".npy or .png"),
        (["sample", BASE, "--clips", 0], "num_clips"),
        (["sample", BASE, "--size", "big"], "HEIGHTxWIDTH"),
        (["bench", "missing.mp4"], "No such file"),
    ],
)
def test_failures_are_one_message(arguments, message):
    result = command(*arguments)
    assert result.returncode != 0 and message in result.stderr and "Traceback" not in result.stderr
    assert not list(Path().iterdir())


@pytest.mark.plain_build
def test_bench_command():
    result = command("bench", BASE, "--rounds", 2, "--peers", "torchcodec", "pyav", "opencv", "--json", "out.json")
    report = json.loads(Path("out.json").read_text())
    assert len(report["measurements"]) == 3 * 4 and "base.mp4: train" in result.stdout
    for row in report["measurements"]:
        assert row["problem"] is None and len(row["seconds"]) == 2
        assert row["levels_apart"] < (1e-3 if row["reader"] == "vidtensor" else 4)
    assert all("FFmpeg" in version or "libavcodec" in version for version in report["versions"].values())


@pytest.mark.plain_build
def test_bench_reports_a_peer_that_misreads_a_file():
    workload = bench.Workload("late", sampling="uniform", num_frames=6)
    results = bench.compare(
        odd("vfr.mp4"), workloads=[workload], peers=["torchcodec-approximate"], rounds=1, progress=False
    )
    assert results.get("vfr.mp4: late", "torchcodec-approximate").problem
    assert results.ratio("vfr.mp4: late", "torchcodec-approximate") is None
    assert "torchcodec-approximate on vfr.mp4: late" in repr(results) and "<svg" in results._repr_html_()


def test_bench_notices_frames_that_are_off_by_one():
    job = Job.plan("job", BASE, bench.Workload("first", sampling="first", num_frames=4), 1)
    referee, decoder = _Referee(job), vt.VideoDecoder(BASE)
    assert referee.levels_apart([thumbnails(decoder[:4], job)]) == 0
    with pytest.raises(_FailedError, match="wrong frames"):
        referee.levels_apart([thumbnails(decoder[1:5], job)])


@pytest.mark.plain_build
def test_the_notebook_runs():
    code = """
        import nbclient, nbformat
        notebook = nbformat.read(sys.argv[1], 4)
        nbclient.execute(notebook)
        outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
        shown = [output.get("data", {}).get("text/html", "") for output in outputs]
        assert any("<table>" in html and "<svg" in html and "torchcodec" in html for html in shown)
    """
    run_python(
        code, ROOT / "benchmarks" / "benchmarks.ipynb", VIDTENSOR_BENCH_FILES=str(BASE), VIDTENSOR_BENCH_ROUNDS="1"
    )
