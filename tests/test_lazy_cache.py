"""A frame cache that fills as it is read, by any number of threads and processes."""

import copy
import multiprocessing
import os
import pickle
import shutil
import subprocess
import sys
import threading
import warnings
from pathlib import Path

import numpy as np
import oracle
import pytest
import torch
from caching import FRAMES, build, entries, flip_bit, read
from torch.utils.data import DataLoader
from videos import BASE, damaged, odd

import vidtensor as vt
from vidtensor.data import FrameCache, ReadPlan
from vidtensor.data._cache import FORMATS, entry
from vidtensor.torch import ClipDataset, ClipLoader, PlannedStream

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
BOOKKEEPING = {"cache.json", "cache.ledger", "cache.ledger.lock"}
SMALL = {"size": (24, 32), "format": "raw"}


def copies(count):
    return [shutil.copy(BASE, f"{number}.mp4") for number in range(count)]


def leftovers():
    return set(os.listdir("cache")) - BOOKKEEPING - {path.name for path in entries()}


def dataset_of(videos, cache, **arguments):
    return ClipDataset(videos, num_frames_per_clip=4, sampling="regular", cache=cache, **arguments)


def epoch_of(loader):
    return torch.cat([batch["video"] for batch in loader])


def entry_bytes():
    return entries(build(["0.mp4"], "one", **SMALL).root)[0].stat().st_size


@pytest.fixture
def writes(monkeypatch):
    """Counts the entries that are begun, in this process and in those that it forks."""
    original, log = entry.write, Path("writes").absolute()
    log.touch()

    def write(*arguments):
        with log.open("a") as file:
            file.write(".")
        original(*arguments)

    monkeypatch.setattr(entry, "write", write)
    return lambda: log.stat().st_size


@pytest.mark.parametrize("format", FORMATS)
def test_the_first_read_comes_from_the_entry_that_a_build_would_make(format, writes):
    cache = FrameCache.lazy("cache", size=48, format=format)
    assert BASE not in cache and not entries()
    first, second = read(BASE, cache).data, read(BASE, cache).data
    assert BASE in cache and writes() == 1 and not leftovers()
    assert (first == second).all() and (first == read(BASE, "cache").data).all()
    assert entries()[0].read_bytes() == entries(build([BASE], "built", size=48, format=format).root)[0].read_bytes()
    [pictures] = [list(oracle.sequential_decode(path)) for path in entries()]
    assert oracle.levels_apart(first[2], oracle.model(pictures[FRAMES[2]])) <= 1.6


def test_settings_are_those_of_the_folder():
    build([BASE], size=30, format="raw")
    cache = FrameCache.lazy("cache")
    assert repr(cache) == f"FrameCache.lazy({str(cache.root)!r}, size=30, format='raw', max_bytes=None)"
    for arguments in ({"size": 31}, {"format": "jpeg"}, {"format": "png"}, {"max_bytes": -1}):
        with pytest.raises(ValueError, match=next(iter(arguments))):
            FrameCache.lazy("cache", **arguments)
    with pytest.raises(NotADirectoryError):
        FrameCache.lazy("cache/cache.json/inner")


@pytest.mark.forks
@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("loader", [lambda it: ClipLoader(it, 1, threads=4), lambda it: DataLoader(it, num_workers=2)])
def test_readers_that_want_one_video_at_once_make_it_once(format, loader, writes):
    videos = copies(2)
    dataset = dataset_of(videos, FrameCache.lazy("cache", size=24, format=format), clips_per_video=4)
    first = epoch_of(loader(dataset))
    assert writes() == len(entries()) == 2 and not leftovers()
    assert torch.equal(first, epoch_of(ClipLoader(dataset_of(videos, "cache", clips_per_video=4), 8)))


@pytest.mark.parametrize("format", FORMATS)
def test_two_writers_that_no_lock_keeps_apart_leave_a_whole_entry(format, monkeypatch):
    """The second begins and ends while the first is halfway."""
    cache, original, got = FrameCache.lazy("cache", format=format), entry.write, []
    code = f"import vidtensor.data as d; d.FrameCache.build([{str(BASE)!r}], 'cache', progress=False)"

    def write(path, source, facts, report, ledger):
        def interrupt(share):
            if share > 0.5 and not got:
                subprocess.run([sys.executable, "-c", code], check=True)
                got.append(read(BASE, "cache", range(60)).data)

        original(path, source, facts, interrupt, ledger)

    monkeypatch.setattr(entry, "write", write)
    assert (read(BASE, cache, range(60)).data == got[0]).all()
    assert len(entries()) == 1 and entry.is_intact(entry.read(entries()[0])) and not leftovers()


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
def test_copies_stay_lazy_and_bounded(clone, monkeypatch):
    videos = [Path(video).absolute() for video in copies(4)]
    cache = FrameCache.lazy("cache", max_bytes=3 * entry_bytes(), **SMALL)
    stream = PlannedStream(ReadPlan(videos, [2], [0]), cache=cache)
    originals = cache, dataset_of(videos, cache), stream
    shutil.rmtree("cache")  # as on another machine
    monkeypatch.chdir("one")
    own, dataset, stream = map(clone, originals)
    read(videos[0], own), dataset[1], list(stream)
    with pytest.warns(RuntimeWarning, match="max_bytes"):
        dataset[3]
    assert [video in FrameCache("../cache") for video in videos] == [True, True, True, False]


