#include "media/container/first_packets.h"

#include "base/util.h"
#include "media/ffmpeg/log.h"

enum { MAX_PACKETS_READ = 1024, MAX_BYTES_READ = 8 << 20 };
/* In a format that names its streams only as they arrive, this many packets are waited for. */
enum { PACKETS_BEFORE_ALL_STREAMS = 32 };
/* A decoder that allocates its own pictures cannot be stopped, so it is limited to those of 4K instead. */
enum { MAX_UNSTOPPABLE_PIXELS = 4096 * 2304 };

typedef struct Measuring {
    AVCodecContext *context;
    bool is_done;
} Measuring;

static int refuse_picture(AVCodecContext *context, AVFrame *frame, int flags) {
    (void)context, (void)frame, (void)flags;
    return AVERROR(ENOMEM);
}

/* Many decoders ask for this just before they allocate their tables. */
static enum AVPixelFormat refuse_format(AVCodecContext *context, const enum AVPixelFormat *formats) {
    return context->width > 0 ? AV_PIX_FMT_NONE : avcodec_default_get_format(context, formats);
}

/* Returns NULL if the stream has no decoder, or none that starts without the header's size. */
static AVCodecContext *open_decoder(const AVCodecParameters *parameters) {
    const AVCodec *decoder = avcodec_find_decoder(parameters->codec_id);
    AVCodecContext *context = decoder ? vt_quiet_context(decoder, parameters) : NULL;
    if (!context)
        return NULL;
    context->thread_count = 1;
    if (parameters->codec_type == AVMEDIA_TYPE_VIDEO) {
        context->width = context->height = 0;
        context->get_buffer2 = refuse_picture;
        context->get_format = refuse_format;
        if (!(decoder->capabilities & AV_CODEC_CAP_DR1))
            context->max_pixels = MAX_UNSTOPPABLE_PIXELS;
    }
    if (avcodec_open2(context, decoder, NULL) < 0)
        avcodec_free_context(&context);
    return context;
}

static bool is_wanted(const AVStream *stream, bool wants_sound) {
    return vt_is_moving_picture(stream) ||
           (wants_sound && stream->codecpar->codec_type == AVMEDIA_TYPE_AUDIO);
}

static void measure(Measuring *measuring, const AVStream *stream, const AVPacket *packet, AVFrame *frame,
                    VtMeasured *measured) {
    if (!measuring->context)
        measuring->context = open_decoder(stream->codecpar);
    AVCodecContext *context = measuring->context;
    if (context) {
        avcodec_send_packet(context, packet);
        avcodec_receive_frame(context, frame);
        av_frame_unref(frame);
        measured->width = context->width;
        measured->height = context->height;
        measured->sample_rate = context->sample_rate;
        measured->channel_count = context->ch_layout.nb_channels;
    }
    measuring->is_done =
        !context || measured->width > 0 || (measured->sample_rate && measured->channel_count);
}

static bool is_finished(const AVFormatContext *format, const Measuring *streams, bool wants_sound,
                        int packets) {
    for (unsigned i = 0; i < VT_MIN(format->nb_streams, VT_MAX_MEASURED_STREAMS); i++)
        if (is_wanted(format->streams[i], wants_sound) && !streams[i].is_done)
            return false;
    return !(format->ctx_flags & AVFMTCTX_NOHEADER) || packets >= PACKETS_BEFORE_ALL_STREAMS;
}

VtStatus vt_measure_first_packets(VtDemuxer *demuxer, bool wants_sound,
                                  VtMeasured measured[VT_MAX_MEASURED_STREAMS], VtError *error) {
    Measuring streams[VT_MAX_MEASURED_STREAMS] = {0};
    AVPacket *packet = av_packet_alloc();
    AVFrame *frame = av_frame_alloc();
    VtStatus status = packet && frame ? VT_OK : vt_fail_memory(error);
    int64_t bytes = 0;
    for (int count = 0; status == VT_OK && count < MAX_PACKETS_READ && bytes < MAX_BYTES_READ &&
                        !is_finished(demuxer->format, streams, wants_sound, count);
         count++) {
        status = vt_demuxer_next_any(demuxer, packet, error);
        if (status != VT_OK || !packet->size)
            break;
        bytes += packet->size;
        int i = packet->stream_index;
        if (i >= VT_MAX_MEASURED_STREAMS || !is_wanted(demuxer->format->streams[i], wants_sound))
            continue;
        if (!measured[i].has_start && packet->pts != AV_NOPTS_VALUE) {
            measured[i].has_start = true;
            measured[i].start_ticks = packet->pts;
        }
        if (!streams[i].is_done)
            measure(&streams[i], demuxer->format->streams[i], packet, frame, &measured[i]);
    }
    for (int i = 0; i < VT_MAX_MEASURED_STREAMS; i++)
        avcodec_free_context(&streams[i].context);
    av_frame_free(&frame);
    av_packet_free(&packet);
    return status;
}
