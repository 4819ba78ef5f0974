#include "media/container/video_stream.h"

#include <inttypes.h>
#include <libavutil/avstring.h>
#include <libavutil/display.h>
#include <math.h>

#include "base/error.h"
#include "base/util.h"

enum { SURVEY_STREAMS = 256, SURVEY_PACKETS = 16, SURVEY_BYTES = 64 << 20 };

/* What the choice of a stream rests on, beside the header that libavformat has read. */
typedef struct Survey {
    bool taken; /* packets near the start of the file have been counted */
    int packets[SURVEY_STREAMS];
    bool is_auxiliary[SURVEY_STREAMS];
} Survey;

static bool is_video(const AVStream *stream) { return stream->codecpar->codec_type == AVMEDIA_TYPE_VIDEO; }

static bool is_cover(const AVStream *stream) { return stream->disposition & AV_DISPOSITION_ATTACHED_PIC; }

static bool is_image_codec(enum AVCodecID codec) {
    return codec == AV_CODEC_ID_MJPEG || codec == AV_CODEC_ID_PNG || codec == AV_CODEC_ID_BMP ||
           codec == AV_CODEC_ID_WEBP;
}

/* Some containers name their streams only as packets turn up, and only MP4 says which streams are stills. */
static bool needs_survey(const VtDemuxer *demuxer) {
    const AVFormatContext *format = demuxer->format;
    if (vt_demuxer_is_mp4(demuxer))
        return false;
    int videos = 0;
    bool doubtful = format->ctx_flags & AVFMTCTX_NOHEADER || demuxer->framing == VT_FRAMING_MULTIPLEX;
    for (unsigned i = 0; i < format->nb_streams; i++) {
        const AVStream *stream = format->streams[i];
        if (is_video(stream) && !is_cover(stream)) {
            videos++;
            doubtful |=
                stream->codecpar->codec_id == AV_CODEC_ID_NONE || is_image_codec(stream->codecpar->codec_id);
        }
    }
    return doubtful || videos > 1;
}

static VtStatus take_survey(Survey *survey, VtDemuxer *demuxer, int asked, VtError *error) {
    AVPacket *packet = av_packet_alloc();
    if (!packet)
        return vt_fail_memory(error);
    survey->taken = true;
    VtStatus status;
    while ((status = vt_demuxer_next_any(demuxer, packet, error)) == VT_OK && packet->size &&
           demuxer->position < SURVEY_BYTES) {
        int i = packet->stream_index;
        if (i < SURVEY_STREAMS && ++survey->packets[i] >= SURVEY_PACKETS &&
            (asked >= 0 ? i == asked : is_video(demuxer->format->streams[i])))
            break;
    }
    av_packet_free(&packet);
    return status;
}

static VtStatus find_auxiliary_tracks(Survey *survey, VtDemuxer *demuxer, VtError *error) {
    int count = VT_MIN((int)demuxer->format->nb_streams, SURVEY_STREAMS), videos = 0;
    for (int i = 0; i < count; i++)
        videos += is_video(demuxer->format->streams[i]);
    for (int i = 0; i < count && videos > 1; i++) {
        VtTrack track = {0};
        if (is_video(demuxer->format->streams[i]))
            VT_TRY(vt_mp4_read_track(&track, demuxer, demuxer->format->streams[i], error));
        survey->is_auxiliary[i] = track.is_auxiliary;
    }
    return VT_OK;
}

/* 0, 1, or 2 for more. */
static int picture_count(const Survey *survey, AVStream *stream) {
    if (survey->taken)
        return stream->index < SURVEY_STREAMS ? VT_MIN(survey->packets[stream->index], 2) : 0;
    /* Fragments may be yet to be read, so an empty table says nothing. */
    return stream->nb_frames == 1 && !avformat_index_get_entry(stream, 1) ? 1 : 2;
}

/* av_find_best_stream's order, after putting stills, and then alpha and depth, last. It cannot be called
 * itself without probing. */