@pytest.mark.costly
def test_spawned_workers_fill_it():
    dataset = dataset_of(videos := copies(2), FrameCache.lazy("cache", **SMALL))
    first = epoch_of(DataLoader(dataset, num_workers=1, multiprocessing_context="spawn"))
    assert torch.equal(first, epoch_of(DataLoader(dataset_of(videos, "cache"))))


@pytest.mark.forks
def test_a_child_that_is_forked_while_an_entry_is_made_can_make_it_too(monkeypatch):
    cache, original = FrameCache.lazy("cache", **SMALL), entry.write
    has_begun, has_forked = threading.Event(), threading.Event()

    def fail(*arguments):
        monkeypatch.setattr(entry, "write", original)
        has_begun.set()
        has_forked.wait()
        raise KeyboardInterrupt

    monkeypatch.setattr(entry, "write", fail)
    writer = threading.Thread(target=pytest.raises, args=(KeyboardInterrupt, read, BASE, cache))
    writer.start()
    has_begun.wait()
    child = multiprocessing.get_context("fork").Process(target=read, args=(BASE, cache), daemon=True)
    child.start()
    has_forked.set()
    writer.join()
    child.join()
    assert child.exitcode == 0 and BASE in cache and not leftovers()


@pytest.mark.forks
def test_max_bytes_holds_over_workers_and_is_said_once(monkeypatch, writes):
    def log(message, *arguments, **keywords):
        with open("warnings", "a") as file:
            print(message, file=file)

    videos = copies(8)
    most = 7 * entry_bytes() // 2
    loader = DataLoader(dataset_of(videos, FrameCache.lazy("cache", max_bytes=most, **SMALL)), num_workers=2)
    monkeypatch.setattr(warnings, "warn", log)
    first, begun = epoch_of(loader), writes()
    assert len(first) == 8 and torch.equal(first, epoch_of(loader)) and writes() == begun
    assert len(entries()) == 3 and not leftovers()
    assert Path("warnings").read_text().count("stops filling") == 1 and "itself" not in Path("warnings").read_text()


def test_a_new_run_counts_what_is_there():
    videos = copies(3)
    build(videos[:2], **SMALL)
    with pytest.warns(RuntimeWarning, match="has reached max_bytes"):
        direct = read(videos[2], FrameCache.lazy("cache", max_bytes=2 * entry_bytes())).data
    assert (direct == read(videos[2], None, transforms=[vt.Resize((24, 32))]).data).all()
    entries()[0].unlink()
    read(videos[2], FrameCache.lazy("cache", max_bytes=2 * entry_bytes()))
    assert [video in FrameCache("cache") for video in videos] == [False, True, True]


def test_a_disk_that_runs_low_during_an_entry_stops_it(monkeypatch):
    cache, usage, free = FrameCache.lazy("cache", format="raw"), shutil.disk_usage("."), iter([10**12] * 4)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage._replace(free=next(free, 3 << 20)))
    with pytest.warns(RuntimeWarning, match="only 3 MiB free") as caught:
        got = [read(video, cache).data for video in copies(2)]
    assert len(caught) == 1 and (got == read(BASE, None).data).all() and not entries() and not leftovers()


READ_THRICE = f"""
import numpy as np, warnings
from vidtensor.data import FrameCache, ReadPlan
warnings.simplefilter("always")
cache, plan = FrameCache.lazy("cache", format=sys.argv[1]), ReadPlan([{str(BASE)!r}] * 3, range(3), [31] * 3)
print(*(int(sample.data.sum()) for sample in plan.iterate(cache=cache)))
"""


def read_in_a_process(format, setup="", prefix=()):
    command = [*prefix, sys.executable, "-c", f"import resource, signal, sys\n{setup}\n{READ_THRICE}", format]
    return subprocess.run(command, capture_output=True, text=True)


