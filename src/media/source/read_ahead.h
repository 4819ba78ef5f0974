/* A read-ahead buffer for one thread. A read from a slow source may cost a network request, so small reads
 * are merged. Reads from any other source go straight through. */
#ifndef VT_MEDIA_SOURCE_READ_AHEAD_H
#define VT_MEDIA_SOURCE_READ_AHEAD_H

#include "media/source/source.h"

typedef struct VtReadAhead {
    VtSource *source; /* borrowed */
    uint8_t *data;
    size_t capacity;
    int64_t start, size; /* These give the span of the source that `data` holds. */
} VtReadAhead;

static inline VtReadAhead vt_read_ahead(VtSource *source) { return (VtReadAhead){.source = source}; }

/* Reads as vt_source_read does. The bytes up to the position `horizon` will probably be wanted next. */
VtStatus vt_read_ahead_read(VtReadAhead *read_ahead, uint8_t *data, int64_t position, int64_t size,
                            int64_t horizon, int64_t *got, VtError *error);
/* Frees the buffer. The object stays usable. */
void vt_read_ahead_clear(VtReadAhead *read_ahead);

#endif
