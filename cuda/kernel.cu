/* Note: the kernel.
 *
 * One launch converts a batch. The grid has a row for each job, and a block for each tile of that job's
 * output.
 *
 * When a picture shrinks, most of the time goes into reading it. So a block first sums the stored rows into
 * its tile's lines, in shared memory. Each thread takes one word of samples, whichever components they belong
 * to. Then each thread sums the columns of one pixel, maps its colour and stores it. If the picture does not
 * shrink, or its filters are too long or its strides too odd for that, each thread sums its pixel straight
 * from the planes.
 *
 * As on the CPU, nothing outside the samples is read, and neither the planes nor the output need to be
 * aligned.
 *
 * The tests' fake driver compiles this file for the host, and defines CUDA's built-ins itself. Threads
 * synchronise only between the EACH_THREAD loops, so on the host a block simply runs those loops one after
 * another. */
#ifdef __CUDACC__
#include <cuda_fp16.h>

#define VT_PIXEL_FUNCTION __device__ __forceinline__
#define KERNEL extern "C" __global__ __launch_bounds__(VT_BLOCK_THREADS, 3)
#define EACH_THREAD(thread) for (int thread = threadIdx.x, due = 1; due; due = 0, __syncthreads())
#define AT(Type, address) ((Type *)(address))
#define LOAD(Type, address) __ldg((const Type *)(address))
#define UNROLL_4 _Pragma("unroll 4")
#define UNROLL _Pragma("unroll")
#define TO_FLOAT16(value) __half_as_ushort(__float2half_rn(value))
extern __shared__ __align__(16) float sums[];
#endif

#include "gpu/job.h"

typedef struct Span {
    int start, end;
} Span;

/* The pixels of a block's tile that show the picture, and are not fill. */
typedef struct Tile {
    Span across, down;
} Tile;

/* ---- Taps ---- */

VT_PIXEL_FUNCTION int entry(const VtGpuPlan *plan, uint32_t array, int pixel) {
    return ((const int32_t *)((const char *)plan + array))[pixel];
}

VT_PIXEL_FUNCTION const float *weights_of(const VtGpuPlan *plan, const VtGpuTaps *taps, int pixel) {
    return (const float *)((const char *)plan + taps->weights) + pixel;
}

VT_PIXEL_FUNCTION Span kept_in_tile(const VtGpuAxis *axis, int tile) {
    int start = (tile << axis->tile_log2) - axis->kept_start;
    return Span{max(start, 0), min(start + (1 << axis->tile_log2), axis->kept_size)};
}

/* Returns the bytes of a plane's rows that a tile reads. Taps move in one direction along an axis, so the
 * tile's first and last pixels decide. */
VT_PIXEL_FUNCTION Span bytes_read(const VtGpuPlan *plan, const VtGpuPlane *plane, Span pixels) {
    const VtGpuTaps *taps = &plan->across.taps[plane->taps];
    int a = entry(plan, taps->first, pixels.start), b = entry(plan, taps->first, pixels.end - 1);
    int end = max(a + entry(plan, taps->length, pixels.start), b + entry(plan, taps->length, pixels.end - 1));
    return Span{min(a, b) * plane->step_bytes, min(end * plane->step_bytes, plane->row_bytes)};
}

/* Returns the offset in a row of the aligned word that holds this byte. It may be negative. */
VT_PIXEL_FUNCTION int word_start(uint64_t row, int byte) {
    return byte - (int)((row + (uint64_t)byte) % VT_WORD_BYTES);
}

/* ---- Rows into lines ---- */

/* Converts a code to a float by placing it in the mantissa of 2^23, which is faster than converting an
 * integer. The selector picks the code's bytes from `bytes`, and the others from 2^23. */
VT_PIXEL_FUNCTION float code_in(uint32_t bytes, uint32_t selector) {
    const uint32_t two_to_23_bits = 0x4B000000U;
    const float two_to_23 = 8388608.0F;
    return __uint_as_float(__byte_perm(bytes, two_to_23_bits, selector)) - two_to_23;
}

template <int SAMPLE_BYTES>
VT_PIXEL_FUNCTION void add_word(float *total, uint2 word, float weight, uint32_t mask) {
    UNROLL
    for (int i = 0; i < 4 / SAMPLE_BYTES; i++) {
        uint32_t selector = SAMPLE_BYTES == 1 ? 0x7440 + i : 0x7410 + 0x22 * i;
        float *second = total + 4 / SAMPLE_BYTES;
        total[i] = fmaf(code_in(SAMPLE_BYTES == 1 ? word.x : word.x & mask, selector), weight, total[i]);
        second[i] = fmaf(code_in(SAMPLE_BYTES == 1 ? word.y : word.y & mask, selector), weight, second[i]);
    }
}

