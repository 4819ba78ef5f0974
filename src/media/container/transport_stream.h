/* The packets of MPEG-TS, and what is lost where their continuity counter jumps. */
#ifndef VT_MEDIA_CONTAINER_TRANSPORT_STREAM_H
#define VT_MEDIA_CONTAINER_TRANSPORT_STREAM_H

#include "media/container/header_reader.h"

enum { VT_TS_PACKET_BYTES = 188, VT_TS_SYNC_BYTE = 0x47, VT_TS_PAT_PID = 0, VT_TS_COUNTER_MODULUS = 16 };
enum { VT_TS_HEADER_BYTES = 6 }; /* This reaches to the flags of an adaptation field. */

typedef struct VtTransportPacket {
    bool is_valid, payload_unit_start_indicator, has_payload, is_scrambled;
    bool is_stuffed; /* A muxer fills the last packet of a PES packet through its adaptation field. */
    unsigned pid, continuity_counter;
    int payload_offset; /* In a damaged packet it may lie beyond the end. */
} VtTransportPacket;

/* It reads VT_TS_HEADER_BYTES. */
VtTransportPacket vt_parse_transport_header(const uint8_t *header);

typedef struct VtPesDamage {
    bool is_incomplete;   /* Part of the PES packet is lost or wrong. */
    bool may_lose_others; /* Whole PES packets after it may be lost. */
    bool ends_recording;  /* Nothing is lost, but another recording follows it. */
} VtPesDamage;

/* libavformat flags a PES packet when the counter jumps in it or just after it. That also happens where two
 * intact recordings were joined. `position` is that of the flagged PES packet. */
VtPesDamage vt_examine_flagged_pes(VtHeaderReader *reader, int64_t position);

#endif
