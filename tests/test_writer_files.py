"""Where a written video goes, and that nothing which was there is lost."""

import errno
import gc
import io
import os
import re
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import numpy as np
import pytest
from test_writer import RATE, mean_error, scene, tone
from videos import BASE, PLAIN_ENVIRONMENT, ROOT, run_python

import vidtensor as vt

NOISE = "noise = np.random.default_rng(0).integers(256, size=(8, 3, 256, 256), dtype='u1')"


@pytest.fixture
def old():
    path = Path(shutil.copy(BASE, "old.mp4"))
    yield path
    assert path.read_bytes() == BASE.read_bytes()


def test_an_exception_leaves_the_old_file(old):
    def frames():
        yield scene()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        vt.write_video(old, frames(), 30)
    with pytest.raises(ValueError, match="no frames"):
        vt.write_video(old, [], 30)
    assert os.listdir() == [old.name]


def test_a_writer_that_is_never_closed_says_so(old):
    writer = vt.VideoWriter(old, 30)
    writer.write(scene())
    with pytest.warns(RuntimeWarning, match="never closed"):
        del writer
        gc.collect()
    assert os.listdir() == [old.name]


def test_a_kill_leaves_the_old_file(old):
    code = f"""if True:
        import os, numpy as np, vidtensor as vt
        {NOISE}
        with vt.VideoWriter("old.mp4", 30, codec="mpeg4") as writer:
            writer.write([noise] * 4)
            os.kill(os.getpid(), 9)
    """
    assert subprocess.run([sys.executable, "-c", code]).returncode == -signal.SIGKILL
    (partial,) = Path().glob(".old.mp4.*.partial")
    assert partial.stat().st_size > 0


@pytest.mark.parametrize("limit", [10, 300_000, -1])
def test_a_full_disk_leaves_the_old_file(old, limit):
    """With -1 there is room for all but the last byte."""
    code = f"""
        import resource
        {NOISE}
        vt.write_video("whole.mp4", [noise] * 2, 30, codec="mpeg4")
        limit = {limit} % os.path.getsize("whole.mp4")
        os.remove("whole.mp4")
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
        writer = vt.VideoWriter("old.mp4", 30, codec="mpeg4")
        for call in (lambda: writer.write([noise] * 2), writer.close):
            try:
                call()
            except (OSError, ValueError) as error:
                print(error)
    """
    assert run_python(code).stdout.startswith(f"[Errno {errno.EFBIG}] File too large: 'old.mp4'")
    assert os.listdir() == [old.name]


def test_a_full_device():
    with pytest.raises(OSError, match="No space left"):
        vt.write_video("/dev/full", scene(), 30)
    assert stat.S_ISCHR(os.stat("/dev/full").st_mode)


def test_a_video_may_replace_the_one_that_it_is_made_from():
    path = shutil.copy(BASE, "a.mp4")
    vt.write_video(path, (255 - frame for frame in vt.VideoDecoder(path)), 30)
    assert mean_error(vt.VideoDecoder(path)[:], 255 - vt.VideoDecoder(BASE)[:]) < 7


def test_links_permissions_and_a_change_of_folder():
    Path("real").mkdir()
    Path("real/a.mp4").touch(0o640)
    Path("real/a.mp4").write_bytes(b"old")
    Path("link.mp4").symlink_to("real/a.mp4")
    with vt.VideoWriter("link.mp4", 30) as writer:
        writer.write(scene())
        assert Path("link.mp4").read_bytes() == b"old"
        os.chdir("real")
    assert os.listdir() == ["a.mp4"] and Path("../link.mp4").is_symlink()
    assert stat.S_IMODE(os.stat("a.mp4").st_mode) == 0o640 and len(vt.VideoDecoder("a.mp4")) == len(scene())


@pytest.mark.parametrize(
    "name", ["a b:c%d.mp4", "pipe:1.mp4", "-é😀.Mp4", "x" * 251 + ".mp4", os.fsdecode(b"\xff.mp4")]
)
def test_names(name):
    vt.write_video(name, scene()[:2], 30)
    assert os.listdir() == [name] and len(vt.VideoDecoder(name)) == 2


def test_a_path_to_a_file_that_is_open():
    with tempfile.NamedTemporaryFile(suffix=".mp4") as named, tempfile.TemporaryFile() as unnamed:
        for file, path in (named, named.name), (unnamed, f"/dev/fd/{unnamed.fileno()}"):
            vt.write_video(path, scene(), 30)
            assert mean_error(vt.VideoDecoder(file.read())[:], scene()) < 4


def test_a_stream_that_was_cut_short_does_not_pass_for_finished():
    class Sink:
        def write(self, data):
            raise KeyboardInterrupt

    writer = vt.VideoWriter(Sink(), 30, format="gif")
    with pytest.raises(KeyboardInterrupt):
        writer.write(scene())
    with pytest.raises(ValueError, match="unfinished"):
        writer.close()


