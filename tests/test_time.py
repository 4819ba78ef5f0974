"""What a time means: its origin, its rounding, variable rates and the end."""

import av
import numpy as np
import oracle
import pytest
from videos import BASE, PATTERN, X264, case, encode, ffmpeg, listed_clips, odd

import vidtensor as vt
from vidtensor import samplers
from vidtensor.torch import ClipDataset

TINY = {"transforms": [vt.Crop(0, 0, 1, 1)]}


def start_by_ffmpeg(path):
    with av.open(str(path), metadata_errors="ignore") as container:
        return (container.start_time or 0) / av.time_base


@pytest.mark.parametrize(("path", "stream", "frames", "width", "height"), listed_clips())
def test_time_zero_is_where_ffmpeg_starts_the_file(path, stream, frames, width, height):
    """neg_pts.mkv has frames before that, whose times FFmpeg drops."""
    facts = vt.VideoDecoder(path).metadata
    assert facts.begin_stream_seconds >= 0
    if path.name != "neg_pts.mkv":
        assert facts.container_start_seconds == pytest.approx(start_by_ffmpeg(path), abs=2e-6)


@pytest.mark.parametrize(
    ("name", "sound"),
    [("a.ts", "mp2"), ("a.mkv", "libopus"), ("a.mp4", "aac"), ("a.flv", "aac"), ("a.nut", "mp2"), ("a.mpg", "mp2")],
)
@pytest.mark.parametrize("first", ["sound", "picture"])
def test_a_time_is_the_frame_that_ffmpeg_seeks_to(name, sound, first):
    late = {"picture": "", "sound": "", "picture" if first == "sound" else "sound": "-itsoffset 0.5"}
    inputs = f"{late['picture']} {PATTERN} {late['sound']} -f lavfi -i sine=d=2:r=48000"
    path = encode(name, f"{X264} -c:a {sound} -vsync passthrough -output_ts_offset 7", inputs)
    decoder = vt.VideoDecoder(path, color="gray", layout="NHWC")
    assert decoder.metadata.container_start_seconds == pytest.approx(start_by_ffmpeg(path), abs=2e-6)
    assert (decoder.metadata.begin_stream_seconds > 0.45) == (first == "sound")
    assert decoder.get_frames_played_at([0, decoder.metadata.begin_stream_seconds / 2]).indices.tolist() == [0, 0]
    # The program gives the first frame at or after a time.
    time = decoder.index.pts_seconds[20] - 0.01
    theirs = ffmpeg(
        f"-i {path} -an -vf select='gte(t\\,{time})' -vsync passthrough -frames:v 1 -pix_fmt gray -f rawvideo -"
    )
    if name not in ("a.ts", "a.mpg"):  # where it counts from the first of the streams that it was asked for
        ours = decoder.get_frames_nearest([time]).data
        assert np.abs(ours.ravel() - np.frombuffer(theirs, np.uint8).astype(int)).max() <= 1


def test_every_call_counts_from_the_start():
    late, plain = vt.VideoDecoder(odd("plain.ts")), vt.VideoDecoder(BASE)
    calls = [
        lambda decoder: decoder.get_frames_played_in_range(0.5, 1),
        lambda decoder: decoder.get_frames_nearest([0, 1.9]),
        lambda decoder: samplers.uniform_frames(decoder, fps=4, start_seconds=1, end_seconds=1.8),
        lambda decoder: samplers.clips_at_random_timestamps(
            decoder, sampling_range_start=0, sampling_range_end=1, seed=0
        ),
        lambda decoder: samplers.clips_at_regular_timestamps(decoder, seconds_between_clip_starts=0.4),
    ]
    for call in calls:
        assert call(late).pts_seconds.tolist() == call(plain).pts_seconds.tolist()
        assert (call(late).data == call(plain).data).all()


def rounded_videos():
    yield from (BASE, case("ticks_30fps.mkv"), case("ticks_30fps.ts"), odd("ntsc_late.mp4"), case("sound_first.ts"))
    for rate in ("24000/1001", "60000/1001", "240"):
        source = f"-f lavfi -i color=s=16x16:r={rate} -frames:v 700"
        yield encode("rate.mkv", "-preset ultrafast", source)
    yield encode("ntsc.mkv", "-preset ultrafast", "-f lavfi -i color=s=16x16:r=30000/1001 -frames:v 310")
    yield encode("coarse.mov", "-video_track_timescale 600 -bf 0", "-f lavfi -i color=s=16x16:r=30000/1001:d=30")


