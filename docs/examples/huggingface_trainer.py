"""Fine-tunes VideoMAE with the Hugging Face Trainer and its default arguments, on the rows of a Hugging Face dataset.

    python huggingface_trainer.py FOLDER MODEL

FOLDER has a subfolder of videos for each class. MODEL is a name or a folder, such as MCG-NJU/videomae-base.
"""

import sys

import datasets
from transformers import AutoModelForVideoClassification, AutoVideoProcessor, Trainer, TrainingArguments

import vidtensor as vt
from vidtensor.torch import ClipDataset

folder, name = sys.argv[1:]
rows = datasets.load_dataset("videofolder", data_dir=folder, split="train")
rows = rows.cast_column("video", datasets.Video(decode=False))
model = AutoModelForVideoClassification.from_pretrained(
    name, num_labels=rows.features["label"].num_classes, ignore_mismatched_sizes=True
)


def for_the_model(item: dict) -> dict:
    return {"pixel_values": item["video"], "labels": item["label"]}


dataset = ClipDataset(
    rows["video"],
    rows["label"],
    num_frames_per_clip=model.config.num_frames,
    num_indices_between_frames=4,
    postprocess=for_the_model,
    **vt.options_from_processor(AutoVideoProcessor.from_pretrained(name)),
)
trainer = Trainer(model, TrainingArguments(), train_dataset=dataset)
print("trained for", trainer.train().global_step, "steps")
trainer.save_model()
