#include "media/container/probe.h"

#include <libavutil/avstring.h>

#include "base/util.h"
#include "media/container/container.h"
#include "media/container/diagnosis.h"
#include "media/container/first_packets.h"

/* MPEG-TS and MPEG-PS state no duration, so it is taken from the timestamps in this much of their end. */
enum { TAIL_BYTES = 1 << 20 };
#define MPEG_TIMESTAMP_MASK ((INT64_C(1) << 33) - 1)

static const char *kind_of(const VtContainer *container, const VtStreamEntry *stream) {
    switch (stream->parameters->codec_type) {
    case AVMEDIA_TYPE_VIDEO: return vt_container_is_cover_art(container, stream) ? "cover_art" : "video";
    case AVMEDIA_TYPE_AUDIO: return "audio";
    case AVMEDIA_TYPE_SUBTITLE: return "subtitle";
    case AVMEDIA_TYPE_ATTACHMENT: return "attachment";
    default: return "data";
    }
}

static double duration_of(int64_t ticks, AVRational time_base) {
    return ticks > 0 ? vt_to_seconds(ticks, time_base) : NAN;
}

static VtProbedStream describe(const VtContainer *container, const AVStream *stream) {
    const AVCodecParameters *parameters = stream->codecpar;
    AVRational rate = stream->avg_frame_rate.num > 0 ? stream->avg_frame_rate : stream->r_frame_rate;
    bool is_video = vt_is_moving_picture(stream);
    /* The rate of a raw stream or an image would only be libavformat's default. */
    bool has_rate = is_video && rate.num > 0 && rate.den > 0 &&
                    !(container->format->flags & AVFMT_NOTIMESTAMPS) &&
                    !vt_demuxer_is_image(container->demuxer);
    VtProbedStream probed = {
        .kind = kind_of(container, &container->streams[stream->index]),
        .codec = parameters->codec_id == AV_CODEC_ID_NONE ? NULL : avcodec_get_name(parameters->codec_id),
        .is_default = stream->disposition & AV_DISPOSITION_DEFAULT,
        .duration_seconds = duration_of(stream->duration, stream->time_base),
        .fps = has_rate ? av_q2d(rate) : 0,
        .frame_count = is_video ? VT_MAX(stream->nb_frames, 0) : 0,
        .width = parameters->width,
        .height = parameters->height,
        .sample_rate = parameters->sample_rate,
        .channel_count = parameters->ch_layout.nb_channels,
    };
    const AVDictionaryEntry *language = av_dict_get(stream->metadata, "language", NULL, 0);
    if (language && strcmp(language->value, "und") != 0)
        av_strlcpy(probed.language, language->value, sizeof probed.language);
    return probed;
}

static bool lacks_its_format(const AVStream *stream) {
    const AVCodecParameters *parameters = stream->codecpar;
    if (parameters->codec_type == AVMEDIA_TYPE_AUDIO)
        return !parameters->sample_rate || !parameters->ch_layout.nb_channels;
    return vt_is_moving_picture(stream) && !parameters->width;
}

/* The last packet is taken to last as long as the shortest step between two. */
static VtStatus time_by_tail(VtProbe *probe, VtDemuxer *demuxer, const VtMeasured *measured, VtError *error) {
    int64_t last[VT_MAX_MEASURED_STREAMS] = {0}, step[VT_MAX_MEASURED_STREAMS] = {0};
    int count = VT_MIN(probe->stream_count, VT_MAX_MEASURED_STREAMS);
    int64_t start = VT_MAX(vt_source_size(demuxer->read_ahead.source) - TAIL_BYTES, 0);
    if (!vt_demuxer_seek(demuxer, VT_SEEK_BYTE, start))
        return VT_OK;
    AVPacket *packet = av_packet_alloc();
    VtStatus status = packet ? VT_OK : vt_fail_memory(error);
    while (status == VT_OK && (status = vt_demuxer_next_any(demuxer, packet, error)) == VT_OK &&
           packet->size) {
        int i = packet->stream_index;
        if (i >= count || !measured[i].has_start || packet->pts == AV_NOPTS_VALUE)
            continue;
        int64_t ticks = (packet->pts - measured[i].start_ticks) & MPEG_TIMESTAMP_MASK;
        if (ticks > MPEG_TIMESTAMP_MASK / 2) /* It is displayed before the first packet. */
            continue;
        int64_t distance = llabs(ticks - last[i]);
        step[i] = distance && (!step[i] || distance < step[i]) ? distance : step[i];
        last[i] = VT_MAX(last[i], ticks);
    }
    for (int i = 0; i < count; i++)
        probe->streams[i].duration_seconds =
            duration_of(last[i] + step[i], demuxer->format->streams[i]->time_base);
    av_packet_free(&packet);
    return status;
}

