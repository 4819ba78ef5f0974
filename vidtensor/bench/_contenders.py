"""How each reader does a job. Every peer gets the routes that its documentation offers, and the fastest counts."""

import ctypes
import functools
import importlib
import importlib.metadata
import importlib.util
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

import vidtensor as vt
from vidtensor.bench._job import MEAN, STD, Job

# Takes the number of one of the job's requests, opens the file, and gives the finished tensor.
Route: TypeAlias = Callable[[int], Any]


class Contender(NamedTuple):
    name: str
    load: Callable[[], str]  # imports it, and gives its version
    routes: Callable[[Job], dict[str, Route]]


def _version(distribution: str, ffmpeg: str) -> str:
    return f"{importlib.metadata.version(distribution)}, {ffmpeg}"


def _loaded_avcodec() -> str:
    """For peers that do not say which FFmpeg they bring: that of the library in their wheel."""
    for line in Path("/proc/self/maps").read_text().splitlines():
        if ".libs/libavcodec" in line:
            version = ctypes.CDLL(line.split(maxsplit=5)[5]).avcodec_version()
            return f"libavcodec {version >> 16}.{version >> 8 & 255}"
    return "unknown FFmpeg"


@functools.cache
def _torch() -> Any:
    return importlib.import_module("torch") if importlib.util.find_spec("torch") else None


def _finish(frames: Any, job: Job) -> Any:
    """From NHWC uint8 to the job's output. NCHW stays a view of NHWC memory, which spares the peers a copy."""
    torch, dtype, nchw = _torch(), job.workload.dtype, job.workload.layout == "NCHW"
    if torch is None:
        if dtype != "uint8":
            frames = ((frames - np.float32(255) * np.array(MEAN, "f4")) / (255 * np.array(STD, "f4"))).astype(
                dtype, copy=False
            )
        return frames.transpose(0, 3, 1, 2) if nchw else frames
    torch.set_num_threads(job.threads)
    tensor = torch.as_tensor(frames).permute(0, 3, 1, 2)
    if dtype != "uint8":
        levels = 255 if tensor.dtype == torch.uint8 else 1
        mean, std = (torch.tensor(values).view(3, 1, 1) * levels for values in (MEAN, STD))
        # Arithmetic with a value per channel is much faster on planes.
        tensor = tensor.to(torch.float32, memory_format=torch.contiguous_format if nchw else torch.preserve_format)
        tensor = tensor.sub_(mean).div_(std).to(getattr(torch, dtype))
    return tensor if nchw else tensor.permute(0, 2, 3, 1)


# ---- vidtensor ----


def load_vidtensor() -> str:
    importlib.import_module("numpy.random")
    return f"{vt.__version__}, FFmpeg {vt.ffmpeg_version()}, {vt.simd_level()}"


def read_with_vidtensor(job: Job, request: int, **options: Any) -> Any:
    with vt.VideoDecoder(job.path, threads=job.threads) as decoder:
        if job.workload.sampling == "indices":
            return decoder.get_frames_at(job.requests[request], **job.workload._options, **options).data
        return job.workload._read(decoder, request, **job.workload._options, **options).data


def _vidtensor(job: Job) -> dict[str, Route]:
    return {"allocating": partial(read_with_vidtensor, job)}


# ---- torchcodec ----


def _load_torchcodec() -> str:
    importlib.import_module("torchvision.transforms.v2")
    _torch()
    core = importlib.import_module("torchcodec._core")
    return _version("torchcodec", f"FFmpeg {core.get_ffmpeg_library_versions()['ffmpeg_version']}")


def _torchcodec(seek_mode: str, job: Job) -> dict[str, Route]:
    torchcodec, v2 = importlib.import_module("torchcodec"), importlib.import_module("torchvision.transforms.v2")
    size, interpolation = job.workload.size, v2.InterpolationMode(job.workload.interpolation)
    _torch().set_num_threads(job.threads)

    def read(request: int, resize: bool = False, **options: Any) -> Any:
        decoder = torchcodec.decoders.VideoDecoder(
            job.path, seek_mode=seek_mode, num_ffmpeg_threads=job.threads, **options
        )
        frames = decoder.get_frames_at(job.requests[request]).data
        if resize:
            frames = v2.functional.resize(frames, list(size or ()), interpolation, antialias=True)
        return _finish(frames.permute(0, 2, 3, 1), job)

    routes: dict[str, Route] = {"torchvision resize" if size else "uint8": partial(read, resize=bool(size))}
    if size and job.workload.interpolation == "bilinear":
        routes["decoder resize"] = partial(read, transforms=[v2.Resize(size)])
    if not size and job.workload.dtype != "uint8":
        routes["decoder float32"] = partial(read, output_dtype=_torch().float32)
    return routes


# ---- decord ----


