/* Reads a live stream through libavformat. A sender that restarts, as for a change of size, begins a new
 * recording with a header of its own. libavformat would skip that header, so the bytes are searched for one
 * as they arrive, and the demuxer is stopped there. */
#ifndef VT_LIVE_RECORDINGS_H
#define VT_LIVE_RECORDINGS_H

#include "live/fragments.h"
#include "media/container/elements.h"

/* Zero it, and set `format`. It must not move. */
typedef struct VtRecordings {
    const AVInputFormat *format;
    VtLiveInput *input;
    VtInterrupt interrupt;
    int64_t searched, next_header;
    VtContainer *container;
    VtDemuxer *demuxer;
    VtExtent last; /* This is the recording's latest packet. Its size is 0 before the first. */
    VtFragments fragments;
} VtRecordings;

VtStatus vt_recordings_next(VtRecordings *recordings, VtLiveInput *input, VtArrival *arrival, VtError *error);
void vt_recordings_clear(VtRecordings *recordings);

#endif
