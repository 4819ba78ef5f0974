"""options_from_processor, against transformers itself."""

import json
import pickle

import cv2
import numpy as np
import pytest
import torch
from processors import installed_processors, mean_levels_apart, pixel_values
from videos import BASE, MORE_CLIPS

import vidtensor as vt

pytestmark = pytest.mark.plain_build
FOOTAGE = [MORE_CLIPS / "bench" / name for name in ("cups_720p.mp4", "nasa_13013.mp4") if MORE_CLIPS]
PROCESSORS = [
    ("CLIPImageProcessor", {}),
    ("CLIPImageProcessorPil", {}),
    ("CLIPImageProcessor", {"size": 100, "crop_size": {"height": 120, "width": 91}, "resample": 0}),
    ("CLIPImageProcessor", {"do_center_crop": False, "do_normalize": False, "do_rescale": False}),
    ("ViTImageProcessor", {}),
    ("ViTImageProcessor", {"size": {"height": 96, "width": 160}, "rescale_factor": 1 / 127.5, "image_mean": [1, 1, 1]}),
    ("ViTImageProcessor", {"do_resize": False}),
    ("DetrImageProcessor", {}),
    ("DetrImageProcessorPil", {"size": {"shortest_edge": 200, "longest_edge": 333}}),
    ("DetrImageProcessor", {"size": {"max_height": 200, "max_width": 250}}),
    ("VideoMAEImageProcessor", {}),
    ("VideoMAEVideoProcessor", {}),
    ("Qwen2VLImageProcessor", {}),
    ("Qwen2VLImageProcessor", {"min_pixels": 200_000, "max_pixels": 250_000}),
    ("Qwen2VLVideoProcessor", {}),
    ("Qwen2VLVideoProcessor", {"cap_pixels_per_frame": True, "max_video_tokens": 400}),
    ("Qwen3VLVideoProcessor", {}),
    ("Mask2FormerImageProcessor", {"size": {"shortest_edge": 150, "longest_edge": 250}}),
    ("GLPNImageProcessor", {}),
]
each_processor = pytest.mark.parametrize(("name", "settings"), PROCESSORS, ids=[name for name, _ in PROCESSORS])


def make(name, settings):
    import transformers

    return getattr(transformers, name)(**settings)


def smooth_frames(size):
    """Generated video has saturated edges, which a processor clips between its two passes and footage lacks."""
    frames = vt.VideoDecoder(BASE, layout="NHWC", transforms=[vt.Resize(size)])[:3]
    return np.stack([cv2.GaussianBlur(frame, None, 1.5) for frame in frames])


@each_processor
def test_shapes_and_pixels(name, settings):
    processor = make(name, settings)
    options = vt.options_from_processor(processor)
    assert (
        options
        == vt.options_from_processor(json.loads(processor.to_json_string()))
        == pickle.loads(pickle.dumps(options))
    )
    for size in [(135, 247), (301, 97), (64, 64), (224, 227)]:
        frames = smooth_frames(size)
        assert mean_levels_apart(vt.to_tensor(frames, **options), pixel_values(processor, frames), processor) <= 0.6


@pytest.mark.skipif(not FOOTAGE, reason="needs the footage of VIDTENSOR_TEST_CLIPS")
@each_processor
def test_from_file_to_model_input_on_footage(name, settings):
    processor = make(name, settings)
    for path in FOOTAGE:
        decoder = vt.VideoDecoder(path)
        expected = pixel_values(processor, decoder.get_frames_at([0, 20], layout="NHWC").data)
        got = decoder.get_frames_at([0, 20], **vt.options_from_processor(processor)).data
        assert mean_levels_apart(got, expected, processor) <= 0.6


def test_bounded_edges_round_as_transformers_does():
    from transformers.image_transforms import get_size_with_aspect_ratio

    [resize] = vt.options_from_processor({"size": {"shortest_edge": 80, "longest_edge": 133}})["transforms"]
    for size in np.random.default_rng(0).integers(20, 300, (2000, 2)).tolist():
        assert tuple(resize.output_size(*size)) == get_size_with_aspect_ratio(size, 80, 133)


