"""Opening a long video again: with a saved index, a store, or what a dataset remembers."""

import os
import shutil
import struct
from pathlib import Path

import numpy as np
import oracle
import pytest
import torch
from torch.utils.data import DataLoader
from videos import BASE, encode, odd, with_matrix

import vidtensor as vt
from vidtensor import _core
from vidtensor._reading import Timeline, VideoReader
from vidtensor._sources import resolve
from vidtensor.data import IndexStore
from vidtensor.torch import ClipDataset

KINDS = {
    "long.mp4": "",
    "fragmented.mp4": "-movflags +frag_keyframe+empty_moov",
    "long.mkv": "",
    "long.flv": "",
    "long.ts": "",
    "long.avi": "",
}


def looped(name, loops=200):
    source = odd("bframes.avi") if name.endswith(".avi") else BASE
    return encode(name, f"-c copy {KINDS.get(name, '')}", f"-stream_loop {loops - 1} -i {source}"), source


def bytes_read(decoders, path):
    return [reader.stats()["bytes_read"] for reader, _ in decoders if reader.name == str(path)]


@pytest.mark.parametrize("has_store", [False, True])
@pytest.mark.parametrize("spacing", [{"num_indices_between_frames": 2}, {"seconds_between_frames": 0.11}])
@pytest.mark.parametrize("name", KINDS)
def test_a_dataset_reads_little_more_than_the_clip_of_a_video_that_it_knows(name, spacing, has_store, decoders):
    path, source = looped(name)
    store = IndexStore.build([path], "indexes.db", progress=False) if has_store else None
    decoders.clear()
    arguments = {"num_frames_per_clip": 4, "max_open": 1, "seed": 0, **spacing}
    dataset, held_open = ClipDataset([path, BASE], indexes=store, **arguments), ClipDataset([path], **arguments)
    items = [(dataset[0], dataset[1])[0] for _ in range(3)]
    assert max(bytes_read(decoders, path)[not has_store :]) < 250_000
    for item in items:
        assert torch.equal(item["frame_indices"], held_open[0]["frame_indices"])
        assert (item["video"].numpy() == vt.VideoDecoder(source).get_frames_at(item["frame_indices"] % 60).data).all()


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.forks
def test_what_a_worker_has_indexed_is_known_after_it_has_gone(decoders):
    path, _ = looped("long.mkv")
    dataset = ClipDataset([path], num_frames_per_clip=4)
    assert len(list(DataLoader(dataset, num_workers=1))) == 1
    item = dataset[0]
    assert bytes_read(decoders, path)[0] < 100_000
    assert (
        oracle.levels_apart(item["video"].numpy(), oracle.clip_model(BASE, (item["frame_indices"] % 60).tolist()))
        <= 0.6
    )


@pytest.mark.parametrize("name", KINDS)
def test_a_saved_index_gives_the_same_metadata_without_the_header(name):
    path, _ = looped(name)
    fresh = vt.VideoDecoder(path)
    again = vt.VideoDecoder(path, index=vt.VideoIndex.from_bytes(fresh.index.to_bytes()))
    assert again.stats.bytes_read < 30_000
    assert again.metadata == fresh.metadata and again.index == fresh.index
    assert len(fresh.index.to_bytes()) < 20 * len(fresh)


def test_a_rotation_that_is_edited_in_place_is_noticed():
    path, _ = looped("long.mp4")
    index, store = vt.VideoDecoder(path).index, IndexStore.build([path], "indexes.db", progress=False)
    with_matrix(path, path, 0, 1, -1, 0)
    expected = vt.VideoDecoder(path)[7]
    assert expected.shape == (3, 160, 120) and (vt.VideoDecoder(path, index=index)[7] == expected).all()
    assert ClipDataset([path], num_frames_per_clip=1, indexes=store)[0]["video"].shape == (1, 3, 160, 120)


