"""The decoder's getters and metadata, with torchcodec as the witness where the two must agree."""

import shutil
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import torch
from torchcodec.decoders import VideoDecoder as Torchcodec
from videos import BASE, odd, open_files

import vidtensor as vt

CALLS = [
    ("get_frames_at", ([5, -1, 5, 0, 31],)),
    ("get_frames_at", (torch.tensor([2, 1]),)),
    ("get_frames_at", (torch.tensor([], dtype=torch.int64),)),
    ("get_frames_in_range", (3, 40, 7)),
    ("get_frames_in_range", (-5, 1000)),
    ("get_frames_in_range", (9, 9)),
    ("get_frames_played_at", ([0.0, 1.99, 0.5, 0.034],)),
    ("get_frames_played_in_range", (0.01, 0.5)),
    ("get_frames_played_in_range", (0.5, 2.0)),
    ("get_frames_played_in_range", (0.51, 0.51)),
    ("get_all_frames", ()),
]


@pytest.mark.parametrize(("method", "arguments"), CALLS)
def test_getters_agree_with_torchcodec(method, arguments):
    """start5.mp4 is base.mp4 with five seconds added to its times."""
    ours = getattr(vt.VideoDecoder(odd("start5.mp4")), method)(*arguments)
    theirs = getattr(Torchcodec(BASE), method)(*arguments)
    assert ours.pts_seconds.tolist() == theirs.pts_seconds.tolist()
    assert ours.duration_seconds.tolist() == theirs.duration_seconds.tolist()
    np.testing.assert_allclose(ours.data, theirs.data, rtol=0, atol=3)
    assert (ours.data == vt.VideoDecoder(BASE)[:][ours.indices]).all()


@pytest.mark.parametrize("fps", [7, 30, 47.5])
def test_resampling_picks_torchcodecs_frames_and_reports_their_own_times(fps):
    """torchcodec gives the frame before where a time rounds to just short of one, so its times are a little later."""
    decoder = vt.VideoDecoder(odd("vfr.mp4"))
    ours, theirs = (
        decoder.get_frames_played_in_range(0.3, 2.5, fps),
        Torchcodec(odd("vfr.mp4")).get_frames_played_in_range(0.301001, 2.501001, fps),
    )
    np.testing.assert_allclose(ours.data, theirs.data, rtol=0, atol=3)
    assert (ours.pts_seconds == decoder.index.pts_seconds[ours.indices]).all()


@pytest.mark.parametrize("name", ["base.mp4", "ntsc_late.mp4", "rot90.mp4", "sar.mp4", "hlg10.mp4", "bt709_pc.mp4"])
def test_metadata_agrees_with_torchcodec(name):
    ours, theirs = vt.VideoDecoder(odd(name)).metadata, Torchcodec(odd(name)).metadata
    for field in vars(theirs).keys() - {"media_type"} | {"num_frames", "average_fps", "end_stream_seconds"}:
        if not field.startswith("_"):
            start = ours.container_start_seconds if field.startswith(("begin", "end")) else None
            assert (getattr(ours, field) + start if start else getattr(ours, field)) == pytest.approx(
                getattr(theirs, field)
            ), field


def test_metadata_that_needs_a_frame_is_filled_on_first_use():
    decoder = vt.VideoDecoder(odd("interlaced.mp4"))
    assert (decoder.metadata.width, decoder.metadata.average_fps, decoder.stats.frames_decoded) == (160, 30, 0)
    assert (decoder.metadata.field_order, decoder.metadata.bit_depth, decoder.metadata.color_range) == ("tt", 8, None)
    assert decoder.stats.frames_decoded == 1
    assert vt.VideoDecoder(odd("sar.mp4")).metadata.pixel_aspect_ratio == Fraction(64, 45)
    assert "field_order: progressive" in repr(vt.VideoDecoder(BASE).metadata)


def test_single_frames_slices_and_iteration():
    decoder = vt.VideoDecoder(BASE)
    frames = decoder.get_all_frames().data
    assert (np.stack(list(decoder)) == frames).all()
    for key in (0, -1, np.int32(7), torch.tensor(9), slice(5, 50, 9), slice(None, None, -7), slice(70, 80)):
        assert np.array_equal(decoder[key], frames[key])
    frame = decoder.get_frame_played_at(1.02)
    assert (frame.index, frame.pts_seconds, frame.duration_seconds) == (30, 1.0, 1 / 30)
    assert (frame.data == frames[30]).all()
    assert decoder.index.keyframe_indices.tolist() == [0, 15, 30, 45]


def test_nearest_frames_survive_float32_times():
    decoder = vt.VideoDecoder(BASE)
    times = (np.arange(60) / 30).astype(np.float32)
    assert (decoder.get_frames_played_at(times).indices == np.arange(60)).all()
    assert (decoder.get_frames_nearest(times, 1e-4).indices == np.arange(60)).all()
    assert decoder.get_frames_nearest([-0.03, 0.02, 2.03]).indices.tolist() == [0, 1, 59]
    for outside in (-0.04, 2.04, 99):
        with pytest.raises(IndexError, match=r"base\.mp4: .* outside the video"):
            decoder.get_frames_nearest([0, outside])
    with pytest.raises(ValueError, match="beyond the tolerance"):
        decoder.get_frames_nearest([0, 0.02], 0.01)


