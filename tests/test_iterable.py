"""An IterableClipDataset over plain iterables, real WebDataset shards and Hugging Face's datasets."""

import json
import pickle
import threading
import warnings
from pathlib import Path

import oracle
import pytest
import torch
from torch.utils.data import DataLoader
from videos import BASE, damaged, odd, open_files

import vidtensor as vt
from vidtensor.data import FrameCache
from vidtensor.torch import ClipDataset, ClipLoader, IterableClipDataset

VIDEOS = [BASE, odd("one_gop.mp4"), odd("midgop.ts")] * 3
CLIP = {"num_frames_per_clip": 2, "transforms": [vt.RandomResizedCrop((10, 12))], "seed": 0}


def samples(videos=VIDEOS):
    return [{"video": path.read_bytes(), "number": number} for number, path in enumerate(videos)]


class Stream:
    """It has no length."""

    def __iter__(self):
        return iter(samples())


def checked(batches, videos=VIDEOS, key="number"):
    """Returns each item's number and what was drawn for it."""
    found = []
    for batch in batches:
        for number, clip, frames, geometry in zip(
            *(batch[name] for name in (key, "video", "frame_indices", "geometry")), strict=True
        ):
            model = oracle.clip_model(videos[int(number)], frames, oracle.following(geometry, (10, 12)))
            assert oracle.levels_apart(clip.numpy(), model) <= 0.6
            found.append((int(number), frames.tolist(), geometry.tolist()))
    return found


@pytest.mark.forks
def test_every_loader_gives_the_same_clips_and_new_ones_in_each_pass():
    def passes(kind, **arguments):
        loader = kind(IterableClipDataset(Stream(), clips_per_video=2, **CLIP), 3, **arguments)
        return [sorted(checked(loader)) for _ in range(2)]

    first, second = expected = passes(DataLoader)
    assert [item[0] for item in first] == sorted(2 * list(range(9))) and len(
        {str(item) for item in first + second}
    ) == 36
    assert passes(ClipLoader, threads=3) == passes(DataLoader, num_workers=2) == expected
    assert open_files() == []


def test_keys_spans_and_views():
    sample = {"clip": {"bytes": None, "path": str(BASE)}, "from": "1.0", "caption": "a pattern"}
    arguments = {"num_frames_per_clip": 4, "start_seconds": "from", "end_seconds": 1.1, "views": 2}
    [item] = IterableClipDataset([sample], video_key="clip", **arguments)
    assert list(item) == ["video", "from", "caption", "frame_indices", "geometry", "pts_seconds", "is_padding"]
    assert item["frame_indices"].tolist() == [30, 31, 32, 32] and item["is_padding"].tolist() == [0, 0, 0, 1]
    assert item["video"].shape == (2, 4, 3, 120, 160) and "clip" in sample


def test_ranks_share_out_the_samples():
    loaders = [ClipLoader(IterableClipDataset(samples(), rank=rank, world_size=2, **CLIP), 2) for rank in range(2)]
    assert [len(loader) for loader in loaders] == [3, 2]
    assert sorted(checked(loaders[0]) + checked(loaders[1])) == checked(
        DataLoader(IterableClipDataset(samples(), **CLIP))
    )


@pytest.mark.parametrize("taken", [0, 1, 3])
def test_resuming(taken, decoders):
    def loader():
        return ClipLoader(IterableClipDataset(Stream(), **CLIP | {"seed": None}), 4, threads=1)

    list(first := loader())
    batches = iter(first)
    for _ in range(taken):
        next(batches)
    state, pickled = json.loads(json.dumps(first.state_dict())), pickle.dumps(first)
    rest = list(batches)
    if not rest:
        state, pickled = first.state_dict(), pickle.dumps(first)
        rest = list(first)
    for resumed in (loader(), pickle.loads(pickled)):
        resumed.load_state_dict(state)
        decoders.clear()
        torch.testing.assert_close(list(resumed), rest, rtol=0, atol=0)
        assert len(decoders) == (5 if taken == 1 else 9)


