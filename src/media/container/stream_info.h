/* What is known about a video stream without decoding it. */
#ifndef VT_MEDIA_CONTAINER_STREAM_INFO_H
#define VT_MEDIA_CONTAINER_STREAM_INFO_H

#include <stdbool.h>
#include <stdint.h>

/* Unknown counts and rates are 0, and unknown times are NaN. The strings are static. */
typedef struct VtStreamInfo {
    int stream_index;
    int width, height; /* This is the display size, after the crop and the rotation. */
    const char *codec, *container;
    bool has_rotation, mirrored;
    int rotation_degrees; /* counter-clockwise */
    bool is_oriented_by_bitstream, is_transposed;
    bool is_tagged_hdr; /* The container tags the stream as PQ or HLG. */
    float peak_nits;    /* This is the peak luminance of HDR, or 0 if it is unknown. */
    int time_base_num, time_base_den;
    int64_t bit_rate, header_frames;
    double header_fps, header_begin_seconds, header_duration_seconds;
} VtStreamInfo;

#endif
