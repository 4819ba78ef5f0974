"""MP4 files whose table is wrong only where opening does not look. They are too large to be checked whole."""

import io
from fractions import Fraction
from pathlib import Path

import numpy as np
import oracle
import pytest
from test_damage import survey
from videos import X264, X265, encode, ffmpeg, packets_of, remux, with_data

import vidtensor as vt
from vidtensor.data import ReadPlan

NOISE = "-f lavfi -i testsrc2=s=96x64:r=30:d={seconds},noise=alls=40:allf=t"
SOURCES = {"path": Path, "file object": lambda path: io.BytesIO(Path(path).read_bytes())}


def as_sample(units):
    return b"".join(len(unit).to_bytes(4, "big") + unit for unit in units)


def checksums_of(*paths):
    """Of files that are first held against the oracle."""
    return [checksum for path in paths for checksum in oracle.check_frames(path, oracle.sequential_decode(path))]


def opened_by_table(source):
    decoder = vt.VideoDecoder(source, layout="NHWC")
    assert decoder.index.method == "table"
    return decoder


def with_a_new_pps(splice, gop, coder):
    """The second part is encoded with another PPS, which comes once, in packet `splice` or just before it."""
    options = f"-c:v libx264 -preset veryfast -g {gop} -sc_threshold 0 -bf 0 -coder {coder}"
    parts = [
        encode(f"{crf}.mp4", f"{options} -crf {crf} -frames:v {frames}", NOISE.format(seconds=8))
        for crf, frames in [(12, 100), (24, 140)]
    ]
    units = ffmpeg(f"-i {parts[1]} -c copy -frames:v 1 -f h264 -").split(b"\0\0\1")[1:]
    pps = as_sample(unit.rstrip(b"\0") for unit in units if unit[0] & 31 == 8)
    packets = [packet for part in parts for packet in packets_of(part)]

    def replace(number, _):
        data = bytes(packets[number])
        packet = with_data(packets[number], {100: pps + data, 99: data + pps}[splice] if number == splice else data)
        packet.pts = packet.dts = number * packet.duration
        return [packet]

    template = encode("template.mp4", f"{options} -crf 12", NOISE.format(seconds=8))
    path = remux(template, "spliced.mp4", replace)
    assert path.stat().st_size > 2**17
    return path, checksums_of(*parts)


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_a_pps_that_comes_once_at_an_unchecked_keyframe(source):
    path, expected = with_a_new_pps(100, gop=2, coder=0)
    for index in (239, 101, 0):
        assert oracle.checksum(opened_by_table(source(path))[index]) == expected[index]


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
@pytest.mark.parametrize("splice", [99, 100])
def test_a_pps_that_comes_once_is_heeded_from_when_it_is_read(source, splice):
    path, expected = with_a_new_pps(splice, gop=2, coder=0)
    decoder = opened_by_table(source(path))
    for index in (splice, 239, 101, 3):
        assert oracle.checksum(decoder[index]) == expected[index]


def test_a_pps_that_comes_once_is_found_when_a_frame_fails_without_it():
    path, expected = with_a_new_pps(100, gop=2, coder=1)
    maybe_remote = io.BufferedReader(io.BytesIO(path.read_bytes()))
    assert oracle.checksum(opened_by_table(maybe_remote)[239]) == expected[239]


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
@pytest.mark.parametrize(
    "codec", [f"{X264} -crf 12 -b_strategy 0", f"{X265}:open-gop=0:b-adapt=0:crf=12"], ids=["h264", "hevc"]
)
def test_decoding_times_in_place_of_the_later_pts(codec, source):
    true = encode("true.mp4", codec, NOISE.format(seconds=3))

    def confuse(number, packet):
        packet.pts = packet.pts if number < 48 else number * packet.duration
        return [packet]

    path, expected = remux(true, "confused.mp4", confuse), checksums_of(true)
    assert path.stat().st_size > 2**17
    for index in range(46, 54):
        decoder = opened_by_table(source(path))
        assert oracle.checksum(decoder[index]) == expected[index]
    assert [oracle.checksum(frame) for frame in decoder[:]] == expected


def test_a_table_that_counts_a_sample_too_many():
    true = encode("true.mp4", f"{X264} -bf 0 -crf 12", NOISE.format(seconds=3))
    user_data = as_sample([b"\x06\x05\xff\x2d" + b"x" * 300 + b"\x80"])

    def insert_message(number, packet):
        packets = [packet, with_data(packet, user_data)] if number == 40 else [packet]
        for step, each in enumerate(packets):
            each.time_base, each.duration = Fraction(1, 30), 1
            each.pts = each.dts = number + step + (number > 40)
        return packets

    path, expected = remux(true, "padded.mp4", insert_message), checksums_of(true)
    for on_error in ("raise", "nearest", "conceal"):
        decoder = vt.VideoDecoder(path, layout="NHWC", on_error=on_error)
        assert len(decoder) == 91
        for index in (45, 80):
            with pytest.raises(vt.DecodeError, match=r'has 90 frames, not the 91 .* index="scan"'):
                decoder[index]
        assert oracle.checksum(decoder[40]) == expected[40]
    assert survey(path, index="scan", layout="NHWC") == expected
    [sample] = ReadPlan([path], [0], [45], decoder_options={"index": "scan"}).iterate(layout="NHWC")
    assert oracle.checksum(sample.data) == expected[45]


@pytest.mark.parametrize("container", ["mp4", "mkv", "ts"])
@pytest.mark.parametrize(
    "codec",
    [f"{X264} -x264-params open-gop=1:b-adapt=0:bframes=4", f"{X265}:open-gop=1:bframes=4:b-adapt=0"],
    ids=["h264", "hevc"],
)
@pytest.mark.parametrize("resumed_gop", [1, 4], ids=["back", "forward"])
def test_a_join_at_an_open_gop(codec, container, resumed_gop):
    """The first two GOPs are followed by the rest from another keyframe, whose leading pictures are no frames."""
    whole = encode(f"whole.{container}", codec, NOISE.format(seconds=3))
    packets, pictures = packets_of(whole), list(oracle.sequential_decode(whole))
    keys = [number for number, packet in enumerate(packets) if packet.is_keyframe]
    times = sorted(packet.pts for packet in packets)
    cut, resume = keys[2], keys[resumed_gop]
    assert packets[resume + 1].pts < packets[resume].pts
    shift = times[cut] - times[resume]

    def join(number, _):
        if number > 0:
            return []
        joined = [with_data(packet, bytes(packet)) for packet in packets[:cut] + packets[resume:]]
        for packet in joined[cut:]:
            packet.pts += shift
        for place, packet in enumerate(joined):
            packet.dts = times[0] + (place - 4) * packet.duration
        return joined

    expected = pictures[:cut] + pictures[times.index(packets[resume].pts) :]
    oracle.check_video(remux(whole, f"joined.{container}", join), pictures=expected)


@pytest.mark.parametrize("codec", [X264, X265], ids=["h264", "hevc"])
def test_a_raw_stream_that_begins_within_a_gop(codec):
    whole = encode("whole.h264" if codec == X264 else "whole.hevc", codec + ":open-gop=0" * (codec == X265))
    Path("cut").write_bytes(b"".join(map(bytes, packets_of(whole)[5:])))
    decoder = oracle.check_video("cut", pictures=list(oracle.sequential_decode(whole))[12:])
    np.testing.assert_allclose(decoder.index.duration_seconds, 1 / 30)
