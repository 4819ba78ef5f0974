/* Note: the kernel.
 *
 * One launch converts a batch. The grid has a row for each job, and a block for each tile of that job's
 * output.
 *
 * A GPU can run about ten instructions for each byte that its memory delivers, and a picture that shrinks is
 * mostly input. So everything here is arranged to spend few instructions on each stored sample. A block first
 * sums the stored rows into its tile's lines, in shared memory. Each thread takes one word of samples,
 * whichever components they belong to. Then each thread sums the columns of four pixels that share their
 * weights, a quad at a time, maps their colours and stores them. The weights come through the read-only
 * cache, which is the same memory as the shared one and needs no copy. If the filters are too long or the
 * strides too odd for all that, each thread sums its pixels straight from the planes.
 *
 * As on the CPU, nothing outside a caller's samples is read, and neither the planes nor the output need to be
 * aligned.
 *
 * The tests' fake driver compiles this file for the host, and defines CUDA's built-ins itself. Threads
 * synchronise only between the EACH_THREAD loops, so on the host a block simply runs those loops one after
 * another. */
#ifdef __CUDACC__
#include <cuda_fp16.h>
#include <stdint.h>

#define VT_PIXEL_FUNCTION __device__ __forceinline__
#define VT_PIXEL_METHOD VT_PIXEL_FUNCTION
#define KERNEL extern "C" __global__ __launch_bounds__(VT_BLOCK_THREADS, 3)
#define EACH_THREAD(thread) for (int thread = threadIdx.x, due = 1; due; due = 0, __syncthreads())
#define EACH_THREAD_AT_LAST(thread) for (int thread = threadIdx.x, due = 1; due; due = 0)
#define AT(Type, address) ((Type *)global_pointer(address))
#define LOAD(Type, address) __ldg((const Type *)(address))
#define PRAGMA(text) _Pragma(#text)
#define UNROLL_BY(count) PRAGMA(unroll count)
#define UNROLL _Pragma("unroll")
#define KEEP_ROLLED _Pragma("unroll 1")
#define TO_FLOAT16(value) __half_as_ushort(__float2half_rn(value))
extern __shared__ float4 sums[];

/* Otherwise each access would first find out which kind of memory the address is in. */
VT_PIXEL_FUNCTION void *global_pointer(uint64_t address) { return __cvta_global_to_generic(address); }
#endif

#include "gpu/job.h"

/* These are the pixels of one thread, from the top down. */
typedef struct Pixels {
    float3 at[VT_THREAD_LINES];
} Pixels;

template <typename Item> VT_PIXEL_FUNCTION const Item *table(const VtGpuPlan *plan, uint32_t offset) {
    return (const Item *)((const char *)plan + offset);
}

/* Neighbouring threads write every fourth quad, and read about every second. This spreads both over the banks
 * of shared memory. */
VT_PIXEL_FUNCTION int swizzled(int quad) { return quad ^ (quad >> 3 & 3); }

/* Replaces each pixel by `change(pixel, line)`. It passes the pixels through one place, so that they stay in
 * registers though the code of `change` is not repeated. */
template <typename Change> VT_PIXEL_FUNCTION void change_each(Pixels *pixels, Change change) {
    KEEP_ROLLED
    for (int line = 0; line < VT_THREAD_LINES; line++) {
        const float3 changed = change(pixels->at[0], line);
        UNROLL
        for (int i = 0; i + 1 < VT_THREAD_LINES; i++)
            pixels->at[i] = pixels->at[i + 1];
        pixels->at[VT_THREAD_LINES - 1] = changed;
    }
}

/* ---- Rows into lines ---- */

VT_PIXEL_FUNCTION uint64_t load_bytewise(uint64_t address, int count) {
    uint64_t bytes = 0;
    KEEP_ROLLED
    for (int i = 0; i < min(count, 8); i++)
        bytes |= (uint64_t)LOAD(uint8_t, address + (uint64_t)i) << 8 * i;
    return bytes;
}

