"""Chooses which library's arrays the readers return. As in decord, each thread has its own choice."""

import importlib
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from vidtensor.compat.decord.ndarray import NDArray

__all__ = ["reset_bridge", "set_bridge", "use_mxnet", "use_tensorflow", "use_torch", "use_tvm"]

_CONVERTERS: dict[str, Callable[[NDArray], Any]] = {
    "native": lambda array: array,
    "torch": lambda array: importlib.import_module("torch").from_dlpack(array),
    "mxnet": lambda array: importlib.import_module("mxnet").nd.from_dlpack(array.to_dlpack()),
    "tensorflow": lambda array: importlib.import_module("tensorflow").experimental.dlpack.from_dlpack(
        array.to_dlpack()
    ),
    "tvm": lambda array: importlib.import_module("tvm").nd.from_dlpack(array.to_dlpack()),
}


class _Choice(threading.local):
    name = "native"


_choice = _Choice()


def set_bridge(new_bridge: str) -> None:
    """Chooses the library for this thread.

    Args:
        new_bridge: "native", "torch", "mxnet", "tensorflow" or "tvm".

    Raises:
        AssertionError: It is another name.
    """
    if new_bridge not in _CONVERTERS:
        raise AssertionError(f"the bridge must be one of {', '.join(_CONVERTERS)}, not {new_bridge!r}")
    _choice.name = new_bridge


def reset_bridge() -> None:
    """Goes back to decord's own arrays."""
    set_bridge("native")


def bridge_out(native_arr: NDArray) -> Any:
    return _CONVERTERS[_choice.name](native_arr)


@contextmanager
def _using(name: str) -> Iterator[None]:
    before, _choice.name = _choice.name, name
    try:
        yield
    finally:
        _choice.name = before


def use_torch() -> AbstractContextManager[None]:
    """Chooses torch within a `with` block."""
    return _using("torch")


def use_mxnet() -> AbstractContextManager[None]:
    """Chooses MXNet within a `with` block."""
    return _using("mxnet")


def use_tensorflow() -> AbstractContextManager[None]:
    """Chooses TensorFlow within a `with` block."""
    return _using("tensorflow")


def use_tvm() -> AbstractContextManager[None]:
    """Chooses TVM within a `with` block."""
    return _using("tvm")
