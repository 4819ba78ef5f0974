/* Helpers that fill in a VtError. Each one evaluates to the status, so that a failure takes a single
 * `return`. */
#ifndef VT_BASE_ERROR_H
#define VT_BASE_ERROR_H

#include <string.h>

#include "vidtensor.h"

/* Long work polls this often, on the calling thread only. If it returns true, the call ends with
 * VT_ERROR_CALLBACK. */
typedef struct VtInterrupt {
    bool (*requested)(void *opaque);
    void *opaque;
} VtInterrupt;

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

/* Fails if the caller has asked to stop. `interrupt` may be NULL. */
static inline VtStatus vt_poll(const VtInterrupt *interrupt, VtError *error) {
    if (interrupt && interrupt->requested(interrupt->opaque))
        return vt_fail(error, VT_ERROR_CALLBACK, "interrupted");
    return VT_OK;
}

#endif