static VtStatus complete_from_packets(VtProbe *probe, const VtContainer *container,
                                      const VtInterrupt *interrupt, VtError *error) {
    VtDemuxer *demuxer;
    VtMeasured measured[VT_MAX_MEASURED_STREAMS] = {0};
    VT_TRY(vt_demuxer_open(&demuxer, container->source, container->format, container->options, interrupt,
                           error));
    VtStatus status = vt_measure_first_packets(demuxer, true, measured, error);
    for (int i = 0; i < VT_MIN(probe->stream_count, VT_MAX_MEASURED_STREAMS); i++) {
        VtProbedStream *stream = &probe->streams[i];
        if (!lacks_its_format(container->demuxer->format->streams[i]))
            continue;
        stream->width = measured[i].width;
        stream->height = measured[i].height;
        stream->sample_rate = measured[i].sample_rate;
        stream->channel_count = measured[i].channel_count;
    }
    if (status == VT_OK && demuxer->framing == VT_FRAMING_MULTIPLEX)
        status = time_by_tail(probe, container->demuxer, measured, error);
    vt_demuxer_free(demuxer);
    return status;
}

static VtStatus describe_all(VtProbe *probe, const VtContainer *container, const VtInterrupt *interrupt,
                             VtError *error) {
    const AVFormatContext *format = container->demuxer->format;
    if (container->stream_count == 0) {
        vt_error_set(error, VT_ERROR_OPEN, "it has no streams");
        return vt_diagnose(container->source, error);
    }
    probe->container = container->format->name;
    probe->streams = vt_array_new((size_t)container->stream_count, sizeof *probe->streams);
    if (!probe->streams)
        return vt_fail_memory(error);
    probe->stream_count = container->stream_count;
    bool needs_packets = container->demuxer->framing == VT_FRAMING_MULTIPLEX;
    for (int i = 0; i < probe->stream_count; i++) {
        probe->streams[i] = describe(container, format->streams[i]);
        needs_packets |= lacks_its_format(format->streams[i]);
    }
    if (needs_packets)
        VT_TRY(complete_from_packets(probe, container, interrupt, error));
    double longest = NAN, stated = duration_of(format->duration, AV_TIME_BASE_Q);
    for (int i = 0; i < probe->stream_count; i++)
        longest = fmax(longest, probe->streams[i].duration_seconds);
    /* An MP4's own duration leaves out its fragments. */
    probe->duration_seconds =
        isnan(stated) || vt_demuxer_is_mp4(container->demuxer) ? fmax(stated, longest) : stated;
    return VT_OK;
}

VtStatus vt_probe(VtProbe *probe, VtSource *source, int64_t max_frames, const VtInterrupt *interrupt,
                  VtError *error) {
    *probe = (VtProbe){0};
    VtContainer *container;
    VtDemuxerOptions options = {.max_frames = max_frames, .skips_probing = true};
    vt_source_set_deadline(source, vt_deadline_of(interrupt));
    VT_TRY(vt_container_open(&container, source, -1, options, interrupt, error));
    VtStatus status = describe_all(probe, container, interrupt, error);
    vt_container_free(container);
    return status;
}
