/* Running a plan on a picture. */
#ifndef VT_CONVERT_RUN_H
#define VT_CONVERT_RUN_H

#include "convert/plan.h"

/* The picture must have the format that the plan was made for. This does not allocate, and cannot fail. */
void vt_plan_run(VtPlan *plan, const VtPicture *picture, const VtTarget *target);

#endif
