/* Random access to one audio stream. A read is a slice of the whole stream at the rate that is asked for.
 *
 * Threads may share a sound, and take turns. It survives a fork. */
#ifndef VT_AUDIO_SOUND_H
#define VT_AUDIO_SOUND_H

#include "audio/output.h"
#include "audio/timeline.h"

typedef struct VtSound VtSound;

/* The values of `clock_stream` that are not a stream's number. */
enum { VT_CLOCK_OF_BEST_VIDEO = -1, VT_CLOCK_OF_NO_VIDEO = -2 };

typedef struct VtSoundInfo {
    int stream_index, clock_stream; /* The second names the video whose clock the sound shares. */
    const char *container, *codec, *sample_format;
    int sample_rate, channels; /* These are those at the start. */
    int64_t bit_rate;
    double container_start_seconds, begin_seconds;
    int64_t samples; /* This is the length of the whole stream, at the rate that was asked about. */
} VtSoundInfo;

/* Takes over `source`, even when it fails. */
VtStatus vt_sound_open(VtSound **sound, VtSource *source, VtAudioOptions options,
                       const VtInterrupt *interrupt, VtError *error);
/* Puts the sound on a video's clock. It takes over the clock's `shifts`, even when it fails. */
VtStatus vt_sound_set_clock(VtSound *sound, VtVideoClock clock, const VtInterrupt *interrupt, VtError *error);
/* A `rate` of 0 means the stream's own. */
VtStatus vt_sound_info(VtSound *sound, int rate, VtSoundInfo *info, const VtInterrupt *interrupt,
                       VtError *error);
/* Fills `samples` with the whole stream's from `first` on. Outside the stream they are zero. If the index
 * proves wrong, it is made again and `*is_filled` is false, since the samples may now have other numbers. */
VtStatus vt_sound_read(VtSound *sound, int64_t first, VtSamples samples, bool *is_filled,
                       const VtInterrupt *interrupt, VtError *error);
/* Waits for any call to end, and lets go of the source. Later calls fail. */
VtStatus vt_sound_close(VtSound *sound, const VtInterrupt *interrupt, VtError *error);
void vt_sound_free(VtSound *sound);

#endif
