/* The index says where each packet is, which frame it yields, and where decoding may start. It holds no codec
 * state, so it can be shared and saved. */
#ifndef VT_ACCESS_INDEX_INDEX_H
#define VT_ACCESS_INDEX_INDEX_H

#include <stdatomic.h>

#include "base/error.h"
#include "base/orientation.h"

/* Saved indexes hold the values of these three enums. */
typedef enum VtMethod { VT_METHOD_TABLE, VT_METHOD_SCANNED, VT_METHOD_COUNTED } VtMethod;

enum {
    VT_PACKET_KEY = 1,     /* This is the container's flag, which a few decoders read. */
    VT_PACKET_DISCARD = 2, /* An edit list cuts this packet's frame out. */
    /* It is a leading picture, which may fail when decoding starts at the keyframe before it. */
    VT_PACKET_LEADING = 4,
    VT_PACKET_SPLICE = 8, /* It needs an empty decoder. See the note "Splices". */
    VT_PACKET_DAMAGED =
        16, /* Some of it, or of what it refers to, is lost, which a decoder may not notice. */
    VT_PACKET_UNCHECKED = 32, /* It is a keyframe of a table, and its headers were not read at opening. */
    VT_PACKET_JOIN = 64,      /* It begins a sequence whose pictures may have another size or format. */
};

enum {
    VT_FRAME_DAMAGED = 1,  /* The frame cannot be delivered. */
    VT_FRAME_ABSENT = 2,   /* It is damaged, and a sequential decode does not output it at all. */
    VT_FRAME_UNTAGGED = 4, /* It does not come out with the tag of a packet of its own. */
    VT_FRAME_LOST = VT_FRAME_DAMAGED | VT_FRAME_ABSENT |
        VT_FRAME_UNTAGGED, /* Its packet is not in the file. */
};

typedef struct VtPacket {
    int64_t position; /* This is what the demuxer reports, or -1. */
    int32_t size;
    uint32_t hash; /* This is a hash of its bytes, except with VT_METHOD_TABLE. */
    int32_t frame; /* It is -1 if the packet yields no frame. */
    uint32_t flags;
} VtPacket;

typedef struct VtFrame {
    int32_t packet; /* A frame whose packet is lost names that of the frame before it. */
    uint32_t hash;  /* This is a hash of its pixels, only with VT_METHOD_COUNTED. */
    uint32_t flags;
} VtFrame;

/* Decoding from `packet` gives the frames from `first_frame` on. Both increase along the list, and the first
 * keyframe gives frame 0. */
typedef struct VtKeyframe {
    int32_t packet, first_frame;
    int64_t timestamp; /* A demuxer seeks to this timestamp. */
} VtKeyframe;

/* Side data that a container sends with a packet. It applies until the next side data of its kind. */
typedef enum VtSideDataKind {
    VT_SIDE_DATA_EXTRADATA,
    VT_SIDE_DATA_PALETTE,
    VT_SIDE_DATA_KIND_COUNT
} VtSideDataKind;

typedef struct VtSideData {
    int32_t packet, kind, offset, size; /* The offset and the size refer to `side_data_bytes`. */
} VtSideData;

/* From `first_frame` on, `seconds` was added to the container's timestamps, because they were reset there.
 * See the note "Time". */
typedef struct VtTimeShift {
    int64_t first_frame;
    double seconds;
} VtTimeShift;

/* No codec holds back more frames than this. */
enum { VT_MAX_REORDER_DEPTH = 16 };

/* Everything in an index but its lists. It is saved in its memory layout. */
typedef struct VtIndexHeader {
    uint64_t fingerprint;
    double end_seconds;
    /* This identifies a build of libavcodec, since hashes of pixels are valid only for that build. */
    uint32_t counted_by;
    int32_t method, stream_index;
    int32_t width, height; /* This is the stored size of the first frame. */
    /* This is the distance from a packet's position to its bytes in the file, or -1 if they are not stored in
     * one piece. */
    int32_t payload_offset;
    int32_t reorder_depth;
    int32_t x264_build; /* It is -1 if the stream does not name one. */
    /* This packet carries codec state that later keyframes do not repeat. It is -1 if there is none. */
    int32_t parameter_set_packet;
    /* These are hashes of that packet's parameter sets, or 0. For MPEG-4 the second is a
     * vt_encoder_signature. */
    uint32_t sequence_hash, pps_hash;
    int32_t packet_count, frame_count, keyframe_count, side_data_count, side_data_size;

    /* The header of format 1 ends here. Such an index has a time base of 0/0, and its file starts at its
     * first frame. */
    double start_seconds; /* This is the start of the file, on the container's clock. */
    int32_t time_base_num, time_base_den;
    int32_t display_matrix[VT_DISPLAY_MATRIX_SIZE]; /* This comes from the bitstream, or is all zeros. */
    float peak_nits;                                /* This comes from the bitstream, or is 0. */
    /* The bitstream prefers this transfer function to the one in its sequence header. It is 0 if not. */
    int32_t preferred_transfer;
    /* It is 1 if the parameter sets of an H.264 or HEVC stream may change, but each GOP brings all that it
     * uses. */
    int32_t repeats_parameter_sets;
} VtIndexHeader;

/* It is never 0, which is what an index of an earlier format has in its place. */
static inline uint32_t vt_encoder_signature(uint32_t encoder_hash) { return encoder_hash | 1; }

/* How the frames are spread over time. It is saved in its memory layout. */
typedef struct VtSpacing {
    double first_seconds, last_seconds, last_duration; /* The times count from the start of the file. */
    double usual_duration;                             /* This is the median. */
    double duration_range; /* This is the longest duration minus the shortest, without the last frame's. */
    double unevenness;     /* No frame is further than this from where a constant rate would put it. */
} VtSpacing;

