/* Parses the packets of an MP4's table from their first bytes alone, which is enough for a picture's headers.
 */
#ifndef VT_ACCESS_PACKETS_HEAD_READER_H
#define VT_ACCESS_PACKETS_HEAD_READER_H

#include "access/index/index.h"
#include "media/bitstream/parser.h"
#include "media/container/video_stream.h"

typedef struct VtHeadReader {
    VtHeaderParser parser;
    VtReadAhead read_ahead;
    uint8_t *data; /* This holds the `size` bytes that were read last. */
    int size;
    size_t capacity;
} VtHeadReader;

void vt_head_reader_init(VtHeadReader *reader, const VtVideoStream *stream);
void vt_head_reader_clear(VtHeadReader *reader);
/* Returns the part of the file that parsing `count` packets, from `first` on, will usually read. */
VtSpan vt_span_of_heads(const VtHeadReader *reader, const VtPacket *first, int32_t count);
/* A packet that the file does not hold in full counts as malformed. */
VtStatus vt_parse_head(VtHeadReader *reader, const VtPacket *packet, VtPacketInfo *info, VtError *error);
/* Lets the parser see whether an HEVC packet's last NAL unit is an end of sequence. */
VtStatus vt_parse_tail(VtHeadReader *reader, const VtPacket *packet, VtError *error);

#endif