def test_through_a_cache():
    dataset = IterableClipDataset(samples(), cache=FrameCache.lazy("cache", format="lossless"), **CLIP)
    assert len(checked(ClipLoader(dataset, 4, drop_last=True))) == 8 and len(list(Path("cache").glob("*.mkv"))) == 3


@pytest.mark.forks
@pytest.mark.parametrize("load", [lambda it: ClipLoader(it, 2), lambda it: DataLoader(it, 2, num_workers=1)])
def test_bad_samples(load):
    videos = [BASE, damaged("no_moov.mp4"), odd("rot90.mp4"), BASE, damaged("no_moov.mp4")]
    with pytest.raises(vt.OpenError, match="sample 1"):
        list(load(IterableClipDataset(samples(videos), **CLIP)))
    for policy, numbers in {"skip": [0, 2, 3], "replace": [0, 0, 2, 3, 3]}.items():
        dataset = IterableClipDataset(samples(videos), on_bad_video=policy, **CLIP)
        found = checked(batches := list(load(dataset)), videos)
        assert [item[0] for item in found] == numbers and len(set(map(str, found))) == len(numbers)
        assert sum(batch["is_substitute"].sum() for batch in batches) == len(numbers) - 3
        assert sorted(dataset.bad_videos) == ["sample 1", "sample 4"]
    for count, message in [(2, "none of the samples"), (40, "more than half")]:
        with pytest.raises(vt.OpenError, match=message):
            list(load(IterableClipDataset(samples(videos[1:2] * count), on_bad_video="skip", **CLIP)))


@pytest.mark.parametrize("bad", [{"video": b"bad"}, {"video": None}, {"video": {"bytes": None, "path": None}}, {}])
@pytest.mark.parametrize("policy", ["skip", "replace"])
def test_ranks_stay_in_step_and_resume_past_bad_samples(policy, bad):
    def loader(rank):
        stream = [
            bad | {"number": number} if number in (0, 4) else sample for number, sample in enumerate(samples()[:8])
        ]
        return ClipLoader(IterableClipDataset(stream, on_bad_video=policy, rank=rank, world_size=2, **CLIP), 1)

    assert [[item[0] for item in checked(loader(rank))] for rank in range(2)] == [[2, 2, 2, 6], [1, 3, 5, 7]]
    batches = iter(first := loader(0))
    next(batches), next(batches)
    (resumed := loader(0)).load_state_dict(first.state_dict())
    assert checked(resumed) == checked(batches)


@pytest.mark.forks
def test_workers():
    dataset = IterableClipDataset(samples([BASE, BASE, damaged("no_moov.mp4")]), on_bad_video="skip", **CLIP)
    with warnings.catch_warnings(action="ignore"):  # of more workers than cores
        assert len(list(DataLoader(dataset, num_workers=3))) == 2
    with pytest.raises(ValueError, match="workers cannot share"):
        list(DataLoader(IterableClipDataset(iter(samples()), **CLIP), num_workers=1))


def test_a_stream_in_another_order_is_not_resumed():
    next(iter(first := ClipLoader(IterableClipDataset(samples(), **CLIP), 2)))
    (resumed := ClipLoader(IterableClipDataset(samples()[::-1], **CLIP), 2)).load_state_dict(first.state_dict())
    with pytest.raises(ValueError, match="does not give the order"):
        list(resumed)


def test_a_producer_may_reuse_its_dict_and_wait_for_the_consumer():
    def produce():
        for number in range(4):
            assert number < 2 or has_batch.wait(30)
            sample.update(video=VIDEOS[number], number=number)
            yield sample

    sample, has_batch, numbers = {}, threading.Event(), []
    for batch in ClipLoader(IterableClipDataset(produce(), **CLIP), 2):
        has_batch.set()
        numbers += [item[0] for item in checked([batch])]
    assert numbers == [0, 1, 2, 3]


