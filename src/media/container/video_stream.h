/* The chosen video stream: what its container says about it. */
#ifndef VT_MEDIA_CONTAINER_VIDEO_STREAM_H
#define VT_MEDIA_CONTAINER_VIDEO_STREAM_H

#include <stdatomic.h>

#include "convert/picture.h"
#include "media/container/track.h"

/* Constant once open, but for the counters. Shared by all of a decoder's threads. */
typedef struct VtVideoStream {
    VtSource *source; /* borrowed */
    const AVInputFormat *container;
    AVCodecParameters *parameters;
    const AVCodec *codec;
    AVRational aspect;
    VtCrop crop;
    VtOrientation orientation;
    int color_space, color_range; /* what overrides the frames' tags, or negative */
    double file_end_seconds;      /* as the header claims, on the container's clock; or NaN */
    VtStreamInfo info;            /* its size is the index's to find */
    int64_t max_pixels, max_frames;
    _Atomic int64_t seeks, frames_decoded, frames_converted;
} VtVideoStream;

/* `*demuxer` is left selected at the stream's first packet, or NULL if packets had to be read to choose it.
 * The caller frees it and clears the stream, also after a failure. */
VtStatus vt_stream_open(VtVideoStream *stream, VtDemuxer **demuxer, VtSource *source,
                        const VtDecoderOptions *options, const VtInterrupt *interrupt, VtError *error);
void vt_stream_clear(VtVideoStream *stream);

/* Replaces `*demuxer` by a new one, selected at the stream's first packet. */
VtStatus vt_stream_rewind(const VtVideoStream *stream, VtDemuxer **demuxer, const VtInterrupt *interrupt,
                          VtError *error);

/* Applies a display matrix of nine values, unless it is NULL or empty, or the picture is turned already. */
void vt_video_stream_orient(VtVideoStream *stream, const int32_t *matrix);

/* start.c: the start of the file on the container's clock, which is not after the stream's first frame.
 * `open` is any demuxer of the file, or NULL; it may save opening another. */
VtStatus vt_find_file_start(const VtVideoStream *stream, const VtDemuxer *open, double first_frame_seconds,
                            bool begins_with_first_frame, double *seconds, const VtInterrupt *interrupt,
                            VtError *error);

VtStatus vt_stream_check_size(const VtVideoStream *stream, int width, int height, VtError *error);
VtStatus vt_stream_check_length(const VtVideoStream *stream, int64_t frames, VtError *error);

#endif
