#include "decode/writer.h"

#include <string.h>

#include "base/error.h"

/* Copies within a warm result larger than this would only push the decoder's frames out of the cache. A fresh
 * one is different: the kernel has just cleared each page through the cache. */
enum { SMALLEST_STREAMED = 8 << 20 };

static size_t plane_bytes(const VtRequest *request) {
    return (size_t)request->views[0].x.output_size * (size_t)request->views[0].y.output_size *
           vt_dtype_size(request->format.dtype);
}

static VtTarget target_of(const VtRequest *request, size_t slot) {
    size_t plane = plane_bytes(request), frame = plane * (size_t)vt_color_channels(request->format.color);
    size_t per_clip = request->frames_per_clip;

    if (request->format.layout != VT_CNHW)
        return (VtTarget){request->data + slot * frame, (ptrdiff_t)plane};
    return (VtTarget){request->data + slot / per_clip * per_clip * frame + slot % per_clip * plane,
                      (ptrdiff_t)(per_clip * plane)};
}

static void copy_frame(const VtRequest *request, const VtTarget *to, const VtTarget *from) {
    const VtKernels *kernels = vt_kernels(vt_simd_level());
    int channels = vt_color_channels(request->format.color);
    size_t whole = plane_bytes(request) * (size_t)channels * request->frames_per_clip * request->clip_count;
    for (ptrdiff_t c = 0; c < channels; c++) {
        ptrdiff_t offset = c * to->channel_stride_bytes;
        if (!request->data_is_fresh && whole >= SMALLEST_STREAMED)
            kernels->stream_copy(to->data + offset, from->data + offset, plane_bytes(request));
        else
            memcpy(to->data + offset, from->data + offset, plane_bytes(request));
    }
}

static size_t view_of(const VtRequest *request, size_t slot) {
    return request->view_count == 1 ? 0 : slot / request->frames_per_clip;
}

static bool same_view(const VtRequest *request, size_t a, size_t b) {
    return memcmp(&request->views[view_of(request, a)], &request->views[view_of(request, b)],
                  sizeof(VtView)) == 0;
}

VtStatus vt_writer_write(VtWriter *writer, VtStream *stream, const VtRequest *request, const AVFrame *frame,
                         const size_t *slots, size_t slot_count, const VtInterrupt *interrupt,
                         VtError *error) {
    VtPicture picture;
    VT_TRY(vt_frame_to_picture(&picture, frame, stream, &writer->unpacker, error));
    VtTarget converted = {0};
    for (size_t i = 0; i < slot_count; i++) {
        VtTarget target = target_of(request, slots[i]);
        if (i > 0)
            VT_TRY(vt_poll(interrupt, error));
        if (i > 0 && same_view(request, slots[i], slots[i - 1])) {
            copy_frame(request, &target, &converted);
            continue;
        }
        size_t view = view_of(request, slots[i]);
        VtPlan **plan = &writer->plans[view % VT_WRITER_PLANS];
        VT_TRY(vt_plan_update(plan, &picture.format, &request->views[view], &request->format, vt_simd_level(),
                              error));

        vt_plan_run(*plan, &picture, &target);
        stream->frames_converted++;
        converted = target;
    }
    return VT_OK;
}

void vt_writer_clear(VtWriter *writer) {
    for (int i = 0; i < VT_WRITER_PLANS; i++) {
        vt_plan_free(writer->plans[i]);
        writer->plans[i] = NULL;
    }
    vt_unpacker_clear(&writer->unpacker);
}
