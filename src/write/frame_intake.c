#include "write/frame_intake.h"

#include <inttypes.h>

#include "write/stored.h"

/* ---- Opening ---- */

static VtStatus check_choices(const VtFrameIntake *intake, VtError *error) {
    const VtFileFormat *format = intake->format;
    const AVCodec *codec = intake->encoding.codec;
    if (format->max_fps && av_q2d(intake->encoding.fps) > format->max_fps)
        return vt_fail(error, VT_ERROR_ARGUMENT, "%s plays at most %d frames a second, not %g", format->name,
                       format->max_fps, av_q2d(intake->encoding.fps));
    int chosen = intake->pixel_format;
    if (chosen >= 0 && !vt_encoder_takes(codec, chosen))
        return vt_fail(error, VT_ERROR_ARGUMENT, "the encoder %s does not take the pixel format %s",
                       codec->name, vt_pixel_format_name(chosen));
    if (chosen >= 0 && !vt_format_is_writable(av_pix_fmt_desc_get(vt_converted_format(chosen))))
        return vt_fail(error, VT_ERROR_ARGUMENT, "%s can be read but not written",
                       vt_pixel_format_name(chosen));
    return VT_OK;
}

static VtStatus open_track(VtFrameIntake *intake, const VtDescription *first, const VtMuxer *muxer,
                           VtError *error) {
    const VtEncoding *encoding = &intake->encoding;
    bool is_tagged = vt_keeps_colour_tags(encoding->codec, intake->format);
    if (vt_transfer_of(first) != VT_TRANSFER_SDR && !is_tagged)
        return vt_fail(error, VT_ERROR_ARGUMENT,
                       "%s cannot say that frames are HDR: make a tensor of them first",
                       intake->format->name);
    VtDescription stored = vt_choose_stored(first, intake->pixel_format, encoding->codec, intake->format);
    VT_TRY(vt_store_as_asked(&stored, encoding->colour, is_tagged, error));
    intake->first = *first;
    return vt_video_track_open(&intake->track, encoding, &stored, muxer, error);
}

VtStatus vt_intake_open(VtFrameIntake *intake, const VtVideoOptions *options, const VtFileFormat *format,
                        VtMuxer *muxer, VtError *error) {
    *intake = (VtFrameIntake){format, options->encoding, options->pixel_format, options->value_range};
    VtEncoding *encoding = &intake->encoding;
    encoding->options = NULL;
    if (av_dict_copy(&encoding->options, options->encoding.options, 0) < 0)
        return vt_fail_memory(error);
    if (!options->codec && !*format->codecs)
        return vt_fail(error, VT_ERROR_ARGUMENT, "%s cannot hold video", format->name);
    const char *name =
        options->codec ? options->codec : avcodec_get_name(vt_file_format_default_codec(format));
    VT_TRY(vt_encoder_find(&encoding->codec, name, error));
    VT_TRY(vt_file_format_find(&intake->format, format->name, encoding->codec->id, error));
    VT_TRY(check_choices(intake, error));
    VT_TRY(vt_encoding_settle(encoding, muxer, error));
    if (!options->expected)
        return VT_OK;
    if (!options->is_stored_as_expected)
        return open_track(intake, options->expected, muxer, error);
    intake->first = *options->expected;
    return vt_video_track_open(&intake->track, encoding, options->expected, muxer, error);
}

/* ---- Frames ---- */

static VtDescription description_of(const VtGivenFrame *frame) {
    return frame->array.data ? vt_array_description(&frame->array) : frame->image.description;
}

