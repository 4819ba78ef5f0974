"""AudioDecoder: whole streams against the ffmpeg program, and ranges against whole streams."""

import base64
import io
import itertools
import os
import pickle
import re
import wave
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from sounds import by_ffmpeg, music, with_gaps
from videos import BASE, MORE_CLIPS, encode, ffmpeg

import vidtensor as vt

# Each has its options, and how far a range may be from the whole stream, as docs/audio.md states it.
EXACT, ROUNDED, CONVERGED = 0, 1e-4, 1e-3
KINDS = {
    "pcm.wav": ("", EXACT),
    "u8.wav": ("-c:a pcm_u8", EXACT),
    "s24.mov": ("-c:a pcm_s24be", EXACT),
    "f64.mkv": ("-c:a pcm_f64le", EXACT),
    "mulaw.avi": ("-c:a pcm_mulaw", EXACT),
    "adpcm.wav": ("-c:a adpcm_ms", EXACT),
    "a.flac": ("", EXACT),
    "flac.mkv": ("-c:a flac -frame_size 1000", EXACT),
    "alac.m4a": ("-c:a alac", EXACT),
    "a.mp3": ("", EXACT),
    "small.mp3": ("-write_xing 0 -b:a 32k", EXACT),
    "mp3.avi": ("-c:a libmp3lame", EXACT),
    "mp3.mp4": ("-c:a libmp3lame", EXACT),
    "mp2.ts": ("-c:a mp2", ROUNDED),
    "mp2.mpg": ("-c:a mp2", ROUNDED),
    "aac.mp4": ("-aac_pns 0", EXACT),
    "fragments.mp4": ("-aac_pns 0 -movflags frag_keyframe+empty_moov+delay_moov -frag_duration 500000", EXACT),
    "a.aac": ("-aac_pns 0", EXACT),
    "aac.ts": ("-c:a aac -aac_pns 0", EXACT),
    "aac.mkv": ("-c:a aac -aac_pns 0", EXACT),
    "aac.flv": ("-c:a aac -aac_pns 0", EXACT),
    "latm.ts": ("-c:a aac -aac_pns 0 -mpegts_flags latm", EXACT),
    "a.ogg": ("-c:a libvorbis", EXACT),
    "vorbis.mkv": ("-c:a libvorbis", EXACT),
    "a.opus": ("", CONVERGED),
    "opus.mkv": ("-c:a libopus", CONVERGED),
    "opus.mp4": ("-c:a libopus -strict -2", CONVERGED),
    "silk.opus": ("-b:a 12k -application voip", None),
    "a.ac3": ("", None),
    "ac3.mp4": ("-c:a ac3", None),
    "eac3.mkv": ("-c:a eac3", None),
    "wma.asf": ("-c:a wmav2", EXACT),
}
ALONE = (".wav", ".flac", ".m4a", ".mp3", ".aac", ".ogg", ".opus", ".ac3")
REAL = [path for path in sorted(MORE_CLIPS.glob("real/*.*")) if vt.probe(path).has_audio] if MORE_CLIPS else []


def rms(samples):
    return np.sqrt(np.mean(np.square(samples)))


def check_ranges(decoder, bound, count=12):
    """With no bound, the codec draws noise or predicts from far back, and only the error's power is bounded."""
    whole, rng = decoder.get_all_samples(), np.random.default_rng(0)
    rate, total = whole.sample_rate, whole.data.shape[1]
    edges = [(0, 7), (total - 9, total), *np.sort(rng.integers(total, size=(count, 2))).tolist()]
    parts = []
    for first, stop in edges:
        part = decoder.get_samples_played_in_range(whole.pts_seconds + first / rate, whole.pts_seconds + stop / rate)
        assert part.data.shape[1] == stop - first and part.pts_seconds == pytest.approx(
            whole.pts_seconds + first / rate
        )
        expected = whole.data[:, first:stop]
        if bound is None:
            level = max(rms(expected), rms(whole.data) / 2)
            assert rms(part.data - expected) <= level / 3
            assert stop - first < rate // 4 or abs(rms(part.data) - rms(expected)) <= level / 100
        else:
            assert np.abs(part.data - expected).max(initial=0) <= bound
        parts.append(part)
    for part in parts[::-3]:
        again = decoder.get_samples_played_in_range(part.pts_seconds, part.pts_seconds + part.duration_seconds)
        assert np.array_equal(again.data, part.data)
    assert np.array_equal(decoder.get_all_samples().data, whole.data)


