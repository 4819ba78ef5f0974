"""Two views of the same frames from one decode, for self-supervised learning in the manner of V-JEPA and BYOL.

python self_supervised.py VIDEO...
"""

import sys

import torch
from torch import nn

import vidtensor as vt
from vidtensor.torch import ClipDataset, ClipLoader

augment = [
    vt.RandomResizedCrop(224, scale=(0.3, 1)),
    vt.RandomHorizontalFlip(),
    vt.ColorJitter(0.4, 0.4, 0.2, 0.1),
    vt.RandomGrayscale(0.2),
    vt.Normalize(0.45, 0.225),
]
clip = {"num_frames_per_clip": 16, "num_indices_between_frames": 4}
dataset = ClipDataset(sys.argv[1:], views=2, transforms=augment, dtype="float32", layout="CNHW", **clip)

# Put your own model here. The target is a moving average of the encoder.
encoder = nn.Sequential(nn.AvgPool3d((2, 16, 16)), nn.Conv3d(3, 8, 1), nn.Flatten())
target = torch.optim.swa_utils.AveragedModel(encoder, multi_avg_fn=torch.optim.swa_utils.get_ema_multi_avg_fn(0.99))
optimizer = torch.optim.AdamW(encoder.parameters())
for batch in ClipLoader(dataset, batch_size=4, shuffle=True):
    first, second = batch["video"].unbind(1)
    loss = nn.functional.l1_loss(encoder(first), target(second).detach())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    target.update_parameters(encoder)
    print("views", list(batch["video"].shape), f"differ by {loss:.3f}")
