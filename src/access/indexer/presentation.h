/* Adds what an index holds beyond its frames: where the file starts, and what the bitstream says about
 * displaying it. An index of format 1 has none of this, and gains it here when it is first used with its
 * file. */
#ifndef VT_ACCESS_INDEXER_PRESENTATION_H
#define VT_ACCESS_INDEXER_PRESENTATION_H

#include "access/index/index.h"
#include "media/container/video_stream.h"

/* `demuxer` is any demuxer of the file, or NULL. */
VtStatus vt_index_complete(VtIndex *index, const VtVideoStream *stream, const VtDemuxer *demuxer,
                           const VtInterrupt *interrupt, VtError *error);

#endif
