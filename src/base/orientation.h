/* Rotations by right angles, and mirroring. */
#ifndef VT_BASE_ORIENTATION_H
#define VT_BASE_ORIENTATION_H

#include <stdbool.h>
#include <stdint.h>

enum { VT_DISPLAY_MATRIX_SIZE = 9 };

/* To display a stored picture, transpose it first and then mirror it. */
typedef struct VtOrientation {
    int32_t transposed, mirror_x, mirror_y;
} VtOrientation;

static inline bool vt_orientation_is_set(VtOrientation orientation) {
    return orientation.transposed || orientation.mirror_x || orientation.mirror_y;
}

/* Rounds a display matrix to right angles. The matrix takes (x, y) to (m0 x + m3 y, m1 x + m4 y). */
static inline VtOrientation vt_orientation_of_matrix(const int32_t *m) {
    bool transposed = (int64_t)m[1] * m[1] > (int64_t)m[0] * m[0];
    return (VtOrientation){transposed, m[transposed ? 3 : 0] < 0, m[transposed ? 1 : 4] < 0};
}

#endif
