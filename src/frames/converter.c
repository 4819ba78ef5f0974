#include "frames/converter.h"

#include <string.h>

#include "base/error.h"
#include "base/util.h"
#include "convert/planner.h"
#include "convert/run.h"
#include "convert/sink.h"

/* A result this large is written with streaming stores, since it would only push everything else out of the
 * cache. Fresh pages are an exception, because the operating system has just cleared each one through the
 * cache. */
enum { MIN_STREAMED_BYTES = 4 << 20 };

static size_t plane_bytes(const VtBatch *batch) {
    return (size_t)batch->views[0].x.output_size * (size_t)batch->views[0].y.output_size *
           vt_dtype_size(batch->format.dtype);
}

static uint8_t *first_byte_of(const VtBatch *batch, size_t slot) {
    size_t plane = plane_bytes(batch), frame = plane * (size_t)vt_color_channels(batch->format.color);
    size_t per_clip = batch->frames_per_clip;
    return batch->data + (batch->format.layout == VT_CNHW
                              ? slot / per_clip * per_clip * frame + slot % per_clip * plane
                              : slot * frame);
}

static ptrdiff_t channel_stride(const VtBatch *batch) {
    return (ptrdiff_t)(plane_bytes(batch) * (batch->format.layout == VT_CNHW ? batch->frames_per_clip : 1));
}

static size_t batch_bytes(const VtBatch *batch) {
    return plane_bytes(batch) * (size_t)vt_color_channels(batch->format.color) * batch->frames_per_clip *
           batch->clip_count;
}

static bool streams(const VtBatch *batch) {
    return !batch->data_is_fresh && batch_bytes(batch) >= MIN_STREAMED_BYTES;
}

static void copy_frame(const VtBatch *batch, uint8_t *to, const uint8_t *from) {
    const VtKernels *kernels = vt_kernels(vt_simd_level());
    int channels = vt_color_channels(batch->format.color);
    for (ptrdiff_t c = 0; c < channels; c++) {
        ptrdiff_t offset = c * channel_stride(batch);
        if (streams(batch))
            kernels->stream_copy(to + offset, from + offset, plane_bytes(batch));
        else
            memcpy(to + offset, from + offset, plane_bytes(batch));
    }
}

static size_t view_of(const VtBatch *batch, size_t slot) {
    return batch->view_count == 1                   ? 0
           : batch->view_count == batch->clip_count ? slot / batch->frames_per_clip
                                                    : slot;
}

static bool same_view(const VtBatch *batch, size_t a, size_t b) {
    return vt_views_match(&batch->views[view_of(batch, a)], &batch->views[view_of(batch, b)]);
}

static VtStatus check_format(const VtBatch *batch, VtError *error) {
    const VtOutputFormat *format = &batch->format;
    size_t views = batch->view_count;
    if ((unsigned)format->dtype >= VT_DTYPE_COUNT || (unsigned)format->layout >= VT_LAYOUT_COUNT ||
        (unsigned)format->color >= VT_COLOR_COUNT)
        return vt_fail(error, VT_ERROR_ARGUMENT, "unknown dtype, layout or colour order");
    if (views == 0 ||
        (views != 1 && views != batch->clip_count && views != batch->clip_count * batch->frames_per_clip))
        return vt_fail(error, VT_ERROR_ARGUMENT, "a batch needs one view, or one for each clip or frame");
    for (size_t i = 1; i < views; i++)
        if (batch->views[i].x.output_size != batch->views[0].x.output_size ||
            batch->views[i].y.output_size != batch->views[0].y.output_size)
            return vt_fail(error, VT_ERROR_ARGUMENT, "the frames of a batch must have one output size");
    return VT_OK;
}

VtStatus vt_batch_check(const VtBatch *batch, int display_width, int display_height, VtError *error) {
    VT_TRY(check_format(batch, error));
    for (size_t i = 0; i < batch->view_count; i++)
        VT_TRY(vt_view_check(&batch->views[i], display_width, display_height, error));
    return VT_OK;
}