@pytest.mark.parametrize("name", KINDS)
def test_each_codec_and_container(name):
    options, bound = KINDS[name]
    path = music(name, options, with_video=not name.endswith(ALONE))
    decoder, expected = vt.AudioDecoder(path), by_ffmpeg(path, 2)
    whole = decoder.get_all_samples()
    assert whole.data.shape == expected.shape == (2, decoder.metadata.num_samples) and whole.data.dtype == np.float32
    assert np.abs(whole.data - expected).max() <= 1e-4
    check_ranges(decoder, bound)
    resampled = vt.AudioDecoder(path, sample_rate=16000, num_channels=1)
    expected = by_ffmpeg(path, 1, "-af aformat=fltp,pan=mono|c0=0.5*c0+0.5*c1,aresample=16000")
    got = resampled.get_all_samples().data
    assert abs(got.shape[1] - expected.shape[1]) <= 1
    assert np.abs(got[:, : expected.shape[1]] - expected[:, : got.shape[1]]).max() <= 1e-4
    check_ranges(resampled, bound)


@pytest.mark.parametrize("path", REAL, ids=lambda path: path.name)
def test_real_files(path):
    decoder = vt.AudioDecoder(path)
    if decoder.metadata.codec == "amr_nb":  # FFmpeg 5.1 decodes all frames of a packet only from a raw stream.
        path = encode("raw.amr", "-vn -c copy", f"-i {path}")
    expected = with_gaps(path, by_ffmpeg(path, decoder.metadata.num_channels), decoder.metadata.sample_rate)
    whole = decoder.get_all_samples().data
    assert whole.shape == expected.shape and np.abs(whole - expected).max() <= 1e-4
    check_ranges(decoder, None, 4)


@pytest.mark.parametrize(
    ("magic", "frame_bytes", "samples", "sid"), [(b"#!AMR\n", 13, 160, 8), (b"#!AMR-WB\n", 18, 320, 9)]
)
def test_amr_and_its_pauses(magic, frame_bytes, samples, sid):
    """Any bits are a valid frame of speech. The first byte gives a frame's type."""
    rng = np.random.default_rng(0)
    speech = b"".join(b"\x04" + rng.bytes(frame_bytes - 1) for _ in range(20))
    Path("plain.amr").write_bytes(magic + speech * 2)
    pause = bytes([sid << 3 | 4]) + bytes(5) + b"\x7c" * 7
    got, expected = vt.AudioDecoder(magic + speech + pause + speech).get_all_samples().data, by_ffmpeg("plain.amr", 1)
    assert expected.any() and np.allclose(got, np.insert(expected, [20 * samples] * 8 * samples, 0, axis=1), atol=1e-4)


@pytest.mark.parametrize("rate", [8000, 16001, 22050, 48000, 192000])
def test_a_resampled_range_is_a_slice(rate):
    check_ranges(vt.AudioDecoder(music("a.flac"), sample_rate=rate), 1e-6)


def test_ranges_that_meet_make_the_whole():
    decoder = vt.AudioDecoder(music("a.wav", rate=8000, seconds=1))
    edges = [-1, *(np.arange(0, 8000, 777) + 0.5) / 8000, 5]
    parts = [decoder.get_samples_played_in_range(*pair).data for pair in itertools.pairwise(edges)]
    assert np.array_equal(np.concatenate(parts, 1), decoder.get_all_samples().data)
    assert decoder.get_samples_played_in_range(9, 9).data.shape == (2, 0)
    for times, error in [
        ((1, 2), IndexError),
        ((-2, 0), IndexError),
        ((0.5, 0.4), ValueError),
        ((np.nan,), ValueError),
    ]:
        with pytest.raises(error):
            decoder.get_samples_played_in_range(*times)


