/* An index under construction, and the steps that reading a table and scanning have in common. */
#ifndef VT_ACCESS_INDEXER_BUILDER_H
#define VT_ACCESS_INDEXER_BUILDER_H

#include "access/index/index.h"
#include "access/packets/counters.h"
#include "media/bitstream/parser.h"
#include "media/container/video_stream.h"

/* A remote video of this length is fetched whole if it is small, since a clip needs much of it. */
enum { VT_SHORT_VIDEO_SECONDS = 64 };
/* A table of this length takes little time beside a clip. */
enum { VT_SHORT_TABLE_PACKETS = 1024 };

/* What is known of a packet while the index is built. The flags are those of VtPacketInfo. */
typedef struct VtPacketRecord {
    int64_t pts, dts;
    int64_t display_order; /* It is VT_UNKNOWN_ORDER if the headers could not be read. */
    int32_t duration;
    uint8_t
        fields; /* Its frame is displayed for this many field periods, or it is 0 if the stream has none. */
    bool has_output : 1, is_random_access : 1, is_idr : 1, is_recovery_point : 1, is_malformed : 1,
        is_irregular : 1, is_splice : 1, is_radl : 1, lacks_reference : 1;
    bool follows_loss : 1;  /* The container lost some of the stream just before this packet. */
    bool ends_in_break : 1; /* That loss may begin within this packet. */
    /* It is a recovery point but not an intra picture, so frames are exact only from the next recovery point
     * on. */
    bool is_intra_refresh : 1;
} VtPacketRecord;

typedef struct VtIndexBuilder {
    const VtVideoStream *stream;
    VtCounters *counters;
    int64_t max_frames;
    bool is_for_reuse;
    const VtInterrupt *interrupt;
    VtError *error;

    /* Each method starts with all of the following afresh. */
    VtIndex *index;
    VtPacketRecord *records; /* There is one for each of the index's packets. */
    size_t record_capacity, packet_capacity, side_data_capacity, side_data_byte_capacity;
    int32_t start; /* This is the first packet that a sequential decode is given. */
    bool has_new_extradata;
    bool has_unpacked;   /* Its packets are not the container's. See the note "Packed B-frames". */
    bool needs_counting; /* Something in the stream as a whole rules out the faster methods. */
    int safe_reordering; /* Beyond this depth, a sequential decode outputs frames out of order or loses them.
                          */
    int64_t frames_lost; /* The container knows that it lost this many frames, or it is -1. */
    double coded_fps;    /* This is the frame rate in the bitstream, or 0. */
} VtIndexBuilder;

/* Returns true if a packet's headers or its container show that it cannot be decoded as it was encoded. */
static inline bool vt_is_known_damage(const VtIndexBuilder *build, int32_t packet) {
    const VtPacketRecord *record = &build->records[packet];
    return record->is_malformed || record->lacks_reference ||
           build->index->packets[packet].flags & VT_PACKET_DAMAGED;
}

bool vt_is_intra_only(enum AVCodecID codec);
/* Makes room for `count` packets. */
VtStatus vt_list_reserve(VtIndexBuilder *build, size_t count);
/* Adds a packet as its container describes it. */
VtStatus vt_list_packet(VtIndexBuilder *build, const AVPacket *packet);
/* Takes the picture size from a packet's headers. A decoder may crop to the container's size, so the
 * bitstream is believed only if the two agree. */
VtStatus vt_list_size(VtIndexBuilder *build, const VtPacketInfo *info);
/* Lowers `safe_reordering` to what an HEVC stream declares. An H.264 decoder can be told to hold back more
 * frames than that, but an HEVC decoder cannot. */
void vt_list_reordering(VtIndexBuilder *build, const VtPacketInfo *info, bool is_first);
/* Returns true if an edit list jumps to this keyframe, and the picture order count does not restart there. */
bool vt_begins_open_edit(const VtIndexBuilder *build, int32_t key, const VtPacketInfo *info);
/* Makes this the packet whose parameter sets a decoder is given before any later keyframe. */
void vt_list_initial_sets(VtIndexBuilder *build, int32_t number, const VtPacketInfo *info);
/* Notes what only the first packet of a stream says about its encoder. */
void vt_list_first_packet(VtIndexBuilder *build, int32_t number, const uint8_t *data, int size);

#endif
