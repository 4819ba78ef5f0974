/* Making a plan: choosing its route, and sizing its taps and its scratch memory. */
#ifndef VT_CONVERT_PLANNER_H
#define VT_CONVERT_PLANNER_H

#include "convert/plan.h"

/* Makes `*plan` fit these arguments, keeping it if it does already. It starts out NULL. The view must be
 * valid. */
VtStatus vt_plan_update(VtPlan **plan, const VtPictureFormat *source, const VtView *view,
                        const VtOutputFormat *output, VtSimd level, VtError *error);
/* The same for a coding, whose view must not pad. */
VtStatus vt_plan_update_coding(VtPlan **plan, const VtPictureFormat *source, const VtView *view,
                               const VtCoding *coding, VtSimd level, VtError *error);
void vt_plan_free(VtPlan *plan);

/* The steps that a GPU's plan shares. An outline has its inputs and axes, and owns nothing until its taps are
 * built. That fails when out of memory; free them either way. */
VtPlan vt_plan_outline(const VtPictureFormat *source, const VtView *view, const VtOutputFormat *output,
                       const VtCoding *coding);
bool vt_plan_fits(const VtPlan *plan, const VtPictureFormat *source, const VtView *view,
                  const VtOutputFormat *output, const VtCoding *coding);
bool vt_plan_build_taps(VtPlan *plan, bool paired);
void vt_plan_free_taps(VtPlan *plan);

#endif
