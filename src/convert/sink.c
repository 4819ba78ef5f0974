#include "convert/sink.h"

#include <string.h>

#include "base/util.h"

/* This many pixels pass through the stack together. The number is even, so that chroma keeps its phase. */
enum { STAGE = VT_TONE_ROW };

/* ---- Planning ---- */

VtTarget vt_target_in_tensor(const VtOutputFormat *output, int width, uint8_t *data,
                             ptrdiff_t channel_stride_bytes) {
    ptrdiff_t item = (ptrdiff_t)vt_dtype_size(output->dtype);
    bool is_gray = output->color == VT_GRAY, interleaved = !is_gray && output->layout == VT_NHWC;
    ptrdiff_t apart = is_gray       ? 0
                      : interleaved ? item
                                    : channel_stride_bytes,
              row = item * width * (interleaved ? 3 : 1);
    return (VtTarget){{data, data + apart, data + 2 * apart}, {row, row, row}};
}

static bool maps_tones(const VtPlan *plan) {
    return plan->output.tone_map && plan->source.transfer != VT_TRANSFER_SDR;
}

/* Returns the first map that the source's codes go through. */
static VtColourMap first_map(const VtPlan *plan, double unit) {
    static const VtOutputFormat signal = {VT_FLOAT32, .scale = {1, 1, 1}};
    if (plan->coding.channels)
        return vt_colour_recoding_map(&plan->source, &plan->coding, unit);
    if (maps_tones(plan))
        return vt_colour_map(&plan->source, &(VtTwist){0}, &signal, unit);
    return vt_colour_map(&plan->source, &plan->view.twist, &plan->output, unit);
}

int vt_sink_inputs(const VtPlan *plan) {
    VtColourMap map = first_map(plan, 1);
    return vt_colour_inputs(&map, 3);
}

static VtSink sink_of_tensor(const VtOutputFormat *output) {
    int channels = vt_color_channels(output->color), item = (int)vt_dtype_size(output->dtype);
    bool interleaved = channels == 3 && output->layout == VT_NHWC;
    return (VtSink){output->dtype,
                    channels,
                    item,
                    interleaved ? 3 * item : item,
                    .interleaved = interleaved,
                    .blue_first = output->color == VT_BGR,
                    .is_direct = true,
                    .fill = vt_colour_fill(output)};
}

static VtSink sink_of_coding(const VtCoding *coding) {
    int item = coding->depth_bits > 8 ? 2 : 1;
    bool is_tight = coding->step_bytes == item || (coding->channels == 3 && coding->step_bytes == 3 * item);
    return (VtSink){item == 2 ? VT_UINT16 : VT_UINT8,
                    coding->channels,
                    item,
                    coding->step_bytes,
                    coding->shift_bits,
                    .interleaved = coding->channels > 1 && coding->step_bytes > item,
                    .has_alpha = coding->has_alpha,
                    .blue_first = coding->signals[0] == 2,
                    .is_direct = is_tight && !coding->shift_bits};
}

static bool plan_expansion(VtSink *sink) {
    const VtColourMap *map = &sink->colour;
    for (int c = 0; c < 3; c++) {
        const float *row = map->matrix[c];
        if ((row[0] != 0) + (row[1] != 0) + (row[2] != 0) != 1)
            return false;
        sink->moved_from[c] = row[0] != 0 ? 0 : row[1] != 0 ? 1 : 2;
    }
    for (int order = 0; order < 2; order++) {
        VtExpansion *terms = &sink->expansions[order];
        for (int i = 0; i < VT_EXPANSION_LENGTH; i++) {
            int c = i * (order + 1) % 3;
            terms->scale[i] = map->matrix[c][sink->moved_from[c]];
            terms->offset[i] = map->offset[c];
            terms->low[i] = map->low[c];
            terms->high[i] = map->high[c];
        }
    }
    return vt_can_expand(sink->expansions, sink->dtype);
}

