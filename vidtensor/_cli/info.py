"""What a bug report needs."""

import os
import platform
from importlib import metadata
from pathlib import Path

import vidtensor as vt
from vidtensor import _core

_NEIGHBOURS = ("numpy", "torch", "torchvision", "torchcodec", "transformers", "av", "fsspec", "ray")


def _ffmpeg() -> str:
    maps = Path("/proc/self/maps")
    if not maps.exists():
        return vt.ffmpeg_version()
    shared = [line.split(maxsplit=5)[-1] for line in maps.read_text().splitlines() if "/libavcodec" in line]
    return f"{vt.ffmpeg_version()}, {shared[0] if shared else 'built in'}"


def _cuda() -> str:
    try:
        return f"built in; cuda:0 is {vt.cuda.device_name('cuda:0')}"
    except RuntimeError as error:
        return f"built in, but {error}" if vt.cuda.is_built() else "not built"


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"


def installation() -> dict[str, str]:
    return {
        "vidtensor": f"{vt.__version__}, in {Path(vt.__file__).parent}",
        "FFmpeg": _ffmpeg(),
        "SIMD": vt.simd_level(),
        "cores": str(_core.cpu_count()),
        "CUDA": _cuda(),
        "system": platform.platform(),
        "Python": platform.python_version(),
        **{package: _version(package) for package in _NEIGHBOURS},
        **{name: value for name, value in os.environ.items() if name.startswith(("VIDTENSOR_", "CUDA_VISIBLE"))},
    }
