"""What there is to ask about CUDA. Frames reach a GPU by the `device` option."""

from vidtensor import _core
from vidtensor._base import Device, checks
from vidtensor._memory import gpu

__all__ = ["device_name", "empty_cache", "is_available", "is_built"]


def is_built() -> bool:
    """Returns whether this build has the CUDA kernel. It loads no driver."""
    return _core.gpu_is_built()


def device_name(device: Device = "cuda") -> str:
    """Starts CUDA on a device, and returns the name of the card.

    Args:
        device: "cuda", "cuda:N" or a `torch.device`.

    Raises:
        RuntimeError: CUDA cannot be used there. The message says why.
        ValueError: `device` is not a CUDA device.
    """
    if (name := checks.device(device)) == "cpu":
        raise ValueError("device must be a CUDA device, not 'cpu'")
    return _core.gpu_open(gpu.number_of(name))


def is_available() -> bool:
    """Returns whether `device="cuda"` works. It starts CUDA, which a process that is forked later cannot use."""
    try:
        device_name()
    except RuntimeError:
        return False
    return True


def empty_cache() -> None:
    """Gives the driver back the memory and the NVDEC decoders that wait to be reused."""
    _core.gpu_empty_pools()
