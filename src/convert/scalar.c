/* The scalar kernels, which define the result that every instruction set must give. */
#include "convert/kernels.h"

#include <math.h>
#include <string.h>

#include "base/util.h"

#define INLINE __attribute__((always_inline)) static inline
#include "convert/plain_loops.h"

static inline uint16_t load_u16(const uint8_t *bytes) {
    uint16_t value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

static inline uint32_t float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Drops `count` low bits, rounding ties to even. */
static inline uint32_t round_off(uint32_t bits, int count) {
    return (bits + (1U << (count - 1)) - 1 + ((bits >> count) & 1)) >> count;
}

static uint16_t to_float16(float value) {
    uint32_t sign = (float_bits(value) >> 16) & 0x8000;
    float size = fabsf(value);
    if (size >= 65520.0F)
        return (uint16_t)(sign | 0x7C00);
    if (size < 0x1p-14F)
        return (uint16_t)(sign | (uint32_t)lrintf(size * 0x1p24F));
    return (uint16_t)(sign | round_off(float_bits(size) - ((127U - 15) << 23), 13));
}

static inline float load_sample(const uint8_t *row, VtSampleType type, ptrdiff_t x) {
    if (type == VT_SAMPLE_U8)
        return row[x];
    if (type == VT_SAMPLE_U16)
        return load_u16(row + 2 * x);
    float value;
    memcpy(&value, row + 4 * x, sizeof value);
    return value;
}

static inline void store_value(uint8_t *row, VtDtype dtype, ptrdiff_t x, float value) {
    uint16_t half;
    switch (dtype) {
    case VT_UINT8: row[x] = (uint8_t)lrintf(value); return;
    case VT_FLOAT32: memcpy(row + 4 * x, &value, sizeof value); return;
    case VT_UINT16: half = (uint16_t)lrintf(value); break;
    case VT_FLOAT16: half = to_float16(value); break;
    default: half = (uint16_t)round_off(float_bits(value), 16); break;
    }
    memcpy(row + 2 * x, &half, sizeof half);
}

static float expanded(const VtExpansion *terms, int channel, int code) {
    float value = (float)code * terms->scale[channel] + terms->offset[channel];
    value = VT_MAX(value, terms->low[channel]);
    return VT_MIN(value, terms->high[channel]);
}

static void expand(const VtExpand *job) {
    for (ptrdiff_t x = 0; x < job->width; x++)
        for (int c = 0; c < 3; c++)
            store_value(job->out[c], job->dtype, job->interleaved ? 3 * x : x,
                        expanded(job->terms, c, job->in[3 * x + job->from[c]]));
}

bool vt_can_expand(const VtExpansion *terms, VtDtype dtype) {
    enum { HALF_OF_BFLOAT16_STEP = 0x8000 };
    for (int c = 0; c < 3 && dtype != VT_FLOAT32; c++) {
        for (int code = 0; code <= UINT8_MAX; code++) {
            uint16_t exact = 0;
            store_value((uint8_t *)&exact, dtype, 0, expanded(terms, c, code));
            float value = (float)code * terms->scale[c] + terms->offset[c];
            uint32_t quick = dtype == VT_FLOAT16    ? to_float16(value)
                             : dtype == VT_BFLOAT16 ? (float_bits(value) + HALF_OF_BFLOAT16_STEP) >> 16
                                                    : (uint32_t)(code << 8 | code);
            if (dtype == VT_UINT8 || quick != exact)
                return false;
        }
    }
    return true;
}

static void emit_row(const VtEmit *job, const VtColourMap *map, int start, int end) {
    for (ptrdiff_t x = start; x < end; x++) {
        ptrdiff_t chroma = (x + job->chroma_phase) >> job->chroma_log2;
        float first = load_sample(job->in[0], job->sample_type, x);
        float second = load_sample(job->in[1], job->sample_type, chroma);
        float third = load_sample(job->in[2], job->sample_type, chroma);
        for (int c = 0; c < job->channels; c++) {
            const float *row = map->matrix[c];
            float value = ((first * row[0] + map->offset[c]) + second * row[1]) + third * row[2];
            value = VT_MAX(value, map->low[c]);
            value = VT_MIN(value, map->high[c]);
            store_value(job->out[c], job->dtype, job->interleaved ? 3 * x : x, value);
        }
    }
}

void vt_emit_span(const VtEmit *job, const VtColourMap *map, int start, int end) {
    VtEmit row = *job;
    do
        emit_row(&row, map, start, end);
    while (vt_emit_next_row(&row));
}

static inline int rounded_product(int a, int b) { return (a * b + (1 << 14)) >> 15; }

static inline uint8_t to_byte(int value) { return (uint8_t)VT_MIN(VT_MAX(value >> 6, 0), 255); }

static void emit_bytes_row(const VtEmit *job, const VtByteColourMap *map, int start, int end) {
    for (ptrdiff_t x = start; x < end; x++) {
        ptrdiff_t chroma = (x + job->chroma_phase) >> job->chroma_log2,
                  at = job->interleaved ? (3 + job->is_opaque) * x : x;
        int y = rounded_product(job->in[0][x] << 7, map->luma) + map->bias;
        int u = (job->in[1][chroma] - 128) * 256, v = (job->in[2][chroma] - 128) * 256;
        job->out[0][at] = to_byte(y + rounded_product(v, map->red_v));
        job->out[1][at] = to_byte(y + rounded_product(u, map->green_u) + rounded_product(v, map->green_v));
        job->out[2][at] = to_byte(y + rounded_product(u, map->blue_u));
        if (job->is_opaque)
            job->out[1][at + 2] = UINT8_MAX;
    }
}

void vt_emit_bytes_span(const VtEmit *job, const VtByteColourMap *map, int start, int end) {
    VtEmit row = *job;
    do
        emit_bytes_row(&row, map, start, end);
    while (vt_emit_next_row(&row));
}

static void emit(const VtEmit *job, const VtColourMap *map) { vt_emit_span(job, map, 0, job->width); }

static void emit_bytes(const VtEmit *job, const VtByteColourMap *map) {
    vt_emit_bytes_span(job, map, 0, job->width);
}

static void gather(const VtGather *job) {
    for (ptrdiff_t y = 0; y < job->height; y++) {
        uint8_t *out = job->out + y * job->out_stride;
        for (ptrdiff_t x = 0; x < job->width; x++) {
            const uint8_t *in = job->in + y * job->in_stride + x * job->in_step;
            if (job->depth_bits == 8) {
                out[x] = *in;
            } else {
                unsigned word = job->big_endian ? (unsigned)in[0] << 8 | in[1] : load_u16(in);
                uint16_t code = (uint16_t)((word >> job->shift_bits) & ((1U << job->depth_bits) - 1));
                memcpy(out + 2 * x, &code, sizeof code);
            }
        }
    }
}

static void split(const VtSplit *job) {
    for (ptrdiff_t y = 0; y < job->height; y++)
        split_row(job, y, job->step_bytes);
}

static void merge(const VtMerge *job) { merge_row(job, job->channels, job->sample_bytes, job->step_bytes); }

static void reorder(const VtReorder *job) { reorder_from(job, 0); }

static void tone_map(float rows[3][VT_TONE_ROW], int width, const VtToneMap *map) {
    tone_map_row(rows, width, map);
}

static void filter_rows(const VtRowFilter *job) {
    for (ptrdiff_t x = 0; x < job->width; x++) {
        int32_t sum = 1 << (job->depth_bits - 1);
        for (ptrdiff_t tap = 0; tap < job->taps; tap++) {
            const uint8_t *row = job->in + tap * job->in_stride;
            sum += job->weights[tap] * (job->depth_bits == 8 ? row[x] : (int16_t)load_u16(row + 2 * x));
        }
        /* Only codes beyond the stated depth can saturate. */
        job->out[x] = (int16_t)VT_MIN(VT_MAX(sum >> job->depth_bits, INT16_MIN), INT16_MAX);
    }
}

static void filter_columns(const VtColumnFilter *job) {
    for (ptrdiff_t x = 0; x < job->size; x++) {
        const int16_t *in = job->in + (ptrdiff_t)job->first[x] * VT_BAND,
                      *weights = job->weights + x * job->taps;
        for (ptrdiff_t line = 0; line < VT_BAND; line++) {
            int32_t sum = 0;
            for (ptrdiff_t tap = 0; tap < job->taps; tap += 2) {
                const int16_t *pair = in + tap * VT_BAND + 2 * line;
                sum += pair[0] * weights[tap] + pair[1] * weights[tap + 1];
            }
            job->out[x * VT_BAND + line] = (float)sum;
        }
    }
}

static void transpose(uint8_t *out, ptrdiff_t out_stride, const uint8_t *in, ptrdiff_t in_stride,
                      int in_width, int in_height) {
    for (ptrdiff_t y = 0; y < in_height; y++)
        for (ptrdiff_t x = 0; x < in_width; x++)
            memcpy(out + x * out_stride + 4 * y, in + y * in_stride + 4 * x, 4);
}

static void stream_copy(uint8_t *out, const uint8_t *in, size_t size) { memcpy(out, in, size); }

const VtKernels vt_kernels_scalar = {VT_SIMD_SCALAR, emit,      emit_bytes, gather,   split,
                                     merge,          reorder,   expand,     tone_map, filter_rows,
                                     filter_columns, transpose, stream_copy};
