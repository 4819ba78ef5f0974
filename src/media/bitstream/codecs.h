/* The header parser of each codec, for the table in parser.c. Each is in the file that is named for its
 * codec. */
#ifndef VT_MEDIA_BITSTREAM_CODECS_H
#define VT_MEDIA_BITSTREAM_CODECS_H

#include "media/bitstream/packet_info.h"

/* `data` holds the first `size` bytes of a packet, and never none. */
typedef struct VtPacketBytes {
    const uint8_t *data;
    int size, whole_size;
    VtPictureList *list; /* If it is not NULL, the HEVC and AV1 parsers fill it in. */
} VtPacketBytes;

typedef VtPacketInfo VtParseFunction(VtHeaderParser *parser, VtPacketBytes packet);
typedef void VtExtradataFunction(VtHeaderParser *parser, const uint8_t *extradata, int size);

VtParseFunction vt_parse_av1, vt_parse_ffv1, vt_parse_h264, vt_parse_hevc, vt_parse_mjpeg, vt_parse_mpeg2,
    vt_parse_mpeg4, vt_parse_theora, vt_parse_vp8, vt_parse_vp9;
VtExtradataFunction vt_parse_h264_extradata, vt_parse_hevc_extradata, vt_parse_mpeg4_extradata;

#endif
