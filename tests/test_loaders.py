"""vidtensor.torch, in stock DataLoaders and in its own."""

import copy
import gc
import itertools
import json
import pickle
import threading
from collections import Counter
from pathlib import Path

import numpy as np
import oracle
import pytest
import torch
from torch.utils.data import DataLoader, Subset, default_collate
from videos import BASE, damaged, frames_decoded, odd, open_files, run_python

import vidtensor as vt
from vidtensor.data import FrameCache, ReadPlan
from vidtensor.torch import ClipDataset, ClipLoader, PlannedStream

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")
CONTEXTS = [pytest.param("fork", marks=pytest.mark.forks), pytest.param("spawn", marks=pytest.mark.plain_build)]
VIDEOS = [BASE, odd("opengop_hevc.mp4"), odd("plain.ts"), odd("rot90.mp4"), odd("av1_g2.mp4")]
BAD = [BASE, damaged("no_moov.mp4"), odd("vfr.mp4"), damaged("cut_tail.mp4")]
AUGMENT = [vt.RandomResizedCrop((20, 24)), vt.RandomHorizontalFlip()]


def clips(videos=VIDEOS, kind=ClipDataset, **arguments):
    defaults = {"num_frames_per_clip": 3, "num_indices_between_frames": 2, "clips_per_video": 3, "transforms": AUGMENT}
    return kind(videos, [10 * i for i in range(len(videos))], **defaults | {"seed": 0} | arguments)


def stream(count=47, videos=VIDEOS, on_bad_video="raise", **arguments):
    rng = np.random.default_rng(0)
    plan = ReadPlan(
        videos, rng.integers(len(videos), size=count), rng.integers(60, size=count), on_bad_video=on_bad_video
    )
    return PlannedStream(plan, np.arange(count) * 10, **{"transforms": AUGMENT, "seed": 0} | arguments)


def at_epoch(epoch, dataset):
    dataset.set_epoch(epoch)
    return dataset


def assert_same(batches, expected):
    torch.testing.assert_close(list(batches), list(expected), rtol=0, atol=0)


def indices_of(batches):
    return [index for batch in batches for index in batch["index"].tolist()]


def check_pixels(batch, videos):
    for video, clip, frames, geometry in zip(
        videos, batch["video"], batch["frame_indices"], batch["geometry"], strict=True
    ):
        model = oracle.clip_model(video, frames, oracle.following(geometry, (20, 24)))
        assert oracle.levels_apart(clip.numpy(), model) <= 0.6


# ---- ClipDataset ----


