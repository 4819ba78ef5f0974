"""The orders of a ClipLoader: buckets, samplers, and torch's Subsets and ConcatDatasets."""

import itertools
import json
import pickle
import random
from collections import Counter
from pathlib import Path

import numpy as np
import oracle
import pytest
import torch
from torch.utils import data
from videos import BASE, encode, odd

import vidtensor as vt
from vidtensor.data import FrameCache
from vidtensor.data._plan.order import ComputedOrder
from vidtensor.torch import ClipDataset, ClipLoader, IterableClipDataset

BUCKETS = [(4, 24, 32), (16, 24, 32), (4, 32, 24), (40, 32, 24), (100, 24, 32), (4, 16, 16)]
TALL = odd("rot90.mp4")
FIXTURE = Path(__file__).parent / "fixtures" / "recipes.pickle-4"


def clips(count=10, **arguments):
    defaults = {"num_frames_per_clip": 2, "transforms": [vt.RandomResizedCrop((6, 8))], "seed": 0}
    return ClipDataset([BASE] * count, list(range(count)), **defaults | arguments)


def rows_of(batches):
    return [batch["index"].tolist() for batch in batches]


def flat(batches):
    return [row for batch in rows_of(batches) for row in batch]


def draws_of(batches):
    return [
        (int(row), map.numpy().tobytes())
        for batch in batches
        for row, map in zip(batch["index"], batch["geometry"], strict=True)
    ]


def assert_resumes(make_loader):
    """In the second pass, and on into the third."""
    list(loader := make_loader())
    next(batches := iter(loader))
    state, pickled = json.loads(json.dumps(loader.state_dict())), pickle.dumps(loader)
    expected = [*batches, *loader]
    for resumed in (make_loader(), pickle.loads(pickled)):
        resumed.load_state_dict(state)
        torch.testing.assert_close([*resumed, *resumed], expected, rtol=0, atol=0)


# ---- Buckets ----


def bucketed(**arguments):
    """Seven rows each of three buckets."""
    return ClipDataset(
        [BASE, BASE, TALL] * 7, end_seconds=[2, 0.5, 1] * 7, **{"buckets": BUCKETS, "seed": 0} | arguments
    )


@pytest.mark.parametrize("cache", [False, True])
def test_a_row_covers_the_longest_bucket_of_its_aspect(cache):
    tall, cache = encode("tall.mp4", "-vf scale=48:64"), FrameCache.lazy("cache", format="lossless") if cache else None
    dataset = ClipDataset([BASE, BASE, tall], end_seconds=[2, 0.5, 1], buckets=BUCKETS, cache=cache)
    for row, (path, shape) in enumerate([(BASE, (16, 24, 32)), (BASE, (4, 24, 32)), (tall, (4, 32, 24))]):
        item = dataset[row]
        model = oracle.clip_model(path, item["frame_indices"], lambda image, size=shape[1:]: oracle.resize(image, size))
        assert item["video"].shape == (shape[0], 3, *shape[1:]) and not item["is_padding"].any()
        assert oracle.levels_apart(item["video"].numpy(), model) <= 0.6


@pytest.mark.parametrize(
    ("buckets", "arguments", "shape"),
    [
        ([(16, 24, 32), (15, 24, 32)], {"num_indices_between_frames": 4}, (15, 24, 32)),
        ([(20, 24, 32), (21, 24, 32)], {"seconds_between_frames": 0.1}, (20, 24, 32)),
        ([(60, 24, 32), (61, 24, 32)], {"sampling": "uniform"}, (60, 24, 32)),
        ([(100, 24, 32), (8, 20, 20), (50, 32, 24)], {}, (8, 20, 20)),
        ([(4, 24, 32), (8, 100, 134)], {}, (8, 100, 134)),
        ([(4, 24, 32), (4, 90, 120), (4, 240, 320)], {}, (4, 90, 120)),
        ([(4, 480, 640), (4, 240, 320)], {}, (4, 240, 320)),
    ],
)
def test_which_bucket(buckets, arguments, shape):
    item = ClipDataset([BASE], buckets=buckets, **arguments)[0]
    assert item["video"].shape == (shape[0], 3, *shape[1:]) and not item["is_padding"].any()


