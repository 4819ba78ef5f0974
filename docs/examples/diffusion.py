"""Buckets of lengths and aspects with captions, as in Open-Sora. Nothing is padded, and the ranks stay in step.

    python diffusion.py CAPTIONS.csv
    torchrun --nproc-per-node 2 diffusion.py CAPTIONS.csv

The file has the columns path and text.
"""

import os
import sys

import pandas as pd
from torch import distributed

import vidtensor as vt
from vidtensor.torch import ClipDataset, ClipLoader

if "RANK" in os.environ:
    distributed.init_process_group("gloo")  # On GPUs, use "nccl".
table = pd.read_csv(sys.argv[1])
buckets = [(frames, *size) for frames in (17, 33) for size in [(192, 336), (224, 288), (256, 256), (336, 192)]]
dataset = ClipDataset(
    table.path,
    table.text,
    buckets=buckets,
    on_bad_video="skip",  # It leaves out the videos that are shorter than every bucket.
    transforms=[vt.Normalize(0.5, 0.5)],
    dtype="bfloat16",
    layout="CNHW",
)

for step, batch in enumerate(ClipLoader(dataset, batch_size=2, shuffle=True)):
    clips, captions = batch["video"], batch["label"]  # Give these to your autoencoder and your text encoder.
    print(f"step {step}: {list(clips.shape[1:])} {captions}\n", end="", flush=True)
if distributed.is_initialized():
    distributed.destroy_process_group()
