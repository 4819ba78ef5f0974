/* This file has the two resizing routes of the note "Conversion". A line is an output row, or an output
 * column if the plan is transposed. */
#include "convert/run.h"

#include <string.h>

#include "base/util.h"
#include "convert/copy.h"
#include "convert/rows.h"
#include "convert/sink.h"

/* Returns the first stored row that lines [top, bottom] read, counted from the start of the taps' span. */
static int first_row_of(const VtTaps *down, int top, int bottom) {
    return VT_MIN(down->first[top], down->first[bottom]);
}

/* Finds the stored rows that those lines read. */
static void rows_for_lines(const VtPlan *plan, const VtPicture *picture, int top, int bottom,
                           VtRows rows[3]) {
    const uint8_t *packed = vt_packed_pixels(plan, picture);
    for (int c = 0; c < (packed ? 1 : plan->inputs); c++) {
        int set = vt_plan_taps_of(plan, c);
        const VtTaps *down = &plan->row_taps[set], *across = &plan->column_taps[set];
        int start = first_row_of(down, top, bottom);
        int end = VT_MAX(down->first[top] + down->length[top], down->first[bottom] + down->length[bottom]);
        ptrdiff_t step = plan->source.components[c].step_bytes, stride = picture->stride_bytes[c];
        VtRegion region = {picture->data[c] + (down->span_start + start) * stride + across->span_start * step,
                           step, stride, across->span_size, end - start};
        if (packed)
            vt_split_rows(plan, picture, packed, region, rows);
        else
            rows[c] = vt_plain_rows(plan, c, region);
    }
}

/* Writes `count` lines, beginning with `top`. `in` holds them in the output's orientation, in rows that are
 * `stride` bytes apart. */
static void emit_lines(const VtPlan *plan, const VtTarget *target, uint8_t *const in[3], ptrdiff_t stride,
                       int top, int count) {
    int size = plan->column_taps[0].size;
    VtEmit job = {.in = {in[0], in[1], in[2]},
                  .sample_type = VT_SAMPLE_F32,
                  .width = plan->transposed ? count : size,
                  .more_rows = (plan->transposed ? size : count) - 1,
                  .in_strides = {stride, stride, stride}};
    vt_sink_write(plan, target, &job, plan->transposed ? top : 0, plan->transposed ? 0 : top);
}

/* Prefetches one channel's share of the memory that a line will be written to, so that it arrives while the
 * sums are computed. */
static void prefetch_output(const VtPlan *plan, const VtTarget *target, int channel, ptrdiff_t line) {
    const VtSink *sink = &plan->sink;
    int plane = sink->interleaved ? 0 : VT_MIN(channel, sink->channels - 1);
    ptrdiff_t size = (ptrdiff_t)plan->column_taps[0].size * sink->item_bytes;
    const uint8_t *share = target->data[plane] +
                           (plan->view.y.output_start + line) * target->stride_bytes[plane] +
                           (ptrdiff_t)plan->view.x.output_start * sink->step_bytes +
                           (sink->interleaved ? VT_MIN(channel, sink->channels - 1) * size : 0);
    for (ptrdiff_t at = 0; at < size; at += VT_CACHE_LINE_BYTES)
        __builtin_prefetch(share + at, 1, 2);
}