VtSink vt_sink_for(const VtPlan *plan, double unit) {
    const VtCoding *coding = &plan->coding;
    VtSink sink = coding->channels ? sink_of_coding(coding) : sink_of_tensor(&plan->output);
    sink.colour = first_map(plan, unit);
    bool is_integer = sink.dtype == VT_UINT8 || sink.dtype == VT_UINT16;
    bool is_rgb = sink.channels == 3 && (!coding->channels || coding->model == VT_MODEL_RGB);
    if (maps_tones(plan)) {
        sink.colouring = VT_COLOUR_TONED;
        sink.signal = sink.colour;
        sink.tone = vt_tone_map_for(&plan->source);
        sink.colour = vt_colour_toned_map(&plan->view.twist, &plan->output);
    } else if (plan->route == VT_ROUTE_COPY && is_integer) {
        bool can_merge = sink.step_bytes <= 4;
        if (can_merge && sink.item_bytes == vt_sample_size(&plan->source) &&
            !vt_plan_taps_of(plan, plan->inputs - 1) &&
            vt_colour_is_move(&sink.colour, sink.channels, sink.moved_from))
            sink.colouring = VT_COLOUR_MOVED;
        else if (is_rgb && sink.dtype == VT_UINT8 && !plan->view.twist.is_set &&
                 vt_colour_byte_map(&sink.byte_colour, &plan->source))
            sink.colouring = VT_COLOUR_BYTES;
        sink.is_direct |= sink.colouring == VT_COLOUR_BYTES;
    }
    sink.expands = plan->route == VT_ROUTE_COPY && sink.colouring == VT_COLOUR_FLOATS && !coding->channels &&
                   sink.channels == 3 && plan->source.depth_bits == 8 && plan_expansion(&sink);
    return sink;
}

/* ---- Writing ---- */

static VtTarget moved(const VtSink *sink, const VtTarget *target, ptrdiff_t x, ptrdiff_t y) {
    VtTarget result = *target;
    for (int c = 0; c < 3; c++)
        result.data[c] += y * target->stride_bytes[c] + x * sink->step_bytes;
    return result;
}

VtTarget vt_sink_corner(const VtPlan *plan, const VtTarget *target, ptrdiff_t x, ptrdiff_t y) {
    return moved(&plan->sink, target, plan->view.x.output_start + x, plan->view.y.output_start + y);
}

static void set_output(VtEmit *job, const VtSink *sink, const VtTarget *target) {
    job->dtype = sink->dtype;
    job->channels = sink->channels;
    job->interleaved = sink->interleaved;
    job->is_opaque = sink->has_alpha;
    job->out_stride = target->stride_bytes[0];
    for (int c = 0; c < 3; c++)
        job->out[c] = target->data[c];
}

static void colour(const VtPlan *plan, VtEmit *job) {
    if (plan->sink.colouring != VT_COLOUR_BYTES) {
        plan->kernels->emit(job, &plan->sink.colour);
        return;
    }
    if (plan->sink.blue_first) {
        uint8_t *blue = job->out[0];
        job->out[0] = job->out[2];
        job->out[2] = blue;
    }
    plan->kernels->emit_bytes(job, &plan->sink.byte_colour);
}

/* Stores plain rows of finished codes, one for each channel. */
static void store(const VtPlan *plan, const uint8_t *const codes[3], int width, const VtTarget *to) {
    const VtSink *sink = &plan->sink;
    VtMerge job = {{codes[0], codes[1], codes[2]},
                   sink->interleaved ? sink->channels : 1,
                   sink->item_bytes,
                   sink->shift_bits,
                   sink->step_bytes,
                   .width = width};
    for (int c = 0; c < (sink->interleaved ? 1 : sink->channels); c++) {
        job.in[0] = codes[c];
        job.out = to->data[c];
        if (sink->step_bytes == sink->item_bytes && !sink->shift_bits)
            memcpy(job.out, job.in[0], (size_t)width * (size_t)sink->item_bytes);
        else
            plan->kernels->merge(&job);
    }
}

