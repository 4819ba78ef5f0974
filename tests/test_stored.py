"""Saved indexes and pickles: their round trips and what is refused; and the fixtures of every released format."""

import copy
import io
import itertools
import json
import os
import pickle
import shutil
import warnings
from pathlib import Path

import numpy as np
import oracle
import pytest
import torch
from videos import BASE, case, damaged, odd

import vidtensor as vt
from vidtensor.data import FrameCache, ReadPlan, Sample
from vidtensor.torch import ClipDataset, ClipLoader, PlannedStream

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.mark.parametrize(
    ("name", "method"), [("editlist.mp4", "table"), ("midgop.ts", "scanned"), ("packed.avi", "counted")]
)
def test_an_index_of_format_1_still_opens(name, method):
    index = vt.VideoIndex.from_bytes((FIXTURES / f"{name}.index-1").read_bytes())
    fresh = vt.VideoDecoder(odd(name)).index
    assert index.method == method
    for field in ("pts_seconds", "duration_seconds", "keyframe_indices"):
        np.testing.assert_allclose(getattr(vt.VideoDecoder(odd(name), index=index).index, field), getattr(fresh, field))
    np.testing.assert_allclose(index.pts_seconds, fresh.pts_seconds - fresh.pts_seconds[0], atol=1e-9)
    checksums = oracle.check_frames(odd(name), oracle.sequential_decode(odd(name)), index=index)
    oracle.check_histories(odd(name), checksums, 10, index=index)


def test_pickles_of_format_1_still_open():
    """fixtures/README.md says how they were made."""
    stored = pickle.loads((FIXTURES / "objects.pickle-1").read_bytes())
    transforms = [vt.RandomResizedCrop(8), vt.Normalize(0.5, 0.25)]
    fresh = vt.VideoDecoder(odd("three_frames.mp4"), transforms=transforms, dtype="bfloat16", layout="CNHW", seed=3)
    expected = fresh.get_frames_at([2, 0])
    for batch in (stored["batch"], stored["decoder"].get_frames_at([2, 0])):
        torch.testing.assert_close(torch.from_dlpack(batch), torch.from_dlpack(expected))
        assert (batch.geometry == expected.geometry).all() and batch[0].pts_seconds == expected[0].pts_seconds
    assert torch.equal(torch.from_dlpack(stored["frame"]), torch.from_dlpack(stored["batch"][1]))
    assert (stored["index"].pts_seconds == fresh.index.pts_seconds).all()
    assert (stored["metadata"].pixel_format, stored["metadata"].num_frames) == ("yuv420p", 3)
    assert stored["metadata"].container_start_seconds == 0
    assert (stored["limits"], stored["stats"].frames_converted) == (vt.Limits(max_frames=9), 2)
    assert str(stored["error"]) == "gone" and type(stored["error"]) is vt.DecodeError
    assert len(stored["transforms"]) == 13
    for transform in stored["transforms"]:
        assert fresh.get_frame_at(0, transforms=[transform]).data.shape[0] == 3


def test_an_index_round_trips():
    index = vt.VideoDecoder(odd("vfr.mp4")).index
    assert (
        vt.VideoIndex.from_bytes(index.to_bytes())
        == pickle.loads(pickle.dumps(index))
        == index
        != vt.VideoDecoder(BASE).index
    )
    assert not index.pts_seconds.flags.writeable


def test_any_corruption_of_an_index_is_refused():
    data = vt.VideoDecoder(BASE).index.to_bytes()
    for at in range(len(data)):
        for bad in (data[:at], data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :]):
            with pytest.raises(ValueError, match="index"):
                vt.VideoIndex.from_bytes(bad)
    with pytest.raises(vt.OpenError, match="version 4"):
        vt.VideoIndex.from_bytes(data[:4] + b"\4" + data[5:])


def test_a_stale_index_is_refused():
    data, index = BASE.read_bytes(), vt.VideoDecoder(BASE).index
    for other in (odd("one_gop.mp4"), odd("nocount.mkv"), data + b"\0", data[:-1] + b"?"):
        with pytest.raises(vt.OpenError, match="index does not match"):
            vt.VideoDecoder(other, index=index)
    with pytest.raises(vt.OpenError, match="stream 1, not of stream 0"):
        vt.VideoDecoder(odd("still_first.mkv"), stream_index=0, index=vt.VideoDecoder(odd("still_first.mkv")).index)


