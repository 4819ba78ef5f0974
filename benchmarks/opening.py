"""What opening costs a clip: in a dataset of long videos, and from a server that is 50 ms away."""

import http.server
import os
import re
import tempfile
import threading
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from clips import LONG_CONTAINERS, Clips
from scaling import TRAIN
from timing import Finding, interleave

import vidtensor as vt
from vidtensor.data import IndexStore
from vidtensor.samplers import clips_at_regular_indices
from vidtensor.torch import ClipDataset

DELAY_SECONDS = 0.05
ITEMS = 20
SPACINGS = {"by index": {"num_indices_between_frames": 4}, "by time": {"seconds_between_frames": 0.13}}


def _long_videos(clips: Clips, rounds: int) -> Iterator[Finding]:
    """A video is listed beside a link to it, and only one stays open, so every item opens it again."""

    def read(dataset: ClipDataset) -> None:
        for item in range(ITEMS):
            dataset[item % 2]

    for container in LONG_CONTAINERS:
        paths = [clips[f"small_{minutes}min.{container}"] for minutes in (100, 1)]
        with tempfile.TemporaryDirectory() as folder:
            links = [Path(folder, path.name) for path in paths]
            for path, link in zip(paths, links, strict=True):
                link.symlink_to(path.absolute())
            store = IndexStore.build(paths, Path(folder, "indexes.db"), progress=False)
            for how, indexes in {"after a first visit": None, "with a store": store}.items():
                for name, spacing in SPACINGS.items():
                    arguments = {"num_frames_per_clip": 16, "max_open": 1, "indexes": indexes, **spacing}
                    calls = [partial(read, ClipDataset(pair, **arguments)) for pair in zip(paths, links, strict=True)]
                    times = (total / ITEMS for total in interleave(calls, rounds))
                    yield Finding(f"a clip {name}, {how}: 100 minutes / 1 of {container}", *times, "ms", "at most 2")


class DistantHandler(http.server.BaseHTTPRequestHandler):
    """Serves byte ranges of the files in `server.files`, each after a delay."""

    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self) -> None:
        time.sleep(DELAY_SECONDS)
        first, last = map(int, re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"]).groups())
        with self.server.files[self.path[1:]].open("rb") as file:
            body, size = os.pread(file.fileno(), last + 1 - first, first), os.fstat(file.fileno()).st_size
        self.server.sent.append(len(body))
        self.send_response(206)
        self.send_header("Content-Range", f"bytes {first}-{first + len(body) - 1}/{size}")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments: object) -> None:
        pass


class DistantServer(http.server.ThreadingHTTPServer):
    request_queue_size = 128


def _remote(clips: Clips, rounds: int) -> Iterator[Finding]:
    def read(source: str | Path, index: vt.VideoIndex | None, count: int) -> None:
        decoder = vt.VideoDecoder(source, index=index, **TRAIN)
        start = len(decoder) // 3
        clip = {"num_frames_per_clip": 16, "num_indices_between_frames": 4}
        clips_at_regular_indices(decoder, num_clips=count, sampling_range_start=start, **clip)

    # Each has whether the index is saved, the number of clips, and the most requests.
    cases = [("cups_256.mp4", False, 1, 3), ("cups_720p.mp4", False, 1, 3), ("20min.mp4", False, 8, 19)]
    for name in ("20min.mp4", "20min_vp9.mp4", "20min_fragmented.mp4"):
        cases += [(name, False, 1, 12), (name, True, 1, 5)]
    with DistantServer(("127.0.0.1", 0), DistantHandler) as server:
        server.files, server.sent = {name: clips[name] for name, *_ in cases}, []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for name, is_saved, count, most in cases:
            path, url = clips[name], f"http://127.0.0.1:{server.server_port}/{name}"
            index = vt.VideoDecoder(path).index if is_saved else None
            what = f"{count} clip(s) of {name}{', index saved' * is_saved}"
            server.sent.clear()
            read(url, index, count)
            yield Finding(f"{what}: requests / limit", len(server.sent), most, "", "at most 1")
            yield Finding(f"{what}: fetched / file", sum(server.sent) / 1e6, path.stat().st_size / 1e6, "MB", "-")
            times = interleave([partial(read, source, index, count) for source in (url, path)], rounds)
            yield Finding(f"{what}: remote / local", *times, "ms", "-")
        server.shutdown()


def measure(clips: Clips, rounds: int) -> list[Finding]:
    return [finding for part in (_long_videos, _remote) for finding in part(clips, rounds)]
