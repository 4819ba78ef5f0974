/* The inside of a forward-only source: a descriptor, and the bytes that are kept from it. */
#ifndef VT_MEDIA_SOURCE_PIPE_H
#define VT_MEDIA_SOURCE_PIPE_H

#include "base/error.h"

typedef struct VtPipe {
    int descriptor; /* borrowed */
    uint8_t *data;
    size_t capacity;
    int64_t start, end;       /* These give the span of the stream that `data` holds. */
    int64_t discarded_before; /* Bytes before this position may no longer be read. */
    bool has_ended;
} VtPipe;

/* Receives bytes until the pipe's `end` reaches `end`, or until the writer closes the pipe. */
VtStatus vt_pipe_receive(VtPipe *pipe, int64_t end, const VtInterrupt *interrupt, VtError *error);
/* Reads as vt_source_read does. */
VtStatus vt_pipe_read(VtPipe *pipe, uint8_t *data, int64_t position, int64_t size, int64_t *got,
                      VtError *error);
void vt_pipe_discard_before(VtPipe *pipe, int64_t position);
void vt_pipe_clear(VtPipe *pipe);

#endif