/* Loads a word that is not aligned, or that does not lie wholly within its row. */
VT_PIXEL_FUNCTION uint4 load_awkward_word(uint64_t address, int start, int row_bytes) {
    if (start == 0 || start + VT_WORD_BYTES + 4 > row_bytes) {
        const uint64_t low = load_bytewise(address, row_bytes - start);
        const uint64_t high = load_bytewise(address + 8, row_bytes - start - 8);
        return uint4{(uint32_t)low, (uint32_t)(low >> 32), (uint32_t)high, (uint32_t)(high >> 32)};
    }
    const uint32_t offset = address % 4, selector = 0x3210 + 0x1111 * offset;
    uint32_t parts[5];
    UNROLL
    for (int i = 0; i < 5; i++)
        parts[i] = LOAD(uint32_t, address - offset + 4 * (uint64_t)i);
    return uint4{__byte_perm(parts[0], parts[1], selector), __byte_perm(parts[1], parts[2], selector),
                 __byte_perm(parts[2], parts[3], selector), __byte_perm(parts[3], parts[4], selector)};
}

/* A selector names the byte for each place of the result. From 4 on, those are bytes of the second operand.
 */
template <int SAMPLE_BYTES> struct FloatSums {
    enum { SAMPLES = VT_WORD_BYTES / SAMPLE_BYTES, ROWS = 1 };
    float totals[SAMPLES];

    VT_PIXEL_METHOD void add(const uint4 *word, uint32_t weight, uint32_t mask) {
        const uint32_t parts[4] = {word->x, word->y, word->z, word->w};
        UNROLL
        for (int i = 0; i < SAMPLES; i++) {
            const uint32_t part = parts[i * SAMPLE_BYTES / 4], place = i * SAMPLE_BYTES % 4;
            const uint32_t code = SAMPLE_BYTES == 1 ? __byte_perm(part, 0, 0x4440 + place)
                                                    : __byte_perm(part & mask, 0, 0x4410 + 0x11 * place);
            totals[i] = fmaf(__uint_as_float(code), __uint_as_float(weight), totals[i]);
        }
    }

    VT_PIXEL_METHOD float total(int i) const { return totals[i]; }
};

/* This interleaves two rows of bytes, so that one instruction weighs and adds a sample of each. */
struct PairedSums {
    enum { SAMPLES = VT_WORD_BYTES, ROWS = 2 };
    uint32_t totals[SAMPLES];

    VT_PIXEL_METHOD void add(const uint4 *words, uint32_t weights, uint32_t) {
        const uint32_t upper[4] = {words[0].x, words[0].y, words[0].z, words[0].w};
        const uint32_t lower[4] = {words[1].x, words[1].y, words[1].z, words[1].w};
        UNROLL
        for (int i = 0; i < SAMPLES; i += 2) {
            const uint32_t pairs = __byte_perm(upper[i / 4], lower[i / 4], i % 4 ? 0x7362 : 0x5140);
            totals[i] = __dp2a_lo(weights, pairs, totals[i]);
            totals[i + 1] = __dp2a_hi(weights, pairs, totals[i + 1]);
        }
    }

    VT_PIXEL_METHOD float total(int i) const { return (float)(int32_t)totals[i]; }
};