def test_channels():
    six = vt.AudioDecoder(path := music("six.flac", channels=6, seconds=1)).get_all_samples().data
    assert np.allclose(vt.AudioDecoder(path, num_channels=1).get_all_samples().data, six.mean(0), atol=1e-6)
    stereo = (six[:2] + 0.5**0.5 * (six[2] + six[4:])) / (1 + 2**0.5)
    assert np.allclose(vt.AudioDecoder(path, num_channels=2).get_all_samples().data, stereo, atol=1e-6)
    mono = by_ffmpeg(path := music("one.wav", channels=1, seconds=1), 1)
    assert np.array_equal(vt.AudioDecoder(path, num_channels=2).get_all_samples().data, mono.repeat(2, 0))
    many = music("many.wav", channels=15, seconds=0.1)
    assert np.array_equal(vt.AudioDecoder(many).get_all_samples().data, by_ffmpeg(many, 15))
    with pytest.raises(vt.DecodeError, match="15 channels to 2"):
        vt.AudioDecoder(many, num_channels=2).get_all_samples()


@pytest.mark.parametrize(
    ("suffix", "options"),
    [("aac", "-aac_pns 0"), ("mp3", "-write_xing 0 -id3v2_version 0"), ("ts", "-c:a aac -aac_pns 0")],
)
def test_a_change_of_rate_and_channels(suffix, options):
    parts = [music(f"{rate}.{suffix}", options, 2, rate, channels) for rate, channels in [(48000, 2), (32000, 1)]]
    Path(joined := f"joined.{suffix}").write_bytes(b"".join(part.read_bytes() for part in parts))
    decoder = vt.AudioDecoder(joined)
    first, second = by_ffmpeg(parts[0], 2), by_ffmpeg(parts[1], 1, "-af aformat=fltp,aresample=48000").repeat(2, 0)
    whole, settled = decoder.get_all_samples().data, first.shape[1] + 5000  # the decoder's state is the first part's
    assert whole.shape[1] == first.shape[1] + second.shape[1]
    assert np.abs(whole[:, : first.shape[1]] - first).max() <= 1e-4
    assert np.abs(whole[:, settled:] - second[:, 5000:]).max() <= 1e-4
    check_ranges(decoder, 1e-6)


def test_an_mp4_whose_rate_changes_unannounced():
    parts = [music(f"{rate}.mp3", "-write_xing 0", 2, rate) for rate in (48000, 32000)]
    Path("list").write_text("".join(f"file {part}\n" for part in parts))
    decoder = vt.AudioDecoder(encode("joined.mp4", "-c copy", "-f concat -safe 0 -i list"), sample_rate=32000)
    end, expected = decoder.get_samples_played_in_range(3).data, by_ffmpeg(parts[1], 2)
    assert np.abs(end[:, -20000:] - expected[:, -20000:]).max() <= 1e-4


@pytest.mark.parametrize("name", ["gap.mkv", "gap.ts", "gap.mp4"])
def test_a_gap_is_silence(name):
    whole = music("whole.mkv", "-c:a aac -aac_pns 0", rate=48000)
    ffmpeg(f"-i {whole} -c copy -bsf:a setts=ts=TS+gte(N\\\\,94)*1/TB late.mkv")
    ffmpeg(f"-i late.mkv -c copy {name}")
    joined, decoder = by_ffmpeg(name, 2), vt.AudioDecoder(name)
    got = decoder.get_all_samples().data
    before = int(np.flatnonzero(np.abs(got[:, : joined.shape[1]] - joined).max(0) > 1e-4)[0])
    assert got.shape[1] - joined.shape[1] == pytest.approx(48000, abs=100) and 1.9 < before / 48000 < 2.1
    assert not got[:, before : before + 47900].any() and np.allclose(
        got[:, before - joined.shape[1] :], joined[:, before:]
    )
    check_ranges(decoder, EXACT)


def test_jitter_is_no_gap():
    whole = music("whole.mkv", "-c:a flac -frame_size 1920", rate=48000)
    ffmpeg(f"-i {whole} -c copy -bsf:a setts=ts=TS+mod(N\\\\,4)*0.006/TB jitter.mkv")
    assert np.array_equal(vt.AudioDecoder("jitter.mkv").get_all_samples().data, by_ffmpeg(whole, 2))


