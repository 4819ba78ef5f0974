"""A video that lies within a larger file."""

from dataclasses import dataclass
from types import NoneType

from vidtensor._base import Source, checks

_LARGEST_POSITION = 2**60


@dataclass(frozen=True)
class FileRange:
    """A source that is some bytes of another, such as a member of a tar archive. It is read in place.

    Args:
        source: A path, a URL, bytes or a seekable binary file object.
        offset: The position of the video's first byte.
        size: How many bytes the video has.
        name: What messages call it.

    Raises:
        TypeError: `offset` or `size` is not an integer, or `name` is not a string.
        ValueError: `offset` or `size` is negative. A range that is empty or ends beyond its source is an `OpenError`
            when it is opened.
    """

    source: Source
    offset: int
    size: int
    name: str | None = None

    def __post_init__(self) -> None:
        for field in ("offset", "size"):
            vars(self)[field] = min(checks.integer(field, getattr(self, field), 0), _LARGEST_POSITION)
        checks.instance("name", self.name, (str, NoneType), "a string")

    def __repr__(self) -> str:
        """It leaves out the source, which may be all of a file's bytes or a URL with a secret."""
        return f"FileRange(offset={self.offset}, size={self.size}, name={self.name!r})"
