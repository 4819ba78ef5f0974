"""The CUDA driver under the tests, through ctypes: the real one if it has a GPU, or else the fake driver."""

import contextlib
import ctypes
import fcntl
import functools
import gc
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
from ctypes import byref, c_size_t, c_void_p
from pathlib import Path

import numpy as np
import torch
from videos import PLAIN_ENVIRONMENT, ROOT

import vidtensor as vt

HAS_HARDWARE = torch.cuda.is_available()
FAKE_DRIVER = Path(__file__).parent / "cuda" / "fake_driver"
CARDS = ["L4", "T4", "A100", "H100"]  # the values of the fake driver's setting "card"


def nvcc():
    return os.environ.get("NVCC") or shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc"


def run(*command):
    result = subprocess.run(command, capture_output=True, text=True, env=PLAIN_ENVIRONMENT, cwd=ROOT)
    assert result.returncode == 0, result.stderr
    return result.stdout + result.stderr


def _names_that_ffmpeg_loads():
    """It wants them all to be there, though it calls few."""
    mapped = {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
    # The wheel's FFmpeg lies in the extension itself, even when another package has loaded a shared one.
    paths = [vt._core.__file__, *(path for path in mapped if re.search(r"/libav(util|codec)\.so", path))]
    found = (re.findall(rb"\0(cu(?:vid)?[A-Z]\w+)(?=\0)", Path(path).read_bytes()) for path in paths)
    return sorted({name.decode() for names in found for name in names})


@functools.cache
def fake_driver_folder():
    """Built once for each content, and with the sanitizers if the package was."""
    declared = 'extern "C" int fake_driver_unimplemented(const char *);\n'
    weak = 'extern "C" __attribute__((weak)) int {0}() {{ return fake_driver_unimplemented("{0}"); }}\n'
    rest = declared + "".join(map(weak.format, _names_that_ffmpeg_loads()))
    flags = [
        "-std=c++17",
        "-O2",
        "-fPIC",
        "-shared",
        "-Wall",
        "-Wextra",
        "-Werror",
        "-ffp-contract=off",
        "-I.",
        "-Isrc",
    ]
    if "libasan" in os.environ.get("LD_PRELOAD", ""):
        flags += ["-O1", "-g1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    inputs = sorted([*FAKE_DRIVER.iterdir(), *ROOT.glob("cuda/*"), *ROOT.glob("src/**/*.h")])
    key = hashlib.sha256(b"".join(map(Path.read_bytes, inputs)) + f"{flags}{rest}".encode()).hexdigest()[:12]
    folder = ROOT / "build" / f"fake-driver-{key}"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "libnvcuvid.so.1").exists():
            (folder / "rest.cpp").write_text(rest)
            includes = shlex.split(re.search(r"INCLUDES=(.*)", run(nvcc(), "--dryrun", "-E", "cuda/kernel.cu"))[1])
            sources, driver = [*FAKE_DRIVER.glob("*.cpp"), folder / "rest.cpp"], folder / "libcuda.so.1"
            run("g++", *flags, *includes, *sources, "-Wl,-Bsymbolic,-soname,libcuda.so.1", "-o", driver)
            video = folder / "libnvcuvid.so.1"  # its symbols are found in what it depends on
            run("g++", "-shared", "-Wl,--no-as-needed,-soname,libnvcuvid.so.1", driver, "-o", video)
    return folder


class Driver:
    def __init__(self):
        folder = "" if HAS_HARDWARE else f"{fake_driver_folder()}/"
        self.library = ctypes.CDLL(folder + "libcuda.so.1")
        self.call("cuInit", 0)
        self.call("cuDeviceGetCount", byref(count := ctypes.c_int()))
        self.device_count = count.value
        if not HAS_HARDWARE:
            ctypes.CDLL(folder + "libnvcuvid.so.1")
            self.library.fake_driver_number.restype = ctypes.POINTER(ctypes.c_int64)
            self.library.fake_driver_take_faults.restype = ctypes.c_char_p

    def call(self, name, *arguments):
        assert getattr(self.library, name)(*arguments) == 0, name

    @contextlib.contextmanager
    def context(self, device=0):
        self.call("cuDevicePrimaryCtxRetain", byref(context := c_void_p()), device)
        self.call("cuCtxPushCurrent_v2", context)
        try:
            yield
        finally:
            self.call("cuCtxPopCurrent_v2", byref(context))

    def on(self, device, name, *arguments):
        with self.context(device):
            self.call(name, *arguments)

    def new(self, device, name, *arguments):
        self.on(device, name, byref(handle := c_void_p()), *arguments)
        return handle.value

    def stream(self, device=0):
        return self.new(device, "cuStreamCreate", 1)

    @contextlib.contextmanager
    def capturing(self, stream):
        """Captures a graph in the global mode, as torch does. The end fails if any thread has spoiled it."""
        self.on(0, "cuStreamBeginCapture_v2", c_void_p(stream), 0)
        try:
            yield
        finally:
            self.on(0, "cuStreamEndCapture", c_void_p(stream), byref(c_void_p()))

    def finish(self):
        for device in range(min(self.device_count, 2)):
            self.on(device, "cuCtxSynchronize")

    # ---- Of the fake driver alone ----

    def __getitem__(self, name):
        return self.library.fake_driver_number(name.encode())[0]

    def __setitem__(self, name, value):
        self.library.fake_driver_number(name.encode())[0] = value

    @contextlib.contextmanager
    def counting(self, *names):
        """Gives a list that holds, afterwards, by how much each count has grown."""
        before, growth = [self[name] for name in names], []
        yield growth
        growth += [self[name] - count for name, count in zip(names, before, strict=True)]

    def leftovers(self):
        """Faults, and what is still held once the pools are empty."""
        self.finish()
        vt.cuda.empty_cache()
        live = ("live bytes", "live pinned bytes", "live events", "live decoders", "pushed contexts")
        if any(self[name] for name in live):
            gc.collect()
            vt.cuda.empty_cache()
        return self.library.fake_driver_take_faults().decode(), {name: self[name] for name in live if self[name]}


driver = functools.cache(Driver)


# ---- Another library's side of DLPack ----


class ManagedTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("dtype", ctypes.c_uint8 * 4),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
        ("context", c_void_p),
        ("deleter", ctypes.CFUNCTYPE(None, c_void_p)),
    )


