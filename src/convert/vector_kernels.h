/* The vector kernels, written once. Each instruction set's file defines the following and includes this one.
 *
 *   TARGET, INLINE          function attributes
 *   VECTOR_BYTES            16, 32 or 64
 *   Ints, Floats            vectors of that size; Bytes16, a vector of 16 bytes
 *   ints_*, floats_*, bytes16_*, transpose_square, stream_fence
 *
 * Zips and packs work within each 16 bytes, as x86's do. A pack undoes the reordering of a pair of zips.
 *
 * A row that is no multiple of the vector ends with one that overlaps the last, so that nothing beyond the
 * row is touched; a row shorter than one vector goes to the scalar code. */
#include <string.h>

#include "base/util.h"
#include "convert/kernels.h"

enum { LANES = VECTOR_BYTES / 4, CACHE_LINE = 64 };

/* ---- Emitting ---- */

/* The pixels of a job that whole vectors cover. They start on a chroma sample and cover an even number. */
typedef struct Span {
    int start, last;              /* the first and the last vector; no vectors if last < start */
    int stream_start, stream_end; /* whole, aligned cache lines between them; empty unless streaming */
} Span;

INLINE Span span_of(const VtEmit *job, const uint8_t *out, int vector_pixels, int pixel_bytes) {
    int start = VT_MIN(job->chroma_phase, job->width);
    int end = start + ((job->width - start) & ~job->chroma_log2);
    Span span = {start, end - vector_pixels, 0, 0};
    uintptr_t apart =
        ((uintptr_t)job->out[0] ^ (uintptr_t)job->out[1]) | ((uintptr_t)job->out[0] ^ (uintptr_t)job->out[2]);
    if (!job->streaming || (!job->interleaved && apart % CACHE_LINE))
        return span;
    /* A line that is partly streamed and partly stored is slower than either. */
    int unit = VT_MAX(vector_pixels, CACHE_LINE / (job->interleaved ? pixel_bytes / 3 : pixel_bytes));
    for (int x = start; x < start + unit && x + unit <= end; x += 1 + job->chroma_log2) {
        if (((uintptr_t)out + (size_t)x * (size_t)pixel_bytes) % CACHE_LINE == 0) {
            span.stream_start = x;
            span.stream_end = x + (end - x) / unit * unit;
            break;
        }
    }
    return span;
}

/* Runs `step(x, streaming)` over a span. */
#define FOR_EACH_VECTOR(span, vector_pixels, step)                                                           \
    do {                                                                                                     \
        ptrdiff_t x = (span).start;                                                                          \
        if ((span).stream_end > (span).stream_start) {                                                       \
            for (; x < (span).stream_start; x += (vector_pixels))                                            \
                step(x, false);                                                                              \
            for (x = (span).stream_start; x < (span).stream_end; x += (vector_pixels))                       \
                step(x, true);                                                                               \
        }                                                                                                    \
        for (; x < (span).last + (vector_pixels); x += (vector_pixels))                                      \
            step(VT_MIN(x, (span).last), false);                                                             \
    } while (0)

INLINE Floats load_samples(const uint8_t *row, VtSampleType type, bool doubled, ptrdiff_t x) {
    if (type == VT_SAMPLE_F32)
        return floats_load(row + 4 * x);
    if (type == VT_SAMPLE_U8)
        return doubled ? floats_from_doubled_u8(row + (x + 1) / 2) : floats_from_u8(row + x);
    return doubled ? floats_from_doubled_u16(row + 2 * ((x + 1) / 2)) : floats_from_u16(row + 2 * x);
}

INLINE void store_values(uint8_t *row, VtDtype dtype, ptrdiff_t x, Floats values, bool streaming) {
    switch (dtype) {
    case VT_UINT8: floats_store_u8(row + x, values); break;
    case VT_UINT16: floats_store_u16(row + 2 * x, values, streaming); break;
    case VT_FLOAT32: floats_store(row + 4 * x, values, streaming); break;
    case VT_FLOAT16: floats_store_f16(row + 2 * x, values, streaming); break;
    default: floats_store_bf16(row + 2 * x, values, streaming); break;
    }
}

