/* The last step of every route, which maps colours and stores them in the output's format. */
#ifndef VT_CONVERT_SINK_H
#define VT_CONVERT_SINK_H

#include "convert/plan.h"

/* Returns how many of the source's components the plan's output depends on. */
int vt_sink_inputs(const VtPlan *plan);
/* The plan's route must have been chosen. `unit` is the value that one step of a code has in that route's
 * rows. */
VtSink vt_sink_for(const VtPlan *plan, double unit);

/* Returns the target, moved to (x, y) within the part of the output that shows the picture. */
VtTarget vt_sink_corner(const VtPlan *plan, const VtTarget *target, ptrdiff_t x, ptrdiff_t y);
/* Writes rows at that position. Only the input fields of `rows` need to be set. */
void vt_sink_write(const VtPlan *plan, const VtTarget *target, const VtEmit *rows, int x, int y);
void vt_sink_fill_border(const VtPlan *plan, const VtTarget *target);

static inline bool vt_target_has_one_stride(const VtTarget *target) {
    return target->stride_bytes[1] == target->stride_bytes[0] &&
           target->stride_bytes[2] == target->stride_bytes[0];
}

/* Returns the target for one frame of a tensor. `channel_stride_bytes` is ignored for VT_NHWC. */
VtTarget vt_target_in_tensor(const VtOutputFormat *output, int width, uint8_t *data,
                             ptrdiff_t channel_stride_bytes);

#endif