def test_streams():
    path = encode(
        "two.mkv",
        "-map 0 -map 1 -map 2 -c:a flac -disposition:a:0 0 -disposition:a:1 default",
        f"-i {BASE} -i {music('a.wav', rate=8000)} -i {music('b.wav', rate=16000)}",
    )
    assert [vt.AudioDecoder(path, stream_index=index).metadata.sample_rate for index in (None, 1, 2)] == [
        16000,
        8000,
        16000,
    ]
    for index, message in [(0, "not an audio stream"), (3, "not a valid stream")]:
        with pytest.raises(ValueError, match=message):
            vt.AudioDecoder(path, stream_index=index)
    for silent in (BASE, encode("silent.flv", ""), encode("silent.ts", "")):
        with pytest.raises(vt.OpenError, match="no audio stream"):
            vt.AudioDecoder(silent)


@pytest.mark.parametrize("name", ["a.flac", "a.mkv", "a.mp4"])
def test_damage_is_an_error_only_where_it_is(name):
    whole = vt.AudioDecoder(path := music(name, "" if "flac" in name else "-c:a ac3")).get_all_samples().data
    data = bytearray(path.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 40] = bytes(range(40))
    path.write_bytes(data)
    decoder = vt.AudioDecoder(path)
    with pytest.raises(vt.DecodeError, match=r"audio cannot be decoded at [12]\.\d+ s"):
        decoder.get_all_samples()
    assert np.array_equal(decoder.get_samples_played_in_range(-1, 1).data[:, :40000], whole[:, :40000])
    assert rms(decoder.get_samples_played_in_range(3).data[:, -40000:] - whole[:, -40000:]) < 0.02


def test_lost_transport_packets_are_an_error():
    data = music("a.ts", "-c:a mp2").read_bytes()
    middle = len(data) // 188 // 2 * 188
    Path("lost.ts").write_bytes(data[:middle] + data[middle + 3 * 188 :])
    with pytest.raises(vt.DecodeError, match="damaged"):
        vt.AudioDecoder("lost.ts").get_all_samples()


@pytest.mark.parametrize("name", ["a.wav", "a.mp3", "a.flac", "a.ts", "a.mkv", "a.mp4"])
def test_a_file_that_is_cut_short(name):
    whole = vt.AudioDecoder(path := music(name, "-movflags faststart" * ("mp4" in name))).get_all_samples().data
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4 + 1])
    decoder = vt.AudioDecoder(path)
    if name == "a.mp4":  # Its table tells what is missing.
        with pytest.raises(vt.DecodeError, match="cut short"):
            decoder.get_all_samples()
    got = decoder.get_samples_played_in_range(0, 2 if name == "a.mp4" else None).data
    assert got.shape[1] >= 2 * 44100 and np.array_equal(got[:, :-1152], whole[:, : got.shape[1] - 1152])


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_every_kind_of_source(name, server):
    path = music(name, with_video=True)
    data, expected = path.read_bytes(), vt.AudioDecoder(path).get_samples_played_in_range(1, 2).data
    Path("packed").write_bytes(bytes(7) + data)
    for source in (data, io.BytesIO(data), f"{server.url}/{name}", vt.FileRange("packed", 7, len(data))):
        with vt.AudioDecoder(source) as decoder:
            for own in (decoder, pickle.loads(pickle.dumps(decoder))):
                assert np.array_equal(own.get_samples_played_in_range(1, 2).data, expected)
        with pytest.raises(ValueError, match="closed"):
            decoder.get_all_samples()


def test_a_range_of_a_long_remote_mp4_is_not_downloaded_whole(server):
    path = encode("long.m4a", "-c copy", f"-stream_loop 149 -i {music('a.m4a')}")
    vt.AudioDecoder(f"{server.url}/long.m4a").get_samples_played_in_range(300, 302)
    assert sum(server.sent) < path.stat().st_size / 10 and len(server.sent) <= 12


