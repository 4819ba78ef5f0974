/* From FFmpeg's frames to the converter's pictures. */
#ifndef VT_DECODE_FRAME_H
#define VT_DECODE_FRAME_H

#include "demux/stream.h"

static inline bool vt_frame_is_corrupt(const AVFrame *frame) {
    return frame->decode_error_flags || frame->flags & AV_FRAME_FLAG_CORRUPT;
}

/* Of everything that decides the frame's converted pixels. */
uint32_t vt_frame_hash(const AVFrame *frame);

void vt_frame_describe(VtPictureInfo *info, const AVFrame *frame, const VtStream *stream);

/* Room for the formats that the converter cannot read. Zero to begin; for one thread at a time. */
typedef struct VtUnpacker {
    struct SwsContext *scaler;
    AVFrame *unpacked;
} VtUnpacker;

/* A frame, and how it is shown. Only one from vt_raw_frame_clone owns its AVFrame. */
struct VtRawFrame {
    const AVFrame *frame;
    int shown_width, shown_height;
    VtOrientation orientation;
};

static inline VtRawFrame vt_raw_frame_of(const AVFrame *frame, const VtStream *stream) {
    return (VtRawFrame){frame, stream->info.width, stream->info.height, stream->orientation};
}

/* Shares the pixels. NULL when out of memory. */
VtRawFrame *vt_raw_frame_clone(const VtRawFrame *raw);

/* The picture borrows from the frame or the unpacker. */
VtStatus vt_frame_to_picture(VtPicture *picture, const VtRawFrame *raw, VtUnpacker *unpacker, VtError *error);
void vt_unpacker_clear(VtUnpacker *unpacker);

#endif
