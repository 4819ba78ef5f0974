"""A frame in any pixel format, over memory that anyone may own."""

import functools
import itertools
import math
import struct
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from vidtensor import _core, _gpu, _preview
from vidtensor._arrays import as_array, dtype_error, is_instance
from vidtensor._gpu import GpuArray
from vidtensor.description import MediaDesc, Numbers, described
from vidtensor.tensor import Tensor

_ARRAY_FORMATS = {
    (1, "uint8"): "gray",
    (3, "uint8"): "rgb24",
    (4, "uint8"): "rgba",
    (1, "uint16"): "gray16le",
    (3, "uint16"): "rgb48le",
}


@functools.lru_cache(maxsize=256)
def _plane_shapes(numbers: Numbers) -> list[tuple[tuple[int, ...], np.dtype[Any], bool]]:
    """Each plane's shape, without a last side of 1; its dtype; and whether it may have any strides."""
    return [
        (shape[:2] if shape[2] == 1 else shape, np.dtype(dtype), bool(is_regular))
        for shape, dtype, is_regular in _core.plane_shapes(numbers)
    ]


def _check_desc(desc: Any) -> MediaDesc:
    if not isinstance(desc, MediaDesc):
        raise TypeError(f"desc must be a vidtensor.MediaDesc, not {type(desc).__name__}")
    return desc


def _width_of(array: NDArray[Any], desc: MediaDesc) -> int:
    """Rows of bytes give it by their length. Sixteen pixels are whole bytes in every format."""
    shape, _, is_regular = _plane_shapes(desc._numbers._replace(width=16, height=16))[0]
    return int(array.shape[1]) if is_regular else math.prod(array.shape[1:]) * 16 // shape[1]


def _fitted(plane: Any, position: int, desc: MediaDesc) -> Any:
    """The plane in the shape that the core takes. Pixels and their channels may have been one side."""
    shape, dtype, is_regular = _plane_shapes(desc._numbers)[position]
    what = f"plane {position} of {desc.width}x{desc.height} {desc.pixel_format}"
    is_on_gpu = isinstance(plane, GpuArray)
    if plane.dtype == dtype.newbyteorder() and not is_on_gpu:  # as after pickling
        plane = plane.astype(dtype, copy=False)
    if plane.dtype != dtype:
        raise dtype_error(what, plane.dtype, str(dtype))
    flat = shape[0], math.prod(shape[1:])
    is_bytes = not is_regular and plane.ndim == 3 and (len(plane), math.prod(plane.shape[1:])) == flat
    if plane.shape not in (shape, flat, (*flat, 1)) and not is_bytes:
        raise ValueError(f"{what} must have shape {shape}, not {plane.shape}")
    plane = plane if plane.shape == shape else plane.reshape(shape)
    return plane if is_regular or is_on_gpu or plane.strides[1] == 1 else np.ascontiguousarray(plane)


