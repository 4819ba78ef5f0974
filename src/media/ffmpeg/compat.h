/* FFmpeg's headers, and every difference between its versions 5.1 to 9. */
#ifndef VT_MEDIA_FFMPEG_COMPAT_H
#define VT_MEDIA_FFMPEG_COMPAT_H

#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <libavutil/mastering_display_metadata.h>
#include <libavutil/opt.h>
#include <libavutil/pixdesc.h>
#include <math.h>
#include <stdbool.h>

#if LIBAVCODEC_VERSION_INT < AV_VERSION_INT(59, 37, 100)
#error "vidtensor needs FFmpeg 5.1 or later"
#endif

/* Before FFmpeg 6.1, a frame that another thread outputs does not say that a slice of it failed. */
enum { VT_H264_THREADS_KEEP_SLICE_ERRORS = LIBAVCODEC_VERSION_INT >= AV_VERSION_INT(60, 31, 100) };

/* Before FFmpeg 8, HEVC pictures whose references are missing are output as if they were intact. */
enum { VT_HEVC_INVENTS_REFERENCES = LIBAVCODEC_VERSION_MAJOR < 62 };

/* From FFmpeg 8 on, an HEVC picture is refused if its reference picture set keeps a missing picture, even one
 * that it does not use. FFmpeg 9.0.2 accepts it again. */
enum {
    VT_HEVC_NEEDS_KEPT_REFERENCES = !VT_HEVC_INVENTS_REFERENCES &&
    LIBAVCODEC_VERSION_INT < AV_VERSION_INT(63, 1, 102)
};

/* Matroska's times include a codec's delay. Before FFmpeg 6, its muxer leaves it to the user to add that. */
enum { VT_MATROSKA_ADDS_CODEC_DELAY = LIBAVFORMAT_VERSION_MAJOR >= 60 };

/* FFmpeg 9 trims an MP4's sound to its stated length. For MP3 it does so only with the help of a parser. */
enum { VT_MP4_TRIMS_LAST_SOUND = LIBAVFORMAT_VERSION_MAJOR >= 63 };

/* Returns NaN for an unknown time. */
static inline double vt_to_seconds(int64_t ticks, AVRational time_base) {
    return ticks == AV_NOPTS_VALUE || time_base.den == 0 ? NAN
                                                         : (double)ticks * time_base.num / time_base.den;
}

/* Returns a stream's side data of this type if it has at least `size` bytes, and NULL otherwise. */
static inline const void *vt_stream_side_data(const AVStream *stream, enum AVPacketSideDataType type,
                                              size_t size) {
#if LIBAVCODEC_VERSION_INT >= AV_VERSION_INT(60, 31, 100)
    const AVPacketSideData *side = stream->codecpar->coded_side_data;
    int count = stream->codecpar->nb_coded_side_data;
#else
    const AVPacketSideData *side = stream->side_data;
    int count = stream->nb_side_data;
#endif
    for (int i = 0; i < count; i++)
        if (side[i].type == type && side[i].size >= size)
            return side[i].data;
    return NULL;
}

/* Returns HDR's peak luminance, which is that of the mastering display or else that of the content. 0 means
 * unknown. */
static inline float vt_peak_nits(double mastering_nits, double content_nits) {
    return (float)(mastering_nits > 0 ? mastering_nits : content_nits);
}

/* Either argument may be NULL. */
static inline float vt_peak_nits_of(const AVMasteringDisplayMetadata *mastering,
                                    const AVContentLightMetadata *content) {
    bool has_luminance = mastering && mastering->has_luminance && mastering->max_luminance.den > 0;
    return vt_peak_nits(has_luminance ? av_q2d(mastering->max_luminance) : 0, content ? content->MaxCLL : 0);
}

#ifdef AV_FRAME_FLAG_KEY
static inline bool vt_frame_is_key(const AVFrame *frame) { return frame->flags & AV_FRAME_FLAG_KEY; }
static inline bool vt_frame_is_interlaced(const AVFrame *frame) {
    return frame->flags & AV_FRAME_FLAG_INTERLACED;
}
static inline bool vt_frame_is_top_first(const AVFrame *frame) {
    return frame->flags & AV_FRAME_FLAG_TOP_FIELD_FIRST;
}
#else
static inline bool vt_frame_is_key(const AVFrame *frame) { return frame->key_frame; }
static inline bool vt_frame_is_interlaced(const AVFrame *frame) { return frame->interlaced_frame; }
static inline bool vt_frame_is_top_first(const AVFrame *frame) { return frame->top_field_first; }
#endif

static inline void vt_set_frame_allocator(AVCodecContext *context,
                                          int (*allocate)(AVCodecContext *, AVFrame *, int)) {
    context->get_buffer2 = allocate;
#if LIBAVCODEC_VERSION_MAJOR < 60 /* Older frame threads assume that it is not thread-safe. */
    AV_NOWARN_DEPRECATED(context->thread_safe_callbacks = 1;)
#endif
}

/* Asks for frames that stay on their hardware surfaces. From FFmpeg 6 on, every frame would otherwise be
 * copied, even an unwanted one. */
static inline void vt_lend_surfaces(AVCodecContext *context) {
#ifdef AV_HWACCEL_FLAG_UNSAFE_OUTPUT
    context->hwaccel_flags |= AV_HWACCEL_FLAG_UNSAFE_OUTPUT;
#else
    (void)context;
#endif
}

/* The list ends with AV_PIX_FMT_NONE. It is NULL if the encoder does not say. */
static inline const enum AVPixelFormat *vt_encoder_pixel_formats(const AVCodec *codec) {
#if LIBAVCODEC_VERSION_INT >= AV_VERSION_INT(61, 13, 100)
    const void *formats = NULL;
    avcodec_get_supported_config(NULL, codec, AV_CODEC_CONFIG_PIX_FORMAT, 0, &formats, NULL);
    return formats;
#else
    return codec->pix_fmts;
#endif
}

/* The list ends with 0. It is NULL if the encoder takes any rate. */
static inline const int *vt_encoder_sample_rates(const AVCodec *codec) {
#if LIBAVCODEC_VERSION_INT >= AV_VERSION_INT(61, 13, 100)
    const void *rates = NULL;
    avcodec_get_supported_config(NULL, codec, AV_CODEC_CONFIG_SAMPLE_RATE, 0, &rates, NULL);
    return rates;
#else
    return codec->supported_samplerates;
#endif
}

#if LIBAVFORMAT_VERSION_MAJOR >= 61
typedef const uint8_t VtWrittenByte;
#else
typedef uint8_t VtWrittenByte;
#endif

#endif
