/* Decodes a live stream on a thread of its own, and queues the frames. Any thread may call these functions.
 *
 * Only that thread reads the stream. So a caller who is interrupted, or out of time, has merely stopped
 * waiting, and can go on later. */
#ifndef VT_LIVE_LIVE_H
#define VT_LIVE_LIVE_H

#include "frames/decoded.h"
#include "live/player.h"

typedef struct VtLive VtLive;

typedef struct VtLiveOptions {
    int descriptor;        /* It is duplicated. */
    const uint8_t *prefix; /* These bytes come before the descriptor's, and are copied. */
    size_t prefix_size;
    const char *format; /* If it is NULL, the format is detected. */
    double fps;         /* 0 is every frame. */
    bool drops_late;    /* A full queue loses its oldest frame, and does not hold up decoding. */
    int threads;        /* 0 is every core that is allowed. */
    int64_t max_pixels;
} VtLiveOptions;

typedef struct VtLiveFrame {
    VtRawFrame *raw;
    int64_t index;
    double pts_seconds, duration_seconds;
} VtLiveFrame;

/* The first frame decides these, and later ones are shown in the same way. */
typedef struct VtLiveDisplay {
    int width, height;
    int aspect_num, aspect_den;
    bool is_transposed;
} VtLiveDisplay;

/* It does not wait for the stream. */
VtStatus vt_live_open(VtLive **live, const VtLiveOptions *options, VtError *error);
/* Waits for a frame, and takes up to `most`, which the caller frees. There are none once the stream has ended
 * or is closed. If late frames are dropped, these are the newest, and as many are kept from then on. */
VtStatus vt_live_take(VtLive *live, VtLiveFrame *frames, size_t most, size_t *count,
                      const VtInterrupt *interrupt, VtError *error);
/* Call this only after a frame has been taken. */
VtLiveDisplay vt_live_display(const VtLive *live);
const VtLiveCounts *vt_live_counts(const VtLive *live);
/* Ends the waits of other threads, and releases all but the counts. */
void vt_live_close(VtLive *live);
void vt_live_free(VtLive *live);

#endif
