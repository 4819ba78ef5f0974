/* The checks behind the user's limits, which keep a hostile file from using up memory or time. */
#ifndef VT_BASE_LIMITS_H
#define VT_BASE_LIMITS_H

#include <inttypes.h>

#include "base/error.h"

/* These are the C API's defaults. Python passes its own. */
enum { VT_DEFAULT_MAX_PIXELS = 1 << 28, VT_DEFAULT_MAX_FRAMES = 1 << 25 };

static inline VtStatus vt_check_picture_size(int width, int height, int64_t max_pixels, VtError *error) {
    if ((int64_t)width * height <= max_pixels)
        return VT_OK;
    return vt_fail(error, VT_ERROR_LIMIT, "its pictures of %dx%d exceed Limits.max_pixels=%" PRId64, width,
                   height, max_pixels);
}

/* Returns the max_pixels to give FFmpeg. It counts padding against its limit, so it gets a loose one. */
static inline int64_t vt_padded_max_pixels(int64_t max_pixels) {
    enum { PADDING_PIXELS = 65536 };
    return max_pixels < (INT32_MAX - PADDING_PIXELS) / 2 ? 2 * max_pixels + PADDING_PIXELS : INT32_MAX;
}

static inline VtStatus vt_check_frame_count(int64_t frames, int64_t max_frames, VtError *error) {
    if (frames <= max_frames)
        return VT_OK;
    return vt_fail(error, VT_ERROR_LIMIT, "it has more frames than Limits.max_frames=%" PRId64, max_frames);
}

#endif
