"""Finding the videos in folders."""

import os
from collections.abc import Iterable
from pathlib import Path, PurePath

from vidtensor.data._cache import is_entry

_VIDEO_SUFFIXES = "3gp avi flv h264 hevc ivf m2ts m4v mkv mov mp4 mpeg mpg mts mxf ogv ts webm wmv y4m"


def is_named_as_video(path: PurePath) -> bool:
    """Hidden files are left out, among them those that macOS keeps beside each video."""
    return path.suffix.lower()[1:] in _VIDEO_SUFFIXES.split() and not path.name.startswith(".")


def _is_video(path: Path) -> bool:
    return is_named_as_video(path) and path.is_file() and not is_entry(path)


def find_videos(names: Iterable[str]) -> list[str]:
    """Returns files as they are given, and the videos within folders."""
    found = []
    for name in names:
        if not os.path.isdir(name):
            found.append(name)
            continue
        inside = [path for path in sorted(Path(name).rglob("*")) if _is_video(path)]
        if not inside:
            raise ValueError(f"{name} holds no videos")
        found += map(str, inside)
    return found
