"""Colour changes, Lanczos, covering and three crops, against their definitions in float64 and on both kernels."""

import colorsys

import numpy as np
import oracle
import pytest
import torch
from PIL import Image
from torchvision.transforms import v2
from videos import BASE, case, encode, odd

import vidtensor as vt
from vidtensor.data import ReadPlan
from vidtensor.samplers import clips_at_regular_indices

LUMA = np.array([0.299, 0.587, 0.114])


def jittered(rgb, brightness, contrast, saturation, hue):
    """docs/transforms.md, step by step."""
    to_yiq = np.array([LUMA, (0.596, -0.274, -0.322), (0.211, -0.523, 0.312)])
    y, i, q = np.tensordot(to_yiq, rgb, 1)
    chroma = (i + 1j * q) * saturation * np.exp(-2j * np.pi * hue)
    rgb = np.tensordot(np.linalg.inv(to_yiq), [y, chroma.real, chroma.imag], 1)
    return brightness * (0.5 + contrast * (rgb - 0.5))


def fixed_jitter(*values):
    return vt.ColorJitter(*((value, value) for value in values))


def picture(path, index=3):
    return list(oracle.sequential_decode(path))[index]


@pytest.mark.usefixtures("either_kernel")
@pytest.mark.parametrize("pixel_format", ["yuv420p", "yuvj444p", "yuv420p10le", "gray", "bgr0"])
def test_colour_jitter(pixel_format):
    codec = "mjpeg" if "j" in pixel_format else "ffv1"
    path, rng = encode("a.mkv", f"-frames:v 4 -c:v {codec} -pix_fmt {pixel_format}"), np.random.default_rng(0)
    decoder, source = vt.VideoDecoder(path), picture(path)
    for dtype, size, color in [("uint8", (64, 96), "rgb"), ("float32", (64, 96), "bgr"), ("uint8", (41, 50), "rgb")]:
        for values in [(1.3, 1, 1, 0), (1, 1, 1, 0), (*rng.uniform(0.2, 1.8, 3), rng.uniform(-0.5, 0.5))]:
            got = decoder.get_frame_at(3, transforms=[vt.Resize(size), fixed_jitter(*values)], dtype=dtype, color=color)
            unclipped = oracle.model(source, lambda image, size=size: oracle.resize(image, size), clip=False)
            expected = jittered(unclipped, *values).clip(0, 1)
            assert oracle.levels_apart(got.data, expected[::-1] if color == "bgr" else expected) <= 0.75


@pytest.mark.usefixtures("either_kernel")
def test_colour_changes_follow_each_other_and_come_before_the_rest():
    first, second, rgb = (1.2, 0.7, 1.5, 0.1), (0.8, 1.3, 0.5, -0.3), oracle.model(picture(BASE), clip=False)
    transforms = [fixed_jitter(*first), vt.RandomGrayscale(0), fixed_jitter(*second), vt.Normalize(0.5, 2)]
    got = vt.VideoDecoder(BASE, transforms=transforms, dtype="float32")[3]
    assert oracle.levels_apart(got * 2 + 0.5, jittered(jittered(rgb, *first), *second).clip(0, 1)) <= 0.1
    luma = np.tensordot(LUMA, jittered(rgb, *first), 1).clip(0, 1)
    grey = vt.VideoDecoder(BASE, transforms=[fixed_jitter(*first), v2.RandomGrayscale(1)])[3]
    assert oracle.levels_apart(grey, np.stack([luma] * 3)) <= 0.6 and (grey == grey[0]).all()
    assert oracle.levels_apart(vt.VideoDecoder(BASE, transforms=transforms[:1], color="gray")[3], luma[None]) <= 0.6
    boxed = vt.VideoDecoder(BASE, transforms=[fixed_jitter(*first), vt.Letterbox(160, fill=9)])[3]
    assert (boxed[:, :20] == 9).all()


@pytest.mark.usefixtures("either_kernel")
def test_hdr_is_jittered_after_it_is_mapped():
    decoder, values = vt.VideoDecoder(case("hdr_pq_4000.mp4"), dtype="float32"), (1.1, 0.8, 1.4, 0.05)
    got = decoder.get_frame_at(0, transforms=[fixed_jitter(*values)]).data
    assert oracle.levels_apart(got, jittered(decoder[0].astype(float), *values).clip(0, 1)) <= 0.1


