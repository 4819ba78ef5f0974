/* Reading parts of a header that libavformat does not pass on. */
#ifndef VT_MEDIA_CONTAINER_HEADER_READER_H
#define VT_MEDIA_CONTAINER_HEADER_READER_H

#include "media/source/read_ahead.h"

/* After a failure every read gives zeros, so a parser has to check the status only once, at its end. */
typedef struct VtHeaderReader {
    VtReadAhead *read_ahead;
    VtStatus status;
    VtError *error;
} VtHeaderReader;

/* Reads the start of a span, and fills what lies beyond the span's end with zeros. */
static inline void vt_header_read(VtHeaderReader *reader, VtSpan span, uint8_t *data, int64_t size) {
    enum { READ_AHEAD = 4096 };
    int64_t got, available = span.end - span.start;
    memset(data, 0, (size_t)size);
    if (reader->status == VT_OK && available > 0)
        reader->status =
            vt_read_ahead_read(reader->read_ahead, data, span.start, size < available ? size : available,
                               span.start + READ_AHEAD, &got, reader->error);
}

#endif
