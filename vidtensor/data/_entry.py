"""One video's file in a frame cache.

Format 2 is a Matroska video of keyframes that any player opens, followed by one EBML Void element, which players skip:

    0xEC, the size of the rest as an 8-byte EBML integer
    the facts: JSON with the fields of `Facts`
    the saved index of the Matroska video, which holds a hash of each packet
    the saved index of the source
    the sizes of the video and of these three, u64; the CRC-32 of the three, u32; the version, u32; b"vtframes"

Numbers are little-endian. The file gets its name only once it is whole and on the disk.

Format 1 has indexes of format 1, and facts that end with `video_crc32`. Its pictures were stored without the crop and
the bitstream's orientation, and JPEG held HDR's encoded values.
"""

import fcntl
import json
import os
import struct
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from vidtensor import _core, _threads
from vidtensor._options import DEFAULTS
from vidtensor._source import Source
from vidtensor._text import printable
from vidtensor.data._faults import WriteError
from vidtensor.data._jobs import Report
from vidtensor.decoder import VideoDecoder, _InternalDecoder, _Sequel
from vidtensor.errors import OpenError, VidtensorError, _RefusedIndexError
from vidtensor.index import VideoIndex
from vidtensor.transforms import Resize

_FOOTER, _MAGIC, _VERSION = struct.Struct("<4Q2I8s"), b"vtframes", 2
_VOID_HEADER_BYTES = 9
_JPEG, _PLANES, _RGB = range(3)  # VtRecording of the core
_FRAMES_PER_READ, _BLOCK_BYTES = 8, 1 << 20


class Settings(NamedTuple):
    size: int | tuple[int, ...] | None
    format: str

    @classmethod
    def of(cls, size: object, format: str) -> "Settings":
        return cls(None if size is None else Resize(size).size, format)  # type: ignore[arg-type]

    @property
    def resize(self) -> Resize | None:
        return None if self.size is None else Resize(self.size)


class Facts(NamedTuple):
    size: int | list[int] | tuple[int, ...] | None
    format: str
    source_name: str
    source_stamp: str | None
    source_digest: str
    source_height: int
    source_width: int
    video_crc32: int = 0
    source_stretch: list[float] | tuple[float, float] | None = None  # what makes its pixels square
    peak_nits: float = 0
    is_tone_mapped: bool = False
    is_shared: bool = False  # it serves copies of its video too, so a change to that does not end it


class Entry(NamedTuple):
    path: Path
    video_bytes: int
    facts: Facts
    own_index: bytes
    source_index: bytes
    version: int = _VERSION

    @property
    def settings(self) -> Settings:
        return Settings.of(self.facts.size, self.facts.format)

    def open(self, threads: int = 1) -> VideoDecoder:
        source = Source(str(self.path), str(self.path), self.video_bytes, str(self.path), self.facts.peak_nits)
        return _InternalDecoder(source, threads=threads, index=VideoIndex.from_bytes(self.own_index))


def read(path: Path) -> Entry:
    with path.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - _FOOTER.size, 0))
        video_bytes, *sizes, checksum, version, magic = _FOOTER.unpack(file.read().rjust(_FOOTER.size, b"\0"))
        if magic == _MAGIC and version not in (1, _VERSION):
            raise OpenError(f"{printable(str(path))} is of format {version}, from a later vidtensor")
        if magic != _MAGIC or video_bytes + _VOID_HEADER_BYTES + sum(sizes) + _FOOTER.size != size:
            raise OpenError(f"{printable(str(path))} is incomplete")
        file.seek(video_bytes + _VOID_HEADER_BYTES)
        facts, index, source_index = parts = [file.read(part_size) for part_size in sizes]
    if zlib.crc32(b"".join(parts)) != checksum:
        raise OpenError(f"{printable(str(path))} is damaged")
    return Entry(path, video_bytes, Facts(**json.loads(facts)), index, source_index, version)


def migrated(entry: Entry, source: Source) -> Entry | None:
    """An entry of format 1, with what its video can add. None if the video now gives other pictures."""
    try:
        video = _InternalDecoder(source, index=VideoIndex.from_bytes(entry.source_index))
    except _RefusedIndexError:  # it is of another stream, such as an alpha track
        return None
    with video, entry.open() as stored:
        info, facts = video._core.info(), entry.facts
        has_other_shape = video._size != (facts.source_height, facts.source_width) or info["is_oriented_by_bitstream"]
        if has_other_shape or (facts.format == "jpeg" and stored._core.info()["is_tagged_hdr"]):
            return None
        return entry._replace(
            facts=facts._replace(peak_nits=info["peak_nits"]),
            own_index=stored.index.to_bytes(),
            source_index=video.index.to_bytes(),
        )


