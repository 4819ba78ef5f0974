"""The decoder's fused conversion, for frames that are already in memory."""

import functools
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple, Unpack

import numpy as np

from vidtensor import _core
from vidtensor._base import Pixels, Seed, Size, check_seed, checks, draw_from
from vidtensor._memory import GpuArray, gpu
from vidtensor._output import DEFAULT_SPEC, OutputSpec, Views, WriteOptions, choose_device, produce
from vidtensor._pictures import DtypeError, Picture, as_array, is_instance, picture, pyav
from vidtensor.description import MediaDesc, Numbers, described, numbers_of
from vidtensor.raw import RawFrame, picture_of
from vidtensor.transforms import Interpolation, interpolation_name

_CONVERTER = _core.Converter()
_UINT8 = np.dtype(np.uint8)


class _Input(NamedTuple):
    core_image: object
    size: Size
    gpu_planes: tuple[GpuArray, ...] = ()


def _listed(frames: Any) -> tuple[Any, ...]:
    if type(frames) in (list, tuple):
        return tuple(frames)
    if isinstance(frames, RawFrame) or pyav.is_frame(frames) or is_instance(frames, "PIL.Image", "Image"):
        return (frames,)
    if hasattr(frames, "__dlpack__") or hasattr(frames, "__array__"):
        array = as_array(frames, "frames")
        return tuple(array) if array.ndim == 4 or array.dtype == object else (array,)
    if isinstance(frames, str | bytes) or not isinstance(frames, Iterable):
        raise TypeError(f"frames must be a sequence of frames or one array, not {type(frames).__name__}")
    return tuple(frames)


def _input(frame: Any, position: int, matrix: tuple[int, ...] | None = None) -> _Input:
    if pyav.is_frame(frame):
        matrix = matrix or (1, 0, 0, 1)
        is_transposed = abs(matrix[1]) > abs(matrix[0])
        size = (frame.width, frame.height) if is_transposed else (frame.height, frame.width)
        return _Input((*pyav.picture_of(frame).core_image, matrix), size)
    if isinstance(frame, RawFrame):
        own = picture_of(frame)
        return _Input(own.core_image, (own.numbers.height, own.numbers.width), () if own.device is None else own.planes)
    what = f"frame {position}"
    array = as_array(frame, what)
    if array.dtype != _UINT8:
        advice = "; for 16 bits, wrap it by RawFrame.from_array" if array.dtype == np.uint16 else ""
        raise DtypeError(f"{what} has dtype {array.dtype}, but must have uint8{advice}")
    shape = array.shape
    if len(shape) not in (2, 3) or shape[2:] not in ((), (1,), (3,), (4,)) or 0 in shape:
        advice = "; it looks channels-first, so permute it" if len(shape) == 3 and shape[0] in (1, 3, 4) else ""
        raise ValueError(f"{what} has shape {shape}, but must be (height, width, channels), with 1, 3 or 4{advice}")
    return _input(RawFrame.from_array(array), position) if isinstance(array, GpuArray) else _Input(array, shape[:2])


def _views_by_size(spec: OutputSpec, sizes: tuple[Size, ...], seed: Seed) -> Views:
    """Returns one view for all frames or, if their sizes differ, one for each from the same random numbers."""
    if len(set(sizes)) == 1:
        return spec.views(sizes[0], 1, len(sizes), seed)
    seed = int(draw_from(seed)() * 2**53) if spec.is_random else None
    by_size: dict[Size, Views] = {}
    for size in dict.fromkeys(sizes):
        try:
            by_size[size] = spec.views(size, 1, len(sizes), seed)
        except ValueError as error:
            raise ValueError(f"frame {sizes.index(size)}: {error}") from None
        if by_size[size].size != by_size[sizes[0]].size:
            raise ValueError(
                f"frame {sizes.index(size)} and frame 0 {'become' if spec.transforms else 'have'} different sizes, "
                f"{by_size[size].size} and {by_size[sizes[0]].size}: add a Resize to (height, width), or a crop"
            )
    fill = max(views.fill for views in by_size.values())
    return by_size[sizes[0]]._replace(packed=b"".join(by_size[size].packed for size in sizes), fill=fill)


