/* Takes the video's bytes out of MPEG-TS as each packet arrives. libavformat would give a picture only once
 * the next has begun. Names are those of ITU-T H.222.0, sections 2.4.3 and 2.4.4. */
#ifndef VT_LIVE_TRANSPORT_H
#define VT_LIVE_TRANSPORT_H

#include "live/arrival.h"
#include "media/container/transport_stream.h"

enum { VT_TS_SEARCHED_BYTES = 1024, VT_TS_MAX_PROGRAMS = 48 };

/* A piece of the elementary stream. It is valid until the pipe changes. */
typedef struct VtChunk {
    const uint8_t *data;
    int size;
    bool begins_unit; /* It begins a PES packet, and has its times. */
    bool ends_unit;   /* By its length or its stuffing, it ends a PES packet. */
    double pts_seconds, dts_seconds;
    bool follows_loss,
        follows_garbage; /* With the latter, the chunk before it is not to be trusted either. */
    bool begins_stream;
} VtChunk;

/* A zeroed one stands at the start of its pipe. */
typedef struct VtTransport {
    int64_t position;
    int stride; /* It is 0 while the place of the packets is not known. */
    uint16_t map_pids[VT_TS_MAX_PROGRAMS];
    int program_count, tables_without_video;
    /* These are of the chosen stream. The codec is AV_CODEC_ID_NONE until there is one. */
    unsigned map_pid, program_number, pid;
    enum AVCodecID codec;
    uint8_t last_packet[VT_TS_PACKET_BYTES];
    bool has_packet, counts; /* Some muxers never advance the continuity counter. */
    bool is_in_unit;
    int unit_bytes_left; /* It is negative if the PES packet has no length. */
    VtChunk news;        /* These flags go with the next chunk. */
} VtTransport;

/* Returns the offset of the first of several packets in a row, or -1. */
int vt_find_transport_packet(const uint8_t *data, int size, int *stride);
/* Returns true if more bytes could show that packets begin within the first of these. */
bool vt_may_begin_transport_stream(const uint8_t *data, int size);

/* Reads one packet. The chunk is empty unless that holds video. `*has_ended` is set at the stream's end. */
VtStatus vt_transport_read(VtTransport *transport, VtLiveInput *input, VtChunk *chunk, bool *has_ended,
                           VtError *error);

#endif