def _checksum(path: Path, size: int) -> int:
    checksum = 0
    with path.open("rb") as file:
        for position in range(0, size, _BLOCK_BYTES):
            _threads.check_not_stopped()
            checksum = zlib.crc32(file.read(min(_BLOCK_BYTES, size - position)), checksum)
    return checksum


def is_intact(entry: Entry) -> bool:
    try:
        return _checksum(entry.path, entry.video_bytes) == entry.facts.video_crc32
    except OSError:
        return False


# ---- Writing ----


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Whatever fails within is the fault of where `path` lies, and not of a video."""
    try:
        yield
    except OSError as error:
        raise WriteError(error.errno, error.strerror, str(path)) from None


@contextmanager
def replacing(path: Path) -> Iterator[tuple[BinaryIO, Path]]:
    """A file and its name, which take the place of `path` if all goes well. A lock tells others that it is in use."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    with blaming(path):
        file = partial.open("xb")
    try:
        with suppress(OSError):  # not every file system has locks
            fcntl.flock(file, fcntl.LOCK_EX)
        yield file, partial
        with blaming(path):
            file.flush()
            os.fsync(file.fileno())
            partial.replace(path)
    finally:
        with suppress(OSError):
            file.close()
        partial.unlink(missing_ok=True)


def remove_leftovers(root: Path) -> None:
    """Of builds that were killed. A new and empty one may be about to be locked."""
    for partial in root.glob(".*.partial"):
        with suppress(OSError), partial.open("r+b") as file:
            facts = os.fstat(file.fileno())
            if facts.st_size > 0 or facts.st_mtime < time.time() - 10:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                partial.unlink()


def _append_facts(file: BinaryIO, entry: Entry) -> None:
    parts = [json.dumps(entry.facts._asdict()).encode(), entry.own_index, entry.source_index]
    body = b"".join(parts)
    footer = _FOOTER.pack(entry.video_bytes, *map(len, parts), zlib.crc32(body), _VERSION, _MAGIC)
    file.truncate(entry.video_bytes)
    file.seek(entry.video_bytes)
    file.write(b"\xec\x01" + (len(body) + len(footer)).to_bytes(7) + body + footer)


def _record(file: BinaryIO, path: Path, source: VideoDecoder, view: bytes, recording: int, report: Report) -> bool:
    """False if the planes were to be kept, but change their format on the way."""
    recorder, fps = None, min(max(round(1 / source.index._step), 1), 500)
    for start in range(0, len(source), _FRAMES_PER_READ):
        report(start / len(source))
        frames = source._core.read_raw(np.arange(start, min(start + _FRAMES_PER_READ, len(source))), _Sequel.FOLLOWS)
        with blaming(path):
            recorder = recorder or _core.Recorder(file.fileno(), recording, frames[0], view, fps)
            if not all(recorder.add(frame) for frame in frames):
                return False
            if start + _FRAMES_PER_READ >= len(source):
                recorder.finish()
    return True


def write(path: Path, source: VideoDecoder, facts: Facts, report: Report) -> None:
    resize = Settings.of(facts.size, facts.format).resize
    view = DEFAULTS.overridden({"transforms": [resize] if resize else []}).views(source._size, 1, 1, None).packed
    is_hdr = source._core.picture_info()["color_transfer"] in ("smpte2084", "arib-std-b67")
    facts = facts._replace(
        source_stretch=source._stretch,
        peak_nits=source._core.info()["peak_nits"],
        is_tone_mapped=is_hdr and facts.format == "jpeg",
    )
    with replacing(path) as (file, partial):
        if not _record(file, path, source, view, _JPEG if facts.format == "jpeg" else _PLANES, report):
            file.truncate(0)
            _record(file, path, source, view, _RGB, report)
        with blaming(path):
            with _InternalDecoder(partial) as written:
                if len(written) != len(source):
                    raise VidtensorError(f"{printable(str(path))}: {len(written)} of {len(source)} frames were written")
            size = partial.stat().st_size
            facts = facts._replace(video_crc32=_checksum(partial, size))
            _append_facts(file, Entry(path, size, facts, written.index.to_bytes(), source.index.to_bytes()))


def rewrite(entry: Entry) -> None:
    """With other facts, and in the current format."""
    with replacing(entry.path) as (file, _), blaming(entry.path), entry.path.open("rb") as old:
        while block := old.read(_BLOCK_BYTES):
            _threads.check_not_stopped()
            file.write(block)
        _append_facts(file, entry)
