/* Where a muxer's bytes go: into a file, or into memory from which they are taken as a stream. */
#ifndef VT_WRITE_OUTPUT_H
#define VT_WRITE_OUTPUT_H

#include "base/error.h"
#include "media/ffmpeg/compat.h"

enum { VT_TO_STREAM = -1 };

/* Zero it and set `descriptor` before attaching it. It must not move afterwards. */
typedef struct VtOutput {
    int descriptor; /* This is a borrowed, empty file that can be read and written, or VT_TO_STREAM. */
    int64_t position, read_position;
    uint8_t *streamed; /* These are the bytes of a stream that have not been taken yet. */
    size_t streamed_size, streamed_capacity;
    /* Writes are buffered, so a failed one may appear here and in none of FFmpeg's results. */
    int system_errno;
    AVIOContext *io;
} VtOutput;

/* Makes the muxer write here, and keeps it from opening anything else. */
VtStatus vt_output_attach(VtOutput *output, AVFormatContext *format, VtError *error);
void vt_output_clear(VtOutput *output);

#endif
