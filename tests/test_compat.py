"""The drop-in against the installed torchcodec, which is the authority."""

import copy
import dataclasses
import importlib
import inspect
import io
import json
import pickle
import random
import shutil
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import torch
from torchvision.transforms import v2
from videos import BASE, X264, encode, ffmpeg, odd, open_files, run_python

import vidtensor.compat.torchcodec as ours

pytestmark = pytest.mark.plain_build

# Even-sized 8-bit 4:2:0, which torchcodec reads rightly.
FILES = ["base.mp4", "bt709_pc.mp4", "editlist.mp4", "fragmented.mp4", "ntsc_late.mp4", "start5.mp4", "rot90.mp4"]
FILES += ["opengop_hevc.mp4", "av1_g2.mp4", "three_frames.mp4", "sar.mp4", "nocount.mkv", "recorder.webm"]


@pytest.fixture
def theirs():
    return importlib.import_module("torchcodec")


def outcome(call, *arguments):
    """The result or the exception, and the next number of torch's generator."""
    torch.manual_seed(7)
    try:
        return call(*arguments), int(torch.randint(2**31, ()))
    except Exception as error:
        return error, None


def check_same(got, expected, what, levels=4):
    (got, next_draw), (expected, expected_draw) = got, expected
    if isinstance(expected, Exception):
        assert isinstance(got, type(expected)), (what, got, expected)
        return
    assert type(got).__name__ == type(expected).__name__ and next_draw == expected_draw, (what, got)
    if not isinstance(expected, torch.Tensor):
        for name in ("pts_seconds", "duration_seconds"):
            torch.testing.assert_close(
                getattr(got, name), getattr(expected, name), rtol=0, atol=0, msg=f"{what} {name}"
            )
        assert repr(got) == repr(expected)
        got, expected = got.data, expected.data
    assert (got.shape, got.dtype, got.device) == (expected.shape, expected.dtype, expected.device), what
    # A single frame of torchcodec's may have padded rows, and the stride of a side of 1 says nothing.
    assert got.stride() == expected.stride() or not expected.numel() or 1 in got.shape or got.ndim == 3, what
    assert np.argsort(got.stride()[-3:]).tolist() == np.argsort(expected.stride()[-3:]).tolist() or not got.numel()
    if levels and expected.numel():
        assert (got.float() - expected.float()).abs().max() <= levels / (255 if got.is_floating_point() else 1), what