_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_NAME, _lent = b"dltensor", {}
_give_back = dict(ManagedTensor._fields_)["deleter"](lambda address: _lent.pop(address) and None)


take_back_unused_capsules = _lent.clear


class Reading:
    """A consumer's copy of a contiguous tensor, queued on its own stream. It holds the tensor no longer than that."""

    def __init__(self, holder, stream=None, **arguments):
        self._device, self._stream = holder.__dlpack_device__()[1], c_void_p(stream or 1)
        capsule = holder.__dlpack__(stream=stream, **arguments)
        tensor = ManagedTensor.from_address(_capsule_pointer(capsule, _NAME))
        assert list(tensor.device) == [2, self._device]
        dtype = f"{'uf'[tensor.dtype[0] == 2]}{tensor.dtype[1] // 8}"
        self._result = np.empty(tensor.shape[: tensor.ndim], dtype)
        self.address, self._size = tensor.data + tensor.byte_offset, c_size_t(self._result.nbytes)
        self._pinned = c_void_p(driver().new(self._device, "cuMemHostAlloc", self._size, 0))
        driver().on(
            self._device, "cuMemcpyDtoHAsync_v2", self._pinned, c_void_p(self.address), self._size, self._stream
        )

    def result(self):
        if self._stream is None:
            driver().finish()
        else:
            driver().on(self._device, "cuStreamSynchronize", self._stream)
        ctypes.memmove(self._result.ctypes.data, self._pinned, self._result.nbytes)
        driver().on(self._device, "cuMemFreeHost", self._pinned)
        return self._result

    def destroy_stream(self):
        driver().on(self._device, "cuStreamDestroy_v2", self._stream)
        self._stream = None


def read(holder, stream=None):
    return Reading(holder, stream).result()


class Foreign:
    """A producer's tensor, with a stream of its own, and in memory of exactly its size. It has `array`'s strides."""

    def __init__(self, array, device=0, offset=0):
        self._array, self._device, self._stream = array, device, c_void_p(driver().stream(device))
        reaches = [(side - 1) * stride for side, stride in zip(array.shape, array.strides, strict=True)]
        self._low, self._size = sum(min(reach, 0) for reach in reaches), sum(map(abs, reaches)) + array.itemsize
        self._memory = driver().new(device, "cuMemAlloc_v2", c_size_t(self._size + offset))
        self._start, self._pinned = self._memory + offset, []
        self.write(array)

    def write(self, array):
        """Queues it, and does not wait."""
        pinned = driver().new(self._device, "cuMemHostAlloc", c_size_t(self._size), 0)
        memory = (ctypes.c_uint8 * self._size).from_address(pinned)
        np.ndarray(self._array.shape, self._array.dtype, memory, -self._low, self._array.strides)[...] = array
        self._pinned.append(pinned)
        addresses = c_void_p(self._start), c_void_p(pinned)
        driver().on(self._device, "cuMemcpyHtoDAsync_v2", *addresses, c_size_t(self._size), self._stream)

    def read(self):
        """On its own stream, as its library would."""
        memory = np.empty(self._size, np.uint8)
        addresses = c_void_p(memory.ctypes.data), c_void_p(self._start)
        driver().on(self._device, "cuMemcpyDtoHAsync_v2", *addresses, c_size_t(self._size), self._stream)
        driver().on(self._device, "cuStreamSynchronize", self._stream)
        return np.ndarray(self._array.shape, self._array.dtype, memory, -self._low, self._array.strides)

    def __dlpack_device__(self):
        return 2, self._device

    def __dlpack__(self, stream=None):
        event = c_void_p(driver().new(self._device, "cuEventCreate", 2))
        driver().on(self._device, "cuEventRecord", event, self._stream)
        driver().on(self._device, "cuStreamWaitEvent", c_void_p(stream or 1), event, 0)
        driver().on(self._device, "cuEventDestroy_v2", event)
        array, sides = self._array, ctypes.c_int64 * self._array.ndim
        dtype = {"u": 1, "f": 2, "i": 0}[array.dtype.kind], 8 * array.itemsize, 1, 0
        layout = sides(*array.shape), sides(*(stride // array.itemsize for stride in array.strides))
        offset = self._start - self._memory - self._low
        tensor = ManagedTensor(self._memory, (2, self._device), array.ndim, dtype, *layout, offset, None, _give_back)
        _lent[ctypes.addressof(tensor)] = tensor, self
        return _new_capsule(ctypes.addressof(tensor), _NAME, None)

    def __del__(self):
        """It knows of no stream but its own."""
        if not sys.is_finalizing():
            driver().on(self._device, "cuStreamSynchronize", self._stream)
            driver().on(self._device, "cuStreamDestroy_v2", self._stream)
            driver().on(self._device, "cuMemFree_v2", c_void_p(self._memory))
            for pinned in self._pinned:
                driver().on(self._device, "cuMemFreeHost", c_void_p(pinned))
