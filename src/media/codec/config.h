/* Everything that a codec is opened with. */
#ifndef VT_MEDIA_CODEC_CONFIG_H
#define VT_MEDIA_CODEC_CONFIG_H

#include "base/limits.h"
#include "gpu/driver.h"
#include "media/ffmpeg/compat.h"

typedef struct VtCodecConfig {
    const AVCodecParameters *parameters; /* They are borrowed while the codec is open. */
    int threads;
    bool is_strict; /* Every fault in the bitstream is reported as an error, even a harmless one. */
    bool has_exact_slice_ends; /* This is for MPEG-4: anything but stuffing after a slice is damage. */
    /* Whatever part of a damaged frame the decoder leaves unwritten is black, and not what the memory held.
     */
    bool conceals;
    /* No thread delays a frame, and vt_codec_left_unfinished works. */
    bool is_live;
    bool is_approximate; /* The loop filter and film grain are skipped where the decoder allows that. */
    /* Unless it is 0, every frame gets this transfer function, which only some packets may name. */
    int preferred_transfer;
    int64_t max_pixels; /* A larger frame is a VT_ERROR_LIMIT. */

    /* These three are for H.264. */
    int reorder_depth; /* The decoder holds back at least this many frames, whatever the stream declares. */
    int x264_build;    /* It names the encoder's version when the packet that says so is skipped, or is -1. */
    /* The decoder also outputs frames that it is not sure have recovered. Without this, older versions of
     * FFmpeg lose intact frames when they are drained soon after the start of an open GOP. */
    bool outputs_all_frames;

    /* The rest is for NVDEC. */
    const VtGpu *gpu;  /* It is NULL to decode on the CPU. */
    int width, height; /* This is the size of the decoded frames. */
    /* A pooled decoder is reused only for a stream of the same format, and if it has room for its references.
     */
    uint32_t format_hash;
    int reference_frames;
} VtCodecConfig;

/* Returns the configuration that decodes a stream from its start, on one thread of the CPU. */
static inline VtCodecConfig vt_codec_config(const AVCodecParameters *parameters) {
    return (VtCodecConfig){.parameters = parameters,
                           .threads = 1,
                           .max_pixels = VT_DEFAULT_MAX_PIXELS,
                           .reorder_depth = parameters->video_delay,
                           .x264_build = -1,
                           .width = parameters->width,
                           .height = parameters->height};
}

#endif
