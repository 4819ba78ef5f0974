#include "decode/writer.h"

#include <string.h>

#include "base/error.h"

/* Copies within a warm result larger than this would only push the decoder's frames out of the cache. A fresh
 * one is different: the kernel has just cleared each page through the cache. */
enum { SMALLEST_STREAMED = 8 << 20 };

static size_t plane_bytes(const VtBatch *batch) {
    return (size_t)batch->views[0].x.output_size * (size_t)batch->views[0].y.output_size *
           vt_dtype_size(batch->format.dtype);
}

static VtTarget target_of(const VtBatch *batch, size_t slot) {
    size_t plane = plane_bytes(batch), frame = plane * (size_t)vt_color_channels(batch->format.color);
    size_t per_clip = batch->frames_per_clip;

    if (batch->format.layout != VT_CNHW)
        return (VtTarget){batch->data + slot * frame, (ptrdiff_t)plane};
    return (VtTarget){batch->data + slot / per_clip * per_clip * frame + slot % per_clip * plane,
                      (ptrdiff_t)(per_clip * plane)};
}

static void copy_frame(const VtBatch *batch, const VtTarget *to, const VtTarget *from) {
    const VtKernels *kernels = vt_kernels(vt_simd_level());
    int channels = vt_color_channels(batch->format.color);
    size_t whole = plane_bytes(batch) * (size_t)channels * batch->frames_per_clip * batch->clip_count;
    for (ptrdiff_t c = 0; c < channels; c++) {
        ptrdiff_t offset = c * to->channel_stride_bytes;
        if (!batch->data_is_fresh && whole >= SMALLEST_STREAMED)
            kernels->stream_copy(to->data + offset, from->data + offset, plane_bytes(batch));
        else
            memcpy(to->data + offset, from->data + offset, plane_bytes(batch));
    }
}

static size_t view_of(const VtBatch *batch, size_t slot) {
    return batch->view_count == 1 ? 0 : slot / batch->frames_per_clip;
}

static bool same_view(const VtBatch *batch, size_t a, size_t b) {
    return memcmp(&batch->views[view_of(batch, a)], &batch->views[view_of(batch, b)], sizeof(VtView)) == 0;
}

VtStatus vt_batch_check(const VtBatch *batch, int shown_width, int shown_height, VtError *error) {
    const VtOutputFormat *format = &batch->format;
    if ((unsigned)format->dtype >= VT_DTYPE_COUNT || (unsigned)format->layout >= VT_LAYOUT_COUNT ||
        (unsigned)format->color >= VT_COLOR_COUNT)
        return vt_fail(error, VT_ERROR_ARGUMENT, "unknown dtype, layout or colour order");
    if (batch->view_count == 0 || (batch->view_count != 1 && batch->view_count != batch->clip_count))
        return vt_fail(error, VT_ERROR_ARGUMENT, "a batch needs one view, or one for each clip");
    for (size_t i = 0; i < batch->view_count; i++) {
        const VtView *view = &batch->views[i];
        VT_TRY(vt_view_check(view, shown_width, shown_height, error));
        if (view->x.output_size != batch->views[0].x.output_size ||
            view->y.output_size != batch->views[0].y.output_size)
            return vt_fail(error, VT_ERROR_ARGUMENT, "the clips of a batch must have one output size");
    }
    return VT_OK;
}

VtStatus vt_writer_write(VtWriter *writer, const VtRawFrame *frame, const VtBatch *batch, const size_t *slots,
                         size_t slot_count, const VtInterrupt *interrupt, VtError *error) {
    VtPicture picture;
    VT_TRY(vt_frame_to_picture(&picture, frame, &writer->unpacker, error));
    VtTarget converted = {0};
    for (size_t i = 0; i < slot_count; i++) {
        VtTarget target = target_of(batch, slots[i]);
        if (i > 0)
            VT_TRY(vt_poll(interrupt, error));
        if (i > 0 && same_view(batch, slots[i], slots[i - 1])) {
            copy_frame(batch, &target, &converted);
            continue;
        }
        size_t view = view_of(batch, slots[i]);
        VtPlan **plan = &writer->plans[view % VT_WRITER_PLANS];
        VT_TRY(vt_plan_update(plan, &picture.format, &batch->views[view], &batch->format, vt_simd_level(),
                              error));

        vt_plan_run(*plan, &picture, &target);
        writer->frames_converted++;
        converted = target;
    }
    return VT_OK;
}

VtStatus vt_writer_write_raw(VtWriter *writer, const VtRawFrame *const *frames, const VtBatch *batch,
                             const VtInterrupt *interrupt, VtError *error) {
    for (size_t slot = 0; slot < batch->clip_count * batch->frames_per_clip; slot++) {
        VT_TRY(vt_poll(interrupt, error));
        VT_TRY(vt_batch_check(batch, frames[slot]->shown_width, frames[slot]->shown_height, error));
        VT_TRY(vt_writer_write(writer, frames[slot], batch, &slot, 1, interrupt, error));
    }
    return VT_OK;
}

VtWriter *vt_writer_new(void) { return calloc(1, sizeof(VtWriter)); }

void vt_writer_free(VtWriter *writer) {
    if (writer)
        vt_writer_clear(writer);
    free(writer);
}

void vt_writer_clear(VtWriter *writer) {
    for (int i = 0; i < VT_WRITER_PLANS; i++) {
        vt_plan_free(writer->plans[i]);
        writer->plans[i] = NULL;
    }
    vt_unpacker_clear(&writer->unpacker);
}
