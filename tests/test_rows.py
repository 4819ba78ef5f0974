"""A ClipDataset's rows: their spans, the ways of sampling in them, their views, and columns that are read lazily."""

import csv
import io
import pickle
import shutil
import threading
import tracemalloc
from pathlib import Path

import numpy as np
import oracle
import pandas as pd
import pytest
import torch
from torch.utils.data import DataLoader
from torchvision.transforms import v2
from videos import BASE, case, encode, frames_decoded, odd

import vidtensor as vt
from vidtensor.data import FrameCache
from vidtensor.data._pipeline import Opener
from vidtensor.torch import ClipDataset, ClipLoader

SAMPLINGS = ["random", "regular", "segments", "uniform"]
TINY = [vt.Resize((6, 8))]


def frames_of(dataset, item=0):
    return dataset[item]["frame_indices"].tolist()


def assert_shows(item, path):
    size = item["video"].shape[-2:]
    clips, maps = item["video"].reshape(-1, *item["video"].shape[-4:]), item["geometry"].reshape(-1, 2, 3)
    for clip, geometry in zip(clips, maps, strict=True):
        model = oracle.clip_model(path, item["frame_indices"], oracle.following(geometry, tuple(size)))
        assert oracle.levels_apart(clip.numpy(), model) <= 0.6


# ---- Spans ----


@pytest.mark.parametrize("policy", ["repeat_last", "wrap"])
@pytest.mark.parametrize(
    "spacing", [{}, {"seconds_between_frames": 0.1}, {"seconds_between_frames": 0.07}, *SAMPLINGS[1:]]
)
@pytest.mark.parametrize("path", [BASE, odd("vfr.mp4"), odd("midgop.ts")], ids=lambda path: path.name)
def test_no_frame_comes_from_outside_its_span(path, spacing, policy):
    index, rng = vt.VideoDecoder(path).index, np.random.default_rng(0)
    pts, ends = index.pts_seconds, index.pts_seconds + index.duration_seconds
    starts = np.r_[rng.uniform(pts[0], pts[-1], 25), pts[[0, 7, -1]]]
    stops = starts + rng.choice([0.004, 0.05, 0.2, 0.6, 50], len(starts))
    arguments = {"sampling": spacing} if isinstance(spacing, str) else spacing
    spans = {"start_seconds": starts, "end_seconds": stops, "clips_per_video": 2}
    dataset = ClipDataset(
        [path] * len(starts), num_frames_per_clip=5, policy=policy, transforms=TINY, **spans, **arguments
    )
    for item in (dataset[number] for number in range(len(dataset))):
        frames, start, stop = item["frame_indices"].numpy(), starts[item["index"]], stops[item["index"]]
        assert (pts[frames] < stop).all() and (ends[frames] > start).all()
        assert np.array_equal(item["pts_seconds"], pts[frames])
        if path == BASE and stop - start > 0.04:
            assert (pts[frames] > start - 1.1e-3).all()
    assert_shows(item, path)


def test_every_start_within_a_span_is_drawn():
    dataset = ClipDataset([BASE], num_frames_per_clip=3, num_indices_between_frames=2, start_seconds=1, end_seconds=1.3)
    assert {tuple(frames_of(dataset)) for _ in range(60)} == {(n, n + 2, n + 4) for n in range(30, 35)}


@pytest.mark.parametrize(
    ("arguments", "frames", "padding"),
    [
        ({}, [15, 16, 17, 18, 19, 20, 20, 20], 2),
        ({"policy": "wrap", "num_indices_between_frames": 2}, [15, 17, 19, 15, 17, 19, 15, 17], 5),
        ({"seconds_between_frames": 0.1}, [15, 18, 18, 18, 18, 18, 18, 18], 6),
        ({"seconds_between_frames": 0.045}, [15, 16, 17, 19, 20, 20, 20, 20], 3),
        ({"seconds_between_frames": 0.025}, [15, 15, 16, 17, 18, 18, 19, 20], 0),
        ({"sampling": "uniform"}, [15, 16, 16, 17, 18, 19, 19, 20], 0),
        ({"sampling": lambda index, first, stop, rng: [stop - 1, first], "policy": "wrap"}, [20, 15] * 4, 6),
    ],
)
def test_padding_is_marked(arguments, frames, padding):
    item = ClipDataset([BASE], num_frames_per_clip=8, start_seconds=0.5, end_seconds=0.7, **arguments)[0]
    assert item["frame_indices"].tolist() == frames
    assert item["is_padding"].tolist() == [False] * (8 - padding) + [True] * padding
    assert_shows(item, BASE)


