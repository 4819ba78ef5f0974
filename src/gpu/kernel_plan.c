#include "gpu/kernel_plan.h"

#include <math.h>

#include "base/util.h"
#include "convert/planner.h"
#include "convert/sink.h"

/* The largest tile has a thread for every four of its pixels. It is kept a warp wide for as long as possible.
 */
enum { MOST_LOG2_ACROSS = 6, MOST_LOG2_DOWN = 4, WARP_LOG2 = 5, LEAST_LOG2_DOWN = 2 };
_Static_assert(1 << (MOST_LOG2_ACROSS + MOST_LOG2_DOWN) == VT_BLOCK_THREADS * VT_THREAD_LINES,
               "a full block");
_Static_assert(1 << LEAST_LOG2_DOWN == VT_THREAD_LINES, "one thread's lines");

enum { QUAD_BYTES = VT_QUAD_FLOATS * sizeof(float), SWIZZLED_QUADS = 4 };
_Static_assert(sizeof(VtGpuJob) % QUAD_BYTES == 0, "plans are aligned");

/* A plan, and the tables that will follow it. */
typedef struct Builder {
    VtGpuPlan plan;
    const VtPlan *outline;
    uint8_t *bytes; /* These begin with room for the plan. */
    size_t size, capacity;
} Builder;

/* Returns a table of zeros, which is valid until the next is added, or NULL when out of memory. */
static void *add_table(Builder *builder, size_t items, uint32_t *offset) {
    size_t start = builder->size, end = start + vt_round_up(items * sizeof(float), QUAD_BYTES);
    uint8_t *bytes = end <= INT32_MAX ? vt_array_reserve(builder->bytes, &builder->capacity, end, 1) : NULL;
    if (!bytes)
        return NULL;
    builder->bytes = bytes;
    builder->size = end;
    *offset = (uint32_t)start;
    return memset(bytes + start, 0, end - start);
}

static bool add_taps(Builder *builder, VtGpuTaps *result, const VtTaps *taps, float scale) {
    size_t count = (size_t)taps->size, weight_count = count * (size_t)taps->stride;
    int32_t *first = add_table(builder, 2 * count + weight_count, &result->first);
    if (!first)
        return false;
    int32_t *length = first + count;
    float *weights = (float *)(length + count);
    result->length = result->first + (uint32_t)(count * sizeof *first);
    result->weights = result->length + (uint32_t)(count * sizeof *length);
    result->stride = taps->stride;
    for (size_t pixel = 0; pixel < count; pixel++) {
        first[pixel] = taps->span_start + taps->first[pixel];
        length[pixel] = taps->length[pixel];
    }
    for (size_t i = 0; i < weight_count; i++)
        weights[i] = taps->weights[i] * scale;
    return true;
}

/* ---- Rows in pairs ---- */

/* With fewer bits in a weight, the integers would be less exact than the floats of the other ways. */
enum { LEAST_PAIRED_WEIGHT_BITS = 16, MOST_PAIRED_WEIGHT_BITS = 22 };

/* Returns the fraction bits with which these weights fit in 16 unsigned bits, or 0 if they are not fit for
 * it. */
static int paired_weight_bits(const VtTaps *taps) {
    float largest = 0;
    for (int pixel = 0; pixel < taps->size; pixel++) {
        const float *weights = taps->weights + (ptrdiff_t)pixel * taps->stride;
        if (taps->length[pixel] % 2 && taps->length[pixel] == taps->span_size)
            return 0;
        for (int tap = 0; tap < taps->length[pixel]; tap++)
            largest = VT_MAX(largest, weights[tap] < 0 ? 1 : weights[tap]);
    }
    int bits = MOST_PAIRED_WEIGHT_BITS;
    while (bits >= LEAST_PAIRED_WEIGHT_BITS && ldexpf(largest, bits) >= UINT16_MAX - 1)
        bits--;
    return bits >= LEAST_PAIRED_WEIGHT_BITS ? bits : 0;
}

/* Rewrites taps that have been added. An odd length gains a row of no weight, and the running sum of the
 * weights is what is rounded, so that their total stays exact. */