def test_a_positive_hue_turns_red_towards_yellow_as_in_torchvision():
    red = np.full((1, 4, 4, 3), (160, 90, 90), np.uint8)
    ours = vt.to_tensor(red, transforms=[fixed_jitter(1, 1, 1, 1 / 6)])[0, :, 0, 0]
    theirs = v2.functional.adjust_hue(torch.from_numpy(red).permute(0, 3, 1, 2), 1 / 6)[0, :, 0, 0].numpy()
    assert colorsys.rgb_to_hsv(*ours / 255)[0] == pytest.approx(colorsys.rgb_to_hsv(*theirs / 255)[0], abs=0.03)


def test_colours_are_drawn_once_for_each_clip():
    decoder, rows = vt.VideoDecoder(BASE, dtype="float32", seed=0), np.tile([0, 9], (200, 1))
    tiny = [vt.Resize((1, 1))]
    plain = decoder.get_frames_at(rows, transforms=tiny).data
    factors = (decoder.get_frames_at(rows, transforms=[*tiny, vt.ColorJitter(0.4)]).data / plain).reshape(200, -1)
    assert np.ptp(factors, axis=1).max() < 1e-4
    assert np.allclose(np.quantile(factors, [0, 0.5, 1]), [0.6, 1, 1.4], atol=0.05)
    greyed = decoder.get_frames_at(rows, transforms=[*tiny, vt.RandomGrayscale(0.3)]).data
    is_grey = np.ptp(greyed, axis=2).reshape(200, 2) == 0
    assert (is_grey[:, 0] == is_grey[:, 1]).all() and 40 < is_grey[:, 0].sum() < 80


def pillow_lanczos(size):
    def resize(image):
        planes = (Image.fromarray(plane.astype(np.float32)).resize(size[::-1], Image.LANCZOS) for plane in image)
        return np.stack([np.asarray(plane, np.float64) for plane in planes])

    return resize


@pytest.mark.usefixtures("either_kernel")
@pytest.mark.parametrize("size", [(50, 70), (7, 5), (120, 333), (301, 160), (1, 1)])
def test_lanczos_is_pillows(size):
    got = vt.VideoDecoder(BASE, transforms=[vt.Resize(size, "lanczos")])[3]
    assert oracle.levels_apart(got, oracle.model(picture(BASE), pillow_lanczos(size))) <= 0.6
    squares = 255 * (np.random.default_rng(0).random((1, 120, 160, 3)) < 0.5).astype(np.uint8)  # they overshoot most
    got = vt.to_tensor(squares, transforms=[vt.Resize(size, "lanczos")])[0]
    assert oracle.levels_apart(got, pillow_lanczos(size)(squares[0].transpose(2, 0, 1) / 255).clip(0, 1)) <= 0.6


@pytest.mark.usefixtures("either_kernel")
@pytest.mark.parametrize(
    ("size", "resized", "corner"),
    [((60, 60), (60, 80), (0, 10)), ((30, 80), (60, 80), (15, 0)), ((241, 100), (241, 321), (0, 110))],
)
def test_resize_to_cover(size, resized, corner):
    def cover(image):
        return oracle.resize(image, resized)[:, corner[0] :, corner[1] :][:, : size[0], : size[1]]

    got = vt.VideoDecoder(BASE, transforms=[vt.ResizeToCover(size)])[3]
    assert oracle.levels_apart(got, oracle.model(picture(BASE), cover)) <= 0.6


def test_covering_never_pads():
    rng = np.random.default_rng(0)
    for height, width, *size in rng.integers(1, 90, (300, 4)).tolist():
        white = np.full((1, height, width, 3), 255, np.uint8)
        result = vt.to_tensor(white, transforms=[vt.ResizeToCover(size)])
        assert result.shape == (1, 3, *size) and result.min() == 255


@pytest.mark.usefixtures("either_kernel")
@pytest.mark.parametrize(
    ("path", "size", "corners"),
    [
        (BASE, (60, 60), [(0, 0), (0, 10), (0, 20)]),
        (BASE, (40, 50), [(10, 0), (10, 15), (10, 30)]),
        (BASE, (40, 80), [(0, 0), (10, 0), (20, 0)]),
        (odd("rot90.mp4"), (60, 60), [(0, 0), (10, 0), (20, 0)]),
    ],
)
def test_three_crops(path, size, corners):
    decoder = vt.VideoDecoder(path, transforms=[vt.Resize(60), vt.ThreeCrop(size)])
    resized = (60, 80) if path == BASE else (80, 60)
    batch = decoder.get_frames_at([[4, 2], [7, 7]])
    assert batch.indices.tolist() == [[4, 2]] * 3 + [[7, 7]] * 3
    for clip, (top, left) in zip(batch, corners * 2, strict=True):
        whole = oracle.clip_model(path, clip.indices, lambda image: oracle.resize(image, resized))
        assert oracle.levels_apart(clip.data, whole[..., top : top + size[0], left : left + size[1]]) <= 0.6
        assert np.allclose(clip.geometry[:, 2], (-left, -top))
    assert np.array_equal(decoder.get_frames_at([4, 2]).data, batch.data[:3])


