#include "write/muxer.h"

#include <libavutil/avstring.h>

#include "base/util.h"
#include "media/ffmpeg/log.h"

static VtStatus check(const VtMuxer *muxer, int result, VtError *error) {
    if (muxer->output.system_errno)
        return vt_fail_system(error, muxer->output.system_errno);
    if (result == AVERROR(ENOMEM))
        return vt_fail_memory(error);
    if (result < 0)
        return vt_fail(error, VT_ERROR_ARGUMENT, "FFmpeg cannot write this as %s: %s",
                       muxer->format->oformat->name, av_err2str(result));
    return VT_OK;
}

VtStatus vt_muxer_open(VtMuxer *muxer, const VtFileFormat *file_format, int descriptor, VtError *error) {
    muxer->output.descriptor = descriptor;
    muxer->packet = av_packet_alloc();
    AVFormatContext *format = muxer->format = vt_quiet_format();
    if (!muxer->packet || !format)
        return vt_fail_memory(error);
    format->oformat = av_guess_format(file_format->name, NULL, NULL);
    /* The same packets give the same file. */
    format->flags |= AVFMT_FLAG_BITEXACT;
    /* However far one stream is ahead, its packets wait for the other's. */
    format->max_interleave_delta = 0;
    format->url = av_strdup("");
    return format->url ? vt_output_attach(&muxer->output, format, error) : vt_fail_memory(error);
}

void vt_muxer_prepare_encoder(const VtMuxer *muxer, AVCodecContext *encoder) {
    encoder->log_level_offset = vt_log_level_offset();
    if (muxer->format->oformat->flags & AVFMT_GLOBALHEADER)
        encoder->flags |= AV_CODEC_FLAG_GLOBAL_HEADER;
}

static bool is_mp4(const VtMuxer *muxer) {
    return av_match_name(muxer->format->oformat->name, "mp4,mov,ipod");
}

int vt_muxer_set_option(VtMuxer *muxer, const char *key, const char *value) {
    const AVClass *classes[] = {avformat_get_class(), muxer->format->oformat->priv_class};
    for (size_t i = 0; i < VT_COUNT_OF(classes); i++)
        if (classes[i] &&
            av_opt_find((void *)&classes[i], key, NULL, AV_OPT_FLAG_ENCODING_PARAM, AV_OPT_SEARCH_FAKE_OBJ))
            return av_dict_set(&muxer->options, key, value, 0);
    return AVERROR_OPTION_NOT_FOUND;
}

VtStatus vt_muxer_add_stream(VtMuxer *muxer, AVCodecContext *encoder, VtError *error) {
    AVStream *stream = encoder->opaque = avformat_new_stream(muxer->format, NULL);
    if (!stream || avcodec_parameters_from_context(stream->codecpar, encoder) < 0)
        return vt_fail_memory(error);
    stream->time_base = encoder->time_base;
    stream->avg_frame_rate = encoder->framerate;
    /* Apple's players open HEVC only under this tag. */
    if (encoder->codec_id == AV_CODEC_ID_HEVC && is_mp4(muxer))
        stream->codecpar->codec_tag = MKTAG('h', 'v', 'c', '1');
    return VT_OK;
}

static int write_header(VtMuxer *muxer) {
    enum { GIF_TICKS_PER_SECOND = 100 };
    AVDictionary *options = NULL;
    int result = 0;
    /* In either form, an MP4 can be played while it is still arriving. */
    if (is_mp4(muxer))
        result = av_dict_set(&options, "movflags",
                             muxer->output.descriptor == VT_TO_STREAM
                                 ? "frag_keyframe+empty_moov+delay_moov+default_base_moof+write_colr"
                                 : "faststart+write_colr",
                             0);
    if (strcmp(muxer->format->oformat->name, "gif") == 0)
        result = av_dict_set_int(
            &options, "final_delay",
            av_rescale_q(1, muxer->format->streams[0]->time_base, (AVRational){1, GIF_TICKS_PER_SECOND}), 0);
    if (result >= 0)
        result = av_dict_copy(&options, muxer->options, 0);
    if (result >= 0)
        result = avformat_write_header(muxer->format, &options);
    av_dict_free(&options);
    return result;
}

