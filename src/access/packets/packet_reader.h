/* Gets any packet of an index by its number: straight from the file where its bytes lie in one piece, and
 * through a demuxer otherwise. A demuxer's seeks land anywhere, so packets are recognised by position, size
 * and hash. */
#ifndef VT_ACCESS_PACKETS_PACKET_READER_H
#define VT_ACCESS_PACKETS_PACKET_READER_H

#include "access/index/index.h"
#include "media/container/video_stream.h"

/* For one thread at a time. */
typedef struct VtPacketReader {
    const VtVideoStream *stream;
    const VtIndex *index;
    VtReadAhead read_ahead;
    AVPacket *packet;
    bool needs_demuxer;
    VtDemuxer *demuxer;
    int32_t demuxer_next; /* the number of the packet that it gives next, or -1 if unknown */
} VtPacketReader;

VtPacketReader vt_packet_reader(const VtVideoStream *stream, const VtIndex *index);
void vt_packet_reader_clear(VtPacketReader *reader);

/* `*packet` is the fetcher's, valid until the next call, or NULL if the file ends before it does. Packets up
 * to `horizon` will be wanted next. */
VtStatus vt_read_packet(VtPacketReader *reader, int32_t number, int32_t horizon, const VtInterrupt *interrupt,
                        AVPacket **packet, VtError *error);

#endif
