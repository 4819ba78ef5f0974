"""Holding options_from_processor against transformers' own processors."""

import numpy as np
import torch


def without_patches(patches, grid, processor):
    """Qwen's rows of patches, put back into [frames, channels, height, width]."""
    (times, rows, columns), side, merge = grid.tolist(), processor.patch_size, processor.merge_size
    blocks = patches.reshape(times, rows // merge, columns // merge, merge, merge, 3, -1, side, side)
    return blocks.permute(0, 6, 5, 1, 3, 7, 2, 4, 8).reshape(-1, 3, rows * side, columns * side)


def pixel_values(processor, frames):
    """[frames, channels, height, width] from NHWC frames."""
    name = type(processor).__name__
    if "VideoProcessor" in name:
        result = processor([torch.from_numpy(frames)], return_tensors="pt", do_sample_frames=False)
    else:
        result = processor([list(frames)] if "VideoMAE" in name else list(frames), return_tensors="pt")
    values = next(result[key] for key in ("pixel_values", "pixel_values_videos") if key in result)
    if "video_grid_thw" in result:
        return without_patches(values, result["video_grid_thw"][0], processor)[: len(frames)].numpy()
    if "image_grid_thw" in result:
        grids = result["image_grid_thw"]
        return np.stack([without_patches(own, grids[0], processor)[0] for own in values.chunk(len(frames))])
    return values.reshape(-1, *values.shape[-3:]).numpy()


def mean_levels_apart(got, expected, processor):
    assert got.shape == expected.shape
    std = np.reshape(processor.image_std, (-1, 1, 1)) if getattr(processor, "do_normalize", False) else 1
    return float((np.abs(got - expected) * std).mean() / (processor.rescale_factor if processor.do_rescale else 1))


def installed_processors():
    import transformers

    for name in sorted(dir(transformers)):
        if name.endswith(("ImageProcessor", "ImageProcessorPil", "VideoProcessor")) and not name.startswith(
            ("Auto", "Base")
        ):
            try:
                yield getattr(transformers, name)()
            except Exception:  # it needs arguments, or another library
                continue
