"""Sparse reads of HEVC and AV1 decode only what their frames depend on, and give the same bytes."""

import functools
import itertools
from fractions import Fraction
from pathlib import Path

import hevc
import numpy as np
import pytest
from oracle import check_histories, checksum, sequential_decode
from videos import encode, remux, with_data

import vidtensor as vt

FRAMES = 48
NEEDS_KEPT_PICTURES = vt.ffmpeg_version().lstrip("n").startswith("8.")
X265 = "-c:v libx265 -preset {} -x265-params log-level=none:pools=none:frame-threads=1:scenecut=0:{}"
SVT = "-c:v libsvtav1 -preset 11 -svtav1-params lp=1:{}"
AOM = "-c:v libaom-av1 -cpu-used 8 -crf 50 -aom-params enable-tpl-model=0:arnr-maxframes=0:{}"
RAV1E = "-c:v librav1e -speed 10 -rav1e-params {}"

# Each has its encoder's options, and whether frames can do without some of its references. x265 uses every picture
# that it keeps, so little can be withheld there.
ENCODED = {
    "x265_medium.mp4": (X265.format("medium", "keyint=30:log2-max-poc-lsb=4"), False),
    "x265_open_gop.mkv": (X265.format("superfast", "keyint=20:open-gop=1"), True),
    "x265_temporal_layers.ts": (X265.format("superfast", "keyint=30:temporal-layers=1"), True),
    "svt.mp4": (SVT.format("keyint=32"), True),
    "svt_grain_and_tiles.mkv": (SVT.format("film-grain=10:tile-columns=1"), True),
    "aom_tile_groups.mp4": (AOM.format("tile-columns=1:num-tile-groups=2:film-grain-test=1"), True),
    "aom_hidden_keyframes.mp4": (AOM.format("fwd-kf-dist=16"), True),
    "rav1e.mp4": (RAV1E.format("key_frame_interval=30"), True),
    "rav1e_switch_frames.mp4": (RAV1E.format("low_latency=true:switch_frame_interval=8"), False),
}


@pytest.fixture(scope="module")
def encoded(tmp_path_factory):
    folder, source = tmp_path_factory.mktemp("withholding"), "-f lavfi -i testsrc2=s=80x64:r=30"
    return functools.cache(lambda name: encode(folder / name, f"-frames:v {FRAMES} {ENCODED[name][0]}", source))


def written(pictures, lsb_bits=8, long_term=False, lists_keyframes=True, prefix=b""):
    """An MP4 of these HEVC pictures, each behind `prefix`, with the parameter sets in its header."""

    def place(number, packet):
        picture = pictures[number]
        packet = with_data(packet, prefix + picture.data)
        packet.pts, packet.dts, packet.duration = picture.frame, number - hevc.MAX_REORDERING, 1
        packet.time_base = Fraction(1, 30)
        packet.is_keyframe = picture.nal_unit_type >= hevc.IDR_N_LP and (lists_keyframes or number == 0)
        return [packet]

    Path("raw.hevc").write_bytes(hevc.parameter_sets(lsb_bits, long_term) + b"".join(one.data for one in pictures))
    return remux("raw.hevc", "written.mp4", place)


def open_video(path, **options):
    return vt.VideoDecoder(path, layout="NHWC", tone_map=False, **options)


def read_alone(path, index, **options):
    """A frame's planes from a new decoder, and the number of packets that it decoded for them."""
    decoder = open_video(path, **options)
    before = decoder.stats.frames_decoded
    return decoder.get_raw_frame_at(index).planes, decoder.stats.frames_decoded - before


def check_each_frame_alone(path):
    """Returns what each frame costs, and what it costs for a request that withholds nothing."""
    costs = []
    for index, picture in enumerate(sequential_decode(path)):
        planes, cost = read_alone(path, index, threads=1 + index % 2)
        assert all(map(np.array_equal, planes, picture.planes)), f"frame {index}"
        costs.append((cost, read_alone(path, index, threads=1, on_error="nearest")[1]))
    assert len(costs) == len(open_video(path))
    return np.transpose(costs)


def check_requests_in_turn(path):
    checksums = [checksum(frame) for frame in open_video(path, on_error="nearest")[:]]
    check_histories(path, checksums, requests=25, thread_counts=(1, 3))
    for step, threads in [(3, 1), (7, 2), (13, 1)]:
        decoder, plain = (open_video(path, threads=threads, on_error=policy) for policy in ("raise", "nearest"))
        for index in np.arange(0, len(checksums), step).repeat(2):
            assert checksum(decoder[index]) == checksum(plain[index]) == checksums[index], f"frame {index}"
        # A retry would decode a GOP again.
        assert decoder.stats.frames_decoded <= plain.stats.frames_decoded


def closure(picture):
    found, pending = set(), {picture}
    while pending:
        found |= pending
        pending = {other for one in pending for other in one.uses} - found
    return found


