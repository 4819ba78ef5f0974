"""A ClipLoader's shuffle buffer, through which the clips of a video share one pass."""

import gc
import itertools
import json
import pickle
import shutil
import threading
import weakref
from pathlib import Path

import oracle
import pytest
import torch
from videos import BASE, damaged, frames_decoded, odd, open_files

import vidtensor as vt
from vidtensor.data import FrameCache, ReadPlan
from vidtensor.torch import ClipDataset, ClipLoader, PlannedStream
from vidtensor.torch._loading import runs

FIXTURES = Path(__file__).parent / "fixtures"
VIDEOS = [BASE, odd("one_gop.mp4"), odd("rot90.mp4"), odd("av1_g2.mp4"), odd("vfr.mp4")]
BAD = [BASE, damaged("no_moov.mp4"), odd("vfr.mp4"), damaged("cut_tail.mp4"), odd("one_gop.mp4")]
AUGMENT = [vt.RandomResizedCrop((20, 24)), vt.RandomHorizontalFlip()]
CLIP_BYTES = 2 * 3 * 20 * 24


def clips(videos=VIDEOS, kind=ClipDataset, **arguments):
    defaults = {"num_frames_per_clip": 2, "clips_per_video": 3, "transforms": AUGMENT, "seed": 0}
    return kind(videos, [10 * i for i in range(len(videos))], **defaults | arguments)


def loader(dataset=None, batch_size=4, **arguments):
    defaults = {"shuffle": True, "shuffle_buffer": 8, "threads": 2}
    return ClipLoader(clips() if dataset is None else dataset, batch_size, **defaults | arguments)


def items_of(batches):
    """Each item as a tuple, which begins with its video's index."""
    return [
        (int(index), *(batch[name][at].numpy().tobytes() for name in batch))
        for batch in batches
        for at, index in enumerate(batch["index"])
    ]


def assert_same(batches, expected):
    torch.testing.assert_close(list(batches), list(expected), rtol=0, atol=0)


def test_items_show_what_they_report():
    for batch in loader(clips(dtype="float32"), prefetch=1, threads=1):
        assert (batch["label"] == 10 * batch["index"]).all()
        for index, clip, frames, geometry in zip(
            batch["index"], batch["video"], batch["frame_indices"], batch["geometry"], strict=True
        ):
            model = oracle.clip_model(VIDEOS[index], frames, oracle.following(geometry, (20, 24)))
            assert oracle.levels_apart(clip.numpy(), model) <= 0.6


@pytest.mark.parametrize(("count", "most_bytes"), [(1, None), (4, None), (100, None), (0, 1), (0, 7 * CLIP_BYTES)])
def test_each_pass_has_the_items_that_it_has_without_a_buffer(count, most_bytes):
    plain, mixed = loader(shuffle_buffer=0), loader(shuffle_buffer=count, shuffle_buffer_bytes=most_bytes)
    passes = [items_of(mixed) for _ in range(2)]
    assert [sorted(items) for items in passes] == [sorted(items_of(plain)) for _ in range(2)]
    assert [item[0] for item in passes[0]] != [item[0] for item in passes[1]]


def test_the_order_depends_only_on_how_many_clips_fit():
    expected = list(loader(threads=1, prefetch=1))
    assert_same(loader(threads=5, prefetch=9), expected)
    assert_same(loader(shuffle_buffer=0, shuffle_buffer_bytes=9 * CLIP_BYTES - 1), expected)
    assert_same(loader(shuffle_buffer=50, shuffle_buffer_bytes=8 * CLIP_BYTES), expected)
    assert_same(loader(shuffle_buffer_bytes=50 * CLIP_BYTES), expected)


def test_a_larger_buffer_mixes_more_videos_into_a_batch():
    def videos_in_a_batch(size):
        batches = list(loader(clips([odd("three_frames.mp4")] * 24, clips_per_video=4), 8, shuffle_buffer=size))
        return sum(len(batch["index"].unique()) for batch in batches) / len(batches)

    assert videos_in_a_batch(1) == 2 < videos_in_a_batch(8) < videos_in_a_batch(64) > 5.5


def test_a_video_is_decoded_once(decoders):
    dataset = clips([shutil.copy(odd("one_gop.mp4"), f"{number}.mp4") for number in range(12)], clips_per_video=4)
    assert len(items_of(loader(dataset, 2, shuffle_buffer=16))) == 48
    assert len(decoders) == 12 and (with_buffer := frames_decoded(decoders)) <= 12 * 60
    decoders.clear()
    dataset.set_epoch(0)
    list(loader(dataset, 2, shuffle_buffer=0))
    assert frames_decoded(decoders) > 1.8 * with_buffer


