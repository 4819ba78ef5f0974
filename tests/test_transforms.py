"""Transforms mean what torchvision's do, and `geometry` says what they did."""

import numpy as np
import pytest
import torch
from torchvision.transforms import v2
from videos import BASE, encode, odd, with_matrix

import vidtensor as vt
from vidtensor.samplers import clips_at_regular_indices


def read(transforms, path=BASE, **options):
    return vt.VideoDecoder(path).get_frame_at(5, transforms=transforms, **options)


@pytest.mark.parametrize(
    "transforms",
    [
        [v2.Resize(50)],
        [v2.Resize([50])],
        [v2.Resize(100, max_size=110)],
        [v2.Resize(None, max_size=77)],
        [v2.Resize((64, 200), v2.InterpolationMode.NEAREST_EXACT)],
        [v2.Resize(97), v2.CenterCrop(64)],
        [v2.CenterCrop((51, 99))],
        [v2.CenterCrop((141, 99))],
        [v2.Resize(40), v2.CenterCrop((45, 60)), v2.RandomHorizontalFlip(1)],
        [v2.RandomHorizontalFlip(0), v2.Normalize([0.4], [2.0])],
        v2.Compose([v2.RandomResizedCrop(30, (1, 1), (0.5, 0.5)), v2.RandomCrop(30)]),
    ],
    ids=lambda transforms: " ".join(str(transforms).split())[:60],
)
@pytest.mark.parametrize("rotated", [False, True])
def test_torchvision_namesakes(rotated, transforms):
    """In full-range grey nothing is clipped, so it makes no difference that torchvision comes after the conversion."""
    path = encode("odd.mov", "-frames:v 6 -vf scale=161:121 -c:v mjpeg")
    path = with_matrix(path, "turned.mov", 0, 1, -1, 0) if rotated else path
    options = {"color": "gray", "dtype": "float32", "output": "torch"}
    expected = v2.Compose(getattr(transforms, "transforms", transforms))(read([], path, **options).data)
    torch.testing.assert_close(read(transforms, path, **options).data, expected, rtol=0, atol=1 / 255)


@pytest.mark.parametrize(
    ("transform", "size"),
    [
        (vt.Resize(100, multiple_of=32), (96, 128)),
        (vt.Resize(100, multiple_of=28, rounding="round"), (112, 140)),
        (vt.Resize(100, multiple_of=32, rounding="ceil"), (128, 160)),
        (vt.Resize((10, 70), multiple_of=32), (32, 64)),
        (vt.ResizeToArea(10**6, multiple_of=28), (112, 168)),
        (vt.ResizeToArea(8000, multiple_of=28), (56, 84)),
        (vt.ResizeToArea(10**6, 50_000, 28), (196, 280)),
        (vt.ResizeToArea(10**6, multiple_of=28, total_pixels=4 * 8000), (56, 84)),
    ],
    ids=str,
)
def test_sizes(transform, size):
    assert vt.VideoDecoder(BASE, transforms=[transform])[:4].shape == (4, 3, *size)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_letterbox(layout):
    normalize = vt.Normalize((0.1, 0.2, 0.3), (0.5, 0.25, 2))
    frame = read([vt.Letterbox((101, 80), (114, 0, 255)), normalize], dtype="float32", layout=layout)
    data = frame.data if layout == "NCHW" else frame.data.transpose(2, 0, 1)
    assert (data[:, 20:80] == read([vt.Resize((60, 80)), normalize], dtype="float32").data).all()
    fill = (np.array([114, 0, 255]) / 255 - normalize.mean) / normalize.std
    np.testing.assert_allclose(
        np.delete(data, np.s_[20:80], 1), np.broadcast_to(fill[:, None, None], (3, 41, 80)), atol=1e-6
    )
    np.testing.assert_allclose(frame.geometry, [[0.5, 0, 0], [0, 0.5, 20]])


def test_what_follows_a_letterbox():
    boxed = read([vt.Letterbox((50, 201), 9)]).data
    assert (boxed[:, :, :67] == 9).all()
    for left, width in [(0, 20), (60, 30), (120, 81), (190, 5), (3, 190)]:
        transforms = [vt.Letterbox((50, 201), 9), vt.HorizontalFlip(), vt.Crop(2, left, 40, width), vt.Rotate(90)]
        assert (read(transforms).data == np.rot90(boxed[:, 2:42, ::-1][:, :, left : left + width], 1, (1, 2))).all()


def test_rescale_replaces_one_over_255():
    unit = read([], dtype="float32").data
    np.testing.assert_allclose(read([vt.Rescale(1)], dtype="float32").data, unit * 255, atol=1e-3)
    both = read([vt.Rescale(1 / 127.5), vt.Normalize(1, -1)], dtype="float32", color="bgr").data
    np.testing.assert_allclose(both, 1 - 2 * unit[::-1], atol=1e-5)


