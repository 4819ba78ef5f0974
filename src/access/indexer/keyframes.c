#include "access/indexer/keyframes.h"

#include "base/util.h"

/* Marks the leading pictures of the GOP that begins at packet `key`. Returns the first frame that decoding
 * from there gives, or -1. */
static int32_t read_gop(VtIndexBuilder *build, int32_t key, int32_t *end, int32_t *last_frame) {
    VtPacket *packets = build->index->packets;
    int32_t first_frame = -1, p = key;
    do {
        if (build->records[p].display_order < build->records[key].display_order)
            packets[p].flags |= key > build->start || packets[p].frame < 0 ? VT_PACKET_LEADING : 0;
        else if (packets[p].frame >= 0 && (first_frame < 0 || packets[p].frame < first_frame))
            first_frame = packets[p].frame;
        *last_frame = VT_MAX(*last_frame, packets[p].frame);
        p++;
    } while (p < build->index->header.packet_count && !build->records[p].is_random_access);
    *end = p;
    return first_frame;
}

static VtKeyframe keyframe_at(const VtIndexBuilder *build, int32_t packet, int32_t first_frame) {
    const VtPacketRecord *records = &build->records[packet];
    return (VtKeyframe){packet, first_frame, records->dts != AV_NOPTS_VALUE ? records->dts : records->pts};
}

VtStatus vt_list_keyframes(VtIndexBuilder *build) {
    VtIndex *index = build->index;
    size_t most = 1;
    for (int32_t p = 0; p < index->header.packet_count; p++)
        most += build->records[p].is_random_access;
    index->keyframes = vt_array_new(most, sizeof *index->keyframes);
    if (!index->keyframes)
        return vt_fail_memory(build->error);
    index->keyframes[0] = keyframe_at(build, build->start, 0);
    int32_t count = 1, last_frame = -1, refresh = -1;
    for (int32_t key = build->start, end; key < index->header.packet_count; key = end) {
        int32_t frames_before = last_frame, first_frame = read_gop(build, key, &end, &last_frame);
        if (key == build->start || first_frame <= frames_before)
            continue;
        /* With intra refresh, frames are exact here only if decoding began at the previous recovery point. */
        int32_t from = build->records[key].is_intra_refresh ? refresh : key;
        refresh = build->records[key].is_intra_refresh ? key : -1;
        if (from < 0)
            continue;
        /* A counted stream's first keyframe stays where the count began, so that the count can be
         * repeated. */
        if (first_frame > 0)
            index->keyframes[count++] = keyframe_at(build, from, first_frame);
        else if (index->header.method != VT_METHOD_COUNTED)
            index->keyframes[0] = keyframe_at(build, key, 0);
    }
    index->header.keyframe_count = count;
    return VT_OK;
}