def test_a_file_that_is_overwritten():
    decoder = vt.AudioDecoder(path := music("a.m4a"))
    path.write_bytes(music("b.m4a", seconds=3).read_bytes())
    with pytest.raises(vt.DecodeError, match="has changed"):
        decoder.get_all_samples()


@pytest.mark.forks
def test_threads_and_forks():
    decoder = vt.AudioDecoder(music("a.mkv", "-c:a flac"), sample_rate=16000)
    whole = decoder.get_all_samples().data

    def check(second):
        return np.array_equal(
            decoder.get_samples_played_in_range(second, second + 1).data, whole[:, second * 16000 :][:, :16000]
        )

    with ThreadPoolExecutor(3) as pool:
        results = pool.map(check, [0, 3, 1, 2] * 10)
        for _ in range(5):
            if not (child := os.fork()):
                os._exit(not check(2))
            assert os.waitpid(child, 0)[1] == 0
        assert all(results)


def test_limits():
    path = music("a.flac")
    with pytest.raises(vt.LimitError, match="max_frames"):
        vt.AudioDecoder(path, limits=vt.Limits(max_frames=5))
    decoder = vt.AudioDecoder(path, limits=vt.Limits(max_output_bytes=10**6))
    with pytest.raises(vt.LimitError, match="max_output_bytes"):
        decoder.get_all_samples()
    assert decoder.get_samples_played_in_range(0, 1).data.shape == (2, 44100)
    with pytest.raises(vt.LimitError, match="max_seconds"):
        vt.AudioDecoder(path, limits=vt.Limits(max_seconds=1e-9))


def test_outputs_and_the_player():
    samples = vt.AudioDecoder(path := music("a.wav", seconds=1)).get_all_samples()
    assert torch.from_dlpack(samples).data_ptr() == samples.data.ctypes.data
    for output, kind in [("torch", torch.Tensor), ("dlpack", vt.Tensor)]:
        other = vt.AudioDecoder(path, output=output).get_all_samples()
        assert isinstance(other.data, kind) and np.array_equal(np.from_dlpack(other), samples.data)
        assert other._repr_html_() == samples._repr_html_()
    encoded = re.match(r'<audio controls src="data:audio/wav;base64,([^"]+)">', samples._repr_html_())[1]
    with wave.open(io.BytesIO(base64.b64decode(encoded))) as player:
        played = np.frombuffer(player.readframes(10**6), "<i2").reshape(-1, 2).T
        assert player.getframerate() == 44100 and np.abs(played / 32767 - samples.data).max() < 1e-4


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"sample_rate": 0}, ValueError),
        ({"sample_rate": 1e4}, TypeError),
        ({"num_channels": 65}, ValueError),
        ({"stream_index": -1}, ValueError),
    ],
)
def test_bad_arguments(arguments, error):
    for make in (vt.Audio, lambda **given: vt.AudioDecoder(BASE, **given)):
        with pytest.raises(error, match=next(iter(arguments))):
            make(**arguments)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.avi", "a.ogg", "a.flac", "a.mp3", "a.wav"])
def test_random_damage_gives_samples_or_an_error(name):
    data, rng = np.fromfile(music(name, seconds=0.7, rate=16000), np.uint8), np.random.default_rng(0)
    outcomes = set()
    for trial in range(40):
        changed, places = data.copy(), rng.integers(len(data) if trial % 2 else 800, size=trial % 8)
        changed[places] = rng.integers(256, size=len(places))
        try:
            decoder = vt.AudioDecoder(changed, sample_rate=8000, limits=vt.Limits(max_output_bytes=10**7))
            outcomes.add(decoder.get_all_samples().data.ndim)
        except vt.VidtensorError:
            continue
    assert outcomes == {2}


def test_stored_pickles_open():
    decoder, audio, samples = pickle.loads((Path(__file__).parent / "fixtures" / "audio.pickle-1").read_bytes())
    assert audio == vt.Audio(8000, 2, 0.5, if_missing="silence") and samples.data.shape == (1, 400)
    assert np.allclose(decoder.get_all_samples().data, samples.data, atol=1e-6)