def check_went_on_from_the_video(result):
    assert result.stdout.split() == [str(vt.VideoDecoder(BASE)[31].sum())] * 3, result.stderr
    assert result.stderr.count("RuntimeWarning:") == result.stderr.count("stops filling") == 1


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("killed", [False, True])
def test_a_kill_or_a_full_disk_leaves_nothing_that_reads_as_valid(format, killed):
    """A limit on the size of files fails the last byte's write, or kills the process there."""
    whole = build([BASE], "whole", format=format)
    setup = [
        f"signal.signal(signal.SIGXFSZ, signal.{'SIG_DFL' if killed else 'SIG_IGN'})",
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0))",
        f"resource.setrlimit(resource.RLIMIT_FSIZE, [{entries('whole')[0].stat().st_size - 1}] * 2)",
    ]
    result = read_in_a_process(format, "\n".join(setup))
    assert not entries() and bool(leftovers()) == killed == (result.returncode < 0)
    if not killed:
        check_went_on_from_the_video(result)
    Path("cache/.killed-before-its-file.partial.lock").touch()
    cache = FrameCache.lazy("cache")
    assert not leftovers() and (read(BASE, cache).data == read(BASE, whole).data).all()


@pytest.mark.parametrize("before", ["nothing", "a build", "a lazy run"])
def test_a_read_only_folder(before):
    without_privilege = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    if without_privilege and not (shutil.which("setpriv") and subprocess.call([*without_privilege, "true"]) == 0):
        pytest.skip("root writes to any folder")
    os.mkdir("cache")
    if before != "nothing":
        build([odd("three_frames.mp4")], format="raw")
    if before == "a lazy run":
        FrameCache.lazy("cache")
    os.chmod("cache", 0o555)
    check_went_on_from_the_video(read_in_a_process("raw", prefix=without_privilege))
    os.chmod("cache", 0o755)


def test_a_video_that_cannot_be_cached_whole_is_read_itself_and_tried_once(writes):
    video, cache = damaged("cut_tail.mp4"), FrameCache.lazy("cache", format="raw")
    with pytest.warns(RuntimeWarning, match=r"cut_tail\.mp4 itself.*cannot be cached whole") as caught:
        got = [read(video, cache, [0, 1]).data for _ in range(2)]
    assert len(caught) == writes() == 1 and not leftovers() and (got == read(video, None, [0, 1]).data).all()
    read(BASE, cache)
    assert BASE in cache and video not in cache


def test_bad_videos_are_the_policys_business():
    videos = [BASE, damaged("empty.mp4"), "missing.mp4", BASE, BASE]
    dataset = dataset_of(videos, FrameCache.lazy("cache", **SMALL), on_bad_video="skip")
    assert len(epoch_of(ClipLoader(dataset, 5))) == 3 and len(dataset.bad_videos) == 2 and not leftovers()


@pytest.mark.parametrize("format", ["compact", "raw"])
@pytest.mark.parametrize("where", [1, 20_000, -100])
def test_a_damaged_entry_is_made_again(format, where):
    cache = FrameCache.lazy("cache", format=format)
    first = read(BASE, cache, range(60)).data
    flip_bit(entries()[0], where)
    assert (read(BASE, cache, range(60)).data == first).all() and len(entries()) == 1


def test_a_changed_video_gets_a_new_entry():
    [video], cache = copies(1), FrameCache.lazy("cache", format="lossless")
    read(video, cache)
    shutil.copy(odd("rot90.mp4"), video)
    assert (read(video, cache).data == read(video, None).data).all() and video in cache


def test_a_dataset_that_has_an_entry_open_notices_that_its_video_was_replaced():
    [video] = copies(1)
    dataset = dataset_of([video], FrameCache.lazy("cache", format="lossless"))
    dataset[0]
    shutil.copy(odd("rot90.mp4"), video)
    assert torch.equal(dataset[0]["video"], dataset_of([video], None)[0]["video"])


def test_a_running_job_does_not_undo_a_build_with_other_settings():
    [video], old = copies(1), FrameCache.lazy("cache", **SMALL)
    read(video, old)
    new = FrameCache.build([video], "cache", size=16, format="compact", overwrite=True, progress=False)
    with pytest.warns(RuntimeWarning, match="built again with other settings"):
        assert read(video, old).data.shape[2:] == SMALL["size"]
    assert video in new


def test_approximate_frames_are_not_stored():
    dataset = dataset_of([BASE], FrameCache.lazy("cache", format="lossless"), decoder_options={"fast_decode": True})
    got = dataset[0]
    assert np.array_equal(got["video"], vt.VideoDecoder(BASE).get_frames_at(got["frame_indices"]).data)


def test_bytes_and_decoder_options():
    cache, options = FrameCache.lazy("cache", format="lossless"), {"color_range": "pc"}
    for given in (None, options):
        got = dataset_of([BASE.read_bytes()], cache, decoder_options=given)[0]
        expected = vt.VideoDecoder(BASE, **given or {}).get_frames_at(got["frame_indices"]).data
        assert np.array_equal(got["video"], expected)
    assert len(entries()) == 2
