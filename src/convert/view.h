/* What the output looks like: its geometry and any change of colour, which are a view, and the format of its
 * values. */
#ifndef VT_CONVERT_VIEW_H
#define VT_CONVERT_VIEW_H

#include <string.h>

#include "base/tensor_types.h"

/* One axis of the output. The steps apply in the order of the fields: take a span of the displayed picture,
 * optionally reverse it, scale it, take a span of the result, optionally reverse that, and place it in the
 * output. The rest of the output gets the fill colour. */
typedef struct VtAxis {
    int32_t source_start, source_size, source_reversed;
    int32_t scaled_size;
    int32_t kept_start, kept_size, kept_reversed;
    int32_t output_start, output_size;
} VtAxis;

/* A clip's own affine map of R'G'B' from 0 to 1, such as a colour jitter. The rows give R, G and B, and the
 * fourth column is the constant term. Unless it is set, the colours stay as they are. */
typedef struct VtTwist {
    int32_t is_set;
    float rows[3][4];
} VtTwist;

/* A list of transforms, folded into one. If `transposed` is set, x runs along the height of the
 * displayed picture. */
typedef struct VtView {
    VtAxis x, y;
    int32_t transposed;
    int32_t interpolation; /* a VtInterpolation */
    VtTwist twist;
} VtView;

/* A channel's value v, from 0 to 1, is stored as v * scale + bias. Integer types ignore both and span their
 * whole range. `fill` is such a v, but it may lie outside 0 to 1. All three arrays are in the output's
 * channel order. */
typedef struct VtOutputFormat {
    VtDtype dtype;
    VtLayout layout;
    VtColor color;
    double scale[3], bias[3], fill[3];
    bool tone_map;
} VtOutputFormat;

/* Returns the view that resizes a whole picture. */
VtView vt_view_whole(int width, int height, int new_width, int new_height, VtInterpolation interpolation);

/* A view has no padding, and floats that are equal but for their bits only cost a second plan. */
static inline bool vt_views_match(const VtView *a, const VtView *b) {
    return memcmp((const void *)a, (const void *)b, sizeof *a) == 0;
}

/* Checks that a view lies within a picture of this display size. */
VtStatus vt_view_check(const VtView *view, int display_width, int display_height, VtError *error);

#endif
