"""How a picture is shown by default: HDR, crops, orientation, pixel aspect, and tags that are overridden."""

import io
import os
import pickle
import struct
import subprocess
from fractions import Fraction
from pathlib import Path

import numpy as np
import oracle
import pytest
import torch
from PIL import Image, ImageOps
from torchvision.transforms import v2
from videos import BASE, MORE_CLIPS, X264, X265, case, encode, ffmpeg, odd

import vidtensor as vt
from vidtensor.data import FrameCache, ReadPlan
from vidtensor.torch import ClipDataset

# ---- HDR ----


def encoded_model(path):
    return oracle.model(next(oracle.sequential_decode(path)))


@pytest.mark.parametrize(("name", "peak"), [("hdr_pq_ramp.mp4", 1000), ("hdr_pq_4000.mp4", 4000)])
def test_hdr_is_mapped_by_default_on_every_path_to_its_own_peak(name, peak):
    import av  # which the GPU bundle does without

    path = case(name)
    expected, decoder = oracle.tone_mapped(encoded_model(path), "smpte2084", peak=peak), vt.VideoDecoder(path)
    raw, first = decoder.get_raw_frame_at(0), ClipDataset([path], num_frames_per_clip=5)[0]["video"][0].numpy()
    with av.open(str(path)) as container:
        in_memory = [raw, pickle.loads(pickle.dumps(raw)), next(container.decode(video=0))]
    planned = [sample.data[0] for sample in ReadPlan([path], [0, 0], [0, 0]).iterate()]
    shown = np.asarray(Image.open(io.BytesIO(raw._repr_png_()))).transpose(2, 0, 1)
    for got in (
        decoder[0],
        decoder.get_frame_at(0, dtype="float32").data,
        first,
        shown,
        *planned,
        *vt.to_tensor(in_memory),
    ):
        assert oracle.levels_apart(got, expected) <= 0.6
    assert oracle.levels_apart(decoder.get_frame_at(0, dtype="uint16", tone_map=True).data, expected) <= 0.1
    for encoded in ({"dtype": "uint16"}, {"tone_map": False}):
        assert oracle.levels_apart(decoder.get_frame_at(0, **encoded).data, encoded_model(path)) <= 0.6
    assert np.abs(decoder[-1].astype(int) - decoder[0]).max() <= 3  # though it carries no metadata itself


def test_highlights_stay_apart_and_grey_stays_grey():
    row = vt.VideoDecoder(case("hdr_pq_ramp.mp4"))[0][:, 8].astype(int)
    assert np.abs(row[1, [148, 166, 182, 192]] - [172, 204, 234, 255]).max() <= 9
    assert np.ptp(row, axis=0).max() <= 1


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("copy.mkv", f"-i {case('hdr_pq_4000.mp4')} -c copy"),
        ("copy.ts", f"-i {case('hdr_pq_4000.mp4')} -c copy"),
        ("level.mp4", f"-i {case('hdr_pq_4000.mp4')} -map_metadata -1 -vf sidedata=delete {X265}:max-cll=4000,400"),
    ],
)
def test_the_peak_is_found_in_any_container_and_from_the_light_level(name, options):
    ffmpeg(f"{options} {name}")
    expected = oracle.tone_mapped(encoded_model(name), "smpte2084", peak=4000)
    assert oracle.levels_apart(vt.VideoDecoder(name)[0], expected) <= 0.6


@pytest.mark.parametrize("format", ["jpeg", "lossless"])
def test_a_cache_of_hdr_gives_both_kinds_of_values(format, recwarn):
    path = case("hdr_pq_4000.mp4")
    plan, cache = ReadPlan([path], [0], [0]), FrameCache.build([path], "cache", format=format, progress=False)
    mapped = oracle.tone_mapped(encoded_model(path), "smpte2084", peak=4000)
    assert oracle.levels_apart(next(plan.iterate(cache=cache)).data[0], mapped) <= (4 if format == "jpeg" else 0.6)
    assert not recwarn
    assert oracle.levels_apart(next(plan.iterate(cache=cache, dtype="uint16")).data[0], encoded_model(path)) <= 0.1
    assert len(recwarn) == (format == "jpeg")


