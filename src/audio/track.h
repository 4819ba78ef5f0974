/* One audio stream of a file: choosing it, opening its demuxer, and decoding its packets one by one. */
#ifndef VT_AUDIO_TRACK_H
#define VT_AUDIO_TRACK_H

#include "media/container/demuxer.h"

enum { VT_MAX_CHANNELS = 64, VT_MAX_SAMPLE_RATE = 1 << 22 };

typedef struct VtAudioOptions {
    int stream_index; /* It is negative for the best audio stream. */
    int video_stream; /* The best one is of this stream's program, unless this is negative. */
    int64_t max_frames;
} VtAudioOptions;

typedef struct VtAudioTrack {
    VtSource *source; /* borrowed */
    const AVInputFormat *format;
    VtDemuxerOptions demuxing;
    VtDemuxer *demuxer; /* It may be NULL, and is then opened again. */
    int stream_index;
    AVCodecParameters *parameters;
    AVRational time_base;
    double offset_seconds; /* This must be added to its timestamps. */
    bool is_mp4, is_multiplex;
} VtAudioTrack;

/* `track` must be zeroed. Afterwards its demuxer stands at the first packet. Clear it even after a failure.
 */
VtStatus vt_audio_track_open(VtAudioTrack *track, VtSource *source, VtAudioOptions options,
                             const VtInterrupt *interrupt, VtError *error);
/* Replaces the demuxer by one at the first packet. */
VtStatus vt_audio_track_rewind(VtAudioTrack *track, const VtInterrupt *interrupt, VtError *error);
void vt_audio_track_clear(VtAudioTrack *track);
/* Takes the stream's parameters as they are now. Some containers complete them only with the first packet. */
VtStatus vt_audio_track_describe(VtAudioTrack *track, VtError *error);

/* Opens a decoder that reports damage, and trims nothing. The caller frees it. */
VtStatus vt_audio_codec_open(AVCodecContext **context, const VtAudioTrack *track, VtError *error);

typedef VtStatus (*VtFrameHandler)(void *opaque, const AVFrame *frame, VtError *error);

/* Decodes a packet, or drains the decoder if it is NULL, and hands each frame to `handle`. Damage is no
 * failure, but sets `*is_damaged`. */
VtStatus vt_audio_decode(AVCodecContext *context, AVPacket *packet, VtFrameHandler handle, void *opaque,
                         bool *is_damaged, VtError *error);

#endif
