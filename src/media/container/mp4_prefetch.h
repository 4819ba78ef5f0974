/* libavformat reads an MP4's top-level boxes one after another, and each would cost a remote source a round
 * trip. This fetches ahead what it is going to read. */
#ifndef VT_MEDIA_CONTAINER_MP4_PREFETCH_H
#define VT_MEDIA_CONTAINER_MP4_PREFETCH_H

#include "media/container/mp4_boxes.h"

/* Zero it. It owns nothing. */
typedef struct VtMp4Prefetch {
    bool has_moov, has_fragment;
    /* These are the entries of an 'sidx' or a 'tfra' that have not been followed yet. */
    VtSpan entries;
    int entry_bytes;
    int offset_at,
        offset_bytes;      /* In a 'tfra', an entry has its fragment's position here. Otherwise both are 0. */
    int64_t next_fragment; /* In an 'sidx', the next entry is of the fragment that begins here. */
    int64_t fetched_until; /* The headers of the fragments that begin before this have been fetched. */
} VtMp4Prefetch;

/* Call it for each top-level box, in order. A failure is left in the reader, which must have a source. */
void vt_mp4_prefetch_for(VtMp4Prefetch *prefetch, VtBoxReader *reader, VtBox box);

#endif
