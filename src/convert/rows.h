/* What the routes share: getting a picture's samples into rows that the kernels can read. */
#ifndef VT_CONVERT_ROWS_H
#define VT_CONVERT_ROWS_H

#include "convert/plan.h"

/* Rows of plain samples, in the picture itself or in scratch. */
typedef struct VtRows {
    const uint8_t *data;
    ptrdiff_t stride;
} VtRows;

/* The part of one component that is wanted. */
typedef struct VtRegion {
    const uint8_t *first;
    ptrdiff_t step, stride;
    int width, height;
} VtRegion;

/* If a picture's three components are neighbouring bytes, this returns the first of them. Otherwise it
 * returns NULL. */
const uint8_t *vt_packed_pixels(const VtPlan *plan, const VtPicture *picture);
/* Returns true if the kernels can read the region in place. */
bool vt_region_is_plain(const VtPlan *plan, int component, VtRegion region);
void vt_region_gather(const VtPlan *plan, int component, VtRegion region, uint8_t *out, ptrdiff_t out_stride);
VtRows vt_plain_rows(const VtPlan *plan, int component, VtRegion region);
/* Gathers all three components at once, given the first one's region. `packed` comes from
 * vt_packed_pixels. */
void vt_split_rows(const VtPlan *plan, const VtPicture *picture, const uint8_t *packed, VtRegion region,
                   VtRows rows[3]);

#endif
