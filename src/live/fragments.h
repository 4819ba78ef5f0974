/* Follows the boxes of a live MP4, so that a new demuxer can take over at a fragment. That is needed after a
 * loss, which libavformat cannot get past, and from time to time, since it remembers every sample. */
#ifndef VT_LIVE_FRAGMENTS_H
#define VT_LIVE_FRAGMENTS_H

#include "live/arrival.h"

/* A zeroed one follows nothing. */
typedef struct VtFragments {
    uint8_t *header; /* These are the bytes up to the end of the moov box. */
    int64_t header_size;
    int64_t last_box, next_box; /* All boxes before the next have had sound headers. */
    bool is_broken;             /* No box begins at `next_box`, so bytes were lost since `last_box`. */
} VtFragments;

/* Reads the header, at the start of the pipe. It refuses an MP4 that cannot be read forwards. */
VtStatus vt_fragments_open(VtFragments *fragments, VtLiveInput *input, VtError *error);
/* Looks at the boxes that have arrived. Returns where they break off, or VT_NOT_FOUND. */
int64_t vt_fragments_follow(VtFragments *fragments, const VtPipe *pipe);
/* Waits for the first fragment from `from` on. Its position is VT_NOT_FOUND if the stream ends first. */
VtStatus vt_fragments_find(VtLiveInput *input, int64_t from, int64_t *position, VtError *error);
/* Replaces the demuxer by one that begins at a fragment. After a break, the pipe's positions may change. */
VtStatus vt_fragments_resume(VtFragments *fragments, VtLiveInput *input, int64_t position,
                             VtDemuxer **demuxer, VtError *error);
void vt_fragments_clear(VtFragments *fragments);

#endif
