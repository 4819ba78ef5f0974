/* A picture in memory, as the converter sees it. */
#ifndef VT_CONVERT_PICTURE_H
#define VT_CONVERT_PICTURE_H

#include "vidtensor.h"

typedef enum VtColorModel {
    VT_MODEL_GRAY,
    VT_MODEL_RGB,
    VT_MODEL_BT601,
    VT_MODEL_BT709,
    VT_MODEL_BT2020,
    VT_MODEL_FCC,
    VT_MODEL_SMPTE240,
    VT_MODEL_YCGCO,
} VtColorModel;

/* How a stored picture is shown: transposed first, then mirrored. */
typedef struct VtOrientation {
    int32_t transposed, mirror_x, mirror_y;
} VtOrientation;

typedef struct VtComponentFormat {
    int32_t step_bytes;     /* from one sample to the next in a row */
    int32_t shift_bits;     /* unused low bits */
    int32_t log2_x, log2_y; /* subsampling */
} VtComponentFormat;

/* Everything about a picture but its pixels. It has no padding, so that memcmp compares two. */
typedef struct VtPictureFormat {
    int32_t width, height;             /* as stored */
    int32_t shown_width, shown_height; /* what views refer to; a picture of another size is scaled to it */
    VtOrientation orientation;
    int32_t model; /* a VtColorModel */
    int32_t full_range;
    int32_t depth_bits; /* 8 in one byte, 9 to 16 in two */
    int32_t big_endian;
    VtComponentFormat components[3]; /* Y, U, V or R, G, B; grey has only the first */
} VtPictureFormat;

/* Borrows its pixels. Nothing outside the samples is read, so rows need no padding or alignment. */
typedef struct VtPicture {
    VtPictureFormat format;
    const uint8_t *data[3];
    ptrdiff_t stride_bytes[3];
} VtPicture;

static inline int vt_sample_size(const VtPictureFormat *format) { return format->depth_bits > 8 ? 2 : 1; }

#endif
