/* The vector kernels, written once. Each instruction set's file defines the following and includes this one.
 *
 *   TARGET, INLINE          function attributes
 *   VECTOR_BYTES            16, 32 or 64
 *   Ints, Floats            vectors of that size; Bytes16, a vector of 16 bytes
 *   ints_*, floats_*, bytes16_*, transpose_square, stream_fence
 *
 * Zips, packs and picks work within each 16 bytes, as x86's do. A pack undoes the reordering of a pair of
 * zips.
 *
 * If a row is not a multiple of the vector size, its last vector overlaps the one before, so that nothing
 * beyond the row is touched. A row that is shorter than one vector goes to the scalar code. */
#include <string.h>

#include "base/util.h"
#include "convert/kernels.h"
#include "convert/plain_loops.h"

enum { LANES = VECTOR_BYTES / 4, CACHE_LINE = 64 };

/* A streaming store needs an aligned address. */
INLINE void put_vector(uint8_t *out, Ints vector, bool streams) {
    streams ? ints_stream(out, vector) : ints_store(out, vector);
}

INLINE ptrdiff_t skew_of(const uint8_t *address) { return (ptrdiff_t)((uintptr_t)address % VECTOR_BYTES); }

INLINE bool are_aligned_alike(uint8_t *const out[3]) {
    return skew_of(out[1]) == skew_of(out[0]) && skew_of(out[2]) == skew_of(out[0]);
}

/* The shuffles keep the processor from running far enough ahead to fetch a long run of pixels in time. */
INLINE void load_pixels(Ints channels[3], const uint8_t *in) {
    enum { AHEAD_BYTES = 8192 };
    for (ptrdiff_t at = 0; at < (ptrdiff_t)3 * VECTOR_BYTES; at += CACHE_LINE)
        __builtin_prefetch(in + AHEAD_BYTES + at);
    ints_load_interleaved8(channels, in);
}

/* ---- Emitting ---- */

/* The pixels of a row that vectors cover. They start on a chroma sample, and if chroma is subsampled their
 * number is even. */
typedef struct Span {
    int start, end;
} Span;

INLINE Span span_of(const VtEmit *job, int vector_pixels) {
    int start = job->chroma_phase, count = (job->width - start) & ~job->chroma_log2;
    return count >= vector_pixels ? (Span){start, start + count} : (Span){0, 0};
}

INLINE Floats load_samples(const uint8_t *row, VtSampleType type, bool doubled, ptrdiff_t x) {
    if (type == VT_SAMPLE_F32)
        return floats_load(row + 4 * x);
    if (type == VT_SAMPLE_U8)
        return doubled ? floats_from_doubled_u8(row + (x + 1) / 2) : floats_from_u8(row + x);
    return doubled ? floats_from_doubled_u16(row + 2 * ((x + 1) / 2)) : floats_from_u16(row + 2 * x);
}

INLINE void store_values(uint8_t *row, VtDtype dtype, ptrdiff_t x, Floats values) {
    switch (dtype) {
    case VT_UINT8: floats_store_u8(row + x, values); break;
    case VT_UINT16: floats_store_u16(row + 2 * x, values); break;
    case VT_FLOAT32: floats_store(row + 4 * x, values); break;
    case VT_FLOAT16: floats_store_f16(row + 2 * x, values); break;
    default: floats_store_bf16(row + 2 * x, values); break;
    }
}

/* A VtColourMap's row for one channel, in every lane. */
typedef struct ChannelMap {
    Floats matrix[3], offset, low, high;
} ChannelMap;

/* The properties that a loop is specialised for. All of them are compile-time constants. */
typedef struct Shape {
    VtSampleType sample_type;
    VtDtype dtype;
    bool doubled; /* Chroma is subsampled, so each of its samples serves two pixels. */
    /* Each planar channel depends on its own input alone, so the other inputs would add only zeros. */
    bool is_diagonal;
} Shape;

INLINE Floats map_channel(const ChannelMap *map, const Floats in[3]) {
    Floats value = ((in[0] * map->matrix[0] + map->offset) + in[1] * map->matrix[1]) + in[2] * map->matrix[2];
    return floats_min(floats_max(value, map->low), map->high);
}

