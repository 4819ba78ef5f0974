/* Decides whether a saved index may be used for a file. */
#ifndef VT_ACCESS_INDEXER_REUSE_H
#define VT_ACCESS_INDEXER_REUSE_H

#include "access/indexer/builder.h"

/* Identifies this build of libavcodec. The result is never 0. */
uint32_t vt_decoder_build(void);
/* Fails if the index is of another file or stream, or exceeds the limits. `demuxer` may be NULL. */
VtStatus vt_check_saved_index(const VtIndexBuilder *build, const VtIndex *saved, const VtDemuxer *demuxer,
                              uint64_t fingerprint);
/* Returns true if the index is of this file, but has to be built again. */
bool vt_saved_index_is_outdated(const VtIndex *saved, const VtVideoStream *stream);

#endif
