"""Live streams: their formats and sources, their times, windows, and when frames come."""

import _thread
import gzip
import io
import os
import subprocess
import threading
import time
import urllib.request
from pathlib import Path

import numpy as np
import oracle
import pytest
import torch
from streams import FRAMES, KINDS, TS_PACKET, connected, numbers_of, packet_starts, pieces, stream
from videos import CLIPS, PLAIN_ENVIRONMENT, case, encode, ffmpeg, odd, open_files, run_python

import vidtensor as vt

PATIENT = vt.Limits(max_seconds=20)  # a frame that is held back fails a test, and does not hang it


def pixels(frames):
    return np.stack([np.asarray(frame.data) for frame in frames])


def wait_until(condition):
    while not condition():
        time.sleep(0.002)


# ---- Formats ----


@pytest.mark.parametrize("name", KINDS)
def test_every_format(name, capfd):
    data = stream(name)
    with vt.LiveDecoder(pieces(data)) as live:
        frames = list(live)
    Path(name).write_bytes(stream(name.replace("multipart", "raw")))
    for frame, picture in zip(frames, oracle.sequential_decode(name), strict=True):
        assert oracle.levels_apart(frame.data, oracle.model(picture)) <= (3 if name.startswith("mpeg4") else 0.6)
    assert [frame.index for frame in frames] == list(range(FRAMES))
    times = [(frame.pts_seconds, frame.duration_seconds) for frame in frames]
    np.testing.assert_allclose(times, [(index / 25, 1 / 25) for index in range(FRAMES)], atol=1e-6)
    assert live.stats == (FRAMES, FRAMES, 0, 0, 0, 0, 0, live.stats.bytes_read)
    assert len(data) - 100 < live.stats.bytes_read <= len(data) and capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", ["h264.ts", "h264.mkv", "vp9.webm", "h264.mp4", "no_b.mp4", "h264.flv", "raw.mjpeg"])
def test_with_sound_and_a_byte_at_a_time(name):
    data = stream(name, sound=not name.startswith("raw"))
    assert numbers_of(vt.LiveDecoder(pieces(data, 2)), data) == list(range(FRAMES))


def is_for_a_pipe(path):
    data = path.read_bytes()
    return path.suffix not in (".md", ".avif") and data.find(b"moov") <= data.find(b"mdat")


@pytest.mark.parametrize(
    "path", [*sorted(CLIPS.glob("odd/*")), *sorted(CLIPS.glob("cases/*.*[!df]"))], ids=lambda it: it.name
)
def test_the_same_pixels_as_the_decoder_of_files(path):
    options = {"transforms": [vt.SquarePixels(), vt.Resize(40), vt.Normalize(0.5, 0.25)], "dtype": "float32"}
    if not is_for_a_pipe(path):
        with pytest.raises(vt.OpenError, match=r"index \(moov\) is at the end"):
            next(vt.LiveDecoder(path))
        return
    assert np.array_equal(pixels(vt.LiveDecoder(path, **options)), vt.VideoDecoder(path, **options)[:])


@pytest.mark.parametrize("name", ["rot90.mp4", "rot_flip.mp4", "sar.mp4", "hlg10.mp4", "opengop_hevc.mp4", "vfr.mp4"])
@pytest.mark.parametrize("threads", [1, 3])
def test_what_a_container_says_of_its_pictures(name, threads):
    data = ffmpeg(f"-i {odd(name)} -c copy -f mp4 -movflags frag_keyframe+empty_moov+delay_moov -")
    options = {"transforms": [vt.SquarePixels()], "layout": "NHWC", "color": "bgr"}
    frames, expected = list(vt.LiveDecoder(data, threads=threads, **options)), vt.VideoDecoder(odd(name), **options)
    assert np.array_equal(pixels(frames), expected[:])
    assert np.array_equal(frames[0].geometry, expected.get_frame_at(0).geometry)
    np.testing.assert_allclose([frame.pts_seconds for frame in frames], expected.index.pts_seconds, atol=1e-6)


