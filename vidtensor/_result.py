"""Where a result goes: into new memory or `out`, on the CPU or a GPU, and what the caller gets."""

from collections.abc import Callable, Sequence
from typing import Any

from vidtensor import _core, _gpu
from vidtensor._gpu import GpuArray
from vidtensor._options import Options
from vidtensor.tensor import Tensor, _writable_view, storage_dtype


def import_torch() -> Any:
    try:
        import torch.utils.dlpack
    except ImportError as error:
        raise ImportError("output='torch' needs PyTorch: pip install torch") from error
    return torch


def torch_empty(device: int, shape: tuple[int, ...], dtype: str) -> Any:
    """From torch's own allocator, so that `record_stream` and its memory figures hold."""
    _core.gpu_open(device)  # its errors say more than torch's
    torch = import_torch()
    if not torch.cuda.is_available():
        raise RuntimeError("this PyTorch cannot use CUDA: install a build that can, or use output='dlpack'")
    return torch.empty(shape, dtype=getattr(torch, dtype), device=f"cuda:{device}")


def choose_device(wanted: str | None, out: Any, source: int | None) -> int | None:
    """A GPU's number, or None for the CPU. What is not asked for follows `out`, if there is one, or else the source."""
    if out is None:
        return source if wanted is None else None if wanted == "cpu" else _gpu.number_of(wanted)
    found = _gpu.name_of(_gpu.device_of(out))
    if wanted not in (None, found, found.partition(":")[0]):
        raise ValueError(f"out is on {found}, but device is {wanted!r}")
    return _gpu.device_of(out)


def _wrap(array: Any, options: Options) -> Any:
    if options.output == "numpy" and not isinstance(array, GpuArray):
        return array
    tensor = Tensor._over(array, options.dtype)
    return import_torch().utils.dlpack.from_dlpack(tensor) if options.output == "torch" else tensor


def _fill(array: GpuArray, write: Callable[[Any], Any], sources: Sequence[GpuArray]) -> GpuArray:
    with _gpu.using(array.device, [array, *sources]) as stream:
        write([(array.memory, stream), array.address, array.size * array.dtype.itemsize])
    return array


def produce(
    options: Options, shape: tuple[int, ...], out: Any, write: Callable[[Any], Any], sources: Sequence[GpuArray] = ()
) -> Any:
    """`write` calls the core with a target. If it reads `sources` on a GPU, that GPU does the work."""
    view = None if out is None else _writable_view(out, shape, options.dtype)
    source = sources[0].device if sources else None
    device = choose_device(options.device, view, source)
    if device is None and source is None:
        array = write(shape if view is None else view)
        return _wrap(array, options) if out is None else out
    if device is not None and out is None and options.given.get("output") == "numpy":
        raise ValueError("NumPy cannot hold a result on a GPU: give device='cpu', or another output")
    if device is not None and out is None and options.output == "torch":
        view = _writable_view(out := torch_empty(device, shape, options.dtype), shape, options.dtype)
    worker = device if source is None else source
    if view is not None and device == worker:
        _fill(view, write, sources)
        return out
    assert worker is not None
    array = _fill(GpuArray.empty(worker, shape, storage_dtype(options.dtype)), write, sources)
    if view is None:
        return _wrap(_gpu.moved(array, device), options)
    if isinstance(view, GpuArray):
        view.assign(array.download())
    else:
        view[...] = array.download()
    return out
