#include "decode/frame.h"

#include <libavutil/imgutils.h>
#include <libswscale/swscale.h>
#include <string.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/util.h"

static bool is_xyz(const AVPixFmtDescriptor *layout) { return strncmp(layout->name, "xyz", 3) == 0; }

static bool is_rgb(const AVPixFmtDescriptor *layout) {
    return layout->flags & (AV_PIX_FMT_FLAG_RGB | AV_PIX_FMT_FLAG_PAL) || is_xyz(layout);
}

/* Alpha is dropped. */
static int colour_components(const AVPixFmtDescriptor *layout) { return layout->nb_components >= 3 ? 3 : 1; }

static VtColorModel model_of(const AVFrame *frame, const AVPixFmtDescriptor *layout) {
    if (is_rgb(layout))
        return VT_MODEL_RGB;
    if (colour_components(layout) == 1)
        return VT_MODEL_GRAY;
    switch (frame->colorspace) {
    case AVCOL_SPC_BT709: return VT_MODEL_BT709;
    case AVCOL_SPC_BT2020_NCL:
    case AVCOL_SPC_BT2020_CL: return VT_MODEL_BT2020;
    case AVCOL_SPC_FCC: return VT_MODEL_FCC;
    case AVCOL_SPC_SMPTE240M: return VT_MODEL_SMPTE240;
    case AVCOL_SPC_YCGCO: return VT_MODEL_YCGCO;
    default: return VT_MODEL_BT601;
    }
}

static bool is_full_range(const AVFrame *frame, const AVPixFmtDescriptor *layout) {
    if (is_rgb(layout) || frame->color_range == AVCOL_RANGE_JPEG || layout->comp[0].depth == 1)
        return true;
    return frame->color_range != AVCOL_RANGE_MPEG &&
           (colour_components(layout) == 1 || strncmp(layout->name, "yuvj", 4) == 0);
}

uint32_t vt_frame_hash(const AVFrame *frame) {
    const AVPixFmtDescriptor *layout = av_pix_fmt_desc_get(frame->format);
    int facts[] = {frame->width, frame->height, model_of(frame, layout), is_full_range(frame, layout)};
    uint64_t hash = vt_hash(0, facts, sizeof facts);
    for (int plane = 0; plane < av_pix_fmt_count_planes(frame->format); plane++) {
        int rows =
            plane == 1 || plane == 2 ? AV_CEIL_RSHIFT(frame->height, layout->log2_chroma_h) : frame->height;
        int bytes = av_image_get_linesize(frame->format, frame->width, plane);
        for (ptrdiff_t row = 0; row < rows && bytes > 0; row++)
            hash = vt_hash(hash, frame->data[plane] + row * frame->linesize[plane], (size_t)bytes);
    }
    if (layout->flags & AV_PIX_FMT_FLAG_PAL)
        hash = vt_hash(hash, frame->data[1], AVPALETTE_SIZE);
    return (uint32_t)hash;
}

void vt_frame_describe(VtPictureInfo *info, const AVFrame *frame, const VtStream *stream) {
    const AVPixFmtDescriptor *layout = av_pix_fmt_desc_get(frame->format);
    AVRational aspect =
        stream->aspect.num > 0 && stream->aspect.den > 0 ? stream->aspect : frame->sample_aspect_ratio;
    if (aspect.num <= 0 || aspect.den <= 0)
        aspect = (AVRational){1, 1};
    *info = (VtPictureInfo){
        .pixel_format = layout->name,
        .color_space =
            frame->colorspace == AVCOL_SPC_UNSPECIFIED ? NULL : av_color_space_name(frame->colorspace),
        .color_range =
            frame->color_range == AVCOL_RANGE_UNSPECIFIED ? NULL : av_color_range_name(frame->color_range),
        .color_primaries = frame->color_primaries == AVCOL_PRI_UNSPECIFIED
                               ? NULL
                               : av_color_primaries_name(frame->color_primaries),
        .color_transfer =
            frame->color_trc == AVCOL_TRC_UNSPECIFIED ? NULL : av_color_transfer_name(frame->color_trc),
        .field_order = !vt_frame_is_interlaced(frame) ? "progressive"
                       : vt_frame_is_top_first(frame) ? "tt"
                                                      : "bb",
        .bit_depth = layout->comp[0].depth,
        .aspect_num = stream->orientation.transposed ? aspect.den : aspect.num,
        .aspect_den = stream->orientation.transposed ? aspect.num : aspect.den,
    };
}

