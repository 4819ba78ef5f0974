/* Groups a picture's components into planes by the rows that they share, and copies pictures onto a GPU. */
#ifndef VT_GPU_PLANES_H
#define VT_GPU_PLANES_H

#include "convert/picture.h"
#include "gpu/memory.h"

enum { VT_ALPHA = 3 };

typedef enum VtAlphaUse { VT_WITHOUT_ALPHA, VT_WITH_ALPHA } VtAlphaUse;

typedef struct VtPlane {
    const uint8_t *data; /* This points at the component that comes first in memory. */
    ptrdiff_t stride_bytes, step_bytes;
    int width, height;
    int pixel_bytes; /* This runs from `data` to the end of the last component's sample. */
    bool is_dense;   /* Its rows run forwards, and contain few bytes that are not its own. */
} VtPlane;

typedef struct VtPlanes {
    VtPlane planes[4];
    int count;
    int32_t plane_of[4], offset_bytes[4]; /* There is one of each for every component, and for VT_ALPHA. */
} VtPlanes;

VtPlanes vt_planes_of(const VtPicture *picture, int components, VtAlphaUse alpha);

/* The plane must be dense. */
static inline size_t vt_plane_row_bytes(const VtPlane *plane) {
    return (size_t)((plane->width - 1) * plane->step_bytes + plane->pixel_bytes);
}

/* Both of these copy a picture to new memory, and point the picture there.
 * The source is not needed after they return. The caller releases `*memory`, also after a failure. */
VtStatus vt_picture_upload(VtPicture *picture, VtGpuMemory **memory, size_t *size, const VtGpu *gpu,
                           VtAlphaUse alpha, VtError *error);
/* This copies from an NVDEC surface. A decoder has only a few surfaces, and needs each one back at once. So
 * it waits for the copy, on the decoder's own stream, where it holds up no other decoder. */
VtStatus vt_picture_keep_surface(VtPicture *picture, VtGpuMemory **memory, size_t *size, const VtGpu *gpu,
                                 CUstream stream, VtError *error);

#endif
