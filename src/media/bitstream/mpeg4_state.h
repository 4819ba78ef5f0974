/* What the MPEG-4 Part 2 parser remembers from packet to packet. */
#ifndef VT_MEDIA_BITSTREAM_MPEG4_STATE_H
#define VT_MEDIA_BITSTREAM_MPEG4_STATE_H

#include <stdbool.h>
#include <stdint.h>

/* The fields of a video object layer's header that are needed to read a VOP's. */
typedef struct VtMpeg4Layer {
    int vop_time_increment_resolution, time_increment_bits; /* Both are 0 until a header has been read. */
    int macroblock_count;
    bool has_plain_b_vops; /* They are announced, and each decodes the same wherever decoding began. */
} VtMpeg4Layer;

/* The clock of the I, P and S-VOPs, which B-VOPs lie between. */
typedef struct VtMpeg4Anchors {
    int count; /* This many have been coded since decoding began, up to the two that a B-VOP needs. */
    int64_t seconds, seconds_before, time, time_before;
    bool is_latest_coded;
} VtMpeg4Anchors;

typedef struct VtMpeg4State {
    VtMpeg4Layer layer;
    VtMpeg4Anchors anchors;
    bool is_packed; /* The encoder has said that it packs B-VOPs. See the note "Packed B-frames". */
} VtMpeg4State;

#endif
