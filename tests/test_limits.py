"""Each limit refuses before the memory or the time is spent, and refuses nothing that is within it."""

import io
import itertools
import pickle
import struct
import threading
import time
import zlib
from pathlib import Path

import numpy as np
import pytest
from mp4_boxes import box, changed
from videos import BASE, PATTERN, X264, encode, odd, run_python, unusual

import vidtensor as vt
from vidtensor.data import FrameCache, ReadPlan

MANY = 80_000_000
TABLES = "moov/trak/mdia/minf/stbl"
FOUR_K = "vt.Limits(max_pixels=3840 * 2160)"
# From here on the process may take two seconds of CPU time, and half a gigabyte more memory.
CAP = """
import resource
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**29,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (int(sum(os.times()[:2])) + 3,) * 2)
"""
REPORT = """
for call in sys.argv[1:]:
    try:
        print("no error", eval(call))
    except vt.LimitError as error:
        print("LimitError", error)
"""


def refusals(*calls, setup=""):
    """The message of each call's LimitError, in a process whose memory and time are capped."""
    result = run_python(setup + CAP + REPORT, *calls)
    lines = result.stdout.splitlines()
    assert [line.split()[0] for line in lines] == ["LimitError"] * len(calls), result.stdout
    assert not result.stderr
    return lines


# ---- What a header claims ----


def with_sound(codec="aac", name="sound.mp4"):
    return encode(name, f"{X264} -c:a {codec}", f"{PATTERN} -f lavfi -i sine=d=2").read_bytes()


def claiming(data, count, nth=0, ticks=512):
    data = changed(data, f"{TABLES}/stsz", box("stsz", 0, 2, count), nth)
    data = changed(data, f"{TABLES}/stts", box("stts", 0, 1, count, ticks), nth)
    return changed(data, f"{TABLES}/stsc", box("stsc", 0, 1, 1, count, 1), nth)


def with_edits(data, edits):
    return changed(data, "moov/trak/edts", box("edts", box("elst", 0, len(edits), *itertools.chain(*edits))))


def compressed(data, level=6, strategy=zlib.Z_DEFAULT_STRATEGY, size=None):
    def compress(moov):
        packer = zlib.compressobj(level, strategy=strategy)
        packed = packer.compress(moov) + packer.flush()
        return box("moov", box("cmov", box("dcom", b"zlib"), box("cmvd", size or len(moov), packed)))

    return changed(data, "moov", compress)


def with_fragment(options, *boxes):
    data = encode("fragments.mp4", f"{X264} -movflags frag_keyframe+empty_moov{options}").read_bytes()
    start = data.rindex(b"moof") - 4
    sized_and_timed = 0x020018
    fragment = box("moof", box("mfhd", 0, 9), box("traf", box("tfhd", sized_and_timed, 1, 512, 2), *boxes))
    return data[:start] + fragment + bytes(4) + b"mdat" + data[start + len(fragment) + 8 :]


