"""Kinetics as in VideoMAE, or with --segments Something-Something as in TSN, and evaluation on 5 clips by 3 crops.

    python kinetics.py TRAIN.csv VALIDATION.csv [--segments]

Each file has the columns path, label, time_start and time_end. The times count from the start of the file at `path`.
"""

import sys

import pandas as pd
import torch
from torch import nn
from torchvision.transforms import v2

import vidtensor as vt
from vidtensor.torch import ClipDataset, ClipLoader

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
train, validation = pd.read_csv(sys.argv[1]), pd.read_csv(sys.argv[2])
classes, by_segments = pd.Index(train.label.unique()), "--segments" in sys.argv
after_decoding = v2.Compose([v2.RandAugment(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD, True)])


def clips_of(table: pd.DataFrame, **arguments: object) -> ClipDataset:
    spans = {"start_seconds": table.time_start, "end_seconds": table.time_end}
    spacing = (
        {"num_frames_per_clip": 8} if by_segments else {"num_frames_per_clip": 16, "num_indices_between_frames": 4}
    )
    return ClipDataset(table.path, table.label.map(classes.get_loc), **spans, **spacing, **arguments)


# Many labels of Something-Something tell left from right, so its clips are not flipped.
flip = vt.RandomHorizontalFlip(0 if by_segments else 0.5)
augmented = clips_of(
    train,
    sampling="segments" if by_segments else "random",
    transforms=[vt.RandomResizedCrop(224), flip, vt.ColorJitter(0.4, 0.4, 0.4, 0.1)],
    postprocess=lambda item: item | {"video": after_decoding(item["video"])},
)
fifteen_views = clips_of(
    validation,
    sampling="uniform" if by_segments else "regular",
    clips_per_video=5,
    transforms=[vt.Resize(224), vt.ThreeCrop(224), vt.Normalize(MEAN, STD)],
    dtype="float32",
)

# Put your own model here. It takes [clips, frames, 3, 224, 224].
model = nn.Sequential(nn.AdaptiveAvgPool3d((3, 1, 1)), nn.Flatten(), nn.LazyLinear(len(classes)))
optimizer = torch.optim.AdamW(model.parameters(), 1e-2)
for batch in ClipLoader(augmented, batch_size=8, shuffle=True):
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(batch["video"]), batch["label"]).backward()
    optimizer.step()
    print("trained on", list(batch["video"].shape))

right = 0
with torch.no_grad():
    for batch in ClipLoader(fifteen_views, batch_size=5):  # A batch is one video, which is decoded once.
        scores = model(batch["video"].flatten(0, 1)).softmax(1).mean(0)
        right += int(scores.argmax() == batch["label"][0])
print(f"{right} of {len(validation)} videos are right, each from", list(batch["video"].shape))
