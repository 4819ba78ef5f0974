#include "write/stored.h"

#include <libavutil/avstring.h>

int vt_converted_format(int pixel_format) {
    switch (pixel_format) {
    case AV_PIX_FMT_BGR0: return AV_PIX_FMT_BGRA;
    case AV_PIX_FMT_PAL8: return AV_PIX_FMT_RGB24;
    default: return pixel_format;
    }
}

/* Of the formats that both the converter and the encoder have, this finds the one that loses least. */
static int nearest_format(int source, const AVCodec *codec) {
    int best = AV_PIX_FMT_NONE;
    for (const enum AVPixelFormat *it = vt_encoder_pixel_formats(codec); it && *it != AV_PIX_FMT_NONE; it++)
        if (vt_format_is_writable(av_pix_fmt_desc_get(vt_converted_format(*it))))
            best = av_find_best_pix_fmt_of_2(best, *it, source, false, NULL);
    return best == AV_PIX_FMT_NONE ? AV_PIX_FMT_YUV420P : best;
}

static int lossless_format(const VtDescription *source, const AVCodec *codec) {
    const AVPixFmtDescriptor *layout = av_pix_fmt_desc_get(source->pixel_format);
    if (vt_format_is_rgb(layout) && layout->comp[0].depth <= 8)
        return layout->flags & AV_PIX_FMT_FLAG_ALPHA ? AV_PIX_FMT_BGRA : AV_PIX_FMT_BGR0;
    return nearest_format(source->pixel_format, codec);
}

static int default_format(const VtDescription *source, const AVCodec *codec) {
    if (codec->id == AV_CODEC_ID_FFV1)
        return lossless_format(source, codec);
    if (codec->id == AV_CODEC_ID_GIF)
        return vt_model_of(source) == VT_MODEL_GRAY ? AV_PIX_FMT_GRAY8 : AV_PIX_FMT_PAL8;
    return vt_encoder_takes(codec, AV_PIX_FMT_YUV420P) ? AV_PIX_FMT_YUV420P
                                                       : nearest_format(source->pixel_format, codec);
}

static bool is_yuv(const VtDescription *description) {
    VtColorModel model = vt_model_of(description);
    return model != VT_MODEL_RGB && model != VT_MODEL_GRAY;
}

bool vt_keeps_colour_tags(const AVCodec *codec, const VtFileFormat *format) {
    const char *name = avcodec_get_name(codec->id);
    return av_match_name(name, "h264,hevc,vp9,av1,prores") ||
           (format->has_colour_tags && !av_match_name(name, "mjpeg,vp8"));
}

static int choose_space(const VtDescription *stored, const VtDescription *source, bool is_tagged) {
    if (vt_model_of(stored) == VT_MODEL_RGB)
        return AVCOL_SPC_RGB;
    if (!is_tagged)
        return AVCOL_SPC_BT470BG;
    if (!is_yuv(source))
        return AVCOL_SPC_BT709;
    return vt_model_of(source) == VT_MODEL_BT601 ? AVCOL_SPC_SMPTE170M : source->space;
}

static bool has_full_range(const VtDescription *stored, const VtDescription *source, const AVCodec *codec,
                           bool is_tagged) {
    if (is_tagged && codec->id == AV_CODEC_ID_FFV1 && vt_model_of(stored) != VT_MODEL_RGB &&
        is_yuv(stored) == is_yuv(source) && vt_model_of(source) != VT_MODEL_RGB)
        return vt_is_full_range(source);
    return codec->id == AV_CODEC_ID_MJPEG || vt_is_full_range(stored);
}

VtDescription vt_choose_stored(const VtDescription *source, int pixel_format, const AVCodec *codec,
                               const VtFileFormat *format) {
    VtDescription stored = vt_description_untagged(
        pixel_format >= 0 ? pixel_format : default_format(source, codec), source->width, source->height);
    bool is_tagged = vt_keeps_colour_tags(codec, format);
    stored.space = choose_space(&stored, source, is_tagged);
    stored.range = has_full_range(&stored, source, codec, is_tagged) ? AVCOL_RANGE_JPEG : AVCOL_RANGE_MPEG;
    stored.transfer = source->transfer == AVCOL_TRC_UNSPECIFIED ? AVCOL_TRC_BT709 : source->transfer;
    stored.primaries = source->primaries == AVCOL_PRI_UNSPECIFIED ? AVCOL_PRI_BT709 : source->primaries;
    return stored;
}

VtStatus vt_store_as_asked(VtDescription *stored, VtAskedColour asked, bool is_tagged, VtError *error) {
    static const char matrices[] = "bt709,bt470bg,smpte170m,bt2020nc,fcc,smpte240m";
    bool has_choice =
        is_tagged && is_yuv(stored) && !av_strstart(vt_pixel_format_name(stored->pixel_format), "yuvj", NULL);
    if (asked.space >= 0 && asked.space != (int)stored->space) {
        const char *name = av_color_space_name(asked.space);
        if (!has_choice || !name || !av_match_name(name, matrices))
            return vt_fail(error, VT_ERROR_ARGUMENT,
                           "the option 'colorspace' would not match the frames that are stored");
        stored->space = asked.space;
    }
    if (asked.range >= 0 && asked.range != (int)stored->range) {
        if (!has_choice || (asked.range != AVCOL_RANGE_MPEG && asked.range != AVCOL_RANGE_JPEG))
            return vt_fail(error, VT_ERROR_ARGUMENT,
                           "the option 'color_range' would not match the frames that are stored");
        stored->range = asked.range;
    }
    return VT_OK;
}
