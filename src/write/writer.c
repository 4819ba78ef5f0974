#include "write/writer.h"

#include <inttypes.h>

#include "base/sync.h"
#include "base/util.h"
#include "write/stored.h"
#include "write/video_track.h"

struct VtWriter {
    const VtFileFormat *format;
    VtEncoding encoding;
    VtSoundEncoding sound_encoding;
    int pixel_format;
    bool lacks_video;
    VtValueRange value_range;
    VtDescription first; /* This describes the first frame, once the video track is open. */
    VtMuxer muxer;
    VtVideoTrack video;
    VtSoundTrack sound;
    VtRounder rounder;
    bool is_over; /* It has finished, or has failed. */
    unsigned fork_generation;
};

/* ---- Opening ---- */

static VtStatus choose_codec(VtWriter *writer, const VtWriterOptions *options, VtError *error) {
    const AVCodec **codec = &writer->encoding.codec;
    if (options->codec)
        VT_TRY(vt_encoder_find(codec, options->codec, error));
    VT_TRY(vt_file_format_find(&writer->format, options->format,
                               options->codec ? (*codec)->id : AV_CODEC_ID_NONE, error));
    if (options->codec)
        return VT_OK;
    if (!*writer->format->codecs)
        return vt_fail(error, VT_ERROR_ARGUMENT, "%s cannot hold video", writer->format->name);
    return vt_encoder_find(codec, avcodec_get_name(vt_file_format_default_codec(writer->format)), error);
}

static VtStatus check_sound(const VtWriter *writer, VtError *error) {
    const VtFileFormat *format = writer->format;
    if (writer->sound_encoding.sample_rate && !format->sound_encoder)
        return vt_fail(error, VT_ERROR_ARGUMENT, "%s cannot hold sound", format->name);
    if (writer->sound_encoding.sample_rate && !avcodec_find_encoder_by_name(format->sound_encoder))
        return vt_fail(error, VT_ERROR_ARGUMENT, "sound in %s needs the encoder %s, which this FFmpeg lacks",
                       format->name, format->sound_encoder);
    if (writer->sound_encoding.stored_channels > VT_MAX_WRITTEN_CHANNELS)
        return vt_fail(error, VT_ERROR_ARGUMENT, "sound can have at most %d channels",
                       VT_MAX_WRITTEN_CHANNELS);
    return VT_OK;
}

static VtStatus check_choices(const VtWriter *writer, VtError *error) {
    const VtFileFormat *format = writer->format;
    const AVCodec *codec = writer->encoding.codec;
    if (format->max_fps && av_q2d(writer->encoding.fps) > format->max_fps)
        return vt_fail(error, VT_ERROR_ARGUMENT, "%s plays at most %d frames a second, not %g", format->name,
                       format->max_fps, av_q2d(writer->encoding.fps));
    int chosen = writer->pixel_format;
    if (chosen >= 0 && !vt_encoder_takes(codec, chosen))
        return vt_fail(error, VT_ERROR_ARGUMENT, "the encoder %s does not take the pixel format %s",
                       codec->name, vt_pixel_format_name(chosen));
    if (chosen >= 0 && !vt_format_is_writable(av_pix_fmt_desc_get(vt_converted_format(chosen))))
        return vt_fail(error, VT_ERROR_ARGUMENT, "%s can be read but not written",
                       vt_pixel_format_name(chosen));
    return vt_encoding_check(&writer->encoding, error);
}

static VtStatus open_writer(VtWriter *writer, const VtWriterOptions *options, VtError *error) {
    writer->encoding.options = NULL;
    if (av_dict_copy(&writer->encoding.options, options->encoding.options, 0) < 0)
        return vt_fail_memory(error);
    if (options->stored)
        writer->first = *options->stored;
    if (writer->lacks_video) {
        VT_TRY(vt_file_format_find(&writer->format, options->format, AV_CODEC_ID_NONE, error));
    } else {
        VT_TRY(choose_codec(writer, options, error));
        VT_TRY(check_choices(writer, error));
    }
    VT_TRY(check_sound(writer, error));
    VT_TRY(vt_muxer_open(&writer->muxer, writer->format, options->descriptor, error));
    return options->stored ? vt_video_track_open(&writer->video, &writer->encoding, options->stored,
                                                 &writer->muxer, error)
                           : VT_OK;
}

VtStatus vt_writer_open(VtWriter **result, const VtWriterOptions *options, VtError *error) {
    VtWriter *writer = malloc(sizeof *writer);
    *result = NULL;
    if (!writer)
        return vt_fail_memory(error);
    *writer = (VtWriter){.encoding = options->encoding,
                         .pixel_format = options->pixel_format,
                         .sound_encoding = options->sound,
                         .lacks_video = options->lacks_video,
                         .value_range = options->value_range,
                         .fork_generation = vt_fork_generation()};
    VtStatus status = open_writer(writer, options, error);
    if (status == VT_OK)
        *result = writer;
    else
        vt_writer_free(writer);
    return status;
}

/* ---- What frames and sound share ---- */

