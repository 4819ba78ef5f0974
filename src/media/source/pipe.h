/* A descriptor that is read forwards, and the bytes that are kept from it. One thread at a time may use it.
 */
#ifndef VT_MEDIA_SOURCE_PIPE_H
#define VT_MEDIA_SOURCE_PIPE_H

#include "base/error.h"

/* Zero it, and set `descriptor`. */
typedef struct VtPipe {
    int descriptor; /* borrowed */
    uint8_t *data;
    size_t capacity;
    int64_t start, end;       /* These give the span of the stream that `data` holds. */
    int64_t discarded_before; /* Bytes before this position may no longer be read. */
    int64_t bytes_received;
    bool has_ended;
} VtPipe;

/* This many zeros follow the last byte, for parsers that read a little too far. */
enum { VT_PIPE_PADDING = 64 };

/* Adds bytes that someone else has already taken from the descriptor. */
VtStatus vt_pipe_append(VtPipe *pipe, const uint8_t *data, size_t size, VtError *error);
/* Receives bytes until the pipe's `end` reaches `end`, or until the writer closes the pipe. */
VtStatus vt_pipe_receive(VtPipe *pipe, int64_t end, const VtInterrupt *interrupt, VtError *error);
/* Returns true if neither a byte nor the end arrives within this time. */
bool vt_pipe_stays_silent(const VtPipe *pipe, int milliseconds);

/* The position must be among those that are kept. The result is valid until the pipe changes. */
static inline const uint8_t *vt_pipe_at(const VtPipe *pipe, int64_t position) {
    return pipe->data + (position - pipe->start);
}

#define VT_NOT_FOUND INT64_MAX

/* Returns where these bytes first lie among those that are kept from `from` on, or VT_NOT_FOUND. */
int64_t vt_pipe_find(const VtPipe *pipe, const void *bytes, size_t size, int64_t from);
/* Copies those of the bytes that have arrived. */
VtStatus vt_pipe_read(VtPipe *pipe, uint8_t *data, int64_t position, int64_t size, int64_t *got,
                      VtError *error);
void vt_pipe_discard_before(VtPipe *pipe, int64_t position);
/* Discards what comes before a position, and makes that position 0. */
void vt_pipe_restart_at(VtPipe *pipe, int64_t position);
void vt_pipe_clear(VtPipe *pipe);

#endif