def twice(dataset):
    return list(dataset), list(dataset)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: twice(IterableClipDataset(iter(samples()), **CLIP)), ValueError, "used up"),
        (lambda: list(IterableClipDataset([{"mp4": b""}], **CLIP)), ValueError, "no 'video': its keys are 'mp4'"),
        (
            lambda: list(IterableClipDataset([{"mp4": b"", "video": 1}], video_key="mp4", **CLIP)),
            ValueError,
            "overwrite",
        ),
        (lambda: list(IterableClipDataset([(b"", 1)], **CLIP)), TypeError, "sample 0 must be a dict"),
        (lambda: list(IterableClipDataset([{"video": 5}], **CLIP)), TypeError, "sample 0 must be a path"),
        (lambda: list(IterableClipDataset(samples(), start_seconds=9, **CLIP)), ValueError, "span of sample 0"),
        (lambda: list(IterableClipDataset([{"video": BASE, "geometry": 1}], **CLIP)), ValueError, "'geometry'"),
        (
            lambda: IterableClipDataset(IterableClipDataset([], **CLIP), rank=0, world_size=2, **CLIP),
            ValueError,
            "divides itself",
        ),
        (lambda: IterableClipDataset("shard.tar", **CLIP), TypeError, "iterable of dicts"),
        (lambda: IterableClipDataset([], buckets=[(2, 8, 8)]), ValueError, "needs a ClipDataset"),
        (lambda: ClipLoader(IterableClipDataset([], **CLIP), 2, shuffle=True), ValueError, "keeps the order"),
        (lambda: ClipLoader(IterableClipDataset([], **CLIP), 2, shuffle_buffer=8), ValueError, "keeps the order"),
        (lambda: ClipLoader(IterableClipDataset([], **CLIP), 2, sampler=[0]), ValueError, "cannot follow"),
        (lambda: ClipLoader(IterableClipDataset([], **CLIP), 2, rank=0, world_size=2), ValueError, "as a stream"),
        (lambda: len(ClipLoader(IterableClipDataset(Stream(), **CLIP), 2)), TypeError, "no len"),
    ],
)
def test_what_is_refused(make, error, message):
    with pytest.raises(error, match=message):
        make()


@pytest.mark.forks
@pytest.mark.plain_build
def test_webdataset_divides_its_shards_itself():
    import webdataset

    with webdataset.ShardWriter("shard-%d.tar", maxcount=3, verbose=0) as shards:
        for number, path in enumerate(VIDEOS):
            shards.write({"__key__": str(number), "mp4": path.read_bytes(), "cls": number})
    stream = webdataset.WebDataset("shard-{0..2}.tar", shardshuffle=False).decode(only=["cls"])
    dataset = IterableClipDataset(stream, video_key="mp4", **CLIP)
    for loader in (ClipLoader(dataset, 2), DataLoader(dataset, 2, num_workers=2)):
        found = checked(loader, key="cls")
        assert sorted(item[0] for item in found) == list(range(9)) and len({str(item[2]) for item in found}) == 9


@pytest.mark.forks
@pytest.mark.plain_build
def test_hugging_faces_rows():
    import datasets

    videos = [
        {"bytes": path.read_bytes(), "path": "a.mp4"} if at % 2 else {"bytes": None, "path": str(path)}
        for at, path in enumerate(VIDEOS)
    ]
    decoding = datasets.Dataset.from_dict({"video": videos, "number": range(9)}).cast_column("video", datasets.Video())
    with pytest.raises(TypeError, match="decode=False"):
        ClipDataset(decoding["video"], **CLIP)[0]
    table = decoding.cast_column("video", datasets.Video(decode=False)).shuffle(seed=0, keep_in_memory=True)
    assert len(checked(ClipLoader(ClipDataset(table["video"], table["number"], **CLIP), 4), key="label")) == 9
    for rows in (table, table.to_iterable_dataset(3)):
        found = checked(DataLoader(IterableClipDataset(rows, **CLIP), 2, num_workers=2))
        assert sorted(item[0] for item in found) == list(range(9))
