"""The public surface as `help()`, an editor and mypy see it."""

import dataclasses
import importlib
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

MODULES = ["", ".samplers", ".cuda", ".data", ".torch", ".bench", ".compat.transformers", ".compat.qwen_vl_utils"]
MODULES += [f".compat.torchcodec{part}" for part in ("", ".decoders", ".encoders", ".samplers", ".transforms")]
MODULES += [".compat.decord", ".compat.decord.bridge"]
# They take no arguments from users: vidtensor makes them, and their docstrings list attributes.
NEVER_CONSTRUCTED = ("VideoStreamMetadata", "AudioStreamMetadata", "StreamMetadata", "CpuFallbackStatus", "Results")


def public_callables(module):
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.isroutine(value) or inspect.isclass(value):
            yield name, value
        if inspect.isclass(value):
            for member in [name for name in vars(value) if not name.startswith("_")]:
                found = getattr(value, member)
                if callable(found):
                    yield f"{name}.{member}", found


def faults_of(name, value):
    """What its docstring lacks: itself, an argument, or, where there are arguments to get wrong, the errors."""
    text = inspect.getdoc(value)
    if not text or text.startswith(f"{name}("):  # dataclasses and named tuples make one up from their signature
        return ["a docstring"]
    if name in NEVER_CONSTRUCTED or (inspect.isclass(value) and issubclass(value, BaseException | dict)):
        return []
    arguments = [it for it in inspect.signature(value).parameters if it != "self" and not it.startswith("_")]
    faults = [it for it in arguments if not re.search(rf"^    \**{it}:|`{it}`", text, re.MULTILINE)]
    is_plain_record = "Attributes:" in text and (dataclasses.is_dataclass(value) or issubclass(value, tuple))
    if arguments and "Raises:" not in text and not is_plain_record and not name.endswith(("fold_into", "output_size")):
        faults.append("its errors")
    return faults


@pytest.mark.plain_build
@pytest.mark.parametrize("suffix", [*MODULES, pytest.param(".ray", marks=pytest.mark.slow)])
def test_every_public_callable_documents_its_arguments_and_errors(suffix):
    found = dict(public_callables(importlib.import_module("vidtensor" + suffix)))
    assert found
    assert {name: faults for name, value in found.items() if (faults := faults_of(name, value))} == {}


PROGRAM = """
import io, mmap, pathlib
from typing import Unpack
import numpy as np
import vidtensor as vt
from vidtensor import samplers
from vidtensor.data import ReadPlan

def first(source: vt.Source, **options: Unpack[vt.OutputOptions]) -> vt.Frame:
    return vt.VideoDecoder(source, **options).get_frame_at(0, **options)

transforms: list[vt.Transform] = [vt.Resize(8, "bicubic"), vt.Normalize(0.5, [1, 2, 3])]
first("a.mp4"), first(b""), first(pathlib.Path()), first(io.BytesIO()), first(open("a.mp4", "rb"))
decoder = vt.VideoDecoder("a.mp4", transforms=transforms, dtype=np.float32, layout="CNHW", seed=np.random.default_rng())
decoder.get_frames_at(np.arange(3), out=np.empty(3), hwaccel="off", device="cuda:1")
vt.to_tensor([decoder[0]], **vt.options_from_processor({}))
first(mmap.mmap(0, 0)), decoder[np.int64(1)], decoder.get_frame_played_at(np.float32(1), seed=np.int64(1))
vt.Normalize(np.zeros(3), np.ones(3)), decoder.metadata.pixel_format.upper()
plan = ReadPlan(["a.mp4"], [0], [[1, 2]])

vt.VideoDecoder("a.mp4", layout="HWCN")  # wrong
vt.VideoDecoder(1.5)  # wrong
vt.VideoDecoder(open("a.mp4"))  # wrong
vt.VideoDecoder("a.mp4", out=np.empty(3))  # wrong
decoder.get_frame_at(0, dtype="float64")  # wrong
decoder.get_frame_at(0, colour="rgb")  # wrong
decoder.get_frame_at(0, transforms=[224])  # wrong
vt.to_tensor([], hwaccel="off")  # wrong
decoder.metadata.widht  # wrong
vt.Resize(8, "lanczos3")  # wrong
samplers.clips_at_random_indices(decoder, policy="pad")  # wrong
plan.iterate(order="shuffled")  # wrong
"""


@pytest.mark.plain_build
def test_mypy_accepts_right_calls_and_rejects_wrong_ones():
    Path("program.py").write_text(PROGRAM)
    Path("vidtensor").symlink_to(Path(importlib.import_module("vidtensor").__file__).parent)
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "--config-file=", "program.py"]
    report = subprocess.run(command, capture_output=True, text=True).stdout
    rejected = {int(number) for number in re.findall(r"^program.py:(\d+): error", report, re.MULTILINE)}
    assert rejected == {number for number, line in enumerate(PROGRAM.split("\n"), 1) if "# wrong" in line}, report
