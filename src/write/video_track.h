/* Converts images to what a video encoder takes, and numbers them. */
#ifndef VT_WRITE_VIDEO_TRACK_H
#define VT_WRITE_VIDEO_TRACK_H

#include "frames/converter.h"
#include "write/encoder.h"
#include "write/palette.h"

/* A zeroed track is closed. */
typedef struct VtVideoTrack {
    AVCodecContext *encoder;
    VtDescription stored;
    VtConverter converter;
    AVFrame *frame;    /* It holds the converted pixels. */
    AVFrame *borrowed; /* It points at an image that needs no conversion. */
    AVFrame *rgb;      /* This and the next are for a palette. */
    VtPaletteMaker *palette_maker;
    int64_t frame_count;
} VtVideoTrack;

/* After a failure the track is closed. */
VtStatus vt_video_track_open(VtVideoTrack *track, const VtEncoding *encoding, const VtDescription *stored,
                             const VtMuxer *muxer, VtError *error);
/* The image must have the stored size. It is taken as it is stored, whatever its orientation. */
VtStatus vt_video_track_add(VtVideoTrack *track, const VtImage *image, VtMuxer *muxer, VtError *error);
void vt_video_track_close(VtVideoTrack *track);

#endif
