/* Making a plan: choosing its route, and sizing its taps and its scratch memory. */
#ifndef VT_CONVERT_PLANNER_H
#define VT_CONVERT_PLANNER_H

#include "convert/plan.h"

/* Makes `*plan` fit these arguments, and keeps it if it does already. `*plan` must be NULL at first, and the
 * view must be valid. */
VtStatus vt_plan_update(VtPlan **plan, const VtPictureFormat *source, const VtView *view,
                        const VtOutputFormat *output, VtSimd level, VtError *error);
/* Does the same for a coding. The view must not pad. */
VtStatus vt_plan_update_coding(VtPlan **plan, const VtPictureFormat *source, const VtView *view,
                               const VtCoding *coding, VtSimd level, VtError *error);
void vt_plan_free(VtPlan *plan);

/* A GPU's plan shares the following steps. An outline is a plan that has only its inputs and axes, and it
 * owns nothing until its taps are built. Building them returns false when out of memory, and they must be
 * freed either way. */
VtPlan vt_plan_outline(const VtPictureFormat *source, const VtView *view, const VtOutputFormat *output,
                       const VtCoding *coding);
bool vt_plan_fits(const VtPlan *plan, const VtPictureFormat *source, const VtView *view,
                  const VtOutputFormat *output, const VtCoding *coding);
bool vt_plan_build_taps(VtPlan *plan, VtTapAlignment alignment);
void vt_plan_free_taps(VtPlan *plan);

#endif
