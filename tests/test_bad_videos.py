"""What "skip" and "replace" may and may not do to a dataset."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch
from torch.utils.data import DataLoader, Subset
from videos import BASE, damaged, odd

import vidtensor as vt
from vidtensor.data import FrameCache, IndexStore, ReadPlan
from vidtensor.torch import ClipDataset, ClipLoader, PlannedStream
from vidtensor.torch._shared import SharedState

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")
BAD_ROWS = {2, 3, 7, 14}
VIDEOS = [f"missing{row}.mp4" if row in BAD_ROWS else BASE for row in range(20)]
TINY = {"transforms": [vt.RandomResizedCrop(4)]}


def clips(videos=VIDEOS, kind=ClipDataset, **arguments):
    return kind(videos, range(len(videos)), num_frames_per_clip=2, **TINY | arguments)


def rows(batches):
    """Each item's row, and whether it is a substitute."""
    return [
        pair for batch in batches for pair in zip(batch["label"].tolist(), batch["is_substitute"].tolist(), strict=True)
    ]


class Own(ClipDataset):
    def __getitem__(self, index):
        return super().__getitem__(index)


def test_skipping_opens_nothing_up_front_and_renumbers_nothing(decoders):
    dataset = clips(on_bad_video="skip")
    assert len(dataset) == 20 and not decoders and not dataset.bad_videos
    items = [dataset[row] for row in range(20)]
    assert [row for row, item in enumerate(items) if item["is_substitute"]] == sorted(BAD_ROWS)
    assert all(item["label"] < row if row in BAD_ROWS else item["label"] == row for row, item in enumerate(items))
    assert len(dataset) == 20 and "is_substitute" not in clips()[0]


@pytest.mark.parametrize("kind", [ClipDataset, Own])
@pytest.mark.parametrize(
    "loader", [ClipLoader, DataLoader, pytest.param(partial(DataLoader, num_workers=2), marks=pytest.mark.forks)]
)
def test_a_bad_sample_is_left_out_of_its_batch(loader, kind):
    got = rows(loader(clips(kind=kind, on_bad_video="skip"), 2))
    assert [row for row, is_substitute in got if not is_substitute] == [row for row in range(20) if row not in BAD_ROWS]
    assert len(got) == 16 + (loader is not ClipLoader)  # a DataLoader cannot leave out the batch of rows 2 and 3


@pytest.mark.parametrize("on_bad_video", ["skip", "replace"])
@pytest.mark.parametrize(("batch_size", "workers"), [(1, 0), (3, 0), pytest.param(2, 2, marks=pytest.mark.forks)])
def test_a_substitute_stays_within_its_split(on_bad_video, batch_size, workers):
    dataset, splits = clips(on_bad_video=on_bad_video), ([0, 2, 9, 3, 1, 7], [15, 16, 17, 14])
    for split in splits * 3:
        got = rows(DataLoader(Subset(dataset, split), batch_size, num_workers=workers))
        assert {row for row, _ in got} == set(split) - BAD_ROWS
        assert sorted(row for row, is_substitute in got if not is_substitute) == sorted(set(split) - BAD_ROWS)


@pytest.mark.parametrize("kind", [ClipDataset, Own])
def test_no_rank_runs_short_and_a_substitute_is_no_copy(kind):
    def run(rank, **arguments):
        return list(ClipLoader(clips(kind=kind, on_bad_video="skip", seed=0), 1, rank=rank, world_size=2, **arguments))

    for rank in (0, 1):
        batches = run(rank)
        assert len(batches) == 10 and len({batch["geometry"].numpy().tobytes() for batch in batches}) == 10
        assert all(row % 2 == rank for row, _ in rows(batches))
        assert rows(run(rank, pad=False)) == [pair for pair in rows(batches) if not pair[1]]
        torch.testing.assert_close(run(rank, threads=3), batches)


def test_a_stream_marks_its_substitutes():
    plan = ReadPlan(VIDEOS, range(20), [0] * 20, on_bad_video="replace")
    got = rows(DataLoader(PlannedStream(plan, range(20), order="sequential", **TINY), 4))
    assert [at for at, (_, is_substitute) in enumerate(got) if is_substitute] == sorted(BAD_ROWS)
    assert all(row < at if is_substitute else row == at for at, (row, is_substitute) in enumerate(got))


