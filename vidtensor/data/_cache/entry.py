"""One video's file in a frame cache.

Format 2 is a Matroska video of keyframes that any player opens, followed by one EBML Void element, which players skip:

    0xEC, the size of the rest as an 8-byte EBML integer
    the facts: JSON with the fields of `Facts`
    the saved index of the Matroska video, which holds a hash of each packet
    the saved index of the source
    the sizes of the video and of these three, u64; the CRC-32 of the three, u32; the version, u32; b"vtframes"

Numbers are little-endian. The file gets its name only once it is whole and on the disk.

Format 3 is laid out alike. It is that of "compact" entries, whose video is MPEG-4 in short GOPs, and of "raw" ones,
whose packets are 8-bit 4:2:0 planes with BT.601's matrix and the full range.

Format 1 has indexes of format 1, and facts that end with `video_crc32`. Its pictures were stored without the crop and
the bitstream's orientation, and JPEG held HDR's encoded values.
"""

import json
import os
import struct
import zlib
from contextlib import closing
from functools import reduce
from pathlib import Path
from typing import Any, BinaryIO, Literal, NamedTuple

import numpy as np

from vidtensor import _core
from vidtensor._base import SizeArgument, printable
from vidtensor._output import DEFAULT_SPEC
from vidtensor._reading import Timeline, VideoReader
from vidtensor._sources import ResolvedSource, blocks_of, resolve
from vidtensor.data._cache.files import blaming, replacing
from vidtensor.data._cache.ledger import Ledger
from vidtensor.data._cache.raw_reader import RawReader
from vidtensor.data._videos import Report
from vidtensor.errors import OpenError, VidtensorError
from vidtensor.limits import Limits
from vidtensor.transforms import Resize

Format = Literal["jpeg", "lossless", "compact", "raw"]
# Each is written in the first version that had it, which earlier releases refuse and later ones read.
_VERSIONS = {"jpeg": 2, "lossless": 2, "compact": 3, "raw": 3}
_RECORDINGS = {
    "jpeg": _core.RECORD_JPEG,
    "lossless": _core.RECORD_PLANES,
    "compact": _core.RECORD_COMPACT,
    "raw": _core.RECORD_RAW,
}
_FOOTER, _MAGIC, _LATEST_VERSION = struct.Struct("<4Q2I8s"), b"vtframes", 3
_VOID_HEADER_BYTES = 9
_USUAL_TAIL_BYTES = 16 << 10  # one read gets all that follows a short video
_FRAMES_PER_READ = 8


class Settings(NamedTuple):
    size: SizeArgument | None
    format: Format

    @classmethod
    def of(cls, size: Any, format: Any) -> "Settings":
        return cls(None if size is None else Resize(size).size, format)


class Facts(NamedTuple):
    size: SizeArgument | None
    format: Format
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
    variant: str = ""  # of the decoder options that it was made with; its file's name has this too


class Entry(NamedTuple):
    path: str
    video_bytes: int
    facts: Facts
    own_index: bytes
    source_index: bytes
    version: int = _LATEST_VERSION

    @property
    def settings(self) -> Settings:
        size: Any = self.facts.size  # it was checked when it was written, and JSON has no tuples
        return Settings(tuple(size) if isinstance(size, list) else size, self.facts.format)

    @property
    def source_timeline(self) -> Timeline:
        return Timeline(_core.Index.load(self.source_index))

    @property
    def video(self) -> ResolvedSource:
        return ResolvedSource(self.path, self.path, self.video_bytes, self.path, self.facts.peak_nits)

    def open(self, threads: int = 1, limits: Limits | None = None) -> VideoReader:
        return VideoReader(self.video, Timeline(_core.Index.load(self.own_index)), threads, limits=limits)

    def reader(self, threads: int, limits: Limits) -> VideoReader | RawReader:
        """Opens it in the fastest way for reading clips."""
        if self.facts.format == "raw":
            return RawReader(self.path, _core.Index.load(self.own_index), limits)
        return self.open(threads, limits)


def read(given: str | Path) -> Entry:
    size, tail = _core.read_tail(path := str(given), _USUAL_TAIL_BYTES)
    footer = tail[-_FOOTER.size :].rjust(_FOOTER.size, b"\0")
    video_bytes, facts_bytes, own_bytes, source_bytes, checksum, version, magic = _FOOTER.unpack(footer)
    if magic == _MAGIC and not 1 <= version <= _LATEST_VERSION:
        raise OpenError(f"{printable(path)} is of format {version}, from a later vidtensor")
    length = facts_bytes + own_bytes + source_bytes + _FOOTER.size
    if magic != _MAGIC or video_bytes + _VOID_HEADER_BYTES + length != size:
        raise OpenError(f"{printable(path)} is incomplete")
    if length > len(tail):
        _, tail = _core.read_tail(path, length)
    body = tail[-length : -_FOOTER.size]
    if zlib.crc32(body) != checksum:
        raise OpenError(f"{printable(path)} is damaged")
    facts, own_end = Facts(**json.loads(body[:facts_bytes].decode())), facts_bytes + own_bytes
    return Entry(path, video_bytes, facts, body[facts_bytes:own_end], body[own_end:], version)


