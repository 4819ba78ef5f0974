"""The decoder's fused conversion, for frames that are already in memory."""

import functools
from collections.abc import Iterable, Iterator
from typing import Any, Unpack

import numpy as np

from vidtensor import _checks, _core, _gpu
from vidtensor._arrays import as_array, dtype_error, is_instance
from vidtensor._gpu import GpuArray
from vidtensor._options import DEFAULTS, CallOptions, Options, Views
from vidtensor._random import Seed, check_seed, draw_from
from vidtensor._result import choose_device, produce
from vidtensor._view import INTERPOLATIONS
from vidtensor.description import MediaDesc, Numbers, described
from vidtensor.raw import RawFrame, _check_desc, av_display_matrix
from vidtensor.transforms import _interpolation

_CONVERTER = _core.Converter()
_UINT8 = np.dtype(np.uint8)


def _check_shape(shape: tuple[int, ...], what: str) -> None:
    if len(shape) not in (2, 3) or shape[2:] not in ((), (1,), (3,), (4,)) or 0 in shape:
        advice = "; it looks channels-first, so permute it" if len(shape) == 3 and shape[0] in (1, 3, 4) else ""
        raise ValueError(f"{what} has shape {shape}, but must be (height, width, channels), with 1, 3 or 4{advice}")


def _listed(frames: Any) -> tuple[Any, ...]:
    if type(frames) in (list, tuple):
        return tuple(frames)
    if (
        isinstance(frames, RawFrame)
        or is_instance(frames, "av", "VideoFrame")
        or is_instance(frames, "PIL.Image", "Image")
    ):
        return (frames,)
    if hasattr(frames, "__dlpack__") or hasattr(frames, "__array__"):
        array = as_array(frames, "frames")
        return tuple(array) if array.ndim == 4 or array.dtype == object else (array,)
    if isinstance(frames, str | bytes) or not isinstance(frames, Iterable):
        raise TypeError(f"frames must be a sequence of frames or one array, not {type(frames).__name__}")
    return tuple(frames)


def _display_matrices(frames: tuple[Any, ...]) -> Iterator[tuple[int, ...] | None]:
    """Each PyAV frame's. A bitstream may give it with keyframes alone, and it then holds for the frames that follow."""
    previous, matrix = None, None
    for frame in frames:
        if not is_instance(frame, "av", "VideoFrame"):
            frame = matrix = None
        else:
            matrix = av_display_matrix(frame) or (matrix if matrix and _follows(frame, previous) else None)
        previous = frame
        yield matrix


def _follows(frame: Any, previous: Any) -> bool:
    is_later = None not in (frame.pts, previous.pts) and frame.pts > previous.pts
    is_alike = all(getattr(frame, name) == getattr(previous, name) for name in ("width", "height", "time_base"))
    return is_later and is_alike and not frame.key_frame


def _image(
    frame: Any, position: int, matrix: tuple[int, ...] | None = None
) -> tuple[Any, tuple[int, int], tuple[GpuArray, ...]]:
    """A frame as the core takes it, its size, and its planes if they are on a GPU."""
    what = f"frame {position}"
    if is_instance(frame, "av", "VideoFrame"):
        matrix = matrix or (1, 0, 0, 1)
        is_transposed = abs(matrix[1]) > abs(matrix[0])
        size = (frame.width, frame.height) if is_transposed else (frame.height, frame.width)
        return (*RawFrame.from_av(frame)._image, matrix), size, ()
    if isinstance(frame, RawFrame):
        numbers = frame.desc._numbers
        return frame._image, (numbers.height, numbers.width), () if frame._device is None else frame._fitted
    array = as_array(frame, what)
    if array.dtype != _UINT8:
        advice = "; for 16 bits, wrap it by RawFrame.from_array" if array.dtype == np.uint16 else ""
        raise dtype_error(what, array.dtype, advice=advice)
    _check_shape(array.shape, what)
    if isinstance(array, GpuArray):
        return _image(RawFrame.from_array(array), position)
    return array, (array.shape[0], array.shape[1]), ()


def _views(options: Options, sizes: list[tuple[int, int]], seed: Seed) -> Views:
    """One view for each frame. Random transforms draw the same numbers for every size."""
    seed = int(draw_from(seed)() * 2**53) if options.is_random else None
    by_size: dict[tuple[int, int], Views] = {}
    for position, size in enumerate(sizes):
        if size not in by_size:
            try:
                by_size[size] = options.views(size, 1, len(sizes), seed)
            except ValueError as error:
                raise ValueError(f"frame {position}: {error}") from None
            if by_size[size].size != by_size[sizes[0]].size:
                become = " become" if options.given["transforms"] else " have"
                raise ValueError(
                    f"frame {position} and frame 0{become} different sizes, {by_size[size].size} and "
                    f"{by_size[sizes[0]].size}: add a Resize to (height, width), or a crop"
                )
    fill = max(views.fill for views in by_size.values())
    return by_size[sizes[0]]._replace(packed=b"".join(by_size[size].packed for size in sizes), fill=fill)


