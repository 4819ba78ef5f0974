#include "convert/planner.h"

#include <string.h>

#include "base/error.h"
#include "base/util.h"
#include "convert/sink.h"

/* Beyond these limits, 14-bit weights and sums could be off by a whole code at the source's depth. */
enum { MAX_FIXED_DEPTH_BITS = 12, MAX_FIXED_TAPS = 96 };

static void map_axes(VtPlan *plan) {
    const VtPictureFormat *source = &plan->source;
    const VtView *view = &plan->view;
    VtAxisMap display_x = {view->transposed ? view->y : view->x, source->display_width, 0,
                           source->orientation.mirror_x};
    VtAxisMap display_y = {view->transposed ? view->x : view->y, source->display_height, 0,
                           source->orientation.mirror_y};
    plan->across = source->orientation.transposed ? display_y : display_x;
    plan->down = source->orientation.transposed ? display_x : display_y;
    plan->across.stored_size = source->width;
    plan->down.stored_size = source->height;
    plan->transposed = !view->transposed != !source->orientation.transposed;
    plan->across.log2_output = plan->transposed ? plan->coding.log2_y : plan->coding.log2_x;
    plan->down.log2_output = plan->transposed ? plan->coding.log2_x : plan->coding.log2_y;
}

static bool can_copy(const VtPlan *plan) {
    int first, direction;
    const VtComponentFormat *last = &plan->source.components[plan->inputs - 1];
    const VtCoding *coding = &plan->coding;
    return !(coding->log2_x | coding->log2_y | coding->source_log2_x | coding->source_log2_y) &&
           vt_axis_is_copy(&plan->across, &first, &direction) &&
           vt_axis_is_copy(&plan->down, &first, &direction) &&
           (plan->transposed ? last->log2_y : last->log2_x) <= 1;
}

static bool is_only_fill(const VtView *view) { return view->x.kept_size == 0 || view->y.kept_size == 0; }

bool vt_plan_build_taps(VtPlan *plan, VtTapAlignment alignment) {
    VtInterpolation interpolation = (VtInterpolation)plan->view.interpolation;
    for (int set = 0; set <= vt_plan_taps_of(plan, plan->inputs - 1) && !is_only_fill(&plan->view); set++) {
        const VtComponentFormat *component = &plan->source.components[set];
        if (!vt_taps_build(&plan->column_taps[set], &plan->across, interpolation,
                           component->log2_x + plan->coding.source_log2_x, alignment) ||
            !vt_taps_build(&plan->row_taps[set], &plan->down, interpolation,
                           component->log2_y + plan->coding.source_log2_y, VT_TAPS_UNALIGNED))
            return false;
    }
    return true;
}

static bool choose_route(VtPlan *plan) {
    if (is_only_fill(&plan->view) || can_copy(plan))
        return true;
    bool built = vt_plan_build_taps(plan, VT_TAPS_PAIRED);
    plan->route = plan->source.depth_bits <= MAX_FIXED_DEPTH_BITS ? VT_ROUTE_FIXED : VT_ROUTE_FLOAT;
    for (int set = 0; set < 2; set++)
        if (VT_MAX(plan->column_taps[set].stride, plan->row_taps[set].stride) > MAX_FIXED_TAPS)
            plan->route = VT_ROUTE_FLOAT;
    return built;
}

/* Returns the largest number of stored rows that one band reads. */
static size_t rows_per_band(const VtTaps *taps, int band_lines) {
    int most = 0;
    for (int top = 0; top < taps->size; top += band_lines) {
        int bottom = VT_MIN(top + band_lines, taps->size) - 1;
        most = VT_MAX(most, abs(taps->first[bottom] - taps->first[top]) + taps->stride);
    }
    return (size_t)most;
}

/* A stride is an odd number of cache lines, so that the rows of a band fall into different cache sets. */
static ptrdiff_t padded_stride(size_t bytes) {
    return (ptrdiff_t)(vt_round_up(bytes, VT_CACHE_LINE_BYTES) | VT_CACHE_LINE_BYTES);
}

