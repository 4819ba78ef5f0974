#include "access/packets/tagged_codec.h"

#include <string.h>

#include "base/error.h"
#include "base/util.h"
#include "media/codec/frame_pool.h"
#include "media/codec/nvdec.h"

enum { MAX_ERRORS_IN_A_ROW = 64 };

VtStatus vt_codec_open(VtCodec *codec, int threads, bool strict, VtError *error) {
    vt_codec_close(codec);
    const VtVideoStream *stream = codec->stream;
    const VtIndexHeader *header = &codec->index->header;
    const AVCodec *decoder = stream->codec;
    if (codec->gpu)
        VT_TRY(vt_nvdec_find(&decoder, stream, codec->index, error));
    AVCodecContext *context = codec->context = vt_quiet_context(decoder, stream->parameters);
    if (!context)
        return vt_fail_memory(error);
    context->thread_count = codec->threads = threads;
    /* Theora's frame threads crash in FFmpeg 7.1. */
    if (stream->codec->id == AV_CODEC_ID_THEORA || stream->codec->id == AV_CODEC_ID_VP3 ||
        stream->codec->id == AV_CODEC_ID_VP4)
        context->thread_count = 1;
    codec->strict = strict;
    if (strict)
        context->err_recognition |= AV_EF_EXPLODE;
    /* FFmpeg counts padding against this limit. The exact check is made on each frame. */
    context->max_pixels = VT_MIN(2 * VT_MIN(stream->max_pixels, INT32_MAX) + 65536, INT32_MAX);
    if (stream->codec->id == AV_CODEC_ID_H264) {
        context->has_b_frames = header->reorder_depth;
        /* Otherwise older versions lose sound frames when they are drained soon after an open start. */
        if (codec->shows_all)
            context->flags2 |= AV_CODEC_FLAG2_SHOW_ALL;
        if (header->x264_build >= 0)
            av_opt_set_int(context, "x264_build", header->x264_build, AV_OPT_SEARCH_CHILDREN);
    }
    VtStatus status = codec->gpu ? vt_nvdec_attach(context, codec->gpu, codec->index, error) : VT_OK;
    if (!codec->gpu)
        vt_use_pooled_frames(context);
    int result = status == VT_OK ? avcodec_open2(context, decoder, NULL) : 0;
    if (result < 0)
        status = vt_fail(error, VT_ERROR_OPEN, "its %s decoder cannot start: %s", stream->info.codec,
                         av_err2str(result));
    if (status != VT_OK)
        vt_codec_close(codec);
    return status;
}

void vt_codec_close(VtCodec *codec) {
    avcodec_free_context(&codec->context);
    *codec = (VtCodec){codec->stream, codec->index, codec->shows_all, codec->gpu, .last_sent = -1};
}

void vt_codec_put_aside(VtCodec *codec) {
    vt_codec_cut(codec);
    vt_nvdec_put_aside(codec->context, codec->epoch, codec->gpu, codec->stream, codec->index);
    codec->context = NULL;
    vt_codec_close(codec);
}

void vt_codec_take_up(VtCodec *codec) {
    vt_codec_close(codec);
    codec->context = vt_nvdec_take_up(&codec->epoch, codec->gpu, codec->stream, codec->index);
    codec->threads = 1;
    codec->used = codec->context != NULL;
}

static void begin_epoch(VtCodec *codec) {
    codec->epoch = codec->epoch % (INT32_MAX - 1) + 1;
    codec->last_sent = -1;
    codec->errors_in_a_row = 0;
}

void vt_codec_flush(VtCodec *codec) {
    if (!codec->used)
        return;
    avcodec_flush_buffers(codec->context);
    begin_epoch(codec);
    codec->used = codec->draining = codec->drain_failed = false;
}

/* After a flush, older FFmpeg makes H.264's hardware decoder anew. So there the old frames are left to come
 * out, and are known for stale by their tags. */