def test_an_anamorphic_video_goes_by_the_shape_in_which_it_is_shown():
    path, buckets = encode("wide.mp4", "-vf setsar=2"), [(2, 20, 30), (2, 20, 60)]
    for transforms, width in [([], 30), ([vt.RandomHorizontalFlip(), vt.SquarePixels()], 60)]:
        [batch] = ClipLoader(ClipDataset([path], buckets=buckets, transforms=transforms), 2)
        assert batch["video"].shape[-1] == width


@pytest.mark.parametrize("loads", ["ClipLoader", "DataLoader"])
@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize(("world_size", "drop_last"), [(1, False), (2, False), (3, True), (5, False)])
def test_ranks_take_the_same_buckets_in_step(world_size, drop_last, shuffle, loads):
    def loader(rank):
        torch.manual_seed(rank)
        dataset, arguments = (
            bucketed(seed=None),
            {"shuffle": shuffle, "drop_last": drop_last, "rank": rank, "world_size": world_size},
        )
        if loads == "ClipLoader":
            return ClipLoader(dataset, 2, **arguments)
        return data.DataLoader(dataset, batch_sampler=dataset.batch_sampler(2, **arguments))

    loaders = [loader(rank) for rank in range(world_size)]
    ranks = [list(loader) for loader in loaders]
    assert [len(batches) for batches in ranks] == [len(loader) for loader in loaders] == [len(ranks[0])] * world_size
    for step in zip(*ranks, strict=True):
        assert len({row % 3 for row in flat(step)}) == 1
    counts = Counter(flat(itertools.chain(*ranks)))
    assert len(counts) == (18 if drop_last else 21) and counts.total() - len(counts) < 3 * world_size
    assert shuffle or counts.total() == len(counts)
    assert (rows_of(loaders[0]) != rows_of(ranks[0])) == shuffle


def test_buckets_resume_and_serve_wrapped_datasets():
    assert_resumes(lambda: ClipLoader(bucketed(), 3, shuffle=True))
    assert_resumes(lambda: ClipLoader(dataset := bucketed(), batch_sampler=dataset.batch_sampler(3)))
    both = data.Subset(bucketed(), [0, 1, 3]) + ClipDataset([BASE], buckets=[(16, 24, 32)])
    assert sorted(rows_of(ClipLoader(both, 4))) == [[0, 3, 0], [1]]


@pytest.mark.forks
def test_a_row_that_fills_no_bucket():
    arguments = {"buckets": BUCKETS, "end_seconds": [2, 2, 0.1, 2, 2]}
    with pytest.raises(ValueError, match="row 2: it is too short for the shortest bucket"):
        ClipDataset([BASE] * 5, **arguments).batch_sampler(2)
    dataset = ClipDataset([BASE, "missing.mp4", BASE, BASE, BASE], on_bad_video="skip", **arguments)
    assert sorted(flat(data.DataLoader(dataset, batch_sampler=dataset.batch_sampler(2), num_workers=1))) == [0, 3, 4]
    assert len(dataset.bad_videos) == 2


def test_a_substitute_has_the_bucket_of_its_batch():
    gone = encode("gone.mp4", "-frames:v 8 -vf scale=48:64")
    dataset = ClipDataset([BASE, BASE, gone], buckets=BUCKETS, on_bad_video="replace")
    loader = ClipLoader(dataset, 2)
    assert len(loader) == 2
    gone.unlink()
    [batch] = [batch for batch in loader if batch["is_substitute"].any()]
    assert batch["video"].shape == (1, 4, 3, 32, 24)


# ---- Samplers ----


class PythonSampler:
    def __init__(self, shuffle=random.shuffle):
        self.shuffle = shuffle

    def __len__(self):
        return 10

    def __iter__(self):
        (self.shuffle or random.shuffle)(indices := list(range(10)))
        return iter(indices)


