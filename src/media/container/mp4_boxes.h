/* Reading the boxes of MP4 and MOV (ISO/IEC 14496-12) a field at a time, with few reads of the source. */
#ifndef VT_MEDIA_CONTAINER_MP4_BOXES_H
#define VT_MEDIA_CONTAINER_MP4_BOXES_H

#include "media/ffmpeg/compat.h"
#include "media/source/read_ahead.h"

enum { VT_BOX_HEADER_BYTES = 8, VT_BOX_BLOCK_BYTES = 4096 };

#define VT_BOX_TYPE(a, b, c, d) MKBETAG(a, b, c, d)

typedef struct VtBox {
    uint32_t type;
    int64_t start, end; /* These are of its content. `end` is 0 for a box that was not found. */
    bool is_cut;        /* It claims to reach beyond `end`. */
} VtBox;

/* Some bytes of a file, and their position in it. */
typedef struct VtBytes {
    const uint8_t *data;
    int64_t start, size;
} VtBytes;

/* After a failure every field is 0, so the status has to be checked only once, at the end. */
typedef struct VtBoxReader {
    VtBytes given; /* The user has these already. Without a `read_ahead` there are no others. */
    VtReadAhead *read_ahead;
    int64_t horizon; /* The bytes before this position will be wanted too. */
    const VtInterrupt *interrupt;
    VtStatus status;
    VtError *error;
    uint8_t *block;  /* With a `read_ahead`, this is room for VT_BOX_BLOCK_BYTES. */
    VtBytes fetched; /* These are the bytes in `block`. */
} VtBoxReader;

/* These give 0 beyond the end of the bytes. */
uint32_t vt_box_read_32(VtBoxReader *reader, int64_t position);
uint64_t vt_box_read_64(VtBoxReader *reader, int64_t position);

/* Reads the header of the box at `position`, within a parent that ends at `end`. */
VtBox vt_box_at(VtBoxReader *reader, int64_t position, int64_t end);

#endif