INLINE void map_pixels(Floats values[3], const VtEmit *job, const ChannelMap maps[3], Shape shape,
                       ptrdiff_t x) {
    Floats in[3] = {load_samples(job->in[0], shape.sample_type, false, x),
                    load_samples(job->in[1], shape.sample_type, shape.doubled, x),
                    load_samples(job->in[2], shape.sample_type, shape.doubled, x)};
    for (int c = 0; c < 3; c++)
        values[c] = map_channel(&maps[c], in);
}

INLINE void emit_vector(const VtEmit *job, const ChannelMap maps[3], Shape shape, ptrdiff_t x) {
    if (shape.is_diagonal) {
        for (int c = 0; c < 3 && c < job->channels; c++) {
            Floats value =
                load_samples(job->in[c], shape.sample_type, false, x) * maps[c].matrix[c] + maps[c].offset;
            store_values(job->out[c], shape.dtype, x,
                         floats_min(floats_max(value, maps[c].low), maps[c].high));
        }
        return;
    }
    Floats values[3];
    if (job->channels == 1) {
        map_pixels(values, job, maps, shape, x); /* The compiler drops the other two channels. */
        store_values(job->out[0], shape.dtype, x, values[0]);
        return;
    }
    map_pixels(values, job, maps, shape, x);
    if (job->interleaved) {
        floats_interleave(values);
        for (ptrdiff_t i = 0; i < 3; i++)
            store_values(job->out[0], shape.dtype, 3 * x + i * LANES, values[i]);
    } else {
        for (int c = 0; c < 3 && c < job->channels; c++)
            store_values(job->out[c], shape.dtype, x, values[c]);
    }
}

INLINE void spread_map(ChannelMap maps[3], const VtColourMap *map) {
    for (int c = 0; c < 3; c++)
        maps[c] = (ChannelMap){
            {floats_set(map->matrix[c][0]), floats_set(map->matrix[c][1]), floats_set(map->matrix[c][2])},
            floats_set(map->offset[c]),
            floats_set(map->low[c]),
            floats_set(map->high[c])};
}

INLINE void emit_shaped(const VtEmit *shared_job, const VtColourMap *map, Shape shape, Span span) {
    /* The output cannot alias this copy of the job, so it stays in registers. */
    VtEmit job = *shared_job;
    ChannelMap maps[3];
    spread_map(maps, map);
    do {
        for (ptrdiff_t x = span.start; x < span.end; x += LANES)
            emit_vector(&job, maps, shape, VT_MIN(x, span.end - LANES));
    } while (vt_emit_next_row(&job));
}

/* Whether `emit_aligned` takes a job from subsampled bytes to floats. Every row must meet the vectors'
 * boundaries at the same even pixel, and many rows must share the fence after streaming stores. */
INLINE bool can_align(const VtEmit *job) {
    ptrdiff_t skew = skew_of(job->out[0]);
    bool rows_fit = skew ? job->out_stride == (ptrdiff_t)4 * job->width : job->out_stride % VECTOR_BYTES == 0;
    return job->channels == 3 && !job->interleaved && job->more_rows >= VT_BAND && !job->chroma_phase &&
           job->width >= LANES && job->width % LANES == 0 && rows_fit && skew % 8 == 0 &&
           are_aligned_alike(job->out);
}

/* Writes planes of floats in whole, aligned vectors, as streaming needs. NumPy aligns its arrays to 16 bytes
 * only, so there one vector holds the end of a row and the start of the next. */
INLINE void emit_aligned(const VtEmit *shared_job, const VtColourMap *map, bool streams) {
    const Shape shape = {VT_SAMPLE_U8, VT_FLOAT32, .doubled = true};
    VtEmit job = *shared_job;
    ChannelMap maps[3];
    spread_map(maps, map);
    const ptrdiff_t skew = skew_of(job.out[0]), lead_bytes = skew ? VECTOR_BYTES - skew : 0;
    const ptrdiff_t last = job.width - LANES;
    Floats values[3], seams[3][2] = {0}; /* A seam is one row's last vector, and then the next row's first. */
    bool is_first_row = true;
    do {
        if (skew) {
            map_pixels(values, &job, maps, shape, 0);
            for (int c = 0; c < 3; c++) {
                seams[c][1] = values[c];
                if (is_first_row)
                    memcpy(job.out[c], &seams[c][1], (size_t)lead_bytes);
                else
                    put_vector(job.out[c] - skew, ints_load((const uint8_t *)seams[c] + lead_bytes), streams);
            }
            map_pixels(values, &job, maps, shape, last);
            for (int c = 0; c < 3; c++)
                seams[c][0] = values[c];
        }
        for (ptrdiff_t x = lead_bytes / 4; x <= last; x += LANES) {
            map_pixels(values, &job, maps, shape, x);
            for (int c = 0; c < 3; c++)
                put_vector(job.out[c] + 4 * x, (Ints)values[c], streams);
        }
        is_first_row = false;
    } while (vt_emit_next_row(&job));
    for (int c = 0; c < 3 && skew; c++)
        memcpy(job.out[c] + 4 * last + lead_bytes, (const uint8_t *)seams[c] + lead_bytes, (size_t)skew);
    if (streams)
        stream_fence();
}