def claims():
    plain, sound, pcm = odd("moov_last.mp4").read_bytes(), with_sound(), with_sound("pcm_s16le", "pcm.mov")
    huge, chunks = claiming(plain, MANY), box("stco", 0, 100, *[48] * 100)
    hevc = encode("hevc.mp4", "-c copy", f"-i {odd('opengop_hevc.mp4')}").read_bytes()
    offsets = box("ctts", 0, 1, 2**30, 512) + box("sbgp", 0, b"sync", 1, 1, 1)
    return {
        "samples": unusual("claims_80m_samples.mp4").read_bytes(),
        "within_max_frames": claiming(plain, 30_000_000),
        "sound": claiming(sound, MANY, nth=1),
        "sound_chunks": changed(claiming(pcm, 2**31 - 1, nth=1, ticks=1), f"{TABLES}/stco", chunks, nth=1),
        "many_tracks": changed(claiming(plain, 900_000), "moov/trak", lambda trak: trak * 60),
        "edits": with_edits(claiming(plain, 100_000), [(2**31, 0, 1 << 16)] * 800),
        "offsets": changed(hevc, f"{TABLES}/ctts", offsets),
        "run": with_fragment("", box("trun", 0, MANY)),
        "many_runs": with_fragment("", box("trun", 0, 900_000) * 60),
        "run_behind_an_index": with_fragment("+global_sidx", box("trun", 0, MANY)),
        "encryption": with_fragment("", box("senc", 0, MANY)),
        "compressed": compressed(huge),
        "compressed_fixed": compressed(huge, strategy=zlib.Z_FIXED),
        "compressed_stored": compressed(huge, level=0),
        "compressed_size": compressed(plain, size=2**31 - 1),
        "no_ftyp": huge.replace(b"ftyp", b"free", 1),
        "renamed_moov": huge.replace(b"moov", b"hoov", 1),
        "misplaced": changed(huge, f"{TABLES}/stsz", lambda stsz: box("udta", stsz)),
    }


@pytest.mark.plain_build
def test_what_a_header_claims():
    names = [Path(f"{name}.mp4") for name, data in claims().items() if Path(f"{name}.mp4").write_bytes(data)]
    messages = refusals(*(f"vt.VideoDecoder('{name}')" for name in names))
    assert all(f" {name}: " in message for name, message in zip(names, messages, strict=True))
    assert "Limits.max_frames" in messages[0] and "bytes can hold" in messages[1]
    refusals("vt.probe('samples.mp4')", "vt.VideoDecoder(open('run.mp4', 'rb'))")


def test_claims_are_refused_from_memory():
    for data in claims().values():
        with pytest.raises(vt.LimitError, match="claim"):
            vt.VideoDecoder(data)


def test_honest_headers_are_not_refused():
    plain, limits = odd("moov_last.mp4").read_bytes(), vt.Limits(max_frames=60)
    assert (vt.VideoDecoder(compressed(plain), limits=limits)[:] == vt.VideoDecoder(plain)[:]).all()
    assert len(vt.VideoDecoder(with_sound(), limits=limits)) == 60  # its sound has more packets than that
    sources = f"{PATTERN} -f lavfi -i anullsrc=r=48000:cl=mono:d=60"
    assert len(vt.VideoDecoder(encode("pcm.mov", f"{X264} -c:a pcm_u8", sources), limits=limits)) == 60


def test_many_short_edits_are_not_refused():
    """Its edits times its samples would be far too many."""
    data = encode("long.mp4", "-c copy", f"-stream_loop 99 -i {BASE}").read_bytes()
    half_seconds = [(500, 1024 + 15 * 512 * at, 1 << 16) for at in range(400)]
    assert len(vt.VideoDecoder(with_edits(data, half_seconds), limits=vt.Limits(max_frames=30_000))) == 6000


# ---- Pictures ----


def large_png(side=16_000):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 6, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(4 * side + 1))) + chunk(b"IEND", b"")


@pytest.mark.plain_build
def test_large_pictures_are_not_decoded():
    Path("large.png").write_bytes(large_png())
    jpeg = bytearray(encode("small.mjpeg", "-frames:v 1").read_bytes())
    struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc0") + 5, 16_000, 16_000)
    Path("large.jpg").write_bytes(jpeg[:-2] + bytes(2**20) + jpeg[-2:])
    paths = unusual("large_canvas.gif"), "large.png", "large.jpg"
    messages = refusals(*(f"vt.VideoDecoder('{path}', limits={FOUR_K})" for path in paths))
    assert all("16000x16000 exceed Limits.max_pixels" in message for message in messages)


