/* Splits the requests for one video into groups. See the note "Groups" in groups.c. */
#ifndef VT_ACCESS_SCHEDULE_GROUPS_H
#define VT_ACCESS_SCHEDULE_GROUPS_H

#include "access/index/index.h"

/* Requests that are best read in one pass. The cost is the number of packets to decode, before any are
 * dropped. */
typedef struct VtGroup {
    int64_t first_row, distinct_frames, cost;
} VtGroup;

/* `rows` holds `count` requests of `length` frames each, sorted by their earliest frame. `groups` and
 * `costs_alone` must have room for `count` items. `costs_alone` receives the cost of reading each request by
 * itself. */
VtStatus vt_group_requests(const VtIndex *index, const int32_t *rows, size_t count, size_t length,
                           VtGroup *groups, size_t *group_count, int64_t *costs_alone, VtError *error);

#endif
