/* Reads a live stream through libavformat, and does two things that it does not.
 *
 * A sender that restarts, as for a change of size, begins a new recording with a header of its own.
 * libavformat would skip that header, so the bytes are searched for one as they arrive, and its demuxer is
 * stopped there.
 *
 * Its MP4 demuxer remembers every sample of every fragment, so it is replaced from time to time. */
#ifndef VT_LIVE_RECORDINGS_H
#define VT_LIVE_RECORDINGS_H

#include "live/arrival.h"
#include "media/container/elements.h"

/* Zero it, and set `format`. It must not move. */
typedef struct VtRecordings {
    const AVInputFormat *format;
    const VtLiveInput *input;
    VtInterrupt interrupt;
    int64_t searched, next_header;
    VtContainer *container;
    VtDemuxer *demuxer;
    VtExtent last;       /* This is the recording's latest packet. Its size is 0 before the first. */
    uint8_t *mp4_header; /* These are the bytes up to the end of its moov box. */
    int64_t mp4_header_size;
} VtRecordings;

VtStatus vt_recordings_next(VtRecordings *recordings, VtLiveInput *input, VtArrival *arrival, VtError *error);
void vt_recordings_clear(VtRecordings *recordings);

#endif