def test_a_named_format():
    data = stream("raw.h264")
    assert numbers_of(vt.LiveDecoder(data, format="h264"), data) == list(range(FRAMES))
    with pytest.raises(ValueError, match="the format 'rtmpx' is unknown"):
        vt.LiveDecoder(data, format="rtmpx")
    with pytest.raises(vt.OpenError, match=r"playlist|no format"):
        next(vt.LiveDecoder(b"ffconcat version 1.0\nfile a.mp4\n" * 9))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (lambda: b"", "ended before its first byte"),
        (lambda: b"<html>Unauthorized</html>", "no format that can be recognised"),
        (lambda: stream("vp9.webm")[2000:], "must be read from their first byte"),
        (lambda: (data := stream("no_b.mp4"))[data.index(b"moof") - 4 :], "initialisation segment"),
        (lambda: ffmpeg("-f lavfi -i sine=d=1 -f mpegts -"), "no video stream"),
        (lambda: ffmpeg("-f lavfi -i sine=d=1 -f matroska -"), "no video stream"),
        (lambda: stream("no_b.ts", options="-x264-params keyint=99")[20 * TS_PACKET :], "before it gave an intact"),
    ],
)
def test_what_is_no_video(data, message):
    with pytest.raises(vt.VidtensorError, match=message):
        list(vt.LiveDecoder(data()))


def test_an_mp4_with_its_index_at_the_end_is_refused_at_once():
    with connected(limits=PATIENT) as (sender, live), pytest.raises(vt.OpenError, match="is at the end"):
        sender.sendall(odd("moov_last.mp4").read_bytes()[:100])
        next(live)


def test_limits_and_arguments():
    for name in ("h264.ts", "raw.mjpeg", "vp9.webm"):
        with pytest.raises(vt.LimitError, match="max_pixels"):
            next(vt.LiveDecoder(stream(name), limits=vt.Limits(max_pixels=1000)))
    with pytest.raises(vt.LimitError, match="max_output_bytes"):
        next(vt.LiveDecoder(stream("h264.ts"), limits=vt.Limits(max_output_bytes=50_000)).windows(3))
    for source, options, kind, message in [
        ("rtsp://user:secret@camera/1", {}, ValueError, "^(?!.*secret).*opens no connection"),
        ("missing.ts", {}, FileNotFoundError, "missing.ts"),
        (".", {}, IsADirectoryError, "directory"),
        (0, {}, TypeError, "not int"),
        (io.StringIO("text"), {}, TypeError, "gives text"),
        (b"", {"audio": vt.Audio()}, TypeError, "'audio'"),
        (b"", {"out": np.zeros(1)}, TypeError, "'out'"),
        (b"", {"fps": 0}, ValueError, "positive"),
    ]:
        with pytest.raises(kind, match=message):
            vt.LiveDecoder(source, **options)
    with pytest.raises(TypeError, match="bytes-like"):
        next(vt.LiveDecoder(["text"]))
    with pytest.raises(ValueError, match="step"):
        vt.LiveDecoder(b"").windows(4, 0)


# ---- Sources ----


def test_kinds_of_source(server):
    data, everything = stream("h264.ts"), list(range(FRAMES))
    Path("a.ts").write_bytes(data)
    Path("a.ts.gz").write_bytes(gzip.compress(data))
    with (
        subprocess.Popen(["cat", "a.ts"], stdout=subprocess.PIPE, env=PLAIN_ENVIRONMENT) as process,
        open("a.ts", "rb", buffering=0) as unbuffered,
        gzip.open("a.ts.gz") as compressed,
        urllib.request.urlopen(f"{server.url}/a.ts") as response,
    ):
        assert process.stdout.peek()[0] == data[0]  # those bytes are no longer in the pipe
        sources = process.stdout, unbuffered, compressed, response, io.BytesIO(data), Path("a.ts"), [b"", data]
        for source in sources:
            with vt.LiveDecoder(source) as live:
                assert numbers_of(live, data) == everything
        assert not process.stdout.closed and os.get_blocking(process.stdout.fileno())
    assert not open_files()


