"""The output options as users give them, typed for editors and mypy."""

from collections.abc import Callable, Sequence
from typing import Literal, TypeAlias, TypedDict

from vidtensor._base import Color, Device, Dtype, Hwaccel, Layout, Pixels, Seed
from vidtensor.audio import Audio
from vidtensor.transforms import Transform

AnyTransform: TypeAlias = Transform | Callable[..., object]  # torchvision's are callable


class FormatOptions(TypedDict, total=False):
    transforms: AnyTransform | Sequence[AnyTransform | Sequence[AnyTransform]] | None
    dtype: Dtype
    layout: Layout
    color: Color
    tone_map: bool | None
    output: Literal["numpy", "torch", "dlpack"] | None
    device: Device | None
    audio: Audio | None


class OutputOptions(FormatOptions, total=False):
    """The keywords that say what a result is to be. Use `Unpack[OutputOptions]` to pass them to a decoder.

    A decoder takes them as its defaults, and each call may override them. A call also takes `out`: a writable,
    C-contiguous array or tensor of the result's shape and dtype, which is filled and returned as the data. If the call
    raises while decoding, `out` may have been partly written.

    Attributes:
        transforms: A list of vidtensor's transforms or their torchvision namesakes. They fold into one pass.
        dtype: "uint8" (the default), "uint16", "float32", "float16", "bfloat16", or the NumPy or torch dtype.
            Integers span their whole range, and floats 0 to 1.
        layout: "NCHW" (the default), "NHWC", or "CNHW" for 3D convolutions. A result is always C-contiguous.
        color: "rgb" (the default), "bgr", or "gray" for one channel of luma.
        tone_map: Whether HLG and PQ are mapped to SDR. By default they are, except in uint16.
        seed: An int or a NumPy `Generator` for random clips and transforms, or None for NumPy's global state. A
            decoder's seed starts a stream that advances from call to call. An int given to a call fixes that call.
        output: "numpy", "torch" or "dlpack" (a `Tensor`). None of them makes a copy. The default is "numpy", or
            "dlpack" for bfloat16 and on a GPU.
        device: "cpu", "cuda", "cuda:N" or a `torch.device`.
        audio: An `Audio`, which adds the sound of each clip to a `FrameBatch`, a sample or an item. It is on the CPU.
    """

    seed: Seed


class WriteOptions(OutputOptions, total=False):
    out: Pixels


class CallOptions(WriteOptions, total=False):
    hwaccel: Hwaccel


class DatasetOptions(FormatOptions, total=False):
    hwaccel: Hwaccel
