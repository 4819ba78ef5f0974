/* The C API's limits. Its arguments are a short video of 60 frames at 160x120, and one whose last frame takes
 * long to reach. */
#include <stdlib.h>
#include <string.h>
#include <vidtensor.h>

#include "check.h"

static VtStatus try_to_open(const char *path, VtLimits limits) {
    VtVideo *video;
    limits.struct_bytes = sizeof limits;
    VtStatus status = vt_video_open_limited(&video, path, 1, &limits, NULL);
    vt_video_close(video);
    return status;
}

int main(int count, char **arguments) {
    CHECK(count == 3);
    CHECK(try_to_open(arguments[1], (VtLimits){0}) == VT_OK);
    CHECK(try_to_open(arguments[1], (VtLimits){.max_pixels = 19199}) == VT_ERROR_LIMIT);
    CHECK(try_to_open(arguments[1], (VtLimits){.max_frames = 59}) == VT_ERROR_LIMIT);
    CHECK(try_to_open(arguments[1], (VtLimits){.max_seconds = 1e-9}) == VT_ERROR_LIMIT);
    CHECK(try_to_open(arguments[1], (VtLimits){.max_seconds = -1}) == VT_ERROR_ARGUMENT);

    VtVideo *video;
    VtError error;
    CHECK(vt_video_open_memory_limited(&video, "", 0, 1, &(VtLimits){0}, &error) == VT_ERROR_ARGUMENT);
    VtLimits limits = {.struct_bytes = sizeof limits, .max_seconds = 1};
    CHECK(vt_video_open_limited(&video, arguments[2], 2, &limits, &error) == VT_OK);
    VtOptions options = VT_OPTIONS_INIT;
    options.crop_width = options.crop_height = 2;
    uint8_t pixels[2 * 2 * 3];
    int64_t first = 0, last = vt_video_info(video)->frame_count - 1;
    CHECK(vt_video_read(video, &last, 1, &options, pixels, sizeof pixels, &error) == VT_ERROR_LIMIT);
    CHECK(strstr(error.message, "max_seconds"));
    CHECK(vt_video_read(video, &first, 1, &options, pixels, sizeof pixels, &error) == VT_OK);
    vt_video_close(video);
    return 0;
}
