/* Frames that are given as arrays: checking floats, and rounding them to the integers that the converter
 * reads. */
#ifndef VT_WRITE_ARRAY_H
#define VT_WRITE_ARRAY_H

#include "frames/image.h"

/* It borrows its values. */
typedef struct VtArray {
    const uint8_t *data;
    VtDtype dtype;
    VtColor color;               /* This gives the order of three or four channels. */
    int height, width, channels; /* There are 1, 3 or 4 channels. */
    ptrdiff_t strides[3];        /* These are in bytes, in the same order. */
} VtArray;

/* Floats at `low` are black, and those at `high` are white. */
typedef struct VtValueRange {
    float low, high;
} VtValueRange;

/* A zeroed one is ready for use, by one thread at a time. */
typedef struct VtRounder {
    float *line;
    uint8_t *rounded;
    size_t line_capacity, rounded_capacity;
} VtRounder;

typedef struct VtValueCheck {
    bool is_finite;
    /* Nearly all values lie within the range, or so near it that they are a model's overshoot. */
    bool fits;
    VtValueRange found; /* It is set only if they are finite and do not fit. */
} VtValueCheck;

/* Floats count as 16 bits. */
VtDescription vt_array_description(const VtArray *array);
/* Integers always fit. */
VtStatus vt_array_check(VtRounder *rounder, const VtArray *array, VtValueRange range, VtValueCheck *check,
                        VtError *error);
/* The image borrows from the array or the rounder. Floats are clipped, and become integers of `item_bytes`.
 */
VtStatus vt_array_to_image(VtRounder *rounder, const VtArray *array, VtValueRange range, int item_bytes,
                           VtImage *image, VtError *error);
void vt_rounder_clear(VtRounder *rounder);

#endif