def test_destinations_that_are_refused():
    Path("folder.mp4").mkdir()
    with open("a.txt", "w") as text, open("a.txt", "rb") as reading:
        for dest, kind, message in [
            ("missing/a.mp4", FileNotFoundError, "'missing/a.mp4'"),
            ("folder.mp4", IsADirectoryError, "folder.mp4"),
            ("s3://bucket/a.mp4", ValueError, "is a URL"),
            (text, TypeError, "open as text"),
            (reading, ValueError, "not open for writing"),
            (3, TypeError, "not int"),
        ]:
            with pytest.raises(kind, match=message):
                vt.VideoWriter(dest, 30)


def test_a_seekable_file_object_gets_the_whole_video_or_nothing():
    file = io.BytesIO(b"before")
    file.seek(0, os.SEEK_END)
    with pytest.raises(ValueError, match="size"):
        vt.write_video(file, iter([scene(), scene(1, 20, 20)]), 30)
    assert file.getvalue() == b"before"
    vt.write_video(file, scene(), 30, codec="mpeg4")  # With AVX-512, x264 does not repeat its bytes.
    vt.write_video("a.mp4", scene(), 30, codec="mpeg4")
    assert file.getvalue() == b"before" + Path("a.mp4").read_bytes()
    with open("named.webm", "wb") as named:
        vt.write_video(named, scene(), 30)
    vt.write_video(exact := io.BytesIO(), scene(), 30, codec="ffv1")
    assert vt.VideoDecoder("named.webm").metadata.codec == "vp9"
    assert np.array_equal(vt.VideoDecoder(exact)[:], scene())


@pytest.mark.parametrize("container", ["mp4", "ts", "mkv", "webm"])
def test_a_stream_gets_the_video_as_it_is_made(container):
    class Sink:
        write = (received := bytearray()).extend

    frames = np.concatenate([scene()] * 6)
    with vt.VideoWriter(Sink(), 10, format=container, sample_rate=RATE) as writer:
        writer.write_audio(tone(12))
        writer.write(frames)
        early = len(Sink.received)
    assert early > len(Sink.received) / 3
    assert mean_error(vt.VideoDecoder(Sink.received)[:], frames) < 4 and vt.probe(Sink.received).has_audio


def test_from_a_writer_through_a_fifo_to_a_live_decoder():
    os.mkfifo("fifo.ts")
    with vt.LiveDecoder("fifo.ts") as live:
        (thread := threading.Thread(target=vt.write_video, args=("fifo.ts", scene(), 30))).start()
        assert mean_error(np.stack([frame.data for frame in live]), scene()) < 4
    thread.join()
    assert Path("fifo.ts").is_fifo()


@pytest.mark.forks
def test_a_forked_child_leaves_the_writer_alone():
    code = f"""
        {NOISE}
        with vt.VideoWriter("a.mp4", 30, threads=2) as writer:
            writer.write(noise)
            if not os.fork():
                try:
                    writer.write(noise)
                except ValueError as error:
                    sys.exit(print(error))
            os.wait()
            writer.write(noise)
    """
    result = run_python(code)
    assert "only by the process" in result.stdout and not result.stderr and len(vt.VideoDecoder("a.mp4")) == 16


PAGE = """<video muted autoplay src="{name}"></video><canvas width="1" height="1"></canvas><script>
const video = document.querySelector("video"), canvas = document.querySelector("canvas").getContext("2d");
video.onerror = () => console.log("played error " + video.error.message);
video.onended = () => {{
    canvas.drawImage(video, 48, 36, 1, 1, 0, 0, 1, 1);
    const frames = video.getVideoPlaybackQuality().totalVideoFrames, pixel = canvas.getImageData(0, 0, 1, 1).data;
    const soundBytes = video.webkitAudioDecodedByteCount;
    console.log(["played", video.videoWidth, video.duration, frames, soundBytes, ...pixel].join(" "));
}};
</script>"""


@pytest.mark.slow
@pytest.mark.plain_build
@pytest.mark.parametrize("name", ["a.mp4", "a.webm"])
def test_chromium_plays_it(name):
    subprocess.run([ROOT / "tools" / "install-system", "browser"], check=True)
    frames, colour = scene().copy(), (200, 30, 60)
    frames[-3:] = np.reshape(colour, (3, 1, 1))
    vt.write_video(name, frames, 10, audio=tone(2), sample_rate=RATE)
    Path("page.html").write_text(PAGE.format(name=name))
    flags = "--headless --no-sandbox --disable-gpu --allow-file-access-from-files --enable-logging=stderr"
    flags += " --user-data-dir=profile --remote-debugging-port=0 --disable-background-networking"
    command = [
        "chromium",
        *flags.split(),
        "--host-resolver-rules=MAP * ~NOTFOUND",
        Path("page.html").resolve().as_uri(),
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=PLAIN_ENVIRONMENT) as browser:
        try:
            report = next(found[1] for line in browser.stderr if (found := re.search(r'"played (.*?)"', line)))
        finally:
            browser.terminate()
    width, duration, count, sound_bytes, *pixel = map(float, report.split())
    assert (width, count) == (96, len(frames)) and duration == pytest.approx(2, abs=0.05) and sound_bytes > 0
    assert np.abs(np.subtract(pixel[:3], colour)).max() <= 4
