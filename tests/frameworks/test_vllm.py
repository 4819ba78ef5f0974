"""The adapter inside vLLM, from the bytes of a request to the frames that a model's processor gets."""

import runpy

import numpy as np
import oracle
import pytest
from videos import BASE, case, damaged
from vllm.multimodal import video, video_decoders
from vllm.multimodal.media import ImageMediaIO, VideoMediaIO

import vidtensor as vt
from vidtensor.compat import vllm as adapter


@pytest.fixture
def install(monkeypatch):
    monkeypatch.setattr(video, "decode_video", video_decoders.decode_video)
    return adapter.install


def load(path, **options):
    loaded = VideoMediaIO(ImageMediaIO(), **options).load_bytes(path.read_bytes())
    return getattr(loaded, "media", loaded)


def is_exactly(frames, path, indices):
    return oracle.levels_apart(frames.transpose(0, 3, 1, 2), oracle.clip_model(path, indices)) <= 0.6


@pytest.mark.parametrize("backend", ["opencv", "torchcodec"])
@pytest.mark.parametrize(
    "sampling",
    [{"num_frames": 4}, {"num_frames": -1}, {"fps": 3}]
    + [{"video_backend": name, "fps": 4} for name in ("opencv_dynamic", "qwen2_vl", "qwen3_vl")],
)
def test_each_loader_still_chooses_its_frames(sampling, backend, install):
    _, expected = load(BASE, backend=backend, **sampling)
    install()
    frames, facts = load(BASE, backend=backend, **sampling)
    assert facts == expected and frames.dtype == np.uint8 and is_exactly(frames, BASE, facts["frames_indices"])


def test_an_index_over_the_rate_is_when_that_frame_is_on_screen(install):
    install()
    path = case("burst_then_still.mp4")
    frames, facts = load(path, num_frames=8)
    times, stated = (
        np.array(facts["frames_indices"]) / facts["fps"],
        [it.seconds for it in oracle.sequential_decode(path)],
    )
    assert np.diff(times).min() > 8 and is_exactly(frames, path, np.searchsorted(stated, times + 1e-3) - 1)


def test_damage_is_a_bad_request_unless_recovery_is_asked_for(install):
    install()
    with pytest.raises(ValueError, match="cannot be read"):
        load(damaged("cut_tail.mp4"), num_frames=2)
    frames, facts = load(damaged("cut_tail.mp4"), num_frames=2, frame_recovery=True)
    assert 0 < facts["frames_indices"][1] < facts["total_num_frames"] - 1
    assert np.array_equal(
        frames[1], vt.VideoDecoder(damaged("cut_tail.mp4"), layout="NHWC")[facts["frames_indices"][1]]
    )


def test_its_limits_and_ours_apply(install, monkeypatch):
    install(limits=vt.Limits(max_frames=10))
    with pytest.raises(ValueError, match="max_frames"):
        load(BASE, num_frames=2)
    install()
    with video_decoders.charging_sampled_frames(charge := video_decoders.SampledFramesCharge(lambda size: None)):
        video.VideoBackend.load_bytes(BASE.read_bytes(), num_frames=2)
    assert charge.charged_bytes == 2 * 120 * 160 * 3
    monkeypatch.setenv("VLLM_MAX_IMAGE_PIXELS", "99")
    with pytest.raises(ValueError, match="VLLM_MAX_IMAGE_PIXELS"):
        load(BASE, num_frames=2)


def test_another_interface_is_refused(monkeypatch):
    monkeypatch.delattr(video_decoders, "charge_sampled_frames")
    with pytest.raises(ImportError, match=r"cannot adapt vllm .* is missing"):
        runpy.run_path(adapter.__file__)
