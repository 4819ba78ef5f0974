"""Real Lightning and the real Hugging Face Trainer: new clips in every epoch, and after resuming."""

import json
from pathlib import Path

import pytest
from videos import BASE, run_python

pytestmark = [pytest.mark.slow, pytest.mark.plain_build]

COMMON = """
import json, torch
from torch.utils.data import DataLoader, Subset
from vidtensor.data import ReadPlan
from vidtensor.torch import ClipDataset, ClipLoader, PlannedStream

video, kind, epochs, checkpoint = sys.argv[1], sys.argv[2], int(sys.argv[3]), sys.argv[4] or None
torch.manual_seed(0)
augment, seen = {"transforms": [vt.RandomResizedCrop(4)], "dtype": "float32"}, []
dataset = ClipDataset([video] * 8, num_frames_per_clip=2, **augment)
note = lambda frames, geometry: seen.extend(torch.cat([frames, geometry.flatten(1)], 1).tolist())
"""

LIGHTNING = """
import lightning

class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)
    def training_step(self, batch):
        note(batch["frame_indices"], batch["geometry"])
        return self.layer(batch["video"]).mean()
    def configure_optimizers(self):
        assert kind != "scheduled" or self.trainer.estimated_stepping_batches > 0
        return torch.optim.SGD(self.parameters(), 0.1)

plan = ReadPlan([video], [0] * 8, range(0, 56, 7))
loader = {
    "plain": lambda: DataLoader(dataset, 2, shuffle=True),
    "subset": lambda: DataLoader(Subset(dataset, range(8)), 2, shuffle=True, num_workers=2),
    "scheduled": lambda: DataLoader(dataset, 2, num_workers=2, persistent_workers=True),
    "stream": lambda: DataLoader(PlannedStream(plan, **augment), 2, num_workers=2),
    "ClipLoader": lambda: ClipLoader(dataset, 2, shuffle=True),
}[kind]()
if kind in ("plain", "ClipLoader"):
    dataset.set_epoch(0)
    next(iter(loader))
saving = lightning.pytorch.callbacks.ModelCheckpoint(".", "checkpoint", enable_version_counter=False)
trainer = lightning.Trainer(max_epochs=epochs, accelerator="cpu", logger=False, enable_progress_bar=False,
                            callbacks=[saving])
trainer.fit(Model(), loader, ckpt_path=checkpoint and "checkpoint.ckpt")
"""

TRANSFORMERS = """
import transformers

class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)
    def forward(self, video, frame_indices, geometry):
        note(frame_indices, geometry)
        return {"loss": self.layer(video).mean()}

arguments = transformers.TrainingArguments(
    "run", per_device_train_batch_size=2, num_train_epochs=epochs, use_cpu=True,
    save_strategy="epoch", report_to=[], dataloader_num_workers=2 * (kind == "workers"),
)
data = dataset if kind == "plain" else Subset(dataset, range(8))
transformers.Trainer(Model(), arguments, train_dataset=data).train(resume_from_checkpoint=bool(checkpoint))
"""


@pytest.mark.parametrize(
    ("program", "kind"),
    [
        *(
            pytest.param(LIGHTNING, kind, id=f"lightning-{kind}")
            for kind in ("plain", "subset", "scheduled", "stream", "ClipLoader")
        ),
        *(pytest.param(TRANSFORMERS, kind, id=f"trainer-{kind}") for kind in ("plain", "subset", "workers")),
    ],
)
def test_no_clip_comes_twice(program, kind, monkeypatch):
    def run(epochs, checkpoint=""):
        run_python(f"{COMMON}{program}json.dump(seen, open('seen.json', 'w'))", BASE, kind, epochs, checkpoint)
        return [tuple(row) for row in json.loads(Path("seen.json").read_text())]

    first, resumed = run(3), run(4, "resume") + run(5, "resume")
    assert (len(first), len(resumed), len({*first, *resumed})) == (24, 16, 40)
    Path("again").mkdir()
    monkeypatch.chdir("again")
    assert run(3) == first


def test_lightning_resumes_a_stream_without_a_length():
    code = """
        import lightning, torch
        from vidtensor.torch import ClipLoader, IterableClipDataset

        class Samples:
            def __iter__(self):
                return ({"video": sys.argv[1], "number": number} for number in range(4))

        class Model(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.weight = torch.nn.Parameter(torch.ones(()))
            def training_step(self, batch):
                seen.append((int(batch["number"]), batch["geometry"].tolist()))
                return self.weight * 2
            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), 0.1)

        def run(checkpoint, *callbacks):
            dataset = IterableClipDataset(Samples(), num_frames_per_clip=1, transforms=[vt.RandomCrop(4)], seed=0)
            trainer = lightning.Trainer(max_steps=8, accelerator="cpu", logger=False, enable_progress_bar=False,
                                        enable_checkpointing=bool(callbacks), callbacks=list(callbacks))
            trainer.fit(Model(), ClipLoader(dataset, 1), ckpt_path=checkpoint)

        seen = whole = []
        run(None, lightning.pytorch.callbacks.ModelCheckpoint(".", "{step}", every_n_train_steps=1, save_top_k=-1))
        for step in (1, 2, 3, 4, 5, 7):
            seen = []
            run(f"step={step}.ckpt")
            assert seen == whole[step:], (step, seen, whole)
    """
    run_python(code, BASE)