def test_a_call_overrides_the_decoders_options():
    decoder = vt.VideoDecoder(
        BASE, transforms=[vt.Resize(30)], dtype=np.float16, layout="NHWC", device=torch.device("cpu")
    )
    assert (decoder[0].shape, decoder[0].dtype) == ((30, 40, 3), np.float16)
    frame = decoder.get_frame_at(0, transforms=None, dtype=torch.uint8)
    assert (frame.data == vt.VideoDecoder(BASE)[0].transpose(1, 2, 0)).all()
    assert decoder[0].shape == (30, 40, 3)


def test_the_callers_indices_are_left_alone_and_repeats_own_their_pixels():
    indices = np.array([-1, 4, 4])
    batch = vt.VideoDecoder(BASE).get_frames_at(indices)
    batch.data[1] = 0
    assert batch.data[2].any() and indices.tolist() == [-1, 4, 4] and batch.indices.tolist() == [59, 4, 4]


def test_a_closed_decoder():
    with vt.VideoDecoder(BASE) as decoder:
        frame = decoder[3]
    decoder.close()
    assert (frame == vt.VideoDecoder(BASE)[3]).all() and len(decoder) == 60 and decoder.stats.bytes_read > 0
    with pytest.raises(ValueError, match="closed"):
        decoder[0]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda d: d[60], IndexError, "base.mp4: frame index 60 .* 60 frames"),
        (lambda d: d[-61], IndexError, "-61"),
        (lambda d: d[1.0], TypeError, "integer"),
        (lambda d: d.get_frames_at([0, 60]), IndexError, "60"),
        (lambda d: d.get_frames_at([2**70]), IndexError, "out of range"),
        (lambda d: d.get_frames_at(np.array([2**63], np.uint64)), IndexError, "out of range"),
        (lambda d: d.get_frames_at([0.5]), TypeError, "integers"),
        (lambda d: d.get_frames_at([True]), TypeError, "integers"),
        (lambda d: d.get_frames_at(3), TypeError, "list"),
        (lambda d: d.get_frames_at([[[1]]]), ValueError, "one dimension or two"),
        (lambda d: d.get_frames_at([[1], [2, 3]]), ValueError, "different lengths"),
        (lambda d: d.get_frames_at([[1], [60]]), IndexError, "60"),
        (lambda d: d.get_frames_in_range(0, 5, 0), ValueError, "step"),
        (lambda d: d.get_frame_played_at(2.0), IndexError, "no frame is played at 2.0"),
        (lambda d: d.get_frames_played_at([0, -0.1]), IndexError, "-0.1"),
        (lambda d: d.get_frames_played_at([float("nan")]), IndexError, "nan"),
        (lambda d: d.get_frames_played_at(["1"]), TypeError, "numbers"),
        (lambda d: d.get_frames_played_in_range(1, 0.5), ValueError, "start"),
        (lambda d: d.get_frames_played_in_range(0, 2.1), ValueError, "stop"),
        (lambda d: d.get_all_frames(fps=0), ValueError, "fps"),
        (lambda d: d.get_frames_nearest([0], -1), ValueError, "tolerance"),
        (lambda d: d.get_frame_at(0, dtype="int8"), ValueError, "dtype"),
        (lambda d: d.get_frame_at(0, dtype=float), ValueError, "float64"),
        (lambda d: d.get_frame_at(0, layout="HWC"), ValueError, "layout"),
        (lambda d: d.get_frame_at(0, color="grey"), ValueError, "color"),
        (lambda d: d.get_frame_at(0, output="jax"), ValueError, "output"),
        (lambda d: d.get_frame_at(0, dtype="bfloat16", output="numpy"), ValueError, "bfloat16"),
        (lambda d: d.get_frame_at(0, device="mps"), ValueError, "device"),
        (lambda d: d.get_frame_at(0, seed="1"), TypeError, "seed"),
        (lambda d: d.get_frame_at(0, size=3), TypeError, "size"),
        (lambda d: vt.VideoDecoder(BASE, out=d[0]), TypeError, "each call"),
        (lambda d: vt.VideoDecoder(BASE, threads=-1), ValueError, "threads"),
        (lambda d: vt.VideoDecoder(BASE, on_error="skip"), ValueError, "on_error"),
        (lambda d: vt.VideoDecoder(BASE, index=b""), TypeError, "VideoIndex"),
    ],
)
def test_bad_arguments(call, error, message):
    decoder = vt.VideoDecoder(BASE)
    with pytest.raises(error, match=message):
        call(decoder)
    assert decoder[0].any()


@pytest.mark.parametrize("reads", [False, True])
@pytest.mark.parametrize("ending", ["dropped", "closed after asking", "closed before asking"])
@pytest.mark.parametrize("kind", ["path", "bytes", "file"])
def test_metadata_is_whole_after_the_decoder_and_keeps_no_file_open(kind, ending, reads):
    path = Path(shutil.copy(odd("hlg10.mp4"), "video.mp4")).resolve()
    with path.open("rb") as file:
        decoder = vt.VideoDecoder({"path": path, "bytes": path.read_bytes(), "file": file}[kind])
        metadata = None if ending == "closed before asking" else decoder.metadata
        decoded = (decoder[31:32] if reads else None, decoder.stats.frames_decoded)[1]
        if ending == "dropped":
            del decoder
        else:
            decoder.close()
            assert not reads or decoder.stats.frames_decoded == decoded
    assert str(path) not in open_files()
    path.unlink()
    metadata = metadata or decoder.metadata
    assert metadata == vt.VideoDecoder(odd("hlg10.mp4")).metadata
    assert (metadata.color_space, metadata.bit_depth) == ("bt2020nc", 10)
