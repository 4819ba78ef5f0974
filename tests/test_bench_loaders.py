"""The benchmark of loaders and caches on a folder."""

import json
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
from videos import BASE, damaged, odd, run_python

from vidtensor import bench
from vidtensor._cli import main
from vidtensor.bench import LoaderMeasurement, LoaderResults
from vidtensor.bench._loaders import caches, epochs, sample
from vidtensor.data._cache.folder import FORMATS, CacheFolder
from vidtensor.data._videos import WriteError

AMPLE = {"threads": 1, "seconds": 3000, "progress": False}


@pytest.fixture
def folder(monkeypatch):
    """Two good videos and a bad one. Epochs are as short as they can be, and the caches must be gone afterwards."""
    for name in ("videos/more", "temporary"):
        Path(name).mkdir(parents=True)
    for video, name in [(odd("three_frames.mp4"), "a.mp4"), (BASE, "more/b.mp4"), (damaged("no_moov.mp4"), "bad.mp4")]:
        shutil.copy(video, Path("videos", name))
    monkeypatch.setattr(tempfile, "tempdir", str(Path("temporary").absolute()))
    monkeypatch.setattr(epochs, "_ROUND_SHARE", 0)
    monkeypatch.setattr(epochs, "_ROUNDS", 1)
    yield Path("videos")
    assert not list(Path("temporary").glob("vidtensor*"))


def test_the_command(folder, capsys):
    assert main(["bench", str(folder), "--threads", "1", "--seconds", "3000", "--json", "out.json"]) == 0
    report, printed = json.loads(Path("out.json").read_text()), capsys.readouterr().out
    rows = {row["format"] or row["name"]: row for row in report["measurements"]}
    assert list(rows) == ["plain loader", "shuffle buffer", *FORMATS]
    assert sorted(Path(path).name for path in report["sample"]) == ["a.mp4", "b.mp4"]
    assert report["folder_bytes"] == sum(path.stat().st_size for path in folder.rglob("*.mp4"))
    assert all(row["clips_per_second"] > 0 and row["name"] in printed for row in rows.values())
    assert rows["lossless"]["levels_apart"] == 0 < rows["jpeg"]["levels_apart"] < 4
    assert 0 == rows["shuffle buffer"]["disk_bytes"] < rows["jpeg"]["disk_bytes"] < rows["jpeg"]["folder_disk_bytes"]
    [bad] = report["left_out"]
    assert "bad.mp4" in bad and bad in printed and printed.endswith(report["recommendation"] + "\n")


@pytest.mark.parametrize("has_buffer", [False, True])
def test_a_sample_of_one_video_is_opened_anew_for_every_pass(decoders, has_buffer):
    epochs.Way(has_buffer=has_buffer).run_epoch([str(BASE)], threads=2, seconds=0)
    assert len(decoders) == 4  # two listings for each thread


def test_the_seed_decides_the_sample(monkeypatch):
    monkeypatch.setattr(sample, "_MOST_VIDEOS", 3)
    paths = [str(shutil.copy(odd("three_frames.mp4"), f"{number}.mp4")) for number in range(12)]
    first, again, other = (sample.draw_sample(paths, seed, 1000, 1000)[0] for seed in (0, 0, 1))
    assert len(first) == 3 and first == again != other


def test_a_video_that_does_not_fit_on_the_disk_is_left_out(folder, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1 << 20))
    results = bench.compare_loaders(folder, **AMPLE)
    assert results.sample == [str(folder / "a.mp4")] and len(results.measurements) == 2 + len(FORMATS)
    assert "b.mp4: caching it would take too much temporary disk" in str(results)


def test_without_time_for_caches_the_loaders_are_still_compared(folder, monkeypatch):
    monkeypatch.setattr("vidtensor.bench._loaders.run._BUILDING", 0)
    results = bench.compare_loaders(folder, **AMPLE)
    assert len(results.sample) == len(results.measurements) == 2
    assert str(results).count("would take too long") == 2 and results.recommendation.endswith("could be measured.")


