import itertools

import numpy as np
import pytest
import torchcodec.samplers
from torchcodec.decoders import VideoDecoder as Torchcodec
from videos import BASE, X264, encode

import vidtensor as vt
from vidtensor import samplers

POLICIES = ["repeat_last", "wrap", "error"]


def outcome(module, name, decoder, **arguments):
    try:
        return getattr(module, name)(decoder, **arguments).pts_seconds.tolist()
    except ValueError:
        return "refused"


def compare(name, path, grid):
    """Both libraries choose the same frames, or both refuse."""
    ours, theirs, refusals = vt.VideoDecoder(path), Torchcodec(path), []
    cases = list(itertools.product(*grid.values()))
    for number in np.random.default_rng(0).permutation(len(cases))[:150]:
        arguments = dict(zip(grid, cases[number], strict=True))
        expected = outcome(torchcodec.samplers, name, theirs, **arguments)
        assert outcome(samplers, name, ours, **arguments) == expected, arguments
        refusals.append(expected == "refused")
    assert 0.1 < np.mean(refusals) < 0.8


def test_regular_indices_agree_with_torchcodec():
    grid = {
        "num_clips": [1, 2, 7, 12, 23],
        "num_frames_per_clip": [0, 1, 3, 5],
        "num_indices_between_frames": [1, 4, 30],
        "sampling_range_start": [0, 0, 11, -9, 60],
        "sampling_range_end": [None, None, 45, -3, 999],
        "policy": POLICIES,
    }
    compare("clips_at_regular_indices", BASE, grid)


def test_regular_timestamps_agree_with_torchcodec():
    """Away from the frames' own times, just short of which torchcodec gives the frame before."""
    grid = {
        "seconds_between_clip_starts": [0.125, 1 / 3, 0.75, 5],
        "num_frames_per_clip": [1, 4],
        "seconds_between_frames": [None, 0.1, 0.9],
        "sampling_range_start": [0.004, 0.004, 1.204, -1],
        "sampling_range_end": [None, 1, 99],
        "policy": POLICIES,
    }
    compare("clips_at_regular_timestamps", BASE, grid)


@pytest.mark.parametrize(
    ("policy", "expected"), [("repeat_last", [55, 57, 59, 59, 59]), ("wrap", [55, 57, 59, 55, 57])]
)
def test_policies(policy, expected):
    decoder, shared = vt.VideoDecoder(BASE), {"num_frames_per_clip": 5, "policy": policy}
    by_index = samplers.clips_at_random_indices(
        decoder, num_indices_between_frames=2, sampling_range_start=55, sampling_range_end=56, **shared
    )
    by_time = samplers.clips_at_random_timestamps(
        decoder, seconds_between_frames=2 / 30, sampling_range_start=1.84, sampling_range_end=1.85, **shared
    )
    for clips in (by_index, by_time):
        assert clips.indices.tolist() == [expected]
        assert (clips.data == decoder[:][clips.indices]).all()


@pytest.mark.parametrize("sampler", [samplers.clips_at_random_indices, samplers.clips_at_random_timestamps])
def test_random_starts_cover_the_range_evenly(sampler):
    decoder = vt.VideoDecoder(BASE, transforms=[vt.Crop(0, 0, 1, 1)])
    clips = sampler(decoder, num_clips=10_000, num_frames_per_clip=11, policy="error", seed=0)
    counts = np.bincount(clips.indices[:, 0])
    assert len(counts) == 50 and counts.min() > 150 and counts.max() < 250
    assert (np.diff(clips.indices) == 1).all()
    assert (sampler(decoder, num_clips=10_000, num_frames_per_clip=11, seed=0).indices == clips.indices).all()


def test_the_example_of_the_readme_is_one_batch_of_separate_draws():
    decoder = vt.VideoDecoder(BASE)
    transforms = [vt.RandomResizedCrop((24, 24)), vt.RandomHorizontalFlip(), vt.Normalize(0.5, 0.25)]
    clips = samplers.clips_at_random_indices(
        decoder,
        num_clips=40,
        num_frames_per_clip=16,
        num_indices_between_frames=2,
        transforms=transforms,
        dtype="float32",
        seed=0,
    )
    assert clips.data.shape == (40, 16, 3, 24, 24) and clips.data.flags.c_contiguous
    assert set(np.sign(clips.geometry[:, 0, 0])) == {-1, 1}
    for clip in clips:
        (x_scale, _, x_offset), (_, y_scale, y_offset) = clip.geometry
        left = -x_offset / x_scale if x_scale > 0 else (24 - x_offset) / x_scale
        crop = vt.Crop(round(-y_offset / y_scale), round(left), round(24 / y_scale), round(24 / abs(x_scale)))
        same = [crop, vt.Resize((24, 24)), *[vt.HorizontalFlip()] * int(x_scale < 0), transforms[2]]
        assert (clip.data == decoder.get_frames_at(clip.indices, transforms=same, dtype="float32").data).all()


