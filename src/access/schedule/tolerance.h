/* Moves a request's frames within a tolerance in time, to where they are cheaper to decode. */
#ifndef VT_ACCESS_SCHEDULE_TOLERANCE_H
#define VT_ACCESS_SCHEDULE_TOLERANCE_H

#include "access/index/index.h"

/* Moves each of the sorted `frames` by at most `tolerance_seconds`, and keeps it within [first, last]. Equal
 * frames stay equal. Distinct frames stay distinct and in order. */
VtStatus vt_snap_to_cheaper(const VtIndex *index, int64_t *frames, size_t count, int32_t first, int32_t last,
                            double tolerance_seconds, VtError *error);

#endif
