"""The benchmark that users run."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from videos import BASE, ROOT, odd, run_python

import vidtensor as vt
from vidtensor import bench
from vidtensor.bench._job import Job
from vidtensor.bench._race import _FailedError, _Referee
from vidtensor.bench._results import Measurement, Results
from vidtensor.bench._worker import thumbnails

NAME = "a\x1b[2J\n|<b>\u202e\udcff.mp4"


def command(*arguments):
    return subprocess.run([sys.executable, "-m", "vidtensor", *map(str, arguments)], capture_output=True, text=True)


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


def test_the_benchmarks_table_and_chart_escape_names():
    results = Results([Measurement(NAME, "vidtensor", 1, "route", [1.0])], {"vidtensor": "1"}, "machine", 1)
    table = [line for line in str(results).splitlines() if line.startswith("|")]
    assert len(table) == 6 and {line.replace(r"\|", "").count("|") for line in table} == {3}
    assert "\x1b" not in str(results) + results._repr_html_()
    assert any(r"\n|<b>" in text for text in ElementTree.fromstring(results.to_svg()).itertext())
