"""URLs, against a real HTTP server on loopback."""

import itertools
import os
import pickle
import shutil
import subprocess
import sys
import traceback
import zipfile
from pathlib import Path

import fsspec
import pytest
import torch
from http_server import SIGNATURE
from torch.utils.data import DataLoader
from videos import BASE, encode, odd

import vidtensor as vt
from vidtensor.data import FrameCache, IndexStore, ReadPlan
from vidtensor.torch import ClipDataset, ClipLoader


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


def test_a_server_that_does_not_state_its_ranges(server):
    server.states_ranges = False
    path = encode("long.mp4", "-c copy", f"-stream_loop 99 -i {BASE}")
    assert (vt.VideoDecoder(f"{server.url}/long.mp4")[3040] == vt.VideoDecoder(BASE)[40]).all()
    assert sum(server.sent) < 0.1 * path.stat().st_size


def test_url_errors(server):
    with pytest.raises(FileNotFoundError):
        vt.VideoDecoder(f"{server.url}/missing.mp4")
    Path("empty.mp4").touch()
    with pytest.raises(vt.OpenError, match="empty"):
        vt.VideoDecoder(f"{server.url}/empty.mp4")
    Path("text.mp4").write_text("not found, sorry")
    with pytest.raises(vt.OpenError, match=r"/text\.mp4: ") as caught:
        vt.VideoDecoder(f"{server.url}/text.mp4?signature=secret")
    assert "secret" not in str(caught.value)


def test_a_url_is_sent_as_given_and_only_what_cannot_be_is_escaped(server):
    shutil.copy(BASE, "a b é%.mp4")
    for given in ("/a%20b%20%C3%A9%25.mp4", "/a b é%.mp4", "/moved"):
        server.asked.clear()
        assert len(vt.VideoDecoder(server.url + given + SIGNATURE * (given != "/moved"))) == 60
        assert {path for path, _ in server.asked} - {"/moved"} == {"/a%20b%20%C3%A9%25.mp4" + SIGNATURE}


def test_a_signed_url_within_a_chain(server):
    with zipfile.ZipFile("videos.zip", "w") as archive:
        archive.write(BASE, "base.mp4")
    assert len(vt.VideoDecoder(f"zip://base.mp4::{server.url}/videos.zip?sig=a%2Fb%3D")) == 60
    assert {path for path, _ in server.asked} == {"/videos.zip?sig=a%2Fb%3D"}


def test_proxy_variables_and_storage_options(server, monkeypatch):
    shutil.copy(BASE, "base.mp4")
    decoder = vt.VideoDecoder(f"{server.url}/base.mp4", storage_options={"headers": {"X-Key": "mine"}})
    assert (pickle.loads(pickle.dumps(decoder))[9] == vt.VideoDecoder(BASE)[9]).all()
    assert {headers["X-Key"] for _, headers in server.asked} == {"mine"}
    server.asked.clear()
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", server.url)
    assert len(vt.VideoDecoder(f"{server.url}/base.mp4")) == 60
    assert {path for path, _ in server.asked} == {f"{server.url}/base.mp4"}  # as only a proxy is asked


def files_hold(secret):
    return [path for path in Path().rglob("*") if path.is_file() and secret.encode() in path.read_bytes() + bytes(path)]


@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:This DataLoader will create")
@pytest.mark.forks
def test_a_server_that_fails_one_request_in_seven_loses_nothing_and_leaks_nothing(server, capfd):
    names = ["base.mp4", "plain.ts", "nocount.mkv", "packed.avi", "av1_g2.mp4"]
    paths = [shutil.copy(odd(name), ".") for name in names]
    urls = [f"{server.url.replace('://', '://user:TOKEN@')}/{name}{SIGNATURE}" for name in names]
    server.faults = itertools.cycle(
        [None] * 6 + [503] + [None] * 6 + ["drop"] + [None] * 6 + [429] + [None] * 6 + ["cut"]
    )

    def epoch(videos, loader=ClipLoader, **arguments):
        dataset = ClipDataset(
            videos, num_frames_per_clip=2, clips_per_video=2, on_bad_video="skip", seed=0, **arguments
        )
        return [*loader(dataset, 3), dataset.bad_videos]

    expected = epoch(paths)
    torch.testing.assert_close(epoch(urls), expected)
    cache = FrameCache.build(urls, "cache", format="lossless", on_bad_video="skip")
    indexes = IndexStore.build(urls, "indexes.db", on_bad_video="skip")
    signed_anew = [url.replace("TOKEN%2F", "TOKEN2") for url in urls]
    torch.testing.assert_close(epoch(signed_anew, cache=cache, indexes=indexes), expected)
    torch.testing.assert_close(epoch(urls, lambda *arguments: DataLoader(*arguments, num_workers=1)), expected)
    assert len(indexes) == 5 and len(server.asked) > 28
    assert not files_hold("TOKEN") and "TOKEN" not in "".join(capfd.readouterr())


