#include "live/feed.h"

void vt_feed_set_format(VtFeed *feed, VtLiveFormat format) {
    feed->has_format = true;
    feed->kind = format.kind;
    feed->elementary.raw_codec = format.codec;
    feed->recordings.format = format.demuxer;
}

VtStatus vt_feed_next(VtFeed *feed, VtArrival *arrival, VtError *error) {
    vt_arrival_clear(arrival);
    VT_TRY(vt_poll(&feed->input.interrupt, error));
    if (!feed->has_format) {
        VtLiveFormat format;
        VT_TRY(vt_live_format_detect(&format, &feed->input, error));
        vt_feed_set_format(feed, format);
    }
    switch (feed->kind) {
    case VT_LIVE_JPEG: return vt_jpegs_next(&feed->jpegs, &feed->input, arrival, error);
    case VT_LIVE_CONTAINER: return vt_recordings_next(&feed->recordings, &feed->input, arrival, error);
    case VT_LIVE_TRANSPORT:
    case VT_LIVE_RAW: break;
    }
    return vt_elementary_next(&feed->elementary, &feed->input, arrival, error);
}

void vt_feed_clear(VtFeed *feed) {
    vt_elementary_clear(&feed->elementary);
    vt_jpegs_clear(&feed->jpegs);
    vt_recordings_clear(&feed->recordings);
    vt_pipe_clear(&feed->input.pipe);
}
