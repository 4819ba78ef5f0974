"""Other libraries' pictures as NumPy arrays, without a copy wherever they expose their memory."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vidtensor import _core
from vidtensor._memory import GpuArray
from vidtensor.tensor import memory_of


def is_instance(value: object, module: str, name: str) -> bool:
    """It does not import the module: if nobody has imported it, no object is of its classes."""
    kind = getattr(sys.modules.get(module), name, None)
    return kind is not None and isinstance(value, kind)


def _of_pil(image: Any) -> NDArray[Any]:
    """Pillow lends its memory, at four bytes to an RGB pixel, only through Arrow, and only if it is one block."""
    if image.mode in ("1", "P", "PA", "LA", "CMYK", "YCbCr", "HSV", "LAB", "RGBa"):
        image = image.convert("RGB")
    image.load()
    if image.mode in ("L", "RGB", "RGBA", "RGBX") and hasattr(image, "__arrow_c_array__") and not image.readonly:
        shape = (image.height, image.width) if image.mode == "L" else (image.height, image.width, 4)
        try:
            data = _core.view_arrow(image.__arrow_c_array__()[1]) if all(shape) else None
        except ValueError:
            data = None
        if data is not None and data.size == np.prod(shape):
            return data.reshape(shape)[..., : 3 if image.mode in ("RGB", "RGBX") else None]
    return np.asarray(image)


def as_array(value: Any, what: str) -> Any:
    """Returns a NumPy array or a GpuArray."""
    if isinstance(value, np.ndarray | GpuArray):
        return value
    if hasattr(value, "__dlpack__"):
        try:
            array, dtype = memory_of(value.detach() if getattr(value, "requires_grad", False) else value)
        except (BufferError, ValueError) as error:
            raise ValueError(f"{what} cannot be read: {error}") from error
        if array is None or dtype == "bfloat16":
            raise DtypeError(f"{what} has dtype {dtype}, but must have uint8")
        return array
    if is_instance(value, "PIL.Image", "Image"):
        return _of_pil(value)
    if isinstance(value, memoryview) or hasattr(value, "__array_interface__") or hasattr(value, "__array__"):
        return np.asarray(value)
    raise TypeError(f"{what} must be an array, a tensor or a PIL image, not {type(value).__name__}")


class DtypeError(TypeError, ValueError):
    """A wrong dtype is as much a wrong type as a wrong value."""
