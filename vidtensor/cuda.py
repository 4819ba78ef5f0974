"""What there is to ask about CUDA. Frames reach a GPU by the `device` option."""

from typing import Any

from vidtensor import _checks, _core, _gpu

__all__ = ["device_name", "empty_cache", "is_available", "is_built"]


def is_built() -> bool:
    """Whether this build has the kernel. It loads no driver."""
    return _core.gpu_is_built()


def device_name(device: Any = "cuda") -> str:
    """Starts CUDA on the device, or raises the RuntimeError that says why it cannot."""
    if (name := _checks.device(device)) == "cpu":
        raise ValueError("device must be a CUDA device, not 'cpu'")
    return _core.gpu_open(_gpu.number_of(name))


def is_available() -> bool:
    """Whether `device="cuda"` works. It starts CUDA, which a process that is forked later cannot use."""
    try:
        device_name()
    except RuntimeError:
        return False
    return True


def empty_cache() -> None:
    """Gives the driver back the memory and the NVDEC decoders that wait to be reused."""
    _core.gpu_empty_pools()