/* Returns what the video would lose of a frame because its first frame had none of that, or NULL. */
static const char *lost_by_first_frame(const VtFrameIntake *intake, const VtDescription *frame,
                                       const VtDescription *first) {
    const AVPixFmtDescriptor *own = av_pix_fmt_desc_get(frame->pixel_format),
                             *model = av_pix_fmt_desc_get(first->pixel_format);
    enum AVCodecID codec = intake->encoding.codec->id;
    if (intake->pixel_format >= 0 || (codec != AV_CODEC_ID_FFV1 && codec != AV_CODEC_ID_GIF))
        return NULL;
    if (vt_colour_components(own) > vt_colour_components(model))
        return "colour";
    if (codec == AV_CODEC_ID_GIF)
        return NULL;
    bool is_rgb = vt_format_is_rgb(own), is_subsampled = model->log2_chroma_w > own->log2_chroma_w ||
                                                         model->log2_chroma_h > own->log2_chroma_h;
    if (own->comp[0].depth > model->comp[0].depth)
        return "more bits";
    if (own->nb_components > model->nb_components)
        return "alpha";
    return vt_colour_components(own) > 1 && (is_rgb != vt_format_is_rgb(model) || is_subsampled)
               ? "another kind of colour"
               : NULL;
}

static VtStatus check_frame(VtFrameIntake *intake, const VtGivenFrame *frame, const VtDescription *first,
                            int64_t number, VtError *error) {
    VtDescription own = description_of(frame);
    if (own.width != first->width || own.height != first->height)
        return vt_fail(error, VT_ERROR_ARGUMENT, "frame %" PRId64 " is %dx%d, but the video's size is %dx%d",
                       number, own.width, own.height, first->width, first->height);
    if (vt_transfer_of(&own) != vt_transfer_of(first))
        return vt_fail(
            error, VT_ERROR_ARGUMENT,
            "frame %" PRId64 " has another dynamic range than the video: SDR, HLG and PQ do not mix", number);
    const char *lost = lost_by_first_frame(intake, &own, first);
    if (lost)
        return vt_fail(error, VT_ERROR_ARGUMENT,
                       "frame %" PRId64
                       " has %s, which the video cannot keep, as it is stored like its first frame: "
                       "give all frames one form, or choose a pixel_format",
                       number, lost);
    if (!frame->array.data)
        return VT_OK;
    VtValueCheck check;
    VT_TRY(vt_array_check(&intake->rounder, &frame->array, intake->value_range, &check, error));
    if (!check.is_finite)
        return vt_fail(error, VT_ERROR_ARGUMENT, "frame %" PRId64 " holds NaN or infinity", number);
    if (!check.fits)
        return vt_fail(
            error, VT_ERROR_ARGUMENT,
            "frame %" PRId64 " has values from %.4g to %.4g, but value_range is (%g, %g): give the "
            "range that they span, or undo their normalisation",
            number, check.found.low, check.found.high, intake->value_range.low, intake->value_range.high);
    return VT_OK;
}

VtStatus vt_intake_admit(VtFrameIntake *intake, const VtGivenFrame *frames, size_t count,
                         const VtMuxer *muxer, const VtInterrupt *interrupt, VtError *error) {
    VtDescription first = intake->track.encoder ? intake->first : description_of(frames);
    for (size_t i = 0; i < count; i++) {
        VT_TRY(vt_poll(interrupt, error));
        VT_TRY(check_frame(intake, &frames[i], &first, intake->track.frame_count + (int64_t)i, error));
    }
    return intake->track.encoder ? VT_OK : open_track(intake, &first, muxer, error);
}

VtStatus vt_intake_add(VtFrameIntake *intake, const VtGivenFrame *frame, VtMuxer *muxer, VtError *error) {
    VtImage image = frame->image;
    int item_bytes = av_pix_fmt_desc_get(intake->track.stored.pixel_format)->comp[0].depth > 8 ? 2 : 1;
    if (frame->array.data)
        VT_TRY(vt_array_to_image(&intake->rounder, &frame->array, intake->value_range, item_bytes, &image,
                                 error));
    return vt_video_track_add(&intake->track, &image, muxer, error);
}

void vt_intake_clear(VtFrameIntake *intake) {
    vt_video_track_close(&intake->track);
    vt_rounder_clear(&intake->rounder);
    av_dict_free(&intake->encoding.options);
}