/* Loads a word that is not aligned, or that does not lie wholly within its row. */
VT_PIXEL_FUNCTION uint2 load_bytewise(uint64_t row, int start, int row_bytes) {
    uint64_t bytes = 0;
    for (int i = max(-start, 0); i < min(row_bytes - start, (int)VT_WORD_BYTES); i++)
        bytes |= (uint64_t)LOAD(uint8_t, row + (uint64_t)(start + i)) << 8 * i;
    return uint2{(uint32_t)bytes, (uint32_t)(bytes >> 32)};
}

template <int SAMPLE_BYTES>
VT_PIXEL_FUNCTION void sum_rows(const VtGpuPlan *plan, const VtGpuJob *job, Tile tile, int thread) {
    enum { SAMPLES = VT_WORD_BYTES / SAMPLE_BYTES };
    const uint32_t mask = (0xFFFFU >> plan->input_shift_bits << plan->input_shift_bits) * 0x10001U;
    const int size = plan->down.kept_size;
    /* The words of all planes are numbered in one sequence, so that the threads get equal shares. */
    for (int nth = 0, item = thread; nth < plan->plane_count; nth++) {
        const VtGpuPlane *plane = &plan->planes[nth];
        const VtGpuTaps *taps = &plan->down.taps[plane->taps];
        const int64_t stride = job->plane_strides[nth];
        const Span bytes = bytes_read(plan, plane, tile.across);
        const int origin = word_start(job->planes[nth], bytes.start);
        const int words = (bytes.end - origin + VT_WORD_BYTES - 1) / VT_WORD_BYTES;
        const int items = words * (tile.down.end - tile.down.start);
        for (; item < items; item += VT_BLOCK_THREADS) {
            int line = item / words, word = item % words, pixel = tile.down.start + line;
            int start = origin + word * VT_WORD_BYTES, length = entry(plan, taps->length, pixel);
            uint64_t row = job->planes[nth] + (uint64_t)(stride * entry(plan, taps->first, pixel));
            const float *weight = weights_of(plan, taps, pixel);
            float total[8] = {};
            if (stride % VT_WORD_BYTES == 0 && start >= 0 && start + VT_WORD_BYTES <= plane->row_bytes) {
                UNROLL_4
                for (int tap = 0; tap < length; tap++, row += (uint64_t)stride)
                    add_word<SAMPLE_BYTES>(total, LOAD(uint2, row + (uint64_t)start), weight[tap * size],
                                           mask);
            } else {
                for (int tap = 0; tap < length; tap++, row += (uint64_t)stride)
                    add_word<SAMPLE_BYTES>(total, load_bytewise(row, start, plane->row_bytes),
                                           weight[tap * size], mask);
            }
            float4 *out = (float4 *)(sums + plane->shared_start + line * plane->line_floats + word * SAMPLES);
            out[0] = float4{total[0], total[1], total[2], total[3]};
            if (SAMPLES == 8)
                out[1] = float4{total[4], total[5], total[6], total[7]};
        }
        item -= items;
    }
}

/* ---- One component of one pixel. Its unused low bits are kept, as zeros. ---- */

VT_PIXEL_FUNCTION float sum_columns(const VtGpuPlan *plan, const VtGpuJob *job, Tile tile, int component,
                                    int across, int down) {
    const int nth = plan->plane_of[component], log2_sample = plan->sample_bytes - 1;
    const VtGpuPlane *plane = &plan->planes[nth];
    const VtGpuTaps *taps = &plan->across.taps[plane->taps];
    int origin = word_start(job->planes[nth], bytes_read(plan, plane, tile.across).start);
    int byte = entry(plan, taps->first, across) * plane->step_bytes + plan->offset_bytes[component] - origin;
    int at = plane->shared_start + (down - tile.down.start) * plane->line_floats + (byte >> log2_sample);
    const int step = plane->step_bytes >> log2_sample, size = plan->across.kept_size;
    const float *weight = weights_of(plan, taps, across);
    float total = 0;
    UNROLL_4
    for (int tap = 0, length = entry(plan, taps->length, across); tap < length; tap++)
        total = fmaf(sums[at + tap * step], weight[tap * size], total);
    return total;
}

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
    const int nth = plan->plane_of[component];
    const VtGpuPlane *plane = &plan->planes[nth];
    const VtGpuTaps *columns = &plan->across.taps[plane->taps], *rows = &plan->down.taps[plane->taps];
    const int64_t stride = job->plane_strides[nth], step = plane->step_bytes;
    const int width = entry(plan, columns->length, across), height = entry(plan, rows->length, down);
    uint64_t row = job->planes[nth] +
                   (uint64_t)(stride * entry(plan, rows->first, down) +
                              step * entry(plan, columns->first, across) + plan->offset_bytes[component]);
    float total = 0;
    for (int y = 0; y < height; y++, row += (uint64_t)stride) {
        float line = 0;
        for (int x = 0; x < width; x++)
            line = fmaf(load_sample(plan, row + (uint64_t)(x * step)),
                        weights_of(plan, columns, across)[x * plan->across.kept_size], line);
        total = fmaf(line, weights_of(plan, rows, down)[y * plan->down.kept_size], total);
    }
    return total;
}

