/* The kernel's plans, made from the CPU's taps and colour maps. */
#ifndef VT_GPU_KERNEL_PLAN_H
#define VT_GPU_KERNEL_PLAN_H

#include "convert/plan.h"
#include "gpu/job.h"
#include "gpu/planes.h"

/* Everything that a GPU's plan depends on besides a VtPlan's arguments. It has no padding. */
typedef struct VtGpuArrangement {
    int32_t plane_of[3], offset_bytes[3];
    int32_t reads_words; /* The planes are dense, and their samples are aligned. */
    int32_t has_padding; /* Each row may be read up to a whole word. */
    int32_t writes_opaque;
} VtGpuArrangement;

/* `outline` comes from vt_plan_outline. The plan is followed by its tables, and the whole takes `*size`
 * bytes, a multiple of 16. Free it with free(). Returns NULL when out of memory. */
VtGpuPlan *vt_gpu_plan_new(const VtPlan *outline, const VtPlanes *planes, const VtGpuArrangement *arrangement,
                           size_t *size);

#endif
