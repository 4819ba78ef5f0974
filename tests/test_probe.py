"""`vt.probe` describes any media file from its header."""

import io
import json
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from videos import BASE, PATTERN, X264, damaged, encode, listed_clips, odd, unusual

import vidtensor as vt

SOUND = "-f lavfi -i sine=r=48000:d=2"


@pytest.mark.parametrize("container", ["mp4", "mkv", "ts", "flv", "avi", "mpg", "mov"])
def test_video_with_sound(container, capfd):
    info = vt.probe(encode(f"a.{container}", f"{X264} -ac 2 -ar 44100", f"{PATTERN} {SOUND}"))
    video, audio = sorted(info.streams, key=lambda stream: stream.kind, reverse=True)
    assert info.has_video and info.has_audio and info.duration_seconds == pytest.approx(2, abs=0.15)
    assert (video.kind, video.codec, video.width, video.height, video.sample_rate) == ("video", "h264", 96, 64, None)
    assert (audio.kind, audio.sample_rate, audio.num_channels, audio.width) == ("audio", 44100, 2, None)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("container", ["wav", "flac", "mp3", "m4a", "ogg"])
def test_sound_alone(container):
    info = vt.probe(encode(f"a.{container}", "", SOUND))
    assert (info.has_video, info.has_audio, info.streams[0].sample_rate) == (False, True, 48000)
    assert info.duration_seconds == pytest.approx(2, abs=0.1)


def test_cover_art_is_no_video():
    info = vt.probe(damaged("audio_cover.m4a"))
    assert not info.has_video and sorted(stream.kind for stream in info.streams) == ["audio", "cover_art"]


def test_subtitles_and_languages():
    Path("a.srt").write_text("1\n00:00:00,000 --> 00:00:01,000\nHallo\n")
    info = vt.probe(encode("a.mkv", f"{X264} -metadata:s:1 language=ger", f"{PATTERN} -i a.srt"))
    assert [(it.index, it.kind, it.language) for it in info.streams] == [(0, "video", None), (1, "subtitle", "ger")]
    assert not info.has_audio and pickle.loads(pickle.dumps(info)) == info


@pytest.mark.parametrize(("path", "stream", "frames", "width", "height"), listed_clips())
def test_every_listed_file(path, stream, frames, width, height, capfd):
    video = vt.probe(path).streams[stream]
    assert (video.kind, video.codec) == ("video", vt.VideoDecoder(path).metadata.codec)
    assert sorted([video.width, video.height]) == sorted([width, height])
    assert capfd.readouterr() == ("", "")


def test_what_the_header_leaves_out():
    assert vt.probe(odd("raw.h264")).duration_seconds is vt.probe(odd("raw.h264")).streams[0].average_fps is None
    for name in ("fragmented.mp4", "wrap.ts"):
        assert vt.probe(odd(name)).duration_seconds == pytest.approx(2, abs=0.1)


def test_every_kind_of_source():
    info, data = vt.probe(BASE), BASE.read_bytes()
    assert (info.streams[0].num_frames, info.streams[0].average_fps, info.duration_seconds) == (60, 30, 2)
    assert [vt.probe(it) for it in (str(BASE), BASE.as_uri(), data, io.BytesIO(data))] == [info] * 4
    with pytest.raises(FileNotFoundError):
        vt.probe("missing.mp4")
    with pytest.raises(TypeError, match="limits"):
        vt.probe(BASE, limits={})


@pytest.mark.parametrize("container", ["mp4", "mkv", "ts"])
def test_little_of_a_long_file_is_read(container):
    class CountedFile(io.BytesIO):
        count = 0

        def read(self, size):
            self.count += size
            return super().read(size)

    data = encode(f"long.{container}", "-c copy", f"-stream_loop 399 -i {BASE}").read_bytes()
    assert vt.probe(file := CountedFile(data)).duration_seconds == pytest.approx(800, abs=0.1)
    assert file.count < len(data) / 5


def test_a_large_picture_is_described():
    [stream] = vt.probe(unusual("large_canvas.gif"), limits=vt.Limits(max_pixels=100)).streams
    assert (stream.width, stream.height) == (16_000, 16_000)


@pytest.mark.plain_build
def test_the_command_describes_a_file_without_video():
    command = [sys.executable, "-m", "vidtensor", "probe", damaged("audio_cover.m4a")]
    assert "kind=cover_art" in subprocess.check_output(command, text=True)
    facts = json.loads(subprocess.check_output([*command, "--json"]))
    assert (facts["has_video"], facts["has_audio"], len(facts["streams"])) == (False, True, 2)
