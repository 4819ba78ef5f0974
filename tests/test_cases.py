"""Small files of the kinds that break a careless reader, each with its right result. See clips/cases/README.md."""

import io

import numpy as np
import oracle
import pytest
from test_damage import check_consistent, survey
from videos import case, damaged, odd

import vidtensor as vt

FRAME_COUNTS = {
    "sps_crop_sides.ts": 60,
    "sps_crop_sides_hevc.mp4": 60,
    "edits_two_open.mp4": 30,
    "pps_in_first_sample.mp4": 60,
    "mpeg2_matrix.ts": 60,
    "half_ctts.mp4": 60,
    "paff.mp4": 24,
    "hevc_unused_reference.mp4": 60,
    "hevc_output_flag.mp4": 59,
    "hevc_end_of_sequence.mp4": 55,
    "sample_end_marker_last.mp4": 60,
    "sample_sei_only_late.mp4": 60,
    "colour_container_av1.mp4": 6,
    "vp8_clamping.ivf": 60,
    "joined_profile.mp4": 180,
    "sets_repeated_after_first.mp4": 60,
    "stsd_h264.mp4": 180,
    "recovery_inexact.mp4": 60,
}


@pytest.mark.parametrize(("name", "count"), FRAME_COUNTS.items())
def test_as_a_sequential_decode(name, count):
    assert len(oracle.check_video(case(name))) == count
    assert survey(io.BytesIO(case(name).read_bytes()), np.random.default_rng(0).permutation) == survey(case(name))


@pytest.mark.parametrize("name", ["sps_crop_sides.ts", "sps_crop_sides_hevc.mp4"])
def test_a_crop_at_the_left(name):
    assert vt.VideoDecoder(case(name))[0].shape == (3, 96, 128)


def test_colour_that_only_the_container_states():
    assert vt.VideoDecoder(case("colour_container_av1.mp4")).metadata.color_space == "bt709"


@pytest.mark.parametrize(
    ("name", "frames"), [("edits_adjacent_hevc.mp4", np.r_[:60]), ("edits_two_hevc.mp4", np.r_[5:20, 38:53])]
)
def test_edits_over_open_gops(name, frames):
    uncut = list(oracle.sequential_decode(case("edits_uncut_hevc.mp4")))
    decoder = oracle.check_video(case(name), pictures=[uncut[frame] for frame in frames])
    np.testing.assert_allclose(decoder.index.pts_seconds, np.arange(len(frames)) / 30, atol=1e-9)


def test_a_transfer_function_that_only_keyframes_state():
    decoder = vt.VideoDecoder(case("hlg_by_sei.mp4"))
    picture = list(oracle.sequential_decode(case("hlg_by_sei.mp4")))[7]
    assert oracle.levels_apart(decoder[7], oracle.tone_mapped(oracle.model(picture), "arib-std-b67")) < 2
    for threads in (2, 3, 8):
        assert (vt.VideoDecoder(case("hlg_by_sei.mp4"), threads=threads)[:14] == decoder[:14]).all()
        assert survey(case("hlg_by_sei.mp4"), threads=threads) == survey(case("hlg_by_sei.mp4"))


@pytest.mark.parametrize(
    ("name", "count", "spoiled"),
    [
        ("mjpeg_short_frame.avi", 15, [7]),
        ("lost_ts_packet.ts", 60, range(55, 60)),
    ],
)
def test_damage_that_the_decoder_does_not_flag(name, count, spoiled):
    results = check_consistent(damaged(name))
    assert len(results) == count
    assert [index for index, result in enumerate(results) if result is None] == list(spoiled)


def test_a_vp8_frame_that_is_left_unwritten():
    results = check_consistent(damaged("vp8_unwritten.webm"))
    if vt.ffmpeg_version().startswith("5."):
        assert [index for index, result in enumerate(results) if result is None] == list(range(24, 30))
    elif None not in results:  # Later versions decode the whole frame, and find no fault in it.
        oracle.check_frames(damaged("vp8_unwritten.webm"), oracle.sequential_decode(damaged("vp8_unwritten.webm")))


def test_frames_that_the_demuxer_skips_keep_their_places():
    original = survey(odd("recorder.webm"))
    assert check_consistent(damaged("hole.webm")) == original[:5] + [None] * 10 + original[15:]
    index = vt.VideoIndex.from_bytes(vt.VideoDecoder(damaged("hole.webm")).index.to_bytes())
    assert survey(damaged("hole.webm"), index=index) == survey(damaged("hole.webm"))


def test_the_rate_that_a_raw_stream_declares():
    np.testing.assert_allclose(vt.VideoDecoder(case("rate_10fps.h264")).index.duration_seconds, 0.1)


def test_soft_telecine():
    fields = vt.VideoDecoder(case("telecine.m2v")).index.duration_seconds * 60000 / 1001
    np.testing.assert_allclose(fields, [3, 2] * 24)
