"""From a source that is read forwards to a descriptor that the C core can wait on."""

import errno
import io
import os
import socket
import stat
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from vidtensor._base import printable
from vidtensor._sources.source import gives_text, is_url, localised, name_of

_CHUNK_BYTES = 64 << 10
_SMALL_CHUNK_BYTES = 4 << 10  # for a `read` that may wait until it has them all


@dataclass
class ForwardSource:
    name: str
    descriptor: int
    prefix: bytes = b""  # what had been read from the descriptor into a buffer
    failures: list[BaseException] = field(default_factory=list)  # what ended a source that Python reads


def _take_buffered(file: io.BufferedReader) -> bytes:
    was_blocking = os.get_blocking(file.fileno())
    os.set_blocking(file.fileno(), False)  # or an empty buffer would wait to be filled
    try:
        return file.read(len(file.peek()))
    finally:
        os.set_blocking(file.fileno(), was_blocking)


def _is_its_descriptor(source: Any) -> bool:
    """Files that decrypt, decompress or parse HTTP have a descriptor too, but its bytes are not theirs."""
    raw = source.raw if type(source) in (io.BufferedReader, io.BufferedRandom) else source
    return type(raw) is io.FileIO or type(getattr(raw, "_sock", raw)) is socket.socket


def _chunks_of(source: Any) -> Iterable[bytes]:
    if isinstance(source, bytes | bytearray | memoryview):
        return [bytes(source)]
    for method, size in ("read1", _CHUNK_BYTES), ("recv", _CHUNK_BYTES), ("read", _SMALL_CHUNK_BYTES):
        inherited = getattr(type(source), method, None) is io.BufferedIOBase.read1  # it only raises
        if hasattr(source, method) and not inherited:
            read = getattr(source, method)
            return iter(lambda: read(size), b"")  # noqa: B023
    if not isinstance(source, Iterable):
        kinds = "a binary file object, a socket, an iterable of bytes or a path"
        advice = "; give its stdout" if hasattr(source, "stdout") else ""
        raise TypeError(f"a live source must be {kinds}, not {type(source).__name__}{advice}")
    return source


def _pump(chunks: Iterable[bytes], sender: socket.socket, failures: list[BaseException]) -> None:
    """Once the decoder is closed, sending fails, and nobody is left to be told."""
    with sender:
        try:
            for chunk in chunks:
                sender.sendall(chunk)
        except BaseException as error:
            failures.append(error)
        with suppress(OSError):
            sender.shutdown(socket.SHUT_WR)  # a forked child may hold it open


@contextmanager
def _opened(path: str) -> Iterator[ForwardSource]:
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # a FIFO would otherwise wait for its writer
    try:
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), path)
        yield ForwardSource(path, descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _pumped(name: str, chunks: Iterable[bytes]) -> Iterator[ForwardSource]:
    """A thread reads the source, so that closing the decoder need not wait for a read that never ends."""
    receiver, sender = socket.socketpair()
    sender.settimeout(None)
    with receiver:
        forward = ForwardSource(name, receiver.fileno())
        try:
            yield forward
        except BaseException:
            sender.close()
            raise
    threading.Thread(target=_pump, args=(chunks, sender, forward.failures), name="vidtensor", daemon=True).start()


@contextmanager
def forward_source(given: Any) -> Iterator[ForwardSource]:
    """The descriptor lasts only for the block, in which the core duplicates it."""
    source = localised(given)
    if is_url(source):
        advice = "pipe it from the ffmpeg program, or give the body of a response that you have opened"
        raise ValueError(f"{printable(name_of(source))} is a URL, and a LiveDecoder opens no connection: {advice}")
    if isinstance(source, str | os.PathLike):
        with _opened(os.fsdecode(source)) as forward:
            yield forward
        return
    name = getattr(source, "name", None)
    name = name_of(os.fsdecode(name)) if isinstance(name, str | bytes) else f"<{type(source).__name__}>"
    if hasattr(source, "read") and gives_text(source):
        raise TypeError(f"{printable(name)} gives text; open it for binary reading, or use its .buffer")
    if _is_its_descriptor(source):
        yield ForwardSource(name, source.fileno(), _take_buffered(source) if hasattr(source, "peek") else b"")
    else:
        with _pumped(name, _chunks_of(source)) as forward:
            yield forward