def test_items_show_what_they_report():
    dataset = clips(dtype="float32")
    assert len(dataset) == 15 and list(dataset[0]) == [
        "video",
        "label",
        "index",
        "frame_indices",
        "geometry",
        "pts_seconds",
        "is_padding",
    ]
    batch = default_collate(list(dataset))
    assert batch["index"].tolist() == [i // 3 for i in range(15)] and (batch["label"] == 10 * batch["index"]).all()
    assert (batch["frame_indices"].diff() == 2).all()
    check_pixels(batch, [VIDEOS[i] for i in batch["index"]])
    assert "label" not in ClipDataset([BASE], num_frames_per_clip=1)[-1]


def test_clips_follow_from_seed_epoch_and_index():
    def draws(epoch=0, **arguments):
        dataset = clips([BASE], clips_per_video=400, num_frames_per_clip=21, **arguments)
        dataset.set_epoch(epoch)
        items = [dataset[i] for i in range(20 if epoch or arguments else 400)]
        return [(int(item["frame_indices"][0]), item["geometry"].numpy().tobytes()) for item in items]

    first = draws()
    assert {start for start, _ in first} == set(range(20)) and len(set(first)) == 400
    assert first[:20] == draws(seed=0) and not set(first[:20]) & {*draws(epoch=1), *draws(seed=1)}


@pytest.mark.parametrize(
    ("video", "arguments", "expected"),
    [
        (BASE, {"clips_per_video": 3}, [[0, 2, 4], [27, 29, 31], [55, 57, 59]]),
        (BASE, {"clips_per_video": 1}, [[27, 29, 31]]),
        (odd("three_frames.mp4"), {"clips_per_video": 1}, [[0, 2, 2]]),
        (odd("three_frames.mp4"), {"clips_per_video": 1, "policy": "wrap"}, [[0, 2, 0]]),
        (odd("three_frames.mp4"), {"clips_per_video": 1, "seconds_between_frames": 1 / 15}, [[0, 2, 2]]),
        (
            odd("nocount.mkv"),
            {"clips_per_video": 58, "seconds_between_frames": 1 / 30},
            np.arange(58)[:, None] + [0, 1, 2],
        ),
    ],
)
def test_regular_clips(video, arguments, expected):
    step = {"num_indices_between_frames": 1} if "seconds_between_frames" in arguments else {}
    dataset = clips([video], sampling="regular", **arguments, **step)
    assert [item["frame_indices"].tolist() for item in dataset] == np.asarray(expected).tolist()


@pytest.mark.parametrize("context", CONTEXTS)
def test_workers_give_the_same_batches_and_learn_of_each_epoch(context):
    dataset = clips(["missing.mp4", *VIDEOS], on_bad_video="replace", dtype="bfloat16")
    loader = DataLoader(dataset, 4, num_workers=2, persistent_workers=True, multiprocessing_context=context)
    epochs = []
    for epoch in (0, 1):
        dataset.set_epoch(epoch)
        epochs.append(list(loader))
        assert "No such file" in dataset.bad_videos[str(Path("missing.mp4").absolute())]
        assert_same(epochs[-1], DataLoader(at_epoch(epoch, dataset), 4))
    assert not torch.equal(epochs[0][0]["video"], epochs[1][0]["video"])


@pytest.mark.parametrize("loader", [DataLoader, ClipLoader])
def test_the_clips_of_a_batch_share_their_decoding(loader, decoders):
    dataset = clips([odd("one_gop.mp4")], clips_per_video=10)
    [batch] = loader(dataset, 10)
    assert frames_decoded(decoders) <= 60
    assert_same([batch], [default_collate(list(at_epoch(0, dataset)))])


def collate_in_place(items):
    batch = default_collate(items)
    in_place = [item["video"].data_ptr() for item in items] == [clip.data_ptr() for clip in batch["video"]]
    return batch | {"in place": in_place, "shared": batch["video"].is_shared()}


@pytest.mark.parametrize("workers", [0, pytest.param(1, marks=pytest.mark.forks)])
def test_stock_collation_copies_no_pixels(workers):
    for batch in DataLoader(Subset(clips(), range(2, 12)), 4, num_workers=workers, collate_fn=collate_in_place):
        assert batch["in place"] and batch["shared"] == (workers > 0)
        check_pixels(batch, [VIDEOS[i] for i in batch["index"]])


class Inverted(ClipDataset):
    def __getitem__(self, index):
        item = super().__getitem__(index)
        return 255 - item["video"], item["label"]


def test_a_users_changes_to_items_are_kept():
    def invert(items):
        for item in items:
            item["video"] = 255 - item["video"]
        return default_collate(items)

    plain = next(iter(DataLoader(clips(), 4)))["video"]
    assert torch.equal(next(iter(DataLoader(clips(), 4, collate_fn=invert)))["video"], 255 - plain)
    assert torch.equal(
        next(iter(DataLoader(clips(), 4, collate_fn=lambda i: default_collate(i[::-1]))))["video"], plain.flip(0)
    )
    for loader in (DataLoader, ClipLoader):
        assert torch.equal(next(iter(loader(clips(kind=Inverted), 4)))[0], 255 - plain)


@pytest.mark.forks
def test_clips_of_different_sizes():
    dataset = clips([BASE, odd("rot90.mp4")], clips_per_video=1, transforms=None)
    [items] = DataLoader(dataset, 2, num_workers=1, collate_fn=list)
    assert_same(items, at_epoch(0, dataset))
    with pytest.raises(ValueError, match=r"one shape.*Resize"):
        list(ClipLoader(dataset, 2))


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.forks
def test_a_cache_gives_the_same_items():
    cache = FrameCache.build(VIDEOS, "cache", size=40, format="lossless", progress=False)
    arguments = {"num_indices_between_frames": 1, "seconds_between_frames": 0.1}
    cached = clips(cache=cache, transforms=[vt.RandomCrop(30)], **arguments)
    torch.testing.assert_close(
        list(DataLoader(cached, 5, num_workers=1)),
        list(ClipLoader(clips(transforms=[vt.Resize(40), vt.RandomCrop(30)], **arguments), 5)),
    )


@pytest.mark.parametrize(
    "loader",
    [
        ClipLoader,
        DataLoader,
        pytest.param(lambda *arguments: DataLoader(*arguments, num_workers=2), marks=pytest.mark.forks),
    ],
)
def test_bad_videos(loader):
    """The last of each video's three clips lies in what cut_tail.mp4 has lost, and so does the second's end."""
    with pytest.raises(vt.OpenError, match=r"no_moov\.mp4"):
        list(loader(clips(BAD), 4))
    for on_bad_video in ("skip", "replace"):
        dataset = clips(BAD, sampling="regular", on_bad_video=on_bad_video)
        batches = list(loader(dataset, 3))
        genuine = [index for batch in batches for index in batch["index"][~batch["is_substitute"]].tolist()]
        assert len(dataset) == 12 and Counter(genuine) == {0: 3, 2: 3, 3: 1}
        assert len(indices_of(batches)) == (12 if on_bad_video == "replace" else 7 + (loader is not ClipLoader))
        for batch in batches:
            assert (batch["label"] == 10 * batch["index"]).all()
            check_pixels(batch, [[BASE, None, BAD[2], BASE][i] for i in batch["index"]])
        assert list(dataset.bad_videos) == [str(BAD[1]), str(BAD[3])] and "cut short" in dataset.bad_videos[str(BAD[3])]
    singly = list(loader(clips(BAD, sampling="regular", on_bad_video="skip"), 1))
    assert (
        sum(bool(batch["is_substitute"]) for batch in singly) == len(singly) - 7 == (0 if loader is ClipLoader else 5)
    )


def test_a_video_that_is_too_small_or_short_is_named():
    with pytest.raises(ValueError, match=r"base\.mp4: RandomCrop"):
        clips([BASE], transforms=[vt.RandomCrop(200)])[0]
    with pytest.raises(ValueError, match=r"three_frames\.mp4: a clip reaches beyond"):
        clips([odd("three_frames.mp4")], policy="error")[0]
    with pytest.raises(vt.OpenError, match=r"5 of the 5 videos.*RandomCrop"):
        clips(transforms=[vt.RandomCrop(200)], on_bad_video="replace")[0]


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: ClipDataset([BASE], [1, 2], num_frames_per_clip=1), ValueError, "2 labels for 1 videos"),
        (lambda: clips(seconds_between_frames=1), ValueError, "either"),
        (lambda: clips(sampling="dense"), ValueError, "sampling"),
        (lambda: clips(output="numpy"), ValueError, "torch tensors"),
        (lambda: clips(size=3), TypeError, "size"),
        (lambda: clips()[15], IndexError, "15 clips"),
        (lambda: ClipLoader([1], 1), TypeError, "ClipDataset"),
        (lambda: ClipLoader(clips(), 0), ValueError, "batch_size"),
        (lambda: ClipLoader(clips(), 1, rank=2, world_size=2), ValueError, "rank"),
        (lambda: ClipLoader(clips(), 1, world_size=2), ValueError, "needs a rank"),
        (lambda: ClipLoader(stream(), 1, shuffle=True), ValueError, "own order"),
        (lambda: stream(dtype="int8"), ValueError, "dtype"),
        (lambda: stream().set_epoch(0, batches_done=1), ValueError, "batch_size"),
    ],
)
def test_bad_arguments(make, error, message):
    with pytest.raises(error, match=message):
        make()


