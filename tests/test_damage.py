"""A damaged file never gives one frame in place of another unasked."""

import pickle
from pathlib import Path

import numpy as np
import oracle
import pytest
from videos import BASE, CLIPS, X264, X265, encode, odd, packets_of, remux, with_data

import vidtensor as vt

DAMAGED = CLIPS / "damaged"


def survey(source, order=range, **options):
    """Each frame's checksum, or None for one that cannot be decoded."""
    decoder, results = vt.VideoDecoder(source, **options), {}
    for index in order(len(decoder)):
        try:
            results[index] = oracle.checksum(decoder[index])
        except vt.DecodeError as error:
            assert f"frame {index} cannot be decoded" in str(error)
            results[index] = None
    return [results[index] for index in range(len(decoder))]


def check_consistent(source):
    """Which frames are intact, and their pixels, depend on neither history nor threads; substitutes are the nearest."""
    results = survey(source)
    assert survey(source, np.random.default_rng(0).permutation) == results
    assert survey(source, threads=2) == results
    assert survey(source, lambda count: range(count)[::-1], threads=3) == results
    intact = np.flatnonzero([result is not None for result in results])
    for threads in (1, 3) * bool(len(intact)):
        batch = vt.VideoDecoder(source, on_error="nearest", threads=threads).get_all_frames()
        assert batch.indices.tolist() == [intact[np.abs(intact - index).argmin()] for index in range(len(results))]
        assert [oracle.checksum(frame) for frame in batch.data] == [results[index] for index in batch.indices]
    return results


@pytest.mark.parametrize(
    ("name", "cause"), [("empty.mp4", "empty"), ("no_moov.mp4", "moov"), ("audio_cover.m4a", "only cover art")]
)
def test_what_cannot_be_opened(name, cause, capfd):
    with pytest.raises(vt.OpenError, match=f"{name}.*{cause}") as caught:
        vt.VideoDecoder(DAMAGED / name)
    assert isinstance(caught.value, RuntimeError) and isinstance(caught.value, vt.VidtensorError)
    assert repr(pickle.loads(pickle.dumps(caught.value))) == repr(caught.value)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "content", [b"just some text\n" * 500, bytes(5000), np.random.default_rng(0).bytes(50_000), b"\0"], ids=len
)
def test_what_is_no_video(content):
    with pytest.raises(vt.OpenError):
        vt.VideoDecoder(content)


def test_cut_tail(capfd):
    good, results = survey(BASE), check_consistent(DAMAGED / "cut_tail.mp4")
    assert results[:31] == good[:31] and results[31:] == [None] * 29
    decoder = vt.VideoDecoder(DAMAGED / "cut_tail.mp4")
    with pytest.raises(vt.DecodeError, match=r"cut_tail\.mp4: frame 45 .* cut short"):
        decoder.get_frames_at([3, 45])
    frame = vt.VideoDecoder(DAMAGED / "cut_tail.mp4", on_error="nearest").get_frame_at(45)
    assert (frame.index, frame.pts_seconds, oracle.checksum(frame.data)) == (30, 1.0, good[30])
    assert capfd.readouterr() == ("", "")


def test_lost_keyframe():
    good, results = survey(BASE), check_consistent(DAMAGED / "lost_keyframe.mp4")
    assert results[:30] == good[:30] and results[30:44] == [None] * 14 and results[44:] == good[45:]


