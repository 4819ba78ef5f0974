/* Recognises a live stream from as few bytes as possible, wherever in it the receiver has joined. */
#ifndef VT_LIVE_DETECTION_H
#define VT_LIVE_DETECTION_H

#include "live/arrival.h"

typedef enum VtLiveKind { VT_LIVE_TRANSPORT, VT_LIVE_RAW, VT_LIVE_JPEG, VT_LIVE_CONTAINER } VtLiveKind;

typedef struct VtLiveFormat {
    VtLiveKind kind;
    enum AVCodecID codec;         /* This is for a raw stream. */
    const AVInputFormat *demuxer; /* This is for a container. */
} VtLiveFormat;

/* `name` is that of one of FFmpeg's demuxers. */
VtStatus vt_live_format_named(VtLiveFormat *format, const char *name, VtError *error);
VtStatus vt_live_format_detect(VtLiveFormat *format, VtLiveInput *input, VtError *error);

#endif