/* These lists have an entry for each packet, frame or keyframe. Format 3 saves them in this order. */
typedef enum VtList {
    VT_LIST_PACKETS,
    VT_LIST_FRAMES,
    VT_LIST_KEYFRAMES,
    VT_LIST_PTS,
    VT_LIST_PTS_FROM_START,
    VT_LIST_DURATIONS,
    VT_LIST_COUNT
} VtList;

/* See the note "Pages". */
typedef struct VtPages VtPages;

/* Once it is built, an index is immutable and reference counted, so any thread may use it. */
typedef struct VtIndex {
    atomic_int references;
    VtIndexHeader header;
    VtPacket *packets; /* in decoding order */
    VtFrame *frames;   /* in display order */
    /* These are on the container's clock, as the header's `end_seconds` is. */
    double *pts_seconds, *duration_seconds;
    VtKeyframe *keyframes;
    VtSideData *side_data; /* It is sorted by packet. */
    uint8_t *side_data_bytes;
    VtTimeShift *time_shifts; /* They are sorted by frame. */
    size_t time_shift_count, time_shift_capacity;

    /* This is what the container's header says of the stream, as saved_stream.h writes it, or NULL. */
    uint8_t *saved_stream;
    uint32_t saved_stream_size;

    /* The rest follows from the above. These two count from the start of the file. */
    double *pts_from_start, end_from_start;
    uint32_t all_packet_flags; /* It has each flag that any packet has. */

    VtPages *pages; /* Unless it is NULL, the lists are filled in only as they are used. */
} VtIndex;

/* Makes sure that the entries of a list from `first` up to `end` are filled in. */
void vt_pages_unpack(const VtIndex *index, VtList list, int32_t first, int32_t end);
void vt_pages_free(VtPages *pages);

static inline void vt_index_use(const VtIndex *index, VtList list, int32_t first, int32_t end) {
    if (index->pages)
        vt_pages_unpack(index, list, first, end);
}

/* Only the indexer may use the lists directly. Everything else gets their entries from these. */
static inline const VtPacket *vt_packet_at(const VtIndex *index, int32_t number) {
    vt_index_use(index, VT_LIST_PACKETS, number, number + 1);
    return &index->packets[number];
}

static inline const VtFrame *vt_frame_at(const VtIndex *index, int32_t number) {
    vt_index_use(index, VT_LIST_FRAMES, number, number + 1);
    return &index->frames[number];
}

static inline const VtKeyframe *vt_keyframe_at(const VtIndex *index, int32_t nth) {
    vt_index_use(index, VT_LIST_KEYFRAMES, nth, nth + 1);
    return &index->keyframes[nth];
}

/* Returns an empty index with one reference, or NULL when out of memory. */
VtIndex *vt_index_new(void);

VtIndex *vt_index_retain(VtIndex *index);
void vt_index_release(VtIndex *index);
int32_t vt_index_frame_count(const VtIndex *index);

/* The times at which the frames are displayed. See the note "Time". */
typedef struct VtTimes {
    /* There is one for each frame, strictly increasing. They live as long as the index. */
    const double *pts_seconds;
    double end_seconds;
} VtTimes;

VtTimes vt_index_times(const VtIndex *index); /* These times count from the start of the file. */
VtTimes vt_index_container_times(const VtIndex *index);
/* Returns how many frames are displayed before this time, which counts from the start of the file. */
int32_t vt_index_frames_before(const VtIndex *index, double seconds);
VtStatus vt_index_spacing(const VtIndex *index, VtSpacing *spacing, VtError *error);
double vt_index_container_start_seconds(const VtIndex *index);
/* Returns what was added to the container's timestamp of a frame. Another stream of the file stays in step
 * with the frame if it gets the same shift.
 *
 * Format 1 did not record shifts. An index that was upgraded from it returns NaN if its keyframes reveal a
 * reset, and otherwise 0. It cannot know of a reset within its last GOP. */
double vt_index_time_shift_seconds(const VtIndex *index, int32_t frame);
/* Returns the unit of the container's timestamps, or 0 if it is not known. */
double vt_index_tick_seconds(const VtIndex *index);
/* Gives the size of the pictures as they are decoded, before any crop or rotation. */
void vt_index_stored_size(const VtIndex *index, int32_t *width, int32_t *height);

int32_t vt_index_keyframe_count(const VtIndex *index);
int32_t vt_index_keyframe(const VtIndex *index, int32_t nth);
/* Returns "table", "scanned" or "counted". See the note "Building an index". */
const char *vt_index_method(const VtIndex *index);
uint64_t vt_index_fingerprint(const VtIndex *index);

/* Appends a shift, which must be for a later frame than the others. */
VtStatus vt_index_add_time_shift(VtIndex *index, VtTimeShift shift, VtError *error);

/* Fills in the fields that follow from the others. */
VtStatus vt_index_derive(VtIndex *index, VtError *error);

/* Returns the latest side data of a kind that came after one packet and no later than another, or NULL. */
const VtSideData *vt_index_side_data(const VtIndex *index, VtSideDataKind kind, int32_t after, int32_t until);

/* Returns the last keyframe from which decoding gives this frame. */
int32_t vt_index_keyframe_for(const VtIndex *index, int32_t frame);

/* Returns the last keyframe whose packet is not after this one, or -1 if there is none. */
int32_t vt_index_keyframe_at_or_before(const VtIndex *index, int32_t packet);

#endif
