"""Datasets, plans and builders open videos as `decoder_options` say, and never serve what other options stored."""

import pickle
import shutil
import warnings

import numpy as np
import pytest
from videos import BASE, PATTERN, X264, damaged, encode

import vidtensor as vt
from vidtensor.data import FrameCache, IndexStore, ReadPlan
from vidtensor.torch import ClipDataset, ClipLoader, PlannedStream

USERS = {
    "dataset": lambda path, options: ClipDataset([path], num_frames_per_clip=2, decoder_options=options)[0],
    "plan": lambda path, options: next(ReadPlan([path], [0], [[0, 1]], decoder_options=options).iterate()),
    "cache": lambda path, options: FrameCache.build([path], "cache", progress=False, decoder_options=options),
    "store": lambda path, options: IndexStore.build([path], "store.db", progress=False, decoder_options=options),
}
VARIANTS = [{}, {"stream_index": 1}, {"color_space": "bt709"}, {"color_range": "full"}]


@pytest.fixture
def two_streams():
    return encode("two.mkv", f"-map 0 -map 1 {X264}", f"{PATTERN} -f lavfi -i smptebars=s=96x64:r=30:d=1")


def first_frames(path, options, **stored):
    """The first frames, by a dataset and by a plan that have both been pickled."""
    dataset = ClipDataset(
        [path], num_frames_per_clip=2, clips_per_video=2, sampling="regular", decoder_options=options, **stored
    )
    plan = ReadPlan([path], [0], [[0, 1]], indexes=stored.get("indexes"), decoder_options=options)
    dataset, stream = pickle.loads(pickle.dumps((dataset, PlannedStream(plan, cache=stored.get("cache")))))
    return np.stack([dataset[0]["video"], next(iter(stream))["video"]])


@pytest.mark.parametrize("use", USERS.values(), ids=list(USERS))
def test_limits_and_wrong_keys(use):
    for options, error, message in [
        ({"limits": vt.Limits(max_pixels=100)}, vt.LimitError, "max_pixels"),
        ({"limits": vt.Limits(max_frames=59)}, vt.LimitError, "max_frames"),
        ({"limits": vt.Limits(max_seconds=1e-9)}, vt.LimitError, "max_seconds"),
        ({"stream_index": 5}, ValueError, "stream_index"),
        ({"limit": None}, TypeError, "unknown key 'limit'.*'limits'"),
        ({"dtype": "float32"}, ValueError, "decoder_options cannot hold 'dtype'"),
        ({"index": b"saved"}, ValueError, "indexes="),
        ({"on_error": "skip"}, ValueError, "on_error"),
        ({"limits": {}}, TypeError, "Limits"),
        (vt.Limits(), TypeError, "decoder_options must be a dict"),
    ]:
        with pytest.raises(error, match=message):
            use(BASE, options)
    use(BASE, {"threads": 2, "on_error": "nearest", "limits": vt.Limits(max_frames=60, max_seconds=60)})


@pytest.mark.parametrize("use", USERS.values(), ids=list(USERS))
def test_storage_options(server, use):
    shutil.copy(BASE, "a.mp4")
    use(f"{server.url}/a.mp4", {"storage_options": {"headers": {"X-Token": "abc"}}})
    assert {headers["X-Token"] for _, headers in server.asked} == {"abc"}


def test_threads_that_conflict():
    plan = ReadPlan([BASE], [0], [0], decoder_options={"threads": 2})
    for call in (lambda: plan.iterate(threads=3), lambda: PlannedStream(plan, threads=3)):
        with pytest.raises(ValueError, match="conflicts"):
            call()


def test_a_cache_serves_only_its_own_options(two_streams):
    expected = [vt.VideoDecoder(two_streams, **options)[:2] for options in VARIANTS]
    assert len({frames.tobytes() for frames in expected}) == len(VARIANTS)
    for options, frames in reversed(list(zip(VARIANTS, expected, strict=True))):
        FrameCache.build([], "cache", format="lossless")
        with pytest.warns(RuntimeWarning, match="no entry"):
            assert (first_frames(two_streams, options, cache="cache") == frames).all()
        assert two_streams in FrameCache.build([two_streams], "cache", progress=False, decoder_options=options)
    with warnings.catch_warnings(action="error"):
        for options, frames in zip(VARIANTS, expected, strict=True):
            assert (first_frames(two_streams, options, cache="cache") == frames).all()


def test_a_store_keeps_an_index_for_each_stream(two_streams, decoders):
    for options in VARIANTS:
        store = IndexStore.build([two_streams], "store.db", progress=False, decoder_options=options)
    assert len(store) == 2
    for options in VARIANTS[:2]:
        assert (first_frames(two_streams, options, indexes=store) == vt.VideoDecoder(two_streams, **options)[:2]).all()
    read = []
    for stored in (store, None):
        ReadPlan([two_streams], [0], [0], indexes=stored, decoder_options={"stream_index": 1})
        read.append(decoders[-1][0].core.stats()["bytes_read"])
    assert read[0] < read[1]


@pytest.mark.parametrize("limit", [{"max_pixels": 19_199}, {"max_frames": 59}, {"max_output_bytes": 99}], ids=str)
def test_limits_hold_with_a_cache(limit):
    cache, options = FrameCache.build([BASE], "cache", size=32, progress=False), {"limits": vt.Limits(**limit)}
    dataset = ClipDataset([BASE], num_frames_per_clip=2, cache=cache, transforms=vt.Resize(16), decoder_options=options)
    with warnings.catch_warnings(action="error"), pytest.raises(vt.LimitError, match=next(iter(limit))):
        dataset[0]


def test_substitutes_are_reported_and_never_cached():
    path, options = damaged("lost_keyframe.mp4"), {"on_error": "nearest"}
    decoder = vt.VideoDecoder(path, **options)
    for starts in ([28], [26, 28, 28, 30]):  # alone, and overlapping in one pass
        for sample in ReadPlan(
            [path], [0] * len(starts), starts, num_frames_per_clip=4, decoder_options=options
        ).iterate():
            expected = decoder.get_frames_in_range(starts[sample.request], starts[sample.request] + 4)
            assert (sample.indices == expected.indices).all() and (sample.data == expected.data).all()
    with pytest.raises(vt.DecodeError):
        FrameCache.build([path], "cache", progress=False, decoder_options=options)


def test_a_video_beyond_the_limits_is_a_bad_video(two_streams):
    options = {"limits": vt.Limits(max_pixels=96 * 64)}
    dataset = ClipDataset(
        [two_streams, BASE, two_streams], num_frames_per_clip=1, on_bad_video="skip", decoder_options=options
    )
    assert next(iter(ClipLoader(dataset, batch_size=3)))["index"].tolist() == [0, 2]
    assert "max_pixels" in dataset.bad_videos[str(BASE)]


def test_a_state_resumes_under_other_limits():
    def loader(options):
        return ClipLoader(ClipDataset([BASE] * 3, num_frames_per_clip=2, seed=0, decoder_options=options), batch_size=1)

    first, second = loader(None), loader({"limits": vt.Limits(max_seconds=60)})
    next(batches := iter(first))
    second.load_state_dict(first.state_dict())
    assert [it["frame_indices"].tolist() for it in second] == [it["frame_indices"].tolist() for it in batches]
