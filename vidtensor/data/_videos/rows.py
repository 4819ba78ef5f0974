"""Users' columns of videos, labels and times, which are read one row at a time."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from vidtensor._base import Labels, Videos
from vidtensor._sources import is_url, localised
from vidtensor.errors import MissingVideoError
from vidtensor.file_range import FileRange

Video = str | bytes | FileRange  # an absolute path, a URL, the content, or a range of one of those


def is_column(values: object) -> bool:
    return hasattr(values, "__len__") and hasattr(values, "__getitem__") and not isinstance(values, str | bytes)


def cell(column: Labels, row: int) -> Any:
    """A pandas column is read by position, whatever its index. An Arrow scalar gives its value."""
    value = getattr(column, "iloc", column)[row]
    return value.as_py() if hasattr(value, "as_py") else value


def _refusal(row: str, given: object) -> TypeError:
    advice = ""
    if type(given).__name__ in ("VideoDecoder", "VideoReader"):
        advice = '; for a Hugging Face dataset, use cast_column("video", datasets.Video(decode=False))'
    elif isinstance(given, Mapping):
        advice = '; it has no "bytes" and no "path", so give the column of videos, such as dataset["video"]'
    kinds = "a path, a URL, bytes or a FileRange, which workers can share"
    return TypeError(f"{row} must be {kinds}, not {type(given).__name__}{advice}")


def checked_video(row: str, given: Any, folder: str) -> Video:
    """`row` is what an error calls it. Relative paths are within `folder`."""
    if isinstance(given, FileRange):
        if isinstance(given.source, str | os.PathLike | FileRange):
            return replace(given, source=checked_video(row, given.source, folder))
        try:
            memoryview(given.source)  # type: ignore[arg-type]
        except TypeError:
            raise _refusal(row, given.source) from None
        return given
    video = given
    if isinstance(given, Mapping):
        if not given.keys() & {"bytes", "path"}:
            raise _refusal(row, given)
        video = given.get("path") if given.get("bytes") is None else given["bytes"]
    elif isinstance(given, np.bytes_) and 0 not in given:  # paths are often packed into an array of bytes
        video = os.fsdecode(given)
    if video is None or isinstance(video, float):  # pandas writes a missing value as NaN
        raise MissingVideoError(f"{row} has no video: it is {given!r}")
    if is_url(video := localised(video)):
        return str(video)
    if isinstance(video, str | os.PathLike):
        return os.path.join(folder, os.fsdecode(video))
    try:
        if isinstance(video, np.number):  # it has a buffer too
            raise TypeError
        return video if isinstance(video, bytes) else memoryview(video).tobytes()
    except TypeError:
        raise _refusal(row, given) from None


def column_of(videos: Videos, folder: str) -> Labels:
    """A list or an iterator is copied, so that later changes do not reach it. Any other sequence stays as it is."""
    is_one = isinstance(videos, str | bytes | bytearray | memoryview | os.PathLike)
    if is_one or not (is_column(videos) or isinstance(videos, Iterable)):
        raise TypeError(f"videos must be a list of paths, URLs or bytes, not one {type(videos).__name__}")
    given: Any = videos
    if hasattr(given, "iloc") and given.ndim == 2:
        raise TypeError("videos must be one column of the table, not all of it")
    if is_column(given) and type(given) not in (list, tuple) and not isinstance(given, Mapping):
        return given  # type: ignore[no-any-return]
    listed = list(given)
    if not all(issubclass(kind, str | bytes | os.PathLike) for kind in set(map(type, listed))):
        for row, video in enumerate(listed):
            with suppress(MissingVideoError):  # that falls under the policy for bad videos
                listed[row] = checked_video(f"videos[{row}]", video, folder)
    return listed
