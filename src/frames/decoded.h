/* What comes out of a codec. */
#ifndef VT_FRAMES_DECODED_H
#define VT_FRAMES_DECODED_H

#include "frames/image.h"
#include "media/container/video_stream.h"

/* What a decoded frame says. The strings are FFmpeg's static names, NULL when unspecified. */
typedef struct VtPictureInfo {
    const char *pixel_format, *color_space, *color_range, *color_primaries, *color_transfer, *field_order;
    int bit_depth, log2_chroma_x, log2_chroma_y;
    int aspect_num, aspect_den; /* 1 and 1 unless it has one */
    bool has_aspect;
} VtPictureInfo;

/* Of everything that decides the frame's converted pixels. */
uint32_t vt_frame_hash(const AVFrame *frame);

/* Whether the stream's crop or the user's tags change what the codec gives. */
bool vt_frame_needs_adjusting(const VtVideoStream *stream);
/* Such a frame, which shares the pixels. NULL when out of memory. */
AVFrame *vt_frame_adjusted(const AVFrame *frame, const VtVideoStream *stream);

void vt_frame_describe(VtPictureInfo *info, const AVFrame *frame, const VtVideoStream *stream);

/* It borrows from the frame. */
VtImage vt_frame_image(const AVFrame *frame, const VtVideoStream *stream);

/* A decoded frame that owns its pixels. It is immutable, so any thread may use it. */
typedef struct VtRawFrame {
    AVFrame *frame;
    VtImage image;
} VtRawFrame;

/* Shares the pixels. NULL when out of memory. */
VtRawFrame *vt_raw_frame_new(const AVFrame *frame, const VtVideoStream *stream);
void vt_raw_frame_free(VtRawFrame *frame);

#endif