def test_a_still_that_began_before_a_span_is_in_it():
    pts = vt.VideoDecoder(path := case("burst_then_still.mp4")).index.pts_seconds
    still = int(np.diff(pts).argmax())
    start, stop = pts[still] + 0.5, pts[still + 1] + 0.01
    dataset = ClipDataset([path], num_frames_per_clip=3, sampling="uniform", start_seconds=start, end_seconds=stop)
    assert frames_of(dataset) == [still] * 3


@pytest.mark.parametrize(
    "column",
    [
        list,
        np.array,
        torch.tensor,
        lambda values: pd.Series(values, index=[7, 0, 0]),
        lambda values: pd.Series(values, index=list("abc"), dtype="Float64"),
        lambda values: pd.to_timedelta(pd.Series(values), unit="s"),
        lambda values: pd.to_timedelta(values, unit="s").to_numpy(),
        lambda values: next(csv.reader(io.StringIO(", ".join(map(str, values))))),
    ],
)
def test_spans_and_labels_of_any_column(column):
    videos, labels = pd.Series([str(BASE)] * 3, index=[2, 1, 0]), pd.Series([5, 6, 7], index=[9, 0, 1], dtype="int8")
    spans = {"start_seconds": column([0.1, 1.0, 1.9]), "end_seconds": column([0.2, 1.1, 2.0])}
    [batch] = DataLoader(ClipDataset(videos, labels, num_frames_per_clip=3, **spans), 3)
    assert batch["frame_indices"].tolist() == [[3, 4, 5], [30, 31, 32], [57, 58, 59]]
    assert batch["label"].tolist() == [5, 6, 7] and batch["label"].dtype == torch.int64


@pytest.mark.parametrize(
    ("start", "end", "problem"),
    [
        (1, 1, "is empty"),
        (1, 0.5, "is reversed"),
        (-1, 1, "begins before"),
        (0, np.nan, "lacks a time"),
        (2, 3, "is outside"),
    ],
)
def test_a_bad_span_names_its_row(start, end, problem):
    spans = {"start_seconds": [0, 0, start], "end_seconds": pd.Series([1, 1, end], index=[2, 1, 0])}
    with pytest.raises(ValueError, match=f"span of row 2, .*{problem}"):
        dataset = ClipDataset([BASE] * 3, num_frames_per_clip=2, **spans)
        assert problem == "is outside"
        dataset[2]
    dataset = ClipDataset([BASE] * 3, num_frames_per_clip=2, on_bad_video="skip", **spans)
    assert [batch["index"].tolist() for batch in ClipLoader(dataset, 3)] == [[0, 1]]
    assert "row 2" in dataset.bad_videos[str(BASE)]


def test_each_bad_row_of_one_video_is_listed():
    dataset = ClipDataset([BASE] * 5, num_frames_per_clip=2, start_seconds=[0, 7, 0, 8, 0], on_bad_video="skip")
    list(ClipLoader(dataset, 5))
    assert list(dataset.bad_videos) == [f"{BASE} (videos[1])", f"{BASE} (videos[3])"]


def test_rows_of_one_video_share_its_decoder_and_its_index(decoders):
    path = encode("long.mkv", "-preset ultrafast -g 10")
    list(ClipLoader(ClipDataset([path] * 10, num_frames_per_clip=2, start_seconds=np.arange(10) / 6), 2, threads=1))
    assert len(decoders) == 1
    dataset = ClipDataset([path, BASE, path], num_frames_per_clip=2, max_open=1)
    list(DataLoader(dataset))
    assert [reader.timeline.core.is_loaded() for reader, _ in decoders[1::2]] == [False, True]


# ---- Sampling ----


