"""The output options on their way to C: keywords become an `OutputSpec`, and that directs one write."""

from vidtensor._output.options import CallOptions, DatasetOptions, FormatOptions, OutputOptions, WriteOptions
from vidtensor._output.result import choose_device, produce, stacked, torch_empty, wrap_samples, writable_memory
from vidtensor._output.spec import DEFAULT_SPEC, OutputSpec, Views
