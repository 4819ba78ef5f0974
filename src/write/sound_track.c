#include "write/sound_track.h"

#include "base/util.h"

enum { BITS_PER_SECOND_AND_CHANNEL = 96000, SAMPLES_AT_A_TIME = 4096, OPUS_RATE = 48000, FLAC_BITS = 24 };

/* Returns the lowest rate of the codec that loses nothing, or else its highest. */
static int nearest_rate(const AVCodec *codec, int rate) {
    int lowest = 0, highest = 0;
    for (const int *it = vt_encoder_sample_rates(codec); it && *it; it++) {
        highest = VT_MAX(highest, *it);
        if (*it >= rate && (!lowest || *it < lowest))
            lowest = *it;
    }
    return lowest ? lowest : highest ? highest : rate;
}

static int default_rate(const AVCodec *codec, int rate) {
    enum { LOWEST_RATE = 8000 }; /* AAC also has 7350, which few players take. */
    if (codec->id == AV_CODEC_ID_OPUS)
        return OPUS_RATE;
    return nearest_rate(codec, codec->id == AV_CODEC_ID_AAC ? VT_MAX(rate, LOWEST_RATE) : rate);
}

static enum AVSampleFormat stored_format(enum AVCodecID codec) {
    switch (codec) {
    case AV_CODEC_ID_AAC:
    case AV_CODEC_ID_MP3:
    case AV_CODEC_ID_VORBIS: return AV_SAMPLE_FMT_FLTP;
    case AV_CODEC_ID_OPUS: return AV_SAMPLE_FMT_FLT;
    case AV_CODEC_ID_FLAC: return AV_SAMPLE_FMT_S32;
    default: return AV_SAMPLE_FMT_S16;
    }
}

/* Each encoder takes these layouts. The channels keep their order. */
static uint64_t layout_of(enum AVCodecID codec, int channels) {
    static const uint64_t layouts[VT_MAX_WRITTEN_CHANNELS] = {
        AV_CH_LAYOUT_MONO,         AV_CH_LAYOUT_STEREO,       AV_CH_LAYOUT_SURROUND, AV_CH_LAYOUT_QUAD,
        AV_CH_LAYOUT_5POINT0_BACK, AV_CH_LAYOUT_5POINT1_BACK, AV_CH_LAYOUT_6POINT1,  AV_CH_LAYOUT_7POINT1};
    return codec == AV_CODEC_ID_AAC && channels == 4 ? AV_CH_LAYOUT_4POINT0 : layouts[channels - 1];
}

static int open_parts(VtSoundTrack *track, const AVCodec *codec, VtSoundEncoding encoding, int given_channels,
                      const VtMuxer *muxer) {
    int channels = encoding.stored_channels ? encoding.stored_channels : given_channels;
    track->given_channels = given_channels;
    AVCodecContext *encoder = track->encoder = avcodec_alloc_context3(codec);
    track->frame = av_frame_alloc();
    track->waiting = av_audio_fifo_alloc(stored_format(codec->id), channels, SAMPLES_AT_A_TIME);
    if (!encoder || !track->frame || !track->waiting)
        return AVERROR(ENOMEM);
    encoder->sample_rate =
        encoding.stored_rate ? encoding.stored_rate : default_rate(codec, encoding.sample_rate);
    encoder->sample_fmt = stored_format(codec->id);
    encoder->time_base = (AVRational){1, encoder->sample_rate};
    /* Vorbis refuses a bit rate that does not suit the sample rate. Without one it has a good quality. */
    int usual_bit_rate = codec->id == AV_CODEC_ID_VORBIS ? 0 : BITS_PER_SECOND_AND_CHANNEL * channels;
    encoder->bit_rate = encoding.bit_rate ? VT_MAX(encoding.bit_rate, 0) : usual_bit_rate;
    encoder->bits_per_raw_sample = codec->id == AV_CODEC_ID_FLAC ? FLAC_BITS : 0;
    av_channel_layout_from_mask(&encoder->ch_layout, layout_of(codec->id, channels));
    vt_muxer_prepare_encoder(muxer, encoder);
    AVChannelLayout given;
    av_channel_layout_from_mask(&given, layout_of(codec->id, given_channels));
    int result = avcodec_open2(encoder, codec, NULL);
    if (result >= 0)
        result = swr_alloc_set_opts2(&track->resampler, &encoder->ch_layout, encoder->sample_fmt,
                                     encoder->sample_rate, &given, AV_SAMPLE_FMT_FLTP, encoding.sample_rate,
                                     encoder->log_level_offset, NULL);
    return result < 0 ? result : swr_init(track->resampler);
}

