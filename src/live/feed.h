/* Gives the pictures of a live stream in any format. */
#ifndef VT_LIVE_FEED_H
#define VT_LIVE_FEED_H

#include "live/detection.h"
#include "live/elementary.h"
#include "live/jpegs.h"
#include "live/recordings.h"

/* Zero it, and fill in the input's pipe, interrupt and limit. It must not move. */
typedef struct VtFeed {
    VtLiveInput input;
    bool has_format;
    VtLiveKind kind;
    VtElementary elementary;
    VtJpegs jpegs;
    VtRecordings recordings;
} VtFeed;

/* Without this call, the format is detected. */
void vt_feed_set_format(VtFeed *feed, VtLiveFormat format);
/* Waits for the next picture, and replaces what `arrival` held. Do not call it after the end or a failure. */
VtStatus vt_feed_next(VtFeed *feed, VtArrival *arrival, VtError *error);
void vt_feed_clear(VtFeed *feed);

#endif