def test_shared_state_is_read_while_other_workers_write_to_it():
    count = 200_000
    shared = SharedState(count, count)

    def read_items():
        for item in range(0, count, 10):
            shared.count_read(item)
            shared.note_bad(item % 500, "bad")

    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(read_items)
        while not reading.done():
            assert not (shared.items_ever_read() % 10).any()
            assert all(video % 10 == 0 for video in shared.bad())
    assert len(shared.items_ever_read()) == count // 10


def read_in_workers(dataset):
    """After an error the iterator is left to the garbage collector, where torch waits 5 seconds for each worker."""
    batches = iter(DataLoader(dataset, 4, num_workers=2))
    try:
        return list(batches)
    finally:
        batches._shutdown_workers()


@pytest.mark.parametrize("on_bad_video", ["skip", "replace"])
@pytest.mark.parametrize(("good", "missing"), [(0, 1), (0, 500), (1, 20), (2, 3)])
@pytest.mark.forks
def test_mostly_bad_videos_are_an_error(good, missing, on_bad_video):
    videos, policy = [f"wrong/{n}.mp4" for n in range(missing)] + [BASE] * good, {"on_bad_video": on_bad_video}
    attempts = [
        lambda: list(ClipLoader(clips(videos, **policy), 4)),
        lambda: read_in_workers(clips(videos, **policy)),
        lambda: ReadPlan(videos, range(len(videos)), [0] * len(videos), **policy),
        lambda: FrameCache.build(videos, "cache", size=8, on_bad_video="skip", progress=False),
        lambda: IndexStore.build(videos, "indexes.db", on_bad_video="skip", progress=False),
    ]
    for attempt in attempts:
        with pytest.raises(vt.OpenError, match="more than half"):
            attempt()


def test_half_is_borne_and_so_is_damage_that_spares_some_clips():
    assert len(rows(ClipLoader(clips([BASE, "missing.mp4"] * 15, on_bad_video="skip"), 4, threads=1))) == 15
    plan = ReadPlan([damaged("cut_tail.mp4")], [0] * 3, [55, 50, 0], on_bad_video="skip")
    assert all([sample.request for sample in plan.iterate(order="random")] == [2] for _ in range(5))
    with pytest.raises(vt.OpenError, match="more than half"):
        list(ReadPlan([damaged("cut_tail.mp4")], [0], [55], on_bad_video="skip").iterate())


def test_videos_that_vanish_in_a_later_epoch_are_an_error_too():
    os.symlink(BASE, "video.mp4")
    loader = ClipLoader(clips(["video.mp4"] * 30, on_bad_video="skip"), 4)
    assert len(rows(loader)) == 30
    os.remove("video.mp4")
    with pytest.raises(vt.OpenError, match=r"more than half.*No such file"):
        list(loader)


class BrokenLabels(list):
    def __getitem__(self, index):
        raise OSError("the labels are gone")


@pytest.mark.parametrize("on_bad_video", ["skip", "replace"])
def test_a_mistake_in_the_arguments_is_no_videos_fault(on_bad_video):
    mistakes = [
        ({"transforms": [vt.Letterbox(300, fill=(1, 2, 3))], "color": "gray"}, ValueError, "three values"),
        ({"transforms": [vt.Letterbox(300, fill=9), vt.CenterCrop(400)]}, ValueError, "two different colours"),
        ({"labels": BrokenLabels(range(4))}, OSError, "labels are gone"),
    ]
    for arguments, error, message in mistakes:
        dataset = ClipDataset([BASE] * 4, num_frames_per_clip=1, on_bad_video=on_bad_video, **arguments)
        with pytest.raises(error, match=message):
            dataset[0]
        assert not dataset.bad_videos
    short = clips(
        [BASE, odd("three_frames.mp4"), BASE], num_indices_between_frames=9, policy="error", on_bad_video=on_bad_video
    )
    assert [item["is_substitute"] for item in short] == [False, True, False]
