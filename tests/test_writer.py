"""Written videos, as ffprobe, the ffmpeg program, PyAV and our own reader find them."""

import base64
import io
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from functools import cache
from pathlib import Path

import numpy as np
import oracle
import pytest
import torch
from PIL import Image
from videos import BASE, MORE_CLIPS, PLAIN_ENVIRONMENT, ffmpeg, odd

import vidtensor as vt
from vidtensor._cli import main

RATE = 22050


@cache
def scene(count=20, height=72, width=96):
    """NCHW. It has strong colours, which show a wrong matrix, and each frame is far from its neighbours."""
    frame, y, x = np.indices((count, height, width))
    waves = [np.sin(x / 19 + frame / 3), np.cos(y / 15 - frame / 4), np.sin((x + y) / 25 + frame / 2 + 2)]
    return np.rint(127.5 + 120 * np.stack(waves, 1)).astype(np.uint8)


def tone(seconds, channels=2, rate=RATE):
    """A rising pitch, so that any shift shows."""
    time = np.arange(round(seconds * rate)) / rate
    return np.stack([0.5 * np.sin(2 * np.pi * (200 + 70 * c + 150 * time) * time) for c in range(channels)]).astype(
        "f4"
    )


def probed(path, kind="v"):
    command = ["ffprobe", "-v", "error", "-count_frames", "-select_streams", kind, "-show_streams", "-of", "json", path]
    (stream,) = json.loads(subprocess.check_output(command, env=PLAIN_ENVIRONMENT))["streams"]
    return stream


def by_ffmpeg(path, shape, pixel_format="rgb24"):
    flags = "-sws_flags bicubic+accurate_rnd+full_chroma_int -fps_mode passthrough"
    data = ffmpeg(f"-i {path} {flags} -pix_fmt {pixel_format} -f rawvideo -")
    frames = np.frombuffer(data, "u1" if pixel_format in ("rgb24", "rgba", "gray") else "<u2")
    return frames.reshape(-1, *shape[-2:], shape[-3]).transpose(0, 3, 1, 2)


def mean_error(got, expected):
    """That of the worst frame."""
    assert got.shape == expected.shape
    return np.abs(got.astype(float) - expected).mean((1, 2, 3)).max()


def can_write(codec):
    try:
        vt.write_video(io.BytesIO(), scene()[:1], 30, codec=codec)
    except ValueError as error:
        assert "no video encoder" in str(error) and codec in ("hevc", "av1")
        return False
    return True


def lossless(frames, **options):
    vt.write_video("exact.mkv", frames, 30, codec="ffv1", **options)
    return "exact.mkv"


# ---- What is written ----


@pytest.mark.parametrize(
    ("name", "codec", "found"),
    [
        *((f"a.{suffix}", None, "h264") for suffix in ("mp4", "MOV", "m4v", "mkv", "ts")),
        ("a.webm", None, "vp9"),
        ("a.avi", None, "mpeg4"),
        *((f"a.{suffix}", codec, codec) for suffix, codec in map(str.split, ("mp4 vp9", "avi mjpeg", "avi h264"))),
        *((f"a.{suffix}", codec, codec) for suffix, codec in map(str.split, ("mp4 mpeg4", "mp4 hevc", "webm av1"))),
    ],
)
def test_count_rate_and_colour(name, codec, found, capfd):
    if not can_write(found):
        pytest.skip(f"this FFmpeg has no encoder of {found}")
    frames = scene()
    vt.write_video(name, frames, 29.97, codec=codec)
    stream, decoder = probed(name), vt.VideoDecoder(name)
    assert (stream["codec_name"], int(stream["nb_read_frames"])) == (found, len(frames))
    assert Fraction(stream["r_frame_rate"]) == Fraction(30000, 1001)
    np.testing.assert_allclose(decoder.index.pts_seconds, np.arange(len(frames)) * 1001 / 30000, atol=1e-3)
    if not name.endswith(".avi"):
        tags = [stream[key] for key in ("color_space", "color_transfer", "color_primaries", "color_range")]
        assert tags == ["bt709", "bt709", "bt709", "tv"]
    assert mean_error(decoder[:], frames) < 4 and mean_error(by_ffmpeg(name, frames.shape), frames) < 4
    assert capfd.readouterr() == ("", "") and os.listdir() == [name]


