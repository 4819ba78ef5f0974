"""A frame in any pixel format, over memory that anyone may own."""

import functools
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from vidtensor import _core
from vidtensor._base import Pixels, checks
from vidtensor._memory import gpu
from vidtensor._output import DEFAULT_SPEC, preview, produce
from vidtensor._pictures import Picture, as_array, picture, pyav
from vidtensor.description import TAGS, MediaDesc
from vidtensor.tensor import Tensor


class RawFrame:
    """The planes of a frame as they are stored, with their description.

    It comes from `from_planes`, `from_array`, `from_av`, `convert` or `VideoDecoder.get_raw_frame_at`. It shares the
    memory that it is given, and keeps the owner of that memory alive.
    """

    __slots__ = ("__weakref__", "_picture")

    def __init__(self, _picture: Picture | None = None, /) -> None:
        if not isinstance(_picture, Picture):
            raise TypeError("a RawFrame comes from RawFrame.from_planes, from_array or from_av, or from convert")
        self._picture = _picture

    @property
    def desc(self) -> MediaDesc:
        """The size, pixel format, colour tags and device."""
        return self._picture.desc

    @property
    def planes(self) -> tuple[Pixels, ...]:
        """Each plane as (rows, pixels) or (rows, pixels, channels): NumPy arrays, or on a GPU `Tensor`s."""
        planes = self._picture.given_planes or self._picture.planes
        return planes if self._picture.device is None else tuple(Tensor(plane, plane.dtype.name) for plane in planes)

    @classmethod
    def from_planes(cls, planes: Sequence[Pixels], desc: MediaDesc) -> Self:
        """Wraps planes. None is copied, unless its format packs several pixels together and its rows have gaps.

        Args:
            planes: Arrays or DLPack holders with any strides, all on one device.
            desc: It needs a pixel format. A size that it leaves out is taken from the first plane.

        Raises:
            TypeError: A plane is not an array, or has the wrong dtype.
            ValueError: The number, shapes or devices of the planes do not fit the description.
        """
        checks.instance("desc", desc, MediaDesc, "a vidtensor.MediaDesc")
        return cls(picture.from_planes(planes, desc))

    @classmethod
    def from_array(cls, array: Pixels, desc: MediaDesc | None = None) -> Self:
        """Wraps one array that holds a whole frame.

        Args:
            array: HW or HWC for a packed format. For the others, the planes one below another, as OpenCV has them.
            desc: Without a pixel format, the frame is gray, RGB or RGBA by its channels. OpenCV's are "bgr24".

        Raises:
            TypeError: `array` is not an array, or has the wrong dtype.
            ValueError: Its shape does not fit the description.
        """
        checks.instance("desc", desc, MediaDesc | None, "a vidtensor.MediaDesc")
        return cls(picture.from_array(as_array(array, "the array"), desc or MediaDesc()))

    def to_array(self) -> Pixels:
        """Returns what `from_array` takes. Planes are copied, unless they lie together as `convert` leaves them.

        Raises:
            ValueError: The planes do not make whole rows of one array, or they lie apart on a GPU.
        """
        planes, whole, width = self._picture.planes, self._picture.whole, self._picture.numbers.width
        if len(planes) == 1:
            return self.planes[0]
        if sum(plane.size for plane in planes) % width:
            raise ValueError(f"the planes of {self!r} do not make whole rows of one array: use .planes")
        if whole is None and self._picture.device is not None:
            raise ValueError(f"the planes of {self!r} lie apart: use .planes, or convert it into an array with out=")
        whole = np.concatenate([plane.ravel() for plane in planes]) if whole is None else whole
        array = whole.view(planes[0].dtype).reshape((-1, width))
        return array if self._picture.device is None else Tensor(array, array.dtype.name)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False and len(self._picture.planes) > 1 and self._picture.whole is None:
            raise ValueError("these planes lie apart, and cannot be one array without a copy")
        return np.array(self.to_array(), dtype) if copy else np.asarray(self.to_array(), dtype)

    @classmethod
    def from_av(cls, frame: object) -> Self:
        """Wraps a PyAV frame's planes and colour tags without copying them.

        Args:
            frame: An `av.VideoFrame`.

        Raises:
            TypeError: It is anything else.
            ValueError: It is stored bottom-up, and PyAV does not lend such planes.
            ImportError: PyAV is older than version 17.
        """
        if not pyav.is_frame(frame):
            raise TypeError(f"frame must be an av.VideoFrame, not {type(frame).__name__}")
        return cls(pyav.picture_of(frame))

    def to_av(self) -> Any:
        """Returns a new `av.VideoFrame` with a copy of the planes and the colour tags.

        Raises:
            ImportError: PyAV is not installed, or is older than version 17.
        """
        return pyav.frame_of(self._picture)

    def __repr__(self) -> str:
        desc = self.desc
        tags = "".join(f", {name}={value!r}" for name in (*TAGS, "device") if (value := getattr(desc, name)))
        return f"RawFrame({desc.width}x{desc.height} {desc.pixel_format}{tags})"

    def _repr_png_(self) -> bytes | None:
        shown = self._picture.moved(None)
        views = DEFAULT_SPEC.views((shown.numbers.height, shown.numbers.width), 1, 1, None)
        write = functools.partial(_core.Converter().write, (shown.core_image,), 1)
        pixels = produce(DEFAULT_SPEC, views, DEFAULT_SPEC.shape((), views.size), None, write)
        return preview.contact_sheet(pixels, "NCHW", "rgb", most=(1, 1))

    def __reduce__(self) -> tuple[Any, ...]:
        planes = tuple(gpu.moved(plane, None) for plane in self._picture.given_planes or self._picture.planes)
        return _unpickle_v2, (planes, asdict(self.desc), self._picture.peak_nits)


def picture_of(frame: RawFrame) -> Picture:
    return frame._picture  # noqa: SLF001


def _unpickle_v2(planes: Sequence[NDArray[Any]], desc: dict[str, Any], peak_nits: float = 0) -> RawFrame:
    stored = picture.from_planes(planes, MediaDesc(**desc | {"device": None}))
    stored.peak_nits = peak_nits
    return RawFrame(stored if desc["device"] == "cpu" else stored.moved(gpu.number_of(desc["device"])))


_unpickle_v1 = _unpickle_v2  # format 1 has no peak
