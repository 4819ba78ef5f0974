/* Reads packets' headers in decoding order: their traits, and their place in showing order. */
#ifndef VT_ACCESS_INDEXER_INSPECTOR_H
#define VT_ACCESS_INDEXER_INSPECTOR_H

#include "media/bitstream/parser.h"
#include "media/container/video_stream.h"

typedef struct VtInspector {
    VtHeaderParser headers;
    AVCodecParserContext *parser; /* H.264 and HEVC: FFmpeg's, for picture order counts and sizes */
    AVCodecContext *context;
    uint8_t *head;
    size_t head_capacity;
    int64_t epoch, within_epoch;
} VtInspector;

#define VT_UNKNOWN_ORDER INT64_MIN

typedef struct VtInspection {
    VtPacketInfo info; /* with the size, where the parser knows it */
    int64_t display_order;
    bool is_field;
} VtInspection;

/* Clear it after a failure too. */
VtStatus vt_inspector_init(VtInspector *inspector, const VtVideoStream *stream, VtError *error);
void vt_inspector_clear(VtInspector *inspector);
/* `data` holds the first `size` bytes of a packet of `whole_size`. */
VtStatus vt_inspect(VtInspector *inspector, const uint8_t *data, int size, int whole_size,
                    VtInspection *result, VtError *error);

#endif
