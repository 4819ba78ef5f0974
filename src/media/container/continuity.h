/* Note: lost data.
 *
 * When libavformat meets damage in a container, it searches for a place to go on, and at most logs a message.
 * A decoder is then given a broken picture, or pictures whose references are gone, and often says nothing
 * either. A shared FFmpeg's log is not ours to read, so the container's own structure is followed from each
 * packet of a stream to the next. */
#ifndef VT_MEDIA_CONTAINER_CONTINUITY_H
#define VT_MEDIA_CONTAINER_CONTINUITY_H

#include "media/container/elements.h"

typedef enum VtContinuity {
    VT_CONTINUOUS,
    VT_BREAKS_LATER,   /* Something between the two packets is lost, but the first one is whole. */
    VT_BREAKS_AT_ONCE, /* The damage begins where the first packet should end, or within it. */
} VtContinuity;

/* The packets are consecutive ones of the selected stream. After the last, `next` has a size of 0. It is
 * cheapest just after the demuxer has given the second. MPEG-TS is left to the demuxer's own flags, and
 * formats that this does not know count as continuous. */
VtStatus vt_check_continuity(VtDemuxer *demuxer, VtExtent packet, VtExtent next, VtContinuity *result,
                             VtError *error);

/* Checks a packet without waiting for the next, by the header that follows it, if that lies before `end`. */
VtStatus vt_check_what_follows(VtDemuxer *demuxer, VtExtent packet, int64_t end, VtContinuity *result,
                               VtError *error);

/* Finds how many frames an AVI's header counts that the demuxer has skipped. Many intact AVI files have stray
 * bytes between their chunks, so a break matters only if that is not 0. For any other format it is -1. */
VtStatus vt_count_lost_frames(VtDemuxer *demuxer, int64_t last_dts, int64_t *count, VtError *error);

#endif
