"""The manual: its examples run, its recipes give the right frames, and its links lead somewhere."""

import base64
import io
import json
import re
import shutil
from pathlib import Path

import numpy as np
import oracle
import pytest
from PIL import Image
from videos import BASE, ROOT, case, damaged, encode, ffmpeg, run_python

import vidtensor as vt

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
pytestmark = pytest.mark.plain_build


def examples(text):
    return "\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL))


def test_the_examples_run():
    """Each page has its own folder and names. They share one process, so that torch is imported only once."""
    video = encode("talk.mp4", "-preset ultrafast", "-f lavfi -i testsrc2=s=320x240:r=30:d=4 -f lavfi -i sine=d=4")
    scripts = []
    for page in PAGES:
        if code := examples(page.read_text()):
            folder = Path(page.stem).absolute()
            folder.mkdir()
            shutil.copy(video, folder)
            scripts.append(folder / "examples.py")
            scripts[-1].write_text(code)
    runner = """
        for script in sys.argv[1:]:
            os.chdir(os.path.dirname(script))
            runpy.run_path(script)
    """
    run_python(runner, *scripts, preamble="import os, runpy, sys")


def test_the_reference_has_every_top_level_name():
    listed = re.findall(r"vidtensor\.(\w+)", (ROOT / "docs" / "api.md").read_text())
    assert set(vt.__all__) <= set(listed)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings], target


@pytest.mark.slow
def test_the_tutorial_shows_a_picture_in_every_cell():
    code = """
        import json, nbclient, nbformat
        notebook = nbformat.read(sys.argv[1], 4)
        nbclient.execute(notebook, cwd=os.path.dirname(sys.argv[1]))
        print(json.dumps([cell.outputs[-1].data["image/png"] for cell in notebook.cells if cell.cell_type == "code"]))
    """
    shown = json.loads(run_python(code, ROOT / "docs" / "tutorial.ipynb").stdout)
    pictures = [np.asarray(Image.open(io.BytesIO(base64.b64decode(png)))) for png in shown]
    assert len(pictures) == 5 and pictures[0].shape == (120, 8 * 162 - 2, 3)
    assert oracle.levels_apart(pictures[0][:, :160].transpose(2, 0, 1), oracle.clip_model(BASE, [0])[0]) <= 0.6


def test_showing_a_decoder_ignores_its_options_and_survives_damage():
    decoder = vt.VideoDecoder(BASE, transforms=[vt.RandomCrop(9)], device="cuda", seed=np.random.default_rng(0))
    assert decoder._repr_png_() == vt.VideoDecoder(BASE)._repr_png_()
    decoder.close()
    assert decoder._repr_png_() is None and vt.VideoDecoder(damaged("cut_tail.mp4"))._repr_png_() is None


def test_the_recipe_for_an_encoder_keeps_colours():
    text = (ROOT / "docs" / "conversion.md").read_text().partition("## Handing frames")[2]
    exec(examples(text).partition('write_video("copy')[0], names := {"vt": vt})
    colours = np.array([(200, 30, 40), (20, 180, 60), (30, 50, 220), (128, 128, 128), (240, 200, 20)], np.uint8)
    frames = np.tile(colours[:, None, None], (1, 48, 64, 1))
    names["write_video"]("colours.mp4", frames, 30)
    by_ffmpeg = np.frombuffer(
        ffmpeg("-i colours.mp4 -sws_flags accurate_rnd+full_chroma_int -pix_fmt rgb24 -f rawvideo -"), np.uint8
    )
    for got in (vt.VideoDecoder("colours.mp4", layout="NHWC")[:], by_ffmpeg.reshape(frames.shape)):
        assert np.abs(got - frames.astype(int)).max() <= 2


@pytest.fixture
def recipes():
    names = {}
    exec(examples((ROOT / "docs" / "integrations.md").read_text().partition("## vLLM")[2]), names)
    return names


def test_the_recipe_for_vllm(recipes):
    load_bytes = recipes["load_bytes"]
    for arguments, indices in [({"num_frames": 4}, [0, 19, 39, 59]), ({"fps": 0.1}, [0]), ({}, [*range(60)])]:
        frames, facts = load_bytes(BASE.read_bytes(), **arguments)
        assert frames.dtype == np.uint8 and frames.flags.c_contiguous
        assert oracle.levels_apart(frames.transpose(0, 3, 1, 2), oracle.clip_model(BASE, indices)) <= 0.6
        assert (facts["frames_indices"], facts["do_sample_frames"]) == (indices, not arguments)
    cut = damaged("cut_tail.mp4").read_bytes()
    with pytest.raises(vt.DecodeError):
        load_bytes(cut, 2)
    facts = load_bytes(cut, 2, frame_recovery=True)[1]
    assert 0 < facts["frames_indices"][1] < facts["total_num_frames"] - 1
    variable = case("burst_then_still.mp4")
    frames, facts = load_bytes(variable.read_bytes(), 8)
    times, stated = (
        np.array(facts["frames_indices"]) / facts["fps"],
        [it.seconds for it in oracle.sequential_decode(variable)],
    )
    on_screen = np.searchsorted(stated, times + 1e-3) - 1
    assert np.diff(times).min() > 8
    assert oracle.levels_apart(frames.transpose(0, 3, 1, 2), oracle.clip_model(variable, on_screen)) <= 0.6


def test_the_recipes_for_lerobot(recipes):
    frames = recipes["decode_video_frames"](BASE, [0.9, 0.7], 1e-4)
    assert oracle.levels_apart(frames.numpy(), oracle.clip_model(BASE, [27, 21])) <= 0.1
    with pytest.raises(ValueError, match="beyond the tolerance"):
        recipes["decode_video_frames"](BASE, [0.71], 1e-4)
    depths = np.random.default_rng(0).integers(4096, size=(5, 1, 16, 24), dtype="u2")
    ffmpeg("-f rawvideo -pix_fmt gray12le -s 24x16 -r 10 -i - -c:v ffv1 depth.mkv", depths.tobytes())
    assert np.array_equal(recipes["decode_depth_frames"]("depth.mkv", [0.3, 0.1], 1e-4), depths[[3, 1]])
