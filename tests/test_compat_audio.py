"""The torchcodec drop-in's sound and encoders, against torchcodec and the ffmpeg program."""

import io
import os
from pathlib import Path

import numpy as np
import oracle
import pytest
import torch
from videos import BASE, X264, encode, ffmpeg

import vidtensor as vt
from vidtensor.compat.torchcodec import decoders, encoders

FRAGMENTS = {"movflags": "+frag_every_frame+empty_moov", "flush_packets": 1}

pytestmark = pytest.mark.plain_build
TONES = "-f lavfi -i aevalsrc='0.5*sin(2000*t)|0.4*sin(3000*t)':s=44100:d=2"


@pytest.fixture(scope="module")
def theirs():
    import torchcodec.decoders

    return torchcodec.decoders


@pytest.mark.parametrize(("rate", "channels"), [(None, None), (16000, 1), (48000, 6)])
@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.mp3", "mono.wav"])
def test_ranges_are_torchcodecs(name, rate, channels, theirs):
    path = encode(name, "-ac 1" if "mono" in name else "", TONES)
    ours, other = (module.AudioDecoder(path, sample_rate=rate, num_channels=channels) for module in (decoders, theirs))
    for bounds in [(0, 1.3), (0.7, 0.9), (-3, 1), (1, 1), (0.60001, 1.7)]:
        got, expected = (decoder.get_samples_played_in_range(*bounds) for decoder in (ours, other))
        torch.testing.assert_close(got.data, expected.data, atol=1e-4, rtol=0)
        assert [*got][1:] == pytest.approx([*expected][1:], abs=1e-4) or bounds == (1, 1)
    for field in ("sample_rate", "num_channels", "sample_format", "stream_index", "media_type"):
        assert getattr(ours.metadata, field) == getattr(other.metadata, field)


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda module, path: module.AudioDecoder(BASE), ValueError),
        (lambda module, path: module.AudioDecoder(path, stream_index=7), ValueError),
        (lambda module, path: module.AudioDecoder("missing.wav"), RuntimeError),
        (lambda module, path: module.AudioDecoder(path, num_channels=0), RuntimeError),
        (lambda module, path: module.AudioDecoder(3), TypeError),
        (lambda module, path: module.AudioDecoder(path).get_samples_played_in_range(2, 1), ValueError),
        (lambda module, path: module.AudioDecoder(path).get_samples_played_in_range(9), RuntimeError),
        (lambda module, path: module.WavDecoder(path), RuntimeError),
    ],
)
def test_errors_are_torchcodecs(call, error, theirs):
    path = encode("a.flac", "", TONES)
    for module in (decoders, theirs):
        with pytest.raises(error):
            call(module, path)


def test_container_metadata(theirs):
    path = encode("a.mp4", X264, f"-f lavfi -i testsrc2=s=96x64:r=30:d=2 {TONES}")
    ours, other = (
        (it.best_video_stream_index, it.best_audio_stream_index, [(one.media_type, one.codec) for one in it.streams])
        for it in (decoders.get_container_metadata(path), theirs.get_container_metadata(path))
    )
    assert ours == other == (0, 1, [("video", "h264"), ("audio", "aac")])


def tones(rate=48000):
    seconds = torch.arange(rate) / rate
    return torch.stack([0.5 * torch.sin(2000 * seconds), 0.4 * torch.sin(3000 * seconds)])


def by_ffmpeg(path, channels):
    return torch.tensor(np.frombuffer(ffmpeg(f"-i {path} -f f32le -"), "f4").reshape(-1, channels).T)


@pytest.mark.parametrize("suffix", ["wav", "flac", "m4a", "opus", "mp4", "mkv", "webm", "mp3", "ogg"])
def test_sound_alone_comes_back_in_place(suffix):
    encoder, path = encoders.AudioEncoder(tones(), sample_rate=48000), Path(f"a.{suffix}")
    if suffix in ("mp3", "ogg") and "VIDTENSOR_TEST_WHEEL" in os.environ:
        with pytest.raises(RuntimeError, match="this FFmpeg"):
            encoder.to_file(path)
        return
    encoder.to_file(path)
    error = (by_ffmpeg(path, 2)[:, 2000:46000] - tones()[:, 2000:46000]).abs().mean()
    assert error < (2e-5 if suffix in ("wav", "flac", "mkv") else 0.02)
    assert encoder.to_tensor(suffix).numpy().tobytes() == path.read_bytes()


def test_the_stored_rate_channels_and_bit_rate():
    encoder = encoders.AudioEncoder(tones(), sample_rate=48000)
    encoder.to_file("a.wav", sample_rate=16000, num_channels=1)
    got = by_ffmpeg("a.wav", 1)
    assert got.shape == (1, 16000) and (got[0] - tones(16000).mean(0))[50:-50].abs().max() < 1e-3
    assert len(encoder.to_tensor("m4a", bit_rate=24000)) < len(encoder.to_tensor("m4a", bit_rate=96000)) / 2


def test_frames_and_sound_in_one_file():
    frames, file, encoder = decoders.VideoDecoder(BASE)[:30], io.BytesIO(), encoders.Encoder()
    sound = encoder.add_audio(sample_rate=48000, num_channels=2)
    video = encoder.add_video(height=120, width=160, frame_rate=30, codec="ffv1")
    with encoder.open_file_like(file, format="mkv"):
        for pictures, samples in zip(frames.chunk(3), tones().chunk(3, 1), strict=True):
            video.add_frames(pictures)
            sound.add_samples(samples)
    Path("a.mkv").write_bytes(file.getvalue())
    assert ffmpeg("-i a.mkv -pix_fmt rgb24 -f rawvideo -") == frames.permute(0, 2, 3, 1).numpy().tobytes()
    assert (by_ffmpeg("a.mkv", 2) - tones()).abs().max() < 1e-6
    with pytest.raises(RuntimeError, match="after close"):
        video.add_frames(frames)


