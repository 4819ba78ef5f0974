"""An epoch of training clips through each loader and each cache, against torchcodec in a DataLoader.

The dataset is many copies of one video, so that a batch seldom holds one twice, and no cache fits in the CPU's own.
Every epoch has new clips. Workers are persistent, so starting them is not timed.
"""

import shutil
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from clips import Clips
from matplotlib import style
from matplotlib.figure import Figure
from scaling import TRAIN
from timing import interleave
from torch.utils.data import DataLoader, Dataset
from torchcodec.decoders import VideoDecoder as TorchcodecDecoder
from torchcodec.samplers import clips_at_random_indices
from torchvision.transforms import v2

import vidtensor as vt
from vidtensor.bench._job import MEAN, STD
from vidtensor.bench._results import CHART_STYLE, svg_of
from vidtensor.data import FrameCache
from vidtensor.torch import ClipDataset, ClipLoader

CLIP = {"num_frames_per_clip": 16, "num_indices_between_frames": 4}
SIZE, COPIES, CLIPS_PER_VIDEO, BATCH_SIZE, CORES = (224, 224), 128, 4, 8, 2
EPOCH_CLIPS = COPIES * CLIPS_PER_VIDEO
CLIP_BYTES = 16 * 3 * SIZE[0] * SIZE[1] * 4
BUFFERS = (32, 256)
FORMATS = ("compact", "jpeg", "raw")
Loader = Iterable[torch.Tensor | dict[str, torch.Tensor]]


@dataclass
class Epoch:
    name: str
    cost: str = ""
    is_charted: bool = True
    milliseconds: float = 0


class TorchcodecClips(Dataset[torch.Tensor]):
    """It resizes in uint8 before it normalises, which is torchvision's fastest order."""

    def __init__(self, videos: list[Path]) -> None:
        self._videos = videos
        self._transform = v2.Compose(
            [v2.Resize(SIZE), v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD, inplace=True)]
        )

    def __len__(self) -> int:
        return EPOCH_CLIPS

    def __getitem__(self, index: int) -> torch.Tensor:
        decoder = TorchcodecDecoder(self._videos[index % COPIES], num_ffmpeg_threads=1, seek_mode="approximate")
        return self._transform(clips_at_random_indices(decoder, **CLIP).data[0])


def _dataset(videos: list[Path], cache: FrameCache | None = None) -> ClipDataset:
    return ClipDataset(videos, clips_per_video=CLIPS_PER_VIDEO, cache=cache, **CLIP, **TRAIN)


def _ours(videos: list[Path], cache: FrameCache | None = None, **buffer: int) -> ClipLoader:
    return ClipLoader(_dataset(videos, cache), BATCH_SIZE, threads=CORES, shuffle=True, **buffer)


def _stock(dataset: Dataset[object]) -> Loader:
    return DataLoader(dataset, BATCH_SIZE, shuffle=True, num_workers=CORES, persistent_workers=True)


def _run(loader: Loader) -> None:
    shapes = [(batch["video"] if isinstance(batch, dict) else batch).shape for batch in loader]
    assert shapes == [(BATCH_SIZE, 16, 3, *SIZE)] * (EPOCH_CLIPS // BATCH_SIZE)


def _fill(videos: list[Path], root: Path, format: str) -> None:
    shutil.rmtree(root, ignore_errors=True)
    _run(_ours(videos, FrameCache.lazy(root, size=SIZE, format=format)))


def _cost_of(cache: FrameCache, videos: list[Path]) -> str:
    """The error is taken over every frame of one video."""
    disk = sum(entry.stat().st_size for entry in cache.root.iterdir()) / sum(video.stat().st_size for video in videos)
    whole = {"num_frames_per_clip": len(vt.VideoDecoder(videos[0])), "transforms": [vt.Resize(SIZE)]}
    cached, exact = (ClipDataset(videos[:1], cache=choice, **whole)[0]["video"].float() for choice in (cache, None))
    return f"{disk:.1f}x the disk, {(cached - exact).abs().mean():.1f} levels of error"


def measure(clips: Clips, rounds: int) -> list[Epoch]:
    with tempfile.TemporaryDirectory() as folder:
        videos = [Path(shutil.copy(clips["cups_256.mp4"], f"{folder}/{number}.mp4")) for number in range(COPIES)]
        loaders: list[tuple[Epoch, Loader]] = [
            (Epoch("torchcodec in a DataLoader"), _stock(TorchcodecClips(videos))),
            (Epoch("ClipDataset in a DataLoader", is_charted=False), _stock(_dataset(videos))),
            (Epoch("ClipLoader"), _ours(videos)),
        ]
        for count in BUFFERS:
            size = count * CLIP_BYTES
            epoch = Epoch(f"shuffle buffer of {count}", f"{size / 1e9:.1f} GB of memory", count == max(BUFFERS))
            loaders.append((epoch, _ours(videos, shuffle_buffer=count, shuffle_buffer_bytes=size)))
        for format in FORMATS:
            root = Path(folder, format)
            _fill(videos, root, format)
            loaders.append(
                (Epoch(f"{format} cache", _cost_of(FrameCache(root), videos)), _ours(videos, FrameCache(root)))
            )
            if format != "jpeg":
                loaders.append((Epoch(f"{format} cache, lazy", is_charted=False), _ours(videos, FrameCache.lazy(root))))
        calls = [(epoch, partial(_run, loader)) for epoch, loader in loaders]
        first = Epoch("compact cache, lazy, first epoch", is_charted=False)
        calls.append((first, partial(_fill, videos, Path(folder, "new"), "compact")))
        for (epoch, _), time in zip(calls, interleave([call for _, call in calls], rounds), strict=True):
            epoch.milliseconds = time
    return [epoch for epoch, _ in calls]


def table(epochs: list[Epoch]) -> list[list[str]]:
    rows = [[f"an epoch of {EPOCH_CLIPS} clips", "time", "clips a second", "speed-up", "cost"]]
    for epoch in epochs:
        rate, gain = 1000 * EPOCH_CLIPS / epoch.milliseconds, epochs[0].milliseconds / epoch.milliseconds
        rows.append([epoch.name, f"{epoch.milliseconds:,.0f} ms", f"{rate:,.0f}", f"{gain:.3g}", epoch.cost])
    return rows


def draw_chart(epochs: list[Epoch], path: Path) -> None:
    charted = [epoch for epoch in epochs if epoch.is_charted]
    gains = [epochs[0].milliseconds / epoch.milliseconds for epoch in charted]
    labels = [f"{gain:.1f}x" + f"  ({e.cost})" * bool(e.cost) for gain, e in zip(gains, charted, strict=True)]
    with style.context(CHART_STYLE):
        figure = Figure(figsize=(8, 2.6), layout="constrained")
        axes = figure.subplots()
        bars = axes.barh([epoch.name for epoch in charted], gains, color=["grey"] + ["C0"] * (len(charted) - 1))
        axes.bar_label(bars, labels, padding=3)
        axes.set_xlim(0, 1.75 * max(gains))  # The longest bar's label needs room.
        axes.invert_yaxis()
        axes.set_xlabel("Training clips a second, as a multiple of torchcodec's (longer is faster)")
        axes.spines[["top", "right"]].set_visible(False)
        path.write_text(svg_of(figure))
