#include "convert/rows.h"

#include "base/util.h"

const uint8_t *vt_packed_pixels(const VtPlan *plan, const VtPicture *picture) {
    const VtComponentFormat *components = plan->source.components;
    if (plan->inputs != 3 || plan->source.depth_bits != 8 ||
        (components->step_bytes != 3 && components->step_bytes != 4))
        return NULL;
    uintptr_t lowest =
        VT_MIN(VT_MIN((uintptr_t)picture->data[0], (uintptr_t)picture->data[1]), (uintptr_t)picture->data[2]);
    const uint8_t *first = NULL;
    unsigned places = 0;
    for (int c = 0; c < 3; c++) {
        uintptr_t place = (uintptr_t)picture->data[c] - lowest;
        if (place > 2 || components[c].step_bytes != components->step_bytes || vt_plan_taps_of(plan, c) ||
            picture->stride_bytes[c] != picture->stride_bytes[0])
            return NULL;
        places |= 1U << place;
        first = place == 0 ? picture->data[c] : first;
    }
    return places == 7 ? first : NULL;
}

bool vt_region_is_plain(const VtPlan *plan, int component, VtRegion region) {
    const VtPictureFormat *source = &plan->source;
    return region.step == vt_sample_size(source) && !source->components[component].shift_bits &&
           !source->big_endian;
}

void vt_region_gather(const VtPlan *plan, int component, VtRegion region, uint8_t *out,
                      ptrdiff_t out_stride) {
    const VtPictureFormat *source = &plan->source;
    plan->kernels->gather(&(VtGather){region.first, region.step, region.stride, out, out_stride, region.width,
                                      region.height, source->depth_bits,
                                      source->components[component].shift_bits, source->big_endian});
}

VtRows vt_plain_rows(const VtPlan *plan, int component, VtRegion region) {
    if (vt_region_is_plain(plan, component, region))
        return (VtRows){region.first, region.stride};
    vt_region_gather(plan, component, region, plan->gathered[component], plan->gathered_stride);
    return (VtRows){plan->gathered[component], plan->gathered_stride};
}

void vt_split_rows(const VtPlan *plan, const VtPicture *picture, const uint8_t *packed, VtRegion region,
                   VtRows rows[3]) {
    VtSplit job = {
        region.first - (picture->data[0] - packed), region.stride,         (int)region.step,
        .out_stride = plan->gathered_stride,        .width = region.width, .height = region.height};
    for (int c = 0; c < 3; c++) {
        job.out[picture->data[c] - packed] = plan->gathered[c];
        rows[c] = (VtRows){plan->gathered[c], plan->gathered_stride};
    }
    plan->kernels->split(&job);
}
