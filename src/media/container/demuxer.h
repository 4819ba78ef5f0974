/* libavformat over a VtSource. It reads that source and nothing else, and gives whole packets of one stream.
 */
#ifndef VT_MEDIA_CONTAINER_DEMUXER_H
#define VT_MEDIA_CONTAINER_DEMUXER_H

#include "media/ffmpeg/compat.h"
#include "media/source/read_ahead.h"

/* How a container's bytes become one packet per picture. Probing decodes and logs out of our control, so it
 * is left to the containers that nothing else is known about. */
typedef enum VtFraming {
    VT_FRAMING_STORED,     /* the container stores them so */
    VT_FRAMING_MULTIPLEX,  /* MPEG-TS and MPEG-PS: our own parser cuts them */
    VT_FRAMING_ELEMENTARY, /* a raw stream: likewise, and packets lie end to end in the file */
    VT_FRAMING_PROBED,     /* libavformat probes, parses and fills in timestamps */
} VtFraming;

typedef struct VtDemuxer {
    AVFormatContext *format;
    VtFraming framing;
    const VtInterrupt *interrupt; /* the user sets it for each spell of work; may be NULL */

    AVIOContext *io;
    VtReadAhead read_ahead;
    int64_t position, sequential_since;
    VtError failure; /* of the source or the interrupt, which libavformat may take for the end of the file */

    int stream_index;
    bool skips_payloads;
    int packets_given;

    AVCodecParserContext *parser;
    AVCodecContext *parser_context;
    AVPacket *unparsed;
    int64_t parsed_bytes;
    bool input_ended;
} VtDemuxer;

/* `input_format` may be NULL, to find it from the content. */
VtStatus vt_demuxer_open(VtDemuxer **demuxer, VtSource *source, const AVInputFormat *input_format,
                         const VtInterrupt *interrupt, VtError *error);
void vt_demuxer_free(VtDemuxer *demuxer);

bool vt_demuxer_is_mp4(const VtDemuxer *demuxer);

/* The next packet of any stream, as libavformat gives it. At the end, `packet->size` is 0. */
VtStatus vt_demuxer_next_any(VtDemuxer *demuxer, AVPacket *packet, VtError *error);

VtStatus vt_demuxer_select(VtDemuxer *demuxer, int stream_index, const AVCodecParameters *parameters,
                           VtError *error);
/* For MP4, before any packet is read: packets come with true positions, sizes, times and flags, but their
 * data is never read and holds garbage. */
void vt_demuxer_skip_payloads(VtDemuxer *demuxer);
/* The next packet of the selected stream. At the end, `packet->size` is 0. */
VtStatus vt_demuxer_next(VtDemuxer *demuxer, AVPacket *packet, VtError *error);

typedef enum VtSeekUnit { VT_SEEK_TIMESTAMP, VT_SEEK_BYTE } VtSeekUnit;

/* Goes to about there, or fails. Only the packets that follow tell where it landed. */
bool vt_demuxer_seek(VtDemuxer *demuxer, VtSeekUnit unit, int64_t target);

#endif
