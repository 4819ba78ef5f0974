"""The two readers that only the project's own benchmark has: the floor, and vidtensor writing into `out=`."""

import ctypes
import os
import timeit
from functools import partial
from pathlib import Path

import numpy as np

from vidtensor.bench._job import Job
from vidtensor.bench._readers import VIDTENSOR, Reader, Route, read_with_vidtensor


def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(str(Path(__file__).parents[1] / "build" / "floor.so"))
    library.floor_open.restype = ctypes.c_void_p
    library.av_version_info.restype = ctypes.c_char_p
    return library


def _load_floor() -> str:
    return f"FFmpeg {_library().av_version_info().decode()}"


def _floor(job: Job) -> dict[str, Route]:
    """The floor decodes only the packets that a request needs, and writes as many bytes as its result has."""
    library, floors = _library(), []
    for request in job.requests:
        floors.append(ctypes.c_void_p(library.floor_open(os.fsencode(job.path), job.stream_index)))
        library.floor_choose(floors[-1], (ctypes.c_int * len(request))(*request), len(request))
    warm = np.ones(job.result_bytes, np.uint8)
    writes = [partial(library.floor_write, warm.ctypes, ctypes.c_size_t(warm.size), streaming) for streaming in (0, 1)]
    write = min(writes, key=lambda write: min(timeit.repeat(write, number=1)))

    def run(flush: bool, request: int) -> None:
        if library.floor_decode(floors[request], flush) != len(set(job.requests[request])):
            raise RuntimeError("not every wanted frame came out")
        write()

    return {"flushing between runs": partial(run, True), "never flushing": partial(run, False)}


def _into_out(job: Job) -> dict[str, Route]:
    out = read_with_vidtensor(job, 0)
    # The copy is NumPy's own memory, as a user's would be. A bfloat16 result is not a NumPy array, and stays as it is.
    return {"out=": partial(read_with_vidtensor, job, out=out.copy() if isinstance(out, np.ndarray) else out)}


FLOOR = Reader("floor", _load_floor, _floor)
INTO_OUT = Reader("vidtensor-out", VIDTENSOR.load, _into_out)
