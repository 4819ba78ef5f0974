#include "write/encoder.h"

#include <libavutil/avstring.h>

#include "base/cpu.h"
#include "base/util.h"
#include "media/ffmpeg/log.h"

/* A reader decodes from the keyframe before the frame that it wants, so keyframes should be near. */
enum { KEYFRAME_SECONDS = 2, MAX_DEFAULT_THREADS = 16 };

typedef struct Tuning {
    enum AVCodecID codec;
    const char *encoder;
    const char *options;
    int default_crf, max_crf; /* Both are 0 if the encoder has no such setting. */
    bool crf_is_quantiser;    /* It has no rate factor, so its quantiser is pinned instead. */
} Tuning;

/* A codec's encoders are in the order of preference. FFmpeg's own take their quantiser times 118. */
static const Tuning tunings[] = {
    {AV_CODEC_ID_H264, "libx264", "preset=veryfast", 18, 51},
    {AV_CODEC_ID_H264, "libopenh264", "profile=100 coder=1", 20, 51, .crf_is_quantiser = true},
    {AV_CODEC_ID_HEVC, "libx265", "preset=veryfast x265-params=log-level=none", 18, 51},
    {AV_CODEC_ID_VP9, "libvpx-vp9", "b=0 cpu-used=4 row-mt=1", 24, 63},
    {AV_CODEC_ID_AV1, "libaom-av1", "b=0 cpu-used=6 row-mt=1", 24, 63},
    {AV_CODEC_ID_AV1, "libsvtav1", "", 24, 63},
    {AV_CODEC_ID_FFV1, "ffv1", "g=1"},
    /* It would store only what differs from the frame before, by the numbers of colours in other palettes. */
    {AV_CODEC_ID_GIF, "gif", "gifflags=0"},
    {AV_CODEC_ID_MPEG4, "mpeg4", "flags=+qscale global_quality=236"},
    {AV_CODEC_ID_MJPEG, "mjpeg", "flags=+qscale global_quality=236"},
};

static const Tuning *tuning_of(const AVCodec *codec) {
    static const Tuning none = {.options = ""};
    for (size_t i = 0; i < VT_COUNT_OF(tunings); i++)
        if (strcmp(tunings[i].encoder, codec->name) == 0)
            return &tunings[i];
    return &none;
}

/* For a codec in the table, FFmpeg's own choice could be hardware that is not there. */
static const AVCodec *preferred_encoder(enum AVCodecID id) {
    bool is_listed = false;
    for (size_t i = 0; i < VT_COUNT_OF(tunings); i++) {
        const AVCodec *codec = avcodec_find_encoder_by_name(tunings[i].encoder);
        if (tunings[i].codec == id && codec)
            return codec;
        is_listed |= tunings[i].codec == id;
    }
    return is_listed ? NULL : avcodec_find_encoder(id);
}

VtStatus vt_encoder_find(const AVCodec **codec, const char *name, VtError *error) {
    const AVCodecDescriptor *descriptor = avcodec_descriptor_get_by_name(name);
    *codec = descriptor ? preferred_encoder(descriptor->id) : avcodec_find_encoder_by_name(name);
    if (*codec && (*codec)->type == AVMEDIA_TYPE_VIDEO)
        return VT_OK;
    char known[128] = "";
    for (size_t i = 0; i < VT_COUNT_OF(tunings); i++)
        if ((i == 0 || tunings[i].codec != tunings[i - 1].codec) && preferred_encoder(tunings[i].codec))
            av_strlcatf(known, sizeof known, "%s%s", known[0] ? ", " : "",
                        avcodec_get_name(tunings[i].codec));
    return vt_fail(error, VT_ERROR_ARGUMENT, "this FFmpeg has no video encoder for '%.40s'; it has %s", name,
                   known);
}

bool vt_encoder_takes(const AVCodec *codec, int pixel_format) {
    const enum AVPixelFormat *format = vt_encoder_pixel_formats(codec);
    while (format && *format != AV_PIX_FMT_NONE && *format != pixel_format)
        format++;
    return !format || *format != AV_PIX_FMT_NONE;
}