INLINE Floats map_channel(const VtColourMap *map, int c, const Floats in[3]) {
    Floats value = in[0] * floats_set(map->matrix[c][0]) + floats_set(map->offset[c]);
    value = value + in[1] * floats_set(map->matrix[c][1]);
    value = value + in[2] * floats_set(map->matrix[c][2]);
    return floats_min(floats_max(value, floats_set(map->low[c])), floats_set(map->high[c]));
}

INLINE void emit_vector(const VtEmit *job, const VtColourMap *map, VtDtype dtype, ptrdiff_t x,
                        bool streaming) {
    Floats in[3] = {load_samples(job->in[0], job->sample_type, false, x),
                    load_samples(job->in[1], job->sample_type, job->chroma_log2, x),
                    load_samples(job->in[2], job->sample_type, job->chroma_log2, x)};
    if (job->channels == 1) {
        store_values(job->out[0], dtype, x, map_channel(map, 0, in), streaming);
        return;
    }
    Floats out[3] = {map_channel(map, 0, in), map_channel(map, 1, in), map_channel(map, 2, in)};
    if (job->interleaved) {
        floats_interleave(out);
        for (ptrdiff_t i = 0; i < 3; i++)
            store_values(job->out[0], dtype, 3 * x + i * LANES, out[i], streaming);
    } else {
        for (int c = 0; c < 3; c++)
            store_values(job->out[c], dtype, x, out[c], streaming);
    }
}

INLINE void emit_as(const VtEmit *shared_job, const VtColourMap *shared_map, VtDtype dtype) {
    /* Copies that the output cannot alias stay in registers. */
    const VtEmit job = *shared_job;
    const VtColourMap map = *shared_map;
    Span span = span_of(&job, job.out[0], LANES, (int)vt_dtype_size(dtype) * (job.interleaved ? 3 : 1));
    if (span.last < span.start) {
        vt_emit_span(shared_job, shared_map, 0, job.width);
        return;
    }
#define STEP(x, streaming) emit_vector(&job, &map, dtype, x, streaming)
    FOR_EACH_VECTOR(span, LANES, STEP);
#undef STEP
    if (span.last + LANES - span.start < job.width) {
        vt_emit_span(shared_job, shared_map, 0, span.start);
        vt_emit_span(shared_job, shared_map, span.last + LANES, job.width);
    }
}

TARGET static void emit(const VtEmit *job, const VtColourMap *map) {
    switch (job->dtype) {
    case VT_UINT8: emit_as(job, map, VT_UINT8); break;
    case VT_UINT16: emit_as(job, map, VT_UINT16); break;
    case VT_FLOAT32: emit_as(job, map, VT_FLOAT32); break;
    case VT_FLOAT16: emit_as(job, map, VT_FLOAT16); break;
    default: emit_as(job, map, VT_BFLOAT16); break;
    }
}

/* What chroma adds to R, G and B, from codes in the high byte of each 16 bits. */
INLINE void chroma_terms(Ints terms[3], const VtByteColourMap *map, Ints u, Ints v) {
    u = ints_xor(u, ints_set16(INT16_MIN));
    v = ints_xor(v, ints_set16(INT16_MIN));
    terms[0] = ints_rounded_product16(v, ints_set16(map->red_v));
    terms[1] = ints_add16(ints_rounded_product16(u, ints_set16(map->green_u)),
                          ints_rounded_product16(v, ints_set16(map->green_v)));
    terms[2] = ints_rounded_product16(u, ints_set16(map->blue_u));
}

INLINE Ints luma_term(const VtByteColourMap *map, Ints codes) {
    return ints_add16(ints_rounded_product16(ints_shift_left16(codes, 7), ints_set16(map->luma)),
                      ints_set16(map->bias));
}

