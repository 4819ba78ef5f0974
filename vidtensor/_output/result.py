"""Where a result goes: into new memory or `out`, on the CPU or a GPU; and what the caller then gets."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from vidtensor import _core
from vidtensor._base import Pixels, checks
from vidtensor._memory import Array, GpuArray, gpu, storage_dtype
from vidtensor._output.spec import OutputSpec, Views
from vidtensor.tensor import Tensor, memory_of

# A call of the core that still lacks its packed views, its format, its target and its queue.
Write = Callable[[bytes, "_core.Format", "_core.Target", "_core.Queue | None"], Any]


def torch_empty(device: int, shape: tuple[int, ...], dtype: str) -> Any:
    """Allocates on a GPU through torch, so that `record_stream` works and torch's memory figures are true."""
    _core.gpu_open(device)  # its errors say more than torch's
    torch = checks.installed("torch", "output='torch'", "torch")
    if not torch.cuda.is_available():
        raise RuntimeError("this PyTorch cannot use CUDA: install a build that can, or use output='dlpack'")
    return torch.empty(shape, dtype=getattr(torch, dtype), device=f"cuda:{device}")


def choose_device(wanted: str | None, out: Array | None, source: int | None) -> int | None:
    """Returns a GPU's number, or None for the CPU. Unless one is wanted, it is that of `out`, or else the source's."""
    if out is not None:
        device = gpu.device_of(out)
        if wanted is not None and wanted not in (found := gpu.name_of(device), found.partition(":")[0]):
            raise ValueError(f"out is on {found}, but device is {wanted!r}")
        return device
    if wanted is None:
        return source
    return None if wanted == "cpu" else gpu.number_of(wanted)


def writable_memory(out: object, shape: tuple[int, ...], dtype: str) -> Array:
    if not hasattr(out, "__dlpack__"):
        raise TypeError(f"out must be a NumPy array, a torch tensor or another DLPack holder, not {type(out).__name__}")
    try:
        array, found = memory_of(out)
    except BufferError as error:
        raise ValueError(f"out cannot be written to: {error}") from error
    if array is None or found != dtype:
        raise ValueError(f"out has dtype {found}, but the result has dtype {dtype}")
    if array.shape != shape:
        raise ValueError(f"out has shape {array.shape}, but the result has shape {shape}")
    if not (array.is_contiguous if isinstance(array, GpuArray) else array.flags.c_contiguous):
        raise ValueError("out must be C-contiguous")
    if not (array.writable if isinstance(array, GpuArray) else array.flags.writeable):
        raise ValueError("out must be writable, but is read-only")
    return array


def _wrap(array: Array, spec: OutputSpec, dtype: str | None = None) -> Pixels:
    if spec.output == "numpy" and not isinstance(array, GpuArray):
        return array
    tensor = Tensor(array, dtype or spec.dtype)
    return (
        checks.installed("torch", "output='torch'", "torch").from_dlpack(tensor) if spec.output == "torch" else tensor
    )


def wrap_samples(samples: Array, spec: OutputSpec) -> Pixels:
    return _wrap(samples, spec, "float32")


def produce(
    spec: OutputSpec, views: Views, shape: tuple[int, ...], out: Pixels, write: Write, sources: Sequence[GpuArray] = ()
) -> Pixels:
    """Has `write` fill the result. If that reads `sources` on a GPU, that GPU does the work."""
    memory: Any = None if out is None else writable_memory(out, shape, spec.dtype)
    source = sources[0].device if sources else None
    device = choose_device(spec.device, memory, source)
    working_device = device if source is None else source
    if working_device is None:
        array = write(views.packed, spec.core_format(views), shape if out is None else memory, None)
        return _wrap(array, spec) if out is None else out
    if device is not None and out is None:
        if spec.insists_on_numpy:
            raise ValueError("NumPy cannot hold a result on a GPU: give device='cpu', or another output")
        if spec.output == "torch":
            out = torch_empty(device, shape, spec.dtype)
            memory = writable_memory(out, shape, spec.dtype)
    is_in_place = out is not None and device == working_device
    array = memory if is_in_place else GpuArray.empty(working_device, shape, storage_dtype(spec.dtype))
    with gpu.using(working_device, [array, *sources]) as stream:
        write(views.packed, spec.core_format(views), (array.address, spec.byte_count(shape)), (array.memory, stream))
    if out is None:
        return _wrap(gpu.moved(array, device), spec)
    if device is None:
        memory[...] = array.download()
    elif not is_in_place:
        memory.assign(array.download())
    return out


def stacked(spec: OutputSpec, views: Views, frames: Sequence[Any]) -> Pixels:
    """Copies frames that are converted already, and are all in the same memory, into one clip."""
    shape, axis = spec.shape((len(frames),), views.size), int(spec.layout == "CNHW")

    def write(_views: bytes, _format: object, target: Any, queue: "_core.Queue | None") -> Any:
        if queue is None:
            return np.stack(frames, axis, out=gpu.empty_on_cpu(shape, spec.dtype))
        parts = [frame[channel] for channel in range(spec.channels) for frame in frames] if axis else frames
        address, size = target[0], target[1] // len(parts)
        for place, part in enumerate(parts):
            _core.gpu_copy(queue, _core.COPY_WITHIN_GPU, address + place * size, part.address, size)
        return None

    return produce(spec, views, shape, None, write, [frame for frame in frames if isinstance(frame, GpuArray)])
