#include "frames/image.h"

#include <libswscale/swscale.h>
#include <string.h>

#include "base/error.h"
#include "base/util.h"

VtImage vt_image_of(const AVFrame *frame) {
    VtImage image = {vt_description_of(frame), .display_width = frame->width,
                     .display_height = frame->height};
    for (int plane = 0; plane < 4; plane++) {
        image.planes[plane] = frame->data[plane];
        image.strides[plane][0] = frame->linesize[plane];
    }
    return image;
}

/* Returns FFmpeg's stride along the second or the third dimension of a plane. */
static ptrdiff_t usual_stride(const VtPlaneShape *shape, int dim) {
    return (ptrdiff_t)shape->item_bytes * (dim == 1 ? shape->dims[2] : 1);
}

VtStatus vt_image_complete(VtImage *image, VtError *error) {
    VtPlaneShape shapes[4];
    int count = vt_plane_shapes(&image->description, shapes);
    image->display_width = image->description.width;
    image->display_height = image->description.height;
    for (int plane = 0; plane < count; plane++) {
        for (int dim = 1; dim < 3; dim++) {
            ptrdiff_t *stride = &image->strides[plane][dim], usual = usual_stride(&shapes[plane], dim);
            *stride = shapes[plane].dims[dim] == 1 ? usual : *stride;
            image->is_strided |= *stride != usual;
            if (*stride != usual &&
                (!shapes[plane].is_regular || labs(*stride) > (dim == 1 ? INT32_MAX : PTRDIFF_MAX)))
                return vt_fail(error, VT_ERROR_ARGUMENT, "the rows of this %s plane must be contiguous",
                               vt_pixel_format_name(image->description.pixel_format));
        }
    }
    return count ? VT_OK
                 : vt_fail(error, VT_ERROR_ARGUMENT, "a frame cannot be %dx%d", image->display_width,
                           image->display_height);
}

void vt_image_orient(VtImage *image, VtOrientation orientation) {
    image->orientation = orientation;
    image->display_width = orientation.transposed ? image->description.height : image->description.width;
    image->display_height = orientation.transposed ? image->description.width : image->description.height;
}

bool vt_image_overlaps(const VtImage *image, const uint8_t *data, size_t size) {
    VtPlaneShape shapes[4];
    for (int plane = vt_plane_shapes(&image->description, shapes); plane-- > 0;) {
        uintptr_t low = (uintptr_t)image->planes[plane], high = low + (uintptr_t)shapes[plane].item_bytes;
        for (int dim = 0; dim < 3; dim++) {
            ptrdiff_t stride =
                dim && !image->is_strided ? usual_stride(&shapes[plane], dim) : image->strides[plane][dim];
            *(stride < 0 ? &low : &high) += (uintptr_t)(stride * (shapes[plane].dims[dim] - 1));
        }
        if (low < (uintptr_t)data + size && (uintptr_t)data < high)
            return true;
    }
    return false;
}

/* ---- Formats that swscale must unpack ---- */

enum { PADDING_COLUMNS = 64, PADDING_ROWS = 2, ROW_ALIGNMENT = 64 };

/* swscale reads and writes past the ends of rows, so it is given padded frames. */
static bool keep_padded(AVFrame **slot, int format, int width, int height) {
    AVFrame *frame = *slot;
    if (frame && frame->format == format && frame->width == width + PADDING_COLUMNS &&
        frame->height == height + PADDING_ROWS)
        return true;
    av_frame_free(slot);
    frame = *slot = av_frame_alloc();
    if (!frame)
        return false;
    frame->format = format;
    frame->width = width + PADDING_COLUMNS;
    frame->height = height + PADDING_ROWS;
    if (av_frame_get_buffer(frame, ROW_ALIGNMENT) < 0)
        av_frame_free(slot);
    return *slot != NULL;
}

/* Returns a readable format that has the same colour model and loses no precision. */
static enum AVPixelFormat unpacked_format(const AVPixFmtDescriptor *layout) {
    int depth = layout->comp[0].depth;
    bool has_alpha = layout->flags & (AV_PIX_FMT_FLAG_ALPHA | AV_PIX_FMT_FLAG_PAL);
    if (!vt_format_is_rgb(layout))
        return depth == 1                          ? AV_PIX_FMT_GRAY8
               : vt_colour_components(layout) == 1 ? AV_PIX_FMT_GRAY16LE
                                                   : AV_PIX_FMT_YUV444P16LE;
    if (depth > 8 || (layout->flags & AV_PIX_FMT_FLAG_BAYER && depth > 2))
        return has_alpha ? AV_PIX_FMT_RGBA64LE : AV_PIX_FMT_RGB48LE;
    return has_alpha ? AV_PIX_FMT_RGBA : AV_PIX_FMT_RGB24;
}

