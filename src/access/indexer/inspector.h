/* Reads packets' headers in decoding order, and finds each packet's info and its place in display order. */
#ifndef VT_ACCESS_INDEXER_INSPECTOR_H
#define VT_ACCESS_INDEXER_INSPECTOR_H

#include "media/bitstream/parser.h"
#include "media/container/video_stream.h"

typedef struct VtInspector {
    VtHeaderParser headers;
    /* For H.264 and HEVC, FFmpeg's parser supplies the picture order counts and the sizes. */
    AVCodecParserContext *parser;
    AVCodecContext *context;
    uint8_t *head;
    size_t head_capacity;
    /* Display order restarts in each epoch. The epoch is the high half of an order, and the place within it
     * is the low half. */
    int64_t epoch, within_epoch;
} VtInspector;

#define VT_UNKNOWN_ORDER INT64_MIN

typedef struct VtInspection {
    VtPacketInfo info; /* It includes the picture size if FFmpeg's parser knows it. */
    int64_t display_order;
    bool is_field;
} VtInspection;

/* Clear the inspector even if this fails. */
VtStatus vt_inspector_init(VtInspector *inspector, const VtVideoStream *stream, VtError *error);
void vt_inspector_clear(VtInspector *inspector);
/* `data` holds the first `size` bytes of a packet of `whole_size`. */
VtStatus vt_inspect(VtInspector *inspector, const uint8_t *data, int size, int whole_size,
                    VtInspection *result, VtError *error);

#endif
