"""`fast_decode`, against FFmpeg's own decode without the loop filter or film grain."""

import pickle

import av
import numpy as np
import oracle
import pytest
from videos import BASE, X264, X265, encode, odd

import vidtensor as vt
from vidtensor.data import FrameCache
from vidtensor.torch import ClipDataset


def lumas(path, **options):
    with av.open(str(path)) as container:
        container.streams.video[0].codec_context.options = options
        return np.array([frame.to_ndarray()[: frame.height] for frame in container.decode(video=0)])


def our_lumas(decoder, frames):
    return np.array([decoder.get_raw_frame_at(frame).planes[0] for frame in frames]).squeeze()


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("codec", [X264, f"{X264} -x264-params open-gop=1", X265])
def test_the_loop_filter_is_skipped_and_every_request_gives_the_same(codec, threads):
    path = encode("video.mp4", codec)
    expected, frames = lumas(path, skip_loop_filter="all"), np.random.default_rng(0).integers(60, size=20).tolist()
    assert 0 < np.abs(expected.astype(int) - lumas(path)).mean() < 2
    decoder = vt.VideoDecoder(path, fast_decode=True, threads=threads)
    for reader in (decoder, pickle.loads(pickle.dumps(decoder))):
        assert (our_lumas(reader, frames) == expected[frames]).all()


def test_film_grain_is_skipped():
    path = encode("grain.mp4", "-c:v libaom-av1 -usage realtime -cpu-used 8 -aom-params film-grain-test=1")
    expected = lumas(path, export_side_data="film_grain")
    assert (expected != lumas(path)).any()
    assert (our_lumas(vt.VideoDecoder(path, fast_decode=True), range(60)) == expected).all()


@pytest.mark.parametrize("name", ["intra_refresh.mp4", "bframes.avi"])
def test_what_cannot_be_skipped_stays_exact(name):
    oracle.check_frames(odd(name), oracle.sequential_decode(odd(name)), fast_decode=True)


def test_a_dataset_takes_it_and_a_cache_stays_exact():
    options = {"decoder_options": {"fast_decode": True}}
    fast, exact = vt.VideoDecoder(BASE, fast_decode=True)[:], vt.VideoDecoder(BASE)[:]
    assert (fast != exact).any()
    assert (ClipDataset([BASE], num_frames_per_clip=60, **options)[0]["video"].numpy() == fast).all()
    cache = FrameCache.build([BASE], "cache", format="lossless", progress=False, **options)
    assert (ClipDataset([BASE], num_frames_per_clip=60, cache=cache)[0]["video"].numpy() == exact).all()
    with pytest.raises(TypeError, match="fast_decode"):
        vt.VideoDecoder(BASE, fast_decode="yes")
