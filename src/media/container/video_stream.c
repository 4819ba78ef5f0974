#include "media/container/video_stream.h"

#include <libavutil/avstring.h>
#include <libavutil/display.h>
#include <math.h>

#include "base/error.h"
#include "base/util.h"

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

/* Reads how the container wants the pictures to be displayed. */
static VtStatus read_presentation(VtVideoStream *stream, VtDemuxer *demuxer, const AVStream *chosen,
                                  VtError *error) {
    VtTrack track = {0};
    if (vt_demuxer_is_mp4(demuxer))
        VT_TRY(vt_mp4_read_track(&track, demuxer, chosen, error));
    else if (av_match_name("matroska", stream->container->format->name))
        VT_TRY(vt_matroska_read_track(&track, demuxer, chosen, error));
    stream->crop = track.crop;
    stream->aspect = track.aspect.den ? track.aspect : chosen->sample_aspect_ratio;
    vt_video_stream_orient(stream, vt_stream_side_data(chosen, AV_PKT_DATA_DISPLAYMATRIX,
                                                       VT_DISPLAY_MATRIX_SIZE * sizeof(int32_t)));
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
    const AVCodec *decoder = avcodec_find_decoder(parameters->codec_id);
    if (!decoder || decoder->type != AVMEDIA_TYPE_VIDEO)
        return vt_fail(error, VT_ERROR_OPEN, "this FFmpeg has no decoder for its video codec (%s)",
                       avcodec_get_name(parameters->codec_id));
    AVRational time_base = stream->container->streams[chosen->index].time_base;
    AVRational rate = chosen->avg_frame_rate.num > 0 ? chosen->avg_frame_rate : chosen->r_frame_rate;
    /* A raw stream has no header, so its rate would only be libavformat's default. */
    bool has_rate = rate.num > 0 && rate.den > 0 && demuxer->framing != VT_FRAMING_ELEMENTARY;
    stream->info = (VtStreamInfo){
        .stream_index = chosen->index,
        .codec = avcodec_get_name(parameters->codec_id),
        .container = stream->container->format->name,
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
    return vt_check_picture_size(parameters->width, parameters->height, stream->max_pixels, error);
}

VtStatus vt_video_stream_select(VtVideoStream *stream, VtContainer *container,
                                const VtVideoStreamOptions *options, VtError *error) {
    int chosen;
    VT_TRY(vt_container_choose_video(container, options->stream_index, &chosen, error));
    *stream = (VtVideoStream){.container = container,
                              .parameters = container->streams[chosen].parameters,
                              .color_space = options->color_space,
                              .color_range = options->color_range,
                              .max_pixels = options->max_pixels};
    VT_TRY(describe(stream, container->demuxer, container->demuxer->format->streams[chosen], error));
    return vt_container_select(container, chosen, error);
}
