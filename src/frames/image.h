/* From frames in any of FFmpeg's formats to the converter's pictures. */
#ifndef VT_FRAMES_IMAGE_H
#define VT_FRAMES_IMAGE_H

#include "frames/description.h"
#include "gpu/memory.h"

/* A frame in any of FFmpeg's formats. It borrows its pixels. */
typedef struct VtImage {
    VtDescription description;
    uint8_t *planes[4];
    ptrdiff_t strides[4][3]; /* These are in bytes, along the dimensions of VtPlaneShape. */
    /* If this is false, only the rows have a stride, and each row has FFmpeg's layout. */
    bool is_strided;
    int display_width, display_height; /* Views refer to this size. */
    VtOrientation orientation;
    float peak_nits; /* This is the peak luminance of HDR, or 0 if it is unknown. */
    VtResidence residence;
    int depth_bits; /* Unless this is 0, only this many top bits of each sample are significant. */
} VtImage;

/* Completes an image whose description, planes and strides are set. It will be displayed as it is stored, and
 * `is_strided` is set if necessary. */
VtStatus vt_image_complete(VtImage *image, VtError *error);
/* Gives an orientation to an image that has none yet. */
void vt_image_orient(VtImage *image, VtOrientation orientation);
/* Returns true if the address range of any of its planes overlaps these bytes. */
bool vt_image_overlaps(const VtImage *image, const uint8_t *data, size_t size);

/* Returns an image that borrows the frame's pixels, and is displayed as it is stored. */
VtImage vt_image_of(const AVFrame *frame);

/* Scratch frames for the formats that the converter cannot read directly. A zeroed unpacker is ready for use,
 * by one thread at a time. */
typedef struct VtUnpacker {
    struct SwsContext *scaler;
    AVFrame *padded, *unpacked;
} VtUnpacker;

/* The picture borrows from the image or the unpacker. */
VtStatus vt_image_to_picture(VtPicture *picture, const VtImage *image, VtUnpacker *unpacker, VtError *error);
void vt_unpacker_clear(VtUnpacker *unpacker);

#endif