def to_tensor(frames: Pixels | Iterable[Pixels | RawFrame], **output_options: Unpack[WriteOptions]) -> Pixels:
    """Converts frames to one 4-D tensor, in one pass and one allocation. To random transforms they are one clip.

    Args:
        frames: One NHWC uint8 array or tensor; or a sequence of HWC ones (RGB, RGBA or grey), PIL images,
            `RawFrame`s or PyAV frames. They are read in place, whatever their strides, and a PyAV frame's rotation
            is applied. They may differ in size if the transforms make them equal.
        **output_options: `transforms`, `dtype`, `layout`, `color`, `tone_map`, `seed`, `output`, `device` and `out`,
            as described in `OutputOptions`. Unless `device` or `out` says otherwise, the result is where they are.

    Returns:
        A NumPy array, a torch tensor or a `Tensor`, as `output` says; or `out`.

    Raises:
        TypeError: A frame is of another kind, or is not uint8.
        ValueError: There are no frames, they end up with different sizes, or an option is invalid.
    """
    spec, seed = DEFAULT_SPEC.overridden(output_options), check_seed(output_options.get("seed"))
    if "hwaccel" in output_options or spec.audio:
        raise TypeError(
            f"unexpected keyword argument {'audio' if spec.audio else 'hwaccel'!r}: nothing is decoded here"
        )
    images = _listed(frames)
    if not images:
        raise ValueError("frames is empty, so the result would have no size")
    if spec.squares_pixels and any(isinstance(image, RawFrame) or pyav.is_frame(image) for image in images):
        raise ValueError("a raw or PyAV frame does not say what shape its pixels are: give SquarePixels to a decoder")
    on_gpu: list[GpuArray] = []
    if _core.are_alike(images):  # looking at each array in Python would take as long as copying a small one
        views = spec.views(_input(images[0], 0).size, 1, len(images), seed)
    else:
        inputs = map(_input, images, range(len(images)), pyav.display_matrices(images))
        images, sizes, planes = zip(*inputs, strict=True)
        on_gpu = [plane for own in planes for plane in own]
        if len(devices := sorted({gpu.name_of(plane.device) for plane in on_gpu})) > 1:
            raise ValueError(f"the frames must not be on several GPUs, as they are on {devices[0]} and {devices[1]}")
        views = _views_by_size(spec, sizes, seed)
    shape, write = spec.shape((len(images),), views.size), functools.partial(_CONVERTER.write, images, 1)
    return produce(spec, views, shape, output_options.get("out"), write, on_gpu)


class _Conversion(NamedTuple):
    desc: MediaDesc  # of the result, were it on the CPU
    numbers: Numbers
    is_unchanged: bool  # the source's bytes serve for the result
    interpolation: int
    degrees: int


@functools.lru_cache(maxsize=64)
def _conversion(source: Numbers, wanted: MediaDesc, interpolation: Interpolation, degrees: float) -> _Conversion:
    if degrees % 90:
        raise ValueError(f"rotate must be a multiple of 90 degrees, not {degrees}")
    numbers, is_unchanged = _core.resolve(numbers_of(wanted), source, int(degrees % 360))
    code = _core.INTERPOLATIONS.index(interpolation_name(interpolation))
    return _Conversion(described(numbers), numbers_of(described(numbers)), is_unchanged, code, int(degrees % 360))


