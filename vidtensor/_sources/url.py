"""Reading a URL through fsspec: with retries, and without its secrets in any error."""

import copy
import os
import re
import struct
import threading
from collections.abc import Callable, Coroutine, Iterator, Mapping
from concurrent.futures import CancelledError
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import quote

from vidtensor._base import checks, deadlines, printable, threads
from vidtensor._sources.pieces import Pieces, Span
from vidtensor.errors import TransientError

# A user and a password, one whose password has a character that should have been escaped, and a query.
_SECRETS = re.compile(r"(?<=://)[^/?]*@|(?<=://)[^/?:\[]*:(?!\d*(?:[/?#]|$))[^@]*@|\?.*")
_FIRST_ERROR_STATUS = 400
_TRANSIENT_STATUSES = {408, 425, 429, 500, 502, 503, 504}
_ERRORS_BY_STATUS = {401: PermissionError, 403: PermissionError, 404: FileNotFoundError, 410: FileNotFoundError}
_ATTEMPTS, _FIRST_WAIT_SECONDS = 6, 0.1  # each wait is twice the last, which makes three seconds in all
_HEAD_BYTES = 32 << 10  # the first request asks for these
_TINY_BYTES = 1 << 20  # a file of this size is fetched whole, which takes about as long as a round trip
_REQUESTS_AT_ONCE = 32
_PARTIAL, _BEYOND_THE_END = 206, 416


def without_secrets(url: str) -> str:
    return _SECRETS.sub("", url)


def _as_sent(url: str) -> str:
    """Only what cannot be sent as it is gets escaped. Anything more could break a signature."""
    scheme, userinfo, host, rest = re.findall(r"(?s)(\w+://)([^/?#]*@)?([^/?#]*)(.*)", url)[0]
    printable_ascii = "".join(map(chr, range(0x21, 0x7F)))
    rest = quote(re.sub("%(?![0-9A-Fa-f]{2})", "%25", rest), safe=printable_ascii)
    return f"{scheme.lower()}{userinfo}{host if host.isascii() else host.encode('idna').decode()}{rest}"


def _with_http_defaults(options: Mapping[str, Any]) -> dict[str, Any]:
    """URLs, and those that they redirect to, are sent as they are, through the environment's proxy."""
    client = {"trust_env": True, "requote_redirect_url": False, **options.get("client_kwargs", {})}
    return {"encoded": True, **options, "client_kwargs": client}


def _open_file_system(url: str, options: Mapping[str, Any]) -> Any:
    """Returns the file system and the path within it."""
    fsspec = checks.installed("fsspec", "reading a URL", "'fsspec[http]'")
    # In a chain such as zip://a.mp4::https://host/b.zip, each link takes its options under its protocol's name.
    chain = re.fullmatch(r"(?is)((?:[^?]*?::)??)(https?)(://.*)", url)
    if chain is None:
        return fsspec.core.url_to_fs(url, **options)
    outer, protocol, inner = chain[1], chain[2].lower(), _as_sent(chain[2] + chain[3])
    if not outer:
        return fsspec.filesystem(protocol, **_with_http_defaults(options)), inner
    return fsspec.core.url_to_fs(outer + inner, **{**options, protocol: _with_http_defaults(options.get(protocol, {}))})


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """fsspec reports any failure to find a file's size as a FileNotFoundError, which the real one caused."""
    while error is not None:
        yield error
        error = error.__cause__


def _status(error: BaseException) -> int | None:
    statuses = (getattr(cause, "status", None) for cause in _causes(error))
    return next((status for status in statuses if isinstance(status, int) and status >= _FIRST_ERROR_STATUS), None)


def _is_transient(error: BaseException) -> bool:
    if (status := _status(error)) is not None:
        return status in _TRANSIENT_STATUSES
    # aiohttp's classes are matched by name, because other protocols work without aiohttp installed.
    kinds = {kind.__name__ for cause in _causes(error) for kind in type(cause).__mro__}
    transient = {"ConnectionError", "TimeoutError", "ClientConnectionError", "ClientPayloadError"}
    return bool(kinds & transient) and "ClientSSLError" not in kinds


def _reported(error: Exception, url: str) -> Exception:
    """Returns an error that holds nothing of the original, whose message and attributes may have the URL."""
    *_, cause = _causes(error)
    text = " ".join(map(without_secrets, str(cause).replace(url, without_secrets(url)).split()))
    kind: type[Exception] = OSError
    if (status := _status(error)) is not None:
        kind, text = _ERRORS_BY_STATUS.get(status, OSError), f"the server answered with status {status}"
    elif isinstance(cause, FileNotFoundError):
        kind, text = FileNotFoundError, "there is no such file" + (" (status 404)" if url.startswith("http") else "")
    else:
        known = (PermissionError, IsADirectoryError, ImportError, TypeError, ValueError)
        kind, text = next((it for it in known if isinstance(cause, it)), OSError), f"{type(cause).__name__}: {text}"
    if _is_transient(error):
        kind, text = TransientError, f"{text}, after {_ATTEMPTS} attempts"
    return kind(printable(f"cannot read {without_secrets(url)}: {text}"))


