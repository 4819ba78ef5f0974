"""Read plans: the pixels, the work, the shards, the shuffle buffer and resuming."""

import itertools
import json
import os
import pickle
import shutil
import sqlite3
import time
import weakref
from contextlib import closing

import numpy as np
import oracle
import pytest
import torch
from videos import BASE, X264, damaged, encode, frames_decoded, listed_clips, odd, open_files, run_python

import vidtensor as vt
from vidtensor.data import IndexStore, ReadPlan
from vidtensor.data._videos.jobs import for_each_video
from vidtensor.data._videos.video_list import VideoList

VIDEOS = [BASE, odd("opengop_hevc.mp4"), odd("av1_g2.mp4"), odd("plain.ts"), odd("rot90.mp4"), odd("one_gop.mp4")]
TINY = {"transforms": [vt.Resize((6, 8))]}


def random_plan(count=150, videos=VIDEOS, **arguments):
    rng = np.random.default_rng(count)
    video_ids, frames = rng.integers(len(videos), size=count), rng.integers(60, size=count)
    return ReadPlan(videos, video_ids, frames, **arguments), video_ids, frames


def requests_of(samples):
    return [sample.request for sample in samples]


@pytest.mark.parametrize("order", ["grouped", "sequential", "random"])
@pytest.mark.parametrize(("length", "step", "policy"), [(1, 1, "error"), (4, 3, "repeat_last"), (3, 7, "wrap")])
def test_every_request_comes_once_with_its_pixels(order, length, step, policy):
    clips = {"num_frames_per_clip": length, "num_indices_between_frames": step, "policy": policy}
    plan, video_ids, starts = random_plan(60, **clips)
    samples = list(plan.iterate(order=order, shuffle_buffer=5, threads=2))
    assert sorted(requests_of(samples)) == list(range(60))
    for sample in samples:
        fitting = list(range(starts[sample.request], 60, step))[:length]
        expected = (fitting * length if policy == "wrap" else fitting + fitting[-1:] * length)[:length]
        assert (sample.video_id, sample.indices.tolist()) == (video_ids[sample.request], expected)
        assert oracle.levels_apart(sample.data, oracle.clip_model(VIDEOS[sample.video_id], expected)) <= 0.6


@pytest.mark.parametrize(("path", "stream", "count", "width", "height"), listed_clips())
def test_a_plan_reads_every_kind_of_file_as_the_decoder_does(path, stream, count, width, height):
    rows = np.random.default_rng(count).integers(min(count, 45), size=(12, 1)) + np.array([0, 2, 0, -1])
    rows = rows.clip(0, count - 1)
    expected = vt.VideoDecoder(path, **TINY).get_frames_at(rows.ravel()).data.reshape(12, 4, 3, 6, 8)
    samples = list(ReadPlan([path], [0] * 12, rows).iterate(**TINY))
    assert len(samples) == 12 and all((sample.data == expected[sample.request]).all() for sample in samples)


def test_random_transforms_follow_from_seed_epoch_and_request():
    plan, *_ = random_plan(30, VIDEOS[:3], num_frames_per_clip=2)
    transforms = [vt.RandomResizedCrop((20, 24)), vt.RandomHorizontalFlip()]

    def geometries(**arguments):
        return {
            s.request: s.geometry.tobytes() for s in plan.iterate(transforms=transforms, **{"epoch": 0} | arguments)
        }

    assert len(set(geometries().values())) == 30
    assert geometries() == geometries(num_shards=2) | geometries(shard=1, num_shards=2, shuffle_buffer=9)
    assert not geometries().items() & (geometries(epoch=1).items() | geometries(seed=4).items())
    for sample in plan.iterate(transforms=transforms, dtype="float32", layout="CNHW", output="torch"):
        model = oracle.clip_model(VIDEOS[sample.video_id], sample.indices, oracle.following(sample.geometry, (20, 24)))
        assert oracle.levels_apart(sample.data.numpy().swapaxes(0, 1), model) <= 0.6