class RawFrame:
    """Planes of stored codes, and their description. It shares the memory that it is given, and keeps its owner.

    A plane is (rows, pixels), or (rows, pixels, channels) where components lie side by side. It is a NumPy array on
    the CPU, and a `Tensor` on a GPU.
    """

    __slots__ = ("__weakref__", "_desc", "_fitted", "_peak_nits", "_planes", "_whole")
    _desc: MediaDesc
    _planes: tuple[Any, ...]
    _fitted: tuple[Any, ...]
    _peak_nits: float  # of HDR, or 0 if unknown
    _whole: Any  # the planes one after another, if they lie so

    def __init__(self) -> None:
        raise TypeError("a RawFrame comes from RawFrame.from_planes, from_array or from_av, or from convert")

    @classmethod
    def _over(cls, planes: Sequence[Any], desc: MediaDesc, whole: Any = None) -> Self:
        """For planes that fit."""
        self = cls.__new__(cls)
        self._desc, self._whole, self._peak_nits = desc, whole, 0
        self._planes = self._fitted = tuple(planes)
        return self

    @classmethod
    def _within(cls, whole: Any, desc: MediaDesc) -> Self:
        planes, start = [], 0
        for shape, dtype, _ in _plane_shapes(desc._numbers):
            end = start + math.prod(shape) * dtype.itemsize
            planes.append(whole[start:end].view(dtype).reshape(shape))
            start = end
        return cls._over(planes, desc, whole)

    @classmethod
    def _empty(cls, desc: MediaDesc) -> Self:
        size = sum(math.prod(shape) * dtype.itemsize for shape, dtype, _ in _plane_shapes(desc._numbers))
        if desc.device == "cpu":
            return cls._within(_core.empty((size,), 0), desc)
        return cls._within(GpuArray.empty(_gpu.number_of(desc.device), (size,), np.uint8), desc)

    @classmethod
    def _decoded(cls, frame: object) -> Self:
        """A copy, as later frames are decoded from the planes, and torch would write even to read-only ones."""
        numbers, planes, peak_nits = _core.raw_planes(frame)
        self = cls._empty(described(numbers))
        for own, plane in zip(self._fitted, planes, strict=True):
            own[...] = plane.view(own.dtype)
            own.flags.writeable = False
        self._peak_nits = peak_nits
        return self

    def _relabelled(self, desc: MediaDesc) -> Self:
        twin = self._over(self._fitted, desc, self._whole)
        twin._planes, twin._peak_nits = self._planes, self._peak_nits
        return twin

    def _moved(self, device: int | None) -> Self:
        if device == self._device:
            return self
        desc = described(self._desc._numbers, _gpu.name_of(device))
        whole = self._whole
        if whole is None:
            whole = np.concatenate([_gpu.moved(plane, None).ravel().view(np.uint8) for plane in self._fitted])
        moved = self._within(_gpu.moved(whole, device), desc)
        moved._peak_nits = self._peak_nits
        return moved

    @property
    def _device(self) -> int | None:
        return _gpu.device_of(self._fitted[0])

    @property
    def _image(self) -> tuple[Numbers, tuple[Any, ...], float]:
        """As the core takes it."""
        if self._device is None:
            return self._desc._numbers, self._fitted, self._peak_nits
        planes = tuple((plane.address, *plane.strides, 0)[:4] for plane in self._fitted)
        return self._desc._numbers, planes, self._peak_nits

    @property
    def desc(self) -> MediaDesc:
        return self._desc

    @property
    def planes(self) -> tuple[Any, ...]:
        return self._planes if self._device is None else tuple(map(_as_tensor, self._planes))

    # ---- Arrays ----

    @classmethod
    def from_planes(cls, planes: Sequence[Any], desc: MediaDesc) -> Self:
        """Arrays or DLPack holders, with any strides. `desc` needs a pixel format; its size may be left out."""
        if _check_desc(desc).pixel_format is None:
            raise ValueError("desc must have a pixel_format")
        arrays = [as_array(plane, f"plane {position}") for position, plane in enumerate(planes)]
        count = len(_plane_shapes(desc._numbers._replace(width=16, height=16)))
        if len(arrays) != count:
            raise ValueError(f"{desc.pixel_format} has {count} planes, not {len(arrays)}")
        if arrays[0].ndim not in (2, 3) or arrays[0].size == 0:
            raise ValueError(f"plane 0 must have rows and columns, not shape {arrays[0].shape}")
        device, *others = sorted({_gpu.name_of(_gpu.device_of(array)) for array in arrays})
        if others:
            raise ValueError(f"the planes must be on one device, not on {device} and {others[0]}")
        if desc.device not in (None, device, device.partition(":")[0]):
            raise ValueError(f"desc says device={desc.device!r}, but the planes are on {device}: move them by convert")
        width, height = desc.width or _width_of(arrays[0], desc), desc.height or len(arrays[0])
        desc = described(desc._numbers._replace(width=max(width, 1), height=height), device)
        self = cls._over([_fitted(plane, position, desc) for position, plane in enumerate(arrays)], desc)
        if any(
            ours.shape != given.shape or ours.dtype != given.dtype or ours.strides != given.strides
            for ours, given in zip(self._fitted, arrays, strict=True)
        ):
            self._planes = tuple(arrays)
        return self

    @classmethod
    def from_array(cls, array: Any, desc: MediaDesc | None = None) -> Self:
        """One array: HW or HWC for a packed format, or OpenCV's planes one below another for the others.

        Without a pixel format it is gray, RGB or RGBA, by its channels. For OpenCV's pictures say "bgr24".
        """
        array, desc = as_array(array, "the array"), MediaDesc() if desc is None else _check_desc(desc)
        if desc.pixel_format is None:
            channels = 1 if array.ndim == 2 else array.shape[-1] if array.ndim == 3 else 0
            if (channels, str(array.dtype)) not in _ARRAY_FORMATS:
                raise ValueError(f"desc must have a pixel_format for an array of {array.dtype} {array.shape}")
            desc = replace(desc, pixel_format=_ARRAY_FORMATS[channels, str(array.dtype)])
        shapes = _plane_shapes(desc._numbers._replace(width=16, height=16))
        if len(shapes) == 1:
            return cls.from_planes([array], desc)
        if array.ndim != 2:
            raise ValueError(f"{desc.pixel_format} as one array has two dimensions, not shape {array.shape}")
        height = desc.height or max(len(array) * 256 // sum(math.prod(shape) for shape, *_ in shapes), 1)
        desc = replace(desc, width=desc.width or array.shape[1], height=height)
        sizes = [math.prod(shape) for shape, *_ in _plane_shapes(desc._numbers)]
        if array.shape[1] != desc.width or array.size != sum(sizes):
            raise ValueError(f"an array of shape {array.shape} does not hold {desc.width}x{height} {desc.pixel_format}")
        others = [array[height:]]
        if len(sizes) > 2 or array.shape[1] % 2:
            rest, edges = others[0].ravel(), [0, *itertools.accumulate(sizes[1:])]
            others = [rest[start:end] for start, end in itertools.pairwise(edges)]
        rows = [shape[0] for shape, *_ in _plane_shapes(desc._numbers)[1:]]
        others = [plane.reshape((count, -1)) for plane, count in zip(others, rows, strict=True)]
        self = cls.from_planes([array[:height], *others], desc)
        is_contiguous = array.is_contiguous if isinstance(array, GpuArray) else array.flags.c_contiguous
        self._planes, self._whole = self._fitted, array.ravel().view(np.uint8) if is_contiguous else None
        return self

    def to_array(self) -> Any:
        """What `from_array` takes. Several planes are copied, unless they lie together as `convert` leaves them."""
        if len(self._planes) == 1:
            return self.planes[0]
        first, width = self._fitted[0], self._desc._numbers.width
        if sum(plane.size for plane in self._fitted) % width:
            raise ValueError(f"the planes of {self!r} do not make whole rows of one array: use .planes")
        if self._whole is None and self._device is not None:
            raise ValueError(f"the planes of {self!r} lie apart: use .planes, or convert it into an array with out=")
        whole = np.concatenate([plane.ravel() for plane in self._fitted]) if self._whole is None else self._whole
        array = whole.view(first.dtype).reshape((-1, width))
        return array if self._device is None else _as_tensor(array)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False and len(self._planes) > 1 and self._whole is None:
            raise ValueError("these planes lie apart, and cannot be one array without a copy")
        return np.array(self.to_array(), dtype) if copy else np.asarray(self.to_array(), dtype)

    # ---- PyAV ----

    @classmethod
    def from_av(cls, frame: Any) -> Self:
        """A `VideoFrame`'s planes and colour tags."""
        if not is_instance(frame, "av", "VideoFrame"):
            raise TypeError(f"frame must be an av.VideoFrame, not {type(frame).__name__}")
        tags = [int(getattr(frame, name, 2)) for name in _AV_TAGS]
        pixel_format = MediaDesc(pixel_format=frame.format.name)._numbers.pixel_format
        desc = described((pixel_format, frame.width, frame.height, *tags))
        self = cls._over(_av_planes(frame, desc), desc)
        if desc.color_transfer == "smpte2084":
            self._peak_nits = _av_peak_nits(frame)
        return self

    def to_av(self) -> Any:
        """A new `VideoFrame` with a copy of the planes, and the colour tags."""
        try:
            import av
        except ImportError as error:
            raise ImportError("to_av needs PyAV: pip install av") from error
        numbers = self._desc._numbers
        frame = av.VideoFrame(numbers.width, numbers.height, str(self._desc.pixel_format))
        for theirs, ours in zip(_av_planes(frame, self._desc), self._moved(None)._fitted, strict=True):
            theirs[...] = ours
        for name, number in zip(_AV_TAGS, numbers[3:], strict=True):
            if hasattr(frame, name):
                setattr(frame, name, number)
        return frame

    # ---- Showing and storing ----

    def __repr__(self) -> str:
        desc = self._desc
        tags = "".join(f", {name}={value!r}" for name, value in list(asdict(desc).items())[3:] if value)
        return f"RawFrame({desc.width}x{desc.height} {desc.pixel_format}{tags})"

    def _repr_png_(self) -> bytes | None:
        from vidtensor.conversion import to_tensor

        return _preview.contact_sheet(to_tensor([self]), "NCHW", "rgb", most=(1, 1))

    def __reduce__(self) -> tuple[Any, ...]:
        planes = tuple(_gpu.moved(plane, None) for plane in self._planes)
        return _unpickle_v2, (planes, asdict(self._desc), self._peak_nits)


_AV_TAGS = ("colorspace", "color_range", "color_trc", "color_primaries")


def _as_tensor(array: GpuArray) -> Tensor:
    return Tensor._over(array, array.dtype.name)


def _av_planes(frame: Any, desc: MediaDesc) -> list[NDArray[Any]]:
    planes = []
    for plane, (shape, dtype, _) in zip(frame.planes, _plane_shapes(desc._numbers), strict=True):
        stride = plane.line_size if shape[0] > 1 else 0
        if stride < 0:
            raise ValueError("this VideoFrame is stored bottom-up, which PyAV does not lend: copy it with reformat()")
        strides = (stride, math.prod(shape[2:]) * dtype.itemsize, dtype.itemsize)[: len(shape)]
        planes.append(np.ndarray(shape, dtype, np.frombuffer(plane, np.uint8), 0, strides))
    return planes


def _av_side_data(frame: Any, name: str, layout: str) -> tuple[int, ...] | None:
    """The first fields of one of FFmpeg's structs."""
    side = frame.side_data.get(name)
    return None if side is None else struct.unpack_from(layout, side)


def _av_peak_nits(frame: Any) -> float:
    # AVMasteringDisplayMetadata: nine fractions come before max_luminance, and two flags after it.
    if mastering := _av_side_data(frame, "MASTERING_DISPLAY_METADATA", "72x4i"):
        numerator, denominator, _, has_luminance = mastering
        if has_luminance and numerator > 0 and denominator > 0:
            return numerator / denominator
    content = _av_side_data(frame, "CONTENT_LIGHT_LEVEL", "I")
    return content[0] if content else 0


def av_display_matrix(frame: Any) -> tuple[int, ...] | None:
    """The 2x2 corner of a PyAV frame's display matrix."""
    return _av_side_data(frame, "DISPLAYMATRIX", "2i4x2i") or None


def _unpickle_v2(planes: Sequence[NDArray[Any]], desc: dict[str, Any], peak_nits: float) -> RawFrame:
    frame = _unpickle_v1(planes, desc)
    frame._peak_nits = peak_nits
    return frame


def _unpickle_v1(planes: Sequence[NDArray[Any]], desc: dict[str, Any]) -> RawFrame:
    frame = RawFrame.from_planes(planes, MediaDesc(**desc | {"device": None}))
    return frame if desc["device"] == "cpu" else frame._moved(_gpu.number_of(desc["device"]))
