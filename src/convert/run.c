/* Running a plan: the three routes of the note "Conversion". */
#include <string.h>

#include "base/util.h"
#include "convert/plan.h"

/* Rows of plain samples, in the picture itself or in scratch. */
typedef struct Rows {
    const uint8_t *data;
    ptrdiff_t stride;
} Rows;

/* Points a job at pixel (x, y) of the output. */
static void aim(VtEmit *job, const VtTarget *target, ptrdiff_t x, ptrdiff_t y) {
    ptrdiff_t item = (ptrdiff_t)vt_dtype_size(job->dtype);
    uint8_t *pixel = target->data + y * job->out_stride + x * item * (job->interleaved ? 3 : 1);
    ptrdiff_t apart = job->channels == 1 ? 0 : job->interleaved ? item : target->channel_stride_bytes;
    for (int c = 0; c < 3; c++)
        job->out[c] = pixel + c * apart;
}

static VtEmit new_job(const VtPlan *plan, VtSampleType sample_type) {
    int channels = vt_color_channels(plan->output.color);
    bool interleaved = channels == 3 && plan->output.layout == VT_NHWC;
    return (VtEmit){.sample_type = sample_type,
                    .dtype = plan->output.dtype,
                    .channels = channels,
                    .interleaved = interleaved,
                    .out_stride = (ptrdiff_t)vt_dtype_size(plan->output.dtype) * (interleaved ? 3 : 1) *
                                  plan->view.x.output_size};
}

/* Writes `width` pixels at (x, y) of the part of the output that shows the picture. */
static void emit(const VtPlan *plan, const VtTarget *target, VtEmit *job, int x, int y, int width) {
    aim(job, target, plan->view.x.output_start + x, plan->view.y.output_start + y);
    job->width = width;
    if (plan->inputs == 1)
        job->in[1] = job->in[2] = job->in[0];
    if (!plan->use_byte_colour) {
        plan->kernels->emit(job, &plan->colour);
        return;
    }
    if (plan->output.color == VT_BGR) {
        uint8_t *blue = job->out[0];
        job->out[0] = job->out[2];
        job->out[2] = blue;
    }
    plan->kernels->emit_bytes(job, &plan->byte_colour);
}

static void fill_span(const VtPlan *plan, const VtTarget *target, int start, int end, int y) {
    static const uint8_t zeros[512];
    VtEmit job = new_job(plan, VT_SAMPLE_U8);
    job.in[0] = job.in[1] = job.in[2] = zeros;
    for (int x = start; x < end; x += job.width) {
        job.width = VT_MIN(end - x, (int)sizeof zeros);
        aim(&job, target, x, y);
        plan->kernels->emit(&job, &plan->fill);
    }
}

static void fill_border(const VtPlan *plan, const VtTarget *target) {
    const VtAxis *x = &plan->view.x, *y = &plan->view.y;
    if (x->kept_size == x->output_size && y->kept_size == y->output_size)
        return;
    for (int row = 0; row < y->output_size; row++) {
        bool shows_picture = row >= y->output_start && row < y->output_start + y->kept_size;
        fill_span(plan, target, 0, x->output_start, row);
        fill_span(plan, target, x->output_start + (shows_picture ? x->kept_size : 0), x->output_size, row);
    }
}

/* `height` rows of `width` samples from `first` on, which are copied only if the kernels cannot read them as
 * they lie. */
static Rows plain_rows(const VtPlan *plan, int component, const uint8_t *first, ptrdiff_t step,
                       ptrdiff_t stride, int width, int height) {
    const VtPictureFormat *source = &plan->source;
    int shift_bits = source->components[component].shift_bits;
    if (step == vt_sample_size(source) && !shift_bits && !source->big_endian)
        return (Rows){first, stride};
    VtGather job = {first,
                    step,
                    stride,
                    plan->gathered[component],
                    plan->gathered_stride,
                    width,
                    height,
                    source->depth_bits,
                    shift_bits,
                    source->big_endian};
    plan->kernels->gather(&job);
    return (Rows){job.out, job.out_stride};
}

/* ---- The copy route ---- */

/* How one output axis walks through one component. */
typedef struct Walk {
    int first_pixel, direction, log2;
    ptrdiff_t bytes_per_sample;
} Walk;

static int sample_at(const Walk *walk, int pixel) {
    return (walk->first_pixel + pixel * walk->direction) >> walk->log2;
}

static int samples_between(const Walk *walk, int from, int to) {
    return abs(sample_at(walk, to) - sample_at(walk, from));
}