static VtTarget target_of(const VtBatch *batch, size_t slot) {
    return vt_target_in_tensor(&batch->format, batch->views[0].x.output_size, first_byte_of(batch, slot),
                               channel_stride(batch));
}

static VtStatus add_jobs(VtLauncher *launcher, const VtPicture *picture, VtResidence residence,
                         const VtBatch *batch, const size_t *slots, size_t slot_count, VtError *error) {
    VtPlacement *placements = vt_array_new(slot_count, sizeof *placements);
    if (!placements)
        return vt_fail_memory(error);
    for (size_t i = 0; i < slot_count; i++)
        placements[i] =
            (VtPlacement){slots[i], &batch->views[view_of(batch, slots[i])], target_of(batch, slots[i])};
    VtStatus status =
        vt_launcher_add(launcher, picture, residence, &batch->format, placements, slot_count, error);
    free(placements);
    return status;
}

VtStatus vt_converter_write_slots(VtConverter *converter, VtLauncher *launcher, const VtImage *image,
                                  const VtBatch *batch, const size_t *slots, size_t slot_count,
                                  const VtInterrupt *interrupt, VtError *error) {
    VtPicture picture;
    VT_TRY(vt_image_to_picture(&picture, image, &converter->unpacker, error));
    if (batch->queue.gpu) {
        converter->frames_converted += (int64_t)slot_count;
        return add_jobs(launcher, &picture, image->residence, batch, slots, slot_count, error);
    }
    const uint8_t *converted = NULL;
    for (size_t i = 0; i < slot_count; i++) {
        uint8_t *data = first_byte_of(batch, slots[i]);
        if (i > 0)
            VT_TRY(vt_poll(interrupt, error));
        if (i > 0 && same_view(batch, slots[i], slots[i - 1])) {
            copy_frame(batch, data, converted);
            continue;
        }
        size_t view = view_of(batch, slots[i]);
        VtPlan **plan = &converter->plans[view % VT_CONVERTER_PLANS];
        VT_TRY(vt_plan_update(plan, &picture.format, &batch->views[view], &batch->format, vt_simd_level(),
                              error));
        VtTarget target = target_of(batch, slots[i]);
        target.streams = streams(batch);
        vt_plan_run(*plan, &picture, &target);
        converter->frames_converted++;
        converted = data;
    }
    return VT_OK;
}

VtStatus vt_converter_write_to_clips(VtConverter *converter, const VtImage *image, const VtBatch *batch,
                                     size_t place, const VtInterrupt *interrupt, VtError *error) {
    size_t slots[VT_CONVERTER_PLANS];
    for (size_t first = 0; first < batch->clip_count; first += VT_COUNT_OF(slots)) {
        size_t count = VT_MIN(batch->clip_count - first, VT_COUNT_OF(slots));
        for (size_t i = 0; i < count; i++)
            slots[i] = (first + i) * batch->frames_per_clip + place;
        VT_TRY(vt_poll(interrupt, error));
        VT_TRY(vt_converter_write_slots(converter, converter->launcher, image, batch, slots, count, interrupt,
                                        error));
    }
    return VT_OK;
}

static VtStatus write_each(VtConverter *converter, const VtImage *images, const VtBatch *batch,
                           const VtInterrupt *interrupt, VtError *error) {
    for (size_t place = 0; place < batch->frames_per_clip; place++)
        VT_TRY(vt_converter_write_to_clips(converter, &images[place], batch, place, interrupt, error));
    return VT_OK;
}

VtStatus vt_converter_write(VtConverter *converter, const VtImage *images, const VtBatch *batch,
                            const VtInterrupt *interrupt, VtError *error) {
    VT_TRY(check_format(batch, error));
    size_t count = batch->clip_count * batch->frames_per_clip;
    for (size_t slot = 0; slot < count; slot++) {
        const VtImage *image = &images[slot % batch->frames_per_clip];
        VT_TRY(vt_view_check(&batch->views[view_of(batch, slot)], image->display_width, image->display_height,
                             error));
        if (vt_image_overlaps(image, batch->data, batch_bytes(batch)))
            return vt_fail(error, VT_ERROR_ARGUMENT, "out shares its memory with frame %zu", slot);
    }
    if (!batch->queue.gpu)
        return write_each(converter, images, batch, interrupt, error);
    VT_TRY(vt_launcher_begin(&converter->launcher, batch->queue, count, error));
    return vt_launcher_end(converter->launcher, write_each(converter, images, batch, interrupt, error),
                           error);
}