def independent_pair(pictures):
    """Two pictures in a row, of which the second does not even keep the first."""
    return next(
        (first, second)
        for first, second in itertools.pairwise(pictures)
        if first.nal_unit_type == second.nal_unit_type == hevc.TRAIL_R and first not in second.keeps
    )


@pytest.mark.parametrize("name", ENCODED)
def test_encoded_streams_are_exact_and_cost_less(encoded, name):
    costs, full_costs = check_each_frame_alone(encoded(name))
    assert (costs <= full_costs).all()
    if ENCODED[name][1]:
        assert costs.sum() < full_costs.sum()
    check_requests_in_turn(encoded(name))


def test_a_frame_of_hierarchical_av1_needs_few_packets(encoded):
    assert read_alone(encoded("svt.mp4"), 31)[1] <= 8


@pytest.mark.parametrize("lists_keyframes", [True, False])
@pytest.mark.parametrize("long_term", [False, True])
@pytest.mark.parametrize("lsb_bits", [4, 8])
def test_any_hevc_reference_structure_is_exact_and_costs_less(lsb_bits, long_term, lists_keyframes):
    pictures = hevc.random_pictures([lsb_bits, long_term, lists_keyframes], 100, lsb_bits, long_term)
    path = written(pictures, lsb_bits, long_term, lists_keyframes)
    costs, full_costs = check_each_frame_alone(path)
    assert (costs <= full_costs).all()
    assert costs.sum() < full_costs.sum() or NEEDS_KEPT_PICTURES
    check_requests_in_turn(path)


@pytest.mark.skipif(NEEDS_KEPT_PICTURES, reason="this FFmpeg also needs the pictures that are kept but not used")
def test_an_hevc_frame_costs_exactly_its_closure():
    pictures = hevc.random_pictures(1, 60, lsb_bits=8, long_term=False)
    path = written(pictures)
    trailing = [picture for picture in pictures if picture.nal_unit_type == hevc.TRAIL_R]
    assert [read_alone(path, one.frame)[1] for one in trailing] == [len(closure(one)) for one in trailing]


def test_decoding_starts_at_a_keyframe_that_the_container_does_not_list():
    pictures = hevc.random_pictures(2, 200, lsb_bits=4, long_term=False)
    path = written(pictures, lsb_bits=4, lists_keyframes=False)
    unlisted = [picture for picture in pictures[3:] if picture.nal_unit_type >= hevc.IDR_N_LP]
    assert {picture.nal_unit_type for picture in unlisted} == {hevc.IDR_N_LP, hevc.CRA_NUT}
    assert len(open_video(path).index.keyframe_indices) == 1
    assert {read_alone(path, picture.frame)[1] for picture in unlisted} == {1}


@pytest.mark.parametrize("unit", ["pps", "film_grain", "other_layer"])
def test_a_packet_that_holds_more_than_a_picture_is_not_withheld(unit):
    pictures = hevc.random_pictures(1, 30, lsb_bits=8, long_term=False)
    _, last = independent_pair(pictures)
    cost = read_alone(written(pictures), last.frame)[1]
    cancelled_grain = hevc.nal_unit(hevc.PREFIX_SEI_NUT, hevc.u(19, 8) + hevc.u(1, 8) + "11000000")
    extra = {
        "pps": b"\0\0\0\1" + hevc.parameter_sets(8, False).split(b"\0\0\0\1")[-1],
        "film_grain": cancelled_grain,
        "other_layer": cancelled_grain[:5] + b"\x09" + cancelled_grain[6:],
    }[unit]
    path = written(pictures, prefix=extra)
    assert cost < read_alone(path, last.frame)[1] == read_alone(path, last.frame, on_error="nearest")[1]


def test_a_gop_that_is_longer_than_a_window_is_exact():
    pictures = hevc.random_pictures(3, 2300, lsb_bits=4, long_term=False)
    path = written(pictures, lsb_bits=4, lists_keyframes=False)
    indices, decoder = range(0, 2300, 19), open_video(path)
    assert np.array_equal(decoder.get_frames_at(indices).data, open_video(path)[:][indices])
    assert decoder.stats.frames_decoded < 2000


def test_damage_in_a_withheld_picture_spoils_only_the_requests_that_expect_damage():
    pictures = hevc.random_pictures(1, 30, lsb_bits=8, long_term=False)
    intact = open_video(written(pictures))[:]
    spoilt, last = independent_pair(pictures)
    spoilt.data = hevc.with_invalid_data(spoilt.data)
    path = written(pictures)
    assert np.array_equal(open_video(path)[last.frame], intact[last.frame])
    assert not np.array_equal(open_video(path, on_error="nearest")[last.frame], intact[last.frame])
    with pytest.raises(vt.DecodeError):
        open_video(path)[spoilt.frame]
    for on_error in "nearest", "conceal":
        alone = [open_video(path, on_error=on_error)[index] for index in range(len(pictures))]
        assert np.array_equal(alone, open_video(path, on_error=on_error)[:])
