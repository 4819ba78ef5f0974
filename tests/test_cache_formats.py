"""The frame cache's formats "compact" and "raw"."""

import json
import os
import struct
from pathlib import Path

import numpy as np
import oracle
import pytest
import torch
from caching import FRAMES, build, entries, flip_bit, read, smooth
from videos import BASE, encode, odd, open_files

import vidtensor as vt
from vidtensor.data import FrameCache, ReadPlan
from vidtensor.torch import ClipDataset, ClipLoader

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
both = pytest.mark.parametrize("format", ["compact", "raw"])
KINDS = "bt709_pc_444.webm odd.webm rot90.mp4 rot_flip.mp4 res_change.ts"


def with_shared_chroma(pixels):
    """Each 2x2 pixels of NCHW keep their luma, and take the mean of their chroma."""
    luma = np.einsum("nchw,c->nhw", pixels, [0.299, 0.587, 0.114])[:, None]
    (height, width), chroma = pixels.shape[2:], pixels - luma
    chroma = np.pad(chroma, [(0, 0), (0, 0), (0, height % 2), (0, width % 2)], "edge")
    means = sum(chroma[..., y::2, x::2] for y in (0, 1) for x in (0, 1)) / 4
    return np.clip(luma + means.repeat(2, 2).repeat(2, 3)[..., :height, :width], 0, 255)


def check_pixels(video, cache, frames):
    got = read(video, cache, frames).data
    model = 255 * oracle.clip_model(video, frames, lambda image: oracle.resize(image, got.shape[2:]))
    error = got - with_shared_chroma(model)
    assert np.abs(error).mean() < (0.6 if cache.format == "raw" else 3.5)
    assert np.abs(error.mean(axis=(0, 2, 3))).max() < 1
    return got, model


@both
@pytest.mark.parametrize("options", ["-colorspace bt709 -color_range tv", "-pix_fmt yuv444p10le", "-pix_fmt gray"])
def test_the_right_frames_come_in_the_right_colours(format, options):
    video = smooth(options=options)
    got, model = check_pixels(video, build([video], size=90, format=format), range(60))
    assert [np.abs(model[..., ::3] - frame[..., ::3]).mean(axis=(1, 2, 3)).argmin() for frame in got] == list(range(60))


@both
@pytest.mark.parametrize("name", KINDS.split())
@pytest.mark.parametrize("size", [None, (31, 45)])
def test_every_kind_of_video_is_stored(format, name, size):
    video = odd(name)
    check_pixels(video, build([video], size=size, format=format), [*FRAMES, len(vt.VideoDecoder(video)) - 1])


@both
@pytest.mark.parametrize(("size", "count"), [((1, 1), 20), ((2, 3), 2), ((17, 1), 5), ((97, 33), 1), ((96, 96), 17)])
def test_tiny_pictures_and_videos(format, size, count):
    video = encode("grey.mkv", f"-vf geq=40+8*N:128:128 -frames:v {count} -c:v ffv1")
    check_pixels(video, build([video], size=size, format=format), range(count)[::-1])


@both
def test_hdr_is_stored_as_sdr(format):
    video = odd("hlg10.mp4")
    cache, model = build([video], format=format), oracle.tone_mapped(oracle.clip_model(video, [0])[0], "arib-std-b67")
    assert np.abs(read(video, cache, [0]).data - with_shared_chroma(255 * model[None])).mean() < 2.5
    with pytest.warns(RuntimeWarning, match="holds SDR"):
        assert (read(video, cache, [0], dtype="uint16").data == read(video, None, [0], dtype="uint16").data).all()


@pytest.mark.parametrize(("format", "gop"), [("compact", 16), ("raw", 1)])
def test_an_entry_is_an_ordinary_video(format, gop):
    cache = build([BASE], format=format)
    pictures, index = list(oracle.sequential_decode(entries()[0])), vt.VideoDecoder(entries()[0]).index
    assert len(pictures) == 60 and index.method == "scanned"
    assert np.diff([*index.keyframe_indices, 60]).max() <= gop and len(index.keyframe_indices) <= 60 // gop + 2
    for frame in FRAMES:
        assert oracle.levels_apart(read(BASE, cache, [frame]).data[0], oracle.model(pictures[frame])) <= 0.6


def test_a_compact_entry_of_still_pictures_is_indexed_without_decoding():
    video = encode("still.mp4", "", "-f lavfi -i color=gray:s=96x96:d=2")
    check_pixels(video, build([video], format="compact"), range(50))
    assert vt.VideoDecoder(entries()[0]).index.method == "scanned"