def to_tensor(frames: Any, **output_options: Unpack[CallOptions]) -> Any:
    """Frames to one 4-D tensor, in one pass and one allocation. To random transforms they are one clip.

    `frames` is one NHWC array or tensor, or a sequence of HWC uint8 arrays or tensors (RGB, RGBA or grey), PIL images,
    `RawFrame`s or PyAV frames. They are read where they lie, whatever their strides, and a PyAV frame's rotation
    is applied. Unless `device` or `out` says otherwise, the result is where they are.
    """
    options, seed = DEFAULTS.overridden(output_options), check_seed(output_options.get("seed"))
    if "hwaccel" in output_options:
        raise TypeError("unexpected keyword argument 'hwaccel': nothing is decoded here")
    images = _listed(frames)
    on_gpu: list[GpuArray] = []
    if not images:
        raise ValueError("frames is empty, so the result would have no size")
    if options.squares_pixels and any(
        isinstance(one, RawFrame) or is_instance(one, "av", "VideoFrame") for one in images
    ):
        raise ValueError("a raw or PyAV frame does not say what shape its pixels are: give SquarePixels to a decoder")
    if _core.are_alike(images):  # beside copying a small frame, Python's time for it would count
        sizes = [_image(images[0], 0)[1]]
    else:
        images, all_sizes, planes = zip(
            *map(_image, images, range(len(images)), _display_matrices(images)), strict=True
        )
        sizes = list(all_sizes if len(set(all_sizes)) > 1 else all_sizes[:1])
        on_gpu = [plane for own in planes for plane in own]
        if len(devices := sorted({_gpu.name_of(plane.device) for plane in on_gpu})) > 1:
            raise ValueError(f"the frames must not be on several GPUs, as they are on {devices[0]} and {devices[1]}")
    views = options.views(sizes[0], 1, len(images), seed) if len(sizes) == 1 else _views(options, sizes, seed)
    write = functools.partial(_CONVERTER.write, images, views.packed, options.core_format(views))
    return produce(options, options.shape((len(images),), views.size), output_options.get("out"), write, on_gpu)


@functools.lru_cache(maxsize=64)
def _conversion(source: Numbers, wanted: Numbers, interpolation: str, degrees: float) -> tuple[MediaDesc, bool, int]:
    """The result's description, whether the source's bytes serve for it, and the core's interpolation."""
    if degrees % 90:
        raise ValueError(f"rotate must be a multiple of 90 degrees, not {degrees}")
    numbers, is_unchanged = _core.resolve(wanted, source, int(degrees % 360))
    return described(numbers), is_unchanged, INTERPOLATIONS.index(_interpolation(interpolation))


def _destination(out: Any, desc: MediaDesc) -> RawFrame:
    if not isinstance(out, RawFrame):
        array = as_array(out, "out")
        out = RawFrame.from_array(array, described(desc._numbers, _gpu.name_of(_gpu.device_of(array))))
        if out._device is None and not all(np.may_share_memory(plane, array) for plane in out._fitted):
            raise ValueError(f"out must be contiguous to hold the planes of {desc.pixel_format}")
    frame: RawFrame = out
    if frame._desc is not desc and frame._desc._numbers[:3] != desc._numbers[:3]:
        raise ValueError(f"out is {frame!r}, but the result is {desc.width}x{desc.height} {desc.pixel_format}")
    if frame._device is not None:
        if not all(plane.writable for plane in frame._fitted):
            raise ValueError("out must be writable, but is read-only")
    elif frame._fitted is not frame._planes and not all(map(np.may_share_memory, frame._fitted, frame._planes)):
        raise ValueError("each row of out's planes must be contiguous")
    return frame


def _write(frame: RawFrame, result: RawFrame, desc: MediaDesc, mode: int, degrees: int) -> None:
    """`frame` is on the CPU, or where `result` is."""
    image = desc._numbers, result._image[1]
    if (device := result._device) is None:
        _CONVERTER.convert(frame._image, image, None, mode, degrees)
        return
    with _gpu.using(device, result._fitted + (() if frame._device is None else frame._fitted)) as stream:
        _CONVERTER.convert(frame._image, image, (result._fitted[0].memory, stream), mode, degrees)


def convert(
    frame: Any, desc: MediaDesc, *, interpolation: str = "bilinear", rotate: int = 0, out: Any = None
) -> RawFrame:
    """A `RawFrame` or PyAV frame, with whatever `desc` gives changed. If that is nothing, no pixel is copied.

    One side alone keeps the aspect. RGB is always full range, and RGB to YUV is BT.601, limited, unless told otherwise.
    `rotate` is a right angle, counter-clockwise, and comes before the resize. `out` is a `RawFrame`, or an array as
    `RawFrame.from_array` takes it, of the result's size and pixel format. A frame stays on its device unless `desc`
    or `out` names another.
    """
    if not isinstance(frame, RawFrame):
        if not is_instance(frame, "av", "VideoFrame"):
            raise TypeError(f"frame must be a RawFrame (see RawFrame.from_array), not {type(frame).__name__}")
        frame = RawFrame.from_av(frame)
    degrees = rotate if type(rotate) is int else _checks.number("rotate", rotate)
    wanted = _check_desc(desc).device
    desc, is_unchanged, mode = _conversion(frame._desc._numbers, desc._numbers, interpolation, degrees)
    result = None if out is None else _destination(out, desc)
    source, peak_nits = frame._device, frame._peak_nits
    device = choose_device(wanted, None if result is None else result._fitted[0], source)
    if source is not None and source != device and not is_unchanged:  # the GPU that has the frame does the work
        converted = RawFrame._empty(described(desc._numbers, _gpu.name_of(source)))
        _write(frame, converted, desc, mode, int(degrees % 360))
        converted._peak_nits = peak_nits
        frame, degrees, is_unchanged = converted, 0, True
    desc = desc if device is None else described(desc._numbers, _gpu.name_of(device))
    if is_unchanged and result is None:
        same: RawFrame = frame._moved(device)
        return same if desc == same.desc else same._relabelled(desc)
    result = result or RawFrame._empty(desc)
    _write(frame if source == device else frame._moved(None), result, desc, mode, int(degrees % 360))
    result._desc, result._peak_nits = desc, peak_nits
    return result
