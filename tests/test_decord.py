"""The drop-in for decord, against decord itself where that is right, and against PyAV where it is not."""

import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import oracle
import pytest
import torch
from videos import BASE, X264, damaged, encode, ffmpeg, odd

from vidtensor.compat import decord

pytestmark = pytest.mark.plain_build
TONES = "-f lavfi -i aevalsrc='0.5*sin(2000*t)|0.4*sin(3000*t)':s=44100:d=2"


@pytest.fixture(scope="module")
def theirs():
    import decord

    return decord


def near(got, expected, levels=3):
    got, expected = got.asnumpy(), expected.asnumpy()
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    return np.abs(got.astype(float) - expected).max(initial=0) <= levels


def test_random_calls_give_what_decord_gives(theirs):
    rng, readers = (
        np.random.default_rng(0),
        [module.VideoReader(str(BASE), module.cpu(0)) for module in (decord, theirs)],
    )
    calls = [
        lambda reader, i: reader[i],
        lambda reader, i: reader[-1 - i],
        lambda reader, i: reader[i : i + 9 : 2],
        lambda reader, i: reader[i::-7],
        lambda reader, i: reader.get_batch([i, 3, i, -1]),
        lambda reader, i: reader.get_batch(np.array([i + 0.7, 2.2])),
        lambda reader, i: (reader.seek_accurate(i), reader.next())[1],
        lambda reader, i: (reader[i], reader.skip_frames(3), reader.next(), reader.next())[3],
    ]
    for call, index in zip(rng.choice(calls, 80), rng.integers(50, size=80).tolist(), strict=True):
        assert near(*(call(reader, index) for reader in readers)), index
    ours, other = readers
    assert (len(ours), ours.get_avg_fps(), ours.get_key_indices()) == (len(other), 30, other.get_key_indices())
    for indices in (5, range(60), [-1, 2]):
        np.testing.assert_allclose(*(it.get_frame_timestamp(indices) for it in readers), atol=1e-6, strict=True)
    assert [(it.shape, it.dtype, len(it), str(it.ctx)) for it in (ours[0], other[0])] == [
        ((120, 160, 3), "uint8", 57600, "cpu(0)")
    ] * 2
    assert ours.get_batch([]).shape == (0, 120, 160, 3) and len([*ours]) == 60


@pytest.mark.parametrize(("width", "height", "size"), [(64, 48, (48, 64)), (64, -1, (120, 64)), (0, 30, (30, 160))])
def test_resizing_keeps_no_aspect(width, height, size, theirs):
    got = decord.VideoReader(BASE, width=width, height=height).get_batch([7]).asnumpy()
    assert got.shape == theirs.VideoReader(str(BASE), width=width, height=height).get_batch([7]).shape
    expected = oracle.model([*oracle.sequential_decode(BASE)][7], lambda image: oracle.resize(image, size))
    assert oracle.levels_apart(got[0].transpose(2, 0, 1), expected) <= 0.6


def test_decords_wrong_frames_are_not_copied(theirs):
    path = odd("editlist.mp4")
    reader, expected = decord.VideoReader(path), oracle.clip_model(path, range(33))
    assert len(reader) == 33 < len(theirs.VideoReader(str(path)))
    assert oracle.levels_apart(reader[:].asnumpy().transpose(0, 3, 1, 2), expected) <= 0.6
    reader.seek(7)
    assert oracle.levels_apart(reader.next().asnumpy().transpose(2, 0, 1), expected[7]) <= 0.6


def test_damage_is_replaced_only_within_fault_tol():
    path = damaged("cut_tail.mp4")
    with pytest.raises(decord.DECORDError):
        decord.VideoReader(path)[-1]
    reader = decord.VideoReader(path, fault_tol=2)
    assert near(reader[-1], reader[-2], 0) and near(reader[-1], decord.VideoReader(path, fault_tol=0.5)[-1], 0)
    with pytest.raises(decord.DECORDLimitReachedError):
        reader[-3]
    assert reader[0].asnumpy().any()


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda module: module.VideoReader("missing.mp4"), RuntimeError),
        (lambda module: module.VideoReader(io.BytesIO(b"text" * 99)), RuntimeError),
        (lambda module: module.VideoReader(str(BASE), ctx="cpu"), AssertionError),
        (lambda module: module.VideoReader(str(BASE))[60], IndexError),
        (lambda module: module.VideoReader(str(BASE)).get_batch([0, -61]), IndexError),
        (lambda module: module.VideoReader(str(BASE)).seek(60), AssertionError),
        (lambda module: module.VideoReader(str(BASE)).skip_frames(0), AssertionError),
        (lambda module: [(reader := module.VideoReader(str(BASE)))[59], reader.next()], StopIteration),
        (lambda module: module.bridge.set_bridge("jax"), AssertionError),
    ],
)
def test_errors(call, error, theirs):
    for module in (decord, theirs):
        with pytest.raises(error):
            call(module)


