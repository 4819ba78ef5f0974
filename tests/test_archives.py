"""Videos within larger files: `FileRange`, and the members of tar archives."""

import gzip
import io
import os
import pickle
import shutil
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import oracle
import pytest
from videos import BASE, encode, odd

import vidtensor as vt
from vidtensor.data import FrameCache, IndexStore, ReadPlan, archive_members
from vidtensor.torch import ClipDataset, ClipLoader

VIDEOS = {"a.mp4": BASE, f"{'é' * 70}/b.TS": odd("midgop.ts"), "c.d.avi": odd("packed.avi")}


def shard(name="shard.tar", videos=VIDEOS, **options):
    with tarfile.open(name, "w", **options) as archive:
        for member, path in videos.items():
            for own, data in {member: path.read_bytes(), f"{member}.json": b"{}", "._x.mp4": b"macOS"}.items():
                info = tarfile.TarInfo(own)
                info.size = len(data)
                archive.addfile(info, io.BytesIO(data))
    return Path(name)


def assert_shows(source, path):
    decoder, frames = vt.VideoDecoder(source), [20, 0, 7]
    assert len(decoder) == len(list(oracle.sequential_decode(path)))
    assert oracle.levels_apart(decoder.get_frames_at(frames).data, oracle.clip_model(path, frames)) <= 3


@pytest.mark.parametrize("kind", ["path", "bytes", "words", "file", "url", "range", "range of a url"])
def test_a_range_of_each_kind_of_source(kind, server):
    video = BASE.read_bytes()
    Path("all.bin").write_bytes(data := (odd("vfr.mp4").read_bytes()[:1001] + video).ljust(80_000, b"x"))
    with open("all.bin", "rb") as file:
        sources = {"path": "all.bin", "bytes": data, "words": np.frombuffer(data, np.uint16), "file": file}
        sources["url"] = f"{server.url}/all.bin"
        sources["range"] = vt.FileRange("all.bin", 1, len(data) - 1)
        sources["range of a url"] = vt.FileRange(sources["url"], 1, len(data) - 1)
        offset = 1001 - kind.startswith("range")
        assert_shows(part := vt.FileRange(sources[kind], offset, len(video), "clip.mp4"), BASE)
        assert vt.probe(part) == vt.probe(BASE)
        if kind != "file":
            assert np.array_equal(pickle.loads(pickle.dumps(vt.VideoDecoder(part)))[9], vt.VideoDecoder(BASE)[9])
        for size, problem in [(len(data), "ends beyond the file's"), (0, "it is empty"), (300, "")]:
            with pytest.raises(vt.OpenError, match=f"cannot open clip.mp4 in .*{problem}"):
                vt.VideoDecoder(vt.FileRange(sources[kind], offset, size, "clip.mp4"))


def test_bad_ranges():
    for arguments, error in [((-1, 5), ValueError), ((0, 1.5), TypeError), ((0, 5, 5), TypeError)]:
        with pytest.raises(error):
            vt.FileRange(BASE, *arguments)
    with pytest.raises(vt.OpenError, match="ends beyond"):
        vt.VideoDecoder(vt.FileRange(BASE, 10**30, 10**30))
    with pytest.raises(TypeError, match="workers can share"):
        ClipDataset([vt.FileRange(io.BytesIO(), 0, 1)], num_frames_per_clip=1)
    assert "secret" not in repr(vt.FileRange("https://host/a.tar?secret", 0, 1))


@pytest.mark.parametrize("honours_ranges", [True, False])
def test_only_the_range_is_downloaded(server, honours_ranges):
    server.honours_ranges = honours_ranges
    Path("all.bin").write_bytes(bytes(3 << 20) + BASE.read_bytes() + bytes(3 << 20))
    assert_shows(vt.FileRange(f"{server.url}/all.bin", 3 << 20, BASE.stat().st_size), BASE)
    assert len(server.sent) <= 2 and (sum(server.sent) < 100_000 or not honours_ranges)


