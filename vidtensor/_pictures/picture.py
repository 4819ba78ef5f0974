"""Planes with their description, on the CPU or a GPU: what lies behind a `RawFrame`."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from vidtensor import _core
from vidtensor._memory import GpuArray, gpu
from vidtensor._pictures.arrays import DtypeError, as_array
from vidtensor.description import MediaDesc, Numbers, described, numbers_of

_PROBE_SIDE = 16  # this many pixels make whole bytes and whole chroma samples in every format
_FORMATS_BY_CHANNELS = {"uint8": {1: "gray", 3: "rgb24", 4: "rgba"}, "uint16": {1: "gray16le", 3: "rgb48le"}}


class PlaneLayout(NamedTuple):
    shape: tuple[int, ...]  # without a last side of 1
    dtype: np.dtype[Any]
    takes_any_strides: bool  # otherwise the plane is rows of bytes


@functools.lru_cache(maxsize=256)
def plane_layouts(numbers: Numbers) -> list[PlaneLayout]:
    return [
        PlaneLayout(shape[:2] if shape[2] == 1 else shape, np.dtype(dtype), bool(is_regular))
        for shape, dtype, is_regular in _core.plane_shapes(numbers)
    ]


def _probe_layouts(desc: MediaDesc) -> list[PlaneLayout]:
    """For a description whose size is not yet known."""
    return plane_layouts(numbers_of(desc)._replace(width=_PROBE_SIDE, height=_PROBE_SIDE))


@dataclass(eq=False, slots=True)
class Picture:
    desc: MediaDesc
    numbers: Numbers  # of `desc`
    planes: tuple[Any, ...]  # in the shapes that the core takes
    whole: Any = None  # the planes' bytes as one array, if they lie one after another
    peak_nits: float = 0  # HDR's peak, or 0 if it is unknown
    given_planes: tuple[Any, ...] | None = None  # as the caller shaped them, if that was otherwise
    device: int | None = field(init=False)
    core_planes: tuple[Any, ...] = field(init=False)  # on a GPU, each is its address and three strides

    def __post_init__(self) -> None:
        self.device, self.core_planes = gpu.device_of(self.planes[0]), self.planes
        if self.device is not None:
            self.core_planes = tuple((plane.address, *plane.strides, 0)[:4] for plane in self.planes)

    @property
    def core_image(self) -> tuple[Numbers, tuple[Any, ...], float]:
        return self.numbers, self.core_planes, self.peak_nits

    def moved(self, device: int | None) -> "Picture":
        if device == self.device:
            return self
        whole = self.whole
        if whole is None:
            whole = np.concatenate([gpu.moved(plane, None).ravel().view(np.uint8) for plane in self.planes])
        return _within(gpu.moved(whole, device), self.numbers, self.peak_nits)


def _within(whole: Any, numbers: Numbers, peak_nits: float) -> Picture:
    planes, start = [], 0
    for shape, dtype, _ in plane_layouts(numbers):
        end = start + math.prod(shape) * dtype.itemsize
        planes.append(whole[start:end].view(dtype).reshape(shape))
        start = end
    return Picture(described(numbers, gpu.name_of(gpu.device_of(whole))), numbers, tuple(planes), whole, peak_nits)


def empty(numbers: Numbers, device: int | None, peak_nits: float) -> Picture:
    size = (sum(math.prod(shape) * dtype.itemsize for shape, dtype, _ in plane_layouts(numbers)),)
    whole = gpu.empty_on_cpu(size, "uint8") if device is None else GpuArray.empty(device, size, np.uint8)
    return _within(whole, numbers, peak_nits)


def from_decoded(frame: object) -> Picture:
    """Copies the planes: later frames are predicted from them, and torch would write even to read-only ones."""
    numbers, planes, peak_nits = _core.raw_planes(frame)
    picture = empty(numbers_of(described(numbers)), None, peak_nits)
    for own, plane in zip(picture.planes, planes, strict=True):
        own[...] = plane.view(own.dtype)
        own.flags.writeable = False
    return picture


def _fitted(plane: Any, layout: PlaneLayout, what: str) -> Any:
    """Returns the plane in the shape that the core takes. The caller may have had pixels and channels as one axis."""
    (shape, dtype, takes_any_strides), is_on_gpu = layout, isinstance(plane, GpuArray)
    if plane.dtype == dtype.newbyteorder() and not is_on_gpu:  # as after pickling
        plane = plane.astype(dtype, copy=False)
    if plane.dtype != dtype:
        raise DtypeError(f"{what} has dtype {plane.dtype}, but must have {dtype}")
    flat = shape[0], math.prod(shape[1:])
    is_bytes = not takes_any_strides and plane.ndim == 3 and (len(plane), math.prod(plane.shape[1:])) == flat
    if plane.shape not in (shape, flat, (*flat, 1)) and not is_bytes:
        raise ValueError(f"{what} must have shape {shape}, not {plane.shape}")
    plane = plane if plane.shape == shape else plane.reshape(shape)
    return plane if takes_any_strides or is_on_gpu or plane.strides[1] == 1 else np.ascontiguousarray(plane)


def from_planes(planes: Sequence[object], desc: MediaDesc) -> Picture:
    if desc.pixel_format is None:
        raise ValueError("desc must have a pixel_format")
    arrays = tuple(as_array(plane, f"plane {position}") for position, plane in enumerate(planes))
    probe = _probe_layouts(desc)
    if len(arrays) != len(probe):
        raise ValueError(f"{desc.pixel_format} has {len(probe)} planes, not {len(arrays)}")
    first = arrays[0]
    if first.ndim not in (2, 3) or first.size == 0:
        raise ValueError(f"plane 0 must have rows and columns, not shape {first.shape}")
    device, *others = sorted({gpu.name_of(gpu.device_of(array)) for array in arrays})
    if others:
        raise ValueError(f"the planes must be on one device, not on {device} and {others[0]}")
    if desc.device not in (None, device, device.partition(":")[0]):
        raise ValueError(f"desc says device={desc.device!r}, but the planes are on {device}: move them by convert")
    row_length = math.prod(first.shape[1:])
    width = first.shape[1] if probe[0].takes_any_strides else max(row_length * _PROBE_SIDE // probe[0].shape[1], 1)
    numbers = numbers_of(desc)._replace(width=desc.width or width, height=desc.height or len(first))
    name, layouts = f"{numbers.width}x{numbers.height} {desc.pixel_format}", plane_layouts(numbers)
    fitted = tuple(_fitted(array, layouts[at], f"plane {at} of {name}") for at, array in enumerate(arrays))
    is_as_given = all(ours is given for ours, given in zip(fitted, arrays, strict=True))
    return Picture(described(numbers, device), numbers, fitted, given_planes=None if is_as_given else arrays)


def from_array(array: Any, desc: MediaDesc) -> Picture:
    if desc.pixel_format is None:
        channels = 1 if array.ndim == 2 else array.shape[-1] if array.ndim == 3 else 0
        if (pixel_format := _FORMATS_BY_CHANNELS.get(str(array.dtype), {}).get(channels)) is None:
            raise ValueError(f"desc must have a pixel_format for an array of {array.dtype} {array.shape}")
        desc = replace(desc, pixel_format=pixel_format)
    probe = _probe_layouts(desc)
    if len(probe) == 1:
        return from_planes([array], desc)
    if array.ndim != 2:
        raise ValueError(f"{desc.pixel_format} as one array has two dimensions, not shape {array.shape}")
    height = desc.height or max(len(array) * _PROBE_SIDE**2 // sum(math.prod(plane.shape) for plane in probe), 1)
    desc = replace(desc, width=desc.width or array.shape[1], height=height)
    shapes = [plane.shape for plane in plane_layouts(numbers_of(desc))]
    sizes = [math.prod(shape) for shape in shapes]
    if array.shape[1] != desc.width or array.size != sum(sizes):
        raise ValueError(f"an array of shape {array.shape} does not hold {desc.width}x{height} {desc.pixel_format}")
    others = [array[height:]]
    if len(sizes) > 2 or array.shape[1] % 2:
        rest, edges = others[0].ravel(), [0, *itertools.accumulate(sizes[1:])]
        others = [rest[start:end] for start, end in itertools.pairwise(edges)]
    others = [plane.reshape((shape[0], -1)) for plane, shape in zip(others, shapes[1:], strict=True)]
    picture = from_planes([array[:height], *others], desc)
    is_contiguous = array.is_contiguous if isinstance(array, GpuArray) else array.flags.c_contiguous
    picture.given_planes, picture.whole = None, array.ravel().view(np.uint8) if is_contiguous else None
    return picture
