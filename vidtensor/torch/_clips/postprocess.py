"""Running a user's function on an item, so that what it draws from torch depends on the item alone."""

from collections.abc import Callable
from typing import Any, TypeAlias

import torch
from torch.overrides import TorchFunctionMode

Postprocess: TypeAlias = Callable[[dict[str, Any]], Any]

_SHARED_NAMES = ("bernoulli", "multinomial")
_FUNCTIONS = ("rand", "randn", "randint", "randperm", "normal", "poisson", *_SHARED_NAMES)
_METHODS = ("uniform_", "normal_", "random_", "bernoulli_", "exponential_", *_SHARED_NAMES)
_RANDOM = {*(getattr(torch, name) for name in _FUNCTIONS), *(getattr(torch.Tensor, name) for name in _METHODS)}
_FILLS = {torch.rand_like: torch.Tensor.uniform_, torch.randn_like: torch.Tensor.normal_}


class OwnGenerator(TorchFunctionMode):
    """Within it, this thread draws from a generator of its own. Seeding the global one would affect every thread."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._seed, self._generators = seed, dict[torch.device, torch.Generator]()

    def _generator(self, arguments: Any, keywords: dict[str, Any]) -> torch.Generator:
        tensor = next((it for it in (*arguments, *keywords.values()) if isinstance(it, torch.Tensor)), None)
        device = torch.device(
            keywords.get("device") or (torch.get_default_device() if tensor is None else tensor.device)
        )
        if device not in self._generators:
            self._generators[device] = torch.Generator(device).manual_seed(self._seed)
        return self._generators[device]

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        keywords = kwargs or {}
        if func in _RANDOM and keywords.get("generator") is None:
            keywords = {**keywords, "generator": self._generator(args, keywords)}
        elif func in _FILLS and not keywords.keys() & {
            "generator",
            "requires_grad",
        }:  # older versions take no generator
            empty = torch.empty_like(*args, **keywords)
            return _FILLS[func](empty, generator=self._generator([empty], {}))
        return func(*args, **keywords)
