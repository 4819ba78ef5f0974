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
from videos import BASE, ROOT, damaged, encode, ffmpeg, run_python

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