INLINE void emit_as(const VtEmit *job, const VtColourMap *map, VtDtype dtype, Span span) {
    bool is_diagonal = map->is_diagonal && !job->interleaved && !job->chroma_log2;
    if (is_diagonal && job->sample_type == VT_SAMPLE_F32)
        emit_shaped(job, map, (Shape){VT_SAMPLE_F32, dtype, .is_diagonal = true}, span);
    else if (is_diagonal && job->sample_type == VT_SAMPLE_U8)
        emit_shaped(job, map, (Shape){VT_SAMPLE_U8, dtype, .is_diagonal = true}, span);
    else if (job->sample_type == VT_SAMPLE_F32)
        emit_shaped(job, map, (Shape){VT_SAMPLE_F32, dtype}, span);
    else if (job->sample_type == VT_SAMPLE_U8 && job->chroma_log2 && dtype == VT_FLOAT32 && can_align(job))
        job->streams ? emit_aligned(job, map, true) : emit_aligned(job, map, false);
    else if (job->sample_type == VT_SAMPLE_U8 && job->chroma_log2)
        emit_shaped(job, map, (Shape){VT_SAMPLE_U8, dtype, .doubled = true}, span);
    else if (job->sample_type == VT_SAMPLE_U8)
        emit_shaped(job, map, (Shape){VT_SAMPLE_U8, dtype}, span);
    else if (job->chroma_log2)
        emit_shaped(job, map, (Shape){VT_SAMPLE_U16, dtype, .doubled = true}, span);
    else
        emit_shaped(job, map, (Shape){VT_SAMPLE_U16, dtype}, span);
}

TARGET static void emit(const VtEmit *job, const VtColourMap *map) {
    Span span = span_of(job, LANES);
    switch (job->dtype) {
    case VT_UINT8: emit_as(job, map, VT_UINT8, span); break;
    case VT_UINT16: emit_as(job, map, VT_UINT16, span); break;
    case VT_FLOAT32: emit_as(job, map, VT_FLOAT32, span); break;
    case VT_FLOAT16: emit_as(job, map, VT_FLOAT16, span); break;
    default: emit_as(job, map, VT_BFLOAT16, span); break;
    }
    if (span.end - span.start < job->width) {
        vt_emit_span(job, map, 0, span.start);
        vt_emit_span(job, map, span.end, job->width);
    }
}

/* Computes what chroma adds to R, G and B. The codes are in the high byte of each 16-bit lane. */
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

INLINE void store_opaque(uint8_t *out, Ints a, Ints b, Ints c) {
    Ints opaque = ints_set32(-1);
    Ints firsts[2] = {ints_zip_low8(a, b), ints_zip_high8(a, b)},
         lasts[2] = {ints_zip_low8(c, opaque), ints_zip_high8(c, opaque)};
    ints_restore_order(firsts);
    ints_restore_order(lasts);
    for (ptrdiff_t half = 0; half < 2; half++) {
        Ints pixels[2] = {ints_zip_low16(firsts[half], lasts[half]),
                          ints_zip_high16(firsts[half], lasts[half])};
        ints_restore_order(pixels);
        ints_store(out + 2 * half * VECTOR_BYTES, pixels[0]);
        ints_store(out + (2 * half + 1) * VECTOR_BYTES, pixels[1]);
    }
}

