"""decord's exceptions, and which of them each of vidtensor's becomes."""

from collections.abc import Iterator
from contextlib import contextmanager

from vidtensor.errors import DecodeError, NoAudioStreamError, NoVideoStreamError, OpenError


class DECORDError(Exception):
    """The file lacks the stream that is wanted, or a part of it is damaged."""


class DECORDLimitReachedError(Exception):
    """More frames are damaged than `fault_tol` allows."""


@contextmanager
def decords_errors() -> Iterator[None]:
    try:
        yield
    except (NoVideoStreamError, NoAudioStreamError, DecodeError) as error:
        raise DECORDError(str(error)) from error
    except (OpenError, OSError) as error:
        raise RuntimeError(f"Error reading the file: {error}") from error