/* `job` is at most STAGE pixels of one row. */
static void write_stage(const VtPlan *plan, VtEmit job, const VtTarget *to) {
    const VtSink *sink = &plan->sink;
    _Alignas(64) float stage[3][STAGE];
    uint8_t *rows[3] = {(uint8_t *)stage[0], (uint8_t *)stage[1], (uint8_t *)stage[2]};
    memcpy((void *)job.out, (const void *)rows, sizeof rows);
    job.interleaved = false;
    if (sink->colouring == VT_COLOUR_TONED) {
        job.dtype = VT_FLOAT32;
        job.channels = 3;
        plan->kernels->emit(&job, &sink->signal);
        plan->kernels->tone_map(stage, job.width, &sink->tone);
        job = (VtEmit){.in = {rows[0], rows[1], rows[2]}, .sample_type = VT_SAMPLE_F32, .width = job.width};
        set_output(&job, sink, to);
        colour(plan, &job);
    } else {
        job.dtype = sink->dtype;
        job.channels = sink->channels;
        colour(plan, &job);
        store(plan, (const uint8_t *const *)rows, job.width, to);
    }
}

static void write_row(const VtPlan *plan, const VtEmit *job, const VtTarget *to) {
    const VtSink *sink = &plan->sink;
    if (sink->colouring == VT_COLOUR_MOVED) {
        const int *from = sink->moved_from;
        store(plan, (const uint8_t *[]){job->in[from[0]], job->in[from[1]], job->in[from[2]]}, job->width,
              to);
        return;
    }
    ptrdiff_t sample_bytes = job->sample_type == VT_SAMPLE_F32   ? 4
                             : job->sample_type == VT_SAMPLE_U16 ? 2
                                                                 : 1;
    for (int x = 0; x < job->width; x += STAGE) {
        VtEmit part = *job;
        part.width = VT_MIN(job->width - x, STAGE);
        part.more_rows = 0;
        for (int c = 0; c < 3; c++)
            part.in[c] += (c ? x >> job->chroma_log2 : x) * sample_bytes;
        VtTarget corner = moved(sink, to, x, 0);
        write_stage(plan, part, &corner);
    }
}

void vt_sink_write(const VtPlan *plan, const VtTarget *target, const VtEmit *rows, int x, int y) {
    const VtSink *sink = &plan->sink;
    VtEmit job = *rows;
    for (int c = plan->inputs; c < 3; c++) {
        job.in[c] = job.in[c - 1];
        job.in_strides[c] = job.in_strides[c - 1];
    }
    VtTarget to = vt_sink_corner(plan, target, x, y);
    if (sink->is_direct && sink->colouring <= VT_COLOUR_BYTES && vt_target_has_one_stride(target)) {
        set_output(&job, sink, &to);
        job.streams = target->streams;
        colour(plan, &job);
        return;
    }
    write_row(plan, &job, &to);
    for (int row = 0; row < rows->more_rows; row++) {
        to = moved(sink, &to, 0, 1);
        vt_emit_step_inputs(&job);
        write_row(plan, &job, &to);
    }
}

static void fill_span(const VtPlan *plan, const VtTarget *target, int start, int end, int y) {
    static const uint8_t zeros[512];
    VtEmit job = {.in = {zeros, zeros, zeros}, .sample_type = VT_SAMPLE_U8};
    for (int x = start; x < end; x += job.width) {
        VtTarget to = moved(&plan->sink, target, x, y);
        job.width = VT_MIN(end - x, (int)sizeof zeros);
        set_output(&job, &plan->sink, &to);
        plan->kernels->emit(&job, &plan->sink.fill);
    }
}

void vt_sink_fill_border(const VtPlan *plan, const VtTarget *target) {
    const VtAxis *x = &plan->view.x, *y = &plan->view.y;
    if (x->kept_size == x->output_size && y->kept_size == y->output_size)
        return;
    for (int row = 0; row < y->output_size; row++) {
        bool shows_picture = row >= y->output_start && row < y->output_start + y->kept_size;
        fill_span(plan, target, 0, x->output_start, row);
        fill_span(plan, target, x->output_start + (shows_picture ? x->kept_size : 0), x->output_size, row);
    }
}
