#include "record/muxer.h"

#include <errno.h>
#include <libavutil/opt.h>
#include <unistd.h>

#include "base/util.h"
#include "media/ffmpeg/log.h"

/* FFmpeg's quantiser runs from 2, the finest, to 31. A finer one gives more bytes, and decoding time grows
 * with them. */
enum { JPEG_QUANTISER = 3, MPEG4_QUANTISER = 2 };
/* A read decodes from the keyframe before it, but skips the B-frames that it does not want. */
enum { MPEG4_GOP_FRAMES = 16, MPEG4_B_FRAMES = 3, NO_SCENE_CUTS = 1000000000 };
enum { IO_BUFFER_SIZE = 256 << 10 };

static int write_bytes(void *opaque, VtWrittenByte *data, int size) {
    VtMuxer *muxer = opaque;
    for (ssize_t done = 0, count; done < size; done += count, muxer->position += count) {
        do
            count = pwrite(muxer->descriptor, data + done, (size_t)(size - done), muxer->position);
        while (count < 0 && errno == EINTR);
        if (count <= 0) {
            muxer->system_errno = count < 0 ? errno : ENOSPC;
            return AVERROR(EIO);
        }
    }
    return size;
}

static int64_t seek_bytes(void *opaque, int64_t offset, int whence) {
    if ((whence & ~AVSEEK_FORCE) != SEEK_SET)
        return AVERROR(EINVAL);
    ((VtMuxer *)opaque)->position = offset;
    return offset;
}

/* Writes are buffered, so a failed one may not appear in any of FFmpeg's results. */
static VtStatus check(const VtMuxer *muxer, int result, VtError *error) {
    if (muxer->system_errno)
        return vt_fail_system(error, muxer->system_errno);
    if (result == AVERROR(ENOMEM))
        return vt_fail_memory(error);
    if (result < 0)
        return vt_fail(error, VT_ERROR_ARGUMENT, "FFmpeg cannot write %dx%d %s as %s: %s",
                       muxer->encoder->width, muxer->encoder->height,
                       av_get_pix_fmt_name(muxer->encoder->pix_fmt),
                       avcodec_get_name(muxer->encoder->codec_id), av_err2str(result));
    return VT_OK;
}

/* FFmpeg can close its GOPs only if it does not look for scene cuts. */
static int configure_mpeg4(AVCodecContext *encoder) {
    encoder->global_quality = MPEG4_QUANTISER * FF_QP2LAMBDA;
    encoder->gop_size = MPEG4_GOP_FRAMES;
    encoder->max_b_frames = MPEG4_B_FRAMES;
    encoder->flags |= (int)(AV_CODEC_FLAG_CLOSED_GOP | AV_CODEC_FLAG_GLOBAL_HEADER);
    return (int)av_opt_set_int(encoder, "sc_threshold", NO_SCENE_CUTS, AV_OPT_SEARCH_CHILDREN);
}

static VtStatus open_encoder(VtMuxer *muxer, const AVCodec *codec, const AVFrame *model, int fps,
                             VtError *error) {
    AVCodecContext *encoder = muxer->encoder = avcodec_alloc_context3(codec);
    if (!encoder)
        return vt_fail_memory(error);
    encoder->log_level_offset = vt_log_level_offset();
    encoder->width = model->width;
    encoder->height = model->height;
    encoder->pix_fmt = model->format;
    encoder->colorspace = model->colorspace;
    encoder->color_range = model->color_range;
    encoder->color_primaries = model->color_primaries;
    encoder->color_trc = model->color_trc;
    encoder->field_order = AV_FIELD_PROGRESSIVE;
    encoder->time_base = (AVRational){1, fps};
    encoder->thread_count = 1;
    encoder->flags |= AV_CODEC_FLAG_QSCALE | AV_CODEC_FLAG_BITEXACT;
    encoder->global_quality = JPEG_QUANTISER * FF_QP2LAMBDA;
    if (codec->id == AV_CODEC_ID_MPEG4)
        VT_TRY(check(muxer, configure_mpeg4(encoder), error));
    return check(muxer, avcodec_open2(encoder, codec, NULL), error);
}

VtStatus vt_muxer_open(VtMuxer *muxer, enum AVCodecID codec, const AVFrame *model, int fps, VtError *error) {
    if (!avcodec_find_encoder(codec) || !av_guess_format("matroska", NULL, NULL))
        return vt_fail(error, VT_ERROR_ARGUMENT, "this FFmpeg cannot write %s in Matroska",
                       avcodec_get_name(codec));
    VT_TRY(open_encoder(muxer, avcodec_find_encoder(codec), model, fps, error));
    uint8_t *buffer = av_malloc(IO_BUFFER_SIZE);
    if (buffer)
        muxer->io = avio_alloc_context(buffer, IO_BUFFER_SIZE, 1, muxer, NULL, write_bytes, seek_bytes);
    if (!muxer->io)
        av_free(buffer);
    muxer->packet = av_packet_alloc();
    AVFormatContext *format = muxer->format = vt_quiet_format();
    if (!muxer->io || !muxer->packet || !format)
        return vt_fail_memory(error);
    format->oformat = av_guess_format("matroska", NULL, NULL);
    format->pb = muxer->io;
    format->flags |= AVFMT_FLAG_CUSTOM_IO | AVFMT_FLAG_BITEXACT;
    AVStream *stream = avformat_new_stream(format, NULL);
    if (!stream || avcodec_parameters_from_context(stream->codecpar, muxer->encoder) < 0)
        return vt_fail_memory(error);
    stream->time_base = muxer->encoder->time_base;
    stream->avg_frame_rate = (AVRational){fps, 1};
    return check(muxer, avformat_write_header(format, NULL), error);
}

VtStatus vt_muxer_add(VtMuxer *muxer, AVFrame *frame, VtError *error) {
    bool is_mpeg4 = muxer->encoder->codec_id == AV_CODEC_ID_MPEG4;
    if (frame) {
        frame->pts = muxer->frame_count++;
        frame->quality = muxer->encoder->global_quality;
        frame->pict_type = is_mpeg4 ? AV_PICTURE_TYPE_NONE : AV_PICTURE_TYPE_I;
    }
    int result = avcodec_send_frame(muxer->encoder, frame);
    while (result >= 0 && (result = avcodec_receive_packet(muxer->encoder, muxer->packet)) >= 0) {
        muxer->packet->duration = 1;
        av_packet_free_side_data(muxer->packet);
        av_packet_rescale_ts(muxer->packet, muxer->encoder->time_base, muxer->format->streams[0]->time_base);
        result = av_write_frame(muxer->format, muxer->packet);
        av_packet_unref(muxer->packet);
    }
    return check(muxer, result == AVERROR(EAGAIN) || result == AVERROR_EOF ? 0 : result, error);
}

VtStatus vt_muxer_finish(VtMuxer *muxer, VtError *error) {
    VT_TRY(vt_muxer_add(muxer, NULL, error));
    int result = av_write_trailer(muxer->format);
    avio_flush(muxer->io);
    return check(muxer, result, error);
}

void vt_muxer_clear(VtMuxer *muxer) {
    avformat_free_context(muxer->format);
    if (muxer->io)
        av_freep((void *)&muxer->io->buffer);
    avio_context_free(&muxer->io);
    av_packet_free(&muxer->packet);
    avcodec_free_context(&muxer->encoder);
    muxer->format = NULL;
}
