/* A description of a container and all its streams, for which no index is built and no picture is decoded. */
#ifndef VT_MEDIA_CONTAINER_PROBE_H
#define VT_MEDIA_CONTAINER_PROBE_H

#include "media/source/source.h"

/* Unknown counts and rates are 0, and unknown times are NaN. The pointers are to static strings. */
typedef struct VtProbedStream {
    const char *kind;  /* It is "video", "audio", "subtitle", "cover_art", "attachment" or "data". */
    const char *codec; /* It is NULL if FFmpeg does not know the codec. */
    bool is_default;
    char language[16];
    double duration_seconds, fps;
    int64_t frame_count;
    int width, height; /* This is the stored size. */
    int sample_rate, channel_count;
} VtProbedStream;

typedef struct VtProbe {
    const char *container;
    double duration_seconds;
    VtProbedStream *streams; /* The caller frees them, even after a failure. */
    int stream_count;
} VtProbe;

/* Takes over `source`, which must be seekable, even when it fails. `max_frames` bounds what a header may
 * claim. */
VtStatus vt_probe(VtProbe *probe, VtSource *source, int64_t max_frames, const VtInterrupt *interrupt,
                  VtError *error);

#endif
