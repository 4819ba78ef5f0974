"""Items whose clips are decoded side by side, so that collating them copies no pixels."""

import math
import threading
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data._utils.collate import collate, default_collate_fn_map

from vidtensor import _core, _gpu
from vidtensor._options import Options
from vidtensor._result import torch_empty
from vidtensor.tensor import DTYPES, Tensor

Allocator = Callable[[tuple[int, ...], str], torch.Tensor]


def allocate_pooled(shape: tuple[int, ...], dtype: str) -> torch.Tensor:
    return torch.utils.dlpack.from_dlpack(Tensor._over(_core.empty(shape, DTYPES.index(dtype)), dtype))


def allocate_pinned(shape: tuple[int, ...], dtype: str) -> torch.Tensor:
    return torch.empty(shape, dtype=getattr(torch, dtype), device="cpu", pin_memory=True)


def allocate_shared(shape: tuple[int, ...], dtype: str) -> torch.Tensor:
    """As `default_collate` does in a worker. The public `share_memory_` would copy."""
    tensor = torch.empty(0, dtype=getattr(torch, dtype), device="cpu")
    storage = torch.UntypedStorage._new_shared(math.prod(shape) * tensor.element_size())  # type: ignore[no-untyped-call]
    return tensor.set_(storage).view(shape)


def allocator_for(options: Options, on_cpu: Allocator) -> Allocator:
    return partial(torch_empty, _gpu.number_of(str(options.device))) if options.is_for_gpu else on_cpu


class Batch:
    """One tensor for a batch's clips, of the shape of the first that asks. Threads may share it."""

    def __init__(self, size: int, allocate: Allocator) -> None:
        self._size, self._allocate, self._lock = size, allocate, threading.Lock()
        self.tensor: torch.Tensor | None = None
        self.slots: tuple[torch.Tensor, ...] = ()

    def slot(self, position: int, shape: tuple[int, ...], dtype: str) -> torch.Tensor:
        """A clip of another shape gets memory of its own, for a `collate_fn` that pads."""
        with self._lock:
            if self.tensor is None:
                self.tensor = self._allocate((self._size, *shape), dtype)
                self.slots = tuple(self.tensor[slot] for slot in range(self._size))
        slot = self.slots[position]
        return slot if slot.shape == shape else (self._allocate if slot.is_cuda else allocate_pooled)(shape, dtype)


class Item(dict[str, Any]):
    """A dict that knows its batch."""

    def __init__(self, fields: dict[str, Any], batch: Batch) -> None:
        super().__init__(fields)
        self.batch = batch

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def fields(
    video: torch.Tensor,
    labels: Any,
    index: int,
    frames: NDArray[np.int64],
    geometry: NDArray[np.float64],
    is_substitute: bool | None,
) -> dict[str, Any]:
    """`is_substitute` is None where bad videos raise, and so nothing can be one."""
    flag = {} if is_substitute is None else {"is_substitute": is_substitute}
    label = {} if labels is None else {"label": getattr(labels, "iloc", labels)[index]}
    tensors = {"frame_indices": torch.from_numpy(frames), "geometry": torch.from_numpy(geometry.copy())}
    return {"video": video, **label, "index": index, **tensors, **flag}


def check_labels(labels: Any, count: int, what: str) -> None:
    if labels is not None and not (hasattr(labels, "__len__") and hasattr(labels, "__getitem__")):
        raise TypeError(f"labels must be a list, array or tensor, not {type(labels).__name__}")
    if labels is not None and len(labels) != count:
        raise ValueError(f"there are {len(labels)} labels for {count} {what}")


def torch_options(given: Mapping[str, Any]) -> dict[str, Any]:
    if given.get("output") not in (None, "torch"):
        raise ValueError(f"items hold torch tensors, so output cannot be {given['output']!r}")
    return {**given, "output": "torch"}


def _collate_items(items: list[Any], *, collate_fn_map: Any = None) -> Any:
    batch = items[0].batch
    if len(items) != len(batch.slots) or any(
        item.get("video") is not slot for item, slot in zip(items, batch.slots, strict=True)
    ):
        return collate([dict(item) for item in items], collate_fn_map=collate_fn_map)
    rest = [{name: value for name, value in item.items() if name != "video"} for item in items]
    return {"video": batch.tensor, **collate(rest, collate_fn_map=collate_fn_map)}


# torch's documented way to teach `default_collate` a type.
default_collate_fn_map[Item] = _collate_items