SAMPLERS = {
    "weighted": lambda: {"batch_size": 3, "sampler": data.WeightedRandomSampler(range(10), 12)},
    "own generator": lambda: {
        "batch_size": 3,
        "sampler": data.RandomSampler(range(10), generator=torch.Generator().manual_seed(1)),
    },
    "distributed": lambda: {"batch_size": 2, "sampler": data.DistributedSampler(range(10), 2, 1)},
    "python": lambda: {"batch_size": 3, "sampler": PythonSampler(None)},
    "batches": lambda: {"batch_sampler": data.BatchSampler(data.SubsetRandomSampler([1, 3, 4, 5, 9]), 2, False)},
}


@pytest.mark.parametrize("name", SAMPLERS)
def test_a_sampler_has_a_new_order_in_each_pass_and_resumes(name):
    loader, states = ClipLoader(clips(), **SAMPLERS[name]()), (torch.get_rng_state(), random.getstate())
    first, second = rows_of(loader), rows_of(loader)
    assert first != second and len(first) == len(loader)
    assert torch.equal(torch.get_rng_state(), states[0]) and random.getstate() == states[1]
    assert_resumes(lambda: ClipLoader(clips(), **SAMPLERS[name]()))


def test_the_order_is_the_samplers_own():
    assert rows_of(ClipLoader(clips(), 2, sampler=[4, -1, 4])) == [[4, 9], [4]]
    assert rows_of(ClipLoader(clips(), batch_sampler=[[3], torch.tensor([2, 1, 0])])) == [[3], [2, 1, 0]]
    assert flat(ClipLoader(clips(), **SAMPLERS["own generator"]())) == list(SAMPLERS["own generator"]()["sampler"])
    (sampler := data.DistributedSampler(range(10), 2, 1)).set_epoch(7)
    assert flat(ClipLoader(clips(), 2, sampler=sampler, rank=1, world_size=2)) == list(sampler)
    counts = Counter(flat(ClipLoader(clips(3), 50, sampler=data.WeightedRandomSampler([0, 1, 4], 200))))
    assert counts[0] == 0 and 25 < counts[1] < 55


@pytest.mark.parametrize("is_of_a_rank", [False, True])
def test_an_index_that_comes_again_is_drawn_anew_on_any_rank(is_of_a_rank):
    class Own(list):
        rank = 0

    sampler = (Own if is_of_a_rank else list)([2] * 7)
    draws = [
        draw for rank in range(2) for draw in draws_of(ClipLoader(clips(), 2, sampler=sampler, rank=rank, world_size=2))
    ]
    assert len(set(draws)) == len(draws) == (14 if is_of_a_rank else 7)


def test_ranks_share_out_a_sampler_of_the_whole_epoch(monkeypatch):
    def ranks(**arguments):
        for rank in range(2):
            torch.manual_seed(rank)
            for name, value in {"is_initialized": True, "get_rank": rank, "get_world_size": 2}.items():
                monkeypatch.setattr(torch.distributed, name, lambda value=value: value)
            yield rows_of(ClipLoader(clips(seed=None), **arguments))

    for generator in (None, torch.default_generator):
        first, second = ranks(batch_size=5, sampler=data.RandomSampler(range(10), generator=generator))
        assert sorted(first[0] + second[0]) == list(range(10))
    in_order = data.BatchSampler(data.SequentialSampler(range(5)), 2, False)
    assert list(ranks(batch_sampler=in_order)) == [[[0, 1], [4]], [[2, 3], [0, 1]]]
    assert list(ranks(batch_sampler=in_order, pad=False)) == [[[0, 1], [4]], [[2, 3]]]
    assert list(ranks(batch_size=2, sampler=[1, 2], world_size=1)) == [[[1, 2]]] * 2
    with pytest.raises(ValueError, match="cannot tell"):
        list(ranks(batch_size=2, sampler=[1, 2]))


