/* The end of every route: mapping colours, and storing them the way the output has them. */
#ifndef VT_CONVERT_SINK_H
#define VT_CONVERT_SINK_H

#include "convert/plan.h"

/* How many of the source's components the plan's output depends on. */
int vt_sink_inputs(const VtPlan *plan);
/* For a plan whose route is chosen. `unit` is what one code measures in that route's rows. */
VtSink vt_sink_for(const VtPlan *plan, double unit);

/* The target, moved to (x, y) of the part of the output that shows the picture. */
VtTarget vt_sink_corner(const VtPlan *plan, const VtTarget *target, ptrdiff_t x, ptrdiff_t y);
/* Writes there. Only the inputs of `rows` need be set. */
void vt_sink_write(const VtPlan *plan, const VtTarget *target, const VtEmit *rows, int x, int y);
void vt_sink_fill_border(const VtPlan *plan, const VtTarget *target);

static inline bool vt_target_has_one_stride(const VtTarget *target) {
    return target->stride_bytes[1] == target->stride_bytes[0] &&
           target->stride_bytes[2] == target->stride_bytes[0];
}

/* A frame of a tensor. `channel_stride_bytes` is unused for VT_NHWC. */
VtTarget vt_target_in_tensor(const VtOutputFormat *output, int width, uint8_t *data,
                             ptrdiff_t channel_stride_bytes);

#endif
