/* The copy route of the note "Conversion". */
#ifndef VT_CONVERT_COPY_H
#define VT_CONVERT_COPY_H

#include "convert/plan.h"

void vt_run_copy(const VtPlan *plan, const VtPicture *picture, const VtTarget *target);

/* Returns true if running the plan also copies the picture's alpha, which then needs no pass of its own. */
bool vt_plan_carries_alpha(const VtPlan *plan, const VtPicture *picture);

#endif
