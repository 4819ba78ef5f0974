/* Reads any packet of an index by its number. It reads straight from the file if the packet's bytes are
 * stored in one piece, and otherwise through a demuxer. A demuxer's seeks are imprecise, so packets are
 * recognised by their position, size and hash. */
#ifndef VT_ACCESS_PACKETS_PACKET_READER_H
#define VT_ACCESS_PACKETS_PACKET_READER_H

#include "access/index/index.h"
#include "media/container/video_stream.h"

/* One thread at a time may use it. The stream and the index are borrowed. */
typedef struct VtPacketReader {
    const VtVideoStream *stream;
    const VtIndex *index;
    VtReadAhead read_ahead;
    AVPacket *packet;
    bool needs_demuxer;
    VtDemuxer *demuxer;
    /* This is the number of the packet that the demuxer gives next, or -1 if it is unknown. */
    int32_t demuxer_next;
} VtPacketReader;

VtPacketReader vt_packet_reader(const VtVideoStream *stream, const VtIndex *index);
void vt_packet_reader_clear(VtPacketReader *reader);

/* `*packet` belongs to the reader, and is valid until the next call. It is NULL if the file is cut off before
 * the packet ends. The packets up to `horizon` will be wanted next. */
VtStatus vt_read_packet(VtPacketReader *reader, int32_t number, int32_t horizon, const VtInterrupt *interrupt,
                        AVPacket **packet, VtError *error);

#endif