def test_segments_and_their_middles():
    dataset = ClipDataset(
        [BASE], num_frames_per_clip=4, sampling="segments", start_seconds=1, end_seconds=1.4, transforms=TINY
    )
    drawn = np.array([frames_of(dataset) for _ in range(60)])
    assert [set(column) for column in drawn.T] == [{30 + 3 * part + n for n in range(3)} for part in range(4)]
    assert len(np.unique(drawn, axis=0)) > 30
    uneven = ClipDataset([BASE], num_frames_per_clip=32, sampling="segments", transforms=TINY)
    assert all((np.diff(frames_of(uneven)) > 0).all() for _ in range(10))
    assert frames_of(ClipDataset([BASE], num_frames_per_clip=4, sampling="uniform")) == [7, 22, 37, 52]
    two = ClipDataset([BASE], num_frames_per_clip=3, sampling="uniform", clips_per_video=2)
    assert [frames_of(two, item) for item in range(2)] == [[5, 25, 45], [15, 35, 55]]


@pytest.mark.parametrize("sampling", ["segments", "uniform"])
def test_a_span_with_just_enough_frames_gives_them_all(sampling):
    dataset = ClipDataset([BASE], start_seconds=0.51, end_seconds=0.777, num_frames_per_clip=8, sampling=sampling)
    assert frames_of(dataset) == list(range(16, 24))


def test_segments_are_parts_of_time():
    index = vt.VideoDecoder(path := case("burst_then_still.mp4")).index
    edges = np.linspace(0, index.pts_seconds[-1] + index.duration_seconds[-1], 7)
    for sampling in ("segments", "uniform"):
        frames = frames_of(ClipDataset([path], num_frames_per_clip=6, sampling=sampling))
        starts = index.pts_seconds[frames]
        assert (starts < edges[1:]).all() and (starts + index.duration_seconds[frames] > edges[:-1]).all()


def backwards(index, first, stop, rng):
    return np.sort(rng.integers(first, stop, 2 + index))[::-1]


