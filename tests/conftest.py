import faulthandler
import os
import signal
import sys

# Idle BLAS threads spin, which takes cores from other tests. They would also make forks unsafe under the sanitizers.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import pytest
import torch
from http_server import serving

import gpu
import vidtensor as vt
from vidtensor._memory.gpu import GpuArray
from vidtensor._output import result
from vidtensor._reading import reader

torch.set_num_threads(1)

SLOW_TIMEOUT_SECONDS = 900
TERMINAL = pytest.StashKey[int]()


def pytest_configure(config):
    """A variant's run must test that variant, and not fall back on the usual build."""
    assert vt._core.__file__.startswith(os.environ.get("VIDTENSOR_VARIANT", ""))
    assert vt.ffmpeg_version().startswith(os.environ.get("VIDTENSOR_EXPECT_FFMPEG", ""))
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job would ignore Ctrl-C.
    config.stash[TERMINAL] = os.dup(sys.__stderr__.fileno())  # The original is captured while a test runs.


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("slow"):
            item.add_marker(pytest.mark.timeout(SLOW_TIMEOUT_SECONDS))


def pytest_timeout_set_timer(item, settings):
    """pytest-timeout's signal cannot end a hang in C, so a watchdog that needs no GIL then ends the process."""
    faulthandler.dump_traceback_later(settings.timeout + 20, exit=True, file=item.config.stash[TERMINAL])


def pytest_timeout_cancel_timer():
    faulthandler.cancel_dump_traceback_later()


def pytest_terminal_summary(terminalreporter):
    terminalreporter.line(f"tested with FFmpeg {vt.ffmpeg_version()} and {vt.simd_level()}")
    terminalreporter.line(
        f"CUDA: {torch.cuda.get_device_name() if gpu.HAS_HARDWARE else 'no GPU, only the fake driver'}"
    )


def pytest_runtest_setup(item):
    if item.get_closest_marker("hardware") and not gpu.HAS_HARDWARE:
        pytest.skip("needs a GPU")
    if item.get_closest_marker("fake_driver") and gpu.HAS_HARDWARE:
        pytest.skip("needs the fake driver, which serves only where there is no GPU")


@pytest.fixture(autouse=True)
def _outside_the_checkout(tmp_path, monkeypatch):
    """Tests write to the working directory, and the package's folder must not shadow the installed one."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def decoders(monkeypatch):
    """Every reader that is opened from here on, with the frames that its opening decoded."""
    opened, original = [], reader.VideoReader.__init__

    def recording(self, *arguments, **keywords):
        original(self, *arguments, **keywords)
        opened.append((self, self.core.stats()["frames_decoded"]))

    monkeypatch.setattr(reader.VideoReader, "__init__", recording)
    return opened


@pytest.fixture
def server(tmp_path):
    """It serves the working directory."""
    with serving(tmp_path) as server:
        yield server


@pytest.fixture
def driver():
    """Afterwards the fake driver must have seen no fault, and must hold nothing."""
    if not vt.cuda.is_built():
        pytest.skip("this build has no CUDA")
    yield gpu.driver()
    if not gpu.HAS_HARDWARE:
        for setting in ("memory limit", "failing picture", "card", "result of cuEventQuery"):
            gpu.driver()[setting] = 0
        assert gpu.driver().leftovers() == ("", {})


@pytest.fixture(params=["cpu", "cuda"])
def either_kernel(request, monkeypatch):
    """Runs a test again with the GPU's kernel behind its decoders, `to_tensor` and `convert`, and results fetched."""
    if request.param == "cpu":
        yield
        return
    request.getfixturevalue("driver")
    produce, choose_device, write, calls = result.produce, result.choose_device, vt.conversion._write, []

    def produce_on_gpu(spec, views, shape, out, fill, sources=()):
        calls.append(shape)
        return produce(spec, views, shape, out, fill, sources or [GpuArray.empty(0, (1,), "uint8")])

    def write_on_gpu(source, target, conversion):
        calls.append(source.desc)
        for plane, converted in zip(target.planes, write(source, target.moved(0), conversion).planes, strict=True):
            plane[...] = converted.download()
        return target

    for module in (reader, vt.conversion):
        monkeypatch.setattr(module, "produce", produce_on_gpu)
    monkeypatch.setattr(result, "choose_device", lambda wanted, out, source: choose_device(wanted, out, None))
    monkeypatch.setattr(vt.conversion, "_write", write_on_gpu)
    yield
    assert calls, "this test reaches no kernel"
