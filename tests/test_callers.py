"""The adapters, against the real packages on their own default routes."""

import importlib.util
import runpy
import shutil

import numpy as np
import oracle
import pytest
import torch
from videos import case, damaged, encode, odd

import vidtensor as vt

pytestmark = pytest.mark.plain_build


@pytest.fixture
def video():
    """Smooth, as natural footage mostly is, and different in every frame."""
    picture = "color=s=320x180:r=30:d=3,geq=lum='120+90*sin(X/23+N/5)*cos(Y/17)':cb='100+X/8':cr='150-Y/4'"
    return str(encode("video.mp4", "-preset ultrafast -g 30", f'-f lavfi -i "{picture}"'))


def levels_apart(got, expected, level=1):
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    return float((got.float() - expected.float()).abs().mean()) / level


def without_backend(metadata):
    return {**metadata, "frames_indices": np.asarray(metadata["frames_indices"]).tolist(), "video_backend": None}


@pytest.fixture
def install_in_transformers(monkeypatch):
    from vidtensor.compat import transformers as adapter

    monkeypatch.setattr(adapter.BaseVideoProcessor, "fetch_videos", adapter.BaseVideoProcessor.fetch_videos)
    monkeypatch.setattr(adapter.video_utils, "load_video", adapter.video_utils.load_video)
    return adapter.install


def test_load_video(video, install_in_transformers):
    from transformers.video_utils import load_video

    install_in_transformers()
    for sampling in ({"num_frames": 7}, {"fps": 4}, {}, {"sample_indices_fn": lambda metadata: np.array([80, 2, 2])}):
        (got, facts), (expected, their_facts) = (
            load_video(video, backend=backend, **sampling) for backend in ("vidtensor", "torchcodec")
        )
        assert levels_apart(got, expected) < 2 and got.is_contiguous() and facts.video_backend == "vidtensor"
        assert without_backend(facts) == without_backend(their_facts)


@pytest.mark.parametrize(
    ("name", "sampling"),
    [
        ("Qwen3VL", {}),
        ("Qwen3VL", {"fps": 5, "size": {"shortest_edge": 1024, "longest_edge": 200000}}),
        (
            "Qwen3VL",
            {
                "cap_pixels_per_frame": True,
                "max_video_tokens": 12,
                "size": {"shortest_edge": 1024, "longest_edge": 10**7},
            },
        ),
        ("Qwen2VL", {"fps": 2, "max_pixels": 20000, "min_pixels": 1000}),
        ("Qwen2VL", {"num_frames": 6}),
        ("VideoMAE", {"num_frames": 4}),
    ],
)
def test_video_processors(name, sampling, video, install_in_transformers):
    import transformers

    from vidtensor.compat.transformers import video_inputs

    processor = getattr(transformers, f"{name}VideoProcessor")()
    videos, common = [video, shutil.copy(video, "twin.mp4")], {"return_tensors": "pt", "return_metadata": True}
    expected = processor(videos, do_sample_frames=True, **sampling, **common)
    fused = processor(**video_inputs(processor, videos, **sampling), **common)
    install_in_transformers()
    key = next(key for key in expected if key.startswith("pixel_values"))
    for got in (processor(videos, do_sample_frames=True, **sampling, **common), fused):
        assert (
            got.keys() == expected.keys()
            and levels_apart(got[key], expected[key], 1 / 255 / min(processor.image_std)) < 2
        )
        assert "video_grid_thw" not in got or torch.equal(got["video_grid_thw"], expected["video_grid_thw"])
        assert [facts.video_backend for facts in got["video_metadata"]] == ["vidtensor"] * 2
        assert without_backend(got["video_metadata"][1]) == without_backend(expected["video_metadata"][1])
    with pytest.raises(TypeError, match="video processor"):
        video_inputs(transformers.CLIPImageProcessor(), video)


