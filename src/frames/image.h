/* From frames in any of FFmpeg's formats to the converter's pictures. */
#ifndef VT_FRAMES_IMAGE_H
#define VT_FRAMES_IMAGE_H

#include "frames/description.h"

/* Shown as it is stored. It borrows from the frame. */
VtImage vt_image_of(const AVFrame *frame);

/* Room for the formats that the converter cannot read. Zero to begin; for one thread at a time. */
typedef struct VtUnpacker {
    struct SwsContext *scaler;
    AVFrame *padded, *unpacked;
} VtUnpacker;

/* The picture borrows from the image or the unpacker. */
VtStatus vt_image_to_picture(VtPicture *picture, const VtImage *image, VtUnpacker *unpacker, VtError *error);
void vt_unpacker_clear(VtUnpacker *unpacker);

#endif
