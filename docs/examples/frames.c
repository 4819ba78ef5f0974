/* Reads four frames of a video as a normalised tensor, and makes a thumbnail of the last frame.
 *
 *     make lib
 *     cc docs/examples/frames.c -Ibuild/include -Lbuild/lib -lvidtensor -Wl,-rpath,$PWD/build/lib \
 *         $(pkg-config --cflags --libs libavutil) -o frames
 *     ./frames talk.mp4 tensor.f32 thumbnail.ppm
 */
#include <libavutil/frame.h>
#include <stdio.h>
#include <stdlib.h>
#include <vidtensor.h>

enum { COUNT = 4, SIDE = 64 };

static VtStatus failed_to_write(const char *path, VtError *error) {
    (void)snprintf(error->message, sizeof error->message, "cannot write %s", path);
    return VT_ERROR_SYSTEM;
}

static VtStatus save_tensor(VtVideo *video, const char *path, VtError *error) {
    static float tensor[COUNT][3][SIDE][SIDE];
    VtOptions options = VT_OPTIONS_INIT;
    options.width = options.height = SIDE;
    options.dtype = VT_FLOAT32;
    for (int c = 0; c < 3; c++)
        options.mean[c] = options.std[c] = 0.5;
    int64_t indices[COUNT];
    for (int i = 0; i < COUNT; i++)
        indices[i] = i * vt_video_info(video)->frame_count / COUNT;
    VtStatus status = vt_video_read(video, indices, COUNT, &options, tensor, sizeof tensor, error);
    if (status != VT_OK)
        return status;
    FILE *file = fopen(path, "wb");
    if (!file)
        return failed_to_write(path, error);
    bool written = fwrite(tensor, sizeof tensor, 1, file) == 1;
    return fclose(file) == 0 && written ? VT_OK : failed_to_write(path, error);
}

static bool write_ppm(const AVFrame *rgb, const char *path) {
    FILE *file = fopen(path, "wb");
    if (!file)
        return false;
    bool written = fprintf(file, "P6 %d %d 255\n", rgb->width, rgb->height) > 0;
    for (ptrdiff_t y = 0; y < rgb->height && written; y++)
        written = fwrite(rgb->data[0] + y * rgb->linesize[0], (size_t)rgb->width * 3, 1, file) == 1;
    return fclose(file) == 0 && written;
}

static VtStatus save_thumbnail(VtVideo *video, const char *path, VtError *error) {
    VtConverter *converter = vt_converter_new();
    AVFrame *decoded = av_frame_alloc(), *rgb = av_frame_alloc();
    if (!converter || !decoded || !rgb)
        abort();
    rgb->format = AV_PIX_FMT_RGB24;
    rgb->width = 80; /* the height follows */
    VtStatus status = vt_video_read_avframe(video, vt_video_info(video)->frame_count - 1, decoded, error);
    if (status == VT_OK)
        status = vt_convert_avframe(converter, decoded, rgb, VT_BILINEAR, 0, error);
    if (status == VT_OK && !write_ppm(rgb, path))
        status = failed_to_write(path, error);
    av_frame_free(&rgb);
    av_frame_free(&decoded);
    vt_converter_free(converter);
    return status;
}

int main(int argc, char **argv) {
    if (argc != 4) {
        (void)fprintf(stderr, "usage: %s VIDEO TENSOR.f32 THUMBNAIL.ppm\n", argv[0]);
        return 2;
    }
    VtVideo *video;
    VtError error;
    VtStatus status = vt_video_open(&video, argv[1], 1, &error);
    if (status == VT_OK)
        status = save_tensor(video, argv[2], &error);
    if (status == VT_OK)
        status = save_thumbnail(video, argv[3], &error);
    if (status != VT_OK)
        (void)fprintf(stderr, "%s: %s\n", argv[1], error.message);
    vt_video_close(video);
    return status != VT_OK;
}