@pytest.mark.parametrize(
    ("arguments", "first", "last", "count"),
    [
        ({"num_frames": 8}, 0, 59, 8),
        ({"num_frames": 1}, 0, 0, 1),
        ({"num_frames": 100}, 0, 59, 100),
        ({"fps": 4}, 0, 59, 8),
        ({"fps": 3.9}, 0, 59, 7),
        ({"fps": 3.9, "multiple_of": 2}, 0, 59, 6),
        ({"fps": 0.1, "min_frames": 4}, 0, 59, 4),
        ({"fps": 20, "max_frames": 9, "multiple_of": 4}, 0, 59, 8),
        ({"fps": 1000}, 0, 59, 60),
        ({"fps": 10, "start_seconds": 0.51, "end_seconds": 1.5}, 15, 44, 9),
        ({"fps": 30, "start_seconds": 1.99, "end_seconds": 50, "multiple_of": 2}, 59, 59, 2),
    ],
    ids=str,
)
def test_uniform_frames(arguments, first, last, count):
    decoder = vt.VideoDecoder(BASE)
    batch = samplers.uniform_frames(decoder, **arguments)
    assert batch.indices.tolist() == np.round(np.linspace(first, last, count)).tolist()
    assert np.array_equal(batch.data, decoder[:][batch.indices])


@pytest.mark.parametrize(
    ("count", "tolerance", "most_decoded"), [(8, 1, 38), (8, 0.1, 120), (50, 5, 200), (700, 1, 600)]
)
def test_a_tolerance_saves_decoding(count, tolerance, most_decoded):
    path = encode("long.mp4", f"{X264} -g 50", "-f lavfi -i testsrc2=s=32x32:r=30:d=20")
    decoder, reference = vt.VideoDecoder(path), vt.VideoDecoder(path)
    moved = samplers.uniform_frames(decoder, num_frames=count, tolerance_seconds=tolerance)
    exact = samplers.uniform_frames(reference, num_frames=count)
    assert decoder.stats.frames_decoded <= min(most_decoded, reference.stats.frames_decoded)
    assert np.abs(moved.pts_seconds - exact.pts_seconds).max() <= tolerance + 1e-9
    assert (np.sign(np.diff(moved.indices)) == np.sign(np.diff(exact.indices))).all()
    assert (moved.data == reference[:][moved.indices]).all()
    assert (moved.pts_seconds == reference.index.pts_seconds[moved.indices]).all()


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("clips_at_random_indices", {"num_clips": 0}, "num_clips"),
        ("clips_at_random_indices", {"num_indices_between_frames": 0}, "num_indices_between_frames"),
        ("clips_at_random_indices", {"policy": "pad"}, "policy"),
        ("clips_at_random_indices", {"num_frames_per_clip": 61, "policy": "error"}, "beyond the number of frames"),
        ("clips_at_random_indices", {"sampling_range_start": -61}, "sampling_range_start"),
        ("clips_at_random_timestamps", {"seconds_between_frames": 0}, "seconds_between_frames"),
        ("clips_at_random_timestamps", {"num_frames_per_clip": 62}, "does not fit"),
        ("clips_at_regular_timestamps", {"seconds_between_clip_starts": -1}, "seconds_between_clip_starts"),
        ("uniform_frames", {}, "either"),
        ("uniform_frames", {"fps": 1, "num_frames": 1}, "either"),
        ("uniform_frames", {"fps": 1, "min_frames": 4, "max_frames": 3}, "max_frames"),
        ("uniform_frames", {"fps": 1, "start_seconds": 2}, "no frames"),
    ],
)
def test_bad_arguments(name, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(samplers, name)(vt.VideoDecoder(BASE), **arguments)
