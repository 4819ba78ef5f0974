/* Reading a source's bytes. Reads name their position, so threads and forked processes share no offset. */
#ifndef VT_MEDIA_SOURCE_SOURCE_H
#define VT_MEDIA_SOURCE_SOURCE_H

#include "core.h"

int64_t vt_source_size(const VtSource *source);
/* Whether a small read may cost a network request. */
bool vt_source_is_slow(const VtSource *source);
int64_t vt_source_bytes_read(const VtSource *source);
/* For a child whose parent was reading when it forked. */
void vt_source_recover(VtSource *source);

/* `*got` is less than `size` only at the end of the source. */
VtStatus vt_source_read(VtSource *source, uint8_t *data, int64_t position, int64_t size, int64_t *got,
                        VtError *error);

/* One thread's read-ahead. A callback may cost a network request, so its reads are merged; others go straight
 * through. Zero but for `source` to begin. */
typedef struct VtReadAhead {
    VtSource *source;
    uint8_t *data;
    size_t capacity;
    int64_t start, size;
} VtReadAhead;

/* As vt_source_read. The bytes up to `horizon` will probably be wanted next. */
VtStatus vt_read_ahead_read(VtReadAhead *read_ahead, uint8_t *data, int64_t position, int64_t size,
                            int64_t horizon, int64_t *got, VtError *error);
void vt_read_ahead_clear(VtReadAhead *read_ahead);

#endif