void vt_codec_cut(VtCodec *codec) {
    bool spares_flush = codec->gpu && codec->stream->codec->id == AV_CODEC_ID_H264 && !codec->draining;
    AVFrame *frame = spares_flush ? av_frame_alloc() : NULL;
    int result = frame ? 0 : AVERROR(ENOMEM);
    while (result >= 0)
        result = avcodec_receive_frame(codec->context, frame);
    av_frame_free(&frame);
    if (result == AVERROR(EAGAIN))
        begin_epoch(codec);
    else
        vt_codec_flush(codec);
}

/* Attaches the latest side data of each kind that the decoder has not seen. */
static bool attach_sides(const VtCodec *codec, AVPacket *packet, int32_t number) {
    static const enum AVPacketSideDataType types[VT_SIDE_DATA_KIND_COUNT] = {AV_PKT_DATA_NEW_EXTRADATA,
                                                                             AV_PKT_DATA_PALETTE};
    const VtIndex *index = codec->index;
    av_packet_free_side_data(packet);
    int32_t low = 0, high = index->header.side_data_count;
    while (low < high) {
        int32_t middle = low + (high - low) / 2;
        if (index->side_data[middle].packet <= number)
            low = middle + 1;
        else
            high = middle;
    }
    bool attached[VT_SIDE_DATA_KIND_COUNT] = {0};
    for (int32_t s = low - 1; s >= 0 && index->side_data[s].packet > codec->last_sent; s--) {
        const VtSideData *side = &index->side_data[s];
        if (attached[side->kind])
            continue;
        uint8_t *data = av_packet_new_side_data(packet, types[side->kind], side->size);
        if (!data)
            return false;
        memcpy(data, index->side_data_bytes + side->offset, (size_t)side->size);
        attached[side->kind] = true;
    }
    return true;
}

bool vt_codec_send(VtCodec *codec, AVPacket *packet, int32_t number) {
    bool attached = attach_sides(codec, packet, number);
    packet->pts = codec->epoch << 32 | number;
    packet->dts = AV_NOPTS_VALUE;
    packet->duration = 0;
    packet->flags = codec->index->packets[number].flags & VT_PACKET_KEY ? AV_PKT_FLAG_KEY : 0;
    codec->last_sent = number;
    codec->used = true;
    codec->errors_in_a_row = 0;
    codec->stream->frames_decoded++;
    return attached && avcodec_send_packet(codec->context, packet) >= 0;
}

void vt_codec_drain(VtCodec *codec) {
    /* With several threads an earlier packet's error can come back here, and nowhere else. */
    codec->drain_failed = avcodec_send_packet(codec->context, NULL) < 0;
    codec->used = codec->draining = true;
}

VtStatus vt_codec_receive(VtCodec *codec, AVFrame *frame, VtReceived *received, int32_t *number,
                          VtError *error) {
    int result = AVERROR_INVALIDDATA;
    if (!codec->drain_failed) {
        do {
            av_frame_unref(frame);
            result = avcodec_receive_frame(codec->context, frame);
        } while (result >= 0 && frame->pts >= 0 && frame->pts >> 32 != codec->epoch && codec->epoch > 0);
    }
    codec->drain_failed = false;
    if (codec->gpu)
        VT_TRY(vt_nvdec_check(codec->context, result >= 0 ? frame : NULL, error));
    if (result >= 0) {
        int64_t tag = frame->pts >= 0 ? frame->pts - (codec->epoch << 32) : -1;
        *number = tag >= 0 && tag <= codec->last_sent ? (int32_t)tag : -1;
        *received = VT_RECEIVED_FRAME;
        vt_flag_if_unfinished(codec->context, frame);
        return vt_stream_check_size(codec->stream, frame->width, frame->height, error);
    }
    bool idle =
        result == AVERROR(EAGAIN) || result == AVERROR_EOF || ++codec->errors_in_a_row > MAX_ERRORS_IN_A_ROW;
    *received = !idle ? VT_RECEIVED_ERROR : codec->draining ? VT_RECEIVED_END : VT_RECEIVED_NOTHING;
    return VT_OK;
}
