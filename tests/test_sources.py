"""Paths, memory, file objects and URLs; and that a file's content opens nothing else."""

import http.server
import io
import mmap
import os
import pickle
import re
import socket
import struct
import threading
import zipfile
from pathlib import Path

import fsspec
import numpy as np
import pytest
from videos import BASE, encode, odd

import vidtensor as vt


class Trickle:
    """The least that a file object needs, giving few bytes at a time."""

    def __init__(self, data):
        self.file = io.BytesIO(data)
        self.seek = self.file.seek

    def read(self, size):
        return self.file.read(min(size, 1000))


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("name", ["moov_last.mp4", "plain.ts", "packed.avi"])
def test_every_kind_of_source(name, threads):
    path = odd(name)
    data, expected = path.read_bytes(), vt.VideoDecoder(path)[::-7]
    with zipfile.ZipFile("videos.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(path, name)
    fsspec.filesystem("memory").pipe(name, data)
    with path.open("rb") as file, path.open("rb", buffering=0) as raw, zipfile.ZipFile("videos.zip") as archive:
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        buffers = [data, bytearray(data), memoryview(data), np.frombuffer(data, np.uint8), mapped]
        files = [file, raw, io.BytesIO(data), Trickle(data), archive.open(name)]
        for source in [str(path), path.as_uri(), f"memory://{name}", *buffers, *files]:
            with vt.VideoDecoder(source, threads=threads) as decoder:
                assert (decoder[::-7] == expected).all(), source
        assert not file.closed
        mapped.close()  # fails if a closed decoder still holds it


def test_bad_sources():
    os.mkfifo("pipe")
    with pytest.raises(FileNotFoundError, match=r"missing\.mp4"):
        vt.VideoDecoder("missing.mp4")
    with pytest.raises(IsADirectoryError):
        vt.VideoDecoder(".")
    with pytest.raises(vt.OpenError, match="not a regular file"):
        vt.VideoDecoder("pipe")
    with pytest.raises(ValueError, match="null"):
        vt.VideoDecoder("a\0b")
    with pytest.raises(TypeError, match="unknown source type int"):
        vt.VideoDecoder(3)
    with BASE.open() as text, pytest.raises(TypeError, match="binary"):
        vt.VideoDecoder(text)
    with open(os.open("pipe", os.O_RDWR), "rb") as pipe, pytest.raises(vt.OpenError, match="cannot seek"):
        vt.VideoDecoder(pipe)


class Flaky(io.BytesIO):
    reads_left, failure = -1, None

    def read(self, size):
        self.reads_left -= 1
        if self.reads_left == -1:
            raise self.failure
        return super().read(size)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("failure", [ConnectionResetError("gone"), KeyboardInterrupt(), EOFError()], ids=repr)
@pytest.mark.parametrize("name", ["base.mp4", "nocount.mkv", "plain.ts", "nopts.avi"])
def test_a_file_objects_exception_comes_back_as_itself_from_any_read(name, failure, threads):
    expected = vt.VideoDecoder(odd(name))[::16]
    for reads in range(1000):
        file, decoder = Flaky(odd(name).read_bytes()), None
        file.reads_left, file.failure = reads, failure
        try:
            decoder = vt.VideoDecoder(file, threads=threads, on_error="nearest")
            frames = decoder[::16]
        except BaseException as error:
            assert error is failure
            assert decoder is None or (decoder[::16] == expected).all()
        else:
            assert file.reads_left >= 0, "the exception was swallowed"
            assert (frames == expected).all() and reads > 3
            return
    pytest.fail("it never stops reading")


def test_a_file_object_that_calls_its_own_decoder_gets_an_error_and_no_deadlock():
    class Recursive(io.BytesIO):
        decoder = None

        def read(self, size):
            return self.decoder[0] if self.decoder else super().read(size)

    file = Recursive(BASE.read_bytes())
    file.decoder = vt.VideoDecoder(file)
    with pytest.raises(ValueError, match="its own calls"):
        file.decoder[5]


class Handler(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        path = self.server.folder / self.path[1:].partition("?")[0]
        if not path.exists():
            return self.send_error(404)
        data = path.read_bytes()
        asked = self.server.honours_ranges and re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        body = data[int(asked[1]) : int(asked[2]) + 1] if asked else data
        self.send_response(206 if asked else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.server.sent.append(len(body))
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path):
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.folder, server.sent, server.honours_ranges = tmp_path, [], True
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("container", ["mp4", "mkv", "ts"])
def test_a_url_is_read_only_where_needed(server, container):
    path = encode(f"long.{container}", "-c copy", f"-stream_loop 199 -i {BASE}")
    local = vt.VideoDecoder(path)
    remote = vt.VideoDecoder(f"{server.url}/{path.name}", index=None if container == "mp4" else local.index)
    assert (remote[9000:9032:2] == local[9000:9032:2]).all()
    assert sum(server.sent) == remote.stats.bytes_read < 0.06 * path.stat().st_size
    assert len(server.sent) < 30
    assert (pickle.loads(pickle.dumps(remote))[77] == local[77]).all()


def test_s3(server, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setitem(fsspec.config.conf, "s3", {"anon": True, "endpoint_url": server.url})
    os.mkdir("bucket")
    path = encode("bucket/long.mp4", "-c copy", f"-stream_loop 199 -i {BASE}")
    assert (vt.VideoDecoder("s3://bucket/long.mp4")[9007] == vt.VideoDecoder(BASE)[7]).all()
    assert 0 < sum(server.sent) < 0.06 * path.stat().st_size


def test_a_server_that_ignores_ranges(server):
    server.honours_ranges = False
    Path("base.mp4").write_bytes(BASE.read_bytes())
    assert (vt.VideoDecoder(f"{server.url}/base.mp4")[40] == vt.VideoDecoder(BASE)[40]).all()
    assert len(server.sent) == 1


def test_url_errors(server):
    with pytest.raises(FileNotFoundError):
        vt.VideoDecoder(f"{server.url}/missing.mp4")
    Path("text.mp4").write_text("not found, sorry")
    with pytest.raises(vt.OpenError, match=r"/text\.mp4: ") as caught:
        vt.VideoDecoder(f"{server.url}/text.mp4?signature=secret")
    assert "secret" not in str(caught.value)


PLAYLISTS = {
    "list.m3u8": "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{target}\n#EXT-X-ENDLIST\n",
    "list.ffconcat": "ffconcat version 1.0\nfile '{target}'\n",
    "list.mpd": '<MPD xmlns="urn:mpeg:dash:schema:mpd:2011" '
    'profiles="urn:mpeg:dash:profile:isoff-on-demand:2011" type="static">'
    '<Period><AdaptationSet contentType="video"><Representation><BaseURL>{target}</BaseURL></Representation>'
    "</AdaptationSet></Period></MPD>",
}


@pytest.mark.parametrize("name", PLAYLISTS)
def test_playlists_open_neither_files_nor_sockets(name):
    Path("segment.ts").write_bytes(odd("plain.ts").read_bytes())
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        for target in ("segment.ts", f"http://127.0.0.1:{listener.getsockname()[1]}/segment.ts"):
            Path(name).write_text(PLAYLISTS[name].format(target=target))
            with pytest.raises(vt.OpenError):
                vt.VideoDecoder(name)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_a_movie_that_refers_to_another_file_is_not_followed():
    data = odd("moov_last.mp4").read_bytes()
    Path("other.mp4").write_bytes(data)
    name = b"other.mp4"
    alias = (
        bytes(10)
        + b"\0"
        + bytes(27)
        + bytes(12)
        + bytes([len(name)])
        + name.ljust(63, b"\0")
        + bytes(16)
        + struct.pack(">HH", 1, 1)
        + bytes(16)
    )
    alias += struct.pack(">HH", 2, 10) + name + b"\0" + struct.pack(">hH", -1, 0)
    entry = struct.pack(">I4sI", 12 + len(alias), b"alis", 0) + alias
    at, moov = data.rindex(b"url ") - 4, data.rindex(b"moov") - 4
    movie = bytearray(data[:at] + entry + data[at + 12 :])
    for box in (b"moov", b"trak", b"mdia", b"minf", b"dinf", b"dref"):
        size = movie.index(box, moov) - 4
        struct.pack_into(">I", movie, size, struct.unpack_from(">I", movie, size)[0] + len(entry) - 12)
    Path("reference.mov").write_bytes(movie)
    with pytest.raises(vt.OpenError):
        vt.VideoDecoder("reference.mov")
