/* A picture in memory, as the converter sees it. */
#ifndef VT_CONVERT_PICTURE_H
#define VT_CONVERT_PICTURE_H

#include "base/orientation.h"
#include "convert/view.h"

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

typedef enum VtTransfer { VT_TRANSFER_SDR, VT_TRANSFER_PQ, VT_TRANSFER_HLG } VtTransfer;
enum { VT_PQ_NITS = 10000 }; /* the brightest that PQ can say, in cd/m2 */
typedef enum VtPrimaries { VT_PRIMARIES_BT2020, VT_PRIMARIES_P3, VT_PRIMARIES_BT709 } VtPrimaries;

typedef struct VtComponentFormat {
    int32_t step_bytes;     /* from one sample to the next in a row */
    int32_t shift_bits;     /* unused low bits */
    int32_t log2_x, log2_y; /* subsampling */
} VtComponentFormat;

/* Everything about a picture but its pixels. It has no padding, so that memcmp compares two. */
typedef struct VtPictureFormat {
    int32_t width, height; /* as stored */
    int32_t display_width,
        display_height; /* what views refer to; a picture of another size is scaled to it */
    VtOrientation orientation;
    int32_t model; /* a VtColorModel */
    int32_t full_range;
    int32_t transfer, primaries; /* a VtTransfer and a VtPrimaries, for tone mapping alone */
    int32_t peak_nits;           /* likewise; 0 if unknown */
    int32_t depth_bits;          /* 8 in one byte, 9 to 16 in two */
    int32_t big_endian;
    VtComponentFormat components[3]; /* Y, U, V or R, G, B; grey has only the first */
} VtPictureFormat;

/* Borrows its pixels. Nothing outside the samples is read, so rows need no padding or alignment. */
typedef struct VtPicture {
    VtPictureFormat format;
    const uint8_t *data[3];
    ptrdiff_t stride_bytes[3];
    const uint8_t *alpha; /* or NULL; its samples are of the first component's kind */
    ptrdiff_t alpha_stride_bytes;
    int32_t alpha_step_bytes;
} VtPicture;

/* The codes that a plan writes when it fills planes of a frame, and not a tensor. It has no padding. */
typedef struct VtCoding {
    int32_t model, full_range, depth_bits, shift_bits;
    int32_t channels, signals[3]; /* which of the model's signals each channel holds */
    int32_t step_bytes;           /* room for several channels means that they lie side by side, in order */
    int32_t has_alpha;      /* a fourth byte, which becomes opaque unless the plan carries the source's */
    int32_t log2_x, log2_y; /* so many of the view's pixels are averaged into one */
    int32_t from_chroma;    /* the source's components are U and V, */
    int32_t source_log2_x, source_log2_y; /* and both have this subsampling */
} VtCoding;

static inline int vt_sample_size(const VtPictureFormat *format) { return format->depth_bits > 8 ? 2 : 1; }

#endif
