/* Kernels that are the same plain C for every instruction set. Given constant arguments, the compiler
 * vectorises them. The file that includes this one defines INLINE. */
#include <string.h>

#include "convert/kernels.h"

INLINE void split_row(const VtSplit *job, ptrdiff_t y, ptrdiff_t step) {
    const uint8_t *in = job->in + y * job->in_stride;
    uint8_t *first = job->out[0] + y * job->out_stride, *second = job->out[1] + y * job->out_stride,
            *third = job->out[2] + y * job->out_stride;
    for (ptrdiff_t x = 0, width = job->width; x < width; x++) {
        uint8_t a = in[x * step], b = in[x * step + 1], c = in[x * step + (step > 2 ? 2 : 0)];
        first[x] = a;
        second[x] = b;
        if (step > 2)
            third[x] = c;
    }
}

INLINE uint32_t sample_at(const uint8_t *row, ptrdiff_t x, ptrdiff_t sample_bytes) {
    uint16_t code = row[x];
    if (sample_bytes == 2)
        memcpy(&code, row + 2 * x, 2);
    return code;
}

/* Each pixel is put together in a register. */
INLINE void merge_row(const VtMerge *job, int channels, ptrdiff_t sample_bytes, ptrdiff_t step) {
    const uint8_t *first = job->in[0], *second = job->in[channels > 1], *third = job->in[channels - 1];
    uint8_t *out = job->out;
    const int shift_bits = sample_bytes == 2 ? job->shift_bits : 0;
    const bool is_opaque = channels == 3 && step == 4;
    const size_t size = is_opaque ? 4 : (size_t)(channels * sample_bytes);
    for (ptrdiff_t x = 0, width = job->width; x < width; x++) {
        uint32_t pixel = sample_at(first, x, sample_bytes);
        if (channels > 1)
            pixel |= sample_at(second, x, sample_bytes) << 8 * sample_bytes;
        if (channels > 2)
            pixel |= sample_at(third, x, 1) << 16 | 0xFF000000U;
        pixel <<= shift_bits;
        uint16_t half = (uint16_t)pixel;
        memcpy(out + x * step, size == 2 ? (void *)&half : (void *)&pixel, size);
    }
}

INLINE void reorder_from(const VtReorder *job, ptrdiff_t start) {
    for (ptrdiff_t x = start; x < job->width; x++)
        for (int i = 0; i < job->out_step; i++)
            job->out[x * job->out_step + i] =
                job->from[i] < 0 ? UINT8_MAX : job->in[x * job->in_step + job->from[i]];
}

/* Each step is a loop of its own, because together they would be one long chain of dependent operations. */
INLINE void tone_map_row(float rows[3][VT_TONE_ROW], int width, const VtToneMap *shared_map) {
    const VtToneMap map = *shared_map;
    float luminance[VT_TONE_ROW], mapped[VT_TONE_ROW];
    if (map.transfer == VT_TRANSFER_PQ) {
        for (int c = 0; c < 3; c++)
            for (int x = 0; x < width; x++)
                rows[c][x] = vt_pq_to_light(&map, rows[c][x]);
    } else {
        for (int c = 0; c < 3; c++)
            for (int x = 0; x < width; x++)
                rows[c][x] = vt_hlg_to_scene(rows[c][x]);
        for (int x = 0; x < width; x++) {
            float gain = vt_hlg_display_gain(&map, rows[0][x], rows[1][x], rows[2][x]);
            for (int c = 0; c < 3; c++)
                rows[c][x] *= gain;
        }
    }
    for (int x = 0; x < width; x++) {
        luminance[x] = vt_luminance(&map, rows[0][x], rows[1][x], rows[2][x]);
        mapped[x] = vt_tone_perceptual(&map, luminance[x]);
    }
    for (int x = 0; x < width; x++)
        mapped[x] = vt_tone_signal(mapped[x]);
    for (int x = 0; x < width; x++)
        mapped[x] = vt_srgb_to_light(mapped[x]);
    for (int x = 0; x < width; x++) {
        float gain = mapped[x] / luminance[x];
        float red = rows[0][x] * gain, green = rows[1][x] * gain, blue = rows[2][x] * gain;
        for (int c = 0; c < 3; c++)
            rows[c][x] = vt_tone_to_bt709(&map, c, red, green, blue);
    }
    for (int c = 0; c < 3; c++)
        for (int x = 0; x < width; x++)
            rows[c][x] = vt_light_to_srgb(rows[c][x]);
}
