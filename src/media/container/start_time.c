#include "media/container/start_time.h"

#include <math.h>

#include "base/error.h"
#include "base/util.h"

/* A stream that has not appeared within these limits is assumed not to begin before the others. */
enum { MAX_SECONDS_READ = 3, MAX_BYTES_READ = 16 << 20 };
/* Subtitles and data count only if they begin less than this long before the video and the audio. */
enum { MAX_TEXT_LEAD_SECONDS = 1 };
enum { MAX_STREAMS = 256 };

static bool is_media(const AVStream *stream) {
    enum AVMediaType type = stream->codecpar->codec_type;
    return (type == AVMEDIA_TYPE_VIDEO || type == AVMEDIA_TYPE_AUDIO) &&
           !(stream->disposition & AV_DISPOSITION_ATTACHED_PIC);
}

/* The programs of a multiplex may have unrelated clocks. */
static bool shares_clock(AVFormatContext *format, int stream, int other) {
    return av_find_program_from_stream(format, NULL, stream) ==
           av_find_program_from_stream(format, NULL, other);
}

/* Returns NaN unless the header gives the start. An MP4's table holds decoding times, which serve for every
 * stream but video, since only video is reordered. */
static double start_in_header(const VtDemuxer *demuxer, AVStream *stream) {
    int64_t ticks = stream->start_time;
    if (ticks == AV_NOPTS_VALUE && vt_demuxer_is_mp4(demuxer) &&
        stream->codecpar->codec_type != AVMEDIA_TYPE_VIDEO && avformat_index_get_entry(stream, 0))
        ticks = VT_MAX(avformat_index_get_entry(stream, 0)->timestamp, 0);
    return vt_to_seconds(ticks, stream->time_base);
}

/* Audio begins after its encoder's delay. */
static double start_in_packet(const AVStream *stream, const AVPacket *packet) {
    const AVCodecParameters *parameters = stream->codecpar;
    int64_t ticks = packet->pts != AV_NOPTS_VALUE ? packet->pts : packet->dts;
    if (ticks != AV_NOPTS_VALUE && parameters->codec_type == AVMEDIA_TYPE_AUDIO &&
        parameters->sample_rate > 0) {
        AVRational sample = {1, parameters->sample_rate};
        ticks = av_sat_add64(ticks, av_rescale_q(parameters->initial_padding, sample, stream->time_base));
    }
    return vt_to_seconds(ticks, stream->time_base);
}

static bool lacks_a_start(const AVFormatContext *format, const double *starts, int ignored) {
    for (int i = 0; i < VT_MIN((int)format->nb_streams, MAX_STREAMS); i++)
        if (i != ignored && is_media(format->streams[i]) && isnan(starts[i]))
            return true;
    return format->ctx_flags & AVFMTCTX_NOHEADER;
}

static VtStatus read_starts(VtDemuxer *demuxer, double *starts, VtError *error) {
    AVPacket *packet = av_packet_alloc();
    if (!packet)
        return vt_fail_memory(error);
    VtStatus status = VT_OK;
    double first = NAN;
    for (int64_t bytes = 0; bytes < MAX_BYTES_READ && lacks_a_start(demuxer->format, starts, -1);
         bytes += packet->size) {
        status = vt_demuxer_next_any(demuxer, packet, error);
        if (status != VT_OK || !packet->size)
            break;
        int i = packet->stream_index;
        double seconds = start_in_packet(demuxer->format->streams[i], packet);
        if (i < MAX_STREAMS && isnan(starts[i]) && !(packet->flags & AV_PKT_FLAG_DISCARD))
            starts[i] = seconds;
        first = isnan(first) ? seconds : first;
        if (seconds - first > MAX_SECONDS_READ)
            break;
    }
    av_packet_free(&packet);
    return status;
}

static double earliest(AVFormatContext *format, int chosen, const double *starts, double first_frame) {
    double media = first_frame, text = INFINITY;
    for (int i = 0; i < VT_MIN((int)format->nb_streams, MAX_STREAMS); i++) {
        enum AVMediaType type = format->streams[i]->codecpar->codec_type;
        if (!shares_clock(format, chosen, i))
            continue;
        if (is_media(format->streams[i]))
            media = fmin(media, starts[i]);
        else if (type == AVMEDIA_TYPE_SUBTITLE || type == AVMEDIA_TYPE_DATA)
            text = fmin(text, starts[i]);
    }
    return media - text < MAX_TEXT_LEAD_SECONDS ? fmin(media, text) : media;
}

static void list_header_starts(const VtDemuxer *demuxer, double *starts) {
    const AVFormatContext *format = demuxer->format;
    for (unsigned i = 0; i < MAX_STREAMS; i++)
        starts[i] = i < format->nb_streams ? start_in_header(demuxer, format->streams[i]) : NAN;
}

VtStatus vt_find_file_start(const VtContainer *container, const VtDemuxer *open, VtFirstFrame first_frame,
                            double *seconds, const VtInterrupt *interrupt, VtError *error) {
    int chosen = first_frame.stream_index;
    double starts[MAX_STREAMS];
    if (open) {
        list_header_starts(open, starts);
        if (!lacks_a_start(open->format, starts, first_frame.is_first_packet ? chosen : -1)) {
            *seconds = earliest(open->format, chosen, starts, first_frame.seconds);
            return VT_OK;
        }
    }
    /* The open demuxer gives the packets of one stream only, so the others need a new one. */
    VtDemuxer *demuxer;
    VT_TRY(vt_demuxer_open(&demuxer, container->source, container->format, container->options, interrupt,
                           error));
    list_header_starts(demuxer, starts);
    VtStatus status = read_starts(demuxer, starts, error);
    *seconds = earliest(demuxer->format, chosen, starts, first_frame.seconds);
    vt_demuxer_free(demuxer);
    return status;
}