@pytest.mark.slow
@pytest.mark.skipif(not (MORE_CLIPS and os.environ.get("VIDTENSOR_FFMPEG_8")), reason="needs real clips and FFmpeg 8")
@pytest.mark.parametrize(
    "name", ["hdr10-av1.mp4", "sample_with_colr_mdcv_and_clli.mp4", "sample_edit_list.mp4", "0.ts"]
)
def test_real_hdr_is_no_more_overexposed_than_by_ffmpeg(name):
    path = MORE_CLIPS / "real" / name
    mapping = "select='not(mod(n,10))',scale=out_transfer=bt709:out_primaries=bt709:intent=perceptual,format=rgb24"
    command = [
        os.environ["VIDTENSOR_FFMPEG_8"],
        "-i",
        path,
        "-vf",
        mapping,
        "-fps_mode",
        "passthrough",
        "-f",
        "rawvideo",
        "-",
    ]
    ours = vt.VideoDecoder(path, layout="NHWC")[::10]
    theirs = np.frombuffer(subprocess.run(command, capture_output=True, check=True).stdout, np.uint8).reshape(
        ours.shape
    )
    our_share, their_share = ((frames.max(axis=3) >= 250).mean() for frames in (ours, theirs))
    print(f"{name}: {our_share:.1%} of pixels reach 250, and {their_share:.1%} of FFmpeg's")
    assert abs(our_share - their_share) <= 0.05


# ---- Crops ----


def with_aperture(path, width, height, x_offset, y_offset):
    """crop_clap.mp4 with another clean aperture."""
    data = bytearray(Path(path).read_bytes())
    struct.pack_into(">8i", data, data.rindex(b"clap") + 4, width, 1, height, 1, x_offset, 1, y_offset, 1)
    return bytes(data)


def check_crop(source, whole, top, left, height, width):
    expected = oracle.clip_model(whole, [0, 37])[:, :, top : top + height, left : left + width]
    decoder = vt.VideoDecoder(source, threads=2)
    again = vt.VideoDecoder(source, index=decoder.index)
    assert (decoder.metadata.height, decoder.metadata.width) == (height, width)
    raw = vt.to_tensor([decoder.get_raw_frame_at(index) for index in (0, 37)])
    [planned, _] = ReadPlan([source], [0, 0], [[0, 37]] * 2).iterate()
    for got in (decoder.get_frames_at([0, 37]).data, again.get_frames_at([0, 37]).data, raw, planned.data):
        assert oracle.levels_apart(got, expected) <= 0.6
    return decoder


@pytest.mark.parametrize(
    ("aperture", "rectangle"),
    [
        ((128, 72, 0, 0), (12, 16, 72, 128)),
        ((100, 50, -30, 11), (34, 0, 50, 100)),
        ((126, 70, 0, 0), (12, 16, 70, 126)),  # FFmpeg moves an odd edge to where a chroma sample begins
        ((127, 71, 0, 0), (12, 16, 70, 126)),
        ((170, 72, 0, 0), (0, 0, 96, 160)),
        ((0, 0, 0, 0), (0, 0, 96, 160)),
    ],
)
def test_a_clean_aperture(aperture, rectangle):
    check_crop(with_aperture(case("crop_clap.mp4"), *aperture), case("crop_clap.mp4"), *rectangle)


def test_a_matroska_crop():
    """The crop takes the place of elements of the same length, so that no size or offset changes."""
    whole = encode("whole.mkv", f"{X264} -vf setsar=2 -metadata:s:v title={'x' * 13} -write_crc32 0")
    data = whole.read_bytes()
    title = b"\x53\x6e\x8d" + b"x" * 13
    video = data.index(b"\xb0\x81\x60\xba\x81\x40")
    crop = b"\x54\xcc\x81\x08\x54\xdd\x81\x18\x54\xbb\x81\x04\x54\xaa\x81\x0c"
    assert len(crop) == len(title) and data.index(title) < video
    data = data[: video - 1] + bytes([data[video - 1] + len(crop)]) + crop + data[video:]
    decoder = check_crop(data.replace(title, b""), whole, 4, 8, 48, 64)
    assert decoder.metadata.pixel_aspect_ratio == Fraction(192 * 48, 64 * 64)