INLINE void emit_bytes_vector(const VtEmit *job, const VtByteColourMap *map, ptrdiff_t x) {
    Ints zero = ints_set32(0), low[3], high[3], rgb[3];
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
        rgb[c] = ints_pack_u8(ints_shift_right16(ints_add16(y_low, low[c]), 6),
                              ints_shift_right16(ints_add16(y_high, high[c]), 6));
    if (!job->interleaved) {
        for (int c = 0; c < 3; c++)
            ints_store(job->out[c] + x, rgb[c]);
    } else if (job->is_opaque) {
        bool red_first = job->out[0] < job->out[2];
        store_opaque(job->out[1] - 1 + 4 * x, red_first ? rgb[0] : rgb[2], rgb[1],
                     red_first ? rgb[2] : rgb[0]);
    } else if (job->out[0] < job->out[2]) {
        ints_store_interleaved8(job->out[0] + 3 * x, rgb[0], rgb[1], rgb[2]);
    } else {
        ints_store_interleaved8(job->out[2] + 3 * x, rgb[2], rgb[1], rgb[0]);
    }
}

TARGET static void emit_bytes(const VtEmit *shared_job, const VtByteColourMap *shared_map) {
    VtEmit job = *shared_job;
    const VtByteColourMap map = *shared_map;
    Span span = span_of(&job, VECTOR_BYTES);
    do {
        for (ptrdiff_t x = span.start; x < span.end; x += VECTOR_BYTES)
            emit_bytes_vector(&job, &map, VT_MIN(x, span.end - VECTOR_BYTES));
    } while (vt_emit_next_row(&job));
    if (span.end - span.start < job.width) {
        vt_emit_bytes_span(shared_job, shared_map, 0, span.start);
        vt_emit_bytes_span(shared_job, shared_map, span.end, job.width);
    }
}

/* ---- Expanding ---- */

typedef uint32_t Words __attribute__((vector_size(VECTOR_BYTES)));

enum { PAIR = 2 * LANES };

typedef struct Terms {
    Floats scale, offset, low, high;
} Terms;

/* Returns the terms of the bytes from `first` on, or of every second one of them. */
INLINE Terms terms_from(const VtExpand *job, int first, bool takes_every_second) {
    const VtExpansion *terms = &job->terms[takes_every_second];
    int at = takes_every_second ? 2 * first % 3 : first % 3;
    return (Terms){
        floats_load((const uint8_t *)(terms->scale + at)), floats_load((const uint8_t *)(terms->offset + at)),
        floats_load((const uint8_t *)(terms->low + at)), floats_load((const uint8_t *)(terms->high + at))};
}

/* The even and the odd bytes are mapped apart, so that their results fall into place without a shuffle. */
INLINE Ints pair_in_bfloat16(const uint8_t *in, const Terms terms[2]) {
    const uint32_t low_half = 0xFFFF, half_step = 0x8000;
    Words codes = (Words)ints_from_u8(in);
    Words even = (Words)(floats_from_ints((Ints)(codes & low_half)) * terms[0].scale + terms[0].offset);
    Words odd = (Words)(floats_from_ints((Ints)(codes >> 16)) * terms[1].scale + terms[1].offset);
    return (Ints)((even + half_step) >> 16 | ((odd + half_step) & ~low_half));
}

INLINE void expand_pair(uint8_t *out, const uint8_t *in, VtDtype dtype, const Terms terms[2], bool streams) {
    Floats values[2];
    for (ptrdiff_t i = 0; i < 2; i++)
        values[i] = floats_from_u8(in + i * LANES) * terms[i].scale + terms[i].offset;
    Ints codes = ints_from_u8(in);
    switch (dtype) {
    case VT_UINT16: put_vector(out, codes | ints_shift_left16(codes, 8), streams); break;
    case VT_FLOAT16: put_vector(out, floats_pack_f16(values[0], values[1]), streams); break;
    case VT_BFLOAT16: put_vector(out, pair_in_bfloat16(in, terms), streams); break;
    default:
        for (ptrdiff_t i = 0; i < 2; i++)
            put_vector(out + i * VECTOR_BYTES,
                       (Ints)floats_min(floats_max(values[i], terms[i].low), terms[i].high), streams);
    }
}

INLINE ptrdiff_t item_bytes_of(VtDtype dtype) { return dtype == VT_FLOAT32 ? 4 : 2; }

