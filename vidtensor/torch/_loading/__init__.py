"""How a ClipLoader orders and reads each kind of dataset."""

from vidtensor.torch._loading.buffered_feed import BufferedFeed
from vidtensor.torch._loading.clip_feed import ClipFeed
from vidtensor.torch._loading.feed import Feed, Pending, Position, Ready, Settings, Workers
from vidtensor.torch._loading.iterable_feed import IterableFeed
from vidtensor.torch._loading.recycling import recycling
from vidtensor.torch._loading.samplers import watch_epoch
from vidtensor.torch._loading.side_stream import SideStream
from vidtensor.torch._loading.stream_feed import StreamFeed
