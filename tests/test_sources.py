"""Paths, memory, file objects and local URLs; and that a file's content opens nothing else."""

import base64
import io
import mmap
import os
import shutil
import socket
import struct
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

import fsspec
import numpy as np
import oracle
import pytest
from videos import BASE, encode, odd

import vidtensor as vt
from vidtensor.data import ReadPlan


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


def test_metadata_says_so_if_its_file_object_was_closed_too_soon():
    with odd("bt709_tv.mp4").open("rb") as file:
        unread, read = vt.VideoDecoder(file), vt.VideoDecoder(file)
        read[0]
    assert (unread.metadata.width, read.metadata.color_space) == (160, "bt709")
    unread.close()
    with pytest.raises(ValueError, match="source was gone"):
        _ = unread.metadata.color_space


def test_file_and_data_urls():
    data, expected = BASE.read_bytes(), oracle.clip_model(BASE, [7])
    for name in ("a b é.mp4", "100%25.mp4"):
        Path(name).write_bytes(data)
    encoded, folder = base64.b64encode(data).decode(), Path.cwd()
    sources = [
        *((folder / name).as_uri() for name in ("a b é.mp4", "100%25.mp4")),
        *(
            f"{start}{folder}/{name}"
            for start in ("file://", "file:", "file://localhost")
            for name in ("a b é.mp4", "100%25.mp4")
        ),
        f"data:video/mp4;base64,{encoded}",
        f"data:;base64,{base64.encodebytes(data).decode().rstrip().rstrip('=')}",
        f"data:video/mp4;codecs=avc1;base64,{base64.urlsafe_b64encode(data).decode()}",
        f"data:video/mp4,{quote(data)}",
    ]
    for source in sources:
        assert oracle.levels_apart(vt.VideoDecoder(source)[7:8], expected) <= 0.6
        assert oracle.levels_apart(next(ReadPlan([source], [0], [7]).iterate()).data, expected) <= 0.6
    with pytest.raises(vt.OpenError, match="base64 is damaged"):
        vt.VideoDecoder("data:video/mp4;base64,AAAAA")


@pytest.mark.parametrize("name", ["base.mp4", "nocount.mkv", "plain.ts"])
def test_a_file_object_that_ends_before_its_size(name):
    class Short(io.BytesIO):
        def read(self, size):
            return super().read(max(min(size, 30_000 - self.tell()), 0))

    with pytest.raises(OSError, match="ends after"):
        vt.VideoDecoder(Short(odd(name).read_bytes()))


@pytest.mark.parametrize("given", ["path", "file", "wrapped"])
@pytest.mark.parametrize("change", ["other", "longer", "same size", "emptied"])
def test_a_file_that_is_overwritten_while_it_is_open(change, given):
    """Any bytes of the right length are a frame of raw video."""
    path = encode("video.mov", "-c:v rawvideo -pix_fmt uyvy422")
    data = path.read_bytes()
    os.utime(path, (0, 0))
    other = encode("other.mov", "-c:v rawvideo -pix_fmt uyvy422 -vf negate").read_bytes()
    with fsspec.open(path) if given == "wrapped" else path.open("rb") as file:
        decoder = vt.VideoDecoder(path if given == "path" else file)
        decoder[0]
        edited = data[:20_000] + other[20_000:60_000] + data[60_000:]
        path.write_bytes({"other": other, "longer": other + b"more", "same size": edited, "emptied": b""}[change])
        with pytest.raises((vt.DecodeError, OSError), match="has changed"):
            decoder[3]


@pytest.mark.parametrize("as_file", [False, True])
def test_a_file_may_grow_move_or_be_deleted_while_it_is_open(as_file):
    path, expected = Path(shutil.copy(BASE, "video.mp4")), vt.VideoDecoder(BASE)
    os.utime(path, (0, 0))
    with path.open("rb") as file, path.open("ab", buffering=0) as recording:
        decoder = vt.VideoDecoder(file if as_file else path)
        for index, change in enumerate(
            [lambda: recording.write(b"more"), lambda: path.rename("moved"), Path("moved").unlink]
        ):
            change()
            assert (decoder[20 * index] == expected[20 * index]).all()


def test_a_file_object_may_be_shared_by_decoders_threads_and_forks():
    expected = vt.VideoDecoder(BASE)[::-1]
    with BASE.open("rb") as file:
        for shared in (file, Trickle(BASE.read_bytes())):
            decoders = [vt.VideoDecoder(shared) for _ in range(3)]
            with ThreadPoolExecutor(3) as pool:
                assert all(pool.map(lambda decoder: (decoder[::-1] == expected).all(), decoders))
        decoder = vt.VideoDecoder(file)
        file.seek(5)
        assert (decoder[0] == expected[-1]).all() and os.lseek(file.fileno(), 0, os.SEEK_CUR) == 5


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
