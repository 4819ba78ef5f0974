"""WebDataset's tar shards as a stream, the same shards by random access, and ten million rows that are read lazily.

    python web_scale.py SHARD.tar...

Each sample of a shard has an .mp4 and a .txt.
"""

import itertools
import sys

import webdataset

import vidtensor as vt
from vidtensor.data import archive_members
from vidtensor.torch import ClipDataset, ClipLoader, IterableClipDataset

shards = sys.argv[1:]
clip = {"num_frames_per_clip": 8, "sampling": "segments", "transforms": [vt.RandomResizedCrop(224)]}

# As a stream. WebDataset shuffles the encoded samples, and divides the shards among ranks.
samples = webdataset.WebDataset(shards, shardshuffle=100, nodesplitter=webdataset.split_by_node).shuffle(1000)
stream = IterableClipDataset(samples.decode(only=["txt"]), video_key="mp4", **clip)
for batch in ClipLoader(stream, batch_size=4):
    print("streamed", list(batch["video"].shape), batch["txt"])

# By random access. Each video is read where it lies in its shard.
members = [member for shard in shards for member in archive_members(shard)]
for batch in ClipLoader(ClipDataset(members, [member.name for member in members], **clip), 4, shuffle=True):
    print("in place", list(batch["video"].shape), batch["label"])


class Rows:
    """Put your own table here, such as a memory-mapped Arrow file of shards, offsets and sizes."""

    def __len__(self) -> int:
        return 10_000_000

    def __getitem__(self, row: int) -> vt.FileRange:
        return members[row % len(members)]


for batch in itertools.islice(ClipLoader(ClipDataset(Rows(), **clip), 4, shuffle=True), 2):
    print("lazy rows", list(batch["video"].shape), batch["index"].tolist())
