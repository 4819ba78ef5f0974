"""The frame cache: its pixels, and all the ways that an entry can be unfit."""

import errno
import os
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import oracle
import pytest
from caching import FRAMES, build, entries, flip_bit, read, smooth
from videos import BASE, damaged, encode, odd, open_files, run_python

import vidtensor as vt
from vidtensor.data import FrameCache, ReadPlan
from vidtensor.data._cache import files

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
KINDS = "base.mp4 bt709_pc.mp4 bt709_tv.mp4 bt709_pc_444.webm hlg10.mp4 odd.webm rot90.mp4 rot_flip.mp4 res_change.ts"


@pytest.mark.parametrize("name", KINDS.split())
@pytest.mark.parametrize("size", [None, 48, (31, 45)])
def test_a_lossless_cache_gives_the_same_bytes(name, size):
    cache, decoder = build([odd(name)], format="lossless", size=size), vt.VideoDecoder(odd(name))
    frames, resize = [*FRAMES, len(decoder) - 1], [vt.Resize(size)] if size else []
    dtype = "uint16" if name == "hlg10.mp4" else "uint8"
    got, expected = (
        read(odd(name), cache, frames, dtype=dtype),
        decoder.get_frames_at(frames, transforms=resize, dtype=dtype),
    )
    assert (got.data == expected.data).all() and np.allclose(got.geometry, expected.geometry)
    model = oracle.clip_model(odd(name), frames, lambda image: oracle.resize(image, got.data.shape[2:]))
    assert oracle.levels_apart(got.data, model) <= 0.6


@pytest.mark.parametrize("size", [None, 60])
@pytest.mark.parametrize("options", ["-colorspace bt709 -color_range tv", "-pix_fmt yuv444p10le", "-pix_fmt yuvj420p"])
def test_a_jpeg_cache_gives_the_right_frames_in_the_right_colours(size, options):
    video = smooth(options=options)
    got = read(video, build([video], size=size), range(60)).data.astype(float)
    model = 255 * oracle.clip_model(video, range(60), lambda image: oracle.resize(image, got.shape[2:]))
    assert np.abs(got - model).mean() < 2.5 and np.abs((got - model).mean(axis=(0, 2, 3))).max() < 0.6
    assert [np.abs(model - frame).mean(axis=(1, 2, 3)).argmin() for frame in got] == list(range(60))


@pytest.mark.parametrize("format", ["jpeg", "lossless"])
def test_an_entry_is_one_ordinary_video_of_keyframes(format):
    cache = build([BASE, odd("three_frames.mp4")], format=format)
    assert len(list(Path("cache").iterdir())) == 3 and BASE in cache and odd("vfr.mp4") not in cache
    pictures = list(oracle.sequential_decode(entries()[0]))
    assert len(pictures) == len(vt.VideoDecoder(entries()[0]).index.keyframe_indices) == 60
    assert oracle.levels_apart(read(BASE, cache, [33]).data[0], oracle.model(pictures[33])) <= 1.6


@pytest.mark.parametrize("turn", [[], [vt.Rotate(90)]])
def test_transforms_and_geometry_refer_to_the_video(turn):
    video = smooth()
    cache = build([video], size=(60, 40), format="lossless")
    transforms = [*turn, vt.Crop(20, 40, 80, 60), vt.Resize((20, 15)), vt.HorizontalFlip()]
    cached, direct = read(video, cache, transforms=transforms), read(video, None, transforms=transforms)
    assert np.allclose(cached.geometry, direct.geometry) and np.abs(cached.data - direct.data.astype(int)).mean() < 4


def test_a_missing_entry_gets_the_size_of_the_cache_too():
    cache = build([BASE], size=60, format="lossless")
    with pytest.warns(RuntimeWarning, match="no entry"):
        direct = read(odd("moov_last.mp4"), cache, transforms=[vt.RandomCrop(50)])
    cached = read(BASE, cache, transforms=[vt.RandomCrop(50)])
    assert (cached.data == direct.data).all() and (cached.geometry == direct.geometry).all()


