#include "gpu/kernel_plan.h"

#include "base/util.h"
#include "convert/planner.h"
#include "convert/sink.h"

/* A warp stores one row of a tile. */
enum { TILE_LOG2_ACROSS = 5, TILE_LOG2_DOWN = 3 };
_Static_assert(1 << (TILE_LOG2_ACROSS + TILE_LOG2_DOWN) == VT_BLOCK_THREADS, "a thread for each pixel");

static size_t taps_bytes(const VtTaps *taps) { return (size_t)taps->size * (size_t)(2 + taps->stride) * 4; }

static VtGpuTaps append_taps(VtGpuPlan *plan, size_t *size, const VtTaps *taps) {
    size_t count = (size_t)taps->size;
    VtGpuTaps result = {(uint32_t)*size, (uint32_t)(*size + 4 * count), (uint32_t)(*size + 8 * count)};
    int32_t *first = (int32_t *)((char *)plan + result.first), *length = first + count;
    float *weights = (float *)(length + count);
    for (size_t pixel = 0; pixel < count; pixel++) {
        const float *own = taps->weights + pixel * (size_t)taps->stride;
        first[pixel] = taps->span_start + taps->first[pixel];
        length[pixel] = taps->length[pixel];
        for (size_t tap = 0; tap < (size_t)length[pixel]; tap++)
            weights[tap * count + pixel] = own[tap];
    }
    *size += taps_bytes(taps);
    return result;
}

static VtGpuAxis axis_of(const VtAxisMap *map, int tile_log2) {
    return (VtGpuAxis){vt_subsampled(map->axis.output_size, map->log2_output), map->axis.output_start,
                       vt_subsampled(map->axis.kept_size, map->log2_output), tile_log2};
}

/* Returns the largest number of samples that a tile reads along a row. */
static int64_t widest_span(const VtGpuAxis *axis, const VtTaps *taps) {
    int most = 0, tile = 1 << axis->tile_log2;
    for (int start = -(axis->kept_start % tile); start < taps->size; start += tile) {
        int a = VT_MAX(start, 0), b = VT_MIN(start + tile, taps->size) - 1;
        int end = VT_MAX(taps->first[a] + taps->length[a], taps->first[b] + taps->length[b]);
        most = VT_MAX(most, end - VT_MIN(taps->first[a], taps->first[b]));
    }
    return most;
}

static bool lines_fit(VtGpuPlan *plan, const VtPlan *outline) {
    int64_t floats = 0;
    for (VtGpuPlane *plane = plan->planes; plane < plan->planes + plan->plane_count; plane++) {
        int64_t bytes = widest_span(&plan->across, &outline->column_taps[plane->taps]) * plane->step_bytes;
        /* The first word may begin before the span. */
        int64_t line = (bytes / VT_WORD_BYTES + 2) * (VT_WORD_BYTES / plan->sample_bytes);
        plane->shared_start = (int32_t)floats;
        plane->line_floats = (int32_t)line;
        floats += line << plan->down.tile_log2;
        if (4 * floats > VT_MAX_SHARED_BYTES)
            return false;
    }
    plan->shared_bytes = (int32_t)(4 * floats);
    return true;
}

/* Chooses the largest tile whose lines fit in shared memory. If none does, pixels are summed directly. */
static void choose_tile(VtGpuPlan *plan, const VtPlan *outline) {
    int32_t *across = &plan->across.tile_log2, *down = &plan->down.tile_log2;
    while (!lines_fit(plan, outline)) {
        if (*across == 0 && *down == 0) {
            *across = TILE_LOG2_ACROSS;
            *down = TILE_LOG2_DOWN;
            return;
        }
        --*(*across > *down + 1 || *down == 0 ? across : down);
    }
}

static void describe_input(VtGpuPlan *plan, const VtPlan *outline, const VtPlanes *planes) {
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
        plan->planes[planes->plane_of[c]] =
            (VtGpuPlane){(int32_t)plane->step_bytes, vt_plan_taps_of(outline, c),
                         plane->is_dense ? (int32_t)vt_plane_row_bytes(plane) : 0};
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
    size_t total = sizeof(VtGpuPlan);
    for (int set = 0; set < 2; set++)
        total += taps_bytes(&outline->column_taps[set]) + taps_bytes(&outline->row_taps[set]);
    total = vt_round_up(total, 16);
    VtGpuPlan *plan = total <= INT32_MAX ? calloc(1, total) : NULL;
    if (!plan)
        return NULL;
    plan->across = axis_of(&outline->across, TILE_LOG2_ACROSS);
    plan->down = axis_of(&outline->down, TILE_LOG2_DOWN);
    plan->transposed = outline->transposed;
    plan->writes_opaque = arrangement->writes_opaque;
    describe_input(plan, outline, planes);
    describe_output(plan, outline);
    *size = sizeof *plan;
    for (int set = 0; set < 2; set++) {
        plan->across.taps[set] = append_taps(plan, size, &outline->column_taps[set]);
        plan->down.taps[set] = append_taps(plan, size, &outline->row_taps[set]);
    }
    *size = total;
    /* With at most two taps along each axis, a tile's pixels have too little work in common to share it. */
    if (arrangement->reads_words && VT_MAX(outline->column_taps[0].stride, outline->row_taps[0].stride) > 2)
        choose_tile(plan, outline);
    plan->across.tile_count = vt_subsampled(plan->across.output_size, plan->across.tile_log2);
    plan->down.tile_count = vt_subsampled(plan->down.output_size, plan->down.tile_log2);
    return plan;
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
