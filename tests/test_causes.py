"""What people pass in place of a video gets an error that says what it is."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import shutil
import struct
import tarfile
import tempfile
import zipfile
import zlib
from pathlib import Path

import pytest
from PIL import Image
from videos import BASE, X264, damaged, encode, odd, unusual

import vidtensor as vt

PAGE = "\r\n  <!doctype HTML><HTML><head><TITLE>Sign in</TITLE></head></html>"
TEXTS = [
    (unusual("lfs_pointer.mp4").read_text(), "Git LFS pointer.*git lfs pull"),
    ("/annex/objects/SHA256E-s10950--13cb81a5.mp4\n", "git-annex pointer"),
    ("../.git/annex/objects/Qp/2k/MD5E-s9--1f.mp4/MD5E-s9--1f.mp4", "git-annex pointer"),
    ("outs:\n- md5: a304afb96060aad90176268345e10355\n  size: 10950\n  path: a.mp4\n", "DVC pointer"),
    (unusual("error_page.mp4").read_text(), "web page.*404 Not Found"),
    (PAGE, r"web page \(HTML\).*'Sign in'"),
    ('<?xml version="1.0"?>\n<Error><Code>AccessDenied</Code></Error>', "XML.*'<Error><Code>AccessDenied"),
    ('\n{"error": "quota exceeded"}', "JSON.*quota exceeded"),
    ("Entry not found", "text.*'Entry not found'"),
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "big-endian"])
@pytest.mark.parametrize(("text", "cause"), TEXTS, ids=[cause[:9] for _, cause in TEXTS])
def test_text(text, cause, encoding, capfd):
    data = codecs.BOM_UTF16_BE + text.encode("utf-16-be") if encoding == "big-endian" else text.encode(encoding)
    Path("a.mp4").write_bytes(data)
    for call in (vt.VideoDecoder, vt.probe):
        with pytest.raises(vt.OpenError, match=rf"a\.mp4.*{cause}"):
            call("a.mp4")
    assert capfd.readouterr() == ("", "")


def test_quoted_content_is_escaped_and_short():
    with pytest.raises(vt.OpenError, match=r"\\x1b\[2J\\xe2\\x80\\xae.*\.\.\.'$") as caught:
        vt.VideoDecoder(('{"error": "\x1b[2J\u202e' + "long " * 2000).encode())
    assert str(caught.value).isascii() and str(caught.value).isprintable()


def test_archives():
    with zipfile.ZipFile("a.zip", "w") as zipped, tarfile.open("a.tar", "w") as tarred:
        zipped.write(BASE, "a.mp4")
        tarred.add(BASE, "a.mp4")
    packed = {"ZIP": Path("a.zip").read_bytes(), "tar": Path("a.tar").read_bytes()}
    packed |= {name: it.compress(BASE.read_bytes()) for name, it in {"gzip": gzip, "bzip2": bz2, "xz": lzma}.items()}
    for name, data in packed.items():
        with pytest.raises(vt.OpenError, match=f"{name} archive"):
            vt.VideoDecoder(data)


@pytest.mark.parametrize("size", [1, 4096, 100_000])
def test_zeros(size):
    with pytest.raises(vt.OpenError, match="zero bytes"):
        vt.VideoDecoder(bytes(size))


def test_unfinished_recordings():
    base, fragments, webm = BASE.read_bytes(), odd("fragmented.mp4").read_bytes(), odd("recorder.webm").read_bytes()
    last, first_fragment = odd("moov_last.mp4").read_bytes(), fragments.index(b"moof") - 4
    cut = [last[:9000], last[: last.index(b"stsz")], base[: base.index(b"stsd")], fragments[:first_fragment], webm[:60]]
    for data in (damaged("no_moov.mp4").read_bytes(), *cut):
        with pytest.raises(vt.OpenError, match="unfinished recording"):
            vt.VideoDecoder(data)
    with pytest.raises(vt.OpenError, match="initialisation segment"):
        vt.VideoDecoder(fragments[first_fragment:])


def test_encrypted_video():
    keys = f"-encryption_scheme cenc-aes-ctr -encryption_key {'1' * 32} -encryption_kid {'2' * 32}"
    path = encode("a.mp4", f"{X264} {keys}")
    with pytest.raises(vt.OpenError, match=r"encrypted \(DRM\)"):
        vt.VideoDecoder(path)
    assert vt.probe(path).has_video


def test_an_unknown_codec_is_named_by_its_tag():
    mp4 = BASE.read_bytes()
    at = mp4.index(b"avc1", mp4.index(b"stsd"))
    mkv = encode("a.mkv", X264).read_bytes()
    for data, tag in [
        (mp4[:at] + b"zq\x1b9" + mp4[at + 4 :], r"zq\\x1b9"),
        (mkv.replace(b"V_MPEG4/ISO/AVC", b"V_FUTURE/CODEC9"), "V_FUTURE/CODEC9"),
        (unusual("flv_hevc.flv").read_bytes().replace(b"hvc1", b"zzz9"), "zzz9"),
    ]:
        with pytest.raises(vt.OpenError, match=f"no decoder.*'{tag}'"):
            vt.VideoDecoder(data)


def test_hevc_in_flv_is_read_or_named():
    try:
        assert len(vt.VideoDecoder(unusual("flv_hevc.flv"))) == 60
    except vt.OpenError as error:
        assert "no decoder" in str(error) and "hvc1" in str(error)


def test_file_objects_that_cannot_seek():
    class Reader:
        def read(self, size):
            return b""

    class Refuser(Reader):
        def seek(self, offset, whence):
            raise io.UnsupportedOperation("seek")

    read_end, write_end = os.pipe()
    os.close(write_end)
    with open(read_end, "rb") as pipe:
        for file, error in [(pipe, vt.OpenError), (Refuser(), vt.OpenError), (Reader(), TypeError)]:
            with pytest.raises(error, match="cannot seek; read it into bytes"):
                vt.VideoDecoder(file)


def test_file_objects_in_text_mode():
    with (
        open(BASE) as plain,
        tempfile.NamedTemporaryFile("w+") as named,
        tempfile.SpooledTemporaryFile(mode="w+") as spooled,
    ):
        shutil.copy(BASE, named.name)
        for file in (plain, named, spooled, io.StringIO("a")):
            with pytest.raises(TypeError, match=r"open as text.*'rb'"):
                vt.VideoDecoder(file)


def animated_png_with_a_long_header():
    first, second = (Image.new("RGB", (16, 16), colour) for colour in ("red", "blue"))
    first.save("a.png", save_all=True, append_images=[second])
    data, note = Path("a.png").read_bytes(), b"noTe" + bytes(2**21)
    at = data.index(b"acTL") - 4
    return data[:at] + struct.pack(">I", len(note) - 4) + note + struct.pack(">I", zlib.crc32(note)) + data[at:]


@pytest.mark.parametrize(
    ("make", "count", "name"),
    [
        (unusual("pages.tif").read_bytes, 12, "TIFF with several pages"),
        (unusual("animated.webp").read_bytes, 6, "animated WebP"),
        (unusual("animated.jxl").read_bytes, 3, "animated JPEG XL|jpegxl_anim"),
        (animated_png_with_a_long_header, 2, "animated PNG"),
    ],
    ids=["tiff", "webp", "jxl", "png"],
)
def test_several_pictures_never_pass_for_one(make, count, name):
    try:
        assert len(vt.VideoDecoder(make())) == count
    except vt.OpenError as error:
        assert re.search(name, str(error))


@pytest.mark.parametrize("name", ["a.webp", "a.png", "a.tif"])
def test_a_single_picture_is_one_frame(name):
    Image.new("RGBA", (16, 16), (9, 9, 9, 9)).save(name)
    assert len(vt.VideoDecoder(name)) == 1


def test_a_thumbnail_is_no_page():
    thumbnail = Image.new("RGB", (4, 4))
    thumbnail.encoderinfo = {"tiffinfo": {254: 1}}
    Image.new("RGB", (16, 16)).save("a.tif", save_all=True, append_images=[thumbnail])
    assert vt.VideoDecoder("a.tif")[:].shape == (1, 3, 16, 16)