def test_a_crop_comes_before_the_rotation_and_reaches_the_cache():
    turned = Path("turned.mp4")
    data = bytearray(case("crop_clap.mp4").read_bytes())
    struct.pack_into(">5i", data, data.index(b"tkhd") + 44, 0, -1 << 16, 0, 1 << 16, 0)
    turned.write_bytes(data)
    turned.write_bytes(with_aperture(turned, 100, 50, -30, 11))
    expected = np.rot90(oracle.clip_model(case("crop_clap.mp4"), [5])[:, :, 34:84, :100], 1, (2, 3))
    cache = FrameCache.build([turned], "cache", format="lossless", progress=False)
    for given in (None, cache):
        assert oracle.levels_apart(next(ReadPlan([turned], [0], [5]).iterate(cache=given)).data, expected) <= 0.6


# ---- Orientation ----


def test_an_orientation_that_only_keyframes_carry_holds_for_all_frames():
    pictures = list(oracle.sequential_decode(case("orientation_sei.mp4")))
    assert pictures[0].display != (1, 0, 0, 1)
    decoder = oracle.check_video(
        case("orientation_sei.mp4"), pictures=[it._replace(display=pictures[0].display) for it in pictures]
    )
    assert (decoder.metadata.width, decoder.metadata.height) == (96, 160)


@pytest.mark.parametrize(
    "how", ["rotate=90", "rotate=270:flip=horizontal", "rotate=90:flip=vertical", "flip=horizontal"]
)
@pytest.mark.parametrize("container", ["mp4", "ts"])
def test_every_orientation_in_an_sei_message(how, container):
    path = encode(f"a.{container}", f"{X264} -frames:v 3 -bsf:v h264_metadata=display_orientation=insert:{how}")
    picture = next(oracle.sequential_decode(path))
    assert picture.display != (1, 0, 0, 1)
    assert oracle.levels_apart(vt.VideoDecoder(path)[0], oracle.model(picture)) <= 0.6


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("container", ["avi", "mov"])
def test_exif_in_motion_jpeg(orientation, container):
    exif = Image.Exif()
    exif[0x112] = orientation
    Image.fromarray(vt.VideoDecoder(BASE, layout="NHWC")[0]).save("a.jpg", exif=exif, subsampling=0)
    ffmpeg(f"-f mjpeg -i - -c copy a.{container}", Path("a.jpg").read_bytes() * 3)
    expected = np.asarray(ImageOps.exif_transpose(Image.open("a.jpg")))
    got = vt.VideoDecoder(f"a.{container}", layout="NHWC")[2]
    assert got.shape == expected.shape and np.abs(got - expected.astype(int)).max() <= 4


@pytest.mark.parametrize("name", ["rot90.mp4", "rot_flip.mp4"])
def test_to_tensor_turns_a_pyav_frame(name):
    import av  # which the GPU bundle does without

    with av.open(str(odd(name))) as container:
        frame = next(container.decode(video=0))
    assert oracle.levels_apart(vt.to_tensor([frame, frame]), oracle.clip_model(odd(name), [0, 0])) <= 0.6


def test_to_tensor_carries_a_keyframes_orientation_on():
    import av  # which the GPU bundle does without

    path = case("orientation_sei.mp4")
    with av.open(str(path)) as turned, av.open(str(BASE)) as plain:
        frames, others = list(turned.decode(video=0)), list(plain.decode(video=0))
    assert (vt.to_tensor(frames) == vt.VideoDecoder(path)[:]).all()
    resize = {"transforms": [vt.Resize((16, 16))]}
    assert (vt.to_tensor([frames[0], others[5]], **resize)[1] == vt.VideoDecoder(BASE, **resize)[5]).all()
    with pytest.raises(ValueError, match="give SquarePixels to a decoder"):
        vt.to_tensor(frames, transforms=[vt.SquarePixels()])


def test_an_animated_avif_gives_its_colour():
    decoder = vt.VideoDecoder(case("alpha_track.avif"))
    assert len(decoder) == 12 and np.abs(decoder[0].mean(axis=(1, 2)) - (217, 64, 20)).max() < 1.5


# ---- Pixel aspect, padding and tags ----


