/* A file starts at the earliest time of any of its streams, as it does for `ffmpeg -ss` and for players. */
#ifndef VT_MEDIA_CONTAINER_START_TIME_H
#define VT_MEDIA_CONTAINER_START_TIME_H

#include "media/container/container.h"

/* What the caller has learned about the first frame of its video stream. */
typedef struct VtFirstFrame {
    int stream_index;
    double seconds;
    bool is_first_packet; /* No packet of the stream comes before this frame's. */
} VtFirstFrame;

/* Finds the start of the file on the container's clock, which is never after that frame. `open` is any
 * demuxer of the file, or NULL. Passing one can save opening another. */
VtStatus vt_find_file_start(const VtContainer *container, const VtDemuxer *open, VtFirstFrame first_frame,
                            double *seconds, const VtInterrupt *interrupt, VtError *error);

#endif