static void pair_taps(Builder *builder, VtGpuTaps *result, const VtTaps *taps, int bits) {
    int32_t *first = (int32_t *)(builder->bytes + result->first), *length = first + taps->size;
    uint16_t *all_weights = memset(builder->bytes + result->weights, 0,
                                   (size_t)taps->size * (size_t)taps->stride * sizeof(float));
    for (ptrdiff_t pixel = 0; pixel < taps->size; pixel++) {
        bool gains_above = taps->length[pixel] % 2 && taps->first[pixel] > 0;
        uint16_t *weights = all_weights + pixel * 2 * taps->stride + gains_above;
        double sum = 0;
        for (long tap = 0, rounded = 0; tap < taps->length[pixel]; rounded += weights[tap++]) {
            sum += taps->weights[pixel * taps->stride + tap];
            weights[tap] = (uint16_t)(lround(ldexp(sum, bits)) - rounded);
        }
        first[pixel] -= gains_above;
        length[pixel] = (length[pixel] + 1) / 2;
    }
}

/* ---- Tiles. A sample here is a place in a plane's row, whichever component it belongs to ---- */

typedef struct Span {
    int first, last;
} Span;

static const VtTaps *column_taps_of(const Builder *builder, const VtGpuPlane *plane) {
    return &builder->outline->column_taps[plane->taps];
}

/* Returns the samples of all the stored pixels that an output pixel reads. */
static Span samples_read(const Builder *builder, const VtGpuPlane *plane, int pixel) {
    const VtTaps *taps = column_taps_of(builder, plane);
    int sample_bytes = builder->plan.sample_bytes, step = plane->step_bytes / sample_bytes;
    int first = taps->span_start + taps->first[pixel];
    return (Span){first * step,
                  VT_MIN((first + taps->length[pixel]) * step, plane->row_bytes / sample_bytes) - 1};
}

static int word_samples(const VtGpuPlan *plan) { return VT_WORD_BYTES / plan->sample_bytes; }

/* The span is empty for a column of tiles that has only fill. */
static Span words_read(const Builder *builder, const VtGpuPlane *plane, int column) {
    const VtGpuAxis *axis = &builder->plan.across;
    int start = (column << axis->tile_log2) - axis->kept_start, samples = word_samples(&builder->plan);
    Span words = {INT32_MAX, 0};
    for (int pixel = VT_MAX(start, 0); pixel < VT_MIN(start + (1 << axis->tile_log2), axis->kept_size);
         pixel++) {
        Span own = samples_read(builder, plane, pixel);
        words = (Span){VT_MIN(words.first, own.first / samples), VT_MAX(words.last, own.last / samples)};
    }
    return words;
}

static void set_tile(VtGpuPlan *plan, int log2_across, int log2_down) {
    plan->across.tile_log2 = log2_across;
    plan->down.tile_log2 = log2_down;
    plan->across.tile_count = vt_subsampled(plan->across.output_size, log2_across);
    plan->down.tile_count = vt_subsampled(plan->down.output_size, log2_down);
}

static bool lines_fit(Builder *builder) {
    VtGpuPlan *plan = &builder->plan;
    int64_t quads = 0;
    for (VtGpuPlane *plane = plan->planes; plane < plan->planes + plan->plane_count; plane++) {
        plane->words = 1;
        for (int column = 0; column < plan->across.tile_count; column++) {
            Span words = words_read(builder, plane, column);
            plane->words = VT_MAX(plane->words, words.last - words.first + 1);
        }
        plane->words_reciprocal = ((1 << VT_RECIPROCAL_BITS) + plane->words - 1) / plane->words;
        plane->line_quads = (int32_t)vt_round_up(
            (size_t)plane->words * (size_t)word_samples(plan) / VT_QUAD_FLOATS, SWIZZLED_QUADS);
        plane->shared_start = (int32_t)quads;
        quads += (int64_t)plane->line_quads << plan->down.tile_log2;
        if (quads * QUAD_BYTES > VT_MAX_SHARED_BYTES)
            return false;
    }
    plan->shared_bytes = (int32_t)(quads * QUAD_BYTES);
    return true;
}

/* Chooses the largest tile whose lines fit in shared memory, or returns false if none does. */
static bool choose_tile(Builder *builder) {
    for (int across = MOST_LOG2_ACROSS, down = MOST_LOG2_DOWN; across >= 0;) {
        set_tile(&builder->plan, across, down);
        if (lines_fit(builder))
            return true;
        if (across > WARP_LOG2 || down == LEAST_LOG2_DOWN)
            across--;
        else
            down--;
    }
    return false;
}