INLINE void emit_bytes_vector(const VtEmit *job, const VtByteColourMap *map, ptrdiff_t x, bool streaming) {
    Ints zero = ints_set32(0), low[3], high[3], out[3];
    if (job->chroma_log2) {
        chroma_terms(low, map, ints_shift_left16(ints_from_u8(job->in[1] + (x + 1) / 2), 8),
                     ints_shift_left16(ints_from_u8(job->in[2] + (x + 1) / 2), 8));
        for (int c = 0; c < 3; c++) {
            high[c] = ints_zip_high16(low[c], low[c]);
            low[c] = ints_zip_low16(low[c], low[c]);
        }
    } else {
        Ints u = ints_load(job->in[1] + x), v = ints_load(job->in[2] + x);
        chroma_terms(low, map, ints_zip_low8(zero, u), ints_zip_low8(zero, v));
        chroma_terms(high, map, ints_zip_high8(zero, u), ints_zip_high8(zero, v));
    }
    Ints y = ints_load(job->in[0] + x);
    Ints y_low = luma_term(map, ints_zip_low8(y, zero)), y_high = luma_term(map, ints_zip_high8(y, zero));
    for (int c = 0; c < 3; c++)
        out[c] = ints_pack_u8(ints_shift_right16(ints_add16(y_low, low[c]), 6),
                              ints_shift_right16(ints_add16(y_high, high[c]), 6));
    if (!job->interleaved) {
        for (int c = 0; c < 3; c++)
            ints_store(job->out[c] + x, out[c], streaming);
    } else if (job->out[0] < job->out[2]) {
        ints_store_interleaved8(job->out[0] + 3 * x, out[0], out[1], out[2], streaming);
    } else {
        ints_store_interleaved8(job->out[2] + 3 * x, out[2], out[1], out[0], streaming);
    }
}

TARGET static void emit_bytes(const VtEmit *shared_job, const VtByteColourMap *shared_map) {
    const VtEmit job = *shared_job;
    const VtByteColourMap map = *shared_map;
    Span span = span_of(&job, VT_MIN(job.out[0], job.out[2]), VECTOR_BYTES, job.interleaved ? 3 : 1);
    if (span.last < span.start) {
        vt_emit_bytes_span(shared_job, shared_map, 0, job.width);
        return;
    }
#define STEP(x, streaming) emit_bytes_vector(&job, &map, x, streaming)
    FOR_EACH_VECTOR(span, VECTOR_BYTES, STEP);
#undef STEP
    if (span.last + VECTOR_BYTES - span.start < job.width) {
        vt_emit_bytes_span(shared_job, shared_map, 0, span.start);
        vt_emit_bytes_span(shared_job, shared_map, span.last + VECTOR_BYTES, job.width);
    }
}

/* ---- Gathering ---- */

/* With a constant step the compiler turns these loops into shuffles. */
INLINE void gather_rows(const VtGather *job, int sample_bytes, ptrdiff_t step) {
    const ptrdiff_t width = job->width;
    const int shift = job->shift_bits;
    const uint16_t mask = (uint16_t)((1U << job->depth_bits) - 1);
    for (ptrdiff_t y = 0; y < job->height; y++) {
        const uint8_t *restrict in = job->in + y * job->in_stride;
        uint8_t *restrict out = job->out + y * job->out_stride;
        for (ptrdiff_t x = 0; x < width; x++) {
            if (sample_bytes == 1) {
                out[x] = in[x * step];
            } else {
                uint16_t code;
                memcpy(&code, in + x * step, 2);
                code = (uint16_t)(code >> shift) & mask;
                memcpy(out + 2 * x, &code, 2);
            }
        }
    }
}

/* Turns columns into rows, in squares of 16 bytes a side. Zipping each vector with the one half-way down, as
 * many times as the side has bits, transposes a square. */
