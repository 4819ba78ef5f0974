/* Theora. A packet whose first bit is set is a header, and any other packet is a frame. */
#include "media/bitstream/codecs.h"

enum { HEADER_PACKET_BIT = 0x80 };

VtPacketInfo vt_parse_theora(VtHeaderParser *parser, VtPacketBytes packet) {
    (void)parser;
    return (VtPacketInfo){.has_output = !(packet.data[0] & HEADER_PACKET_BIT), .pictures = 1};
}
