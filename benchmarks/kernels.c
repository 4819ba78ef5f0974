/* Times conversion alone, at each SIMD level, against a plain copy of the result. Results cycle through a
 * block that is far larger than the cache, and are 16 bytes off a cache line as NumPy's are. The levels'
 * timings are interleaved, and medians are shown. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "convert/planner.h"
#include "convert/run.h"
#include "convert/sink.h"

enum { BLOCK_SIZE = 256 << 20, BYTES_PER_TIMING = 24 << 20, ROUNDS = 15, COPY = VT_SIMD_COUNT };

typedef struct Case {
    const char *name;
    int width, height, depth_bits, chroma_log2;
    int out_width, out_height; /* 0 for no resize */
    VtDtype dtype;
    VtLayout layout;
    VtInterpolation interpolation;
    bool rotated;
} Case;

static const Case cases[] = {
    {"270p to uint8", 480, 270, 8, 1, 0, 0, VT_UINT8},
    {"340x256 to uint8", 340, 256, 8, 1, 0, 0, VT_UINT8},
    {"720p to uint8", 1280, 720, 8, 1, 0, 0, VT_UINT8},
    {"720p to uint8 NHWC", 1280, 720, 8, 1, 0, 0, VT_UINT8, VT_NHWC},
    {"720p to float32", 1280, 720, 8, 1, 0, 0, VT_FLOAT32},
    {"720p to float32 NHWC", 1280, 720, 8, 1, 0, 0, VT_FLOAT32, VT_NHWC},
    {"720p to float16", 1280, 720, 8, 1, 0, 0, VT_FLOAT16},
    {"720p to bfloat16", 1280, 720, 8, 1, 0, 0, VT_BFLOAT16},
    {"720p 10-bit to float32", 1280, 720, 10, 1, 0, 0, VT_FLOAT32},
    {"720p rotated to float32", 1280, 720, 8, 1, 0, 0, VT_FLOAT32, .rotated = true},
    {"340x256 to 224 float32", 340, 256, 8, 1, 224, 224, VT_FLOAT32},
    {"720p to 224 float32", 1280, 720, 8, 1, 224, 224, VT_FLOAT32},
    {"720p to 224 bicubic", 1280, 720, 8, 1, 224, 224, VT_FLOAT32, VT_NCHW, VT_BICUBIC},
    {"720p 4:4:4 to 224", 1280, 720, 8, 0, 224, 224, VT_FLOAT32},
    {"720p 10-bit to 224", 1280, 720, 10, 1, 224, 224, VT_FLOAT32},
    {"720p rotated to 224", 1280, 720, 8, 1, 224, 224, VT_FLOAT32, .rotated = true},
    {"1080p to 448x252", 1920, 1080, 8, 1, 448, 252, VT_FLOAT32},
};

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static int compare_times(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static VtPicture picture_for(const Case *test, const uint8_t *samples) {
    int display_width = test->rotated ? test->height : test->width,
        display_height = test->rotated ? test->width : test->height;
    VtPicture picture = {.format = {test->width,
                                    test->height,
                                    display_width,
                                    display_height,
                                    {test->rotated, test->rotated, 0},
                                    VT_MODEL_BT709,
                                    .depth_bits = test->depth_bits}};
    for (int c = 0; c < 3; c++) {
        int log2 = c ? test->chroma_log2 : 0, size = vt_sample_size(&picture.format);
        picture.format.components[c] = (VtComponentFormat){size, 0, log2, log2};
        picture.data[c] = samples;
        picture.stride_bytes[c] = (ptrdiff_t)((test->width >> log2) * size + 63) / 64 * 64;
        samples += picture.stride_bytes[c] * (test->height >> log2);
    }
    return picture;
}

static VtAxis whole_axis(int size, int scaled) {
    scaled = scaled ? scaled : size;
    return (VtAxis){.source_size = size, .scaled_size = scaled, .kept_size = scaled, .output_size = scaled};
}

static void measure(const Case *test, const uint8_t *samples, uint8_t *block) {
    VtPicture picture = picture_for(test, samples);
    VtView view = {whole_axis(picture.format.display_width, test->out_width),
                   whole_axis(picture.format.display_height, test->out_height),
                   .interpolation = (int32_t)test->interpolation};
    VtOutputFormat output = {test->dtype, test->layout, VT_RGB, {4, 4, 4}, {-2, -2, -2}};
    size_t plane = (size_t)view.x.output_size * (size_t)view.y.output_size * vt_dtype_size(test->dtype),
           at = 16;
    double times[COPY + 1][ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        for (int side = 0; side <= COPY; side++) {
            VtPlan *plan = NULL;
            VtError error;
            if (side != COPY && !vt_simd_supported((VtSimd)side))
                continue;
            if (side != COPY &&
                vt_plan_update(&plan, &picture.format, &view, &output, (VtSimd)side, &error) != VT_OK)
                abort();
            size_t frames = side == VT_SIMD_SCALAR ? 1 : BYTES_PER_TIMING / (3 * plane);
            double start = now();
            for (size_t frame = 0; frame < frames; frame++, at += 3 * plane) {
                at = at + 3 * plane > BLOCK_SIZE ? 16 : at;
                if (plan) {
                    VtTarget target =
                        vt_target_in_tensor(&output, view.x.output_size, block + at, (ptrdiff_t)plane);
                    vt_plan_run(plan, &picture, &target);
                } else
                    memcpy(block + at, samples, 3 * plane);
            }
            times[side][round] = (now() - start) / (double)frames;
            vt_plan_free(plan);
        }
    }
    printf("| %-24s |", test->name);
    for (int side = COPY; side >= 0; side--) {
        if (side != COPY && !vt_simd_supported((VtSimd)side))
            continue;
        qsort(times[side], ROUNDS, sizeof(double), compare_times);
        double median = times[side][ROUNDS / 2];
        if (side == COPY)
            printf(" %5.0f us |", 1e6 * median);
        else
            printf(" %6.1fx |", median / times[COPY][ROUNDS / 2]);
    }
    printf("\n");
}

int main(void) {
    VtBuffer *block = vt_buffer_new(BLOCK_SIZE), *samples = vt_buffer_new(BYTES_PER_TIMING);
    if (!block || !samples)
        return 1;
    memset(vt_buffer_data(block), 1, BLOCK_SIZE);
    memset(vt_buffer_data(samples), 2,
           BYTES_PER_TIMING); /* This is a valid code at any depth, and speed does not depend on it. */
    printf("| %-24s |   memcpy |", "one frame");
    for (int level = VT_SIMD_COUNT - 1; level >= 0; level--)
        if (vt_simd_supported((VtSimd)level))
            printf(" %7s |", vt_simd_name((VtSimd)level));
    printf("\n");
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        measure(&cases[i], vt_buffer_data(samples), vt_buffer_data(block));
    return 0;
}