def random_call(rng, decoder):
    """Python source, about a tenth of it invalid."""
    count, begin, end = len(decoder), decoder.metadata.begin_stream_seconds, decoder.metadata.end_stream_seconds

    def index():
        return rng.randint(-count - 2, count + 1)

    def time():
        on_a_frame = decoder.get_frame_at(rng.randrange(count)).pts_seconds
        return rng.choice([rng.uniform(begin - 0.05, end + 0.05)] * 6 + [on_a_frame] * 3 + [begin, end])

    def several(make):
        return rng.choice(["{}", "torch.tensor({})", "np.array({})"]).format([make() for _ in range(rng.randrange(5))])

    def some(**choices):
        given = {name: rng.choice(values) for name, values in choices.items() if rng.random() < 0.6}
        return ", ".join(f"{name}={value!r}" for name, value in given.items())

    counts, policies = [0, *range(1, 6)] + [2, 3] * 5, ["repeat_last", "wrap", "error"] * 5 + ["pad"]
    clip = {"num_frames_per_clip": counts, "policy": policies}
    by_index = {
        "num_indices_between_frames": counts,
        "sampling_range_start": [rng.randint(-count, count)],
        "sampling_range_end": [index()],
    }
    by_time = {
        "seconds_between_frames": [0, 0.01, 0.1, 0.1, 0.25, 1],
        "sampling_range_start": [time()],
        "sampling_range_end": [time()],
    }
    interval = rng.choice([0, 0.1, 0.4, 0.4, 3])
    fps, step = rng.choice([None, None, 0, 2.5, 10, 30, 47]), rng.choice([1, 1, 2, 7, 7, 0, -1])
    return rng.choice(
        [
            f"decoder[{index()}]",
            f"decoder[{index()}:{index()}:{step}]",
            f"decoder.get_frame_at({index()})",
            f"decoder.get_frames_at({several(index)})",
            f"decoder.get_frames_in_range({index()}, {index()}, {step})",
            f"decoder.get_frame_played_at({time()!r})",
            f"decoder.get_frames_played_at({several(time)})",
            f"decoder.get_frames_played_in_range(*{sorted([time(), time()])[:: rng.choice([1] * 9 + [-1])]}, {fps})",
            f"decoder.get_all_frames({fps})",
            f"samplers.clips_at_random_indices(decoder, {some(num_clips=counts, **clip, **by_index)})",
            f"samplers.clips_at_regular_indices(decoder, {some(num_clips=counts, **clip, **by_index)})",
            f"samplers.clips_at_random_timestamps(decoder, {some(num_clips=counts, **clip, **by_time)})",
            f"samplers.clips_at_regular_timestamps(decoder, "
            f"seconds_between_clip_starts={interval}, {some(**clip, **by_time)})",
        ]
    )


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(
    "calls", [40, pytest.param(120, marks=pytest.mark.costly), pytest.param(2000, marks=pytest.mark.slow)]
)
def test_random_calls(name, calls, theirs):
    rng, results = random.Random(f"{name} {calls}"), 0
    for _ in range(calls // 20):
        options = {"dimension_order": rng.choice(["NCHW", "NHWC"]), "num_ffmpeg_threads": rng.choice([0, 1, 2])}
        decoder = ours.decoders.VideoDecoder(odd(name), **options)
        for _ in range(20):
            call = random_call(rng, decoder)
            # What torchcodec gives for a time can depend on its earlier calls, so its decoder is new each time.
            sides = {ours: decoder, theirs: theirs.decoders.VideoDecoder(odd(name), **options)}
            got, expected = (
                outcome(eval, call, {"decoder": own, "samplers": library.samplers, "torch": torch, "np": np})
                for library, own in sides.items()
            )
            check_same(got, expected, call)
            results += expected[1] is not None
    assert results > calls / 3


def test_signatures(theirs):
    def parameters(function):
        return [(p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()]

    for module in ("decoders", "samplers", "transforms"):
        for name in set(getattr(ours, module).__all__) - {"CpuFallbackStatus", "DecoderTransform"}:
            assert parameters(getattr(getattr(ours, module), name)) == parameters(
                getattr(getattr(theirs, module), name)
            )
    for name, method in vars(theirs.decoders.VideoDecoder).items():
        if name.startswith("get_"):
            assert parameters(getattr(ours.decoders.VideoDecoder, name)) == parameters(method)


@pytest.mark.parametrize("name", [*FILES[:-1], "plain.ts", "hlg10.mp4", "cover.mp4"])
def test_metadata(name, theirs):
    got, expected = (library.decoders.VideoDecoder(odd(name)) for library in (ours, theirs))
    if name == "av1_g2.mp4":  # where dav1d says that pixels are square, and the header nothing
        expected.metadata.pixel_aspect_ratio = 1
    for field, value in dataclasses.asdict(expected.metadata).items():
        assert getattr(got.metadata, field) == (pytest.approx(value, rel=1e-9) if type(value) is float else value), (
            field
        )
    assert [line.split(":")[0] for line in repr(got.metadata).split("\n")] == [
        line.split(":")[0] for line in repr(expected.metadata).split("\n")
    ]
    assert (len(got), got.stream_index, str(got.cpu_fallback)) == (
        len(expected),
        expected.stream_index,
        str(expected.cpu_fallback),
    )
    assert not got.cpu_fallback and got.cpu_fallback.status_known


def test_approximate_mode_and_mappings(theirs):
    frames = [{"pts": 512 * i, "duration": 512, "key_frame": int(i % 15 == 0)} for i in range(60)]
    for options in ({"seek_mode": "approximate"}, {"custom_frame_mappings": json.dumps({"frames": frames})}):
        got, expected = (library.decoders.VideoDecoder(BASE, **options) for library in (ours, theirs))
        check_same(outcome(got.get_frames_at, [50, 3]), outcome(expected.get_frames_at, [50, 3]), options)
    got, expected = (library.decoders.VideoDecoder(BASE, seek_mode="approximate") for library in (ours, theirs))
    assert dataclasses.asdict(got.metadata) == dataclasses.asdict(expected.metadata)
    assert got._get_key_frame_indices().tolist() == [0, 15, 30, 45]


def test_every_kind_of_source():
    data, expected = BASE.read_bytes(), ours.decoders.VideoDecoder(BASE)[9]
    with BASE.open("rb") as file:
        for source in (
            str(BASE),
            BASE.as_uri(),
            data,
            torch.tensor(list(data), dtype=torch.uint8),
            file,
            io.BytesIO(data),
        ):
            assert torch.equal(ours.decoders.VideoDecoder(source)[9], expected)
    assert len(list(ours.decoders.VideoDecoder(odd("three_frames.mp4")))) == 3


@pytest.mark.parametrize(
    "transforms",
    [
        "[t.CenterCrop((113, 153))]",
        "[t.RandomCrop((50, 61)), v2.RandomCrop((20, 20))]",
        "[v2.CenterCrop((50, 51))]",
        "[t.Resize((60, 50)), t.RandomCrop((30, 30))]",
        "[v2.Resize((60, 80)), t.CenterCrop((50, 50)), t.Resize((64, 64))]",
    ],
)
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
def test_transforms_and_dtypes(transforms, dtype, theirs):
    """On a smooth picture, since torchcodec clips before it resizes, and interpolates chroma for floats."""
    picture = (
        "-f lavfi -i color=s=160x120:r=30:d=0.2,geq=lum='60+X/2+Y/3+8*sin(X/4)+8*sin(Y/3)':cb='100+X/4':cr='150-Y/4'"
    )
    path = encode("smooth.mp4", X264, picture.replace("'", "\\'"))

    def read(library, key):
        given = eval(transforms, {"t": library.transforms, "v2": v2})
        return library.decoders.VideoDecoder(path, transforms=given, output_dtype=dtype)[key]

    for key in (2, slice(1, 4), slice(0, 0)):
        check_same(outcome(read, ours, key), outcome(read, theirs, key), key)


def test_auto_is_float_for_deep_video():
    for name, dtype in {"base.mp4": torch.uint8, "hlg10.mp4": torch.float32}.items():
        assert ours.decoders.VideoDecoder(odd(name), output_dtype="auto")[0].dtype == dtype


@pytest.mark.parametrize(
    ("call", "fragment"),
    [
        ("D(3)", "Unknown source type"),
        ("D(open(B))", "binary reading"),
        ("D('missing.mp4')", "Could not open"),
        ("D(b'')", ""),
        ("D(b'no video' * 99)", ""),
        ("D(torch.zeros(9))", "must be"),
        ("D('sound.wav')", "best video stream is unknown"),
        ("D('sound.wav', stream_index=0)", "not a video stream"),
        ("D(B, stream_index=3)", "is not a valid stream"),
        ("D(B, seek_mode='fast')", "Invalid seek mode"),
        ("D(B, dimension_order='CHWN')", "Invalid dimension order"),
        ("D(B, output_dtype=torch.float16)", "Invalid output_dtype"),
        ("D(B, num_ffmpeg_threads=None)", "should be an int"),
        ("D(B, device='mps')", "device"),
        ("D(B, custom_frame_mappings='{')", "Invalid custom frame mappings"),
        ("D(B, custom_frame_mappings='{}')", "Invalid custom frame mappings"),
        ("""D(B, custom_frame_mappings=b'{"frames": [{"pts": 0}]}')""", "Invalid custom frame mappings"),
        ("D(B, custom_frame_mappings='{}', seek_mode='approximate')", "incompatible"),
        ("D(B, transforms=[t.CenterCrop((200, 9))])", "greater than"),
        ("D(B, transforms=[t.RandomCrop((200, 9))])", "smaller than the crop size"),
        ("D(B, transforms=[t.Resize((0, 9))])", "positive"),
        ("t.Resize((9,))", "(height, width) pair"),
        ("D(B, transforms=[v2.Resize(9)])", "(height, width) pair"),
        ("D(B, transforms=[v2.Resize((9, 9), antialias=False)])", "antialias"),
        ("D(B, transforms=[v2.Resize((9, 9), v2.InterpolationMode.BICUBIC)])", "bilinear"),
        ("D(B, transforms=[v2.RandomCrop((9, 9), fill=3)])", "fill"),
        ("D(B, transforms=[v2.RandomHorizontalFlip()])", "Unsupported transform"),
        ("D(B)['0']", "Unsupported key type"),
        ("D(B)[60]", "must be less than"),
        ("D(B)[-61]", "negative indices must have an absolute value less than the number of frames"),
        ("D(B).get_frame_at(1.0)", "int"),
        ("D(B).get_frames_at([1.5])", "Long but found Float"),
        ("D(B).get_frame_played_at(2)", "Invalid pts in seconds"),
        ("D(B).get_frames_played_at([-1])", "must be greater than or equal to"),
        ("D(B).get_frames_played_at(['a'])", "Couldn't convert timestamps input to a tensor"),
        ("D(B).get_frames_played_in_range(1, 3)", "Invalid stop seconds"),
        ("D(B).get_all_frames(-1)", "fps must be positive"),
        ("library.samplers.clips_at_random_indices(D(B), num_clips=0)", "must be > 0"),
        ("library.samplers.clips_at_random_indices(D(B), policy='pad')", "Invalid policy"),
        ("library.Frame(torch.zeros(3), 0, 0)", "3-dimensional"),
        ("library.FrameBatch(torch.zeros(2, 3, 4, 4), torch.zeros(3), torch.zeros(3))", "leading dimensions"),
        ("library.decoders.set_cuda_backend('cuvid').__enter__()", "Invalid CUDA backend"),
    ],
)
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_errors(call, fragment, theirs):
    if "sound" in call:
        ffmpeg("-f lavfi -i sine=d=0.1 sound.wav")
    errors = []
    for library in (ours, theirs):
        names = {"D": library.decoders.VideoDecoder, "B": BASE, "t": library.transforms, "library": library}
        errors.append(outcome(eval, call, names | {"torch": torch, "v2": v2})[0])
        assert isinstance(errors[-1], Exception) and fragment in str(errors[-1]), errors
    assert isinstance(errors[0], type(errors[1])), errors


def test_frames_unpack_and_batches_stay_batches():
    decoder = ours.decoders.VideoDecoder(BASE)
    data, pts, duration = decoder.get_frame_at(3)
    batch = decoder.get_frames_at([1, 3])
    assert (pts, duration) == (0.1, 1 / 30) and torch.equal(data, batch[1].data)
    assert [(type(one), one.pts_seconds.shape) for one in batch] == [(ours.FrameBatch, ())] * 2


def test_callers_may_set_attributes():
    decoder = ours.decoders.VideoDecoder(BASE)
    decoder._hf_encoded, decoder.metadata.path, decoder.metadata.color_space = {}, "a.mp4", "bt709"
    twin = pickle.loads(pickle.dumps(decoder.metadata))
    assert (twin, twin.path, twin.color_space, twin.pixel_format) == (decoder.metadata, "a.mp4", "bt709", "yuv420p")
    stored = pickle.loads((Path(__file__).parent / "fixtures" / "compat.pickle-1").read_bytes())
    assert stored["metadata"] == ours.decoders.VideoDecoder(BASE).metadata
    assert stored["batch"].pts_seconds.tolist() == [0.1] and stored["transform"].size == (2, 2)


def test_it_needs_no_torchcodec():
    code = """
        from vidtensor.compat.torchcodec.decoders import VideoDecoder
        assert VideoDecoder(sys.argv[1])[0].shape == (3, 120, 160)
        assert not {"torchcodec", "torchvision"} & set(sys.modules)
    """
    run_python(code, BASE)


@pytest.mark.parametrize(
    "call",
    [
        "D(B).get_all_frames(Fraction(30000, 1001))",
        "D(B).get_all_frames(np.float32(3))",
        "D(B, transforms=[library.transforms.CenterCrop((60.0, 80.0))])[3]",
        "D(B, transforms=[real.transforms.RandomCrop((60, 80))])[3]",
        "D(f'file:{B}')[3]",
        "copy.copy(D(B))[3]",
        "type('Short', (D,), {'__len__': lambda self: 10, '_batch': None})(B).get_frames_at([-1, 20])",
        "s.clips_at_random_indices(D(B), num_clips=9, num_frames_per_clip=3, sampling_range_start=-100)",
        "s.clips_at_regular_indices(D(B), num_clips=3, sampling_range_start=4.0, sampling_range_end=30.0)",
        "s.clips_at_regular_indices(D(B), num_frames_per_clip=3, num_indices_between_frames=torch.tensor(2))",
        "D('nosuchscheme://x')",
        "D(B, num_ffmpeg_threads=2.0)",
    ],
)
def test_loosely_typed_calls(call, theirs):
    def run(library):
        names = {"D": library.decoders.VideoDecoder, "s": library.samplers, "t": library.transforms, "B": BASE}
        return outcome(
            eval, call, globals() | names | {"library": library, "real": theirs, "copy": copy, "Fraction": Fraction}
        )

    expected = run(theirs)
    assert isinstance(expected[0], Exception) == ("nosuch" in call or "threads" in call), expected
    check_same(run(ours), expected, call)


def test_metadata_outlives_the_source():
    with BASE.open("rb") as file:
        metadata = ours.decoders.VideoDecoder(file).metadata
    assert vars(metadata) == dataclasses.asdict(metadata) and metadata.pixel_format == "yuv420p"
    before = len(open_files())
    kept = [
        ours.decoders.VideoDecoder(source).metadata
        for source in (BASE, BASE.read_bytes(), shutil.copy(BASE, "gone.mp4"))
    ]
    Path("gone.mp4").unlink()
    assert (
        len(open_files()) <= before
        and kept[:2] == [metadata] * 2
        and (kept[2].width, kept[2].pixel_format) == (160, None)
    )