@pytest.mark.parametrize("format", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT, tarfile.USTAR_FORMAT])
def test_members(format, server, monkeypatch):
    for archive in (shard(format=format), f"{server.url}/shard.tar"):
        members = archive_members(archive)
        assert [member.name for member in members] == list(VIDEOS)
        with monkeypatch.context() as elsewhere:
            elsewhere.chdir("/")
            for member, path in zip(members, VIDEOS.values(), strict=True):
                assert_shows(member, path)


def test_listing_a_remote_archive_skips_its_videos(server):
    large = encode("large.mkv", "-c:v rawvideo -pix_fmt yuv420p")
    size = shard(videos={f"{number}.mkv": large for number in range(8)}).stat().st_size
    assert len(archive_members(f"{server.url}/shard.tar")) == 8
    assert sum(server.sent) < size / 10 and len(server.sent) <= 12


def test_archives_that_were_joined_or_hold_links():
    Path("joined.tar").write_bytes(shard().read_bytes() * 2)
    assert [member.name for member in archive_members("joined.tar")] == 2 * list(VIDEOS)
    os.link(shutil.copy(BASE, "a.mp4"), "hard.mp4")
    os.symlink("a.mp4", "soft.mp4")
    for name in ("hard", "soft"):
        subprocess.run(["tar", "cf", f"{name}.tar", "a.mp4", f"{name}.mp4"], check=True)
    assert_shows(archive_members("hard.tar")[1], BASE)
    with pytest.raises(vt.OpenError, match=r"soft\.mp4 is a link"):
        archive_members("soft.tar")
    assert archive_members(shard(videos={})) == []


def test_no_video_is_silently_left_out():
    data, second = shard().read_bytes(), archive_members("shard.tar")[1]
    header = second.offset - tarfile.BLOCKSIZE
    broken = [data[:size] for size in (0, 100, header, header + 100, second.offset + 100)]
    for content in [*broken, data[:header] + b"?" * 512 + data[second.offset :], BASE.read_bytes()]:
        Path("bad.tar").write_bytes(content)
        with pytest.raises(vt.OpenError, match="damaged or cut short"):
            archive_members("bad.tar")
    Path("bad.tar").write_bytes(gzip.compress(data))
    with pytest.raises(vt.OpenError, match="gzip"):
        archive_members("bad.tar")


@pytest.mark.parametrize("through", ["nothing", "cache", "lazy", "indexes"])
def test_members_in_datasets_plans_and_stores(through, recwarn):
    videos = {"same/name.mp4": BASE, "other/name.mp4": odd("rot90.mp4")}
    members, paths = archive_members(shard(videos=videos)), list(videos.values())
    stored = {
        "nothing": dict,
        "cache": lambda: {"cache": FrameCache.build(members, "cache", format="lossless", progress=False)},
        "lazy": lambda: {"cache": FrameCache.lazy("cache", format="lossless")},
        "indexes": lambda: {"indexes": IndexStore.build(members, "indexes.db", progress=False)},
    }[through]()
    dataset = pickle.loads(pickle.dumps(ClipDataset(members, num_frames_per_clip=3, clips_per_video=2, **stored)))
    for batch in ClipLoader(dataset, 1, shuffle=True, shuffle_buffer=4):
        model = oracle.clip_model(paths[batch["index"]], batch["frame_indices"][0])
        assert oracle.levels_apart(batch["video"][0].numpy(), model) <= 0.6
    for sample in ReadPlan(members, [0, 1], [5, 6]).iterate():
        assert oracle.levels_apart(sample.data, oracle.clip_model(paths[sample.video_id], sample.indices)) <= 0.6
    assert not recwarn.list


def test_an_archive_that_was_rewritten_is_read_anew():
    [part] = archive_members(shard(videos={"a.mkv": encode("a.mkv", "-c:v rawvideo -pix_fmt yuv420p")}))
    dataset = ClipDataset([part], num_frames_per_clip=2, cache=FrameCache.lazy("cache", format="lossless"))
    dataset[0]
    shard(videos={"a.mkv": (other := encode("b.mkv", "-vf negate -c:v rawvideo -pix_fmt yuv420p"))})
    item = dataset[0]
    assert oracle.levels_apart(item["video"].numpy(), oracle.clip_model(other, item["frame_indices"])) <= 0.6