/* Every tile reads as many words, so near the end of a row it begins earlier than it needs to. */
static bool add_first_words(Builder *builder, VtGpuPlane *plane) {
    int columns = builder->plan.across.tile_count,
        row_words = (plane->row_bytes + VT_WORD_BYTES - 1) / VT_WORD_BYTES;
    int32_t *first_words = add_table(builder, (size_t)columns, &plane->first_words);
    for (int column = 0; first_words && column < columns; column++)
        first_words[column] = VT_MIN(words_read(builder, plane, column).first, row_words - plane->words);
    return first_words != NULL;
}

/* ---- Filters ---- */

static VtGpuPairing pairing_of(const VtGpuPlan *plan) {
    bool alternate = plan->inputs == 3 && plan->plane_of[1] == plan->plane_of[2] &&
                     plan->planes[plan->plane_of[1]].step_bytes == 2 * plan->sample_bytes &&
                     plan->offset_bytes[1] != plan->offset_bytes[2];
    return !alternate ? VT_UNPAIRED : plan->offset_bytes[1] == 0 ? VT_SECOND_IS_EVEN : VT_SECOND_IS_ODD;
}

/* `scale` undoes that of the sums. */
static bool add_filter(Builder *builder, int component, float scale) {
    const VtGpuPlan *plan = &builder->plan;
    const VtGpuPlane *plane = &plan->planes[plan->plane_of[component]];
    const VtTaps *taps = column_taps_of(builder, plane);
    VtGpuFilter *filter = &builder->plan.filters[component];
    *filter = (VtGpuFilter){.shared_start = plane->shared_start, .line_quads = plane->line_quads};
    for (int pixel = 0; pixel < taps->size; pixel++) {
        Span samples = samples_read(builder, plane, pixel);
        filter->quads =
            VT_MAX(filter->quads, samples.last / VT_QUAD_FLOATS - samples.first / VT_QUAD_FLOATS + 1);
    }
    size_t pixels = (size_t)taps->size, weight_count = pixels * (size_t)filter->quads * VT_QUAD_FLOATS;
    float *weights = add_table(builder, weight_count + pixels, &filter->weights);
    if (!weights)
        return false;
    filter->first_quads = filter->weights + (uint32_t)(weight_count * sizeof *weights);
    int32_t *first_quads = (int32_t *)(weights + weight_count);
    const int32_t *first_words = (const int32_t *)(builder->bytes + plane->first_words);
    int step = plane->step_bytes / plan->sample_bytes,
        tile_quads = plane->words * word_samples(plan) / VT_QUAD_FLOATS;
    int last_component = component == 1 && plan->pairing != VT_UNPAIRED ? 2 : component;
    for (int pixel = 0; pixel < taps->size; pixel++) {
        int column = (pixel + plan->across.kept_start) >> plan->across.tile_log2;
        int first = samples_read(builder, plane, pixel).first - first_words[column] * word_samples(plan);
        first_quads[pixel] = VT_MIN(first / VT_QUAD_FLOATS, tile_quads - filter->quads);
        first -= first_quads[pixel] * VT_QUAD_FLOATS;
        for (int c = component; c <= last_component; c++) {
            for (int tap = 0; tap < taps->length[pixel]; tap++) {
                size_t at = (size_t)first + (size_t)tap * (size_t)step +
                            (size_t)(plan->offset_bytes[c] / plan->sample_bytes);
                weights[(at / VT_QUAD_FLOATS * pixels + (size_t)pixel) * VT_QUAD_FLOATS +
                        at % VT_QUAD_FLOATS] = taps->weights[(ptrdiff_t)pixel * taps->stride + tap] * scale;
            }
        }
    }
    return true;
}

static bool add_tables_for_tiles(Builder *builder) {
    VtGpuPlan *plan = &builder->plan;
    plan->pairing = pairing_of(plan);
    const VtTaps *rows = builder->outline->row_taps;
    int bits[2] = {paired_weight_bits(&rows[0]), paired_weight_bits(&rows[1])};
    plan->pairs_rows = plan->sample_bytes == 1 && bits[0] && bits[1];
    for (int set = 0; set < 2; set++) {
        if (!add_taps(builder, &plan->down.taps[set], &rows[set], VT_ROW_WEIGHT_SCALE))
            return false;
        if (plan->pairs_rows)
            pair_taps(builder, &plan->down.taps[set], &rows[set], bits[set]);
    }
    for (int nth = 0; nth < plan->plane_count; nth++)
        if (!add_first_words(builder, &plan->planes[nth]))
            return false;
    for (int c = 0; c < plan->inputs - (plan->pairing != VT_UNPAIRED); c++) {
        int set = plan->planes[plan->plane_of[c]].taps;
        if (!add_filter(builder, c, plan->pairs_rows ? ldexpf(1, -bits[set]) : VT_COLUMN_WEIGHT_SCALE))
            return false;
    }
    return true;
}

