"""A writer of the core together with its destination, from checked settings to a committed file."""

import os
import threading
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from vidtensor import _core
from vidtensor._base import checks, printable
from vidtensor._writing.destination import Destination
from vidtensor._writing.streams import SoundSettings, VideoSettings

_FORMATS = {
    **{name: name for name in ("mp4", "mov", "matroska", "webm", "gif", "mpegts", "avi")},
    "m4v": "mp4",
    "mkv": "matroska",
    "ts": "mpegts",
}
_SOUND_FORMATS = {
    **{name: name for name in ("wav", "flac", "opus", "ogg", "mp3", "adts")},
    "m4a": "ipod",
    "aac": "adts",
}


def _format(given: str | None, destination: Destination, formats: Mapping[str, str]) -> str | None:
    if given is not None:
        return formats[checks.choice("format", given, formats)]
    suffix = os.path.splitext(destination.name)[1][1:].lower()
    if suffix not in formats and destination.needs_suffix:
        suffixes = ", ".join(f".{name}" for name in formats if name not in ("matroska", "mpegts", "adts"))
        raise ValueError(f"{printable(destination.name)} must end in one of {suffixes}, unless format is given")
    return formats.get(suffix)


def _abandon(destination: Destination, process: int) -> None:
    if os.getpid() == process:
        destination.release()
        message = f"{printable(destination.name)} was not finished, because its VideoWriter was never closed"
        warnings.warn(message, RuntimeWarning, stacklevel=1)


class Encoder:
    """Threads may share it."""

    def __init__(
        self,
        destination: Destination,
        format: str | None,
        videos: Sequence[VideoSettings],
        sounds: Sequence[SoundSettings] = (),
    ) -> None:
        self._destination = destination
        try:
            streams = tuple(video.checked() for video in videos), tuple(sound.checked() for sound in sounds)
            container = _format(format, destination, _FORMATS if videos else _FORMATS | _SOUND_FORMATS)
            destination.open()
            self._core: _core.Writer | None = _core.Writer(
                destination.name, destination.descriptor, container, *streams
            )
            destination.begin()
        except BaseException:
            destination.release()
            raise
        self._process, self._lock = os.getpid(), threading.Lock()
        self._has_hole = False  # part of a stream may not have been written
        self._abandonment = weakref.finalize(self, _abandon, destination, self._process)

    def _call(self, method: Callable[..., bytes], *arguments: Any) -> None:
        self._check_process()
        with self._lock:
            if self._core is None:
                raise ValueError(f"{printable(self._destination.name)}: the writer is closed")
            streamed = method(self._core, *arguments)
            try:
                self._destination.receive(streamed)
            except BaseException:
                self._release()
                self._has_hole = True
                raise

    def _check_process(self) -> None:
        if os.getpid() != self._process:
            raise ValueError("a VideoWriter can be used only by the process that opened it")

    def _release(self) -> None:
        self._core = None
        if self._abandonment.detach():
            self._destination.release()

    def add(self, frames: Sequence[object], stream: int = 0) -> None:
        self._call(_core.Writer.add, stream, tuple(frames))

    def add_sound(self, rows: NDArray[np.float32], stream: int = 0) -> None:
        self._call(_core.Writer.add_sound, stream, rows)

    def finish(self) -> None:
        self._check_process()
        with self._lock:
            if self._has_hole:
                self._has_hole = False
                raise ValueError(f"{printable(self._destination.name)} is unfinished, as a write to it was cut short")
            try:
                if self._core is not None:
                    self._destination.receive(self._core.finish())
                    self._destination.commit()
            finally:
                self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        if kind is None:
            self.finish()
        elif os.getpid() == self._process:
            with self._lock:
                self._release()
