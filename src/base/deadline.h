/* The time at which a call must end, which is how Limits.max_seconds is kept. */
#ifndef VT_BASE_DEADLINE_H
#define VT_BASE_DEADLINE_H

#include <stdbool.h>
#include <time.h>

/* A zeroed deadline never passes. */
typedef struct VtDeadline {
    double max_seconds; /* This is the limit that the user set, or 0 for none. */
    double end_seconds; /* It is on the clock of vt_now_seconds. */
} VtDeadline;

static inline double vt_now_seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* Returns the deadline of a call that begins now. */
static inline VtDeadline vt_deadline_after(double max_seconds) {
    return max_seconds > 0 ? (VtDeadline){max_seconds, vt_now_seconds() + max_seconds} : (VtDeadline){0};
}

static inline bool vt_deadline_is_set(VtDeadline deadline) { return deadline.max_seconds > 0; }

static inline bool vt_deadline_has_passed(VtDeadline deadline) {
    return vt_deadline_is_set(deadline) && vt_now_seconds() >= deadline.end_seconds;
}

#endif
