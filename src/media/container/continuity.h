/* Note: lost data.
 *
 * When libavformat meets damage in a container, it searches for a place to go on, and at most logs a message.
 * A decoder is then given a broken picture, or pictures whose references are gone, and often says nothing
 * either. A shared FFmpeg's log is not ours to read, so the container's own structure is followed from each
 * packet of a stream to the next. */
#ifndef VT_MEDIA_CONTAINER_CONTINUITY_H
#define VT_MEDIA_CONTAINER_CONTINUITY_H

#include "media/container/demuxer.h"

typedef enum VtContinuity {
    VT_CONTINUOUS,
    VT_BREAKS_LATER,   /* Something between the two packets is lost, but the first one is whole. */
    VT_BREAKS_AT_ONCE, /* The damage begins where the first packet should end, or within it. */
} VtContinuity;

/* The positions are those of consecutive packets of the selected stream. `next` is -1 after the last packet.
 * It is cheapest just after the demuxer has given the second. MPEG-TS is left to the demuxer's own flags, and
 * formats that this does not know count as continuous. */
VtStatus vt_check_continuity(VtDemuxer *demuxer, int64_t position, int64_t next, VtContinuity *result,
                             VtError *error);

/* Returns how many frames the header counts that the demuxer has not given, or -1 if the format has no
 * reliable count. Many intact AVI files have stray bytes between their chunks,
 * so a break matters only if this is not 0. */
int64_t vt_frames_lost(const VtDemuxer *demuxer, int64_t last_dts);

#endif
