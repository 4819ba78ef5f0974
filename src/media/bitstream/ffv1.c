/* FFV1 (RFC 9043). From version 3 on its slices may have a CRC, and FFmpeg only logs a wrong one. */
#include <libavutil/crc.h>
#include <libavutil/intreadwrite.h>

#include "media/bitstream/codecs.h"

/* A slice footer holds slice_size, error_status and slice_crc_parity. */
enum { FOOTER_BYTES = 8 };
/* Version 4 starts its CRC from this value, and expects it at the end. Version 3 uses 0. */
enum { VERSION_4_CRC = 0x7A8C4079 };

/* A frame begins with `keyframe`, which is range coded at even odds. So it is 1 if the first 16 bits are in
 * the upper half of the coder's range. */
enum { LEAST_KEYFRAME_CODE = 0xFF00 / 2 };

/* Returns where the slice that ends here begins, or a negative number. */
static int slice_start(const uint8_t *data, int end) {
    int slice_size = end < FOOTER_BYTES ? 0 : (int)AV_RB24(data + end - FOOTER_BYTES);
    return slice_size > 0 ? end - FOOTER_BYTES - slice_size : -1;
}

static bool has_right_crc(const uint8_t *slice, int size) {
    const AVCRC *table = av_crc_get_table(AV_CRC_32_IEEE);
    return av_crc(table, 0, slice, (size_t)size) == 0 ||
           av_crc(table, VERSION_4_CRC, slice, (size_t)size) == VERSION_4_CRC;
}

/* Whether slices have a CRC is range coded in the extradata. But only then do such footers lead back from the
 * end of a frame to its start. */
VtPacketInfo vt_parse_ffv1(VtHeaderParser *parser, VtPacketBytes packet) {
    VtPacketInfo info = {.has_output = true, .pictures = 1};
    info.is_random_access = info.is_idr = packet.size >= 2 && AV_RB16(packet.data) >= LEAST_KEYFRAME_CODE;
    if (packet.size < packet.whole_size)
        return info;
    int end = packet.size;
    while (end > 0)
        end = slice_start(packet.data, end);
    parser->has_slice_crcs |= end == 0;
    info.fails_checksum = parser->has_slice_crcs && end < 0;
    for (end = packet.size; parser->has_slice_crcs && end > 0 && !info.fails_checksum;) {
        int start = slice_start(packet.data, end);
        info.fails_checksum = !has_right_crc(packet.data + start, end - start);
        end = start;
    }
    return info;
}
