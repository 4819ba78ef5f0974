"""The benchmark that users run."""

import json
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from videos import BASE, ROOT, odd, run_python

import vidtensor as vt
from vidtensor import bench
from vidtensor.bench import Measurement, Results
from vidtensor.bench._job import Job
from vidtensor.bench._run import ReaderError, Verifier
from vidtensor.bench._worker import thumbnails


@pytest.mark.plain_build
@pytest.mark.parametrize("peers", ["pyav", pytest.param("torchcodec pyav opencv", marks=pytest.mark.costly)])
def test_bench_command(peers):
    command = [sys.executable, "-m", "vidtensor", "bench", BASE, "--rounds", "2", "--json", "out.json"]
    result = subprocess.run([*command, "--peers", *peers.split()], capture_output=True, text=True, check=True)
    report = json.loads(Path("out.json").read_text())
    assert len(report["measurements"]) == 3 * (1 + len(peers.split())) and "base.mp4: train" in result.stdout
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
    verifier, decoder = Verifier(job), vt.VideoDecoder(BASE)
    assert verifier.levels_apart([thumbnails(decoder[:4], job)]) == 0
    with pytest.raises(ReaderError, match="wrong frames"):
        verifier.levels_apart([thumbnails(decoder[1:5], job)])


@pytest.mark.parametrize("missing", ["matplotlib", "tabulate"])
def test_a_missing_extra_is_named_before_anything_is_timed(missing):
    code = """
        import runpy, subprocess
        sys.modules[sys.argv.pop(1)] = None
        subprocess.Popen = None
        try:
            runpy.run_module("vidtensor", run_name="__main__")
        except SystemExit as exit:
            print(exit.code)
    """
    result = run_python(code, missing, "bench", BASE, preamble="import sys")
    assert result.stdout == "1\n" and result.stderr.endswith(f"`bench`: pip install {missing}\n")


@pytest.mark.slow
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


@pytest.mark.plain_build
@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("a\x1b[2J\n|<b>\u202e\udcff.mp4", r"a\x1b[2J\n|<b>\u202e\udcff.mp4"),
        *((name, name) for name in (r"$\frac$ and $x^2$", r"a\|b --> ]]> &amp;", "007.50", "_\u52d5\u753b.mp4")),
    ],
    ids=["controls", "dollars", "markup", "number", "Japanese"],
)
def test_names_stay_text_in_the_table_the_html_and_the_chart(name, shown):
    results = Results([Measurement(name, "vidtensor", 1, "route", [1.0])], {"vidtensor": "1"}, name, 1)
    table = [line for line in str(results).splitlines() if line.startswith("|")]
    assert len(table) == 6 and {re.sub(r"\\.", "", line).count("|") for line in table} == {3}
    assert shown in re.sub(r"\\([\\|])", r"\1", table[2])
    assert "\x1b" not in str(results) + results._repr_html_()
    assert shown in ElementTree.fromstring(results.to_svg()).itertext()
    texts = [text.strip() for text in ElementTree.fromstring(results._repr_html_()).itertext()]
    assert texts.count(shown) == 4  # It is in both tables, in the chart and in the notes.


@pytest.mark.plain_build
def test_every_script_of_the_benchmarks_imports():
    names = [path.stem for path in (ROOT / "benchmarks").glob("*.py")]
    assert "run" in names
    names.remove("robot_items")  # It needs LeRobot, so tests/frameworks imports it.
    run_python(f"sys.path.insert(0, sys.argv[1]); import {', '.join(names)}", ROOT / "benchmarks")