def _destination(out: Pixels | RawFrame, numbers: Numbers) -> tuple[RawFrame, Picture]:
    """Returns `out` as a frame and its picture, whose planes are the very memory that the caller gave."""
    if not isinstance(out, RawFrame):
        array = as_array(out, "out")
        out = RawFrame.from_array(array, desc := described(numbers, gpu.name_of(gpu.device_of(array))))
        if desc.device == "cpu" and not all(np.may_share_memory(plane, array) for plane in picture_of(out).planes):
            raise ValueError(f"out must be contiguous to hold the planes of {desc.pixel_format}")
    target = picture_of(out)
    if target.numbers is not numbers and target.numbers[:3] != numbers[:3]:
        desc = described(numbers)
        raise ValueError(f"out is {out!r}, but the result is {desc.width}x{desc.height} {desc.pixel_format}")
    if target.device is not None:
        if not all(plane.writable for plane in target.planes):
            raise ValueError("out must be writable, but is read-only")
    elif target.given_planes and not all(map(np.may_share_memory, target.planes, target.given_planes)):
        raise ValueError("each row of out's planes must be contiguous")
    return out, target


def _write(source: Picture, target: Picture, conversion: _Conversion) -> Picture:
    """`source` is on the CPU, or on the device of `target`."""
    images = source.core_image, (conversion.numbers, target.core_planes)
    if (device := target.device) is None:
        _CONVERTER.convert(*images, None, conversion.interpolation, conversion.degrees)
        return target
    with gpu.using(device, target.planes + (() if source.device is None else source.planes)) as stream:
        _CONVERTER.convert(*images, (target.planes[0].memory, stream), conversion.interpolation, conversion.degrees)
    return target


def convert(
    frame: Any, desc: MediaDesc, *, interpolation: Interpolation = "bilinear", rotate: int = 0, out: Pixels = None
) -> RawFrame:
    """Changes a frame's size, pixel format, colour or device in one call. If nothing changes, no pixel is copied.

    Args:
        frame: A `RawFrame` or a PyAV frame.
        desc: What is to change. One side alone keeps the aspect. RGB is always full range, and RGB becomes BT.601
            YUV of limited range unless told otherwise. The frame stays on its device unless this or `out` names one.
        interpolation: "bilinear", "bicubic", "lanczos" or "nearest".
        rotate: A multiple of 90 degrees, counter-clockwise, which is applied before the resize.
        out: A `RawFrame`, or an array as `RawFrame.from_array` takes it, of the result's size and pixel format.

    Raises:
        TypeError: `frame` or `desc` is of another kind.
        ValueError: The pixel format cannot be written, the transfer or primaries would change, or `out` does not fit.
    """
    if not isinstance(frame, RawFrame):
        if not pyav.is_frame(frame):
            raise TypeError(f"frame must be a RawFrame (see RawFrame.from_array), not {type(frame).__name__}")
        frame = RawFrame.from_av(frame)
    checks.instance("desc", desc, MediaDesc, "a vidtensor.MediaDesc")
    source, degrees = picture_of(frame), rotate if type(rotate) is int else checks.number("rotate", rotate)
    conversion = _conversion(source.numbers, desc, interpolation, degrees)
    numbers, source_device = conversion.numbers, source.device
    result, target = (None, None) if out is None else _destination(out, numbers)
    device = choose_device(desc.device, None if target is None else target.planes[0], source_device)
    if source_device not in (None, device) and not conversion.is_unchanged:  # the GPU that has the frame does the work
        source = _write(source, picture.empty(numbers, source_device, source.peak_nits), conversion)
        conversion = conversion._replace(is_unchanged=True, degrees=0)
    desc = conversion.desc if device is None else described(numbers, gpu.name_of(device))
    if conversion.is_unchanged and result is None:
        return frame if desc == frame.desc else RawFrame(replace(source.moved(device), desc=desc, numbers=numbers))
    target = target or picture.empty(numbers, device, source.peak_nits)
    _write(source if source_device == device else source.moved(None), target, conversion)
    target.desc, target.numbers, target.peak_nits = desc, numbers, source.peak_nits
    return result or RawFrame(target)
