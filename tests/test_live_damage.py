"""Live streams that begin in the middle, lose data, or start anew. No frame may ever be wrong."""

import numpy as np
import pytest
from oracle import checksum, levels_apart, model, sequential_decode
from streams import FRAMES, GOP, KINDS, TS_PACKET, connected, numbers_of, packet_starts, pieces, stream
from videos import damaged

import vidtensor as vt

TRANSPORT = [name for name in KINDS if name.endswith(".ts") and name != "mpeg4.ts"]
JOINABLE = [*TRANSPORT, "h264.m2ts", "raw.h264", "raw.hevc", "raw.m2v", "raw.mjpeg", "multipart.mjpeg"]
LARGE = "320x180"  # a picture takes several packets


def played(data, intact):
    frames = list(live := vt.LiveDecoder(pieces(data)))
    numbers = numbers_of(frames, intact)
    assert np.all(np.diff(numbers) > 0) and np.all(np.diff([frame.pts_seconds for frame in frames]) > 0)
    return numbers, frames, live.stats


@pytest.mark.parametrize("name", JOINABLE)
def test_joining_at_any_byte(name):
    data = stream(name, LARGE)
    for start in np.random.default_rng(0).integers(1, len(data) // 2, 8):
        numbers, frames, stats = played(data[start:], data)
        assert numbers == list(range(numbers[0], FRAMES)) and numbers[0] <= FRAMES * start / len(data) + 2 * GOP
        assert (frames[0].index, frames[0].pts_seconds) == (0, 0) and stats.dropped_damaged == 0


@pytest.mark.parametrize("name", ["no_b.ts", "open_gop.ts", "hevc.ts"])
def test_it_says_how_many_frames_came_before_the_first_keyframe(name):
    data = stream(name, LARGE)
    starts = packet_starts(data)
    numbers, _, stats = played(data[: starts[0][0]] + data[starts[5][0] :], data)
    assert numbers == list(range(GOP, FRAMES)) and stats.dropped_at_start == stats.frames_dropped == GOP - 5


def test_joining_an_intra_refresh():
    data = stream("no_b.ts", LARGE, "-x264-params intra-refresh=1")
    starts = packet_starts(data)
    numbers, _, stats = played(data[: starts[0][0]] + data[starts[5][0] :], data)
    assert numbers == list(range(numbers[0], FRAMES)) and stats.dropped_at_start == numbers[0] - 5 <= 2 * GOP


@pytest.mark.parametrize("name", TRANSPORT)
@pytest.mark.parametrize("lost_bytes", [TS_PACKET, 7 * TS_PACKET, 100, 5000])
def test_lost_packets(name, lost_bytes):
    data, missed = stream(name, LARGE), 0
    for place in np.random.default_rng(lost_bytes).integers(len(data) // 4, len(data) // 2, 6):
        place -= place % TS_PACKET if lost_bytes % TS_PACKET == 0 else 0
        numbers, frames, stats = played(data[:place] + data[place + lost_bytes :], data)
        assert len(numbers) >= FRAMES - 2 * GOP - 4 and numbers[-GOP:] == list(range(FRAMES - GOP, FRAMES))
        np.testing.assert_allclose([frame.pts_seconds for frame in frames], np.divide(numbers, 25), atol=1e-6)
        assert stats.losses >= (len(numbers) < FRAMES) and stats.dropped_at_start == 0
        never_arrived = FRAMES - len(numbers) - stats.dropped_damaged
        assert 0 <= never_arrived <= 1 + lost_bytes // TS_PACKET
        missed += FRAMES - len(numbers)
    assert missed > 0


@pytest.mark.parametrize("name", ["no_b.ts", "h264.ts", "hevc.ts", "no_b.h264", "raw.hevc"])
def test_a_lost_picture_that_the_container_does_not_show(name):
    data = stream(name, LARGE)
    starts = [position for position, _ in packet_starts(data, name)]
    for number in range(GOP, 2 * GOP):
        numbers, _, stats = played(data[: starts[number]] + data[starts[number + 1] :], data)
        assert FRAMES - len(numbers) == 1 + stats.dropped_damaged <= GOP + 4


@pytest.mark.parametrize("name", ["raw.h264", "no_b.h264", "raw.mjpeg"])
def test_a_picture_that_lacks_its_second_half(name):
    data = stream(name, LARGE)
    for position, size in packet_starts(data, name)[GOP : 2 * GOP]:
        numbers, _, stats = played(data[: position + size // 2] + data[position + size :], data)
        assert 0 < FRAMES - len(numbers) == stats.dropped_damaged and stats.losses == 1


@pytest.mark.parametrize("options", ["-x264-params slice-max-size=300", "-bf 3 -slices 4"])
def test_a_lost_slice(options):
    units = stream("no_b.h264", LARGE, options).split(b"\0\0\1")
    for lost in np.random.default_rng(0).integers(len(units) // 4, len(units) // 2, 12):
        numbers, _, _ = played(b"\0\0\1".join(units[:lost] + units[lost + 1 :]), b"\0\0\1".join(units))
        assert len(numbers) >= FRAMES - GOP - 1


@pytest.mark.parametrize("name", ["vp9.webm", "h264.mkv"])
def test_a_container_that_loses_whole_blocks(name):
    data = stream(name, LARGE, "-cluster_time_limit 100")
    for position, _ in packet_starts(data)[GOP + 2 : GOP + 8]:
        start = position - 3
        numbers, _, stats = played(data[:start] + b"\xff" * 8 + data[start + 8 :], data)
        assert FRAMES - 2 * GOP <= len(numbers) < FRAMES and stats.losses > 0


@pytest.mark.parametrize("flags", ["frag_keyframe", "frag_keyframe+empty_moov+default_base_moof"])
@pytest.mark.parametrize("lost_bytes", [1, 200, 5000])
def test_an_mp4_goes_on_at_its_next_fragment(flags, lost_bytes):
    data = stream("h264.mp4", LARGE, f"-movflags {flags}", sound=True)
    place = data.index(b"moof", len(data) // 4)
    for start in (place + 6, place + 1500):
        frames = list(live := vt.LiveDecoder(pieces(data[:start] + data[start + lost_bytes :])))
        assert numbers_of(frames[:GOP] + frames[-GOP:], data) == [*range(GOP), *range(FRAMES - GOP, FRAMES)]
        assert live.stats.losses > 0


def test_packets_that_are_sent_twice_and_counters_that_never_move():
    data = stream("h264.ts", LARGE)
    packets = np.frombuffer(data, "u1").reshape(-1, TS_PACKET).copy()
    assert played(packets.repeat(2, 0).tobytes(), data)[0] == list(range(FRAMES))
    packets[:, 3] &= 0xF0
    assert played(packets.tobytes(), data)[0] == list(range(FRAMES))


def test_a_muxer_that_pads_in_the_middle_of_pictures():
    """Each packet of video becomes two, both stuffed, and the sender pauses between them."""
    data, counter, packets = stream("no_b.ts"), 0, []
    for packet in (data[at : at + TS_PACKET] for at in range(0, len(data), TS_PACKET)):
        if (packet[1] & 0x1F, packet[2]) != (1, 0):
            packets.append(packet)
            continue
        payload = packet[5 + packet[4] :] if packet[3] & 0x20 else packet[4:]
        for start, part in (packet[1], payload[:100]), (packet[1] & 0x1F, payload[100:]):
            if part:
                stuffing = bytes([183 - len(part), 0]) + b"\xff" * (182 - len(part))
                packets.append(bytes([0x47, start, 0, 0x30 | counter % 16]) + stuffing + part)
                counter += 1
    with connected(limits=vt.Limits(max_seconds=0.001)) as (sender, live):
        sender.sendall(b"".join(packets[:40]))
        frames = []
        for packet in packets[40:100]:
            sender.sendall(packet)
            with pytest.raises(vt.LimitError):
                frames.extend(live)
    assert len(frames) > 3 and numbers_of(frames, data) == list(range(len(frames))) and live.stats.losses == 0


@pytest.mark.parametrize("name", ["no_b.ts", "hevc.ts", "h264.mkv", "no_b.mp4", "h264.flv", "raw.h264", "raw.mjpeg"])
def test_a_stream_that_is_cut_off(name):
    data = stream(name, LARGE)
    for end in np.random.default_rng(0).integers(len(data) // 2, len(data), 6):
        assert len(played(data[:end], data)[0]) >= FRAMES * end / len(data) - GOP


@pytest.mark.parametrize(
    "names",
    [
        *((name, name) for name in ("h264.ts", "hevc.ts", "mpeg2.ts", "h264.mkv", "vp9.webm", "h264.flv")),
        *((name, name) for name in ("h264.mp4", "no_b.mp4", "raw.h264", "raw.hevc", "raw.mjpeg", "vp9.ivf")),
        ("h264.ts", "hevc.ts"),
        ("vp9.webm", "h264.mkv"),
    ],
    ids="+".join,
)
def test_a_sender_that_restarts_at_another_size(names):
    parts = stream(names[0]), stream(names[1], "128x96"), stream(names[0])
    frames = list(live := vt.LiveDecoder(pieces(b"".join(parts))))
    with open("second", "wb") as file:
        file.write(parts[1])
    assert len(frames) == 3 * FRAMES and live.stats.frames_dropped == 0
    for frame, picture in zip(frames[FRAMES : 2 * FRAMES], sequential_decode("second"), strict=True):
        assert levels_apart(frame.data, model(picture, first_size=(64, 96))) <= 0.6
    assert numbers_of(frames[:FRAMES] + frames[-FRAMES:], parts[0]) == 2 * list(range(FRAMES))
    np.testing.assert_allclose([frame.pts_seconds for frame in frames], np.arange(3 * FRAMES) / 25, atol=1e-6)


@pytest.mark.parametrize("name", ["lost_ts_packet.ts", "hole.webm", "vp8_unwritten.webm", "mjpeg_short_frame.avi"])
def test_it_gives_only_what_the_decoder_of_files_holds_to_be_intact(name):
    batch = vt.VideoDecoder(damaged(name), on_error="nearest").get_frames_in_range(0, 10**6)
    assert {checksum(frame.data) for frame in vt.LiveDecoder(damaged(name))} == set(map(checksum, batch.data))


@pytest.mark.parametrize("name", ["h264.ts", "hevc.ts", "vp9.webm", "no_b.mp4", "h264.flv", "raw.mjpeg", "raw.m2v"])
def test_any_damage_ends_in_frames_or_an_error(name):
    rng = np.random.default_rng(0)
    for _ in range(25):
        data = np.frombuffer(stream(name), "u1").copy()
        data[rng.integers(len(data) // rng.choice([1, 20]), size=rng.choice([3, 60]))] = rng.choice([0, 1, 0x47, 0xFF])
        try:
            frames = list(vt.LiveDecoder(data.tobytes(), limits=vt.Limits(max_pixels=10**6)))
        except vt.VidtensorError:
            continue
        assert len({frame.data.shape for frame in frames}) == 1
        assert np.all(np.diff([frame.pts_seconds for frame in frames]) > 0)
