#include "media/container/container.h"

#include "base/util.h"
#include "media/container/first_packets.h"
#include "media/container/track.h"

/* Counting ends when one stream has had enough packets, or after this many bytes. */
enum { MAX_COUNTED_STREAMS = 256, ENOUGH_PACKETS = 16, MAX_COUNTED_BYTES = 64 << 20 };
enum { SEVERAL_PACKETS = 2 };

static bool is_video(const AVCodecParameters *parameters) {
    return parameters->codec_type == AVMEDIA_TYPE_VIDEO;
}

static bool is_image_codec(enum AVCodecID codec) {
    return codec == AV_CODEC_ID_MJPEG || codec == AV_CODEC_ID_PNG || codec == AV_CODEC_ID_BMP ||
           codec == AV_CODEC_ID_WEBP;
}

/* ---- Listing the streams ---- */

/* Some containers name their streams only as packets arrive, and only MP4 says which streams are stills. */
static bool needs_packet_counts(const VtDemuxer *demuxer) {
    const AVFormatContext *format = demuxer->format;
    if (vt_demuxer_is_mp4(demuxer))
        return false;
    int videos = 0;
    bool doubtful = format->ctx_flags & AVFMTCTX_NOHEADER || demuxer->framing == VT_FRAMING_MULTIPLEX;
    for (unsigned i = 0; i < format->nb_streams; i++) {
        const AVStream *stream = format->streams[i];
        if (is_video(stream->codecpar) && !(stream->disposition & AV_DISPOSITION_ATTACHED_PIC)) {
            videos++;
            doubtful |=
                stream->codecpar->codec_id == AV_CODEC_ID_NONE || is_image_codec(stream->codecpar->codec_id);
        }
    }
    return doubtful || videos > 1;
}

/* Counts each stream's packets near the start of the file. */
static VtStatus count_packets(VtDemuxer *demuxer, int wanted_stream, int counts[MAX_COUNTED_STREAMS],
                              VtError *error) {
    AVPacket *packet = av_packet_alloc();
    if (!packet)
        return vt_fail_memory(error);
    /* Every packet that is counted delays the first frame of a live stream. */
    int enough = vt_source_is_seekable(demuxer->read_ahead.source) ? ENOUGH_PACKETS : 1;
    VtStatus status;
    while ((status = vt_demuxer_next_any(demuxer, packet, error)) == VT_OK && packet->size &&
           demuxer->position < MAX_COUNTED_BYTES) {
        int i = packet->stream_index;
        if (i < MAX_COUNTED_STREAMS && ++counts[i] >= enough &&
            (wanted_stream >= 0 ? i == wanted_stream : is_video(demuxer->format->streams[i]->codecpar)))
            break;
    }
    av_packet_free(&packet);
    return status;
}

/* An empty sample table says nothing, because fragments may follow. */
static int packet_count_in_header(AVStream *stream) {
    return stream->nb_frames == 1 && !avformat_index_get_entry(stream, 1) ? 1 : SEVERAL_PACKETS;
}

static VtStatus find_auxiliary_tracks(VtContainer *container, VtError *error) {
    int count = VT_MIN(container->stream_count, MAX_COUNTED_STREAMS), videos = 0;
    for (int i = 0; i < count; i++)
        videos += is_video(container->streams[i].parameters);
    for (int i = 0; i < count && videos > 1; i++) {
        VtTrack track = {0};
        if (is_video(container->streams[i].parameters))
            VT_TRY(
                vt_mp4_read_track(&track, container->demuxer, container->demuxer->format->streams[i], error));
        container->streams[i].is_auxiliary = track.is_auxiliary;
    }
    return VT_OK;
}

static VtStatus list_streams(VtContainer *container, int wanted_stream, VtError *error) {
    const AVFormatContext *format = container->demuxer->format;
    int counts[MAX_COUNTED_STREAMS] = {0};
    container->has_counted_packets = needs_packet_counts(container->demuxer);
    if (container->has_counted_packets)
        VT_TRY(count_packets(container->demuxer, wanted_stream, counts, error));
    container->streams = vt_array_new(format->nb_streams, sizeof *container->streams);
    if (!container->streams)
        return vt_fail_memory(error);
    container->stream_count = (int)format->nb_streams;
    for (int i = 0; i < container->stream_count; i++) {
        AVStream *stream = format->streams[i];
        int counted = i < MAX_COUNTED_STREAMS ? VT_MIN(counts[i], SEVERAL_PACKETS) : 0;
        if (counted && !vt_source_is_seekable(container->source))
            counted = SEVERAL_PACKETS;
        bool has_time_base = stream->time_base.num > 0 && stream->time_base.den > 0;
        VtStreamEntry *entry = &container->streams[i];
        *entry = (VtStreamEntry){
            .parameters = avcodec_parameters_alloc(),
            .time_base = has_time_base ? stream->time_base : AV_TIME_BASE_Q,
            .disposition = stream->disposition,
            .packet_count = container->has_counted_packets ? counted : packet_count_in_header(stream),
        };
        if (!entry->parameters || avcodec_parameters_copy(entry->parameters, stream->codecpar) < 0)
            return vt_fail_memory(error);
    }
    return vt_demuxer_is_mp4(container->demuxer) ? find_auxiliary_tracks(container, error) : VT_OK;
}