def test_sampling_at_a_videos_own_rate_neither_repeats_nor_skips():
    for path in rounded_videos():
        decoder = vt.VideoDecoder(path, **TINY)
        count, facts = len(decoder), decoder.metadata
        measured_rate = (count - 1) / np.ptp(decoder.index.pts_seconds)
        true_rate = min((10, 30, 240, 24000 / 1001, 30000 / 1001, 60000 / 1001), key=lambda it: abs(it - measured_rate))
        for fps in (true_rate, facts.average_fps):
            assert decoder.get_all_frames(fps).indices.tolist() == [*range(count)], (path, fps)
            spacing = {"num_frames_per_clip": 5, "seconds_between_frames": 2 / fps}
            random = samplers.clips_at_random_timestamps(decoder, num_clips=300, policy="error", seed=0, **spacing)
            assert (np.diff(random.indices) == 2).all(), (path, fps)
            regular = samplers.clips_at_regular_timestamps(decoder, seconds_between_clip_starts=1 / fps)
            assert regular.indices.ravel().tolist() == [*range(count)], (path, fps)
        times = facts.begin_stream_seconds + np.arange(count) / true_rate
        assert decoder.index.nearest(times, 1e-4).tolist() == [*range(count)], path
        by_average = facts.begin_stream_seconds + np.arange(count) / facts.average_fps
        for given in (times, times.round(3), times.astype(np.float32), by_average):
            assert decoder.get_frames_played_at(given).indices.tolist() == [*range(count)], path
        assert decoder.get_frames_played_in_range(times[2], times[8]).indices.tolist() == [*range(2, 8)], path
        assert samplers.uniform_frames(decoder, fps=true_rate).indices.tolist() == [*range(count)], path
        assert (decoder.get_frames_played_at(times[1:] - 0.4 / true_rate).indices == np.arange(count - 1)).all()


def test_uniform_frames_are_spread_over_time():
    decoder = vt.VideoDecoder(case("burst_then_still.mp4"), **TINY)
    stated = np.array([picture.seconds for picture in oracle.sequential_decode(case("burst_then_still.mp4"))])
    for arguments, times in [
        ({"num_frames": 8}, np.linspace(0, 60, 8)),
        ({"fps": 0.5, "start_seconds": 2, "end_seconds": 20.5}, np.linspace(2, 20.5 - 1 / 30, 9)),
    ]:
        expected = np.searchsorted(stated, times + 1e-6) - 1
        assert samplers.uniform_frames(decoder, **arguments).indices.tolist() == expected.tolist()


@pytest.mark.parametrize("sampling", ["random", "regular"])
def test_a_datasets_timed_clips_are_spread_over_time(sampling):
    video = case("burst_then_still.mp4")
    clips = {"num_frames_per_clip": 2, "seconds_between_frames": 1, "clips_per_video": 200, "sampling": sampling}
    starts = [int(item["frame_indices"][0]) for item in ClipDataset([video], seed=0, **clips, **TINY)]
    assert 24 < np.median(vt.VideoDecoder(video).index.pts_seconds[starts]) < 35


@pytest.mark.parametrize("name", ["pause_before_last.flv", "pause_before_last_b.mp4"])
def test_a_pause_before_the_last_frame_counts_once(name):
    facts = vt.VideoDecoder(case(name)).metadata
    assert facts.num_frames == 91 and facts.duration_seconds == pytest.approx(63.033, abs=1e-3)


@pytest.mark.parametrize("name", ["a.mp4", "b.mkv", "c.ts", "d.flv", "e.nut"])
@pytest.mark.parametrize("frames_after", [1, 2, 3])
def test_a_pause_near_the_end_counts_once_in_any_container(name, frames_after):
    pause = f"-vf 'settb=1/30,setpts=N+150*gte(N\\,{60 - frames_after})' -vsync passthrough"
    assert vt.VideoDecoder(encode(name, f"{X264} {pause}")).metadata.duration_seconds == pytest.approx(7, abs=0.04)