def test_a_decoder_pickles_with_its_options_and_without_its_file():
    shutil.copy(BASE, "here.mp4")
    decoder = vt.VideoDecoder("here.mp4", transforms=[vt.RandomCrop(9)], dtype=torch.float16, seed=5, threads=2)
    decoder.label = "mine"
    data = pickle.dumps(decoder)
    assert len(data) < BASE.stat().st_size / 8
    os.mkdir("elsewhere")
    os.chdir("elsewhere")
    twins, expected = (pickle.loads(data), copy.deepcopy(decoder)), decoder[40]
    for twin in twins:
        assert twin.label == "mine" and expected.dtype == np.float16 and (twin[40] == expected).all()
    shutil.copy(odd("vfr.mp4"), "../here.mp4")
    with pytest.raises(vt.OpenError, match="file has changed"):
        pickle.loads(data)


@pytest.mark.parametrize("wrap", [bytes, memoryview, io.BytesIO])
def test_a_decoder_on_memory_pickles_with_it(wrap):
    decoder = vt.VideoDecoder(wrap(BASE.read_bytes()))
    assert (pickle.loads(pickle.dumps(decoder))[33] == decoder[33]).all()


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(("format", "version", "levels"), [("jpeg", 1, 4), ("lossless", 1, 0.3), ("jpeg", 3, 4)])
def test_a_frame_cache_still_opens(format, version, levels):
    video, cache = odd("three_frames.mp4"), FrameCache(FIXTURES / f"{format}.cache-{version}")
    assert (cache.size, cache.format) == (24, format) and video in cache
    [sample] = ReadPlan([video], [0], [[2, 0, 1]]).iterate(cache=cache)
    expected = oracle.clip_model(video, [2, 0, 1], lambda image: oracle.resize(image, (24, 32)))
    assert np.abs(sample.data - 255 * expected).mean() < levels


def test_an_index_store_of_format_1_still_opens(decoders):
    [sample] = ReadPlan([odd("midgop.ts")], [0], [7], indexes=FIXTURES / "indexes.store-1").iterate()
    assert [at_open for _, at_open in decoders] == [0, 0]
    assert oracle.levels_apart(sample.data, oracle.clip_model(odd("midgop.ts"), [7])) <= 0.6


def stored_order_cases():
    """The iterators and loaders of loaders.state-1, made afresh."""
    videos, requests = [BASE, odd("one_gop.mp4"), odd("av1_g2.mp4")], np.arange(70)
    plan = ReadPlan(videos, requests % 3, requests**2 % 59, num_frames_per_clip=2, seed=7)
    options = {"transforms": [vt.RandomResizedCrop(4)]}
    dataset = ClipDataset(videos, num_frames_per_clip=2, clips_per_video=7, seed=7, **options)
    return {
        "grouped": plan.iterate(epoch=2, shard=1, num_shards=3, shuffle_buffer=6, **options),
        "bytes": plan.iterate(shuffle_buffer_bytes=500, **options),
        "random": plan.iterate(order="random", **options),
        "clips": ClipLoader(dataset, 2, shuffle=True, rank=1, world_size=2),
        "stream": ClipLoader(PlannedStream(plan, shuffle_buffer=5, **options), 8),
    }


def what_comes(source):
    return [
        [item.request, *item.geometry.ravel()] if isinstance(item, Sample) else item["frame_indices"].flatten().tolist()
        for item in source
    ]


def test_loader_states_of_format_1_still_resume_to_the_same_order():
    stored = json.loads((FIXTURES / "loaders.state-1").read_text())
    for name, source in stored_order_cases().items():
        source.load_state_dict(stored[name]["state"])
        for got, expected in zip(what_comes(source), stored[name]["rest"], strict=True):
            assert got == pytest.approx(expected)