@pytest.mark.parametrize("family", ["Qwen3VL", "Qwen2_5_VL"])
def test_a_whole_processor_with_text_and_an_image(family, video, install_in_transformers):
    import tokenizers
    import transformers
    from PIL import Image

    from vidtensor.compat.transformers import video_inputs

    start, end, pads = "<|vision_start|>", "<|vision_end|>", ["<|image_pad|>", "<|video_pad|>"]
    letters = tokenizers.Tokenizer(tokenizers.models.BPE({chr(32 + i): i for i in range(95)}, [], unk_token="?"))
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=letters, additional_special_tokens=[start, end, *pads]
    )
    patch, videos = (16, "Qwen3VL") if family == "Qwen3VL" else (14, "Qwen2VL")
    parts = (
        transformers.Qwen2VLImageProcessor(patch_size=patch),
        tokenizer,
        getattr(transformers, f"{videos}VideoProcessor")(),
    )
    processor = getattr(transformers, f"{family}Processor")(*parts, chat_template=start + pads[1] + end)
    call = {"text": ["".join(start + pad + end for pad in pads)], "images": [Image.new("RGB", (100, 75), "teal")]}
    expected = processor(**call, videos=[[video]], fps=2, do_sample_frames=True, return_tensors="pt")
    got = processor(**call, **video_inputs(processor, [[video]], fps=2), return_tensors="pt")
    assert levels_apart(got.pop("pixel_values_videos"), expected.pop("pixel_values_videos"), 4 / 255) < 2
    torch.testing.assert_close(dict(got), dict(expected))
    with pytest.raises(TypeError, match="no setting 'layout'"):
        video_inputs(processor, video, layout="NHWC")

    install_in_transformers()
    messages = [{"role": "user", "content": [{"type": "video", "video": video}]}]
    chat = processor.apply_chat_template(
        messages, tokenize=True, return_dict=True, processor_kwargs={"return_metadata": True}
    )
    assert chat["video_metadata"][0].video_backend == "vidtensor"


@pytest.fixture
def qwen(monkeypatch):
    import qwen_vl_utils
    from qwen_vl_utils import vision_process

    for module, name in [
        (vision_process, "FORCE_QWENVL_VIDEO_READER"),
        (vision_process, "fetch_video"),
        (qwen_vl_utils, "fetch_video"),
    ]:
        monkeypatch.setattr(module, name, getattr(module, name))
    yield qwen_vl_utils
    vision_process.get_video_reader_backend.cache_clear()


@pytest.mark.parametrize(
    "request_",
    [
        {},
        {"nframes": 6, "max_pixels": 100 * 100, "min_pixels": 32 * 32},
        {"fps": 8, "video_start": 0.5, "video_end": 2.2, "resized_height": 100, "resized_width": 130},
    ],
)
@pytest.mark.parametrize("patch", [14, 16])
def test_qwen_vl_utils(request_, patch, video, qwen):
    from vidtensor.compat.qwen_vl_utils import install

    element, imported_early = {"type": "video", "video": f"file://{video}", **request_}, qwen.fetch_video
    messages, how = [{"role": "user", "content": [element]}], {"return_video_metadata": True, "image_patch_size": patch}
    _, [(expected, their_facts)], _ = qwen.process_vision_info(messages, return_video_kwargs=True, **how)
    rates = qwen.process_vision_info(messages, return_video_kwargs=True)[2]
    install()
    _, [fused] = qwen.process_vision_info(messages, **how)
    for got, facts in (fused, imported_early(element, **how)):
        assert levels_apart(got, expected) < 2 and facts["video_backend"] == "vidtensor"
        assert without_backend(facts) == without_backend(their_facts) and their_facts["video_backend"] == "torchcodec"
    assert qwen.process_vision_info(messages, return_video_kwargs=True)[2] == rates and len(element) == 2 + len(
        request_
    )


def test_qwen_vl_utils_keeps_lists_of_pictures_and_names_a_bad_video(qwen):
    from PIL import Image

    from vidtensor.compat.qwen_vl_utils import install

    element = {"video": [Image.new("RGB", (64, 64), (9, 80, 200))] * 2}
    expected = qwen.fetch_video(element)
    install()
    assert torch.equal(qwen.fetch_video(element), expected)
    with pytest.raises(vt.OpenError, match="no_moov"):
        qwen.fetch_video({"video": str(damaged("no_moov.mp4"))})


def test_float32_times_far_into_a_long_file_meet_a_tolerance_finer_than_their_rounding():
    path = encode("long.mp4", r"-vf 'settb=1/30,setpts=N+1000000*gt(N\,0)' -vsync passthrough -bf 0")
    decoder = vt.VideoDecoder(path)
    times = decoder.index.pts_seconds
    assert np.abs(np.float32(times) - times).max() > 1e-4
    for given in (np.float32(times), torch.tensor(times).float()):
        assert (decoder.get_frames_nearest(given, 1e-4).indices == np.arange(len(times))).all()
        assert (decoder.get_frames_played_at(given).indices == np.arange(len(times))).all()
    for given in (np.float32(times).tolist(), np.float32(times + 0.005)):
        with pytest.raises(ValueError, match="beyond the tolerance"):
            decoder.index.nearest(given, 1e-4)


