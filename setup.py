"""Builds the C core, and the CUDA kernel if there is an nvcc. Everything else is in pyproject.toml.

FFmpeg is the one that pkg-config finds, or the static one of tools/build-ffmpeg if VIDTENSOR_STATIC_FFMPEG names it.
"""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

FFMPEG = ["libavformat >= 59.27", "libavcodec >= 59.37", "libavutil", "libswscale", "libswresample", "zlib"]

GPUS = (75, 80, 86, 90, 100, 120)

MISSING_FFMPEG = """
vidtensor needs pkg-config and the development files of FFmpeg 5.1 or later and of zlib. Install them with:

  Debian, Ubuntu  sudo apt-get install pkg-config libav{format,codec}-dev libsw{scale,resample}-dev zlib1g-dev
  Fedora          sudo dnf install pkgconf ffmpeg-free-devel zlib-devel
  conda           conda install -c conda-forge pkg-config ffmpeg zlib

For an FFmpeg in another place, set PKG_CONFIG_PATH to its lib/pkgconfig.

"""


def pkg_config(*options: str) -> list[str]:
    command = [os.environ.get("PKG_CONFIG", "pkg-config"), *options, *FFMPEG]
    try:
        return shlex.split(subprocess.run(command, capture_output=True, text=True, check=True).stdout)
    except subprocess.CalledProcessError as error:
        sys.exit(MISSING_FFMPEG + error.stderr)
    except OSError as error:
        sys.exit(MISSING_FFMPEG + str(error))


def link_ffmpeg(extension: Extension) -> None:
    if prefix := os.environ.get("VIDTENSOR_STATIC_FFMPEG"):
        extension.include_dirs += [f"{prefix}/include"]
        names = ("avformat", "avcodec", "swscale", "swresample", "avutil", "dav1d", "openh264", "vpx", "opus", "z")
        extension.extra_objects += [f"{prefix}/lib/lib{name}.a" for name in names]
        extension.extra_link_args += ["-Wl,-Bsymbolic,--exclude-libs,ALL,--gc-sections,-z,noexecstack"]
        extension.extra_link_args += ["-l:libstdc++.a", "-static-libgcc"]  # for OpenH264
        extension.define_macros += [("VT_PRIVATE_FFMPEG", "1")]
        return
    extension.extra_compile_args += pkg_config("--cflags")
    extension.extra_link_args += pkg_config("--libs")
    # The FFmpeg that was compiled against must be the one that is loaded, wherever it lies.
    extension.runtime_library_dirs += [flag[2:] for flag in pkg_config("--libs-only-L")]


def find_nvcc() -> str | None:
    """NVCC names one, and if it is empty asks for none."""
    if "NVCC" in os.environ or sys.platform != "linux":
        return os.environ.get("NVCC") or None
    return shutil.which("nvcc") or shutil.which("nvcc", path=os.environ.get("CUDA_HOME", "/usr/local/cuda") + "/bin")


def compile_kernel(nvcc: str, fatbin: Path) -> None:
    """Machine code for each family that this nvcc knows, and PTX for the others."""
    fatbin.parent.mkdir(parents=True, exist_ok=True)
    try:
        known = subprocess.check_output([nvcc, "--list-gpu-code"], text=True).split()
        codes = [f"-gencode=arch=compute_{number},code=sm_{number}" for number in GPUS if f"sm_{number}" in known]
        codes += [f"-gencode=arch=compute_{GPUS[0]},code=compute_{GPUS[0]}"]
        options = ["--fatbin", "--no-compress", "--threads=0", "-I.", "-Isrc"]  # older drivers lack newer compression
        subprocess.check_call([nvcc, *options, *codes, "cuda/kernel.cu", "-o", fatbin])
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"The CUDA kernel did not compile: {error}\nTo build without CUDA, set NVCC to an empty string.")


class BuildCore(build_ext):
    """Looks for FFmpeg only when compiling, so that an sdist needs none, and compiles on every core."""

    def get_ext_filename(self, fullname: str) -> str:
        """Python 3.15 would add the platform to the suffix, and older versions do not look for such a file."""
        return os.path.join(*fullname.split(".")) + ".abi3.so"

    def build_extension(self, extension: Extension) -> None:
        if sysconfig.get_config_var("Py_GIL_DISABLED"):
            sys.exit("vidtensor does not support free-threaded Python. Install it in a build with the GIL.")
        link_ffmpeg(extension)
        if nvcc := find_nvcc():
            compile_kernel(nvcc, fatbin := Path(self.build_temp, "kernel.fatbin"))
            extension.define_macros += [("VT_FATBIN", f'"{fatbin}"')]
        self.force = True  # or a change of nvcc or FFmpeg would go unnoticed
        compile_sources = self.compiler.compile

        def compile_in_parallel(sources: list[str], **options: object) -> list[str]:
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                return list(pool.map(lambda source: compile_sources([source], **options)[0], sources))

        self.compiler.compile = compile_in_parallel
        super().build_extension(extension)


def files(pattern: str) -> list[str]:
    paths = [*Path("src").rglob(pattern), *Path("cuda").glob(pattern)]
    return sorted(str(path) for path in paths if path.parent.name != "api")


core = Extension(
    "vidtensor._core",
    sources=files("*.c"),
    depends=files("*.h"),
    include_dirs=["src", "."],
    define_macros=[("Py_LIMITED_API", "0x030B0000"), ("_GNU_SOURCE", "1"), ("_FILE_OFFSET_BITS", "64")],
    py_limited_api=True,
    # Without fused multiply-adds, every instruction set gives the same bits.
    extra_compile_args=[
        *shlex.split("-std=c11 -O3 -ffp-contract=off -fno-math-errno -fno-trapping-math -fvisibility=hidden -pthread"),
        *("-falign-functions=64", "-falign-loops=32"),  # or unrelated changes move the kernels' times by 3%
        *("-isystem", numpy.get_include()),
    ],
    extra_link_args=["-pthread", *(["-Wl,--version-script=src/python/exports.map"] if sys.platform == "linux" else [])],
    libraries=["m", "dl"],
)

setup(ext_modules=[core], cmdclass={"build_ext": BuildCore}, options={"bdist_wheel": {"py_limited_api": "cp311"}})
