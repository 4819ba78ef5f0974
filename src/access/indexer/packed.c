#include "access/indexer/packed.h"

#include "media/bitstream/mpeg4.h"

enum { START_CODE_BYTES = VT_START_CODE_PREFIX_BYTES + 1 };
/* FFmpeg may take a shorter B-VOP for padding. */
enum { LEAST_HELD_BYTES = 8 };

/* Keeps the rest of a chunk, from the VOP that has its vop_coding_type at `vop`. */
static VtStatus hold(VtPackedFrames *packed, const AVPacket *chunk, int vop, VtError *error) {
    if (av_packet_ref(packed->held, chunk) < 0)
        return vt_fail_memory(error);
    int start = vop - START_CODE_BYTES;
    packed->held->data += start;
    packed->held->size -= start;
    packed->held->pos += start;
    packed->has_unpacked = true;
    packed->is_irregular |=
        vt_vop_coding_type(chunk->data + vop) != VT_B_VOP || packed->held->size < LEAST_HELD_BYTES;
    return VT_OK;
}

VtStatus vt_unpack_chunk(VtPackedFrames *packed, const VtMpeg4State *state, const AVPacket *chunk,
                         AVPacket *vop, VtError *error) {
    packed->held = packed->held ? packed->held : av_packet_alloc();
    packed->given = packed->given ? packed->given : av_packet_alloc();
    if (!packed->held || !packed->given)
        return vt_fail_memory(error);
    *vop = *chunk;
    int first = vt_find_vop(chunk->data, 0, chunk->size);
    if (packed->held->size == 0) {
        int second = vt_find_vop(chunk->data, first, chunk->size);
        vop->size = second < chunk->size ? second - START_CODE_BYTES : chunk->size;
        return second < chunk->size ? hold(packed, chunk, second, error) : VT_OK;
    }
    av_packet_unref(packed->given);
    av_packet_move_ref(packed->given, packed->held);
    vop->data = packed->given->data;
    vop->size = packed->given->size;
    vop->pos = packed->given->pos;
    bool is_bare_vop = first == START_CODE_BYTES && first < chunk->size;
    int type = is_bare_vop ? vt_vop_coding_type(chunk->data + first) : VT_I_VOP;
    bool is_placeholder = chunk->size < LEAST_HELD_BYTES ||
                          (chunk->size <= VT_MAX_NOT_CODED_BYTES && type != VT_I_VOP && type != VT_B_VOP);
    packed->is_irregular |= !state->is_packed || !(is_placeholder || type == VT_B_VOP);
    /* When FFmpeg skips a B-VOP for lack of references, it loses the next one too. */
    return type == VT_B_VOP && !is_placeholder && state->anchors.count > 1 ? hold(packed, chunk, first, error)
                                                                           : VT_OK;
}

void vt_packed_frames_clear(VtPackedFrames *packed) {
    av_packet_free(&packed->held);
    av_packet_free(&packed->given);
}