@pytest.mark.parametrize("length", [10, 20_000])
def test_what_a_source_raises_comes_after_its_frames(length):
    def source():
        yield stream("no_b.ts")[:length]
        raise ConnectionResetError("gone")

    frames = []
    with pytest.raises(ConnectionResetError, match="gone"):
        frames.extend(vt.LiveDecoder(source()))
    assert numbers_of(frames, stream("no_b.ts")) == list(range(len(frames))) and bool(frames) == (length > 10)


@pytest.mark.parametrize("sent", [0, 5, 9000])
@pytest.mark.parametrize("kind", ["pipe", "generator"])
@pytest.mark.parametrize("name", ["h264.ts", "h264.mkv"])
def test_a_blocked_read_ends(name, kind, sent):
    data, (reading, writing), released = stream(name), os.pipe(), threading.Event()

    def generator():
        yield data[:sent]
        released.wait()

    os.write(writing, data[:sent])
    with open(reading, "rb") as pipe, open(writing, "wb"):
        live = vt.LiveDecoder(pipe if kind == "pipe" else generator())
        threading.Timer(0.1, live.close).start()
        frames = list(live)
    released.set()
    assert numbers_of(frames, data) == list(range(len(frames))) and list(live) == []


@pytest.mark.parametrize("name", ["h264.ts", "h264.mkv"])
def test_it_goes_on_after_ctrl_c_and_after_a_timeout(name):
    data, frames = stream(name), []
    with connected(limits=vt.Limits(max_seconds=1)) as (sender, live):
        sender.sendall(data[:9000])
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.1, _thread.interrupt_main).start()
            frames.extend(live)
        with pytest.raises(vt.LimitError, match="max_seconds=1"):
            frames.extend(live)
        sender.sendall(data[9000:])
        sender.close()
        assert numbers_of([*frames, *live], data) == list(range(FRAMES))


def test_windows_go_on_after_a_timeout():
    data = stream("no_b.ts")
    with connected(limits=vt.Limits(max_seconds=0.5)) as (sender, live):
        sender.sendall(data[:9000])
        windows, starts = live.windows(4), []
        with pytest.raises(vt.LimitError):
            starts.extend(window.indices[0] for window in windows)
        sender.sendall(data[9000:])
        sender.close()
        assert starts + [window.indices[0] for window in windows] == list(range(FRAMES - 3))


@pytest.mark.forks
def test_a_fork_and_an_exit_while_it_waits():
    code = """
        live, other = vt.LiveDecoder(sys.argv[1]), vt.LiveDecoder(os.fdopen(os.pipe()[0], "rb"), drop_late=True)
        next(live)
        if not os.fork():
            try:
                next(live)
            except ValueError as error:
                sys.exit(print(error))
        os.wait()
        print(len(list(live)))
    """
    assert run_python(code, odd("plain.ts")).stdout.endswith("the process that opened it\n59\n")


# ---- When frames come ----


def ends_of_pictures(name, data):
    if name.endswith(".ts"):
        packets = np.frombuffer(data, "u1").reshape(-1, TS_PACKET)
        video = np.flatnonzero((packets[:, 1] & 0x1F == 1) & (packets[:, 2] == 0))
        last = video[np.append(packets[video[1:], 1] & 0x40 > 0, True)]
        return [(number + 1) * TS_PACKET if packets[number, 3] & 0x20 else None for number in last]
    if name.endswith("mjpeg"):
        return [at + 2 for at in range(len(data)) if data[at : at + 2] == b"\xff\xd9"]
    framing = {"mkv": 4, "webm": 4, "flv": 20, "mp4": 0}[name.partition(".")[2]]
    return [position + size + framing for position, size in packet_starts(data)]


