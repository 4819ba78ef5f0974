/* Gets any packet of an index by its number: straight from the file where its bytes lie in one piece, and
 * through a demuxer otherwise. A demuxer's seeks land anywhere, so packets are recognised by position, size
 * and hash. */
#ifndef VT_DECODE_FETCHER_H
#define VT_DECODE_FETCHER_H

#include "demux/stream.h"
#include "index/index.h"

/* For one thread at a time. */
typedef struct VtFetcher {
    const VtStream *stream;
    const VtIndex *index;
    VtWindow window;
    AVPacket *packet;
    bool needs_demuxer;
    VtDemuxer *demuxer;
    int32_t demuxer_next; /* the number of the packet that it gives next, or -1 if unknown */
} VtFetcher;

VtFetcher vt_fetcher(const VtStream *stream, const VtIndex *index);
void vt_fetcher_clear(VtFetcher *fetcher);

/* `*packet` is the fetcher's, valid until the next call, or NULL if the file ends before it does. Packets up
 * to `horizon` will be wanted next. */
VtStatus vt_fetch(VtFetcher *fetcher, int32_t number, int32_t horizon, const VtInterrupt *interrupt,
                  AVPacket **packet, VtError *error);

#endif