@pytest.mark.costly
@pytest.mark.parametrize("suffix", ["mp4", "webm", "gif"])
@pytest.mark.parametrize("path", sorted(MORE_CLIPS.glob("bench/*.mp4")) if MORE_CLIPS else [], ids=lambda it: it.name)
def test_real_footage_stays_within_four_levels(path, suffix):
    decoder = vt.VideoDecoder(path, transforms=[vt.Resize((270, 480))])
    frames = decoder[len(decoder) // 2 :][:24]
    vt.write_video(f"a.{suffix}", frames, 24)
    assert np.abs(by_ffmpeg(f"a.{suffix}", frames.shape).astype(int) - frames).mean() < 4


@pytest.mark.parametrize(
    ("fps", "exact"),
    [(23.976, "24000/1001"), (Fraction(60000, 1001), "60000/1001"), (12.5, "25/2"), (1 / 3, "1/3"), (240, "240")],
)
def test_fractional_rates(fps, exact):
    vt.write_video("a.mp4", scene(), fps)
    assert Fraction(probed("a.mp4")["avg_frame_rate"]) == Fraction(exact)
    assert vt.VideoDecoder("a.mp4").metadata.duration_seconds == pytest.approx(len(scene()) / Fraction(exact))


@pytest.mark.parametrize("name", ["a.mp4", "a.webm", "a.mkv", "a.gif", "a.ts"])
@pytest.mark.parametrize("count", [1, 2])
def test_the_shortest_videos(name, count):
    vt.write_video(name, scene()[:count], 10)
    assert mean_error(vt.VideoDecoder(name)[:], scene()[:count]) < 7


@pytest.mark.parametrize(
    ("dtype", "channels", "pixel_format"),
    [("u1", 3, "rgb24"), ("u1", 4, "rgba"), ("u1", 1, "gray"), ("u2", 1, "gray16le"), ("u2", 3, "rgb48le")],
)
@pytest.mark.parametrize("size", [(33, 47), (1, 1)])
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_lossless(dtype, channels, pixel_format, size, layout):
    frames = np.random.default_rng(0).integers(np.iinfo(dtype).max + 1, size=(3, channels, *size), dtype=dtype)
    path = lossless(frames if layout == "NCHW" else frames.transpose(0, 2, 3, 1).copy(), layout=layout)
    assert np.array_equal(by_ffmpeg(path, frames.shape, pixel_format), frames)
    ours = vt.VideoDecoder(path, dtype=frames.dtype, color="gray" if channels == 1 else "rgb")[:]
    assert np.array_equal(ours, frames[:, :3])


def test_gif():
    frames = vt.VideoDecoder(BASE)[:30]
    vt.write_video("a.gif", frames, 30)
    with Image.open("a.gif") as image:
        shown, delays = [], []
        for number in range(image.n_frames):
            image.seek(number)
            shown.append(np.asarray(image.convert("RGB")).transpose(2, 0, 1))
            delays.append(image.info["duration"])
        assert image.info["loop"] == 0 and abs(sum(delays) - 1000) <= 10
    assert mean_error(np.stack(shown), frames) < 4 and np.array_equal(vt.VideoDecoder("a.gif")[:], shown)


def test_a_gif_of_few_colours_is_exact_even_when_a_palette_comes_back():
    colours = np.array([[[255, 0, 0], [0, 0, 9]], [[0, 200, 0], [7, 7, 255]]], np.uint8)
    mask = np.random.default_rng(0).integers(2, size=(15, 21))
    frames = np.stack([colours[i][mask] for i in (0, 1, 0, 0, 1)])
    vt.write_video("a.gif", frames, 10, layout="NHWC")
    assert np.array_equal(by_ffmpeg("a.gif", (3, 15, 21)), frames.transpose(0, 3, 1, 2))


def test_odd_sizes():
    frames = scene(4, 71, 95)
    with pytest.raises(ValueError, match=r"even sides, not 95x71.*vp9"):
        vt.write_video("a.mp4", frames, 30)
    assert os.listdir() == []
    vt.write_video("a.mp4", frames, 30, codec="vp9")
    assert mean_error(vt.VideoDecoder("a.mp4")[:], frames) < 4


def test_quality_keyframes_and_options():
    frames = vt.VideoDecoder(BASE)[:]
    for name in ("a.mp4", "a.webm"):
        sizes, errors = [], []
        for crf in (14, 40):
            vt.write_video(name, frames, 30, crf=crf, keyframe_interval=7)
            decoder = vt.VideoDecoder(name)
            assert np.diff([*decoder.index.keyframe_indices, len(frames)]).max() == 7
            sizes.append(os.path.getsize(name))
            errors.append(mean_error(decoder[:], frames))
        assert sizes[0] > 1.5 * sizes[1] and errors[0] < errors[1]
    vt.write_video("a.mp4", frames, 30, keyframe_interval=7, options={"g": 1})
    assert len(vt.VideoDecoder("a.mp4").index.keyframe_indices) == len(frames)
    vt.write_video("a.webm", frames, 30, pixel_format="yuv444p")
    assert probed("a.webm")["pix_fmt"] == "yuv444p" and mean_error(vt.VideoDecoder("a.webm")[:], frames) < 4


def test_an_mp4_has_its_index_first():
    vt.write_video("a.mp4", scene(), 30)
    data = Path("a.mp4").read_bytes()
    assert data.index(b"moov") < data.index(b"mdat")


# ---- What is given ----


@pytest.mark.parametrize("layout", ["NCHW", "NHWC", "CNHW"])
@pytest.mark.parametrize("color", ["rgb", "bgr", "gray"])
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32", "float16", "bfloat16"])
def test_our_own_results(layout, color, dtype):
    decoder, indices = vt.VideoDecoder(BASE), [[0, 9, 20], [30, 31, 59]]
    clips = decoder.get_frames_at(indices, layout=layout, color=color, dtype=dtype)
    shown = "gray" if color == "gray" else "rgb"
    expected = decoder.get_frames_at([*np.ravel(indices), 30, 31, 59, 20], color=shown).data
    got = vt.VideoDecoder(lossless([clips, clips[1], clips[0, 2]]), color=shown)[:]
    assert np.abs(got.astype(int) - expected).max() <= (0 if dtype == "uint8" else 1)


def test_arrays_and_tensors_of_every_kind():
    frames = scene(4, 18, 22)
    floats, last = frames / 255, frames.transpose(0, 2, 3, 1)
    unaligned = np.frombuffer(b"." + floats.astype("f4").tobytes(), "f4", offset=1).reshape(frames.shape)
    for given, options in [
        (floats, {}),
        (floats.astype(">f4"), {}),
        (unaligned, {}),
        (np.asfortranarray(floats.astype("f2")), {}),
        (floats[..., ::-1, ::-1].astype("f4")[..., ::-1, ::-1], {}),
        (floats[:, ::-1].astype("f4")[:, ::-1], {}),
        (frames[..., ::-1, ::-1].copy()[..., ::-1, ::-1], {}),
        (floats * 2 - 1, {"value_range": (-1, 1)}),
        (frames.astype("f4"), {"value_range": (0, 255)}),
        (torch.tensor(floats), {}),
        (torch.tensor(floats, dtype=torch.float32, requires_grad=True), {}),
        (torch.tensor(frames).contiguous(memory_format=torch.channels_last), {}),
        (frames.swapaxes(0, 1), {"layout": "CNHW"}),
        (last[..., ::-1].astype("f4")[..., ::-1] / np.float32(255), {"layout": "NHWC"}),
        (iter(frames), {}),
        ([frames[:1], frames[:0], [frames[1], frames[2:]]], {}),
        (map(Image.fromarray, last), {}),
    ]:
        assert np.array_equal(vt.VideoDecoder(lossless(given, **options))[:], frames)
    assert np.array_equal(vt.VideoDecoder(lossless(list(frames[:, 0])), color="gray")[:], frames[:, :1])


def test_every_float16_is_rounded_to_the_nearest_level():
    values = np.arange(0x3C01, dtype="u2").view("f2")[None]
    got = by_ffmpeg(lossless(values), (1, *values.shape), "gray16le")
    assert np.abs(got[0, 0] - values.astype(float) * 65535).max() <= 0.51


def test_overshoot_is_clipped():
    frames = scene(2, 40, 40) / np.float32(200) - np.float32(0.1)
    frames[0, 0, 0, :3] = 3, -2, 1e30
    assert np.abs(vt.VideoDecoder(lossless(frames), dtype="float32")[:] - frames.clip(0, 1)).max() < 1e-4


@pytest.mark.parametrize("name", ["base.mp4", "bt709_pc.mp4", "bt709_pc_444.webm", "hlg10.mp4"])
def test_raw_frames_keep_their_samples_and_their_meaning(name):
    decoder = vt.VideoDecoder(odd(name))
    raw = [decoder.get_raw_frame_at(i) for i in range(4)]
    path = lossless(raw)
    for ours, theirs in zip(oracle.sequential_decode(path), oracle.sequential_decode(odd(name)), strict=False):
        assert all(map(np.array_equal, ours.planes, theirs.planes))
    assert np.array_equal(vt.VideoDecoder(path)[:], decoder[:4])
    vt.write_video("a.mp4", raw, 30, crf=12)
    assert "color_space" in probed("a.mp4") and mean_error(vt.VideoDecoder("a.mp4")[:], decoder[:4]) < 7


def test_frames_on_a_gpu(driver):
    decoder = vt.VideoDecoder(BASE, hwaccel="off")
    batch = decoder.get_frames_in_range(0, 4, device="cuda", dtype="float16", layout="CNHW")
    raw = vt.convert(decoder.get_raw_frame_at(4), vt.MediaDesc(device="cuda"))
    got = vt.VideoDecoder(lossless([batch, batch.data[:, 3], raw], layout="CNHW", pixel_format="gbrp16le"))[:]
    assert np.abs(got.astype(int) - decoder.get_frames_at([0, 1, 2, 3, 3, 4]).data).max() <= 1


def test_threads_may_share_a_writer():
    with vt.VideoWriter("a.mkv", 30, codec="ffv1") as writer, ThreadPoolExecutor(4) as pool:
        list(pool.map(writer.write, scene()))
    assert sorted(map(oracle.checksum, vt.VideoDecoder("a.mkv"))) == sorted(map(oracle.checksum, scene()))


# ---- Sound ----


@pytest.mark.parametrize("name", ["a.mp4", "a.webm", "a.mkv", "a.mov", "a.avi"])
@pytest.mark.parametrize("order", ["sound first", "frames first", "in turns"])
def test_sound_lies_where_its_frames_do(name, order):
    frames, sound = scene(), tone(2)
    with vt.VideoWriter(name, 10, sample_rate=RATE) as writer:
        calls = [(writer.write_audio, sound), (writer.write, frames)][:: 1 if order == "sound first" else -1]
        if order == "in turns":
            pairs = zip(frames, np.split(sound, len(frames), 1), strict=True)
            calls = [call for frame, part in pairs for call in [(writer.write, frame), (writer.write_audio, part)]]
        for method, argument in calls:
            method(argument)
    assert probed(name, "a")["channels"] == 2 and int(probed(name)["nb_read_frames"]) == len(frames)
    theirs = np.frombuffer(ffmpeg(f"-i {name} -ar {RATE} -f f32le -"), "f4").reshape(-1, 2).T
    assert 0 <= theirs.shape[1] - sound.shape[1] + 2 < 1024
    assert np.abs(theirs[:, : sound.shape[1] - 2] - sound[:, :-2]).mean() < 0.01
    clip = vt.VideoDecoder(name).get_frames_in_range(5, 15, audio=vt.Audio(sample_rate=RATE, num_channels=2))
    expected = sound[:, RATE // 2 : 3 * RATE // 2]
    shifts = range(-RATE // 1000, RATE // 1000 + 1) if name == "a.webm" else [0]  # WebM counts milliseconds
    assert min(np.abs(clip.audio - np.roll(expected, shift, 1)).mean() for shift in shifts) < 0.03


@pytest.mark.parametrize("name", ["a.mp4", "a.webm", "a.mkv"])
@pytest.mark.parametrize(("channels", "rate"), [(1, 16000), (3, 12345), (4, 8000), (6, 48000), (8, 44100)])
def test_channels_and_rates(name, channels, rate):
    sound = tone(0.5, channels, rate)
    vt.write_video(name, scene()[:5], 10, audio=sound, sample_rate=rate)
    got = np.frombuffer(ffmpeg(f"-i {name} -ar {rate} -f f32le -"), "f4").reshape(-1, channels).T
    errors = np.abs(got[:, : rate // 3] - sound[:, : rate // 3]).mean(1)
    assert np.delete(errors, [3] if channels >= 6 else []).max() < 0.02  # the fourth of those is for bass alone


def test_kinds_of_sound():
    sound = tone(0.3)
    for given, options, expected in [
        (vt.AudioSamples(sound, 0, 0.3, RATE), {}, sound),
        (torch.tensor(sound.T.copy(), dtype=torch.float64).T, {"sample_rate": RATE}, sound),
        (np.rint(sound[0] * 32768).astype("i2"), {"sample_rate": RATE}, sound[:1]),
    ]:
        got = vt.AudioDecoder(lossless(scene()[:2], audio=given, **options)).get_all_samples()
        assert got.sample_rate == RATE and np.abs(got.data - expected).max() < 2e-5
    assert not vt.probe(lossless(scene()[:2], sample_rate=RATE)).has_audio


# ---- Refusals ----


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.mp4", {"codec": "ffv1"}, "mp4 cannot hold ffv1: write matroska"),
        ("a.webm", {"codec": "h264"}, "webm cannot hold h264"),
        ("a.ts", {"codec": "vp9"}, "cannot hold"),
        ("a.gif", {"codec": "h264"}, "cannot hold"),
        ("a.gif", {"sample_rate": 8000}, "cannot hold sound"),
        ("a.gif", {"fps": 60}, "at most 50"),
        ("a.mp4", {"codec": "aac"}, "no video encoder for 'aac'; it has h264"),
        ("a.mp4", {"format": "hls"}, "invalid format"),
        ("a.xyz", {}, "must end in"),
        ("a.mp4", {"fps": 0}, "positive"),
        ("a.mp4", {"crf": 60}, "at most 51"),
        ("a.mkv", {"codec": "ffv1", "crf": 3}, "crf means nothing"),
        ("a.mp4", {"pixel_format": "rgb48le"}, "does not take the pixel format"),
        ("a.mp4", {"pixel_format": "yuv"}, "unknown pixel_format"),
        ("a.mp4", {"options": {"presett": "slow"}}, "no option 'presett'"),
        ("a.mp4", {"options": {"g": "often"}}, "does not take 'often' for g"),
        ("a.mp4", {"options": {"video_size": "8x8"}}, "would not match the frames"),
        ("a.mp4", {"value_range": (1, 0)}, "value_range"),
    ],
)
def test_bad_arguments_touch_nothing(name, options, message):
    Path(name).write_bytes(b"old")
    with pytest.raises(ValueError, match=message):
        vt.VideoWriter(name, **{"fps": 30} | options)
    assert os.listdir() == [name] and Path(name).read_bytes() == b"old"


def test_a_refused_call_adds_nothing_and_the_writer_goes_on():
    frames = scene(4, 18, 22)
    floats = frames / np.float32(255)
    with_nan, with_infinity = floats.copy(), floats.astype("f2")
    with_nan[3, 2, 17, 21], with_infinity[2, 0, 0, 0] = np.nan, np.inf
    with vt.VideoWriter("a.mkv", 30, codec="ffv1", sample_rate=RATE) as writer:
        writer.write(floats[:2])
        writer.write_audio(tone(0.1))
        for bad, message in [
            ([frames[0], frames[0, :, 1:]], "frame 3 is 22x17, but the video's size is 22x18"),
            (with_nan, "frame 5 holds NaN"),
            (with_infinity, "frame 4 holds NaN or infinity"),
            (floats * 255, "values from .* to 24., but value_range is"),
            (floats * 2 - 1, "values from -0"),
            (frames.transpose(0, 2, 3, 1), "it looks like layout='NHWC'"),
            (frames[0, 0, 0], "2 to 5 dimensions"),
            (frames[:, :, :0], "cannot have this size"),
            (frames.astype(int), "not int64"),
            ("frames", "not str"),
            (vt.VideoDecoder(odd("hlg10.mp4")).get_raw_frame_at(0), "the video's size"),
        ]:
            with pytest.raises((ValueError, TypeError), match=message):
                writer.write(bad)
        for bad, message in [
            (tone(0.1, 1), "had 2"),
            (tone(0.1).T, r"\[channels, samples\]"),
            (tone(0.1) * 32768, "must span -1 to 1"),
            (tone(0.1) * np.nan, "NaN"),
            (vt.AudioSamples(tone(0.1), 0, 0.1, 8000), "at 8000 Hz"),
        ]:
            with pytest.raises(ValueError, match=message):
                writer.write_audio(bad)
        writer.write(frames[2:])
    assert np.array_equal(vt.VideoDecoder("a.mkv")[:], frames)
    assert vt.AudioDecoder("a.mkv").metadata.num_samples == RATE // 10
    writer.close()
    with pytest.raises(ValueError, match="closed"):
        writer.write(frames)
    with pytest.raises(ValueError, match="give the writer a sample_rate"):
        vt.write_video("b.mp4", frames, 30, audio=tone(0.1))


@pytest.mark.parametrize(
    ("name", "first", "later", "message"),
    [
        ("a.mkv", (1, "u1"), (3, "u1"), "colour"),
        ("a.gif", (1, "u1"), (3, "u1"), "colour"),
        ("a.mkv", (1, "u1"), (1, "u2"), "more bits"),
        ("a.mkv", (3, "u1"), (4, "u1"), "alpha"),
    ],
)
def test_a_later_frame_may_not_have_more_than_the_first(name, first, later, message):
    frames = [np.ones((channels, 8, 8), dtype) for channels, dtype in (first, later)]
    options = {"codec": "ffv1"} if name == "a.mkv" else {}
    with pytest.raises(ValueError, match=f"frame 1 has {message}"):
        vt.write_video(name, frames, 10, **options)
    vt.write_video(name, frames[::-1], 10, **options)


def test_frames_too_narrow_for_x265():
    if not can_write("hevc"):
        pytest.skip("this FFmpeg has no x265")
    with pytest.raises(ValueError, match="at least 64 pixels across"):
        vt.write_video("a.mp4", scene(5, 32, 48), 25, codec="hevc")


# ---- Notebooks and the command ----


def video_in(html):
    return base64.b64decode(re.fullmatch(r'<video [a-z ]+ src="data:video/mp4;base64,([^"]+)"></video>', html)[1])


def test_a_batch_plays_in_a_notebook():
    vt.write_video("a.mkv", scene(20, 71, 95), 30, codec="ffv1")
    decoder = vt.VideoDecoder("a.mkv")
    clips = decoder.get_frames_at([range(first, first + 12, 2) for first in range(5)], layout="CNHW", color="bgr")
    shown = vt.VideoDecoder(video_in(clips._repr_html_()))
    assert shown.metadata.average_fps == pytest.approx(15, rel=0.01)
    for number in range(5):
        y, x = (side * place for side, place in zip((73, 97), divmod(number, 4), strict=True))
        assert mean_error(shown[:][..., y : y + 71, x : x + 95], decoder[number : number + 12 : 2]) < 5
    tiny = decoder.get_frames_at([3, 3], transforms=[vt.Resize(3), vt.Normalize(0.5, 0.2)], dtype="float16")
    assert len(vt.VideoDecoder(video_in(tiny._repr_html_()))) == 2
    assert decoder.get_frames_at([3])._repr_html_() is decoder.get_frames_at([])._repr_html_() is None


@pytest.mark.parametrize("name", ["clips.mp4", "clips.gif"])
def test_the_command_writes_clips_one_after_another(name, capsys):
    vt.write_video("a.mkv", scene(20, 71, 95), 30, codec="ffv1")
    assert main(["sample", "a.mkv", "-o", name, "--clips", "2", "--frames", "3", "--step", "3"]) == 0
    starts = json.loads(capsys.readouterr().out.partition("frames ")[2])
    decoder, expected = vt.VideoDecoder(name), scene(20, 71, 95)[np.add.outer(starts, [0, 3, 6]).ravel()]
    assert mean_error(decoder[:][..., :71, :95], expected) < 7
    assert decoder.metadata.average_fps == pytest.approx(10, rel=0.01)


@pytest.mark.parametrize("count", [1, 2])
def test_hevc_shorter_than_its_reordering_delay(count):
    """x265 then takes its decoding times from memory that it never set, which this variable fills."""
    if not can_write("hevc"):
        pytest.skip("this FFmpeg has no encoder of HEVC")
    np.save("frames.npy", frames := scene()[:count])
    script = "import numpy, vidtensor; vidtensor.write_video('a.mp4', numpy.load('frames.npy'), 30, codec='hevc')"
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"MALLOC_PERTURB_": "165"}, check=True)
    assert np.abs(oracle.clip_model("a.mp4", range(count)) * 255 - frames).mean() < 4
