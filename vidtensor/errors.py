"""What a file can cause. Bad arguments raise the built-in TypeError, ValueError and IndexError."""

import os

from vidtensor._text import printable


class VidtensorError(RuntimeError):
    """The base of what a file can cause. The message names the file and the cause."""


class OpenError(VidtensorError):
    """The source is not a video that can be read."""


class DecodeError(VidtensorError):
    """A frame cannot be delivered. The decoder works on."""


class LimitError(VidtensorError):
    """The file or the request exceeds the decoder's `Limits`."""


class _RefusedIndexError(OpenError, ValueError):
    """A corrupt or stale index, which is as much a bad argument as a bad file."""


class _UnfitError(ValueError):
    """A video is too short or too small for what is asked of it, which another video might not be."""


class _UnfitIndexError(_UnfitError, IndexError):
    """A plan asks a video for a frame that it does not have."""


class _PassingError(OSError):
    """A server or the network has failed, and the video may well be read later."""


def _from_core(kind: str, message: str, errno: int, name: str | None) -> Exception:
    """The exception for a failure in the C core, which calls this."""
    if kind == "system":
        return OSError(errno, os.strerror(errno), name)
    types: dict[str, type[Exception]] = {
        "argument": ValueError,
        "memory": MemoryError,
        "open": OpenError,
        "decode": DecodeError,
        "limit": LimitError,
        "index": _RefusedIndexError,
        "callback": OSError,
        "device": RuntimeError,
    }
    if name is not None:
        name = printable(name)
        message = f"cannot open {name}: {message}" if kind == "open" else f"{name}: {message}"
    return types[kind](message)
