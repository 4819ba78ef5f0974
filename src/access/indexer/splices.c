#include "access/indexer/splices.h"

#include "base/util.h"

/* Encoders raise the POC by at most this much from one frame to the next. */
enum { LARGEST_USUAL_STEP = 2 };

typedef struct Gop {
    int32_t key, end;
    int64_t first_order, last_order;
    bool lacks_leading_reference;
    bool is_damaged; /* Damage has reached one of its trailing pictures. */
} Gop;

static bool begins_gop(const VtPacketRecord *record) {
    return record->is_random_access || record->is_recovery_point;
}

static bool is_leading(const VtPacketRecord *record, const VtPacketRecord *key) {
    return record->display_order != VT_UNKNOWN_ORDER && record->display_order < key->display_order;
}

static Gop read_gop(const VtIndexBuilder *build, int32_t key) {
    Gop gop = {.key = key, .end = key, .first_order = INT64_MAX, .last_order = VT_UNKNOWN_ORDER};
    do {
        const VtPacketRecord *record = &build->records[gop.end];
        if (record->display_order != VT_UNKNOWN_ORDER) {
            gop.first_order = VT_MIN(gop.first_order, record->display_order);
            gop.last_order = VT_MAX(gop.last_order, record->display_order);
        }
        if (is_leading(record, &build->records[key]))
            gop.lacks_leading_reference |= record->lacks_reference;
        else
            gop.is_damaged |= vt_is_known_damage(build, gop.end);
    } while (++gop.end < build->index->header.packet_count && !begins_gop(&build->records[gop.end]));
    return gop;
}

static void mark_splice(VtIndexBuilder *build, const Gop *gop, bool is_from_damage) {
    VtPacket *packets = build->index->packets;
    packets[gop->key].flags |= VT_PACKET_SPLICE;
    for (int32_t p = gop->key + 1; p < gop->end; p++) {
        VtPacketRecord *record = &build->records[p];
        if (!is_leading(record, &build->records[gop->key]) || record->is_radl)
            continue;
        record->lacks_reference = false;
        if (is_from_damage)
            packets[p].flags |= VT_PACKET_DAMAGED;
        else if (vt_codec_has_picture_order_count(build->stream->parameters->codec_id))
            record->has_output = false;
        else /* Whether they decode depends on a closed_gop flag. */
            build->needs_counting |= !(packets[p].flags & VT_PACKET_DISCARD);
    }
}

void vt_mark_splices(VtIndexBuilder *build) {
    for (Gop before = read_gop(build, build->start), gop; before.end < build->index->header.packet_count;
         before = gop) {
        gop = read_gop(build, before.end);
        const VtPacketRecord *key = &build->records[gop.key];
        bool is_contiguous = gop.first_order > before.last_order && before.last_order != VT_UNKNOWN_ORDER &&
                             gop.first_order - before.last_order <= LARGEST_USUAL_STEP;
        bool is_broken =
            key->is_splice || key->follows_loss || (gop.lacks_leading_reference && !is_contiguous);
        if (is_broken && key->is_random_access && !key->is_idr)
            mark_splice(build, &gop, before.is_damaged || key->follows_loss);
    }
}
