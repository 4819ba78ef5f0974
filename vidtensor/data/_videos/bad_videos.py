"""Which failures are a video's own, and when so many videos fail that the cause must lie elsewhere."""

import errno
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from vidtensor.errors import DecodeError, OpenError, TransientError, UnfitError, VidtensorError

MOST_SUBSTITUTES = 200  # tried for one sample
_LEAST_JUDGED = 20
_MACHINE_ERRNOS = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOSPC)


class WriteError(OSError):
    """A failure to store something, which no video is to blame for."""


class TooManyBadVideosError(OpenError):
    """Most videos are bad, which no policy for bad videos hides."""


def is_fault_of_video(error: BaseException) -> bool:
    """Whether the error says that a video cannot be read, or is too short or too small for what is asked of it."""
    if isinstance(error, WriteError | TooManyBadVideosError):
        return False
    if isinstance(error, OSError):
        return error.errno not in _MACHINE_ERRNOS
    return isinstance(error, VidtensorError | UnfitError)


def is_bad_for_good(error: BaseException) -> bool:
    """Plans and builders never try a video again, so they must not blame it for a server's transient failure."""
    return is_fault_of_video(error) and not isinstance(error, TransientError)


def nothing_was_read(errors: Mapping[str, str]) -> TooManyBadVideosError:
    """Returns the error for a whole pass that gave no sample."""
    return TooManyBadVideosError(f"none of the samples could be read; one error was: {next(iter(errors.values()))}")


class Tally:
    """How each video fared when it was last tried. `states` begins as zeros, and processes may share it.

    It is an error if more than half are bad. That is judged once 20 videos have been tried, or all of them. Damage may
    spare most of a video, so a damaged one counts only while it has given nothing, and only from 20 videos on.
    """

    _UNTRIED, _OPENED, _READ, _DAMAGED, _UNUSABLE = range(5)

    def __init__(self, states: NDArray[np.uint8], count: int | None = None) -> None:
        """`count` is how many of the videos are in use."""
        self._states, self._count = states, len(states) if count is None else count
        self._has_passed_minimum = False
        self._example = "see bad_videos"

    def note_planned(self, opened: NDArray[np.intp], bad: list[int]) -> None:
        self._states[opened], self._states[bad] = self._OPENED, self._UNUSABLE

    def note_read(self, video_id: int) -> None:
        is_new = self._states[video_id] == self._UNTRIED
        self._states[video_id] = self._READ
        if is_new and not self._has_passed_minimum:
            self._judge()

    def note_bad(self, video_id: int, error: BaseException, message: str) -> None:
        if not isinstance(error, DecodeError):
            self._states[video_id] = self._UNUSABLE
        elif self._states[video_id] != self._READ:
            self._states[video_id] = self._DAMAGED
        self._example = f"the last error was: {message}"
        self._judge()

    def check_any_was_read(self) -> None:
        """It is called at the end of a whole pass."""
        if self._count and np.count_nonzero(self._states >= self._DAMAGED) == self._count:
            raise self._error(self._count, self._count)

    def _judge(self) -> None:
        tried = int(np.count_nonzero(self._states))
        self._has_passed_minimum = tried >= _LEAST_JUDGED
        if self._has_passed_minimum or tried == self._count:
            least_bad = self._DAMAGED if self._has_passed_minimum else self._UNUSABLE
            if 2 * (bad := int(np.count_nonzero(self._states >= least_bad))) > tried:
                raise self._error(bad, tried)

    def _error(self, bad: int, tried: int) -> TooManyBadVideosError:
        return TooManyBadVideosError(
            f"{bad} of the {tried} videos that were tried are bad, which is more than half: "
            f"check the paths and the arguments; {self._example}"
        )
