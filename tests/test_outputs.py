"""NumPy, torch and DLPack over the same memory; `out=`; and batches."""

import gc
import io
import pickle
import threading

import numpy as np
import pytest
import torch
from PIL import Image
from videos import BASE, encode, run_python

import vidtensor as vt
from vidtensor.samplers import clips_at_regular_indices

DTYPES = ["uint8", "uint16", "float32", "float16", "bfloat16"]


@pytest.fixture
def decoder():
    return vt.VideoDecoder(BASE)


def clips(decoder, **options):
    return clips_at_regular_indices(decoder, num_clips=4, num_frames_per_clip=5, **options)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("output", [None, "torch", "dlpack"])
def test_one_memory_behind_every_view(decoder, dtype, output):
    batch = clips(decoder, dtype=dtype, output=output)
    kind = {"torch": torch.Tensor, "dlpack": vt.Tensor}.get(output, vt.Tensor if dtype == "bfloat16" else np.ndarray)
    assert type(batch.data) is kind
    first, second = torch.from_dlpack(batch), torch.from_dlpack(batch.data)
    assert first.data_ptr() == second.data_ptr() and first.data_ptr() % 64 == 0
    assert (first.dtype, first.shape, first.is_contiguous()) == (getattr(torch, dtype), (4, 5, 3, 120, 160), True)
    top = {"uint8": 255, "uint16": 65535}.get(dtype, 1)
    np.testing.assert_allclose(first.float() / top * 255, decoder[:][batch.indices], rtol=0, atol=1.1)
    if dtype != "bfloat16":
        array = np.from_dlpack(batch)
        assert array.ctypes.data == first.data_ptr()
        array[0] = 1
        assert (first[0].float() == 1).all()


@pytest.mark.parametrize(
    ("max_version", "name"),
    [(None, "dltensor"), ((0, 8), "dltensor"), ((1, 0), "dltensor_versioned"), ((2, 3), "dltensor_versioned")],
)
def test_capsules_outlive_what_made_them(decoder, max_version, name):
    expected = decoder[:8]
    capsule = decoder.get_frames_in_range(0, 8, output="dlpack").data[1::3].__dlpack__(max_version=max_version)
    assert f'"{name}"' in repr(capsule)
    decoder[8:16]  # would take the memory over, had it been released
    decoder.close()
    gc.collect()
    tensors = [torch.from_dlpack(capsule)]
    assert (tensors[0].numpy() == expected[1::3]).all()
    thread = threading.Thread(target=tensors.clear)
    thread.start()
    thread.join()


def test_dlpack_arguments(decoder):
    frame = decoder.get_frame_at(0)
    assert frame.__dlpack_device__() == (1, 0)
    copy = np.from_dlpack(frame, copy=True)
    assert (copy == frame.data).all() and not np.shares_memory(copy, frame.data)
    assert np.shares_memory(np.from_dlpack(frame, device="cpu", copy=False), frame.data)
    for arguments in ({"dl_device": (2, 0)}, {"stream": 7}):
        with pytest.raises(BufferError):
            frame.__dlpack__(**arguments)


def test_tensors_may_outlive_the_interpreter():
    run_python(
        "import torch; kept = torch.from_dlpack(vt.VideoDecoder(sys.argv[1]).get_frame_at(0)); torch.kept = kept", BASE
    )


def test_import_needs_numpy_alone_and_starts_no_thread():
    code = """
        before = len(os.listdir("/proc/self/task"))
        vt.VideoDecoder(sys.argv[1])[0]
        assert not {"torch", "torchvision", "fsspec", "av"} & sys.modules.keys()
        assert before == len(os.listdir("/proc/self/task")) == 1
        assert "libtorch" not in open("/proc/self/maps").read()
    """
    run_python(code, BASE, OPENBLAS_NUM_THREADS="1")


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("layout", ["NCHW", "NHWC", "CNHW"])
def test_out_fills_a_slice_of_a_batch_and_nothing_else(decoder, dtype, layout):
    expected = clips(decoder, dtype=dtype, layout=layout, output="torch").data
    batch = torch.zeros((3, *expected.shape), dtype=expected.dtype)
    out = batch[1]
    assert clips(decoder, dtype=dtype, layout=layout, out=out).data is out
    assert torch.equal(batch[1].float(), expected.float()) and not batch[::2].float().any()


@pytest.mark.parametrize("offset", [1, 2, 7, 16])
def test_out_need_not_be_aligned(decoder, offset):
    indices = [4, 9, 4] * 14  # enough for repeats to be streamed
    expected = decoder.get_frames_at(indices, dtype="float32").data
    memory = np.full(expected.nbytes + 64, 7, np.uint8)
    decoder.get_frames_at(
        indices, dtype="float32", out=memory[offset : offset + expected.nbytes].view("f4").reshape(expected.shape)
    )
    assert memory.tobytes() == b"\7" * offset + expected.tobytes() + b"\7" * (64 - offset)