def test_three_crops_share_their_draws_and_their_decoding():
    transforms = [vt.RandomResizedCrop((20, 60)), vt.ColorJitter(0.5), vt.RandomHorizontalFlip()]
    decoder, clips = vt.VideoDecoder(odd("one_gop.mp4")), {"num_clips": 4, "num_frames_per_clip": 2, "seed": 1}
    whole = clips_at_regular_indices(decoder, transforms=transforms, **clips).data
    decoded = decoder.stats.frames_decoded
    crops = clips_at_regular_indices(decoder, transforms=[*transforms, vt.ThreeCrop(20)], **clips).data
    assert decoder.stats.frames_decoded <= 2 * decoded
    assert np.array_equal(np.concatenate([crops[0::3], crops[1::3], crops[2::3]], -1), whole)


def test_three_crops_in_a_plan():
    plan, transforms = ReadPlan([BASE], [0, 0], [3, 4], num_frames_per_clip=3), [vt.ThreeCrop(120)]
    for sample in plan.iterate(transforms=transforms, layout="CNHW"):
        expected = vt.VideoDecoder(BASE, transforms=transforms, layout="CNHW").get_frames_at(sample.indices)
        assert np.array_equal(sample.data, expected.data) and np.array_equal(sample.geometry, expected.geometry)


@pytest.mark.usefixtures("either_kernel")
@pytest.mark.parametrize("kind", [list, np.array, torch.tensor, np.asfortranarray])
def test_indices_of_two_dimensions(kind):
    rows = [[5, 40, -1], [40, 0, 0]]
    batch = vt.VideoDecoder(BASE).get_frames_at(kind(rows), transforms=[vt.RandomResizedCrop(30)], seed=0)
    assert batch.indices.tolist() == [[5, 40, 59], [40, 0, 0]] and not np.array_equal(*batch.geometry)
    for clip in batch:
        model = oracle.clip_model(BASE, clip.indices, oracle.following(clip.geometry, (30, 30)))
        assert oracle.levels_apart(clip.data, model) <= 0.6


def test_empty_and_huge_rows():
    decoder = vt.VideoDecoder(BASE)
    for shape in [(0, 4), (4, 0)]:
        assert decoder.get_frames_at(np.zeros(shape, int)).data.shape == (*shape, 3, 120, 160)
    for rows in (np.broadcast_to(0, (2, 10**12)), [range(10**12)]):
        with pytest.raises(vt.LimitError):
            decoder.get_frames_at(rows)


@pytest.mark.parametrize(
    ("transforms", "message"),
    [
        (lambda: [v2.ColorJitter(0.4)], "use vidtensor.ColorJitter"),
        (lambda: [vt.Normalize(0, 1), vt.ColorJitter(0.4)], "before Normalize"),
        (lambda: [vt.Letterbox(99), vt.RandomGrayscale(0)], "before padding"),
        (lambda: [vt.ColorJitter(hue=0.6)], "hue"),
        (lambda: [vt.ColorJitter(-0.1)], "brightness"),
        (lambda: [vt.ColorJitter(contrast=(2, 1))], "contrast"),
        (lambda: [vt.RandomGrayscale(2)], "from 0 to 1"),
        (lambda: [vt.ThreeCrop(121)], "does not fit"),
        (lambda: [vt.ThreeCrop(9), vt.ThreeCrop(3)], "only one"),
        (lambda: [vt.ResizeToCover(9), vt.Resize(3)], "both resize"),
    ],
)
def test_lists_that_are_refused(transforms, message):
    with pytest.raises(ValueError, match=message):
        vt.VideoDecoder(BASE, dtype="float32").get_frames_at([0], transforms=transforms())


def test_calls_without_an_axis_for_three_crops():
    decoder = vt.VideoDecoder(BASE, transforms=(crops := [vt.ThreeCrop(9)]))
    calls = [lambda: decoder[:3], lambda: decoder.get_frame_at(0), lambda: next(iter(decoder))]
    for call in [*calls, lambda: vt.to_tensor(np.zeros((3, 9, 20, 3), np.uint8), transforms=crops)]:
        with pytest.raises(ValueError, match="no axis"):
            call()
