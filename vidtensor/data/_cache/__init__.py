"""The frame cache on disk."""

from vidtensor.data._cache.entry import Entry, Format
from vidtensor.data._cache.folder import FORMATS, CacheFolder, is_entry, prepare
from vidtensor.data._cache.lazy import LazyFolder
from vidtensor.data._cache.raw_reader import RawReader
from vidtensor.data._cache.resolution import sample_spec, size_to_build
