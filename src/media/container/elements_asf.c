/* The data packets of ASF. Names are those of its specification, section 5.2. */
#include <libavutil/intreadwrite.h>

#include "media/container/elements.h"

/* Nearly all files begin each data packet with this error correction data. No others are checked. */
static const uint8_t packet_start[] = {0x82, 0, 0};

static bool begins_packet(VtWalk *walk, int64_t position) {
    uint8_t start[sizeof packet_start];
    vt_peek(walk, position, start, sizeof start);
    return memcmp(start, packet_start, sizeof start) == 0;
}

static int64_t find_packet(VtWalk *walk, VtExtent packet) {
    return begins_packet(walk, packet.position) ? packet.position : -1;
}

/* A length type of 0, 1, 2 or 3 means a field of 0, 1, 2 or 4 bytes. Only its two lowest bits are looked at.
 */
enum { BYTE_FIELD = 1, WORD_FIELD = 2, DWORD_FIELD = 3 };

static uint32_t read_field(VtWalk *walk, int64_t *position, uint32_t length_type) {
    uint8_t field[4] = {0};
    int bytes = (1 << (length_type & 3)) / 2;
    vt_peek(walk, *position, field, bytes);
    *position += bytes;
    return AV_RL32(field);
}

/* Returns true if each payload names a stream, and they all fit into the packet. */
static bool has_valid_payloads(VtWalk *walk, int64_t position, int64_t end) {
    enum { MULTIPLE_PAYLOADS = 1, PAYLOAD_COUNT_MASK = 0x3F, STREAM_NUMBER_MASK = 0x7F };
    int64_t at = position + (int64_t)sizeof packet_start;
    uint32_t length_type_flags = read_field(walk, &at, BYTE_FIELD);
    uint32_t property_flags = read_field(walk, &at, BYTE_FIELD);
    read_field(walk, &at, length_type_flags >> 5); /* Packet Length */
    read_field(walk, &at, length_type_flags >> 1); /* Sequence */
    read_field(walk, &at, length_type_flags >> 3); /* Padding Length */
    read_field(walk, &at, DWORD_FIELD);            /* Send Time */
    read_field(walk, &at, WORD_FIELD);             /* Duration */
    uint32_t payload_flags = length_type_flags & MULTIPLE_PAYLOADS ? read_field(walk, &at, BYTE_FIELD) : 1;
    for (uint32_t left = payload_flags & PAYLOAD_COUNT_MASK; left > 0; left--) {
        if (!(read_field(walk, &at, BYTE_FIELD) & STREAM_NUMBER_MASK))
            return false;
        read_field(walk, &at, property_flags >> 4); /* Media Object Number */
        read_field(walk, &at, property_flags >> 2); /* Offset Into Media Object */
        uint32_t replicated_data_length = read_field(walk, &at, property_flags);
        at += replicated_data_length;
        uint32_t payload_length = read_field(walk, &at, payload_flags >> 6);
        at += payload_length;
    }
    return at <= end;
}

static VtElement read_packet(VtWalk *walk, int64_t position) {
    /* The GUIDs of the two kinds of index begin with these. */
    const uint32_t simple_index = 0x33000890, index = 0xD6E229D3;
    int64_t after_guid = position, size = walk->demuxer->format->packet_size;
    uint32_t guid = read_field(walk, &after_guid, DWORD_FIELD);
    if (guid == simple_index || guid == index)
        return (VtElement){.step = 1, .ends_packets = true};
    bool is_valid = position + size > walk->file_size ||
                    (begins_packet(walk, position) && has_valid_payloads(walk, position, position + size));
    return (VtElement){is_valid ? size : 0};
}

const VtElementFormat vt_asf_elements = {"asf", read_packet, find_packet, .is_unframed = true,
                                         .splits_packets = true};