@pytest.fixture
def waiting_bytes(monkeypatch):
    """The bytes of the clips that had memory of their own, each time that one was added."""
    alive, totals, allocate = weakref.WeakValueDictionary(), [], runs.allocate_pooled

    def recording(shape, dtype):
        tensor = allocate(shape, dtype)
        alive[id(tensor)] = tensor
        totals.append(sum(it.nbytes for it in list(alive.values())))
        return tensor

    monkeypatch.setattr(runs, "allocate_pooled", recording)
    return totals


@pytest.mark.parametrize("per_video", [4, 60])
@pytest.mark.parametrize("bounds", [{}, {"shuffle_buffer": 0, "shuffle_buffer_bytes": 8 * CLIP_BYTES}])
def test_memory_is_bounded(waiting_bytes, per_video, bounds):
    dataset = clips([odd("three_frames.mp4")] * (120 // per_video), clips_per_video=per_video)
    assert len(items_of(loader(dataset, 1, threads=1, prefetch=1, **bounds))) == 120
    assert 3 * CLIP_BYTES < max(waiting_bytes) <= (8 + 2) * CLIP_BYTES  # two batches are under way


@pytest.mark.parametrize("videos", list(itertools.permutations([BASE, odd("odd.webm")])))
def test_clips_of_many_sizes_stay_within_the_bytes(waiting_bytes, videos):
    def dataset():
        return clips(videos, transforms=None, clips_per_video=12)

    sizes = {item["video"].nbytes for item in dataset()}
    mixed = loader(dataset(), 1, shuffle_buffer=0, shuffle_buffer_bytes=8 * min(sizes), threads=1, prefetch=1)
    assert sorted(items_of(mixed)) == sorted(items_of(loader(dataset(), 1, shuffle_buffer=0)))
    assert len(sizes) == 2 and max(waiting_bytes) <= 8 * min(sizes) + 2 * max(sizes)
    with pytest.raises(ValueError, match="must have one shape"):
        list(loader(dataset(), 24))


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize("pad", [None, False])
@pytest.mark.parametrize("world_size", [2, 4, 17])
def test_ranks_share_an_epoch(world_size, pad, drop_last):
    videos = [odd("three_frames.mp4")] * 5
    whole, found = set(items_of(loader(clips(videos), shuffle_buffer=0))), []
    for rank in range(world_size):
        arguments = {"batch_size": 3, "rank": rank, "world_size": world_size, "pad": pad, "drop_last": drop_last}
        mixed, plain = loader(clips(videos), **arguments), loader(clips(videos), shuffle_buffer=0, **arguments)
        batches = list(mixed)
        assert [len(batch["index"]) for batch in batches] == [len(batch["index"]) for batch in plain]
        assert len(batches) == len(mixed)
        found += items_of(batches)
    assert len(set(found)) == len(found)  # padding is drawn anew
    assert drop_last or whole <= set(found)
    assert pad is None or set(found) <= whole


@pytest.mark.parametrize("policy", ["skip", "replace"])
def test_bad_videos(policy):
    mixed = loader(clips(BAD, on_bad_video=policy), shuffle_buffer_bytes=8 * CLIP_BYTES)
    batches, good = list(mixed), items_of(loader(clips(BAD, on_bad_video="skip"), shuffle_buffer=0))
    is_substitute = torch.cat([batch["is_substitute"] for batch in batches]).tolist()
    assert sorted(item for item, flag in zip(items_of(batches), is_substitute, strict=True) if not flag) == sorted(good)
    assert len(is_substitute) == (15 if policy == "replace" else len(good)) and len(good) <= 12
    assert str(BAD[1]) in mixed.bad_videos
    with pytest.raises(vt.OpenError, match="moov"):
        list(loader(clips(BAD[:3])))


def test_ranks_stay_in_step_when_a_whole_batch_is_skipped():
    for rank in range(2):
        mixed = loader(clips(BAD, on_bad_video="skip"), 1, rank=rank, world_size=2)
        assert len(list(mixed)) == len(mixed) == 8


@pytest.mark.parametrize(("videos", "policy"), [(VIDEOS, "raise"), (BAD, "replace"), (BAD, "skip")])
def test_resuming_after_any_batch(videos, policy):
    whole = loader(clips(videos, on_bad_video=policy), 3)
    batches, states = zip(*((batch, json.dumps(whole.state_dict())) for batch in whole), strict=True)
    for done, state in enumerate(states[:-1], 1):
        resumed = loader(clips(videos, on_bad_video=policy, seed=None), 3)
        resumed.load_state_dict(json.loads(state))
        assert_same(pickle.loads(pickle.dumps(resumed)) if done % 2 else resumed, batches[done:])


def test_resuming_reads_only_what_has_not_left(decoders):
    first = loader(batch_size=1)
    assert len(list(itertools.islice(first, 14))) == 14
    resumed = loader(batch_size=1)
    resumed.load_state_dict(first.state_dict())
    decoders.clear()
    assert len(list(resumed)) == 1 and len(decoders) == 1


def test_a_state_of_another_buffer_is_refused():
    in_bytes = {"shuffle_buffer_bytes": 6 * CLIP_BYTES}
    loaders = [
        loader(),
        loader(shuffle_buffer=0),
        loader(shuffle_buffer=9),
        loader(clips(VIDEOS[:3], clips_per_video=5)),
        loader(**in_bytes),
        loader(clips(dtype="float16"), **in_bytes),
    ]
    for one, other in itertools.permutations(loaders, 2):
        with pytest.raises(ValueError, match="another order"):
            one.load_state_dict(other.state_dict())


def stored_loader():
    """The loader of buffered.pickle-3, made afresh."""
    dataset = clips([odd("three_frames.mp4").read_bytes()] * 7)
    return loader(dataset, 2, shuffle_buffer=9, shuffle_buffer_bytes=7 * CLIP_BYTES, rank=1, world_size=2)


def test_what_was_stored_in_format_3_still_resumes():
    stored, fresh = pickle.loads((FIXTURES / "buffered.pickle-3").read_bytes()), stored_loader()
    fresh.load_state_dict(stored["state"])
    for resumed in (fresh, stored["loader"]):
        assert [[batch["index"].tolist(), batch["geometry"].tolist()] for batch in resumed] == stored["rest"]


@pytest.mark.filterwarnings("error")
def test_a_cache_serves_the_same_items():
    cache = FrameCache.build(VIDEOS[:2], "cache", size=48, progress=False)
    mixed, plain = (items_of(loader(clips(VIDEOS[:2], cache=cache), shuffle_buffer=size)) for size in (6, 0))
    assert sorted(mixed) == sorted(plain)


def test_batches_come_from_the_pinned_allocator_and_waiting_clips_do_not(monkeypatch):
    made = []

    def allocate(shape, dtype):
        made.append(torch.empty(shape, dtype=getattr(torch, dtype)))
        return made[-1]

    expected = list(loader())
    for name, value in {"is_available": True, "current_device": 0, "set_device": None}.items():
        monkeypatch.setattr(torch.cuda, name, lambda *arguments, value=value: value)
    monkeypatch.setattr("vidtensor.torch.loader.allocate_pinned", allocate)
    monkeypatch.setattr("vidtensor.torch.loader.pinned", lambda batch: batch)
    batches = list(loader(pin_memory=True, threads=1, prefetch=1))
    assert {id(batch["video"]) for batch in batches} == set(map(id, made))
    assert_same(batches, expected)


@pytest.mark.hardware
@pytest.mark.usefixtures("driver")
def test_on_a_gpu():
    expected = list(loader(batch_size=2))
    for arguments in ({"device": "cuda"}, {"pin_memory": True}):
        for batch, on_cpu in zip(loader(batch_size=2, **arguments), expected, strict=True):
            assert batch["video"].is_cuda if "device" in arguments else batch["video"].is_pinned()
            assert (batch["video"].cpu().int() - on_cpu["video"].int()).abs().max() <= 1


def test_dropping_the_iterator_stops_its_threads():
    gc.collect()
    threads, files = set(threading.enumerate()), open_files()
    batches = iter(loader(clips(VIDEOS * 4), 2))
    next(batches)
    del batches
    assert set(threading.enumerate()) <= threads and open_files() == files


def test_no_videos_give_no_batches():
    assert list(loader(clips([]), shuffle_buffer_bytes=100)) == []


def test_what_cannot_have_a_buffer_says_why():
    class Own(ClipDataset):
        def __getitem__(self, index):
            return super().__getitem__(index)

    for arguments, message in [
        ({"shuffle": False}, "needs shuffle=True"),
        ({"dataset": clips(kind=Own)}, "your own __getitem__"),
        ({"dataset": PlannedStream(ReadPlan([BASE], [0], [0])), "shuffle": False}, "buffer of its own"),
        ({"shuffle_buffer": -1}, "shuffle_buffer"),
        ({"shuffle_buffer_bytes": 0}, "shuffle_buffer_bytes"),
    ]:
        with pytest.raises(ValueError, match=message):
            loader(**arguments)
