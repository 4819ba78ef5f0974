"""What is known of transformers' processors, by family: a class's name without "ImageProcessor" and the like.

The tests run every installed processor that these tables let through against the real one.
"""

from typing import Any


def _names(text: str) -> set[str]:
    return set(text.split())


QWEN = {"Qwen2VL", "Qwen2_5_VL", "Qwen3VL"}

# They resize, crop the centre, rescale and normalise as their settings say, and do nothing else to pixels.
PLAIN = _names("""
    Beit Bit Blip CLIP ChineseCLIP ConditionalDetr DINOv3ViT DeformableDetr DeiT Detr GLPN Gemma3 GroundingDino
    InstructBlipVideo Llava LlavaNextVideo LlavaOnevision Mask2Former MaskFormer MobileNetV1 MobileNetV2 OwlViT Pvt
    RTDetr Segformer Siglip Timesformer VJEPA2 ViT VideoMAE
""")

# Their `do_pad` pads only to the largest picture of a batch.
PADDING_TO_THE_BATCH = {"ConditionalDetr", "DeformableDetr", "Detr", "GroundingDino"}

DIVISOR_ROUNDING = {None: "floor", "GLPN": "floor", "Mask2Former": "ceil", "MaskFormer": "ceil"}

# Settings that change no pixel, or that count only together with one that is read.
IGNORED = _names("""
    auto_map class_info_file crop_size data_format default_to_square device disable_grouping do_convert_annotations
    do_convert_rgb do_reduce_labels do_sample_frames format fps ignore_index image_mean image_seq_length image_std
    input_data_format max_frames max_size max_video_tokens min_frames num_frames num_labels processor_class
    reduce_labels resample rescale_factor return_metadata return_tensors size temporal_patch_size
""")

_HALVES = {"image_mean": 0.5, "image_std": 0.5}
_IMAGENET = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}
_CLIP = {"image_mean": (0.48145466, 0.4578275, 0.40821073), "image_std": (0.26862954, 0.26130258, 0.27577711)}
_USUAL = {"do_resize": True, "do_normalize": True, "default_to_square": False}
_CROPPED = {**_USUAL, "size": 224, "do_center_crop": True, "crop_size": 224}
_QWEN = {**_USUAL, **_CLIP, "resample": 3, "patch_size": 14, "merge_size": 2}

# For the configuration files of older models, which leave much to the class.
DEFAULTS: dict[str | None, dict[str, Any]] = {
    "CLIP": {**_CROPPED, **_CLIP, "resample": 3},
    "Detr": {**_USUAL, **_IMAGENET, "resample": 2, "size": 800, "_max_size_of_an_int": 1333},
    "GLPN": {"do_normalize": False},
    "Qwen2VL": _QWEN,
    "Qwen2_5_VL": _QWEN,
    "VideoMAE": {**_CROPPED, **_HALVES, "resample": 2},
    "ViT": {**_USUAL, **_HALVES, "resample": 2, "size": 224, "default_to_square": True},
}
