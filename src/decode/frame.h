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

/* The picture borrows from the frame or the unpacker. */
VtStatus vt_frame_to_picture(VtPicture *picture, const AVFrame *frame, const VtStream *stream,
                             VtUnpacker *unpacker, VtError *error);
void vt_unpacker_clear(VtUnpacker *unpacker);

#endif