@pytest.mark.parametrize("length", [1, 5])
def test_each_gop_is_decoded_once_as_the_summary_says(decoders, length):
    """Without B-frames nothing can be dropped, so the counts are exact. The frames are large enough for many reads."""
    path = encode("plain.mp4", f"{X264} -bf 0", "-f lavfi -i testsrc2=s=1024x1024:r=30:d=2")
    starts = np.random.default_rng(0).integers(60 - 2 * length, size=200)
    plan = ReadPlan([path], [0] * 200, starts, num_frames_per_clip=length, num_indices_between_frames=2)
    rows = starts[:, None] + 2 * np.arange(length)

    def cost(frames):
        return sum(max(frames[frames // 12 == gop]) % 12 + 1 for gop in set(frames // 12))

    summary = plan.summary()
    assert (summary.requests, summary.frames_wanted) == (200, len(np.unique(rows)))
    assert (summary.frames_decoded, summary.frames_decoded_one_at_a_time) == (cost(rows.ravel()), sum(map(cost, rows)))
    assert summary.groups == (5 if length == 1 else 1) and f"decode {summary.frames_decoded}" in str(summary)
    assert len(list(plan.iterate(**TINY))) == 200 and frames_decoded(decoders) == summary.frames_decoded
    for shard in range(3):
        decoders.clear()
        list(plan.iterate(shard=shard, num_shards=3, **TINY))
        assert frames_decoded(decoders) == plan.summary(shard=shard, num_shards=3).frames_decoded


def test_dropped_frames_make_the_summary_an_upper_bound(decoders):
    plan, *_ = random_plan(100)
    list(plan.iterate(**TINY))
    assert plan.summary().frames_wanted <= frames_decoded(decoders) < plan.summary().frames_decoded


def test_groups_end_at_a_long_chain_and_at_the_bound_on_held_frames():
    long = encode("long.mp4", X264, "-f lavfi -i testsrc2=s=32x32:r=30:d=140")
    summary = ReadPlan([long], [0] * 4200, range(4200), num_frames_per_clip=4).summary()
    assert summary.groups == 5 and 4200 < summary.frames_decoded <= 4200 * 17 / 16
    large = encode("large.mp4", "-preset ultrafast", "-f lavfi -i color=s=2048x2048:r=30:d=3")
    spanning = [[start, 89 - start] for start in range(45)], [[0, end] for end in range(90)]
    assert [ReadPlan([large], [0] * len(rows), rows).summary().groups for rows in spanning] == [1, 2]


def test_groups_are_shuffled_by_seed_and_epoch_and_read_forwards():
    plan, *_ = random_plan(videos=[BASE] * 4)
    orders = [requests_of(plan.iterate(epoch=epoch, **TINY)) for epoch in (0, 0, 1)]
    assert orders[0] == orders[1] != orders[2]
    assert orders[0] != requests_of(random_plan(videos=[BASE] * 4, seed=1)[0].iterate(**TINY))
    places = [(sample.video_id, *divmod(sample.indices[0], 15)) for sample in plan.iterate(shuffle_buffer=0, **TINY)]
    runs = [list(run) for _, run in itertools.groupby(places, lambda place: place[:2])]
    assert len(runs) == 16 and all(run == sorted(run) for run in runs)
    in_sequence = [(sample.video_id, sample.indices[0]) for sample in plan.iterate(order="sequential", **TINY)]
    assert in_sequence == sorted(in_sequence)


@pytest.mark.parametrize(("count", "num_shards"), [(0, 2), (3, 5), (151, 2), (150, 7)])
@pytest.mark.parametrize("order", ["grouped", "random"])
def test_shards_share_out_the_requests(count, num_shards, order):
    plan, *_ = random_plan(count)
    shards = [requests_of(plan.iterate(shard=s, num_shards=num_shards, order=order, **TINY)) for s in range(num_shards)]
    assert sorted(itertools.chain(*shards)) == list(range(count))
    assert max(map(len, shards)) - min(map(len, shards)) <= 1


@pytest.mark.parametrize("num_shards", [2, 3, 8])
def test_shards_are_balanced_by_cost(num_shards):
    """Most requests are in a few cheap groups, and most of the cost is in lone ones at the end of a long GOP."""
    videos = [odd("one_gop.mp4")] * 200 + [BASE] * 2
    plan = ReadPlan(videos, [*range(200), *[200, 201] * 1500], [59] * 200 + [0] * 3000)
    for epoch in range(5):
        costs = [plan.summary(epoch=epoch, shard=s, num_shards=num_shards).frames_decoded for s in range(num_shards)]
        assert max(costs) - min(costs) <= 2 * 60 and sum(costs) <= plan.summary().frames_decoded + 2 * num_shards


@pytest.mark.parametrize("max_open", [1, 3])
def test_open_files_are_bounded_and_closed(max_open):
    plan, *_ = random_plan()
    before = len(open_files())
    counts = [len(open_files()) - before for _ in plan.iterate(max_open=max_open, **TINY)]
    assert max(counts) == max_open and len(open_files()) == before
    samples = plan.iterate()
    next(samples)
    del samples
    assert len(open_files()) == before


@pytest.mark.parametrize(
    ("bounds", "most"),
    [
        ({"shuffle_buffer": 20}, 20),
        ({"shuffle_buffer": 99, "shuffle_buffer_bytes": 144 * 7 + 1}, 7),
        ({"shuffle_buffer": 0}, 1),
    ],
)
def test_the_shuffle_buffer_is_bounded(bounds, most, monkeypatch):
    plan, *_ = random_plan()
    reading_order, alive = requests_of(plan.iterate(epoch=0, shuffle_buffer=0, **TINY)), weakref.WeakSet()
    original = vt.data.Sample.__init__
    monkeypatch.setattr(vt.data.Sample, "__init__", lambda self, *fields: (original(self, *fields), alive.add(self))[0])
    ahead, held = [], []
    for position, sample in enumerate(plan.iterate(epoch=0, **bounds, **TINY)):
        ahead.append(reading_order.index(sample.request) - position)
        held.append(len(alive))
    assert max(ahead) == most - 1 and max(held) <= most


def test_the_shuffle_buffer_parts_neighbours():
    plan = ReadPlan([odd("one_gop.mp4")], [0] * 600, np.arange(600) % 60)
    steps = [np.abs(np.diff([s.indices[0] for s in plan.iterate(shuffle_buffer=size, **TINY)])) for size in (0, 600)]
    assert steps[0].max() == 1 and 17 < steps[1].mean() < 23


@pytest.mark.plain_build
def test_a_sample_keeps_only_its_own_memory():
    code = """
        from vidtensor.data import ReadPlan
        resident = lambda: int(open("/proc/self/statm").read().split()[1]) * 4096
        plan = ReadPlan([sys.argv[1]], [0] * 600, np.arange(600) % 60)
        list(plan.iterate(transforms=[vt.Resize(8)]))
        before = resident()
        kept = [s for s in plan.iterate(transforms=[vt.Resize((400, 400))]) if s.request % 150 == 0]
        assert len(kept) == 4 and resident() - before < 4 * 480_000 + 2_000_000, resident() - before
    """
    run_python(code, BASE, VIDTENSOR_POOL_MB="0")


@pytest.mark.parametrize(
    "bounds",
    [{}, {"shuffle_buffer": 0}, {"shuffle_buffer": 16}, {"shuffle_buffer_bytes": 500_000}, {"order": "random"}],
)
def test_iteration_resumes_to_the_same_order(bounds, decoders):
    plan, *_ = random_plan(81, num_frames_per_clip=2)
    arguments = {"epoch": 3, "shard": 1, "num_shards": 2, "transforms": [vt.RandomCrop(100)], **bounds}
    samples, states, whole = plan.iterate(**arguments), [], []
    for _ in range(40):
        states.append(json.dumps(samples.state_dict()))
        whole.append(next(samples))
    states.append(json.dumps(samples.state_dict()))
    assert max(map(len, states)) < 250
    for position in (0, 1, 17, 40, 39):
        resumed = pickle.loads(pickle.dumps(plan)).iterate(**arguments)
        resumed.load_state_dict(json.loads(states[position]))
        decoders.clear()
        for got, expected in zip(resumed, whole[position:], strict=True):
            assert got.request == expected.request and (got.data == expected.data).all()
    assert len(decoders) == 1 and frames_decoded(decoders) <= 60


def test_a_state_of_another_order_is_refused():
    state = random_plan()[0].iterate(epoch=1).state_dict()
    with pytest.raises(ValueError, match="its epoch is 1, not 2"):
        random_plan()[0].iterate(epoch=2).load_state_dict(state)
    with pytest.raises(ValueError, match="requests"):
        random_plan(151)[0].iterate(epoch=1).load_state_dict(state)
    with pytest.raises(ValueError, match="later vidtensor"):
        random_plan()[0].iterate(epoch=1).load_state_dict(state | {"version": 2})


def test_a_bad_video_raises_an_error_that_names_it():
    with pytest.raises(vt.OpenError, match=r"no_moov\.mp4"):
        ReadPlan([BASE, damaged("no_moov.mp4")], [0, 1], [0, 0])
    with pytest.raises(vt.OpenError, match=r"videos\[1\]"):
        ReadPlan([BASE, b"junk"], [0, 1], [0, 0])
    samples = ReadPlan([damaged("cut_tail.mp4"), "unused.mp4"], [0, 0], [3, 50]).iterate(order="sequential")
    assert next(samples).request == 0
    for _ in range(2):
        with pytest.raises(vt.DecodeError, match=r"cut_tail\.mp4"):
            next(samples)
    shutil.copy(BASE, "video.mp4")
    plan = ReadPlan(["video.mp4"], [0], [0])
    shutil.copy(odd("vfr.mp4"), "video.mp4")
    with pytest.raises(vt.OpenError, match=r"video\.mp4 has changed"):
        list(plan.iterate())


@pytest.mark.parametrize("on_bad_video", ["skip", "replace"])
def test_bad_videos_are_skipped_or_replaced_and_listed(on_bad_video):
    videos = [BASE, damaged("no_moov.mp4"), "missing.mp4", damaged("cut_tail.mp4")]
    video_ids, frames = np.repeat(range(4), 10), np.tile([0, 5, 10, 20, 25, 30, 35, 40, 50, 59], 4)
    plan = ReadPlan(videos, video_ids, frames, on_bad_video=on_bad_video)
    samples, intact = list(plan.iterate(shuffle_buffer=4)), [*range(10), *range(30, 36)]
    assert sorted(set(requests_of(samples))) == intact and len(samples) == (16 if on_bad_video == "skip" else 40)
    for sample in samples:
        assert oracle.levels_apart(sample.data, oracle.clip_model(BASE, [frames[sample.request]])) <= 0.6
    assert [name.rsplit("/", 1)[1] for name in plan.bad_videos] == ["no_moov.mp4", "missing.mp4", "cut_tail.mp4"]
    assert sum(sample.is_substitute for sample in samples) == len(samples) - 16
    assert all(name in message for name, message in plan.bad_videos.items())
    first, resumed = plan.iterate(epoch=0, shuffle_buffer=4), plan.iterate(shuffle_buffer=4)
    list(itertools.islice(first, 9))
    resumed.load_state_dict(first.state_dict())
    assert requests_of(resumed) == requests_of(samples[9:])


def test_a_plan_of_nothing_but_bad_videos_is_an_error():
    with pytest.raises(vt.OpenError, match=r"1 of the 1 videos.*no_moov"):
        list(ReadPlan([damaged("no_moov.mp4")], [0], [0], on_bad_video="replace").iterate())


def test_arguments_in_any_form():
    frames = np.array([-1, 7], np.int16)
    plan = ReadPlan(iter([BASE.read_bytes(), f"file://{BASE}"]), torch.tensor([0, 1]), frames)
    frames[:] = 0
    assert [s.indices.tolist() for s in plan.iterate(order="sequential")] == [[59], [7]]


@pytest.mark.parametrize(
    ("arguments", "keywords", "error", "message"),
    [
        ((str(BASE), [0], [0]), {}, TypeError, "list of paths"),
        (([3], [0], [0]), {}, TypeError, r"videos\[0\]"),
        (([BASE], [0, 1], [0, 0]), {}, IndexError, "request 1 is for video 1"),
        (([BASE], [0, 0], [0, 60]), {}, IndexError, r"base\.mp4: frame index 60 of request 1"),
        (([BASE], [0], [2**40]), {}, IndexError, "far out of range"),
        (([BASE], [0], [0, 1]), {}, ValueError, "1 video_ids, but 2"),
        (([BASE], [0], [0.5]), {}, TypeError, "integers"),
        (([BASE], [0, 0], [[0], [0, 1]]), {}, ValueError, "one length"),
        (([BASE], [0], [[0, 1]]), {"num_frames_per_clip": 3}, ValueError, "do not apply"),
        (([BASE], [0], [58]), {"num_frames_per_clip": 3, "policy": "error"}, ValueError, "request 0 reaches beyond"),
        (([BASE], [0], [0]), {"on_bad_video": "ignore"}, ValueError, "on_bad_video"),
    ],
)
def test_bad_requests(arguments, keywords, error, message):
    with pytest.raises(error, match=message):
        ReadPlan(*arguments, **keywords)


@pytest.mark.parametrize(
    "keywords",
    [{"shard": 2, "num_shards": 2}, {"max_open": 0}, {"shuffle_buffer": -1}, {"out": 1}, {"size": 3}, {"cache": 5}],
)
def test_bad_arguments_to_iterate_raise_at_once(keywords):
    with pytest.raises((TypeError, ValueError), match=next(iter(keywords))):
        ReadPlan([BASE], [0], [0]).iterate(**keywords)


def test_stored_indexes_save_the_scan_even_after_a_move(decoders):
    shutil.copytree(BASE.parent, "old", ignore=lambda _, names: set(names) - {"intra_refresh.mp4", "plain.ts"})
    videos = ["old/intra_refresh.mp4", "old/plain.ts", damaged("empty.mp4")]
    with pytest.raises(vt.OpenError, match=r"empty\.mp4"):
        IndexStore.build(videos, "indexes.db", threads=1)
    decoders.clear()
    store = IndexStore.build(videos, "indexes.db", on_bad_video="skip")
    assert len(store) == 2 and list(store.bad_videos) == [str(videos[2])] and not decoders
    shutil.move("old", "new")
    plan = pickle.loads(pickle.dumps(ReadPlan(["new/intra_refresh.mp4"], [0], [40], indexes="indexes.db")))
    assert (next(plan.iterate()).data == vt.VideoDecoder(odd("intra_refresh.mp4"))[40]).all()
    assert [at_open for _, at_open in decoders[:2]] == [0, 0] and decoders[2][1] >= 60
    shutil.copy(odd("rot90.mp4"), "new/plain.ts")
    assert next(ReadPlan(["new/plain.ts"], [0], [0], indexes=store).iterate()).data.shape == (1, 3, 160, 120)


def test_an_error_loses_no_result_that_came_before_it():
    def job(video_id, report):
        if video_id == 2:
            raise vt.OpenError("bad")

    for _ in range(50):
        results = for_each_video(VideoList([BASE] * 3), range(3), job, 1, None)
        assert next(results)[0] == 0
        time.sleep(0.002)  # for the other two to finish together
        assert next(results)[0] == 1
        results.close()


def test_readers_of_an_index_store_take_no_lock_and_write_nothing(decoders):
    IndexStore.build([odd("intra_refresh.mp4")], "store/indexes.db", progress=False)
    with closing(sqlite3.connect("store/indexes.db")) as writer:
        writer.execute("BEGIN EXCLUSIVE")
        decoders.clear()
        assert len(IndexStore("store/indexes.db")) == 1
        ReadPlan([odd("intra_refresh.mp4")], [0], [0], indexes="store/indexes.db")
        assert [at_open for _, at_open in decoders] == [0] and os.listdir("store") == ["indexes.db"]


def test_an_index_store_never_overwrites_another_file():
    shutil.copy(BASE, "video.mp4")
    with pytest.raises(ValueError, match="not an intact index store"):
        IndexStore.build([BASE], "video.mp4")
    assert vt.VideoDecoder("video.mp4").index == vt.VideoDecoder(BASE).index
    with pytest.raises(FileNotFoundError):
        IndexStore("missing.db")


def test_plans_need_no_torch():
    code = """
        import vidtensor.data
        list(vt.data.ReadPlan([sys.argv[1]], [0], [0]).iterate())
        assert "torch" not in sys.modules
    """
    run_python(code, BASE)