/* The channels repeat after three pairs of vectors. */
INLINE void expand_to_pixels(const VtExpand *job, VtDtype dtype) {
    Terms terms[3][2];
    for (int pair = 0; pair < 3; pair++)
        for (int i = 0; i < 2; i++)
            terms[pair][i] = dtype == VT_BFLOAT16 ? terms_from(job, pair * PAIR + i, true)
                                                  : terms_from(job, pair * PAIR + i * LANES, false);
    for (ptrdiff_t next = 0; next < job->width; next += PAIR) {
        ptrdiff_t at = 3 * VT_MIN(next, job->width - PAIR);
        for (ptrdiff_t pair = 0; pair < 3; pair++, at += PAIR)
            expand_pair(job->out[0] + at * item_bytes_of(dtype), job->in + at, dtype, terms[pair], false);
    }
}

/* All three planes are written side by side, so that loads and stores overlap all the time. */
INLINE void expand_to_planes(const VtExpand *job, VtDtype dtype) {
    const ptrdiff_t item_bytes = item_bytes_of(dtype), skew = skew_of(job->out[0]);
    const VtExpansion *all = job->terms;
    Terms terms[3][2];
    for (int c = 0; c < 3; c++)
        terms[c][0] = terms[c][1] = (Terms){floats_set(all->scale[c]), floats_set(all->offset[c]),
                                            floats_set(all->low[c]), floats_set(all->high[c])};
    bool streams = job->streams && skew % item_bytes == 0 && are_aligned_alike(job->out);
    /* Pixels are split one step ahead, because reading back part of a vector that was just stored is slow. */
    const ptrdiff_t last = job->width - VECTOR_BYTES;
    Ints steps[2][3];
    load_pixels(steps[0], job->in);
    for (ptrdiff_t next = -skew / item_bytes, step = 0; next < job->width; next += VECTOR_BYTES, step ^= 1) {
        ptrdiff_t x = VT_MAX(VT_MIN(next, last), 0);
        const Ints *codes = steps[step];
        load_pixels(steps[step ^ 1], job->in + 3 * VT_MIN(next + VECTOR_BYTES, last));
        for (int c = 0; c < 3; c++)
            for (ptrdiff_t at = 0; at < VECTOR_BYTES; at += PAIR)
                expand_pair(job->out[c] + (x + at) * item_bytes, (const uint8_t *)&codes[job->from[c]] + at,
                            dtype, terms[c], streams && x == next);
    }
    if (streams)
        stream_fence();
}

INLINE void expand_to(const VtExpand *shared_job, VtDtype dtype) {
    const VtExpand job = *shared_job;
    job.interleaved ? expand_to_pixels(&job, dtype) : expand_to_planes(&job, dtype);
}

