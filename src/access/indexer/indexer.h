/* Note: building an index.
 *
 * The index must know which packet yields frame i. There are three ways to learn that. Each is slower than
 * the one before it, and is used only when that one meets something that it cannot be sure of.
 *
 * Table (table.c): the packets are listed from an MP4's sample table, and the frames are those packets in
 * order of PTS. The first bytes of a few packets are read to check what the table claims, and the note
 * "Checking a table" says how the rest is checked later.
 *
 * Scanned (scan.c): every packet is read and its headers are parsed, but nothing is decoded. This works when
 * each packet plainly holds one frame or none, and no timestamp contradicts the display order in the
 * bitstream. If the stream does not begin at a random access point, its first GOP is decoded to see which
 * frames come out.
 *
 * Counted (count.c): the whole stream is decoded once, and a hash of each frame is kept. Every later read is
 * checked against those hashes, so nothing has to be assumed about the codec or about where decoding can
 * start. */
#ifndef VT_ACCESS_INDEXER_INDEXER_H
#define VT_ACCESS_INDEXER_INDEXER_H

#include "access/index/index.h"
#include "access/packets/counters.h"
#include "media/container/video_stream.h"

typedef struct VtIndexerOptions {
    const VtVideoStream *stream;
    VtCounters *counters; /* Any decoding is counted here. */
    int64_t max_frames;
    VtIndex *saved;   /* If it is not NULL, it is checked against the file and then used. */
    bool is_restored; /* The stream comes from that index, and not from the file's header. */
    bool scans;       /* A table is not used. */
    /* The index will open the file many times, so what an audit would check each time is checked now. */
    bool is_for_reuse;
} VtIndexerOptions;

/* Gives a new reference to the stream's index. `*demuxer` must be NULL, or stand at the stream's first
 * packet. It may be moved or replaced, and the caller frees it. */
VtStatus vt_index_obtain(VtIndex **index, const VtIndexerOptions *options, VtDemuxer **demuxer,
                         const VtInterrupt *interrupt, VtError *error);

#endif