@pytest.mark.parametrize(
    ("fault", "error", "message", "requests"),
    [
        (503, OSError, "status 503, after 6 attempts", 6),
        (403, PermissionError, "status 403", 1),
        (404, FileNotFoundError, "status 404", 1),
        ("drop", OSError, "Disconnected", None),
    ],
)
def test_what_remains_is_an_oserror_that_names_the_status_and_no_secret(
    server, fault, error, message, requests, monkeypatch
):
    monkeypatch.setattr("vidtensor._sources.url._FIRST_WAIT_SECONDS", 0.001)
    encode("base.mp4", "-c copy", f"-stream_loop 99 -i {BASE}")
    url = f"{server.url.replace('://', '://user:TOKEN@')}/base.mp4{SIGNATURE}"
    decoder = vt.VideoDecoder(url)
    server.faults = itertools.repeat(fault)
    for attempt in (lambda: decoder[1500], lambda: (server.asked.clear(), vt.VideoDecoder(url))):
        with pytest.raises(error, match=rf"/base\.mp4: .*{message}") as caught:
            attempt()
        assert isinstance(caught.value, FileNotFoundError) == (fault == 404) and caught.value.__context__ is None
        assert "TOKEN" not in "".join(traceback.format_exception(caught.value)) + repr(decoder)
    assert requests in (None, len(server.asked))
    dataset = ClipDataset([BASE, url, BASE, url + "&other", BASE], num_frames_per_clip=1, on_bad_video="skip")
    assert (
        len(list(ClipLoader(dataset, 1))) == 3
        and len(dataset.bad_videos) == 2
        and "TOKEN" not in str(dataset.bad_videos)
    )
    if error is OSError:  # a plan would leave it out for good
        with pytest.raises(OSError, match=message):
            ReadPlan([BASE, url, BASE], range(3), [0] * 3, on_bad_video="skip")
    server.faults = itertools.repeat(None)
    assert len(list(ClipLoader(dataset, 1))) == 5


def test_the_command_line_shows_no_secret(server):
    for url in (f"{server.url}/missing.mp4{SIGNATURE}", server.url.replace("://", "://user:TO/KEN@")):
        for command in (["probe"], ["cache", "-o", "cache"], ["index", "-o", "indexes.db"], ["info"], ["bench"]):
            result = subprocess.run([sys.executable, "-m", "vidtensor", *command, url], capture_output=True, text=True)
            assert result.returncode > 0 and "127.0.0.1" in result.stderr and "KEN" not in result.stderr


def test_urls_that_differ_only_in_their_queries_keep_their_own_entries(server):
    for number, name in enumerate(["base.mp4", "vfr.mp4"]):
        shutil.copy(odd(name), f"video{number}")
    urls = [f"{server.url}/video?id={number}" for number in range(2)]
    for url in urls:
        cache = FrameCache.build([url], "cache", size=16, progress=False)
    assert all(f"{url}&signed=anew" in cache for url in urls) and len(list(cache.root.glob("*.mkv"))) == 2


def test_a_stalled_server_does_not_hold_up_a_loader_that_is_dropped(server):
    shutil.copy(BASE, "base.mp4")
    server.faults = itertools.repeat("stall")
    batches = iter(ClipLoader(ClipDataset([BASE, f"{server.url}/base.mp4"], num_frames_per_clip=1), 1))
    next(batches)
    server.is_stalling.wait()
    del batches
    assert not server.has_given_up


def test_a_plan_tries_a_request_again_before_it_skips_it(server):
    shutil.copy(BASE, "a.mp4")
    plan = ReadPlan([f"{server.url}/a.mp4", BASE, BASE], range(3), [0] * 3, on_bad_video="skip")
    server.faults = itertools.chain([403], itertools.repeat(None))
    assert [sample.request for sample in plan.iterate(order="sequential")] == [0, 1, 2]
    assert list(plan.bad_videos) == [f"{server.url}/a.mp4"]