def test_pickled_plans_and_datasets_of_format_1_still_open():
    stored, frames = (
        pickle.loads((FIXTURES / "training.pickle-1").read_bytes()),
        vt.VideoDecoder(odd("three_frames.mp4"))[:],
    )
    crops = frames[:, :, :4, :4]
    assert [(sample.data == frames[[2 - sample.request]]).all() for sample in stored["plan"].iterate()] == [True] * 2
    assert (stored["sample"].data == crops[2]).all() and stored["summary"] == stored["plan"].summary()
    assert (stored["dataset"][0]["video"].numpy() == crops).all() and list(stored["dataset"].bad_videos) == [
        "videos[1]"
    ]
    assert [
        (item["label"], (item["video"].numpy() == crops[2 - item["index"]]).all()) for item in stored["stream"]
    ] == [
        ("b", True),
        ("a", True),
    ]
    assert [batch["video"].shape for batch in stored["loader"]] == [(1, 3, 3, 4, 4)]


def test_pickled_frames_and_presets_of_format_1_still_open():
    stored = pickle.loads((FIXTURES / "frames.pickle-1").read_bytes())
    assert stored["frame"].desc == stored["desc"] == vt.MediaDesc(4, 2, "nv12", "bt709", "tv", device="cpu")
    assert (stored["frame"].to_array() == np.arange(12).reshape(3, 4)).all()
    shapes = [vt.VideoDecoder(BASE, **options)[:2].shape[2:] for options in stored["presets"]]
    assert shapes == [(7, 7), (64, 96)]


@pytest.mark.parametrize("name", ["sound_first.ts", "pause_before_last.flv", "upside_down_sei.mp4", "hdr_pq_4000.mp4"])
def test_an_index_of_format_1_gains_its_start_its_end_and_its_bitstreams_hints_from_the_file(name):
    stored = pickle.loads(pickle.dumps(vt.VideoIndex.from_bytes((FIXTURES / f"{name}.index-1").read_bytes())))
    decoder, fresh = vt.VideoDecoder(case(name), index=stored), vt.VideoDecoder(case(name))
    assert decoder.stats.frames_decoded == 0 and decoder.index == fresh.index != stored
    assert decoder.metadata == fresh.metadata and (decoder[:] == fresh[:]).all()


@pytest.mark.parametrize("format", ["jpeg", "lossless"])
def test_entries_of_format_1_are_used_only_where_they_hold_what_the_video_now_gives(format):
    names = ["hdr_pq_4000.mp4", "crop_clap.mp4", "upside_down_sei.mp4", "alpha_track.avif", "sound_first.ts"]
    videos, cache = [*map(case, names)], FrameCache(shutil.copytree(FIXTURES / f"cases-{format}.cache-1", "cache"))
    assert [video in cache for video in videos] == [format == "lossless", False, False, False, True]
    plan, options = ReadPlan(videos, range(5), [2] * 5), {"order": "sequential", "transforms": [vt.Resize((8, 16))]}

    def check(given):
        for got, expected in zip(plan.iterate(cache=given, **options), plan.iterate(**options), strict=True):
            assert np.abs(got.data - expected.data.astype(int)).mean() < (6 if format == "jpeg" else 0.1)

    with pytest.warns(RuntimeWarning, match="stale"):
        check(cache)
    with warnings.catch_warnings(action="error"):
        check(FrameCache.build(videos, "cache", progress=False))
    assert len(list(Path("cache").glob("*.mkv"))) == 5


def default_order_cases():
    """The iterators and loaders of defaults.state-1, whose arguments are left to defaults that have since changed."""
    videos, requests = [BASE, damaged("no_moov.mp4"), odd("one_gop.mp4"), odd("av1_g2.mp4")], np.arange(40)
    plan, options = ReadPlan(videos, requests % 2 * 2, requests**2 % 59), {"transforms": [vt.RandomResizedCrop(4)]}
    skipping = ClipDataset(videos, num_frames_per_clip=2, clips_per_video=5, on_bad_video="skip", **options)
    return {
        "skip": ClipLoader(skipping, 2, shuffle=True),
        "ranks": ClipLoader(ClipDataset([BASE] * 17, num_frames_per_clip=2, **options), 2, rank=1, world_size=2),
        "stream": ClipLoader(PlannedStream(plan, **options), 4),
        "iterator": plan.iterate(**options),
    }


