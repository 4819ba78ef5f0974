/* Helpers that fill in a VtError. Each one evaluates to the status, so that a failure takes a single
 * `return`. */
#ifndef VT_BASE_ERROR_H
#define VT_BASE_ERROR_H

#include <string.h>

#include "base/deadline.h"
#include "vidtensor.h"

/* Long work polls this often, on the calling thread only. If `requested` returns true, the call ends with
 * VT_ERROR_CALLBACK. If the deadline has passed, it ends with VT_ERROR_LIMIT. */
typedef struct VtInterrupt {
    bool (*requested)(void *opaque); /* It may be NULL. */
    void *opaque;
    VtDeadline deadline;
} VtInterrupt;

static inline bool vt_is_requested(const VtInterrupt *interrupt) {
    return interrupt && interrupt->requested && interrupt->requested(interrupt->opaque);
}

static inline VtDeadline vt_deadline_of(const VtInterrupt *interrupt) {
    return interrupt ? interrupt->deadline : (VtDeadline){0};
}

void vt_error_set(VtError *error, VtStatus status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* This is a macro so that static analysis can see which status comes back. */
#define vt_fail(error, status, ...) (vt_error_set(error, status, __VA_ARGS__), (status))

/* Returns from the calling function unless `call` succeeds. */
#define VT_TRY(call)                                                                                         \
    do {                                                                                                     \
        VtStatus tried_ = (call);                                                                            \
        if (tried_ != VT_OK)                                                                                 \
            return tried_;                                                                                   \
    } while (0)

static inline VtStatus vt_fail_memory(VtError *error) {
    return vt_fail(error, VT_ERROR_MEMORY, "out of memory");
}

static inline VtStatus vt_fail_system(VtError *error, int code) {
    vt_error_set(error, VT_ERROR_SYSTEM, "%s", strerror(code));
    error->system_errno = code;
    return VT_ERROR_SYSTEM;
}

static inline VtStatus vt_check_deadline(VtDeadline deadline, VtError *error) {
    if (!vt_deadline_has_passed(deadline))
        return VT_OK;
    return vt_fail(error, VT_ERROR_LIMIT, "it takes longer than Limits.max_seconds=%g", deadline.max_seconds);
}

/* Fails if the caller has asked to stop, or its time is up. `interrupt` may be NULL. */
static inline VtStatus vt_poll(const VtInterrupt *interrupt, VtError *error) {
    if (vt_is_requested(interrupt))
        return vt_fail(error, VT_ERROR_CALLBACK, "interrupted");
    return vt_check_deadline(vt_deadline_of(interrupt), error);
}

#endif