@pytest.mark.parametrize(
    "name",
    [
        "base.mp4",
        "fragmented.mp4",
        "opengop_hevc.mp4",
        "av1_g2.mp4",
        "nocount.mkv",
        "recorder.webm",
        "plain.ts",
        "bframes.avi",
        "raw.h264",
    ],
)
def test_a_file_cut_anywhere(name, capfd):
    path = encode("first.mp4", "-c copy -movflags +faststart", f"-i {odd(name)}") if "_" in name else odd(name)
    data, whole = path.read_bytes(), vt.VideoDecoder(path)
    good = dict(zip(whole.index.pts_seconds, survey(path), strict=True))
    for size in np.linspace(0.35, 0.99, 9) * len(data):
        results = check_consistent(data[: int(size)])
        intact = [result for result in results if result is not None]
        assert len(intact) >= 60 * size / len(data) - 16
        # Without a table, nothing tells of B-frames that were to follow, so the last frame may come early.
        assert all(result in (None, right) for result, right in zip(results[:-2], good.values(), strict=False))
        assert set(intact) <= set(good.values())
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("harm", ["zeroed", "halved"])
@pytest.mark.parametrize("name", ["h264.mp4", "h264.mkv", "hevc.mp4", "hevc.mkv", "vp9.webm", "av1.mp4", "mpeg4.avi"])
def test_one_damaged_packet_costs_no_other_gop_and_renumbers_nothing(name, harm, capfd):
    codecs = {
        "h264": X264,
        "hevc": f"{X265}:open-gop=0",
        "vp9": "-c:v libvpx-vp9 -g 12 -deadline realtime",
        "av1": "-c:v libaom-av1 -g 12 -usage realtime -cpu-used 8",
        "mpeg4": "-c:v mpeg4 -g 12 -sc_threshold 1000000000",
    }
    path = encode(name, codecs[Path(name).stem], "-f lavfi -i testsrc2=s=160x120:r=30:d=1.2")
    good = survey(path)
    for victim in (0, 12, 13, 15, 35):

        def spoil(number, packet, victim=victim):
            data = bytes(packet)
            kept = {"zeroed": 0, "halved": len(data) // 2}[harm]
            return [with_data(packet, data[:kept].ljust(len(data), b"\0")) if number == victim else packet]

        stored = packets_of(path)[victim]
        data = path.read_bytes()
        Path(f"bad-{name}").write_bytes(data.replace(bytes(stored), bytes(spoil(victim, stored)[0]), 1))
        results = check_consistent(f"bad-{name}")
        first = victim // 12 * 12
        assert results != good
        assert results[:first] + results[first + 12 :] == good[:first] + good[first + 12 :], victim
        if harm == "zeroed":
            assert all(result in (None, right) for result, right in zip(results, good, strict=True)), victim
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("codec", [X264, X265], ids=["h264", "hevc"])
def test_a_missing_slice_never_shows_another_frames_pixels(codec):
    path = encode(
        "slices.mp4",
        f"{codec}:slices=3:pools=2" if codec == X265 else f"{codec} -slices 3",
        "-f lavfi -i testsrc2=s=256x256:r=30:d=0.4",
    )

    def drop_last_slice(number, packet):
        data, at, last = bytes(packet), 0, 0
        while at < len(data):
            last, at = at, at + 4 + int.from_bytes(data[at : at + 4], "big")
        return [with_data(packet, data[:last]) if number == 1 else packet]

    results = check_consistent(remux(path, "bad.mp4", drop_last_slice))
    assert results == [survey(path)[0]] + [None] * 11


@pytest.mark.parametrize(
    "name", ["base.mp4", "opengop_hevc.mp4", "av1_g2.mp4", "nocount.mkv", "odd.webm", "plain.ts", "packed.avi"]
)
def test_random_corruption_gives_frames_or_errors(name):
    original, opened = odd(name).read_bytes(), 0
    for seed in range(12):
        rng, data = np.random.default_rng(seed), bytearray(original)
        for at in rng.integers(len(data), size=rng.integers(1, 12)):
            data[at : at + 4] = rng.bytes(4)
        try:
            vt.VideoDecoder(bytes(data))
        except vt.OpenError:
            continue
        opened += 1
        check_consistent(bytes(data))
    assert opened >= 6


def test_a_file_that_changes_under_the_decoder():
    data = odd("nocount.mkv").read_bytes()
    Path("changing.mkv").write_bytes(data)
    decoder = vt.VideoDecoder("changing.mkv")
    Path("changing.mkv").write_bytes(data[:20_000] + data[20_000:][::-1])
    with pytest.raises(vt.DecodeError, match="has changed"):
        decoder[50]
    assert (decoder[1] == vt.VideoDecoder(BASE)[1]).all()


@pytest.mark.parametrize("name", ["base.mp4", "plain.ts", "raw.h264", "odd.webm"])
@pytest.mark.parametrize("limit", [{"max_pixels": 19_199}, {"max_frames": 59}], ids=str)
def test_limits_on_the_file(name, limit):
    with pytest.raises(vt.LimitError, match=f"{name}.*Limits.{next(iter(limit))}"):
        vt.VideoDecoder(odd(name), limits=vt.Limits(**limit))
    assert len(vt.VideoDecoder(odd(name), limits=vt.Limits(max_pixels=161 * 121, max_frames=60))) == 60


def test_limits_on_a_request():
    decoder = vt.VideoDecoder(BASE, limits=vt.Limits(max_output_bytes=2 * 57_600))
    assert len(decoder[:2]) == 2
    with pytest.raises(vt.LimitError, match="max_output_bytes"):
        decoder[:3]
    decoder = vt.VideoDecoder(BASE)
    for request in (
        lambda: decoder.get_all_frames(transforms=[vt.Resize(10**5)]),
        lambda: decoder.get_all_frames(fps=1e12),
        lambda: vt.samplers.clips_at_random_indices(decoder, num_clips=10**12),
        lambda: vt.samplers.clips_at_random_indices(decoder, num_clips=10**7, transforms=[vt.RandomCrop(100)]),
        lambda: vt.samplers.clips_at_regular_timestamps(decoder, seconds_between_clip_starts=1e-300),
        lambda: vt.samplers.uniform_frames(decoder, num_frames=10**12),
    ):
        with pytest.raises(vt.LimitError):
            request()
    assert decoder.stats.frames_decoded == 0
