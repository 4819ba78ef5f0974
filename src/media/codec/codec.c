#include "media/codec/codec.h"

#include "base/util.h"
#include "media/codec/frame_pool.h"
#include "media/codec/nvdec.h"
#include "media/codec/nvdec_pool.h"
#include "media/codec/strictness.h"
#include "media/ffmpeg/log.h"

/* A decoder that only repeats an error is treated as having nothing more to give. */
enum { MAX_ERRORS_IN_A_ROW = 64 };

static void configure(AVCodecContext *context, const VtCodecConfig *config) {
    enum AVCodecID id = config->parameters->codec_id;
    /* Theora's frame threads crash in FFmpeg 7.1. */
    bool is_theora = id == AV_CODEC_ID_THEORA || id == AV_CODEC_ID_VP3 || id == AV_CODEC_ID_VP4;
    context->thread_count = is_theora ? 1 : config->threads;
    if (config->is_live) {
        context->thread_type = FF_THREAD_SLICE;
        /* In these, threads within a frame hide no damage. */
        if (id != AV_CODEC_ID_HEVC && id != AV_CODEC_ID_VP9 && id != AV_CODEC_ID_AV1 &&
            id != AV_CODEC_ID_FFV1)
            context->thread_count = 1;
        if (id == AV_CODEC_ID_AV1)
            context->flags |= AV_CODEC_FLAG_LOW_DELAY;
    }
    /* Otherwise FFmpeg crops less at the left than it should, to keep the rows aligned. */
    context->flags |= AV_CODEC_FLAG_UNALIGNED;
    if (config->conceals)
        context->flags |= AV_CODEC_FLAG_OUTPUT_CORRUPT;
    context->err_recognition = vt_error_recognition(config, NULL);
    /* FFmpeg counts padding against its limit, so it gets a loose one. Each frame is checked exactly later.
     */
    context->max_pixels = vt_padded_max_pixels(config->max_pixels);
    if (config->is_approximate && !config->gpu) {
        /* VP8 would skip its filter too, but relies on it too much. */
        if (id == AV_CODEC_ID_H264 || id == AV_CODEC_ID_HEVC)
            context->skip_loop_filter = AVDISCARD_ALL;
        /* A decoder that exports the grain's parameters does not apply it. */
        context->export_side_data |= AV_CODEC_EXPORT_DATA_FILM_GRAIN;
    }
    if (id == AV_CODEC_ID_H264) {
        context->has_b_frames = config->reorder_depth;
        if (config->outputs_all_frames)
            context->flags2 |= AV_CODEC_FLAG2_SHOW_ALL;
        if (config->x264_build >= 0)
            av_opt_set_int(context, "x264_build", config->x264_build, AV_OPT_SEARCH_CHILDREN);
    }
}

static VtStatus open_context(VtCodec *codec, VtError *error) {
    const VtCodecConfig *config = &codec->config;
    enum AVCodecID id = config->parameters->codec_id;
    const AVCodec *decoder = avcodec_find_decoder(id);
    if (config->gpu)
        VT_TRY(vt_nvdec_find(&decoder, config, error));
    if (!decoder)
        return vt_fail(error, VT_ERROR_OPEN, "this FFmpeg has no decoder for %s", avcodec_get_name(id));
    codec->context = vt_quiet_context(decoder, config->parameters);
    if (!codec->context)
        return vt_fail_memory(error);
    configure(codec->context, config);
    if (config->gpu)
        VT_TRY(vt_nvdec_attach(codec->context, config, error));
    else if (config->conceals ||
             id == AV_CODEC_ID_FFV1) /* FFV1 may skip part of any plane, and say nothing. */
        vt_use_black_frames(codec->context);
    else
        vt_use_pooled_frames(codec->context, config->is_live ? &codec->latest_picture : NULL);
    int result = avcodec_open2(codec->context, decoder, NULL);
    if (result < 0)
        return vt_fail(error, VT_ERROR_OPEN, "its %s decoder cannot start: %s", avcodec_get_name(id),
                       av_err2str(result));
    return VT_OK;
}

VtStatus vt_codec_open(VtCodec *codec, const VtCodecConfig *config, VtError *error) {
    vt_codec_close(codec);
    *codec = (VtCodec){.config = *config};
    VtStatus status = open_context(codec, error);
    if (status != VT_OK)
        vt_codec_close(codec);
    return status;
}