def test_a_video_in_one_call():
    encoder = encoders.VideoEncoder(decoders.VideoDecoder(BASE)[:9], frame_rate=25)
    encoder.to_file("a.mp4", crf=12)
    assert np.abs(oracle.clip_model("a.mp4", range(9)) - oracle.clip_model(BASE, range(9))).mean() * 255 < 4
    assert vt.VideoDecoder(encoder.to_tensor("webm").numpy()).metadata.average_fps == pytest.approx(25)


def test_several_streams_of_each_kind():
    frames, encoder = decoders.VideoDecoder(BASE)[:9], encoders.Encoder()
    pictures, samples = [frames, frames[:5, :, :32, :48]], [tones(), tones(8000)[1:]]
    sounds = [encoder.add_audio(sample_rate=it.shape[1], num_channels=len(it)) for it in samples]
    videos = [
        encoder.add_video(height=it.shape[2], width=it.shape[3], frame_rate=len(it), codec="ffv1") for it in pictures
    ]
    with encoder.open_file("a.mkv"):
        for number in (1, 0):
            sounds[number].add_samples(samples[number])
            videos[number].add_frames(pictures[number])
    for number in (0, 1):
        stored = ffmpeg(f"-i a.mkv -map 0:{number} -pix_fmt rgb24 -f rawvideo -")
        assert stored == pictures[number].permute(0, 2, 3, 1).numpy().tobytes()
        assert (by_ffmpeg(f"a.mkv -map 0:{2 + number}", len(samples[number])) - samples[number]).abs().max() < 1e-6


@pytest.mark.parametrize(("space", "color_range"), [("bt709", "pc"), ("bt470bg", "tv"), ("bt2020nc", "pc")])
def test_colour_options_change_the_pixels_with_the_tags(space, color_range):
    frames = torch.tensor([200, 40, 90], dtype=torch.uint8).view(1, 3, 1, 1).expand(2, 3, 32, 32)
    options = {"colorspace": space, "color_range": color_range}
    encoders.VideoEncoder(frames, frame_rate=1).to_file("a.mp4", crf=1, extra_options=options)
    description = vt.VideoDecoder("a.mp4").get_raw_frame_at(0).desc
    assert (description.color_space, description.color_range) == (space, color_range)
    assert np.abs(oracle.clip_model("a.mp4", [0, 1]) * 255 - frames.numpy()).max() <= 2


def test_settings_that_an_encoder_lacks_are_ignored():
    encoder = encoders.VideoEncoder(decoders.VideoDecoder(BASE)[:3], frame_rate=25)
    given = encoder.to_tensor("avi", crf=5, preset="fast", extra_options={"tune": "film"})
    assert torch.equal(given, encoder.to_tensor("avi"))


def test_fragments_can_be_read_while_the_file_grows():
    frames, encoder = decoders.VideoDecoder(BASE)[:20], encoders.Encoder()
    video = encoder.add_video(height=120, width=160, frame_rate=30, codec="mpeg4", extra_options=FRAGMENTS)
    with encoder.open_file("a.mp4"):
        video.add_frames(frames[:10])
        assert np.abs(oracle.clip_model("a.mp4", range(5)) * 255 - frames[:5].numpy()).mean() < 5
        video.add_frames(frames[10:])
    assert len(vt.VideoDecoder("a.mp4")) == 20


def test_loud_samples_are_clipped():
    encoders.AudioEncoder(loud := 4 * tones(), sample_rate=48000).to_file("a.wav")
    assert (by_ffmpeg("a.wav", 2) - loud.clamp(-1, 1)).abs().max() < 1e-4


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda sound, video: sound.to_file("old.txt"), "must end in"),
        (lambda sound, video: sound.to_file("old.wav", num_channels=9), "at most 8"),
        (lambda sound, video: sound.to_file("old.wav", sample_rate=0), "must be > 0"),
        (lambda sound, video: sound.to_tensor("opus", sample_rate=44100), "invalid sample rate=44100"),
        (lambda sound, video: sound.to_tensor("gif"), "cannot hold sound"),
        (lambda sound, video: video.to_file("old.wav"), "must end in"),
        (lambda sound, video: video.to_file("old.wav", crf=99, extra_options=FRAGMENTS), "crf must be at most"),
        (lambda sound, video: video.to_tensor("avi", extra_options={"colorspace": "bt709"}), "would not match"),
        (lambda sound, video: video.to_tensor("mp4", extra_options={"colorspace": "ictcp"}), "colorspace"),
        (lambda sound, video: encoders.AudioEncoder(tones() * 32767, sample_rate=8000).to_file("old.wav"), "-1 to 1"),
        (lambda sound, video: video.to_tensor("mp4", codec="nothing"), "nothing"),
    ],
)
def test_a_refusal_loses_nothing(call, message):
    Path("old.wav").write_text("old")
    video = encoders.VideoEncoder(torch.zeros(1, 3, 16, 16, dtype=torch.uint8), frame_rate=1)
    with pytest.raises(RuntimeError, match=message):
        call(encoders.AudioEncoder(tones(), sample_rate=48000), video)
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("old.wav", "old")]
