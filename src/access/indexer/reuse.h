/* Decides whether a saved index may be used for a file. */
#ifndef VT_ACCESS_INDEXER_REUSE_H
#define VT_ACCESS_INDEXER_REUSE_H

#include "access/indexer/builder.h"

/* Identifies this build of libavcodec. The result is never 0. */
uint32_t vt_decoder_build(void);
/* Tries to restore a container and its stream from an index, as the note "Saved streams" describes.
 * `*container` becomes NULL if the file's header has to be read, and otherwise takes over `source`. */
VtStatus vt_restore_from_index(VtVideoStream *stream, VtContainer **container, VtSource *source,
                               const VtIndex *saved, const VtVideoStreamOptions *options,
                               VtDemuxerOptions demuxing, VtError *error);
/* Gives an index the saved form of a stream that has just been selected. An index that is shared is replaced
 * by a copy, unless it has that form already. */
VtStatus vt_index_keep_stream(VtIndex **index, const VtVideoStream *stream, VtError *error);

/* Fails if the index is of another file or stream, or exceeds the limits. */
VtStatus vt_check_saved_index(const VtIndexBuilder *build, const VtIndex *saved, uint64_t fingerprint);
/* The fingerprint only samples the file. Where the header has been read anyway, this checks all of the index,
 * and compares it with all of an MP4's table. `demuxer` may be NULL. */
VtStatus vt_check_against_header(const VtIndex *saved, const VtDemuxer *demuxer, VtError *error);
/* Returns true if the index is of this file, but has to be built again. */
bool vt_saved_index_is_outdated(const VtIndex *saved, const VtVideoStream *stream);

#endif
