"""Data that a container has lost, and what `on_error="conceal"` makes of damage."""

import pickle
from pathlib import Path

import numpy as np
import oracle
import pytest
from test_damage import check_consistent, survey
from videos import BASE, PATTERN, X264, X265, damaged, encode, ffmpeg, packets_of, remux, with_data

import vidtensor as vt

WITH_SOUND = f"{PATTERN} -f lavfi -i sine=d=2"
FILES = {
    "h264.mkv": f"{X264} -bf 0 -cluster_time_limit 200",
    "vp9.webm": "-c:v libvpx-vp9 -g 12 -deadline realtime -cluster_time_limit 200",
    "h264.flv": f"{X264} -bf 0 -c:a aac",
    "hevc.ts": f"{X265}:bframes=0:open-gop=0",
    "h264.m2ts": f"{X264} -bf 0",
    "mjpeg.avi": "-c:v mjpeg -q 5",
}


@pytest.mark.parametrize("name", FILES)
def test_a_zeroed_span_renumbers_nothing(name):
    path = encode(name, FILES[name], WITH_SOUND)
    data, good, packets = bytearray(path.read_bytes()), check_consistent(path), packets_of(path)
    assert None not in good
    start, end = packets[15].pos - 16, packets[16].pos + 32
    data[start:end] = bytes(end - start)
    results = check_consistent(bytes(data))
    assert results[15] is None
    assert all(result in (None, right) for result, right in zip(results, good, strict=True))
    assert results[:12] + results[36:] == good[:12] + good[36:]


@pytest.mark.parametrize("container", ["mp4", "mkv"])
@pytest.mark.parametrize("codec", [f"{X264} -bf 0", f"{X265}:bframes=0:open-gop=0"], ids=["h264", "hevc"])
def test_a_reference_that_is_lost_without_trace(codec, container):
    whole = encode(f"whole.{container}", codec)
    good = survey(whole)
    results = check_consistent(remux(whole, f"lossy.{container}", lambda number, packet: [packet] * (number != 15)))
    assert results == good[:15] + [None] * 8 + good[24:]


def test_an_avi_with_two_holes():
    path = encode("camera.avi", "-c:v mjpeg -q 5")
    data, good, packets = bytearray(path.read_bytes()), survey(path), packets_of(path)
    for lost in (10, 20):
        data[packets[lost].pos - 8 : packets[lost].pos] = bytes(8)
    assert check_consistent(bytes(data)) == good[:9] + [None] * 12 + good[21:]


def test_a_payload_header_of_asf_that_is_zeroed():
    path = encode("small.wmv", "-c:v wmv2 -g 12 -q 20")
    data, good, start = bytearray(path.read_bytes()), survey(path), packets_of(path)[30].pos + 1000
    data[start : start + 1500] = bytes(1500)
    results = check_consistent(bytes(data))
    assert None in results and all(result in (None, right) for result, right in zip(results, good, strict=True))


def test_frames_that_are_predicted_from_nothing():
    whole = encode("whole.mkv", "-c:v mpeg4 -g 12 -sc_threshold 1000000000")
    cut = remux(whole, "cut.mkv", lambda number, packet: [packet] * (number >= 5))
    assert check_consistent(cut) == [None] * 7 + survey(whole)[12:]


