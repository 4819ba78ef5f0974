#include "audio/track.h"

#include <libavutil/avstring.h>

#include "audio/codecs.h"
#include "base/util.h"
#include "media/ffmpeg/log.h"

/* A format that names its streams only as they arrive is searched this far for sound. */
enum { MAX_SEARCHED_BYTES = 16 << 20 };
enum { RANK_KEYS = 5 };

static bool is_audio(const AVStream *stream) { return stream->codecpar->codec_type == AVMEDIA_TYPE_AUDIO; }

/* Streams are compared by these keys in order, and the higher value wins. */
static void rank_of(int64_t keys[RANK_KEYS], AVFormatContext *format, int number, int video_stream) {
    const AVStream *stream = format->streams[number];
    keys[0] = video_stream < 0 || av_find_program_from_stream(format, NULL, number) ==
                                      av_find_program_from_stream(format, NULL, video_stream);
    keys[1] = avcodec_find_decoder(stream->codecpar->codec_id) != NULL;
    keys[2] = !(stream->disposition & (AV_DISPOSITION_HEARING_IMPAIRED | AV_DISPOSITION_VISUAL_IMPAIRED)) +
              !!(stream->disposition & AV_DISPOSITION_DEFAULT);
    keys[3] = stream->codecpar->ch_layout.nb_channels;
    keys[4] = stream->codecpar->bit_rate;
}

/* Returns -1 if the stream that is wanted is not known to be there. */
static int find_stream(AVFormatContext *format, VtAudioOptions options) {
    int count = (int)format->nb_streams, best = -1;
    if (options.stream_index >= 0)
        return options.stream_index < count && is_audio(format->streams[options.stream_index])
                   ? options.stream_index
                   : -1;
    int64_t best_keys[RANK_KEYS] = {0}, keys[RANK_KEYS];
    for (int i = 0; i < count; i++) {
        if (!is_audio(format->streams[i]))
            continue;
        rank_of(keys, format, i, options.video_stream);
        int key = 0;
        while (key < RANK_KEYS - 1 && keys[key] == best_keys[key])
            key++;
        if (best < 0 || keys[key] > best_keys[key]) {
            best = i;
            memcpy(best_keys, keys, sizeof keys);
        }
    }
    return best;
}

static VtStatus search_packets(VtAudioTrack *track, VtAudioOptions options, VtError *error) {
    VtDemuxer *demuxer = track->demuxer;
    AVPacket *packet = av_packet_alloc();
    VtStatus status = packet ? VT_OK : vt_fail_memory(error);
    while (status == VT_OK && track->stream_index < 0 && demuxer->position < MAX_SEARCHED_BYTES &&
           (status = vt_demuxer_next_any(demuxer, packet, error)) == VT_OK && packet->size)
        track->stream_index = find_stream(demuxer->format, options);
    av_packet_free(&packet);
    return status;
}

static VtStatus fail_to_find(const AVFormatContext *format, int asked, VtError *error) {
    if (asked < 0)
        return vt_fail(error, VT_ERROR_NO_AUDIO, "it has no audio stream");
    if (asked >= (int)format->nb_streams)
        return vt_fail(error, VT_ERROR_STREAM, "stream_index=%d is not a valid stream: the file has %u",
                       asked, format->nb_streams);
    return vt_fail(error, VT_ERROR_STREAM, "stream_index=%d is not an audio stream", asked);
}

VtStatus vt_audio_track_open(VtAudioTrack *track, VtSource *source, VtAudioOptions options,
                             const VtInterrupt *interrupt, VtError *error) {
    track->source = source;
    track->demuxing = (VtDemuxerOptions){VT_DEFAULT_MAX_PIXELS, options.max_frames, .is_for_sound = true};
    VT_TRY(vt_demuxer_open(&track->demuxer, source, NULL, track->demuxing, interrupt, error));
    AVFormatContext *format = track->demuxer->format;
    track->format = format->iformat;
    track->is_mp4 = vt_demuxer_is_mp4(track->demuxer);
    track->is_multiplex = track->demuxer->framing == VT_FRAMING_MULTIPLEX;
    track->stream_index = find_stream(format, options);
    bool searches = track->stream_index < 0 && (format->ctx_flags & AVFMTCTX_NOHEADER || track->is_multiplex);
    if (searches)
        VT_TRY(search_packets(track, options, error));
    if (track->stream_index < 0)
        return fail_to_find(format, options.stream_index, error);
    VT_TRY(vt_audio_track_describe(track, error));
    if (searches)
        return vt_audio_track_rewind(track, interrupt, error);
    vt_demuxer_select_sound(track->demuxer, track->stream_index);
    return VT_OK;
}

VtStatus vt_audio_track_rewind(VtAudioTrack *track, const VtInterrupt *interrupt, VtError *error) {
    vt_demuxer_free(track->demuxer);
    VT_TRY(vt_demuxer_open(&track->demuxer, track->source, track->format, track->demuxing, interrupt, error));
    vt_demuxer_select_sound(track->demuxer, track->stream_index);
    return VT_OK;
}

void vt_audio_track_clear(VtAudioTrack *track) {
    vt_demuxer_free(track->demuxer);
    track->demuxer = NULL;
    avcodec_parameters_free(&track->parameters);
}

/* Matroska's timestamps must include the codec's delay, which a reader subtracts. FFmpeg left it out
 * until 6.0. */
static double omitted_delay_seconds(const AVFormatContext *format, const AVCodecParameters *parameters) {
    enum { OPUS_RATE = 48000 };
    const AVDictionaryEntry *writer = av_dict_get(format->metadata, "encoder", NULL, 0);
    bool is_affected = parameters->codec_id == AV_CODEC_ID_OPUS &&
                       av_match_name("matroska", format->iformat->name) && writer &&
                       av_strstart(writer->value, "Lavf5", NULL);
    return is_affected ? (double)parameters->initial_padding / OPUS_RATE : 0;
}

