import os

import pytest
import torch

import vidtensor as vt

torch.set_num_threads(1)


def pytest_configure():
    """A variant's run must test that variant, and not fall back on the usual build."""
    assert vt._core.__file__.startswith(os.environ.get("VIDTENSOR_VARIANT", ""))
    assert vt.ffmpeg_version().startswith(os.environ.get("VIDTENSOR_EXPECT_FFMPEG", ""))


def pytest_terminal_summary(terminalreporter):
    terminalreporter.line(f"tested with FFmpeg {vt.ffmpeg_version()} and {vt.simd_level()}")


@pytest.fixture(autouse=True)
def _outside_the_checkout(tmp_path, monkeypatch):
    """Tests write to the working directory, and the package's folder must not shadow the installed one."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def decoders(monkeypatch):
    """Every decoder that is opened from here on."""
    opened, original = [], vt.VideoDecoder.__init__

    def recording(self, *arguments, **keywords):
        original(self, *arguments, **keywords)
        opened.append((self, self.stats.frames_decoded))

    monkeypatch.setattr(vt.VideoDecoder, "__init__", recording)
    return opened
