"""How each reader does a job. Every peer gets the routes that its documentation offers, and the fastest counts."""

import ctypes
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

import vidtensor as vt
from vidtensor.bench._job import MEAN, STD, Job, sample

if TYPE_CHECKING:
    import torch

# A route takes the number of one of the job's requests, opens the file, and returns the finished tensor.
Route: TypeAlias = Callable[[int], object]
Pixels: TypeAlias = NDArray[np.generic]

_HAS_TORCH = find_spec("torch") is not None


class Reader(NamedTuple):
    """A library under test. `load` imports it and returns its version, and `routes` names its ways to do a job."""

    name: str
    load: Callable[[], str]
    routes: Callable[[Job], dict[str, Route]]


def _import_peer(name: str) -> None:
    """Imports a peer and then torch, so that no timed call has to."""
    import_module(name)
    if _HAS_TORCH:
        import_module("torch")


def _bundled_avcodec() -> str:
    """Returns the version of the libavcodec that a peer's wheel has loaded."""
    maps = Path("/proc/self/maps")
    for line in maps.read_text().splitlines() if maps.exists() else ():
        if ".libs/libavcodec" in line:
            number = ctypes.CDLL(line.split(maxsplit=5)[5]).avcodec_version()
            return f"libavcodec {number >> 16}.{number >> 8 & 255}"
    return "unknown FFmpeg"


def _finish(frames: "Pixels | torch.Tensor", job: Job) -> object:
    """Makes the job's output from a peer's NHWC frames. NCHW uint8 stays a view, which spares the peer a copy."""
    dtype, is_nchw = job.workload.dtype, job.workload.layout == "NCHW"
    if not _HAS_TORCH:
        array = np.asarray(frames)
        if dtype != "uint8":
            array = ((array - 255 * np.array(MEAN, "f4")) / (255 * np.array(STD, "f4"))).astype(dtype, copy=False)
        return array.transpose(0, 3, 1, 2) if is_nchw else array
    import torch

    torch.set_num_threads(job.threads)
    tensor = torch.as_tensor(frames).permute(0, 3, 1, 2)
    if dtype != "uint8":
        levels = 255 if tensor.dtype == torch.uint8 else 1
        mean, std = (torch.tensor(values).view(3, 1, 1) * levels for values in (MEAN, STD))
        # Arithmetic with a value per channel is much faster on planes.
        tensor = tensor.to(torch.float32, memory_format=torch.contiguous_format if is_nchw else torch.preserve_format)
        tensor = tensor.sub_(mean).div_(std).to(getattr(torch, dtype))
    return tensor if is_nchw else tensor.permute(0, 2, 3, 1)


# ---- vidtensor ----


def _load_vidtensor() -> str:
    import_module("numpy.random")
    return f"{vt.__version__}, FFmpeg {vt.ffmpeg_version()}, {vt.simd_level()}"


def read_with_vidtensor(job: Job, request: int, out: Pixels | None = None) -> object:
    """Opens the job's file and reads one request, into `out` if it is given."""
    with vt.VideoDecoder(job.path, threads=job.threads) as decoder:
        if job.workload.sampling == "indices":
            return decoder.get_frames_at(job.requests[request], out=out, **job.options).data
        return sample(decoder, job.workload, request, out, **job.options).data


def _vidtensor(job: Job) -> dict[str, Route]:
    return {"allocating": partial(read_with_vidtensor, job)}


# ---- torchcodec ----


def _load_torchcodec() -> str:
    import_module("torchvision.transforms.v2")
    ffmpeg = import_module("torchcodec._core").get_ffmpeg_library_versions()["ffmpeg_version"]
    return f"{version('torchcodec')}, FFmpeg {ffmpeg}"


def _torchcodec(seek_mode: Literal["exact", "approximate"], job: Job) -> dict[str, Route]:
    import torch

    decoders, v2 = import_module("torchcodec.decoders"), import_module("torchvision.transforms.v2")
    size, interpolation = job.workload.size, v2.InterpolationMode(job.workload.interpolation)
    torch.set_num_threads(job.threads)

    def read(request: int, resize_to: tuple[int, int] | None = None, **options: object) -> object:
        decoder = decoders.VideoDecoder(job.path, seek_mode=seek_mode, num_ffmpeg_threads=job.threads, **options)
        frames = decoder.get_frames_at(job.requests[request]).data
        if resize_to:
            frames = v2.functional.resize(frames, list(resize_to), interpolation, antialias=True)
        return _finish(frames.permute(0, 2, 3, 1), job)

    routes: dict[str, Route] = {"torchvision resize" if size else "uint8": partial(read, resize_to=size)}
    if size and job.workload.interpolation == "bilinear":
        routes["decoder resize"] = partial(read, transforms=[v2.Resize(size)])
    if not size and job.workload.dtype != "uint8":
        routes["decoder float32"] = partial(read, output_dtype=torch.float32)
    return routes


# ---- decord ----