async def _head_by_http(system: Any, url: str, start: int) -> tuple[int, bytes, int | None]:
    """Asks for the bytes from `start` on. Returns where those that came begin, and them.

    It also returns the file's size if the answer has that, which saves a request of its own.
    """
    options = dict(system.kwargs)
    headers = {
        **options.pop("headers", {}),
        "Range": f"bytes={start}-{start + _HEAD_BYTES - 1}",
        "Accept-Encoding": "identity",
    }
    session = await system.set_session()
    async with session.get(system.encode_url(url), headers=headers, **options) as response:
        if response.status == _BEYOND_THE_END:
            return start, b"", None
        response.raise_for_status()
        data = await response.read()
        stated = re.fullmatch(rf"bytes {start}-\d+/(\d+)", response.headers.get("Content-Range", ""))
        if response.status != _PARTIAL:
            return 0, data, len(data)
        return start, data, int(stated[1]) if stated else None


@dataclass
class Traffic:
    bytes_fetched: int = 0


class UrlReader:
    """Asks for exact byte ranges, as the core does its own reading ahead. A video and its sound may share it."""

    def __init__(self, url: str, storage_options: Mapping[str, Any], offset: int = 0, size: int | None = None) -> None:
        """It gives `size` bytes from `offset`, or the whole file. Private methods take positions in the file."""
        self._url, self._options, self._offset = url, storage_options, offset
        self._process: int | None = None
        self._locks: dict[int, Any] = {}  # by process, as a fork may copy one that is held
        self._pieces, self.traffic, self._tiny_bytes = Pieces(), Traffic(), _TINY_BYTES
        self.file_size: int = self._retry(self._find_size)
        self.size = self.file_size if size is None else size

    @property
    def _lock(self) -> Any:
        return self._locks.setdefault(os.getpid(), threading.RLock())

    def __call__(self, position: int, size: int) -> bytes:
        start = self._offset + position
        with self._lock:
            self._fetch([(start, start + size)])
            return self._pieces.read(start, start + size)

    def prefetch(self, spans: bytes) -> bool:
        """The core announces spans, each as two 64-bit integers, and they are fetched side by side."""
        within = ((max(start, 0), min(end, self.size)) for start, end in struct.iter_unpack("2q", spans))
        with self._lock:
            self._fetch([(self._offset + start, self._offset + end) for start, end in within])
        return True

    def for_sampling(self) -> "UrlReader":
        """Returns a twin that shares what is fetched, but does not fetch a tiny file whole."""
        twin = copy.copy(self)
        twin._tiny_bytes = 0  # noqa: SLF001
        return twin

    def _keep(self, start: int, data: bytes) -> None:
        self._pieces.add(start, data)
        self.traffic.bytes_fetched += len(data)

    def _find_size(self) -> int:
        self._connect()
        size = None
        if "http" in self._system.protocol:
            start, head, size = self._wait(_head_by_http(self._system, self._path, self._offset))
            self._keep(start, head)
        size = self._ask("size") if size is None else size
        if not size:  # the server does not tell
            self._keep(0, whole := self._ask("cat_file"))
            return len(whole)
        return int(size)

    def _fetch(self, spans: list[Span]) -> None:
        spans = [(self._offset, self._offset + self.size)] if self.size <= self._tiny_bytes else spans
        if missing := self._pieces.missing(spans):
            self._pieces.make_room(spans)
        for at in range(0, len(missing), _REQUESTS_AT_ONCE):
            self._retry(partial(self._fetch_missing, missing[at : at + _REQUESTS_AT_ONCE]))

    def _fetch_missing(self, spans: list[Span]) -> None:
        """What arrives is kept, so that another attempt asks only for the rest."""
        spans, failure = self._pieces.missing(spans), None
        for (start, end), data in zip(spans, self._ask_for_ranges(spans), strict=True):
            if isinstance(data, BaseException):
                failure = data
            elif len(data) == end - start:
                self._keep(start, data)
            elif len(data) == self.file_size:  # the server ignores ranges
                self._keep(0, data)
            else:
                failure = ConnectionError(f"got {len(data)} bytes for a range of {end - start}")
        if failure is not None:
            raise failure

    def _connect(self) -> bool:
        """Returns whether the file system is asynchronous."""
        if self._process != os.getpid():  # fsspec's connections do not survive a fork
            self._system, self._path = _open_file_system(self._url, self._options)
            self._process = os.getpid()
        from fsspec.asyn import AsyncFileSystem

        return issubclass(type(self._system), AsyncFileSystem)

    def _wait(self, request: Coroutine[Any, Any, Any]) -> Any:
        """fsspec's own way of waiting could not be interrupted while a server stalls."""
        import asyncio

        return threads.result_of(asyncio.run_coroutine_threadsafe(request, self._system.loop))

    def _ask(self, method: str, **arguments: int) -> Any:
        if not self._connect():
            return getattr(self._system, method)(self._path, **arguments)
        return self._wait(getattr(self._system, f"_{method}")(self._path, **arguments))

    def _ask_for_ranges(self, spans: list[Span]) -> Any:
        """Returns the bytes or the error of each."""
        if not self._connect():
            return [self._ask("cat_file", start=start, end=end) for start, end in spans]
        import asyncio

        async def ask_together() -> Any:
            requests = (self._system._cat_file(self._path, start=start, end=end) for start, end in spans)  # noqa: SLF001
            return await asyncio.gather(*requests, return_exceptions=True)

        return self._wait(ask_together())

    def _retry(self, attempt: Callable[[], Any]) -> Any:
        import tenacity

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_is_transient),
            stop=tenacity.stop_after_attempt(_ATTEMPTS),
            wait=tenacity.wait_exponential(_FIRST_WAIT_SECONDS),
            sleep=threads.sleep,
            reraise=True,
        )
        try:
            return retrying(attempt)
        except (CancelledError, MemoryError, deadlines.OutOfTimeError):
            raise
        except Exception as error:
            reported = _reported(error, self._url)
        raise reported  # outside the handler, so that the original is not attached as its context
