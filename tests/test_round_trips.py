"""How many requests, and how many bytes, a clip of a remote video takes."""

import itertools
import threading

import numpy as np
import oracle
import pytest
from videos import BASE, X264, X265, encode

import vidtensor as vt
from vidtensor._sources.pieces import Pieces
from vidtensor.data import FrameCache, IndexStore
from vidtensor.torch import ClipDataset

NOISE = "-f lavfi -i testsrc2=s=160x120:r=30:d=2,noise=alls=20:allf=t -f lavfi -i sine=d=2"
CODECS = {
    "h264": f"{X264} -b:v 300k",
    "h264 without B-frames": f"{X264} -bf 0 -b:v 300k",
    "open-GOP hevc": f"{X265} -b:v 300k",
    "vp9": "-c:v libvpx-vp9 -cpu-used 8 -deadline realtime -g 12 -b:v 300k",
}
FRAGMENTS = ["+frag_keyframe+empty_moov", "+frag_keyframe+empty_moov+default_base_moof+global_sidx+skip_trailer"]
CLIP = np.arange(0, 64, 4)


def looped(codec, loops, flags):
    part = encode("part.mp4", CODECS[codec], NOISE)
    return encode("video.mp4", f"-c copy -movflags {flags}", f"-stream_loop {loops - 1} -i {part}")


def read_clip(server, path, first, **arguments):
    """Returns the requests, and the share of the file that they fetched."""
    server.asked.clear()
    server.sent.clear()
    clip = vt.VideoDecoder(f"{server.url}/{path.name}", **arguments).get_frames_at(first + CLIP).data
    expected = oracle.clip_model("part.mp4", ((first + CLIP) % 60).tolist())
    assert oracle.levels_apart(clip, expected) <= 0.6
    return len(server.asked), sum(server.sent) / path.stat().st_size


@pytest.mark.parametrize("flags", ["+faststart", "-faststart", *FRAGMENTS])
@pytest.mark.parametrize("loops", [2, 25])
def test_a_short_mp4_takes_three_requests(server, loops, flags):
    path = looped("h264", loops, flags)
    assert (path.stat().st_size > 1 << 20) == (loops == 25)
    assert read_clip(server, path, 50)[0] <= 3
    assert read_clip(server, path, 50, index=vt.VideoDecoder(path).index)[0] <= 3


@pytest.mark.parametrize("flags", ["+faststart", "-faststart"])
@pytest.mark.parametrize("codec", CODECS)
def test_a_long_mp4_takes_twelve_requests_or_five_with_its_index(server, codec, flags):
    path = looped(codec, 120, flags)
    for arguments, most in [({}, 12), ({"index": vt.VideoDecoder(path).index}, 5)]:
        requests, share = read_clip(server, path, 2000, **arguments)
        assert requests <= most and share < 0.1


@pytest.mark.parametrize("flags", FRAGMENTS)
def test_a_long_fragmented_mp4(server, flags):
    path = looped("h264", 120, f"{flags} -min_frag_duration 6000000")
    requests, share = read_clip(server, path, 2000, index=vt.VideoDecoder(path).index)
    assert requests <= 5 and share < 0.1
    # Without an index every fragment's header is needed. Twenty of those must be asked for side by side.
    server.faults = itertools.chain([None] * 4, [threading.Barrier(20)] * 20, itertools.repeat(None))
    requests, share = read_clip(server, path, 2000)
    assert requests < 55 and share < 0.25


def test_the_ranges_of_one_call_are_fetched_side_by_side(server):
    path = looped("h264", 120, "+faststart")
    decoder, frames = vt.VideoDecoder(f"{server.url}/{path.name}"), np.arange(400, 6800, 800)
    server.asked.clear()
    server.faults = itertools.repeat(threading.Barrier(len(frames)))
    expected = oracle.clip_model("part.mp4", (frames % 60).tolist())
    assert oracle.levels_apart(decoder.get_frames_at(frames).data, expected) <= 0.6
    assert len(server.asked) == len(frames)


def test_a_dataset_takes_five_requests_with_a_store_or_after_its_first_visit(server):
    url = f"{server.url}/{looped('h264', 120, '-faststart').name}"
    for store, most in [(IndexStore.build(["video.mp4"], "indexes.db", progress=False), 5), (None, 12)]:
        dataset = ClipDataset([url, BASE], num_frames_per_clip=8, max_open=1, indexes=store)
        for bound in (most, 5):
            server.asked.clear()
            assert len(dataset[0]["video"]) == len(dataset[1]["video"]) == 8
            assert len(server.asked) <= bound


def test_pieces_give_the_bytes_of_any_span(monkeypatch):
    monkeypatch.setattr("vidtensor._sources.pieces._HELD_BYTES", 3000)
    monkeypatch.setattr("vidtensor._sources.pieces._BRIDGED_BYTES", 50)
    rng, pieces = np.random.default_rng(0), Pieces()
    data = rng.bytes(20_000)
    for _ in range(500):
        starts = rng.integers(19_000, size=rng.integers(1, 5)).tolist()
        spans = [(start, start + int(rng.integers(1000))) for start in starts]
        missing = pieces.missing(spans)
        pieces.make_room(spans)
        for start, end in missing:
            pieces.add(start, data[start:end])
        assert [pieces.read(*span) for span in spans] == [data[start:end] for start, end in spans]
        assert not pieces.missing(spans)
    assert pieces.missing([(0, len(data))])


def test_a_small_video_that_is_in_the_frame_cache_is_not_downloaded(server):
    path = looped("h264", 6, "+faststart")
    videos = [f"{server.url}/{path.name}"]
    dataset = ClipDataset(
        videos, num_frames_per_clip=4, cache=FrameCache.build(videos, "cache", size=8, progress=False)
    )
    server.sent.clear()
    dataset[0]
    assert sum(server.sent) < path.stat().st_size / 8 and path.stat().st_size < 1 << 20
