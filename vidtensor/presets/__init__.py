"""Output options that do what a Hugging Face processor does. It does not import transformers."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from vidtensor._base.seeds import Draw
from vidtensor._output.options import FormatOptions
from vidtensor.presets._known_processors import DEFAULTS, DIVISOR_ROUNDING, IGNORED, PADDING_TO_THE_BATCH, PLAIN, QWEN
from vidtensor.transforms import CenterCrop, Normalize, Rescale, Resize, ResizeToArea, Transform
from vidtensor.transforms._view import View

_FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic", 4: "box", 5: "hamming"}
_CLASS_SUFFIX = r"(ImageProcessor|VideoProcessor|FeatureExtractor)(Fast|Pil)?$"
_TELLING_KEYS = ("size", "crop_size", "image_mean", "max_pixels", "rescale_factor")
_TYPE_KEYS = ("video_processor_type", "image_processor_type", "feature_extractor_type")


# ---- Where transformers rounds differently from torchvision. Pickles name these classes. ----


@dataclass(frozen=True)
class ProcessorResize(Resize):
    """An int with `max_size` bounds the two edges, and (height, width) is a box to fit into."""

    keeps_size: bool = False

    def output_size(self, height: int, width: int) -> Sequence[int]:
        if self.keeps_size:
            return height, width
        if isinstance(self.size, Sequence):
            scale = min(self.size[0] / height, self.size[1] / width)
            return int(height * scale), int(width * scale)
        short, long = sorted((height, width))
        exact: float = self.size or 0
        if self.max_size is not None and long / short * exact > self.max_size:
            exact = self.max_size * short / long
        if round(exact) != short:
            short, long = round(exact), int(exact * long / short)
        return (long, short) if width < height else (short, long)


@dataclass(frozen=True)
class ProcessorCenterCrop(CenterCrop):
    """An odd pixel to spare is always left at the bottom and the right."""

    def fold_into(self, view: View, draw: Draw) -> None:
        assert isinstance(self.size, Sequence)
        top, left = (int((side - wanted) / 2) for side, wanted in zip(view.size, self.size, strict=True))
        view.crop(top, left, self.size[0], self.size[1])


@dataclass(frozen=True)
class ProcessorVideoResize(ResizeToArea):
    """Qwen's budgets for a clip: Qwen2-VL's with `total_pixels`, and otherwise Qwen3-VL's, which share both bounds."""

    frames_per_patch: int = 2
    most_per_frame: int | None = None

    def fold_into(self, view: View, draw: Draw) -> None:
        count = max(view.frame_count, 1)
        if self.total_pixels is None:
            budget = self.max_pixels
            if self.most_per_frame is not None:
                budget = count * max(min(self.most_per_frame, budget // count), int(self.min_pixels * 1.05))
            count = math.ceil(count / self.frames_per_patch) * self.frames_per_patch
            most, least = budget / count, self.min_pixels / count
        else:
            share = self.total_pixels * self.frames_per_patch // count
            most, least = max(min(self.max_pixels, share), int(self.min_pixels * 1.05)), self.min_pixels
        ResizeToArea.fold_into(replace(self, max_pixels=most, min_pixels=least, total_pixels=None), view, draw)  # type: ignore[arg-type]


# ---- Reading a configuration ----


class _Config:
    """Each setting is taken once, so that what is left over can be refused."""

    def __init__(self, given: Any) -> None:
        settings = self._settings_of(given)
        names = [settings.pop(key, None) for key in _TYPE_KEYS]
        self.name: str = next(filter(None, names), "this configuration")
        self.family = re.sub(_CLASS_SUFFIX, "", self.name) if any(names) else None
        self.is_video = "VideoProcessor" in self.name
        stated = {key: value for key, value in settings.items() if value is not None}
        self.remaining = DEFAULTS.get(self.family, {}) | stated

    @staticmethod
    def _settings_of(given: Any) -> dict[str, Any]:
        for part in ("video_processor", "image_processor"):
            inner = given.get(part) if isinstance(given, Mapping) else getattr(given, part, None)
            if inner is not None:
                return _Config._settings_of(inner)
        if isinstance(given, Mapping):
            return dict(given)
        if not hasattr(given, "to_dict"):
            raise TypeError(f"expected a Hugging Face processor or its configuration dict, not {type(given).__name__}")
        # to_dict leaves out what was set to None, which must not fall back on a default.
        switches = {key: False for key in dir(given) if key.startswith("do_") and getattr(given, key) is None}
        return {key: value for key, value in given.to_dict().items() if value is not None} | switches

    def take(self, key: str, default: Any = None) -> Any:
        return self.remaining.pop(key, default)

    def need(self, key: str, plain_default: Any = None) -> Any:
        """A class has defaults of its own, which are not guessed."""
        value = self.take(key, plain_default if self.family is None else None)
        if value is None:
            raise self.refusal(f"it lacks {key!r}; pass the processor itself, which knows its defaults")
        return value

    def refusal(self, reason: str) -> ValueError:
        return ValueError(f"cannot reproduce {self.name}: {reason}")

    def refuse_the_rest(self) -> None:
        switched_on = [key for key, value in self.remaining.items() if value is not False]
        if unknown := [key for key in switched_on if key not in IGNORED and not key.startswith("_")]:
            raise self.refusal("it sets " + ", ".join(f"{key}={self.remaining[key]!r:.60}" for key in unknown))


def _sides(value: Any) -> Any:
    if isinstance(value, int | list | tuple) or value is None:
        return value
    return {key: side for key, side in dict(value).items() if side is not None}


def _interpolation(config: _Config) -> str:
    resample = config.need("resample", 2)
    resample = getattr(resample, "value", resample)
    name = _FILTERS.get(resample, resample) if resample != "nearest" else "nearest of torch's legacy kind"
    if name not in ("nearest", "nearest-exact", "bilinear", "bicubic"):
        raise config.refusal(f"its resample filter is {name}")
    return str(name)


def _qwen_resize(config: _Config, interpolation: Any) -> ResizeToArea:
    size = _sides(config.take("size", {}))
    least = config.take("min_pixels", size.get("min_pixels", size.get("shortest_edge")))
    most = config.take("max_pixels", size.get("max_pixels", size.get("longest_edge")))
    if least is None or most is None:
        raise config.refusal("it lacks 'min_pixels' or 'max_pixels'")
    multiple = config.need("patch_size", 14) * config.need("merge_size", 2)
    frames, is_capped = config.take("temporal_patch_size", 2), config.take("cap_pixels_per_frame")
    is_third = config.is_video and config.family == "Qwen3VL"
    cap = config.take("max_video_tokens", 768 if is_third else 128000) * multiple**2
    if is_third:
        return ProcessorVideoResize(most, least, multiple, None, interpolation, frames, cap if is_capped else None)
    if is_capped:
        return ProcessorVideoResize(most, least, multiple, int(cap * 0.9), interpolation, frames)
    return ResizeToArea(most, least, multiple, interpolation=interpolation)


def _resize(config: _Config, is_cropped: bool, interpolation: Any) -> Resize:
    multiple = config.take("size_divisibility", config.take("size_divisor")) or 1
    rounding = DIVISOR_ROUNDING.get(config.family)
    if multiple > 1 and rounding is None:
        raise config.refusal(f"it sets size_divisor={multiple}")
    rest: dict[str, Any] = {"interpolation": interpolation, "multiple_of": multiple, "rounding": rounding or "floor"}
    size, longest = _sides(config.take("size")), config.take("max_size")
    if size is None and multiple > 1:
        return ProcessorResize(1, keeps_size=True, **rest)
    if isinstance(size, int):
        is_square = config.need("default_to_square", not is_cropped and longest is None)
        longest = longest or config.take("_max_size_of_an_int")
        size = (size, size) if is_square else {"shortest_edge": size} | ({"longest_edge": longest} if longest else {})
    match sorted(size) if isinstance(size, dict) else size and "pair":
        case "pair":
            return Resize(size, **rest)
        case ["height", "width"]:
            return Resize((size["height"], size["width"]), **rest)
        case ["shortest_edge"]:
            return Resize(size["shortest_edge"], **rest)
        case ["longest_edge"]:
            return Resize(None, max_size=size["longest_edge"], **rest)
        case ["longest_edge", "shortest_edge"]:
            return ProcessorResize(min(size.values()), max_size=size["longest_edge"], **rest)
        case ["max_height", "max_width"]:
            return ProcessorResize((size["max_height"], size["max_width"]), **rest)
    raise config.refusal(f"it resizes to size={size!r}")


def _crop(config: _Config) -> CenterCrop:
    size = _sides(config.need("crop_size"))
    if isinstance(size, dict) and sorted(size) != ["height", "width"]:
        raise config.refusal(f"it crops to crop_size={size!r}")
    return ProcessorCenterCrop((size["height"], size["width"]) if isinstance(size, dict) else size)


def options_from_processor(processor_or_config: object) -> FormatOptions:
    """Returns the output options that give a Hugging Face processor's `pixel_values`, before it cuts any patches.

    Choosing the frames stays with the caller.

    Args:
        processor_or_config: An image or video processor, a processor that holds one (its video processor is
            preferred), or its configuration dict.

    Returns:
        A dict of `transforms` and `dtype`, to pass to a decoder, a call or a dataset as `**options`.

    Raises:
        TypeError: The argument is neither a processor nor a dict.
        ValueError: The processor does something that cannot be reproduced. The message names it.
    """
    config = _Config(processor_or_config)
    settings = config.remaining.keys()
    has_settings = any(key in _TELLING_KEYS or key.startswith(("do_", "size_divis")) for key in settings)
    if config.family is None and not has_settings:
        raise config.refusal("it has none of a processor's settings, such as 'size' or 'image_mean'")
    is_qwen = config.family in QWEN or (config.family is None and bool(settings & {"merge_size", "max_pixels"}))
    is_cropped = config.take("do_center_crop", "crop_size" in settings)
    transforms: list[Transform] = []
    if config.take("do_resize", is_qwen or bool(settings & {"size", "size_divisor", "size_divisibility"})):
        interpolation = "bicubic" if is_qwen and "resample" not in settings else _interpolation(config)
        resize = _qwen_resize(config, interpolation) if is_qwen else _resize(config, is_cropped, interpolation)
        transforms.append(resize)
    else:
        for key in ("size_divisor", "size_divisibility", "min_pixels", "max_pixels", "patch_size", "merge_size"):
            config.take(key)
    if is_cropped:
        transforms.append(_crop(config))
    factor = config.take("rescale_factor", 1 / 255) if config.take("do_rescale", True) else 1
    if not math.isclose(factor, 1 / 255):
        transforms.append(Rescale(factor))
    if config.need("do_normalize", "image_mean" in settings):
        transforms.append(Normalize(config.need("image_mean"), config.need("image_std")))
    if config.family in PADDING_TO_THE_BATCH:
        config.take("do_pad")  # the frames of a clip have one size
    config.refuse_the_rest()
    if config.family is not None and config.family not in PLAIN | QWEN:
        raise config.refusal(
            "its class may take steps that its settings do not show; if it does not, pass its dict without the type"
        )
    return {"transforms": transforms, "dtype": "float32"}
