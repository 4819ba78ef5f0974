"""Each way that CUDA can be out of reach is a RuntimeError that says what to do."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
from videos import BASE, PLAIN_ENVIRONMENT, ROOT, run_python

import gpu
import vidtensor as vt

pytestmark = pytest.mark.usefixtures("driver")

EVERY_WAY_IN = """
    picture = np.zeros((4, 4, 3), "u1")
    def failures():
        for call in (
            lambda: vt.VideoDecoder(sys.argv[1], device="cuda")[0],
            lambda: vt.VideoDecoder(sys.argv[1], device="cuda").get_raw_frame_at(0),
            lambda: vt.to_tensor(picture, device="cuda"),
            lambda: vt.to_tensor(picture, device="cuda", output="torch"),
            lambda: vt.convert(vt.RawFrame.from_array(picture), vt.MediaDesc(device="cuda")),
        ):
            try:
                call()
            except RuntimeError as error:
                print(error, flush=True)
        assert not vt.cuda.is_available() and vt.VideoDecoder(sys.argv[1])[0].any()
"""


def check_failures(code, advice, **environment):
    lines = run_python(EVERY_WAY_IN + code, BASE, **environment).stdout.splitlines()
    assert len(lines) == 5 and all(advice in line for line in lines), lines


def with_fake_driver():
    return {} if gpu.HAS_HARDWARE else {"LD_LIBRARY_PATH": str(gpu.fake_driver_folder())}


def test_the_driver_is_loaded_on_first_use():
    code = """
        decoder = vt.VideoDecoder(sys.argv[1], device="cuda", hwaccel="off")
        assert vt.cuda.is_built() and decoder.metadata.pixel_format and "libcuda" not in open("/proc/self/maps").read()
        kept = decoder[0], decoder[1].__dlpack__()
        assert "libcuda" in open("/proc/self/maps").read() and "torch" not in sys.modules
    """
    run_python(code, BASE, **with_fake_driver())


@pytest.mark.fake_driver
@pytest.mark.skipif(shutil.which("nvidia-smi") is not None, reason="there is a driver")
def test_no_driver():
    check_failures("    failures()", "CUDA needs NVIDIA's driver: install it")


@pytest.mark.fake_driver
@pytest.mark.parametrize(
    ("function", "result", "advice"),
    [
        ("cuInit", 34, "the toolkit's stub"),
        ("cuInit", 100, "sees no GPU: check nvidia-smi"),
        ("cuModuleLoadData", 209, "Upgrade the driver"),
    ],
)
def test_a_driver_that_does_not_serve(function, result, advice):
    code = f"""
    import ctypes
    number = ctypes.CDLL("libcuda.so.1").fake_driver_number
    number.restype = ctypes.POINTER(ctypes.c_int64)
    number(b"result of {function}")[0] = {result}
    failures()
    """
    check_failures(code, advice, **with_fake_driver())


@pytest.mark.fake_driver
def test_no_video_library(tmp_path):
    shutil.copy(gpu.fake_driver_folder() / "libcuda.so.1", tmp_path)
    code = """
        decoder = vt.VideoDecoder(sys.argv[1], device="cuda")
        try:
            decoder[0], decoder.get_frame_at(0, hwaccel="nvdec")
        except RuntimeError as error:
            print(decoder.backend.name, error)
    """
    printed = run_python(code, BASE, LD_LIBRARY_PATH=str(tmp_path)).stdout
    assert printed.startswith("cpu") and "the driver's libnvcuvid.so.1 is missing" in printed


@pytest.mark.fake_driver
def test_an_error_of_the_device_is_not_taken_for_busy(driver):
    picture, illegal_address = np.zeros((4, 4, 3), "u1"), 700
    vt.to_tensor(picture, device="cuda")
    driver["result of cuEventQuery"] = illegal_address
    with pytest.raises(RuntimeError, match="cuEventQuery"):
        vt.to_tensor(picture, device="cuda")


@pytest.mark.fake_driver
def test_a_stream_that_is_being_captured_is_left_alone(driver):
    picture, stream = np.full((4, 4, 3), 7, "u1"), 1  # The fake driver can capture the default stream.
    freed, kept = vt.to_tensor(picture, device="cuda"), vt.to_tensor(picture, device="cuda")
    with driver.capturing(stream):
        del freed
        with pytest.raises(RuntimeError, match="a CUDA graph is being captured"):
            vt.to_tensor(picture, device="cuda")
    assert (gpu.read(kept, stream) == 7).all()


@pytest.mark.slow
@pytest.mark.plain_build
def test_a_build_without_cuda(tmp_path):
    command = [sys.executable, "setup.py", "-q", "build", "--build-base", tmp_path, "--build-lib", tmp_path / "lib"]
    subprocess.run(command, cwd=ROOT, env=PLAIN_ENVIRONMENT | {"NVCC": "", "CFLAGS": "-O0"}, check=True)
    code = "    assert not vt.cuda.is_built()\n    failures()"
    check_failures(code, "built without CUDA: install the wheel", PYTHONPATH=str(tmp_path / "lib"))


@pytest.mark.parametrize("starter", ["kept = [decoder[0], decoder]", "ctypes.CDLL('libcuda.so.1').cuInit(0)"])
def test_after_a_fork(starter):
    code = f"""
    import ctypes
    decoder = vt.VideoDecoder(sys.argv[1], device="cuda")
    {starter}
    if os.fork() == 0:
        failures()
        assert decoder.get_frame_at(3, device="cpu").data.any()
        kept = decoder = None
        vt.cuda.empty_cache()
        os._exit(0)
    assert os.wait()[1] == 0 and decoder[1].device == "cuda:0"
    """
    check_failures(code, "multiprocessing_context='spawn'", **with_fake_driver())


def test_a_fork_before_first_use_is_fine():
    code = """
        decoder = vt.VideoDecoder(sys.argv[1], device="cuda", hwaccel="off")
        if os.fork() == 0:
            os._exit(int(np.abs(np.asarray(decoder[5].cpu(), int) - vt.VideoDecoder(sys.argv[1])[5]).max() > 1))
        assert os.wait()[1] == 0
    """
    run_python(code, BASE, **with_fake_driver())


@pytest.mark.parametrize("number", [17, 999999999])
def test_a_bad_device_number(number):
    with pytest.raises(RuntimeError, match=f"no CUDA device {number}: use cuda:0 to"):
        vt.VideoDecoder(BASE, device=f"cuda:{number}")[0]


def test_a_result_too_large():
    with pytest.raises(RuntimeError, match=r"out of memory on cuda:0.*fewer or smaller"):
        vt.to_tensor([np.zeros((2, 2, 3), "u1")] * 999, transforms=[vt.Resize(20000)], device="cuda")


@pytest.mark.fake_driver
@pytest.mark.parametrize("threads", [1, 2])
def test_memory_may_run_out_at_any_point(threads, driver):
    decoder = vt.VideoDecoder(BASE, device="cuda", hwaccel="off", threads=threads, transforms=[vt.Resize(12)])
    frames, outcomes = [0, 1, 16, 31, 46], set()
    expected = decoder.get_frames_at(frames, device="cpu").data
    for limit in range(1000, 200000, 3500):
        driver["memory limit"] = limit
        try:
            outcomes.add(int(np.abs(gpu.read(decoder.get_frames_at(frames)).astype(int) - expected).max() > 1))
        except RuntimeError as error:
            outcomes.add("out of memory" in str(error) and "refused")
    assert outcomes == {0, "refused"}
