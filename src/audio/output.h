/* From decoded frames to planar floats: mixing the channels, and then resampling with libswresample. */
#ifndef VT_AUDIO_OUTPUT_H
#define VT_AUDIO_OUTPUT_H

#include <libswresample/swresample.h>

#include "audio/track.h"

/* `count` samples of each channel, whose planes are `stride` samples apart. */
typedef struct VtSamples {
    float *data;
    int channels, rate;
    int64_t count, stride;
    bool keeps_power; /* Channels are mixed as libswresample mixes floats, so that mono is 0.707 (L + R). */
} VtSamples;

/* A zeroed one is ready for use. It keeps its filter from one part of a stream to the next. */
typedef struct VtAudioOutput {
    VtSamples room;  /* This is what remains to be written. */
    int64_t to_drop; /* This many resampled samples come before those that are wanted. */
    bool resamples;
    SwrContext *resampler;
    int resampled_channels;
    AVChannelLayout layout; /* The weights are for frames of this layout, and for `weights_for` channels. */
    int weights_for;
    bool weights_keep_power;
    double *weights;
    float *scratch;
    size_t scratch_capacity;
} VtAudioOutput;

/* Prepares to fill `room`, which must be zeroed, with a section's samples from `first` on, counted at the
 * room's rate. `*input` becomes the section's own samples that must be added for that, though it may reach
 * beyond the section. */
VtStatus vt_audio_output_begin(VtAudioOutput *output, VtSamples room, int64_t first, int input_rate,
                               VtSpan *input, VtError *error);
/* Adds some of a frame's samples. */
VtStatus vt_audio_output_add(VtAudioOutput *output, const AVFrame *frame, int first, int count,
                             VtError *error);
/* Writes what the resampler holds back. */
VtStatus vt_audio_output_end(VtAudioOutput *output, VtError *error);
void vt_audio_output_clear(VtAudioOutput *output);

#endif