/* `top` is the number that the tile's first line has, or would have, among those that are kept. */
template <typename Sums>
VT_PIXEL_FUNCTION void sum_rows(const VtGpuPlan *plan, const VtGpuJob *job, int column, int top, int thread) {
    enum { QUADS = Sums::SAMPLES / VT_QUAD_FLOATS, STEPS_AT_ONCE = 4 / Sums::ROWS };
    const uint32_t mask = (0xFFFFU >> plan->input_shift_bits << plan->input_shift_bits) * 0x10001U;
    const int first_line = max(top, 0);
    const int line_count = min(top + (1 << plan->down.tile_log2), plan->down.kept_size) - first_line;
    /* The words of all planes are numbered in one sequence, so that the threads get equal shares. */
    for (int nth = 0, item = thread; nth < plan->plane_count; nth++) {
        const VtGpuPlane *plane = &plan->planes[nth];
        const VtGpuTaps *taps = &plan->down.taps[plane->taps];
        const uint64_t stride = (uint64_t)job->plane_strides[nth];
        const int first_word = table<int32_t>(plan, plane->first_words)[column],
                  items = plane->words * line_count;
        const bool is_aligned = (job->planes[nth] | stride) % VT_WORD_BYTES == 0;
        for (; item < items; item += VT_BLOCK_THREADS) {
            const int row = item * plane->words_reciprocal >> VT_RECIPROCAL_BITS,
                      word = item - row * plane->words;
            const int line = first_line + row, start = (first_word + word) * VT_WORD_BYTES;
            const int length = table<int32_t>(plan, taps->length)[line];
            const uint32_t *weights = table<uint32_t>(plan, taps->weights) + line * taps->stride;
            uint64_t address =
                job->planes[nth] + stride * table<uint32_t>(plan, taps->first)[line] + (uint32_t)start;
            Sums own = {};
            uint4 words[Sums::ROWS];
            if (is_aligned && start + VT_WORD_BYTES <= plane->row_bytes) {
                UNROLL_BY(STEPS_AT_ONCE)
                for (int step = 0; step < length; step++) {
                    UNROLL
                    for (int i = 0; i < Sums::ROWS; i++, address += stride)
                        words[i] = LOAD(uint4, address);
                    own.add(words, weights[step], mask);
                }
            } else {
                KEEP_ROLLED
                for (int step = 0; step < length; step++) {
                    UNROLL
                    for (int i = 0; i < Sums::ROWS; i++, address += stride)
                        words[i] = load_awkward_word(address, start, plane->row_bytes);
                    own.add(words, weights[step], mask);
                }
            }
            float4 *out = sums + plane->shared_start + (line - top) * plane->line_quads;
            const int first_quad = swizzled(word * QUADS);
            UNROLL
            for (int i = 0; i < QUADS; i++)
                out[first_quad ^ i] = float4{own.total(4 * i), own.total(4 * i + 1), own.total(4 * i + 2),
                                             own.total(4 * i + 3)};
        }
        item -= items;
    }
}

/* ---- Lines into pixels. A code's unused low bits are kept, as zeros. ---- */

/* Sums the even samples and the odd ones apart. A line that is not kept gives garbage. */
VT_PIXEL_FUNCTION void sum_columns(const VtGpuPlan *plan, const VtGpuFilter *filter, int across,
                                   int first_line, float even[VT_THREAD_LINES], float odd[VT_THREAD_LINES]) {
    const int line_quads = filter->line_quads, pixels = plan->across.kept_size;
    const float4 *lines = sums + filter->shared_start + first_line * line_quads;
    const float4 *weights = table<float4>(plan, filter->weights) + across;
    const int first = table<int32_t>(plan, filter->first_quads)[across], end = first + filter->quads;
    UNROLL
    for (int line = 0; line < VT_THREAD_LINES; line++)
        even[line] = odd[line] = 0;
    KEEP_ROLLED
    for (int quad = first; quad < end; quad++, weights += pixels) {
        const float4 weight = *weights, *column = lines + swizzled(quad);
        UNROLL
        for (int line = 0; line < VT_THREAD_LINES; line++) {
            const float4 values = column[line * line_quads];
            even[line] = fmaf(values.z, weight.z, fmaf(values.x, weight.x, even[line]));
            odd[line] = fmaf(values.w, weight.w, fmaf(values.y, weight.y, odd[line]));
        }
    }
}