def _load_decord() -> str:
    importlib.import_module("decord")
    version = _version("decord", _loaded_avcodec())
    _torch()
    return version


def _decord(job: Job) -> dict[str, Route]:
    decord = importlib.import_module("decord")
    height, width = job.workload.size or (-1, -1)
    if _torch():
        decord.bridge.set_bridge("torch")

    def read(request: int) -> Any:
        reader = decord.VideoReader(job.path, width=width, height=height, num_threads=job.threads)
        frames = reader.get_batch(job.requests[request])
        return _finish(frames if _torch() else frames.asnumpy(), job)

    return {"get_batch": read}


# ---- PyAV and OpenCV, which give one frame at a time ----


def _gather(job: Job, request: int, frame_at: Callable[[int], Any]) -> Any:
    frames = {index: frame_at(index) for index in sorted(set(job.requests[request]))}
    return _finish(np.stack([frames[index] for index in job.requests[request]]), job)


def _load_pyav() -> str:
    _torch()
    return _version("av", f"FFmpeg {importlib.import_module('av').ffmpeg_version_info}")


def _pyav(job: Job) -> dict[str, Route]:
    av = importlib.import_module("av")
    height, width = job.workload.size or (None, None)

    def read(request: int) -> Any:
        with av.open(job.path) as container:
            stream = container.streams[job.stream_index]
            stream.thread_type, stream.thread_count = "AUTO", job.threads
            packets = sorted((p.pts, p.is_keyframe) for p in container.demux(stream) if p.size and not p.is_discard)
            reformatter = av.video.reformatter.VideoReformatter()
            frames, passed = iter(()), -1

            def frame_at(index: int) -> Any:
                nonlocal frames, passed
                if passed < 0 or any(key for _, key in packets[passed + 2 : index + 1]):
                    container.seek(packets[index][0], stream=stream)
                    frames = container.decode(stream)
                frame: Any = next(frame for frame in frames if frame.pts >= packets[index][0])  # type: ignore[var-annotated]
                passed, interpolation = index, job.workload.interpolation.upper()
                return reformatter.reformat(
                    frame, width, height, "rgb24", interpolation=interpolation, threads=job.threads
                ).to_ndarray()

            return _gather(job, request, frame_at)

    return {"seek and decode": read}


def _load_opencv() -> str:
    version = f"{importlib.import_module('cv2').__version__}, {_loaded_avcodec()}"
    _torch()
    return version


def _opencv(job: Job) -> dict[str, Route]:
    cv2 = importlib.import_module("cv2")
    cv2.setNumThreads(job.threads)

    def read(longest_skip: int, request: int) -> Any:
        capture = cv2.VideoCapture(job.path, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, job.threads])
        position = 0

        def frame_at(index: int) -> Any:
            nonlocal position
            if index - position > (longest_skip if position else 0):
                capture.set(cv2.CAP_PROP_POS_FRAMES, position := index)
            for _ in range(index - position):
                capture.grab()
            (found, frame), position = capture.read(), index + 1
            if not found:
                raise RuntimeError(f"it gives no frame {index}")
            if job.workload.size:
                frame = cv2.resize(frame, job.workload.size[::-1], interpolation=cv2.INTER_AREA)
            return cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)

        return _gather(job, request, frame_at)

    return {"grab": partial(read, 2**31), "seek": partial(read, 64)}


# ---- video_reader-rs ----


def _load_video_reader() -> str:
    # Its wheels bring a libwebp that cannot find this neighbour unless it is loaded already.
    spec = importlib.util.find_spec("video_reader")
    for library in (
        Path(spec.origin).parents[1].glob("video_reader_rs.libs/libsharpyuv*") if spec and spec.origin else ()
    ):
        ctypes.CDLL(str(library))
    importlib.import_module("video_reader")
    version = _version("video_reader-rs", _loaded_avcodec())
    _torch()
    return version


def _video_reader(job: Job) -> dict[str, Route]:
    video_reader = importlib.import_module("video_reader")
    height, width = job.workload.size or (None, None)

    def read(request: int) -> Any:
        reader = video_reader.PyVideoReader(job.path, threads=job.threads, target_height=height, target_width=width)
        return _finish(reader.get_batch(job.requests[request]), job)

    return {"get_batch": read}


VIDTENSOR = Contender("vidtensor", load_vidtensor, _vidtensor)
PEERS = (
    Contender("torchcodec", _load_torchcodec, partial(_torchcodec, "exact")),
    Contender("torchcodec-approximate", _load_torchcodec, partial(_torchcodec, "approximate")),
    Contender("decord", _load_decord, _decord),
    Contender("pyav", _load_pyav, _pyav),
    Contender("opencv", _load_opencv, _opencv),
    Contender("video_reader-rs", _load_video_reader, _video_reader),
)
