"""Every listed file: its count and size, each frame against a sequential decode, and the same after any history."""

import numpy as np
import oracle
import pytest
from videos import listed_clips, odd

import vidtensor as vt


@pytest.mark.parametrize(("path", "stream", "frames", "width", "height"), listed_clips(costly_above=1e8))
def test_file(path, stream, frames, width, height, capfd):
    decoder = vt.VideoDecoder(path)
    assert (decoder.stream_index, len(decoder)) == (stream, frames)
    assert (decoder.metadata.width, decoder.metadata.height) == (width, height)
    if frames * width * height < 3e6:
        oracle.check_video(path, stream)
    else:
        checksums = oracle.check_frames(path, oracle.sequential_decode(path, stream))
        oracle.check_histories(path, checksums, 4, (1, 3))
        oracle.check_times(decoder)
    assert capfd.readouterr() == ("", "")


@pytest.mark.slow
@pytest.mark.parametrize(("path", "stream", "frames", "width", "height"), listed_clips())
def test_long_histories(path, stream, frames, width, height):
    checksums = [oracle.checksum(frame) for frame in vt.VideoDecoder(path, layout="NHWC", tone_map=False)]
    oracle.check_histories(path, checksums, 20, (1, 2, 8))


@pytest.mark.parametrize(
    "name",
    [
        "base.mp4",
        "vfr.mp4",
        "start5.mp4",
        "ntsc_late.mp4",
        "editlist.mp4",
        "recorder.webm",
        "plain.ts",
        "midgop.ts",
        "wrap.ts",
        "overcount.avi",
    ],
)
def test_times_are_the_containers_less_its_start(name):
    expected, decoder = [picture.seconds for picture in oracle.sequential_decode(odd(name))], vt.VideoDecoder(odd(name))
    times = decoder.index.pts_seconds + decoder.metadata.container_start_seconds
    np.testing.assert_allclose(times, expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("name", ["raw.h264", "nopts.avi", "bframes.avi", "packed.avi", "neg_pts.mkv"])
def test_missing_times_follow_the_frame_rate(name):
    np.testing.assert_allclose(np.diff(vt.VideoDecoder(odd(name)).index.pts_seconds), 1 / 30, atol=1e-3)


def test_only_repeated_times_are_moved():
    stated = np.array([picture.seconds for picture in oracle.sequential_decode(odd("dup_pts.mkv"))])
    repeated = np.r_[False, np.diff(stated) == 0]
    times = vt.VideoDecoder(odd("dup_pts.mkv")).index.pts_seconds
    assert repeated.sum() == 6
    np.testing.assert_allclose(times[~repeated], stated[~repeated], atol=1e-9)
    np.testing.assert_allclose(times[repeated], stated[repeated] + 1 / 30, atol=1e-3)


@pytest.mark.parametrize(
    "name", ["base.mp4", "editlist.mp4", "fragmented.mp4", "cover.mp4", "opengop_hevc.mp4", "av1_g2.mp4"]
)
def test_ordinary_mp4_is_opened_without_decoding(name):
    decoder = vt.VideoDecoder(odd(name))
    assert (decoder.index.method, decoder.stats.frames_decoded) == ("table", 0)
