"""The loader of each training recipe, against the same recipe written with torchcodec and torchvision.

Both sides get two cores: a ClipLoader has two threads, and a DataLoader two persistent workers. torchcodec's side is
written to be fast. It seeks approximately, decodes all of an item's frames in one call, crops and resizes in uint8, and
keeps a long video's decoder open. An epoch is timed, and every clip of it is checked for its shape.
"""

import functools
import random
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import datasets
import numpy as np
import torch
import webdataset
from clips import Clips
from timing import Finding, interleave
from torch.utils.data import DataLoader, WeightedRandomSampler
from torchcodec.decoders import VideoDecoder
from torchvision.transforms import v2

import vidtensor as vt
from vidtensor.bench._job import MEAN, STD
from vidtensor.data import archive_members
from vidtensor.torch import ClipDataset, ClipLoader, IterableClipDataset

CORES, COPIES, BATCH_SIZE, SIDE, FRAMES, STEP = 2, 96, 4, 224, 16, 4
CLIP = {"num_frames_per_clip": FRAMES, "num_indices_between_frames": STEP}
JITTER, SPAN, SHORT_SPAN = (0.4, 0.4, 0.4, 0.1), (1, 9), (3, 7)
CROP, NORMALIZE = [vt.RandomResizedCrop(SIDE), vt.RandomHorizontalFlip()], vt.Normalize(MEAN, STD)
THEIR_CROP = [v2.RandomResizedCrop(SIDE), v2.RandomHorizontalFlip()]
THEIR_NORMALIZE = [v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD, inplace=True)]
Pair = tuple[str, Iterable[Any], Iterable[Any], str]  # the name, the slower loader, the faster one, and the target


class Items(torch.utils.data.Dataset[Any]):
    def __init__(self, rows: Sequence[Any], read: Callable[[Any], Any]) -> None:
        self._rows, self._read = rows, read

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> Any:
        return {"video": self._read(self._rows[index])}


def _stock(dataset: Any, batch_size: int | None = BATCH_SIZE, **order: Any) -> DataLoader[Any]:
    return DataLoader(dataset, batch_size, num_workers=CORES, persistent_workers=True, **order)


def _ours(dataset: Any, batch_size: int = BATCH_SIZE, **order: Any) -> ClipLoader:
    return ClipLoader(dataset, batch_size, threads=CORES, **order)


def _open(source: Any) -> VideoDecoder:
    return VideoDecoder(source, num_ffmpeg_threads=1, seek_mode="approximate")


def _frames_in(decoder: VideoDecoder, span: tuple[float, float] | None) -> tuple[int, int]:
    fps = decoder.metadata.average_fps
    return (0, len(decoder)) if span is None else (round(span[0] * fps), min(round(span[1] * fps), len(decoder)))


def _random_clip(source: Any, span: tuple[float, float] | None = None, frames: int = FRAMES, step: int = STEP) -> Any:
    first, stop = _frames_in(decoder := _open(source), span)
    start = random.randrange(first, stop - (frames - 1) * step)
    return decoder.get_frames_in_range(start, start + (frames - 1) * step + 1, step).data


def _segments(source: Any, span: tuple[float, float] | None = None) -> Any:
    edges = np.linspace(*_frames_in(decoder := _open(source), span), 9).astype(int)
    return decoder.get_frames_at([*map(random.randrange, edges[:-1], edges[1:])]).data


def _then(read: Callable[[Any], Any], *transforms: Any) -> Callable[[Any], Any]:
    transform = v2.Compose(transforms)
    return lambda row: transform(read(row))


def _classification(videos: list[Path]) -> Iterator[Pair]:
    after = v2.Compose([v2.RandAugment(), *THEIR_NORMALIZE])
    jittered, their_jittered = [*CROP, vt.ColorJitter(*JITTER)], [*THEIR_CROP, v2.ColorJitter(*JITTER)]
    span = {"start_seconds": SPAN[0], "end_seconds": SPAN[1]}
    ours = ClipDataset(
        videos, **span, **CLIP, transforms=jittered, postprocess=lambda item: {"video": after(item["video"])}
    )
    theirs = Items(videos, _then(partial(_random_clip, span=SPAN), *their_jittered, after))
    yield "Kinetics, with colour jitter and RandAugment", _stock(theirs, shuffle=True), _ours(ours, shuffle=True), "2"

    span = {"start_seconds": SHORT_SPAN[0], "end_seconds": SHORT_SPAN[1], "num_frames_per_clip": 8}
    ours = ClipDataset(videos, **span, sampling="segments", transforms=[*jittered, NORMALIZE], dtype="float32")
    theirs = Items(videos, _then(partial(_segments, span=SHORT_SPAN), *their_jittered, *THEIR_NORMALIZE))
    yield "Something-Something, in 8 segments", _stock(theirs, shuffle=True), _ours(ours, shuffle=True), "2"


