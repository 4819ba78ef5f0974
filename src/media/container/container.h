/* Note: containers.
 *
 * A container owns a source, lists the streams in it, and gives the packets of the stream that is selected.
 * Packets come in decoding order, with the container's own timestamps, and each holds one whole picture. The
 * source may be forward-only.
 *
 * A seekable source can also serve more demuxers, each with a position of its own. Random access opens one
 * for each thread that needs it. */
#ifndef VT_MEDIA_CONTAINER_CONTAINER_H
#define VT_MEDIA_CONTAINER_CONTAINER_H

#include "media/container/demuxer.h"

/* What the container says about one of its streams, of any media type. */
typedef struct VtStreamEntry {
    AVCodecParameters *parameters;
    AVRational time_base; /* This is the unit of the packets' timestamps. */
    int disposition;      /* AV_DISPOSITION_* flags */
    int packet_count;     /* It is 0, 1, or 2 for more than one, which is enough to recognise a still. */
    bool is_auxiliary;    /* It holds the alpha or the depth of another video stream. */
} VtStreamEntry;

/* The first five fields do not change after opening, so any thread may read them and open demuxers. Only one
 * thread at a time may call the functions that take a mutable container. */
typedef struct VtContainer {
    VtSource *source;
    const AVInputFormat *format;
    VtDemuxerOptions options;
    VtStreamEntry *streams;
    int stream_count;

    VtDemuxer *demuxer;       /* It read the header. After selecting, it may be NULL until the next read. */
    bool has_counted_packets; /* That demuxer has gone past the first packets, to list the streams. */
    int selected;             /* It is -1 until a stream is selected. */
} VtContainer;

/* Opens a container, and takes over `source` even when it fails. Some formats reveal their streams only as
 * packets arrive. Those are read until `wanted_stream` has appeared or, if that is negative, any video
 * stream. */
VtStatus vt_container_open(VtContainer **container, VtSource *source, int wanted_stream,
                           VtDemuxerOptions options, const VtInterrupt *interrupt, VtError *error);
/* Frees the source too. Demuxers that were opened or taken from the container must be freed first. */
void vt_container_free(VtContainer *container);

bool vt_container_is_cover_art(const VtContainer *container, const VtStreamEntry *stream);
/* Finds the best video stream. If `asked` is not negative, it checks that this stream is video instead. */
VtStatus vt_container_choose_video(const VtContainer *container, int asked, int *stream_index,
                                   VtError *error);

/* Selects the stream whose packets will be read. Call it once. */
VtStatus vt_container_select(VtContainer *container, int stream_index, VtError *error);
/* Reads the next packet of the selected stream. At the end, `packet->size` is 0. */
VtStatus vt_container_read(VtContainer *container, AVPacket *packet, const VtInterrupt *interrupt,
                           VtError *error);

/* Frees `*demuxer`, which may be NULL, and replaces it by a new one at the first packet of a stream. The
 * caller frees that one, even after a failure. */
VtStatus vt_container_open_demuxer(const VtContainer *container, int stream_index, VtDemuxer **demuxer,
                                   const VtInterrupt *interrupt, VtError *error);
/* Hands the container's own demuxer over to the caller, which saves reading the header again. Call it after
 * selecting and before reading. Returns NULL if no demuxer stands at the first packet. */
VtDemuxer *vt_container_take_demuxer(VtContainer *container);

#endif
