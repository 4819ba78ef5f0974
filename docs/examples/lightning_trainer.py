"""Fine-tunes VideoMAE with Lightning and a ClipLoader. Run again, it resumes at the batch after its last checkpoint.

    python lightning_trainer.py FOLDER MODEL STEPS

FOLDER has a subfolder of videos for each class. MODEL is a name or a folder, such as MCG-NJU/videomae-base.
"""

import sys
from pathlib import Path

import datasets
import lightning
import torch
from transformers import AutoModelForVideoClassification

import vidtensor as vt
from vidtensor.torch import ClipDataset, ClipLoader

folder, name, steps = sys.argv[1:]
lightning.seed_everything(0)
rows = datasets.load_dataset("videofolder", data_dir=folder, split="train")
rows = rows.cast_column("video", datasets.Video(decode=False))
model = AutoModelForVideoClassification.from_pretrained(
    name, num_labels=rows.features["label"].num_classes, ignore_mismatched_sizes=True
)


class Classifier(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.model = model.train()

    def training_step(self, batch: dict) -> torch.Tensor:
        loss = self.model(batch["video"], labels=batch["label"]).loss
        print(f"step {self.global_step}: rows {batch['index'].tolist()}, loss {loss:.5f}")
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), 1e-4)


dataset = ClipDataset(
    rows["video"],
    rows["label"],
    num_frames_per_clip=model.config.num_frames,
    num_indices_between_frames=4,
    transforms=[
        vt.RandomResizedCrop(model.config.image_size),
        vt.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    ],
    dtype="float32",
)
checkpoint = Path("checkpoints/latest.ckpt")
saving = lightning.pytorch.callbacks.ModelCheckpoint(
    checkpoint.parent, checkpoint.stem, every_n_train_steps=2, enable_version_counter=False
)
trainer = lightning.Trainer(max_steps=int(steps), callbacks=[saving], logger=False, enable_progress_bar=False)
trainer.fit(Classifier(), ClipLoader(dataset, 2, shuffle=True), ckpt_path=checkpoint if checkpoint.exists() else None)
