/* What comes out of a codec. */
#ifndef VT_FRAMES_DECODED_H
#define VT_FRAMES_DECODED_H

#include "frames/image.h"
#include "media/container/video_stream.h"

static inline bool vt_frame_is_corrupt(const AVFrame *frame) {
    return frame->decode_error_flags || frame->flags & AV_FRAME_FLAG_CORRUPT;
}

/* Of everything that decides the frame's converted pixels. */
uint32_t vt_frame_hash(const AVFrame *frame);

/* Whether the stream's crop or the user's tags change what the codec gives. */
bool vt_frame_needs_adjusting(const VtVideoStream *stream);
/* Such a frame, which shares the pixels. NULL when out of memory. */
AVFrame *vt_frame_adjusted(const AVFrame *frame, const VtVideoStream *stream);

void vt_frame_describe(VtPictureInfo *info, const AVFrame *frame, const VtVideoStream *stream);

/* It borrows from the frame. */
VtImage vt_frame_image(const AVFrame *frame, const VtVideoStream *stream);

struct VtRawFrame {
    AVFrame *frame;
    VtImage image;
};

/* Shares the pixels. NULL when out of memory. */
VtRawFrame *vt_raw_frame_new(const AVFrame *frame, const VtVideoStream *stream);

#endif