def _load_decord() -> str:
    _import_peer("decord")
    return f"{version('decord')}, {_bundled_avcodec()}"


def _decord(job: Job) -> dict[str, Route]:
    decord = import_module("decord")
    height, width = job.workload.size or (-1, -1)
    if _HAS_TORCH:
        decord.bridge.set_bridge("torch")

    def read(request: int) -> object:
        reader = decord.VideoReader(job.path, width=width, height=height, num_threads=job.threads)
        frames = reader.get_batch(job.requests[request])
        return _finish(frames if _HAS_TORCH else frames.asnumpy(), job)

    return {"get_batch": read}


# ---- PyAV and OpenCV, which give one frame at a time ----


def _gather(job: Job, request: int, frame_at: Callable[[int], Pixels]) -> object:
    """Reads each of a request's frames once, in ascending order."""
    frames = {index: frame_at(index) for index in sorted(set(job.requests[request]))}
    return _finish(np.stack([frames[index] for index in job.requests[request]]), job)


def _load_pyav() -> str:
    _import_peer("av")
    return f"{version('av')}, FFmpeg {import_module('av').ffmpeg_version_info}"


def _pyav(job: Job) -> dict[str, Route]:
    av = import_module("av")
    height, width = job.workload.size or (None, None)
    scaling = {"interpolation": job.workload.interpolation.upper(), "threads": job.threads}

    def read(request: int) -> object:
        with av.open(job.path) as container:
            stream = container.streams[job.stream_index]
            stream.thread_type, stream.thread_count = "AUTO", job.threads
            packets = sorted((p.pts, p.is_keyframe) for p in container.demux(stream) if p.size and not p.is_discard)
            reformatter = av.video.reformatter.VideoReformatter()
            frames, previous = container.decode(stream), -1

            def frame_at(index: int) -> Pixels:
                nonlocal frames, previous
                pts = packets[index][0]
                # Seeking pays only if it skips frames, that is, if a keyframe lies beyond the next frame.
                if previous < 0 or any(is_keyframe for _, is_keyframe in packets[previous + 2 : index + 1]):
                    container.seek(pts, stream=stream)
                    frames = container.decode(stream)
                frame, previous = next(frame for frame in frames if frame.pts >= pts), index
                return np.asarray(reformatter.reformat(frame, width, height, "rgb24", **scaling).to_ndarray())

            return _gather(job, request, frame_at)

    return {"seek and decode": read}


def _load_opencv() -> str:
    _import_peer("cv2")
    return f"{import_module('cv2').__version__}, {_bundled_avcodec()}"


def _opencv(job: Job) -> dict[str, Route]:
    import cv2

    cv2.setNumThreads(job.threads)

    def read(longest_skip: int, request: int) -> object:
        capture = cv2.VideoCapture(job.path, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, job.threads])
        position = 0

        def frame_at(index: int) -> Pixels:
            nonlocal position
            # The first frame is always reached by seeking, and a later one if it is too far ahead to grab up to.
            if index - position > (longest_skip if position else 0):
                capture.set(cv2.CAP_PROP_POS_FRAMES, index)
            else:
                for _ in range(index - position):
                    capture.grab()
            found, frame = capture.read()
            if not found:
                raise RuntimeError(f"it gives no frame {index}")
            position = index + 1
            if job.workload.size:
                frame = cv2.resize(frame, job.workload.size[::-1], interpolation=cv2.INTER_AREA)
            return cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)

        return _gather(job, request, frame_at)

    return {"grab": partial(read, 2**31), "seek": partial(read, 64)}


# ---- video_reader-rs ----


def _load_video_reader() -> str:
    # Its wheels bring a libwebp that cannot find this neighbour unless it is loaded already.
    if (spec := find_spec("video_reader")) and spec.origin:
        for library in Path(spec.origin).parents[1].glob("video_reader_rs.libs/libsharpyuv*"):
            ctypes.CDLL(str(library))
    _import_peer("video_reader")
    return f"{version('video_reader-rs')}, {_bundled_avcodec()}"


def _video_reader(job: Job) -> dict[str, Route]:
    video_reader = import_module("video_reader")
    height, width = job.workload.size or (None, None)

    def read(request: int) -> object:
        reader = video_reader.PyVideoReader(job.path, threads=job.threads, target_height=height, target_width=width)
        return _finish(reader.get_batch(job.requests[request]), job)

    return {"get_batch": read}


VIDTENSOR = Reader("vidtensor", _load_vidtensor, _vidtensor)
PEER_READERS = (
    Reader("torchcodec", _load_torchcodec, partial(_torchcodec, "exact")),
    Reader("torchcodec-approximate", _load_torchcodec, partial(_torchcodec, "approximate")),
    Reader("decord", _load_decord, _decord),
    Reader("pyav", _load_pyav, _pyav),
    Reader("opencv", _load_opencv, _opencv),
    Reader("video_reader-rs", _load_video_reader, _video_reader),
)