/* The packet's `opaque` is its encoder. */
static int write_packet(VtMuxer *muxer, AVPacket *packet) {
    const AVCodecContext *encoder = packet->opaque;
    const AVStream *stream = encoder->opaque;
    av_packet_rescale_ts(packet, encoder->time_base, stream->time_base);
    packet->time_base = stream->time_base;
    packet->stream_index = stream->index;
    return av_interleaved_write_frame(muxer->format, packet);
}

static void free_early_packets(VtMuxer *muxer) {
    while (muxer->early_count > 0)
        av_packet_free(&muxer->early[--muxer->early_count]);
}

VtStatus vt_muxer_begin(VtMuxer *muxer, VtError *error) {
    int result = write_header(muxer);
    muxer->has_header = true;
    muxer->owes_trailer = result >= 0;
    for (size_t i = 0; i < muxer->early_count && result >= 0; i++)
        result = write_packet(muxer, muxer->early[i]);
    free_early_packets(muxer);
    return check(muxer, result, error);
}

static int keep_packet(VtMuxer *muxer, AVPacket *packet) {
    AVPacket **early = (AVPacket **)vt_array_reserve((void *)muxer->early, &muxer->early_capacity,
                                                     muxer->early_count + 1, sizeof(AVPacket *));
    if (!early)
        return AVERROR(ENOMEM);
    muxer->early = early;
    AVPacket *kept = av_packet_alloc();
    if (!kept)
        return AVERROR(ENOMEM);
    av_packet_move_ref(kept, packet);
    early[muxer->early_count++] = kept;
    return 0;
}

/* If a video ends within x265's reordering delay, its decoding times come from memory that was never set.
 * Such a video is too short to be reordered. */
static void set_video_times(AVPacket *packet) {
    enum { MAX_REORDER_DELAY = 32 };
    packet->duration = 1;
    if (packet->dts != AV_NOPTS_VALUE && (packet->dts > packet->pts || packet->dts < -MAX_REORDER_DELAY))
        packet->dts = packet->pts;
}

VtStatus vt_muxer_encode(VtMuxer *muxer, AVCodecContext *encoder, const AVFrame *frame, VtError *error) {
    AVPacket *packet = muxer->packet;
    int result = avcodec_send_frame(encoder, frame);
    while (result >= 0 && (result = avcodec_receive_packet(encoder, packet)) >= 0) {
        packet->opaque = encoder;
        if (encoder->codec_type == AVMEDIA_TYPE_VIDEO)
            set_video_times(packet);
        result = muxer->has_header ? write_packet(muxer, packet) : keep_packet(muxer, packet);
    }
    return check(muxer, result == AVERROR(EAGAIN) || result == AVERROR_EOF ? 0 : result, error);
}

VtStatus vt_muxer_finish(VtMuxer *muxer, VtError *error) {
    muxer->owes_trailer = false;
    int result = av_write_trailer(muxer->format);
    avio_flush(muxer->output.io);
    return check(muxer, result, error);
}

void vt_muxer_clear(VtMuxer *muxer) {
    /* GIF's muxer frees its last packet only in the trailer. The file may be closed, so it is not written to.
     */
    if (muxer->owes_trailer && strcmp(muxer->format->oformat->name, "gif") == 0) {
        muxer->output.descriptor = VT_TO_STREAM;
        av_write_trailer(muxer->format);
    }
    avformat_free_context(muxer->format);
    vt_output_clear(&muxer->output);
    free_early_packets(muxer);
    free((void *)muxer->early);
    av_packet_free(&muxer->packet);
    av_dict_free(&muxer->options);
}
