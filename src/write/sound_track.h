/* Resamples sound to what its encoder takes, and cuts it into that encoder's frames. */
#ifndef VT_WRITE_SOUND_TRACK_H
#define VT_WRITE_SOUND_TRACK_H

#include <libavutil/audio_fifo.h>
#include <libswresample/swresample.h>

#include "write/muxer.h"

enum { VT_MAX_WRITTEN_CHANNELS = 8 };

/* Each channel is a row of floats. It borrows them. */
typedef struct VtSoundRows {
    const float *data;
    int channels;
    int64_t count;
    ptrdiff_t stride; /* This is in samples. */
} VtSoundRows;

typedef struct VtSoundEncoding {
    int sample_rate; /* This is the rate of the samples that are given. It is 0 for a file without sound. */
    /* Each of these is 0 for the default. */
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