@pytest.mark.parametrize("make", [clips, stream])
def test_a_copy_has_its_own_epoch(make):
    original = make()
    original.set_epoch(3)
    original.note = "mine"
    list(DataLoader(original, 8))
    twins = pickle.loads(pickle.dumps(original)), copy.deepcopy(original), copy.deepcopy(original)
    expected = list(DataLoader(twins[2], 8))
    for twin in twins[:2]:
        assert_same(DataLoader(twin, 8), expected)
        twin.set_epoch(4)
        assert twin.note == "mine"
    assert_same(DataLoader(original, 8), expected)


# ---- PlannedStream ----


@pytest.mark.parametrize("context", CONTEXTS)
def test_a_stream_in_workers(context):
    dataset = stream(shuffle_buffer=8)
    loader = DataLoader(dataset, 4, num_workers=2, persistent_workers=True, multiprocessing_context=context)
    orders = []
    for epoch in (0, 1, 0):
        dataset.set_epoch(epoch)
        batches = list(loader)
        orders.append(indices_of(batches))
    assert sorted(orders[1]) == list(range(47)) and orders[0] == orders[2] != orders[1]
    video_ids = np.random.default_rng(0).integers(5, size=47)
    for batch in batches:
        assert (batch["label"] == 10 * batch["index"]).all()
        check_pixels(batch, [VIDEOS[video_ids[i]] for i in batch["index"].tolist()])
    assert indices_of(loader) not in orders
    for done in (1, 4, 11, 12):
        dataset.set_epoch(0, batches_done=done, batch_size=4)
        assert_same(loader, batches[done:])