def _evaluation(videos: list[Path]) -> Iterator[Pair]:
    resize, normalize = v2.Resize(SIDE), v2.Compose(THEIR_NORMALIZE)

    def three_crops(row: tuple[Path, list[int]]) -> Any:
        decoder, clips = _open(row[0]), row[1]
        starts = np.linspace(0, len(decoder) - 1 - (FRAMES - 1) * STEP, 5).astype(int)[clips]
        frames = resize(decoder.get_frames_at((starts[:, None] + STEP * np.arange(FRAMES)).ravel().tolist()).data)
        frames, spare = frames.unflatten(0, (len(clips), FRAMES)), frames.shape[-1] - SIDE
        return normalize(torch.stack([frames[..., left : left + SIDE] for left in (0, spare // 2, spare)], 1))

    transforms = [vt.Resize(SIDE), vt.ThreeCrop(SIDE), NORMALIZE]
    ours = _ours(
        ClipDataset(videos, **CLIP, sampling="regular", clips_per_video=5, transforms=transforms, dtype="float32"), 5
    )
    whole = Items([(video, list(range(5))) for video in videos], three_crops)
    yield "5 clips by 3 crops, against one item for each video", _stock(whole, None), ours, "4"
    by_clip = Items([(video, [clip]) for video in videos for clip in range(5)], lambda row: three_crops(row)[0])
    yield "5 clips by 3 crops, against one item for each clip", _stock(by_clip, 5), ours, "4"


def _trainers(videos: list[Path]) -> Iterator[Pair]:
    rows = datasets.Dataset.from_dict({"video": [{"bytes": video.read_bytes(), "path": None} for video in videos]})
    column = rows.cast_column("video", datasets.Video(decode=False))["video"]

    def read(row: dict[str, Any]) -> Any:
        return _random_clip(row["bytes"])

    centred = ClipDataset(column, **CLIP, transforms=[vt.Resize(SIDE), vt.CenterCrop(SIDE), NORMALIZE], dtype="float32")
    theirs = Items(column, _then(read, v2.Resize(SIDE), v2.CenterCrop(SIDE), *THEIR_NORMALIZE))
    loaders = (DataLoader(dataset, 8, shuffle=True) for dataset in (theirs, centred))
    yield "The Trainer's default DataLoader, which has no workers", *loaders, "2"
    ours = ClipDataset(column, **CLIP, transforms=[*CROP, NORMALIZE], dtype="float32")
    theirs = Items(column, _then(read, *THEIR_CROP, *THEIR_NORMALIZE))
    yield "Lightning, over Hugging Face's rows", _stock(theirs, shuffle=True), _ours(ours, shuffle=True), "2"


def _long_videos(path: Path) -> Iterator[Pair]:
    rng, held_open = np.random.default_rng(0), functools.cache(_open)
    starts = rng.uniform(0, vt.probe(path).duration_seconds - 10, 2000)
    ends, sampler = starts + rng.uniform(1, 8, len(starts)), WeightedRandomSampler(rng.random(len(starts)), COPIES)

    def read(span: tuple[float, float]) -> Any:
        times = random.uniform(span[0], max(span[1] - (FRAMES - 1) / 8, span[0])) + np.arange(FRAMES) / 8
        return held_open(path).get_frames_played_at(np.minimum(times, times[times < span[1]][-1]).tolist()).data

    spans = {
        "start_seconds": starts,
        "end_seconds": ends,
        "num_frames_per_clip": FRAMES,
        "seconds_between_frames": 1 / 8,
    }
    ours = ClipDataset([path] * len(starts), **spans, transforms=[*CROP, NORMALIZE], dtype="float32")
    theirs = Items(list(zip(starts, ends, strict=True)), _then(read, *THEIR_CROP, *THEIR_NORMALIZE))
    yield (
        "Ego4D: weighted spans of a 20-minute video",
        _stock(theirs, sampler=sampler),
        _ours(ours, sampler=sampler),
        "2",
    )


def _views(videos: list[Path]) -> Iterator[Pair]:
    def loader(*transforms: Any, views: int = 1) -> ClipLoader:
        return _ours(
            ClipDataset(videos, **CLIP, views=views, transforms=[*transforms, NORMALIZE], dtype="float32"), shuffle=True
        )

    augment = v2.Compose([*THEIR_CROP, v2.ColorJitter(*JITTER), v2.RandomGrayscale(0.2), *THEIR_NORMALIZE])
    theirs = Items(videos, _then(_random_clip, lambda clip: torch.stack([augment(clip), augment(clip)])))
    transforms = [*CROP, vt.ColorJitter(*JITTER), vt.RandomGrayscale(0.2)]
    yield "Self-supervised, with two views", _stock(theirs, shuffle=True), loader(*transforms, views=2), "2"
    yield "two views / one", loader(*transforms, views=2), loader(*transforms), "1.2"
    yield "three crops / one", *(loader(vt.Resize(SIDE), crop(SIDE)) for crop in (vt.ThreeCrop, vt.CenterCrop)), "1.2"


def _diffusion(videos: list[Path], wide: Path, folder: Path) -> Iterator[Pair]:
    """Their buckets are known beforehand, as from a table of sizes. Ours are found in a round that is not counted."""
    count, buckets = COPIES // 4, [(33, 224, 288), (33, 192, 336)]
    rows = [(video, buckets[0]) for video in videos[:count]]
    rows += [(shutil.copy(wide, folder / f"wide{number}.mp4"), buckets[1]) for number in range(count)]

    def read(row: tuple[Path, tuple[int, int, int]]) -> Any:
        frames, *size = row[1]
        clip = _random_clip(row[0], None, frames, 1)
        scale = max(size[0] / clip.shape[-2], size[1] / clip.shape[-1])
        clip = v2.functional.center_crop(v2.functional.resize(clip, [round(n * scale) for n in clip.shape[-2:]]), size)
        return clip.to(torch.bfloat16).div_(127.5).sub_(1).transpose(0, 1)

    batches = np.random.default_rng(0).permutation(np.arange(len(rows)).reshape(-1, 2)).tolist()
    options = {"transforms": [vt.Normalize(0.5, 0.5)], "dtype": "bfloat16", "layout": "CNHW"}
    ours = ClipDataset([video for video, _ in rows], buckets=buckets, **options)
    yield (
        "Diffusion: 33 frames of 256p and 720p",
        _stock(Items(rows, read), 1, batch_sampler=batches),
        _ours(ours, 2, shuffle=True),
        "2",
    )


def _web_scale(videos: list[Path], folder: Path) -> Iterator[Pair]:
    with webdataset.ShardWriter(f"{folder}/shard%d.tar", maxcount=len(videos) // 4, verbose=0) as writer:
        for video in videos:
            writer.write({"__key__": video.stem, "mp4": video.read_bytes()})
    shards, read = sorted(map(str, folder.glob("*.tar"))), _then(_segments, *THEIR_CROP, *THEIR_NORMALIZE)
    clip = {"num_frames_per_clip": 8, "sampling": "segments", "transforms": [*CROP, NORMALIZE], "dtype": "float32"}
    theirs = webdataset.WebDataset(shards, shardshuffle=4).map(lambda sample: {"video": read(sample["mp4"])})
    ours = IterableClipDataset(webdataset.WebDataset(shards, shardshuffle=4), video_key="mp4", **clip)
    yield "WebDataset as a stream, in 8 segments", _stock(theirs), _ours(ours), "2"

    def read_member(member: Any) -> Any:
        with open(member.source, "rb") as file:
            file.seek(member.offset)
            return read(file.read(member.size))

    members = [member for shard in shards for member in archive_members(shard)]
    loaders = _stock(Items(members, read_member), shuffle=True), _ours(ClipDataset(members, **clip), shuffle=True)
    yield "The same shards by random access", *loaders, "2"


def _epoch(loader: Iterable[Any], shapes: list[tuple[Any, ...]]) -> None:
    shapes[:] = sorted((*batch["video"].shape, str(batch["video"].dtype)) for batch in loader)


def measure(clips: Clips, rounds: int, only: str = "") -> Iterator[Finding]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        videos = [Path(shutil.copy(clips["cups_256.mp4"], folder / f"{number}.mp4")) for number in range(COPIES)]
        for pairs in (
            _classification(videos),
            _evaluation(videos),
            _trainers(videos),
            _long_videos(clips["20min.mp4"]),
            _views(videos),
            _diffusion(videos, clips["cups_720p.mp4"], folder),
            _web_scale(videos, folder),
        ):
            for what, slower, faster, target in (pair for pair in pairs if only in pair[0]):
                shapes: tuple[list[Any], list[Any]] = [], []
                times = interleave([partial(_epoch, slower, shapes[0]), partial(_epoch, faster, shapes[1])], rounds)
                is_of_views = " / " in what
                assert is_of_views or shapes[0] == shapes[1], what
                yield Finding(what, *times, "ms", f"at {'most' if is_of_views else 'least'} {target}")
