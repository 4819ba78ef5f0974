#include "cuda/layers.h"

#include "base/util.h"

enum { MOST_DENSE_STEP = 8, ROW_ALIGNMENT = 32 };

static VtLayer component_alone(const VtPicture *picture, int c) {
    const VtPictureFormat *format = &picture->format;
    int sample = vt_sample_size(format);
    VtLayer layer = c == VT_ALPHA ? (VtLayer){picture->alpha,
                                              picture->alpha_stride_bytes,
                                              picture->alpha_step_bytes,
                                              format->width,
                                              format->height,
                                              sample}
                                  : (VtLayer){picture->data[c],
                                              picture->stride_bytes[c],
                                              format->components[c].step_bytes,
                                              vt_subsampled(format->width, format->components[c].log2_x),
                                              vt_subsampled(format->height, format->components[c].log2_y),
                                              sample};
    layer.is_dense = layer.step_bytes >= sample && layer.step_bytes <= MOST_DENSE_STEP;
    return layer;
}

static bool join(VtLayer *layer, const VtLayer *other) {
    uintptr_t a = (uintptr_t)layer->data, b = (uintptr_t)other->data;
    uintptr_t bytes =
        VT_MAX(a + (uintptr_t)layer->pixel_bytes, b + (uintptr_t)other->pixel_bytes) - VT_MIN(a, b);
    if (!layer->is_dense || layer->step_bytes != other->step_bytes ||
        layer->stride_bytes != other->stride_bytes || layer->width != other->width ||
        layer->height != other->height || bytes > (uintptr_t)layer->step_bytes)
        return false;
    layer->data = a < b ? layer->data : other->data;
    layer->pixel_bytes = (int)bytes;
    return true;
}

VtLayers vt_layers_of(const VtPicture *picture, int components, bool with_alpha) {
    VtLayers result = {0};
    const uint8_t *starts[4] = {0};
    for (int c = 0; c < 4; c++) {
        if (c == VT_ALPHA ? !with_alpha : c >= components)
            continue;
        VtLayer alone = component_alone(picture, c);
        /* Luma and chroma have taps of their own, even in a picture of one pixel. */
        bool is_subsampled = c > 0 && c != VT_ALPHA &&
                             (picture->format.components[c].log2_x || picture->format.components[c].log2_y);
        int nth = is_subsampled;
        while (nth < result.count && !join(&result.layers[nth], &alone))
            nth++;
        if (nth == result.count)
            result.layers[result.count++] = alone;
        result.layer_of[c] = nth;
        starts[c] = alone.data;
    }
    for (int c = 0; c < 4; c++)
        if (starts[c])
            result.offset_bytes[c] = (int32_t)(starts[c] - result.layers[result.layer_of[c]].data);
    return result;
}

/* ---- Onto a GPU ---- */

static int component_count(const VtPicture *picture) { return picture->data[1] ? 3 : 1; }

static void point_at(VtPicture *picture, const VtLayers *layers, bool with_alpha) {
    for (int c = 0; c < component_count(picture); c++) {
        const VtLayer *layer = &layers->layers[layers->layer_of[c]];
        picture->data[c] = layer->data + layers->offset_bytes[c];
        picture->stride_bytes[c] = layer->stride_bytes;
        picture->format.components[c].step_bytes = (int32_t)layer->step_bytes;
    }
    const VtLayer *layer = &layers->layers[layers->layer_of[VT_ALPHA]];
    picture->alpha = with_alpha ? layer->data + layers->offset_bytes[VT_ALPHA] : NULL;
    picture->alpha_stride_bytes = layer->stride_bytes;
    picture->alpha_step_bytes = (int32_t)layer->step_bytes;
}

/* What a layer is like once uploaded. */
static VtLayer packed(VtLayer layer) {
    layer.step_bytes = layer.is_dense ? layer.step_bytes : layer.pixel_bytes;
    layer.stride_bytes = (ptrdiff_t)vt_round_up(vt_layer_row_bytes(&layer), ROW_ALIGNMENT);
    return layer;
}

static size_t bytes_of(const VtLayer *layer) { return (size_t)layer->stride_bytes * (size_t)layer->height; }

static void pack(uint8_t *out, ptrdiff_t out_stride, const VtLayer *layer) {
    for (ptrdiff_t y = 0; y < layer->height; y++, out += out_stride) {
        const uint8_t *row = layer->data + y * layer->stride_bytes;
        if (layer->is_dense)
            memcpy(out, row, vt_layer_row_bytes(layer));
        for (ptrdiff_t x = 0; x < layer->width && !layer->is_dense; x++)
            for (int i = 0; i < layer->pixel_bytes; i++)
                out[x * layer->pixel_bytes + i] = row[x * layer->step_bytes + i];
    }
}

static VtStatus allocate(VtGpuMemory **memory, const VtGpu *gpu, size_t size, VtError *error) {
    VT_TRY(vt_gpu_memory_new(memory, gpu, size, error));
    return vt_gpu_memory_note(*memory, gpu->transfers, error);
}

VtStatus vt_picture_upload(VtPicture *picture, VtGpuMemory **memory, size_t *size, const VtGpu *gpu,
                           bool with_alpha, VtError *error) {
    VtLayers layers = vt_layers_of(picture, component_count(picture), with_alpha);
    *size = 0;
    for (int i = 0; i < layers.count; i++) {
        VtLayer layer = packed(layers.layers[i]);
        *size += bytes_of(&layer);
    }
    VtGpuMemory *pinned;
    VT_TRY(allocate(memory, gpu, *size, error));
    VT_TRY(vt_gpu_memory_new_pinned(&pinned, gpu, *size, error));
    for (size_t i = 0, at = 0; i < (size_t)layers.count; i++) {
        VtLayer layer = packed(layers.layers[i]);
        pack(vt_gpu_memory_data(pinned) + at, layer.stride_bytes, &layers.layers[i]);
        layer.data = vt_gpu_memory_data(*memory) + at;
        layers.layers[i] = layer;
        at += bytes_of(&layer);
    }
    point_at(picture, &layers, with_alpha);
    VtStatus status = vt_gpu_memory_note(pinned, gpu->transfers, error);
    if (status == VT_OK)
        status = VT_CU(gpu, error, cuMemcpyHtoDAsync, vt_gpu_memory_data(*memory), vt_gpu_memory_data(pinned),
                       *size, gpu->transfers);
    vt_gpu_memory_release(pinned);
    return status;
}

VtStatus vt_picture_keep_surface(VtPicture *picture, VtGpuMemory **memory, size_t *size, const VtGpu *gpu,
                                 VtError *error) {
    VtLayers layers = vt_layers_of(picture, component_count(picture), false);
    *size = 0;
    for (int i = 0; i < layers.count; i++)
        *size += bytes_of(&layers.layers[i]);
    VT_TRY(allocate(memory, gpu, *size, error));
    uint8_t *to = vt_gpu_memory_data(*memory);
    for (VtLayer *layer = layers.layers; layer < layers.layers + layers.count; layer++) {
        VT_TRY(VT_CU(gpu, error, cuMemcpyDtoDAsync, to, layer->data, bytes_of(layer), gpu->transfers));
        layer->data = to;
        to += bytes_of(layer);
    }
    point_at(picture, &layers, false);
    return VT_CU(gpu, error, cuStreamSynchronize, gpu->transfers);
}