VtStatus vt_sound_track_open(VtSoundTrack *track, const char *encoder, VtSoundEncoding encoding, int channels,
                             const VtMuxer *muxer, VtError *error) {
    const AVCodec *codec = avcodec_find_encoder_by_name(encoder);
    int nearest = nearest_rate(codec, encoding.stored_rate);
    if (encoding.stored_rate && nearest != encoding.stored_rate)
        return vt_fail(error, VT_ERROR_ARGUMENT, "invalid sample rate=%d for the encoder %s, which has %d",
                       encoding.stored_rate, encoder, nearest);
    int result = open_parts(track, codec, encoding, channels, muxer);
    if (result >= 0)
        return VT_OK;
    vt_sound_track_close(track);
    return vt_fail(error, VT_ERROR_ARGUMENT, "the encoder %s refuses %d channels at %d Hz: %s", encoder,
                   encoding.stored_channels ? encoding.stored_channels : channels,
                   encoding.stored_rate ? encoding.stored_rate : encoding.sample_rate, av_err2str(result));
}

static VtStatus renew_frame(VtSoundTrack *track, int samples, VtError *error) {
    AVFrame *frame = track->frame;
    av_frame_unref(frame);
    frame->nb_samples = samples;
    frame->format = track->encoder->sample_fmt;
    frame->sample_rate = track->encoder->sample_rate;
    frame->ch_layout = track->encoder->ch_layout; /* A layout that is a mask owns no memory. */
    return av_frame_get_buffer(frame, 0) < 0 ? vt_fail_memory(error) : VT_OK;
}

/* With no `rows`, it takes what the resampler still holds. */
static VtStatus resample(VtSoundTrack *track, const uint8_t **rows, int count, VtError *error) {
    VT_TRY(renew_frame(track, VT_MAX(swr_get_out_samples(track->resampler, count), 1), error));
    AVFrame *frame = track->frame;
    int made = swr_convert(track->resampler, frame->data, frame->nb_samples, rows, count);
    bool is_kept = made >= 0 && av_audio_fifo_write(track->waiting, (void **)frame->data, made) == made;
    return is_kept ? VT_OK : vt_fail_memory(error);
}

static VtStatus encode_waiting(VtSoundTrack *track, bool is_last, VtMuxer *muxer, VtError *error) {
    int whole = track->encoder->frame_size ? track->encoder->frame_size : SAMPLES_AT_A_TIME;
    while (av_audio_fifo_size(track->waiting) >= (is_last ? 1 : whole)) {
        VT_TRY(renew_frame(track, VT_MIN(av_audio_fifo_size(track->waiting), whole), error));
        av_audio_fifo_read(track->waiting, (void **)track->frame->data, track->frame->nb_samples);
        bool adds_delay = track->encoder->codec_id == AV_CODEC_ID_OPUS && !VT_MATROSKA_ADDS_CODEC_DELAY &&
                          strcmp(muxer->format->oformat->name, "webm") == 0;
        track->frame->pts = track->samples_encoded + (adds_delay ? track->encoder->initial_padding : 0);
        track->samples_encoded += track->frame->nb_samples;
        VT_TRY(vt_muxer_encode(muxer, track->encoder, track->frame, error));
    }
    return VT_OK;
}

VtStatus vt_sound_track_add(VtSoundTrack *track, VtSoundRows rows, VtMuxer *muxer, VtError *error) {
    for (int64_t done = 0; done < rows.count; done += SAMPLES_AT_A_TIME) {
        const uint8_t *starts[VT_MAX_WRITTEN_CHANNELS];
        for (int c = 0; c < rows.channels; c++)
            starts[c] = (const uint8_t *)(rows.data + c * rows.stride + done);
        VT_TRY(resample(track, starts, (int)VT_MIN(rows.count - done, SAMPLES_AT_A_TIME), error));
        VT_TRY(encode_waiting(track, false, muxer, error));
    }
    return VT_OK;
}

VtStatus vt_sound_track_finish(VtSoundTrack *track, VtMuxer *muxer, VtError *error) {
    VT_TRY(resample(track, NULL, 0, error));
    VT_TRY(encode_waiting(track, true, muxer, error));
    return vt_muxer_encode(muxer, track->encoder, NULL, error);
}

void vt_sound_track_close(VtSoundTrack *track) {
    avcodec_free_context(&track->encoder);
    swr_free(&track->resampler);
    if (track->waiting)
        av_audio_fifo_free(track->waiting);
    av_frame_free(&track->frame);
    *track = (VtSoundTrack){0};
}
