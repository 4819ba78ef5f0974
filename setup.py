"""Builds the C core against the FFmpeg that pkg-config finds. Everything else is in pyproject.toml."""

import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

FFMPEG = ["libavformat >= 58.76", "libavcodec >= 58.134", "libavutil", "libswscale"]

MISSING_FFMPEG = """
vidtensor needs pkg-config and the development files of FFmpeg 4.4 or later. Install them with:

  Debian, Ubuntu  sudo apt-get install pkg-config libavformat-dev libavcodec-dev libswscale-dev
  Fedora          sudo dnf install pkgconf ffmpeg-free-devel
  conda           conda install -c conda-forge pkg-config ffmpeg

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


class BuildCore(build_ext):
    """Looks for FFmpeg only when compiling, so that an sdist needs none, and compiles on every core."""

    def build_extension(self, extension: Extension) -> None:
        extension.extra_compile_args += pkg_config("--cflags")
        extension.extra_link_args += pkg_config("--libs")
        # The FFmpeg that was compiled against must be the one that is loaded, wherever it lies.
        extension.runtime_library_dirs += [flag[2:] for flag in pkg_config("--libs-only-L")]
        compile_sources = self.compiler.compile

        def compile_in_parallel(sources: list[str], **options: object) -> list[str]:
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                return list(pool.map(lambda source: compile_sources([source], **options)[0], sources))

        self.compiler.compile = compile_in_parallel
        super().build_extension(extension)


def files(pattern: str) -> list[str]:
    return sorted(str(path) for path in Path("src").rglob(pattern) if path.parent.name != "api")


core = Extension(
    "vidtensor._core",
    sources=files("*.c"),
    depends=files("*.h"),
    include_dirs=["src"],
    define_macros=[("Py_LIMITED_API", "0x030B0000"), ("_GNU_SOURCE", "1"), ("_FILE_OFFSET_BITS", "64")],
    py_limited_api=True,
    # Without fused multiply-adds, every instruction set gives the same bits.
    extra_compile_args=[
        *shlex.split("-std=c11 -O3 -ffp-contract=off -fno-math-errno -fno-trapping-math -fvisibility=hidden -pthread"),
        *("-isystem", numpy.get_include()),
    ],
    extra_link_args=["-pthread", *(["-Wl,--version-script=src/python/exports.map"] if sys.platform == "linux" else [])],
    libraries=["m"],
)

setup(ext_modules=[core], cmdclass={"build_ext": BuildCore}, options={"bdist_wheel": {"py_limited_api": "cp311"}})
