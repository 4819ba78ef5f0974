"""Many videos at once: read plans, the frame cache and stored indexes. It does not need torch."""

from vidtensor.data.archives import archive_members
from vidtensor.data.cache import FrameCache
from vidtensor.data.indexes import IndexStore
from vidtensor.data.iterator import SampleIterator
from vidtensor.data.plan import PlanSummary, ReadPlan
from vidtensor.data.samples import Sample

__all__ = ["FrameCache", "IndexStore", "PlanSummary", "ReadPlan", "Sample", "SampleIterator", "archive_members"]
