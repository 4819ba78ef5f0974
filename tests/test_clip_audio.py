"""The sound of clips: it meets the picture, and comes from the getters, the samplers, plans and datasets."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from sounds import flashes, music, onset
from torch.utils.data import DataLoader
from videos import BASE, encode, open_files

import vidtensor as vt
from vidtensor import _cli
from vidtensor.data import FrameCache, ReadPlan
from vidtensor.torch import ClipDataset, ClipLoader, IterableClipDataset, PlannedStream

FORMATS = {
    "mp4": "-c:a aac",
    "mkv": "-c:a aac",
    "webm": "-c:v libvpx -g 12 -c:a libopus",
    "ts": "-c:a aac",
    "avi": "-c:v mpeg4 -c:a libmp3lame",
    "mov": "-c:a pcm_s16le",
}


def check_sync(path, flash_count, last=None):
    """Each clip begins a few frames before a flash, so the beep must begin when the flash's frame does."""
    decoder = vt.VideoDecoder(path, transforms=[vt.Resize((1, 1))], color="gray")
    first = 0 if last is None else len(decoder) - last
    is_white = decoder[first:].ravel() > 128
    starts = [first + frame for frame in np.flatnonzero(is_white[1:] & ~is_white[:-1]) + 1 if frame >= 3]
    assert len(starts) == flash_count
    clips = decoder.get_frames_at([[start - 3, start] for start in starts], audio=vt.Audio(48000, seconds=0.4))
    alone, tolerance = vt.AudioDecoder(path), 0.030 if path.suffix == ".avi" else 0.012
    for clip in clips:
        begin, flash = clip.pts_seconds
        assert begin + onset(clip.audio, 48000) == pytest.approx(flash, abs=tolerance)
        samples = alone.get_samples_played_in_range(begin, begin + 0.4)
        assert samples.pts_seconds + onset(samples.data, samples.sample_rate) == pytest.approx(flash, abs=tolerance)


def joined(parts, name):
    Path("list").write_text("".join(f"file {part}\n" for part in parts))
    return encode(name, "-c copy", "-f concat -safe 0 -i list")


@pytest.mark.parametrize("suffix", FORMATS)
def test_the_flash_meets_the_beep(suffix):
    check_sync(path := flashes(f"a.{suffix}", FORMATS[suffix]), 4)
    check_sync(encode(f"trimmed.{suffix}", "-c copy", f"-ss 1.25 -i {path}"), 3)
    if suffix != "avi":  # It has no timestamps, so its streams can only begin together and run on.
        check_sync(joined([path] * 3, f"joined.{suffix}"), 12)
        check_sync(flashes(f"late_sound.{suffix}", FORMATS[suffix], sound_from=0.4), 4)
        check_sync(flashes(f"late_video.{suffix}", FORMATS[suffix], video_from=0.7), 3)


def test_a_joined_avi():
    check_sync(joined([flashes("a.avi", "-c:v mpeg4 -c:a pcm_s16le")] * 3, "joined.avi"), 12)


def test_recordings_whose_clock_is_reset_or_wraps():
    first, short = flashes("a.ts", "-c:a aac"), flashes("b.ts", "-c:a aac -af atrim=end=1.8 -output_ts_offset 0.5", 2)
    Path("reset.ts").write_bytes(b"".join(path.read_bytes() for path in (first, short, first, first)))
    check_sync(Path("reset.ts"), 14)
    check_sync(flashes("wraps.ts", f"-c:a aac -output_ts_offset {2**33 / 90000 - 3}"), 4)


@pytest.mark.parametrize("suffix", [pytest.param(name, marks=pytest.mark.slow) for name in FORMATS if name != "mov"])
def test_the_end_of_an_hour(suffix):
    """Looping compressed packets would move the timestamps, so the whole hour is encoded."""
    second = flashes("second.mkv", "-c:v ffv1 -c:a pcm_s16le", seconds=1, rate=44100)
    options = FORMATS[suffix].replace("aac", "aac -aac_coder fast").replace("libopus", "libopus -compression_level 0")
    check_sync(encode(f"hour.{suffix}", f"{options} -preset ultrafast", f"-stream_loop 3599 -i {second}"), 3, last=60)