TARGET static void expand(const VtExpand *job) {
    if (job->width < VECTOR_BYTES) {
        vt_kernels_scalar.expand(job);
        return;
    }
    switch (job->dtype) {
    case VT_UINT16: expand_to(job, VT_UINT16); break;
    case VT_FLOAT32: expand_to(job, VT_FLOAT32); break;
    case VT_FLOAT16: expand_to(job, VT_FLOAT16); break;
    default: expand_to(job, VT_BFLOAT16); break;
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

/* Turns columns into rows, in squares that are 16 bytes wide. A square of n rows is transposed by zipping
 * each row with the one n/2 rows below it, log2(n) times over. */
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

/* ---- Moving bytes between planes and pixels ---- */

/* After the first vector, stores are aligned, because a store across two cache lines costs double. */
INLINE void split_vectors(const VtSplit *job, ptrdiff_t y) {
    uint8_t *out[3] = {job->out[0] + y * job->out_stride, job->out[1] + y * job->out_stride,
                       job->out[2] + y * job->out_stride};
    bool streams = job->streams && are_aligned_alike(out);
    for (ptrdiff_t next = -skew_of(out[0]); next < job->width; next += VECTOR_BYTES) {
        ptrdiff_t x = VT_MAX(VT_MIN(next, job->width - VECTOR_BYTES), 0);
        Ints channels[3];
        load_pixels(channels, job->in + y * job->in_stride + 3 * x);
        for (int c = 0; c < 3; c++)
            put_vector(out[c] + x, channels[c], streams && x == next);
    }
}

TARGET static void split(const VtSplit *shared_job) {
    const VtSplit job = *shared_job;
    for (ptrdiff_t y = 0; y < job.height; y++) {
        if (job.step_bytes == 2)
            split_row(&job, y, 2);
        else if (job.step_bytes == 4)
            split_row(&job, y, 4);
        else if (job.width < VECTOR_BYTES)
            split_row(&job, y, 3);
        else
            split_vectors(&job, y);
    }
    if (job.streams)
        stream_fence();
}

TARGET static void merge(const VtMerge *shared_job) {
    const VtMerge job = *shared_job;
    if (job.channels == 3 && job.step_bytes == 3 && job.width >= VECTOR_BYTES) {
        for (ptrdiff_t next = 0; next < job.width; next += VECTOR_BYTES) {
            ptrdiff_t x = VT_MIN(next, job.width - VECTOR_BYTES);
            ints_store_interleaved8(job.out + 3 * x, ints_load(job.in[0] + x), ints_load(job.in[1] + x),
                                    ints_load(job.in[2] + x));
        }
    } else if (job.sample_bytes == 1 && job.channels == 3 && job.step_bytes == 4) {
        merge_row(&job, 3, 1, 4);
    } else if (job.sample_bytes == 1 && job.channels == 2 && job.step_bytes == 2) {
        merge_row(&job, 2, 1, 2);
    } else if (job.sample_bytes == 2 && job.channels == 2 && job.step_bytes == 4) {
        merge_row(&job, 2, 2, 4);
    } else if (job.sample_bytes == 2 && job.channels == 1 && job.step_bytes == 2) {
        merge_row(&job, 1, 2, 2);
    } else {
        vt_kernels_scalar.merge(shared_job);
    }
}

/* Sixteen bytes cover four or five pixels. What one store writes beyond them is overwritten by the next. */
TARGET static void reorder(const VtReorder *shared_job) {
    const VtReorder job = *shared_job;
    uint8_t picks[VECTOR_BYTES], constants[VECTOR_BYTES];
    const int pixels = 16 / VT_MAX(job.in_step, job.out_step);
    for (int i = 0; i < 16; i++) {
        int pixel = job.out_step == 3 ? i / 3 : i / 4,
            from = pixel < pixels ? job.from[i - pixel * job.out_step] : -1;
        for (int lane = 0; lane < VECTOR_BYTES; lane += 16) {
            picks[lane + i] = from < 0 ? 0x80 : (uint8_t)(pixel * job.in_step + from);
            constants[lane + i] = from < 0 ? 0xFF : 0;
        }
    }
    ptrdiff_t x = 0;
    if (job.in_step == 4 && job.out_step == 4) {
        Ints pick = ints_load(picks), constant = ints_load(constants);
        while (x + LANES < job.width) {
            uint8_t *out = job.out + 4 * x;
            ints_store(out, ints_pick(ints_load(job.in + 4 * x), pick) | constant);
            x += LANES - (ptrdiff_t)((uintptr_t)out % VECTOR_BYTES) / 4;
        }
    }
    for (Bytes16 pick = bytes16_load(picks), constant = bytes16_load(constants); x + 6 <= job.width;
         x += pixels)
        bytes16_store(job.out + x * job.out_step,
                      bytes16_pick(bytes16_load(job.in + x * job.in_step), pick) | constant);
    reorder_from(&job, x);
}

TARGET static void tone_map(float rows[3][VT_TONE_ROW], int width, const VtToneMap *map) {
    tone_map_row(rows, width, map);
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
    for (ptrdiff_t ahead = 0; ahead < job->rows_ahead; ahead++)
        for (ptrdiff_t part = 0; part < (wide ? 2 * VECTOR_BYTES : VECTOR_BYTES); part += CACHE_LINE)
            __builtin_prefetch(row + (job->taps + ahead) * job->in_stride + part);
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
    ints_store((uint8_t *)(job->out + x), out[0]);
    ints_store((uint8_t *)(job->out + x) + VECTOR_BYTES, out[1]);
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
            floats_store((uint8_t *)(job->out + x * VT_BAND + part * LANES), floats_from_ints(sums[part]));
    }
}

TARGET static void filter_columns(const VtColumnFilter *shared_job) {
    const VtColumnFilter job = *shared_job;
    switch (job.taps) { /* Short filters are worth unrolling. */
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
            ints_stream(out + done + part, ints_load(in + done + part));
    memcpy(out + done, in + done, size - done);
    stream_fence();
}

#define VECTOR_KERNELS(level)                                                                                \
    {level,  emit,     emit_bytes,  gather,         split,     merge,      reorder,                          \
     expand, tone_map, filter_rows, filter_columns, transpose, stream_copy}
