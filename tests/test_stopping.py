"""Ctrl-C and dropped iterators reach the worker threads, and names are escaped for where they are shown."""

import os
import shutil
import subprocess
import sys

import pytest
from videos import BASE, make_long_videos, run_python

import vidtensor as vt

# Each reads or indexes 50,000 frames in one call, in a worker thread, and has started by the time that it is stopped.
WORK = {
    "loader": "next(iter(ClipLoader(ClipDataset(['long.mp4'] * 4, **long_clip, **tiny), 1)))",
    "stream": "next(iter(ClipLoader(PlannedStream(many_requests(), shuffle_buffer=5000, **tiny), 1)))",
    "plan": "ReadPlan(['long.avi'] * 4, range(4), [0] * 4)",
    "store": "IndexStore.build([sys.argv[1], 'long.avi'], 'indexes.db', threads=1)",
    "cache": "FrameCache.build([sys.argv[1], 'long.avi'], 'cache', size=8, threads=1)",
}
PRELUDE = """
import signal, threading, time
from vidtensor._reading.reader import VideoReader
from vidtensor.data import FrameCache, IndexStore, ReadPlan
from vidtensor.torch import ClipDataset, ClipLoader, PlannedStream
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job begins by ignoring it
tiny, opened, busy, original = {"transforms": [vt.Crop(0, 0, 2, 2)]}, [], threading.Event(), VideoReader.__init__
long_clip = {"num_frames_per_clip": 5000, "num_indices_between_frames": 10}
many_requests = lambda: ReadPlan(["long.mp4"], [0] * 5000, range(0, 50000, 10))
def noting(self, source, *rest, **arguments):
    if "long" in source.name and threading.current_thread() is not threading.main_thread():
        busy.set()
    original(self, source, *rest, **arguments)
    opened.append(self)
VideoReader.__init__ = noting
"""


@pytest.fixture
def long_videos():
    make_long_videos()


@pytest.mark.plain_build
@pytest.mark.parametrize(
    "name", [name if name in ("loader", "cache") else pytest.param(name, marks=pytest.mark.costly) for name in WORK]
)
def test_ctrl_c_stops_the_threads(name, long_videos):
    """By the work that was done, and not by the clock."""
    code = f"""
interrupt = lambda: (busy.wait(), time.sleep(0.5), os.kill(os.getpid(), signal.SIGINT))
threading.Thread(target=interrupt, daemon=True).start()
try:
    {WORK[name]}
except KeyboardInterrupt:
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("vidtensor")]
    assert sum(reader.core.stats()["frames_decoded"] for reader in opened) < 20_000
else:
    sys.exit("not interrupted")
assert {name != "store"} or len(IndexStore("indexes.db")) == 1
assert {name != "cache"} or sys.argv[1] in FrameCache("cache")
"""
    run_python(PRELUDE + code, BASE)


@pytest.mark.plain_build
@pytest.mark.parametrize("ending", ["del batches; report()", "import atexit; atexit.register(report)"])
def test_dropping_an_iterator_or_exiting_stops_what_is_read_ahead(ending, long_videos):
    code = f"""
dataset = ClipDataset([sys.argv[1], "long.mp4"], **long_clip, **tiny)
batches = iter(ClipLoader(dataset, 1))
next(batches), busy.wait()
report = lambda: print(sum(reader.core.stats()["frames_decoded"] for reader in opened))
{ending}
"""
    assert int(run_python(PRELUDE + code, BASE).stdout) < 20_000


NAME = "a\x1b[2J\n|<b>\u202e\udcff.mp4"


def test_errors_and_the_command_line_escape_names():
    os.mkdir("set")
    shutil.copy(BASE, f"set/{NAME}")
    with open(f"set/bad{NAME}", "w") as file:
        file.write("no video")
    texts = [repr(vt.VideoDecoder(f"set/{NAME}"))]
    for attempt in (lambda: vt.VideoDecoder(f"set/bad{NAME}"), lambda: vt.VideoDecoder(f"set/{NAME}")[99]):
        with pytest.raises((vt.OpenError, IndexError)) as caught:
            attempt()
        texts.append(str(caught.value))
    for arguments in (
        ["cache", "set", "-o", NAME, "--on-bad-video", "skip"],
        ["probe", f"set/bad{NAME}"],
        ["info", NAME],
    ):
        result = subprocess.run([sys.executable, "-m", "vidtensor", *arguments], capture_output=True)
        texts.append((result.stdout + result.stderr).decode())
    for text in texts:
        assert r"a\x1b[2J\n|<b>\u202e\udcff" in text and not set(text) & set("\x1b\u202e\udcff")