/* ---- Colour and output ---- */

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

template <typename Item> VT_PIXEL_FUNCTION void store_bits(uint64_t address, uint32_t bits) {
    if (address % sizeof(Item) == 0) {
        *AT(Item, address) = (Item)bits;
        return;
    }
    for (unsigned i = 0; i < sizeof(Item); i++)
        *AT(uint8_t, address + i) = (uint8_t)(bits >> 8 * i);
}

VT_PIXEL_FUNCTION void store(const VtGpuPlan *plan, uint64_t address, float value) {
    uint32_t bits = __float_as_uint(value);
    switch (plan->dtype) {
    case VT_UINT8: store_bits<uint8_t>(address, __float2uint_rn(value)); break;
    case VT_UINT16: store_bits<uint16_t>(address, __float2uint_rn(value) << plan->shift_bits); break;
    case VT_FLOAT32: store_bits<uint32_t>(address, bits); break;
    case VT_FLOAT16: store_bits<uint16_t>(address, TO_FLOAT16(value)); break;
    default: store_bits<uint16_t>(address, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16); break;
    }
}

VT_PIXEL_FUNCTION float3 pixel_at(const VtGpuPlan *plan, const VtGpuJob *job, Tile tile, int across,
                                  int down) {
    float codes[3] = {};
    if (across < 0 || across >= plan->across.kept_size || down < 0 || down >= plan->down.kept_size)
        return map_colour(&plan->fill, float3{0, 0, 0});
    UNROLL
    for (int c = 0; c < 3; c++)
        if (c < plan->inputs)
            codes[c] = plan->shared_bytes ? sum_columns(plan, job, tile, c, across, down)
                                          : sum_directly(plan, job, c, across, down);
    float3 pixel = {codes[0], codes[1], codes[2]};
    if (plan->maps_tones)
        pixel = map_tone(&plan->tone, map_colour(&plan->signal, pixel));
    return map_colour(&plan->colour, pixel);
}

VT_PIXEL_FUNCTION void write_pixel(const VtGpuPlan *plan, const VtGpuJob *job, Tile tile, int across,
                                   int down) {
    float3 pixel = pixel_at(plan, job, tile, across - plan->across.kept_start, down - plan->down.kept_start);
    const float values[3] = {pixel.x, pixel.y, pixel.z};
    const int64_t x = plan->transposed ? down : across, y = plan->transposed ? across : down;
    UNROLL
    for (int c = 0; c < 3; c++) {
        uint64_t address = job->out[c] + (uint64_t)(y * job->out_strides[c] + x * plan->step_bytes);
        if (c < plan->channels)
            store(plan, address, values[c]);
        if (c == 0 && plan->writes_opaque)
            *AT(uint8_t, address + 3) = UINT8_MAX;
    }
}

KERNEL void vt_convert(uint64_t manifest) {
    const VtGpuJob *jobs = AT(const VtGpuJob, manifest), *job = jobs + blockIdx.y;
    const VtGpuPlan *plan = (const VtGpuPlan *)((const char *)(jobs + gridDim.y) + job->plan);
    const int column = (int)blockIdx.x % plan->across.tile_count,
              row = (int)blockIdx.x / plan->across.tile_count;
    if (row >= plan->down.tile_count)
        return;
    const Tile tile = {kept_in_tile(&plan->across, column), kept_in_tile(&plan->down, row)};
    if (plan->shared_bytes && tile.across.start < tile.across.end && tile.down.start < tile.down.end) {
        EACH_THREAD(thread) {
            if (plan->sample_bytes == 1)
                sum_rows<1>(plan, job, tile, thread);
            else
                sum_rows<2>(plan, job, tile, thread);
        }
    }
    EACH_THREAD(thread) {
        const int log2 = plan->across.tile_log2, line = thread >> log2;
        const int across = (column << log2) + thread - (line << log2),
                  down = (row << plan->down.tile_log2) + line;
        if (line < 1 << plan->down.tile_log2 && across < plan->across.output_size &&
            down < plan->down.output_size)
            write_pixel(plan, job, tile, across, down);
    }
}