def adapted(path, qwen, install_in_transformers):
    """For each adapter: the frames, and the times that it tells the model."""
    import transformers

    from vidtensor.compat import qwen_vl_utils
    from vidtensor.compat.transformers import video_inputs

    install_in_transformers()
    qwen_vl_utils.install()
    processor = transformers.Qwen3VLVideoProcessor(do_resize=False, do_rescale=False, do_normalize=False)
    fused = video_inputs(processor, str(path), num_frames=8)
    fetched = processor.fetch_videos(path.as_uri(), lambda metadata: np.arange(0, metadata.total_num_frames, 7))
    backend = qwen.vision_process.VIDEO_READER_BACKENDS["vidtensor"]({"video": str(path), "nframes": 4})
    for frames, facts in [(fused["videos"][0], fused["video_metadata"][0]), fetched, backend[:2]]:
        yield frames.numpy().astype(np.uint8), np.asarray(facts["frames_indices"]) / facts["fps"]


@pytest.mark.parametrize("name", ["burst_then_still.mp4", "sound_first.ts", "pause_before_last_b.mp4"])
def test_an_index_over_fps_is_when_that_frame_is_on_screen(name, qwen, install_in_transformers):
    start = 1.4 if name == "sound_first.ts" else 0
    stated = np.array([picture.seconds for picture in oracle.sequential_decode(case(name))]) - start
    for frames, times in adapted(case(name), qwen, install_in_transformers):
        on_screen = np.maximum(np.searchsorted(stated, times + 1e-3) - 1, 0)
        assert oracle.levels_apart(frames, oracle.clip_model(case(name), on_screen)) <= 1
        assert times[-1] > 0.7 * stated[-1]


def test_a_pause_leaves_the_other_frames_within_reach(qwen, install_in_transformers):
    from transformers import video_utils

    from vidtensor.compat import qwen_vl_utils

    install_in_transformers()
    qwen_vl_utils.install()
    path = case("pause_before_last.flv")
    frames, _ = video_utils.load_video(path.as_uri(), backend="vidtensor")
    assert len({frame.numpy().tobytes() for frame in frames}) == 91
    span = {"video": str(path), "video_start": 1, "video_end": 2, "nframes": 8}
    frames = qwen.vision_process.VIDEO_READER_BACKENDS["vidtensor"](span)[0]
    assert len({frame.numpy().tobytes() for frame in frames}) == 8


def test_the_adapters_square_pixels_and_map_hdr(qwen, install_in_transformers):
    stretched = oracle.clip_model(odd("sar.mp4"), [0], lambda image: oracle.resize(image, (120, 228)))[0]
    mapped = oracle.tone_mapped(oracle.clip_model(odd("hlg10.mp4"), [0])[0], "arib-std-b67")
    for name, expected in [("sar.mp4", stretched), ("hlg10.mp4", mapped)]:
        for frames, _ in adapted(odd(name), qwen, install_in_transformers):
            assert oracle.levels_apart(frames[0], expected) <= 1.1
    height, width = qwen.fetch_video({"video": str(odd("sar.mp4"))}).shape[2:]
    assert width / height == pytest.approx(228 / 120, rel=0.1)


@pytest.mark.parametrize(
    ("adapter", "function"),
    [
        ("qwen_vl_utils", "qwen_vl_utils.vision_process.smart_nframes"),
        ("transformers", "transformers.video_utils.load_video"),
    ],
)
def test_another_interface_or_an_old_version_is_refused(adapter, function, monkeypatch):
    path = importlib.util.find_spec(f"vidtensor.compat.{adapter}").origin
    runpy.run_path(path)
    with monkeypatch.context() as patch:
        patch.setattr(function, lambda fps, video: None)
        with pytest.raises(ImportError, match=r"cannot adapt .* takes \(fps, video\), where it expects"):
            runpy.run_path(path)
    monkeypatch.setattr("importlib.metadata.version", lambda name: "0.0.9")
    with pytest.raises(ImportError, match=r"or later, and this is 0\.0\.9"):
        runpy.run_path(path)


def test_install_takes_decoder_options(video, qwen, install_in_transformers):
    from transformers.video_utils import load_video

    from vidtensor.compat.qwen_vl_utils import install as install_in_qwen

    for install, read in [
        (install_in_transformers, lambda: load_video(video, backend="vidtensor")),
        (install_in_qwen, lambda: qwen.fetch_video({"video": video})),
    ]:
        with pytest.raises(TypeError, match="unknown key 'limit'"):
            install(limit=3)
        install(limits=vt.Limits(max_pixels=999))
        with pytest.raises(vt.LimitError):
            read()
        install()
        read()
