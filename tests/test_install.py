"""Installing from a checkout, an sdist and git, each into a new environment and used from outside the checkout."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from videos import BASE, PLAIN_ENVIRONMENT, ROOT

import vidtensor as vt

pytestmark = [pytest.mark.slow, pytest.mark.plain_build]


def run(*command, check=True, **environment):
    result = subprocess.run(command, capture_output=True, text=True, env=PLAIN_ENVIRONMENT | environment)
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


@pytest.fixture
def checkout():
    """The working tree, as a repository of its own."""
    for name in run("git", "-C", ROOT, "ls-files", "--cached", "--others", "--exclude-standard").stdout.splitlines():
        (Path("checkout") / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, Path("checkout") / name)
    for command in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-m", "All"],
    ):
        run("git", "-C", "checkout", *command)
    run(sys.executable, "-m", "venv", "new")
    return Path("checkout").resolve()


@pytest.mark.parametrize(("route", "numpy"), [("folder", "numpy"), ("sdist", "numpy==1.26.*"), ("git", "numpy")])
def test_install(checkout, route, numpy):
    if route == "sdist":
        run(sys.executable, "-m", "build", "--sdist", "--outdir", "dist", checkout, PKG_CONFIG="false")
    run(
        "new/bin/pip",
        "install",
        numpy,
        {"folder": checkout, "git": f"git+{checkout.as_uri()}"}.get(route) or next(Path("dist").iterdir()),
    )
    shutil.rmtree(checkout)
    frame = "vidtensor.VideoDecoder(sys.argv[1]).get_frame_at(9)"
    code = f"import sys, numpy, vidtensor; print(numpy.from_dlpack({frame}).sum())"
    assert int(run("new/bin/python", "-c", code, BASE).stdout) == vt.VideoDecoder(BASE)[9].sum()
    assert "num_frames" in run("new/bin/vidtensor", "probe", BASE).stdout
    assert {line.partition("==")[0] for line in run("new/bin/pip", "list", "--format=freeze").stdout.split()} <= {
        "pip",
        "setuptools",
        "filelock",
        "numpy",
        "tenacity",
        "tqdm",
        "vidtensor",
    }


def test_missing_ffmpeg_says_what_to_install(checkout):
    result = run("new/bin/pip", "install", checkout, check=False, PKG_CONFIG_LIBDIR="/nowhere", PKG_CONFIG_PATH="")
    assert result.returncode != 0 and "apt-get install pkg-config libavformat-dev" in result.stderr
