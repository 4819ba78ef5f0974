/* A picture's components, grouped by the rows that they share; and the way of a picture onto a GPU. */
#ifndef VT_GPU_PLANES_H
#define VT_GPU_PLANES_H

#include "convert/picture.h"
#include "gpu/memory.h"

enum { VT_ALPHA = 3 };

typedef struct VtPlane {
    const uint8_t *data; /* of the component that comes first in memory */
    ptrdiff_t stride_bytes, step_bytes;
    int width, height;
    int pixel_bytes; /* from there to the end of the last component's sample */
    bool is_dense;   /* its rows run forwards, with few bytes that are not its own */
} VtPlane;

typedef struct VtPlanes {
    VtPlane planes[4];
    int count;
    int32_t plane_of[4], offset_bytes[4]; /* for each component, and for VT_ALPHA */
} VtPlanes;

VtPlanes vt_planes_of(const VtPicture *picture, int components, bool with_alpha);

/* For a dense one. */
static inline size_t vt_plane_row_bytes(const VtPlane *plane) {
    return (size_t)((plane->width - 1) * plane->step_bytes + plane->pixel_bytes);
}

/* Both copy a picture to new memory, on the GPU's stream for transfers, and point the picture there. The
 * source is not needed after they return. The caller releases `*memory`, also after a failure. */
VtStatus vt_picture_upload(VtPicture *picture, VtGpuMemory **memory, size_t *size, const VtGpu *gpu,
                           bool with_alpha, VtError *error);
/* A decoder has only a few surfaces, and wants each back at once. */
VtStatus vt_picture_keep_surface(VtPicture *picture, VtGpuMemory **memory, size_t *size, const VtGpu *gpu,
                                 VtError *error);

#endif
