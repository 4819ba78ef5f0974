/* Note: packed B-frames.
 *
 * AVI cannot reorder frames, so DivX and Xvid pack the first B-VOP of a group behind the VOP before it. Each
 * further B-VOP is decoded one chunk late, and a placeholder that is not coded closes the group. No chunk can
 * then be skipped, and its headers are not those of the picture that it yields.
 *
 * So the index lists, in the place of each chunk, the bytes of the VOP that a decoder would take then. That
 * gives the same frames, from packets that are ordinary. */
#ifndef VT_ACCESS_INDEXER_PACKED_H
#define VT_ACCESS_INDEXER_PACKED_H

#include "base/error.h"
#include "media/bitstream/packet_info.h"

/* Zero it at first. */
typedef struct VtPackedFrames {
    AVPacket *held;  /* This is the B-VOP that comes next, unless its size is 0. */
    AVPacket *given; /* This keeps the bytes of the one that was given last. */
    bool has_unpacked;
    bool is_irregular; /* A decoder may treat the chunks otherwise. */
} VtPackedFrames;

/* Makes `*vop` a copy of the next chunk that borrows the right bytes, until the next call. `state` is that of
 * a parser which has had the VOPs before. */
VtStatus vt_unpack_chunk(VtPackedFrames *packed, const VtMpeg4State *state, const AVPacket *chunk,
                         AVPacket *vop, VtError *error);
void vt_packed_frames_clear(VtPackedFrames *packed);

#endif
