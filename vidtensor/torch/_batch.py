"""Items whose clips are decoded side by side, so that collating them copies no pixels."""

import math
import threading
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils.data._utils.collate import collate, default_collate_fn_map

from vidtensor._base import Labels
from vidtensor._memory import gpu
from vidtensor._output import DEFAULT_SPEC, OutputSpec, torch_empty
from vidtensor.data._videos import cell
from vidtensor.data.samples import Sample
from vidtensor.tensor import Tensor

Allocator = Callable[[tuple[int, ...], str], torch.Tensor]


def allocate_pooled(shape: tuple[int, ...], dtype: str) -> torch.Tensor:
    return torch.utils.dlpack.from_dlpack(Tensor(gpu.empty_on_cpu(shape, dtype), dtype))


def allocate_pinned(shape: tuple[int, ...], dtype: str) -> torch.Tensor:
    return torch.empty(shape, dtype=getattr(torch, dtype), device="cpu", pin_memory=True)


def allocate_shared(shape: tuple[int, ...], dtype: str) -> torch.Tensor:
    """Allocates as `default_collate` does in a worker. The public `share_memory_` would copy. It is zeroed."""
    tensor = torch.empty(0, dtype=getattr(torch, dtype), device="cpu")
    storage = torch.UntypedStorage._new_shared(math.prod(shape) * tensor.element_size())  # type: ignore[no-untyped-call]  # noqa: SLF001
    return tensor.set_(storage).view(shape)


def allocator_for(spec: OutputSpec, on_cpu: Allocator) -> Allocator:
    return partial(torch_empty, gpu.number_of(str(spec.device))) if spec.is_for_gpu else on_cpu


class Batch:
    """One tensor for a batch's clips, shaped for the first clip that asks for a slot. Threads may share it."""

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


_NO_BATCH = Batch(0, allocate_pooled)


class Item(dict[str, Any]):
    """A dict that knows its batch. A clip's also knows the draw id and the key of its random numbers."""

    def __init__(self, fields: dict[str, Any], batch: Batch, draw: tuple[int, int] = (0, 0)) -> None:
        super().__init__(fields)
        self.batch, self.draw = batch, draw

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def without_batch(item: dict[str, Any]) -> dict[str, Any]:
    """An item with sound must still be collated by us, who pad it."""
    return Item(item, _NO_BATCH) if "audio" in item else dict(item)


def plain(item: Any) -> Any:
    """Returns an item that does not keep its batch alive."""
    return without_batch(item) if isinstance(item, Item) else item


def arguments_of(variables: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a dataset's arguments by their names, from the variables of an `__init__` that has just begun."""
    given = {name: value for name, value in variables.items() if name not in ("self", "output_options")}
    return given | {"options": variables["output_options"]}


def row_fields(labels: Labels | None, index: int) -> dict[str, Any]:
    if labels is None:
        return {"index": index}
    label = cell(labels, index)  # The Hugging Face Trainer would collate NumPy's integers to floats.
    return {"label": int(label) if isinstance(label, np.signedinteger) else label, "index": index}


def fields(sample: Sample, of_row: dict[str, Any], on_bad_video: str) -> dict[str, Any]:
    item = {"video": sample.data, **of_row}
    item["frame_indices"], item["geometry"] = torch.from_numpy(sample.indices), torch.from_numpy(sample.geometry)
    if sample.audio is not None:
        item["audio"] = sample.audio
    if on_bad_video != "raise":
        item["is_substitute"] = sample.is_substitute
    return item


def check_labels(labels: Labels | None, count: int, what: str) -> None:
    if labels is not None and not (hasattr(labels, "__len__") and hasattr(labels, "__getitem__")):
        raise TypeError(f"labels must be a list, array or tensor, not {type(labels).__name__}")
    if labels is not None and len(labels) != count:
        raise ValueError(f"there are {len(labels)} labels for {count} {what}")


def torch_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a dataset's output options. Later changes to the caller's list of transforms do not reach them."""
    if given.get("output") not in (None, "torch"):
        raise ValueError(f"items hold torch tensors, so output cannot be {given['output']!r}")
    return {**given, **DEFAULT_SPEC.overridden({**given, "output": "torch"}).keywords}


def _pad_sounds(items: list[dict[str, Any]]) -> None:
    """Clips of as many frames last longer in a slower video."""
    sounds = [item.get("audio") for item in items]
    if all(isinstance(sound, torch.Tensor) and sound.ndim for sound in sounds):
        longest = max(item["audio"].shape[-1] for item in items)
        for item in items:
            item["audio"] = torch.nn.functional.pad(item["audio"], (0, longest - item["audio"].shape[-1]))


def _collate_items(items: list[Any], *, collate_fn_map: Any = None) -> Any:
    """The clips may be under any key, as `postprocess` can rename them."""
    batch, dicts = items[0].batch, [dict(item) for item in items]
    _pad_sounds(dicts)
    for name in dicts[0] if len(items) == len(batch.slots) else ():
        if all(item.get(name) is slot for item, slot in zip(dicts, batch.slots, strict=True)):
            rest = [{key: value for key, value in item.items() if key != name} for item in dicts]
            return {name: batch.tensor, **collate(rest, collate_fn_map=collate_fn_map)}
    return collate(dicts, collate_fn_map=collate_fn_map)


# torch's documented way to teach `default_collate` a type.
default_collate_fn_map[Item] = _collate_items