static bool add_tables_for_pixels(Builder *builder) {
    VtGpuPlan *plan = &builder->plan;
    set_tile(plan, WARP_LOG2, MOST_LOG2_ACROSS + MOST_LOG2_DOWN - WARP_LOG2);
    bool is_added = true;
    for (int set = 0; set < 2; set++) {
        is_added &= add_taps(builder, &plan->across.taps[set], &builder->outline->column_taps[set], 1);
        is_added &= add_taps(builder, &plan->down.taps[set], &builder->outline->row_taps[set], 1);
    }
    return is_added;
}

/* ---- The whole ---- */

static VtGpuAxis axis_of(const VtAxisMap *map) {
    return (VtGpuAxis){vt_subsampled(map->axis.output_size, map->log2_output), map->axis.output_start,
                       vt_subsampled(map->axis.kept_size, map->log2_output)};
}

static void describe_input(VtGpuPlan *plan, const VtPlan *outline, const VtPlanes *planes, bool has_padding) {
    const VtPictureFormat *source = &outline->source;
    plan->inputs = outline->inputs;
    plan->plane_count = planes->count;
    plan->sample_bytes = vt_sample_size(source);
    plan->big_endian = source->big_endian;
    plan->input_shift_bits = source->components[0].shift_bits;
    for (int c = 0; c < plan->inputs; c++) {
        const VtPlane *plane = &planes->planes[planes->plane_of[c]];
        plan->plane_of[c] = planes->plane_of[c];
        plan->offset_bytes[c] = planes->offset_bytes[c];
        size_t row_bytes = plane->is_dense ? vt_plane_row_bytes(plane) : 0;
        plan->planes[planes->plane_of[c]] =
            (VtGpuPlane){(int32_t)plane->step_bytes, vt_plan_taps_of(outline, c),
                         (int32_t)vt_round_up(row_bytes, has_padding ? VT_WORD_BYTES : 1)};
    }
}

static void describe_output(VtGpuPlan *plan, const VtPlan *outline) {
    VtSink sink = vt_sink_for(outline, 1 << plan->input_shift_bits);
    plan->dtype = (int32_t)sink.dtype;
    plan->channels = sink.channels;
    plan->step_bytes = sink.step_bytes;
    plan->shift_bits = sink.shift_bits;
    plan->maps_tones = sink.colouring == VT_COLOUR_TONED;
    plan->colour = sink.colour;
    plan->fill = sink.fill;
    plan->signal = sink.signal;
    plan->tone = sink.tone;
}

static VtGpuPlan *assemble(const VtPlan *outline, const VtPlanes *planes, const VtGpuArrangement *arrangement,
                           size_t *size) {
    Builder builder = {.plan = {axis_of(&outline->across), axis_of(&outline->down),
                                .writes_opaque = arrangement->writes_opaque},
                       .outline = outline,
                       .size = vt_round_up(sizeof(VtGpuPlan), QUAD_BYTES)};
    describe_input(&builder.plan, outline, planes, arrangement->has_padding);
    describe_output(&builder.plan, outline);
    bool is_only_fill = outline->column_taps[0].size == 0;
    bool has_tiles = arrangement->reads_words && !is_only_fill && choose_tile(&builder);
    if (!(has_tiles ? add_tables_for_tiles(&builder) : add_tables_for_pixels(&builder))) {
        free(builder.bytes);
        return NULL;
    }
    *size = builder.size;
    return memcpy(builder.bytes, &builder.plan, sizeof builder.plan);
}

VtGpuPlan *vt_gpu_plan_new(const VtPlan *outline, const VtPlanes *planes, const VtGpuArrangement *arrangement,
                           size_t *size) {
    VtPlan plan = *outline;
    plan.route = VT_ROUTE_FLOAT;
    VtGpuPlan *result =
        vt_plan_build_taps(&plan, VT_TAPS_UNALIGNED) ? assemble(&plan, planes, arrangement, size) : NULL;
    vt_plan_free_taps(&plan);
    return result;
}
