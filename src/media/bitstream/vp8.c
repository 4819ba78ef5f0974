/* VP8: the frame tag of RFC 6386, section 9.1. Its fields run from the least significant bit up. */
#include "media/bitstream/codecs.h"

enum { FRAME_TAG_BYTES = 3, INTERFRAME_BIT = 1 << 0, SHOW_FRAME_BIT = 1 << 4 };

VtPacketInfo vt_parse_vp8(VtHeaderParser *parser, VtPacketBytes packet) {
    (void)parser;
    if (packet.size < FRAME_TAG_BYTES)
        return (VtPacketInfo){.is_malformed = true};
    bool key_frame = !(packet.data[0] & INTERFRAME_BIT);
    bool show_frame = packet.data[0] & SHOW_FRAME_BIT;
    return (VtPacketInfo){
        .has_output = show_frame, .is_random_access = key_frame, .is_idr = key_frame, .pictures = 1};
}
