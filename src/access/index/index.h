/* The index: where each packet is, which frame it yields, and where decoding may start. */
#ifndef VT_ACCESS_INDEX_INDEX_H
#define VT_ACCESS_INDEX_INDEX_H

#include <stdatomic.h>

#include "base/error.h"
#include "base/orientation.h"

/* Saved indexes hold the values of these three enums. */
typedef enum VtMethod { VT_METHOD_TABLE, VT_METHOD_SCANNED, VT_METHOD_COUNTED } VtMethod;

enum {
    VT_PACKET_KEY = 1,     /* the container's flag, which a few decoders read */
    VT_PACKET_DISCARD = 2, /* an edit list cuts its frame out */
    VT_PACKET_LEADING = 4, /* it need not decode when decoding starts at the keyframe before it */
};

enum {
    VT_FRAME_DAMAGED = 1,  /* it cannot be delivered */
    VT_FRAME_ABSENT = 2,   /* and a straight decode skips it */
    VT_FRAME_UNTAGGED = 4, /* it does not come out with a packet's number of its own */
};

typedef struct VtPacket {
    int64_t position; /* as the demuxer reports it, or -1 */
    int32_t size;
    uint32_t hash; /* of its bytes; not for VT_METHOD_TABLE */
    int32_t frame; /* or -1 */
    uint32_t flags;
} VtPacket;

typedef struct VtFrame {
    int32_t packet;
    uint32_t hash; /* of its picture; only for VT_METHOD_COUNTED */
    uint32_t flags;
} VtFrame;

/* Decoding from `packet` gives the frames from `first_frame` on. Both increase along the list, and the first
 * keyframe gives frame 0. */
typedef struct VtKeyframe {
    int32_t packet, first_frame;
    int64_t timestamp; /* for a demuxer to seek to */
} VtKeyframe;

/* What a container sends along with a packet, and which holds until the next of its kind. */
typedef enum VtSideDataKind {
    VT_SIDE_DATA_EXTRADATA,
    VT_SIDE_DATA_PALETTE,
    VT_SIDE_DATA_KIND_COUNT
} VtSideDataKind;

typedef struct VtSideData {
    int32_t packet, kind, offset, size; /* within side_bytes */
} VtSideData;

/* From `first_frame` on, `seconds` was added to the container's timestamps, because they were reset there.
 * See the note "Time". */
typedef struct VtTimeShift {
    int64_t first_frame;
    double seconds;
} VtTimeShift;

/* No codec holds back more frames than this. */
enum { VT_MAX_REORDER_DEPTH = 16 };

/* Everything but the lists. It is saved as it lies. */
typedef struct VtIndexHeader {
    uint64_t fingerprint;
    double end_seconds;
    uint32_t counted_by; /* pixel hashes hold only for one build of libavcodec */
    int32_t method, stream_index;
    int32_t width, height; /* of the first frame, as stored */
    int32_t
        payload_offset; /* from a packet's position to its bytes in the file, or -1 if they are not there */
    int32_t reorder_depth;
    int32_t x264_build;           /* or -1 */
    int32_t parameter_set_packet; /* the packet that brings state that later keyframes do not repeat, or -1 */
    uint32_t sequence_hash, pps_hash; /* of that packet's parameter sets, or 0 */
    int32_t packet_count, frame_count, keyframe_count, side_data_count, side_data_size;

    /* Format 1 ends here. For such an index the time base is 0/0, and the file starts at its first frame. */
    double start_seconds; /* of the file, on the container's clock */
    int32_t time_base_num, time_base_den;
    int32_t display_matrix[VT_DISPLAY_MATRIX_SIZE]; /* the bitstream's, or zeros */
    float peak_nits;                                /* the bitstream's, or 0 */
} VtIndexHeader;

/* Once it is built, an index is immutable and reference counted, so any thread may use it. */
typedef struct VtIndex {
    atomic_int references;
    VtIndexHeader header;
    VtPacket *packets;                      /* in decoding order */
    VtFrame *frames;                        /* in showing order */
    double *pts_seconds, *duration_seconds; /* like the header's end, on the container's clock */
    VtKeyframe *keyframes;
    VtSideData *side_data; /* by packet */
    uint8_t *side_data_bytes;
    VtTimeShift *time_shifts; /* They are sorted by frame. */
    size_t time_shift_count, time_shift_capacity;

    /* These count from the start of the file, and are not saved. */
    double *pts_from_start, end_from_start;
} VtIndex;

/* Empty, with one reference. NULL when out of memory. */
VtIndex *vt_index_new(void);

VtIndex *vt_index_retain(VtIndex *index);
void vt_index_release(VtIndex *index);
int32_t vt_index_frame_count(const VtIndex *index);

/* When the frames are shown: see the note "Time". */
typedef struct VtTimes {
    const double *pts_seconds; /* strictly increasing; one per frame, and valid for the index's life */
    double end_seconds;
} VtTimes;

VtTimes vt_index_times(const VtIndex *index); /* from the start of the file */
VtTimes vt_index_container_times(const VtIndex *index);
double vt_index_container_start_seconds(const VtIndex *index);
/* Returns what was added to the container's timestamp of a frame. Another stream of the file stays in step
 * with the frame if it gets the same shift. Returns NaN if the index was upgraded from format 1, and cannot
 * know. */
double vt_index_time_shift_seconds(const VtIndex *index, int32_t frame);
/* The unit of the container's times, or 0 if it is not known. */
double vt_index_tick_seconds(const VtIndex *index);
/* Of the pictures as they are decoded, before any crop or rotation. */
void vt_index_stored_size(const VtIndex *index, int32_t *width, int32_t *height);
const double *vt_index_duration_seconds(const VtIndex *index);

int32_t vt_index_keyframe_count(const VtIndex *index);
int32_t vt_index_keyframe(const VtIndex *index, int32_t nth);
/* "table", "scanned" or "counted": see the note "Building an index". */
const char *vt_index_method(const VtIndex *index);
uint64_t vt_index_fingerprint(const VtIndex *index);

/* Appends a shift, which must be for a later frame than the others. */
VtStatus vt_index_add_time_shift(VtIndex *index, VtTimeShift shift, VtError *error);

/* Fills in the times that count from the start of the file. */
VtStatus vt_index_count_from_start(VtIndex *index, VtError *error);

/* The last keyframe that gives a frame. */
int32_t vt_index_keyframe_for(const VtIndex *index, int32_t frame);

/* Returns the last keyframe whose packet is not after this one, or -1 if there is none. */
int32_t vt_index_keyframe_at_or_before(const VtIndex *index, int32_t packet);

#endif
