"""Where the bytes of a video come from: a path, memory, a file object or a URL."""

from vidtensor._sources.forward import forward_source
from vidtensor._sources.source import ResolvedSource, blocks_of, is_url, localised, name_of, name_of_range, resolve
from vidtensor._sources.url import UrlReader
