#include "convert/copy.h"

#include <string.h>

#include "base/util.h"
#include "convert/rows.h"
#include "convert/sink.h"

enum { INTERLEAVED_ROWS = 8 };
/* This many packed pixels are rearranged on the stack, and then expanded. */
enum { EXPANDED_PIXELS = 1920 };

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

static void walks_of(const VtPlan *plan, const VtPicture *picture, int c, Walk *x, Walk *y) {
    const VtComponentFormat *component = &plan->source.components[c];
    Walk across = {.log2 = component->log2_x, .bytes_per_sample = component->step_bytes};
    Walk down = {.log2 = component->log2_y, .bytes_per_sample = picture->stride_bytes[c]};
    vt_axis_is_copy(&plan->across, &across.first_pixel, &across.direction);
    vt_axis_is_copy(&plan->down, &down.first_pixel, &down.direction);
    *x = plan->transposed ? down : across;
    *y = plan->transposed ? across : down;
}

static VtRegion region_of(const uint8_t *data, const Walk *x, const Walk *y, int width, int top, int bottom) {
    return (VtRegion){data + sample_at(x, 0) * x->bytes_per_sample + sample_at(y, top) * y->bytes_per_sample,
                      x->direction * x->bytes_per_sample, y->direction * y->bytes_per_sample,
                      samples_between(x, 0, width - 1) + 1, samples_between(y, top, bottom) + 1};
}

/* Returns the picture's packed pixels if the output's rows run forwards through them, and NULL otherwise. */
static const uint8_t *packed_forwards(const VtPlan *plan, const VtPicture *picture) {
    int first, direction;
    vt_axis_is_copy(&plan->across, &first, &direction);
    return !plan->transposed && direction > 0 ? vt_packed_pixels(plan, picture) : NULL;
}

bool vt_plan_carries_alpha(const VtPlan *plan, const VtPicture *picture) {
    const uint8_t *packed = plan->sink.colouring == VT_COLOUR_MOVED ? packed_forwards(plan, picture) : NULL;
    return packed && plan->sink.has_alpha && picture->alpha == packed + 3 && picture->alpha_step_bytes == 4;
}

/* Makes one row of a region if its rows follow each other without a gap, and the output's do too. Returns the
 * width of a row. */
static ptrdiff_t join_rows(VtRegion *region, ptrdiff_t out_stride, int out_step) {
    ptrdiff_t width = region->width, height = region->height;
    if (region->stride != width * region->step || out_stride != width * out_step)
        return width;
    region->height = 1;
    return width * height;
}

/* Packed bytes that need no arithmetic go straight to the output, without passing through scratch memory. */
static void move_packed(const VtPlan *plan, const VtPicture *picture, const uint8_t *packed, VtRegion region,
                        const VtTarget *target) {
    const VtSink *sink = &plan->sink;
    VtTarget to = vt_sink_corner(plan, target, 0, 0);
    ptrdiff_t width = join_rows(&region, to.stride_bytes[0], sink->step_bytes), places[3];
    for (int c = 0; c < 3; c++)
        places[c] = picture->data[sink->moved_from[c]] - packed;
    if (!sink->interleaved) {
        VtSplit job = {region.first,
                       region.stride,
                       (int)region.step,
                       .out_stride = to.stride_bytes[0],
                       .width = width,
                       .height = region.height,
                       .streams = target->streams && region.height == 1};
        for (int c = 0; c < 3; c++)
            job.out[places[c]] = to.data[c];
        plan->kernels->split(&job);
        return;
    }
    VtReorder job = {.in_step = (int)region.step,
                     .out_step = sink->step_bytes,
                     .width = width,
                     .from = {(int)places[0], (int)places[1], (int)places[2],
                              vt_plan_carries_alpha(plan, picture) ? 3 : -1}};
    bool is_same = job.in_step == job.out_step && places[0] == 0 && places[1] == 1 &&
                   (job.out_step == 3 || job.from[3] == 3);
    for (ptrdiff_t y = 0; y < region.height; y++) {
        job.in = region.first + y * region.stride;
        job.out = to.data[0] + y * to.stride_bytes[0];
        if (is_same)
            memcpy(job.out, job.in, (size_t)(width * job.out_step));
        else
            plan->kernels->reorder(&job);
    }
}

