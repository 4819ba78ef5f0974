/* Note: sound in time.
 *
 * The samples lie end to end in *sections*, each at one rate. A new section begins where the rate changes, or
 * where the timestamps part from the count of samples and stay apart, which jitter does not. A gap between
 * sections is silence, and where two overlap the later one is heard. So sound never drifts from the picture.
 *
 * Where the timestamps are reset, as in joined recordings, the sound takes the shift that the video took. */
#ifndef VT_AUDIO_TIMELINE_H
#define VT_AUDIO_TIMELINE_H

#include "audio/index.h"

/* The clock of the file's video. Without one, the sound begins at 0. */
typedef struct VtVideoClock {
    bool is_set;
    double start_seconds; /* This is the start of the file, on the container's clock. */
    double *shifts;       /* These seconds were added to the video's timestamps after each reset. */
    size_t shift_count;
} VtVideoClock;

typedef struct VtSection {
    int32_t first_packet, end_packet, rate;
    int64_t samples;
    double seconds; /* It counts from the start of the file, and is never less than the previous section's. */
} VtSection;

typedef struct VtAudioTimeline {
    VtSection *sections; /* There is at least one. */
    size_t count;
    double container_start_seconds;
} VtAudioTimeline;

/* Fills in the packets' `first_sample` too. The caller frees `sections`, even after a failure. */
VtStatus vt_audio_lay_out(VtAudioTimeline *timeline, VtAudioIndex *index, const VtAudioTrack *track,
                          const VtVideoClock *clock, VtError *error);

/* Returns where a section is heard in the whole stream, in samples at this rate. */
VtSpan vt_section_span(const VtAudioTimeline *timeline, size_t number, int rate);

#endif