static bool ranks_higher(const Survey *survey, AVStream *a, AVStream *b) {
    int64_t keys[2][6];
    for (int i = 0; i < 2; i++) {
        AVStream *stream = i ? b : a;
        keys[i][0] = picture_count(survey, stream);
        keys[i][1] = stream->index >= SURVEY_STREAMS || !survey->is_auxiliary[stream->index];
        keys[i][2] =
            !(stream->disposition & (AV_DISPOSITION_HEARING_IMPAIRED | AV_DISPOSITION_VISUAL_IMPAIRED)) +
            !!(stream->disposition & AV_DISPOSITION_DEFAULT);
        keys[i][3] = avcodec_find_decoder(stream->codecpar->codec_id) != NULL;
        keys[i][4] = stream->codecpar->bit_rate;
        keys[i][5] = -stream->index;
    }
    int key = 0;
    while (key < 5 && keys[0][key] == keys[1][key])
        key++;
    return keys[0][key] > keys[1][key];
}

static VtStatus choose_stream(AVStream **chosen, const Survey *survey, const AVFormatContext *format,
                              int asked, VtError *error) {
    *chosen = NULL;
    if (asked >= 0) {
        if ((unsigned)asked >= format->nb_streams)
            return vt_fail(error, VT_ERROR_ARGUMENT, "stream_index=%d is not a valid stream: the file has %u",
                           asked, format->nb_streams);
        *chosen = format->streams[asked];
        if (!is_video(*chosen))
            return vt_fail(error, VT_ERROR_ARGUMENT, "stream_index=%d is not a video stream", asked);
        return VT_OK;
    }
    bool has_art = false;
    for (unsigned i = 0; i < format->nb_streams; i++) {
        AVStream *stream = format->streams[i];
        if (!is_video(stream))
            continue;
        if (is_cover(stream) || (format->nb_streams > 1 && is_image_codec(stream->codecpar->codec_id) &&
                                 picture_count(survey, stream) == 1))
            has_art = true;
        else if (!*chosen || ranks_higher(survey, stream, *chosen))
            *chosen = stream;
    }
    if (!*chosen)
        return vt_fail(error, VT_ERROR_OPEN, "it has no video stream%s", has_art ? ", only cover art" : "");
    return VT_OK;
}

void vt_video_stream_orient(VtVideoStream *stream, const int32_t *matrix) {
    if (!matrix || vt_orientation_is_set(stream->orientation))
        return;
    double angle = av_display_rotation_get(matrix);
    if (isnan(angle))
        return;
    VtOrientation orientation = stream->orientation = vt_orientation_of_matrix(matrix);
    stream->info.has_rotation = true;
    stream->info.is_transposed = orientation.transposed;
    stream->info.rotation_degrees = 90 * (int)lround(angle / 90);
    stream->info.mirrored = (orientation.transposed + orientation.mirror_x + orientation.mirror_y) % 2;
}

/* How the container wants the pictures shown. */
static VtStatus read_presentation(VtVideoStream *stream, VtDemuxer *demuxer, const AVStream *chosen,
                                  VtError *error) {
    VtTrack track = {0};
    if (vt_demuxer_is_mp4(demuxer))
        VT_TRY(vt_mp4_read_track(&track, demuxer, chosen, error));
    else if (av_match_name("matroska", stream->container->name))
        VT_TRY(vt_matroska_read_track(&track, demuxer, chosen, error));
    stream->crop = track.crop;
    stream->aspect = track.aspect.den ? track.aspect : chosen->sample_aspect_ratio;
    vt_video_stream_orient(stream,
                           vt_stream_side_data(chosen, AV_PKT_DATA_DISPLAYMATRIX, 9 * sizeof(int32_t)));
    stream->info.peak_nits = vt_peak_nits_of(
        vt_stream_side_data(chosen, AV_PKT_DATA_MASTERING_DISPLAY_METADATA,
                            sizeof(AVMasteringDisplayMetadata)),
        vt_stream_side_data(chosen, AV_PKT_DATA_CONTENT_LIGHT_LEVEL, sizeof(AVContentLightMetadata)));
    return VT_OK;
}

/* A duration that was found by probing counts from the file's start, and one in a header from zero. */
static double file_end_seconds(const VtDemuxer *demuxer) {
    const AVFormatContext *format = demuxer->format;
    double start =
        demuxer->framing == VT_FRAMING_PROBED ? vt_to_seconds(format->start_time, AV_TIME_BASE_Q) : 0;
    return start + vt_to_seconds(format->duration, AV_TIME_BASE_Q);
}

