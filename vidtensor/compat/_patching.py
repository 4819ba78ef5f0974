"""What the adapters share: the check of the library that they patch, and the options that they open videos with."""

import inspect
import pkgutil
from collections.abc import Mapping
from importlib import metadata
from typing import Any

from packaging.version import Version  # each of those libraries depends on it

from vidtensor._reading import DecoderOptions, Opening

_MORE = "..."


def _parameters(name: str) -> list[str] | None:
    try:
        return list(inspect.signature(pkgutil.resolve_name(name)).parameters)
    except (AttributeError, ModuleNotFoundError):
        return None


def _matches(found: list[str], expected: list[str]) -> bool:
    if expected[-1] == _MORE:
        return found[: len(expected) - 1] == expected[:-1]
    return found == expected


def check_library(distribution: str, oldest: str, interface: Mapping[str, str]) -> None:
    """Refuses a library that is too old, or whose functions take other arguments than the adapter would give them.

    `interface` maps "module:function" to its parameters. A last one of "..." allows more.
    """
    version = metadata.version(distribution)
    if Version(version).release < Version(oldest).release:
        raise ImportError(f"vidtensor needs {distribution} {oldest} or later, and this is {version}: upgrade it")
    for name, expected in interface.items():
        if (found := _parameters(name)) is None or not _matches(found, expected.split(", ")):
            actual = "is missing" if found is None else f"takes ({', '.join(found)})"
            raise ImportError(
                f"vidtensor cannot adapt {distribution} {version}: {name} {actual}, where it expects ({expected}). "
                f"Upgrade vidtensor, or install an earlier {distribution}"
            )


class InstalledOptions:
    """The decoder options of an adapter's latest `install`, over the adapter's own."""

    def __init__(self, **defaults: Any) -> None:
        self._defaults = self.current = defaults

    def set(self, given: DecoderOptions) -> None:
        Opening.of_decoder_options(given)
        self.current = {**self._defaults, **given}
