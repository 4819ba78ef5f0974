/* From frames in any of FFmpeg's formats to the converter's pictures. */
#ifndef VT_FRAMES_IMAGE_H
#define VT_FRAMES_IMAGE_H

#include "frames/description.h"
#include "gpu/memory.h"

/* A frame in any of FFmpeg's formats. It borrows its pixels. */
typedef struct VtImage {
    VtDescription description;
    uint8_t *planes[4];
    ptrdiff_t strides[4][3]; /* in bytes, along the sides of VtPlaneShape */
    bool is_strided;         /* or else only rows have a stride, and within them all lies as FFmpeg has it */
    int display_width, display_height; /* what views refer to */
    VtOrientation orientation;
    float peak_nits; /* of HDR, or 0 if unknown */
    VtResidence residence;
    int depth_bits; /* unless 0, only so many top bits of each sample count */
} VtImage;

/* For an image whose description, planes and strides are set: has it shown as it is stored, and sets
 * `is_strided` if need be. */
VtStatus vt_image_complete(VtImage *image, VtError *error);
/* Has an image that is shown as it is stored shown in this orientation instead. */
void vt_image_orient(VtImage *image, VtOrientation orientation);
/* Whether any of its planes lies in or around these bytes. */
bool vt_image_overlaps(const VtImage *image, const uint8_t *data, size_t size);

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
