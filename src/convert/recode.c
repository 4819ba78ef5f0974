#include "convert/recode.h"

#include "base/error.h"
#include "base/util.h"
#include "convert/copy.h"
#include "convert/planner.h"
#include "convert/run.h"

/* Returns the pass that fills `count` components of `to`, beginning with `first`. */
static VtRecodePass pass_for(const VtPicture *from, const VtPicture *to, VtInterpolation interpolation,
                             int first, int count) {
    const VtPictureFormat *format = &to->format;
    const VtComponentFormat *component = &format->components[first];
    VtRecodePass pass = {*from,
                         vt_view_whole(from->format.display_width, from->format.display_height, format->width,
                                       format->height, interpolation),
                         {format->model, format->full_range, format->depth_bits, component->shift_bits, count,
                          .step_bytes = component->step_bytes, .has_alpha = to->alpha != NULL,
                          .log2_x = component->log2_x, .log2_y = component->log2_y}};
    int last = first + count - 1;
    bool is_backwards = component->step_bytes > vt_sample_size(format) && to->data[last] < to->data[first];
    for (int c = 0; c < 3; c++) {
        int signal = is_backwards ? VT_MAX(last - c, first) : VT_MIN(first + c, last);
        pass.coding.signals[c] = signal;
        pass.target.data[c] = (uint8_t *)to->data[signal];
        pass.target.stride_bytes[c] = to->stride_bytes[signal];
    }
    return pass;
}

/* Returns true if an axis has the same chroma samples before and after. Mirroring an odd size changes which
 * pixels share a sample. */
static bool keeps_samples(int size, int new_size, int log2, int new_log2, bool mirrored) {
    return size == new_size && log2 == new_log2 && !(mirrored && size % (1 << log2));
}

static void read_only_chroma(VtRecodePass *pass) {
    VtPictureFormat *format = &pass->source.format;
    VtCoding *coding = &pass->coding;
    coding->from_chroma = true;
    coding->source_log2_x = format->components[1].log2_x;
    coding->source_log2_y = format->components[1].log2_y;
    for (int c = 0; c < 3; c++) {
        int from = VT_MIN(c + 1, 2);
        format->components[c] =
            (VtComponentFormat){format->components[from].step_bytes, format->components[from].shift_bits};
        pass->source.data[c] = pass->source.data[from];
        pass->source.stride_bytes[c] = pass->source.stride_bytes[from];
    }
    bool transposed = format->orientation.transposed;
    int log2_x = transposed ? coding->source_log2_y : coding->source_log2_x,
        log2_y = transposed ? coding->source_log2_x : coding->source_log2_y;
    if (!keeps_samples(transposed ? format->height : format->width, pass->view.x.output_size, log2_x,
                       coding->log2_x, format->orientation.mirror_x) ||
        !keeps_samples(transposed ? format->width : format->height, pass->view.y.output_size, log2_y,
                       coding->log2_y, format->orientation.mirror_y))
        return;
    /* The samples are unchanged, so the chroma planes can be copied as a picture of their own. */
    format->width = vt_subsampled(format->width, coding->source_log2_x);
    format->height = vt_subsampled(format->height, coding->source_log2_y);
    format->display_width = transposed ? format->height : format->width;
    format->display_height = transposed ? format->width : format->height;
    pass->view = vt_view_whole(format->display_width, format->display_height, format->display_width,
                               format->display_height, VT_NEAREST);
    coding->log2_x = coding->log2_y = coding->source_log2_x = coding->source_log2_y = 0;
}

/* Grey has neutral chroma whatever it shows, so one pixel of it is repeated. */
static void read_one_pixel(VtRecodePass *pass) {
    VtPictureFormat *format = &pass->source.format;
    format->width = format->display_width = vt_subsampled(pass->view.x.output_size, pass->coding.log2_x);
    format->height = format->display_height = vt_subsampled(pass->view.y.output_size, pass->coding.log2_y);
    format->orientation = (VtOrientation){0};
    format->components[0].step_bytes = 0;
    pass->source.stride_bytes[0] = 0;
    pass->view = vt_view_whole(format->width, format->height, format->width, format->height, VT_NEAREST);
    pass->coding.log2_x = pass->coding.log2_y = 0;
}

static VtRecodePass alpha_pass(const VtPicture *from, const VtPicture *to, VtInterpolation interpolation) {
    VtPicture planes[2] = {*from, *to};
    for (int i = 0; i < 2; i++) {
        planes[i].format.model = i == 0 ? VT_MODEL_GRAY : VT_MODEL_RGB;
        planes[i].format.full_range = true;
        planes[i].data[0] = planes[i].alpha;
        planes[i].stride_bytes[0] = planes[i].alpha_stride_bytes;
        planes[i].format.components[0].step_bytes = planes[i].alpha_step_bytes;
        planes[i].alpha = NULL;
    }
    VtRecodePass pass = pass_for(&planes[0], &planes[1], interpolation, 0, 1);
    pass.is_alpha = true;
    return pass;
}

int vt_recoding_passes(VtRecodePass passes[VT_MAX_PASSES], const VtPicture *from, const VtPicture *to,
                       VtInterpolation interpolation) {
    const VtComponentFormat *components = to->format.components;
    bool is_alike = to->data[1] && memcmp(&components[0], &components[1], sizeof *components) == 0;
    passes[0] = pass_for(from, to, interpolation, 0, is_alike ? 3 : 1);
    if (from->alpha && to->alpha) {
        passes[1] = alpha_pass(from, to, interpolation);
        return 2;
    }
    if (is_alike || !to->data[1])
        return 1;
    passes[1] = pass_for(from, to, interpolation, 1, 2);
    if (from->format.model == VT_MODEL_GRAY)
        read_one_pixel(&passes[1]);
    else if (from->format.model != VT_MODEL_RGB)
        read_only_chroma(&passes[1]);
    return 2;
}

VtStatus vt_recode(VtPlan *plans[VT_MAX_PASSES], const VtPicture *from, const VtPicture *to,
                   VtInterpolation interpolation, VtSimd level, VtError *error) {
    VtRecodePass passes[VT_MAX_PASSES];
    int count = vt_recoding_passes(passes, from, to, interpolation);
    for (int i = 0; i < count; i++) {
        const VtRecodePass *pass = &passes[i];
        if (pass->is_alpha && vt_plan_carries_alpha(plans[0], from))
            continue;
        VT_TRY(
            vt_plan_update_coding(&plans[i], &pass->source.format, &pass->view, &pass->coding, level, error));
        vt_plan_run(plans[i], &pass->source, &pass->target);
    }
    return VT_OK;
}
