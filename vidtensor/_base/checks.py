"""Checks of arguments, with errors that name them."""

import importlib
import math
import numbers
import operator
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Choice = TypeVar("Choice", bound=str)


def instance(name: str, value: object, kinds: Any, wanted: str) -> None:
    if not isinstance(value, kinds):
        raise TypeError(f"{name} must be {wanted}, not {type(value).__name__}")


def installed(module: str, needed_by: str, package: str) -> Any:
    """Imports an optional dependency."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(f"{needed_by} needs {module.partition('.')[0]}: pip install {package}") from error


def integer(name: str, value: Any, minimum: int | None = None) -> int:
    try:
        if isinstance(value, bool):
            raise TypeError
        result = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None
    if minimum is not None and result < minimum:
        bound = "strictly positive" if minimum == 1 else f"at least {minimum}"
        raise ValueError(f"{name} must be {bound}, not {result}")
    return result


def number(name: str, value: Any, *, finite: bool = True) -> float:
    if not isinstance(value, numbers.Real) and getattr(value, "ndim", None) != 0:
        raise TypeError(f"{name} must be a number, not {value!r}")
    result = float(value)
    if math.isnan(result) or (finite and math.isinf(result)):
        raise ValueError(f"{name} must be a finite number, not {result}")
    return result


def positive(name: str, value: object) -> float:
    result = number(name, value)
    if result <= 0:
        raise ValueError(f"{name} must be positive, not {result}")
    return result


def tolerance(value: object) -> float:
    result = number("tolerance_seconds", value, finite=False)
    if result < 0:
        raise ValueError(f"tolerance_seconds must not be negative, not {result}")
    return result


def choice(name: str, value: Choice, choices: Collection[str]) -> Choice:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"invalid {name} {value!r}: it must be one of {', '.join(map(repr, choices))}")
    return value


def items(value: Any) -> list[Any]:
    """Returns the elements of a sequence, array or tensor, or else a list of the one value."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(value) if isinstance(value, Sequence) and not isinstance(value, str) else [value]


def per_channel(name: str, value: object) -> tuple[float, ...]:
    values = tuple(number(name, item) for item in items(value))
    if len(values) not in (1, 3):
        raise ValueError(f"{name} must have one value or three, not {len(values)}")
    return values


def vector(name: str, values: Any, kinds: str, may_be_rows: bool = False) -> NDArray[Any]:
    """Returns a list, array or tensor as an array of one of NumPy's `kinds`. It is 1-D, or with `may_be_rows` 2-D."""
    try:
        array = np.asarray(values.tolist() if hasattr(values, "is_cuda") else values)
    except ValueError:
        raise ValueError(f"{name} has rows of different lengths: {values!r:.80}") from None
    if array.dtype == object and array.ndim and all(isinstance(value, int) for value in array.flat):
        raise IndexError(f"{name} holds a number that is far out of range")
    if array.ndim == 0 or (array.size and array.dtype.kind not in kinds):
        wanted = "numbers" if "f" in kinds else "integers"
        raise TypeError(f"{name} must be a list, array or tensor of {wanted}, not {values!r:.80}")
    if array.ndim > 1 + may_be_rows:
        raise ValueError(f"{name} must have one dimension{' or two' * may_be_rows}, not shape {array.shape}")
    return array


def version(what: str, state: object, latest: int = 1) -> int:
    """Returns the format version of a pickle or a saved state, and refuses one from a later release."""
    if not isinstance(state, Mapping) or "version" not in state:
        raise ValueError(f"{what} is not one that vidtensor saved: {state!r:.80}")
    if state["version"] not in range(1, latest + 1):
        raise ValueError(f"{what} was saved in format {state['version']}, by a later vidtensor; upgrade")
    return int(state["version"])


def same_state(state: Mapping[str, Any], identity: Mapping[str, Any]) -> None:
    for name, value in identity.items():
        if state.get(name) != value:
            raise ValueError(f"this state is of another order: its {name} is {state.get(name)!r}, not {value!r}")


def device(value: object) -> str:
    name = str(value)
    if name in ("cpu", "cpu:0"):
        return "cpu"
    if not re.fullmatch(r"cuda(:(0|[1-9][0-9]{0,8}))?", name):
        raise ValueError(f"invalid device {value!r}: it must be 'cpu', 'cuda' or 'cuda:N'")
    return name


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)
