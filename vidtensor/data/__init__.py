"""Many videos at once: read plans, the frame cache and stored indexes. It needs NumPy only."""

from vidtensor.data.cache import FrameCache
from vidtensor.data.indexes import IndexStore
from vidtensor.data.plan import PlanSummary, ReadPlan
from vidtensor.data.samples import Sample, SampleIterator

__all__ = ["FrameCache", "IndexStore", "PlanSummary", "ReadPlan", "Sample", "SampleIterator"]