def test_geometry_follows_each_clips_pixels():
    decoder = vt.VideoDecoder(odd("rot90.mp4"))
    transforms = [
        vt.RandomHorizontalFlip(),
        vt.RandomResizedCrop((41, 53), interpolation="nearest"),
        vt.Rotate(90),
        vt.RandomCrop(37),
    ]
    clips = clips_at_regular_indices(decoder, num_clips=12, num_frames_per_clip=2, transforms=transforms, seed=1)
    assert len(np.unique(clips.geometry, axis=0)) == 12
    ys, xs = np.mgrid[:37, :37] + 0.5
    for clip in clips:
        inverse = np.linalg.inv(np.vstack([clip.geometry, [0, 0, 1]]))
        x, y, _ = np.tensordot(inverse, [xs, ys, np.ones_like(xs)], 1)
        clear = (np.abs(x - np.rint(x)) > 1e-4) & (np.abs(y - np.rint(y)) > 1e-4)  # ties may fall either way
        expected = decoder.get_frames_at(clip.indices).data[:, :, y.astype(int), x.astype(int)]
        assert np.abs(clip.data.astype(int) - expected)[..., clear].max() <= 1


def test_random_crops_are_distributed_as_torchvisions():
    decoder = vt.VideoDecoder(BASE)
    clips = clips_at_regular_indices(
        decoder, num_clips=4000, sampling_range_end=1, transforms=[vt.RandomResizedCrop(2)], seed=0
    )
    (x_scale, x_offset), (y_scale, y_offset) = clips.geometry[:, 0, ::2].T, clips.geometry[:, 1, 1:].T
    ours = np.stack([-y_offset / y_scale, -x_offset / x_scale, 2 / y_scale, 2 / x_scale], 1)
    torch.manual_seed(0)
    image = torch.empty(3, 120, 160)
    theirs = np.array([v2.RandomResizedCrop.get_params(image, (0.08, 1), (3 / 4, 4 / 3)) for _ in range(4000)])
    np.testing.assert_allclose(*(np.quantile(side, [0.1, 0.5, 0.9], axis=0) for side in (ours, theirs)), atol=3)


def test_seeds():
    decoder = vt.VideoDecoder(BASE, transforms=[vt.RandomCrop(8)])

    def place(**options):
        return decoder.get_frame_at(0, **options).geometry.tobytes()

    assert place(seed=1) == place(seed=1) == place(seed=np.random.default_rng(1)) != place(seed=2)
    generator = np.random.default_rng(1)
    assert place(seed=generator) != place(seed=generator)
    np.random.seed(3)
    first, second = place(), place()
    np.random.seed(3)
    assert place() == first != second


def test_an_iterator_is_one_clip():
    decoder = vt.VideoDecoder(BASE, transforms=[vt.RandomCrop(30)], seed=np.random.default_rng(4))
    assert (np.stack(list(decoder)) == decoder.get_all_frames(seed=4).data).all()


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: read([vt.Resize(8), vt.RandomResizedCrop(8)]), ValueError, "both resize"),
        (lambda: read([vt.CenterCrop(200), vt.Resize(8)]), ValueError, "pads the picture before"),
        (lambda: read([vt.Letterbox(50, 1), vt.CenterCrop(60)]), ValueError, "two different colours"),
        (lambda: read([vt.Crop(100, 0, 21, 5)]), ValueError, r"does not fit .*\(120, 160\)"),
        (lambda: read([vt.RandomCrop(121)]), ValueError, "does not fit"),
        (lambda: read([vt.Normalize(0, 1)]), ValueError, "float dtype"),
        (lambda: read([vt.Normalize(0, 1), vt.Rescale(1)], dtype="float32"), ValueError, "before Normalize"),
        (lambda: read([vt.Normalize((0, 0, 0), 1)], dtype="float32", color="gray"), ValueError, "one channel"),
        (lambda: read([vt.Resize((1, 2**21))]), ValueError, "a side of over"),
        (lambda: read([v2.ColorJitter()]), ValueError, "ColorJitter.* cannot fold"),
        (lambda: read([v2.Resize(8, antialias=False)]), ValueError, "antialias"),
        (lambda: read([v2.Resize(8, v2.InterpolationMode.NEAREST)]), ValueError, "NEAREST_EXACT"),
        (lambda: read([v2.RandomCrop(8, padding=2)]), ValueError, "padding"),
        (lambda: read([abs]), TypeError, "transforms must be"),
        (lambda: vt.Resize(0), ValueError, "size must be"),
        (lambda: vt.Resize(2.5), TypeError, "size must be"),
        (lambda: vt.Resize((1, 2, 3)), ValueError, "size must be"),
        (lambda: vt.Resize((8, 8), max_size=9), ValueError, "max_size"),
        (lambda: vt.Resize(8, "hamming"), ValueError, "interpolation"),
        (lambda: vt.Rotate(45), ValueError, "multiple of 90"),
        (lambda: vt.Normalize(0, (1, 0, 1)), ValueError, "zero"),
        (lambda: vt.Normalize(float("nan"), 1), ValueError, "finite"),
        (lambda: vt.RandomResizedCrop(8, scale=(1, 0.5)), ValueError, "scale"),
        (lambda: vt.RandomHorizontalFlip(2), ValueError, "p must"),
        (lambda: vt.Letterbox(8, 256), ValueError, "fill"),
    ],
)
def test_bad_transforms(make, error, message):
    with pytest.raises(error, match=message):
        make()