@pytest.mark.parametrize(
    ("transforms", "size"),
    [
        ([vt.SquarePixels()], (120, 228)),
        ([vt.SquarePixels(), vt.SquarePixels()], (120, 228)),
        ([vt.SquarePixels(), vt.Resize(60)], (60, 114)),
        ([vt.Resize(60), vt.SquarePixels()], (60, 114)),
        ([vt.SquarePixels(), vt.Resize((30, 30), "bilinear")], (30, 30)),
    ],
    ids=str,
)
def test_square_pixels_fold_into_one_resize(transforms, size):
    expected = oracle.clip_model(odd("sar.mp4"), [9], lambda image: oracle.resize(image, size))
    cache = FrameCache.build([odd("sar.mp4")], "cache", format="lossless", progress=False)
    plan = ReadPlan([odd("sar.mp4")], [0], [9])
    planned = [next(plan.iterate(cache=given, transforms=transforms)).data for given in (None, cache)]
    for got in (vt.VideoDecoder(odd("sar.mp4"), transforms=transforms)[9:10], *planned):
        assert oracle.levels_apart(got, expected) <= 0.6


def test_square_pixels_with_random_crops_rotation_and_square_video():
    augment = [vt.SquarePixels(), vt.RandomResizedCrop(24, ratio=(1, 1)), vt.RandomHorizontalFlip()]
    for seed in range(10):
        batch = vt.VideoDecoder(odd("sar.mp4")).get_frames_at([3], transforms=augment, seed=seed)
        assert abs(batch.geometry[0, 0] / batch.geometry[1, 1]) == pytest.approx(64 / 45, rel=0.05)
        model = oracle.clip_model(odd("sar.mp4"), [3], oracle.following(batch.geometry, (24, 24)))
        assert oracle.levels_apart(batch.data, model) <= 0.6
    turned = encode("turned.mp4", "-c copy -metadata:s:v rotate=90", f"-i {odd('sar.mp4')}")
    assert vt.VideoDecoder(turned, transforms=[vt.SquarePixels()])[0].shape == (3, 228, 120)
    assert (vt.VideoDecoder(BASE, transforms=[vt.SquarePixels()])[0] == vt.VideoDecoder(BASE)[0]).all()


@pytest.mark.parametrize("position", range(3))
def test_padding_is_normalised_only_by_what_follows_it(position, either_kernel):
    steps = [v2.Normalize((0.4, 0.5, 0.6), (0.2, 0.3, 0.25)), v2.Normalize((3, 3, 3), (2, 2, 2))]
    steps.insert(position, v2.CenterCrop((140, 170)))
    expected = v2.Compose(steps)(torch.from_numpy(oracle.clip_model(BASE, [0])[0]))
    got = vt.VideoDecoder(BASE, transforms=steps, dtype="float32")[0]
    np.testing.assert_allclose(got, expected, atol=5e-3)
    assert position < 2 or (got[:, 0] == 0).all()


def test_tags_can_be_overridden():
    picture = next(oracle.sequential_decode(BASE))
    for space, matrix, full in [("bt709", 1, False), ("bt2020", 9, True)]:
        decoder = vt.VideoDecoder(BASE, color_space=space, color_range="full" if full else None)
        expected = oracle.model(picture._replace(matrix=matrix, full_range=full))
        for got in (decoder[0], pickle.loads(pickle.dumps(decoder))[0], vt.to_tensor(decoder.get_raw_frame_at(0))[0]):
            assert oracle.levels_apart(got, expected) <= 0.6
    assert (decoder.metadata.color_space, decoder.metadata.color_range) == ("bt2020nc", "pc")
    tagged = next(oracle.sequential_decode(odd("bt709_pc.mp4")))._replace(matrix=5, full_range=False)
    got = vt.VideoDecoder(odd("bt709_pc.mp4"), color_space="bt601", color_range="tv")[0]
    assert oracle.levels_apart(got, oracle.model(tagged)) <= 0.6
    for bad in ({"color_space": "rgb"}, {"color_space": "709"}, {"color_range": "wide"}):
        with pytest.raises(ValueError, match=next(iter(bad))):
            vt.VideoDecoder(BASE, **bad)
