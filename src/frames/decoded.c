#include "frames/decoded.h"

#include <libavutil/imgutils.h>

#include "base/hash.h"
#include "media/codec/nvdec.h"

uint32_t vt_frame_hash(const AVFrame *frame) {
    const AVPixFmtDescriptor *layout = av_pix_fmt_desc_get(frame->format);
    VtDescription description = vt_description_of(frame);
    int facts[] = {frame->width, frame->height, vt_model_of(&description), vt_is_full_range(&description)};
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

bool vt_frame_needs_adjusting(const VtVideoStream *stream) {
    return vt_crop_is_set(stream->crop) || stream->color_space >= 0 || stream->color_range >= 0;
}

/* As in FFmpeg's crop filter, the rectangle moves up and left to where a chroma sample begins. */
static void crop_frame(AVFrame *frame, VtCrop crop) {
    const AVPixFmtDescriptor *layout = av_pix_fmt_desc_get(frame->format);
    int odd_x = crop.left % (1 << layout->log2_chroma_w), odd_y = crop.top % (1 << layout->log2_chroma_h);
    frame->crop_left = (size_t)(crop.left - odd_x);
    frame->crop_right = (size_t)crop.right + (size_t)odd_x;
    frame->crop_top = (size_t)(crop.top - odd_y);
    frame->crop_bottom = (size_t)crop.bottom + (size_t)odd_y;
    /* A stream may change to a size that has no room for the crop. */
    if (av_frame_apply_cropping(frame, AV_FRAME_CROP_UNALIGNED) < 0)
        frame->crop_left = frame->crop_right = frame->crop_top = frame->crop_bottom = 0;
}

AVFrame *vt_frame_adjusted(const AVFrame *frame, const VtVideoStream *stream) {
    AVFrame *adjusted = av_frame_clone(frame);
    if (!adjusted)
        return NULL;
    if (vt_crop_is_set(stream->crop))
        crop_frame(adjusted, stream->crop);
    if (stream->color_space >= 0)
        adjusted->colorspace = stream->color_space;
    if (stream->color_range >= 0)
        adjusted->color_range = stream->color_range;
    return adjusted;
}

void vt_frame_describe(VtPictureInfo *info, const AVFrame *frame, const VtVideoStream *stream) {
    const AVPixFmtDescriptor *layout =
        frame->format == AV_PIX_FMT_CUDA ? vt_nvdec_coded_format(frame) : av_pix_fmt_desc_get(frame->format);
    AVRational aspect =
        stream->aspect.num > 0 && stream->aspect.den > 0 ? stream->aspect : frame->sample_aspect_ratio;
    bool has_aspect = aspect.num > 0 && aspect.den > 0;
    if (!has_aspect)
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
        .log2_chroma_x = layout->log2_chroma_w,
        .log2_chroma_y = layout->log2_chroma_h,
        .aspect_num = stream->orientation.transposed ? aspect.den : aspect.num,
        .aspect_den = stream->orientation.transposed ? aspect.num : aspect.den,
        .has_aspect = has_aspect,
    };
}

VtImage vt_frame_image(const AVFrame *frame, const VtVideoStream *stream) {
    VtImage image = vt_image_of(frame);
    image.display_width = stream->info.width;
    image.display_height = stream->info.height;
    image.orientation = stream->orientation;
    image.peak_nits = stream->info.peak_nits;
    if (frame->format == AV_PIX_FMT_CUDA) {
        image.description.pixel_format = vt_nvdec_surface_format(frame);
        image.depth_bits = vt_nvdec_coded_format(frame)->comp[0].depth;
        image.residence = (VtResidence){VT_ON_SURFACE, vt_nvdec_stream(frame)};
    }
    return image;
}

VtRawFrame *vt_raw_frame_new(const AVFrame *frame, const VtVideoStream *stream) {
    VtRawFrame *raw = malloc(sizeof *raw);
    AVFrame *reference = raw ? av_frame_clone(frame) : NULL;
    if (!reference) {
        free(raw);
        return NULL;
    }
    *raw = (VtRawFrame){reference, vt_frame_image(reference, stream)};
    return raw;
}

void vt_raw_frame_free(VtRawFrame *raw) {
    if (raw)
        av_frame_free(&raw->frame);
    free(raw);
}