VT_PIXEL_FUNCTION Pixels codes_from_lines(const VtGpuPlan *plan, int across, int first_line) {
    Pixels codes = {};
    float even[VT_THREAD_LINES], odd[VT_THREAD_LINES];
    sum_columns(plan, &plan->filters[0], across, first_line, even, odd);
    UNROLL
    for (int line = 0; line < VT_THREAD_LINES; line++)
        codes.at[line].x = even[line] + odd[line];
    if (plan->inputs == 1)
        return codes;
    sum_columns(plan, &plan->filters[1], across, first_line, even, odd);
    if (plan->pairing != VT_UNPAIRED) {
        UNROLL
        for (int line = 0; line < VT_THREAD_LINES; line++) {
            codes.at[line].y = plan->pairing == VT_SECOND_IS_EVEN ? even[line] : odd[line];
            codes.at[line].z = plan->pairing == VT_SECOND_IS_EVEN ? odd[line] : even[line];
        }
        return codes;
    }
    UNROLL
    for (int line = 0; line < VT_THREAD_LINES; line++)
        codes.at[line].y = even[line] + odd[line];
    if (plan->inputs == 2)
        return codes;
    sum_columns(plan, &plan->filters[2], across, first_line, even, odd);
    UNROLL
    for (int line = 0; line < VT_THREAD_LINES; line++)
        codes.at[line].z = even[line] + odd[line];
    return codes;
}

/* ---- Planes into pixels ---- */

VT_PIXEL_FUNCTION float load_sample(const VtGpuPlan *plan, uint64_t address) {
    uint32_t code = LOAD(uint8_t, address);
    if (plan->sample_bytes == 2) {
        uint32_t second = LOAD(uint8_t, address + 1);
        code = plan->big_endian ? code << 8 | second : second << 8 | code;
    }
    return (float)(code >> plan->input_shift_bits << plan->input_shift_bits);
}

VT_PIXEL_FUNCTION float sum_directly(const VtGpuPlan *plan, const VtGpuJob *job, int component, int across,
                                     int down) {
    if (component >= plan->inputs || down < 0 || down >= plan->down.kept_size)
        return 0;
    const int nth = plan->plane_of[component];
    const VtGpuPlane *plane = &plan->planes[nth];
    const VtGpuTaps *columns = &plan->across.taps[plane->taps], *rows = &plan->down.taps[plane->taps];
    const int64_t stride = job->plane_strides[nth], step = plane->step_bytes;
    const int width = table<int32_t>(plan, columns->length)[across],
              height = table<int32_t>(plan, rows->length)[down];
    const float *column_weights = table<float>(plan, columns->weights) + across * columns->stride;
    const float *row_weights = table<float>(plan, rows->weights) + down * rows->stride;
    uint64_t row = job->planes[nth] + (uint64_t)(stride * table<int32_t>(plan, rows->first)[down] +
                                                 step * table<int32_t>(plan, columns->first)[across] +
                                                 plan->offset_bytes[component]);
    float total = 0;
    KEEP_ROLLED
    for (int y = 0; y < height; y++, row += (uint64_t)stride) {
        float line = 0;
        KEEP_ROLLED
        for (int x = 0; x < width; x++)
            line = fmaf(load_sample(plan, row + (uint64_t)(x * step)), column_weights[x], line);
        total = fmaf(line, row_weights[y], total);
    }
    return total;
}

/* ---- Colour ---- */

VT_PIXEL_FUNCTION float3 map_colour(const VtColourMap *map, float3 in) {
    float out[3];
    UNROLL
    for (int c = 0; c < 3; c++) {
        const float *row = map->matrix[c];
        float value = ((in.x * row[0] + map->offset[c]) + in.y * row[1]) + in.z * row[2];
        out[c] = vt_smaller(vt_larger(value, map->low[c]), map->high[c]);
    }
    return float3{out[0], out[1], out[2]};
}