@pytest.mark.parametrize(("count", "world_size", "workers"), [(47, 3, 0), (25, 3, 2), (26, 2, 3), (2, 3, 2)])
@pytest.mark.forks
def test_every_rank_gets_as_many_batches(count, world_size, workers):
    def ranks(**arguments):
        datasets = [stream(count, rank=rank, world_size=world_size, **arguments) for rank in range(world_size)]
        batches = [list(DataLoader(dataset, 4, num_workers=workers)) for dataset in datasets]
        assert [len(indices_of(own)) for own in batches] == list(map(len, datasets))
        return batches

    padded = ranks()
    assert len({tuple(len(batch["index"]) for batch in own) for own in padded}) == 1
    everything = indices_of(itertools.chain(*padded))
    assert set(everything) == set(range(count)) and len(everything) < count + world_size
    assert sorted(indices_of(itertools.chain(*ranks(pad=False)))) == list(range(count))


@pytest.mark.forks
def test_skipping_never_leaves_a_rank_short():
    datasets = [stream(videos=BAD, on_bad_video="skip", rank=rank, world_size=2) for rank in (0, 1)]
    counts = [len(indices_of(DataLoader(dataset, 2, num_workers=1))) for dataset in datasets]
    assert counts == [len(datasets[0])] * 2
    assert {*datasets[0].bad_videos, *datasets[1].bad_videos} == {str(BAD[1]), str(BAD[3])}
    alone = stream(videos=BAD, on_bad_video="skip")
    indices = indices_of(ClipLoader(alone, 4))
    assert len(set(indices)) == len(indices) < len(alone)


# ---- ClipLoader ----


@pytest.mark.parametrize("make", [clips, stream])
@pytest.mark.parametrize(("threads", "drop_last"), [(1, False), (5, False), (0, True)])
def test_the_loader_gives_what_a_dataloader_gives(make, threads, drop_last):
    dataset = make(dtype="float16", layout="CNHW")
    loader = ClipLoader(dataset, 4, threads=threads, drop_last=drop_last)
    expected = list(DataLoader(at_epoch(2, dataset), 4, drop_last=drop_last))
    loader.set_epoch(2)
    assert len(loader) == len(expected)
    assert_same(loader, expected)


def test_the_loader_shuffles_and_shares_out():
    def order(epoch=0, **arguments):
        loader = ClipLoader(clips([BASE] * 13, clips_per_video=1), 2, shuffle=True, **arguments)
        loader.set_epoch(epoch)
        assert len(list(loader)) == len(loader)
        return indices_of(loader)

    assert sorted(order()) == list(range(13)) != order() == order(threads=1) != order(1)
    ranks = [order(rank=rank, world_size=3) for rank in range(3)]
    assert list(itertools.chain(*zip(*ranks, strict=True))) == order() + order()[:2]
    assert order(rank=2, world_size=3, pad=False) == order()[2::3]