INLINE void gather_columns(const VtGather *job, int sample_bytes) {
    const int side = 16 / sample_bytes;
    const bool upwards = job->in_stride < 0;
    for (ptrdiff_t left = 0; left < job->width; left += side) {
        ptrdiff_t x = VT_MIN(left, job->width - side);
        for (ptrdiff_t top = 0; top < job->height; top += side) {
            ptrdiff_t y = VT_MIN(top, job->height - side);
            const uint8_t *in = job->in + x * job->in_step + (upwards ? y + side - 1 : y) * job->in_stride;
            Bytes16 square[16], zipped[16];
            for (ptrdiff_t i = 0; i < side; i++)
                square[i] = bytes16_load(in + i * job->in_step);
            for (int round = 1; round < side; round *= 2) {
                for (ptrdiff_t i = 0; i < side / 2; i++)
                    bytes16_zip(zipped + 2 * i, square[i], square[i + side / 2], sample_bytes);
                for (int i = 0; i < side; i++)
                    square[i] = zipped[i];
            }
            for (ptrdiff_t i = 0; i < side; i++) {
                uint8_t *out =
                    job->out + (y + (upwards ? side - 1 - i : i)) * job->out_stride + x * sample_bytes;
                bytes16_store(out, bytes16_mask(square[i], sample_bytes == 1 ? 16 : job->depth_bits));
            }
        }
    }
}

TARGET static void gather(const VtGather *shared_job) {
    const VtGather job = *shared_job;
    int sample_bytes = job.depth_bits == 8 ? 1 : 2;
    bool columns = (job.in_stride == sample_bytes || job.in_stride == -sample_bytes) && !job.shift_bits &&
                   VT_MIN(job.width, job.height) >= 16 / sample_bytes;
    if (job.big_endian) {
        vt_kernels_scalar.gather(shared_job);
    } else if (sample_bytes == 1) {
        switch (columns ? 0 : job.in_step) {
        case -1: gather_rows(&job, 1, -1); break;
        case 2: gather_rows(&job, 1, 2); break;
        case 3: gather_rows(&job, 1, 3); break;
        case 4: gather_rows(&job, 1, 4); break;
        default: columns ? gather_columns(&job, 1) : gather_rows(&job, 1, job.in_step); break;
        }
    } else {
        switch (columns ? 0 : job.in_step) {
        case -2: gather_rows(&job, 2, -2); break;
        case 2: gather_rows(&job, 2, 2); break;
        case 4: gather_rows(&job, 2, 4); break;
        case 6: gather_rows(&job, 2, 6); break;
        default: columns ? gather_columns(&job, 2) : gather_rows(&job, 2, job.in_step); break;
        }
    }
}

/* ---- Resizing ---- */

INLINE Ints load_weight_pair(const int16_t *weights) {
    int32_t pair;
    memcpy(&pair, weights, sizeof pair);
    return ints_set32(pair);
}

INLINE void filter_rows_vector(const VtRowFilter *job, bool wide, ptrdiff_t x) {
    Ints zero = ints_set32(0), half = ints_set32(1 << (job->depth_bits - 1));
    Ints sums[4] = {half, half, half, half};
    const uint8_t *row = job->in + (wide ? 2 * x : x);
    for (ptrdiff_t tap = 0; tap < job->taps; tap += 2) {
        /* An odd last tap is paired with itself, at weight zero. */
        const uint8_t *upper = row + tap * job->in_stride;
        const uint8_t *lower = tap + 1 < job->taps ? upper + job->in_stride : upper;
        Ints weights = load_weight_pair(job->weights + tap), a = ints_load(upper), b = ints_load(lower),
             pairs[4];
        if (wide) {
            Ints c = ints_load(upper + VECTOR_BYTES), d = ints_load(lower + VECTOR_BYTES);
            pairs[0] = ints_zip_low16(a, b);
            pairs[1] = ints_zip_high16(a, b);
            pairs[2] = ints_zip_low16(c, d);
            pairs[3] = ints_zip_high16(c, d);
        } else {
            Ints low = ints_zip_low8(a, b), high = ints_zip_high8(a, b);
            pairs[0] = ints_zip_low8(low, zero);
            pairs[1] = ints_zip_high8(low, zero);
            pairs[2] = ints_zip_low8(high, zero);
            pairs[3] = ints_zip_high8(high, zero);
        }
        for (int i = 0; i < 4; i++)
            sums[i] = ints_add_products(sums[i], pairs[i], weights);
    }
    int shift = wide ? job->depth_bits : 8;
    Ints out[2] = {ints_pack16(ints_shift_right32(sums[0], shift), ints_shift_right32(sums[1], shift)),
                   ints_pack16(ints_shift_right32(sums[2], shift), ints_shift_right32(sums[3], shift))};
    if (!wide)
        ints_restore_order(out);
    ints_store((uint8_t *)(job->out + x), out[0], false);
    ints_store((uint8_t *)(job->out + x) + VECTOR_BYTES, out[1], false);
}

