/* The chosen video stream of a container, and how its pictures are to be displayed. */
#ifndef VT_MEDIA_CONTAINER_VIDEO_STREAM_H
#define VT_MEDIA_CONTAINER_VIDEO_STREAM_H

#include "base/limits.h"
#include "base/orientation.h"
#include "media/container/container.h"
#include "media/container/stream_info.h"
#include "media/container/track.h"

typedef struct VtVideoStreamOptions {
    int stream_index; /* A negative index chooses the best video stream. */
    int64_t max_pixels;
    int color_space,
        color_range; /* These FFmpeg values override the frames' tags, unless they are negative. */
} VtVideoStreamOptions;

static inline VtVideoStreamOptions vt_video_stream_defaults(void) {
    return (VtVideoStreamOptions){
        .stream_index = -1, .max_pixels = VT_DEFAULT_MAX_PIXELS, .color_space = -1, .color_range = -1};
}

/* It owns nothing. Once its user has completed it, it is constant, and any thread may read it. */
typedef struct VtVideoStream {
    const VtContainer *container;
    const AVCodecParameters *parameters; /* These belong to the container. */
    AVRational aspect;                   /* This is the sample aspect ratio. */
    int track_id;
    int64_t header_position; /* The file describes the stream from about here on. */
    VtCrop crop;
    VtOrientation orientation;
    int color_space, color_range;
    int64_t max_pixels;
    bool is_approximate;     /* Its user sets this, to have it decoded as VtCodecConfig describes. */
    double file_end_seconds; /* This is what the header claims, on the container's clock, or NaN. */
    /* The size in it is left 0 for the user to set, because only the bitstream reliably tells it. */
    VtStreamInfo info;
} VtVideoStream;

/* Chooses a video stream of a container that has just been opened, describes it, and selects it. */
VtStatus vt_video_stream_select(VtVideoStream *stream, VtContainer *container,
                                const VtVideoStreamOptions *options, VtError *error);

/* Applies a display matrix. It does nothing if the matrix is NULL or all zeros, or if the stream has an
 * orientation already. */
void vt_video_stream_orient(VtVideoStream *stream, const int32_t *matrix);

/* Returns true if the crop leaves an odd side of a picture of this size. Only then does its chroma matter. */
bool vt_video_stream_crop_is_odd(const VtVideoStream *stream, int width, int height);
/* Fits the crop to the decoded pictures, and sets the display size. Call it after orienting the stream. */
void vt_video_stream_set_size(VtVideoStream *stream, int width, int height, int log2_chroma_x,
                              int log2_chroma_y);

#endif
