/* What every way of reading a live stream gives the decoder. */
#ifndef VT_LIVE_ARRIVAL_H
#define VT_LIVE_ARRIVAL_H

#include "media/container/video_stream.h"

/* The next picture. One that is known to be damaged has AV_PKT_FLAG_CORRUPT. */
typedef struct VtArrival {
    AVPacket *packet;   /* It belongs to the caller. At the end of the stream its size is 0. */
    bool follows_loss;  /* Packets may be lost before it. */
    bool begins_stream; /* It is the first of a stream, whose codec, parameters and clock may all be new. */
    /* These are on the sender's clock, or NaN if it does not say. */
    double pts_seconds, dts_seconds, duration_seconds;
} VtArrival;

static inline void vt_arrival_clear(VtArrival *arrival) {
    av_packet_unref(arrival->packet);
    *arrival = (VtArrival){arrival->packet, .pts_seconds = NAN, .dts_seconds = NAN, .duration_seconds = NAN};
}

/* What the readers of one stream share. */
typedef struct VtLiveInput {
    VtPipe pipe;
    VtInterrupt interrupt;
    int64_t max_pixels;
    /* This describes the latest stream that has begun. It is valid until the next picture is read. */
    VtVideoStream stream;
} VtLiveInput;

static inline VtStatus vt_input_receive(VtLiveInput *input, int64_t end, VtError *error) {
    return vt_pipe_receive(&input->pipe, end, &input->interrupt, error);
}

#endif
