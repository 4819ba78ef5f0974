"""The training recipes in docs/examples run as they are, on generated videos."""

import ast
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch
from videos import ROOT, encode

EXAMPLES = ROOT / "docs" / "examples"
pytestmark = pytest.mark.plain_build


def video(name, size="96x64", seconds=3):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    return encode(name, "-preset ultrafast -g 30", f"-f lavfi -i testsrc2=s={size}:r=30:d={seconds}")


@pytest.fixture
def run(monkeypatch, capsys):
    def in_this_process(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        torch.manual_seed(0)
        runpy.run_path(str(EXAMPLES / name))
        return capsys.readouterr().out

    return in_this_process


def run_apart(*arguments):
    """The trainers change their process, and their libraries keep a cache."""
    result = subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, env=os.environ | {"HF_HOME": "cache"}
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize(("options", "frames"), [([], 16), (["--segments"], 8)])
def test_kinetics(run, options, frames):
    table = pd.DataFrame(
        {"path": video("a.mp4"), "label": ["run", "sit", "run"], "time_start": [0, 0.5, 1], "time_end": 3}
    )
    table.to_csv("train.csv", index=False)
    table[:2].to_csv("validation.csv", index=False)
    output = run("kinetics.py", "train.csv", "validation.csv", *options)
    assert f"trained on [3, {frames}, 3, 224, 224]" in output
    assert f"of 2 videos are right, each from [5, 3, {frames}, 3, 224, 224]" in output


def test_long_videos(run):
    rows = [("common", start, start + 3) for start in range(20)] + [("rare", 25, 25.5), ("reversed", 9, 8)]
    pd.DataFrame(rows, columns=["label", "start", "end"]).assign(path=video("a.mp4", seconds=30)).to_csv("spans.csv")
    output = run("long_videos.py", "spans.csv")
    batches = [map(ast.literal_eval, lists) for lists in re.findall(r"from (\[.*\]) frames of (\[.*\])", output)]
    items = [item for lists in batches for item in zip(*lists, strict=True)]
    assert set(items) == {(16, 0), (4, 1)} and items.count((4, 1)) > 3
    assert "row 21, from 9 to 8 s, is reversed" in output


def test_self_supervised(run):
    output = run("self_supervised.py", *[video("a.mp4")] * 4)
    assert float(re.fullmatch(r"views \[4, 2, 3, 16, 224, 224\] differ by (.*)\n", output)[1]) > 0.01


def captions():
    paths = [video("wide.mp4", "112x64"), video("tall.mp4", "64x112", 1), video("brief.mp4", seconds=0.3)]
    rows = (
        [(paths[0], f"wide {n}") for n in range(6)]
        + [(paths[1], f"tall {n}") for n in range(4)]
        + [(paths[2], "brief")]
    )
    pd.DataFrame(rows, columns=["path", "text"]).to_csv("captions.csv")
    return {"wide": "[3, 33, 192, 336]", "tall": "[3, 17, 336, 192]"}


@pytest.mark.parametrize("ranks", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_diffusion(run, ranks):
    shapes, torchrun = captions(), ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    output = (
        run("diffusion.py", "captions.csv")
        if ranks == 1
        else run_apart(*torchrun, EXAMPLES / "diffusion.py", "captions.csv")
    )
    steps = [
        (step, shape, ast.literal_eval(texts))
        for step, shape, texts in re.findall(r"step (\d+): (\[.*?\]) (.*)", output)
    ]
    assert all(shapes[text[:4]] == shape for _, shape, texts in steps for text in texts)
    assert len({text for *_, texts in steps for text in texts}) == sum(len(texts) for *_, texts in steps) == 10
    assert ranks * len({(step, shape) for step, shape, _ in steps}) == len(steps)


def test_web_scale(run):
    import webdataset

    data = video("a.mp4").read_bytes()
    with webdataset.ShardWriter("shard-%d.tar", maxcount=4, verbose=0) as shards:
        for number in range(8):
            shards.write({"__key__": str(number), "mp4": data, "txt": f"caption {number}"})
    output = run("web_scale.py", "shard-0.tar", "shard-1.tar")
    assert output.count("[4, 8, 3, 224, 224]") == 6
    for pattern in (r"caption (\d)", r"(\d)\.mp4"):
        assert sorted(re.findall(pattern, output)) == list("01234567")


@pytest.fixture
def small_model():
    """A real VideoMAE, with few and random weights, and a folder of videos for it."""
    import transformers

    for number in range(6):
        video(f"videos/{'ab'[number % 2]}/{number}.mp4", seconds=1 + number / 10)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = transformers.VideoMAEForVideoClassification(
        transformers.VideoMAEConfig(image_size=32, num_frames=4, **sizes)
    )
    model.save_pretrained("model")
    transformers.VideoMAEVideoProcessor(
        size={"shortest_edge": 32}, crop_size={"height": 32, "width": 32}
    ).save_pretrained("model")
    return model


@pytest.mark.slow
def test_the_hugging_face_trainer(small_model):
    assert "trained for 3 steps" in run_apart(EXAMPLES / "huggingface_trainer.py", "videos", "model")
    trained = type(small_model).from_pretrained("trainer_output")
    assert 0 < (trained.classifier.weight - small_model.classifier.weight).abs().max() < 0.01


@pytest.mark.slow
@pytest.mark.usefixtures("small_model")
def test_lightning_resumes_within_an_epoch():
    def steps(count):
        return re.findall(r"step \d+: .*", run_apart(EXAMPLES / "lightning_trainer.py", "videos", "model", str(count)))

    whole = steps(10)
    Path("checkpoints/latest.ckpt").unlink()
    assert len(whole) == 10 and steps(2) + steps(4) + steps(10) == whole