def test_an_epoch_that_was_set_on_a_sampler_stands():
    def distributed(dataset):
        return {"batch_size": 1, "sampler": data.DistributedSampler(dataset, 2, 0)}

    for make in (distributed, lambda dataset: {"batch_sampler": dataset.batch_sampler(4)}):
        loader, stock = (
            kind(dataset, **make(dataset)) for kind in (ClipLoader, data.DataLoader) for dataset in [bucketed()]
        )
        next(iter(loader))
        for epoch in (0, 5):
            for own in (loader, stock):
                (own.sampler if make is distributed else own.batch_sampler).set_epoch(epoch)
            assert rows_of(loader) == rows_of(stock)


def test_a_sampler_that_cannot_repeat_itself_is_not_resumed():
    loader = ClipLoader(clips(), 3, sampler=PythonSampler(random.Random(0).shuffle))
    next(iter(loader))
    loader.load_state_dict(state := loader.state_dict())
    with pytest.raises(ValueError, match="does not give the order"):
        list(loader)
    loader.set_epoch(1)
    assert len(flat(loader)) == 10
    with pytest.raises(ValueError, match="ordering"):
        ClipLoader(clips(), 3).load_state_dict(state)


def test_collate_fn_gets_clips_of_any_shape():
    dataset = ClipDataset([BASE, TALL], num_frames_per_clip=2)
    [shapes] = ClipLoader(dataset, 2, collate_fn=lambda items: [item["video"].shape[2:] for item in items])
    assert shapes == [(120, 160), (160, 120)]


# ---- Wrapped datasets ----


def wrapped(**arguments):
    first, second = clips(4, clips_per_video=3, **arguments), clips(2, **arguments | {"seed": arguments.get("seed", 5)})
    return data.Subset(data.Subset(first, torch.tensor([11, 0, 1, 2, 4, 5, -5])) + second, range(1, 9)), first, second


@pytest.mark.parametrize("loading", [{}, {"shuffle": True}, {"shuffle": True, "shuffle_buffer": 6}])
def test_wrapped_datasets_give_their_own_items(loading):
    (dataset, *_), (twin, *_) = wrapped(), wrapped()
    loader, stock = ClipLoader(dataset, 3, **loading), data.DataLoader(twin, 3)
    for _ in range(2):
        batches, expected = list(loader), list(stock)
        assert sorted(draws_of(batches)) == sorted(draws_of(expected))
        if not loading:
            torch.testing.assert_close(batches, expected, rtol=0, atol=0)
    assert_resumes(lambda: ClipLoader(wrapped(seed=None)[0], 3, **loading))


@pytest.mark.parametrize("buffer", [0, 5])
def test_an_item_that_is_listed_twice_is_drawn_anew(buffer):
    dataset = clips(2, clips_per_video=2)
    draws = draws_of(ClipLoader(dataset + data.Subset(dataset, [0, 0, 0, 3]), 3, shuffle=True, shuffle_buffer=buffer))
    assert len(set(draws)) == 8 and Counter(row for row, _ in draws) == {0: 5, 1: 3}


@pytest.mark.parametrize("kind", ["subset", "sampler"])
def test_a_substitute_is_of_the_same_split(kind):
    dataset = ClipDataset([BASE] * 8 + ["missing.mp4"], num_frames_per_clip=1, on_bad_video="replace")
    list(data.DataLoader(data.Subset(dataset, range(7))))
    loader = ClipLoader(data.Subset(dataset, [8, 7]), 1) if kind == "subset" else ClipLoader(dataset, 1, sampler=[8, 7])
    assert flat(loader) == [7, 7] and len(loader.bad_videos) == 1


class Doubled(ClipDataset):
    def __getitem__(self, index):
        return super().__getitem__(index) | {"label": 2 * index}


def test_own_getitem_within_a_wrapper():
    [batch] = ClipLoader(
        data.Subset(Doubled([BASE] * 3, [0] * 3, num_frames_per_clip=2), [2, 1])
        + ClipDataset([BASE], [9], num_frames_per_clip=2),
        3,
    )
    assert batch["label"].tolist() == [4, 2, 9]


