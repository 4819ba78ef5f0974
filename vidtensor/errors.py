"""The errors that a file can cause. Bad arguments raise the built-in TypeError, ValueError and IndexError."""

import os

from vidtensor._base import printable


class VidtensorError(RuntimeError):
    """The base of the errors that a file can cause. The message names the file and the cause."""


class OpenError(VidtensorError):
    """The source is not a video that can be read."""


class DecodeError(VidtensorError):
    """A frame cannot be delivered. The decoder stays usable, unless its file has been overwritten."""


class LimitError(VidtensorError):
    """The file or the request exceeds the decoder's `Limits`."""


class RefusedIndexError(OpenError, ValueError):
    """A saved index is corrupt or stale, which makes it a bad argument as much as a bad file."""


class NoVideoStreamError(OpenError):
    """The file can be read, but holds no video."""


class NoAudioStreamError(OpenError):
    """The file can be read, but holds no sound."""


class StreamIndexError(ValueError):
    """`stream_index` names no stream of the kind that is read."""


class UnfitError(ValueError):
    """A video is too short or too small for what is asked of it, though another video might not be."""


class UnfitIndexError(UnfitError, IndexError):
    """A plan asks a video for a frame that it does not have."""


class MissingVideoError(UnfitError, TypeError):
    """A row or a sample has no video."""


class TransientError(OSError):
    """A server or the network has failed, and the video may well be readable later."""


_RefusedIndexError = RefusedIndexError  # its name in pickles of format 1


def from_core(kind: type[Exception], message: str, errno: int, name: str | None) -> Exception:
    """Makes the exception for a failure in the C core, which calls this."""
    if errno:
        return OSError(errno, os.strerror(errno), name)
    if name is None:
        return kind(message)
    prefix = "cannot open " if kind in (OpenError, NoVideoStreamError, NoAudioStreamError) else ""
    return kind(f"{prefix}{printable(name)}: {message}")