@pytest.fixture
def talk():
    """A video at 25 fps, and its sound at 16 kHz."""
    path = music("talk.mkv", "-c:a flac -g 10", seconds=2, with_video=True)
    return path, vt.AudioDecoder(path, sample_rate=16000, num_channels=1).get_all_samples().data


def sound_of(frames, whole, length=None):
    first, last = 640 * int(min(frames)), 640 * int(max(frames) + 1)
    sound = whole[:, first : first + (length or last - first)]
    return np.pad(sound, [(0, 0), (0, (length or last - first) - sound.shape[1])])


def test_getters_and_samplers(talk):
    path, whole = talk
    decoder = vt.VideoDecoder(path, audio=vt.Audio())
    path.unlink()  # It is not opened again.
    for batch in (
        decoder.get_frames_at([9, 3, 7]),
        decoder.get_frames_played_in_range(1, 2),
        vt.samplers.uniform_frames(decoder, num_frames=4),
    ):
        assert np.array_equal(batch.audio, sound_of(batch.indices, whole))
    clips = vt.samplers.clips_at_regular_indices(
        decoder, num_clips=3, num_frames_per_clip=4, audio=vt.Audio(seconds=0.5), transforms=[vt.ThreeCrop(8)]
    )
    assert clips.audio.shape == (9, 1, 8000) and not clips.audio[-1, :, 2560:].any()
    assert all(
        np.array_equal(clip.audio, sound_of(clip.indices, whole, 8000)) for clip in pickle.loads(pickle.dumps(clips))
    )
    assert clips[1:3].audio.shape == (2, 1, 8000) and clips[0][:2].audio is None and clips[:, 1:].audio is None
    uneven = decoder.get_frames_at([[0, 1], [5, 9]], output="torch").audio
    assert uneven.shape == (2, 1, 3200) and uneven[0, :, :1280].all() and not uneven[0, :, 1280:].any()
    assert decoder.get_frames_at([]).audio.shape == (1, 0) and decoder.get_frames_at([0], audio=None).audio is None
    assert decoder[0].shape == pickle.loads(pickle.dumps(decoder.get_frame_at(0))).data.shape
    decoder.close()
    assert open_files((".mkv (deleted)",)) == []


def test_a_url_is_fetched_once_for_both(talk, server):
    batch = vt.VideoDecoder(f"{server.url}/talk.mkv").get_frames_at([20, 30], audio=vt.Audio())
    assert np.array_equal(batch.audio, sound_of([20, 30], talk[1])) and sum(server.sent) == talk[0].stat().st_size


def test_a_video_without_sound():
    decoder = vt.VideoDecoder(BASE)
    silence = decoder.get_frames_at([[0, 2]], audio=vt.Audio(3000, 2, if_missing="silence")).audio
    assert silence.shape == (1, 2, 300) and not silence.any()
    with pytest.raises(vt.OpenError, match=r"base\.mp4: it has no audio stream"):
        decoder.get_frames_at([0], audio=vt.Audio())


def test_what_is_refused(talk):
    decoder = vt.VideoDecoder(talk[0], limits=vt.Limits(max_output_bytes=10**6))
    for call, error in [
        (lambda: decoder.get_frame_at(0, audio=vt.Audio()), TypeError),
        (lambda: decoder.get_frames_at([0], audio=True), TypeError),
        (lambda: decoder.get_frames_at([0], audio=vt.Audio(seconds=1e300)), vt.LimitError),
        (lambda: vt.to_tensor(np.zeros((1, 2, 2, 3), np.uint8), audio=vt.Audio()), TypeError),
    ]:
        with pytest.raises(error, match="audio"):
            call()


