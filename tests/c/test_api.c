/* The C API as a program sees it. tests/test_c_api.py builds this, and checks the pixels that it writes out.
 */
#if __has_include(<ATen/dlpack.h>)
#include <ATen/dlpack.h>
#endif
#include <errno.h>
#include <libavutil/frame.h>
#include <string.h>
#include <vidtensor.h>

#include "check.h"

enum { HEIGHT = 24, WIDTH = 40, FRAME = 3 * HEIGHT * WIDTH };

static VtError error;
static VtConverter *converter;

static void emit(const void *data, size_t size) { CHECK(fwrite(data, size, 1, stdout) == 1); }

static bool refused(VtStatus status, const char *words) {
    return status == VT_ERROR_ARGUMENT && error.status == status && strstr(error.message, words);
}

/* Reads two frames by three routes, which must agree. */
static void read_tensors(VtVideo *video) {
    static float read[2 * FRAME], described[2 * FRAME], converted[2 * FRAME];
    const int64_t indices[] = {40, 3};
    VtOptions options = VT_OPTIONS_INIT;
    options.crop_left = 10;
    options.crop_height = 90;
    options.height = HEIGHT;
    options.interpolation = VT_BICUBIC;
    options.flip_horizontally = true;
    options.color = VT_BGR;
    options.layout = VT_CNHW;
    options.mean[1] = 0.5;
    options.std[2] = 0.25;
    CHECK(refused(vt_video_read(video, indices, 2, &options, read, sizeof read, &error), "float dtype"));
    options.dtype = VT_FLOAT32;
    int width;
    size_t bytes;
    CHECK(vt_output_size(&options, 160, 120, &width, NULL, &bytes, NULL) == VT_OK && width == WIDTH &&
          2 * bytes == sizeof read);
    CHECK(refused(vt_video_read(video, indices, 2, &options, read, sizeof read - 1, &error), "do not fit"));
    CHECK(refused(vt_video_read(video, (int64_t[]){60}, 1, &options, read, sizeof read, &error),
                  "no frame 60"));
    CHECK(vt_video_read(video, indices, 2, &options, read, sizeof read, NULL) == VT_OK);

    int64_t shape[] = {3, 2, HEIGHT, WIDTH};
    VtDLTensor tensor = {described, {1, 0}, 4, {2, 32, 1}, shape};
    CHECK(vt_video_read_dltensor(video, indices, 2, &options, &tensor, &error) == VT_OK);
    CHECK(refused(vt_video_read_dltensor(video, indices, 1, &options, &tensor, &error), "(3, 1, 24, 40)"));
    CHECK(refused(vt_video_read_dltensor(video, indices, 2, NULL, &tensor, &error), "dtype"));

    AVFrame *frames[2];
    for (int i = 0; i < 2; i++) {
        frames[i] = av_frame_alloc();
        CHECK(vt_video_read_avframe(video, indices[i], frames[i], &error) == VT_OK);
    }
    tensor.data = converted;
    CHECK(vt_avframes_to_dltensor(converter, (const AVFrame **)frames, 2, &options, &tensor, &error) ==
          VT_OK);
    for (int i = 0; i < 2 * FRAME; i++)
        CHECK(read[i] == described[i] && read[i] == converted[i]);
    av_frame_unref(frames[1]);
    CHECK(refused(vt_avframes_to_dltensor(converter, (const AVFrame **)frames, 2, &options, &tensor, &error),
                  "frame 1"));
    av_frame_free(&frames[0]);
    av_frame_free(&frames[1]);
    options.crop_top = 31;
    CHECK(refused(vt_output_size(&options, 160, 120, NULL, NULL, NULL, &error), "crop"));
    CHECK(refused(vt_output_size(&(VtOptions){0}, 160, 120, NULL, NULL, NULL, &error), "VT_OPTIONS_INIT"));
    emit(read, sizeof read);
}

/* Converts a planar tensor to BT.709 NV12, and then rotates that. */
static void write_frames(VtVideo *video) {
    static uint8_t rgb[FRAME];
    VtOptions options = VT_OPTIONS_INIT;
    options.width = WIDTH;
    options.height = HEIGHT;
    CHECK(vt_video_read(video, (int64_t[]){7}, 1, &options, rgb, sizeof rgb, &error) == VT_OK);
    VtDLTensor tensor = {rgb, {1, 0}, 3, {1, 8, 1}, (int64_t[]){3, HEIGHT, WIDTH}};
    AVFrame *nv12 = av_frame_alloc(), *turned = av_frame_alloc();
    nv12->format = AV_PIX_FMT_PAL8;
    CHECK(refused(vt_dltensor_to_avframe(converter, &tensor, VT_NCHW, VT_RGB, nv12, VT_BILINEAR, &error),
                  "pal8") &&
          !nv12->data[0]);
    nv12->format = AV_PIX_FMT_NV12;
    nv12->colorspace = AVCOL_SPC_BT709;
    CHECK(refused(vt_dltensor_to_avframe(converter, &tensor, VT_NHWC, VT_RGB, nv12, VT_BILINEAR, &error),
                  "channel"));
    CHECK(vt_dltensor_to_avframe(converter, &tensor, VT_NCHW, VT_RGB, nv12, VT_BILINEAR, &error) == VT_OK);
    CHECK(refused(vt_convert_avframe(converter, nv12, nv12, VT_BILINEAR, 0, &error), "shares"));
    CHECK(vt_convert_avframe(converter, nv12, turned, VT_BILINEAR, 270, &error) == VT_OK);
    const uint8_t *first = turned->data[0];
    CHECK(vt_convert_avframe(converter, nv12, turned, VT_BILINEAR, 90, &error) == VT_OK &&
          turned->data[0] == first);
    CHECK(turned->width == HEIGHT && turned->colorspace == AVCOL_SPC_BT709 &&
          turned->color_range == AVCOL_RANGE_MPEG);
    emit(rgb, sizeof rgb);
    for (int plane = 0; plane < 2; plane++)
        for (ptrdiff_t y = 0; y < WIDTH >> plane; y++)
            emit(turned->data[plane] + y * turned->linesize[plane], HEIGHT);
    av_frame_free(&nv12);
    av_frame_free(&turned);
}

int main(void) {
    static uint8_t file[1 << 20];
    size_t size = fread(file, 1, sizeof file, stdin);
    VtVideo *video;
    CHECK(vt_video_open(&video, "missing.mp4", 1, &error) == VT_ERROR_SYSTEM &&
          error.system_errno == ENOENT && !video);
    CHECK(vt_video_open_memory(&video, file, 20, 1, NULL) == VT_ERROR_OPEN);
    static const char audio[256] = ".snd\0\0\0\x20\0\0\0\xe0\0\0\0\1\0\0\x1f\x40\0\0\0\1"; /* Sun's AU */
    CHECK(vt_video_open_memory(&video, audio, sizeof audio, 1, &error) == VT_ERROR_OPEN &&
          error.status == VT_ERROR_OPEN && strstr(error.message, "no video stream"));
    CHECK(vt_video_open_memory(&video, file, size, 2, &error) == VT_OK);
    const VtVideoInfo *info = vt_video_info(video);
    CHECK(info->frame_count == 60 && info->width == 160 && info->pts_seconds[30] == 1 &&
          strcmp(info->codec, "h264") == 0);
    converter = vt_converter_new();
    read_tensors(video);
    write_frames(video);
    vt_converter_free(converter);
    vt_video_close(video);
    return 0;
}