@pytest.mark.parametrize("count", [1, 2, 17, 1000, 65_537])
def test_a_computed_order_is_a_fair_permutation(count):
    first, second = (ComputedOrder(count, 0, epoch)[np.arange(count)] for epoch in range(2))
    assert np.array_equal(np.sort(first), np.arange(count))
    if count >= 1000:
        for pair in [(first, second), (first, np.arange(count)), (first[1:], first[:-1])]:
            assert abs(np.corrcoef(*pair)[0, 1]) < 4 / count**0.5


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: bucketed(num_frames_per_clip=4), ValueError, "leave out num_frames_per_clip"),
        (lambda: bucketed(transforms=[vt.Resize(8)]), ValueError, "leave out Resize"),
        (lambda: bucketed(buckets=[(4, 8)]), ValueError, r"\(frames, height, width\)"),
        (lambda: bucketed(buckets=[]), ValueError, "empty"),
        (lambda: clips().batch_sampler(2), ValueError, "no buckets"),
        (lambda: ClipLoader(bucketed(), 2, shuffle=True, shuffle_buffer=8), ValueError, "mix the buckets"),
        (lambda: ClipLoader(bucketed(), 2, sampler=[0]), ValueError, "mix the buckets"),
        (lambda: ClipLoader(bucketed() + clips(), 2), ValueError, "give buckets to all"),
        (lambda: ClipLoader(clips(), 2, sampler=[0], shuffle=True), ValueError, "leave out shuffle"),
        (lambda: ClipLoader(clips(), 2, sampler=[0], shuffle_buffer=8), ValueError, "cannot follow a sampler"),
        (lambda: ClipLoader(clips(), 2, batch_sampler=[[0]]), ValueError, "leave out batch_size"),
        (lambda: list(ClipLoader(clips(1) + clips(1, on_bad_video="skip"), 2)), ValueError, "is_substitute"),
        (
            lambda: list(ClipLoader(data.Subset(clips(start_seconds=9, on_bad_video="skip"), [1, 2]), 1)),
            vt.OpenError,
            "none of the samples",
        ),
        (lambda: ClipLoader(clips()), TypeError, "batch_size"),
        (lambda: ClipLoader(clips(), 2, sampler=iter([0])), TypeError, "len"),
        (lambda: list(ClipLoader(clips(), 2, sampler=[10])), IndexError, "index 10"),
        (lambda: list(ClipLoader(clips(), 2, sampler=[[0, 1]])), TypeError, "integers"),
        (lambda: ClipLoader(data.Subset([1], [0]), 2), TypeError, "not list"),
    ],
)
def test_what_is_refused(make, error, message):
    with pytest.raises(error, match=message):
        make()


def stored_loaders():
    video, crop = odd("three_frames.mp4").read_bytes(), {"transforms": [vt.RandomCrop(4)]}
    part = vt.FileRange(bytes(5) + video, 5, len(video), "part")
    spans = ClipDataset([part] * 4, start_seconds=[0, 0.03] * 2, num_frames_per_clip=2, views=2, **crop)
    buckets = ClipDataset([video] * 4, end_seconds=[1, 0.05] * 2, buckets=[(3, 6, 8), (1, 6, 8)], **crop)
    stream = IterableClipDataset([{"video": video}] * 4, sampling="segments", num_frames_per_clip=2, **crop)
    sampler = [2, 0, 0, 1, 2]
    return [
        ClipLoader(data.Subset(spans, [3, 1, 0]), 1, sampler=sampler),
        ClipLoader(buckets, 1, shuffle=True),
        ClipLoader(stream, 1),
    ]


def test_stored_loaders_and_their_states_go_on():
    for (pickled, state, rest), new in zip(pickle.loads(FIXTURE.read_bytes()), stored_loaders(), strict=True):
        for loader in (pickle.loads(pickled), new):
            loader.load_state_dict(state)
            got = [{name: batch[name].tolist() for name in ("frame_indices", "geometry")} for batch in loader]
            assert got == rest and len(got) >= 3
