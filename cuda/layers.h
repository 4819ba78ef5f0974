/* A picture's components, grouped by the rows that they share; and the way of a picture onto a GPU. */
#ifndef VT_CUDA_LAYERS_H
#define VT_CUDA_LAYERS_H

#include "convert/picture.h"
#include "cuda/memory.h"

enum { VT_ALPHA = 3 };

typedef struct VtLayer {
    const uint8_t *data; /* of the component that comes first in memory */
    ptrdiff_t stride_bytes, step_bytes;
    int width, height;
    int pixel_bytes; /* from there to the end of the last component's sample */
    bool is_dense;   /* its rows run forwards, with few bytes that are not its own */
} VtLayer;

typedef struct VtLayers {
    VtLayer layers[4];
    int count;
    int32_t layer_of[4], offset_bytes[4]; /* for each component, and for VT_ALPHA */
} VtLayers;

VtLayers vt_layers_of(const VtPicture *picture, int components, bool with_alpha);

/* For a dense one. */
static inline size_t vt_layer_row_bytes(const VtLayer *layer) {
    return (size_t)((layer->width - 1) * layer->step_bytes + layer->pixel_bytes);
}

/* Both copy a picture to new memory, on the GPU's stream for transfers, and point the picture there. The
 * source is not needed after they return. The caller releases `*memory`, also after a failure. */
VtStatus vt_picture_upload(VtPicture *picture, VtGpuMemory **memory, size_t *size, const VtGpu *gpu,
                           bool with_alpha, VtError *error);
/* A decoder has only a few surfaces, and wants each back at once. */
VtStatus vt_picture_keep_surface(VtPicture *picture, VtGpuMemory **memory, size_t *size, const VtGpu *gpu,
                                 VtError *error);

#endif
