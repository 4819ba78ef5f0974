#include "gpu/planes.h"

#include "base/util.h"

enum { MAX_DENSE_STEP = 8, ROW_ALIGNMENT = 32 };

static VtPlane component_alone(const VtPicture *picture, int c) {
    const VtPictureFormat *format = &picture->format;
    int sample = vt_sample_size(format);
    VtPlane plane = c == VT_ALPHA ? (VtPlane){picture->alpha,
                                              picture->alpha_stride_bytes,
                                              picture->alpha_step_bytes,
                                              format->width,
                                              format->height,
                                              sample}
                                  : (VtPlane){picture->data[c],
                                              picture->stride_bytes[c],
                                              format->components[c].step_bytes,
                                              vt_subsampled(format->width, format->components[c].log2_x),
                                              vt_subsampled(format->height, format->components[c].log2_y),
                                              sample};
    plane.is_dense = plane.step_bytes >= sample && plane.step_bytes <= MAX_DENSE_STEP;
    return plane;
}

static bool join(VtPlane *plane, const VtPlane *other) {
    uintptr_t a = (uintptr_t)plane->data, b = (uintptr_t)other->data;
    uintptr_t bytes =
        VT_MAX(a + (uintptr_t)plane->pixel_bytes, b + (uintptr_t)other->pixel_bytes) - VT_MIN(a, b);
    if (!plane->is_dense || plane->step_bytes != other->step_bytes ||
        plane->stride_bytes != other->stride_bytes || plane->width != other->width ||
        plane->height != other->height || bytes > (uintptr_t)plane->step_bytes)
        return false;
    plane->data = a < b ? plane->data : other->data;
    plane->pixel_bytes = (int)bytes;
    return true;
}

VtPlanes vt_planes_of(const VtPicture *picture, int components, VtAlphaUse alpha) {
    VtPlanes result = {0};
    const uint8_t *starts[4] = {0};
    for (int c = 0; c < 4; c++) {
        if (c == VT_ALPHA ? alpha == VT_WITHOUT_ALPHA : c >= components)
            continue;
        VtPlane alone = component_alone(picture, c);
        /* Luma and chroma have taps of their own, even in a picture of one pixel. */
        bool is_subsampled = c > 0 && c != VT_ALPHA &&
                             (picture->format.components[c].log2_x || picture->format.components[c].log2_y);
        int nth = is_subsampled;
        while (nth < result.count && !join(&result.planes[nth], &alone))
            nth++;
        if (nth == result.count)
            result.planes[result.count++] = alone;
        result.plane_of[c] = nth;
        starts[c] = alone.data;
    }
    for (int c = 0; c < 4; c++)
        if (starts[c])
            result.offset_bytes[c] = (int32_t)(starts[c] - result.planes[result.plane_of[c]].data);
    return result;
}

/* ---- Onto a GPU ---- */

static int component_count(const VtPicture *picture) { return picture->data[1] ? 3 : 1; }

static void point_at(VtPicture *picture, const VtPlanes *planes, VtAlphaUse alpha) {
    for (int c = 0; c < component_count(picture); c++) {
        const VtPlane *plane = &planes->planes[planes->plane_of[c]];
        picture->data[c] = plane->data + planes->offset_bytes[c];
        picture->stride_bytes[c] = plane->stride_bytes;
        picture->format.components[c].step_bytes = (int32_t)plane->step_bytes;
    }
    const VtPlane *plane = &planes->planes[planes->plane_of[VT_ALPHA]];
    picture->alpha = alpha == VT_WITH_ALPHA ? plane->data + planes->offset_bytes[VT_ALPHA] : NULL;
    picture->alpha_stride_bytes = plane->stride_bytes;
    picture->alpha_step_bytes = (int32_t)plane->step_bytes;
}

/* Returns the layout that a plane has once it is uploaded. */
static VtPlane packed(VtPlane plane) {
    plane.step_bytes = plane.is_dense ? plane.step_bytes : plane.pixel_bytes;
    plane.stride_bytes = (ptrdiff_t)vt_round_up(vt_plane_row_bytes(&plane), ROW_ALIGNMENT);
    return plane;
}

static size_t bytes_of(const VtPlane *plane) { return (size_t)plane->stride_bytes * (size_t)plane->height; }

static void pack(uint8_t *out, ptrdiff_t out_stride, const VtPlane *plane) {
    for (ptrdiff_t y = 0; y < plane->height; y++, out += out_stride) {
        const uint8_t *row = plane->data + y * plane->stride_bytes;
        if (plane->is_dense)
            memcpy(out, row, vt_plane_row_bytes(plane));
        for (ptrdiff_t x = 0; x < plane->width && !plane->is_dense; x++)
            for (int i = 0; i < plane->pixel_bytes; i++)
                out[x * plane->pixel_bytes + i] = row[x * plane->step_bytes + i];
    }
}

VtStatus vt_picture_upload(VtPicture *picture, VtGpuMemory **memory, size_t *size, const VtGpu *gpu,
                           VtAlphaUse alpha, VtError *error) {
    VtPlanes planes = vt_planes_of(picture, component_count(picture), alpha);
    *size = 0;
    for (int i = 0; i < planes.count; i++) {
        VtPlane plane = packed(planes.planes[i]);
        *size += bytes_of(&plane);
    }
    VtGpuMemory *pinned;
    VT_TRY(vt_gpu_memory_new(memory, gpu, *size, error));
    VT_TRY(vt_gpu_memory_record_stream(*memory, gpu->transfers, error));
    VT_TRY(vt_gpu_memory_new_pinned(&pinned, gpu, *size, error));
    for (size_t i = 0, at = 0; i < (size_t)planes.count; i++) {
        VtPlane plane = packed(planes.planes[i]);
        pack(vt_gpu_memory_data(pinned) + at, plane.stride_bytes, &planes.planes[i]);
        plane.data = vt_gpu_memory_data(*memory) + at;
        planes.planes[i] = plane;
        at += bytes_of(&plane);
    }
    point_at(picture, &planes, alpha);
    VtStatus status = vt_gpu_memory_record_stream(pinned, gpu->transfers, error);
    if (status == VT_OK)
        status = VT_CU(gpu, error, cuMemcpyHtoDAsync, vt_gpu_memory_data(*memory), vt_gpu_memory_data(pinned),
                       *size, gpu->transfers);
    vt_gpu_memory_release(pinned);
    return status;
}

VtStatus vt_picture_keep_surface(VtPicture *picture, VtGpuMemory **memory, size_t *size, const VtGpu *gpu,
                                 CUstream stream, VtError *error) {
    VtPlanes planes = vt_planes_of(picture, component_count(picture), VT_WITHOUT_ALPHA);
    *size = 0;
    for (int i = 0; i < planes.count; i++)
        *size += bytes_of(&planes.planes[i]);
    VT_TRY(vt_gpu_memory_new(memory, gpu, *size, error));
    uint8_t *to = vt_gpu_memory_data(*memory);
    VtStatus status = VT_OK;
    for (VtPlane *plane = planes.planes; plane < planes.planes + planes.count && status == VT_OK; plane++) {
        status = VT_CU(gpu, error, cuMemcpyDtoDAsync, to, plane->data, bytes_of(plane), stream);
        plane->data = to;
        to += bytes_of(plane);
    }
    point_at(picture, &planes, VT_WITHOUT_ALPHA);
    int waited = VT_CU_RESULT(gpu, cuStreamSynchronize, stream);
    return status == VT_OK ? vt_gpu_check(gpu, waited, "cuStreamSynchronize", error) : status;
}