/* ---- From image to image ---- */

static VtStatus check_destination(const VtImage *from, const VtImage *to, VtError *error) {
    VtPlaneShape shapes[4];
    if (!vt_format_is_writable(av_pix_fmt_desc_get(to->description.pixel_format)))
        return vt_fail(error, VT_ERROR_ARGUMENT, "%s can be read but not written",
                       vt_pixel_format_name(to->description.pixel_format));
    for (int plane = vt_plane_shapes(&to->description, shapes); plane-- > 0;) {
        const VtPlaneShape *shape = &shapes[plane];
        ptrdiff_t row = (ptrdiff_t)shape->dims[1] * shape->dims[2] * shape->item_bytes,
                  stride = to->strides[plane][0];
        if (!to->planes[plane] || to->is_strided || (shape->dims[0] > 1 && labs(stride) < row))
            return vt_fail(error, VT_ERROR_ARGUMENT, "each row of out's planes must be contiguous");
        ptrdiff_t reach = stride * (shape->dims[0] - 1);
        if (vt_image_overlaps(from, to->planes[plane] + VT_MIN(reach, 0), (size_t)(labs(reach) + row)))
            return vt_fail(error, VT_ERROR_ARGUMENT, "out shares its memory with the frame");
    }
    return VT_OK;
}

VtStatus vt_converter_convert(VtConverter *converter, const VtImage *from, const VtImage *to, VtQueue queue,
                              VtInterpolation interpolation, int rotate_degrees, VtError *error) {
    static const VtOrientation rotations[4] = {{0},
                                               {.transposed = true, .mirror_y = true},
                                               {.mirror_x = true, .mirror_y = true},
                                               {.transposed = true, .mirror_x = true}};
    if ((unsigned)interpolation >= VT_INTERPOLATION_COUNT)
        return vt_fail(error, VT_ERROR_ARGUMENT, "unknown interpolation");
    VT_TRY(check_destination(from, to, error));
    VtImage rotated = *from;
    vt_image_orient(&rotated, rotations[(rotate_degrees / 90 % 4 + 4) % 4]);
    VtPicture source, destination;
    VT_TRY(vt_image_to_picture(&destination, to, &converter->unpacker, error));
    VT_TRY(vt_image_to_picture(&source, &rotated, &converter->unpacker, error));
    if (destination.format.model == VT_MODEL_GRAY)
        destination.format.model = (int32_t)vt_model_of_space(to->description.space);
    if (!queue.gpu)
        return vt_recode(converter->plans, &source, &destination, interpolation, vt_simd_level(), error);
    VT_TRY(vt_launcher_begin(&converter->launcher, queue, VT_MAX_PASSES, error));
    VtStatus status = vt_launcher_add_recoding(converter->launcher, &source, from->residence, &destination,
                                               interpolation, error);
    return vt_launcher_end(converter->launcher, status, error);
}

/* ---- Creating and freeing ---- */

VtConverter *vt_converter_new(void) { return calloc(1, sizeof(VtConverter)); }

void vt_converter_free(VtConverter *converter) {
    if (converter)
        vt_converter_clear(converter);
    free(converter);
}

void vt_converter_clear(VtConverter *converter) {
    for (int i = 0; i < VT_CONVERTER_PLANS; i++) {
        vt_plan_free(converter->plans[i]);
        converter->plans[i] = NULL;
    }
    vt_unpacker_clear(&converter->unpacker);
    vt_launcher_free(converter->launcher);
    converter->launcher = NULL;
}