void vt_codec_close(VtCodec *codec) {
    avcodec_free_context(&codec->context);
    av_buffer_unref(&codec->latest_picture);
    *codec = (VtCodec){0};
}

bool vt_codec_send(VtCodec *codec, const AVPacket *packet) {
    codec->has_input = true;
    codec->errors_in_a_row = 0;
    codec->context->err_recognition = vt_error_recognition(&codec->config, packet);
    if (codec->config.is_live) {
        av_buffer_unref(&codec->latest_picture);
        /* Concealing paints over what is unwritten. It flags the frame, but too late if frames are reordered.
         */
        if (codec->context->codec_id == AV_CODEC_ID_H264)
            codec->context->error_concealment = codec->context->has_b_frames ? 0 : FF_EC_DEBLOCK;
    }
    return avcodec_send_packet(codec->context, packet) >= 0;
}

bool vt_codec_left_unfinished(const VtCodec *codec) {
    return codec->latest_picture && vt_is_unfinished(codec->latest_picture);
}

void vt_codec_drain(VtCodec *codec) {
    /* With several threads, an earlier packet's error can be reported here and nowhere else. */
    codec->drain_failed = avcodec_send_packet(codec->context, NULL) < 0;
    codec->has_input = codec->is_draining = true;
}

VtStatus vt_codec_receive(VtCodec *codec, AVFrame *frame, VtReceived *received, VtError *error) {
    av_frame_unref(frame);
    int result = codec->drain_failed ? AVERROR_INVALIDDATA : avcodec_receive_frame(codec->context, frame);
    codec->drain_failed = false;
    if (codec->config.gpu)
        VT_TRY(vt_nvdec_check(codec->context, result >= 0 ? frame : NULL, error));
    if (result >= 0) {
        *received = VT_RECEIVED_FRAME;
        /* Without concealment, H.264 flags every picture that has several slices. */
        if (codec->config.is_live && !codec->context->error_concealment)
            frame->decode_error_flags = 0;
        vt_flag_if_unfinished(codec->context, frame);
        vt_complete_colour_tags(frame, &codec->config, &codec->keyframe_tags);
        return vt_check_picture_size(frame->width, frame->height, codec->config.max_pixels, error);
    }
    bool is_empty =
        result == AVERROR(EAGAIN) || result == AVERROR_EOF || ++codec->errors_in_a_row > MAX_ERRORS_IN_A_ROW;
    if (is_empty)
        *received = codec->is_draining ? VT_RECEIVED_END : VT_RECEIVED_NOTHING;
    else
        *received = VT_RECEIVED_ERROR;
    return VT_OK;
}

VtStatus vt_codec_check_hardware(const VtCodec *codec, VtError *error) {
    return codec->config.gpu ? vt_nvdec_check(codec->context, NULL, error) : VT_OK;
}

void vt_codec_flush(VtCodec *codec) {
    if (codec->has_input)
        avcodec_flush_buffers(codec->context);
    codec->has_input = codec->is_draining = codec->drain_failed = false;
    codec->keyframe_tags = (VtKeyframeTags){0};
    codec->errors_in_a_row = 0;
}

/* Drops the frames that are ready. Returns true if the decoder then simply waits for input. */
static bool drop_ready_frames(VtCodec *codec) {
    AVFrame *frame = av_frame_alloc();
    int result = frame ? 0 : AVERROR(ENOMEM);
    while (result >= 0)
        result = avcodec_receive_frame(codec->context, frame);
    av_frame_free(&frame);
    codec->errors_in_a_row = 0;
    return result == AVERROR(EAGAIN);
}

void vt_codec_restart_at_idr(VtCodec *codec) {
    /* After a flush, older versions of FFmpeg create H.264's hardware decoder again, which is slow. */
    bool avoids_flush =
        codec->config.gpu && codec->config.parameters->codec_id == AV_CODEC_ID_H264 && !codec->is_draining;
    if (!avoids_flush || !drop_ready_frames(codec))
        vt_codec_flush(codec);
}

void vt_codec_close_to_pool(VtCodec *codec, int64_t note) {
    vt_nvdec_pool_put(codec->context, &codec->config, note);
    *codec = (VtCodec){0};
}

void vt_codec_open_from_pool(VtCodec *codec, const VtCodecConfig *config, int64_t *note) {
    vt_codec_close(codec);
    codec->context = vt_nvdec_pool_take(config, note);
    if (!codec->context)
        return;
    codec->config = *config;
    codec->config.threads = 1;
    codec->config.is_strict = false;
    codec->has_input = true;
}
