"""Arrays and tensors as the core's writer takes them. Nothing is copied unless it is on a GPU or is float64."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vidtensor import _core
from vidtensor._base import Color, Layout
from vidtensor._memory import gpu
from vidtensor.tensor import memory_of

_CHANNEL_COUNTS = (1, 3, 4)
_FULL_SCALE_OF_INT16 = 32768


def _on_cpu(value: Any) -> tuple[NDArray[Any], str]:
    """Returns the memory and the name of its dtype, which the core need not have."""
    value = value.detach() if getattr(value, "requires_grad", False) else value
    if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
        memory, dtype = memory_of(value)
        if memory is not None:
            return gpu.moved(memory, None), dtype
        value = value.cpu() if hasattr(value, "cpu") else value
    array = np.asarray(value)
    array = array.astype(np.float32 if array.dtype.name == "float64" else array.dtype.newbyteorder("="), copy=False)
    return array, array.dtype.name


def channels_last(array: NDArray[Any], layout: str) -> NDArray[Any]:
    if array.ndim == 2:
        return array[..., None]
    if layout == "NHWC":
        return array
    return np.moveaxis(array, -4 if layout == "CNHW" and array.ndim > 3 else -3, -1)


def _advice(array: NDArray[Any], layout: Layout) -> str:
    for other in _core.LAYOUTS:
        if other != layout and channels_last(array, other).shape[-1] in _CHANNEL_COUNTS:
            return f"; it looks like layout={other!r}"
    return "; to write several grey frames, give them an axis for their one channel" if array.ndim == 3 else ""


def frames_of_array(value: Any, layout: Layout, color: Color = "rgb") -> list[tuple[NDArray[Any], int, int]]:
    """`value` is a grey frame, a frame, frames, or clips of frames."""
    array, dtype = _on_cpu(value)
    if dtype not in _core.DTYPES:
        raise TypeError(f"frames must be uint8, uint16 or floats, not {dtype}")
    if not 2 <= array.ndim <= 5:
        raise ValueError(f"frames must have 2 to 5 dimensions, not shape {array.shape}")
    frames = channels_last(array, layout)
    if frames.shape[-1] not in _CHANNEL_COUNTS:
        problem = f"frames of shape {array.shape} and layout {layout!r} have {frames.shape[-1]} channels"
        raise ValueError(f"{problem}, and not 1, 3 or 4{_advice(array, layout)}")
    codes = _core.DTYPES.index(dtype), _core.COLORS.index(color)
    clips = frames[(None,) * (5 - frames.ndim)]
    return [(frame, *codes) for clip in clips for frame in clip]


def sound_rows(value: Any) -> NDArray[np.float32]:
    samples, dtype = _on_cpu(value)
    if dtype == "bfloat16":
        samples = (samples.astype(np.uint32) << 16).view(np.float32)
    elif dtype == "int16":
        samples = samples / np.float32(_FULL_SCALE_OF_INT16)
    elif samples.dtype.kind != "f":
        raise TypeError(f"sound must be floats or int16, not {dtype}")
    if samples.ndim not in (1, 2):
        raise ValueError(f"sound must be [channels, samples] or [samples], not {list(samples.shape)}")
    return np.require(np.atleast_2d(samples), np.float32, ("C_CONTIGUOUS", "ALIGNED"))