@pytest.mark.parametrize(
    ("name", "reordering"),
    [
        *((f"no_b.{suffix}", 0) for suffix in ("ts", "mkv", "mp4", "flv")),
        *((name, 0) for name in ("lengths.ts", "padded.ts", "vp9.webm", "av1.webm", "mjpeg.mkv")),
        *((name, 0) for name in ("raw.mjpeg", "multipart.mjpeg")),
        *((name, 2) for name in ("h264.ts", "h264.mkv", "h264.flv", "hevc.ts")),
        ("mpeg2.ts", 1),
    ],
)
@pytest.mark.parametrize("threads", [1, 4])
def test_a_frame_needs_no_byte_beyond_its_streams_own_reordering(name, reordering, threads):
    """A picture that happens to fill its last packet of MPEG-TS has nothing that marks its end."""
    data, sent, frames = stream(name), 0, []
    with connected(limits=PATIENT, threads=threads) as (sender, live):
        for count, end in enumerate(ends_of_pictures(name, data), 1):
            if end:
                sender.sendall(data[sent : (sent := end)])
                frames += [next(live) for _ in range(count - reordering - len(frames))]
    assert numbers_of(frames, data) == list(range(len(frames))) and len(frames) >= FRAMES - reordering - 1


def test_a_raw_stream_needs_only_the_start_of_the_next_picture():
    data, sent = stream("no_b.h264"), 0
    with connected(limits=PATIENT) as (sender, live):
        for number, (position, _) in enumerate(packet_starts(data, "a.h264")[1:]):
            sender.sendall(data[sent : (sent := position + 16)])
            assert next(live).index == number


def test_a_slow_consumer_gets_the_newest_frames():
    data = stream("no_b.mkv")
    ends = ends_of_pictures("no_b.mkv", data)
    with connected(drop_late=True, limits=PATIENT) as (sender, live):

        def send_frames(first, stop):
            sender.sendall(data[ends[first - 1] if first else 0 : ends[stop - 1]])
            wait_until(lambda: live.stats.frames_decoded == stop and time.sleep(0.05) is None)

        send_frames(0, 10)
        frames = [next(live)]
        send_frames(10, 25)
        frames.append(next(live))
        assert numbers_of(frames, data) == [frame.index for frame in frames] == [9, 24]
        assert live.stats[:6] == (25, 2, 23, 0, 0, 23)
        windows = live.windows(4)
        threading.Timer(0.2, send_frames, (25, 29)).start()
        assert numbers_of(next(windows), data) == [25, 26, 27, 28]
        send_frames(29, 31)
        assert numbers_of(next(windows), data) == [27, 28, 29, 30]
        send_frames(31, 50)
        assert numbers_of(next(windows), data) == [46, 47, 48, 49] and live.stats.frames_converted == 12


# ---- Times and windows ----


