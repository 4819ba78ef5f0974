/* Note: claims.
 *
 * libavformat makes an index entry of about 40 bytes for every sample that an MP4 claims, in every track, and
 * cannot be stopped while it does. A few bytes can claim millions: as a count of samples of one size, as a
 * run in a fragment, as edits that repeat a track, or within a compressed header.
 *
 * So the guard sees each block of bytes before libavformat does, and adds up the claims of the top-level
 * boxes that begin in it. It thus reads only what libavformat is about to read, and for a short file nothing
 * more. A modest number of entries is always allowed. Beyond that they must fit both max_frames and the
 * file's size. */
#ifndef VT_MEDIA_CONTAINER_MP4_GUARD_H
#define VT_MEDIA_CONTAINER_MP4_GUARD_H

#include "media/container/mp4_prefetch.h"

/* Set `max_frames`, and zero the rest. It owns nothing. */
typedef struct VtMp4Guard {
    int64_t max_frames;
    int64_t next_box; /* This is the position of the first top-level box that has not been checked. */
    double entries, encrypted_samples;
    int64_t inflated_bytes;
    uint32_t movie_timescale;
    VtMp4Prefetch prefetch;
} VtMp4Guard;

/* Checks the boxes that begin before the end of `size` bytes from `position` of a seekable source. `data`
 * holds those bytes, or is NULL. Too large a claim is a VT_ERROR_LIMIT. */
VtStatus vt_mp4_guard_check(VtMp4Guard *guard, VtReadAhead *read_ahead, const uint8_t *data, int64_t position,
                            int64_t size, const VtInterrupt *interrupt, VtError *error);

#endif
