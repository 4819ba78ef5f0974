/* Splits the bytes of a multiplex or a raw stream into one packet for each picture, with the demuxer's
 * parser. */
#ifndef VT_MEDIA_CONTAINER_SPLITTER_H
#define VT_MEDIA_CONTAINER_SPLITTER_H

#include "media/container/demuxer.h"

/* Does what vt_demuxer_next does, for a demuxer that has a parser. */
VtStatus vt_split_next(VtDemuxer *demuxer, AVPacket *packet, VtError *error);

#endif