def test_a_function_chooses_the_frames():
    def batches(**loading):
        dataset = ClipDataset([BASE] * 2, sampling=backwards, start_seconds=[0, 1.5], clips_per_video=3, seed=0)
        return list(ClipLoader(dataset, 3, **loading))

    first, second = batches(threads=1)
    assert first["frame_indices"].shape == (3, 2) and second["frame_indices"].min() >= 45
    assert len(second["frame_indices"].unique(dim=0)) == 3
    torch.testing.assert_close(batches(threads=3), [first, second], rtol=0, atol=0)
    for at in range(3):
        assert_shows({name: values[at] for name, values in second.items()}, BASE)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"sampling": lambda *_: [29, 31], "start_seconds": 1}, IndexError, r"row 0, 29 to 31.*range\(30, 60\)"),
        ({"sampling": lambda *_: [0.5]}, TypeError, "integers"),
        ({"sampling": lambda *_: []}, ValueError, "only 0"),
        ({"sampling": lambda *_: [1, 2, 3]}, ValueError, "num_frames_per_clip is 2"),
        ({"sampling": "segments", "num_indices_between_frames": 2}, ValueError, "spaces the frames itself"),
        ({"end_seconds": 0.02, "policy": "error"}, ValueError, "span of row 0"),
        ({"start_seconds": [0, 1]}, ValueError, "2 times for 1 videos"),
        ({"start_seconds": ["0:01"]}, TypeError, "start_seconds of row 0"),
        ({"start_seconds": 2, "end_seconds": 1, "on_bad_video": "skip"}, ValueError, "reversed"),
        ({"num_frames_per_clip": None}, TypeError, "num_frames_per_clip is needed"),
        ({"views": 0}, ValueError, "views"),
        ({"postprocess": "flip"}, TypeError, "postprocess"),
        ({"postprocess": lambda item: None}, TypeError, "must return the item"),
        ({"postprocess": lambda item: Path("none").read_text(), "on_bad_video": "skip"}, FileNotFoundError, "none"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        ClipDataset([BASE], **{"num_frames_per_clip": 2} | arguments)[0]


# ---- Views ----


@pytest.mark.parametrize("cache", [None, "lossless", "raw"])
@pytest.mark.parametrize("buffer", [0, 8])
def test_views(cache, buffer):
    cache = cache and FrameCache.lazy("cache", format=cache)
    arguments = {"num_frames_per_clip": 3, "clips_per_video": 4, "seed": 0, "cache": cache, "start_seconds": 1.5}
    arguments["transforms"] = [vt.RandomResizedCrop((20, 24)), vt.RandomHorizontalFlip()]
    [one], [three] = (
        ClipLoader(ClipDataset([BASE], views=views, **arguments), 4, shuffle=True, shuffle_buffer=buffer)
        for views in (1, 3)
    )
    assert three["video"].shape == (4, 3, 3, 3, 20, 24) and len(three["geometry"].flatten(0, 1).unique(dim=0)) == 12
    assert torch.equal(three["video"][:, 0], one["video"]) and torch.equal(three["frame_indices"], one["frame_indices"])
    whole = ClipDataset([BASE], cache=cache, num_frames_per_clip=60, dtype="float32")[0]["video"].double().numpy()
    for views, frames, maps in zip(three["video"], three["frame_indices"], three["geometry"], strict=True):
        for view, geometry in zip(views, maps, strict=True):
            expected = np.stack([oracle.following(geometry, (20, 24))(frame) for frame in whole[frames]])
            assert (
                np.abs(view.numpy() - 255 * expected).mean() < 1.5
            )  # the whole frames were clipped before this resize


def test_views_are_decoded_once(decoders):
    decoded = []
    for arguments in ({}, {"views": 2, "transforms": [vt.RandomCrop(99), vt.ThreeCrop(50)]}):
        decoders.clear()
        item = ClipDataset([odd("one_gop.mp4")], num_frames_per_clip=3, sampling="regular", **arguments)[0]
        decoded.append(frames_decoded(decoders))
    assert decoded[0] == decoded[1] and item["video"].shape == (6, 3, 3, 50, 50)
    assert_shows(item, odd("one_gop.mp4"))
    copies = ClipDataset([BASE], num_frames_per_clip=2, views=3, layout="CNHW", transforms=TINY)[0]
    assert copies["video"].shape == (3, 3, 2, 6, 8) and copies["geometry"].shape == (3, 2, 3)
    assert (copies["video"] == copies["video"][0]).all()


# ---- Postprocessing ----


def augment(item):
    noise = torch.randn_like(torch.empty(2)) + torch.empty(2).uniform_()
    return {"pixel_values": v2.RandAugment()(item["video"]), "noise": noise, "index": item["index"]}


def test_what_postprocess_draws_depends_on_the_item_alone():
    def dataset():
        return ClipDataset([BASE] * 4, num_frames_per_clip=2, clips_per_video=3, postprocess=augment, seed=0)

    def items(loader):
        return sorted(tuple(batch[name][at].numpy().tobytes() for name in batch) for batch in loader for at in range(3))

    state, expected = torch.get_rng_state(), items(loader := ClipLoader(dataset(), 3, threads=1))
    assert torch.equal(torch.get_rng_state(), state) and len({item[1] for item in expected + items(loader)}) == 24
    assert items(ClipLoader(dataset(), 3, threads=4, shuffle=True)) == expected
    assert items(ClipLoader(dataset(), 3, threads=4, shuffle=True, shuffle_buffer=6)) == expected
    assert items(DataLoader(dataset(), 3, shuffle=True)) == expected


def test_a_renamed_clip_is_not_copied_and_any_result_is_collated():
    places = []

    def rename(item):
        places.append(item["video"].data_ptr())
        return {"pixel_values": item["video"]}

    for kind in (DataLoader, ClipLoader):
        places.clear()
        [batch] = kind(ClipDataset([BASE] * 3, num_frames_per_clip=2, postprocess=rename), 3)
        assert list(batch) == ["pixel_values"] and batch["pixel_values"].data_ptr() == min(places)
        pairs = ClipDataset(
            [BASE] * 3, [4, 5, 6], num_frames_per_clip=2, postprocess=lambda it: (it["video"], it["label"])
        )
        [(clips, labels)] = kind(pairs, 3)
        assert clips.shape == (3, 2, 3, 120, 160) and labels.tolist() == [4, 5, 6]


# ---- Lazy rows ----


class Column:
    def __init__(self, count, values):
        self.count, self.values, self.asked = count, values, []

    def __len__(self):
        return self.count

    def __getitem__(self, row):
        assert type(row) is int and 0 <= row < self.count
        self.asked.append(row)
        return self.values[row % len(self.values)]


@pytest.mark.parametrize("buffer", [0, 16])
def test_only_the_rows_of_a_batch_are_touched(buffer):
    def loader():
        videos, starts = Column(3_000_000, [BASE, odd("rot90.mp4")]), Column(3_000_000, [0, 0.5])
        dataset = ClipDataset(videos, range(3_000_000), start_seconds=starts, num_frames_per_clip=2, transforms=TINY)
        return ClipLoader(dataset, 4, shuffle=True, shuffle_buffer=buffer, threads=1), videos

    next(iter(loader()[0]))
    tracemalloc.start()
    first, videos = loader()
    batch = next(batches := iter(first))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * len(videos) and len(videos.asked) < 40 and len(videos.asked) == len(set(videos.asked))
    assert torch.equal(batch["label"], batch["index"]) and batch["index"].max() > 100_000
    for at, row in enumerate(batch["index"]):
        assert_shows({name: values[at] for name, values in batch.items()}, videos.values[row % 2])
    (resumed := loader()[0]).load_state_dict(first.state_dict())
    torch.testing.assert_close(next(iter(resumed)), next(batches), rtol=0, atol=0)


def test_every_kind_of_row(monkeypatch):
    shutil.copy(BASE, "é.mp4")
    data = BASE.read_bytes()
    rows = [{"bytes": data, "path": "gone.mp4"}, {"bytes": None, "path": "é.mp4"}, {"path": "é.mp4"}, bytearray(data)]
    rows += [np.str_("é.mp4"), np.array(["é.mp4".encode()])[0], vt.FileRange("é.mp4", 0, len(data))]
    datasets = [ClipDataset(videos, num_frames_per_clip=2) for videos in (Column(7, rows), iter(rows), rows)]
    monkeypatch.chdir("/")
    for dataset in datasets:
        for row in range(7):
            assert_shows(pickle.loads(pickle.dumps(dataset))[row], BASE)


@pytest.mark.parametrize("row", [None, np.float64("nan"), {"bytes": None, "path": None}])
def test_a_row_without_a_video_is_a_bad_one(row):
    with pytest.raises(TypeError, match=r"videos\[1\] has no video"):
        ClipDataset(Column(2, [BASE, row]), num_frames_per_clip=2)[1]
    for videos in (Column(3, [BASE, row]), [BASE, row, BASE]):
        loader = ClipLoader(ClipDataset(videos, num_frames_per_clip=2, on_bad_video="skip"), 3)
        assert [batch["index"].tolist() for batch in loader] == [[0, 2]] and list(loader.bad_videos) == ["videos[1]"]


@pytest.mark.parametrize(("row", "message"), [({"video": "a.mp4"}, r'dataset\["video"\]'), (np.int64(3), "not int64")])
def test_a_row_of_the_wrong_kind_is_named(row, message):
    with pytest.raises(TypeError, match=rf"videos\[1\].*{message}"):
        ClipDataset([BASE, row], num_frames_per_clip=2)
    with pytest.raises(TypeError, match=rf"videos\[1\].*{message}"):
        ClipDataset(Column(2, [BASE, row]), num_frames_per_clip=2, on_bad_video="skip")[1]


def test_a_dataloader_without_workers_decodes_on_threads_but_keeps_your_code_on_its_own(monkeypatch):
    class Watched(Column):
        def __getitem__(self, row):
            users.add(threading.get_ident())
            return super().__getitem__(row)

    def batches(threads):
        monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
        videos, labels = Watched(10, [BASE, odd("vfr.mp4"), "missing.mp4", None, BASE]), Watched(10, [1, 2, 3])
        arguments = {"postprocess": lambda item: item | {"thread": threading.get_ident()}, "on_bad_video": "replace"}
        dataset = ClipDataset(videos, labels, num_frames_per_clip=2, transforms=TINY, seed=0, **arguments)
        return list(DataLoader(dataset, 5))

    users, openers, open_video = set(), set(), Opener.open
    monkeypatch.setattr(Opener, "open", lambda *given: openers.add(threading.get_ident()) or open_video(*given))
    torch.testing.assert_close(batches(3), batches(1), rtol=0, atol=0)
    assert users == {threading.get_ident()} and openers > users