static VtStatus check_options(AVCodecContext *trial, const VtEncoding *encoding, VtMuxer *muxer,
                              VtError *error) {
    static const char described_by_frames[] = "video_size,pixel_format,time_base";
    const AVDictionaryEntry *option = NULL;
    while ((option = av_dict_get(encoding->options, "", option, AV_DICT_IGNORE_SUFFIX))) {
        if (av_match_name(option->key, described_by_frames))
            return vt_fail(error, VT_ERROR_ARGUMENT,
                           "the option '%.40s' would not match the frames that are given", option->key);
        int result = av_opt_set(trial, option->key, option->value, AV_OPT_SEARCH_CHILDREN);
        if (result == AVERROR_OPTION_NOT_FOUND)
            result = vt_muxer_set_option(muxer, option->key, option->value);
        if (result == AVERROR_OPTION_NOT_FOUND && encoding->is_lenient)
            continue;
        if (result == AVERROR_OPTION_NOT_FOUND)
            return vt_fail(error, VT_ERROR_ARGUMENT, "the encoder %s has no option '%.40s'",
                           encoding->codec->name, option->key);
        if (result < 0)
            return vt_fail(error, VT_ERROR_ARGUMENT, "the encoder %s does not take '%.40s' for %.40s",
                           encoding->codec->name, option->value, option->key);
    }
    return VT_OK;
}

static bool has_option(const VtEncoding *encoding, const char *key) {
    return av_dict_get(encoding->options, key, NULL, AV_DICT_MATCH_CASE);
}

VtStatus vt_encoding_settle(VtEncoding *encoding, VtMuxer *muxer, VtError *error) {
    const Tuning *tuning = tuning_of(encoding->codec);
    if (encoding->is_lenient && !tuning->max_crf)
        encoding->crf = VT_DEFAULT_CRF;
    if (encoding->crf != VT_DEFAULT_CRF && !tuning->max_crf)
        return vt_fail(error, VT_ERROR_ARGUMENT, "crf means nothing to the encoder %s; see options",
                       encoding->codec->name);
    if (encoding->crf > tuning->max_crf)
        return vt_fail(error, VT_ERROR_ARGUMENT, "crf must be at most %d for the encoder %s, not %g",
                       tuning->max_crf, encoding->codec->name, encoding->crf);
    AVCodecContext *trial = avcodec_alloc_context3(encoding->codec);
    if (!trial)
        return vt_fail_memory(error);
    trial->log_level_offset = vt_log_level_offset();
    VtStatus status = check_options(trial, encoding, muxer, error);
    encoding->colour = (VtAskedColour){has_option(encoding, "colorspace") ? (int)trial->colorspace : -1,
                                       has_option(encoding, "color_range") ? (int)trial->color_range : -1};
    avcodec_free_context(&trial);
    return status;
}

static bool sets_the_quality(const VtEncoding *encoding) {
    static const char *const keys[] = {"b", "crf", "qp", "qmin", "qmax", "lossless"};
    for (size_t i = 0; i < VT_COUNT_OF(keys); i++)
        if (has_option(encoding, keys[i]))
            return true;
    return false;
}

static int set_crf(AVDictionary **options, const Tuning *tuning, double crf) {
    if (!tuning->crf_is_quantiser) {
        char text[32];
        (void)snprintf(text, sizeof text, "%ld/100",
                       lround(crf * 100)); /* A point would depend on the locale. */
        return av_dict_set(options, "crf", text, 0);
    }
    int result = av_dict_set_int(options, "qmin", VT_MAX(lround(crf), 1), 0);
    return result < 0 ? result : av_dict_set_int(options, "qmax", VT_MAX(lround(crf), 1), 0);
}

static int gather_options(AVDictionary **options, const VtEncoding *encoding) {
    const Tuning *tuning = tuning_of(encoding->codec);
    int result = av_dict_parse_string(options, tuning->options, "=", " ", 0);
    if (has_option(encoding, "b"))
        av_dict_set(options, "flags", NULL, 0); /* A fixed quantiser would override the bit rate. */
    if (result >= 0 && encoding->crf != VT_DEFAULT_CRF)
        result = set_crf(options, tuning, encoding->crf);
    else if (result >= 0 && tuning->max_crf && !sets_the_quality(encoding))
        result = set_crf(options, tuning, tuning->default_crf);
    if (result >= 0 && encoding->keyframe_interval)
        result = av_dict_set_int(options, "g", encoding->keyframe_interval, 0);
    return result < 0 ? result : av_dict_copy(options, encoding->options, 0);
}

