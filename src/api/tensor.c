#include "api/tensor.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/dlpack.h"
#include "base/error.h"
#include "base/util.h"

VtStatus vt_options_read(VtOptions *options, const VtOptions *given, VtError *error) {
    if (given && given->struct_bytes != sizeof *options)
        return vt_fail(error, VT_ERROR_ARGUMENT,
                       "the options must begin as VT_OPTIONS_INIT, of this release or an earlier one");
    *options = given ? *given : (VtOptions)VT_OPTIONS_INIT;
    if ((unsigned)options->dtype >= VT_DTYPE_COUNT || (unsigned)options->layout >= VT_LAYOUT_COUNT ||
        (unsigned)options->color >= VT_COLOR_COUNT ||
        (unsigned)options->interpolation >= VT_INTERPOLATION_COUNT)
        return vt_fail(error, VT_ERROR_ARGUMENT, "unknown dtype, layout, colour order or interpolation");
    if (options->tone_map == VT_TONE_MAP_AUTO)
        options->tone_map = options->dtype != VT_UINT16;
    for (int c = 0; c < 3; c++) {
        double mean = options->mean[c], std = options->std[c] == 0 ? 1 : options->std[c];
        if ((mean != 0 || std != 1) && (options->dtype == VT_UINT8 || options->dtype == VT_UINT16))
            return vt_fail(error, VT_ERROR_ARGUMENT, "mean and std need a float dtype");
        if (!isfinite(std) || !((1 + fabs(mean)) / fabs(std) < 1e30))
            return vt_fail(error, VT_ERROR_ARGUMENT, "mean and std give values that float32 cannot hold");
        options->std[c] = std;
    }
    return VT_OK;
}

VtStatus vt_options_view(VtView *view, const VtOptions *options, int width, int height, VtError *error) {
    int left = options->crop_left, top = options->crop_top;
    if (left < 0 || top < 0 || left >= width || top >= height || options->crop_width < 0 ||
        options->crop_height < 0 || options->crop_width > width - left || options->crop_height > height - top)
        return vt_fail(error, VT_ERROR_ARGUMENT, "the crop does not fit a picture of %dx%d", width, height);
    int crop_width = options->crop_width ? options->crop_width : width - left;
    int crop_height = options->crop_height ? options->crop_height : height - top;
    VtDescription size = {.width = options->width, .height = options->height};
    VT_TRY(vt_description_resolve_size(&size, crop_width, crop_height, error));
    *view = vt_view_whole(crop_width, crop_height, size.width, size.height, options->interpolation);
    view->x.source_start = left;
    view->y.source_start = top;
    view->x.kept_reversed = options->flip_horizontally;
    return VT_OK;
}

static size_t frame_bytes_of(const VtOptions *options, const VtView *view) {
    return (size_t)view->x.output_size * (size_t)view->y.output_size *
           (size_t)vt_color_channels(options->color) * vt_dtype_size(options->dtype);
}

VtStatus vt_output_size(const VtOptions *given, int source_width, int source_height, int *width, int *height,
                        size_t *frame_bytes, VtError *maybe_error) {
    VtError *error = VT_SOME_ERROR(maybe_error);
    VtOptions options;
    VtView view;
    VT_TRY(vt_options_read(&options, given, error));
    VT_TRY(vt_options_view(&view, &options, source_width, source_height, error));
    if (width)
        *width = view.x.output_size;
    if (height)
        *height = view.y.output_size;
    if (frame_bytes)
        *frame_bytes = frame_bytes_of(&options, &view);
    return VT_OK;
}

