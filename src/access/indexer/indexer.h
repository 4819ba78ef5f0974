/* Note: building an index.
 *
 * The index must know which packet yields frame i. There are three ways to learn it, and each is tried only
 * when the one before finds something that it cannot vouch for.
 *
 * Table: an MP4's sample table, with the first bytes of a few packets read to check its claims. Frames are
 * the packets in order of time.
 *
 * Scanned: every packet is read and its headers inspected, but none is decoded. This holds when each packet
 * is one frame or plainly none, and the times agree with the order that the bitstream states. If the stream
 * does not start cleanly, its first keyframe interval is decoded to see what comes out.
 *
 * Counted: the whole stream is decoded once, and a hash of each picture is kept. Any later read is checked
 * against it, so nothing has to be assumed about the codec or where it can start. */
#ifndef VT_ACCESS_INDEXER_INDEXER_H
#define VT_ACCESS_INDEXER_INDEXER_H

#include "access/index/index.h"
#include "media/container/video_stream.h"

/* Takes the stream's demuxer as vt_stream_open left it, and leaves it anywhere. `saved`, if not NULL, is
 * checked against the file and used. */
VtStatus vt_index_obtain(VtIndex **index, VtIndex *saved, VtVideoStream *stream, VtDemuxer **demuxer,
                         const VtInterrupt *interrupt, VtError *error);

/* ---- For the files of this folder ---- */

/* What is known of a packet while the index is built. */
typedef struct VtPacketRecord {
    int64_t pts, dts;
    int64_t display_order; /* sorts into showing order; VT_UNKNOWN_ORDER if it could not be read */
    int32_t duration;
    bool has_output : 1, is_random_access : 1, is_idr : 1, is_recovery_point : 1, is_malformed : 1,
        is_irregular : 1;
    bool is_intra_refresh
        : 1; /* a gradual start that is no intra picture: exact only from the next start on */
} VtPacketRecord;

#define VT_UNKNOWN_ORDER INT64_MIN

typedef struct VtIndexBuilder {
    VtVideoStream *stream;
    VtIndex *index;
    const VtInterrupt *interrupt;
    VtError *error;

    VtPacketRecord *records; /* beside index->packets */
    size_t record_capacity, packet_capacity, side_data_capacity, side_data_byte_capacity;
    int32_t start;       /* the first packet that a straight decode is given */
    bool needs_counting; /* something in the stream as a whole rules out the faster methods */
    int safe_reordering; /* beyond this depth a straight decode shows frames out of order, or loses them */
    double coded_fps;    /* from the bitstream, or 0 */
} VtIndexBuilder;

/* table.c and scan.c: fill in the packets, from a demuxer at its first one. */
VtStatus vt_list_table(VtIndexBuilder *build, VtDemuxer *demuxer, bool *trusted);
VtStatus vt_list_by_scanning(VtIndexBuilder *build, VtDemuxer *demuxer);

/* count.c: decodes packets [start, end), sets the picture size, and lists the frames that come out, for the
 * caller to free. */
VtStatus vt_count_frames(VtIndexBuilder *build, int32_t end, VtFrame **frames, int32_t *count);

/* times.c: fills in the times of the index's frames. */
VtStatus vt_assign_times(VtIndexBuilder *build);
/* times.c: holds the last frame's duration, which is mostly a guess, against what the header says. */
void vt_correct_last_duration(VtIndex *index, const VtVideoStream *stream);

/* presentation.c: adds what format 1 lacks. `demuxer` is any of the file, or NULL. */
VtStatus vt_index_complete(VtIndex *index, const VtVideoStream *stream, const VtDemuxer *demuxer,
                           const VtInterrupt *interrupt, VtError *error);

#endif
