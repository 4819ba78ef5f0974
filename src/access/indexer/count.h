/* The sequential decode that defines what frame i is, for streams whose headers cannot be trusted to tell. */
#ifndef VT_ACCESS_INDEXER_COUNT_H
#define VT_ACCESS_INDEXER_COUNT_H

#include "access/indexer/builder.h"

/* Decodes the packets from the builder's `start` up to `end`, and sets the picture size. It lists the frames
 * that come out in `*frames`, which the caller frees. */
VtStatus vt_count_frames(VtIndexBuilder *build, int32_t end, VtFrame **frames, int32_t *count);

#endif