@pytest.mark.parametrize(
    "make", [lambda: ClipLoader(clips(), 2, shuffle=True), lambda: ClipLoader(stream(shuffle_buffer=9), 5)]
)
def test_the_loader_resumes(make):
    loader = make()
    loader.set_epoch(5)
    batches, states = zip(*((batch, json.dumps(loader.state_dict())) for batch in loader), strict=True)
    for done in (1, 4, len(batches)):
        resumed = make()
        resumed.load_state_dict(json.loads(states[done - 1]))
        resumed.set_epoch(5)
        assert_same(resumed, batches[done:])
    assert_same(resumed, loader)
    with pytest.raises(ValueError, match="batch_size"):
        ClipLoader(loader.dataset, 3).load_state_dict(loader.state_dict())


@pytest.mark.parametrize("make", [lambda: clips(clips_per_video=1000), stream, lambda: clips(BAD * 50)])
def test_an_abandoned_or_failed_loader_leaves_no_thread_or_file(make):
    loader = ClipLoader(make(), 2, threads=3)
    gc.collect()
    before = threading.active_count(), open_files()
    gc.disable()
    try:
        for _ in itertools.islice(loader, 3):
            assert threading.active_count() > before[0]
    except vt.OpenError:
        pass
    finally:
        after = threading.active_count(), open_files()
        gc.enable()
    assert after == before


@pytest.mark.plain_build
def test_a_program_may_end_in_mid_epoch():
    code = """
        from vidtensor.torch import ClipDataset, ClipLoader
        batches = iter(ClipLoader(ClipDataset([sys.argv[1]], num_frames_per_clip=8, clips_per_video=10**6), 4))
        next(batches)
    """
    assert run_python(code, BASE).stderr == ""


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_pinning_without_a_gpu_warns():
    with pytest.warns(UserWarning, match="not pinned"):
        assert_same(ClipLoader(clips(), 4, pin_memory=True), DataLoader(clips(), 4))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_pinning():
    batches = list(ClipLoader(clips(), 4, pin_memory=True))
    assert all(batch["video"].is_pinned() for batch in batches)
    assert_same(batches, DataLoader(clips(), 4))


def test_a_state_may_be_loaded_until_the_first_batch_is_taken():
    def loader(seed):
        torch.manual_seed(seed)
        return ClipLoader(ClipDataset([BASE] * 12, num_frames_per_clip=1), 2, shuffle=True)

    first, second = loader(1), loader(2)
    batches, resumed = iter(first), iter(second)
    next(batches)
    second.load_state_dict(first.state_dict())
    assert [batch["index"].tolist() for batch in resumed] == [batch["index"].tolist() for batch in batches]


def test_a_dataset_and_its_copies_ignore_later_changes_to_the_list_of_transforms():
    transforms = [vt.Resize((16, 16))]
    dataset = ClipDataset([BASE], num_frames_per_clip=1, transforms=transforms)
    stream = PlannedStream(ReadPlan([BASE], [0], [0]), transforms=transforms)
    transforms.append(vt.CenterCrop(8))
    for source in (dataset, stream, copy.deepcopy(dataset), copy.deepcopy(stream)):
        assert next(iter(source))["video"].shape == (1, 3, 16, 16)


@pytest.mark.plain_build
def test_large_batches_reuse_their_memory_until_the_pass_ends():
    code = """
        import resource
        from vidtensor.torch import ClipDataset, ClipLoader

        def resident():
            return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()

        dataset = ClipDataset([sys.argv[1]] * 9, num_frames_per_clip=60, transforms=[vt.Resize(300)], dtype="float32")
        size = dataset[0]["video"].nbytes
        before, batches = resident(), iter(ClipLoader(dataset, 1, threads=1))
        assert len([next(batches)["index"] for _ in range(9)]) == 9
        assert resident() - before > size / 2
        assert list(batches) == [] and resident() - before < size / 2
    """
    run_python(code, BASE, VIDTENSOR_POOL_MB="1")