static void resize_band(const VtPlan *plan, VtRows rows, const VtTarget *target, int component, int top,
                        int count) {
    const VtKernels *kernels = plan->kernels;
    int set = vt_plan_taps_of(plan, component);
    const VtTaps *down = &plan->row_taps[set], *across = &plan->column_taps[set];
    int first_row = first_row_of(down, top, top + count - 1);
    bool in_place = rows.data != plan->gathered[component];
    for (ptrdiff_t line = top; line < top + count; line++) {
        ptrdiff_t next = in_place ? VT_MIN(line + 1, down->size - 1) : line;
        int rows_ahead = down->first[next] + down->length[next] - down->first[line] - down->length[line];

        if (!plan->transposed)
            prefetch_output(plan, target, component, line);
        kernels->filter_rows(
            &(VtRowFilter){.in = rows.data + (down->first[line] - first_row) * rows.stride,
                           .in_stride = rows.stride,
                           .weights = down->fixed + line * down->stride,
                           .taps = down->length[line],
                           .depth_bits = plan->source.depth_bits,
                           .width = across->span_size,
                           .rows_ahead = rows_ahead,
                           .out = (int16_t *)(plan->lines + (line - top) * plan->line_stride)});
    }
    const ptrdiff_t band_bytes = (ptrdiff_t)4 * VT_BAND;
    int pair_count = (int)vt_round_up((size_t)(across->span_size + 1) / 2, VT_BAND);
    kernels->transpose(plan->pairs, band_bytes, plan->lines, plan->line_stride, pair_count, VT_BAND);
    uint8_t *columns = plan->columns[plan->transposed ? component : 0];
    kernels->filter_columns(&(VtColumnFilter){(const int16_t *)plan->pairs, across->first, across->fixed,
                                              across->stride, across->size, (float *)columns});
    if (!plan->transposed)
        kernels->transpose(plan->rows[component], plan->row_stride, columns, band_bytes, VT_BAND,
                           (int)vt_round_up((size_t)across->size, VT_BAND));
}

static void run_fixed(const VtPlan *plan, const VtPicture *picture, const VtTarget *target) {
    int lines = plan->row_taps[0].size;
    for (int next = 0; next < lines; next += VT_BAND) {
        /* A transposed band is one vector wide. A short last band would fall back to scalar code, so it
         * overlaps the one before instead. */
        int top = plan->transposed ? VT_MAX(VT_MIN(next, lines - VT_BAND), 0) : next;
        int count = VT_MIN(VT_BAND, lines - top);
        VtRows rows[3] = {0};
        rows_for_lines(plan, picture, top, top + count - 1, rows);
        for (int c = 0; c < plan->inputs; c++)
            resize_band(plan, rows[c], target, c, top, count);
        emit_lines(plan, target, plan->transposed ? plan->columns : plan->rows,
                   plan->transposed ? (ptrdiff_t)4 * VT_BAND : plan->row_stride, top, count);
    }
}

static void resize_line_in_floats(const VtPlan *plan, VtRows rows, int component, int line) {
    int set = vt_plan_taps_of(plan, component);
    const VtTaps *down = &plan->row_taps[set], *across = &plan->column_taps[set];
    float *restrict sums = (float *)plan->lines, *out = (float *)plan->rows[component];
    const ptrdiff_t span = across->span_size;
    memset(sums, 0, (size_t)span * sizeof *sums);
    for (ptrdiff_t tap = 0; tap < down->length[line]; tap++) {
        const uint8_t *row = rows.data + tap * rows.stride;
        float weight = down->weights[(ptrdiff_t)line * down->stride + tap];
        if (plan->source.depth_bits == 8) {
            for (ptrdiff_t x = 0; x < span; x++)
                sums[x] += weight * (float)row[x];
        } else {
            for (ptrdiff_t x = 0; x < span; x++) {
                uint16_t code;
                memcpy(&code, row + 2 * x, sizeof code);
                sums[x] += weight * (float)code;
            }
        }
    }
    for (ptrdiff_t x = 0; x < across->size; x++) {
        float sum = 0;
        for (ptrdiff_t tap = 0; tap < across->length[x]; tap++)
            sum += across->weights[x * across->stride + tap] * sums[across->first[x] + tap];
        out[x] = sum;
    }
}

static void run_float(const VtPlan *plan, const VtPicture *picture, const VtTarget *target) {
    for (int line = 0; line < plan->row_taps[0].size; line++) {
        VtRows rows[3] = {0};
        rows_for_lines(plan, picture, line, line, rows);
        for (int c = 0; c < plan->inputs; c++)
            resize_line_in_floats(plan, rows[c], c, line);
        emit_lines(plan, target, plan->rows, sizeof(float), line, 1);
    }
}

void vt_plan_run(VtPlan *plan, const VtPicture *picture, const VtTarget *target) {
    vt_sink_fill_border(plan, target);
    if (plan->view.x.kept_size && plan->view.y.kept_size) {
        switch (plan->route) {
        case VT_ROUTE_COPY: vt_run_copy(plan, picture, target); break;
        case VT_ROUTE_FIXED: run_fixed(plan, picture, target); break;
        case VT_ROUTE_FLOAT: run_float(plan, picture, target); break;
        }
    }
}