/* Puts the pixels into the order that the kernel takes, and expands them. */
static void expand_reordered(const VtKernels *kernels, VtExpand job, int in_step, int out_step) {
    _Alignas(VT_CACHE_LINE_BYTES) uint8_t stage[3 * EXPANDED_PIXELS];
    VtExpand part = job;
    part.in = stage;
    for (ptrdiff_t x = 0; x < job.width; x += EXPANDED_PIXELS) {
        part.width = VT_MIN(job.width - x, EXPANDED_PIXELS);
        kernels->reorder(&(VtReorder){job.in + x * in_step,
                                      stage,
                                      in_step,
                                      3,
                                      {job.from[0], job.from[1], job.from[2], -1},
                                      part.width});
        for (int c = 0; c < 3; c++) {
            part.from[c] = c;
            part.out[c] = job.out[c] + x * out_step;
        }
        kernels->expand(&part);
    }
}

/* Packed bytes that need no matrix go to the output in long runs. */
static void expand_packed(const VtPlan *plan, const VtPicture *picture, const uint8_t *packed,
                          VtRegion region, const VtTarget *target) {
    const VtSink *sink = &plan->sink;
    VtTarget to = vt_sink_corner(plan, target, 0, 0);
    VtExpand job = {.width = join_rows(&region, to.stride_bytes[0], sink->step_bytes),
                    .dtype = sink->dtype,
                    .interleaved = sink->interleaved,
                    .terms = sink->expansions};
    for (int c = 0; c < 3; c++)
        job.from[c] = (int)(picture->data[sink->moved_from[c]] - packed);
    bool is_ready = region.step == 3 && (!sink->interleaved || (job.from[0] == 0 && job.from[1] == 1));
    job.streams = target->streams && is_ready && region.height == 1;
    for (ptrdiff_t y = 0; y < region.height; y++) {
        job.in = region.first + y * region.stride;
        for (int c = 0; c < 3; c++)
            job.out[c] = to.data[c] + y * to.stride_bytes[0];
        if (is_ready)
            plan->kernels->expand(&job);
        else
            expand_reordered(plan->kernels, job, (int)region.step, sink->step_bytes);
    }
}

/* Planes that need no arithmetic and no shift also go straight to the output. */
static void move_planes(const VtPlan *plan, const VtPicture *picture, const Walk xs[3], const Walk ys[3],
                        const VtTarget *target) {
    const VtSink *sink = &plan->sink;
    VtTarget to = vt_sink_corner(plan, target, 0, 0);
    int width = plan->view.x.kept_size, height = plan->view.y.kept_size;
    /* Interleaved channels are copied a few rows at a time, while those rows are in the cache. */
    int band = plan->transposed                           ? VT_GATHER_LINES
               : xs->bytes_per_sample == sink->item_bytes ? height
                                                          : INTERLEAVED_ROWS;
    for (int top = 0; top < height; top += band) {
        for (int c = 0; c < sink->channels; c++) {
            int from = sink->moved_from[c];
            VtRegion region = region_of(picture->data[from], &xs[from], &ys[from], width, top,
                                        VT_MIN(top + band, height) - 1);
            uint8_t *out = to.data[c] + top * to.stride_bytes[c];
            if (region.stride == region.step * width &&
                to.stride_bytes[c] == (ptrdiff_t)width * sink->item_bytes &&
                (int64_t)width * band < INT32_MAX) {
                region.width *= region.height;
                region.height = 1;
            }
            if (!vt_region_is_plain(plan, from, region))
                vt_region_gather(plan, from, region, out, to.stride_bytes[c]);
            for (ptrdiff_t y = 0; y < region.height && vt_region_is_plain(plan, from, region); y++)
                memcpy(out + y * to.stride_bytes[c], region.first + y * region.stride,
                       (size_t)region.width * (size_t)sink->item_bytes);
        }
    }
}

/* Splits interleaved chroma into planes, or merges planes into it. Returns false unless the rows on both
 * sides follow each other without a gap. */