VtStatus vt_audio_track_describe(VtAudioTrack *track, VtError *error) {
    const AVStream *stream = track->demuxer->format->streams[track->stream_index];
    track->parameters = track->parameters ? track->parameters : avcodec_parameters_alloc();
    if (!track->parameters || avcodec_parameters_copy(track->parameters, stream->codecpar) < 0)
        return vt_fail_memory(error);
    track->time_base = stream->time_base;
    track->offset_seconds = omitted_delay_seconds(track->demuxer->format, stream->codecpar);
    return VT_OK;
}

/* Some MP3 encoders write wrong checksums, so those of MPEG audio are not checked. */
static bool has_reliable_checksums(enum AVCodecID codec) {
    return codec == AV_CODEC_ID_FLAC || codec == AV_CODEC_ID_AC3 || codec == AV_CODEC_ID_EAC3;
}

VtStatus vt_audio_codec_open(AVCodecContext **context, const VtAudioTrack *track, VtError *error) {
    enum AVCodecID id = track->parameters->codec_id;
    const AVCodec *codec = avcodec_find_decoder(id);
    if (!codec)
        return vt_fail(error, VT_ERROR_OPEN, "this FFmpeg has no decoder for its audio codec, %s",
                       avcodec_get_name(id));
    *context = vt_quiet_context(codec, track->parameters);
    if (!*context)
        return vt_fail_memory(error);
    (*context)->thread_count = 1;
    (*context)->flags2 |= AV_CODEC_FLAG2_SKIP_MANUAL;
    (*context)->err_recognition = AV_EF_EXPLODE | (has_reliable_checksums(id) ? AV_EF_CRCCHECK : 0);
    int result = avcodec_open2(*context, codec, NULL);
    return result < 0 ? vt_fail(error, VT_ERROR_OPEN, "its %s audio cannot be decoded: %s", codec->name,
                                av_err2str(result))
                      : VT_OK;
}

static bool is_usable(const AVFrame *frame) {
    int channels = frame->ch_layout.nb_channels;
    return frame->sample_rate > 0 && frame->sample_rate <= VT_MAX_SAMPLE_RATE && channels > 0 &&
           channels <= VT_MAX_CHANNELS;
}

typedef struct Decoding {
    AVCodecContext *context;
    AVFrame *frame;
    VtFrameHandler handle;
    void *opaque;
    bool is_damaged;
} Decoding;

static VtStatus decode(Decoding *decoding, const AVPacket *packet, VtError *error) {
    AVFrame *frame = decoding->frame;
    decoding->is_damaged |= avcodec_send_packet(decoding->context, packet) < 0;
    int result;
    while ((result = avcodec_receive_frame(decoding->context, frame)) >= 0) {
        /* In MPEG audio, the first frame at a new rate is labelled with the old one. */
        frame->sample_rate = decoding->context->sample_rate;
        decoding->is_damaged |=
            !is_usable(frame) || frame->decode_error_flags || frame->flags & AV_FRAME_FLAG_CORRUPT;
        if (is_usable(frame))
            VT_TRY(decoding->handle(decoding->opaque, frame, error));
    }
    decoding->is_damaged |= result != AVERROR(EAGAIN) && result != AVERROR_EOF;
    return VT_OK;
}

static VtStatus give_silence(Decoding *decoding, int samples, VtError *error) {
    AVFrame *frame = decoding->frame;
    av_frame_unref(frame);
    frame->format = AV_SAMPLE_FMT_FLTP;
    frame->ch_layout = (AVChannelLayout)AV_CHANNEL_LAYOUT_MONO;
    frame->sample_rate = decoding->context->sample_rate;
    frame->nb_samples = samples;
    if (av_frame_get_buffer(frame, 0) < 0)
        return vt_fail_memory(error);
    memset(frame->data[0], 0, (size_t)samples * sizeof(float));
    return decoding->handle(decoding->opaque, frame, error);
}

/* FFmpeg 5.1 decodes only the first frame of an AMR packet, and no version decodes the pauses in speech. */
static VtStatus decode_amr(Decoding *decoding, const AVPacket *packet, VtError *error) {
    AVPacket *part = av_packet_clone(packet);
    VtStatus status = part ? VT_OK : vt_fail_memory(error);
    for (int done = 0; status == VT_OK && done < packet->size; done += part->size) {
        VtAmrFrame frame = vt_amr_frame(decoding->context->codec_id, packet->data[done]);
        part->size = VT_MIN(frame.bytes, packet->size - done);
        status =
            frame.is_pause ? give_silence(decoding, frame.samples, error) : decode(decoding, part, error);
        part->data += part->size;
    }
    av_packet_free(&part);
    return status;
}

VtStatus vt_audio_decode(AVCodecContext *context, AVPacket *packet, VtFrameHandler handle, void *opaque,
                         bool *is_damaged, VtError *error) {
    Decoding decoding = {context, av_frame_alloc(), handle, opaque};
    if (!decoding.frame)
        return vt_fail_memory(error);
    if (packet)
        packet->flags &= ~AV_PKT_FLAG_DISCARD; /* The index says what is left out. */
    bool is_amr = (context->codec_id == AV_CODEC_ID_AMR_NB || context->codec_id == AV_CODEC_ID_AMR_WB) &&
                  context->ch_layout.nb_channels == 1;
    VtStatus status =
        packet && is_amr ? decode_amr(&decoding, packet, error) : decode(&decoding, packet, error);
    *is_damaged = decoding.is_damaged;
    av_frame_free(&decoding.frame);
    return status;
}