static VtStatus describe(VtVideoStream *stream, VtDemuxer *demuxer, const AVStream *chosen, VtError *error) {
    const AVCodecParameters *parameters = chosen->codecpar;
    stream->codec = avcodec_find_decoder(parameters->codec_id);
    if (!stream->codec || stream->codec->type != AVMEDIA_TYPE_VIDEO)
        return vt_fail(error, VT_ERROR_OPEN, "this FFmpeg has no decoder for its video codec (%s)",
                       avcodec_get_name(parameters->codec_id));
    stream->parameters = avcodec_parameters_alloc();
    if (!stream->parameters || avcodec_parameters_copy(stream->parameters, parameters) < 0)
        return vt_fail_memory(error);
    AVRational time_base =
        chosen->time_base.num > 0 && chosen->time_base.den > 0 ? chosen->time_base : AV_TIME_BASE_Q;
    AVRational rate = chosen->avg_frame_rate.num > 0 ? chosen->avg_frame_rate : chosen->r_frame_rate;
    /* A raw stream has no header: the rate would be libavformat's default. */
    bool has_rate = rate.num > 0 && rate.den > 0 && demuxer->framing != VT_FRAMING_ELEMENTARY;
    stream->info = (VtStreamInfo){
        .stream_index = chosen->index,
        .codec = avcodec_get_name(parameters->codec_id),
        .container = stream->container->name,
        .time_base_num = time_base.num,
        .time_base_den = time_base.den,
        .is_tagged_hdr =
            parameters->color_trc == AVCOL_TRC_SMPTE2084 || parameters->color_trc == AVCOL_TRC_ARIB_STD_B67,
        .bit_rate = parameters->bit_rate,
        .header_frames = chosen->nb_frames,
        .header_fps = has_rate ? av_q2d(rate) : 0,
        .header_begin_seconds = vt_to_seconds(chosen->start_time, time_base),
        .header_duration_seconds = vt_to_seconds(chosen->duration, time_base),
    };
    stream->file_end_seconds = file_end_seconds(demuxer);
    VT_TRY(read_presentation(stream, demuxer, chosen, error));
    return vt_stream_check_size(stream, parameters->width, parameters->height, error);
}

VtStatus vt_stream_open(VtVideoStream *stream, VtDemuxer **demuxer, VtSource *source,
                        const VtDecoderOptions *options, const VtInterrupt *interrupt, VtError *error) {
    stream->source = source;
    stream->color_space = options->color_space;
    stream->color_range = options->color_range;
    stream->max_pixels = options->max_pixels;
    stream->max_frames = VT_MIN(options->max_frames, INT32_MAX / 2);
    VT_TRY(vt_demuxer_open(demuxer, source, NULL, interrupt, error));
    stream->container = (*demuxer)->format->iformat;
    Survey survey = {0};
    if (needs_survey(*demuxer))
        VT_TRY(take_survey(&survey, *demuxer, options->stream_index, error));
    if (vt_demuxer_is_mp4(*demuxer))
        VT_TRY(find_auxiliary_tracks(&survey, *demuxer, error));
    AVStream *chosen;
    VT_TRY(choose_stream(&chosen, &survey, (*demuxer)->format, options->stream_index, error));
    VT_TRY(describe(stream, *demuxer, chosen, error));
    if (!survey.taken)
        return vt_demuxer_select(*demuxer, chosen->index, stream->parameters, error);
    vt_demuxer_free(*demuxer);
    *demuxer = NULL;
    return VT_OK;
}

void vt_stream_clear(VtVideoStream *stream) { avcodec_parameters_free(&stream->parameters); }

VtStatus vt_stream_rewind(const VtVideoStream *stream, VtDemuxer **demuxer, const VtInterrupt *interrupt,
                          VtError *error) {
    vt_demuxer_free(*demuxer);
    VT_TRY(vt_demuxer_open(demuxer, stream->source, stream->container, interrupt, error));
    return vt_demuxer_select(*demuxer, stream->info.stream_index, stream->parameters, error);
}

VtStatus vt_stream_check_size(const VtVideoStream *stream, int width, int height, VtError *error) {
    if ((int64_t)width * height <= stream->max_pixels)
        return VT_OK;
    return vt_fail(error, VT_ERROR_LIMIT, "its pictures of %dx%d exceed Limits.max_pixels=%" PRId64, width,
                   height, stream->max_pixels);
}

VtStatus vt_stream_check_length(const VtVideoStream *stream, int64_t frames, VtError *error) {
    if (frames <= stream->max_frames)
        return VT_OK;
    return vt_fail(error, VT_ERROR_LIMIT, "it has more frames than Limits.max_frames=%" PRId64,
                   stream->max_frames);
}