@pytest.mark.parametrize("name", ["ticks_30fps.mkv", "ticks_30fps.ts"])
@pytest.mark.parametrize("fps", [1, 7, 10, 30, 100])
def test_a_lower_rate(name, fps):
    decoder = vt.VideoDecoder(case(name))
    expected = sorted({tick * 30 // fps for tick in range(len(decoder) * fps) if tick * 30 // fps < len(decoder)})
    frames = list(live := vt.LiveDecoder(case(name), fps=fps))
    assert [frame.index for frame in frames] == expected and live.stats.frames_converted == len(expected)
    assert np.array_equal(pixels(frames), decoder.get_frames_at(expected).data) and live.stats.frames_dropped == 0


@pytest.mark.parametrize("name", ["no_b.ts", "no_b.flv", "no_b.mkv"])
def test_a_pause_is_a_gap_and_costs_no_frame(name):
    data = stream(name, options="-vf 'setpts=PTS+gte(N\\,25)*4/TB' -fps_mode passthrough")
    frames = list(vt.LiveDecoder(data, fps=5))
    assert [frame.index for frame in frames] == list(range(0, FRAMES, 5))
    assert [frame.pts_seconds for frame in frames[4:6]] == pytest.approx([0.8, 5])
    assert [frame.duration_seconds for frame in frames] == pytest.approx([0.04] * len(frames))


def test_times_after_a_quick_restart_and_with_pulldown():
    data = stream("no_b.ts", options="-frames:v 10")
    assert [frame.pts_seconds for frame in vt.LiveDecoder(data * 2)] == pytest.approx(np.arange(20) / 25)
    times = [frame.pts_seconds for frame in vt.LiveDecoder(case("telecine.m2v"))]
    assert times == pytest.approx(vt.VideoDecoder(case("telecine.m2v")).index.pts_seconds)


def test_video_that_pauses_while_much_sound_goes_on():
    sources = "-f lavfi -i testsrc2=s=96x64:r=25:d=2 -f lavfi -i anullsrc=r=192000:cl=7.1:d=10"
    pause = "-vf 'setpts=PTS+gte(N\\,25)*8/TB' -fps_mode passthrough"
    data = ffmpeg(f"{sources} {pause} -bf 0 -c:a pcm_s16le -f matroska -")
    assert len(data) > 25e6 and numbers_of(vt.LiveDecoder(data), data) == list(range(50))


@pytest.mark.parametrize(("name", "tolerance"), [("wrap.ts", 1e-4), ("dup_pts.mkv", 0.04)])
def test_times_go_on_when_the_senders_clock_wraps_or_repeats_itself(name, tolerance):
    times = [frame.pts_seconds for frame in vt.LiveDecoder(odd(name))]
    np.testing.assert_allclose(times, vt.VideoDecoder(odd(name)).index.pts_seconds, atol=tolerance)
    assert np.diff(times).min() > 0


@pytest.mark.parametrize(("length", "step"), [(16, 1), (4, 3), (4, 4), (3, 10), (1, 1), (FRAMES + 1, 1)])
@pytest.mark.parametrize("layout", ["NCHW", "NHWC", "CNHW"])
def test_windows(length, step, layout):
    options = {"transforms": [vt.RandomResizedCrop(24)], "dtype": "bfloat16", "output": "torch", "layout": layout}
    data = stream("h264.ts")
    live, decoder = vt.LiveDecoder(data, seed=5, **options), vt.VideoDecoder(data, **options)
    starts = range(0, FRAMES - length + 1, step)
    for start, window in zip(starts, live.windows(length, step), strict=True):
        expected = decoder.get_frames_in_range(start, start + length, seed=5)
        assert torch.equal(window.data, expected.data) and window.data.is_contiguous() and window.layout == layout
        for name in ("indices", "pts_seconds", "duration_seconds", "geometry"):
            np.testing.assert_allclose(getattr(window, name), getattr(expected, name), atol=1e-9)
        window.data.zero_()  # the next window must not show this
    used = {start + place for start in starts for place in range(length)}
    assert len(used) <= live.stats.frames_converted <= min(len(used) + length - 1, FRAMES)


@pytest.mark.parametrize("layout", ["NCHW", "CNHW"])
def test_on_a_gpu(driver, layout):
    data, options = stream("h264.ts"), {"transforms": [vt.Resize(20)], "layout": layout}
    expected = vt.VideoDecoder(data, **options)
    with vt.LiveDecoder(data, device="cuda", **options) as live:
        frame, windows = next(live), live.windows(3, 2)
        for got, wanted in (frame, expected[0]), (next(windows), expected[1:4]), (next(windows), expected[3:6]):
            assert got.data.device == "cuda:0" and np.abs(np.asarray(got.data.cpu(), int) - wanted).max() <= 1


# ---- Long streams ----


@pytest.mark.parametrize(
    "flags", ["empty_moov+frag_every_frame", "frag_keyframe", "frag_keyframe+empty_moov+default_base_moof"]
)
def test_an_mp4_that_outlasts_its_demuxer(flags):
    options = "-g 12 -an" if "every_frame" in flags else "-g 12"  # with sound, the fragments' times would overlap
    short = encode("short.mp4", options, "-f lavfi -i testsrc2=s=32x32:r=25:d=4 -f lavfi -i sine=d=4:r=8000")
    data = ffmpeg(f"-stream_loop 49 -i {short} -c copy -f mp4 -movflags {flags} -")
    frames, decoder = list(live := vt.LiveDecoder(pieces(data, 50_000))), vt.VideoDecoder(data)
    assert np.array_equal(pixels(frames), np.tile(vt.VideoDecoder(short)[:], (50, 1, 1, 1))) and not live.stats.losses
    times = decoder.index.pts_seconds
    np.testing.assert_allclose([frame.pts_seconds for frame in frames], times - times[0], atol=1e-6)