TARGET static void filter_rows(const VtRowFilter *shared_job) {
    const VtRowFilter job = *shared_job;
    ptrdiff_t last = job.width - VECTOR_BYTES;
    if (last < 0) {
        vt_kernels_scalar.filter_rows(shared_job);
    } else if (job.depth_bits == 8) {
        for (ptrdiff_t x = 0; x < job.width; x += VECTOR_BYTES)
            filter_rows_vector(&job, false, VT_MIN(x, last));
    } else {
        for (ptrdiff_t x = 0; x < job.width; x += VECTOR_BYTES)
            filter_rows_vector(&job, true, VT_MIN(x, last));
    }
}

INLINE void filter_columns_with(const VtColumnFilter *job, int taps) {
    enum { PARTS = VT_BAND / LANES };
    for (ptrdiff_t x = 0; x < job->size; x++) {
        const int16_t *in = job->in + (ptrdiff_t)job->first[x] * VT_BAND;
        Ints sums[PARTS];
        for (int part = 0; part < PARTS; part++)
            sums[part] = ints_set32(0);
        for (ptrdiff_t tap = 0; tap < taps; tap += 2) {
            Ints weights = load_weight_pair(job->weights + x * taps + tap);
            const uint8_t *pairs = (const uint8_t *)(in + tap * VT_BAND);
            for (ptrdiff_t part = 0; part < PARTS; part++)
                sums[part] = ints_add_products(sums[part], ints_load(pairs + part * VECTOR_BYTES), weights);
        }
        for (ptrdiff_t part = 0; part < PARTS; part++)
            floats_store((uint8_t *)(job->out + x * VT_BAND + part * LANES), floats_from_ints(sums[part]),
                         false);
    }
}

TARGET static void filter_columns(const VtColumnFilter *shared_job) {
    const VtColumnFilter job = *shared_job;
    switch (job.taps) { /* short filters are worth unrolling */
    case 2: filter_columns_with(&job, 2); break;
    case 4: filter_columns_with(&job, 4); break;
    case 6: filter_columns_with(&job, 6); break;
    case 8: filter_columns_with(&job, 8); break;
    case 10: filter_columns_with(&job, 10); break;
    case 12: filter_columns_with(&job, 12); break;
    case 14: filter_columns_with(&job, 14); break;
    default: filter_columns_with(&job, job.taps); break;
    }
}

TARGET static void transpose(uint8_t *out, ptrdiff_t out_stride, const uint8_t *in, ptrdiff_t in_stride,
                             int in_width, int in_height) {
    for (ptrdiff_t x = 0; x < in_width; x += LANES)
        for (ptrdiff_t y = 0; y < in_height; y += LANES)
            transpose_square(out + x * out_stride + 4 * y, out_stride, in + y * in_stride + 4 * x, in_stride);
}

/* ---- Copying ---- */

TARGET static void stream_copy(uint8_t *out, const uint8_t *in, size_t size) {
    size_t done = VT_MIN(vt_round_up((uintptr_t)out, CACHE_LINE) - (uintptr_t)out, size);
    memcpy(out, in, done);
    for (; done + CACHE_LINE <= size; done += CACHE_LINE)
        for (size_t part = 0; part < CACHE_LINE; part += VECTOR_BYTES)
            ints_store(out + done + part, ints_load(in + done + part), true);
    memcpy(out + done, in + done, size - done);
}

#define VECTOR_KERNELS(level)                                                                                \
    {level, emit, emit_bytes, gather, filter_rows, filter_columns, transpose, stream_copy, stream_fence}