static bool allocate_scratch(VtPlan *plan) {
    size_t sample_size = (size_t)vt_sample_size(&plan->source);
    size_t gathered = 0, lines = 0, columns = 0, rows = 0;
    if (plan->route == VT_ROUTE_COPY) {
        plan->gathered_stride = padded_stride((size_t)plan->view.x.kept_size * sample_size);
        gathered = (size_t)plan->gathered_stride * VT_GATHER_LINES;
    } else {
        /* The first component is never smaller than the others. Column filters read past their length, with a
         * weight of zero. */
        const VtTaps *taps = &plan->column_taps[0];
        size_t span = (size_t)taps->span_size + (size_t)VT_MAX(taps->stride, plan->column_taps[1].stride);
        int band = plan->route == VT_ROUTE_FIXED ? VT_BAND : 1;
        size_t size = vt_round_up((size_t)taps->size, VT_BAND);
        plan->gathered_stride = padded_stride(span * sample_size);
        plan->line_stride =
            padded_stride(span * (plan->route == VT_ROUTE_FIXED ? sizeof(int16_t) : sizeof(float)));
        plan->row_stride = padded_stride(size * sizeof(float));
        gathered = (size_t)plan->gathered_stride *
                   VT_MAX(rows_per_band(&plan->row_taps[0], band), rows_per_band(&plan->row_taps[1], band));
        lines = (size_t)plan->line_stride * (size_t)band;
        columns = size * VT_BAND * sizeof(float);
        rows = (size_t)plan->row_stride * (size_t)band;
    }
    /* The scratch memory is not cleared. Whatever is never written meets only zero weights, or lanes that are
     * thrown away. */
    plan->scratch = vt_buffer_new(2 * lines + 3 * (gathered + columns + rows));
    if (!plan->scratch)
        return false;
    plan->lines = vt_buffer_data(plan->scratch);
    plan->pairs = plan->lines + lines;
    for (size_t i = 0; i < 3; i++) {
        plan->columns[i] = plan->pairs + lines + i * columns;
        plan->rows[i] = plan->pairs + lines + 3 * columns + i * rows;
        plan->gathered[i] = plan->pairs + lines + 3 * (columns + rows) + i * gathered;
    }
    return true;
}

static bool same_output(const VtOutputFormat *a, const VtOutputFormat *b) {
    bool same =
        a->dtype == b->dtype && a->layout == b->layout && a->color == b->color && a->tone_map == b->tone_map;
    for (int c = 0; c < 3; c++)
        same = same && a->scale[c] == b->scale[c] && a->bias[c] == b->bias[c] && a->fill[c] == b->fill[c];
    return same;
}

VtPlan vt_plan_outline(const VtPictureFormat *source, const VtView *view, const VtOutputFormat *output,
                       const VtCoding *coding) {
    VtPlan plan = {*source, *view, *output, *coding};
    plan.inputs = vt_sink_inputs(&plan);
    map_axes(&plan);
    return plan;
}

bool vt_plan_fits(const VtPlan *plan, const VtPictureFormat *source, const VtView *view,
                  const VtOutputFormat *output, const VtCoding *coding) {
    return memcmp(&plan->source, source, sizeof *source) == 0 && vt_views_match(&plan->view, view) &&
           same_output(&plan->output, output) && memcmp(&plan->coding, coding, sizeof *coding) == 0;
}

static VtStatus update(VtPlan **slot, const VtPictureFormat *source, const VtView *view,
                       const VtOutputFormat *output, const VtCoding *coding, VtSimd level, VtError *error) {
    VtPlan *plan = *slot;
    if (plan && plan->kernels->level == level && vt_plan_fits(plan, source, view, output, coding))
        return VT_OK;
    vt_plan_free(plan);
    *slot = NULL;
    plan = malloc(sizeof *plan);
    if (!plan)
        return vt_fail_memory(error);
    *plan = vt_plan_outline(source, view, output, coding);
    plan->kernels = vt_kernels(level);
    if (!choose_route(plan) || !allocate_scratch(plan)) {
        vt_plan_free(plan);
        return vt_fail_memory(error);
    }
    plan->sink =
        vt_sink_for(plan, plan->route == VT_ROUTE_FIXED ? 1 << (2 * VT_WEIGHT_BITS - source->depth_bits) : 1);
    *slot = plan;
    return VT_OK;
}

VtStatus vt_plan_update(VtPlan **plan, const VtPictureFormat *source, const VtView *view,
                        const VtOutputFormat *output, VtSimd level, VtError *error) {
    return update(plan, source, view, output, &(VtCoding){0}, level, error);
}

VtStatus vt_plan_update_coding(VtPlan **plan, const VtPictureFormat *source, const VtView *view,
                               const VtCoding *coding, VtSimd level, VtError *error) {
    return update(plan, source, view, &(VtOutputFormat){0}, coding, level, error);
}

void vt_plan_free_taps(VtPlan *plan) {
    for (int set = 0; set < 2; set++) {
        vt_taps_free(&plan->column_taps[set]);
        vt_taps_free(&plan->row_taps[set]);
    }
}

void vt_plan_free(VtPlan *plan) {
    if (!plan)
        return;
    vt_plan_free_taps(plan);
    vt_buffer_release(plan->scratch);
    free(plan);
}
