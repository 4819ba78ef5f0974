"""tools/fetch-source, which gets the pinned sources of the wheel's FFmpeg, gives the right bytes or fails."""

import hashlib
import shutil
from pathlib import Path

import pytest
from test_install import run
from videos import ROOT

pytestmark = pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")

CONTENT = b"the source"
CACHED = Path("cache/vidtensor/sources/source.tar")


@pytest.fixture(autouse=True)
def _addresses(_outside_the_checkout):
    Path("right").write_bytes(CONTENT)
    Path("wrong").write_bytes(CONTENT + b", changed")


def fetch(*names):
    addresses = [Path(name).resolve().as_uri() for name in names]
    command = [ROOT / "tools" / "fetch-source", CACHED.name, hashlib.sha256(CONTENT).hexdigest(), *addresses]
    return run(*command, check=False, XDG_CACHE_HOME="cache")


def test_the_first_right_address_serves_and_then_the_cache():
    for names in (["missing", "wrong", "right"], ["missing"]):
        result = fetch(*names)
        assert (result.returncode, result.stdout, CACHED.read_bytes()) == (0, f"{CACHED}\n", CONTENT)


def test_a_wrong_checksum_fails_and_leaves_nothing():
    result = fetch("wrong")
    assert (result.returncode, result.stdout) == (1, "")
    assert "has the wrong SHA-256" in result.stderr and f"save it as {CACHED}" in result.stderr
    assert not list(CACHED.parent.iterdir())


def test_the_cache_is_checked_too():
    CACHED.parent.mkdir(parents=True)
    shutil.copy("wrong", CACHED)
    assert fetch("missing").returncode == 1
    assert fetch("right").returncode == 0 and CACHED.read_bytes() == CONTENT