static bool move_pairs(const VtPlan *plan, const VtPicture *picture, const Walk xs[3], const Walk ys[3],
                       const VtTarget *target) {
    const VtSink *sink = &plan->sink;
    int width = plan->view.x.kept_size, height = plan->view.y.kept_size;
    if (sink->channels != 2 || plan->source.depth_bits != 8)
        return false;
    VtRegion from[2];
    for (int c = 0; c < 2; c++) {
        int input = sink->moved_from[c];
        from[c] = region_of(picture->data[input], &xs[input], &ys[input], width, 0, height - 1);
        if (from[c].step != 3 - sink->step_bytes || from[c].stride != from[c].step * width ||
            target->stride_bytes[c] != (ptrdiff_t)width * sink->step_bytes)
            return false;
    }
    ptrdiff_t count = (ptrdiff_t)width * height,
              apart = (ptrdiff_t)((uintptr_t)from[1].first - (uintptr_t)from[0].first);
    if (sink->interleaved)
        plan->kernels->merge(&(VtMerge){.in = {from[0].first, from[1].first},
                                        .channels = 2,
                                        .sample_bytes = 1,
                                        .step_bytes = 2,
                                        .out = target->data[0],
                                        .width = count});
    else if (labs(apart) == 1)
        plan->kernels->split(
            &(VtSplit){.in = from[apart < 0].first,
                       .step_bytes = 2,
                       .out = {target->data[apart < 0], target->data[apart > 0], target->data[2]},
                       .width = count,
                       .height = 1});
    return sink->interleaved || labs(apart) == 1;
}

/* Returns how many pixels of the sample that serves this pixel lie behind it. */
static int phase_at(const Walk *walk, int pixel) {
    int last = (1 << walk->log2) - 1, phase = (walk->first_pixel + pixel * walk->direction) & last;
    return walk->direction > 0 ? phase : last - phase;
}

/* Planes that the kernels can read in place make one band. Others are gathered a few rows at a time. */
static int band_height(const VtPlan *plan, const VtPicture *picture, const Walk xs[3], const Walk ys[3]) {
    for (int c = 0; c < plan->inputs; c++)
        if (!vt_region_is_plain(plan, c, region_of(picture->data[c], &xs[c], &ys[c], 1, 0, 0)))
            return plan->transposed ? VT_GATHER_LINES : 2;
    return plan->view.y.kept_size;
}

static void emit_in_bands(const VtPlan *plan, const VtPicture *picture, const uint8_t *packed,
                          const Walk xs[3], const Walk ys[3], const VtTarget *target) {
    int width = plan->view.x.kept_size, height = plan->view.y.kept_size,
        band = band_height(plan, picture, xs, ys);
    VtEmit job = {.sample_type = plan->source.depth_bits > 8 ? VT_SAMPLE_U16 : VT_SAMPLE_U8,
                  .width = width,
                  .chroma_log2 = xs[1].log2,
                  .chroma_phase = phase_at(&xs[1], 0),
                  .chroma_log2_y = ys[1].log2};
    for (int top = 0; top < height; top += band) {
        int bottom = VT_MIN(top + band, height) - 1;
        VtRows rows[3] = {0};
        if (packed)
            vt_split_rows(plan, picture, packed, region_of(picture->data[0], xs, ys, width, top, bottom),
                          rows);
        for (int c = 0; c < plan->inputs; c++) {
            if (!packed)
                rows[c] =
                    vt_plain_rows(plan, c, region_of(picture->data[c], &xs[c], &ys[c], width, top, bottom));
            job.in[c] = rows[c].data;
            job.in_strides[c] = rows[c].stride;
        }
        job.chroma_row_phase = phase_at(&ys[1], top);
        job.more_rows = bottom - top;
        vt_sink_write(plan, target, &job, 0, top);
    }
}

void vt_run_copy(const VtPlan *plan, const VtPicture *picture, const VtTarget *target) {
    Walk xs[3] = {0}, ys[3] = {0};
    for (int c = 0; c < plan->inputs; c++)
        walks_of(plan, picture, c, &xs[c], &ys[c]);
    int width = plan->view.x.kept_size, height = plan->view.y.kept_size;
    const uint8_t *packed = packed_forwards(plan, picture);
    if (packed && plan->sink.colouring == VT_COLOUR_MOVED && plan->sink.channels == 3 &&
        vt_target_has_one_stride(target)) {
        move_packed(plan, picture, packed, region_of(packed, xs, ys, width, 0, height - 1), target);
        return;
    }
    if (packed && plan->sink.expands) {
        expand_packed(plan, picture, packed, region_of(packed, xs, ys, width, 0, height - 1), target);
        return;
    }
    if (plan->sink.colouring == VT_COLOUR_MOVED && move_pairs(plan, picture, xs, ys, target))
        return;
    if (plan->sink.colouring == VT_COLOUR_MOVED && plan->sink.step_bytes == plan->sink.item_bytes &&
        !plan->sink.shift_bits) {
        move_planes(plan, picture, xs, ys, target);
        return;
    }
    emit_in_bands(plan, picture, packed, xs, ys, target);
}