def all_that_comes(source):
    columns = ("index", "frame_indices", "geometry")
    return [
        [item.request, *item.geometry.ravel().tolist()]
        if isinstance(item, Sample)
        else [number for name in columns for number in item[name].flatten().tolist()]
        for item in source
    ]


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("name", ["skip", "ranks", "stream", "iterator"])
def test_states_resume_as_they_were_made_under_the_defaults_of_their_time(name, version):
    stored, source = json.loads((FIXTURES / f"defaults.state-{version}").read_text())[name], default_order_cases()[name]
    source.load_state_dict(stored["state"])
    [first] = all_that_comes(itertools.islice(source, 1))
    again = default_order_cases()[name]
    again.load_state_dict(json.loads(json.dumps(source.state_dict())))
    for got, expected in zip([first, *all_that_comes(again)], stored["rest"], strict=True):
        assert got == pytest.approx(expected)


@pytest.mark.parametrize("name", ["bytes", "iterator", "padded"])
def test_states_of_format_1_keep_the_buffer_of_uncropped_pictures_and_their_padding(name):
    plan = ReadPlan([case("crop_clap.mp4")], [0] * 24, range(24))
    source = {
        "bytes": ClipLoader(PlannedStream(plan, shuffle_buffer_bytes=500_000), 1),
        "iterator": plan.iterate(shuffle_buffer_bytes=500_000),
        "padded": ClipLoader(PlannedStream(plan, order="sequential", rank=4, world_size=5), 1),
    }[name]
    stored = json.loads((FIXTURES / "cropped.state-1").read_text())[name]
    source.load_state_dict(stored["state"])
    assert [row[0] for row in all_that_comes(source)] == stored["rest"]


def test_a_pickled_subset_of_format_1_keeps_its_rows():
    subset = pickle.loads((FIXTURES / "subset.pickle-1").read_bytes())
    for twin in (subset, copy.deepcopy(subset)):
        assert (len(twin.dataset), twin[0]["label"], twin[0]["is_substitute"]) == (2, "c", False)


def test_what_was_stored_in_format_2_still_opens():
    """fixtures/README.md says how it was made."""
    video = case("hdr_pq_4000.mp4")
    expected = oracle.tone_mapped(oracle.clip_model(video, [0])[0], "smpte2084", peak=4000)
    index = vt.VideoIndex.from_bytes((FIXTURES / "sound_first.ts.index-2").read_bytes())
    assert index.pts_seconds[0] == pytest.approx(0.510911, abs=1e-6)
    assert (vt.VideoDecoder(case("sound_first.ts"), index=index)[:] == vt.VideoDecoder(case("sound_first.ts"))[:]).all()
    with warnings.catch_warnings(action="error"):
        [sample] = ReadPlan([video], [0], [0]).iterate(cache=FIXTURES / "jpeg.cache-2")
    stored = pickle.loads((FIXTURES / "objects.pickle-2").read_bytes())
    assert oracle.levels_apart(sample.data[0], expected) <= 4
    assert oracle.levels_apart(vt.to_tensor(stored["frame"])[0], expected) <= 0.6
    assert (stored["decoder"].get_frame_at(0).geometry == stored["decoder's next"]).all()
    assert stored["metadata"].container_start_seconds == 1.4 and stored["transform"] == vt.SquarePixels()
    for name in ("clips", "stream"):
        assert all_that_comes(stored[name]) == stored[f"{name} next"]
    assert all_that_comes(stored["plan"].iterate()) == stored["plan's next"]


@pytest.mark.parametrize("name", ["editlist.mp4", "midgop.ts", "packed.avi"])
def test_an_index_of_format_3_still_opens(name):
    index = vt.VideoIndex.from_bytes((FIXTURES / f"{name}.index-3").read_bytes())
    np.testing.assert_allclose(index.pts_seconds, vt.VideoDecoder(odd(name)).index.pts_seconds)
    oracle.check_frames(odd(name), oracle.sequential_decode(odd(name)), index=index)


def test_a_pickled_lazy_cache_of_format_1_still_fills_its_folder():
    shutil.copytree(FIXTURES / "raw.cache-3", "cache")
    cache = pickle.loads((FIXTURES / "lazy.pickle-1").read_bytes())
    assert odd("three_frames.mp4") in cache and BASE not in cache and "max_bytes=1000000" in repr(cache)
    list(ReadPlan([BASE], [0], [0]).iterate(cache=cache))
    assert BASE in FrameCache("cache")