@pytest.mark.parametrize("name", ["a.gif", "a.swf", "a.nut", "a.y4m", "a.apng", "a.asf"])
def test_probed_formats_open_at_exactly_their_size(name):
    path = encode(name, "")
    assert (vt.VideoDecoder(path, limits=vt.Limits(max_pixels=96 * 64))[:] == vt.VideoDecoder(path)[:]).all()
    for max_pixels in (1, 96 * 64 - 1):
        with pytest.raises(vt.LimitError, match="96x64"):
            vt.VideoDecoder(path, limits=vt.Limits(max_pixels=max_pixels))


# ---- Requests ----


@pytest.mark.plain_build
def test_every_getter_and_sampler():
    refusals(
        "decoder.get_all_frames(fps=1.6e7)",
        "decoder.get_frames_played_in_range(0, 1, 3e7)",
        "decoder.get_frames_at(range(30_000_000))",
        "decoder.get_frames_at(np.broadcast_to(0, 10**10))",
        "decoder.get_frames_played_at(np.broadcast_to(0.0, 30_000_000))",
        "decoder.get_frames_nearest(np.broadcast_to(0.0, 30_000_000))",
        "decoder.get_frames_in_range(0, 60, transforms=vt.Resize(30_000))",
        "vt.samplers.uniform_frames(decoder, num_frames=33_000_000)",
        "vt.samplers.uniform_frames(decoder, fps=1, multiple_of=33_000_000)",
        "vt.samplers.clips_at_random_indices(decoder, num_clips=33_000_000, transforms=vt.RandomCrop(100))",
        "vt.samplers.clips_at_regular_indices(decoder, num_frames_per_clip=33_000_000)",
        "vt.samplers.clips_at_random_timestamps(decoder, num_clips=33_000_000)",
        "vt.samplers.clips_at_regular_timestamps(decoder, seconds_between_clip_starts=6.1e-8)",
        "ReadPlan([path], [0], [0], num_frames_per_clip=34_000_000)",
        "ClipDataset([path], num_frames_per_clip=33_000_000)[0]",
        "drop_in.get_all_frames(fps=1.6e7)",
        "samplers.clips_at_regular_indices(drop_in, num_clips=33_000_000)",
        "samplers.clips_at_random_timestamps(drop_in, num_clips=33_000_000)",
        "samplers.clips_at_regular_timestamps(drop_in, seconds_between_clip_starts=6.1e-8)",
        setup="from vidtensor.compat.torchcodec import decoders, samplers\n"
        "from vidtensor.data import ReadPlan\n"
        "from vidtensor.torch import ClipDataset\n"
        f"path = '{BASE}'\n"
        "decoder, drop_in = vt.VideoDecoder(path), decoders.VideoDecoder(path)",
    )


def test_out_is_checked_before_frames_are_placed(monkeypatch):
    monkeypatch.delattr("vidtensor._reading.ClipSpec.frames")
    with pytest.raises(ValueError, match="out has shape"):
        vt.VideoDecoder(BASE).get_all_frames(fps=1.6e7, out=np.empty((1, 3, 120, 160), np.uint8))


# ---- Time ----


@pytest.mark.parametrize(
    ("value", "error"), [(0, ValueError), (np.nan, ValueError), ("1", TypeError), (True, TypeError)]
)
def test_max_seconds_is_checked(value, error):
    with pytest.raises(error, match="max_seconds"):
        vt.Limits(max_seconds=value)


@pytest.mark.plain_build
@pytest.mark.parametrize("threads", [1, 4])
def test_a_long_decode_ends_and_the_decoder_stays_usable(threads):
    index = vt.VideoDecoder(unusual("long_still_4k.mp4")).index
    options = {"index": index, "threads": threads, "limits": vt.Limits(max_seconds=1), "on_error": "nearest"}
    decoder = pickle.loads(pickle.dumps(vt.VideoDecoder(unusual("long_still_4k.mp4"), **options)))
    with pytest.raises(vt.LimitError, match=r"long_still_4k\.mp4.*Limits\.max_seconds=1$"):
        decoder[-1]
    assert (decoder[0] == vt.VideoDecoder(unusual("long_still_4k.mp4"))[0]).all()