VtStatus vt_batch_in_memory(VtBatch *batch, const VtOptions *options, const VtView *views, size_t view_count,
                            size_t count, void *data, size_t bytes, VtError *error) {
    if (count > 0 && (!data || bytes / count < frame_bytes_of(options, views)))
        return vt_fail(error, VT_ERROR_ARGUMENT, "%zu frames of %zu bytes do not fit in %zu", count,
                       frame_bytes_of(options, views), data ? bytes : 0);
    *batch = (VtBatch){.clip_count = 1,
                       .frames_per_clip = count,
                       .views = views,
                       .view_count = view_count,
                       .format = {.dtype = options->dtype,
                                  .layout = options->layout,
                                  .color = options->color,
                                  .tone_map = options->tone_map},
                       .data = data};
    for (int c = 0; c < 3; c++) {
        batch->format.scale[c] = 1 / options->std[c];
        batch->format.bias[c] = -options->mean[c] / options->std[c];
    }
    return VT_OK;
}

static VtStatus check_tensor(const VtDLTensor *tensor, int ndim, VtError *error) {
    if (!tensor || !tensor->shape || !vt_dl_is_on_host(tensor) || tensor->ndim != ndim)
        return vt_fail(error, VT_ERROR_ARGUMENT, "the tensor must be on the CPU, and have %d dimensions",
                       ndim);
    return VT_OK;
}

VtStatus vt_dltensor_memory(const VtDLTensor *tensor, const VtOptions *options, const VtView *view,
                            size_t count, void **data, size_t *bytes, VtError *error) {
    VT_TRY(check_tensor(tensor, 4, error));
    if (vt_dl_dtype(tensor) != (int)options->dtype)
        return vt_fail(error, VT_ERROR_ARGUMENT, "the tensor's dtype is not that of the options");
    int64_t n = (int64_t)count, c = vt_color_channels(options->color), h = view->y.output_size,
            w = view->x.output_size;
    const int64_t shapes[][4] = {
        [VT_NCHW] = {n, c, h, w}, [VT_NHWC] = {n, h, w, c}, [VT_CNHW] = {c, n, h, w}};
    const int64_t *shape = shapes[options->layout];
    size_t items = 1;
    for (int i = 3; i >= 0; i--) {
        if (tensor->shape[i] != shape[i] ||
            (tensor->strides && shape[i] > 1 && (size_t)tensor->strides[i] != items))
            return vt_fail(error, VT_ERROR_ARGUMENT,
                           "the tensor must be contiguous, of shape (%" PRId64 ", %" PRId64 ", %" PRId64
                           ", %" PRId64 ")",
                           shape[0], shape[1], shape[2], shape[3]);
        items *= (size_t)shape[i];
    }
    *data = tensor->data ? (uint8_t *)tensor->data + tensor->byte_offset : NULL;
    *bytes = items * vt_dtype_size(options->dtype);
    return VT_OK;
}

VtStatus vt_dltensor_image(VtImage *image, const VtDLTensor *tensor, VtLayout layout, VtColor color,
                           VtError *error) {
    VT_TRY(check_tensor(tensor, 3, error));
    const int64_t *shape = tensor->shape,
                  tight[3] = {(int64_t)((uint64_t)shape[1] * (uint64_t)shape[2]), shape[2], 1};
    const int *dims = layout == VT_NHWC ? (const int[]){0, 1, 2} : (const int[]){1, 2, 0};
    int dtype = vt_dl_dtype(tensor), item = dtype == VT_UINT8 ? 1 : dtype == VT_UINT16 ? 2 : 0;
    int format = shape[dims[2]] <= 4 ? vt_pixel_format_of_array((int)shape[dims[2]], item, color) : -1;
    if (format < 0 || !tensor->data || (shape[dims[2]] == 1) != (color == VT_GRAY) ||
        VT_MAX(shape[dims[0]], shape[dims[1]]) > INT32_MAX)
        return vt_fail(error, VT_ERROR_ARGUMENT,
                       "the tensor must hold uint8 or uint16, in 1 channel for grey, or else 3 or 4");
    *image = (VtImage){vt_description_untagged(format, (int)shape[dims[1]], (int)shape[dims[0]]),
                       {(uint8_t *)tensor->data + tensor->byte_offset}};
    for (int i = 0; i < 3; i++)
        image->strides[0][i] = (tensor->strides ? tensor->strides : tight)[dims[i]] * item;
    return vt_image_complete(image, error);
}
