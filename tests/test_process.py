"""Life in a training job: forks, threads, signals, memory, and other libraries with an FFmpeg of their own."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from videos import BASE, CLIPS, PLAIN_ENVIRONMENT, make_long_videos, odd, run_python

import vidtensor as vt


@pytest.mark.parametrize("threads", [1, pytest.param(3, marks=pytest.mark.forks)])
@pytest.mark.parametrize("name", ["base.mp4", "plain.ts", "av1_g2.mp4"])
@pytest.mark.parametrize("source", ["path", "bytes"])
def test_parent_and_children_read_at_once_after_a_fork(source, name, threads):
    code = """
        path, threads = sys.argv[1], int(sys.argv[3])
        expected = vt.VideoDecoder(path)[:]
        decoder = vt.VideoDecoder(path if sys.argv[2] == "path" else open(path, "rb").read(), threads=threads)
        idle = vt.VideoDecoder(path, threads=threads)
        for i in range(4):  # both stand in mid-stream, with their threads started
            decoder[i], idle[i]
        children = []
        while len(children) < 3 and (child := os.fork()):
            children.append(child)
        for i in [4, 5, *np.random.default_rng(os.getpid()).integers(60, size=60)]:
            assert (decoder[i] == expected[i]).all()
        del idle
        decoder.close()
        if len(children) == 3:
            assert all(os.waitpid(child, 0)[1] == 0 for child in children)
    """
    run_python(code, odd(name), source, threads)


@pytest.mark.forks
def test_a_fork_while_another_thread_is_decoding():
    code = """
        import threading
        decoder, stop = vt.VideoDecoder(sys.argv[1], threads=2), threading.Event()
        expected = decoder[:]
        def keep_busy():
            while not stop.is_set():
                decoder[:]
        thread = threading.Thread(target=keep_busy)
        thread.start()
        try:
            for i in range(30):
                if (child := os.fork()) == 0:
                    os._exit(int((decoder[i::20] != expected[i::20]).any()))
                assert os.waitpid(child, 0)[1] == 0
        finally:
            stop.set()
    """
    run_python(code, BASE)


@pytest.mark.parametrize("context", [pytest.param("fork", marks=pytest.mark.forks), "spawn"])
@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_a_decoder_is_a_dataset(context):
    decoder = vt.VideoDecoder(BASE, transforms=[vt.Resize(20)], dtype="float32", output="torch", threads=2)
    expected = decoder[:]
    loader = torch.utils.data.DataLoader(decoder, batch_size=7, num_workers=2, multiprocessing_context=context)
    assert torch.equal(torch.cat(list(loader)), expected)


def test_threads_may_share_a_decoder():
    decoder = vt.VideoDecoder(odd("opengop_h264.mp4"), threads=2)
    expected = decoder[:]

    def read(seed):
        indices = np.random.default_rng(seed).integers(60, size=3)
        return (decoder.get_frames_at(indices).data == expected[indices]).all()

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(read, range(300)))


@pytest.mark.parametrize("threads", [0, 2, 4, 7, 64])
@pytest.mark.parametrize(
    "name", ["one_gop.mp4", "base.mp4", "av1_g2.mp4", "opengop_hevc.mp4", "packed.avi", "intra_refresh.mp4"]
)
def test_pixels_never_depend_on_threads(name, threads):
    def read(threads):
        decoder = vt.VideoDecoder(odd(name), threads=threads, transforms=[vt.RandomResizedCrop(40)], seed=0)
        return vt.samplers.clips_at_random_indices(decoder, num_clips=20, num_frames_per_clip=20).data

    assert (read(threads) == read(1)).all()


@pytest.mark.parametrize("call", ["vt.VideoDecoder('long.avi')", "one[::7]", "two[::7]"])
def test_ctrl_c_ends_a_long_call(call):
    """The signal comes from a Python thread, which also shows that the call has let go of the GIL."""
    make_long_videos()
    code = f"""
        import signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job begins by ignoring it
        one, two = (vt.VideoDecoder("long.mp4", threads=n, transforms=[vt.Crop(0, 0, 2, 2)]) for n in (1, 2))
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        returned = []
        try:
            returned.extend(map(lambda _: {call}, [0]))
        except KeyboardInterrupt:
            assert not returned and one.stats.frames_decoded + two.stats.frames_decoded < 20_000
            assert (one[3] == two[3]).all()
        else:
            sys.exit("not interrupted")
    """
    run_python(code)


@pytest.mark.plain_build
@pytest.mark.costly
def test_memory_descriptors_and_threads_stay_flat_over_ten_thousand_opens():
    code = """
        import io
        def usage():
            resident = int(open("/proc/self/statm").read().split()[1]) * 4096
            return resident, len(os.listdir("/proc/self/fd")), len(os.listdir("/proc/self/task"))
        def open_many(count):
            for i in range(count):
                path = sys.argv[1 + i % (len(sys.argv) - 1)]
                source = io.BytesIO(open(path, "rb").read()) if i % 5 == 0 else path
                try:
                    decoder = vt.VideoDecoder(source, threads=1 + i % 2, transforms=[vt.RandomResizedCrop(9)])
                    decoder.get_frames_at([0, -1], output="dlpack").__dlpack__(max_version=(1, 0))
                except vt.VidtensorError:
                    pass
        open_many(700)
        before = usage()
        open_many(10_000)
        after = usage()
        assert after[0] - before[0] < 2**21 and after[1:] == before[1:], (before, after)
    """
    damaged = [CLIPS / "damaged" / name for name in ("no_moov.mp4", "audio_cover.m4a", "cut_tail.mp4")]
    run_python(code, odd("three_frames.mp4"), odd("av1_g2.mp4"), odd("hevc_g3.mp4"), odd("plain.ts"), *damaged)


def test_an_idle_decoder_does_no_work():
    code = """
        import glob, time
        decoder = vt.VideoDecoder(sys.argv[1], threads=4)
        decoder[0], decoder[1], decoder[2]
        def wakeups():
            others = [task for task in glob.glob("/proc/self/task/*") if not task.endswith(f"/{os.getpid()}")]
            assert others
            return [line for task in others for line in open(task + "/status") if "ctxt" in line], decoder.stats
        for _ in range(20):  # frames that were already on their way may finish
            before = wakeups()
            time.sleep(0.25)
            if wakeups() == before:
                sys.exit(0)
        sys.exit("its threads never rest")
    """
    run_python(code, odd("one_gop.mp4"), OPENBLAS_NUM_THREADS="1")


USES = {
    "torch": "torch.from_dlpack(np.arange(4)).sum().item()",
    "av": "next(av.open(path).decode(video=0)).to_ndarray(format='rgb24').sum(), av.logging.get_level()",
    "cv2": "cv2.VideoCapture(path).read()[1].sum()",
    "torchcodec": "torchcodec.decoders.VideoDecoder(path)[7].sum().item()",
}


@pytest.mark.plain_build
@pytest.mark.parametrize(
    "library", [name if name == "av" else pytest.param(name, marks=pytest.mark.costly) for name in USES]
)
def test_other_libraries_are_unchanged_in_either_order_of_import(library):
    theirs = f"import {library}; print('theirs', {USES[library]})"
    ours = "import vidtensor; print('ours', vidtensor.VideoDecoder(path)[7].sum())"

    def run(*steps):
        return run_python(
            f"import numpy as np; path = {str(BASE)!r}; {'; '.join(steps)}", preamble=""
        ).stdout.splitlines()

    expected = {*run(theirs), f"ours {vt.VideoDecoder(BASE)[7].sum()}"}
    assert set(run(theirs, ours, theirs)) == set(run(ours, theirs, ours)) == expected


def test_ffmpegs_log_is_neither_used_nor_taken_over():
    code = """
        import ctypes.util
        # Its symbols include those of the FFmpeg that it loaded. The wheel's is private, so the system's stands by.
        is_wheel = "VIDTENSOR_TEST_WHEEL" in os.environ
        util = ctypes.CDLL(ctypes.util.find_library("avutil") if is_wheel else vt._core.__file__)
        level = util.av_log_get_level()
        try:
            vt.VideoDecoder(sys.argv[1])
        except vt.OpenError:
            util.av_log(None, 16, b"someone else's message")
        assert util.av_log_get_level() == level == 32
    """
    assert run_python(code, CLIPS / "damaged" / "no_moov.mp4").stderr == "someone else's message"
    assert "moov atom not found" in run_python(code, CLIPS / "damaged" / "no_moov.mp4", VIDTENSOR_FFMPEG_LOG="1").stderr


def test_only_the_modules_entry_point_is_exported():
    command = ["nm", "-D", "--defined-only", "--format=just-symbols", vt._core.__file__]
    assert subprocess.check_output(command, text=True, env=PLAIN_ENVIRONMENT).split() == ["PyInit__core"]


def test_zero_threads_means_what_affinity_allows():
    run_python("os.sched_setaffinity(0, {min(os.sched_getaffinity(0))}); assert vt._core.cpu_count() == 1")