def migrated(entry: Entry, source: ResolvedSource) -> Entry | None:
    """Completes an entry of format 1 from its video. Returns None if the video now gives other pictures."""
    try:
        with closing(VideoReader(source, entry.source_timeline)) as video, closing(entry.open()) as stored:
            info, facts = video.core.info(), entry.facts
            is_cropped = video.size != (facts.source_height, facts.source_width)
            holds_hdr = facts.format == "jpeg" and stored.core.info()["is_tagged_hdr"]
            steps, old_steps = np.diff(video.timeline.pts), np.diff(entry.source_timeline.pts)
            is_renumbered = steps.shape != old_steps.shape or not np.allclose(steps, old_steps)
            if is_cropped or is_renumbered or info["is_oriented_by_bitstream"] or holds_hdr:
                return None
    except VidtensorError:  # it is of another stream, such as an alpha track; or it or the video is damaged
        return None
    indexes = stored.timeline.core.save(), video.timeline.core.save()
    return Entry(entry.path, entry.video_bytes, facts._replace(peak_nits=info["peak_nits"]), *indexes, entry.version)


def _checksum(video: ResolvedSource) -> int:
    return reduce(lambda checksum, block: zlib.crc32(block, checksum), blocks_of(video), 0)


def is_intact(entry: Entry) -> bool:
    try:
        return _checksum(entry.video) == entry.facts.video_crc32
    except OSError:
        return False


def _append_facts(file: BinaryIO, entry: Entry) -> None:
    parts = [json.dumps(entry.facts._asdict()).encode(), entry.own_index, entry.source_index]
    body = b"".join(parts)
    footer = _FOOTER.pack(entry.video_bytes, *map(len, parts), zlib.crc32(body), _VERSIONS[entry.facts.format], _MAGIC)
    file.truncate(entry.video_bytes)
    file.seek(entry.video_bytes)
    file.write(b"\xec\x01" + (len(body) + len(footer)).to_bytes(7) + body + footer)


def _record(
    file: BinaryIO, path: Path, source: VideoReader, view: bytes, recording: int, report: Report, ledger: Ledger | None
) -> bool:
    """Returns False if the planes were to be kept, but change their format on the way."""
    recorder, count, fps = None, len(source.timeline), min(max(round(1 / source.timeline.mean_step), 1), 500)
    for start in range(0, count, _FRAMES_PER_READ):
        report(start / count)
        frames = source.core.read_raw(np.arange(start, min(start + _FRAMES_PER_READ, count)), _core.ACCESS_SEQUENTIAL)
        with blaming(path):
            if ledger is not None:
                ledger.check(path, os.fstat(file.fileno()).st_size)
            recorder = recorder or _core.Recorder(file.fileno(), recording, frames[0], view, fps)
            if not all(recorder.add(frame) for frame in frames):
                return False
            if start + _FRAMES_PER_READ >= count:
                recorder.finish()
    return True


def write(path: Path, source: VideoReader, facts: Facts, report: Report, ledger: Ledger | None) -> None:
    spec = DEFAULT_SPEC.overridden({"transforms": [] if facts.size is None else [Resize(facts.size)]})
    view, is_lossy = spec.views(source.size, 1, 1, None).packed, facts.format != "lossless"
    is_hdr = source.core.picture_info()["color_transfer_characteristic"] in ("smpte2084", "arib-std-b67")
    peak_nits = source.core.info()["peak_nits"]
    facts = facts._replace(source_stretch=source.stretch, peak_nits=peak_nits, is_tone_mapped=is_hdr and is_lossy)
    with replacing(path, os.replace if ledger is None else ledger.admit) as (file, partial):
        if not _record(file, path, source, view, _RECORDINGS[facts.format], report, ledger):
            file.truncate(0)
            _record(file, path, source, view, _core.RECORD_RGB, report, ledger)
        with blaming(path), closing(VideoReader(resolve(partial))) as written:
            count, expected, size = len(written.timeline), len(source.timeline), partial.stat().st_size
            if count != expected:
                raise VidtensorError(f"{printable(str(path))}: {count} of {expected} frames were written")
            facts = facts._replace(video_crc32=_checksum(resolve(partial)))
            indexes = written.timeline.core.save(), source.timeline.core.save()
            _append_facts(file, Entry(str(path), size, facts, *indexes))


def rewrite(entry: Entry, ledger: Ledger | None) -> None:
    """Writes an entry again with its new facts, in the current format."""
    path = Path(entry.path)
    with replacing(path, os.replace if ledger is None else ledger.admit) as (file, _), blaming(path):
        file.writelines(blocks_of(entry.video))
        _append_facts(file, entry)