@pytest.mark.forks
@pytest.mark.parametrize("cache", [None, "jpeg", "raw"])
def test_datasets_plans_and_loaders(talk, cache, recwarn):
    path, whole = talk
    arguments = {"audio": vt.Audio(), "cache": cache and FrameCache.lazy("cache", format=cache)}
    dataset = ClipDataset([path] * 2, num_frames_per_clip=4, clips_per_video=3, views=2, **arguments)
    stream = IterableClipDataset([{"video": path.read_bytes()}] * 3, num_frames_per_clip=4, **arguments)
    plan = ReadPlan([path], [0] * 4, [0, 2, 30, 46], num_frames_per_clip=4)
    loaders = [
        ClipLoader(dataset, 3, shuffle=True, shuffle_buffer=6),
        DataLoader(pickle.loads(pickle.dumps(dataset)), 3, num_workers=1),
    ]
    loaders += [kind(own, 3) for kind in (ClipLoader, DataLoader) for own in (stream, PlannedStream(plan, **arguments))]
    for loader in loaders:
        pairs = [pair for batch in loader for pair in zip(batch["frame_indices"], batch["audio"], strict=True)]
        assert len(pairs) >= 3 and all(np.array_equal(sound, sound_of(frames, whole)) for frames, sound in pairs)
    assert all(np.array_equal(sample.audio, sound_of(sample.indices, whole)) for sample in plan.iterate(**arguments))
    assert not [warning for warning in recwarn if warning.category is RuntimeWarning]


def test_sounds_of_different_lengths_stack(talk):
    videos, arguments = [talk[0], encode("slow.mkv", "-r 10 -c:a copy", f"-i {talk[0]}")], {"audio": vt.Audio()}
    datasets = [
        ClipDataset(videos, num_frames_per_clip=2, **arguments),
        IterableClipDataset([{"video": video} for video in videos], num_frames_per_clip=2, **arguments),
        PlannedStream(ReadPlan(videos, [0, 1], [0, 0], num_frames_per_clip=2), order="sequential", **arguments),
    ]
    for [batch] in (kind(dataset, 2) for kind in (ClipLoader, DataLoader) for dataset in datasets):
        assert batch["audio"].shape == (2, 1, 3200) and batch["audio"].dtype == torch.float32
        assert batch["audio"][0, 0, 1279] and not batch["audio"][0, :, 1280:].any()


@pytest.mark.parametrize("cache", [None, "jpeg"])
def test_missing_or_damaged_sound_makes_a_bad_video(talk, cache, recwarn):
    damaged = encode("damaged.mkv", "-c copy -bsf:a noise=amount=50*gt(n\\\\,4)", f"-i {talk[0]}")
    videos, cache = [talk[0], BASE, talk[0], damaged, talk[0]], cache and FrameCache.lazy("cache")
    arguments = {"num_frames_per_clip": 30, "transforms": [vt.Resize((8, 8))], "cache": cache}
    loader = ClipLoader(ClipDataset(videos, audio=vt.Audio(), on_bad_video="skip", **arguments), 5)
    assert [batch["index"].tolist() for batch in loader] == [[0, 2, 4]]
    assert ["no audio stream" in error for error in loader.bad_videos.values()] == [True, False]
    tolerant = ClipDataset(videos, audio=vt.Audio(if_missing="silence"), **arguments)
    assert not tolerant[1]["audio"].any()
    with pytest.raises(vt.DecodeError, match="audio cannot be decoded"):
        tolerant[3]
    assert not recwarn.list


def test_the_command_lists_audio_streams(talk, capsys):
    assert _cli.main(["probe", str(talk[0])]) == 0
    assert "kind=audio, codec=flac" in capsys.readouterr().out
    assert _cli.main(["probe", "--json", str(talk[0])]) == 0
    [stream] = json.loads(capsys.readouterr().out)["audio_streams"]
    assert (stream["index"], stream["sample_rate"], stream["num_channels"]) == (1, 44100, 2)
