#include "write/writer.h"

#include <inttypes.h>

#include "base/sync.h"
#include "base/util.h"

typedef struct Sound {
    VtSoundEncoding encoding;
    VtSoundTrack track;
} Sound;

struct VtWriter {
    const VtFileFormat *format;
    VtMuxer muxer;
    VtFrameIntake *videos;
    Sound *sounds;
    size_t video_count, sound_count;
    VtRounder rounder; /* It checks sound. */
    bool is_over;      /* It has finished, or has failed. */
    unsigned fork_generation;
};

/* ---- The header ---- */

/* A stream of sound that has had no samples is left out. */
static VtStatus begin(VtWriter *writer, VtError *error) {
    for (size_t i = 0; i < writer->video_count; i++)
        VT_TRY(vt_muxer_add_stream(&writer->muxer, writer->videos[i].track.encoder, error));
    for (size_t i = 0; i < writer->sound_count; i++)
        if (writer->sounds[i].track.encoder)
            VT_TRY(vt_muxer_add_stream(&writer->muxer, writer->sounds[i].track.encoder, error));
    return vt_muxer_begin(&writer->muxer, error);
}

static size_t count_open_videos(const VtWriter *writer) {
    size_t count = 0;
    for (size_t i = 0; i < writer->video_count; i++)
        count += writer->videos[i].track.encoder != NULL;
    return count;
}

static size_t count_open_sounds(const VtWriter *writer) {
    size_t count = 0;
    for (size_t i = 0; i < writer->sound_count; i++)
        count += writer->sounds[i].track.encoder != NULL;
    return count;
}

static VtStatus end_on_failure(VtWriter *writer, VtStatus status) {
    writer->is_over |= status != VT_OK;
    return status;
}

static VtStatus begin_if_ready(VtWriter *writer, VtError *error) {
    if (writer->muxer.has_header || count_open_videos(writer) < writer->video_count ||
        count_open_sounds(writer) < writer->sound_count)
        return VT_OK;
    return end_on_failure(writer, begin(writer, error));
}

/* ---- Opening ---- */

static VtStatus choose_format(VtWriter *writer, const VtWriterOptions *options, VtError *error) {
    const AVCodec *codec = NULL;
    if (options->video_count && options->videos[0].codec)
        VT_TRY(vt_encoder_find(&codec, options->videos[0].codec, error));
    return vt_file_format_find(&writer->format, options->format, codec ? codec->id : AV_CODEC_ID_NONE, error);
}

static VtStatus open_sound_track(VtWriter *writer, Sound *sound, int channels, VtError *error) {
    return vt_sound_track_open(&sound->track, writer->format->sound_encoder, sound->encoding, channels,
                               &writer->muxer, error);
}

static VtStatus open_sound(VtWriter *writer, Sound *sound, VtSoundEncoding encoding, VtError *error) {
    const VtFileFormat *format = writer->format;
    if (!format->sound_encoder)
        return vt_fail(error, VT_ERROR_ARGUMENT, "%s cannot hold sound", format->name);
    if (!avcodec_find_encoder_by_name(format->sound_encoder))
        return vt_fail(error, VT_ERROR_ARGUMENT, "sound in %s needs the encoder %s, which this FFmpeg lacks",
                       format->name, format->sound_encoder);
    if (VT_MAX(encoding.channels, encoding.stored_channels) > VT_MAX_WRITTEN_CHANNELS)
        return vt_fail(error, VT_ERROR_ARGUMENT, "sound can have at most %d channels",
                       VT_MAX_WRITTEN_CHANNELS);
    sound->encoding = encoding;
    return encoding.channels ? open_sound_track(writer, sound, encoding.channels, error) : VT_OK;
}

static VtStatus open_writer(VtWriter *writer, const VtWriterOptions *options, VtError *error) {
    writer->videos = vt_array_new(options->video_count, sizeof *writer->videos);
    writer->sounds = vt_array_new(options->sound_count, sizeof *writer->sounds);
    if (!writer->videos || !writer->sounds)
        return vt_fail_memory(error);
    writer->video_count = options->video_count;
    writer->sound_count = options->sound_count;
    VT_TRY(choose_format(writer, options, error));
    VT_TRY(vt_muxer_open(&writer->muxer, writer->format, options->descriptor, error));
    for (size_t i = 0; i < options->video_count; i++)
        VT_TRY(
            vt_intake_open(&writer->videos[i], &options->videos[i], writer->format, &writer->muxer, error));
    for (size_t i = 0; i < options->sound_count; i++)
        VT_TRY(open_sound(writer, &writer->sounds[i], options->sounds[i], error));
    return begin_if_ready(writer, error);
}

VtStatus vt_writer_open(VtWriter **result, const VtWriterOptions *options, VtError *error) {
    VtWriter *writer = malloc(sizeof *writer);
    *result = NULL;
    if (!writer)
        return vt_fail_memory(error);
    *writer = (VtWriter){.fork_generation = vt_fork_generation()};
    VtStatus status = open_writer(writer, options, error);
    if (status == VT_OK)
        *result = writer;
    else
        vt_writer_free(writer);
    return status;
}

