"""How a video is opened: the arguments of `VideoDecoder` that `decoder_options` may hold too."""

from collections.abc import Mapping
from types import NoneType
from typing import Any, Literal, NamedTuple, TypedDict

from vidtensor import _core
from vidtensor._base import OnError, checks
from vidtensor._output import CallOptions
from vidtensor._reading.reader import AS_TAGGED, BEST_STREAM, VideoReader
from vidtensor._reading.timeline import Timeline
from vidtensor._sources import ResolvedSource
from vidtensor.description import MediaDesc, numbers_of
from vidtensor.limits import DEFAULT_LIMITS, Limits

_MATRICES = ("bt709", "bt470bg", "smpte170m", "bt2020nc", "fcc", "smpte240m", "ycgco")
_LARGEST_C_INT = 2**31 - 1


class DecoderOptions(TypedDict, total=False):
    """The `decoder_options` of a dataset, a plan or a builder. Each is the `VideoDecoder` argument of its name.

    Attributes:
        limits: Bounds on each video, and on each read of it.
        on_error: With "nearest", the nearest intact frame is substituted for a damaged one, and a sample's frame
            indices say which. With "conceal", a damaged frame comes as FFmpeg conceals it. A frame cache stores
            only intact frames, so its builder disregards this.
        index: With "scan", an MP4 is indexed by reading all its packets, and not from its table.
        fast_decode: Whether the loop filter and film grain are skipped. A frame cache stores exact frames, so its
            builder disregards this, and so does a read from it.
        stream_index: The stream to read of every video.
        color_space: Overrides every video's matrix tag.
        color_range: Overrides every video's range tag.
        storage_options: For URLs, what fsspec is given, such as credentials or `headers`.
        threads: The most threads that one video's decoder keeps busy, or 0 for every core allowed.
    """

    limits: Limits | None
    on_error: OnError
    index: Literal["scan"] | None
    fast_decode: bool
    stream_index: int | None
    color_space: str | None
    color_range: str | None
    storage_options: Mapping[str, Any] | None
    threads: int


def _color_tags(color_space: str | None, color_range: str | None) -> tuple[int, int]:
    if color_space is None and color_range is None:
        return AS_TAGGED, AS_TAGGED
    desc = MediaDesc(color_space=color_space, color_range=color_range)
    if desc.color_space is not None:
        checks.choice("color_space", desc.color_space, _MATRICES)
    numbers = numbers_of(desc)
    return numbers.space if desc.color_space else AS_TAGGED, numbers.range if desc.color_range else AS_TAGGED


def _check_item(key: object, value: object) -> None:
    if key == "index" and value not in ("scan", None):
        raise ValueError("decoder_options cannot hold the 'index' of one video: give an IndexStore as indexes=")
    if key in CallOptions.__optional_keys__:
        raise ValueError(f"decoder_options cannot hold {key!r}: give output options as arguments of their own")
    if key not in DecoderOptions.__optional_keys__:
        known = ", ".join(map(repr, sorted(DecoderOptions.__optional_keys__)))
        raise TypeError(f"decoder_options has the unknown key {key!r}: it may hold {known}")


class Opening(NamedTuple):
    """Options that have been checked."""

    given: DecoderOptions  # they make it again, as from a pickle
    stream_index: int
    threads: int | None  # None leaves them to whoever opens the video
    on_error: OnError
    limits: Limits
    color_tags: tuple[int, int]
    scans: bool
    fast_decode: bool

    @classmethod
    def checked(cls, given: DecoderOptions) -> "Opening":
        limits, stream, threads = given.get("limits"), given.get("stream_index"), None
        checks.instance("limits", limits, (Limits, NoneType), "a vidtensor.Limits")
        checks.instance("storage_options", given.get("storage_options"), (NoneType, Mapping), "a dict")
        stream = BEST_STREAM if stream is None else min(checks.integer("stream_index", stream, 0), _LARGEST_C_INT)
        if "threads" in given:
            threads = min(checks.integer("threads", given["threads"], 0), _LARGEST_C_INT)
        on_error = checks.choice("on_error", given.get("on_error", "raise"), _core.ON_ERROR)
        tags = _color_tags(given.get("color_space"), given.get("color_range"))
        switches = given.get("index") == "scan", checks.flag("fast_decode", given.get("fast_decode", False))
        return cls(given, stream, threads, on_error, limits or DEFAULT_LIMITS, tags, *switches)

    @classmethod
    def of_decoder_options(cls, options: DecoderOptions | None) -> "Opening":
        checks.instance("decoder_options", options, (NoneType, Mapping), "a dict")
        for key, value in (options or {}).items():
            _check_item(key, value)
        return cls.checked({**options} if options else {})

    @property
    def storage_options(self) -> Mapping[str, Any] | None:
        return self.given.get("storage_options")

    @property
    def index_variant(self) -> str:
        """What tells a stored index from those that other options give of the same file. By default it is empty."""
        stream = "" if self.stream_index == BEST_STREAM else f"-stream{self.stream_index}"
        return f"{stream}-scan" if self.scans else stream

    @property
    def picture_variant(self) -> str:
        """The same for stored pictures."""
        tags = zip(("space", "range"), self.color_tags, strict=True)
        return self.index_variant + "".join(f"-{name}{tag}" for name, tag in tags if tag != AS_TAGGED)

    def open(
        self, source: ResolvedSource, timeline: Timeline | None = None, threads: int = 1, is_for_reuse: bool = False
    ) -> VideoReader:
        """With `is_for_reuse`, a new index is checked further, which saves time whenever it opens the file again."""
        threads = threads if self.threads is None else self.threads
        choices = self.stream_index, self.on_error, self.limits, self.color_tags, self.scans, self.fast_decode
        return VideoReader(source, timeline, threads, *choices, is_for_reuse)
