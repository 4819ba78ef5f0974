/* Resamples sound to what its encoder takes, and cuts it into that encoder's frames. */
#ifndef VT_WRITE_SOUND_TRACK_H
#define VT_WRITE_SOUND_TRACK_H

#include <libavutil/audio_fifo.h>
#include <libswresample/swresample.h>

#include "write/muxer.h"

enum { VT_MAX_WRITTEN_CHANNELS = 8, VT_ENCODERS_BIT_RATE = -1 };

/* Each channel is a row of floats. It borrows them. */
typedef struct VtSoundRows {
    const float *data;
    int channels;
    int64_t count;
    ptrdiff_t stride; /* This is in samples. */
} VtSoundRows;

typedef struct VtSoundEncoding {
    /* These describe the samples that are given. If `channels` is not 0, the encoder opens at once. */
    int sample_rate, channels;
    float peak; /* Samples that are plainly louder are refused. */
    /* Each of these is 0 for the default. The bit rate may also be VT_ENCODERS_BIT_RATE. */
    int stored_rate, stored_channels, bit_rate;
} VtSoundEncoding;

/* A zeroed track is closed. */
typedef struct VtSoundTrack {
    AVCodecContext *encoder;
    int given_channels;
    SwrContext *resampler;
    AVAudioFifo *waiting;
    AVFrame *frame;
    int64_t samples_encoded;
} VtSoundTrack;

/* After a failure the track is closed. */
VtStatus vt_sound_track_open(VtSoundTrack *track, const char *encoder, VtSoundEncoding encoding, int channels,
                             const VtMuxer *muxer, VtError *error);
VtStatus vt_sound_track_add(VtSoundTrack *track, VtSoundRows rows, VtMuxer *muxer, VtError *error);
VtStatus vt_sound_track_finish(VtSoundTrack *track, VtMuxer *muxer, VtError *error);
void vt_sound_track_close(VtSoundTrack *track);

#endif