/* libavformat would open such a file, and then give no packets. */
static bool has_passed_its_samples(const VtDemuxer *demuxer) {
    for (unsigned i = 0; i < demuxer->format->nb_streams; i++) {
        AVStream *stream = demuxer->format->streams[i];
        const AVIndexEntry *first = avformat_index_get_entry(stream, 0);
        if (first && first->pos < avio_tell(demuxer->io))
            return true;
    }
    return false;
}

/* Refuses the only video stream of a file if its header or its first picture is too large. */
static VtStatus check_only_video(const AVFormatContext *format, const VtMeasured *measured,
                                 int64_t max_pixels, VtError *error) {
    int videos = 0, only = 0;
    for (int i = 0; i < (int)format->nb_streams; i++) {
        videos += vt_is_moving_picture(format->streams[i]);
        only = vt_is_moving_picture(format->streams[i]) ? i : only;
    }
    if (videos != 1 || only >= VT_MAX_MEASURED_STREAMS)
        return VT_OK;
    const AVCodecParameters *parameters = format->streams[only]->codecpar;
    VT_TRY(vt_check_picture_size(parameters->width, parameters->height, max_pixels, error));
    return vt_check_picture_size(measured[only].width, measured[only].height, max_pixels, error);
}

/* Probing decodes pictures. It cannot be limited for a stream that appears on the way, and where it can be,
 * it does not say that a picture was too large. So under a lowered limit another demuxer looks ahead. */
static VtStatus check_size_before_probing(const VtContainer *container, const VtInterrupt *interrupt,
                                          VtError *error) {
    VtDemuxerOptions options = container->options;
    VtMeasured measured[VT_MAX_MEASURED_STREAMS] = {0};
    VT_TRY(check_only_video(container->demuxer->format, measured, options.max_pixels, error));
    if (options.max_pixels >= VT_DEFAULT_MAX_PIXELS || !vt_source_is_seekable(container->source))
        return VT_OK;
    options.skips_probing = true;
    VtDemuxer *scout;
    VT_TRY(vt_demuxer_open(&scout, container->source, container->format, options, interrupt, error));
    VtStatus status = vt_measure_first_packets(scout, false, measured, error);
    if (status == VT_OK)
        status = check_only_video(scout->format, measured, options.max_pixels, error);
    vt_demuxer_free(scout);
    return status;
}

static VtStatus read_header(VtContainer *container, int wanted_stream, const VtInterrupt *interrupt,
                            VtError *error) {
    VtDemuxerOptions header_only = container->options;
    header_only.skips_probing = true;
    VT_TRY(vt_demuxer_open(&container->demuxer, container->source, header_only.format, header_only, interrupt,
                           error));
    container->format = container->demuxer->format->iformat;
    if (container->demuxer->framing == VT_FRAMING_PROBED && !container->options.skips_probing) {
        VT_TRY(check_size_before_probing(container, interrupt, error));
        VT_TRY(vt_demuxer_probe(container->demuxer, container->options.max_pixels, error));
    }
    if (!vt_source_is_seekable(container->source) && vt_demuxer_is_mp4(container->demuxer) &&
        has_passed_its_samples(container->demuxer))
        return vt_fail(error, VT_ERROR_OPEN,
                       "its table of contents (moov) comes after its samples, and its source cannot seek");
    return list_streams(container, wanted_stream, error);
}

VtStatus vt_container_open(VtContainer **result, VtSource *source, int wanted_stream,
                           VtDemuxerOptions options, const VtInterrupt *interrupt, VtError *error) {
    *result = NULL;
    VtContainer *container = malloc(sizeof *container);
    if (!container) {
        vt_source_free(source);
        return vt_fail_memory(error);
    }
    *container = (VtContainer){.source = source, .options = options, .selected = -1};
    VtStatus status = read_header(container, wanted_stream, interrupt, error);
    if (status == VT_OK)
        *result = container;
    else
        vt_container_free(container);
    return status;
}

void vt_container_free(VtContainer *container) {
    if (!container)
        return;
    vt_demuxer_free(container->demuxer);
    for (int i = 0; i < container->stream_count; i++)
        avcodec_parameters_free(&container->streams[i].parameters);
    free(container->streams);
    vt_source_free(container->source);
    free(container);
}

