/* libavformat flags a PES packet of MPEG-TS when the continuity counter jumps in it or just after it. That
 * also happens where two intact recordings were joined, so this finds out what was lost. */
#ifndef VT_MEDIA_CONTAINER_TRANSPORT_STREAM_H
#define VT_MEDIA_CONTAINER_TRANSPORT_STREAM_H

#include "media/container/header_reader.h"

typedef struct VtPesDamage {
    bool is_incomplete;   /* Part of the PES packet is lost or wrong. */
    bool may_lose_others; /* Whole PES packets after it may be lost. */
    bool ends_recording;  /* Nothing is lost, but another recording follows it. */
} VtPesDamage;

/* `position` is that of the flagged PES packet. */
VtPesDamage vt_examine_flagged_pes(VtHeaderReader *reader, int64_t position);

#endif