static VtStatus unpack(VtUnpacker *unpacker, const VtImage *image, const AVPixFmtDescriptor *layout,
                       VtError *error) {
    int from = image->description.pixel_format, width = image->description.width,
        height = image->description.height;
    enum AVPixelFormat to = unpacked_format(layout);
    if (!keep_padded(&unpacker->padded, from, width, height) ||
        !keep_padded(&unpacker->unpacked, to, width, height))
        return vt_fail_memory(error);
    AVFrame *padded = unpacker->padded;
    VtPlaneShape shapes[4];
    for (int plane = vt_plane_shapes(&image->description, shapes); plane-- > 0;)
        for (ptrdiff_t y = 0; y < shapes[plane].dims[0]; y++)
            memcpy(padded->data[plane] + y * padded->linesize[plane],
                   image->planes[plane] + y * image->strides[plane][0], (size_t)shapes[plane].dims[1]);
    if (sws_isSupportedInput(from))
        unpacker->scaler =
            sws_getCachedContext(unpacker->scaler, width, height, from, width, height, to,
                                 SWS_POINT | SWS_FULL_CHR_H_INP | SWS_FULL_CHR_H_INT, NULL, NULL, NULL);
    if (!sws_isSupportedInput(from) || !unpacker->scaler ||
        sws_scale(unpacker->scaler, (const uint8_t *const *)padded->data, padded->linesize, 0, height,
                  unpacker->unpacked->data, unpacker->unpacked->linesize) <= 0)
        return vt_fail(error, VT_ERROR_DECODE, "FFmpeg cannot convert its pixel format, %s", layout->name);
    return VT_OK;
}

void vt_unpacker_clear(VtUnpacker *unpacker) {
    sws_freeContext(unpacker->scaler);
    unpacker->scaler = NULL;
    av_frame_free(&unpacker->padded);
    av_frame_free(&unpacker->unpacked);
}

/* ---- Pictures ---- */

static const uint8_t *first_sample(const VtImage *image, const AVComponentDescriptor *component) {
    int item = component->depth > 8 ? 2 : 1;
    ptrdiff_t offset = image->is_strided ? component->offset / item * image->strides[component->plane][2]
                                         : component->offset;
    return image->planes[component->plane] + offset;
}

static void point_at_samples(VtPicture *picture, const VtImage *image) {
    const AVPixFmtDescriptor *layout = av_pix_fmt_desc_get(image->description.pixel_format);
    picture->format.depth_bits = layout->comp[0].depth;
    picture->format.big_endian = layout->flags & AV_PIX_FMT_FLAG_BE && layout->comp[0].depth > 8;
    for (int c = 0; c < layout->nb_components; c++) {
        const AVComponentDescriptor *component = &layout->comp[c];
        const ptrdiff_t *strides = image->strides[component->plane];
        int32_t step = image->is_strided ? (int32_t)strides[1] : component->step;
        if (c < vt_colour_components(layout)) {
            picture->format.components[c] = (VtComponentFormat){
                step, component->shift, c ? layout->log2_chroma_w : 0, c ? layout->log2_chroma_h : 0};
            picture->data[c] = first_sample(image, component);
            picture->stride_bytes[c] = strides[0];
        } else if (layout->flags & AV_PIX_FMT_FLAG_ALPHA && component->depth == layout->comp[0].depth) {
            picture->alpha = first_sample(image, component);
            picture->alpha_stride_bytes = strides[0];
            picture->alpha_step_bytes = step;
        }
    }
}

VtStatus vt_image_to_picture(VtPicture *picture, const VtImage *image, VtUnpacker *unpacker, VtError *error) {
    const VtDescription *description = &image->description;
    const AVPixFmtDescriptor *layout = av_pix_fmt_desc_get(description->pixel_format);
    int primaries = description->primaries;
    *picture = (VtPicture){.format = {.width = description->width,
                                      .height = description->height,
                                      .display_width = image->display_width,
                                      .display_height = image->display_height,
                                      .orientation = image->orientation,
                                      .model = (int32_t)vt_model_of(description),
                                      .full_range = vt_is_full_range(description)}};
    picture->format.transfer = (int32_t)vt_transfer_of(description);
    picture->format.peak_nits = (int32_t)fminf(fmaxf(image->peak_nits, 0), VT_PQ_NITS);
    picture->format.primaries = primaries == AVCOL_PRI_BT709      ? VT_PRIMARIES_BT709
                                : primaries == AVCOL_PRI_SMPTE432 ? VT_PRIMARIES_P3
                                                                  : VT_PRIMARIES_BT2020;
    if (vt_format_is_readable(layout)) {
        point_at_samples(picture, image);
        if (image->depth_bits > 8) {
            picture->format.depth_bits = image->depth_bits;
            for (int c = 0; c < 3; c++)
                picture->format.components[c].shift_bits = 16 - image->depth_bits;
        }
    } else if (image->residence.place != VT_ON_HOST) {
        return vt_fail(error, VT_ERROR_ARGUMENT,
                       "%s cannot be read on a GPU: move the frame to the CPU first", layout->name);
    } else {
        VT_TRY(unpack(unpacker, image, layout, error));
        VtImage unpacked = vt_image_of(unpacker->unpacked);
        point_at_samples(picture, &unpacked);
    }
    return VT_OK;
}