static void run_copy(const VtPlan *plan, const VtPicture *picture, const VtTarget *target) {
    Walk xs[3] = {0}, ys[3] = {0};
    for (int c = 0; c < plan->inputs; c++) {
        const VtComponentFormat *component = &plan->source.components[c];
        Walk across = {.log2 = component->log2_x, .bytes_per_sample = component->step_bytes};
        Walk down = {.log2 = component->log2_y, .bytes_per_sample = picture->stride_bytes[c]};
        vt_axis_is_copy(&plan->across, &across.first_pixel, &across.direction);
        vt_axis_is_copy(&plan->down, &down.first_pixel, &down.direction);
        xs[c] = plan->transposed ? down : across;
        ys[c] = plan->transposed ? across : down;
    }
    int width = plan->view.x.kept_size, height = plan->view.y.kept_size;
    VtEmit job = new_job(plan, plan->source.depth_bits > 8 ? VT_SAMPLE_U16 : VT_SAMPLE_U8);
    if (plan->inputs == 3 && xs[1].log2) {
        job.chroma_log2 = 1;
        job.chroma_phase = samples_between(&xs[1], 0, 1);
    }
    int band = plan->transposed ? VT_GATHER_LINES : 2;
    for (int top = 0; top < height; top += band) {
        int bottom = VT_MIN(top + band, height) - 1;
        Rows rows[3] = {0};
        for (int c = 0; c < plan->inputs; c++) {
            const Walk *x = &xs[c], *y = &ys[c];
            const uint8_t *first = picture->data[c] + sample_at(x, 0) * x->bytes_per_sample +
                                   sample_at(y, top) * y->bytes_per_sample;
            rows[c] = plain_rows(plan, c, first, x->direction * x->bytes_per_sample,
                                 y->direction * y->bytes_per_sample, samples_between(x, 0, width - 1) + 1,
                                 samples_between(y, top, bottom) + 1);
        }
        for (int y = top; y <= bottom; y++) {
            for (int c = 0; c < plan->inputs; c++)
                job.in[c] = rows[c].data + samples_between(&ys[c], top, y) * rows[c].stride;
            emit(plan, target, &job, 0, y, width);
        }
    }
}

/* ---- The resizing routes. A line is an output row, or a column if the plan is transposed. ---- */

/* The stored rows that lines [top, bottom] read, from `*first_row` on. */
static Rows rows_for_lines(const VtPlan *plan, const VtPicture *picture, int component, int top, int bottom,
                           int *first_row) {
    int set = vt_plan_taps_of(plan, component);
    const VtTaps *down = &plan->row_taps[set], *across = &plan->column_taps[set];
    int start = VT_MIN(down->first[top], down->first[bottom]);
    int end = VT_MAX(down->first[top] + down->length[top], down->first[bottom] + down->length[bottom]);
    ptrdiff_t step = plan->source.components[component].step_bytes, stride = picture->stride_bytes[component];
    const uint8_t *first =
        picture->data[component] + (down->span_start + start) * stride + across->span_start * step;
    *first_row = start;
    return plain_rows(plan, component, first, step, stride, across->span_size, end - start);
}

/* Writes `count` lines from `top` on. `in` holds them the way the output does, in rows `stride` apart. */
static void emit_lines(const VtPlan *plan, const VtTarget *target, uint8_t *const in[3], ptrdiff_t stride,
                       int top, int count) {
    int size = plan->column_taps[0].size;
    VtEmit job = new_job(plan, VT_SAMPLE_F32);
    for (int c = 0; c < 3; c++)
        job.in[c] = in[c];
    job.in_stride = stride;
    job.more_rows = (plan->transposed ? size : count) - 1;
    if (plan->transposed)
        emit(plan, target, &job, top, 0, count);
    else
        emit(plan, target, &job, 0, top, size);
}

/* Asks for one channel's share of the memory that a line will be written to, so that it arrives during the
 * sums. */
static void prefetch_output(const VtPlan *plan, const VtTarget *target, int channel, ptrdiff_t line) {
    VtEmit job = new_job(plan, VT_SAMPLE_F32);
    aim(&job, target, 0, plan->view.y.output_start + line);
    ptrdiff_t size = job.interleaved ? job.out_stride / 3 : job.out_stride;
    const uint8_t *share = job.interleaved ? job.out[0] + channel * size : job.out[channel];
    for (ptrdiff_t at = 0; at < size; at += 64)
        __builtin_prefetch(share + at, 1, 2);
}

static void resize_band(const VtPlan *plan, const VtPicture *picture, const VtTarget *target, int component,
                        int top, int count) {
    const VtKernels *kernels = plan->kernels;
    int set = vt_plan_taps_of(plan, component), first_row;
    const VtTaps *down = &plan->row_taps[set], *across = &plan->column_taps[set];
    Rows rows = rows_for_lines(plan, picture, component, top, top + count - 1, &first_row);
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
        /* A transposed band is one vector wide: a short last one would fall to scalar code, so it overlaps.
         */
        int top = plan->transposed ? VT_MAX(VT_MIN(next, lines - VT_BAND), 0) : next;
        int count = VT_MIN(VT_BAND, lines - top);
        for (int c = 0; c < plan->inputs; c++)
            resize_band(plan, picture, target, c, top, count);
        emit_lines(plan, target, plan->transposed ? plan->columns : plan->rows,
                   plan->transposed ? (ptrdiff_t)4 * VT_BAND : plan->row_stride, top, count);
    }
}

static void resize_line_in_floats(const VtPlan *plan, const VtPicture *picture, int component, int line) {
    int set = vt_plan_taps_of(plan, component), first_row;
    const VtTaps *down = &plan->row_taps[set], *across = &plan->column_taps[set];
    Rows rows = rows_for_lines(plan, picture, component, line, line, &first_row);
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
        for (int c = 0; c < plan->inputs; c++)
            resize_line_in_floats(plan, picture, c, line);
        emit_lines(plan, target, plan->rows, sizeof(float), line, 1);
    }
}

void vt_plan_run(VtPlan *plan, const VtPicture *picture, const VtTarget *target) {
    fill_border(plan, target);
    if (plan->view.x.kept_size && plan->view.y.kept_size) {
        switch (plan->route) {
        case VT_ROUTE_COPY: run_copy(plan, picture, target); break;
        case VT_ROUTE_FIXED: run_fixed(plan, picture, target); break;
        case VT_ROUTE_FLOAT: run_float(plan, picture, target); break;
        }
    }
}