VT_PIXEL_FUNCTION float3 map_tone(const VtToneMap *map, float3 in) {
    if (map->transfer == VT_TRANSFER_PQ) {
        in = float3{vt_pq_to_light(map, in.x), vt_pq_to_light(map, in.y), vt_pq_to_light(map, in.z)};
    } else {
        in = float3{vt_hlg_to_scene(in.x), vt_hlg_to_scene(in.y), vt_hlg_to_scene(in.z)};
        float display_gain = vt_hlg_display_gain(map, in.x, in.y, in.z);
        in = float3{in.x * display_gain, in.y * display_gain, in.z * display_gain};
    }
    float luminance = vt_luminance(map, in.x, in.y, in.z);
    float gain = vt_srgb_to_light(vt_tone_signal(vt_tone_perceptual(map, luminance))) / luminance;
    float out[3];
    UNROLL
    for (int c = 0; c < 3; c++)
        out[c] = vt_light_to_srgb(vt_tone_to_bt709(map, c, in.x * gain, in.y * gain, in.z * gain));
    return float3{out[0], out[1], out[2]};
}

/* `across` and `down` count from the first pixel that is kept, and `first_line` from the tile's top. */
VT_PIXEL_FUNCTION Pixels pixels_at(const VtGpuPlan *plan, const VtGpuJob *job, int across, int down,
                                   int first_line) {
    Pixels pixels = {};
    const int kept_lines = across >= 0 && across < plan->across.kept_size ? plan->down.kept_size : 0;
    if (kept_lines > 0 && down < kept_lines && down + VT_THREAD_LINES > 0) {
        if (plan->shared_bytes)
            pixels = codes_from_lines(plan, across, first_line);
        else
            change_each(&pixels, [&](float3, int line) {
                return float3{sum_directly(plan, job, 0, across, down + line),
                              sum_directly(plan, job, 1, across, down + line),
                              sum_directly(plan, job, 2, across, down + line)};
            });
        if (plan->maps_tones)
            change_each(&pixels, [&](float3 codes, int) {
                return map_tone(&plan->tone, map_colour(&plan->signal, codes));
            });
        UNROLL
        for (int line = 0; line < VT_THREAD_LINES; line++)
            pixels.at[line] = map_colour(&plan->colour, pixels.at[line]);
    }
    if (down < 0 || down + VT_THREAD_LINES > kept_lines) {
        const float3 fill = map_colour(&plan->fill, float3{0, 0, 0});
        UNROLL
        for (int line = 0; line < VT_THREAD_LINES; line++)
            if (down + line < 0 || down + line >= kept_lines)
                pixels.at[line] = fill;
    }
    return pixels;
}

/* ---- Output ---- */

template <int DTYPE> VT_PIXEL_FUNCTION uint32_t bits_of(float value, int shift_bits) {
    const uint32_t bits = __float_as_uint(value);
    switch (DTYPE) {
    case VT_UINT8: return __float2uint_rn(value);
    case VT_UINT16: return __float2uint_rn(value) << shift_bits;
    case VT_FLOAT32: return bits;
    case VT_FLOAT16: return TO_FLOAT16(value);
    default: return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
    }
}

template <typename Item> VT_PIXEL_FUNCTION void store_bytewise(uint64_t address, uint32_t bits) {
    UNROLL
    for (unsigned i = 0; i < sizeof(Item); i++)
        *AT(uint8_t, address + i) = (uint8_t)(bits >> 8 * i);
}

