"""An epoch of training clips through each loader and each cache, against torchcodec in a DataLoader.

The dataset is many copies of one video, so that a batch seldom holds one twice, and no cache fits in the CPU's own.
Every epoch has new clips. Workers are persistent, so starting them is not timed.

A faster loader gets a longer epoch, which lists the copies several times, and clips per second are compared. An epoch
of a fraction of a second, or of a few buffers, would mostly measure the first touch of its memory.
"""

import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from clips import Clips
from matplotlib import style
from matplotlib.figure import Figure
from scaling import TRAIN
from timing import Call, interleave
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
CLIP_BYTES = 16 * 3 * SIZE[0] * SIZE[1] * 4
# Each buffer's size in clips, and each cache's format, has the number of times that its epoch lists the copies.
BUFFERS, FORMATS = {32: 1, 256: 4}, {"compact": 3, "jpeg": 3, "raw": 12}
Loader = DataLoader[object] | ClipLoader


@dataclass
class Epoch:
    name: str
    clips: int
    cost: str = ""
    is_charted: bool = True
    format: str = ""  # of the cache that it reads
    clips_per_second: float = 0


class TorchcodecClips(Dataset[torch.Tensor]):
    """It resizes in uint8 before it normalises, which is torchvision's fastest order."""

    def __init__(self, videos: list[Path]) -> None:
        self._videos = videos
        self._transform = v2.Compose(
            [v2.Resize(SIZE), v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD, inplace=True)]
        )

    def __len__(self) -> int:
        return len(self._videos)

    def __getitem__(self, index: int) -> torch.Tensor:
        decoder = TorchcodecDecoder(self._videos[index], num_ffmpeg_threads=1, seek_mode="approximate")
        return self._transform(clips_at_random_indices(decoder, **CLIP).data[0])


def _dataset(videos: list[Path], cache: FrameCache | None = None) -> ClipDataset:
    return ClipDataset(videos, clips_per_video=CLIPS_PER_VIDEO, cache=cache, **CLIP, **TRAIN)


def _ours(videos: list[Path], cache: FrameCache | None = None, **buffer: int) -> ClipLoader:
    return ClipLoader(_dataset(videos, cache), BATCH_SIZE, threads=CORES, shuffle=True, **buffer)


def _stock(dataset: Dataset[object]) -> Loader:
    return DataLoader(dataset, BATCH_SIZE, shuffle=True, num_workers=CORES, persistent_workers=True)


def _run(loader: Loader) -> None:
    shapes = [(batch["video"] if isinstance(batch, dict) else batch).shape for batch in loader]
    assert shapes == [(BATCH_SIZE, 16, 3, *SIZE)] * len(loader)


def _fill(videos: list[Path], root: Path, format: str) -> None:
    shutil.rmtree(root, ignore_errors=True)
    _run(_ours(videos, FrameCache.lazy(root, size=SIZE, format=format)))


def _cost_of(cache: FrameCache, videos: list[Path]) -> str:
    """The error is taken over every frame of one video."""
    disk = sum(entry.stat().st_size for entry in cache.root.iterdir()) / sum(video.stat().st_size for video in videos)
    whole = {"num_frames_per_clip": len(vt.VideoDecoder(videos[0])), "transforms": [vt.Resize(SIZE)]}
    cached, exact = (ClipDataset(videos[:1], cache=choice, **whole)[0]["video"].float() for choice in (cache, None))
    return f"{disk:.1f}x the disk, {(cached - exact).abs().mean():.1f} levels of error"


def _epochs(videos: list[Path], folder: Path) -> Iterator[tuple[Epoch, Call]]:
    def over(
        loader: Loader, name: str, cost: str = "", is_charted: bool = True, format: str = ""
    ) -> tuple[Epoch, Call]:
        return Epoch(name, len(loader) * BATCH_SIZE, cost, is_charted, format), partial(_run, loader)

    yield over(_stock(TorchcodecClips(2 * videos)), "torchcodec in a DataLoader")
    yield over(_stock(_dataset(videos)), "ClipDataset in a DataLoader", is_charted=False)
    yield over(_ours(videos), "ClipLoader")
    for count, listings in BUFFERS.items():
        size = count * CLIP_BYTES
        loader = _ours(listings * videos, shuffle_buffer=count, shuffle_buffer_bytes=size)
        yield over(loader, f"shuffle buffer of {count}", f"{size / 1e9:.1f} GB of memory", count == max(BUFFERS))
    for format, listings in FORMATS.items():
        _fill(videos, folder / format, format)
        cache = FrameCache(folder / format)
        yield over(_ours(listings * videos, cache), f"{format} cache", _cost_of(cache, videos), format=format)
        if format != "jpeg":
            yield over(
                _ours(listings * videos, FrameCache.lazy(cache.root)),
                f"{format} cache, lazy",
                is_charted=False,
                format=format,
            )
    first = Epoch("compact cache, lazy, first epoch", COPIES * CLIPS_PER_VIDEO, is_charted=False)
    yield first, partial(_fill, videos, folder / "new", "compact")


def measure(clips: Clips, rounds: int) -> list[Epoch]:
    with tempfile.TemporaryDirectory() as folder:
        videos = [Path(shutil.copy(clips["cups_256.mp4"], f"{folder}/{number}.mp4")) for number in range(COPIES)]
        epochs, calls = zip(*_epochs(videos, Path(folder)), strict=True)

        def warm(position: int) -> None:
            """The system may drop idle files from the page cache between a loader's turns."""
            for path in Path(folder, epochs[position].format).glob("*.m*"):
                path.read_bytes()

        for epoch, milliseconds in zip(epochs, interleave(calls, rounds, warm), strict=True):
            epoch.clips_per_second = 1000 * epoch.clips / milliseconds
    return list(epochs)


def table(epochs: list[Epoch]) -> list[list[str]]:
    rows = [["loader", "clips in an epoch", "clips a second", "speed-up", "cost"]]
    for epoch in epochs:
        gain = epoch.clips_per_second / epochs[0].clips_per_second
        rows.append([epoch.name, f"{epoch.clips:,}", f"{epoch.clips_per_second:,.1f}", f"{gain:.3g}", epoch.cost])
    return rows


def draw_chart(epochs: list[Epoch], path: Path) -> None:
    charted = [epoch for epoch in epochs if epoch.is_charted]
    gains = [epoch.clips_per_second / epochs[0].clips_per_second for epoch in charted]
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