def test_a_disk_that_fills_up_costs_only_the_caches(monkeypatch):
    def store(*arguments):
        raise WriteError(28, "No space left on device")

    monkeypatch.setattr(CacheFolder, "store", store)
    built = caches.build_caches([sample.Video(str(BASE), 60, (120, 160))], Path(), 1, 1000)
    assert not built.videos and not built.costs and "No space left" in built.left_out[0]


def test_an_interrupt_leaves_no_caches(folder, monkeypatch):
    def interrupt(*arguments):
        assert list(Path("temporary").glob("vidtensor*/jpeg/*.mkv"))
        raise KeyboardInterrupt

    monkeypatch.setattr(epochs.Way, "run_epoch", interrupt)
    assert main(["bench", str(folder), "--seconds", "3000"]) == 130


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["temporary"], "holds no videos"),
        (["videos", "--rounds", "2"], "--rounds is only for files"),
        (["videos/a.mp4", "--seed", "0"], "--seed is only for a folder"),
        (["videos", "--seconds", "0"], "seconds"),
    ],
)
def test_mistakes_are_one_message(folder, capsys, arguments, message):
    assert main(["bench", *arguments]) == 1 and message in capsys.readouterr().err


def test_only_bad_videos_are_an_error():
    with pytest.raises(ValueError, match="none of the 2 videos"):
        bench.compare_loaders([damaged("no_moov.mp4"), "missing.mp4"], **AMPLE)


def test_a_missing_torch_is_named(folder):
    code = "from vidtensor._cli import main; print(main(['bench', 'videos']))"
    result = run_python(code, preamble="import sys; sys.modules['torch'] = None")
    assert result.stdout == "1\n" and result.stderr.endswith("needs torch: pip install torch\n")


def results_with(buffered, small, large, **changes):
    """The folder is ten times its sample."""
    measurements = [
        LoaderMeasurement("plain loader", [10]),
        LoaderMeasurement("shuffle buffer", [buffered]),
        LoaderMeasurement("raw cache", [large], "raw", 50_000_000, 1, 0.5),
        LoaderMeasurement("jpeg cache", [small], "jpeg", 6_000_000, 2, 1.5),
    ]
    return replace(LoaderResults(measurements, ["a"], 10**6, 10, 10**7, 10**9, 256, [], "CPU", 2), **changes)


@pytest.mark.parametrize(
    ("results", "said", "unsaid"),
    [
        (
            results_with(22, 90, 700),
            ["Use a shuffle buffer", '"jpeg" and size=256', "60.0MB", '"raw": 70.0'],
            "another disk",
        ),
        (results_with(11, 90, 100), ["Use the plain loader", '"jpeg"'], "raw"),
        (results_with(22, 25, 700), ['cache with format="raw"', "500MB"], "jpeg"),
        (results_with(22, 25, 30), ["No cache is worth"], "format"),
        (results_with(22, 90, 700, free_bytes=10**8), ['"jpeg"'], "raw"),
        (results_with(22, 90, 700, free_bytes=10**6), ['"jpeg"', "on another disk"], "raw"),
    ],
    ids=range(6),
)
def test_recommendations(results, said, unsaid):
    assert all(words in results.recommendation for words in said) and unsaid not in results.recommendation


def test_the_table_and_the_html():
    results = results_with(22, 90, 700, left_out=["<b>\x1b[2J.mp4: it is bad"])
    row = ["jpeg cache", "90.0", "9.0x", "6.00MB", "6.0x", "60.0MB", "2.0 s", "10.0 s", "1.50"]
    assert row in [[cell.strip() for cell in line.split("|")[1:-1]] for line in str(results).splitlines()]
    texts = [text.strip() for text in ElementTree.fromstring(results._repr_html_()).itertext()]
    assert {*row, r"Left out: <b>\x1b[2J.mp4: it is bad", results.recommendation} <= set(texts)
    assert "\x1b" not in str(results)