@pytest.mark.parametrize(
    ("out", "error", "message"),
    [
        (np.zeros((3, 120, 161), "u1"), ValueError, r"shape \(3, 120, 161\).*\(3, 120, 160\)"),
        (np.zeros((3, 120, 160), "f4"), ValueError, "dtype float32.*uint8"),
        (np.zeros((3, 120, 160), "i1"), ValueError, "dtype int8"),
        (torch.zeros((3, 120, 160), dtype=torch.int64), ValueError, "int64"),
        (np.zeros((120, 160, 3), "u1").transpose(2, 0, 1), ValueError, "contiguous"),
        (torch.zeros((3, 120, 320), dtype=torch.uint8)[..., ::2], ValueError, "contiguous"),
        (np.frombuffer(bytes(57600), "u1").reshape(3, 120, 160), ValueError, "read-only"),
        (torch.zeros((3, 120, 160), requires_grad=True), ValueError, "gradient"),
        ([0], TypeError, "list"),
    ],
)
def test_a_bad_out_is_refused_untouched(decoder, out, error, message):
    with pytest.raises(error, match=message):
        decoder.get_frame_at(0, out=out)
    assert not torch.tensor(out.tolist() if hasattr(out, "tolist") else out).any()


@pytest.mark.parametrize("output", ["numpy", "torch", "dlpack"])
@pytest.mark.parametrize("layout", ["NCHW", "NHWC", "CNHW"])
def test_a_batch_is_indexed_by_clip_and_then_by_frame(decoder, layout, output):
    batch = clips(decoder, layout=layout, output=output)
    reference = vt.VideoDecoder(BASE, layout=layout)
    assert [len(batch), *map(len, batch)] == [4, 5, 5, 5, 5]
    frames = {
        (2, 3): [
            batch[2][3],
            batch[2, 3],
            batch[-2][1:][2],
            batch[1:, 3][1],
            batch[[0, 2]][1][::-1][1],
            batch[::-1][1, -2],
        ],
        (0, 4): [batch[:, 2:][0][2], list(batch[0])[4], batch[torch.tensor(0)][np.array([4, 0])][0]],
    }
    for place, ways in frames.items():
        for frame in ways:
            assert (type(frame), frame.index, frame.pts_seconds) == (
                vt.Frame,
                batch.indices[place],
                batch.pts_seconds[place],
            )
            assert frame.geometry.shape == (2, 3)
            assert np.array_equal(np.from_dlpack(frame), reference[frame.index])
    assert np.shares_memory(np.from_dlpack(batch[2][3]), np.from_dlpack(batch))
    with pytest.raises(IndexError):
        batch[4]


@pytest.mark.parametrize("options", [{}, {"output": "torch"}, {"dtype": "bfloat16", "layout": "CNHW"}], ids=str)
def test_batches_pickle(decoder, options):
    batch = clips(decoder, **options)
    copy = pickle.loads(pickle.dumps(batch))
    assert type(copy.data) is type(batch.data) and copy[1][2].index == batch[1][2].index
    assert torch.equal(torch.from_dlpack(copy[1][2]), torch.from_dlpack(batch[1][2]))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"layout": "CNHW", "color": "bgr"},
        {"layout": "NHWC", "dtype": "bfloat16"},
        {"dtype": "uint16", "output": "torch"},
    ],
    ids=str,
)
def test_batches_show_as_pictures(decoder, options):
    batch = clips(decoder, **options)
    sheet = np.asarray(Image.open(io.BytesIO(batch._repr_png_())))
    expected = decoder[batch.indices[2, 3]].transpose(1, 2, 0)
    np.testing.assert_allclose(sheet[2 * 122 :, 3 * 162 :][:120, :160], expected, rtol=0, atol=1)
    np.testing.assert_allclose(Image.open(io.BytesIO(batch[2][3]._repr_png_())), expected, rtol=0, atol=1)


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32"])
@pytest.mark.parametrize("width", [640, 648])
def test_a_result_that_is_written_past_the_cache_has_the_values_of_small_ones(dtype, width):
    decoder = vt.VideoDecoder(encode("large.mp4", "-preset ultrafast", f"-f lavfi -i testsrc2=s={width}x240:d=0.5"))
    frames = list(decoder.get_frames_at(range(12), layout="NHWC").data)
    for read in (
        decoder.get_frames_at,
        lambda numbers, **options: vt.to_tensor([frames[n] for n in numbers], **options),
    ):
        singles = np.concatenate([np.from_dlpack(read([number], dtype=dtype)) for number in range(12)])
        out = np.from_dlpack(read([0] * 12, dtype=dtype))
        read(range(12), dtype=dtype, out=out)
        np.testing.assert_array_equal(out, singles)
