/* Writes a video's start and first time, and then its frame 4 in four ways, for test_c_api.py to judge. */
#include <libavutil/display.h>
#include <libavutil/frame.h>
#include <stdio.h>

#include "check.h"
#include "vidtensor.h"

static uint8_t pixels[1 << 16];

static void emit(const void *data, size_t size) { CHECK(fwrite(data, 1, size, stdout) == size); }

int main(int count, char **arguments) {
    VtVideo *video;
    CHECK(count == 2 && vt_video_open(&video, arguments[1], 1, NULL) == VT_OK);
    const VtVideoInfo *info = vt_video_info(video);
    size_t bytes = (size_t)3 * (size_t)info->width * (size_t)info->height;
    emit(&info->container_start_seconds, sizeof(double));
    emit(info->pts_seconds, sizeof(double));

    VtOptions options = VT_OPTIONS_INIT;
    CHECK(vt_video_read(video, (int64_t[]){4}, 1, &options, pixels, sizeof pixels, NULL) == VT_OK);
    emit(pixels, bytes);
    options.tone_map = false;
    CHECK(vt_video_read(video, (int64_t[]){4}, 1, &options, pixels, sizeof pixels, NULL) == VT_OK);
    emit(pixels, bytes);

    AVFrame *frame = av_frame_alloc();
    VtConverter *converter = vt_converter_new();
    VtDLTensor tensor = {pixels, {1, 0}, 4, {1, 8, 1}, (int64_t[]){1, 3, info->height, info->width}};
    CHECK(vt_video_read_avframe(video, 4, frame, NULL) == VT_OK);
    CHECK(vt_avframes_to_dltensor(converter, (const AVFrame **)&frame, 1, NULL, &tensor, NULL) == VT_OK);
    emit(pixels, bytes);
    AVFrameSideData *matrix = av_frame_new_side_data(frame, AV_FRAME_DATA_DISPLAYMATRIX, 9 * sizeof(int32_t));
    av_display_rotation_set((int32_t *)matrix->data, 180);
    CHECK(vt_avframes_to_dltensor(converter, (const AVFrame **)&frame, 1, NULL, &tensor, NULL) == VT_OK);
    emit(pixels, bytes);

    av_frame_free(&frame);
    vt_converter_free(converter);
    vt_video_close(video);
    return 0;
}