static VtStatus check_usable(const VtWriter *writer, VtError *error) {
    return writer->is_over ? vt_fail(error, VT_ERROR_ARGUMENT, "the writer is closed, or has failed") : VT_OK;
}

static VtStatus end_on_failure(VtWriter *writer, VtStatus status) {
    writer->is_over |= status != VT_OK;
    return status;
}

static VtStatus begin_if_ready(VtWriter *writer, VtError *error) {
    if (writer->muxer.has_header || (!writer->lacks_video && !writer->video.encoder) ||
        (writer->sound_encoding.sample_rate && !writer->sound.encoder))
        return VT_OK;
    return end_on_failure(
        writer, vt_muxer_begin(&writer->muxer, writer->video.encoder, writer->sound.encoder, error));
}

/* ---- Frames ---- */

static VtDescription description_of(const VtGivenFrame *frame) {
    return frame->array.data ? vt_array_description(&frame->array) : frame->image.description;
}

/* Returns what the video would lose of a frame because its first frame had none of that, or NULL. */
static const char *lost_by_first_frame(const VtWriter *writer, const VtDescription *frame,
                                       const VtDescription *first) {
    const AVPixFmtDescriptor *own = av_pix_fmt_desc_get(frame->pixel_format),
                             *model = av_pix_fmt_desc_get(first->pixel_format);
    enum AVCodecID codec = writer->encoding.codec->id;
    if (writer->pixel_format >= 0 || (codec != AV_CODEC_ID_FFV1 && codec != AV_CODEC_ID_GIF))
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

static VtStatus check_frame(VtWriter *writer, const VtGivenFrame *frame, const VtDescription *first,
                            int64_t number, VtError *error) {
    VtDescription own = description_of(frame);
    if (own.width != first->width || own.height != first->height)
        return vt_fail(error, VT_ERROR_ARGUMENT, "frame %" PRId64 " is %dx%d, but the video's size is %dx%d",
                       number, own.width, own.height, first->width, first->height);
    if (vt_transfer_of(&own) != vt_transfer_of(first))
        return vt_fail(
            error, VT_ERROR_ARGUMENT,
            "frame %" PRId64 " has another dynamic range than the video: SDR, HLG and PQ do not mix", number);
    const char *lost = lost_by_first_frame(writer, &own, first);
    if (lost)
        return vt_fail(error, VT_ERROR_ARGUMENT,
                       "frame %" PRId64
                       " has %s, which the video cannot keep, as it is stored like its first frame: "
                       "give all frames one form, or choose a pixel_format",
                       number, lost);
    if (!frame->array.data)
        return VT_OK;
    VtValueCheck check;
    VT_TRY(vt_array_check(&writer->rounder, &frame->array, writer->value_range, &check, error));
    if (!check.is_finite)
        return vt_fail(error, VT_ERROR_ARGUMENT, "frame %" PRId64 " holds NaN or infinity", number);
    if (!check.fits)
        return vt_fail(
            error, VT_ERROR_ARGUMENT,
            "frame %" PRId64 " has values from %.4g to %.4g, but value_range is (%g, %g): give the "
            "range that they span, or undo their normalisation",
            number, check.found.low, check.found.high, writer->value_range.low, writer->value_range.high);
    return VT_OK;
}

static VtStatus open_video(VtWriter *writer, const VtDescription *first, VtError *error) {
    writer->first = *first;
    if (vt_transfer_of(first) != VT_TRANSFER_SDR &&
        !vt_keeps_colour_tags(writer->encoding.codec, writer->format))
        return vt_fail(error, VT_ERROR_ARGUMENT,
                       "%s cannot say that frames are HDR: make a tensor of them first",
                       writer->format->name);
    VtDescription stored =
        vt_choose_stored(first, writer->pixel_format, writer->encoding.codec, writer->format);
    return vt_video_track_open(&writer->video, &writer->encoding, &stored, &writer->muxer, error);
}

static VtStatus add_frame(VtWriter *writer, const VtGivenFrame *frame, VtError *error) {
    VtImage image = frame->image;
    int item_bytes = av_pix_fmt_desc_get(writer->video.stored.pixel_format)->comp[0].depth > 8 ? 2 : 1;
    if (frame->array.data)
        VT_TRY(vt_array_to_image(&writer->rounder, &frame->array, writer->value_range, item_bytes, &image,
                                 error));
    return vt_video_track_add(&writer->video, &image, &writer->muxer, error);
}

VtStatus vt_writer_add(VtWriter *writer, const VtGivenFrame *frames, size_t count,
                       const VtInterrupt *interrupt, VtError *error) {
    VT_TRY(check_usable(writer, error));
    if (writer->lacks_video)
        return vt_fail(error, VT_ERROR_ARGUMENT, "this file is of sound alone");
    if (count == 0)
        return VT_OK;
    VtDescription first = writer->video.encoder ? writer->first : description_of(frames);
    for (size_t i = 0; i < count; i++) {
        VT_TRY(vt_poll(interrupt, error));
        VT_TRY(check_frame(writer, &frames[i], &first, writer->video.frame_count + (int64_t)i, error));
    }
    if (!writer->video.encoder)
        VT_TRY(open_video(writer, &first, error));
    VT_TRY(begin_if_ready(writer, error));
    for (size_t i = 0; i < count; i++) {
        VT_TRY(vt_poll(interrupt, error));
        VT_TRY(end_on_failure(writer, add_frame(writer, &frames[i], error)));
    }
    return VT_OK;
}

/* ---- Sound ---- */

/* Sound is checked and encoded in parts of this length, between which a call can be interrupted. */
enum { PART_SAMPLES = 1 << 18 };

static VtSoundRows part_of(VtSoundRows rows, int64_t first) {
    return (VtSoundRows){rows.data + first, rows.channels, VT_MIN(rows.count - first, PART_SAMPLES),
                         rows.stride};
}

static VtStatus check_samples(VtWriter *writer, VtSoundRows rows, VtError *error) {
    VtArray array = {.data = (const uint8_t *)rows.data,
                     .dtype = VT_FLOAT32,
                     .height = rows.channels,
                     .width = (int)rows.count,
                     .channels = 1,
                     .strides = {rows.stride * (ptrdiff_t)sizeof(float), sizeof(float)}};
    VtValueCheck check;
    VT_TRY(vt_array_check(&writer->rounder, &array, (VtValueRange){-1, 1}, &check, error));
    if (!check.is_finite)
        return vt_fail(error, VT_ERROR_ARGUMENT, "the sound holds NaN or infinity");
    if (!check.fits)
        return vt_fail(error, VT_ERROR_ARGUMENT,
                       "the sound has values from %.4g to %.4g, but must span -1 to 1", check.found.low,
                       check.found.high);
    return VT_OK;
}

VtStatus vt_writer_add_sound(VtWriter *writer, VtSoundRows rows, const VtInterrupt *interrupt,
                             VtError *error) {
    VT_TRY(check_usable(writer, error));
    VtSoundTrack *sound = &writer->sound;
    if (!writer->sound_encoding.sample_rate)
        return vt_fail(error, VT_ERROR_ARGUMENT, "to write sound, give the writer a sample_rate");
    if (rows.channels < 1 || rows.channels > VT_MAX_WRITTEN_CHANNELS)
        return vt_fail(error, VT_ERROR_ARGUMENT,
                       "sound must be [channels, samples] with 1 to %d channels, not [%d, %" PRId64 "]",
                       VT_MAX_WRITTEN_CHANNELS, rows.channels, rows.count);
    if (sound->encoder && rows.channels != sound->given_channels)
        return vt_fail(error, VT_ERROR_ARGUMENT, "this sound has %d channels, but the sound so far had %d",
                       rows.channels, sound->given_channels);
    for (int64_t first = 0; first < rows.count; first += PART_SAMPLES)
        VT_TRY(check_samples(writer, part_of(rows, first), error));
    if (!sound->encoder && rows.count > 0)
        VT_TRY(vt_sound_track_open(sound, writer->format->sound_encoder, writer->sound_encoding,
                                   rows.channels, &writer->muxer, error));
    VT_TRY(begin_if_ready(writer, error));
    for (int64_t first = 0; first < rows.count; first += PART_SAMPLES) {
        VT_TRY(vt_poll(interrupt, error));
        VT_TRY(
            end_on_failure(writer, vt_sound_track_add(sound, part_of(rows, first), &writer->muxer, error)));
    }
    return VT_OK;
}

/* ---- Ending ---- */

VtStatus vt_writer_finish(VtWriter *writer, VtError *error) {
    VT_TRY(check_usable(writer, error));
    writer->is_over = true;
    if (writer->lacks_video && !writer->sound.encoder)
        return vt_fail(error, VT_ERROR_ARGUMENT, "no samples were written, so there is no sound");
    if (!writer->lacks_video && writer->video.frame_count == 0)
        return vt_fail(error, VT_ERROR_ARGUMENT, "no frames were written, so there is no video");
    if (!writer->muxer.has_header)
        VT_TRY(vt_muxer_begin(&writer->muxer, writer->video.encoder, NULL, error));
    if (writer->video.encoder)
        VT_TRY(vt_muxer_encode(&writer->muxer, writer->video.encoder, NULL, error));
    if (writer->sound.encoder)
        VT_TRY(vt_sound_track_finish(&writer->sound, &writer->muxer, error));
    return vt_muxer_finish(&writer->muxer, error);
}

const uint8_t *vt_writer_take_streamed(VtWriter *writer, size_t *size) {
    VtOutput *output = &writer->muxer.output;
    if (output->descriptor == VT_TO_STREAM)
        avio_flush(output->io);
    *size = output->streamed_size;
    output->streamed_size = 0;
    return output->streamed;
}

void vt_writer_free(VtWriter *writer) {
    /* In a forked child, closing an encoder would wait for threads that only the parent has. */
    if (!writer || writer->fork_generation != vt_fork_generation())
        return;
    vt_muxer_clear(&writer->muxer);
    vt_video_track_close(&writer->video);
    vt_sound_track_close(&writer->sound);
    vt_rounder_clear(&writer->rounder);
    av_dict_free(&writer->encoding.options);
    free(writer);
}