def test_a_video_that_is_replaced_is_indexed_again():
    path, _ = looped("long.mkv", 30)
    dataset = ClipDataset([path, BASE], num_frames_per_clip=1, max_open=1, sampling="regular")
    assert [dataset[item]["frame_indices"].item() for item in (0, 1, 0, 1)] == [899, 29, 899, 29]
    os.replace(shutil.copy(BASE, "other.mp4"), path)
    assert dataset[0]["frame_indices"].item() == 29


def test_a_saved_index_obeys_the_limits_and_the_options():
    path, _ = looped("long.mp4")
    index = vt.VideoDecoder(path).index
    for limits in (vt.Limits(max_frames=11_999), vt.Limits(max_pixels=160 * 120 - 1)):
        with pytest.raises(vt.LimitError):
            vt.VideoDecoder(path, index=index, limits=limits)
    tags = {"color_space": "bt709", "color_range": "full"}
    assert (vt.VideoDecoder(path, index=index, **tags)[67] == vt.VideoDecoder(BASE, **tags)[7]).all()


@pytest.mark.parametrize("source", [BASE, odd("vfr.mp4")])
@pytest.mark.parametrize("container", ["mp4", "mkv"])
def test_times_are_found_among_a_few_frames_as_among_all(source, container):
    index = vt.VideoDecoder(encode(f"long.{container}", "-c copy", f"-stream_loop 199 -i {source}")).index
    whole, paged = vt.index.timeline_of(index), Timeline(_core.Index.load(index.to_bytes()))
    assert whole.usual_duration == paged.usual_duration == np.median(index.duration_seconds)
    rng = np.random.default_rng(0)
    frames = [0, 1023, 1024, len(index) - 1, *rng.integers(len(index), size=200)]
    for frame in frames:
        seconds = index.pts_seconds[frame] + rng.choice([0, 1e-4, -1e-4, -1e-3, -2e-3, 0.02, -100, 100], 2)
        assert (paged.played_at(seconds) == whole.played_at(seconds)).all()
        assert paged.count_before(seconds[0]) == whole.count_before(seconds[0])


def checksum(data):
    """The hash that ends a saved index."""

    def mix(state, word):
        state = (state ^ word) * 0x9E3779B97F4A7C15 % 2**64
        return state ^ state >> 29

    lanes, result = [0, 1, 2, 3], len(data)
    for words in struct.iter_unpack("<4Q", data + bytes(32 - len(data) % 32)):
        lanes = [mix(lane, word) for lane, word in zip(lanes, words, strict=True)]
    for lane in lanes:
        result = mix(result, lane)
    return struct.pack("<Q", mix(result, 0))


def test_impossible_pages_under_a_right_checksum_are_refused():
    path = Path(shutil.copy(odd("nocount.mkv"), "."))
    saved = vt.VideoDecoder(path).index.to_bytes()[:-8]
    assert len(vt.VideoIndex.from_bytes(saved + checksum(saved))) == 60
    changed = saved[:-400] + b"\xff" * 400
    with pytest.raises(vt.OpenError, match="corrupt"):
        vt.VideoIndex.from_bytes(changed + checksum(changed))
    with pytest.raises(vt.OpenError, match="corrupt"):
        VideoReader(resolve(path), Timeline(_core.Index.load(changed + checksum(changed)))).batch(np.array([30]), {})


def test_a_store_gives_way_to_an_edit_that_the_videos_key_does_not_show():
    raw, grey = "-c:v rawvideo -pix_fmt yuv420p", "-f lavfi -i color=gray:s=96x64:d=2"
    store = IndexStore.build([encode("video.avi", raw, grey)], "indexes.db", progress=False)
    path = encode("video.avi", raw, grey + ",drawbox=c=white:t=fill:enable=not(n-11)")
    clip = ClipDataset([path], num_frames_per_clip=50, indexes=store)[0]["video"]
    assert (clip == 255).flatten(1).all(1).nonzero().tolist() == [[11]]


def test_datasets_share_the_file_of_their_remembered_indexes():
    before = len(os.listdir("/proc/self/fd"))
    datasets = [ClipDataset([BASE], num_frames_per_clip=1) for _ in range(20)]
    assert len(os.listdir("/proc/self/fd")) <= before + len(datasets) + 1
