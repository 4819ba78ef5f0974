/* The schedule says which packets a set of frames needs. It is a pure function of the index and a decoder's
 * position. */
#ifndef VT_ACCESS_SCHEDULE_SCHEDULE_H
#define VT_ACCESS_SCHEDULE_SCHEDULE_H

#include "access/index/index.h"

/* A decoder's position is the packet that it takes next, and the first frame that it can still give. */
typedef struct VtPosition {
    bool valid;
    int32_t next_packet, next_frame;
} VtPosition;

/* A run is a span of packets to decode without seeking, and the wanted frames that they yield. No two runs
 * share a packet. Which packets can be dropped is known only once they are read. */
typedef struct VtRun {
    bool resumes; /* It continues from the decoder's position, and not from a keyframe. */
    int32_t first_packet, last_packet;
    size_t first_wanted, wanted_count;
} VtRun;

/* `wanted` must be sorted and distinct, and `runs` must have room for `count` runs. Returns the number of
 * runs, which are in order. */
size_t vt_schedule(const VtIndex *index, VtPosition position, const int32_t *wanted, size_t count,
                   VtRun *runs);

/* Returns the cost of a run, in packets. Saved loader states depend on these costs. */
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
    /* Frame i fills the slots from slots[first_slot[i]] up to slots[first_slot[i + 1]]. */
    size_t *first_slot;
    size_t *slots;
} VtWanted;

/* Slots whose frame is negative are left out. Clear the result even if this fails. */
VtStatus vt_wanted_build(VtWanted *wanted, const int64_t *frames, size_t count, VtError *error);
void vt_wanted_clear(VtWanted *wanted);

#endif