def test_a_missing_stream():
    for call in (lambda: decord.AudioReader(BASE), lambda: decord.VideoReader(encode("a.wav", "", TONES))):
        with pytest.raises(decord.DECORDError, match=r"no (audio|video)"):
            call()


def test_a_file_object_may_be_closed_at_once():
    with BASE.open("rb") as file:
        reader = decord.VideoReader(file)
    assert near(reader[31], decord.VideoReader(BASE)[31], 0)


def test_the_bridge_belongs_to_its_thread():
    reader = decord.VideoReader(BASE)
    with decord.bridge.use_torch(), ThreadPoolExecutor(1) as pool:
        frames, elsewhere = reader.get_batch([4, 9]), pool.submit(reader.get_batch, [4, 9]).result()
    assert isinstance(frames, torch.Tensor) and np.array_equal(frames, elsewhere.asnumpy())
    assert np.array_equal(reader[9], frames[1]) and isinstance(reader[9], decord.nd.NDArray)


def test_a_gpu_context(driver):
    frames = decord.VideoReader(BASE, decord.gpu(0)).get_batch([4, 9])
    assert frames.ctx == decord.gpu(0) and near(frames, decord.VideoReader(BASE).get_batch([4, 9]), 1)


@pytest.mark.parametrize("mono", [True, False])
def test_sound(mono, theirs):
    path = str(encode("a.wav", "", TONES))
    readers = [module.AudioReader(path, mono=mono) for module in (decord, theirs)]
    assert readers[0].shape == readers[1].shape == (2 - mono, 88200) and readers[0].duration() == 2
    for call in (lambda it: it[:], lambda it: it[500], lambda it: it[-1], lambda it: it.get_batch([9, 4, 9])):
        got, expected = (call(reader).asnumpy() for reader in readers)
        assert got.shape == expected.shape
        assert not mono or np.abs(got - expected).max() < 1e-4  # decord jumbles the two channels of a WAV file
    expected = np.frombuffer(ffmpeg(f"-i {path} -ar 16000 -f f32le -"), "f4").reshape(-1, 2).T
    got = decord.AudioReader(path, sample_rate=16000, mono=mono)[:].asnumpy()
    np.testing.assert_allclose(got, expected.sum(0, keepdims=True) * 0.5**0.5 if mono else expected, atol=2e-4)


def test_each_frame_has_its_own_sound(theirs):
    path = str(encode("a.mov", f"{X264} -c:a pcm_s16le", f"-f lavfi -i testsrc2=s=96x64:r=30:d=2 {TONES}"))
    ours, other = decord.AVReader(path), theirs.AVReader(path)
    whole = theirs.AudioReader(path)[:].asnumpy()
    sounds, frames = ours.get_batch([40, 3, 59])
    assert len(ours) == 60 and near(frames, other.get_batch([40, 3, 59])[1]) and near(ours[3][0], sounds[1], 0)
    for index, sound in zip([40, 3, 59], sounds, strict=True):
        np.testing.assert_allclose(sound.asnumpy(), whole[:, index * 1470 : (index + 1) * 1470], atol=1e-4)


def test_sound_that_starts_late_is_padded():
    path = encode("a.mkv", f"{X264} -c:a flac", f"-f lavfi -i testsrc2=s=96x64:r=10:d=2 -itsoffset 0.25 {TONES}")
    reader, both = decord.AudioReader(path), decord.AVReader(path)
    sound = reader[:].asnumpy()
    assert reader.add_padding() == 11025 and np.array_equal(reader[:].asnumpy()[:, 11025:], sound)
    assert np.array_equal(np.hstack([part.asnumpy() for part in both[:5][0]]), reader[:22050].asnumpy())


def test_the_loader(theirs):
    options = {"shape": (4, 120, 160, 3), "interval": 1, "skip": 5, "shuffle": 0}
    ours, other = (module.VideoLoader([str(BASE)] * 2, module.cpu(0), **options) for module in (decord, theirs))
    batches = [*ours]
    assert len(ours) == len(other) == len(batches) and not [*ours]
    for (frames, indices), (their_frames, their_indices) in zip(batches, other, strict=True):
        assert near(frames, their_frames) and np.array_equal(indices, their_indices.asnumpy())
    np.random.seed(0)
    order = [
        indices.asnumpy().tolist()
        for _, indices in decord.VideoLoader([BASE] * 2, decord.cpu(), **options | {"shuffle": 2})
    ]
    assert sorted(order) == [indices.asnumpy().tolist() for _, indices in batches] != order