template <int DTYPE, typename Item>
VT_PIXEL_FUNCTION void store(const VtGpuPlan *plan, const VtGpuJob *job, const Pixels &pixels,
                             uint32_t across, uint32_t down) {
    /* These are read first, because the compiler must assume that any store changes them. */
    const int lines = plan->down.output_size - (int)down, channels = plan->channels,
              shift_bits = plan->shift_bits;
    const bool is_usual = job->is_aligned && lines >= VT_THREAD_LINES, writes_opaque = plan->writes_opaque;
    UNROLL
    for (int c = 0; c < 3; c++) {
        if (c >= channels)
            break;
        const uint64_t stride = (uint64_t)job->down_strides[c];
        uint64_t address = job->out[c] + across * (uint64_t)job->across_strides[c] + down * stride;
        uint32_t bits[VT_THREAD_LINES];
        UNROLL
        for (int line = 0; line < VT_THREAD_LINES; line++)
            bits[line] = bits_of<DTYPE>(c == 0   ? pixels.at[line].x
                                        : c == 1 ? pixels.at[line].y
                                                 : pixels.at[line].z,
                                        shift_bits);
        if (DTYPE == VT_UINT8 && c == 0 && writes_opaque) {
            KEEP_ROLLED
            for (int line = 0; line < min(lines, (int)VT_THREAD_LINES); line++)
                *AT(uint8_t, address + (uint32_t)line * stride + 3) = UINT8_MAX;
        }
        if (is_usual) {
            UNROLL
            for (int line = 0; line < VT_THREAD_LINES; line++, address += stride)
                *AT(Item, address) = (Item)bits[line];
            continue;
        }
        UNROLL
        for (int line = 0; line < VT_THREAD_LINES; line++, address += stride)
            if (line < lines)
                store_bytewise<Item>(address, bits[line]);
    }
}

VT_PIXEL_FUNCTION void write_pixels(const VtGpuPlan *plan, const VtGpuJob *job, int across, int down,
                                    int first_line) {
    const Pixels pixels =
        pixels_at(plan, job, across - plan->across.kept_start, down - plan->down.kept_start, first_line);
    switch (plan->dtype) {
    case VT_UINT8: store<VT_UINT8, uint8_t>(plan, job, pixels, across, down); break;
    case VT_UINT16: store<VT_UINT16, uint16_t>(plan, job, pixels, across, down); break;
    case VT_FLOAT32: store<VT_FLOAT32, uint32_t>(plan, job, pixels, across, down); break;
    case VT_FLOAT16: store<VT_FLOAT16, uint16_t>(plan, job, pixels, across, down); break;
    default: store<VT_BFLOAT16, uint16_t>(plan, job, pixels, across, down); break;
    }
}

VT_PIXEL_FUNCTION bool keeps_any(const VtGpuAxis *axis, int tile) {
    const int start = (tile << axis->tile_log2) - axis->kept_start;
    return start < axis->kept_size && start + (1 << axis->tile_log2) > 0;
}

KERNEL void vt_convert(const VtGpuJob *__restrict__ jobs) {
    const VtGpuJob *job = jobs + blockIdx.y;
    const VtGpuPlan *plan = (const VtGpuPlan *)((const char *)(jobs + gridDim.y) + job->plan);
    const int row = (int)(blockIdx.x / (uint32_t)plan->across.tile_count);
    const int column = (int)blockIdx.x - row * plan->across.tile_count, top = row << plan->down.tile_log2;
    if (row >= plan->down.tile_count)
        return;
    if (plan->shared_bytes && keeps_any(&plan->across, column) && keeps_any(&plan->down, row)) {
        EACH_THREAD(thread) {
            const int kept_top = top - plan->down.kept_start;
            if (plan->pairs_rows)
                sum_rows<PairedSums>(plan, job, column, kept_top, thread);
            else if (plan->sample_bytes == 1)
                sum_rows<FloatSums<1>>(plan, job, column, kept_top, thread);
            else
                sum_rows<FloatSums<2>>(plan, job, column, kept_top, thread);
        }
    }
    EACH_THREAD_AT_LAST(thread) {
        const int log2 = plan->across.tile_log2, first_line = (thread >> log2) * VT_THREAD_LINES;
        const int across = (column << log2) + (thread & ((1 << log2) - 1));
        if (first_line < 1 << plan->down.tile_log2 && across < plan->across.output_size &&
            top + first_line < plan->down.output_size)
            write_pixels(plan, job, across, top + first_line, first_line);
    }
}
