"""The types that signatures are written in. Those of torch are described by shape, so that torch stays optional."""

import os
from collections.abc import Iterable, Mapping, Sequence
from mmap import mmap
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray


class BinaryFile(Protocol):
    def read(self, size: int, /) -> bytes: ...
    def seek(self, offset: int, whence: Any, /) -> object: ...


class RangeOfFile(Protocol):
    """A `vidtensor.FileRange`."""

    @property
    def offset(self) -> int: ...
    @property
    def size(self) -> int: ...


class Labels(Protocol):
    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> object: ...


class TorchDtype(Protocol):
    is_floating_point: bool


class TorchDevice(Protocol):
    type: str


FilePath: TypeAlias = str | os.PathLike[str]
SharedSource: TypeAlias = FilePath | bytes | bytearray | memoryview | mmap | NDArray[np.uint8] | RangeOfFile
"""A source that worker processes can share: a path, a URL, the bytes of a file, or a `FileRange` of one of those."""
Source: TypeAlias = SharedSource | BinaryFile
"""Where a video comes from: a path, a URL, the bytes of a file, a seekable binary file object, or a `FileRange`."""
Videos: TypeAlias = Iterable[SharedSource | Mapping[str, Any]] | Labels
"""Sources or Hugging Face's rows. A sequence is read only where it is needed."""
Pixels: TypeAlias = Any
"""A NumPy array, a torch tensor or a `vidtensor.Tensor`, as the `output` option says."""
DtypeName: TypeAlias = Literal["uint8", "uint16", "float32", "float16", "bfloat16"]
Dtype: TypeAlias = DtypeName | np.dtype[Any] | type[np.generic] | TorchDtype
Device: TypeAlias = str | TorchDevice
Layout: TypeAlias = Literal["NCHW", "NHWC", "CNHW"]
Color: TypeAlias = Literal["rgb", "bgr", "gray"]
Hwaccel: TypeAlias = Literal["auto", "nvdec", "off"]
OnError: TypeAlias = Literal["raise", "nearest", "conceal"]
Policy: TypeAlias = Literal["repeat_last", "wrap", "error"]
OnBadVideo: TypeAlias = Literal["raise", "skip", "replace"]
Order: TypeAlias = Literal["grouped", "sequential", "random"]
SizeArgument: TypeAlias = int | Sequence[int]
Size: TypeAlias = tuple[int, int]  # height and width
Stretch: TypeAlias = tuple[float, float]  # the factors, down and across, that make a picture's pixels square