/* ---- Frames ---- */

static VtStatus check_usable(const VtWriter *writer, VtError *error) {
    return writer->is_over ? vt_fail(error, VT_ERROR_ARGUMENT, "the writer is closed, or has failed") : VT_OK;
}

VtStatus vt_writer_add(VtWriter *writer, size_t stream, const VtGivenFrame *frames, size_t count,
                       const VtInterrupt *interrupt, VtError *error) {
    VT_TRY(check_usable(writer, error));
    if (stream >= writer->video_count)
        return vt_fail(error, VT_ERROR_ARGUMENT, "this file has no such video stream");
    if (count == 0)
        return VT_OK;
    VtFrameIntake *video = &writer->videos[stream];
    VT_TRY(vt_intake_admit(video, frames, count, &writer->muxer, interrupt, error));
    VT_TRY(begin_if_ready(writer, error));
    for (size_t i = 0; i < count; i++) {
        VT_TRY(vt_poll(interrupt, error));
        VT_TRY(end_on_failure(writer, vt_intake_add(video, &frames[i], &writer->muxer, error)));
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

static VtStatus check_samples(VtWriter *writer, VtSoundRows rows, float peak, VtError *error) {
    VtArray array = {.data = (const uint8_t *)rows.data,
                     .dtype = VT_FLOAT32,
                     .height = rows.channels,
                     .width = (int)rows.count,
                     .channels = 1,
                     .strides = {rows.stride * (ptrdiff_t)sizeof(float), sizeof(float)}};
    VtValueCheck check;
    VT_TRY(vt_array_check(&writer->rounder, &array, (VtValueRange){-peak, peak}, &check, error));
    if (!check.is_finite)
        return vt_fail(error, VT_ERROR_ARGUMENT, "the sound holds NaN or infinity");
    if (!check.fits)
        return vt_fail(error, VT_ERROR_ARGUMENT,
                       "the sound has values from %.4g to %.4g, but must span -1 to 1", check.found.low,
                       check.found.high);
    return VT_OK;
}

VtStatus vt_writer_add_sound(VtWriter *writer, size_t stream, VtSoundRows rows, const VtInterrupt *interrupt,
                             VtError *error) {
    VT_TRY(check_usable(writer, error));
    if (stream >= writer->sound_count)
        return vt_fail(error, VT_ERROR_ARGUMENT, "to write sound, give the writer a sample_rate");
    Sound *sound = &writer->sounds[stream];
    VtSoundTrack *track = &sound->track;
    if (rows.channels < 1 || rows.channels > VT_MAX_WRITTEN_CHANNELS)
        return vt_fail(error, VT_ERROR_ARGUMENT,
                       "sound must be [channels, samples] with 1 to %d channels, not [%d, %" PRId64 "]",
                       VT_MAX_WRITTEN_CHANNELS, rows.channels, rows.count);
    if (track->encoder && rows.channels != track->given_channels)
        return vt_fail(error, VT_ERROR_ARGUMENT, "this sound has %d channels, but the sound so far had %d",
                       rows.channels, track->given_channels);
    for (int64_t first = 0; first < rows.count; first += PART_SAMPLES)
        VT_TRY(check_samples(writer, part_of(rows, first), sound->encoding.peak, error));
    if (!track->encoder && rows.count > 0)
        VT_TRY(open_sound_track(writer, sound, rows.channels, error));
    VT_TRY(begin_if_ready(writer, error));
    for (int64_t first = 0; first < rows.count; first += PART_SAMPLES) {
        VT_TRY(vt_poll(interrupt, error));
        VT_TRY(
            end_on_failure(writer, vt_sound_track_add(track, part_of(rows, first), &writer->muxer, error)));
    }
    return VT_OK;
}

/* ---- Ending ---- */

VtStatus vt_writer_finish(VtWriter *writer, VtError *error) {
    VT_TRY(check_usable(writer, error));
    writer->is_over = true;
    if (count_open_videos(writer) < writer->video_count)
        return vt_fail(error, VT_ERROR_ARGUMENT, "no frames were written, so there is no video");
    if (!writer->muxer.has_header)
        VT_TRY(begin(writer, error));
    for (size_t i = 0; i < writer->video_count; i++)
        VT_TRY(vt_muxer_encode(&writer->muxer, writer->videos[i].track.encoder, NULL, error));
    for (size_t i = 0; i < writer->sound_count; i++)
        if (writer->sounds[i].track.encoder)
            VT_TRY(vt_sound_track_finish(&writer->sounds[i].track, &writer->muxer, error));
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
    for (size_t i = 0; i < writer->video_count; i++)
        vt_intake_clear(&writer->videos[i]);
    for (size_t i = 0; i < writer->sound_count; i++)
        vt_sound_track_close(&writer->sounds[i].track);
    vt_rounder_clear(&writer->rounder);
    free(writer->videos);
    free(writer->sounds);
    free(writer);
}
