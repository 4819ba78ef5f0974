/* The schedule: which packets a set of frames needs. A pure function of the index and a decoder's position.
 */
#ifndef VT_ACCESS_SCHEDULE_SCHEDULE_H
#define VT_ACCESS_SCHEDULE_SCHEDULE_H

#include "access/index/index.h"

/* Where a decoder stands: the packet that it takes next, and the first frame that it can still give. */
typedef struct VtPosition {
    bool valid;
    int32_t next_packet, next_frame;
} VtPosition;

/* Packets to decode in one go, and the wanted frames that they yield. Runs share no packet. Which packets can
 * be dropped shows only as they are read. */
typedef struct VtRun {
    bool resumes; /* from the position, rather than from a keyframe */
    int32_t first_packet, last_packet;
    size_t first_wanted, wanted_count;
} VtRun;

/* `wanted` is sorted and distinct; `runs` has room for as many. Returns the number of runs, which are in
 * order. */
size_t vt_schedule(const VtIndex *index, VtPosition position, const int32_t *wanted, size_t count,
                   VtRun *runs);

/* The price of a run, in packets. */
static inline int32_t vt_run_cost(const VtRun *run) {
    return run->last_packet >= run->first_packet ? run->last_packet - run->first_packet + 1 : 0;
}

/* Compares two int32_t frame numbers, for qsort and bsearch. */
static inline int vt_compare_frames(const void *a, const void *b) {
    return *(const int32_t *)a - *(const int32_t *)b;
}

/* The frames of a request, sorted, each with the output slots that it fills. */
typedef struct VtWanted {
    size_t count;
    int32_t *frames;
    size_t *first_slot; /* frame i fills slots[first_slot[i]] up to slots[first_slot[i + 1]] */
    size_t *slots;
} VtWanted;

/* Slots whose frame is negative are left out. Clear the result after a failure too. */
VtStatus vt_wanted_build(VtWanted *wanted, const int64_t *frames, size_t count, VtError *error);
void vt_wanted_clear(VtWanted *wanted);

#endif