class SlowFile(io.BytesIO):
    seconds = 0

    def read(self, size):
        time.sleep(self.seconds)
        return super().read(size)


@pytest.mark.parametrize("path", [BASE, odd("plain.ts")], ids=lambda path: path.name)
def test_every_call_ends_on_a_slow_source(path):
    file, limits, expected = SlowFile(path.read_bytes()), vt.Limits(max_seconds=0.4), vt.VideoDecoder(path)[:]
    for call in (
        lambda _: vt.VideoDecoder(file, limits=limits),
        lambda decoder: decoder[::7],
        lambda decoder: decoder.get_raw_frame_at(40),
        lambda decoder: next(iter(decoder)),
        lambda decoder: vt.samplers.clips_at_regular_indices(decoder, num_clips=4),
    ):
        decoder, file.seconds = vt.VideoDecoder(file, limits=limits, threads=3), 0.45
        with pytest.raises(vt.LimitError, match="max_seconds"):
            call(decoder)
        file.seconds = 0
        assert (decoder[::-1] == expected[::-1]).all()


def test_each_step_of_an_iteration_has_its_own_time():
    frames = iter(vt.VideoDecoder(BASE, limits=vt.Limits(max_seconds=0.5)))
    next(frames)
    time.sleep(0.6)
    assert len(list(frames)) == 59


def test_drawing_many_clips_counts():
    decoder = vt.VideoDecoder(BASE, limits=vt.Limits(max_seconds=0.3))
    with pytest.raises(vt.LimitError, match=r"base\.mp4.*max_seconds"):
        vt.samplers.clips_at_random_indices(decoder, num_clips=2_000_000, transforms=vt.RandomCrop(1))
    assert decoder.stats.frames_decoded == 0


def test_waiting_for_another_thread_counts():
    is_reading, may_go_on = threading.Event(), threading.Event()

    class BlockedFile(io.BytesIO):
        def read(self, size):
            if threading.current_thread() is other:
                is_reading.set()
                may_go_on.wait()
            return super().read(size)

    def read_too_slowly():
        with pytest.raises(vt.LimitError):
            decoder[50]

    other = threading.Thread(target=read_too_slowly)
    decoder = vt.VideoDecoder(BlockedFile(BASE.read_bytes()), limits=vt.Limits(max_seconds=0.4))
    other.start()
    try:
        is_reading.wait()
        with pytest.raises(vt.LimitError, match="max_seconds"):
            decoder[0]
    finally:
        may_go_on.set()
        other.join()
    assert (decoder[50] == vt.VideoDecoder(BASE)[50]).all()


@pytest.mark.parametrize("fault", ["stall", 503])
def test_a_server_that_does_not_answer(server, fault):
    noise = "-f lavfi -i color=s=320x240:d=4,noise=alls=50:allf=t"
    path = encode("a.mp4", "-c:v libx264 -preset ultrafast -qp 10", noise)  # too large to be fetched whole
    url, limits = f"{server.url}/a.mp4?secret", vt.Limits(max_seconds=0.5)
    index = vt.VideoDecoder(url).index
    decoder = vt.VideoDecoder(url, index=index, limits=limits, threads=3)
    server.faults = itertools.repeat(fault)
    for call in (
        lambda: decoder[::7],
        lambda: vt.VideoDecoder(url, limits=limits),
        lambda: vt.probe(url, limits=limits),
        lambda: ReadPlan([url], [0], [0], decoder_options={"limits": limits}),
        lambda: FrameCache.build([url], "cache", progress=False, decoder_options={"limits": limits}),
    ):
        with pytest.raises(vt.LimitError, match=r"a\.mp4: .*max_seconds"):
            call()
    server.faults = itertools.repeat(None)
    assert (decoder[::7] == vt.VideoDecoder(path)[::7]).all() and not server.has_given_up