def change_unsampled_bytes(video):
    """The same size, ends and middle."""
    flip_bit(video, video.read_bytes().index(b"mdat") + 5000)


UNFIT = {
    "deleted": lambda entry, video: entry.unlink(),
    "emptied": lambda entry, video: os.truncate(entry, 0),
    "halved": lambda entry, video: os.truncate(entry, entry.stat().st_size // 2),
    "a byte short": lambda entry, video: os.truncate(entry, entry.stat().st_size - 1),
    "header": lambda entry, video: flip_bit(entry, 1),
    "a frame": lambda entry, video: flip_bit(entry, entry.stat().st_size // 3),
    "facts": lambda entry, video: flip_bit(entry, -100),
    "later version": lambda entry, video: flip_bit(entry, -12),
    "manifest": lambda entry, video: os.truncate("cache/cache.json", 9),
    "another video": lambda entry, video: shutil.copy(odd("rot90.mp4"), video),
    "edited video": lambda entry, video: change_unsampled_bytes(video),
}


@pytest.mark.parametrize("harm", UNFIT)
def test_an_unfit_entry_falls_back_with_one_warning_and_is_repaired(harm):
    video = Path(shutil.copy(encode("made.mov", "-c:v rawvideo -pix_fmt uyvy422"), "video.mp4"))
    build([video], format="lossless")
    UNFIT[harm](entries()[0], video)
    plan, cache, decoder = ReadPlan([video], [0] * 60, range(60)), FrameCache("cache"), vt.VideoDecoder(video)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        samples = [sample for epoch in range(2) for sample in plan.iterate(epoch=epoch, cache=cache)]
    assert len(caught) == 1 and "video.mp4" in str(caught[0].message)
    assert len(samples) == 120 and all((sample.data == decoder[sample.request]).all() for sample in samples)
    repaired = build([video], format="lossless", verify="verify=True" in str(caught[0].message))
    assert (read(video, repaired, range(60)).data == decoder[:]).all() and len(entries()) == 1


def test_building_again_keeps_what_is_current():
    def inodes():
        return [entry.stat().st_ino for entry in entries()]

    build([BASE])
    before = inodes()
    build([BASE, odd("vfr.mp4"), BASE], verify=True)
    assert inodes()[:1] == before and len(entries()) == 2
    cache = build([BASE], size=30, overwrite=True)
    assert read(BASE, cache).data.shape == (5, 3, 30, 40) and odd("vfr.mp4") not in cache


def test_settings_that_are_left_out_are_the_caches_and_others_are_refused():
    build([BASE], size=30, format="lossless")
    [entry] = entries()
    kept = entry.read_bytes()
    for settings in ({"size": 31}, {"format": "jpeg"}):
        with pytest.raises(ValueError, match=r"size=30 and format='lossless'.*overwrite=True"):
            build([BASE], **settings)
    for settings in ({}, {"size": None}, {"size": 30}, {"overwrite": True}):
        cache = build([BASE, odd("vfr.mp4")], **settings)
        assert (cache.size, cache.format, entry.read_bytes()) == (30, "lossless", kept)
        os.remove("cache/cache.json")  # the entries know the settings too
    assert (build([BASE], size=None, overwrite=True).size, FrameCache("cache").format) == (None, "lossless")


@pytest.mark.parametrize(
    ("transforms", "needed"),
    [
        ([vt.CenterCrop(64)], 64),
        ([vt.RandomCrop((20, 80))], 60),
        ([vt.CenterCrop(200)], 120),
        ([vt.Resize(41)], 41),
        ([vt.Resize(48), vt.CenterCrop(32)], 48),
        ([vt.RandomResizedCrop(48)], 48),
        ([vt.Crop(0, 0, 60, 60), vt.Resize(30)], 59),
        ([vt.Rotate(90), vt.Resize((20, 50))], 50),
        ([vt.RandomResizedCrop(40, scale=(0.1, 0.2))], None),
        ([vt.Letterbox(53)], None),
        ([vt.Resize(40), vt.CenterCrop(64)], None),
    ],
    ids=str,
)
def test_a_cache_that_is_too_small_names_the_size_to_build(transforms, needed):
    """The video is 160x120. No policy for bad videos hides the mistake."""
    plan, cache = ReadPlan([BASE], [0], [0], on_bad_video="skip"), build([BASE], size=40)
    if needed:
        with pytest.raises(ValueError, match=rf"base\.mp4: .*build it with size={needed} "):
            list(plan.iterate(cache=cache, transforms=transforms))
        cache = build([BASE], size=needed, overwrite=True)
    assert len(list(plan.iterate(cache=cache, transforms=transforms))) == 1


def test_videos_and_cache_may_move(monkeypatch):
    os.mkdir("old")
    build([shutil.copy(BASE, "old")], "old/cache", format="lossless")
    os.rename("old", "new")
    os.utime("new/base.mp4", (0, 0))
    assert (read("new/base.mp4", "new/cache").data == read(BASE, None).data).all()
    cache = build(["new/base.mp4"], "new/cache", format="lossless")
    monkeypatch.setattr("hashlib.sha256", None)  # it now knows the file again without reading it
    assert (read("new/base.mp4", cache).data == read(BASE, None).data).all()


def test_videos_that_differ_only_where_they_are_not_sampled_get_their_own_entries():
    videos = [Path(folder, "video.mp4") for folder in "ab"]
    for video in videos:
        video.parent.mkdir()
        shutil.copy(encode("made.mov", "-c:v rawvideo -pix_fmt uyvy422"), video)
    change_unsampled_bytes(videos[1])
    for video in videos:
        os.utime(video, (0, 0))
    cache = build(videos, format="lossless", threads=2)
    got = [read(video, cache, range(60)).data for video in videos]
    assert (got[0] != got[1]).any() and all((got[i] == vt.VideoDecoder(videos[i])[:]).all() for i in (0, 1))


def test_bytes_and_urls_are_cached_too():
    videos = [BASE.read_bytes(), f"file://{odd('rot90.mp4')}"]
    cache = build(videos, format="lossless")
    assert all((read(video, cache).data == read(video, None).data).all() for video in videos)


def test_open_files_stay_bounded():
    videos = [BASE, odd("vfr.mp4"), odd("plain.ts")]
    plan, cache = ReadPlan(videos, np.arange(60) % 3, range(60)), build(videos, size=16)
    before = set(open_files())
    seen = [set(open_files()) - before for _ in plan.iterate(cache=cache, order="random", max_open=2)]
    assert max(map(len, seen)) == 2 and set.union(*seen) == {str(entry.resolve()) for entry in entries()}


def test_bad_videos():
    videos = [BASE, damaged("cut_tail.mp4"), "missing.mp4"]
    with pytest.raises(vt.DecodeError, match=r"cut_tail\.mp4"):
        build(videos[:2], threads=1)
    cache = build(videos, on_bad_video="skip")
    assert [Path(name).name for name in cache.bad_videos] == ["cut_tail.mp4", "missing.mp4"]
    assert [video in cache for video in videos] == [True, False, False] and len(os.listdir("cache")) == 2


@pytest.mark.parametrize(
    ("format", "short_by"),
    [("lossless", 1), ("lossless", 3000), ("lossless", 200_000), ("jpeg", 1), ("compact", 20_000), ("raw", 200_000)],
)
@pytest.mark.parametrize("killed", [False, True])
def test_a_kill_or_a_full_disk_leaves_nothing_that_reads_as_valid(format, short_by, killed):
    """A limit on the size of files fails a write, or kills the process, at an exact byte."""
    whole = build([BASE], "whole", format=format)
    code = f"""if True:
        import resource, signal, vidtensor.data
        signal.signal(signal.SIGXFSZ, signal.{"SIG_DFL" if killed else "SIG_IGN"})
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, [{entries("whole")[0].stat().st_size - short_by}] * 2)
        videos = [{str(odd("three_frames.mp4"))!r}, {str(BASE)!r}]
        vidtensor.data.FrameCache.build(videos, "cache", format="{format}", threads=1, on_bad_video="skip")
    """
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (
        result.returncode < 0 if killed else f"[Errno {errno.EFBIG}]" in result.stderr and "cache/base" in result.stderr
    )
    assert BASE not in FrameCache("cache") and odd("three_frames.mp4") in FrameCache("cache")
    assert len(os.listdir("cache")) == (4 if killed else 2)  # a kill leaves a partial file and its lock
    assert (read(BASE, build([BASE])).data == read(BASE, whole).data).all()
    assert len(os.listdir("cache")) == 3


def test_a_build_spares_the_partial_file_of_one_that_is_running():
    build([odd("three_frames.mp4")])
    with files.replacing(Path("cache/other.mkv")) as (file, _):
        file.write(b"whole")
        build([odd("three_frames.mp4")])
    assert Path("cache/other.mkv").read_bytes() == b"whole" and len(os.listdir("cache")) == 3


def test_a_progress_bar_leaves_no_thread_and_no_start_method_behind():
    code = """
        import multiprocessing, threading, vidtensor.data
        vidtensor.data.FrameCache.build([sys.argv[1]], "cache")
        assert threading.active_count() == 1 and multiprocessing.get_start_method(allow_none=True) is None
    """
    assert "1/1 videos" in run_python(code, odd("three_frames.mp4")).stderr


def test_ctrl_c_ends_a_build_and_leaves_no_part():
    code = """
        import signal, threading, vidtensor.data, tqdm
        signal.signal(signal.SIGINT, signal.default_int_handler)
        main, raised, join = threading.get_ident(), threading.Event(), threading.Thread.join
        threading.Thread.join = lambda *arguments: (raised.set(), join(*arguments))
        def update(self, amount):
            if amount > 0 and not raised.is_set():
                signal.pthread_kill(main, signal.SIGINT)
                raised.wait()
        tqdm.tqdm.update = update
        try:
            vidtensor.data.FrameCache.build([sys.argv[1]], "cache", threads=1)
        except KeyboardInterrupt:
            print(os.listdir("cache"))
    """
    assert run_python(code, BASE).stdout.strip() == "['cache.json']"


def test_bad_arguments():
    with pytest.raises(FileNotFoundError):
        FrameCache("missing")
    for arguments in ({"format": "png"}, {"size": 0}, {"on_bad_video": "replace"}):
        with pytest.raises(ValueError, match=next(iter(arguments))):
            build([BASE], **arguments)
    assert not os.listdir()
    Path("cache.json").write_text('{"mine": 1}')
    with pytest.raises(ValueError, match="would be overwritten"):
        build([BASE], ".")
    Path("cache.json").write_text('{"kind": "vidtensor frame cache", "version": 3}')
    with pytest.raises(ValueError, match="later vidtensor"):
        FrameCache(".")


def test_the_commands():
    def command(*arguments):
        return subprocess.run([sys.executable, "-m", "vidtensor", *arguments], capture_output=True, text=True)

    os.makedirs("set/a")
    for video in (BASE, damaged("empty.mp4"), damaged("audio_cover.m4a")):
        shutil.copy(video, "set/a")
    failed = command("cache", "set", "-o", "set/cache", "--size", "24x32")
    assert failed.returncode == 1 and "empty.mp4" in failed.stderr and "Traceback" not in failed.stderr
    done = command("cache", "set", "-o", "set/cache", "--on-bad-video", "skip")
    assert "1 of 2 videos" in done.stdout and "| 2/2 videos" in done.stderr and "skipped" in done.stderr
    assert read("set/a/base.mp4", "set/cache").data.shape == (5, 3, 24, 32)
    assert "1 of 2 videos" in command("index", "set", "-o", "indexes.db", "--on-bad-video", "skip").stdout


def test_a_change_to_one_copy_leaves_the_entry_of_the_other():
    for folder in "xy":
        Path(folder).mkdir()
        shutil.copyfile(BASE, f"{folder}/a.mp4")
    build(["x/a.mp4", "y/a.mp4"], threads=1)
    shutil.copyfile(odd("one_gop.mp4"), "x/a.mp4")
    cache = build(["x/a.mp4"])
    assert "x/a.mp4" in cache and "y/a.mp4" in cache
