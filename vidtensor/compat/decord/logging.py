"""decord's levels of FFmpeg's log."""

QUIET, PANIC, FATAL, ERROR, WARNING, INFO, VERBOSE, DEBUG, TRACE = range(-8, 64, 8)
CRITICAL = FATAL


def set_level(level: int = ERROR) -> None:
    """Changes nothing, since vidtensor raises errors and prints none of FFmpeg's log."""