static void configure(AVCodecContext *encoder, const VtEncoding *encoding, const VtDescription *stored) {
    encoder->width = stored->width;
    encoder->height = stored->height;
    encoder->pix_fmt = stored->pixel_format;
    encoder->colorspace = stored->space;
    encoder->color_range = stored->range;
    encoder->color_primaries = stored->primaries;
    encoder->color_trc = stored->transfer;
    encoder->field_order = AV_FIELD_PROGRESSIVE;
    encoder->framerate = encoding->fps;
    encoder->time_base = av_inv_q(encoding->fps);
    encoder->gop_size = (int)VT_MAX(lround(KEYFRAME_SECONDS * av_q2d(encoding->fps)), 1);
    encoder->thread_count =
        encoding->threads ? encoding->threads : VT_MIN(vt_cpu_count(), MAX_DEFAULT_THREADS);
}

static VtStatus check_size(const AVCodec *codec, const VtDescription *stored, VtError *error) {
    const AVPixFmtDescriptor *layout = av_pix_fmt_desc_get(stored->pixel_format);
    bool splits_chroma =
        stored->width % (1 << layout->log2_chroma_w) || stored->height % (1 << layout->log2_chroma_h);
    if (splits_chroma && av_match_name(avcodec_get_name(codec->id), "h264,hevc"))
        return vt_fail(
            error, VT_ERROR_ARGUMENT,
            "%s in %s has one colour sample for two pixels, so it needs even sides, not %dx%d: crop "
            "or pad the frames, or use codec='vp9', which takes any size",
            avcodec_get_name(codec->id), layout->name, stored->width, stored->height);
    /* On narrower frames, x265 writes beyond its own buffers. */
    enum { X265_MIN_WIDTH = 64 };
    if (strcmp(codec->name, "libx265") == 0 && stored->width < X265_MIN_WIDTH)
        return vt_fail(error, VT_ERROR_ARGUMENT, "x265 needs frames of at least %d pixels across, not %dx%d",
                       X265_MIN_WIDTH, stored->width, stored->height);
    /* OpenH264 would accept some of these, and fail at the first frame. */
    enum { MIN_SIDE = 16, MAX_MACROBLOCKS = 36864 };
    int64_t macroblocks = (int64_t)vt_subsampled(stored->width, 4) * vt_subsampled(stored->height, 4);
    if (strcmp(codec->name, "libopenh264") == 0 &&
        (VT_MIN(stored->width, stored->height) < MIN_SIDE || macroblocks > MAX_MACROBLOCKS))
        return vt_fail(
            error, VT_ERROR_ARGUMENT,
            "OpenH264 takes frames from 16x16 to the area of 4096x2304, not %dx%d: use codec='vp9'",
            stored->width, stored->height);
    return VT_OK;
}

VtStatus vt_encoder_open(AVCodecContext **encoder, const VtEncoding *encoding, const VtDescription *stored,
                         const VtMuxer *muxer, VtError *error) {
    VT_TRY(check_size(encoding->codec, stored, error));
    *encoder = avcodec_alloc_context3(encoding->codec);
    if (!*encoder)
        return vt_fail_memory(error);
    configure(*encoder, encoding, stored);
    vt_muxer_prepare_encoder(muxer, *encoder);
    AVDictionary *options = NULL;
    int result = gather_options(&options, encoding);
    if (result >= 0)
        result = avcodec_open2(*encoder, encoding->codec, &options);
    av_dict_free(&options);
    if (result >= 0)
        return VT_OK;
    avcodec_free_context(encoder);
    return vt_fail(error, VT_ERROR_ARGUMENT,
                   "the encoder %s refuses %dx%d %s at %g fps with these settings: %s", encoding->codec->name,
                   stored->width, stored->height, vt_pixel_format_name(stored->pixel_format),
                   av_q2d(encoding->fps), av_err2str(result));
}