/* Whether every sample is a byte, or lies within 16 bits, at a fixed step. */
static bool is_readable(const AVPixFmtDescriptor *layout) {
    const uint64_t unreadable = AV_PIX_FMT_FLAG_PAL | AV_PIX_FMT_FLAG_BITSTREAM | AV_PIX_FMT_FLAG_HWACCEL |
                                AV_PIX_FMT_FLAG_BAYER | AV_PIX_FMT_FLAG_FLOAT;
    int depth = layout->comp[0].depth;
    if (layout->flags & unreadable || is_xyz(layout) || depth < 8 || depth > 16 ||
        strcmp(layout->name, "uyyvyy411") == 0)
        return false;
    for (int c = 0; c < colour_components(layout); c++) {
        const AVComponentDescriptor *component = &layout->comp[c];
        if (component->depth != depth || component->shift + depth > (depth == 8 ? 8 : 16))
            return false;
    }
    return true;
}

/* Has swscale unpack a frame into a readable format of the same colour model, losing nothing. */
static VtStatus unpack(VtUnpacker *unpacker, const AVFrame *frame, const AVPixFmtDescriptor *layout,
                       VtError *error) {
    enum AVPixelFormat format = colour_components(layout) == 1 ? AV_PIX_FMT_GRAY16LE : AV_PIX_FMT_YUV444P16LE;
    if (is_rgb(layout))
        format =
            layout->comp[0].depth > 8 || (layout->flags & AV_PIX_FMT_FLAG_BAYER && layout->comp[0].depth > 2)
                ? AV_PIX_FMT_RGB48LE
                : AV_PIX_FMT_RGB24;
    else if (layout->comp[0].depth == 1)
        format = AV_PIX_FMT_GRAY8;
    AVFrame *unpacked = unpacker->unpacked;
    if (!unpacked || unpacked->format != format || unpacked->width != frame->width + 64 ||
        unpacked->height != frame->height + 1) {
        av_frame_free(&unpacker->unpacked);
        unpacked = unpacker->unpacked = av_frame_alloc();
        if (!unpacked)
            return vt_fail_memory(error);
        /* swscale writes past the ends of rows. */
        unpacked->format = format;
        unpacked->width = frame->width + 64;
        unpacked->height = frame->height + 1;
        if (av_frame_get_buffer(unpacked, 64) < 0) {
            av_frame_free(&unpacker->unpacked);
            return vt_fail_memory(error);
        }
    }
    if (sws_isSupportedInput(frame->format))
        unpacker->scaler = sws_getCachedContext(
            unpacker->scaler, frame->width, frame->height, frame->format, frame->width, frame->height, format,
            SWS_POINT | SWS_FULL_CHR_H_INP | SWS_FULL_CHR_H_INT, NULL, NULL, NULL);
    if (!sws_isSupportedInput(frame->format) || !unpacker->scaler ||
        sws_scale(unpacker->scaler, (const uint8_t *const *)frame->data, frame->linesize, 0, frame->height,
                  unpacked->data, unpacked->linesize) <= 0)
        return vt_fail(error, VT_ERROR_DECODE, "FFmpeg cannot convert its pixel format, %s", layout->name);
    return VT_OK;
}

VtRawFrame *vt_raw_frame_clone(const VtRawFrame *raw) {
    VtRawFrame *clone = malloc(sizeof *clone);
    if (!clone)
        return NULL;
    *clone = *raw;
    clone->frame = av_frame_clone(raw->frame);
    if (clone->frame)
        return clone;
    free(clone);
    return NULL;
}

void vt_raw_frame_free(VtRawFrame *raw) {
    if (raw)
        av_frame_free((AVFrame **)&raw->frame);
    free(raw);
}

VtStatus vt_frame_to_picture(VtPicture *picture, const VtRawFrame *raw, VtUnpacker *unpacker,
                             VtError *error) {
    const AVFrame *frame = raw->frame;
    const AVPixFmtDescriptor *layout = av_pix_fmt_desc_get(frame->format);
    *picture = (VtPicture){.format = {.width = frame->width,
                                      .height = frame->height,
                                      .shown_width = raw->shown_width,
                                      .shown_height = raw->shown_height,
                                      .orientation = raw->orientation,
                                      .model = (int32_t)model_of(frame, layout),
                                      .full_range = is_full_range(frame, layout)}};
    if (!is_readable(layout)) {
        VT_TRY(unpack(unpacker, frame, layout, error));
        frame = unpacker->unpacked;
        layout = av_pix_fmt_desc_get(frame->format);
    }
    picture->format.depth_bits = layout->comp[0].depth;
    picture->format.big_endian = layout->flags & AV_PIX_FMT_FLAG_BE && layout->comp[0].depth > 8;
    for (int c = 0; c < colour_components(layout); c++) {
        const AVComponentDescriptor *component = &layout->comp[c];
        picture->format.components[c] = (VtComponentFormat){
            component->step, component->shift, c ? layout->log2_chroma_w : 0, c ? layout->log2_chroma_h : 0};
        picture->data[c] = frame->data[component->plane] + component->offset;
        picture->stride_bytes[c] = frame->linesize[component->plane];
    }
    return VT_OK;
}

void vt_unpacker_clear(VtUnpacker *unpacker) {
    sws_freeContext(unpacker->scaler);
    unpacker->scaler = NULL;
    av_frame_free(&unpacker->unpacked);
}
