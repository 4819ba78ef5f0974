/* The sizes and ranges of the enums that vidtensor.h describes a tensor with. */
#ifndef VT_BASE_TENSOR_TYPES_H
#define VT_BASE_TENSOR_TYPES_H

#include "vidtensor.h"

enum { VT_DTYPE_COUNT = VT_BFLOAT16 + 1, VT_LAYOUT_COUNT = VT_CNHW + 1, VT_COLOR_COUNT = VT_GRAY + 1 };
enum { VT_INTERPOLATION_COUNT = VT_LANCZOS + 1 };

static inline size_t vt_dtype_size(VtDtype dtype) {
    return dtype == VT_UINT8 ? 1 : dtype == VT_FLOAT32 ? 4 : 2;
}

static inline int vt_color_channels(VtColor color) { return color == VT_GRAY ? 1 : 3; }

#endif