def test_every_installed_processor_is_matched_or_refused():
    frames, matched = smooth_frames((90, 151))[:2], 0
    for processor in installed_processors():
        try:
            options = vt.options_from_processor(processor)
        except ValueError:
            continue
        assert mean_levels_apart(vt.to_tensor(frames, **options), pixel_values(processor, frames), processor) <= 0.6, (
            processor
        )
        matched += 1
    assert matched > 40


@pytest.mark.parametrize(
    ("name", "config"),
    [
        (
            "ViTImageProcessor",
            {"do_normalize": True, "do_resize": True, "image_mean": [0.5] * 3, "image_std": [0.5] * 3, "size": 96},
        ),
        ("CLIPImageProcessor", {"feature_extractor_type": "CLIPFeatureExtractor", "size": 96, "crop_size": 90}),
        ("VideoMAEImageProcessor", {"feature_extractor_type": "VideoMAEFeatureExtractor", "size": 230}),
        (
            "DetrImageProcessor",
            {"feature_extractor_type": "DetrFeatureExtractor", "size": 96, "max_size": 140, "format": "coco_detection"},
        ),
        (
            "Qwen2VLImageProcessor",
            {"image_processor_type": "Qwen2VLImageProcessor", "min_pixels": 3136, "max_pixels": 9000},
        ),
    ],
)
def test_the_sparse_configuration_files_of_older_models(name, config):
    processor = make(name, {key: value for key, value in config.items() if not key.endswith("_type")})
    frames = smooth_frames((135, 247))
    assert (
        mean_levels_apart(
            vt.to_tensor(frames, **vt.options_from_processor(config)), pixel_values(processor, frames), processor
        )
        <= 0.6
    )


@pytest.mark.parametrize(
    ("config", "shape"),
    [
        ({"size": {"longest_edge": 100}}, (75, 100)),
        ({"size": {"shortest_edge": 100}, "size_divisibility": 32}, (96, 128)),
        ({"video_processor": {"size": 9}, "image_processor": {"size": 5}}, (9, 9)),
    ],
)
def test_plain_configurations(config, shape):
    assert vt.VideoDecoder(BASE, **vt.options_from_processor(config))[0].shape == (3, *shape)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (("ConvNextImageProcessor", {}), "ConvNextImageProcessor: it sets crop_pct"),
        (("LlavaNextImageProcessor", {}), "image_grid_pinpoints"),
        (("LevitImageProcessor", {}), "LevitImageProcessor: its class may take steps"),
        (("CLIPImageProcessor", {"resample": 1}), "lanczos"),
        (("DetrImageProcessor", {"pad_size": {"height": 900, "width": 1400}}), "pad_size"),
        ({"size": 8, "do_flip_channel_order": True}, "do_flip_channel_order"),
        ({"size": {"height": 8}}, "size="),
        ({"image_processor_type": "SiglipImageProcessor", "size": 8}, "lacks 'resample'"),
        ({"hidden_size": 768}, "none of a processor's settings"),
    ],
)
def test_what_cannot_be_reproduced_is_refused_by_name(given, message):
    with pytest.raises(ValueError, match=message):
        vt.options_from_processor(make(*given) if isinstance(given, tuple) else given)
    with pytest.raises(TypeError, match="processor"):
        vt.options_from_processor("google/vit-base-patch16-224")


@pytest.mark.slow
@pytest.mark.skipif(not FOOTAGE, reason="needs the footage of VIDTENSOR_TEST_CLIPS")
def test_a_real_model_gives_the_same_class_by_either_route():
    """It downloads the model."""
    from torchcodec.decoders import VideoDecoder
    from transformers import AutoImageProcessor, AutoModelForImageClassification

    name, indices = "google/vit-base-patch16-224", [0, 100, 200]
    processor, model = AutoImageProcessor.from_pretrained(name), AutoModelForImageClassification.from_pretrained(name)
    for path in [*FOOTAGE, MORE_CLIPS / "bench" / "bunny_1080p.mp4"]:
        theirs = processor(VideoDecoder(path).get_frames_at(indices).data, return_tensors="pt")["pixel_values"]
        ours = vt.VideoDecoder(path).get_frames_at(indices, output="torch", **vt.options_from_processor(processor)).data
        with torch.no_grad():
            classes = [model(pixels).logits.argmax(1).tolist() for pixels in (ours, theirs)]
        print(path.name, [[model.config.id2label[number] for number in own] for own in classes])
        assert classes[0] == classes[1]
