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
enum { VT_PQ_NITS = 10000 }; /* This is the highest luminance that PQ can encode, in cd/m2. */
typedef enum VtPrimaries { VT_PRIMARIES_BT2020, VT_PRIMARIES_P3, VT_PRIMARIES_BT709 } VtPrimaries;

typedef struct VtComponentFormat {
    int32_t step_bytes;     /* from one sample to the next in a row */
    int32_t shift_bits;     /* unused low bits */
    int32_t log2_x, log2_y; /* subsampling */
} VtComponentFormat;

/* Everything about a picture but its pixels. It has no padding, so that memcmp can compare two of them. */
typedef struct VtPictureFormat {
    int32_t width, height; /* as stored */
    int32_t display_width,
        display_height; /* Views refer to this size. A picture of another size is scaled to it. */
    VtOrientation orientation;
    int32_t model; /* a VtColorModel */
    int32_t full_range;
    int32_t transfer, primaries; /* These are a VtTransfer and a VtPrimaries. Only tone mapping uses them. */
    int32_t peak_nits;           /* Only tone mapping uses this. It is 0 if it is unknown. */
    int32_t depth_bits;          /* A sample of 8 bits takes one byte, and one of 9 to 16 bits takes two. */
    int32_t big_endian;
    VtComponentFormat components[3]; /* These are Y, U, V or R, G, B. Grey has only the first. */
} VtPictureFormat;

/* A picture borrows its pixels. Nothing outside the samples is read, so rows need no padding or alignment. */
typedef struct VtPicture {
    VtPictureFormat format;
    const uint8_t *data[3];
    ptrdiff_t stride_bytes[3];
    const uint8_t *alpha; /* It may be NULL. Its samples have the format of the first component's. */
    ptrdiff_t alpha_stride_bytes;
    int32_t alpha_step_bytes;
} VtPicture;

/* A coding describes the codes that a plan writes when it fills the planes of a frame, and not a tensor. It
 * has no padding. */
typedef struct VtCoding {
    int32_t model, full_range, depth_bits, shift_bits;
    int32_t channels, signals[3]; /* `signals` says which of the model's signals each channel holds. */
    /* If a step has room for several channels, they lie side by side, in order. */
    int32_t step_bytes;
    /* Pixels have a fourth byte, which becomes opaque unless the plan copies the source's alpha. */
    int32_t has_alpha;
    int32_t log2_x, log2_y; /* 2^log2 of the view's pixels are averaged into one, along each axis. */
    int32_t from_chroma;    /* The source's components are U and V. */
    int32_t source_log2_x, source_log2_y; /* In that case, both have this subsampling. */
} VtCoding;

static inline int vt_sample_size(const VtPictureFormat *format) { return format->depth_bits > 8 ? 2 : 1; }

#endif