/* ---- Choosing a video stream ---- */

enum { RANK_KEYS = 5 };

/* Streams are compared by these keys in order, and the higher value wins. */
typedef struct Rank {
    int64_t keys[RANK_KEYS];
} Rank;

/* This is av_find_best_stream's order, except that stills come last, and alpha and depth tracks just before
 * them. That function cannot be called without probing. */
static Rank rank_of(const VtStreamEntry *stream) {
    bool is_for_everyone =
        !(stream->disposition & (AV_DISPOSITION_HEARING_IMPAIRED | AV_DISPOSITION_VISUAL_IMPAIRED));
    bool is_default = stream->disposition & AV_DISPOSITION_DEFAULT;
    bool has_decoder = avcodec_find_decoder(stream->parameters->codec_id) != NULL;
    return (Rank){{stream->packet_count, !stream->is_auxiliary, is_for_everyone + is_default, has_decoder,
                   stream->parameters->bit_rate}};
}

static bool ranks_higher(const VtStreamEntry *stream, const VtStreamEntry *other) {
    Rank a = rank_of(stream), b = rank_of(other);
    for (int i = 0; i < RANK_KEYS; i++)
        if (a.keys[i] != b.keys[i])
            return a.keys[i] > b.keys[i];
    return false;
}

bool vt_container_is_cover_art(const VtContainer *container, const VtStreamEntry *stream) {
    return stream->disposition & AV_DISPOSITION_ATTACHED_PIC ||
           (container->stream_count > 1 && is_image_codec(stream->parameters->codec_id) &&
            stream->packet_count == 1);
}

VtStatus vt_container_choose_video(const VtContainer *container, int asked, int *stream_index,
                                   VtError *error) {
    if (asked >= container->stream_count)
        return vt_fail(error, VT_ERROR_STREAM, "stream_index=%d is not a valid stream: the file has %d",
                       asked, container->stream_count);
    if (asked >= 0) {
        if (!is_video(container->streams[asked].parameters))
            return vt_fail(error, VT_ERROR_STREAM, "stream_index=%d is not a video stream", asked);
        *stream_index = asked;
        return VT_OK;
    }
    int best = -1;
    bool has_art = false;
    for (int i = 0; i < container->stream_count; i++) {
        const VtStreamEntry *stream = &container->streams[i];
        if (!is_video(stream->parameters))
            continue;
        if (vt_container_is_cover_art(container, stream))
            has_art = true;
        else if (best < 0 || ranks_higher(stream, &container->streams[best]))
            best = i;
    }
    if (best < 0)
        return vt_fail(error, VT_ERROR_NO_VIDEO, "it has no video stream%s",
                       has_art ? ", only cover art" : "");
    *stream_index = best;
    return VT_OK;
}

/* ---- Packets ---- */

VtStatus vt_container_select(VtContainer *container, int stream_index, VtError *error) {
    if (container->selected >= 0 || stream_index < 0 || stream_index >= container->stream_count)
        return vt_fail(error, VT_ERROR_ARGUMENT, "stream %d does not exist, or a stream is selected already",
                       stream_index);
    container->selected = stream_index;
    if (!container->has_counted_packets)
        return vt_demuxer_select(container->demuxer, stream_index,
                                 container->streams[stream_index].parameters, error);
    /* The next demuxer is opened only when it is needed, and with a saved index it may never be. */
    vt_demuxer_free(vt_container_take_demuxer(container));
    return VT_OK;
}

VtStatus vt_container_read(VtContainer *container, AVPacket *packet, const VtInterrupt *interrupt,
                           VtError *error) {
    if (container->selected < 0)
        return vt_fail(error, VT_ERROR_ARGUMENT, "no stream is selected");
    if (!container->demuxer)
        VT_TRY(
            vt_container_open_demuxer(container, container->selected, &container->demuxer, interrupt, error));
    container->demuxer->interrupt = interrupt;
    VT_TRY(vt_demuxer_next(container->demuxer, packet, error));
    vt_source_discard_before(container->source, container->demuxer->position);
    return VT_OK;
}

VtStatus vt_container_open_demuxer(const VtContainer *container, int stream_index, VtDemuxer **demuxer,
                                   const VtInterrupt *interrupt, VtError *error) {
    vt_demuxer_free(*demuxer);
    VT_TRY(
        vt_demuxer_open(demuxer, container->source, container->format, container->options, interrupt, error));
    return vt_demuxer_select(*demuxer, stream_index, container->streams[stream_index].parameters, error);
}

VtDemuxer *vt_container_take_demuxer(VtContainer *container) {
    VtDemuxer *demuxer = container->demuxer;
    container->demuxer = NULL;
    return demuxer;
}
