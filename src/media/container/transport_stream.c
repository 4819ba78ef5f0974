/* Names are those of ITU-T H.222.0, section 2.4.3. */
#include "media/container/transport_stream.h"

#include <libavutil/intreadwrite.h>

#include "base/util.h"

enum { MAX_PACKETS_EXAMINED = 1 << 16 };

static bool has_stuffing(int adaptation_field_length, int flags) {
    enum { PCR_FLAG = 0x10, OPCR_FLAG = 0x08, CLOCK_BYTES = 6, OTHER_FIELDS = 0x07 };
    int needed = 1 + (flags & PCR_FLAG ? CLOCK_BYTES : 0) + (flags & OPCR_FLAG ? CLOCK_BYTES : 0);
    return adaptation_field_length == 0 || flags == 0 ||
           (!(flags & OTHER_FIELDS) && adaptation_field_length > needed);
}

VtTransportPacket vt_parse_transport_header(const uint8_t *header) {
    enum { TRANSPORT_ERROR = 0x80, UNIT_START = 0x40, PID_MASK = 0x1FFF };
    enum { SCRAMBLING = 0xC0, ADAPTATION = 0x20, PAYLOAD = 0x10, FIXED_BYTES = 4 };
    return (VtTransportPacket){.is_valid = header[0] == VT_TS_SYNC_BYTE && !(header[1] & TRANSPORT_ERROR),
                               .payload_unit_start_indicator = header[1] & UNIT_START,
                               .has_payload = header[3] & PAYLOAD,
                               .is_scrambled = header[3] & SCRAMBLING,
                               .is_stuffed = header[3] & ADAPTATION && has_stuffing(header[4], header[5]),
                               .pid = AV_RB16(header + 1) & PID_MASK,
                               .continuity_counter = header[3] % VT_TS_COUNTER_MODULUS,
                               .payload_offset = FIXED_BYTES + (header[3] & ADAPTATION ? 1 + header[4] : 0)};
}

static VtTransportPacket read_packet(VtHeaderReader *reader, int64_t position) {
    uint8_t header[VT_TS_HEADER_BYTES];
    vt_header_read(reader, (VtSpan){position, vt_source_size(reader->read_ahead->source)}, header,
                   sizeof header);
    return vt_parse_transport_header(header);
}

/* Blu-ray and AVCHD put a time before each packet, and DVB may put an error correction code after it. Returns
 * the distance between packets, or 0, and moves `*position` to the sync byte. */
static int find_stride(VtHeaderReader *reader, int64_t *position) {
    static const struct {
        int stride, offset;
    } layouts[] = {{188, 0}, {192, 4}, {204, 0}, {204, 16}};
    for (size_t i = 0; i < VT_COUNT_OF(layouts); i++) {
        int64_t first = *position + layouts[i].offset;
        if (read_packet(reader, first).is_valid && read_packet(reader, first + layouts[i].stride).is_valid) {
            *position = first;
            return layouts[i].stride;
        }
    }
    return 0;
}

VtPesDamage vt_examine_flagged_pes(VtHeaderReader *reader, int64_t position) {
    const VtPesDamage anything = {.is_incomplete = true, .may_lose_others = true};
    int stride = position >= 0 ? find_stride(reader, &position) : 0;
    VtTransportPacket last = read_packet(reader, position);
    bool has_new_muxer = false;
    bool never_counts = last.continuity_counter == 0; /* Some muxers leave the counter at 0. */
    for (int examined = 0; stride && examined < MAX_PACKETS_EXAMINED; examined++) {
        VtTransportPacket packet = read_packet(reader, position += stride);
        if (never_counts && examined > 0 && position >= vt_source_size(reader->read_ahead->source))
            return (VtPesDamage){0};
        if (!packet.is_valid)
            break;
        has_new_muxer |= packet.pid == VT_TS_PAT_PID && packet.continuity_counter == 0;
        if (packet.pid != last.pid || !packet.has_payload)
            continue;
        bool continues = packet.continuity_counter == (last.continuity_counter + 1) % VT_TS_COUNTER_MODULUS;
        never_counts = never_counts && packet.continuity_counter == 0;
        if (never_counts && packet.payload_unit_start_indicator)
            return (VtPesDamage){0};
        if (!packet.payload_unit_start_indicator && (continues || never_counts)) {
            last = packet;
            continue;
        }
        if (!packet.payload_unit_start_indicator || continues)
            break;
        /* A recording begins with its counters at 0. */
        if (has_new_muxer && packet.continuity_counter <= 1)
            return (VtPesDamage){.ends_recording = true};
        return (VtPesDamage){.is_incomplete = !last.is_stuffed, .may_lose_others = true};
    }
    return anything;
}
