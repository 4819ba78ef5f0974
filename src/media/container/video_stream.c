#include "media/container/video_stream.h"

#include <libavutil/avstring.h>
#include <libavutil/display.h>
#include <libavutil/intreadwrite.h>
#include <math.h>

#include "base/error.h"
#include "base/util.h"
#include "media/container/diagnosis.h"
#include "media/container/images.h"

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

bool vt_video_stream_crop_is_odd(const VtVideoStream *stream, int width, int height) {
    width -= stream->crop.left + stream->crop.right;
    height -= stream->crop.top + stream->crop.bottom;
    return vt_crop_is_set(stream->crop) && width > 0 && height > 0 && (width % 2 || height % 2);
}

/* As in FFmpeg's crop filter, what is left is a whole number of chroma samples. */
void vt_video_stream_set_size(VtVideoStream *stream, int width, int height, int log2_chroma_x,
                              int log2_chroma_y) {
    VtCrop *crop = &stream->crop;
    if (vt_video_stream_crop_is_odd(stream, width, height)) {
        crop->right += (width - crop->left - crop->right) % (1 << log2_chroma_x);
        crop->bottom += (height - crop->top - crop->bottom) % (1 << log2_chroma_y);
    }
    if (crop->left + crop->right >= width || crop->top + crop->bottom >= height)
        *crop = (VtCrop){0};
    width -= crop->left + crop->right;
    height -= crop->top + crop->bottom;
    stream->info.width = stream->orientation.transposed ? height : width;
    stream->info.height = stream->orientation.transposed ? width : height;
}

static VtStatus read_track(VtTrack *track, VtDemuxer *demuxer, const AVStream *chosen, VtError *error) {
    const char *format = demuxer->format->iformat->name;
    if (vt_demuxer_is_mp4(demuxer))
        return vt_mp4_read_track(track, demuxer, chosen, error);
    if (av_match_name("matroska", format))
        return vt_matroska_read_track(track, demuxer, chosen, error);
    if (av_match_name(format, "flv,live_flv") && vt_source_is_seekable(demuxer->read_ahead.source))
        return vt_flv_read_track(track, demuxer, chosen, error);
    return VT_OK;
}

static VtStatus fail_codec(const AVCodecParameters *parameters, const VtTrack *track, VtError *error) {
    if (parameters->codec_id != AV_CODEC_ID_NONE && !track->unknown_codec[0])
        return vt_fail(error, VT_ERROR_OPEN, "this FFmpeg has no decoder for its video codec (%s)",
                       avcodec_get_name(parameters->codec_id));
    uint8_t tag[sizeof parameters->codec_tag];
    AV_WL32(tag, parameters->codec_tag);
    char shown[4 * sizeof track->unknown_codec];
    if (track->unknown_codec[0])
        vt_quote(shown, sizeof shown, track->unknown_codec,
                 strnlen((const char *)track->unknown_codec, sizeof track->unknown_codec));
    else if (parameters->codec_tag > UINT8_MAX)
        vt_quote(shown, sizeof shown, tag, sizeof tag);
    else
        (void)snprintf(shown, sizeof shown, "%u", (unsigned)parameters->codec_tag);
    return vt_fail(error, VT_ERROR_OPEN,
                   "this FFmpeg (%s) has no decoder for its video codec, whose tag is '%s'",
                   av_version_info(), shown);
}

/* Refuses a stream that would give no pictures, noise, or only the first of its pictures. */
static VtStatus check_readable(const VtDemuxer *demuxer, const AVStream *chosen, const VtTrack *track,
                               VtError *error) {
    /* libavformat reports the encryption of Matroska and of ASF as these tags. */
    if (track->is_encrypted || av_dict_get(chosen->metadata, "enc_key_id", NULL, AV_DICT_MATCH_CASE) ||
        (av_match_name("asf", demuxer->format->iformat->name) &&
         av_dict_get(demuxer->format->metadata, "encryption", NULL, AV_DICT_MATCH_CASE)))
        return vt_fail(error, VT_ERROR_OPEN, "its video is encrypted (DRM), and cannot be decoded");
    if (vt_demuxer_is_image(demuxer) && vt_source_is_seekable(demuxer->read_ahead.source))
        VT_TRY(vt_check_single_image(demuxer->read_ahead.source, error));
    const AVCodec *decoder = avcodec_find_decoder(chosen->codecpar->codec_id);
    bool has_decoder = decoder && decoder->type == AVMEDIA_TYPE_VIDEO && !track->unknown_codec[0];
    return has_decoder ? VT_OK : fail_codec(chosen->codecpar, track, error);
}

/* Takes over how the container wants the pictures to be displayed. */
static void set_presentation(VtVideoStream *stream, const AVStream *chosen, const VtTrack *track) {
    stream->track_id = chosen->id;
    stream->header_position = track->position;
    stream->crop = track->crop;
    stream->aspect = track->aspect.den ? track->aspect : chosen->sample_aspect_ratio;
    vt_video_stream_orient(stream, vt_stream_side_data(chosen, AV_PKT_DATA_DISPLAYMATRIX,
                                                       VT_DISPLAY_MATRIX_SIZE * sizeof(int32_t)));
    stream->info.peak_nits = vt_peak_nits_of(
        vt_stream_side_data(chosen, AV_PKT_DATA_MASTERING_DISPLAY_METADATA,
                            sizeof(AVMasteringDisplayMetadata)),
        vt_stream_side_data(chosen, AV_PKT_DATA_CONTENT_LIGHT_LEVEL, sizeof(AVContentLightMetadata)));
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
    VtTrack track = {0};
    VT_TRY(read_track(&track, demuxer, chosen, error));
    VT_TRY(check_readable(demuxer, chosen, &track, error));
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
    set_presentation(stream, chosen, &track);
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
