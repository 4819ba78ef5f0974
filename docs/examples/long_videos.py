"""Many annotated spans in each long video, as in Ego4D and ActivityNet. Rare classes are drawn as often as common ones.

    python long_videos.py ANNOTATIONS.csv

The file has the columns path, label, start and end, with a row for each span.
"""

import sys

import pandas as pd
from torch.utils.data import WeightedRandomSampler

import vidtensor as vt
from vidtensor.torch import ClipDataset, ClipLoader

spans = pd.read_csv(sys.argv[1])
dataset = ClipDataset(
    spans.path,
    spans.label.astype("category").cat.codes,
    start_seconds=spans.start,
    end_seconds=spans.end,
    num_frames_per_clip=16,
    seconds_between_frames=1 / 8,
    on_bad_video="skip",  # Public annotations have a few spans that are reversed, or outside their videos.
    transforms=[vt.RandomResizedCrop(224), vt.Normalize(0.45, 0.225)],
    dtype="float32",
)
weights = 1 / spans.groupby("label").label.transform("size")
loader = ClipLoader(dataset, batch_size=8, sampler=WeightedRandomSampler(weights.tolist(), len(dataset)))

for batch in loader:
    features = batch["video"].mean((3, 4))  # Put your own model here, which gives [clips, frames, features].
    is_real = ~batch["is_padding"].unsqueeze(2)  # A span may be shorter than a clip.
    pooled = (features * is_real).sum(1) / is_real.sum(1)
    print("pooled", list(pooled.shape), "from", is_real.sum((1, 2)).tolist(), "frames of", batch["label"].tolist())
for message in loader.bad_videos.values():
    print("skipped", message)