def test_a_wrong_crc_in_ffv1():
    path = encode("archive.mkv", "-c:v ffv1 -level 3 -g 1 -frames:v 5")
    data, packet = bytearray(path.read_bytes()), packets_of(path)[2]
    data[packet.pos + packet.size // 3] ^= 1
    good = survey(path)
    assert check_consistent(bytes(data)) == [*good[:2], None, *good[3:]]


# ---- What only looks like damage ----


def test_matroska_blocks_of_any_size():
    """The last bytes of such a size look like the ID and the size of a shorter block."""
    path = encode("small.mkv", f"{X264} -frames:v 4")

    def pad(number, packet):
        filler = 0xA191 + 0x200 * (number % 2) - 4 - packet.size - 4
        return [
            with_data(packet, bytes(packet) + filler.to_bytes(4, "big") + b"\x0c" + b"\xff" * (filler - 2) + b"\x80")
        ]

    padded = remux(path, "large.mkv", pad)
    assert b"\xa3\x20\xa1\x91" in padded.read_bytes()
    assert survey(padded) == survey(path)


def test_empty_matroska_blocks():
    path = encode("still.mkv", "-c:v libtheora -g 30", "-f lavfi -i color=s=64x64:r=30:d=2")
    assert len(oracle.check_video(path)) < 60


@pytest.mark.parametrize("options", ["", "-live 1"])
def test_bytes_after_a_matroska_file(options):
    path = encode("video.mkv", f"{X264} {options}")
    assert survey(path.read_bytes() + b"TAG" + b"some words " * 12) == survey(path)


@pytest.mark.parametrize("kept", [1, 0.7])
def test_stray_bytes_in_an_avi(kept):
    path = encode("video.avi", "-c:v mpeg4 -g 12", WITH_SOUND)
    data, at = path.read_bytes(), packets_of(path)[10].pos - 8
    results = survey((data[:at] + bytes(4) + data[at:])[: int(kept * len(data)) + 4])
    assert len(results) > 30 and results[:-1] == survey(path)[: len(results) - 1]


def test_an_flv_whose_tags_give_running_totals_as_their_sizes():
    path = encode("video.flv", X264)
    data, at, total = bytearray(path.read_bytes()), 13, 0
    while at < len(data):
        size = 11 + int.from_bytes(data[at + 1 : at + 4], "big")
        total += size
        data[at + size : at + size + 4] = total.to_bytes(4, "big")
        at += size + 4
    assert survey(bytes(data)) == survey(path)


def test_a_transport_stream_whose_counters_stay_at_zero():
    path = encode("video.ts", X264)
    data = np.frombuffer(path.read_bytes(), np.uint8).reshape(-1, 188).copy()
    data[:, 3] &= 0xF0
    assert survey(data.tobytes()) == survey(path)


def test_a_zero_quantiser_is_no_damage():
    data = bytearray(encode("camera.avi", "-c:v mjpeg -frames:v 1").read_bytes())
    data[data.index(b"\xff\xdb\x00\x43") + 68] = 0
    Path("zero.avi").write_bytes(data)
    oracle.check_frames("zero.avi", oracle.sequential_decode("zero.avi"))


# ---- Concealing ----


def with_a_broken_keyframe():
    data, packet = bytearray(BASE.read_bytes()), packets_of(BASE)[30]
    assert packet.is_keyframe
    data[packet.pos + packet.size // 2 : packet.pos + packet.size] = bytes(packet.size - packet.size // 2)
    Path("broken.mp4").write_bytes(data)
    return Path("broken.mp4")


@pytest.mark.parametrize("make", [with_a_broken_keyframe, lambda: damaged("lost_ts_packet.ts")], ids=["keyframe", "ts"])
def test_damaged_frames_come_as_ffmpeg_conceals_them(make):
    path = make()
    decoder = vt.VideoDecoder(path, on_error="conceal")
    played = ffmpeg(f"-threads 1 -i {path} -fps_mode passthrough -f rawvideo -", library=True)
    planes = [plane for index in range(60) for plane in decoder.get_raw_frame_at(index).planes]
    assert b"".join(plane.tobytes() for plane in planes) == played
    batch = decoder.get_all_frames()
    assert batch.indices.tolist() == list(range(60))
    assert batch.damaged.tolist() == [result is None for result in survey(path)] != [False] * 60


@pytest.mark.parametrize(
    "path",
    list(
        map(damaged, ["mjpeg_short_frame.avi", "vp8_unwritten.webm", "hole.webm", "cut_tail.mp4", "lost_keyframe.mp4"])
    ),
    ids=lambda path: path.name,
)
def test_concealing_depends_on_no_history(path):
    strict, batch = survey(path), vt.VideoDecoder(path, on_error="conceal").get_all_frames()
    checksums = [oracle.checksum(frame) for frame in batch.data]
    assert batch.damaged.tolist() == [result is None for result in strict]
    assert all(right in (None, got) for right, got in zip(strict, checksums, strict=True))
    for asked in np.flatnonzero(batch.indices != np.arange(len(batch))):
        assert checksums[asked] == strict[batch.indices[asked]]
    for threads in (1, 3):
        assert (
            survey(path, np.random.default_rng(threads).permutation, on_error="conceal", threads=threads) == checksums
        )


@pytest.mark.parametrize("on_error", ["nearest", "conceal"])
def test_the_marks_follow_their_frames(on_error):
    decoder = vt.VideoDecoder(damaged("mjpeg_short_frame.avi"), on_error=on_error)
    assert decoder.get_frame_at(7).damaged is True and decoder.get_frame_at(6).damaged is False
    assert decoder.get_frame_at(7).index == {"nearest": 6, "conceal": 7}[on_error]
    batch = pickle.loads(pickle.dumps(decoder.get_frames_at([7, 6, 7])))
    assert batch.damaged.tolist() == [frame.damaged for frame in batch] == [True, False, True]
    assert batch[1:].damaged.tolist() == [False, True]
    clips = vt.samplers.clips_at_regular_indices(decoder, num_clips=3, num_frames_per_clip=5)
    assert np.argwhere(clips.damaged).tolist() == [[1, 2]] and clips[1, 2].damaged
    assert pickle.loads(pickle.dumps(decoder)).get_frame_at(7).damaged