@pytest.mark.parametrize(
    "options",
    [
        {"dtype": "float32", "transforms": [vt.Resize(40), vt.CenterCrop(32), vt.Normalize(0.4, 0.2)]},
        {"dtype": "float16", "layout": "CNHW", "transforms": [vt.HorizontalFlip()]},
        {"layout": "NHWC", "color": "bgr"},
    ],
    ids=lambda options: options.get("dtype", "uint8"),
)
def test_raw_planes_give_what_a_decoder_gives_of_them_and_need_none(options, decoders):
    cache, frames = build([BASE], format="raw"), [[3, 3, 59, 0], [4, 3, 5, 6]]
    expected, plan = vt.VideoDecoder(entries()[0], **options), ReadPlan([BASE], [0, 0], frames)
    decoders.clear()
    samples = list(plan.iterate(cache=cache, **options))
    assert len(samples) == 2 and not decoders
    assert all((sample.data == expected.get_frames_at(frames[sample.request]).data).all() for sample in samples)
    expected.close()
    assert not [name for name in open_files() if name.startswith(str(cache.root))]


def test_raw_planes_go_to_a_gpu(driver):
    cache = build([BASE], format="raw")
    got = np.asarray(read(BASE, cache, device="cuda", output="dlpack").data.cpu())
    assert np.abs(got - read(BASE, cache).data.astype(int)).max() <= 1


@both
@pytest.mark.parametrize("dtype", ["uint8", "bfloat16"])
def test_a_loader_gives_the_frames_that_it_names(format, dtype):
    videos = [BASE, odd("vfr.mp4"), odd("three_frames.mp4")]
    cache = build(videos, format=format, size=(24, 32))
    dataset = ClipDataset(videos, num_frames_per_clip=5, clips_per_video=3, cache=cache, dtype=dtype)
    [batch] = ClipLoader(dataset, 9, threads=2)
    for index, frames, clip in zip(batch["index"], batch["frame_indices"], batch["video"], strict=True):
        assert torch.equal(clip, read(videos[index], cache, frames.tolist(), dtype=dtype, output="torch").data)


HARMS = {
    "a frame": lambda entry: flip_bit(entry, entry.stat().st_size // 2),
    "halved": lambda entry: os.truncate(entry, entry.stat().st_size // 2),
    "replaced": lambda entry: entry.write_bytes(
        entries(build([odd("vfr.mp4")], "other", format="raw").root)[0].read_bytes()
    ),
}


@both
@pytest.mark.parametrize("harm", HARMS)
def test_harm_to_an_entry_that_is_in_use_is_noticed(format, harm):
    dataset = ClipDataset([BASE], num_frames_per_clip=60, cache=build([BASE], format=format))
    dataset[0]
    HARMS[harm](entries()[0])
    with pytest.warns(RuntimeWarning, match="verify=True"):
        assert (dataset[0]["video"].numpy() == vt.VideoDecoder(BASE)[:]).all()


def test_limits_hold_for_raw_planes():
    limits = vt.Limits(max_output_bytes=100_000)
    dataset = ClipDataset(
        [BASE], num_frames_per_clip=2, cache=build([BASE], format="raw"), decoder_options={"limits": limits}
    )
    with pytest.raises(vt.LimitError, match=r"base\.mp4.*max_output_bytes"):
        dataset[0]


@pytest.mark.parametrize(("format", "versions"), [("jpeg", (1, 2)), ("compact", (2, 3)), ("raw", (2, 3))])
def test_new_formats_have_versions_that_the_releases_without_them_refuse(format, versions):
    build([odd("three_frames.mp4")], format=format)
    [entry_version] = struct.unpack("<I", entries()[0].read_bytes()[-12:-8])
    assert (json.loads(Path("cache/cache.json").read_text())["version"], entry_version) == versions
    assert FrameCache("cache").format == format


def test_raw_planes_that_look_like_their_header_are_found():
    """Mid-grey is the byte 0x80, as are the flags just before a frame in Matroska."""
    video = encode("grey.mkv", "-vf geq=126+8*N:128:128 -frames:v 3 -c:v ffv1")
    check_pixels(video, build([video], format="raw"), range(3))


def test_the_entry_of_a_long_video_is_found_whole():
    video = encode("long.mkv", "-vf geq=mod(N\\\\,200)+20:128:128 -c:v ffv1", "-f lavfi -i color=s=8x8:r=100:d=30")
    cache = build([video], format="raw")
    assert len(vt.VideoDecoder(video).index.to_bytes()) > 16 << 10
    check_pixels(video, cache, [2999, 0, 1234])


@both
def test_a_stored_cache_still_opens(format):
    """fixtures/README.md says how it was made."""
    video, cache = odd("three_frames.mp4"), FrameCache(Path(__file__).parent / "fixtures" / f"{format}.cache-3")
    assert (cache.size, cache.format) == (24, format) and video in cache
    check_pixels(video, cache, [2, 0, 1])
